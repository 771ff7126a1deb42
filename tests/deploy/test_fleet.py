"""What deploy/ holds, on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import EXACT, PATIENCE, Server, ask, require, wait_until
from stores import Store, free_port, program

OPENING = [{"role": "system", "content": "Be brief, and be right. " * 12}, *ask("What is a cat?")]
GREEDY = {"temperature": 0, "max_tokens": 40}
QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray on loopback.
    "no_proxy": "127.0.0.1,localhost",
    "NO_PROXY": "127.0.0.1,localhost",
}


@pytest.fixture
def flags(store, tmp_path):
    """A replica's. It trusts callers on its own machine, which those behind a proxy are not."""
    config = tmp_path / "replica.toml"
    config.write_text("[listen]\nforce_pass = true\n")
    sharing = ("--shared-cache", store.url, "--shared-cache-tokens", 8)
    return ["-c", config, "-m", "demo", *EXACT, *sharing, "--shared-cache-timeout", 20]


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    yield store
    store.kill()


@pytest.fixture
def start(binary, offline, tmp_path):
    servers = []

    def server(*flags):
        servers.append(Server([binary, "serve", "--port", 0, *flags], tmp_path, offline(tmp_path)))
        return servers[-1]

    yield server
    for each in servers:
        each.stop()


def post(port, body, path="/v1/chat/completions", **headers):
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{path}",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"} | headers,
    )
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        request, timeout=PATIENCE
    )


def chat(port, messages):
    """Gives the reply's message, its usage and the replica that served it."""
    with post(port, {"messages": messages, **GREEDY}) as response:
        reply = json.load(response)
    message = {"role": "assistant", "content": reply["choices"][0]["message"]["content"]}
    return message, reply["usage"], response.headers["X-Godwit-Replica"]


def wait_for_answer(store):
    """States are written after a reply has gone: of the system's text, the question, the answer."""
    wait_until(lambda: len(store.entries()) >= 3)


def assert_is_no_administrator(port):
    with pytest.raises(urllib.error.HTTPError, match=r"40[13]"):
        post(port, {}, "/admin/models/unload")
    with pytest.raises(urllib.error.HTTPError, match="403"):
        state = {"name": "s", "id": "s", "path": "assets/models/s.state"}
        post(port, {"prompt": "A", "state": state}, "/api/oai/completions")


def assert_serves_any_name_but_no_foreign_page(port):
    body = {"messages": ask("Hi"), "max_tokens": 1}
    for headers in {"Host": "llm.test"}, {"Origin": f"http://127.0.0.1:{port}"}:
        with post(port, body, **headers) as response:
            assert response.headers["X-Request-Id"]
    for host in f"127.0.0.1:{port}", "page.test":
        with pytest.raises(urllib.error.HTTPError, match="403"):
            post(port, body, Origin="http://page.test", Host=host)


def assert_picked_up(start, history, first_usage, message, usage):
    cold = start("-m", "demo", *EXACT).call("/v1/chat/completions", messages=history, **GREEDY)
    assert message["content"] == cold["choices"][0]["message"]["content"]
    assert usage["prompt_tokens_details"]["cached_tokens"] > first_usage["prompt_tokens"]


@pytest.fixture
def ray(monkeypatch, repository):
    for name, value in QUIET_RAY.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", str(repository), prepend=os.pathsep)
    monkeypatch.syspath_prepend(repository)
    ray = require("ray")
    # Its sockets need short paths.
    with tempfile.TemporaryDirectory() as folder, socket.socket() as dead_end:
        # Even with statistics off, Ray would ask for each cloud's metadata. This refuses it.
        dead_end.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{dead_end.getsockname()[1]}")
        ray.init("local", num_cpus=4, num_gpus=0, include_dashboard=False, _temp_dir=folder)
        yield ray
        ray.shutdown()


