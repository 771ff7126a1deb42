"""`godwit convert`, and the flags for LoRA and states."""

import ctypes
import ctypes.util
import json
import resource
import signal
from pathlib import Path

import numpy as np
import pytest

EXACT = ["--device", "cpu", "--precision", "fp32"]
GREEDY = [*EXACT, "--temperature", 0]


def read_header(path: Path) -> tuple[dict, dict, bytes]:
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    return header.pop("__metadata__", {}), header, data[start:]


def tensor(path: Path, name: str) -> np.ndarray:
    _, header, data = read_header(path)
    entry = header[name]
    dtype = {"F32": "<f4", "F16": "<f2", "I32": "<i4", "U8": "u1"}[entry["dtype"]]
    return np.frombuffer(data[slice(*entry["data_offsets"])], dtype).reshape(entry["shape"])


def digest(data: bytes) -> str:
    xxh3 = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_64bits
    xxh3.restype = ctypes.c_uint64
    return f"{xxh3(data, ctypes.c_size_t(len(data))):016x}"


@pytest.fixture
def logits(godwit, tmp_path):
    def run(tokens, *flags):
        godwit("logits", "--tokens", "-", "-o", "out", *flags, input=json.dumps(tokens).encode())
        return tensor(tmp_path / "out", "logits")

    return run


@pytest.fixture
def tiny(repository):
    return repository / "tests/data/version-1/model.godwit"


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("lora", ["-l", "rand-v7.lora:16"]),
        ("lora", ["--lora", "rand-v7-lora.pth:15", "-l", "rand-v7.lora"]),
        ("state", ["--state", "rand-v7.state"]),
    ],
)
def test_adapters_meet_the_goldens_also_when_saved(godwit, logits, fixtures, kind, flags):
    flags = [flag if flag[0] == "-" else fixtures / "adapters" / flag for flag in flags]
    flags += ["-m", fixtures / "models/rand-v7.pth", "--precision", "fp32"]
    golden = fixtures / f"goldens/rand-v7-{kind}.safetensors"
    tokens = tensor(golden, "tokens").tolist()
    direct = logits(tokens, *flags)
    assert np.abs(direct[tensor(golden, "positions")] - tensor(golden, "logits")).max() <= 2e-4
    godwit("convert", "-o", "saved", *flags)
    assert np.array_equal(logits(tokens, "-m", "saved", "--precision", "fp32"), direct)


def test_the_factor_is_logged_and_inputs_are_not_overwritten(godwit, fixtures, tmp_path):
    names = {"model": "models/rand-v7.st", "a:b": "adapters/rand-v7.lora"}
    names["state"] = "adapters/rand-v7.state"
    for name, source in names.items():
        (tmp_path / name).write_bytes((fixtures / source).read_bytes())
    (tmp_path / "link").symlink_to("model")
    flags = ["-m", "model", "-l", "a:b", "--state", "state"]
    for output in [*names, "link"]:
        log = godwit("convert", *flags, "-o", output, status=1).stderr
        assert b"factor 0.125" in log
        assert b"would overwrite" in log
    godwit("generate", *flags, "-p", "a", "--save-state", "state", status=1)
    for name, source in names.items():
        assert (tmp_path / name).read_bytes() == (fixtures / source).read_bytes()


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["-o", "a", "-l", "file:nan"], 2, b"FILE:NUMBER"),
        (["-o", "a", "-l", "file:2"], 1, b"file does not exist"),
        (["-o", "a", "--format", "onnx"], 2, b"onnx"),
        (["-o", "a.GGUF", "-q", "all"], 2, b"fp16 only"),
        (["-o", "a", "--format", "st", "--precision", "fp32"], 2, b"fp16 only"),
        (["-o", "missing/a"], 1, b"folder does not exist"),
        (["-o", "/dev/stdout"], 1, b"a pipe"),
        (["-o", "."], 1, b"is a folder"),
    ],
)
def test_wrong_calls_write_nothing(godwit, tmp_path, flags, status, message):
    assert message in godwit("convert", "-m", "demo", *flags, status=status).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.st", "a.gguf", "a.godwit"])
def test_the_extension_picks_a_format_that_loads_again(godwit, logits, tmp_path, name):
    godwit("convert", "-m", "demo", "-o", name)
    start = (tmp_path / name).read_bytes()[:100]
    assert start.startswith(b"GGUF") == (name == "a.gguf")
    assert (b"godwit.checksum" in start) == (name == "a.godwit")
    tokens = list(b"The bird")
    assert np.abs(logits(tokens, "-m", name) - logits(tokens, "-m", "demo")).max() <= 5e-2


