"""Ops on each element by itself, and activations with their gradients."""

from __future__ import annotations

import math
from typing import Any

from ... import _C
from ..._dtype import DType
from ..._tensor import Tensor
from .table import TABLE, filled, gradient_at, lowers, positions, require, same_names, wide

DIVISIONS = {None: _C.div, "floor": _C.floor_divide, "trunc": _C.trunc_divide}
GELUS = {"none": _C.gelu, "tanh": _C.gelu_tanh}
INTEGERS_BY_SIZE = {2: DType.int16, 4: DType.int32, 8: DType.int64}

TABLE |= same_names("""
    abs neg sign floor ceil trunc round frac reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p erf sigmoid
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh isnan isinf isposinf isneginf signbit
    mul pow floor_divide remainder fmod atan2 hypot logaddexp xlogy copysign maximum minimum fmax fmin
    eq ne lt le gt ge logical_not logical_and logical_or logical_xor
    bitwise_not bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift
    where clamp lerp nan_to_num masked_fill relu silu mish leaky_relu hardtanh hardsigmoid hardswish softplus
""")
TABLE |= {
    "true_divide": _C.div,
    "prims::fma": _C.mulacc,
    "sgn": _C.sign,
    "round.decimals": _C.round_decimals,
    "__lshift__": _C.bitwise_left_shift,
    "__rshift__": _C.bitwise_right_shift,
    "clamp_min": lambda x, low: _C.clamp(x, low, None),
    "clamp_max": lambda x, high: _C.clamp(x, None, high),
    "div": lambda a, b, rounding=None: DIVISIONS[rounding](a, b),
    "angle": lambda x: _C.where(_C.isnan(x), x, _C.where(x < 0, math.pi, _C.zeros_like(x))),
    "gelu": lambda x, approximate: GELUS[approximate](x),
    "gelu_backward": lambda gradient, x, approximate: gradient_at(x, gradient, GELUS[approximate]),
    "silu_backward": lambda gradient, x: gradient_at(x, gradient, _C.silu),
    "threshold_backward": lambda gradient, x, threshold: _C.where(x <= threshold, 0, gradient),
    "hardshrink_backward": lambda gradient, x, bound: _C.where(x.abs() <= bound, 0, gradient),
    "tanh_backward": lambda gradient, y: wide(gradient) * (1 - wide(y) * wide(y)),
    "sigmoid_backward": lambda gradient, y: wide(gradient) * (1 - wide(y)) * wide(y),
}


def is_one(number: Any) -> bool:
    return type(number) in (int, float, bool) and number == 1


@lowers("add")
def add(a: Any, b: Any, alpha: Any) -> Tensor:
    return _C.add(a, b) if is_one(alpha) else _C.addcmul(a, b, alpha, None)


@lowers("sub")
def subtract(a: Any, b: Any, alpha: Any) -> Tensor:
    return _C.sub(a, b) if is_one(alpha) else _C.addcmul(a, b, alpha, -1)


@lowers("elu")
def elu(x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    x = wide(x)
    return _C.where(x > 0, x * scale, _C.expm1(x * input_scale) * (alpha * scale))


@lowers("fake_quantize_per_tensor_affine_cachemask")
def fake_quantize(x: Tensor, scale: Any, zero: Any, low: int, high: int) -> tuple[Tensor, Tensor]:
    """Also gives where nothing was clamped. The inverse scale is rounded to f32, as PyTorch's is."""
    scale = scale.float() if isinstance(scale, Tensor) else filled((), scale, DType.float32)
    codes = (wide(x) * scale.reciprocal()).round() + zero
    return (codes.clamp(low, high) - zero) * scale, (codes >= low) & (codes <= high)


@lowers("fake_quantize_per_channel_affine_cachemask")
def fake_quantize_channels(x: Tensor, scale: Tensor, zero: Tensor, axis: int, *codes: int) -> tuple[Tensor, Tensor]:
    require(not zero.is_floating_point(), "zero points that are floats")
    shape = positions(x, axis).shape
    return fake_quantize(x, scale.reshape(shape), zero.reshape(shape), *codes)


@lowers("frexp")
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    """From the bits of an f64, which is first scaled up if it is subnormal."""
    x = x.double()
    shift = _C.where(x.abs() < 2.0**-1022, 64, 0)
    bits = _C.bitcast(_C.where(shift > 0, x * 2.0**64, x), DType.int64)
    exponent = (bits >> 52 & 0x7FF) - 1022
    is_ordinary = (x != 0) & x.isfinite()
    mantissa = _C.bitcast(bits - (exponent << 52), DType.float64)
    return _C.where(is_ordinary, mantissa, x), _C.where(is_ordinary, exponent - shift, 0)


@lowers("nextafter")
def nextafter(x: Tensor, towards: Tensor) -> Tensor:
    """Neighbouring floats of one sign have neighbouring bits."""
    dtype = _C.result_type(x, towards)
    x, towards = _C.broadcast_tensors([x.to(dtype), towards.to(dtype)])
    bits = _C.bitcast(x, INTEGERS_BY_SIZE[dtype.itemsize])
    moved = _C.bitcast(_C.where((towards > x) == (x > 0), bits + 1, bits - 1), dtype)
    moved = _C.where(x == 0, _C.copysign(_C.bitcast(_C.zeros_like(bits) + 1, dtype), towards), moved)
    return _C.where(x.isnan() | towards.isnan(), math.nan, _C.where(x == towards, towards, moved))


TABLE["rsub"] = lambda a, b, alpha: subtract(b, a, alpha)
