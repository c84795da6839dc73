"""Tensors on their way between PyTorch and a compiled function, without copies.

A function takes and gives row-major tensors. So a tensor crosses with its axes in the order of its memory, and the
function's body permutes them, which costs nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Node

from .. import _C
from .._exchange import NO_STREAM, from_dlpack
from .._tensor import Tensor
from . import sizes, weights
from .lowering import DTYPES

# In a node's meta: the order of its axes in memory, if that is not the one that its strides give.
ORDER = "tarry_order"


def is_aligned(x: torch.Tensor) -> bool:
    """PyTorch takes elements at any address, and some files have them so."""
    return bool(x.const_data_ptr() % x.itemsize == 0)


class Input:
    """What a graph says of a tensor that goes in. One that turns out to have other strides is copied."""

    def __init__(self, node: Node, is_weight: bool, is_written: bool) -> None:
        described = node.meta["val"]
        self.dtype, self.is_cuda = DTYPES[described.dtype], described.is_cuda
        self.shape = [sizes.formula(size) for size in described.shape]
        self.order = node.meta.get(ORDER) or sizes.memory_order(described)
        self.is_permuted = self.order != sorted(self.order)
        # The extents of what crosses.
        self.extents = [self.shape[axis] for axis in self.order]
        self.strides = None
        if sizes.is_fixed(described) and not sizes.is_dense(described):
            # It crosses as the range of memory that it lies in.
            self.strides = tuple(sizes.hinted(described.stride()))
            self.extents = [1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))]
        self.dense_strides = sizes.row_major(self.extents) if all(type(n) is int for n in self.extents) else None
        self.is_written = is_written
        self.is_weight = is_weight and not is_written and self.dense_strides is not None and not self.is_cuda
        self.view = (*map(str, self.extents), self.dtype.name)

    def wrap(self, x: torch.Tensor, owner: object) -> Tensor:
        if self.is_cuda:
            return from_dlpack(x.detach(), stream=torch.cuda.current_stream(x.device).cuda_stream)
        address = x.data_ptr() if self.is_written else x.const_data_ptr()
        if self.dense_strides is not None:
            return _C.wrap_data(owner, address, self.extents, self.dense_strides, self.dtype, not self.is_written)
        return _C.wrap_data(owner, address, x.shape, sizes.row_major(x.shape), self.dtype, not self.is_written)

    def writable(self, x: torch.Tensor) -> torch.Tensor:
        """x, if it can be written where it lies; or else a copy that can."""
        if is_aligned(x) and x.permute(self.order).is_contiguous():
            return x
        return torch.empty_permuted(x.shape, self.order, dtype=x.dtype, device=x.device).copy_(x.detach())

    def spanned(self, x: torch.Tensor, strides: tuple[int, ...]) -> torch.Tensor:
        if x.stride() == strides:
            return x.detach().as_strided(self.extents, [1])
        span = x.new_zeros(self.extents)
        places = torch.arange(len(span), device=x.device).as_strided(self.shape, strides)
        return span.index_put_((places,), x.detach())

    def cross(self, given: torch.Tensor) -> Tensor:
        x = given
        if x._is_zerotensor():  # a gradient of zeros, which has no memory
            x = torch.zeros(x.shape, dtype=x.dtype, device=x.device)
        elif not is_aligned(x):
            x = x.clone()
        if self.strides is not None:
            x = self.spanned(x, self.strides)
        elif self.is_permuted:
            x = x.permute(self.order)
        if not x.is_contiguous():
            x = x.contiguous()
        elif self.is_weight and (x is given or torch._C._is_alias_of(x, given)):  # a copy needs an owner
            return weights.wrap_of(x, self.view, self.wrap)
        return self.wrap(x, x)

    def restore(self, crossed: Tensor, symbols: Mapping[Any, Any]) -> Tensor:
        """In the body. An extent such as 2*n came as an axis of its own, and is now spelt in terms of n."""
        if self.strides is not None:
            return _C.as_strided(crossed, self.shape, self.strides, 0)
        if self.dense_strides is None:
            crossed = _C.reshape(crossed, [sizes.evaluate(extent, symbols) for extent in self.extents])
        return _C.permute(crossed, sizes.inverse(self.order)) if self.is_permuted else crossed


class Output:
    """A tensor that comes out has the strides that the graph has promised."""

    def __init__(self, node: Node) -> None:
        described = node.meta["val"]
        self.order, self.is_cuda = node.meta.get(ORDER) or sizes.memory_order(described), described.is_cuda
        self.inverse = None if self.order == sorted(self.order) else sizes.inverse(self.order)
        self.with_gaps = None
        if sizes.is_fixed(described) and not sizes.is_dense(described) and 0 not in described.stride():
            self.with_gaps = sizes.hinted(described.stride())

    def prepare(self, x: Tensor) -> Tensor:
        """In the body."""
        return x if self.inverse is None else _C.permute(x, self.order)

    def cross(self, x: Tensor) -> torch.Tensor:
        x = x if self.inverse is None else _C.permute(x, self.inverse)
        result = (
            torch.from_dlpack(x) if self.is_cuda else torch._C._from_dlpack(_C.to_dlpack(x, False, False, NO_STREAM))
        )
        return (
            result if self.with_gaps is None else result.new_empty_strided(result.shape, self.with_gaps).copy_(result)
        )
