"""Mixed load on loopback, from several keys, with cancels, grammars and reloads. It fails if a
request is lost, if anything crosses from one key to another, if memory or descriptors grow, or if a
sampled answer differs from a cold run's.

    python3 bench/soak.py build/godwit --minutes 20
"""

import argparse
import json
import random
import re
import shutil
import statistics
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from served import Served

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
WORDS = ["river", "piano", "computer", "cat", "bridge", "cloud", "lamp", "harbour", "café", "鷸"]
KEYS = ["first-key", "second-key", "third-key"]
CONFIG = f"""
[model]
name = "a.pth"
precision = "Fp32"
max_batch = 6
[listen]
force_pass = true
api_keys = {KEYS}
[limits]
host_cache_bytes = 8000000
response_bytes = 4000000
states = 2
"""
ROUNDS = 20
"""Between two, the load rests, so that descriptors are counted with nothing in flight."""


class Load:
    def __init__(self, server: Served, pause: float) -> None:
        self.server = server
        self.pause = pause
        self.counts: Counter[str] = Counter()
        # These show that what another key could not find was there.
        self.found = Counter({"own prompt found": 0, "own state found": 0})
        self.lost: list[str] = []
        self.samples: list[tuple[str, dict[str, Any], str]] = []
        self.lock = threading.Lock()

    def answer(self, dice: random.Random, path: str, body: dict[str, Any]) -> str:
        body |= {"seed": dice.randrange(10**6), "temperature": dice.choice([0, 0.8, 1.2])}
        body.setdefault("max_tokens", dice.randint(1, 40))
        text = text_of(self.server, path, body | {"stream": dice.random() < 0.5}, dice.choice(KEYS))
        if dice.random() < 0.05:
            self.samples.append((path, body, text))
        return text

    def complete(self, dice: random.Random) -> None:
        prompt = "The tide was high. " * dice.randrange(4) + f"A {dice.choice(WORDS)} is"
        self.answer(dice, TEXT, {"prompt": prompt, "stop": dice.choice([None, ["\n", " the "]])})

    def converse(self, dice: random.Random) -> None:
        history: list[dict[str, str]] = []
        for word in dice.sample(WORDS, 3):
            history = [*history, {"role": "user", "content": f"What is a {word}?"}]
            reply = self.answer(dice, CHAT, {"messages": history})
            history = [*history, {"role": "assistant", "content": reply}]

    def respond(self, dice: random.Random) -> None:
        body = {"input": f"What is a {dice.choice(WORDS)}?", "max_output_tokens": 16}
        own, other = dice.sample(KEYS, 2)
        response = self.server.call("/v1/responses", body, own)
        assert response["output"]
        path = "/v1/responses/" + response["id"]
        assert self.server.ask(path, None, other)[0] == 404, "another key fetched a response"
        more = body | {"previous_response_id": response["id"]}
        assert self.server.ask("/v1/responses", more, other)[0] == 400, "another key continued one"
        assert self.server.call(path, None, own) == response

    def guess_prompt(self, dice: random.Random) -> None:
        own, other = dice.sample(KEYS, 2)
        # No earlier prompt of the others has this salt, so they can have cached none of this one.
        salt = f"{dice.getrandbits(64)}"
        body = {"prompt": f"The code is {salt}. " * 2, "max_tokens": 1, "cache_salt": salt}

        def cached(key: str, more: str = "") -> int:
            usage = self.server.call(TEXT, body | {"cache_salt": salt + more}, key)["usage"]
            return int(usage["prompt_tokens_details"]["cached_tokens"])

        cached(own)
        assert cached(other) == 0, "another key confirmed a prompt"
        assert cached(own, "more") == 0, "another salt confirmed a prompt"
        self.count("own prompt found", cached(own) > 0)

    def register_state(self, dice: random.Random) -> None:
        own, other = dice.sample(KEYS, 2)
        (state,) = self.server.call("/api/oai/states", {"input": "A"}, own)["data"]
        name = f"state-{dice.getrandbits(64)}"
        given = {"id": name, "data": state["data"], "shape": state["shape"]}
        self.server.fetch("/api/oai/completions", {"max_tokens": 1, "state": given}, own)
        body = {"prompt": "A", "max_tokens": 1, "state": name}
        assert self.server.ask(TEXT, body, other)[0] == 404, "another key used a state"
        # A reload in between drops it.
        self.count("own state found", self.server.ask(TEXT, body, own)[0] == 200)

    def count(self, what: str, happened: bool) -> None:
        with self.lock:
            self.found[what] += happened

    def constrain(self, dice: random.Random) -> None:
        # There are more of these than the cache of grammars holds.
        pattern = f"{dice.randrange(2000)}:[a-z]{{{dice.randint(1, 9)}}}"
        text = self.answer(dice, TEXT, {"prompt": "A", "regex": pattern, "max_tokens": 20})
        assert re.fullmatch(pattern, text), text

    def follow_schema(self, dice: random.Random) -> None:
        least = dice.randrange(500)
        schema = {"type": "integer", "minimum": least, "maximum": least + 50}
        shape = {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}
        messages = [{"role": "user", "content": "How many?"}]
        body = {"messages": messages, "response_format": shape, "max_tokens": 200}
        assert least <= json.loads(self.answer(dice, CHAT, body)) <= least + 50

    def embed(self, dice: random.Random) -> None:
        body = {"input": dice.sample(WORDS, 2), "layer": dice.randrange(4)}
        assert len(self.server.call("/v1/embeddings", body, dice.choice(KEYS))["data"]) == 2

    def cancel(self, dice: random.Random) -> None:
        body = {"prompt": "A", "max_tokens": 30000, "ignore_eos": True, "stream": True}
        extras: list[dict[str, object]] = [{}, {"n": 8}, {"regex": "a{9999}"}]
        connection = self.server.send(TEXT, body | dice.choice(extras), dice.choice(KEYS))
        if dice.random() < 0.7:
            response = connection.getresponse()
            assert all(response.readline() for _ in range(dice.randint(1, 20)))
            response.close()
        connection.close()

    def reload(self, dice: random.Random) -> None:
        path = f"assets/models/{dice.choice('ab')}.pth"
        self.server.fetch(
            "/admin/models/load",
            {"model_path": path, "precision": "Fp32", "max_batch": 6},
            dice.choice(KEYS),
        )

    def run(self, seed: int, until: float) -> None:
        dice = random.Random(seed)
        kinds = [self.complete, self.converse, self.respond, self.constrain, self.follow_schema]
        kinds += [self.embed, self.cancel, self.reload, self.guess_prompt, self.register_state]
        while time.monotonic() < until:
            (kind,) = dice.choices(kinds, [30, 10, 5, 15, 10, 5, 20, 1, 5, 1])
            try:
                kind(dice)
            except Exception as error:
                self.lost.append(f"{kind.__name__}: {error!r}")
            with self.lock:
                self.counts[kind.__name__] += 1
            time.sleep(dice.random() * 2 * self.pause)


