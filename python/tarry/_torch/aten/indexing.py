"""Ops that read and write by position or by mask, and embeddings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ... import _C
from ..._dtype import DType
from ..._indexing import SCATTER_REDUCTIONS
from ..._tensor import Tensor
from .table import TABLE, lowers, positions, pull_back, require, same_names, wide

BAG_SUM, BAG_MEAN, BAG_MAX = range(3)
OLD_REDUCTIONS = {"add": "sum", "multiply": "prod"}

TABLE |= same_names("take index_select index_copy index_fill masked_scatter masked_select nonzero")
TABLE |= {
    "gather": lambda x, axis, index, _: (
        _C.zeros(index.shape, x.dtype) if is_empty(index) else _C.gather(x, axis, index)
    ),
    "scatter_add": lambda x, axis, index, source: x if is_empty(index) else _C.scatter_add(x, axis, index, source),
    "index_add": lambda x, axis, index, source, alpha: x.index_add(axis, index, source, alpha=alpha),
}


def is_empty(index: Tensor) -> bool:
    """PyTorch takes such an index whatever its rank."""
    return any(type(extent) is int and extent == 0 for extent in index.shape)


def subscript(indices: Sequence[Tensor | None]) -> list[Any]:
    return [slice(None) if each is None else each.bool() if each.dtype is DType.uint8 else each for each in indices]


@lowers("index.Tensor", "_unsafe_index")
def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return _C.index(x, subscript(indices))


@lowers("index_put", "_unsafe_index_put")
def index_put(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool) -> Tensor:
    result = x.clone()
    _C.index_put_(result, subscript(indices), values, accumulate)
    return result


@lowers("scatter_reduce")
def scatter_reduce(x: Tensor, axis: int, index: Tensor, source: Any, reduction: str, include_self: bool) -> Tensor:
    return _C.scatter_reduce(x, axis, index, source, SCATTER_REDUCTIONS[reduction], include_self)


@lowers("scatter")
def scatter(x: Tensor, axis: int, index: Tensor, source: Any, reduction: str | None = None) -> Tensor:
    if reduction is None:
        return _C.scatter(x, axis, index, source)
    return scatter_reduce(x, axis, index, source, OLD_REDUCTIONS[reduction], True)


@lowers("index_reduce")
def index_reduce(x: Tensor, axis: int, index: Tensor, source: Tensor, *how: Any) -> Tensor:
    trailing = [1] * (x.ndim - 1 - axis % x.ndim) if x.ndim else []
    spread = index.reshape(index.numel(), *trailing).expand(source.shape) if source.ndim else index.reshape(())
    return scatter_reduce(x, axis, spread, source, *how)


@lowers("masked_scatter_backward")
def masked_scatter_backward(gradient: Tensor, mask: Tensor, shape: Sequence[int]) -> Tensor:
    return pull_back(
        lambda source: _C.masked_scatter(gradient, mask, source), gradient, _C.zeros(shape, gradient.dtype)
    )[0]


@lowers("nonzero_static")
def nonzero_static(x: Tensor, size: int, fill: int) -> Tensor:
    """The nth element that is not zero is where their running count first reaches n."""
    flat = _C.searchsorted(_C.cumsum(x.flatten() != 0, 0), _C.sym_arange(1, size + 1, 1, DType.int64), False)
    places = [flat // math.prod(x.shape[axis + 1 :]) % extent for axis, extent in enumerate(x.shape)]
    return _C.where(flat[:, None] < x.numel(), _C.stack(places, 1), fill) if x.ndim else _C.zeros((size, 0), flat.dtype)


@lowers("repeat_interleave.Tensor")
def repeat_interleave(counts: Tensor, total: int | None) -> Tensor:
    """Without a total, the size would have no bound to set memory aside for."""
    require(total is not None, "no output_size")
    return _C.searchsorted(_C.cumsum(counts.flatten(), 0), _C.sym_arange(0, total or 0, 1, DType.int64), True)


@lowers("embedding")
def embedding(weight: Tensor, indices: Tensor, *_: Any) -> Tensor:
    return _C.embedding(indices, weight, None)


@lowers("embedding_renorm")
def embedding_renorm(weight: Tensor, indices: Tensor, most: float, p: float) -> Tensor:
    rows = wide(weight[indices.flatten()])
    norms = _C.norm(rows, p, 1, True)
    shortened = _C.where(norms > most, rows * (most / (norms + 1e-7)), rows)
    return index_put(weight, [indices.flatten()], shortened.to(weight.dtype), False)


def by_frequency(rows: Tensor, indices: Tensor, count: int) -> Tensor:
    seen = _C.index_add(_C.zeros(count, rows.dtype), 0, indices, _C.ones(indices.shape, rows.dtype))
    return rows / _C.index_select(seen, 0, indices)[:, None]


@lowers("embedding_dense_backward")
def embedding_backward(gradient: Tensor, indices: Tensor, count: int, padding: int, scaled: bool) -> Tensor:
    indices = indices.flatten()
    rows = wide(gradient).reshape(indices.numel(), gradient.size(-1))
    rows = by_frequency(rows, indices, count) if scaled else rows
    rows = _C.where(indices[:, None] == padding, 0, rows) if padding >= 0 else rows
    return _C.index_add(_C.zeros((count, rows.size(1)), rows.dtype), 0, indices, rows)


def bags_of(indices: Tensor, offsets: Tensor) -> Tensor:
    return _C.searchsorted(offsets.long(), positions(indices, 0), True) - 1


def from_bags(values: Tensor, indices: Tensor, offsets: Tensor) -> Tensor:
    """The row of each index's bag. An index beyond the last offset is in none, and gets zeros."""
    return _C.pad(values, (0, 0, 0, 1), _C.PAD_CONSTANT, None)[bags_of(indices, offsets)]


