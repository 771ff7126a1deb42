"""What outlasts a change of model, and what a save holds."""

import json
import shutil

import pytest
from ai00_client import DEMO, LOCAL_ADMIN, near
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
