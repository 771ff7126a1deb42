"""Reading and changing the forward pass. docs/hooks.md lists the points and their buffers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._native import Buffer
from .errors import InvalidArgumentError

__all__ = ["Buffer", "Hook", "HookSite"]


def _operand(value: Buffer | ArrayLike) -> Buffer | NDArray[np.float32]:
    return value if isinstance(value, Buffer) else np.asarray(value, np.float32, order="C")


class HookSite:
    """Records operations as the model loads. They run in every step."""

    def __init__(self, site: _native.HookSite) -> None:
        self._site = site
        self.layer = site.layer()
        """-1 at the input, and the number of layers at the output."""
        self.buffer_names = site.buffer_names()

    def buffer(self, name: str) -> Buffer:
        return self._site.buffer(name)

    def scratch(self, name: str, like: Buffer, width: int) -> Buffer:
        """A buffer of the hooks' own, with the rows of `like`. It starts each step as zeros."""
        return self._site.scratch(name, like, width)

    def read_state(self, part: str) -> Buffer:
        """A copy of a part of this layer's state, with a row for each sequence in the step."""
        return self._site.read_state(part)

    def write_state(self, part: str, source: Buffer) -> None:
        self._site.write_state(part, source)

    def multiply_add(
        self, out: Buffer, a: Buffer | ArrayLike, b: Buffer | ArrayLike, c: Buffer | ArrayLike
    ) -> None:
        """out = a * b + c, on the device. Each is a buffer, a vector or a number."""
        self._site.multiply_add(out, _operand(a), _operand(b), _operand(c))

    def project(self, out: Buffer, matrix: ArrayLike, source: Buffer) -> None:
        """out = matrix @ source for each row, on the device."""
        values = np.asarray(matrix, np.float32, order="C")
        if values.shape != (out.width, source.width):
            raise InvalidArgumentError(
                f"the matrix must have the shape {out.width, source.width}, but has {values.shape}"
            )
        self._site.project(out, values, source)

    def on_host(self, function: Callable[..., object], *buffers: Buffer) -> None:
        """Calls the function with a [rows, width] array for each buffer, and takes back what it
        leaves in them. The device waits meanwhile. It must not call the model."""
        self._site.on_host(buffers, function)


@dataclass(frozen=True)
class Hook:
    """`build` runs as the model loads: for `layer`, or once for each."""

    point: str
    build: Callable[[HookSite], object]
    layer: int | None = None

    def _build(self, site: _native.HookSite) -> None:
        self.build(HookSite(site))
