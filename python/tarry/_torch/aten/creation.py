"""Ops that make tensors from numbers, or draw them at random."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ... import _C
from ..._dtype import DType
from ..._tensor import Tensor
from .special import i0
from .table import DRAWS, TABLE, filled, lowers, wide


@lowers("arange.start_step")
def arange(start: Any, end: Any, step: Any, dtype: DType) -> Any:
    if all(isinstance(number, int) for number in (start, end, step)):
        return _C.sym_arange(start, end, step, DType.int64)
    steps = _C.sym_arange(0, math.ceil((end - start) / step), 1, DType.float64)
    return steps * step + start if dtype.is_floating_point else steps * math.trunc(step) + math.trunc(start)


TABLE |= {
    "full": filled,
    "scalar_tensor": lambda value, dtype: filled((), value, dtype),
    "full_like": lambda x, value, dtype: filled(x.shape, value, dtype),
    "new_full": lambda _, shape, value, dtype: filled(shape, value, dtype),
    "fill": lambda x, value: filled(x.shape, value, x.dtype),
    "ones": _C.ones,
    "ones_like": lambda x, dtype: _C.ones(x.shape, dtype),
    "new_ones": lambda _, shape, dtype: _C.ones(shape, dtype),
    "arange.default": lambda end, dtype: arange(0, end, 1, dtype),
    "arange.start": lambda start, end, dtype: arange(start, end, 1, dtype),
    "prims::iota": lambda count, start, step, dtype: _C.sym_arange(0, count, 1, dtype) * step + start,
    "tril_indices": lambda rows, columns, offset, _: _C.tril_indices(rows, columns, offset),
    "triu_indices": lambda rows, columns, offset, _: _C.triu_indices(rows, columns, offset),
}
lowers("zeros", "empty", "_efficientzerotensor")(_C.zeros)
lowers("empty_strided", "empty_permuted")(lambda shape, _, dtype: _C.zeros(shape, dtype))
lowers("zeros_like", "empty_like")(lambda x, dtype: _C.zeros(x.shape, dtype))
lowers("new_zeros", "new_empty", "new_empty_strided")(lambda _, shape, *rest: _C.zeros(shape, rest[-1]))


def bartlett_window(length: int, periodic: bool, _: DType) -> Tensor:
    return 1 - from_the_middle(length, periodic).abs()


def kaiser_window(length: int, periodic: bool, beta: float, _: DType) -> Tensor:
    return i0(beta * (1 - from_the_middle(length, periodic).square()).sqrt()) / i0(filled((), beta, DType.float64))


def from_the_middle(length: int, periodic: bool) -> Tensor:
    """From -1 to 1, which a periodic window leaves out."""
    if length == 1:
        return _C.zeros(1, DType.float64)
    return _C.sym_arange(0, length, 1, DType.float64) * 2 / (length - 1 + periodic) - 1


def with_defaults(window: Callable[..., Tensor], *defaults: Any) -> Callable[..., Tensor]:
    """Each overload takes one more of the arguments between the length and the dtype."""
    return lambda length, *rest: window(length, *rest[:-1], *defaults[len(rest) - 1 :], rest[-1])


TABLE |= {
    "blackman_window": with_defaults(_C.blackman_window, True),
    "hamming_window": with_defaults(_C.hamming_window, True, 0.54, 0.46),
    "bartlett_window": with_defaults(bartlett_window, True),
    "kaiser_window": with_defaults(kaiser_window, True, 12.0),
}


def bernoulli(x: Tensor, p: Any = None, *, generator: Any) -> Tensor:
    chances = x if p is None else _C.expand(p, x.shape) if isinstance(p, Tensor) else filled(x.shape, p, DType.float32)
    return _C.bernoulli(chances, generator)


def normal(mean: Any, std: Any, *, generator: Any) -> Any:
    like = wide(_C.add(mean, std))
    return _C.normal(0, 1, like.shape, like.dtype, generator) * std + mean


def dropout(x: Tensor, p: float, training: bool | None, *, generator: Any) -> tuple[Tensor, Tensor]:
    if training is False:
        return x, _C.ones(x.shape, DType.bool)
    kept = _C.uniform(0, 1, x.shape, DType.float32, generator) >= p
    return _C.where(kept, wide(x) * (1 / (1 - p) if p < 1 else 0), 0), kept


RANDOM: dict[str, Any] = {
    "rand": lambda shape, dtype, generator: _C.uniform(0, 1, shape, dtype, generator),
    "randn": lambda shape, dtype, generator: _C.normal(0, 1, shape, dtype, generator),
    "rand_like": lambda x, dtype, generator: _C.uniform(0, 1, x.shape, dtype, generator),
    "randn_like": lambda x, dtype, generator: _C.normal(0, 1, x.shape, dtype, generator),
    "randint.default": lambda high, shape, dtype, generator: _C.randint(0, high, shape, dtype, generator),
    "randint.low": lambda low, high, shape, dtype, generator: _C.randint(low, high, shape, dtype, generator),
    "randint_like.default": lambda x, high, dtype, generator: _C.randint(0, high, x.shape, dtype, generator),
    "randint_like.low_dtype": lambda x, low, high, dtype, generator: _C.randint(low, high, x.shape, dtype, generator),
    "randperm": lambda count, dtype, generator: _C.randperm(count, dtype, generator),
    "uniform": lambda x, low, high, generator: _C.uniform(low, high, x.shape, x.dtype, generator),
    "normal_functional": lambda x, mean, std, generator: _C.normal(mean, std, x.shape, x.dtype, generator),
    "normal.float_float": lambda mean, std, shape, dtype, generator: _C.normal(mean, std, shape, dtype, generator),
    "multinomial": lambda weights, count, again, generator: _C.multinomial(weights, count, again, generator),
    "normal": normal,
    "bernoulli": bernoulli,
    "native_dropout": dropout,
}
TABLE |= RANDOM
DRAWS.update(RANDOM.values())
TABLE["native_dropout_backward"] = lambda gradient, kept, scale: _C.where(kept, wide(gradient) * scale, 0)
