"""The routes of /v1/states, and the use of a state by its name."""

from urllib.parse import quote

import pytest
from ai00_client import ROOT, tuned_matrices
from serving import EXACT, ask, require
from tensors import write_random_model, write_safetensors

STATES, TEXT, CHAT = "/v1/states", "/v1/completions", "/v1/chat/completions"
DOCUMENT = "A godwit is a bird that flies far. 鷸是一种鸟。\nIt has a long bill.\n" * 6
SYSTEM = {"role": "system", "content": DOCUMENT}
GREEDY = {"temperature": 0, "max_tokens": 8, "ignore_eos": True}


def complete(server, prompt, **body):
    reply = server.call(TEXT, prompt=prompt, **GREEDY, logprobs=0, **body)
    return reply["choices"][0]["logprobs"]["token_logprobs"]


def chat(server, messages, **body):
    reply = server.call(CHAT, messages=messages, **GREEDY, logprobs=True, **body)
    return reply["choices"][0]["logprobs"]["content"]


def ids(reply):
    return [item["id"] for item in reply.json()["data"]]


@pytest.fixture
def tuned(tmp_path):
    tensors = {
        f"blocks.{i}.att.time_state": x.astype("<f2") for i, x in enumerate(tuned_matrices())
    }
    write_safetensors(tmp_path / "tuned.state", tensors)
    return tmp_path / "tuned.state"


@pytest.fixture(params=["demo", "world"])
def server(request, serve, tmp_path):
    if request.param == "world":
        write_random_model(tmp_path / "world")
    return serve("-m", request.param, *EXACT, "--alias", "it")


def test_a_state_of_text_goes_on_as_the_unbroken_text(server):
    record = server.call(STATES, id="bird", prompt=DOCUMENT)
    assert (record["kind"], record["tokens"]) == (
        "text",
        server.call("/tokenize", prompt=DOCUMENT)["count"],
    )
    assert server.get(STATES + "/bird").json() == record
    whole = complete(server, DOCUMENT + "A godwit")
    assert complete(server, "A godwit", state="bird") == whole != complete(server, "A godwit")
    assert complete(server, "A godwit", model="it@bird") == whole
    assert complete(server, "", state="bird") == complete(server, DOCUMENT)

    longer = server.call(STATES, id="more", state="bird", prompt="A godwit")
    assert longer["tokens"] > record["tokens"]
    assert complete(server, " is", state="more") == complete(server, DOCUMENT + "A godwit is")
    # A chat begins a turn of its own, after a blank line.
    turn = complete(server, DOCUMENT + "A godwit\n\nUser: Why?\n\nAssistant:")
    assert [token["logprob"] for token in chat(server, ask("Why?"), state="more")] == turn


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_state_of_messages_goes_on_as_the_unbroken_chat(server, turns):
    messages = [
        SYSTEM,
        *ask("你好"),
        {"role": "assistant", "content": "你好。"},
        *ask("What is it?"),
    ]
    assert server.call(STATES, id="talk", messages=messages[:turns])["kind"] == "chat"
    assert chat(server, messages[turns:], model="it@talk") == chat(server, messages)
    server.call(STATES, id="all", model="it@talk", messages=messages[turns:])
    assert chat(server, ask("Why?"), state="all") == chat(server, [*messages, *ask("Why?")])


def test_any_apps_menu_can_pick_a_state(serve_demo):
    server = serve_demo()
    server.call(STATES, id="鸟 1", messages=[SYSTEM])
    name, whole = "demo@鸟 1", [SYSTEM, *ask("What is it?")]
    answer = server.call(CHAT, messages=whole, temperature=0, max_tokens=20)["choices"][0][
        "message"
    ]

    openai = require("openai").OpenAI(base_url=server.url + "/v1", api_key="none")
    assert [model.id for model in openai.models.list()] == ["demo", name]
    assert openai.models.retrieve(name).id == name
    response = openai.responses.create(
        model=name, input=whole[1:], temperature=0, max_output_tokens=20
    )
    assert response.output_text == answer["content"]

    anthropic = require("anthropic").Anthropic(base_url=server.url, api_key="none")
    assert [model.id for model in anthropic.models.list()] == ["demo", name]
    message = server.call(
        "/v1/messages", model=name, messages=whole[1:], temperature=0, max_tokens=20
    )
    assert message["content"][0]["text"] == answer["content"]

    ollama = require("ollama").Client(server.url)
    assert [model.model for model in ollama.list().models] == ["demo", name]
    assert "completion" in ollama.show(name).capabilities
    reply = ollama.chat(name + ":latest", whole[1:], options={"temperature": 0, "num_predict": 20})
    assert reply.message.content == answer["content"]

    def state_in_ai00(**body):
        return server.call("/api/oai/states", input="A", **body)["data"][0]["data"]

    assert state_in_ai00(model=name) == state_in_ai00(state="鸟 1") != state_in_ai00()
    assert server.get("/v1/models/demo@other").status == 404
    assert server.post(TEXT, {"prompt": "A", "model": "demo@other"}).status == 404
    assert server.post(TEXT, {"prompt": "A", "model": name, "state": "other"}).status == 400


