"""The exceptions that carry the library's messages.

PyTorch raises RuntimeError for most mistakes, and NumPy raises ValueError or TypeError, so each of these is both.
"""

import errno
import os
import re
from typing import Any

from . import _C


class Error(RuntimeError):
    """A failure in the library."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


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


# What Python calls the things that C's messages name. Any other function goes by its name without "ty_".
_NAMES = {
    "NULL": "None",
    "TY_ALL": "None",
    "TY_PAD_CONSTANT": 'the mode "constant"',
    "TY_BACKEND_CPU": '"cpu"',
    "_LLVM": '"llvm"',
    "_CUDA": '"cuda"',
    "ty_call": "a compiled function",
    "ty_cast": ".to(dtype)",
    "ty_copy_": ".copy_",
    "ty_detach": ".detach()",
    "ty_extent": ".shape",
    "ty_from_data": "tarry.tensor",
    "ty_function_load": "tarry.load_function",
    "ty_gradients": "autograd.grad",
    "ty_growable": "tarry.Growable",
    "ty_module_load": "tarry.io.load_model",
    "ty_parameter": ".requires_grad_()",
    "ty_read": ".cpu()",
    "ty_set_data": "an assignment to .data",
    "ty_set_grad_enabled(false)": "tarry.no_grad()",
    "ty_size": ".size(dim)",
    "ty_sym_check_le": "tarry.sym_constrain_range",
    "ty_sym_value": "int()",
    "ty_to_backend": ".to(device) or .to_backend(name)",
    "bf16": "bfloat16",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}
# A message starts with the name of the C function that failed.
_CALLERS = {
    "call|function_(trace|dynamic)": "compile",
    "cast|to_backend": "to",
    "bitcast": "view",
    "sym_arange": "arange",
    "sym_check_le": "sym_constrain_range",
    r"sym_\w+": "size",
    "backward_with": "backward",
    "gradients(_with)?": "autograd.grad",
    "parameter": "Parameter",
    "set_data": "data",
    "set_grad": "grad",
    "read": "tolist or numpy",
    "wrap_data": "from_numpy",
    "optimizer_step(_keeping_grad)?": "step",
    "optimizer_set": "param_groups",
    "(sgd|adam)_add_group": "add_param_group",
    "sgd_new": "SGD",
    "adam_new": "Adam",
    "adamw_new": "AdamW",
    "linear_new": "Linear",
    "embedding_new": "Embedding",
    r"conv(\dd)_new": r"Conv\1",
    "layer_norm_new": "LayerNorm",
    "rms_norm_new": "RMSNorm",
    "group_norm_new": "GroupNorm",
    "batch_norm_new": "BatchNorm",
    "(safetensors|npy)_save": "save",
    "safetensors_(open|tensor)|npy_load": "load",
    "module_(save|load)": r"\1_model",
    "(checkpoint|function)_(save|load|export)": r"\2_\1",
}
# A word that is neither quoted nor part of a path, either of which would be the user's.
_WORD = re.compile(r"""(?<![\w/.'"-])\w+(\(false\))?(?![\w/'"-]|\.\w)""")


def in_python_terms(message: str) -> str:
    caller, colon, rest = message.partition(": ")
    if not colon or not caller.isidentifier():
        caller, colon, rest = "", "", message
    matches = (match.expand(name) for names, name in _CALLERS.items() if (match := re.fullmatch(names, caller)))

    def translated(word: re.Match[str]) -> str:
        bare = word[0].removeprefix("ty_")
        return _NAMES.get(word[0], bare if hasattr(_C, bare) else word[0])

    return next(matches, caller) + colon + _WORD.sub(translated, rest)


def from_status(status: int, message: str) -> Exception:
    message = in_python_terms(message)
    if status != _C.ERROR_IO:
        return _CLASSES.get(status, Error)(message)
    # The message ends in the system's reason, whose number picks a subclass such as FileNotFoundError.
    numbers = [number for number in errno.errorcode if message.endswith(os.strerror(number))]
    return OSError(numbers[0], message) if numbers else OSError(message)
