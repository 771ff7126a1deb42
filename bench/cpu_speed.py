"""Sets Godwit's speed on the CPU beside llama.cpp's and the machine's ceilings.

    pip install numpy diskcache jinja2 typing-extensions
    python bench/cpu_speed.py build

Both engines read the same GGUF of random weights, and quantise it themselves. The first run builds
llama.cpp and writes 7 GB of models, all under ~/.cache/godwit/rival.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import rival

# llama.cpp's type, then Godwit's scheme and its flags.
SCHEMES = [
    ("F16", "fp16", []),
    ("Q8_0", "Int8", ["--quant", "all"]),
    ("Q4_K_M", "NF4", ["--quant-nf4", "all"]),
]
CELLS = ["1x1", "8x1", "1x512"]


def json_from(*command: object) -> Any:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return json.loads(result.stdout)


def rival_speed(model: Any, cell: str, threads: int, seconds: float) -> float:
    """As `godwit bench` does, but with no sampling, which favours llama.cpp slightly."""
    sequences, tokens = map(int, cell.split("x"))
    random = np.random.default_rng(1)
    with closing(rival.Session(model, sequences, tokens, threads)) as session:

        def repeat(length: int, least: float) -> float:
            start, done = time.perf_counter(), 0
            while done == 0 or time.perf_counter() - start < least:
                session.advance(
                    random.integers(0, session.vocabulary, (sequences, length)).tolist()
                )
                done += sequences * length
            return done / (time.perf_counter() - start)

        repeat(min(tokens, 64), seconds / 8)
        return repeat(tokens, seconds)


def compare(shape: str, options: argparse.Namespace) -> list[float]:
    """Prints a row for each cell, and returns the ratios."""
    helper = options.build / "bench/bench_cpu"
    file = rival.CACHE / f"{shape}.gguf"
    if not file.exists():
        rival.run(helper, "export", shape, file)
    costs = json_from(helper, "costs", shape)
    bench = [options.build / "godwit", "bench", "-m", file, "--device", "cpu", "--json"]
    bench += ["--threads", options.threads, "--seconds", options.seconds]
    ratios = []
    for kind, scheme, flags in SCHEMES:
        with rival.loaded(rival.quantised(file, kind)) as model:
            theirs = [rival_speed(model, cell, options.threads, options.seconds) for cell in CELLS]
        # The ceilings drift, so they are taken on both sides of what they are set against.
        before = json_from(helper, "ceilings", options.threads)
        report = json_from(*bench, *flags, "--cells", ",".join(CELLS))
        after = json_from(helper, "ceilings", options.threads)
        ceiling = {key: (before[key] + after[key]) / 2 for key in before}
        operations = "float_operations" if scheme == "fp16" else "integer_operations"
        limits = {
            "1x1": (costs["decode_bytes"][scheme], ceiling["bytes"], "GB/s"),
            "8x1": (costs["decode_operations"], ceiling[operations], "GOP/s"),
            "1x512": (costs["prompt_operations"], ceiling[operations], "GOP/s"),
        }
        for cell, result, other in zip(CELLS, report["cells"], theirs, strict=True):
            ours = result["tokens_per_second"]
            cost, limit, unit = limits[cell]
            ratios.append(ours / other)
            print(
                f"| {shape} | {scheme} / {kind} | {cell} | {ours:.1f} | {other:.1f} "
                f"| {ours / other:.2f} | {ours * cost / limit:.0%} of {limit / 1e9:.0f} {unit} |",
                flush=True,
            )
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("build", type=Path, help="a build with GODWIT_TESTS")
    parser.add_argument("--shapes", nargs="+", default=["0.1b", "1.5b"])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=3, help="the least time for each cell")
    options = parser.parse_args()

    print(f"{options.threads} threads; {rival.describe()}\n")
    print("| Model | Weights | Cell | Godwit | llama.cpp | Ratio | Share of the ceiling |")
    print("|---|---|---|--:|--:|--:|--:|")
    ratios = [ratio for shape in options.shapes for ratio in compare(shape, options)]
    print(
        f"\nAhead in {sum(ratio > 1 for ratio in ratios)} of {len(ratios)} cells. Geometric mean "
        f"{statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}."
    )


if __name__ == "__main__":
    main()
