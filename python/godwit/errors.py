"""What Godwit raises. Each message gives the cause and a remedy."""


class Error(Exception):
    """The base class. It is raised itself when the device or a hook fails."""


class InvalidArgumentError(Error, ValueError):
    """A value is out of range, or does not fit the model."""


class NotFoundError(Error, LookupError):
    """A file, a model or a device does not exist."""


class BadFormatError(Error, ValueError):
    """A file is damaged, or is not what it was given as."""


class UnsupportedError(Error):
    """The input is well-formed, but Godwit does not run it."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device has too little memory."""


class TransferError(Error, OSError):
    """Reading, writing or downloading a file failed."""


class NumericError(Error, ArithmeticError):
    """The computation left the range of its number format."""


class BusyError(Error):
    """The queue is full. The same call may succeed later."""
