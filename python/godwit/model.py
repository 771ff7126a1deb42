"""A loaded model, and all that it can be asked."""

import asyncio
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self, SupportsIndex, TypeAlias, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from .errors import InvalidArgumentError
from .options import (
    ChatOptions,
    EngineOptions,
    Message,
    ModelOptions,
    Options,
    Path,
    native_messages,
    native_options,
)
from .results import Completion, Info
from .state import Session, State, token_ids
from .stream import Stream, run_all

Tokens: TypeAlias = Sequence[int] | NDArray[np.integer]
Prompt: TypeAlias = str | Tokens
Messages: TypeAlias = str | Sequence[Message]
Prompts: TypeAlias = list[str] | list[list[int]] | list[Prompt]
Chats: TypeAlias = list[str] | list[list[Message]] | list[Messages]

_HEADS = ("retrieval", "similarity", "classification")


def devices() -> dict[str, str]:
    """What can run a model here: the name of each value that `device` may have."""
    return dict(_native.devices())


class _Call:
    """One request, or a list of them."""

    def __init__(self, requests: list[dict[str, Any]], many: bool) -> None:
        self.requests = requests
        self.many = many

    @classmethod
    def of_prompts(cls, prompts: Any, options: Mapping[str, Any]) -> Self:
        if isinstance(prompts, bytes):
            raise TypeError("a prompt is a str or tokens. Pass bytes through tokenize().")
        if not isinstance(prompts, str):
            prompts = list(prompts)
        many = not isinstance(prompts, str) and all(
            isinstance(each, Iterable) for each in prompts[:1]
        )
        texts = prompts if many else [prompts]
        texts = [each if isinstance(each, str) else token_ids(each) for each in texts]
        return cls([{**options, "prompt": each} for each in texts], many)

    @classmethod
    def of_chats(cls, chats: Any, options: Mapping[str, Any]) -> Self:
        if isinstance(chats, Mapping):
            raise TypeError("a chat is a list of messages, not one message")
        if not isinstance(chats, str):
            chats = list(chats)
        many = not isinstance(chats, str) and not any(isinstance(x, Mapping) for x in chats[:1])
        messages = map(native_messages, chats if many else [chats])
        return cls([{**options, "messages": each} for each in messages], many)

    def only(self) -> dict[str, Any]:
        if self.many:
            raise TypeError("a stream has one prompt. Start one for each; they are batched.")
        return self.requests[0]

    def shaped(self, results: Any) -> Any:
        return results if self.many else results[0]


