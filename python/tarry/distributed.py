"""Collectives and data parallelism, over a communicator of mpi4py."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np

from . import _C
from ._base import choose
from ._dtype import DType, to_numpy_dtype
from ._tensor import Tensor
from .io import _native_optimizer
from .optim import Optimizer

__all__ = ["Group", "set_averaging"]

REDUCTIONS = {
    "sum": _C.REDUCE_OP_SUM,
    "product": _C.REDUCE_OP_PRODUCT,
    "min": _C.REDUCE_OP_MIN,
    "max": _C.REDUCE_OP_MAX,
    "avg": _C.REDUCE_OP_AVG,
}
MPI_NAMES = {_C.REDUCE_OP_SUM: "SUM", _C.REDUCE_OP_PRODUCT: "PROD", _C.REDUCE_OP_MIN: "MIN", _C.REDUCE_OP_MAX: "MAX"}


def start(communicator: Any, kind: int, memory: memoryview, dtype: DType, reduction: int, root: int) -> Any:
    """Begins one collective, in place. What is only moved goes as integers of its width, which MPI always has."""
    mpi = importlib.import_module("mpi4py.MPI")
    if kind == _C.COLLECTIVE_ALL_REDUCE:
        values = np.frombuffer(memory, to_numpy_dtype(dtype))
        return communicator.Iallreduce(mpi.IN_PLACE, values, getattr(mpi, MPI_NAMES[reduction]))
    bits = np.frombuffer(memory, f"u{dtype.itemsize}")
    if kind == _C.COLLECTIVE_BROADCAST:
        return communicator.Ibcast(bits, root)
    return communicator.Iallgather(mpi.IN_PLACE, bits)


class Group:
    """The ranks of a communicator such as MPI.COMM_WORLD; without one, this process alone.

    Every rank must make the same calls on it in the same order. No gradient flows through a collective.
    """

    def __init__(self, communicator: Any = None) -> None:
        own = None if communicator is None else communicator.Dup()
        rank, size = (0, 1) if own is None else (own.rank, own.size)
        self._native = _C.group_new(rank, size, functools.partial(start, own))

    @property
    def rank(self) -> int:
        return _C.group_rank(self._native)

    @property
    def size(self) -> int:
        return _C.group_size(self._native)

    def all_reduce(self, x: Tensor, op: str = "sum") -> Tensor:
        """The "sum", "product", "min", "max" or "avg" of the ranks' x."""
        return _C.all_reduce(x, choose(REDUCTIONS, op, "op"), self._native)

    def broadcast(self, x: Tensor, root: int = 0) -> Tensor:
        return _C.broadcast(x, root, self._native)

    def all_gather(self, x: Tensor) -> Tensor:
        """Every rank's x, stacked along a new first axis."""
        return _C.all_gather(x, self._native)

    def distribute(self, optimizer: Optimizer, *, bucket_bytes: int | None = None) -> None:
        """Gives the parameters rank 0's values. From then on, backward averages their gradients over the ranks."""
        options: _C.DistributeOptions = {} if bucket_bytes is None else {"bucket_bytes": bucket_bytes}
        _C.optimizer_distribute(_native_optimizer(optimizer), self._native, options)
        vars(optimizer)["_mirror"].is_distributed = True


def set_averaging(optimizer: Optimizer, enabled: bool) -> None:
    """While this is off, backward passes only accumulate; the next one with it on averages the sums."""
    _C.optimizer_set_averaging(_native_optimizer(optimizer), enabled)
