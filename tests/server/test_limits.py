import contextlib
import resource
import socket

import pytest
from serving import ENDLESS, Reply, ask, wait_until

PATH = "/v1/completions"


def test_limits_on_a_body(serve_demo):
    server = serve_demo(
        *("--max-body-bytes", 1000, "--max-json-depth", 3, "--max-answers", 4, "--max-inputs", 2),
        *("--max-tokens", 5, "--max-prompt-tokens", 30),
    )
    padded = b'{"prompt": "a"}'.ljust(1000)
    assert server.post(PATH, padded).status == 200
    for size in 1001, 5_000_000:
        assert server.post(PATH, padded.ljust(size)).status == 413
    chunked = server.connect()
    chunked.request("POST", PATH, iter([padded, b" "]))
    assert Reply.of(chunked.getresponse()).status == 413

    for path, within, over in [
        (PATH, {"prompt": [[65]]}, {"prompt": "a", "metadata": {"a": [[]]}}),
        (PATH, {"prompt": "a", "n": 4}, {"prompt": "a", "n": 5}),
        (PATH, {"prompt": ["a"] * 2, "n": 2}, {"prompt": ["a"] * 3, "n": 2}),
        (PATH, {"prompt": "a" * 30}, {"prompt": "a" * 31, "stream": True}),
        ("/v1/embeddings", {"input": ["a"] * 2}, {"input": ["a"] * 3}),
        ("/tokenize", {"prompt": "a" * 30}, {"prompt": "a" * 31}),
        ("/tokenize", {"prompt": "a"}, {"prompt": "a" * 900}),
        ("/api/oai/chooses", {"choices": ["a" * 15] * 2}, {"choices": ["a" * 16] * 2}),
        ("/detokenize", {"tokens": [1] * 30}, {"tokens": [1] * 31}),
    ]:
        assert (server.post(path, within).status, server.post(path, over).status) == (200, 400)
    unbounded = server.call("/v1/chat/completions", messages=ask("Hi"), temperature=0)
    assert unbounded["usage"]["completion_tokens"] == 5
    for limit in -1, 6:
        reply = server.call("/api/oai/completions", prompt="A computer", top_k=1, max_tokens=limit)
        assert reply["usage"]["completion"] == 5


def test_a_small_body_cannot_ask_for_endless_work(demo):
    tool = {"type": "function", "function": {"name": "a"}}
    twice = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [tool] * 2}}
    wordy = {"type": "function", "function": {"name": "a", "description": "a" * 2**20}}
    chat = "/v1/chat/completions"
    for path, body, cause in [
        (PATH, {"prompt": "a" * 600_000, "n": 128, "echo": True}, "echo may repeat"),
        (PATH, {"prompt": "a" * 5_000_000}, "--max-prompt-tokens"),
        (chat, {"messages": ask("a" * 5_000_000)}, "--max-prompt-tokens"),
        (chat, {"messages": ask("a"), "tools": [tool], "tool_choice": twice}, "a second time"),
        (chat, {"messages": ask("a"), "tools": [tool] * 1025}, "at most 1024"),
        (chat, {"messages": ask("a"), "tools": [wordy]}, "the limit is"),
    ]:
        reply = demo.post(path, body)
        assert reply.status == 400 and cause in reply.json()["error"]["message"]


def test_routes_that_need_no_key_take_no_large_body(demo):
    assert demo.request("GET", "/health", b" " * 70_000).status == 413
    assert demo.post("/api/auth/exchange", b"{}".ljust(70_000)).status == 413


def test_bodies_in_memory_are_bounded_together(serve_demo):
    server = serve_demo("--max-body-bytes", 1_000_000)
    large = b'{"prompt": "a"}'.ljust(1_000_000)
    head = f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(large)}\r\n\r\n"
    held = []
    while (status := server.post("/tokenize", large).status) == 200 and len(held) < 20:
        held.append(server.socket())
        with contextlib.suppress(ConnectionError):  # An upload may be the one that is refused.
            held[-1].sendall(head.encode() + large[:-1])
    assert status == 503
    assert server.post("/tokenize", {"prompt": "a"}).status == 200
    for connection in held:
        connection.close()
    wait_until(lambda: server.post("/tokenize", large).status == 200)


