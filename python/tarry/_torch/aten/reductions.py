"""Ops that combine elements along axes: reductions, scans, sorting and products of matrices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ... import _C
from ..._dtype import DType
from ..._tensor import Tensor
from .elementwise import is_one
from .table import TABLE, gradient_at, lowers, positions, same_names, wide

TABLE |= same_names("linear cummax cummin kthvalue trace")
TABLE |= {
    "amax": lambda x, axes, keepdim: _C.amax(x, axes or None, keepdim),
    "amin": lambda x, axes, keepdim: _C.amin(x, axes or None, keepdim),
    "max.default": lambda x: _C.amax(x, None, False),
    "min.default": lambda x: _C.amin(x, None, False),
    "max.dim": _C.max,
    "min.dim": _C.min,
    "argmax": lambda x, axis, keepdim: _C.argmax(x, axis, keepdim, DType.int64),
    "argmin": lambda x, axis, keepdim: _C.argmin(x, axis, keepdim, DType.int64),
    "any": lambda x, axes=None, keepdim=False: _C.any(x, axes, keepdim),
    "all": lambda x, axes=None, keepdim=False: _C.all(x, axes, keepdim),
    "_is_any_true": lambda x: _C.any(x, None, False),
    "_is_all_true": lambda x: _C.all(x, None, False),
    "logsumexp": lambda x, axes, keepdim: _C.logsumexp(x, axes or None, keepdim),
    "linalg_vector_norm": lambda x, p, axes, keepdim, dtype: _C.norm(x.to(dtype), p, axes or None, keepdim),
    "cumsum": lambda x, axis, dtype: _C.cumsum(x.to(dtype), axis),
    "cumprod": lambda x, axis, dtype: _C.cumprod(x.to(dtype), axis),
    "_softmax": lambda x, axis, widens: _C.softmax(wide(x) if widens else x, axis),
    "_log_softmax": lambda x, axis, widens: _C.log_softmax(wide(x) if widens else x, axis),
    "_softmax_backward_data": lambda g, y, axis, _: wide(y) * (wide(g) - _C.sum(wide(g) * wide(y), axis, True)),
    "_log_softmax_backward_data": lambda g, y, axis, _: wide(g) - wide(y).exp() * _C.sum(wide(g), axis, True),
    "sort.default": _C.sort,
    "sort.stable": lambda x, _, axis, descending: _C.sort(x, axis, descending),
    "topk": lambda x, k, axis, largest, _: _C.topk(x, k, axis, largest),
    "median.dim": _C.median,
    "median.default": lambda x: _C.median(x.flatten(), 0, False)[0],
    "bucketize": lambda x, boundaries, _, right: _C.bucketize(x, boundaries, right),
    "isin.Tensor_Tensor": lambda x, tests, _, invert: _C.isin(x, tests, invert),
    "_cdist_forward": lambda a, b, p, _: _C.cdist(a, b, p),
    "addbmm": lambda x, a, b, *factors: TABLE["addmm.default"](
        x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), *factors
    ),
    "_int_mm": lambda a, b: _C.matmul_integer(a, b, None, None),
    "tarry::linear": _C.linear,
    "tarry::sum_of_outer_products": lambda a, b: _C.matmul(a.flatten(0, -2).t(), b.flatten(0, -2)),
}
lowers("mm.default", "bmm.default", "mv", "dot", "matmul")(_C.matmul)


def reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For the overloads with axes and without. To PyTorch, no axes are all of them."""

    def lowering(x: Tensor, *rest: Any) -> Tensor:
        *how, dtype = rest
        axes, keepdim = how or (None, False)
        return function(x.to(dtype), None if axes == [] else axes, keepdim)

    return lowering


