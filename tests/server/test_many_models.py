"""One server with several models: naming, loading on demand, replicas and downloads."""

import json
import os
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ai00_client import DEMO, LOCAL_ADMIN, ROOT, near, tuned_matrices
from serving import DEVICE, ENDLESS, EXACT, ask, wait_until
from tensors import write_random_model, write_safetensors

sys.path.append(str(ROOT / "tools"))
from mock_hub import mock_hub

TEXT, CHAT, PULL = "/v1/completions", "/v1/chat/completions", "/admin/models/pull"
GREEDY = {"prompt": "A computer is", "temperature": 0, "max_tokens": 12, "ignore_eos": True}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "models").mkdir()
    for seed, name in enumerate("abc"):
        write_random_model(tmp_path / f"models/{name}.st", vocabulary=256, seed=seed)
    return tmp_path / "models"


def text(server, model, **body):
    return server.call(TEXT, model=model, **GREEDY | body)["choices"][0]["text"]


def listed(server):
    return {model["id"]: model["loaded"] for model in server.get("/v1/models").json()["data"]}


def test_each_model_answers_as_it_does_alone(serve, folder):
    alone = {name: text(serve("-m", folder / f"{name}.st", *EXACT), name) for name in "abc"}
    assert len(set(alone.values())) == 3
    server = serve("-m", folder / "b.st", "--models-dir", folder, "--max-loaded", 2, *EXACT)
    assert list(listed(server).items()) == [("b", True), ("a", False), ("c", False)]
    assert text(server, None) == alone["b"]
    names = list("abc" * 8)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda name: text(server, name), names)) == [alone[n] for n in names]
    assert sum(listed(server).values()) == server.metric("loaded_models") == 2
    assert server.metric("generated_tokens_total") == 25 * GREEDY["max_tokens"]

    for name in "ac":
        text(server, name)
    assert listed(server) == {"b": False, "a": True, "c": True}
    assert server.get("/health").status == 200
    # Apps poll these, and ask about every model. None may load one.
    assert server.get("/server_info").json()["model"] is None
    assert server.get("/default_sampling").status == server.get("/v1/models/b").status == 200
    assert server.call("/api/show", model="b")["details"]["family"] == "rwkv4"
    assert [model["name"] for model in server.get("/api/tags").json()["models"]] == list("bac")
    assert [model["name"] for model in server.get("/api/ps").json()["models"]] == list("ac")
    assert server.get("/server_info?model=b").json()["model"]["id"] == "b"


def test_every_dialect_chooses_by_model(serve, folder):
    server = serve("-m", "demo", "-m", folder / "a.st", "--max-loaded", 1, *EXACT)
    chat = {"messages": ask("Hi"), "max_tokens": 1}
    for path, body in [
        (CHAT, chat),
        ("/v1/responses", {"input": "Hi", "max_output_tokens": 1}),
        ("/v1/embeddings", {"input": "Hi"}),
        ("/v1/messages", chat),
        ("/api/chat", chat | {"stream": False, "options": {"num_predict": 1}}),
        ("/api/oai/chat/completions", chat),
    ]:
        for name in "a", "demo":
            assert server.call(path, **body, model=name + ":latest")["model"].startswith(name), path
    assert server.call("/api/oai/chat/completions", **chat, model="other")["model"] == "demo"
    assert server.post(CHAT, chat | {"model": "other"}).json()["error"]["code"] == "model_not_found"
    for path, headers in ("/api/oai/models", {}), ("/v1/models", {"anthropic-version": "1"}):
        assert [model["id"] for model in server.get(path, headers).json()["data"]] == ["demo", "a"]


def test_a_model_in_use_stays_and_the_request_for_another_waits(serve, folder):
    server = serve("--models-dir", folder, "--max-loaded", 1, *EXACT)
    stream = server.send("POST", TEXT, ENDLESS | {"stream": True, "logprobs": 20})
    events = stream.getresponse()
    server.send("POST", TEXT, GREEDY | {"model": "c"}).close()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(text, server, "b")
        assert all(b'"error"' not in events.readline() for _ in range(2000))
        assert not waiting.done() and listed(server) == {"a": True, "b": False, "c": False}
        events.close()
        stream.close()
        assert waiting.result()
    assert server.metric("model_loads_total") == 2