@pytest.mark.parametrize("killed", [True, False])
def test_a_save_that_is_cut_short_leaves_only_the_old_file(godwit, tmp_path, killed):
    def limit_file_size() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)

    (tmp_path / "a").write_text("old")
    status = -signal.SIGXFSZ if killed else 1
    godwit("convert", "-m", "demo", "-o", "a", "--force", status=status, preexec_fn=limit_file_size)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_a_saved_model_carries_its_tokenizer(godwit, tiny, tmp_path):
    (tmp_path / "words.json").write_text(json.dumps({"1": "a", "2": [255], "4": "ab", "23": "z"}))
    godwit("convert", "-m", tiny, "--tokenizer", "words.json", "-o", "first")
    (tmp_path / "words.json").unlink()
    godwit("convert", "-m", "first", "-o", "second")
    assert json.loads(godwit("tokenize", "-m", "second", input=b"aab\xff").stdout) == [1, 4, 2]


def test_a_saved_model_carries_the_neox_tokenizer(godwit, fixtures, tmp_path):
    metadata, header, data = read_header(fixtures / "models/rand-v6.st")
    for name in ("emb.weight", "head.weight"):
        size = 50277 * 128 * 2
        header[name] |= {"shape": [50277, 128], "data_offsets": [len(data), len(data) + size]}
        data += bytes(size)
    text = json.dumps(header | {"__metadata__": metadata}).encode()
    (tmp_path / "pile.st").write_bytes(len(text).to_bytes(8, "little") + text + data)
    assert b"without a tokenizer" in godwit("convert", "-m", "pile.st", "-o", "a").stderr
    godwit(
        "convert", "-m", "a", "--tokenizer", fixtures / "tokenizer/20B_tokenizer.json", "-o", "b"
    )
    ids = godwit("tokenize", "-m", "b", input=b"Hello   world").stdout
    assert json.loads(ids) == [12092, 50275, 10186]
    assert b"BPE" in godwit("convert", "-m", "b", "-o", "c.gguf", status=1).stderr


def test_a_resumed_run_equals_an_unbroken_one(godwit, logits, tmp_path):
    def generate(prompt: bytes, *flags) -> bytes:
        return godwit("generate", "-m", "demo", "-f", "-", *GREEDY, *flags, input=prompt).stdout

    text = b"The bird" + generate(b"The bird", "-n", 12, "--save-state", "a")
    assert len(text) == 20
    logits(list(text), "-m", "demo", *EXACT, "--save-state", "b")
    names = read_header(tmp_path / "b")[1]
    assert names
    for name in names:
        assert tensor(tmp_path / "a", name).tobytes() == tensor(tmp_path / "b", name).tobytes()
    for state in "ab":
        assert generate(b" of", "-n", 20, "--state", state) == generate(text + b" of", "-n", 20)


def test_files_are_as_their_page_defines_them(godwit, logits, tmp_path):
    godwit("convert", "-m", "demo", "-o", "plain", "--precision", "fp32")
    godwit("convert", "-m", "demo", "-o", "model", "-q", 1)
    logits([1], "-m", "model", "--save-state", "state")
    assert read_header(tmp_path / "plain")[0]["godwit.version"] == "1"
    for kind, version in (("model", "2"), ("state", "1")):
        metadata, header, data = read_header(tmp_path / kind)
        assert (metadata["godwit.format"], metadata["godwit.version"]) == (kind, version)
        checksum = metadata.pop("godwit.checksum")
        fields = [field for item in sorted(metadata.items()) for field in item]
        digests = ""
        for name, entry in sorted(header.items()):
            fields += [name, entry["dtype"], str(entry["shape"])]
            digests += digest(data[slice(*entry["data_offsets"])])
        assert metadata["godwit.digests"] == digests
        assert checksum == digest("".join(field + "\0" for field in fields).encode())

    metadata, header, _ = read_header(tmp_path / "model")
    counted = [
        name for name in sorted(header) if ".ln" in name or "ln_out" in name or ".x_" in name
    ]
    halves = b"".join(tensor(tmp_path / "model", name).astype("<f2").tobytes() for name in counted)
    assert read_header(tmp_path / "state")[0]["godwit.weights"] == digest(halves)

    name = "blocks.0.ffn.value.weight"
    original = tensor(tmp_path / "plain", name)
    width, hidden = original.shape
    assert metadata[f"godwit.packed.{name}"] == f"Int8 {width} {hidden} columns"
    rows = tensor(tmp_path / "model", name)
    scales = rows[:, width:].copy().view("<f2").astype(np.float32).repeat(32, axis=1)
    scaled = (original * tensor(tmp_path / "model", "blocks.0.ffn.hidden.factors")).T
    assert np.all(np.abs(scales * (rows[:, :width] - 128.0) - scaled) <= np.abs(scales) + 1e-6)
