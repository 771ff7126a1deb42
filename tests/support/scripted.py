"""A G1 model that follows a script, so that tests know what it will say and call.

Each line of the script is one token, and so is the end of each prompt that starts a reply. The
model's logits depend only on the last token, and rank the lines that may follow it.
"""

import json
from itertools import pairwise

import numpy as np
from tensors import read_safetensors, write_random_model, write_safetensors

NAME = "scripted-g1"
GREET, GREETING, THOUGHT = "Say hello.", "Hello there, friend.", "A greeting is wanted."
COMPARE, PREFACE, VERDICT = "Which is warmer?", "Let me look.", "Rome is warmer."
DESCRIBE, FORECAST = "Give the forecast.", {"city": "Oslo", "degrees": 5}
CALLS = [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]
DEGREES = {"Oslo": "5", "Rome": "30"}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "Says how warm it is.", "parameters": CITY}

THINKS, ANSWERS = "\n\nAssistant: <think", "\n\nAssistant: <think>\n</think"


def call(name, arguments):
    return json.dumps({"name": name, "arguments": arguments})


TWO_CALLS = [
    f"<tool_call>\n{call(*CALLS[0])}",
    f"\n</tool_call>\n<tool_call>\n{call(*CALLS[1])}",
    "\n</tool_call>\n\n",
]
# A grammar picks among the lines that follow the same line.
SCRIPT = [
    [GREET + ANSWERS, ">\nHello", " there,", " friend.", "\n\nUser:"],
    [GREET + THINKS, f">\n{THOUGHT}", "\n</think>\nHello", " there,"],
    [COMPARE + ANSWERS, f">\n{PREFACE}\n", *TWO_CALLS],
    [COMPARE + ANSWERS, ">\n", TWO_CALLS[0]],
    ["</tool_response>" + ANSWERS, ">\nRome", " is warmer."],
    [DESCRIBE + ANSWERS, ">\n" + json.dumps(FORECAST)],
    # These are the tools through which pydantic-ai and litellm ask for JSON.
    [DESCRIBE + ANSWERS, ">\n```json\n" + call("final_result", FORECAST)],
    [DESCRIBE + ANSWERS, ">\n```json\n" + call("json_tool_call", FORECAST)],
]


def write_scripted_model(folder):
    """Returns the flags that serve it."""
    lines = list(dict.fromkeys(line for turn in SCRIPT for line in turn))
    pieces = {i + 1: [i] for i in range(256)}
    pieces |= {257 + i: list(line.encode()) for i, line in enumerate(lines)}
    (folder / "script.json").write_text(json.dumps(pieces))

    path, width = folder / f"{NAME}.st", 32
    write_random_model(path, len(pieces) + 1, width)
    tensors = {name: np.zeros_like(values) for name, values in read_safetensors(path).items()}
    for norm in ("blocks.0.ln0", "ln_out"):
        tensors[f"{norm}.weight"] += 1
    # Each line has a channel, and all other tokens share the last.
    tensors["emb.weight"][:257, -1] = 1
    tensors["emb.weight"][257:] = np.eye(len(lines), width)
    head = tensors["head.weight"]
    head[0, -2] = -100  # No token has this channel, so the end of text comes where no line does.
    for rank, turn in enumerate(SCRIPT):
        for before, line in pairwise(turn):
            head[257 + lines.index(line), lines.index(before)] = 100 - 10 * rank
    write_safetensors(path, tensors)
    return "-m", path, "--tokenizer", folder / "script.json"