@lowers("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _scaled: bool,
    mode: int,
    _sparse: bool,
    factors: Tensor | None,
    has_last_offset: bool,
    padding: int,
) -> tuple[Tensor, ...]:
    """Gives the bags, each index's bag, their sizes, and where their maxima are. A last bag takes what is left out."""
    count, width = offsets.size(0) - has_last_offset, weight.size(1)
    bags = bags_of(indices, offsets)
    into = _C.where(indices == padding, count, bags)
    rows = wide(_C.embedding(indices, weight, None))
    rows = rows if factors is None else rows * factors[:, None]
    sizes = _C.index_add(_C.zeros(count + 1, DType.int64), 0, into, _C.ones_like(into))[:count]
    zeros, spread = _C.zeros((count + 1, width), rows.dtype), into[:, None].expand(rows.shape)
    if mode != BAG_MAX:
        sums = _C.index_add(zeros, 0, into, rows)[:count]
        return sums / sizes.clamp(1)[:, None] if mode == BAG_MEAN else sums, bags, sizes, sizes
    maxima = scatter_reduce(zeros, 0, spread, rows, "amax", False)
    candidates = _C.where(rows == _C.gather(maxima, 0, spread), positions(rows, 0), indices.size(0))
    first = scatter_reduce(zeros.long(), 0, spread, candidates, "amin", False)[:count]
    return maxima[:count], bags, sizes, _C.pad(indices, (0, 1), _C.PAD_CONSTANT, None)[first]


@lowers("_embedding_bag_backward")
def embedding_bag_backward(gradient: Tensor, indices: Tensor, offsets: Tensor, _: Tensor, *rest: Any) -> Tensor:
    sizes, maxima, count, scaled, mode, _sparse, factors, padding = rest
    require(not scaled, "scale_grad_by_freq")
    gradient, sizes = wide(gradient), sizes[: gradient.size(0), None]
    if mode == BAG_MAX:
        zeros = _C.zeros((count, gradient.size(1)), gradient.dtype)
        return _C.scatter_add(zeros, 0, _C.where(sizes > 0, maxima, 0), _C.where(sizes > 0, gradient, 0))
    rows = from_bags(gradient / sizes.clamp(1) if mode == BAG_MEAN else gradient, indices, offsets)
    return embedding_backward(rows if factors is None else rows * factors[:, None], indices, count, padding, False)


@lowers("_embedding_bag_per_sample_weights_backward")
def bag_factors_backward(gradient: Tensor, weight: Tensor, indices: Tensor, offsets: Tensor, *rest: Any) -> Tensor:
    products = _C.sum(from_bags(wide(gradient), indices, offsets) * weight[indices], 1, False)
    return _C.where(indices == rest[-1], 0, products)


TABLE["put"] = lambda x, index, values, add: index_put(x.flatten(), [index.flatten()], values.flatten(), add).view(
    x.shape
)
