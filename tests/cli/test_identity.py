"""Which models a saved state and a batch's results belong to."""

import json
import shutil

import numpy as np
import pytest
from tensors import read_safetensors, write_safetensors

CPU = ["--device", "cpu"]


@pytest.fixture
def demo(godwit, tmp_path):
    """The demo model's tensors."""
    godwit("convert", "-m", "demo", "--precision", "fp32", "-o", "demo.godwit")
    return read_safetensors(tmp_path / "demo.godwit")


def fine_tuned(tensors, seed, strength=0.02):
    """Moves the large matrices alone, as a merged LoRA does."""
    rng = np.random.default_rng(seed)
    return {
        name: (x + strength * x.std() * rng.normal(size=x.shape)).astype("<f4")
        if x.ndim == 2 and name.endswith(".weight")
        else x
        for name, x in tensors.items()
    }


def write_lora(path, tensors, seed):
    """It moves each matrix by about a hundredth, far less than 4-bit quantisation does."""
    rng = np.random.default_rng(seed)
    factors = {}
    for name, x in tensors.items():
        if name.startswith("blocks.") and x.ndim == 2 and name.endswith(".weight"):
            stem = name.removesuffix("weight")
            factors[stem + "lora_A"] = 0.01 * x.std() * rng.normal(size=(1, x.shape[1]))
            factors[stem + "lora_B"] = rng.normal(size=(x.shape[0], 1))
    return f"{write_safetensors(path, {k: v.astype('<f4') for k, v in factors.items()})}:1"


@pytest.fixture
def fits(logits):
    """Whether a state that was saved under the first flags loads under the second."""

    def run(saved, loaded):
        logits(*saved, "--save-state", "saved.state")
        try:
            logits(*loaded, "--state", "saved.state")
        except AssertionError:
            assert "another model" in logits(*loaded, "--state", "saved.state", refused=True)
            return False
        return True

    return run


def test_a_state_fits_every_container_and_quantisation_of_its_model(godwit, tmp_path, demo, fits):
    merged = ["demo", "-l", write_lora(tmp_path / "lora", demo, 1)]
    for source in (["demo"], merged):
        for output, *flags in (["m.st"], ["m.gguf"], ["m.godwit", "--quant-nf4", "all"]):
            godwit("convert", "-m", *source, "-o", output, *flags)
            assert fits(source, [output]), output
            assert fits([output], [*source, "-q", "all"]), output


def test_a_state_does_not_fit_another_fine_tune(godwit, tmp_path, demo, fits):
    for seed in (1, 2):
        write_safetensors(tmp_path / f"tune{seed}", fine_tuned(demo, seed))
        godwit("convert", "-m", f"tune{seed}", "--quant-nf4", "all", "-o", f"tune{seed}.godwit")
    assert not fits(["tune1"], ["tune2"])
    assert not fits(["tune1"], ["demo"])
    assert not fits(["tune1.godwit"], ["tune2.godwit"])


def test_a_state_does_not_fit_another_lora(godwit, tmp_path, demo, fits):
    first, second = (write_lora(tmp_path / f"lora{seed}", demo, seed) for seed in (1, 2))
    godwit("convert", "-m", "demo", "--quant-nf4", "all", "-o", "nf4.godwit")
    for model in ("demo", "nf4.godwit"):
        assert fits(["demo", "-l", first], [model, "-l", first])
        assert not fits(["demo", "-l", first], [model, "-l", second])
        assert not fits(["demo", "-l", first], [model, "-l", first[:-1] + "2"])
        assert not fits(["demo", "-l", first], [model])
        assert not fits(["demo"], [model, "-l", first])


@pytest.mark.parametrize("vector", ["w0", "a0", "v0", "k_k", "k_a", "r_k"])
def test_a_state_does_not_fit_another_recurrence(tmp_path, demo, fits, vector):
    name = f"blocks.1.att.{vector}"
    write_safetensors(tmp_path / "tune", demo | {name: demo[name] * 1.1})
    assert not fits(["demo"], ["tune"])


def test_a_state_fits_the_merge_that_peft_made_of_its_adapter(trainers, fits):
    for kind in ("lora", "dora", "miss"):
        adapted = [trainers / "model.safetensors", "-l", trainers / kind]
        assert fits(adapted, [trainers / kind / "merged.safetensors"])


def write_carrying(path, demo, seed):
    heads, size = demo["blocks.0.att.r_k"].reshape(-1, 64).shape
    values = np.random.default_rng(seed).normal(0, 0.1, (heads, size, size)).astype("<f4")
    return write_safetensors(path, demo | {"blocks.0.att.time_state": values})


def test_the_state_that_a_model_carries_is_part_of_it(godwit, tmp_path, demo, fits):
    first, second = (write_carrying(tmp_path / f"tuned{seed}", demo, seed) for seed in (1, 2))
    godwit("convert", "-m", first, "-o", "first.st")
    assert fits([first], ["first.st"])
    assert not fits([first], [second])
    assert not fits(["demo"], [first])


def test_a_batch_resumes_only_with_its_own_model(godwit, tmp_path, demo):
    body = {"prompt": "A", "max_tokens": 2}
    line = {"custom_id": "a", "url": "/v1/completions", "body": body}
    (tmp_path / "in.jsonl").write_text(json.dumps(line))
    batch = ["batch", "-i", "in.jsonl", "-o", "out.jsonl", *CPU, "--template", "world", "-m"]
    godwit(*batch, "demo")
    results = (tmp_path / "out.jsonl").read_bytes()
    for other in (
        [write_safetensors(tmp_path / "tune", fine_tuned(demo, 1))],
        [write_carrying(tmp_path / "tuned", demo, 1)],
        ["demo", "-l", write_lora(tmp_path / "lora", demo, 1)],
    ):
        assert b"answers of another model" in godwit(*batch, *other, status=1).stderr
    assert b"Resuming: 1 of 1" in godwit(*batch, "demo.godwit", "-q", "all").stderr
    assert (tmp_path / "out.jsonl").read_bytes() == results


def test_batch_results_of_version_1_resume(godwit, tmp_path, repository):
    folder = repository / "tests/data/version-1"
    shutil.copy(folder / "results.jsonl", tmp_path)
    batch = ["batch", "-m", "demo", *CPU, "-i", folder / "requests.jsonl", "-o", "results.jsonl"]
    assert b"Resuming: 1 of 2" in godwit(*batch).stderr
    assert b"Resuming: 2 of 2" in godwit(*batch).stderr
    assert (
        (tmp_path / "results.jsonl").read_text().startswith((folder / "results.jsonl").read_text())
    )


def test_batch_results_of_version_1_resume_only_with_the_alpha_they_had(
    godwit, tmp_path, repository
):
    folder = repository / "tests/data/version-1"
    shutil.copy(folder / "results-with-lora.jsonl", tmp_path / "out")
    batch = ["batch", "-m", "demo", *CPU, "-i", folder / "requests.jsonl", "-o", "out", "-l"]
    lora = folder / "lora.safetensors"
    assert b"answers of another model" in godwit(*batch, lora, status=1).stderr
    assert b"Resuming: 1 of 2" in godwit(*batch, f"{lora}:1").stderr


def test_a_chat_of_version_1_goes_on(godwit, repository):
    folder = repository / "tests/data/version-1"
    model = ["-m", folder / "model.godwit", "--tokenizer", folder / "vocabulary.json", *CPU]
    typed = f"/load {folder / 'chat.godwit'}\nhello\n/stats\n".encode()
    result = godwit("chat", *model, "-n", 3, input=typed)
    assert b"Loaded 2 messages" in result.stderr
    assert b"4 messages" in result.stderr
