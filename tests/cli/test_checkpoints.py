"""Models and states in the layouts that publishers and trainers save them in."""

import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tensors import write_safetensors


def prefixed(prefix, tensors):
    return {prefix + name: values for name, values in tensors.items()}


def in_organisation_layout(model):
    return {k if k == "head.weight" else "rwkv7." + k: v for k, v in model.items()}


def in_rwkv_rs_layout(model):
    renames = {
        "emb.": "embed_tokens.",
        "blocks.0.ln0.": "embedding_norm.",
        "ln_out.": "norm.",
        "blocks.": "layers.",
        ".ln1.": ".input_layernorm.",
        ".ln2.": ".post_attention_layernorm.",
        **{f".att.{m}.": f".att.{m[0]}_proj." for m in ("receptance", "key", "value", "output")},
        ".ln_x.": ".g_norm.",
        ".att.": ".linear_attn.",
        ".ffn.": ".mlp.",
    }
    result = {"lm_head.weight": model["head.weight"]}
    for name, values in model.items():
        if name not in ("head.weight", "blocks.0.att.v0", "blocks.0.att.v1", "blocks.0.att.v2"):
            for old, new in renames.items():
                name = name.replace(old, new)
            result["model." + name] = values.ravel() if values.ndim == 3 else values
    return result


def write_folder(folder, tensors, config, shards):
    names = list(tensors)
    files = {"model.safetensors": names}
    if shards:
        # The head lies in a shard without blocks.
        groups = [[n for n in names if ("head." in n) == alone] for alone in (False, True)]
        files = {f"model-0000{i}-of-00002.safetensors": group for i, group in enumerate(groups, 1)}
    for file, group in files.items():
        write_safetensors(folder / file, {name: tensors[name] for name in group})
    if shards:
        index = {"weight_map": {name: file for file, group in files.items() for name in group}}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text(json.dumps(config))
    return folder


RWKV_RS = {"model_type": "rwkv", "architecture_version": "rwkv7", "group_norm_epsilon": 64e-5}
ORGANISATION = {"model_type": "rwkv7", "architectures": ["Rwkv7ForCausalLM"], "norm_eps": 1e-5}


@pytest.mark.parametrize("shards", [False, True])
@pytest.mark.parametrize(
    ("layout", "config"),
    [
        (in_organisation_layout, ORGANISATION),
        (in_rwkv_rs_layout, RWKV_RS),
        (lambda model: prefixed("model.", model), RWKV_RS),
    ],
)
def test_a_published_folder_gives_the_logits_of_its_pth(
    logits, tmp_path, trainers, model, layout, config, shards
):
    folder = write_folder(tmp_path / "published", layout(model), config, shards)
    assert_array_equal(logits(folder), logits(trainers / "model.safetensors"))


@pytest.mark.parametrize(
    "option", [{"norm_eps": 1e-6}, {"group_norm_epsilon": 1e-5}, {"architecture_version": "rwkv8"}]
)
def test_a_config_of_another_network_is_refused(logits, tmp_path, model, option):
    tensors = in_organisation_layout(model)
    folder = write_folder(tmp_path / "published", tensors, ORGANISATION | option, False)
    assert "config.json" in logits(folder, refused=True)


@pytest.mark.parametrize(
    "file", ["lightning.ckpt", "protocol5.pth", "module.pt", "one-storage.pth", "no-checksums.pth"]
)
def test_a_trainers_checkpoint_gives_the_logits_of_its_model(logits, trainers, file):
    assert_array_equal(logits(trainers / file), logits(trainers / "model.safetensors"))


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "net/", "ema.model.rwkv."])
def test_any_prefix_and_counters_of_any_type_are_passed_over(
    logits, tmp_path, trainers, model, prefix
):
    extras = {"step": np.array(5), prefix + "loss": np.array([0.5]), "lr": np.ones(1, "<f4")}
    file = write_safetensors(tmp_path / "run.safetensors", prefixed(prefix, model) | extras)
    assert_array_equal(logits(file), logits(trainers / "model.safetensors"))


def test_two_models_in_one_file_are_listed(logits, trainers):
    error = logits(trainers / "two-models.pt", refused=True)
    assert 'holds 2 models: under "ema.", under "model."' in error


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("blocks.1.ffn.s_emb.weight", np.ones((2, 2), "<f4"), "unknown variant"),
        ("blocks.1.att.count", np.array(1), "I64"),
        ("head_q.weight", np.ones((2, 2), "<f4"), "unknown variant"),
        ("head.bias", np.ones(12, "<f4"), "unknown variant"),
    ],
)
def test_a_tensor_of_the_network_that_no_formula_uses_is_refused(
    logits, tmp_path, model, name, values, cause
):
    file = write_safetensors(tmp_path / "other", prefixed("module.", model | {name: values}))
    error = logits(file, refused=True)
    assert name in error
    assert cause in error


def storages_of(path):
    """Where each storage of a .pth starts, and its length."""
    data = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if "/data/" in member.filename]
        return [(data.index(archive.read(m), m.header_offset), m.file_size) for m in members]


@pytest.mark.parametrize("file", ["module.pt", "one-storage.pth"])
@pytest.mark.parametrize("place", [0, 0.3, 0.6, 0.999])
def test_a_flipped_bit_anywhere_in_a_pth_is_found(godwit, logits, tmp_path, trainers, file, place):
    storages = storages_of(trainers / file)
    start, length = storages[int(place * len(storages))]
    data = bytearray((trainers / file).read_bytes())
    data[start + int(place * length) // 4 * 4] ^= 1  # The lowest bit of a float.
    (tmp_path / "damaged.pth").write_bytes(data)
    assert "does not match its checksum" in logits("damaged.pth", refused=True)
    for output in ("out.godwit", "out.st"):
        result = godwit("convert", "-m", "damaged.pth", "-o", output, status=1)
        assert b"does not match its checksum" in result.stderr
        assert not (tmp_path / output).exists()


def test_a_hole_of_zeros_in_the_demo_model_is_found(logits, tmp_path, repository):
    data = bytearray((repository / "assets/demo.pth").read_bytes())
    start, length = max(storages_of(repository / "assets/demo.pth"), key=lambda each: each[1])
    data[start + length - 4096 : start + length] = bytes(4096)
    (tmp_path / "damaged.pth").write_bytes(data)
    assert "is damaged" in logits("damaged.pth", refused=True)


@pytest.fixture
def state():
    """As a trainer writes it, and exact in fp16."""
    values = np.random.default_rng(0).normal(size=(2, 2, 4, 4)).astype("<f2").astype("<f4")
    return {f"blocks.{layer}.att.time_state": values[layer] for layer in range(2)}


def test_a_state_has_one_orientation_wherever_it_stands(logits, tmp_path, trainers, model, state):
    base = trainers / "model.safetensors"
    ai00 = {name: values.swapaxes(1, 2).astype("<f2") for name, values in state.items()}
    expected = logits(base, "--state", write_safetensors(tmp_path / "ai00.state", ai00))
    assert np.abs(expected - logits(base)).max() > 0.01

    halves = {name: values.astype("<f2") for name, values in state.items()}
    for tensors in (state, prefixed("_forward_module.", halves) | {"step": np.array(1)}):
        file = write_safetensors(tmp_path / "trained.safetensors", tensors)
        assert_array_equal(logits(base, "--state", file), expected)
    both = write_safetensors(tmp_path / "both.safetensors", model | state)
    assert_array_equal(logits(both), expected)
    assert_array_equal(logits(base, "--state", both), expected)
