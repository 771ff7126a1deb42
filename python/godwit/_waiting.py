"""Waiting for a request's events, with the GIL released."""

import asyncio
import contextlib
import itertools
import threading

from . import _native

PATIENCE = 0.05
"""In seconds. Python handles Ctrl-C only between waits."""


def _settle(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


class CoroutineWaker:
    """Wakes coroutines, from one thread that lives while any of them waits."""

    def __init__(self) -> None:
        self._bell = _native.Bell()
        self._ids = itertools.count()
        self._lock = threading.Lock()
        self._waiting: dict[int, asyncio.Future[None]] = {}
        self._running = False

    async def wait(self, generation: _native.Generation) -> None:
        future = asyncio.get_running_loop().create_future()
        with self._lock:
            number = next(self._ids)
            self._waiting[number] = future
            generation.when_ready(self._bell, number)
            if not self._running:
                threading.Thread(target=self._deliver, name="godwit").start()
                self._running = True
        try:
            await future
        finally:
            self._waiting.pop(number, None)

    def _deliver(self) -> None:
        while True:
            rung = self._bell.wait(PATIENCE)
            ready: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
            with self._lock:
                if not self._waiting:
                    self._running = False
                    return
                for number in rung:
                    if future := self._waiting.pop(number, None):
                        ready.setdefault(future.get_loop(), []).append(future)
            for loop, futures in ready.items():
                with contextlib.suppress(RuntimeError):  # The loop has been closed.
                    loop.call_soon_threadsafe(_settle, futures)


WAKER = CoroutineWaker()
