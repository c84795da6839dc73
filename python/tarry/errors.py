"""The exceptions that carry the library's messages.

PyTorch raises RuntimeError for most mistakes, and NumPy raises ValueError or TypeError, so each of these is both.
"""

import errno
import os

from . import _C


class Error(RuntimeError):
    """A failure in the library."""


class ArgumentError(Error, ValueError):
    """A value or an option that makes no sense."""


class ShapeError(Error, ValueError):
    """Shapes that do not fit together."""


class DTypeError(Error, TypeError):
    """A dtype that the op does not take."""


class OutOfRangeError(Error, IndexError):
    """An index or an axis out of range."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation that failed, or that would pass the memory limit."""


class GradientError(Error):
    """A gradient that no differentiable path gives."""


class FormatError(Error, ValueError):
    """A file that is not what it should be."""


class CancelledError(Error):
    """An evaluation that tarry.cancel stopped."""


class InternalError(Error):
    """A bug in Tarry."""


_CLASSES = {
    _C.ERROR_ARGUMENT: ArgumentError,
    _C.ERROR_SHAPE: ShapeError,
    _C.ERROR_DTYPE: DTypeError,
    _C.ERROR_INDEX: OutOfRangeError,
    _C.ERROR_MEMORY: OutOfMemoryError,
    _C.ERROR_GRADIENT: GradientError,
    _C.ERROR_FORMAT: FormatError,
    _C.ERROR_CANCELLED: CancelledError,
    _C.ERROR_INTERNAL: InternalError,
}


def from_status(status: int, message: str) -> Exception:
    if status != _C.ERROR_IO:
        return _CLASSES.get(status, Error)(message)
    # The message ends in the system's reason, whose number picks a subclass such as FileNotFoundError.
    numbers = [number for number in errno.errorcode if message.endswith(os.strerror(number))]
    return OSError(numbers[0], message) if numbers else OSError(message)
