"""States, scores and vectors in ai00's dialect."""

import json
import shutil

import numpy as np
import pytest
from ai00_client import (
    ANSWER,
    DEMO,
    LOCAL_ADMIN,
    OTHER_ID,
    PROMPT,
    TUNED,
    TUNED_ID,
    near,
    tuned_matrices,
)
from tensors import write_safetensors

NIL = "00000000-0000-0000-0000-000000000000"


def tuned_inline():
    rows = np.zeros((4, 66, 256), "<f4")
    rows[:, 1:65] = tuned_matrices().transpose(0, 2, 1, 3).reshape(4, 64, 256)
    return {"name": "t", "id": OTHER_ID, "data": rows.ravel().tolist(), "shape": [256, 66, 4, 1]}


def test_a_state_is_counted_and_can_be_sent_back(api):
    reply = api.call("/api/oai/states", {"input": ["A comp", "uter"]}).ok()
    assert reply["usage"]["prompt"] == reply["usage"]["total"] == 10
    (item,) = reply["data"]
    assert (item["object"], item["index"], item["shape"]) == ("states", 0, [256, 66, 4, 1])
    state = {"name": "mine", "id": OTHER_ID, "data": item["data"], "shape": item["shape"]}
    assert api.text(prompt=" is", state=state) == ANSWER
    assert api.text(prompt=" is", state=OTHER_ID.upper()) == ANSWER
    assert api.info()["states"] == [{"id": TUNED_ID, "name": "tuned.state"}]


def test_inline_data_has_web_rwkvs_layout(api):
    assert near(api.state(state=tuned_inline()), api.state(state=TUNED_ID))
    assert not near(api.state(), api.state(state=TUNED_ID))


