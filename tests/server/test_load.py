import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import DEVICE, ENDLESS, Reply, wait_until

PATH = "/v1/completions"
LONG = {"prompt": "A long prompt. " * 60_000}


def test_eight_streams_advance_together(serve_demo):
    server = serve_demo("--max-batch", 8)
    connections = [server.send("POST", PATH, ENDLESS | {"stream": True}) for _ in range(8)]
    for connection in connections:
        response = connection.getresponse()
        assert all(response.readline() for _ in range(20))
    assert server.metric("running_answers") == 8
    for connection in connections:
        connection.close()


def test_waiting_requests_are_admitted_in_order(serve_demo):
    server = serve_demo("--max-batch", 1, "--parking-bytes", 0)
    connections = []
    for waiting in range(4):
        connections.append(server.send("POST", PATH, ENDLESS | {"stream": True}))
        server.wait_for_metric("running_answers", 1)
        server.wait_for_metric("queued_requests", waiting)
    for connection in connections:
        assert connection.getresponse().readline().startswith(b"data: {")
        connection.close()


def test_company_changes_no_answer(demo):
    def run(length):
        prompt = ("The cat sat on the mat. " * 20)[:length]
        body = {"prompt": prompt, "logprobs": 2, "seed": 1, "cache_prompt": False}
        return demo.call(PATH, **body)["choices"]

    lengths = [1, 2, 7, 33, 100, 255, 257, 400]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(run, lengths))
    for (together,), (alone,) in zip(answers, map(run, lengths), strict=True):
        if DEVICE != "cpu":  # A GPU's kernels vary with the batch.
            scores = [choice.pop("logprobs")["token_logprobs"] for choice in (together, alone)]
            assert scores[0] == pytest.approx(scores[1], abs=2e-4)
        assert together == alone


def test_prompt_is_read_in_batches(serve_demo):
    server = serve_demo()
    server.call(PATH, prompt="x" * 1500, max_tokens=1)
    server.wait_for_metric("read_tokens_total", 1500)
    assert server.metric("steps_total") < 30


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("phase", ["queued", "prompt", "generation"])
def test_hang_up_frees_the_slot(serve_demo, phase, stream):
    server = serve_demo("--max-batch", 1, "--parking-bytes", 0)
    body = (LONG if phase == "prompt" else ENDLESS) | {"stream": stream}
    first = server.send("POST", PATH, body)
    progress = "read_tokens_total" if phase == "prompt" else "generated_tokens_total"
    wait_until(lambda: server.metric(progress) > 0)
    if phase == "queued":
        second = server.send("POST", PATH, body)
        server.wait_for_metric("queued_requests", 1)
        second.close()
        server.wait_for_metric("queued_requests", 0)
        assert server.metric("running_answers") == 1
    first.close()
    wait_until(lambda: server.metric("hang_ups_total") == (2 if phase == "queued" else 1))
    steps = server.metric("steps_total")
    server.wait_for_metric("running_answers", 0)
    assert server.metric("steps_total") <= steps + 2  # The one in progress, and the one ahead.
    assert server.post(PATH, {"prompt": "a"}).status == 200


def test_others_are_answered_during_a_long_prompt(serve_demo):
    server = serve_demo()
    reading = server.send("POST", PATH, LONG)
    wait_until(lambda: server.metric("read_tokens_total") > 0)
    assert server.get("/health").json() == {"status": "ok"}
    assert server.post(PATH, {"prompt": "a", "max_tokens": 3}).status == 200
    assert server.metric("read_tokens_total") < 30_000
    reading.close()


def test_hundreds_of_streams_lose_nothing(demo):
    body = {"prompt": "A computer is", "max_tokens": 4, "temperature": 0, "stream": True}
    connections = [demo.send("POST", PATH, json.dumps(body).encode()) for _ in range(300)]
    for connection in connections:
        chunks = Reply.of(connection.getresponse()).events()
        assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == " a m"
        connection.close()


def test_metrics_count_what_was_served(serve_demo):
    server = serve_demo()
    for stream in False, True:
        server.call(PATH, prompt="A computer is", max_tokens=5, n=2, temperature=0, stream=stream)
    server.post(PATH, {})
    server.wait_for_metric("generated_tokens_total", 20)
    for name, value in {
        'http_responses_total{route="/v1/completions",status="200"}': 2,
        'http_responses_total{route="/v1/completions",status="400"}': 1,
        "time_to_first_token_seconds_count": 4,
        "time_between_tokens_seconds_count": 16,
        "queue_seconds_count": 2,
        "cached_tokens_total": 13,
        "hang_ups_total": 0,
        "model_ready": 1,
    }.items():
        assert server.metric(name) == value, name
    assert 0 < server.metric("cache_host_bytes") <= server.metric("cache_host_budget_bytes")