def text_of(server: Served, path: str, body: dict[str, Any], key: str = "") -> str:
    content = server.fetch(path, body, key)
    if body.get("stream"):
        *events, done = re.findall(rb"^data: (.*)$", content, re.MULTILINE)
        assert done == b"[DONE]"
    else:
        events = [content]
    choices = [json.loads(event)["choices"][0] for event in events]
    assert choices[-1]["finish_reason"]
    parts = [choice.get("delta") or choice.get("message") or choice for choice in choices]
    return "".join(part.get("content") or part.get("text") or "" for part in parts)


def soak(server: Served, options: argparse.Namespace) -> tuple[Load, list[float], list[int]]:
    load = Load(server, options.pause)
    memory, descriptors = [], []
    for number in range(ROUNDS):
        until = time.monotonic() + options.minutes * 60 / ROUNDS
        with ThreadPoolExecutor(options.clients) as clients:
            for client in range(options.clients):
                clients.submit(load.run, number * options.clients + client, until)
            # Each reload empties the caches, so one reading would say little.
            readings = []
            while time.monotonic() < until:
                readings.append(server.memory())
                time.sleep(0.2)
        time.sleep(1)
        for name in "running_answers", "parked_answers", "queue_bytes":
            if f"\ngodwit_{name} 0\n".encode() not in server.fetch("/metrics"):
                load.lost.append(f"{name} is not 0 with no client")
        time.sleep(0.2)
        memory.append(statistics.mean(readings))
        descriptors.append(server.descriptors())
        print(
            f"{load.counts.total()} calls, {len(load.lost)} lost, {memory[-1]:.1f} MB, "
            f"{descriptors[-1]} descriptors",
            flush=True,
        )
    return load, memory, descriptors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition(".")[0])
    parser.add_argument("binary", type=Path)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--pause", type=float, default=0.5, help="mean seconds between calls")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "assets/models").mkdir(parents=True)
        for copy in "ab":
            shutil.copy(
                Path(__file__).parents[1] / "assets/demo.pth", f"{name}/assets/models/{copy}.pth"
            )
        (folder / "Config.toml").write_text(CONFIG)
        flags = ["-c", "Config.toml", "--threads", "1", "--shared-cache", "states"]
        with Served(
            options.binary, *flags, "--shared-cache-bytes", 20_000_000, folder=folder
        ) as server:
            load, memory, descriptors = soak(server, options)

    flags = ["-m", "demo", "--precision", "fp32", "--threads", "1", "--host-cache-bytes", "0"]
    with Served(options.binary, *flags) as cold:
        wrong = [body for path, body, text in load.samples if text_of(cold, path, body) != text]

    # The first quarter fills the caches.
    quarter = ROUNDS // 4
    early, late = (
        statistics.mean(memory[quarter : 2 * quarter]),
        statistics.mean(memory[-quarter:]),
    )
    print(dict(load.counts), dict(load.found))
    print(
        f"{len(load.samples) - len(wrong)} of {len(load.samples)} sampled answers equal cold ones"
    )
    print(f"memory: {early:.1f} MB in the second quarter, {late:.1f} MB in the last")
    faults = [*load.lost, *(f"differs from a cold run: {body}" for body in wrong)]
    faults += [f"never: {what}" for what, count in load.found.items() if count == 0]
    if late > 1.05 * early:
        faults.append("memory grew by more than 5%")
    if min(descriptors[-quarter:]) > min(descriptors[:quarter]):
        faults.append("descriptors grew")
    if faults:
        raise SystemExit("\n".join(faults[:20]))


if __name__ == "__main__":
    main()
