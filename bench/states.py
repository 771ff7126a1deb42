"""Times the routes of stored states as their number grows.

python3 bench/states.py build/godwit
"""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

from served import Served


def milliseconds(server: Served, calls: list[tuple[str, object]]) -> str:
    times = []
    for path, body in calls:
        start = time.perf_counter()
        server.fetch(path, body)
        times.append(time.perf_counter() - start)
    return f"{statistics.median(times) * 1000:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition(".")[0])
    parser.add_argument("binary", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[100, 10_000])
    options = parser.parse_args()

    print("| States | Make | Use | Describe | List 100 | List all | `/v1/models` |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    with (
        tempfile.TemporaryDirectory() as folder,
        Served(options.binary, "-m", "demo", "--threads", 1, "--data-dir", folder) as server,
    ):
        made = 0
        for count in options.counts:
            making: list[tuple[str, object]] = [
                ("/v1/states", {"id": f"s{i}", "prompt": "A"}) for i in range(made, count)
            ]
            for path, body in making[:-50]:
                server.fetch(path, body)
            made = count
            picked = random.Random(count).sample(range(count), 50)
            use = {"prompt": "A", "max_tokens": 1}
            columns: list[list[tuple[str, object]]] = [
                making[-50:],
                [("/v1/completions", use | {"model": f"demo@s{i}"}) for i in picked],
                [(f"/v1/states/s{i}", None) for i in picked],
                [("/v1/states?limit=100", None)] * 20,
                [("/v1/states", None)] * 20,
                [("/v1/models", None)] * 20,
            ]
            print("|", " | ".join([f"{count:,}", *(milliseconds(server, c) for c in columns)]), "|")


if __name__ == "__main__":
    main()
