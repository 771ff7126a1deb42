"""Sets Godwit's speed on the CPU beside llama.cpp's and the machine's ceilings.

    pip install numpy diskcache jinja2 typing-extensions
    python bench/cpu_speed.py build

Both engines run the same GGUF files of random weights, and Godwit also runs its own schemes of the
same sizes. The first run builds llama.cpp and writes 7 GB of models under ~/.cache/godwit/rival.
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

# Godwit's own scheme and its flags, for each of llama.cpp's types that has one of its size.
SCHEMES = {
    "Q8_0": ("Int8", ["--quant", "all"]),
    "Q6_K": ("Int6", ["--quant-int6", "all"]),
    "Q4_K_M": ("NF4", ["--quant-nf4", "all"]),
}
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


def compare(shape: str, kind: str, options: argparse.Namespace) -> list[float]:
    """Prints a row for each cell and way of running it. Returns the ratios on the same file."""
    helper = options.build / "bench/bench_cpu"
    plain = rival.CACHE / f"{shape}.gguf"
    if not plain.exists():
        rival.run(helper, "export", shape, plain)
    file = rival.quantised(plain, kind)
    ways: dict[str, list[object]] = {kind: ["-m", file]}
    if kind in SCHEMES and not options.same_file_only:
        scheme, flags = SCHEMES[kind]
        ways[f"{scheme} / {kind}"] = ["-m", plain, *flags]
    bench = [options.build / "godwit", "bench", "--device", "cpu", "--json"]
    bench += ["--threads", options.threads, "--seconds", options.seconds]
    bench += ["--cells", ",".join(CELLS)]

    # The machine's speed drifts, so the engines take turns.
    theirs, ceilings = [], []
    ours: dict[str, list[list[float]]] = {name: [] for name in ways}
    with rival.loaded(file) as model:
        for _ in range(options.rounds):
            theirs.append([rival_speed(model, c, options.threads, options.seconds) for c in CELLS])
            for name, way in ways.items():
                cells = json_from(*bench, *way)["cells"]
                ours[name].append([cell["tokens_per_second"] for cell in cells])
            ceilings.append(json_from(helper, "ceilings", options.threads))

    costs = json_from(helper, "costs", shape)
    arithmetic = "float_operations" if kind == "F16" else "integer_operations"
    peak = statistics.median(ceiling[arithmetic] for ceiling in ceilings)
    operations = [None, costs["decode_operations"], costs["prompt_operations"]]
    ratios = {name: np.median(np.divide(speeds, theirs), axis=0) for name, speeds in ours.items()}
    for name, speeds in ours.items():
        columns = (CELLS, np.median(speeds, axis=0), np.median(theirs, axis=0), ratios[name])
        for cell, speed, other, ratio, cost in zip(*columns, operations, strict=True):
            share = f"{speed * cost / peak:.0%} of {peak / 1e9:.0f} GOP/s" if cost else ""
            row = [shape, name, cell, f"{speed:.1f}", f"{other:.1f}", f"{ratio:.2f}", share]
            print(f"| {' | '.join(row)} |", flush=True)
    return list(ratios[kind])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("build", type=Path, help="a build with GODWIT_TESTS")
    parser.add_argument("--shapes", nargs="+", default=["0.1b", "1.5b"])
    parser.add_argument("--types", nargs="+", default=["F16", "Q8_0", "Q4_K_M"])
    parser.add_argument("--same-file-only", action="store_true", help="leave out Godwit's schemes")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=1, help="the least time for each cell")
    options = parser.parse_args()

    print(f"{options.threads} threads; {rival.describe()}\n")
    print("| Model | Weights | Cell | Godwit | llama.cpp | Ratio | Share of peak arithmetic |")
    print("|---|---|---|--:|--:|--:|--:|")
    ratios = [
        ratio
        for shape in options.shapes
        for kind in options.types
        for ratio in compare(shape, kind, options)
    ]
    print(
        f"\nOn the same file, the geometric mean is {statistics.geometric_mean(ratios):.2f} "
        f"and the least {min(ratios):.2f}."
    )


if __name__ == "__main__":
    main()
