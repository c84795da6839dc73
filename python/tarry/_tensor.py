"""The tensor: its groups of methods, with those for gradients, conversions and copies."""

from __future__ import annotations

import builtins
import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from . import _C
from ._base import Base, Operand, gathered
from ._dtype import DType
from ._elementwise import Elementwise
from ._exchange import Exchange, from_values
from ._indexing import Indexing
from ._random import Draws
from ._reduction import Reductions
from ._settings import Device, backend_for
from ._views import Views, expanded

if TYPE_CHECKING:
    from typing_extensions import Self

Subclass = TypeVar("Subclass", bound="Tensor")


class Moves:
    """Counts the tensors that were given other storage, which optimisers and compiled functions must then look up."""

    count = 0


def as_subclass(cls: type[Subclass], fresh: Tensor) -> Subclass:
    """An object of the class that takes over from one which nothing else refers to."""
    made = _C.Handle.__new__(cls)
    _C.swap(made, fresh)
    return made


def cast_to(dtype: DType) -> Callable[[Tensor], Tensor]:
    return lambda self: self.to(dtype)


def unpickle(cls: type[Tensor], data: bytes, shape: Sequence[int], dtype: DType, requires_grad: bool) -> Tensor:
    return as_subclass(cls, _C.from_data(data, shape, dtype).requires_grad_(requires_grad))


class Tensor(Elementwise, Reductions, Views, Indexing, Exchange, Draws):
    """An array of numbers whose values are computed when they are needed."""

    def __new__(cls, *data: Any) -> Self:
        """A float32 tensor of some values, or of zeros in a shape. tarry.tensor has more options."""
        if len(data) == 1 and isinstance(data[0], Tensor):
            return as_subclass(cls, data[0].view(data[0].shape))
        if len(data) == 1 and not isinstance(data[0], builtins.int):
            return as_subclass(cls, from_values(data[0], DType.float32))
        return as_subclass(cls, _C.zeros(data or 0, DType.float32))

    @property
    def requires_grad(self) -> builtins.bool:
        return _C.requires_grad(self)

    @requires_grad.setter
    def requires_grad(self, required: builtins.bool) -> None:
        _C.requires_grad_(self, required)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        _C.requires_grad_(self, requires_grad)
        return self

    @property
    def is_leaf(self) -> builtins.bool:
        return _C.is_leaf(self)

    @property
    def grad(self) -> Tensor | None:
        return _C.grad(self) if _C.has_grad(self) else None

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is not None or _C.has_grad(self):
            _C.set_grad(self, None if gradient is None else gradient.clone())

    def backward(self, gradient: Operand | None = None, retain_graph: builtins.bool | None = None) -> None:
        """Adds to the .grad of the leaves. The graph is never consumed, so retain_graph changes nothing."""
        if gradient is None:
            _C.backward(self)
        else:
            _C.backward_with(self, gradient)
        # The gradients might read an array that is about to be filled with the next batch.
        if _C.shares_memory() and not _C.is_tracing():
            leaves, _ = _C.parameters_of(self, _C.parameters_of(self, 0)[1])
            _C.eval([_C.grad(leaf) for leaf in leaves if _C.has_grad(leaf)])

    def detach(self) -> Tensor:
        return _C.detach(self)

    @property
    def data(self) -> Tensor:
        return _C.detach(self)

    @data.setter
    def data(self, values: Tensor) -> None:
        if (values.shape, values.dtype, values.backend) == (self.shape, self.dtype, self.backend):
            _C.copy_(_C.detach(self), values)
        else:
            _C.swap(self, _C.parameter(values) if self.requires_grad else _C.clone(_C.detach(values)))
            Moves.count += 1

    def eval(self) -> Self:
        """Computes the values now."""
        _C.eval([self])
        return self

    def copy_(self, src: Operand, non_blocking: builtins.bool = False) -> Self:
        _C.copy_(self, src)
        return self

    def to(
        self,
        *targets: Device | DType | Base,
        device: Device | None = None,
        dtype: DType | None = None,
        non_blocking: builtins.bool = False,
        copy: builtins.bool = False,
    ) -> Tensor:
        """The tensor with a dtype, on a device, or like another tensor: itself, if it is so already."""
        for target in targets:
            if isinstance(target, Base):
                device, dtype = target.device, target.dtype
            elif isinstance(target, DType):
                dtype = target
            else:
                device = target
        result = self if dtype is None or dtype is self.dtype else _C.cast(self, dtype)
        current = _C.backend_of(self)
        if device is not None and backend_for(device, current) != current:
            result = _C.to_backend(result, backend_for(device, current))
        return result.clone() if copy and result is self else result

    def to_backend(self, backend: str) -> Tensor:
        """The tensor on "cpu", which is the interpreter, on "llvm" or on "cuda"."""
        return _C.to_backend(self, _C.backend_parse(backend))

    def cpu(self) -> Tensor:
        return self.to("cpu")

    def cuda(self) -> Tensor:
        return self.to("cuda")

    def type(self, dtype: DType) -> Tensor:
        return self.to(dtype)

    def type_as(self, other: Base) -> Tensor:
        return self.to(other.dtype)

    def new_tensor(self, data: Any, *, dtype: DType | None = None) -> Tensor:
        return from_values(data, dtype or self.dtype).to(self.device)

    def new_full(self, size: Sequence[builtins.int], fill_value: Operand, *, dtype: DType | None = None) -> Tensor:
        return expanded(_C.zeros((), dtype or self.dtype).fill_(fill_value).to(self.device), size).clone()

    def new_zeros(self, *size: Any, dtype: DType | None = None) -> Tensor:
        return self.new_full(gathered(size), 0, dtype=dtype)

    def new_ones(self, *size: Any, dtype: DType | None = None) -> Tensor:
        return self.new_full(gathered(size), 1, dtype=dtype)

    new_empty = new_zeros

    def __repr__(self) -> str:
        notes = []
        if _C.is_tracing():
            values = "<traced>"
            notes.append(f"size=({', '.join('?' if isinstance(n, Base) else str(n) for n in self.shape)})")
        else:
            text = bytearray(_C.format(self, bytearray()) + 1)
            _C.format(self, text)
            values = text[:-1].decode().replace("\n", "\n       ").replace("       \n", "\n")
            notes += [f"size={tuple(self.shape)}"] * (self.numel() == 0 and self.ndim > 1)
        notes += ["device='cuda'"] * self.is_cuda
        notes += [f"dtype={self.dtype}"] * (self.dtype not in (DType.float32, DType.int64, DType.bool))
        notes += ["requires_grad=True"] * self.requires_grad
        return f"tensor({', '.join([values, *notes])})"

    def __reduce__(self) -> tuple[Any, ...]:
        data = bytearray(self.nbytes)
        _C.read(self, data, self.dtype)
        return unpickle, (type(self), bytes(data), tuple(self.shape), self.dtype, self.requires_grad), vars(self)

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Self:
        made = memo[id(self)] = as_subclass(type(self), self.detach().clone().requires_grad_(self.requires_grad))
        made.grad = self.grad
        vars(made).update(copy.deepcopy(vars(self), memo))
        return made

    bool = cast_to(DType.bool)
    byte = cast_to(DType.uint8)
    char = cast_to(DType.int8)
    short = cast_to(DType.int16)
    int = cast_to(DType.int32)
    long = cast_to(DType.int64)
    half = cast_to(DType.float16)
    bfloat16 = cast_to(DType.bfloat16)
    float = cast_to(DType.float32)
    double = cast_to(DType.float64)


def listed(tensors: Any) -> list[Any]:
    """The tensors of an argument that takes one or several."""
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)
