"""The methods and operators that work on each element by itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _C
from ._base import Base, Operand, binary, binary_in_place, choose, unary, unary_in_place
from ._dtype import DType

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._tensor import Tensor

OPERANDS = (_C.Handle, float, int, np.ndarray, np.number, np.bool_)
DIVISIONS = {None: _C.div, "floor": _C.floor_divide, "trunc": _C.trunc_divide}
DIVISIONS_IN_PLACE = {None: _C.div_, "floor": _C.floor_divide_, "trunc": _C.trunc_divide_}


def forward(op: Callable[[Operand, Operand], Tensor]) -> Callable[[Base, Operand], Tensor]:
    def operator(self: Base, other: Operand) -> Any:
        return op(self, other) if isinstance(other, OPERANDS) else NotImplemented

    return operator


def reflected(op: Callable[[Operand, Operand], Tensor]) -> Callable[[Base, Operand], Tensor]:
    return forward(lambda self, other: op(other, self))


def factor(value: Operand) -> Operand | None:
    """An argument such as alpha, for which C takes NULL as 1."""
    return None if type(value) is int and value == 1 else value


def is_plain_sub(x: Base, alpha: Operand) -> bool:
    """Bools go to ty_sub whatever alpha is, since it is the one that refuses them."""
    return factor(alpha) is None or x.dtype is DType.bool


class Elementwise(Base):
    neg, neg_ = unary(_C.neg), unary_in_place(_C.neg_)
    abs, abs_ = unary(_C.abs), unary_in_place(_C.abs_)
    sign, sign_ = unary(_C.sign), unary_in_place(_C.sign_)
    square, square_ = unary(_C.square), unary_in_place(_C.square_)
    floor, floor_ = unary(_C.floor), unary_in_place(_C.floor_)
    ceil, ceil_ = unary(_C.ceil), unary_in_place(_C.ceil_)
    trunc, trunc_ = unary(_C.trunc), unary_in_place(_C.trunc_)
    relu, relu_ = unary(_C.relu), unary_in_place(_C.relu_)
    reciprocal, reciprocal_ = unary(_C.reciprocal), unary_in_place(_C.reciprocal_)
    sqrt, sqrt_ = unary(_C.sqrt), unary_in_place(_C.sqrt_)
    rsqrt, rsqrt_ = unary(_C.rsqrt), unary_in_place(_C.rsqrt_)
    exp, exp_ = unary(_C.exp), unary_in_place(_C.exp_)
    exp2, exp2_ = unary(_C.exp2), unary_in_place(_C.exp2_)
    expm1, expm1_ = unary(_C.expm1), unary_in_place(_C.expm1_)
    log, log_ = unary(_C.log), unary_in_place(_C.log_)
    log2, log2_ = unary(_C.log2), unary_in_place(_C.log2_)
    log10, log10_ = unary(_C.log10), unary_in_place(_C.log10_)
    log1p, log1p_ = unary(_C.log1p), unary_in_place(_C.log1p_)
    sin, sin_ = unary(_C.sin), unary_in_place(_C.sin_)
    cos, cos_ = unary(_C.cos), unary_in_place(_C.cos_)
    tan, tan_ = unary(_C.tan), unary_in_place(_C.tan_)
    asin, asin_ = unary(_C.asin), unary_in_place(_C.asin_)
    acos, acos_ = unary(_C.acos), unary_in_place(_C.acos_)
    atan, atan_ = unary(_C.atan), unary_in_place(_C.atan_)
    sinh, sinh_ = unary(_C.sinh), unary_in_place(_C.sinh_)
    cosh, cosh_ = unary(_C.cosh), unary_in_place(_C.cosh_)
    tanh, tanh_ = unary(_C.tanh), unary_in_place(_C.tanh_)
    asinh, asinh_ = unary(_C.asinh), unary_in_place(_C.asinh_)
    acosh, acosh_ = unary(_C.acosh), unary_in_place(_C.acosh_)
    atanh, atanh_ = unary(_C.atanh), unary_in_place(_C.atanh_)
    sigmoid, sigmoid_ = unary(_C.sigmoid), unary_in_place(_C.sigmoid_)
    erf, erf_ = unary(_C.erf), unary_in_place(_C.erf_)
    logical_not, logical_not_ = unary(_C.logical_not), unary_in_place(_C.logical_not_)
    bitwise_not, bitwise_not_ = unary(_C.bitwise_not), unary_in_place(_C.bitwise_not_)
    isnan = unary(_C.isnan)
    isinf = unary(_C.isinf)
    isfinite = unary(_C.isfinite)
    signbit = unary(_C.signbit)

    mul, mul_ = binary(_C.mul), binary_in_place(_C.mul_)
    floor_divide, floor_divide_ = binary(_C.floor_divide), binary_in_place(_C.floor_divide_)
    remainder, remainder_ = binary(_C.remainder), binary_in_place(_C.remainder_)
    fmod, fmod_ = binary(_C.fmod), binary_in_place(_C.fmod_)
    atan2, atan2_ = binary(_C.atan2), binary_in_place(_C.atan2_)
    hypot, hypot_ = binary(_C.hypot), binary_in_place(_C.hypot_)
    logaddexp, logaddexp_ = binary(_C.logaddexp), binary_in_place(_C.logaddexp_)
    xlogy, xlogy_ = binary(_C.xlogy), binary_in_place(_C.xlogy_)
    copysign, copysign_ = binary(_C.copysign), binary_in_place(_C.copysign_)
    maximum, maximum_ = binary(_C.maximum), binary_in_place(_C.maximum_)
    minimum, minimum_ = binary(_C.minimum), binary_in_place(_C.minimum_)
    logical_and, logical_and_ = binary(_C.logical_and), binary_in_place(_C.logical_and_)
    logical_or, logical_or_ = binary(_C.logical_or), binary_in_place(_C.logical_or_)
    logical_xor, logical_xor_ = binary(_C.logical_xor), binary_in_place(_C.logical_xor_)
    bitwise_and, bitwise_and_ = binary(_C.bitwise_and), binary_in_place(_C.bitwise_and_)
    bitwise_or, bitwise_or_ = binary(_C.bitwise_or), binary_in_place(_C.bitwise_or_)
    bitwise_xor, bitwise_xor_ = binary(_C.bitwise_xor), binary_in_place(_C.bitwise_xor_)
    bitwise_left_shift, bitwise_left_shift_ = binary(_C.bitwise_left_shift), binary_in_place(_C.bitwise_left_shift_)
    bitwise_right_shift, bitwise_right_shift_ = binary(_C.bitwise_right_shift), binary_in_place(_C.bitwise_right_shift_)
    true_divide, true_divide_ = binary(_C.div), binary_in_place(_C.div_)
    eq = binary(_C.eq)
    ne = binary(_C.ne)
    lt = binary(_C.lt)
    le = binary(_C.le)
    gt = binary(_C.gt)
    ge = binary(_C.ge)

    zero_ = unary_in_place(_C.zero_)

    def fill_(self, value: Operand) -> Self:
        _C.fill_(self, value)
        return self

    def round(self, *, decimals: int = 0) -> Tensor:
        return _C.round_decimals(self, decimals) if decimals else _C.round(self)

    def round_(self, *, decimals: int = 0) -> Self:
        _C.copy_(self, self.round(decimals=decimals)) if decimals else _C.round_(self)
        return self

    def add(self, other: Operand, *, alpha: Operand = 1) -> Tensor:
        return _C.add(self, other) if factor(alpha) is None else _C.addcmul(self, other, alpha, None)

    def add_(self, other: Operand, *, alpha: Operand = 1) -> Self:
        _C.add_(self, other) if factor(alpha) is None else _C.addcmul_(self, other, alpha, None)
        return self

    def sub(self, other: Operand, *, alpha: Operand = 1) -> Tensor:
        return _C.sub(self, other) if is_plain_sub(self, alpha) else _C.addcmul(self, other, alpha, -1)

    def sub_(self, other: Operand, *, alpha: Operand = 1) -> Self:
        _C.sub_(self, other) if is_plain_sub(self, alpha) else _C.addcmul_(self, other, alpha, -1)
        return self

    def div(self, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
        quotient: Tensor = choose(DIVISIONS, rounding_mode, "rounding_mode")(self, other)
        return quotient

    def div_(self, other: Operand, *, rounding_mode: str | None = None) -> Self:
        choose(DIVISIONS_IN_PLACE, rounding_mode, "rounding_mode")(self, other)
        return self

    def pow(self, exponent: Operand) -> Tensor:
        return _C.pow(self, exponent)

    def pow_(self, exponent: Operand) -> Self:
        _C.pow_(self, exponent)
        return self

    def addcmul(self, tensor1: Operand, tensor2: Operand, *, value: Operand = 1) -> Tensor:
        return _C.addcmul(self, tensor1, tensor2, factor(value))

    def addcmul_(self, tensor1: Operand, tensor2: Operand, *, value: Operand = 1) -> Self:
        _C.addcmul_(self, tensor1, tensor2, factor(value))
        return self

    def addcdiv(self, tensor1: Operand, tensor2: Operand, *, value: Operand = 1) -> Tensor:
        return _C.addcdiv(self, tensor1, tensor2, factor(value))

    def addcdiv_(self, tensor1: Operand, tensor2: Operand, *, value: Operand = 1) -> Self:
        _C.addcdiv_(self, tensor1, tensor2, factor(value))
        return self

    def clamp(self, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        return _C.clamp(self, min, max)

    def clamp_(self, min: Operand | None = None, max: Operand | None = None) -> Self:
        _C.clamp_(self, min, max)
        return self

    def clamp_min(self, min: Operand) -> Tensor:
        return _C.clamp(self, min, None)

    def clamp_max(self, max: Operand) -> Tensor:
        return _C.clamp(self, None, max)

    def clamp_min_(self, min: Operand) -> Self:
        return self.clamp_(min, None)

    def clamp_max_(self, max: Operand) -> Self:
        return self.clamp_(None, max)

    clip, clip_ = clamp, clamp_
    absolute, negative, subtract, multiply, divide = abs, neg, sub, mul, div
    arcsin, arccos, arctan, arctan2 = asin, acos, atan, atan2
    greater, greater_equal, less, less_equal, not_equal = gt, ge, lt, le, ne

    def lerp(self, end: Operand, weight: Operand) -> Tensor:
        return _C.lerp(self, end, weight)

    def lerp_(self, end: Operand, weight: Operand) -> Self:
        _C.lerp_(self, end, weight)
        return self

    def where(self, condition: Operand, other: Operand) -> Tensor:
        return _C.where(condition, self, other)

    def isclose(self, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
        close = _C.isclose(self, other, rtol, atol)
        return close | (_C.isnan(self) & _C.isnan(other)) if equal_nan else close

    def allclose(self, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
        return bool(self.isclose(other, rtol, atol, equal_nan).all())

    def equal(self, other: Base) -> bool:
        return self.shape == other.shape and bool(_C.eq(self, other).all())

    __neg__, __abs__, __invert__ = unary(_C.neg), unary(_C.abs), unary(_C.bitwise_not)
    __add__, __radd__ = forward(_C.add), reflected(_C.add)
    __sub__, __rsub__ = forward(_C.sub), reflected(_C.sub)
    __mul__, __rmul__ = forward(_C.mul), reflected(_C.mul)
    __truediv__, __rtruediv__ = forward(_C.div), reflected(_C.div)
    __floordiv__, __rfloordiv__ = forward(_C.floor_divide), reflected(_C.floor_divide)
    __mod__, __rmod__ = forward(_C.remainder), reflected(_C.remainder)
    __pow__, __rpow__ = forward(_C.pow), reflected(_C.pow)
    __and__, __rand__ = forward(_C.bitwise_and), reflected(_C.bitwise_and)
    __or__, __ror__ = forward(_C.bitwise_or), reflected(_C.bitwise_or)
    __xor__, __rxor__ = forward(_C.bitwise_xor), reflected(_C.bitwise_xor)
    __lshift__, __rlshift__ = forward(_C.bitwise_left_shift), reflected(_C.bitwise_left_shift)
    __rshift__, __rrshift__ = forward(_C.bitwise_right_shift), reflected(_C.bitwise_right_shift)
    __matmul__, __rmatmul__ = forward(_C.matmul), reflected(_C.matmul)
    __iadd__ = binary_in_place(_C.add_)
    __isub__ = binary_in_place(_C.sub_)
    __imul__ = binary_in_place(_C.mul_)
    __itruediv__ = binary_in_place(_C.div_)
    __ifloordiv__ = binary_in_place(_C.floor_divide_)
    __imod__ = binary_in_place(_C.remainder_)
    __ipow__ = binary_in_place(_C.pow_)
    __iand__ = binary_in_place(_C.bitwise_and_)
    __ior__ = binary_in_place(_C.bitwise_or_)
    __ixor__ = binary_in_place(_C.bitwise_xor_)
    __ilshift__ = binary_in_place(_C.bitwise_left_shift_)
    __irshift__ = binary_in_place(_C.bitwise_right_shift_)
    __eq__ = forward(_C.eq)  # type: ignore[assignment]
    __ne__ = forward(_C.ne)  # type: ignore[assignment]
    __lt__ = forward(_C.lt)
    __le__ = forward(_C.le)
    __gt__ = forward(_C.gt)
    __ge__ = forward(_C.ge)
    __hash__ = object.__hash__

    def __pos__(self) -> Self:
        return self
