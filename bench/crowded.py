"""How a server on an NVIDIA card takes memory, and what it does when another process has it all.

    python3 bench/crowded.py build/godwit -- --shape 7.2b

This script is that other process. The flags after `--` go to the server.
"""

import argparse
import ctypes
import json
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from served import Served

CLIENTS = 256


class Card:
    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        self.driver.cuInit(0)
        if self.driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
            raise SystemExit("there is no NVIDIA card")
        self.driver.cuCtxSetCurrent(context)

    def free(self) -> float:
        """In GB."""
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self.driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
        return free.value / 1e9

    @contextmanager
    def taken(self, but: float) -> Iterator[None]:
        """Holds all but about so many GB."""
        blocks = []
        for size in 1 << 30, 1 << 26, 1 << 21:
            while self.free() - size / 1e9 >= but:
                block = ctypes.c_uint64()
                if self.driver.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(size)):
                    break
                blocks.append(block)
        yield
        for block in blocks:
            self.driver.cuMemFree_v2(block)


def load(server: Served, clients: int, tokens: int) -> str:
    """Sends so many calls at once, each with a new prompt."""

    def call(_: int) -> str:
        prompt = random.choices(range(1, 250), k=300)
        body = {"prompt": prompt, "max_tokens": tokens, "ignore_eos": True}
        status, reply = server.ask("/v1/completions", body)
        return "answered" if status == 200 else f"{status} {json.loads(reply)['error']['message']}"

    start, batch = time.monotonic(), 0
    with ThreadPoolExecutor(clients) as pool:
        calls = [pool.submit(call, n) for n in range(clients)]
        while not all(one.done() for one in calls):
            running = re.findall(rb"^godwit_running_answers (\d+)", server.fetch("/metrics"), re.M)
            batch = max(batch, int(running[0]))
            time.sleep(0.02)
    statuses = dict(Counter(one.result() for one in calls))
    return f"{statuses}, batch up to {batch}, {time.monotonic() - start:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("binary", type=Path)
    parser.add_argument("flags", nargs="*", default=["--shape", "1.5b"])
    options = parser.parse_intermixed_args()
    card = Card()
    before = card.free()
    with Served(options.binary, "--device", "cuda", *options.flags) as server:
        print(f"freshly loaded: {before - card.free():.2f} GB")
        for left in 0.0, 0.2, 2.0:
            with card.taken(left):
                print(f"with {card.free():.2f} GB left: {load(server, 32, 16)}")
        for _ in range(2):
            print(f"alone: {load(server, CLIENTS, 256)}, {before - card.free():.2f} GB")
        with card.taken(0):
            print(f"warm, with {card.free():.2f} GB left: {load(server, 2 * CLIENTS, 64)}")


if __name__ == "__main__":
    main()