def test_a_wait_for_a_model_has_the_requests_time_limit(serve, folder):
    server = serve("--models-dir", folder, "--max-loaded", 1, "--request-timeout", 1, *EXACT)
    body = ENDLESS | {"stream": True, "logprobs": 20}
    waiting = None
    streams = []
    # Each stream has the same limit, so a later one keeps the model in use.
    for _ in range(2):
        streams.append(server.send("POST", TEXT, body))
        streams[-1].getresponse()
        waiting = waiting or server.send("POST", TEXT, GREEDY | {"model": "b"})
        time.sleep(0.5)
    assert waiting.getresponse().status == 408


def test_a_failed_load_fails_only_its_requests_and_evicts_nothing(serve, folder):
    good = (folder / "b.st").read_bytes()
    (folder / "b.st").write_bytes(good[:1000])
    server = serve("-m", folder / "a.st", "-m", folder / "b.st", "--max-loaded", 1, *EXACT)
    reply = server.post(TEXT, GREEDY | {"model": "b"})
    assert (reply.status, reply.json()["error"]["code"]) == (503, "model_load_failed")
    assert str(folder) not in reply.body.decode() and "truncated" in server.log()
    assert listed(server) == {"a": True, "b": False}
    (folder / "b.st").write_bytes(good)
    assert text(server, "b") != text(server, "a")


def test_the_others_serve_if_the_default_model_fails(serve, folder):
    server = serve("-m", folder / "gone.st", "-m", folder / "a.st", *EXACT, ready=False)
    assert server.post(TEXT, GREEDY).status == 503
    assert text(server, "a")


def test_with_no_model_that_can_load_the_server_is_not_healthy(serve):
    server = serve("-m", "gone.st", "-m", "lost.st", *EXACT, ready=False)
    wait_until(lambda: b"failed to load" in server.get("/health").body)


def test_a_missing_state_evicts_nothing_and_the_model_flag_inherits_nothing(ai00, site):
    other = "[[models]]\nname = 'other.pth'\n"
    client = ai00(DEMO + other + "state = [{path = 'gone.state'}]", "--max-loaded", 1)
    assert client.server.post(TEXT, GREEDY | {"model": "other"}).status == 503
    assert listed(client.server)["demo"]
    alone = ai00(
        other + "aliases = ['x']\ninitial_state = 'tuned.state'",
        "-m",
        "demo",
        "--precision",
        "fp32",
    )
    assert alone.server.post(TEXT, GREEDY | {"model": "x"}).status == 404
    assert near(alone.state(), client.state())


def test_a_swap_keeps_the_id_and_holds_up_no_other_load(ai00):
    client = ai00(DEMO + "id = 'prod'\n[[models]]\nname = 'other.pth'\n" + LOCAL_ADMIN)
    server = client.server
    server.call("/v1/states", id="x", prompt="A")
    stream = server.send("POST", TEXT, ENDLESS | {"stream": True, "logprobs": 20})
    events = stream.getresponse()
    swap = client.send("/admin/models/load", {"model_path": "demo.pth"})
    server.wait_for_metric("model_loads_total", 2)
    assert text(server, "other") and text(server, "prod@x")
    events.close()
    stream.close()
    client.receive(swap).ok()

    client.call("/admin/models/unload", {}).ok()
    client.call("/admin/models/load", {"model_path": "gone.pth"}).refusal(500)
    assert server.post(TEXT, GREEDY).status == server.get("/health").status == 503


