"""Starting and stopping."""

import http.client
import re
import shutil
import signal

import pytest
from serving import ENDLESS, PATIENCE, Reply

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


def test_sigterm_lets_running_and_waiting_requests_finish(serve_demo):
    server = serve_demo("--max-batch", 1, "--drain-timeout", 1000, "--idle-timeout", 1000)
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


@pytest.mark.parametrize("seconds, status", [(0.1, 0), (1000, -signal.SIGTERM)])
def test_drain_ends_at_its_limit_or_a_second_signal(serve_demo, seconds, status):
    server = serve_demo("--drain-timeout", seconds)
    connection = server.send("POST", PATH, ENDLESS | {"stream": True})
    response = connection.getresponse()
    server.process.terminate()
    server.wait_for_log("Finishing")
    if status:
        server.process.terminate()
    assert server.process.wait(PATIENCE) == status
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


def test_port_in_use_and_bad_address(godwit, demo):
    taken = godwit("serve", "-m", "demo", "-p", demo.port, status=1)
    assert f"port {demo.port}".encode() in taken.stderr
    assert b"IP address" in godwit("serve", "-m", "demo", "-i", "nowhere", status=1).stderr


def test_random_weights_have_the_world_vocabulary(serve):
    server = serve("--shape", "0.1b", "--device", "cpu")
    assert server.call("/tokenize", prompt="Hello world")["tokens"] == [33155, 40213]
    reply = server.call(PATH, prompt="Hello", max_tokens=2, ignore_eos=True)
    assert (reply["model"], reply["usage"]["total_tokens"]) == ("random-0.1b", 3)
