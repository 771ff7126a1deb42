"""A user's own tokenizer.json, beside a model and inside a saved one."""

import json
import shutil

import pytest


@pytest.fixture
def kind(repository):
    lines = (repository / "tests/text/data/pipelines-1.0.jsonl").read_bytes().splitlines()
    return next(kind for kind in map(json.loads, lines) if kind["name"] == "Metaspace always")


@pytest.fixture
def model(repository, tmp_path):
    return shutil.copy(repository / "assets/demo.pth", tmp_path)


def test_a_saved_model_keeps_the_tokenizer_that_lay_beside_it(godwit, kind, model, tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps(kind["file"]))
    godwit("convert", "-m", model, "-o", tmp_path / "saved.godwit")
    (tmp_path / "tokenizer.json").unlink()
    ids, text = kind["decoded"]
    command = ["tokenize", "-m", tmp_path / "saved.godwit"]
    assert json.loads(godwit(*command, input=text.encode()).stdout) == ids
    assert godwit(*command, "--decode", input=json.dumps(ids).encode()).stdout.decode() == text


def test_an_unsupported_tokenizer_is_passed_over_only_if_it_does_not_fit(godwit, model, tmp_path):
    def tokenize(size, status):
        vocabulary = [[str(token), 0.0] for token in range(size)]
        file = {"added_tokens": [], "model": {"type": "Unigram", "vocab": vocabulary}}
        (tmp_path / "tokenizer.json").write_text(json.dumps(file))
        return godwit("tokenize", "-m", model, input=b"a", status=status)

    assert b'the model "Unigram"' in tokenize(256, 1).stderr
    assert json.loads(tokenize(300, 0).stdout) == [97]
