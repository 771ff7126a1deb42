"""The keyword arguments of Model and its methods."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

from . import _native
from .hooks import Hook
from .state import State, native_state

Path: TypeAlias = str | PathLike[str]
Layers: TypeAlias = int | Literal["all"]


class EngineOptions(TypedDict, total=False):
    max_batch: int
    max_queue: int
    device_cache_bytes: int
    host_cache_bytes: int
    shared_cache: Path | None
    shared_cache_bytes: int
    shared_cache_timeout: float
    shared_cache_tokens: int


class ModelOptions(EngineOptions, total=False):
    """docs/cli.md describes the flag of each."""

    device: str
    threads: int
    gpu_layers: Layers
    embed_on_cpu: bool
    token_chunk_size: int
    precision: Literal["fp16", "fp32"]
    state_precision: Literal["fp16", "fp32"]
    quant: Layers
    quant_int6: Layers
    quant_nf4: Layers
    quant_sf4: Layers
    loras: Sequence[Path | tuple[Path, float]]
    state: Path
    tokenizer: Path
    template: Literal["world", "g1", "rwkv7", "raven"]
    hooks: Sequence[Hook]


class Options(TypedDict, total=False):
    """docs/python.md describes each."""

    max_tokens: int
    stop: str | Sequence[str]
    ignore_eos: bool
    temperature: float
    top_k: int
    top_p: float
    typical_p: float
    min_p: float
    mirostat: Mapping[Literal["tau", "rate"], float]
    temperature_last: bool
    presence_penalty: float
    frequency_penalty: float
    penalty_decay: float
    logit_bias: Mapping[int, float]
    seed: int | None
    log_probs: int | None
    schema: str | Mapping[str, Any] | type
    regex: str
    grammar: str
    state: State | None
    keep_state: bool
    use_cache: bool


class ChatOptions(Options, total=False):
    reasoning: bool
    continue_final_message: bool


class Message(TypedDict):
    role: str
    content: str


def native_options(options: Mapping[str, Any], allowed: type) -> dict[str, Any]:
    for name in options.keys() - {*allowed.__annotations__, *_native.SAMPLING_OPTIONS}:
        raise TypeError(f"unexpected keyword argument {name!r}")
    native = dict(options)
    if isinstance(native.get("stop"), str):
        native["stop"] = [native["stop"]]
    if native.get("state") is not None:
        native["state"] = native_state(native["state"])
    schema = native.get("schema")
    if isinstance(schema, type):
        if not hasattr(schema, "model_json_schema"):
            raise TypeError(f"a class that is a schema must be a Pydantic model, unlike {schema}")
        schema = schema.model_json_schema()
    if schema is not None and not isinstance(schema, str):
        native["schema"] = json.dumps(schema)
    return native


def native_messages(messages: str | Sequence[Message]) -> list[tuple[str, str]]:
    if isinstance(messages, str):
        return [("user", messages)]
    for message in messages:
        if not isinstance(message, Mapping) or not {"role", "content"} <= message.keys():
            raise TypeError(
                f"a message is a dict with a role and a content, unlike {message!r:.80}"
            )
    return [(message["role"], message["content"]) for message in messages]
