"""PyTorch's conveniences that are a few other ops put together, and so have no C function of their own."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _C
from ._base import Base, Dims, Operand, Size, ValuesAndIndices, choose, gathered, with_numpy_names
from ._dtype import DType, finfo
from ._elementwise import scaled
from .errors import ArgumentError, OutOfRangeError, ShapeError

if TYPE_CHECKING:
    from ._tensor import Tensor


class Extremes(NamedTuple):
    min: Tensor
    max: Tensor


def require_rank(name: str, x: Base, *ranks: int) -> None:
    if x.ndim not in ranks:
        raise ShapeError(f"{name}: shape {tuple(x.shape)} must have rank {' or '.join(map(str, ranks))}")


def integers_beside(x: Tensor, size: Sequence[int], fill: int = 0) -> Tensor:
    return x.new_full(size, fill, dtype=DType.int64)


# Elementwise


def frac(input: Tensor) -> Tensor:
    return input - input.trunc()


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    p = input if eps is None else input.clamp(eps, 1 - eps)
    return (p / (1 - p)).log()


def isposinf(input: Tensor) -> Tensor:
    return input.isinf() & (input > 0)


def isneginf(input: Tensor) -> Tensor:
    return input.isinf() & (input < 0)


def fmax(input: Tensor, other: Tensor) -> Tensor:
    return other.where(input.isnan(), input).maximum(input.where(other.isnan(), other))


def fmin(input: Tensor, other: Tensor) -> Tensor:
    return other.where(input.isnan(), input).minimum(input.where(other.isnan(), other))


def nan_to_num(input: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    if not input.is_floating_point():
        return input.clone()
    limits = finfo(input.dtype)
    result = input.masked_fill(input == math.inf, limits.max if posinf is None else posinf)
    return result.masked_fill(input == -math.inf, limits.min if neginf is None else neginf).masked_fill(
        input.isnan(), nan
    )


# Products


def plus_product(input: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    """A beta of 0 ignores the input, NaNs and all."""
    offset = input.expand_as(product)
    total: Tensor = scaled(product, alpha) + (scaled(offset, beta) if beta else _C.zeros_like(offset))
    return total


def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return plus_product(input, mat1.mm(mat2), beta, alpha)


def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return plus_product(input, mat.mv(vec), beta, alpha)


def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return plus_product(input, batch1.bmm(batch2), beta, alpha)


def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] = 2) -> Tensor:
    pairs = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    left, right = list("abcdefghijklmnop"[: a.ndim]), list("ABCDEFGHIJKLMNOP"[: b.ndim])
    for of_a, of_b in zip(*pairs, strict=True):
        right[of_b] = left[of_a]
    kept = [label for label in left + right if (left + right).count(label) == 1]
    return _C.einsum(f"{''.join(left)},{''.join(right)}->{''.join(kept)}", (a, b))


def inner(input: Tensor, other: Tensor) -> Tensor:
    return tensordot(input, other, ([-1], [-1])) if input.ndim and other.ndim else input * other


def kron(input: Tensor, other: Tensor) -> Tensor:
    rank = max(input.ndim, other.ndim)
    outer, within = ([1] * (rank - x.ndim) + list(x.shape) for x in (input, other))
    product = input.reshape([n for e in outer for n in (e, 1)]) * other.reshape([n for e in within for n in (1, e)])
    return product.reshape([m * n for m, n in zip(outer, within, strict=True)])


def cross(input: Tensor, other: Tensor, dim: int) -> Tensor:
    if (input.size(dim), other.size(dim)) != (3, 3):
        raise ShapeError(f"cross: axis {dim} of {tuple(input.shape)} and {tuple(other.shape)} must have extent 3")
    return input.roll(-1, dim) * other.roll(1, dim) - input.roll(1, dim) * other.roll(-1, dim)


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    return (input - other).norm(p)


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    return (x1.unsqueeze(-2) - x2.unsqueeze(-3)).norm(p, -1)


# Reductions


@with_numpy_names
def nansum(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    return input.masked_fill(input.isnan(), 0).sum(dim, keepdim)


@with_numpy_names
def nanmean(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    return nansum(input, dim, keepdim) / (~input.isnan()).sum(dim, keepdim)


def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Extremes:
    return Extremes(input.amin(dim, keepdim), input.amax(dim, keepdim))


def var_mean(
    input: Tensor, dim: Dims | None = None, unbiased: bool = True, keepdim: bool = False, **correction: float
) -> tuple[Tensor, Tensor]:
    return input.var(dim, unbiased, keepdim, **correction), input.mean(dim, keepdim)


def std_mean(
    input: Tensor, dim: Dims | None = None, unbiased: bool = True, keepdim: bool = False, **correction: float
) -> tuple[Tensor, Tensor]:
    return input.std(dim, unbiased, keepdim, **correction), input.mean(dim, keepdim)


def diff(input: Tensor, n: int = 1, dim: int = -1) -> Tensor:
    for _ in range(n):
        later, earlier = _C.slice(input, dim, 1, 2**63 - 1, 1), _C.slice(input, dim, 0, -1, 1)
        input = later ^ earlier if input.dtype is DType.bool else later - earlier
    return input


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    require_rank("bincount", input, 1)
    length = max(minlength, int(input.max()) + 1 if len(input) else 0)
    amounts = integers_beside(input, input.shape, 1) if weights is None else weights
    return amounts.new_zeros(length).index_add(0, input, amounts)


# Order


def at_positions(x: Tensor, dim: int, positions: Tensor, keepdim: bool) -> ValuesAndIndices:
    found = x.gather(dim, positions), positions
    return ValuesAndIndices(*(each if keepdim else each.squeeze(dim) for each in found))


def kth_position(x: Tensor, k: int, dim: int) -> Tensor:
    extent = x.size(dim) if x.ndim else 1
    if not 1 <= k <= extent:
        raise OutOfRangeError(f"there is no element number {k} in order among {extent}")
    return x.argsort(dim).narrow(dim, k - 1, 1) if x.ndim else x.argsort(dim)


def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    return at_positions(input, dim, kth_position(input, k, dim), keepdim)


@with_numpy_names
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of two middle values; NaN if there is one."""
    if dim is None:
        return median(input.flatten(), 0).values
    middle = kth_position(input, (input.size(dim) + 1) // 2 if input.ndim else 1, dim)
    return at_positions(input, dim, _C.where(input.isnan().any(dim, True), input.argmax(dim, True), middle), keepdim)


def quantile(input: Tensor, q: float | Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Interpolated linearly. The axis of q, if it has one, comes first."""
    shares = (q if isinstance(q, Base) else input.new_tensor(q)).to(input.dtype)
    ordered = (input.flatten() if dim is None else atleast_1d(input)).sort(dim or 0).values.movedim(dim or 0, 0)
    if not input.numel() or not ((shares >= 0) & (shares <= 1)).all():
        raise ArgumentError(f"quantile: there must be some elements, and q = {shares.tolist()} must lie in [0, 1]")
    places = shares * (len(ordered) - 1)
    weights = frac(places).view((*places.shape, *[1] * (ordered.ndim - 1)))
    result = ordered[places.long()].lerp(ordered[places.ceil().long()], weights)
    result = result.masked_fill(ordered[-1].isnan(), math.nan)
    return result.reshape(places.shape + input.sum(dim, keepdim).shape)


def running_extreme(x: Tensor, dim: int, beats: Callable[[Operand, Operand], Tensor]) -> ValuesAndIndices:
    """Each round doubles how far back a position has looked. Of equal values the last wins."""
    values = x.detach().movedim(dim, -1)
    positions = _C.arange_along(values, -1).expand_as(values)
    for reach in (1 << step for step in range((values.size(-1) - 1).bit_length())):
        earlier, later = values[..., :-reach], values[..., reach:]
        keeps = beats(earlier, later) | (earlier.isnan() & ~later.isnan())
        values, positions = (
            _C.cat([each[..., :reach], _C.where(keeps, each[..., :-reach], each[..., reach:])], -1)
            for each in (values, positions)
        )
    return at_positions(x, dim, positions.movedim(-1, dim).clone(), True)


def cummax(input: Tensor, dim: int) -> ValuesAndIndices:
    return running_extreme(input, dim, _C.gt)


def cummin(input: Tensor, dim: int) -> ValuesAndIndices:
    return running_extreme(input, dim, _C.lt)


def searchsorted(sorted_sequence: Tensor, input: Operand, *, right: bool = False, side: str | None = None) -> Tensor:
    """A binary search, of all the values at once."""
    right = right if side is None else choose({"left": False, "right": True}, side, "side")
    extent = sorted_sequence.size(-1)
    found = _C.cast(_C.zeros_like(_C.eq(input, sorted_sequence.new_zeros(()))), DType.int64)
    for bit in reversed(range(extent.bit_length())):
        probe = (found + ((1 << bit) - 1)).clamp_max(extent - 1)
        there = (
            sorted_sequence[probe.flatten()].view_as(probe)
            if sorted_sequence.ndim == 1
            else sorted_sequence.gather(-1, probe)
        )
        found = _C.where((there > input) if right else (there >= input), found, probe + 1)
    return found


def bucketize(input: Operand, boundaries: Tensor, *, right: bool = False) -> Tensor:
    require_rank("bucketize", boundaries, 1)
    return searchsorted(boundaries, input, right=right)


def isin(elements: Tensor, test_elements: Tensor, *, invert: bool = False) -> Tensor:
    found = (elements.unsqueeze(-1) == test_elements.flatten()).any(-1)
    return ~found if invert else found


def unique(input: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False) -> Any:
    values, order = input.detach().flatten().sort()
    is_first = _C.cat([_C.ones_like(values[:1].bool()), values[1:] != values[:-1]], 0)
    numbers = is_first.cumsum(0) - 1
    results = [values[is_first]]
    results += [numbers.index_copy(0, order, numbers).view(input.shape)] if return_inverse else []
    results += [bincount(numbers)] if return_counts else []
    return tuple(results) if len(results) > 1 else results[0]


# Indexing


def take(input: Tensor, index: Tensor) -> Tensor:
    return input.flatten()[index.flatten()].view(index.shape)


def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        return input.flatten().gather(0, indices.flatten())
    shape = list(broadcast_shapes(*((*x.shape[:dim], 1, *x.shape[dim:][1:]) for x in (input, indices))))
    shape[dim] = -1
    return input.expand(shape).gather(dim, indices.expand(shape))


def index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    result = input.clone()
    result.movedim(dim, 0)[index.flatten()] = value
    return result


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    result, chosen = input.clone(), mask.expand_as(input)
    result[chosen] = source.flatten().narrow(0, 0, int(chosen.sum()))
    return result


def fill_diagonal_(input: Tensor, fill_value: Operand) -> Tensor:
    require_rank("fill_diagonal_", input, 2)
    input.diagonal().fill_(fill_value)
    return input


def argwhere(input: Tensor) -> Tensor:
    return _C.nonzero(input)


# Arrangement


@with_numpy_names
def repeat_interleave(input: Tensor, repeats: int | Tensor, dim: int | None = None) -> Tensor:
    x, axis = (input.flatten(), 0) if dim is None else (input, dim)
    if not isinstance(repeats, Base) or repeats.numel() == 1:
        return _C.repeat_interleave(x, int(repeats), axis)
    if repeats.shape != (x.size(axis),) or (repeats < 0).any():
        raise ArgumentError(f"repeat_interleave: repeats must be {x.size(axis)} counts, none of them negative")
    places = _C.arange(0, int(repeats.sum()), 1, DType.int64).to(x.device)
    return x.index_select(axis, searchsorted(repeats.cumsum(0), places, right=True))


def tensor_split(input: Tensor, sections: Dims, dim: int = 0) -> tuple[Tensor, ...]:
    extent = input.size(dim)
    if isinstance(sections, Sequence):
        return tuple(_C.slice(input, dim, *ends, 1) for ends in zip([0, *sections], [*sections, extent], strict=True))
    if sections < 1:
        raise ArgumentError(f"tensor_split: there must be at least 1 section, not {sections}")
    return input.split([extent // sections + (number < extent % sections) for number in range(sections)], dim)


def diag_embed(input: Tensor, offset: int = 0) -> Tensor:
    side = input.size(-1) + abs(offset)
    result = input.new_zeros(*input.shape[:-1], side, side)
    result.diagonal(offset, -2, -1).copy_(input)
    return result


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    require_rank("diag", input, 1, 2)
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


def trace(input: Tensor) -> Tensor:
    require_rank("trace", input, 2)
    return input.diagonal().sum()


def fliplr(input: Tensor) -> Tensor:
    return input.flip(1)


def flipud(input: Tensor) -> Tensor:
    return input.flip(0)


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    for _ in range(k % 4):
        input = input.flip(dims[1]).transpose(*dims)
    return input.clone()


def atleast_1d(input: Tensor) -> Tensor:
    return input if input.ndim else input.view(1)


def atleast_2d(input: Tensor) -> Tensor:
    return input if input.ndim > 1 else atleast_1d(input).unsqueeze(0)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    return _C.cat([atleast_1d(x) for x in tensors], int(any(x.ndim > 1 for x in tensors[:1])))


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    return _C.cat([atleast_2d(x) for x in tensors], 0)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    return _C.cat([x if x.ndim > 1 else atleast_1d(x).unsqueeze(1) for x in tensors], 1)


def broadcast_shapes(*shapes: Sequence[int]) -> Size:
    common = _C.zeros((), DType.bool)
    for shape in shapes:
        common = common | _C.zeros(shape, DType.bool)
    return common.shape


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    shape = broadcast_shapes(*(x.shape for x in tensors))
    return tuple(x.expand(shape) for x in tensors)


def meshgrid(*tensors: Any, indexing: str = "ij") -> tuple[Tensor, ...]:
    lines = [atleast_1d(x) for x in gathered(tensors)]
    for line in lines:
        require_rank("meshgrid", line, 1)
    grids = broadcast_tensors(*(x.unflatten(0, [len(x)] + [1] * (len(lines) - 1 - i)) for i, x in enumerate(lines)))
    swapped = choose({"ij": False, "xy": True}, indexing, "indexing") and len(lines) > 1
    return tuple(grid.transpose(0, 1) for grid in grids) if swapped else grids
