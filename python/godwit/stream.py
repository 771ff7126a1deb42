"""Requests in progress."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._waiting import PATIENCE, WAKER
from .errors import BusyError, Error
from .results import Completion, Piece, Usage
from .state import State


class Stream:
    """An answer's pieces, for `for` or `async for`. The request pauses while nobody reads, and is
    cancelled by dropping this, leaving its `with`, Ctrl-C, or cancelling the task that waits."""

    def __init__(
        self, model: _native.Model, engine: _native.Engine, request: dict[str, Any], owner: object
    ) -> None:
        self._generation = engine.submit(request)
        self._model = model
        self._owner = owner  # Its end would cancel the request.
        self._scored = request.get("log_probs") is not None
        self._bell = _native.Bell()
        self._pieces: list[Piece] = []
        self._calls: list[list[str]] = []  # Each has its name, and the parts of its arguments.
        self._last_call_is_whole = False
        self._state: State | None = None
        self._embedding: NDArray[np.float32] | None = None
        self._relevance: float | None = None
        self._end: Completion | Error | None = None

    def cancel(self) -> None:
        """From any thread. Work stops within a step, and the pieces so far stay readable."""
        self._generation.cancel()

    def result(self) -> Completion:
        """Waits for the whole answer, with the pieces that have been read already."""
        while not isinstance(self._end, Completion):
            next(self, None)
        return self._end

    async def aresult(self) -> Completion:
        while not isinstance(self._end, Completion):
            await anext(self, None)
        return self._end

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Piece:
        try:
            while (piece := self._poll()) is None and self._end is None:
                self._generation.when_ready(self._bell, 0)
                self._bell.wait(PATIENCE)
        except BaseException:
            self.cancel()
            raise
        if piece is None:
            raise StopIteration
        return piece

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Piece:
        try:
            while (piece := self._poll()) is None and self._end is None:
                await WAKER.wait(self._generation)
        except BaseException:
            self.cancel()
            raise
        if piece is None:
            raise StopAsyncIteration
        return piece

    def _poll(self) -> Piece | None:
        """Takes the events that are there, up to the next piece."""
        if isinstance(self._end, Error):
            raise self._end
        try:
            while event := self._generation.poll():
                match event:
                    case ("piece", text, reasoning, token, log_prob, alternatives, name, part):
                        if name:
                            self._calls.append([name])
                        if part:
                            self._calls[-1].append(part)
                        log_prob = log_prob if self._scored else None
                        self._pieces.append(Piece(text, reasoning, token, log_prob, alternatives))
                        return self._pieces[-1]
                    case ("ended", state, embedding, called_tool, relevance):
                        self._last_call_is_whole = called_tool
                        self._state = State(self._model, state) if state else None
                        self._embedding = embedding
                        self._relevance = relevance
                    case ("outcome", reason, seed, *counts):
                        self._end = self._join(reason, seed, Usage(*counts))
        except Error as error:
            self._end = error
            raise
        return None

    def _join(self, reason: Any, seed: int, usage: Usage) -> Completion:
        pieces = self._pieces
        log_probs = [piece.log_prob for piece in pieces if piece.log_prob is not None]
        calls = self._calls if self._last_call_is_whole else self._calls[:-1]
        return Completion(
            text="".join(piece.text for piece in pieces),
            reasoning="".join(piece.reasoning for piece in pieces),
            tokens=[piece.token for piece in pieces if piece.token is not None],
            log_probs=log_probs if self._scored else None,
            finish_reason=reason,
            usage=usage,
            seed=seed,
            state=self._state,
            tool_calls=[
                {"name": name, "arguments": json.loads("".join(parts))} for name, *parts in calls
            ],
        )


def run_all(
    start: Callable[[dict[str, Any]], Stream], requests: Sequence[dict[str, Any]], window: int
) -> list[Stream]:
    """Runs them to their ends, `window` at a time. If one fails, the others are cancelled."""
    bell = _native.Bell()
    streams: list[Stream] = []
    running: set[int] = set()
    try:
        while running or len(streams) < len(requests):
            while len(running) < window and len(streams) < len(requests):
                try:
                    streams.append(start(requests[len(streams)]))
                except BusyError:
                    if not running:
                        raise
                    break
                running.add(len(streams) - 1)
                streams[-1]._generation.when_ready(bell, len(streams) - 1)
            for number in bell.wait(PATIENCE):
                stream = streams[number]
                while stream._poll():
                    pass
                if stream._end is None:
                    stream._generation.when_ready(bell, number)
                else:
                    running.remove(number)
    finally:
        for stream in streams:
            stream.cancel()
    return streams
