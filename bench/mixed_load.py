"""A server's throughput when many clients keep sending long prompts and reading the answers.

    python3 bench/mixed_load.py build/godwit -- --device cuda --shape 7.2b

Each client sends one call after another. The prompts are 200 to 2,000 random tokens, so the prefix
cache never helps, and every answer has 256 tokens. The flags after `--` go to the server.
"""

import argparse
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from served import Served

PROMPT_TOKENS = (200, 2000)
ANSWER_TOKENS = 256


def totals(server: Served) -> dict[str, float]:
    found = re.findall(r"^godwit_(\w+)_total (\S+)$", server.fetch("/metrics").decode(), re.M)
    return {name: float(value) for name, value in found} | {"time": time.monotonic()}


def keep_calling(server: Served, seed: int, ids: range, stop: threading.Event) -> None:
    chance = random.Random(seed)
    while not stop.is_set():
        prompt = chance.choices(ids, k=chance.randint(*PROMPT_TOKENS))
        body = {"prompt": prompt, "max_tokens": ANSWER_TOKENS, "ignore_eos": True}
        server.fetch("/v1/completions", body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("binary", type=Path)
    parser.add_argument("flags", nargs="*", default=["--shape", "0.1b"])
    parser.add_argument("--clients", type=int, default=256)
    parser.add_argument("--vocabulary", type=int, default=65000, help="prompts use ids below it")
    parser.add_argument("--warm-up", type=float, default=12, help="seconds")
    parser.add_argument("--seconds", type=float, default=20)
    options = parser.parse_intermixed_args()

    stop = threading.Event()
    ids = range(1, options.vocabulary)
    with (
        Served(options.binary, *options.flags) as server,
        ThreadPoolExecutor(options.clients) as pool,
    ):
        clients = [
            pool.submit(keep_calling, server, seed, ids, stop) for seed in range(options.clients)
        ]
        try:
            time.sleep(options.warm_up)
            before = totals(server)
            time.sleep(options.seconds)
            after = totals(server)
        finally:
            stop.set()
        for client in clients:
            client.result()

    def rate(name: str) -> float:
        return (after[name] - before[name]) / (after["time"] - before["time"])

    print(
        f"{rate('read_tokens'):,.0f} prompt tokens/s, {rate('generated_tokens'):,.0f} output "
        f"tokens/s, {1000 / rate('steps'):.1f} ms a step"
    )


if __name__ == "__main__":
    main()