def test_full_queue(serve_demo):
    server = serve_demo("--max-batch", 1, "--max-queue", 1, "--parking-bytes", 0)
    running = server.send("POST", PATH, ENDLESS)
    server.wait_for_metric("running_answers", 1)
    waiting = server.send("POST", PATH, {"prompt": "a"})
    server.wait_for_metric("queued_requests", 1)
    reply = server.post(PATH, {"prompt": "a", "stream": True})
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    assert server.post(PATH, {"prompt": ["a"] * 3}).status == 400  # It would never fit.
    running.close()
    assert Reply.of(waiting.getresponse()).status == 200


def test_too_many_connections(serve_demo):
    server = serve_demo("--max-connections", 2)
    with server.socket(), server.socket():
        reply = server.post(PATH, {"prompt": "a"})
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
        assert server.get("/health").status == 200
    wait_until(lambda: server.post(PATH, {"prompt": "a"}).status == 200)


def test_limit_on_open_files_is_raised_or_reported(serve_demo):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 584))

    server = serve_demo(preexec_fn=limit)
    assert "allows 200 connections" in server.log()
    idle = [server.socket() for _ in range(150)]
    assert server.post(PATH, {"prompt": "a"}).status == 200
    for connection in idle:
        connection.close()


@pytest.mark.parametrize(
    "sent, answer",
    [
        (b"", b""),
        (b"POST /tokenize HT", b"HTTP/1.1 408"),
        (b"POST /tokenize HTTP/1.1\r\nContent-Length: 9\r\n\r\n{", b"HTTP/1.1 408"),
    ],
)
def test_slow_sender_is_timed_out(serve_demo, sent, answer):
    with serve_demo("--idle-timeout", 1).socket() as connection:
        connection.sendall(sent)
        assert connection.makefile("rb").read()[:12] == answer


def open_unread_stream(server):
    """Its events are large and its window small, so that the buffers on their way soon fill."""
    body = b'{"prompt": "A", "max_tokens": 32768, "ignore_eos": true, "stream": true, "n": 4,'
    body += b'"logprobs": 20}'
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect((server.host, server.port))
    head = b"POST /v1/completions HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body)
    connection.sendall(head + body)
    return connection


def test_slow_reader_pauses_only_itself(serve_demo):
    server = serve_demo("--idle-timeout", 1000)

    def is_paused():
        before = server.metric("generated_tokens_total")
        server.call(PATH, prompt="a", max_tokens=8, ignore_eos=True)
        return before > 1000 and server.metric("generated_tokens_total") - before <= 8

    with open_unread_stream(server) as connection:
        wait_until(is_paused)
        paused_at = server.metric("generated_tokens_total")
        assert paused_at < 4 * 32768
        while server.metric("generated_tokens_total") < paused_at + 100:
            assert connection.recv(1 << 20)


def test_slow_reader_is_timed_out(serve_demo):
    server = serve_demo("--idle-timeout", 1)
    with open_unread_stream(server):
        server.wait_for_metric("hang_ups_total", 1)
        server.wait_for_metric("running_answers", 0)


def test_run_time(serve_demo):
    server = serve_demo("--request-timeout", 1)
    assert server.post(PATH, ENDLESS).status == 408
    reply = server.post(PATH, ENDLESS | {"stream": True})
    assert "--request-timeout" in reply.events()[-1]["error"]["message"]
    assert reply.body.endswith(b"data: [DONE]\n\n")
    endless = {"input": "A", "ignore_eos": True, "logit_bias": {"10": -100}, "stream": True}
    assert server.post("/v1/responses", endless).events()[-1]["type"] == "response.failed"
    server.wait_for_metric("running_answers", 0)


def test_api_keys_guard_every_route_but_the_status(serve_demo):
    server = serve_demo("--api-key", "first-key", "--api-key", "second-key")
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        if path.startswith(("/admin/", "/api/auth/")):
            continue  # These take tokens.
        for method in map(str.upper, methods):
            for wrong in "", "Bearer", "Bearer first-ke", "Bearer first-key!", "Basic first-key":
                reply = server.request(method, path, {}, {"Authorization": wrong})
                assert reply.status == (200 if path in ("/health", "/metrics") else 401), path
            for right in "Bearer first-key", "bearer  second-key":
                connection = server.send(method, path, {}, {"Authorization": right})
                assert connection.getresponse().status != 401
                connection.close()
    assert "first-key" not in server.log()


def test_api_key_from_the_environment(serve_demo):
    server = serve_demo(env={"GODWIT_API_KEY": "key"})
    assert server.get("/v1/models").status == 401
    assert server.get("/v1/models", {"Authorization": "Bearer key"}).status == 200
