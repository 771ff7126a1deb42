"""Adapters against the merges that the `peft` package made of them."""

import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tensors import read_safetensors, write_safetensors


@pytest.fixture
def base(trainers):
    return trainers / "model.safetensors"


@pytest.fixture
def factors(trainers):
    """Those of trainers/lora, with alpha 6, under the names of RWKV-PEFT's older releases."""
    tensors = read_safetensors(trainers / "lora/adapter_model.safetensors")
    return {
        name.removeprefix("base_model.model.").replace("A.weight", "A").replace("B.weight", "B"): x
        for name, x in tensors.items()
    }


@pytest.mark.parametrize(
    ("adapter", "merged"),
    [
        *[(n, n) for n in ("lora", "patterns", "dora", "pissa", "fla", "miss", "miss-mini")],
        ("lora/adapter_model.safetensors", "lora"),
        ("lora.ckpt", "lora"),
        ("rwkv-peft-pissa/rwkv-0.pth", "pissa"),
    ],
)
def test_an_adapter_merges_as_in_peft(logits, trainers, base, adapter, merged):
    expected = logits(trainers / merged / "merged.safetensors")
    assert np.abs(expected - logits(base)).max() > 0.01
    assert_allclose(logits(base, "-l", trainers / adapter), expected, atol=2e-5)


def test_a_given_alpha_overrides_the_configs(logits, tmp_path, trainers, base, factors):
    file = write_safetensors(tmp_path / "factors", factors)
    assert_array_equal(
        logits(base, "-l", f"{trainers / 'lora'}:3"), logits(base, "-l", f"{file}:3")
    )


def test_a_lora_whose_alpha_nothing_tells_is_refused(logits, tmp_path, base, factors):
    write_safetensors(tmp_path / "factors", factors)
    assert "-l factors:32" in logits(base, "-l", "factors", refused=True)
    (tmp_path / "train_log.txt").write_text("{'lora_alpha': 6}\n{'lora_alpha': 64}\n")
    assert "train_log.txt gives 6 and 64" in logits(base, "-l", "factors", refused=True)


def test_the_initial_file_of_another_run_is_not_merged(logits, tmp_path, trainers, base, factors):
    write_safetensors(tmp_path / "factors", factors)
    shutil.copy(trainers / "rwkv-peft-pissa/init_pissa.pth", tmp_path)
    log = tmp_path / "train_log.txt"
    log.write_text("{'peft': 'lora', 'lora_alpha': 6}\n")
    assert_array_equal(logits(base, "-l", "factors"), logits(base, "-l", trainers / "lora"))
    log.write_text("{'peft': 'pissa'}\n" + log.read_text())
    assert "both a LoRA run and a PiSSA run" in logits(base, "-l", "factors", refused=True)


def test_alpha_comes_from_the_file_or_the_trainers_log(logits, tmp_path, trainers, base, factors):
    expected = logits(base, "-l", trainers / "lora")
    write_safetensors(tmp_path / "noted", factors, {"lora_alpha": "6"})
    assert_array_equal(logits(base, "-l", "noted"), expected)
    write_safetensors(tmp_path / "run/rwkv-0", factors)
    log = "NEW RUN\n{'peft': 'lora', 'lora_config': {'lora_r': 2, 'lora_alpha': 6}}\n0 1.5 4.5\n"
    (tmp_path / "run/train_log.txt").write_text(log)
    assert_array_equal(logits(base, "-l", "run/rwkv-0"), expected)
    assert "factor 3 on 12 matrices; alpha from run/train_log.txt" in logits.log


def test_ai00s_layout_keeps_alpha_1(logits, tmp_path, base, factors):
    pairs = {name: values for name, values in factors.items() if ".lora_" in name}
    ai00 = {
        name.replace("_A", ".0").replace("_B", ".1"): values.T if name[-1] == "A" else values
        for name, values in pairs.items()
    }
    write_safetensors(tmp_path / "ai00.lora", ai00)
    write_safetensors(tmp_path / "pairs", pairs)
    assert_array_equal(logits(base, "-l", "ai00.lora"), logits(base, "-l", "pairs:1"))


def test_pissa_before_training_changes_nothing(logits, tmp_path, trainers, base):
    shutil.copytree(trainers / "pissa/pissa_init", tmp_path / "untrained")
    shutil.copytree(trainers / "pissa/pissa_init", tmp_path / "pissa_init")
    assert_array_equal(logits(base, "-l", "untrained"), logits(base))


def test_pissa_without_its_initial_factors_is_never_merged_as_a_lora(
    logits, tmp_path, trainers, base
):
    shutil.copytree(trainers / "pissa", tmp_path / "a/peft", ignore=lambda *_: ["pissa_init"])
    shutil.copy(trainers / "rwkv-peft-pissa/rwkv-0.pth", tmp_path)
    for adapter in ("a/peft", "rwkv-0.pth:2"):
        assert "trained with PiSSA" in logits(base, "-l", adapter, refused=True)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("peft_type", "IA3"),
        ("init_lora_weights", "olora"),
        ("init_weights", "bat"),
        ("loftq_config", {"loftq_bits": 4}),
        ("use_qalora", True),
        ("use_a_later_variant", True),
        ("lora_bias", True),
        ("layer_replication", [[0, 2]]),
        ("trainable_token_indices", [1]),
        ("alora_invocation_tokens", [1]),
        ("target_parameters", ["w1"]),
        ("alpha_pattern", {"(": 1}),
    ],
)
def test_an_option_that_is_not_honoured_is_refused_by_name(
    logits, tmp_path, trainers, base, option, value
):
    config = shutil.copytree(trainers / "lora", tmp_path / "lora") / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {option: value}))
    assert option in logits(base, "-l", "lora", refused=True)


def test_another_adapters_config_and_an_empty_folder_are_refused(logits, tmp_path, trainers, base):
    config = shutil.copytree(trainers / "lora", tmp_path / "lora") / "adapter_config.json"
    config.write_text(json.dumps({"peft_type": "LORA", "r": 8, "lora_alpha": 16}))
    assert "gives the rank 8" in logits(base, "-l", "lora", refused=True)
    assert "no adapter_model.safetensors" in logits(base, "-l", ".", refused=True)


def test_a_model_with_an_unmerged_adapter_points_to_the_flag(logits, trainers):
    assert "--lora" in logits(trainers / "lora.ckpt", refused=True)