def test_a_name_that_the_alias_catches_keeps_its_state(serve_demo):
    server = serve_demo("--alias", "*")
    server.call(STATES, id="bird", prompt=DOCUMENT)
    assert complete(server, "A", model="gpt-4@bird") == complete(server, "A", state="bird")
    assert complete(server, "A", model="claude-3@20240229") == complete(server, "A")


def test_damaged_records_leave_the_operators_states(serve_demo, tuned, tmp_path):
    (tmp_path / "records.sqlite").write_text("not a database" * 100)
    server = serve_demo("--data-dir", ".", "--state", f"own={tuned}")
    assert complete(server, "A", state="own") != complete(server, "A")
    assert server.post(TEXT, {"prompt": "A", "state": "other"}).status == 500


def test_a_stream_shows_the_progress(serve_demo):
    server = serve_demo()
    *progress, record = server.call(STATES, id="long", prompt=DOCUMENT * 30, stream=True)
    read = [event["read_tokens"] for event in progress]
    assert len(read) > 2 and read == sorted(set(read))
    assert read[-1] == progress[0]["total_tokens"] == record["tokens"]
    assert server.get(STATES + "/long").json() == record

    left = server.send("POST", STATES, {"id": "left", "prompt": DOCUMENT * 2000, "stream": True})
    left.getresponse().close()
    left.close()
    server.wait_for_metric("hang_ups_total", 1)
    assert ids(server.get(STATES)) == ["long"]


def test_a_file_goes_out_and_comes_back(serve_demo, godwit, tuned, tmp_path):
    server = serve_demo()
    server.call(STATES, id="bird", prompt=DOCUMENT)
    content = server.get(STATES + "/bird/content").body
    assert server.request("PUT", STATES + "/copy/content", content).json()["bytes"] == len(content)
    assert complete(server, "", state="copy") == complete(server, "", state="bird")
    (tmp_path / "bird.state").write_bytes(content)
    flags = ["-m", "demo", *EXACT[:2], "--precision", "fp32", "--temp", 0, "-n", 8, "-p", "It"]
    text = server.call(TEXT, prompt="It", state="bird", **GREEDY)["choices"][0]["text"]
    assert text in godwit("generate", *flags, "--state", "bird.state").stdout.decode()

    assert server.request("PUT", STATES + "/copy/content", tuned.read_bytes()).status == 200
    assert server.get(STATES + "/copy/content").body == tuned.read_bytes()
    expected = complete(serve_demo("--state", tuned), "A")
    assert complete(server, "A", state="copy") == expected

    foreign = (ROOT / "tests/data/version-1/state.godwit").read_bytes()
    for body, cause in (content[:-9], "truncated"), (foreign, "another model"), (b"", "the body"):
        reply = server.request("PUT", STATES + "/copy/content", body)
        assert reply.status == 400 and cause in reply.json()["error"]["message"]
    assert complete(server, "A", state="copy") == expected


def test_the_operators_states_are_everyones_to_use(serve_demo, tuned, tmp_path):
    (tmp_path / "a=b.state").write_bytes(tuned.read_bytes())
    server = serve_demo("--state", f"one={tuned}", "--state", "two=a=b.state")
    assert ids(server.get("/v1/models")) == ["demo", "demo@one", "demo@two"]
    assert ids(server.get(STATES)) == ["one", "two"]
    expected = complete(serve_demo("--state", "a=b.state"), "A")
    assert complete(server, "A", model="demo@two") == expected != complete(server, "A")
    assert server.post(STATES, {"id": "one", "prompt": "A", "replace": True}).status == 409
    assert server.request("DELETE", STATES + "/one").status == 403
    assert server.get(STATES + "/one/content").status == 403


