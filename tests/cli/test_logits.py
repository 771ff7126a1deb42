"""`godwit logits` against the official package's outputs, on the device that `auto` picks."""

import json
import os

import numpy as np
import pytest
import seeded_models
from tensors import read_safetensors, write_pth


def check(godwit, folder, model, golden_path, precision, chunk_size, *more):
    golden = read_safetensors(golden_path)
    (folder / "ids.json").write_text(json.dumps(golden["tokens"].tolist()))
    flags = ["--precision", precision, "--token-chunk-size", chunk_size, *more]
    result = godwit("logits", "-m", model, "--tokens", "ids.json", "-o", "out", *flags)
    assert result.stdout == b""
    ours = read_safetensors(folder / "out")

    logit_limit, state_limit = {"fp32": (2e-4, 1e-4), "fp16": (5e-2, 1e-2)}[precision]
    assert ours["logits"].shape == (len(golden["tokens"]), 256)
    error = np.abs(ours["logits"][golden["positions"]] - golden["logits"]).max()
    print(f"largest logit error of {model} at {precision}: {error:.1e}")
    assert error <= logit_limit
    for name in ("state.att_shift", "state.ffn_shift", "state.wkv"):
        assert ours[name].shape == golden[name].shape
        assert np.abs(ours[name] - golden[name]).max() <= state_limit * np.abs(golden[name]).max()
    return result.stderr.decode()


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("file", "chunk_size"),
    [
        ("rand-v7.pth", 1),
        ("rand-v7.st", 7),
        ("rand-v7-wide.pth", 256),
        ("tiny-v7.pth", 1024),
        ("tiny-v7.st", 7),
    ],
)
def test_fixtures(godwit, tmp_path, fixtures, file, chunk_size, precision):
    model = fixtures / "models" / file
    check(
        godwit,
        tmp_path,
        model,
        fixtures / f"goldens/{model.stem}.safetensors",
        precision,
        chunk_size,
    )


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_demo_model(godwit, tmp_path, repository, precision):
    check(
        godwit, tmp_path, "demo", repository / "tests/data/demo-golden.safetensors", precision, 256
    )


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(("chunk_size", "tables"), [(1, "gpu"), (7, "cpu"), (256, "gpu")])
def test_deep_embed(godwit, tmp_path, repository, precision, chunk_size, tables):
    model = write_pth(tmp_path / "rwkv7a.pth", seeded_models.deep_embed())
    golden = repository / "tests/data/deep-embed-golden.safetensors"
    flags = ["--embed-device", tables, "--device", os.environ.get("GODWIT_TEST_DEVICE", "auto")]
    assert "RWKV-7a" in check(godwit, tmp_path, model, golden, precision, chunk_size, *flags)


def test_deep_embed_is_quantised_and_saved(godwit, tmp_path, logits):
    model = write_pth(tmp_path / "rwkv7a.pth", seeded_models.deep_embed())
    exact, quantised = logits(model), logits(model, "--quant", "all")
    assert 0 < np.abs(quantised - exact).max() < 0.02 * np.ptp(exact)
    godwit("convert", "-m", model, "--precision", "fp32", "--quant", "all", "-o", "saved.godwit")
    assert np.array_equal(logits("saved.godwit"), quantised)
    assert b"RWKV-7a" in godwit("convert", "-m", model, "-o", "out.gguf", status=1).stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[1, 256]", "token id 256 (item 2) is out of range"),
        ("[-1]", "token id -1"),
        ("[4294967297]", "token id 4294967297"),
        ("[1.5]", "item 1 is 1.5"),
        ('["1"]', 'item 1 is "1"'),
        ("[" * 100_000 + "]" * 100_000, "item 1 is an array"),
        ("[1e999]", "not JSON"),
        ("[]", "no tokens"),
        ("{}", "JSON object"),
        ("[1,\n2", "line 2"),
        ("", "not JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_ids_leave_the_old_output(godwit, tmp_path, content, cause):
    (tmp_path / "ids.json").write_text(content)
    (tmp_path / "out").write_text("old")
    assert (
        cause
        in godwit(
            "logits", "-m", "demo", "--tokens", "ids.json", "-o", "out", "--force", status=1
        ).stderr.decode()
    )
    assert (tmp_path / "out").read_text() == "old"


def test_the_output_may_not_be_the_model(godwit, tmp_path, repository):
    weights = (repository / "assets/demo.pth").read_bytes()
    (tmp_path / "m.pth").write_bytes(weights)
    result = godwit(
        "logits", "-m", "m.pth", "--tokens", "-", "-o", "./m.pth", input=b"[1]", status=1
    )
    assert b"overwrite" in result.stderr
    assert (tmp_path / "m.pth").read_bytes() == weights


@pytest.mark.parametrize(
    "flags", [["--gpu-layers", 0], ["--gpu-layers", 1], ["--embed-device", "cpu"]], ids=str
)
def test_demo_model_split_between_devices(godwit, tmp_path, repository, flags):
    golden = repository / "tests/data/demo-golden.safetensors"
    log = check(godwit, tmp_path, "demo", golden, "fp32", 256, *flags)
    split = flags[1] != 0 and b"cuda:0" in godwit("devices").stdout
    assert ("with the embedding table" in log) == split


def test_inspect_dumps_the_demo_models_buffers(godwit, tmp_path):
    prompt = "A bird is"
    dumps = ["PostHead:logits", "PostFfn@3:state.wkv", "PostFfn", "PostAttControl@1:att.kk"]
    flags = ["-m", "demo", "--precision", "fp32", "--token-chunk-size", 4]
    table = godwit("inspect", *flags, "-p", prompt, "-o", "dump", "--dump", *dumps).stdout.decode()
    assert "0.PostFfn.x" in table
    dump = read_safetensors(tmp_path / "dump")
    godwit(
        "logits",
        *flags,
        "--tokens",
        "-",
        "-o",
        "out",
        input=json.dumps(list(prompt.encode())).encode(),
    )
    plain = read_safetensors(tmp_path / "out")

    assert bytes(dump["tokens"].tolist()) == prompt.encode()
    assert np.abs(dump["PostHead.logits"] - plain["logits"]).max() < 2e-4
    assert np.allclose(
        dump["3.PostFfn.state.wkv"].ravel(), plain["state.wkv"][3].ravel(), atol=1e-4
    )
    assert np.allclose(np.linalg.norm(dump["1.PostAttControl.att.kk"].reshape(9, 4, 64), axis=2), 1)
    assert (
        b"These do" in godwit("inspect", *flags, "-p", "x", "--dump", "PreAtt:y", status=1).stderr
    )
    godwit("inspect", *flags, "-p", "x", "--dump", "Nowhere", status=2)
