"""What a tensor is, short of its values, and the helpers that the groups of methods share."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar, cast, overload

import numpy as np

from . import _C
from ._dtype import DType
from ._settings import device, device_of

if TYPE_CHECKING:
    from ._tensor import Tensor

Operand: TypeAlias = "_C.Handle | float | np.ndarray[Any, Any] | np.generic"
Dims: TypeAlias = "int | Sequence[int]"
SomeTensor = TypeVar("SomeTensor", bound=_C.Handle)
Function = TypeVar("Function", bound=Callable[..., Any])

NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}
PAD_MODES = {
    "constant": _C.PAD_CONSTANT,
    "reflect": _C.PAD_REFLECT,
    "replicate": _C.PAD_REPLICATE,
    "circular": _C.PAD_CIRCULAR,
}


class Size(tuple[int, ...]):
    """A shape. While a function is traced, its dynamic extents are SymInts."""

    def __repr__(self) -> str:
        return f"tarry.Size({list(self)})"

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return Size(found) if isinstance(key, slice) else found

    def numel(self) -> int:
        return functools.reduce(operator.mul, self, 1)


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


class Base(_C.Handle):
    @property
    def shape(self) -> Size:
        return Size(_C.sym_shape(self))

    @overload
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Size | int:
        return self.shape if dim is None else _C.sym_size(self, dim)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a tensor of rank 0 has no len()")
        return _C.sym_size(self, 0)

    def dim(self) -> int:
        return _C.rank(self)

    ndim = property(dim)
    ndimension = dim

    def numel(self) -> int:
        return _C.sym_numel(self)

    nelement = numel

    @property
    def dtype(self) -> DType:
        return _C.dtype_of(self)

    def element_size(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.numel() * self.element_size()

    def is_floating_point(self) -> bool:
        return bool(self.dtype.is_floating_point)

    def is_complex(self) -> bool:
        return False

    @property
    def backend(self) -> str:
        """One of "cpu", "llvm" and "cuda"."""
        return _C.backend_name(_C.backend_of(self))

    @property
    def device(self) -> device:
        return device_of(_C.backend_of(self))

    @property
    def is_cuda(self) -> bool:
        return _C.backend_of(self) == _C.BACKEND_CUDA

    is_sparse = False

    def stride(self, dim: int | None = None) -> Any:
        return _C.sym_strides(self) if dim is None else _C.sym_strides(self)[dim]

    def storage_offset(self) -> int:
        return _C.sym_storage_offset(self)

    def is_contiguous(self) -> bool:
        return _C.is_contiguous(self)


def gathered(arguments: tuple[Any, ...]) -> Sequence[Any]:
    """The values of both f(2, 3) and f((2, 3))."""
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], tuple | list) else arguments


def is_traced_tensor(value: object) -> bool:
    return isinstance(value, Base) and _C.is_tracing()


def with_numpy_names(function: Function) -> Function:
    """Lets `axis` and `keepdims` stand for `dim` and `keepdim`, as PyTorch does."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if "axis" in keywords or "keepdims" in keywords:
            keywords = {NUMPY_NAMES.get(name, name): value for name, value in keywords.items()}
        return function(*arguments, **keywords)

    return cast(Function, call)


def named(function: Any, name: str) -> None:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"As in PyTorch. The C function is ty_{name}."


def unary(op: Callable[[Operand], Tensor]) -> Callable[[Operand], Tensor]:
    def method(input: Operand) -> Tensor:
        return op(input)

    named(method, op.__name__)
    return method


def binary(op: Callable[[Operand, Operand], Tensor]) -> Callable[[Operand, Operand], Tensor]:
    def method(input: Operand, other: Operand) -> Tensor:
        return op(input, other)

    named(method, op.__name__)
    return method


def unary_in_place(op: Callable[[Operand], None]) -> Callable[[SomeTensor], SomeTensor]:
    def method(input: SomeTensor) -> SomeTensor:
        op(input)
        return input

    named(method, op.__name__)
    return method


def binary_in_place(op: Callable[[Operand, Operand], None]) -> Callable[[SomeTensor, Operand], SomeTensor]:
    def method(input: SomeTensor, other: Operand) -> SomeTensor:
        op(input, other)
        return input

    named(method, op.__name__)
    return method


def choose(table: dict[Any, Any], key: object, what: str) -> Any:
    """The translation of an argument such as reduction="mean"."""
    if key not in table:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, table))}, not {key!r}")
    return table[key]
