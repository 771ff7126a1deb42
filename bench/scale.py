"""Time and memory at a usual size of input, and at ten times that.

    python3 bench/scale.py build/godwit    # Needs NumPy and GNU time.

The model is so small that what surrounds it shows. Times are the processor's, in a fresh process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from served import Served

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from tensors import write_random_model

Call = tuple[str, dict[str, Any]]


def long_prompt(tokens: int) -> Call:
    return "/v1/completions", {"prompt": "The tide. " * (tokens // 10), "max_tokens": 1}


def stop_strings(count: int) -> Call:
    stops = [f"<stop {number:04}>" for number in range(count)]
    return "/v1/completions", {
        "prompt": "A",
        "stop": stops,
        "max_tokens": 20000,
        "ignore_eos": True,
    }


def long_chat(messages: int) -> Call:
    turns = [
        {"role": ("assistant", "user")[number % 2], "content": f"{number:04}" + " The tide." * 10}
        for number in range(messages)
    ]
    return "/v1/chat/completions", {"messages": turns, "max_tokens": 1}


def served(call: Callable[[int], Call]) -> Callable[[Path, list[str], int], tuple[float, float]]:
    def measure(binary: Path, flags: list[str], size: int) -> tuple[float, float]:
        with Served(binary, *flags) as server:
            before = server.seconds()
            server.call(*call(size))
            return server.seconds() - before, server.memory("VmHWM")

    return measure


def batch(binary: Path, flags: list[str], lines: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        with given.open("w") as file:
            for number in range(lines):
                body = {"prompt": f"{number:06} The tide", "max_tokens": 4}
                line = {"custom_id": str(number), "method": "POST", "url": "/v1/completions"}
                print(json.dumps(line | {"body": body}), file=file)
        # The peak of a child that Python starts would count Python's own.
        command = [
            "/usr/bin/time",
            "-f",
            "%U %S %M",
            str(binary),
            "batch",
            "--device",
            "cpu",
            *flags,
        ]
        report = subprocess.run(
            [*command, "-i", given, "-o", results], capture_output=True, check=True
        )
        with results.open() as file:
            assert sum(json.loads(line)["response"]["status_code"] == 200 for line in file) == lines
    user, system, peak = map(float, report.stderr.split()[-3:])
    return user + system, peak * 1024 / 1e6


CASES = [
    ("Tokens in a prompt", served(long_prompt), 1_000_000),
    ("Stop strings, over 20,000 tokens", served(stop_strings), 1000),
    ("Messages in a chat", served(long_chat), 2000),
    ("Lines in a batch file", batch, 100_000),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary
    print("| Of | Sizes | Seconds | Peak MB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        model = os.path.join(folder, "tiny.safetensors")
        write_random_model(Path(model), vocabulary=256)
        flags = ["-m", model, "--threads", "1"]
        for name, measure, size in CASES:
            usual, large = measure(binary, flags, size // 10), measure(binary, flags, size)
            print(
                f"| {name} | {size // 10:,} and {size:,} | {usual[0]:.2f} and {large[0]:.2f} "
                f"| {usual[1]:.1f} and {large[1]:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
