"""tokenize, inspect, devices and bench."""

import json
import re

import pytest


def test_tokenize_matches_the_official_tokenizer(godwit, fixtures):
    cases = json.loads((fixtures / "tokenizer/encodings.json").read_text())
    for case in cases[::12]:
        assert (
            json.loads(godwit("tokenize", input=bytes.fromhex(case["hex"])).stdout) == case["world"]
        )


def test_tokenize_round_trips_any_bytes(godwit):
    text = "龘🦆é\r\n".encode() + bytes(range(256))
    assert (
        godwit("tokenize", "--decode", input=godwit("tokenize", input=text).stdout).stdout == text
    )
    assert godwit("tokenize", input=b"\n\n").stdout == b"[261]\n"
    assert godwit("tokenize", "-m", "demo", input=b"\n\n").stdout == b"[10, 10]\n"
    assert b"out of range" in godwit("tokenize", "--decode", input=b"[70000]", status=1).stderr


def test_inspect_reads_sizes_from_the_tensors(godwit):
    report = dict(re.findall(r"(.+?)  +(.+)", godwit("inspect", "-m", "demo").stdout.decode()))
    assert report["version"] == "RWKV-7"
    assert report["heads"] == "4 of size 64"
    assert report["tokenizer"] == "bytes"
    assert report["state"].startswith("270 kB")


def test_devices_lists_the_cpu_and_marks_one_as_auto(godwit):
    table = godwit("devices").stdout.decode()
    assert re.search(r"^cpu +Cpu +CPU", table, re.MULTILINE)
    assert table.count("(auto)") == 1


@pytest.mark.parametrize(
    ("model", "parameters"), [(["-m", "demo"], 3.6e6), (["--shape", "0.1B"], 191e6)]
)
def test_bench_reports_each_cell(godwit, model, parameters):
    flags = ["--cells", "1x1,2x5", "--seconds", 0.1, "--token-chunk-size", 4, "--json"]
    report = json.loads(godwit("bench", *model, *flags).stdout)
    assert report["parameters"] == pytest.approx(parameters, rel=0.01)
    assert (report["precision"], report["token_chunk_size"]) == ("fp16", 4)
    assert [cell["cell"] for cell in report["cells"]] == ["1x1", "2x5"]
    for cell in report["cells"]:
        assert cell["seconds"] >= 0.1
        assert cell["tokens_per_second"] == pytest.approx(cell["tokens"] / cell["seconds"])


def test_bench_refuses_a_cuda_architecture_on_another_device(godwit):
    run = godwit("bench", "--device", "cpu", "--cuda-arch", 80, status=1)
    assert b"--cuda-arch" in run.stderr
    assert b"--device cuda" in run.stderr