@pytest.mark.parametrize("version", [4, 6])
def test_other_versions(ai00, site, fixtures, version):
    shutil.copy(fixtures / f"models/rand-v{version}.st", site / "assets/models/a.st")
    client = ai00("[model]\nname = 'a.st'\nprecision = 'Fp32'")
    model = client.info()["model"]
    width, layers = model["num_emb"], model["num_layer"]
    state = client.state("ab")
    if version == 4:
        assert (model["num_head"], model["custom"]) == (1, "None")
        assert state["shape"] == [width, 5 * layers, 1, 1]
    else:
        assert list(model["custom"]["V6"]) == ["time_mix", "time_decay"]
        assert state["shape"] == [width, width // model["num_head"] + 2, layers, 1]
    assert near(client.state("c", state=state | {"name": "", "id": NIL}), client.state("abc"))


def test_the_first_default_state_serves_requests_that_name_none(ai00, site):
    models = site / "assets/models"
    zeros = {f"blocks.{i}.att.time_state": np.zeros((4, 64, 64), "<f4") for i in range(4)}
    write_safetensors(models / "zero.state", zeros)
    entry = "[[state]]\npath = '{}.state'\nname = 'n'\ndefault = true\n"
    client = ai00(DEMO + "".join(map(entry.format, ["tuned", "zero"])))
    tuned, zero = (client.state(state=entry["id"]) for entry in client.info()["states"])
    assert near(client.state(), tuned)
    assert near(client.state(state=NIL), tuned)
    assert not near(zero, tuned)


def test_a_models_own_state_is_listed(ai00):
    client = ai00(DEMO, "--state", "assets/models/tuned.state")
    (entry,) = client.info()["states"]
    assert entry["name"] == "internal"
    assert near(client.state(), client.state(state=entry["id"]))


def test_a_bad_state_is_refused_and_harms_nobody(api):
    unknown = "11111111-2222-4333-8444-555555555555"
    assert unknown in api.complete(state=unknown).refusal(400)
    good = tuned_inline()
    assert "67583" in api.complete(state=good | {"data": good["data"][1:]}).refusal(400)
    small = good | {"data": [0] * 8, "shape": [2, 2, 2, 1]}
    assert "[256, 66, 4, 1]" in api.complete(state=small).refusal(400)
    api.complete(state=good | {"data": [1e39] + good["data"][1:]}).refusal(400)
    api.complete(state={"id": unknown}).refusal(400)
    assert api.text() == ANSWER


def test_anonymous_clients_open_no_file_and_replace_no_configured_state(api):
    before = api.state(state=TUNED_ID)
    causes = {
        api.complete(state={"name": "", "id": OTHER_ID, "path": path}).refusal(403)
        for path in ("tuned.state", "absent.state")
    }
    assert len(causes) == 1
    for spelling in (TUNED_ID, TUNED_ID.upper().replace("-", "")):
        api.complete(state=api.state() | {"name": "", "id": spelling}).refusal(403)
    assert near(api.state(state=TUNED_ID), before)


def test_an_administrator_names_state_files(ai00, site):
    data = np.array(tuned_inline()["data"], "<f4").tobytes()
    (site / "assets/models/a.cbor").write_bytes(
        b"\xa4\x64name\x61a\x62id\x50" + bytes(16) + b"\x67default\xf4\x64data"
        b"\xa2\x65shape\x84\x19\x01\x00\x18\x42\x04\x01\x64data\x5a" + len(data).to_bytes(4) + data
    )
    (site / "assets/models/deep.cbor").write_bytes(b"\x81" * 1_000_000)
    shutil.copy(site / "assets/models/tuned.state", site)
    client = ai00(DEMO + TUNED + LOCAL_ADMIN)
    expected = client.state(state=TUNED_ID)
    for path in ("tuned.state", "assets/models/a.cbor"):
        assert near(client.state(state={"name": "", "id": OTHER_ID, "path": path}), expected)
    assert near(client.state(state=OTHER_ID), expected)
    for path in ("absent", "deep.cbor", "demo.pth", str(site / "tuned.state")):
        client.complete(state={"name": "", "id": OTHER_ID, "path": path}).refusal(400)


def test_registered_states_are_bounded(ai00):
    client = ai00(DEMO + "[limits]\nstates = 1")
    for name in "ab":
        client.state(state=tuned_inline() | {"id": name})
    client.complete(state="b").ok()
    client.complete(state="a").refusal(400)


def test_the_chunk_size_does_not_change_the_state(ai00, api):
    text = (PROMPT + ANSWER) * 10
    assert near(ai00(DEMO + "token_chunk_size = 256").state(text), api.state(text))


def test_choices_are_scored_alone_by_ai00s_formula(api):
    def surprise(prefix, choice):
        body = {"model": "demo", "prompt": [*prefix, *choice.encode()], "echo": True}
        reply = api.call("/v1/completions", body | {"logprobs": 0, "max_tokens": 0}).ok()
        return -sum(reply["choices"][0]["logprobs"]["token_logprobs"][len(prefix) :])

    choices = ["x", "", " a machine", " a banana"]
    for calibrate in (False, True):
        body = {"input": PROMPT, "choices": choices, "calibrate": calibrate}
        *ranked, last = api.call("/api/oai/chooses", body).ok()["data"]
        assert last == {"object": "choice", "index": 1, "rank": 3, "choice": "", "perplexity": None}
        assert [entry["rank"] for entry in ranked] == [0, 1, 2]
        assert ranked == sorted(ranked, key=lambda entry: entry["perplexity"])
        for entry in ranked:
            choice = choices[entry["index"]]
            expected = surprise(PROMPT.encode(), choice) / len(choice)
            expected -= calibrate * surprise([0], choice) / (len(choice) + 1)
            assert entry["perplexity"] == pytest.approx(expected, abs=1e-3)
    assert api.call("/api/oai/chooses", {"input": PROMPT}).ok()["data"] == []


def test_embeddings_are_the_first_row_of_a_layer(api):
    rows = np.array(api.state(PROMPT)["data"]).reshape(4, 66, 256)
    for fields, layer in (({}, 0), ({"embed_layer": 3}, 3)):
        (item,) = api.call("/api/oai/embeddings", {"input": PROMPT} | fields).ok()["data"]
        assert item["object"] == "embedding"
        assert near({"data": item["embedding"]}, {"data": rows[layer, 0]})
    api.call("/api/oai/embeddings", {"input": PROMPT, "layer": 4}).refusal(400)


@pytest.mark.parametrize(
    ("text", "most", "expected"),
    [
        (
            " One. Two.\n\nThree four. Five six seven ",
            20,
            ["One. Two.", "Three four.", "Five six seven"],
        ),
        ("abc defgh", 3, ["abc", "def", "gh"]),
        ("一二。三四五", 12, ["一二。", "三四五"]),
        ("龘é", 0, ["龘", "é"]),
    ],
)
def test_embeds_splits_at_natural_boundaries(api, text, most, expected):
    reply = api.call("/api/oai/embeds", {"input": text, "max_tokens": most}).ok()
    assert (reply["object"], reply["data"][0]["object"]) == ("embeds", "embed")
    chunks = reply["data"][0]["chunks"]
    assert [chunk["chunk"] for chunk in chunks] == expected
    body = {"model": "demo", "input": "query:" + expected[-1]}
    vector = np.array(api.call("/v1/embeddings", body).ok()["data"][0]["embedding"])
    assert np.allclose(chunks[-1]["embed"], [vector / np.linalg.norm(vector)], atol=1e-4)


def test_embeds_refuses_nothing_and_too_much(api):
    api.call("/api/oai/embeds", {"input": " "}).refusal(400)
    api.call("/api/oai/embeds", {"input": "a" * 5000, "max_tokens": 1}).refusal(400)


def test_the_model_is_described_once_and_as_a_stream(api):
    info = api.info()
    assert info["model"] == {
        "version": "V7",
        "num_layer": 4,
        "num_emb": 256,
        "num_hidden": 1024,
        "num_vocab": 256,
        "num_head": 4,
        "custom": {"V7": {"w": 32, "a": 32, "g": 64, "v": 32}},
    }
    connection = api.send("/api/models/state")
    with connection.getresponse() as response:
        for _ in range(2):
            assert json.loads(json.loads(response.readline().removeprefix(b"data:"))) == info
            assert response.readline() == b"\n"
    connection.close()
    assert any(name.endswith(" (Cpu)") for name in api.call("/api/adapters").ok())
