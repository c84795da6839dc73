"""The short-time Fourier transform, and its windows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _C
from ._base import PAD_MODES, choose
from ._creation import Placement, placed
from ._dtype import DType
from ._tensor import Tensor
from .errors import ArgumentError

if TYPE_CHECKING:
    from typing_extensions import Unpack


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """Of real input, as (..., frequencies, frames, 2): what PyTorch gives for return_complex=False."""
    if return_complex:
        raise ArgumentError("stft: there is no complex dtype; return_complex=False gives pairs of reals")
    if window is None and win_length is not None:
        window = input.new_ones(win_length)
    if window is not None and window.shape != (n_fft if win_length is None else win_length,):
        raise ArgumentError("stft: the window must have win_length elements, which is n_fft by default")
    options: _C.StftOptions = {
        "hop_length": -1 if hop_length is None else hop_length,
        "window": window,
        "center": center,
        "pad_mode": choose(PAD_MODES, pad_mode, "pad_mode"),
        "normalized": normalized,
        "onesided": onesided is not False,
    }
    return _C.stft(input, n_fft, options)


def hann_window(
    window_length: int, periodic: bool = True, *, dtype: DType | None = None, **placement: Unpack[Placement]
) -> Tensor:
    return placed(_C.hann_window(window_length, periodic, dtype or DType.float32), **placement)


def blackman_window(
    window_length: int, periodic: bool = True, *, dtype: DType | None = None, **placement: Unpack[Placement]
) -> Tensor:
    return placed(_C.blackman_window(window_length, periodic, dtype or DType.float32), **placement)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DType | None = None,
    **placement: Unpack[Placement],
) -> Tensor:
    return placed(_C.hamming_window(window_length, periodic, alpha, beta, dtype or DType.float32), **placement)