def test_a_state_belongs_to_its_key_and_its_model(serve_demo, tmp_path):
    write_random_model(tmp_path / "other.st", vocabulary=256)
    server = serve_demo("-m", "other.st", "--api-key", "ann", "--api-key", "bob")
    ann, bob = ({"x-api-key": key} for key in ("ann", "bob"))
    assert server.post(STATES, {"id": "x", "prompt": "A", "model": "other"}, ann).status == 200
    assert ids(server.get("/v1/models", ann)) == ["demo", "other", "other@x"]
    assert ids(server.get("/v1/models", bob)) == ["demo", "other"] and not ids(
        server.get(STATES, bob)
    )
    for method, path in ("GET", "/x"), ("GET", "/x/content"), ("DELETE", "/x"):
        assert server.request(method, STATES + path, None, bob).status == 404
        assert server.request(method, STATES + path).status == 401
    for model, key, status in ("other@x", ann, 200), ("other@x", bob, 404), ("demo@x", ann, 404):
        assert server.post(TEXT, {"prompt": "A", "model": model}, key).status == status

    for key in ann, bob:
        assert server.post(STATES, {"id": "x", "prompt": "B"}, key).status == 200
    assert server.request("DELETE", STATES + "/x", None, ann).status == 400
    assert server.request("DELETE", STATES + "/x?model=demo", None, ann).json()["deleted"]
    assert server.get(STATES + "/x", ann).json()["model"] == "other"
    assert server.get(STATES + "/x", bob).json()["model"] == "demo"


def test_an_id_is_taken_until_it_is_replaced_or_deleted(serve_demo):
    server = serve_demo()
    server.call(STATES, id="x", prompt="A cat")
    assert complete(server, " is", state="x") == complete(server, "A cat is")
    assert (
        server.post(STATES, {"id": "x", "prompt": "A dog"}).json()["error"]["code"]
        == "state_exists"
    )
    server.call(STATES, id="x", prompt="A dog", replace=True)
    assert complete(server, " is", state="x") == complete(server, "A dog is")
    assert server.request("DELETE", STATES + "/x").status == 200
    assert server.post(TEXT, {"prompt": "A", "state": "x"}).status == 404


def test_an_id_is_never_a_path_or_a_query(serve_demo, tmp_path):
    server = serve_demo()
    odd = ["..\\up", "C:con", "'; DROP TABLE states; --", "%2e%2e", "content", "a?b#c", "X", "x"]
    for name in odd:
        server.call(STATES, id=name, prompt="A")
        assert server.get(f"{STATES}/{quote(name, safe='')}").json()["id"] == name
    for name in "", "../up", "/etc", "..", "a@b", "a\0b", "a\n", "x" * 129, "a:latest":
        assert server.post(STATES, {"id": name, "prompt": "A"}).json()["error"]["param"] == "id"
    content = server.get(STATES + "/x/content").body
    for name in "..%2Fup", "%FF":
        assert server.request("PUT", f"{STATES}/{name}/content", content).status == 400
    assert {len(file.name) for file in tmp_path.glob("data/godwit/states/*")} == {38}

    pages = [server.get(STATES + "?limit=3")]
    while pages[-1].json()["has_more"]:
        pages.append(server.get(f"{STATES}?limit=3&after={quote(pages[-1].json()['last_id'])}"))
    assert len(pages) == 3 and [name for page in pages for name in ids(page)] == sorted(odd)


@pytest.mark.parametrize(
    "body, param",
    [
        ({}, "prompt"),
        ({"prompt": ""}, "prompt"),
        ({"prompt": ["a", "b"]}, "prompt"),
        ({"prompt": "a", "messages": ask("a")}, "messages"),
        ({"messages": []}, "messages"),
        ({"mesages": ask("a")}, "mesages"),
    ],
)
def test_a_bad_field_is_named(demo, body, param):
    assert demo.post(STATES, {"id": "x"} | body).json()["error"]["param"] == param
