"""What outlasts a change of model, and what a save holds."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from ai00_client import ANSWER, DEMO, LOCAL_ADMIN, TUNED, near
from tensors import write_random_model

LOAD, SAVE = "/admin/models/load", "/admin/models/save"


@pytest.fixture
def models(site):
    return site / "assets/models"


@pytest.fixture
def reversed_bytes(site):
    """A tokenizer that fits the demo model, and is not its own."""
    file = site / "reversed.json"
    file.write_text(json.dumps({256 - byte: [byte] for byte in range(1, 256)}))
    return file


def tokens(client):
    return client.server.call("/tokenize", prompt="ab")["tokens"]


def template(client):
    return client.server.get("/server_info").json()["model"]["chat_template"]


def test_flags_outlast_a_swap_unless_the_request_sets_them(ai00):
    flags = ["--precision", "fp32", "--quant", 1, "--quant-nf4", 2, "--token-chunk-size", 64]
    client = ai00(DEMO + LOCAL_ADMIN, *flags, "--max-batch", 3, "--embed-device", "gpu")
    first, state = client.info()["reload"], client.state()
    same = first | {"model_path": "assets/models/other.pth"}
    for fields, changed in [
        ({}, {}),
        ({"precision": "Fp16", "max_batch": 5}, {"precision": "Fp16", "max_batch": 5}),
        ({"quant": 3}, {"quant": 3}),
        ({"quant_type": "SF4"}, {"quant_type": "SF4"}),
        ({"quant_type": "None"}, {"quant": 0, "quant_type": "None"}),
        ({"precision": None}, {}),
    ]:
        client.call(LOAD, {"model_path": "other.pth"} | fields).ok()
        assert client.info()["reload"] == same | changed
    assert near(client.state(), state)


def test_the_device_outlasts_a_swap(ai00):
    client = ai00(DEMO + LOCAL_ADMIN, "--device", "cpu")
    client.call(LOAD, {"model_path": "other.pth"}).ok()
    assert "Manual" in client.info()["reload"]["adapter"]


def test_a_models_own_flags_outlast_a_swap_too(ai00, models, reversed_bytes):
    flags = ["--tokenizer", reversed_bytes, "--template", "g1", "--state", models / "tuned.state"]
    client = ai00(DEMO + LOCAL_ADMIN, "--precision", "fp32", *flags)
    tuned = client.state()
    for request in {}, client.info()["reload"]:
        client.call(LOAD, request | {"model_path": "other.pth"}).ok()
        assert (tokens(client), template(client)) == ([159, 158], "g1")
        assert near(client.state(), tuned)
    assert "--tokenizer, --template, --state" in client.server.log()

    client.call(LOAD, {"model_path": "other.pth", "state": [], "chat_template": "raven"}).ok()
    assert template(client) == "raven" and not near(client.state(), tuned)
    write_random_model(models / "unrelated.st")
    client.call(LOAD, {"model_path": "unrelated.st"}).refusal(500)
    cleared = {"tokenizer_path": "", "chat_template": "", "initial_state": ""}
    client.call(LOAD, {"model_path": "unrelated.st"} | cleared).ok()
    assert (len(tokens(client)), template(client)) == (1, "world")
    client.call(LOAD, {"model_path": "other.pth", "chat_template": "llama"}).refusal(400)
    client.call(LOAD, {"model_path": "other.pth", "initial_state": "../a.state"}).refusal(404)


def test_a_named_states_flag_outlasts_a_swap(ai00, models):
    client = ai00(DEMO + LOCAL_ADMIN, "--state", f"own={models}/tuned.state")
    tuned = client.state(state="own")
    client.call(LOAD, {"model_path": "other.pth", "precision": "Fp32"}).ok()
    assert near(client.state(state="own"), tuned) and not near(client.state(), tuned)


def test_a_lora_flag_outlasts_a_swap_and_is_merged_once(ai00, models, fixtures):
    shutil.copy(fixtures / "models/rand-v7.st", models)
    flags = ["--precision", "fp32", "--lora", f"{fixtures}/adapters/rand-v7.lora:16"]
    client = ai00("[model]\nname = 'rand-v7.st'\n" + LOCAL_ADMIN, *flags)
    merged = client.state()
    client.call(SAVE, {"path": "saved.godwit"}).ok()
    for name in "rand-v7.st", "saved.godwit":
        client.call(LOAD, {"model_path": name}).ok()
        assert near(client.state(), merged)
    client.call(LOAD, {"model_path": "rand-v7.st", "lora": []}).ok()
    assert not near(client.state(), merged)


def test_the_template_is_logged_at_the_start_and_after_a_swap(ai00, models):
    shutil.copy(models / "demo.pth", models / "RWKV7-1.5B-20260805.pth")
    client = ai00("[model]\nname = 'other.pth'\n" + LOCAL_ADMIN)
    assert template(client) == "rwkv7" and "rwkv7, since nothing tells" in client.server.log()
    question = {"messages": [{"role": "user", "content": "a"}], "max_tokens": 4}
    reply = client.server.call("/v1/chat/completions", **question, reasoning_effort="medium")
    assert reply["usage"]["prompt_tokens"] == len("User: a\n\nAssistant: <think")
    client.call(LOAD, {"model_path": "RWKV7-1.5B-20260805.pth"}).ok()
    assert template(client) == "g1" and "g1, from the name" in client.server.log()


@pytest.mark.parametrize("flag", [False, True])
def test_a_save_holds_the_tokenizer_template_and_state(ai00, models, reversed_bytes, flag):
    flags = ["--tokenizer", reversed_bytes, "--template", "g1"]
    if flag:
        client = ai00(DEMO + LOCAL_ADMIN, *flags, "--state", models / "tuned.state")
    else:
        client = ai00(DEMO + TUNED + "default = true\n" + LOCAL_ADMIN, *flags)
    reversed_bytes.unlink()
    (models / "tuned.state").unlink()
    client.call(SAVE, {"path": "saved.godwit"}).ok()
    saved = ai00(DEMO.replace("demo.pth", "saved.godwit"))
    assert (tokens(saved), template(saved)) == ([159, 158], "g1")
    assert near(saved.state(), client.state())


def retrained(file):
    """The content of a safetensors file, with other values in a matrix of the blocks."""
    content = bytearray(file.read_bytes())
    length = int.from_bytes(content[:8], "little")
    begin, end = json.loads(content[8 : 8 + length])["blocks.0.att.value.weight"]["data_offsets"]
    content[8 + length + begin : 8 + length + end] = bytes(end - begin)
    return content


@pytest.mark.parametrize("in_place", [False, True])
def test_a_save_never_holds_weights_that_were_not_served(ai00, models, in_place):
    write_random_model(models / "a.st", vocabulary=256)
    client = ai00(DEMO.replace("demo.pth", "a.st") + LOCAL_ADMIN)
    served = client.state()
    (models / ("a.st" if in_place else "b.st")).write_bytes(retrained(models / "a.st"))
    if in_place:
        assert "changed" in client.call(SAVE, {"path": "saved.godwit"}).refusal(500)
        assert not (models / "saved.godwit").exists()
    else:
        (models / "b.st").replace(models / "a.st")
        client.call(SAVE, {"path": "saved.godwit"}).ok()
        client.call(LOAD, {"model_path": "saved.godwit", "precision": "Fp32"}).ok()
    assert near(client.state(), served)


def test_a_served_file_may_be_truncated(ai00, models):
    client = ai00(DEMO + LOCAL_ADMIN)
    os.truncate(models / "demo.pth", 0)
    client.call(SAVE, {"path": "saved.godwit"}).refusal(500)
    assert client.text() == ANSWER


def test_overwriting_a_file_fails_only_the_calls_that_read_it(ai00, models):
    client = ai00(DEMO + LOCAL_ADMIN)
    content, stop = (models / "demo.pth").read_bytes(), threading.Event()

    def keep_overwriting():
        while not stop.wait(0.002):
            (models / "other.pth").write_bytes(content)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(keep_overwriting)
        try:
            for _ in range(15):
                client.call("/api/models/list").ok()
                client.call("/admin/files/ls", {"path": "assets/models", "is_sha": True}).ok()
                assert client.call(LOAD, {"model_path": "other.pth"}).status in (200, 500)
        finally:
            stop.set()
        writer.result()
    assert client.text() == ANSWER
    client.call(LOAD, {"model_path": "other.pth"}).ok()