def test_a_conversation_outlives_its_replica_under_ray_serve(
    ray, binary, repository, store, flags, start
):
    import psutil
    import yaml
    from ray import serve
    from ray.serve.schema import ServeDeploySchema

    from deploy.ray_serve import Replica, application

    def servers():
        found = psutil.process_iter(["cmdline"])
        return [each for each in found if store.url in (each.info["cmdline"] or ())]

    config = yaml.safe_load((repository / "deploy/ray_serve.yaml").read_text())
    (written,) = ServeDeploySchema.model_validate(config).applications
    assert written.import_path == f"{application.__module__}:{application.__name__}"
    assert written.deployments[0].name == Replica.name
    assert application(written.args)

    port = free_port()
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    scaling = written.deployments[0].autoscaling_config | {"min_replicas": 2, "max_replicas": 2}
    replicas = Replica.options(autoscaling_config=scaling)
    serve.run(replicas.bind(str(binary), list(map(str, flags))))
    try:
        processes = servers()
        actors = [
            actor for actor in ray.util.list_named_actors(True) if "#godwit#" in actor["name"]
        ]
        assert len(actors) == len(processes) == 2

        answer, first_usage, first = chat(port, OPENING)
        wait_for_answer(store)
        (victim,) = [actor for actor in actors if actor["name"].endswith(first)]
        (survivor,) = [actor["name"] for actor in actors if actor is not victim]
        ray.kill(ray.get_actor(**victim))
        wait_until(lambda: sum(each in processes for each in servers()) == 1)

        history = [*OPENING, answer, *ask("And a dog?")]
        message, usage, second = chat(port, history)
        assert second != first
        assert survivor.endswith(second) or len(servers()) == 2  # Ray may have replaced it already.
        assert_picked_up(start, history, first_usage, message, usage)

        with post(port, {"messages": history, "stream": True, **GREEDY}) as response:
            chunks = [json.loads(line[6:]) for line in response if line.startswith(b"data: {")]
        streamed = (chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)
        assert "".join(streamed) == message["content"]
        with pytest.raises(urllib.error.HTTPError, match="400"):
            post(port, {"messages": []})
        assert_is_no_administrator(port)
        assert_serves_any_name_but_no_foreign_page(port)

        with ThreadPoolExecutor(4) as clients:
            chats = [[*history, message, *ask(f"And what is number {n}?")] for n in range(24)]
            replies = [clients.submit(chat, port, messages) for messages in chats]
            replies[4].result()
            store.kill()
        assert all(reply.result()[1]["completion_tokens"] > 0 for reply in replies)
    finally:
        serve.shutdown()
    wait_until(lambda: not servers())


def test_ray_data_answers_a_file(package, ray, repository, tmp_path):
    prompts = [{"id": n, "prompt": text} for n, text in enumerate(["A computer is", "A river is"])]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(line) + "\n" for line in prompts))
    paths = [tmp_path / "in.jsonl", tmp_path / "out"]
    flags = ["-m", "demo", "--temperature", "0", "--max-tokens", "8"]
    subprocess.run(
        [sys.executable, repository / "deploy/ray_data.py", *paths, *flags],
        cwd=tmp_path,
        env=os.environ | {"RAY_ADDRESS": ray.get_runtime_context().gcs_address},
        check=True,
        timeout=2 * PATIENCE,
    )
    files = (tmp_path / "out").iterdir()
    lines = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    assert {line["id"]: line["text"] for line in lines} == {0: " a machi", 1: " a large"}


def test_haproxy_goes_round_a_dead_replica(repository, store, flags, start):
    replicas = [start(*flags) for _ in range(2)]
    port = free_port()
    addresses = {f"REPLICA_{n + 1}": f"127.0.0.1:{each.port}" for n, each in enumerate(replicas)}
    command = [program("haproxy"), "-n", "100", "-f", repository / "deploy/haproxy.cfg"]
    proxy = subprocess.Popen(command, env=addresses | {"LISTEN": f"127.0.0.1:{port}"})

    def first_turn():
        assert proxy.poll() is None
        with contextlib.suppress(urllib.error.URLError):
            return chat(port, OPENING)

    try:
        answer, first_usage, _ = wait_until(first_turn)
        wait_for_answer(store)
        (served,) = [each for each in replicas if each.metric("generated_tokens_total") > 0]
        served.process.kill()
        served.process.wait()
        history = [*OPENING, answer, *ask("And a dog?")]
        assert_picked_up(start, history, first_usage, *chat(port, history)[:2])
        assert all(chat(port, ask("What is a cat?")) for _ in range(4))
        assert_is_no_administrator(port)
        assert_serves_any_name_but_no_foreign_page(port)
    finally:
        proxy.kill()
        proxy.wait()
