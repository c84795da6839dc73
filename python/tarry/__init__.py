"""Tarry, a lazy tensor compiler. `import tarry` reads like `import torch`."""

from importlib import import_module as _import_module
from math import e, inf, nan, pi
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _C, _creation, _exchange, _variant, amp, autograd, backends, cuda, errors
from ._base import Size
from ._C import (
    cache_dir_clear,
    cache_dir_usage,
    cancel,
    cancel_clear,
    empty_cache,
    get_cuda_device,
    get_kept_limit,
    is_cancelled,
    is_grad_enabled,
    is_tracing,
    reset_peak,
    set_cuda_device,
    set_debug,
    set_eager,
    set_fuse,
    set_kept_limit,
    set_memory_limit,
    set_tf32,
    set_tune,
    set_winograd,
    synchronize,
)
from ._compile import Compiled, compile
from ._control import cond, scan, while_loop
from ._creation import (
    arange,
    as_tensor,
    eye,
    full,
    full_like,
    linspace,
    logspace,
    normal,
    ones,
    ones_like,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
    tensor,
    tril_indices,
    triu_indices,
    zeros,
    zeros_like,
)
from ._dtype import dtype, finfo, iinfo, layout, memory_format
from ._exchange import from_dlpack, from_numpy
from ._functions import *
from ._growable import Growable
from ._random import Generator, default_generator
from ._settings import (
    backend_describe,
    device,
    get_backend,
    get_cache_dir,
    is_available,
    set_backend,
    set_cache_dir,
    set_float32_matmul_precision,
    stats,
)
from ._signal import blackman_window, hamming_window, hann_window, stft
from ._symbolic import SymInt, sym_constrain_range, sym_max, sym_min
from ._tensor import Tensor
from .amp import autocast, get_autocast_dtype, is_autocast_enabled
from .autograd import enable_grad, no_grad, set_grad_enabled
from .errors import Error

# These are imported at their first use, which halves the time of `import tarry`.
_SUBMODULES = {"distributed", "fft", "func", "gguf", "io", "linalg", "nn", "onnx", "optim", "quantization", "testing"}
_SUBMODULES |= {"text", "utils"}
_HOMES = {"load": "io", "save": "io"}
_HOMES |= dict.fromkeys(("backend_limits", "label", "profile"), "_profile")
_HOMES |= dict.fromkeys(("LoadedFunction", "export_function", "from_torch", "load_function", "save_function"), "_saved")

if _TYPE_CHECKING:
    from . import distributed, fft, func, gguf, io, linalg, nn, onnx, optim, quantization, testing, text, utils
    from ._profile import backend_limits, label, profile
    from ._saved import LoadedFunction, export_function, from_torch, load_function, save_function
    from .io import load, save
else:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _import_module(f".{name}", __name__)
        if name in _HOMES:
            return getattr(_import_module(f".{_HOMES[name]}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_SUBMODULES, *_HOMES})


_C.configure(Tensor, SymInt, tuple(dtype), errors.from_status, _exchange.coerce, _variant.trace)

__version__ = _C.version()

empty, empty_like = zeros, zeros_like
inference_mode = no_grad
set_num_threads, get_num_threads = _C.set_threads, _C.get_threads
manual_seed, initial_seed = default_generator.manual_seed, default_generator.initial_seed
get_rng_state, set_rng_state = default_generator.get_state, default_generator.set_state

bool = dtype.bool
int8 = dtype.int8
int16 = short = dtype.int16
int32 = int = dtype.int32
int64 = long = dtype.int64
uint8 = dtype.uint8
uint16 = dtype.uint16
uint32 = dtype.uint32
uint64 = dtype.uint64
float16 = half = dtype.float16
bfloat16 = dtype.bfloat16
float32 = float = dtype.float32
float64 = double = dtype.float64

contiguous_format, preserve_format, channels_last, channels_last_3d = memory_format
strided = layout.strided

BoolTensor, ByteTensor = _creation.TensorType(bool), _creation.TensorType(uint8)
IntTensor, LongTensor = _creation.TensorType(int32), _creation.TensorType(int64)
FloatTensor, DoubleTensor = _creation.TensorType(float32), _creation.TensorType(float64)
