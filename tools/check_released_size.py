#!/usr/bin/env python3
"""Checks that models of a released size download and generate in each published layout.

It writes random weights as a .pth, as the RWKV organisation's sharded folder and as a Q4_K_M GGUF,
and serves them from a mock hub under the names of a release. Godwit pulls each and generates, and
its logits are compared with the official `rwkv` package's.

Exits with 1 if a check fails. Needs: pip install rwkv torch numpy safetensors gguf 'tokenizers<1'
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from compare_official import TEXT, compare, load_official, run_godwit, run_official
from mock_hub import mock_hub
from released_files import WORLD, Shape, random_weights, write_folder, write_gguf
from rwkv.rwkv_tokenizer import TRIE_TOKENIZER
from torch import Tensor

# The name of BlinkDL's file, the organisation's name for that release, and its shape.
RELEASES = {
    "0.1b": (
        "rwkv7-g1d-0.1b-20260129-ctx8192",
        "RWKV/RWKV7-G1d-0.1B-20260129",
        Shape(12, 768, {"w": 64, "a": 64, "v": 32, "g": 128}),
    ),
    "1.5b": (
        "rwkv7-g1k-1.5b-20260930-ctx25600",
        "RWKV/RWKV7-G1k-1.5B-20260930",
        Shape(24, 2048, {"w": 96, "a": 96, "v": 64, "g": 256}),
    ),
}
COMPARED_TOKENS = 128
GENERATED_TOKENS = 32
LIMITS = {"fp16": 5e-2, "fp32": 2e-4}
# Of the logits' own deviation. Unrelated logits would give 1.4.
QUANTISED_LIMIT = 0.3


def verdict(check: str, passed: bool) -> bool:
    print(f"{check}: {'ok' if passed else 'FAILED'}", flush=True)
    return passed


def generates(program: Path, name: str, device: str, encoding: str) -> bool:
    """Whether it pulls the model and generates, with these weights and the device's own kernels."""
    command = ["generate", "-m", name, "--device", device, "--seed", "1", "-p", "A rainbow is"]
    run = subprocess.run(
        [program, *command, "-n", str(GENERATED_TOKENS)], capture_output=True, check=False
    )
    log = run.stderr.decode(errors="replace")
    print(log.strip())
    features = re.search(rf"^Device: .*\({device}[:\d]*; (.*)\)$", log, re.MULTILINE)
    tuned = features is not None and not re.search("portable|without cuBLASLt", features[1], re.I)
    return all(
        [
            verdict("pulls and generates", run.returncode == 0 and bool(run.stdout.strip())),
            verdict("tuned kernels", tuned),
            verdict(f"{encoding} weights", f"parameters; {encoding}" in log),
        ]
    )


def tokenizes(program: Path, flags: list[str], expected: list[int]) -> bool:
    command = [str(program), "tokenize", *flags]
    run = subprocess.run(command, input=TEXT.encode(), stdout=subprocess.PIPE, check=False)
    return verdict("World's ids", run.returncode == 0 and json.loads(run.stdout) == expected)


def stays_near(actual: Tensor, expected: Tensor) -> bool:
    error = ((actual - expected).square().mean().sqrt() / expected.std()).item()
    return verdict(f"RMS error {error:.3f} of the logits' deviation", error <= QUANTISED_LIMIT)


def check(size: str, device: str, program: Path, quantiser: Path, scratch: Path) -> bool:
    stem, organisation, shape = RELEASES[size]
    hub = scratch / "hub"
    pth = hub / "BlinkDL/rwkv7-g1" / f"{stem}.pth"
    quantised = f"mollysama/rwkv-mobile-models/gguf/{stem}-Q4_K_M.gguf"
    for folder in pth.parent, hub / organisation, (hub / quantised).parent:
        folder.mkdir(parents=True)
    weights = random_weights(shape)
    torch.save(weights, pth)
    all_tokens = TRIE_TOKENIZER(str(WORLD)).encode(TEXT)
    tokens = all_tokens[:COMPARED_TOKENS]
    with ThreadPoolExecutor() as pool:
        writers = [
            pool.submit(write_folder, weights, shape, hub / organisation),
            pool.submit(write_gguf, weights, shape, quantiser, hub / quantised),
        ]
        official = load_official(pth, scratch)
        for writer in writers:
            writer.result()
    expected, _ = run_official(official, tokens)

    def outputs(name: str, precision: str) -> dict[str, Tensor]:
        flags = ["--device", device, "--precision", precision]
        return run_godwit(program, name, tokens, flags, scratch)

    passed = True
    with mock_hub(hub) as endpoint:
        os.environ.update(
            HF_ENDPOINT=endpoint,
            HF_HUB_CACHE=str(scratch / "cache"),
            HF_HUB_OFFLINE="0",
            HF_HUB_DISABLE_IMPLICIT_TOKEN="1",
            no_proxy=f"127.0.0.1,{os.environ.get('no_proxy', '')}",
        )
        for name in f"rwkv7-g1-{size}", f"hf:{organisation}", f"hf:{quantised}":
            print(f"\n== {name}")
            exact = not name.endswith(".gguf")
            if not generates(program, name, device, "F16" if exact else "Q4_K"):
                passed = False
                continue
            passed &= tokenizes(program, ["-m", name], all_tokens)
            if exact:
                for precision, limit in LIMITS.items():
                    matches = compare(outputs(name, precision), expected, limit)
                    passed &= verdict(f"matches the official package at {precision}", matches)
            else:
                passed &= stays_near(outputs(name, "fp16")["logits"], expected["logits"])
    print("\n== The folder's tokenizer.json")
    flags = ["--tokenizer", str(hub / organisation / "tokenizer.json")]
    return tokenizes(program, flags, all_tokens) and passed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("size", choices=RELEASES)
    parser.add_argument("device", choices=["cpu", "cuda", "webgpu"])
    parser.add_argument("--quantiser", type=Path, required=True, help="llama.cpp's llama-quantize")
    run_script = Path(__file__).resolve().parent.parent / "run.sh"
    parser.add_argument("--godwit", type=Path, default=run_script, help="default: ./run.sh")
    args = parser.parse_args()
    for path in args.quantiser, args.godwit:
        if not path.is_file():
            parser.error(f"{path} is not a file")
    with tempfile.TemporaryDirectory() as scratch:
        programs = args.godwit.resolve(), args.quantiser.resolve()
        passed = check(args.size, args.device, *programs, Path(scratch))
    sys.exit(0 if verdict("\nAll checks", passed) else 1)


if __name__ == "__main__":
    main()