class Model:
    """`name` is a file, a folder, a short name such as "rwkv7-g1-0.4b", hf:OWNER/REPO[/FILE] or
    "demo". Threads and tasks may share it, and their requests are batched together."""

    def __init__(self, name: Path, **options: Unpack[ModelOptions]) -> None:
        rest: dict[str, Any] = dict(options)
        sizes = {key: rest.pop(key) for key in EngineOptions.__annotations__ if key in rest}
        self._loaded: _native.Model | None = _native.Model(name, rest)
        self._engine = _native.Engine(self._model, sizes)
        batch = self._engine.stats()["max_batch"]
        self._window = batch + min(batch, options.get("max_queue", batch))
        self.info = Info(**self._model.info())
        # Its threads must end before the interpreter does.
        self._close_engine = weakref.finalize(self, self._engine.close)

    def __repr__(self) -> str:
        return f"<godwit.Model {self.info.name} on {self.info.device}>"

    def close(self) -> None:
        """Cancels all requests. The weights are freed with the last session, state or stream."""
        self._close_engine()
        self._loaded = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stats(self) -> dict[str, int]:
        return self._engine.stats()

    def tokenize(self, text: str | bytes) -> list[int]:
        return self._model.tokenize(text.encode() if isinstance(text, str) else text)

    def detokenize(self, tokens: Iterable[SupportsIndex]) -> str:
        """Bytes that spell no character become U+FFFD."""
        return self._model.detokenize(token_ids(tokens)).decode(errors="replace")

    @overload
    def generate(self, prompt: Prompts, **options: Unpack[Options]) -> list[Completion]: ...
    @overload
    def generate(self, prompt: Prompt, **options: Unpack[Options]) -> Completion: ...
    def generate(self, prompt: Any, **options: Any) -> Any:
        """Continues text or tokens, or each of a list of them."""
        return self._run(_Call.of_prompts(prompt, native_options(options, Options)))

    @overload
    async def agenerate(self, prompt: Prompts, **options: Unpack[Options]) -> list[Completion]: ...
    @overload
    async def agenerate(self, prompt: Prompt, **options: Unpack[Options]) -> Completion: ...
    async def agenerate(self, prompt: Any, **options: Any) -> Any:
        return await self._arun(_Call.of_prompts(prompt, native_options(options, Options)))

    def generate_stream(self, prompt: Prompt, **options: Unpack[Options]) -> Stream:
        return self._start(_Call.of_prompts(prompt, native_options(options, Options)).only())

    @overload
    def chat(self, messages: Chats, **options: Unpack[ChatOptions]) -> list[Completion]: ...
    @overload
    def chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Completion: ...
    def chat(self, messages: Any, **options: Any) -> Any:
        """Replies to a conversation or to a user's text, or to each of a list of them."""
        return self._run(_Call.of_chats(messages, native_options(options, ChatOptions)))

    @overload
    async def achat(self, messages: Chats, **options: Unpack[ChatOptions]) -> list[Completion]: ...
    @overload
    async def achat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Completion: ...
    async def achat(self, messages: Any, **options: Any) -> Any:
        return await self._arun(_Call.of_chats(messages, native_options(options, ChatOptions)))

    def chat_stream(self, messages: Messages, **options: Unpack[ChatOptions]) -> Stream:
        return self._start(_Call.of_chats(messages, native_options(options, ChatOptions)).only())

    def embed(
        self,
        prompt: Prompt | Prompts,
        *,
        layer: int = -1,
        pooling: Literal["last", "mean"] = "last",
        head: Literal["retrieval", "similarity", "classification"] | None = None,
        instruction: str = "",
        normalize: bool = True,
        state: State | None = None,
    ) -> NDArray[np.float32]:
        """[width], or for a list, [prompts, width]. An embedder gives its trained vectors, and a
        language model its residual stream after a layer. `instruction` makes a prompt a query."""
        if pooling not in ("last", "mean"):
            raise InvalidArgumentError(f"pooling must be 'last' or 'mean', but is {pooling!r}")
        options = native_options({"state": state}, Options)
        options |= {"_embedding": (layer, pooling == "mean"), "instruction": instruction}
        if head is not None:
            if head not in _HEADS:
                raise InvalidArgumentError(f"head must be one of {_HEADS}, but is {head!r}")
            options["_head"] = _HEADS.index(head)
        call = _Call.of_prompts(prompt, options)
        vectors = np.empty((len(call.requests), self.info.width), np.float32)
        for row, stream in enumerate(run_all(self._start, call.requests, self._window)):
            if stream._embedding is None:
                raise InvalidArgumentError("the model has been closed")
            vectors[row] = stream._embedding
        if normalize:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
        return call.shaped(vectors)

    def rerank(self, query: str, documents: Iterable[str]) -> NDArray[np.float32]:
        """Each document's relevance to the query, from 0 to 1. The model needs a `reranker`."""
        if isinstance(documents, str):
            raise TypeError("documents is a list of texts, not one text")
        requests = [{"prompt": document, "query": query} for document in documents]
        scores = np.empty(len(requests), np.float32)
        for row, stream in enumerate(run_all(self._start, requests, self._window)):
            if stream._relevance is None:
                raise InvalidArgumentError("the model has been closed")
            scores[row] = stream._relevance
        return scores

    def logits(self, prompt: Prompt, *, state: State | None = None) -> NDArray[np.float32]:
        """[tokens, vocabulary]: each row predicts the token that follows its own."""
        return self.session(state).feed(prompt, every_token=True)

    def session(self, state: State | None = None) -> Session:
        return Session(self._model, state)

    def load_state(self, file: Path) -> State:
        """A saved state, or a tuned one. A state of another model is refused."""
        return State(self._model, self._model.load_state(file))

    def make_state(self, values: ArrayLike) -> State:
        """From values like those of State.values."""
        return State(self._model, self._model.make_state(np.asarray(values, np.float32, order="C")))

    @property
    def _model(self) -> _native.Model:
        if self._loaded is None:
            raise InvalidArgumentError("the model has been closed")
        return self._loaded

    def _start(self, request: dict[str, Any]) -> Stream:
        return Stream(self._model, self._engine, request, self)

    def _run(self, call: _Call) -> Any:
        streams = run_all(self._start, call.requests, self._window)
        return call.shaped([stream.result() for stream in streams])

    async def _arun(self, call: _Call) -> Any:
        room = asyncio.Semaphore(self._window)

        async def answer(request: dict[str, Any]) -> Completion:
            async with room:
                # A long prompt takes a while to tokenise, and a new grammar to compile.
                return await (await asyncio.to_thread(self._start, request)).aresult()

        tasks = [asyncio.ensure_future(answer(request)) for request in call.requests]
        try:
            return call.shaped(await asyncio.gather(*tasks))
        finally:
            for task in tasks:
                task.cancel()
