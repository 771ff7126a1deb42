"""Starting and stopping."""

import http.client
import json
import re
import shutil
import signal

import pytest
from ai00_client import ENDLESS as AI00_ENDLESS
from serving import ENDLESS, PATIENCE, Reply, wait_until

PATH = "/v1/completions"


def test_server_info_and_a_streams_timings(demo):
    info = demo.get("/server_info").json()
    assert (info["admin"], info["model"]["id"], info["model"]["vocabulary"]) == (
        "closed",
        "demo",
        256,
    )
    options = {"stream": True, "stream_options": {"include_usage": True}}
    timings = demo.call("/v1/completions", prompt="A", ignore_eos=True, **options)[-1]["timings"]
    assert list(timings) == ["queued", "prompt", "generation"] and timings["generation"] > 0


def test_open_shows_the_page_to_an_administrator_and_downloads_nothing(serve, tmp_path):
    browser, opened = tmp_path / "xdg-open", tmp_path / "opened"
    browser.write_text('#!/bin/sh\necho "$1" >opened\n')
    browser.chmod(0o755)
    server = serve("--open", "--device", "cpu", env={"PATH": str(tmp_path)})
    wait_until(lambda: opened.exists() and opened.read_text() == server.url + "\n")
    info = server.get("/server_info").json()
    assert (info["admin"], info["model"]["id"]) == ("open", "demo")
    assert server.post("/admin/models/unload", {}, {"Origin": "https://a.example"}).status == 403


def test_open_without_a_browser_says_so_and_serves(serve_demo, tmp_path):
    server = serve_demo("--open", env={"PATH": str(tmp_path)})
    server.wait_for_log("No browser could be started")
    assert server.get("/server_info").status == 200


def test_sigterm_lets_running_and_waiting_requests_finish(serve_demo):
    server = serve_demo(
        "--max-batch", 1, "--parking-bytes", 0, "--drain-timeout", 1000, "--idle-timeout", 1000
    )
    idle = server.socket()
    blocker = server.send("POST", PATH, ENDLESS | {"stream": True})
    running = blocker.getresponse()
    waiting = server.send("POST", PATH, {"prompt": "A computer is", "temperature": 0})
    server.wait_for_metric("queued_requests", 1)
    server.process.terminate()
    assert idle.recv(1) == b""
    assert all(running.readline() for _ in range(400))
    blocker.close()
    reply = Reply.of(waiting.getresponse())
    assert reply.json()["choices"][0]["text"] == " a machine for p"
    assert reply.headers["Connection"] == "close"
    assert server.process.wait(PATIENCE) == 0


def test_the_drain_timeout_gives_an_error_a_log_line_and_a_failing_status(serve_demo):
    server = serve_demo("--drain-timeout", 0.1)
    endless = {"ignore_eos": True, "logit_bias": {"10": -100}, "stream": True}
    calls = [
        server.send("POST", PATH, ENDLESS),
        server.send("POST", PATH, ENDLESS | {"stream": True}),
        server.send("POST", "/v1/responses", endless | {"input": "A"}),
        server.send("POST", "/api/oai/completions", AI00_ENDLESS | {"stream": True}),
    ]
    server.wait_for_metric("running_answers", 4)
    server.process.terminate()
    whole, *streams = [Reply.of(call.getresponse()) for call in calls]
    assert whole.status == 503 and b"--drain-timeout" in whole.body
    for stream in streams:
        assert "--drain-timeout" in json.dumps(stream.events()[-1])
    assert server.process.wait(PATIENCE) == 1
    assert re.search(r"\[error\] The drain timeout .*: 4\.", server.log())
    assert server.log().count("error=server_stopping") == 4


def test_a_second_signal_stops_at_once(serve_demo):
    server = serve_demo("--drain-timeout", 1000)
    connection = server.send("POST", PATH, ENDLESS | {"stream": True})
    response = connection.getresponse()
    server.process.terminate()
    server.wait_for_log("Finishing")
    server.process.terminate()
    assert server.process.wait(PATIENCE) == -signal.SIGTERM
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        response.read()


def test_failed_load_ends_a_server_that_could_get_no_other(godwit):
    assert b"absent.pth" in godwit("serve", "-m", "absent.pth", "-p", 0, status=1).stderr


def test_the_demo_never_stands_in_for_the_default_model(godwit):
    log = godwit("serve", "-p", 0, status=1).stderr
    assert b"-m demo" in log and b"Serving" not in log


def test_log_lines_have_a_time_and_a_level(godwit):
    def log(**env):
        return godwit("serve", "-p", 0, "-m", "./absent.st", status=1, env=env).stderr.decode()

    time = r"^\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}\]"
    assert re.search(time + r" \[info\] Listening on ", log(), re.MULTILINE)
    assert re.match(time + r" \[error\] Cannot load .*absent.st", log(SPDLOG_LEVEL="warn"))


def test_without_a_model_all_answer_503(serve, tmp_path):
    (tmp_path / "Config.toml").write_text('[model]\nname = "absent.st"\n')
    server = serve("-c", "Config.toml", ready=False)
    server.wait_for_log("Cannot load.*absent.st")
    for reply in server.get("/health"), server.get("/v1/models"), server.post(PATH, ENDLESS):
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    assert server.metric("model_ready") == 0


def test_flags_override_the_default_file(serve, repository, tmp_path):
    for folder in "configs", "models":
        (tmp_path / "assets" / folder).mkdir(parents=True)
    shutil.copy(repository / "assets/demo.pth", tmp_path / "assets/models/mine.pth")
    (tmp_path / "assets/configs/Config.toml").write_text(
        '[model]\nname = "mine.pth"\nmax_batch = 3\n'
        '[listen]\nport = 1\napi_keys = ["old"]\n[limits]\nmax_tokens = 2\nanswers = 2\n'
    )
    server = serve("--api-key", "new", "--max-tokens", 32768)
    assert server.port != 1 and server.metric("max_batch") == 3

    def status(key, **body):
        body |= {"prompt": "a", "model": "mine"}
        return server.post(PATH, body, {"Authorization": f"Bearer {key}"}).status

    assert (status("new", max_tokens=3), status("new", n=3), status("old")) == (200, 400, 401)
    assert serve("-m", "demo").get("/v1/models").json()["data"][0]["id"] == "demo"


def test_a_file_changes_no_size_that_it_does_not_name(serve, tmp_path):
    (tmp_path / "a.toml").write_text("[limits]\nanswers = 2\n")

    def sizes(*flags):
        reload = serve("-m", "demo", *flags).get("/api/models/info").json()["reload"]
        return [reload[key] for key in ("max_batch", "token_chunk_size", "embed_device")]

    assert sizes("--device", "cpu", "-c", "a.toml") == sizes("--device", "cpu") == [64, 256, "Gpu"]


def test_port_in_use_and_bad_address(godwit, demo):
    taken = godwit("serve", "-m", "demo", "-p", demo.port, status=1)
    assert f"port {demo.port}".encode() in taken.stderr
    assert b"IP address" in godwit("serve", "-m", "demo", "-i", "nowhere", status=1).stderr


def test_random_weights_have_the_world_vocabulary(serve):
    server = serve("--shape", "0.1b", "--device", "cpu")
    assert server.call("/tokenize", prompt="Hello world")["tokens"] == [33155, 40213]
    reply = server.call(PATH, prompt="Hello", max_tokens=2, ignore_eos=True)
    assert (reply["model"], reply["usage"]["total_tokens"]) == ("random-0.1b", 3)
