import json
import math

import numpy as np
import pytest

TEXT = "The tide comes in twice a day, and the birds walk before it.\n" * 3


@pytest.fixture
def evaluate(godwit):
    def run(*args, **options):
        result = godwit("eval", "-m", "demo", "--device", "cpu", "--json", *args, **options)
        return json.loads(result.stdout)

    return run


def test_perplexity_follows_from_the_logits(evaluate, godwit, tmp_path):
    ids = list(TEXT.encode())
    flags = ["-m", "demo", "--device", "cpu", "--tokens", "-", "-o", "out"]
    godwit("logits", *flags, input=json.dumps([0, *ids[:-1]]).encode())
    data = (tmp_path / "out").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    first, last = json.loads(data[8:start])["logits"]["data_offsets"]
    logits = np.frombuffer(data[start + first : start + last], "<f4").reshape(len(ids), -1)
    losses = np.logaddexp.reduce(logits.astype(float), axis=1) - logits[range(len(ids)), ids]
    report = evaluate("-f", "-", input=TEXT.encode())
    assert report["perplexity"] == pytest.approx(math.exp(losses.mean()))


def test_perplexity_does_not_depend_on_the_batch(evaluate, tmp_path):
    (tmp_path / "text.txt").write_text(TEXT)
    report = evaluate("-f", "text.txt", "--context", 50, "--precision", "fp32")
    assert (report["passages"], report["tokens"], report["bytes"]) == (4, len(TEXT), len(TEXT))
    assert report["bits_per_byte"] == pytest.approx(math.log2(report["perplexity"]))
    alone = evaluate(
        "-f", "-", "--context", 50, "--precision", "fp32", "--batch", 1, input=TEXT.encode()
    )
    assert alone["perplexity"] == pytest.approx(report["perplexity"], rel=1e-12)


def test_lambada_scores_only_the_last_word(evaluate):
    def loss(text, *flags):
        report = evaluate("-f", "-", *flags, input=text.encode())
        return math.log(report["perplexity"]) * report["tokens"]

    flags = ["--precision", "fp32", "--prefix-token", 10]
    lines = b'{"text": "a kind of bird"}\nnot reached\n'
    report = evaluate("--lambada", "-", "--limit", 1, *flags, input=lines)
    assert (report["passages"], report["tokens"]) == (1, 5)
    expected = loss("a kind of bird", *flags) - loss("a kind of", *flags)
    assert math.log(report["perplexity"]) == pytest.approx(expected)


def test_kl_divergence_from_another_precision(evaluate):
    report = evaluate("-f", "-", "--kl", "--baseline-precision", "fp32", input=TEXT.encode())
    assert 0 < report["kl_divergence"] < 1e-4
    assert report["equal_top_tokens"] > 0.95
    exact = evaluate("-f", "-", "--precision", "fp32", input=TEXT.encode())
    assert report["baseline_perplexity"] == exact["perplexity"]


def test_prints_a_table(godwit):
    output = godwit("eval", "-m", "demo", "-f", "-", input=b"a bird").stdout.decode()
    labels = [line.rsplit(None, 1)[0] for line in output.splitlines()]
    assert labels == ["passages", "tokens", "bytes", "perplexity", "bits per byte"]


@pytest.mark.parametrize(
    ("flags", "content", "status", "message"),
    [
        (["-f", "-"], b"", 1, b"is empty"),
        (["-f", "absent.txt"], b"", 1, b"absent.txt"),
        (["--lambada", "-"], b'{"text": "a b"}\n{"txet": "a b"}\n', 1, b"line 2"),
        (["-f", "-", "--prefix-token", 256], b"a", 1, b"token id 256"),
        (["-f", "-", "--kl"], b"a", 1, b"with itself"),
        ([], b"", 2, b"--lambada"),
        (["-f", "-", "--lambada", "-"], b"", 2, b"--lambada"),
        (["--lambada", "-", "--context", 5], b"", 2, b"--context"),
        (["-f", "-", "--baseline", "demo"], b"", 2, b"--kl"),
    ],
)
def test_bad_input_is_refused_before_loading(godwit, flags, content, status, message):
    result = godwit("eval", "-m", "demo", *flags, input=content, status=status)
    assert message in result.stderr
    assert b"Model:" not in result.stderr


def test_kl_divergence_grows_as_bits_are_taken_away(evaluate):
    int8, nf4 = (
        evaluate("-f", "-", "--kl", flag, "all", input=TEXT.encode())
        for flag in ("-q", "--quant-nf4")
    )
    assert 0 < 10 * int8["kl_divergence"] < nf4["kl_divergence"]
    assert int8["baseline_perplexity"] == nf4["baseline_perplexity"]


def test_a_model_does_not_diverge_from_its_own_file(evaluate, repository):
    baseline = repository / "assets/demo.pth"
    report = evaluate("-f", "-", "--kl", "--baseline", baseline, input=TEXT.encode())
    assert (report["kl_divergence"], report["equal_top_tokens"]) == (0, 1)