def test_a_folder_offers_only_models_and_follows_changes(serve, folder):
    tuned = {f"blocks.{i}.att.time_state": x for i, x in enumerate(tuned_matrices())}
    write_safetensors(folder / "persona.st", tuned)
    (folder / "notes.txt").write_text("a")
    (folder / "._a.st").write_text("What macOS leaves beside a file.")
    (folder / "模型 one").mkdir()
    (folder / "c.st").rename(folder / "模型 one/model.safetensors")
    server = serve("--models-dir", folder, *EXACT)
    assert list(listed(server)) == ["a", "b", "模型 one"]
    assert text(server, "模型 one") != text(server, "b.st") == text(server, "b")
    shutil.copy(ROOT / "assets/demo.pth", folder / "new.pth")
    assert text(server, "new") == " a machine f"
    shutil.copy(ROOT / "assets/demo.pth", folder / "b.pth")
    os.utime(folder / "b.pth", (0, 0))
    assert list(listed(server)) == ["a", "b.pth", "b", "new", "模型 one"]
    assert text(server, "b") == text(server, "b.st") != text(server, "b.pth")


def test_what_cannot_be_served_stops_the_start(godwit, folder, tmp_path):
    shutil.copy(folder / "a.st", tmp_path)
    (tmp_path / "empty").mkdir()
    for flags, status, cause in [
        (["-m", "a.st", "-m", folder / "a.st"], 1, "would both be called"),
        (["--models-dir", "empty"], 1, "holds no model"),
        (["--models-dir", "absent"], 1, "cannot list"),
        (["-m", "demo", "--device", "cpu,"], 2, "a list with commas"),
        (["-m", "demo", "--state", "x=a", "--state", "x=b"], 2, "no other state has"),
        (["-m", "demo", "--state", "a", "--state", "b"], 2, "only one state"),
    ]:
        assert cause in godwit("serve", "--port", 0, *flags, status=status).stderr.decode()


def test_the_first_models_own_flags_stay_with_it(serve, folder):
    flags = ["--template", "raven", "--alias", "gpt", "--max-batch", 3, "--temperature", 0.25]
    server = serve("-m", "demo", "-m", folder / "a.st", *flags, *EXACT)
    for name, template in ("gpt", "raven"), ("a", "world"):
        assert server.get(f"/server_info?model={name}").json()["model"]["chat_template"] == template
        assert server.get(f"/default_sampling?model={name}").json()["chat"]["temperature"] == 0.25
    assert server.metric("max_batch") == 6


def test_a_configuration_gives_each_model_what_flags_would(ai00, serve, site):
    trainers = ROOT / "tests/data/trainers"
    models = site / "assets/models"
    shutil.copy(trainers / "model.safetensors", models / "base.st")
    shutil.copytree(trainers / "lora", models / "adapter")
    further = "[[models]]\nname = 'base.st'\n"
    tuned = further + "id = 'tuned'\ntemplate = 'raven'\n[[models.lora]]\npath = 'adapter'\n"
    (site / "words.json").write_text(json.dumps({i: [64 + i] for i in range(1, 12)}))
    config = DEMO + (further + tuned).replace(
        "'base.st'\n", "'base.st'\ntokenizer = 'words.json'\n"
    )
    client = ai00(config + "[server]\nlog_format = 'json'\n" + LOCAL_ADMIN)
    flags = ["-m", models / "base.st", "--tokenizer", "words.json", "--lora", models / "adapter"]

    def scores(server, model):
        body = {"model": model, "prompt": [1, 2, 3], "echo": True, "logprobs": 0, "max_tokens": 0}
        return server.call(TEXT, **body)["choices"][0]["logprobs"]["token_logprobs"]

    assert scores(client.server, "base") != scores(client.server, "tuned")
    assert scores(client.server, "tuned") == scores(serve(*flags, *EXACT), None)
    assert all(json.loads(line) for line in client.server.log().splitlines())

    # An ai00 page knows none of these keys, and must not lose them.
    path = {"path": "assets/configs/Config.toml"}
    before = client.call("/admin/files/config/load", path).ok()
    known = {key: value for key, value in before.items() if key not in ("models", "server")}
    client.call("/admin/files/config/save", path | {"config": known}).ok()
    assert client.call("/admin/files/config/load", path).ok() == before


