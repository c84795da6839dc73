"""Tarry, a lazy tensor compiler. `import tarry` reads like `import torch`."""

from . import _C, _compile, _exchange, autograd, cuda, errors, io, nn, optim
from ._base import Size
from ._C import (
    empty_cache,
    get_cuda_device,
    is_grad_enabled,
    is_tracing,
    reset_peak,
    set_cuda_device,
    set_debug,
    set_eager,
    set_fuse,
    set_memory_limit,
    set_tf32,
)
from ._compile import Compiled, compile
from ._creation import (
    arange,
    as_tensor,
    eye,
    full,
    full_like,
    linspace,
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
    zeros,
    zeros_like,
)
from ._dtype import dtype
from ._exchange import from_dlpack, from_numpy
from ._functions import *
from ._growable import Growable
from ._random import Generator, default_generator
from ._settings import device, get_backend, is_available, set_backend, set_cache_dir, stats
from ._tensor import Tensor
from .autograd import enable_grad, no_grad, set_grad_enabled
from .errors import Error
from .io import load, save

_C.configure(Tensor, tuple(dtype), errors.from_status, _exchange.coerce, _compile.trace)

__version__ = _C.version()

empty, empty_like = zeros, zeros_like
inference_mode = no_grad
set_num_threads, get_num_threads = _C.set_threads, _C.get_threads
manual_seed, initial_seed = default_generator.manual_seed, default_generator.initial_seed
get_rng_state, set_rng_state = default_generator.get_state, default_generator.set_state

inf, nan, pi, e = float("inf"), float("nan"), 3.141592653589793, 2.718281828459045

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
