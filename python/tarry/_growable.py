"""Tensors that grow along one axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _C
from ._dtype import DType
from ._exchange import from_values
from ._tensor import Tensor, as_subclass

if TYPE_CHECKING:
    from typing_extensions import Self


class Growable(Tensor):
    """A tensor that rows can be appended to. To every op it is an ordinary tensor of its current length.

    shape[dim] is its first capacity. It starts empty, with `rows`, or with `length` rows of `fill`.
    """

    def __new__(
        cls,
        shape: Sequence[int],
        dim: int = 0,
        dtype: DType = DType.float32,
        rows: Any = None,
        length: int = 0,
        fill: float = 0.0,
    ) -> Self:
        if rows is not None and not isinstance(rows, Tensor):
            rows = from_values(rows, dtype)
        return as_subclass(cls, _C.growable(shape, dim, dtype, {"rows": rows, "length": length, "fill": fill}))

    def push(self, rows: Any) -> None:
        """Appends rows, in amortised time in their number. One row may come without the growing axis."""
        _C.push(self, from_values(rows, self.dtype) if isinstance(rows, list | tuple) else rows)

    @property
    def tensor(self) -> Tensor:
        """A view of the rows so far. It keeps its length, and goes on sharing them."""
        return _C.slice(self, _C.growable_axis(self), 0, 2**63 - 1, 1)

    @property
    def capacity(self) -> int:
        return _C.capacity(self)

    def reserve(self, capacity: int) -> None:
        _C.reserve(self, capacity)

    def truncate(self, length: int) -> None:
        """Drops the rows from `length` on, and keeps the capacity."""
        _C.truncate(self, length)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (tuple(self.shape), _C.growable_axis(self), self.dtype, self.tensor)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        cls, arguments = self.__reduce__()
        return cls(*arguments)
