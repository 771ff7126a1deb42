import json

import pytest
from tensors import read_safetensors


@pytest.fixture
def trainers(repository):
    return repository / "tests/data/trainers"


@pytest.fixture
def model(trainers):
    """The tensors of the tiny RWKV-7 that the files in `trainers` were made from."""
    return read_safetensors(trainers / "model.safetensors")


@pytest.fixture
def logits(godwit, tmp_path):
    """Gives a model's fp32 logits for a few tokens, or with `refused`, the error."""
    (tmp_path / "ids.json").write_text(json.dumps([0, 3, 7, 1, 11, 4]))

    def run(model, *flags, refused=False):
        exact = ["--device", "cpu", "--precision", "fp32", "--tokens", "ids.json"]
        result = godwit("logits", "-m", model, *exact, "-o", "logits", *flags, status=int(refused))
        run.log = result.stderr.decode()
        return run.log if refused else read_safetensors(tmp_path / "logits")["logits"]

    return run