def test_every_flag_has_a_key_in_the_configuration(godwit):
    flags = set(
        re.findall(
            r"^ +(?:-\w,)?(?:--temp,)?(--[\w-]+)", godwit("serve", "--help").stdout.decode(), re.M
        )
    )
    sampling = set(re.findall(r"--[\w-]+", godwit("generate", "--help").stdout.decode()))
    sampling -= set(re.findall(r"--[\w-]+", godwit("batch", "--help").stdout.decode()))
    documented = "".join(
        (ROOT / f"docs/{page}.md").read_text() for page in ("configuration", "limits")
    )
    lacking = {flag for flag in flags - sampling if f"`{flag}`" not in documented}
    assert len(flags) > 60 and lacking <= {"--help", "--config", "--shape", "--until-eof", "--open"}


def test_replicas_share_the_load_and_keep_their_conversations(serve, demo):
    server = serve("-m", "demo", "--device", f"{DEVICE},{DEVICE}", *EXACT[2:], "--max-batch", 2)
    assert server.metric("max_batch") == 4
    chats = [ask(f"What is a {word}?") for word in ("cat", "piano", "river", "bridge", "lamp")]
    for turn in range(3):
        for chat in chats:
            body = {"messages": chat, "temperature": 0, "max_tokens": 20}
            reply = server.call(CHAT, **body)
            assert reply["choices"] == demo.call(CHAT, **body)["choices"]
            usage = reply["usage"]
            unread = usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]
            assert turn == 0 or unread <= len("\n\nUser: Why?\n\nAssistant:") + 20
            chat += [reply["choices"][0]["message"], *ask("Why?")]
    prompts = {"prompt": [f"A {word}" for word in "abcde"], "temperature": 0}
    assert server.call(TEXT, **prompts)["choices"] == demo.call(TEXT, **prompts)["choices"]
    streams = [server.send("POST", TEXT, ENDLESS | {"prompt": p}) for p in "ABCD"]
    server.wait_for_metric("running_answers", 4)
    for stream in streams:
        stream.close()


@pytest.fixture
def hub(tmp_path):
    (tmp_path / "hub/owner/repo").mkdir(parents=True)
    write_random_model(tmp_path / "hub/owner/repo/far.st", vocabulary=256)
    with mock_hub(tmp_path / "hub") as endpoint:
        yield {"HF_ENDPOINT": endpoint, "HF_HUB_OFFLINE": "0"}


def test_only_an_administrator_makes_the_server_download(serve, hub, tmp_path):
    name = "hf:owner/repo/far.st"
    closed = serve("-m", "demo", *EXACT, env=hub)
    assert closed.post(TEXT, GREEDY | {"model": name}).status == 404
    assert closed.post(PULL, {"model": name}).status in (401, 403)
    assert not (tmp_path / "hf").exists()

    (tmp_path / "Config.toml").write_text("model.name = 'demo'\n" + LOCAL_ADMIN)
    server = serve("-c", "Config.toml", *EXACT, env=hub)
    assert server.post(PULL, {"model": "../far.st"}).status == 400
    assert "error" in server.post(PULL, {"model": "hf:owner/absent"}).events()[-1]
    *progress, model = server.post(PULL, {"model": name}).events()
    assert progress[0]["total_bytes"] == (tmp_path / "hub/owner/repo/far.st").stat().st_size
    assert model == {"object": "model", "id": "far"}
    assert text(server, "far") == text(serve("-c", "Config.toml", *EXACT), name)
    assert list(listed(serve("-m", "demo", *EXACT))) == ["demo"]


def test_a_configured_model_is_downloaded_at_the_start_and_never_for_a_request(
    serve, hub, tmp_path
):
    server = serve("-m", "demo", "-m", "hf:owner/repo/far.st", *EXACT, env=hub)
    wait_until(lambda: "far" in listed(server))
    shutil.rmtree(tmp_path / "hf")
    reply = server.post(TEXT, GREEDY | {"model": "far"})
    assert reply.json()["error"]["code"] == "model_not_downloaded"
    assert not (tmp_path / "hf").exists()
