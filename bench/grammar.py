"""Times masks for JSON on the World vocabulary: Godwit, xgrammar and llguidance, on one thread.

    pip install xgrammar llguidance pydantic
    python bench/grammar.py build

All three follow the same tokens. The other two are called from Python, which adds about a
microsecond to each mask.
"""

import argparse
import ast
import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import llguidance
import numpy as np
import xgrammar

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests/grammar"))

from schemas import all_cases  # noqa: E402

SIZE = 65536
Case = tuple[str, str]  # A schema, and a text that meets it.
Times = dict[str, list[float]]  # Microseconds, by what was timed.
Step = Callable[[int | None], bool]  # Accepts a token, and computes the next mask.


class World:
    """The vocabulary, in the form that llguidance takes."""

    eos_token_id = 0
    bos_token_id = None

    def __init__(self, file: Path) -> None:
        self.tokens = [b""] * SIZE
        for line in file.read_text().rstrip("\n").split("\n"):
            piece = ast.literal_eval(line[line.index(" ") + 1 : line.rindex(" ")])
            self.tokens[int(line.split(" ")[0])] = (
                piece.encode() if isinstance(piece, str) else piece
            )
        self.ids = {piece: token for token, piece in enumerate(self.tokens)}

    def __call__(self, text: bytes) -> list[int]:
        tokens = []
        while text:
            length = next(n for n in range(min(len(text), 128), 0, -1) if text[:n] in self.ids)
            tokens.append(self.ids[text[:length]])
            text = text[length:]
        return tokens


def xgrammar_compiler(world: World) -> Callable[[str], Callable[[], Step]]:
    info = xgrammar.TokenizerInfo(world.tokens, stop_token_ids=[0])
    compiler = xgrammar.GrammarCompiler(info, max_threads=1, cache_enabled=False)
    mask = xgrammar.allocate_token_bitmask(1, SIZE)

    def start(compiled: Any) -> Step:
        matcher = xgrammar.GrammarMatcher(compiled)

        def step(token: int | None) -> bool:
            accepted = token is None or matcher.accept_token(token)
            matcher.fill_next_token_bitmask(mask)
            return accepted

        return step

    return lambda schema: partial(start, compiler.compile_json_schema(schema))


def llguidance_compiler(world: World) -> Callable[[str], Callable[[], Step]]:
    tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(world))
    mask = np.zeros(SIZE // 32, np.int32)
    address = mask.ctypes.data

    def start(matcher: Any) -> Step:
        matcher.reset()

        def step(token: int | None) -> bool:
            accepted = token is None or matcher.consume_token(token)
            matcher.unsafe_compute_mask_ptr(address, mask.nbytes)
            return accepted and not matcher.is_error()

        return step

    def compile_schema(schema: str) -> Callable[[], Step]:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema)
        return partial(start, llguidance.LLMatcher(tokenizer, grammar, log_level=0))

    return compile_schema


def time_rival(
    compiler: Callable[[str], Callable[[], Step]], schema: str, tokens: list[int]
) -> Times:
    """Empty if it refuses the schema or the text."""
    began = time.perf_counter()
    try:
        start = compiler(schema)
    except (RuntimeError, ValueError):
        return {}
    times = {"compile": [1e6 * (time.perf_counter() - began)], "first": [], "later": []}
    for answer in ("first", "later"):
        step = start()
        for token in [None, *tokens[:-1]]:
            began = time.perf_counter()
            accepted = step(token)
            times[answer].append(1e6 * (time.perf_counter() - began))
            if not accepted:
                return {}
    return times


def time_godwit(build: Path, cases: list[Case]) -> list[Times]:
    lines = "".join(f"{schema}\t{text}\n" for schema, text in cases)
    output = subprocess.check_output([build / "bench/bench_grammar"], input=lines, text=True)
    rows = [list(map(float, line.split())) for line in output.splitlines()]
    names = ("compile", "uncached", "first", "later")
    return [dict(zip(names, rows[at : at + 4], strict=True)) for at in range(0, len(rows), 4)]


def workloads() -> dict[str, list[Case]]:
    write = partial(json.dumps, ensure_ascii=False)
    paragraphs = (ROOT / "docs/architecture.md").read_text().split("\n\n")
    sections = [
        {"id": i, "text": text, "tags": text.split()[:2]} for i, text in enumerate(paragraphs)
    ]
    documents = [write({"sections": sections[at : at + 3]}) for at in range(0, len(sections), 3)]
    text = {"type": "string"}
    fields = {"id": {"type": "integer"}, "text": text, "tags": {"type": "array", "items": text}}
    section = {"type": "object", "properties": fields, "required": list(fields)}
    whole = {"type": "object", "properties": {"sections": {"type": "array", "items": section}}}
    any_object = {"type": "object", "additionalProperties": True}
    return {
        "Any JSON object": [(write(any_object), document) for document in documents],
        "A schema with prose": [(write(whole), document) for document in documents],
        "The tests' schemas": [(write(c.schema), write(c.instances[0])) for c in all_cases()],
    }


def report(name: str, runs: list[Times]) -> None:
    times: Times = defaultdict(list)
    for run in runs:
        for what, values in run.items():
            times[what] += values
    cells = [
        " / ".join(f"{value:.1f}" for value in np.percentile(times[what], [50, 99]) / unit)
        if times[what]
        else ""
        for what, unit in (("later", 1), ("first", 1), ("uncached", 1), ("compile", 1000))
    ]
    print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that ./test.sh builds in")
    build = parser.parse_args().build
    world = World(next(build.rglob("rwkv_vocab_v20230424.txt")))
    rivals = {"xgrammar": xgrammar_compiler(world), "llguidance": llguidance_compiler(world)}
    for title, cases in workloads().items():
        runs = {"Godwit": time_godwit(build, cases)}
        for name, compiler in rivals.items():
            runs[name] = [
                time_rival(compiler, schema, world(text.encode())) for schema, text in cases
            ]
        shared = [i for i in range(len(cases)) if all(each[i] for each in runs.values())]
        masks = sum(len(runs["Godwit"][i]["first"]) for i in shared)
        print(f"\n{title}: {masks} masks, in the {len(shared)} of {len(cases)} texts that all take")
        print(
            "| Median / 99th | Later answer, µs | First answer, µs | Uncached, µs | Compile, ms |"
        )
        for name, each in runs.items():
            report(name, [each[i] for i in shared])


if __name__ == "__main__":
    main()
