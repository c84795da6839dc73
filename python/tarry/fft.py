"""The transforms of torch.fft along one axis.

There is no complex dtype: a complex tensor has a last axis of (real, imaginary), as from torch.view_as_real, and `dim`
does not count that axis.
"""

from __future__ import annotations

from collections.abc import Callable

from . import _C
from ._base import choose
from ._tensor import Tensor
from .errors import ArgumentError

__all__ = ["fft", "ifft", "irfft", "rfft"]

_NORMS = {None: _C.FFT_BACKWARD, "backward": _C.FFT_BACKWARD, "forward": _C.FFT_FORWARD, "ortho": _C.FFT_ORTHO}


def _transform(function: Callable[..., Tensor], input: Tensor, n: int | None, dim: int, norm: str | None) -> Tensor:
    if type(n) is int and n < 0:
        raise ArgumentError(f"{function.__name__}: the length is {n}, but must be from 1 to 2^29")
    return function(input, -1 if n is None else n, dim, choose(_NORMS, norm, "norm"))


def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """From pairs to pairs. For real input, see rfft."""
    return _transform(_C.fft, input, n, dim, norm)


def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """From pairs to pairs."""
    return _transform(_C.ifft, input, n, dim, norm)


def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """From reals to pairs."""
    return _transform(_C.rfft, input, n, dim, norm)


def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """From pairs to reals."""
    return _transform(_C.irfft, input, n, dim, norm)
