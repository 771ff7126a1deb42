"""States, and reading one sequence step by step."""

import operator
import threading
from collections.abc import Iterable
from os import PathLike
from typing import Self, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from . import _native
from .errors import InvalidArgumentError


class State:
    """All that a model remembers of a sequence. It never changes, so any number of requests and
    sessions can fork from one."""

    def __init__(self, model: _native.Model, state: _native.State) -> None:
        self._model = model
        self._state = state

    @property
    def values(self) -> NDArray[np.float32]:
        """A read-only view, layer by layer."""
        return self._state.values()

    @property
    def tokens(self) -> list[int]:
        """The tokens of the request that produced this state."""
        return self._state.tokens()

    @property
    def note(self) -> str:
        return self._state.note()

    def save(self, file: str | PathLike[str], note: str = "") -> None:
        """The file is written atomically. Model.load_state reads it."""
        self._model.save_state(self._state, file, note)


def native_state(state: object) -> _native.State:
    if not isinstance(state, State):
        raise TypeError(
            f"expected a State, as from load_state or make_state, but got {state!r:.80}"
        )
    return state._state


def token_ids(tokens: Iterable[SupportsIndex]) -> list[int]:
    ids = [operator.index(token) for token in tokens]
    if ids and not -(2**31) <= min(ids) <= max(ids) < 2**31:
        raise InvalidArgumentError(f"token id {max(ids, key=abs)} is out of range")
    return ids


class Session:
    """One sequence. It runs its own steps, and is batched with nothing."""

    # Ctrl-C is heard between chunks.
    _CHUNK_ON_CPU = 64
    _CHUNK_ON_GPU = 1024

    def __init__(self, model: _native.Model, state: State | None = None) -> None:
        self._model = model
        self._session = _native.Session(model)
        self._lock = threading.Lock()
        info = model.info()
        self._vocabulary = info["vocabulary"]
        self._chunk = self._CHUNK_ON_CPU if info["device"] == "cpu" else self._CHUNK_ON_GPU
        if state is not None:
            self.state = state

    def feed(
        self, tokens: str | Iterable[SupportsIndex], *, every_token: bool = False
    ) -> NDArray[np.float32]:
        """Reads text or tokens, and gives the logits of the next: [vocabulary], or with
        `every_token`, [tokens, vocabulary]. After Ctrl-C it has read only some of them."""
        ids = (
            self._model.tokenize(tokens.encode()) if isinstance(tokens, str) else token_ids(tokens)
        )
        if not ids:
            raise InvalidArgumentError("there is nothing to feed. Give at least one token.")
        for token in min(ids), max(ids):  # So that none is read if one is wrong.
            if not 0 <= token < self._vocabulary:
                raise InvalidArgumentError(
                    f"token id {token} is out of range: the model has the ids 0 to "
                    f"{self._vocabulary - 1}"
                )
        logits = np.empty((len(ids) if every_token else 1, self._vocabulary), np.float32)
        with self._lock:
            for first in range(0, len(ids), self._chunk):
                rows = self._session.feed(ids[first : first + self._chunk], every_token)
                logits[first if every_token else 0 :][: len(rows)] = rows
        return logits if every_token else logits[0]

    @property
    def state(self) -> State:
        with self._lock:
            return State(self._model, self._session.state())

    @state.setter
    def state(self, state: State) -> None:
        with self._lock:
            self._session.set_state(native_state(state))

    def fork(self) -> Self:
        """A new session that continues from this state."""
        return type(self)(self._model, self.state)

    def reset(self) -> None:
        """Returns to the model's initial state."""
        with self._lock:
            self._session.reset()
