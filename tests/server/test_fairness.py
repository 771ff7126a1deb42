"""No call and no key holds the server. bench/fairness.py counts the steps that a call waits."""

import json
import re
import resource
from pathlib import Path

import pytest
from ai00_client import DEMO, TUNED, TUNED_ID
from serving import DEVICE, ENDLESS, ON_DEVICE, Reply, wait_until

PATH = "/v1/completions"
SHORT = {"prompt": "A computer is", "max_tokens": 4, "temperature": 0}
A, B = ({"Authorization": f"Bearer {key}"} for key in "ab")
KEYS = ("--api-key", "a", "--api-key", "b")
MEGABYTE = 1 << 20


def texts(count, length):
    return [f"{n} and {n * n}. ".ljust(length, "x") for n in range(count)]


@pytest.mark.parametrize(
    "path, bodies",
    [
        (PATH, [ENDLESS | {"n": 128}]),
        (PATH, [{"prompt": texts(64, 200_000)}]),
        (PATH, [ENDLESS | {"stream": True}] * 100),
        ("/v1/embeddings", [{"input": texts(256, 50_000)}]),
    ],
    ids=["answers", "prompts", "streams", "embeddings"],
)
def test_a_short_call_is_answered_beside_large_ones(serve_demo, path, bodies):
    server = serve_demo("--max-batch", 64)
    large = [server.send("POST", path, body) for body in bodies]
    server.wait_for_metric("running_answers", 64)
    if path == PATH:
        assert server.call(PATH, **SHORT)["choices"][0]["text"] == " a m"
    else:
        assert server.call(path, input="A computer")["data"]
    assert server.metric("preemptions_total") > 0
    assert not re.search(rf"{path} .* prompt_tokens=(?!1[03] )", server.log())  # None has ended.
    for connection in large:
        connection.close()
    for name in "running_answers", "parked_answers", "queued_requests", "queue_bytes":
        server.wait_for_metric(name, 0)


def test_a_key_gets_half_the_batch_however_many_calls_the_other_has(serve_demo):
    server = serve_demo("--max-batch", 8, *KEYS)
    many = [server.send("POST", PATH, ENDLESS, A) for _ in range(16)]
    wait_until(lambda: server.metric("parked_answers") == 8)
    before = server.metric("steps_total")
    assert server.post(PATH, ENDLESS | {"n": 4, "max_tokens": 1000}, B).status == 200
    # As one of 17 calls, it would have needed over 8,000.
    assert server.metric("steps_total") - before < 4000
    for connection in many:
        connection.close()


def test_a_parked_answer_is_unchanged_and_nothing_is_read_again(serve_demo):
    server = serve_demo("--max-batch", 1, "--host-cache-bytes", 0)
    body = SHORT | {"max_tokens": 600, "ignore_eos": True, "temperature": 1, "seed": 1}
    if DEVICE == "cpu":
        body["logprobs"] = 1
    alone = server.call(PATH, **body)["choices"]
    connections = [server.send("POST", PATH, body) for _ in range(3)]
    for connection in connections:
        assert Reply.of(connection.getresponse()).json()["choices"] == alone
    assert server.metric("preemptions_total") > 3
    assert server.metric("read_tokens_total") == 4 * len(SHORT["prompt"])


def test_waiting_work_has_a_budget_in_bytes(serve_demo):
    server = serve_demo("--max-queue-bytes", 20 * MEGABYTE)
    large = {"prompt": "x" * 700_000}  # Held three times, at four bytes a token.
    held = [server.send("POST", PATH, large | {"cache_salt": salt}) for salt in "ab"]
    server.wait_for_metric("running_answers", 2)
    assert 16 * MEGABYTE < server.metric("queue_bytes") < 20 * MEGABYTE
    reply = server.post(PATH, large)
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    assert b"--max-queue-bytes" in reply.body
    server.call(PATH, **SHORT)
    for connection in held:
        connection.close()
    server.wait_for_metric("queue_bytes", 0)
    reply = server.post(PATH, {"prompt": [large["prompt"]] * 3})  # It would never fit.
    assert reply.status == 400 and b"--max-queue-bytes" in reply.body
    server.wait_for_metric("running_answers", 0)


def test_a_callers_state_is_charged_once_and_a_configured_one_never(ai00):
    client = ai00(DEMO + TUNED)
    state = client.state()
    size = 4 * len(state["data"])
    client.complete(state=state | {"id": "own"}).ok()
    held = []
    for name, charged in (TUNED_ID, 0), ("own", 1), ("own", 1):
        held.append(client.send(PATH, ENDLESS | {"state": name}))
        client.server.wait_for_metric("running_answers", len(held))
        assert client.server.metric("queue_bytes") // size == charged
    for connection in held:
        connection.close()


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU's driver takes memory as it likes")
def test_a_waiting_calls_grammar_is_charged_in_full(serve_demo):
    server = serve_demo("--max-batch", 1, "--parking-bytes", 0)
    held = [server.send("POST", PATH, {"prompt": "x" * 700_000})]
    server.wait_for_metric("running_answers", 1)

    def queue(count):
        for _ in range(count):
            schema = {"enum": [f"v{len(held)}_{i}" for i in range(5000)]}
            form = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
            body = {"messages": [{"role": "user", "content": "a"}], "response_format": form}
            held.append(server.send("POST", "/v1/chat/completions", body))
            server.wait_for_metric("queued_requests", len(held) - 1)
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024, server.metric("queue_bytes")

    used, charged = queue(20)
    used_later, charged_later = queue(40)
    assert used_later - used < 1.25 * (charged_later - charged)
    for connection in held:
        connection.close()


def test_the_bodies_of_running_calls_shut_nobody_out(serve_demo):
    server = serve_demo("--max-body-bytes", MEGABYTE, *KEYS)
    padding = {"user": "x" * 900_000}
    held = []
    for count in range(1, 7):
        held.append(server.send("POST", PATH, ENDLESS | padding, A))
        server.wait_for_metric("running_answers", count)
    assert server.post(PATH, SHORT | padding, B).status == 200
    for connection in held:
        connection.close()


def test_one_key_cannot_take_the_whole_budget(serve_demo):
    server = serve_demo("--max-queue-bytes", 20 * MEGABYTE, *KEYS)
    large = {"prompt": "x" * 700_000}
    held = server.send("POST", PATH, large, A)
    server.wait_for_metric("running_answers", 1)
    assert server.post(PATH, large, A).status == 503
    other = server.send("POST", PATH, {"prompt": "x" * 400_000}, B)
    server.wait_for_metric("running_answers", 2)
    for connection in held, other:
        connection.close()


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU's driver takes memory as it likes")
def test_a_calls_settings_are_held_once(serve):
    """A copy for each prompt would take 3 GB, so a cap on memory would refuse these calls."""
    server = serve("--shape", "0.1b", *ON_DEVICE, "--max-batch", 2, "--host-cache-bytes", 0)
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    used = int(re.search(r"VmData:\s*(\d+)", status)[1]) * 1024
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (used + 700 * MEGABYTE, -1))
    settings = {"logit_bias": dict.fromkeys(range(65536), 1), "stop": texts(100, 160)}
    body = json.dumps(ENDLESS | settings | {"prompt": ["A"] * 128}).encode()
    held = []
    for count in range(1, 13):
        held.append(server.send("POST", PATH, body))
        wait_until(
            lambda n=count: server.metric("queued_requests") >= n * 128 - 2 or refused(server)
        )
        assert not refused(server)
    for connection in held:
        connection.close()


def refused(server):
    return "status=503" in server.log()
