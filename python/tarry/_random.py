"""Generators, and the methods that draw from them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _C
from ._base import Base
from ._dtype import DType
from ._settings import Device

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._tensor import Tensor

STATE = ("seed", "counter")


class Generator:
    """A stream of random numbers, the same on every backend. It starts from seed 0."""

    def __init__(self, device: Device | None = None) -> None:
        self._native: _C.Generator | None = _C.generator_new(0)

    def manual_seed(self, seed: int) -> Self:
        _C.generator_manual_seed(self._native, int(seed))
        if self._native is None:
            _C.note_seed(int(seed))
        return self

    def initial_seed(self) -> int:
        return int(self.get_state()[0]) % 2**64

    def get_state(self) -> Tensor:
        """The seed, and how much has been drawn."""
        state = _C.generator_state(self._native)
        return _C.stack([_C.module_tensor(state, name) for name in STATE], 0)

    def set_state(self, new_state: Tensor) -> Self:
        state = _C.generator_state(self._native)
        values = dict(zip(STATE, new_state.tolist(), strict=True))
        for name, value in values.items():
            _C.copy_(_C.module_tensor(state, name), value)
        if self._native is None:
            _C.note_seed(int(values["seed"]))
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (), self.get_state()

    __setstate__ = set_state


# It stands for the default generator of whichever thread uses it; binding/threads.h says how those are seeded.
default_generator = Generator.__new__(Generator)
default_generator._native = None


def native(generator: Generator | None) -> _C.Generator | None:
    return None if generator is None else generator._native


class Draws(Base):
    def uniform_(self, from_: float = 0.0, to: float = 1.0, *, generator: Generator | None = None) -> Self:
        _C.uniform_(self, from_, to, native(generator))
        return self

    def normal_(self, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None) -> Self:
        _C.normal_(self, mean, std, native(generator))
        return self

    def bernoulli(self, *, generator: Generator | None = None) -> Tensor:
        return _C.bernoulli(self, native(generator))

    def bernoulli_(self, p: float | Tensor = 0.5, *, generator: Generator | None = None) -> Self:
        probabilities = _C.add(_C.cast(_C.zeros_like(self), DType.float32), p)
        _C.copy_(self, _C.bernoulli(probabilities, native(generator)))
        return self

    def random_(self, from_: int, to: int | None = None, *, generator: Generator | None = None) -> Self:
        low, high = (0, from_) if to is None else (from_, to)
        _C.copy_(self, _C.randint_like(self, low, high, native(generator)))
        return self

    def multinomial(self, num_samples: int, replacement: bool = False, *, generator: Generator | None = None) -> Tensor:
        return _C.multinomial(self, num_samples, replacement, native(generator))
