"""Servers that share states through Valkey or Redis, and what they do when it fails."""

import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import EXACT, PATIENCE, wait_until
from stores import Store, relay

SHORT = ("--shared-cache-tokens", 16)
PATIENT = ("--shared-cache-timeout", PATIENCE)


@pytest.fixture
def store(tmp_path, request):
    store = Store(tmp_path, *getattr(request, "param", ()))
    yield store
    store.kill()


def complete(server, number, more=""):
    """Gives the text, and the tokens that were not read."""
    prompt = f"{number:03}. The tide was high. A computer is{more}"
    reply = server.call("/v1/completions", prompt=prompt, max_tokens=8, temperature=0)
    return reply["choices"][0]["text"], reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def count(server, name):
    return server.metric(f"shared_cache_{name}_total")


def test_a_folder_outlasts_its_server(serve_demo, demo):
    first = serve_demo("--shared-cache", "states", *SHORT)
    complete(first, 1)
    assert first.stop() == 0
    second = serve_demo(*SHORT, *PATIENT, env={"GODWIT_SHARED_CACHE": "states"})
    assert complete(second, 1, " not") == (complete(demo, 1, " not")[0], 37)


def test_a_state_of_many_pieces_goes_from_one_server_to_another(serve, store):
    flags = ("--shape", "0.1b", "--device", "cpu", "--shared-cache", store.url, *PATIENT)
    first, second = serve(*flags, "--max-batch", 1), serve(*flags, "--max-batch", 1)
    body = {"max_tokens": 1, "temperature": 0, "logprobs": 1}
    first.call("/v1/completions", prompt=list(range(1, 21)), **body)
    first.wait_for_metric("shared_cache_writes_total", 1)
    assert int(store("STRLEN", *store.entries())[0]) > 2 << 20
    own, other = (
        server.call("/v1/completions", prompt=list(range(1, 23)), **body)
        for server in (first, second)
    )
    assert other["usage"]["prompt_tokens_details"]["cached_tokens"] == 20
    assert other["choices"] == own["choices"]


def test_the_store_holds_what_was_used_last_within_its_budget(serve_demo, store):
    store("SET", "another-program's", "data")
    flags = ("--shared-cache", store.url, "--host-cache-bytes", 0, *SHORT, *PATIENT)
    server = serve_demo(*flags, "--shared-cache-bytes", 1_000_000)
    for number in range(8):
        complete(server, number)
        server.wait_for_metric("shared_cache_writes_total", number + 1)
        assert complete(server, 0, " not")[1] == 37
    sizes = [int(store("STRLEN", key)[0]) for key in store.entries()]
    assert 1_000_000 - sizes[0] < sum(sizes) <= 1_000_000
    assert [complete(server, number, " not")[1] for number in (7, 1)] == [37, 0]
    assert store("GET", "another-program's") == ["data"]


def test_an_entry_that_is_forgotten_on_its_way_does_not_escape_the_budget(serve_demo, store):
    def forget(data):
        if b"\r\nSET\r\n" in data:
            store("DEL", "godwit:uses", "godwit:sizes")

    with relay(store, forget) as url:
        server = serve_demo("--shared-cache", url, *SHORT, *PATIENT)
        complete(server, 1)
        server.wait_for_metric("shared_cache_writes_total", 1)
    assert store.entries() == []


def test_a_burst_that_outlasts_the_timeout_is_no_failure_of_the_store(serve_demo, store):
    looks = []

    def dawdle(data):
        if b"'EXISTS'" in data and data.count(b"\r\ngodwit:") > 1:  # A writer looks for one key.
            looks.append(data)
            time.sleep(0.25)

    with relay(store, dawdle) as url:
        flags = ("--shared-cache", url, "--shared-cache-timeout", 3, "--max-batch", 128)
        server = serve_demo(*flags, *SHORT)
        prompts = [f"{number:03}. The tide was high." for number in range(128)]
        server.call("/v1/completions", prompt=prompts, max_tokens=1)
        assert 0 < len(looks) < 128
        assert (count(server, "misses"), count(server, "failures")) == (128, 0)


def test_a_corrupt_or_vanished_entry_is_read_afresh(serve_demo, demo, store):
    server = serve_demo("--shared-cache", store.url, "--host-cache-bytes", 0, *SHORT, *PATIENT)
    for number, damage in enumerate([("SETRANGE", 5000, "x"), ("APPEND", "x"), ("DEL",)]):
        before = set(store.entries())
        complete(server, number)
        server.wait_for_metric("shared_cache_writes_total", 2 * number + 1)
        (key,) = set(store.entries()) - before
        store(damage[0], key, *damage[1:])
        assert complete(server, number, " not") == (complete(demo, number, " not")[0], 0)
        server.wait_for_metric("shared_cache_writes_total", 2 * number + 2)
    assert count(server, "damaged") == 2


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["down", "frozen"])
def test_a_store_that_stops_under_load_fails_no_request(serve_demo, demo, store, fault):
    server = serve_demo("--shared-cache", store.url, "--host-cache-bytes", 0, *SHORT)
    with ThreadPoolExecutor(6) as clients:
        answers = [clients.submit(complete, server, n % 12, " no" * (n // 12)) for n in range(60)]
        answers[20].result()
        store.process.send_signal(fault)
        answers += [clients.submit(complete, server, n, " no" * 5) for n in range(12)]
    for n, answer in enumerate(answers):
        assert answer.result()[0] == complete(demo, n % 12, " no" * (n // 12))[0]
    assert count(server, "failures") > 0
    assert server.log().count("requests go on without it") == 1

    store.kill()
    store.start()
    wait_until(lambda: complete(server, 99)[1] == 0 and complete(server, 99, " not")[1] > 0)


@pytest.mark.parametrize("store", [("--requirepass", "p@ss")], indirect=True)
def test_a_password_is_sent_and_never_logged(serve_demo, store):
    def with_login(login):
        address = store.url.replace("//", f"//{login}@") + "/2"
        server = serve_demo("--shared-cache", address, *SHORT, *PATIENT)
        assert complete(server, 1)[0]
        return server

    with_login("default:p%40ss").wait_for_metric("shared_cache_writes_total", 1)
    refused = with_login(":guessed")
    refused.wait_for_log("WRONGPASS")
    assert "guessed" not in refused.log()


def test_a_wrong_address_is_a_wrong_call(godwit):
    result = godwit("serve", "-m", "demo", "--shared-cache", "redis://:secret@host:x", status=2)
    assert b"--shared-cache: " in result.stderr
    assert b"secret" not in result.stderr


def test_a_server_can_end_with_its_parents_pipe(binary):
    command = [binary, "serve", "-m", "demo", "--port", "0", "--until-eof", *map(str, EXACT)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        assert any(b"] Serving " in line for line in server.stderr)
        assert server.poll() is None
        server.stdin.close()
        assert server.wait(PATIENCE) == 0
