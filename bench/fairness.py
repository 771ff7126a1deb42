"""How many steps a short call waits beside large ones, and what serving it costs in throughput.

    python3 bench/fairness.py build/godwit [--baseline OTHER/godwit] [-- FLAGS]

The flags go to the server, and are `-m demo` by default. With a baseline, the two programs take
turns, and the throughput is given as a ratio. It fails if a first token takes over 10 steps, or if
the ratio is under 0.95.
"""

import argparse
import http.client
import math
import re
import select
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from served import Served

TEXT, EMBED = "/v1/completions", "/v1/embeddings"
ENDLESS = {"prompt": "A", "max_tokens": 32768, "ignore_eos": True}
MOST_STEPS, LEAST_RATIO = 10, 0.95


def texts(count: int, length: int) -> list[str]:
    return [(f"{n}: the tide was high. " * length)[:length] for n in range(count)]


LOADS: dict[str, tuple[str, list[dict[str, object]]]] = {
    "n: 128, 32,768 tokens": (TEXT, [ENDLESS | {"n": 128}]),
    "64 long prompts": (TEXT, [{"prompt": texts(64, 50_000)}]),
    "256 texts to embed": (EMBED, [{"input": texts(256, 20_000)}]),
    "100 streams that never read": (TEXT, [ENDLESS | {"stream": True}] * 100),
}


@dataclass
class Reading:
    time: float
    steps: float
    tokens: float


def read(server: Served) -> Reading:
    found = re.findall(r"^godwit_(\w+)_total (\S+)$", server.fetch("/metrics").decode(), re.M)
    totals = {name: float(value) for name, value in found}
    tokens = totals["read_tokens"] + totals["generated_tokens"]
    return Reading(time.monotonic(), totals["steps"], tokens)


def read_after_a_step(server: Served) -> Reading:
    before = read(server)
    while (now := read(server)).steps == before.steps:
        time.sleep(0.002)
    return now


def wait_for_answer(server: Served, connection: http.client.HTTPConnection, until: float) -> float:
    """Gives the server's steps at the response's start, which comes with the first token."""
    assert connection.sock
    if not select.select([connection.sock], [], [], max(until - time.monotonic(), 0))[0]:
        return math.inf
    steps = read(server).steps
    response = connection.getresponse()
    if response.status != 200 or not response.read():
        raise SystemExit(f"a short call failed with {response.status}")
    return steps


def measure(server: Served, load: str, options: argparse.Namespace) -> tuple[float, list[float]]:
    """Gives the tokens a second, and the steps that each short call waited."""
    path, bodies = LOADS[load]
    connections = [server.send(path, body) for body in bodies]
    while read(server).steps < 20:
        time.sleep(0.05)
    first = read_after_a_step(server)
    waits = []
    for number in range(options.calls):
        until = first.time + (number + 1) * options.interval
        text = f"{number} A cat is"
        short = (
            {"input": text}
            if path == EMBED
            else {"prompt": text, "max_tokens": 4, "stream": True, "ignore_eos": True}
        )
        before = read(server).steps
        connections.append(server.send(path, short))
        waits.append(wait_for_answer(server, connections[-1], until) - before)
        time.sleep(max(until - time.monotonic(), 0))
    last = read_after_a_step(server)
    for connection in connections:
        connection.close()
    return (last.tokens - first.tokens) / (last.time - first.time), waits


def waiting_memory(binary: Path) -> float:
    """The MB that twelve waiting calls add, each with 128 prompts and every token biased."""
    bias = dict.fromkeys(range(65536), 1)
    with Served(binary, "--shape", "0.1b", "--max-batch", 1, "--host-cache-bytes", 0) as server:
        before = server.memory()
        body = ENDLESS | {"prompt": ["A"] * 128, "logit_bias": bias}
        connections = [server.send(TEXT, body) for _ in range(12)]
        while not re.search(rb"queued_requests 153[56]", server.fetch("/metrics")):
            time.sleep(0.2)
        added = server.memory() - before
        for connection in connections:
            connection.close()
    return added


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition(".")[0])
    parser.add_argument("binary", type=Path)
    parser.add_argument("flags", nargs="*", default=["-m", "demo"])
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--calls", type=int, default=5, help="short calls in a round")
    parser.add_argument("--interval", type=float, default=0.6, help="seconds between them")
    parser.add_argument("--memory", action="store_true", help="also measure waiting calls")
    options = parser.parse_intermixed_args()

    binaries = [options.binary, *([options.baseline] if options.baseline else [])]
    failed = False
    for load in LOADS:
        speeds: list[list[float]] = [[] for _ in binaries]
        waits: list[list[float]] = [[] for _ in binaries]
        for _ in range(options.rounds):
            for index, binary in enumerate(binaries):
                with Served(binary, *options.flags) as server:
                    speed, steps = measure(server, load, options)
                speeds[index].append(speed)
                waits[index] += steps
        usual, most = statistics.median(waits[0]), max(waits[0])
        line = f"{load}: steps to the first token, median {usual:g} and most {most:g}"
        failed |= most > MOST_STEPS
        if options.baseline:
            answered = sum(map(math.isfinite, waits[1]))
            ratios = [ours / theirs for ours, theirs in zip(*speeds, strict=True)]
            ratio = statistics.median(ratios)
            line += f"; the baseline answered {answered} of {len(waits[1])}"
            line += f"; throughput {ratio:.3f} of its ({min(ratios):.3f} to {max(ratios):.3f})"
            failed |= ratio < LEAST_RATIO
        print(line, flush=True)
    if options.memory:
        for binary in binaries:
            print(f"twelve waiting calls add {waiting_memory(binary):.0f} MB to {binary}")
    if failed:
        raise SystemExit("a short call waited too long, or the throughput fell")


if __name__ == "__main__":
    main()
