"""Switches among three models that do not fit in memory together, while clients make, use and
delete states and the server is killed. It fails if anything that was acknowledged is lost, comes
back, or gives another answer than its unbroken text.

    python3 bench/soak_states.py build/godwit --kills 100
"""

import argparse
import contextlib
import http.client
import json
import math
import os
import random
import re
import resource
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from served import Served

MODELS = ["a", "b", "c"]
VOCABULARY, WIDTH = 65536, 128
WEIGHT_BYTES = 2 * VOCABULARY * WIDTH * 4
QUESTION = [7, 8, 9]
Text = tuple[int, ...] | None
"""The tokens that a state has read, or None for no state."""


def write_model(path: Path) -> None:
    """One layer of RWKV-4, with random weights."""
    shapes = {"emb.weight": [VOCABULARY, WIDTH], "head.weight": [VOCABULARY, WIDTH]}
    for norm in "blocks.0.ln0", "blocks.0.ln1", "blocks.0.ln2", "ln_out":
        shapes |= {f"{norm}.{part}": [WIDTH] for part in ("weight", "bias")}
    shapes |= {f"blocks.0.att.time_{name}": [WIDTH] for name in ("decay", "first")}
    for part, mixes, more in ("att", "kvr", ["output"]), ("ffn", "kr", []):
        shapes |= {f"blocks.0.{part}.time_mix_{mix}": [1, 1, WIDTH] for mix in mixes}
        for matrix in "key", "value", "receptance", *more:
            shapes[f"blocks.0.{part}.{matrix}.weight"] = [WIDTH, WIDTH]
    index, size = {}, 0
    for name, shape in shapes.items():
        end = size + 2 * math.prod(shape)
        index[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [size, end]}
        size = end
    data = bytearray(random.Random(path.name).randbytes(size))
    data[1::2] = data[1::2].translate(bytes(byte & 0x80 | 0x3E for byte in range(256)))
    header = json.dumps(index).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)


class Client:
    """Has a key of its own, and knows what each of its states may hold."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.dice = random.Random(key)
        self.possible: dict[tuple[str, str], set[Text]] = {}
        self.responses: dict[str, Any] = {}
        self.counts: Counter[str] = Counter()

    def change(self, server: Served, model: str, name: str, text: Text) -> None:
        possible = self.possible.setdefault((model, name), {None})
        may_be_absent = None in possible
        possible.add(text)  # Until it is acknowledged, either may hold.
        if text is None:
            status, _ = server.ask(f"/v1/states/{name}?model={model}", None, self.key, "DELETE")
            assert status == 200 or (status == 404 and may_be_absent), status
        else:
            body = {"model": model, "id": name, "prompt": text, "replace": True}
            server.call("/v1/states", body, self.key)
        self.possible[model, name] = {text}
        self.counts["deleted" if text is None else "made"] += 1

    def check(self, server: Served, model: str, name: str) -> None:
        def answer(named: str, prompt: list[int]) -> Any:
            body = {"model": named, "prompt": prompt, "max_tokens": 2, "seed": 1, "logprobs": 0}
            status, content = server.ask("/v1/completions", body, self.key)
            assert status in (200, 404), content
            return (
                json.loads(content)["choices"][0]["logprobs"]["token_logprobs"]
                if status == 200
                else None
            )

        found = answer(f"{model}@{name}", QUESTION)
        possible = self.possible.get((model, name), {None})
        texts = {text for text in possible if (text and answer(model, [*text, *QUESTION])) == found}
        assert texts, f"{model}@{name} of {self.key} is none of {possible}"
        self.possible[model, name] = texts
        self.counts["used" if found else "absent"] += 1

    def work(self, server: Served) -> None:
        """Until the server is killed."""
        with contextlib.suppress(OSError, http.client.HTTPException):
            while True:
                model = self.dice.choice(MODELS)
                for _ in range(self.dice.randint(4, 12)):
                    self.act(server, model, str(self.dice.randrange(4)))

    def act(self, server: Served, model: str, name: str) -> None:
        (kind,) = self.dice.choices(["make", "use", "delete", "respond"], [5, 3, 2, 1])
        if kind == "use":
            self.check(server, model, name)
        elif kind == "respond":
            body = {"model": model, "input": "A", "max_output_tokens": 1}
            response = server.call("/v1/responses", body, self.key)
            self.responses[response["id"]] = response
        else:
            text = tuple(self.dice.choices(range(1, VOCABULARY), k=self.dice.randint(1, 20)))
            self.change(server, model, name, text if kind == "make" else None)

    def check_all(self, server: Served) -> None:
        for model, name in sorted(self.possible):
            self.check(server, model, name)
        listed = server.call("/v1/states", None, self.key)["data"]
        kept = {key for key, texts in self.possible.items() if texts != {None}}
        assert {(record["model"], record["id"]) for record in listed} == kept
        for name, response in self.responses.items():
            assert server.call(f"/v1/responses/{name}", None, self.key) == response


def start(binary: Path, folder: Path, clients: list[Client]) -> Served:
    """The server has room for its requests, but not to start loading a second model.

    A load needs twice its weights. Just above that, it could take the last addresses, and a
    request beside it would rightly get a 503.
    """
    flags: list[object] = [
        "--models-dir",
        folder,
        "--data-dir",
        folder / ".data",
        "--keep-responses",
    ]
    flags += ["--precision", "fp32", "--threads", 1, "--max-batch", 4, "--token-chunk-size", 32]
    flags += ["--host-cache-bytes", 4_000_000, "--parking-bytes", 0]
    server = Served(binary, *flags, *(f"--api-key={client.key}" for client in clients))
    limit = int(server.memory("VmSize") * 1e6 + 1.5 * WEIGHT_BYTES)
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (limit, limit))
    return server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition(".")[0])
    parser.add_argument("binary", type=Path)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=4, help="mean time between kills")
    parser.add_argument("--clients", type=int, default=3)
    options = parser.parse_args()

    os.environ["MALLOC_ARENA_MAX"] = "1"  # Further arenas would reserve addresses in the limit.
    clients = [Client(f"key-{number}") for number in range(options.clients)]
    dice, evictions = random.Random(0), 0
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(len(clients)) as pool:
        for model in MODELS:
            write_model(Path(name, f"{model}.st"))
        for _ in range(options.kills):
            server = start(options.binary, Path(name), clients)
            try:
                working = [pool.submit(client.work, server) for client in clients]
                time.sleep(options.seconds * dice.uniform(0.5, 1.5))
                metrics = server.fetch("/metrics")
                evictions += int(
                    re.findall(rb"^godwit_model_evictions_total (\d+)", metrics, re.M)[0]
                )
            finally:
                server.process.kill()
                server.process.wait()
            for work in working:
                work.result()
        with start(options.binary, Path(name), clients) as server:
            for client in clients:
                client.check_all(server)

    counts = sum((client.counts for client in clients), Counter[str]())
    responses = sum(len(client.responses) for client in clients)
    print(f"{options.kills} kills, {evictions} evictions, {responses} responses, {dict(counts)}")
    if evictions == 0 or not all(counts[kind] for kind in ("made", "used", "deleted")):
        raise SystemExit("the run was too short to show anything")


if __name__ == "__main__":
    main()
