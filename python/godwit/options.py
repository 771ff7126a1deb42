"""The keyword arguments of Model and its methods."""

import itertools
import json
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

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
    speculate: Literal["auto", "off"]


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
    draft: Path
    reranker: Path
    system_name: str
    user_name: str
    assistant_name: str
    hooks: Sequence[Hook]


class Options(TypedDict, total=False):
    """docs/python.md describes each."""

    max_tokens: int
    min_tokens: int
    stop: str | Sequence[str]
    stop_token_ids: Sequence[int]
    include_stop_str_in_output: bool
    ignore_eos: bool
    temperature: float
    top_k: int
    top_p: float
    typical_p: float
    min_p: float
    mirostat: Mapping[Literal["tau", "rate"], float]
    temperature_last: bool
    repetition_penalty: float
    repetition_window: int
    presence_penalty: float
    frequency_penalty: float
    penalty_decay: float
    logit_bias: Mapping[int, float]
    seed: int | None
    log_probs: int | None
    schema: str | Mapping[str, Any] | type
    regex: str
    grammar: str
    prediction: str
    state: State | None
    keep_state: bool
    use_cache: bool


class ChatOptions(Options, total=False):
    reasoning: bool
    continue_final_message: bool
    tools: Sequence[Mapping[str, Any]]
    tool_choice: Literal["auto", "none", "required"]
    allowed_tools: Sequence[str]
    parallel_tool_calls: bool


class ToolCall(TypedDict):
    name: str
    arguments: dict[str, Any]


class Message(TypedDict):
    role: str
    content: str
    tool_calls: NotRequired[Sequence[ToolCall]]


def schema_text(schema: Any) -> str:
    if isinstance(schema, type):
        if not hasattr(schema, "model_json_schema"):
            raise TypeError(f"a class that is a schema must be a Pydantic model, unlike {schema}")
        schema = schema.model_json_schema()
    return schema if isinstance(schema, str) else json.dumps(schema)


def function_in(item: Any, what: str) -> Mapping[str, Any]:
    """OpenAI's form has it in a member."""
    function = item.get("function", item) if isinstance(item, Mapping) else None
    if not isinstance(function, Mapping) or "name" not in function:
        raise TypeError(f"{what} is a dict with a name, unlike {item!r:.80}")
    return function


def native_tool(tool: Any) -> tuple[str, str, str, bool]:
    function = function_in(tool, "a tool")
    parameters = schema_text(function.get("parameters") or {"properties": {}})
    return (
        function["name"],
        function.get("description") or "",
        parameters,
        bool(function.get("strict")),
    )


def native_options(options: Mapping[str, Any], allowed: type) -> dict[str, Any]:
    for name in options.keys() - {*allowed.__annotations__, *_native.SAMPLING_OPTIONS}:
        raise TypeError(f"unexpected keyword argument {name!r}")
    native = dict(options)
    if isinstance(native.get("stop"), str):
        native["stop"] = [native["stop"]]
    if native.get("state") is not None:
        native["state"] = native_state(native["state"])
    if native.get("schema") is not None:
        native["schema"] = schema_text(native["schema"])
    if native.get("tools") is not None:
        native["tools"] = [native_tool(tool) for tool in native["tools"]]
    return native


def native_call(call: Any) -> tuple[str, str]:
    function = function_in(call, "a tool call")
    arguments = function.get("arguments") or {}
    return function["name"], arguments if isinstance(arguments, str) else json.dumps(arguments)


def in_order_of_calls(messages: Sequence[Any]) -> list[Any]:
    """A prompt has no ids, so only its position tells which call a result answers."""
    ordered: list[Any] = []
    places: dict[Any, int] = {}
    for is_result, group in itertools.groupby(messages, lambda one: one["role"] == "tool"):
        run = list(group)
        if not is_result:
            ids = [call.get("id") for one in run for call in one.get("tool_calls") or ()]
            places = {name: place for place, name in enumerate(ids) if name}
        elif all(one.get("tool_call_id") in places for one in run):
            run.sort(key=lambda one: places[one["tool_call_id"]])
        ordered += run
    return ordered


def native_messages(messages: str | Sequence[Message]) -> list[tuple[str, str, list[Any]]]:
    if isinstance(messages, str):
        return [("user", messages, [])]
    for message in messages:
        is_whole = isinstance(message, Mapping) and message.keys() & {"content", "tool_calls"}
        if not is_whole or "role" not in message:
            raise TypeError(
                f"a message is a dict with a role and a content, unlike {message!r:.80}"
            )
        for call in message.get("tool_calls") or ():
            function_in(call, "a tool call")
    native = []
    for message in in_order_of_calls(messages):
        calls = [native_call(call) for call in message.get("tool_calls") or ()]
        content = message.get("content")
        native.append((message["role"], "" if calls and content is None else content, calls))
    return native
