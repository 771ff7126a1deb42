"""Godwit runs RWKV language models on CPUs and GPUs.

>>> import godwit
>>> model = godwit.Model("demo")
>>> model.generate("A computer is", temperature=0, stop=".").text
' a machine for performing calculations automatically'
"""

from . import _native
from .errors import (
    BadFormatError,
    BusyError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    NumericError,
    OutOfMemoryError,
    TransferError,
    UnsupportedError,
)
from .hooks import Buffer, Hook, HookSite
from .model import Model, devices
from .options import ChatOptions, Message, ModelOptions, Options, ToolCall
from .results import Completion, Info, Piece, Usage
from .state import Session, State
from .stream import Stream

__version__: str = _native.version

__all__ = [
    "BadFormatError",
    "Buffer",
    "BusyError",
    "ChatOptions",
    "Completion",
    "Error",
    "Hook",
    "HookSite",
    "Info",
    "InvalidArgumentError",
    "Message",
    "Model",
    "ModelOptions",
    "NotFoundError",
    "NumericError",
    "Options",
    "OutOfMemoryError",
    "Piece",
    "Session",
    "State",
    "Stream",
    "ToolCall",
    "TransferError",
    "UnsupportedError",
    "Usage",
    "devices",
]
