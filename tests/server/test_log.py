"""The access log, and the log's levels and formats."""

import http.client
import json
import re
import subprocess
from datetime import datetime

from serving import ENDLESS, PATIENCE, wait_until

PATH = "/v1/completions"
KEY = {"Authorization": "Bearer own-key"}
BODY = {"prompt": "A private prompt", "max_tokens": 3, "ignore_eos": True}


def line_of(server, reply):
    found = server.wait_for_log(rf"(?m)^\[[\d .:-]+\] \[info\] request (id={reply_id(reply)} .*)\n")
    return dict(pair.split("=") for pair in found[1].split())


def reply_id(reply):
    return reply.headers["X-Request-Id"]


def test_each_call_has_a_line_with_its_figures(serve_demo):
    server = serve_demo()
    for stream, cached in (False, "0"), (True, "16"):
        line = line_of(server, server.post(PATH, BODY | {"stream": stream, "n": 2}))
        times = [float(line.pop(f"{kind}seconds")) for kind in ("queue_", "first_token_", "")]
        assert times == sorted(times) and times[-1] > 0
        assert line == {
            "id": line["id"],
            "method": "POST",
            "route": PATH,
            "status": "200",
            "prompt_tokens": "16",
            "cached_tokens": cached,
            "generated_tokens": "6",
        }


def test_refusals_are_logged_and_prompts_and_keys_never(serve_demo):
    server = serve_demo("--api-key", "own-key", "--log-level", "debug")
    replies = []
    for _ in range(60):
        replies += [
            server.post(PATH, BODY, KEY),
            server.post(PATH, BODY, {"Authorization": "Bearer private-guess"}),
            server.post(PATH, BODY | {"max_tokens": "private"}, KEY),
            server.get("/v1/responses/private%0Aforged?key=own-key", KEY),
            server.request("PRIVATE", "/private", None, {"X-Request-Id": "private"}),
        ]
    assert len(set(map(reply_id, replies))) == 300
    assert [line_of(server, each)["status"] for each in replies] == [
        str(each.status) for each in replies
    ]
    assert line_of(server, replies[1])["error"] == "invalid_api_key"
    assert not re.search("private|own-key|forged", server.log(), re.IGNORECASE)


def test_a_client_that_leaves_and_a_stream_that_fails_are_told_apart(serve_demo):
    server = serve_demo("--request-timeout", 2)
    connection = server.send("POST", PATH, ENDLESS)
    wait_until(lambda: server.metric("generated_tokens_total") > 0)
    connection.close()
    server.wait_for_log("status=499 error=connection_closed .*prompt_tokens=1 ")
    line = line_of(server, server.post(PATH, ENDLESS | {"stream": True}))
    assert (line["status"], line["stream_error"]) == ("200", "408")


def test_probes_are_logged_only_for_debugging(serve_demo):
    for flags, logged in ((), False), (("--log-level", "debug"), True):
        server = serve_demo(*flags)
        probe = server.get("/health")
        line_of(server, server.get("/v1/models"))
        assert (reply_id(probe) in server.log()) == logged


def test_the_flag_sets_the_level_whatever_the_environment_says(godwit):
    start = ("serve", "-p", 0, "-m", "./absent.st", "--log-level", "error")
    log = godwit(*start, status=1, env={"SPDLOG_LEVEL": "info"}).stderr
    assert b"[error]" in log and b"[info]" not in log


def test_every_line_is_json_on_request(serve_demo, godwit):
    server = serve_demo("--log-format", "json")
    reply = server.post(PATH, BODY)
    assert server.stop() == 0
    lines = [json.loads(line) for line in server.log().splitlines()]
    assert all(datetime.fromisoformat(line["time"]).tzinfo for line in lines)
    (line,) = [line for line in lines if line.get("id") == reply_id(reply)]
    expected = {"level": "info", "route": PATH, "status": 200, "generated_tokens": 3}
    assert line | expected == line

    name = './a"b\nc.st'
    log = godwit("serve", "-p", 0, "-m", name, "--log-format", "json", status=1).stderr
    assert any(name in json.loads(line)["message"] for line in log.splitlines())


def test_a_log_that_nobody_reads_holds_up_nothing(binary, offline, tmp_path):
    command = [binary, "serve", "--port", "0", "-m", "demo", "--device", "cpu"]
    with subprocess.Popen(command, env=offline(tmp_path), stderr=subprocess.PIPE) as process:
        try:
            log = b""
            while b"Serving " not in log:
                log += (line := process.stderr.readline())
                assert line, log
            port = int(re.search(rb"Listening on \S+:(\d+)", log)[1])
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)

            def call():
                connection.request("GET", "/v1/models")
                assert b"demo" in connection.getresponse().read()

            for _ in range(5000):
                call()
            connection.request("POST", PATH, json.dumps(BODY | {"unheard_of": 1}))  # It warns.
            assert connection.getresponse().status == 200
            connection.close()
            process.terminate()
            log = process.stderr.read()
            process.wait(PATIENCE)
            dropped = int(re.search(rb"so (\d+) lines were not logged", log)[1])
            assert dropped > 0 and dropped + log.count(b" request id=") == 5001
            assert b"Finishing the running requests" in log
            assert process.returncode == 0
        finally:
            process.kill()
