"""A server under a cap on its memory."""

import json
import re
import resource
import subprocess
import time
import zipfile
from pathlib import Path

import pytest
from ai00_client import DEMO, LOCAL_ADMIN
from serving import DEVICE, ENDLESS, ask

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="a GPU's driver takes memory as it likes")

PATH = "/v1/completions"
CHAT = "/v1/chat/completions"
MEGABYTE = 1 << 20


def cap(server, more_bytes, more_seconds=3600):
    """Beyond that much more memory, allocations fail; beyond that time, the server is killed."""
    process = Path(f"/proc/{server.process.pid}")
    used = int(re.search(r"VmData:\s*(\d+)", (process / "status").read_text())[1]) * 1024
    ticks = sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:13]))
    for kind, most in [
        (resource.RLIMIT_DATA, used + more_bytes),
        (resource.RLIMIT_CPU, ticks // 100 + 1 + more_seconds),
    ]:
        resource.prlimit(server.process.pid, kind, (most, resource.RLIM_INFINITY))


def wait_until_still(measure):
    values = []
    while len(values) < 5 or len(set(values[-5:])) > 1:
        values.append(measure())
        time.sleep(0.2)
    return values[-1]


def test_input_past_a_limit_is_refused_within_a_cap_on_memory_and_time(serve_demo):
    server = serve_demo()
    deep = {}
    for _ in range(200):
        deep = {"items": deep}

    def schema(value):
        format = {"type": "json_schema", "json_schema": {"name": "a", "schema": value}}
        return {"messages": ask("a"), "response_format": format}

    for path, body, cause in [
        (PATH, {"prompt": "a" * 20 * MEGABYTE}, "--max-prompt-tokens"),
        (PATH, {"prompt": [1] * 2 * MEGABYTE}, "--max-prompt-tokens"),
        (PATH, {"prompt": ["a"] * 100_000}, "1 to 1024"),
        (PATH, {"prompt": "a", "n": 10**9}, "128|1024"),
        (PATH, {"prompt": "a", "stop": [f"{n:09}" for n in range(200_000)]}, "stop"),
        (PATH, b'{"prompt":' + b"[" * 10 * MEGABYTE, "64"),
        (PATH, b'{"prompt":[' + b"{}," * 3 * MEGABYTE + b"1]}", "1048576"),
        (PATH, {"prompt": "a", "regex": "(" * 100_000}, "nesting"),
        (PATH, {"prompt": "a", "regex": "a" * 2 * MEGABYTE}, "limit"),
        (CHAT, schema({"type": "string", "pattern": "a.{40}$", "maxLength": 99}), "limit"),
        (CHAT, schema(deep), "64"),
        ("/v1/embeddings", {"input": ["a"] * 100_000}, "2048"),
    ]:
        cap(server, 400 * MEGABYTE, more_seconds=10)
        reply = server.post(path, body)
        assert reply.status == 400, reply.body
        assert re.search(cause, reply.json()["error"]["message"])
    with server.socket() as connection:
        connection.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 999999999999\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize(
    "prompt", ["a" * 2**20, [1] * 2**20, ["a"] * 2**19], ids=["text", "ids", "list"]
)
def test_a_failed_allocation_fails_only_its_request(serve_demo, prompt):
    server = serve_demo("--host-cache-bytes", 0, "--max-prompt-tokens", 2**20 - 1)
    body = json.dumps({"prompt": prompt}).encode().ljust(8 * MEGABYTE)
    # The cap is the whole process's, so the bystander must need no more memory meanwhile. It is
    # paused, since nobody reads its large events.
    stream = server.send("POST", PATH, ENDLESS | {"stream": True, "logprobs": 20})
    events = stream.getresponse()
    generated = wait_until_still(lambda: server.metric("generated_tokens_total"))
    statuses = []
    # Each cap is met at a later point in the request's handling, until none is.
    while 400 not in statuses:
        cap(server, (len(statuses) + 1) * 4 * MEGABYTE)
        statuses.append(server.post(PATH, body).status)
    assert set(statuses) == {400, 503}
    cap(server, 1 << 40)
    while server.metric("generated_tokens_total") < generated + 200:
        for line in [events.readline() for _ in range(200)]:
            assert line and b'"error"' not in line, line
    # The refused request is cancelled, and leaves the batch within a step.
    server.wait_for_metric("running_answers", 1)
    stream.close()
    assert server.call(PATH, prompt="A computer is", max_tokens=2, temperature=0)["choices"]


def pad_directory(model):
    """Its ZIP directory then takes several megabytes to read."""
    with zipfile.ZipFile(model, "a") as archive:
        root = archive.namelist()[0].partition("/")[0]
        for number in range(40_000):
            archive.writestr(f"{root}/extra/{number}", "")


def test_a_failed_allocation_is_not_blamed_on_the_file(binary, site):
    model = site / "assets/models/other.pth"
    pad_directory(model)
    logs = []
    for megabytes in range(3, 200):
        result = subprocess.run(
            [binary, "inspect", "-m", model, "--device", "cpu", "--threads", "1"],
            preexec_fn=lambda n=megabytes * MEGABYTE: resource.setrlimit(
                resource.RLIMIT_DATA, (n, n)
            ),
            capture_output=True,
        )
        if result.returncode == 0:
            break
        logs.append(result.stderr.decode())
    assert result.returncode == 0 and len(logs) > 5
    assert all("memory" in log and "damaged" not in log for log in logs), logs


def test_a_load_that_lacks_memory_says_so(ai00, site):
    pad_directory(site / "assets/models/other.pth")
    client = ai00(DEMO + LOCAL_ADMIN)
    client.complete().ok()
    cap(client.server, 4 * MEGABYTE)
    cause = client.call("/admin/models/load", {"model_path": "other.pth"}).refusal(503)
    cap(client.server, 1 << 40)
    assert "memory" in cause and "damaged" not in cause
