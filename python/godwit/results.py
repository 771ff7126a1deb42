"""What a model gives back."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from .options import Message, ToolCall
from .state import State


@dataclass(frozen=True)
class Info:
    name: str
    device: str
    version: int
    """Of RWKV."""
    vocabulary: int
    layers: int
    width: int
    head_size: int
    embedder: bool = False
    """Whether it gives trained embeddings, and no text."""


@dataclass(frozen=True)
class Piece:
    """What one token adds. Its texts are empty while part of a character or a stop is held back."""

    text: str
    reasoning: str
    token: int | None
    """None in a final piece that only flushes held-back text."""
    log_prob: float | None
    alternatives: dict[int, float]
    """The likeliest tokens, as many as `log_probs` asked for."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int
    accepted_prediction_tokens: int = 0
    rejected_prediction_tokens: int = 0
    # These depend on timing, so equal answers may differ in them.
    proposed_tokens: int = field(default=0, compare=False)
    """The guesses of speculative decoding that were verified."""
    accepted_tokens: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Completion:
    text: str
    reasoning: str
    tokens: list[int]
    """Every sampled token, including those of a stop string and the end-of-text token."""
    log_probs: list[float] | None
    finish_reason: Literal["stop", "length", "cancelled"]
    usage: Usage
    seed: int
    state: State | None
    """With `keep_state`, the state after the prompt and the answer."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    """The calls that were written to their end."""

    def __str__(self) -> str:
        return self.text

    @property
    def message(self) -> Message:
        """The answer as a message, to append to a chat."""
        message: Message = {"role": "assistant", "content": self.text}
        if self.tool_calls:
            message["tool_calls"] = self.tool_calls
        return message

    def json(self) -> Any:
        return json.loads(self.text)