def spread(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axes, correction, keepdim: function(
        x, axes or None, 1 if correction is None else correction, keepdim
    )


def scaled_product(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def lowering(x: Tensor, a: Tensor, b: Tensor, *factors: Any) -> Tensor:
        factors = factors if a.is_floating_point() else tuple(map(math.trunc, factors))
        return function(x, a, b, *(None if is_one(each) else each for each in factors))

    return lowering


TABLE |= {name: reduction(getattr(_C, name)) for name in ("sum", "mean", "prod", "nansum")}
TABLE |= {f"{name}.correction": spread(getattr(_C, name)) for name in ("var", "std", "var_mean", "std_mean")}
TABLE |= {f"{name}.default": scaled_product(getattr(_C, name)) for name in ("addmm", "addmv", "baddbmm")}


@lowers("logcumsumexp")
def logcumsumexp(x: Tensor, axis: int) -> Tensor:
    """Each step doubles the number of earlier elements that a position has taken in. In f64, as PyTorch has it,
    since the gradient takes the exponential of its difference from x."""
    total, reach = x.double().movedim(axis, -1), 1
    while x.ndim and reach < x.size(axis):
        total = _C.logaddexp(total, _C.pad(total, (reach, -reach), _C.PAD_CONSTANT, -math.inf))
        reach *= 2
    return total.movedim(-1, axis)


def picked(ordered: Sequence[Tensor], axis: int, place: Tensor, keepdim: bool) -> list[Tensor]:
    return [each if keepdim else each.squeeze(axis) for each in (_C.gather(x, axis, place) for x in ordered)]


@lowers("nanmedian.dim")
def nanmedian(x: Tensor, axis: int, keepdim: bool) -> list[Tensor]:
    middle = (_C.sum(x == x, axis, True) - 1).clamp(0) // 2
    return picked(_C.sort(x, axis, False), axis, middle, keepdim)


@lowers("mode")
def mode(x: Tensor, axis: int, keepdim: bool) -> list[Tensor]:
    """The end of the first longest run of the sorted values."""
    ordered = _C.sort(x, axis, False)
    rows = ordered[0].movedim(axis, -1) if x.ndim else x.reshape(1)
    counts = _C.searchsorted(rows, rows, True) - _C.searchsorted(rows, rows, False)
    longest, first = _C.max(counts, -1, True)
    return picked(ordered, axis, (first + longest - 1).movedim(-1, axis) if x.ndim else first[0], keepdim)


@lowers("searchsorted")
def searchsorted(
    sequence: Tensor, values: Any, _: bool, right: bool, side: str | None, sorter: Tensor | None
) -> Tensor:
    sequence = sequence if sorter is None else _C.gather(sequence, -1, sorter)
    return _C.searchsorted(sequence, values, right or side == "right")


@lowers("histc")
def histc(x: Tensor, bins: int, low: Any, high: Any) -> Tensor:
    x = x.flatten()
    if low == high and x.numel():
        low, high = x.amin(), x.amax()
    is_point = _C.eq(low, high)
    low, high = _C.where(is_point, low - 1, low), _C.where(is_point, high + 1, high)
    places = ((x - low) * bins / (high - low)).long().clamp(0, bins - 1)
    return _C.index_add(_C.zeros(bins, DType.int64), 0, places, ((x >= low) & (x <= high)).long())


@lowers("_unique", "_unique2")
def unique(x: Tensor, _: bool, with_inverse: bool, with_counts: bool = False) -> tuple[Tensor, ...]:
    values, inverse, counts = _C.unique(x)
    nothing = _C.zeros(0, DType.int64)
    return values, inverse if with_inverse else nothing, counts if with_counts else nothing


@lowers("unique_dim")
def unique_dim(x: Tensor, axis: int, *_: bool) -> tuple[Tensor, ...]:
    """On the CPU, PyTorch gives the inverse and the counts whether or not they are asked for."""
    return _C.unique_dim(x, axis)


@lowers("_cdist_backward")
def cdist_backward(gradient: Tensor, a: Tensor, b: Tensor, p: float, _: Tensor) -> Tensor:
    batch = _C.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return gradient_at(a.expand(*batch, -1, -1), gradient.reshape(*batch, *gradient.shape[-2:]), _C.cdist, b, p)


@lowers("_pdist_forward")
def pdist(x: Tensor, p: float) -> Tensor:
    """Pair k is (i, j), where row i's pairs end at ends[i]."""
    count = x.size(0)
    pairs, ends = (
        _C.sym_arange(0, count * (count - 1) // 2, 1, DType.int64),
        _C.cumsum(count - 1 - positions(x, 0)[:, 0], 0),
    )
    first = _C.searchsorted(ends, pairs, True)
    second = pairs - ends[first] + count
    return _C.norm(x[first] - x[second], p, 1, False)


TABLE["nanmedian.default"] = lambda x: nanmedian(x.flatten(), 0, False)[0]
TABLE["_pdist_backward"] = lambda gradient, x, p, _: gradient_at(x, gradient, pdist, p)
