"""What quantisation loses on a trained model: with outliers, and with `convert --calibrate`."""

import json
import re

import pytest
import seeded_models
from tensors import read_safetensors, write_random_model, write_safetensors


@pytest.fixture
def divergence(godwit):
    def run(model, text, *flags):
        command = ["eval", "-m", model, "-f", text, "--kl", "--device", "cpu", "--json"]
        return json.loads(godwit(*command, *flags).stdout)["kl_divergence"]

    return run


@pytest.fixture
def written(godwit, tmp_path):
    """Makes a file of the demo model's own prose."""

    def run(name, size, seed):
        text = b""
        while len(text) < size:
            seed += 1
            flags = ["-n", 2000, "--seed", seed, "--device", "cpu"]
            text += godwit("generate", "-m", "demo", "-p", "\n\n", *flags).stdout
        (tmp_path / name).write_bytes(text[:size])
        return name

    return run


def test_outliers_cost_nothing(godwit, divergence, written, tmp_path):
    godwit("convert", "-m", "demo", "--precision", "fp32", "-o", "plain")
    tensors = {name: array.copy() for name, array in read_safetensors(tmp_path / "plain").items()}
    for layer in range(4):
        block = f"blocks.{layer}."
        tensors[block + "att.g2"][:, [5, 130]] *= 2048
        tensors[block + "att.output.weight"][:, [5, 130]] /= 2048
        for part in ("weight", "bias"):
            tensors[block + "ln2." + part][[7, 100, 200]] *= 32
        tensors[block + "ffn.key.weight"][:, [7, 100, 200]] /= 32
    outliers = write_safetensors(tmp_path / "outliers.safetensors", tensors)
    text = written("text", 2000, 0)
    for flag, most in (("--quant", 1.5), ("--quant-int6", 1.5), ("--quant-nf4", 1.25)):
        plain = divergence("demo", text, flag, "all")
        assert 0 < divergence(outliers, text, flag, "all") < most * plain


def test_calibration_halves_the_loss_of_nf4(godwit, divergence, written, tmp_path, repository):
    flags = ["--calibrate", written("text", 33000, 100), "--bits", 4.5, "--device", "cpu"]
    log = godwit("convert", "-m", "demo", "-o", "fitted", *flags).stderr.decode()
    assert "Fitting layer 4 of 4" in log
    assert re.search(r"2\.5 MB\)\.\nKL divergence: 0\.0\d+ .* held-out text\.\n$", log)
    godwit("convert", "-m", "demo", "-o", "plain", "--quant-nf4", "all")
    assert (tmp_path / "fitted").stat().st_size <= (tmp_path / "plain").stat().st_size
    for text, share in ((written("other", 4000, 0), 0.5), (repository / "LICENSE", 1)):
        fitted, plain = (divergence(m, text, "--baseline", "demo") for m in ("fitted", "plain"))
        assert fitted < share * plain

    godwit("generate", "-m", "demo", "-p", "A", "-n", 1, "--save-state", "state")
    godwit("generate", "-m", "fitted", "-p", "A", "-n", 1, "--state", "state")


def test_rwkv7a_is_calibrated_with_its_tables(godwit, divergence, tmp_path, repository):
    write_safetensors(tmp_path / "7a.safetensors", seeded_models.deep_embed())
    (tmp_path / "text").write_text((repository / "LICENSE").read_text() * 32)
    convert = ["convert", "-m", "7a.safetensors", "-o"]
    godwit(*convert, "fitted", "--calibrate", "text", "--bits", 4.5, "--device", "cpu")
    godwit(*convert, "plain", "--quant-nf4", "all")
    assert (tmp_path / "fitted").stat().st_size < (tmp_path / "plain").stat().st_size
    on_licence = repository / "LICENSE", "--baseline", "7a.safetensors"
    assert divergence("fitted", *on_licence) < divergence("plain", *on_licence)


def test_too_little_text_is_refused_with_the_amount_needed(godwit, tmp_path):
    write_random_model(tmp_path / "world.safetensors")
    convert = ["convert", "-m", "world.safetensors", "-o", "out", "--calibrate", "-"]
    log = godwit(*convert, input=b" godwit" * 1000, status=1).stderr.decode()
    assert "has 2000 tokens, and calibration needs at least 32704, or about 115 kB" in log
    assert "has 0 tokens" in godwit(*convert, status=1).stderr.decode()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["-o", "out", "--bits", 5], 2, "--calibrate"),
        (["-o", "out", "--calibrate", "text", "--bits", 2], 2, "from 3 to 8.5"),
        (["-o", "out", "--calibrate", "text", "-q", "all"], 2, "--bits"),
        (["-o", "out.gguf", "--calibrate", "text"], 2, "--format godwit"),
        (["-o", "text", "--calibrate", "text", "--force"], 1, "text"),
    ],
)
def test_flags_that_do_not_suit_calibration_are_refused(godwit, tmp_path, flags, status, cause):
    (tmp_path / "text").write_text("A bird. " * 5000)
    assert cause in godwit("convert", "-m", "demo", *flags, status=status).stderr.decode()
    assert (tmp_path / "text").read_text().startswith("A bird.")
