"""The norms of torch.linalg that need no decomposition."""

from __future__ import annotations

from collections.abc import Sequence

from ._base import Dims, with_numpy_names
from ._tensor import Tensor
from .errors import ArgumentError

__all__ = ["norm", "vector_norm"]


@with_numpy_names
def vector_norm(x: Tensor, ord: float = 2, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    return x.norm(ord, dim, keepdim)


@with_numpy_names
def norm(A: Tensor, ord: float | str | None = None, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    """A norm of vectors, or the Frobenius norm of matrices."""
    axes = A.ndim if dim is None else len(dim) if isinstance(dim, Sequence) else 1
    if axes != 1 and ord not in (None, "fro"):
        raise ArgumentError(f"linalg.norm: the only norm of matrices is 'fro', not {ord!r}; see also vector_norm")
    return A.norm(ord, dim, keepdim)
