"""Special functions that are not among Tarry's ops, as formulas in f64."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ... import _C
from ..._tensor import Tensor
from .table import lowers, require

# B2, B4, B6 and so on. From SHIFT up, the asymptotic series of log gamma and its derivatives need no more.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
SHIFT = 12
MAX_DERIVATIVE = 10


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The constant term comes first."""
    total = _C.zeros_like(x) + coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


@lowers("lgamma")
def lgamma(x: Tensor) -> Tensor:
    """Stirling's series at z + SHIFT, the recurrence back to z, and for x < 0 the reflection from z = 1 - x."""
    x = x.double()
    z = _C.where(x < 0, 1 - x, x)
    is_small = z < SHIFT
    far = _C.where(is_small, z + SHIFT, z)
    series = polynomial(1 / (far * far), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)]) / far
    value = (far - 0.5) * far.log() - far + math.log(2 * math.pi) / 2 + series
    value = value - _C.log(_C.where(is_small, math.prod((z + i for i in range(1, SHIFT)), start=z), 1))
    value = _C.where((z == 1) | (z == 2), 0, value)
    reflected = math.log(math.pi) - _C.log(_C.abs(_C.sin((x - x.round()) * math.pi))) - value
    return _C.where(x.isinf(), math.inf, _C.where(x < 0, reflected, value))


def cotangent_derivative(n: int) -> list[float]:
    """The nth derivative of cot as a polynomial in cot, since cot' = -1 - cot^2."""
    terms = [0.0, 1.0]
    for _ in range(n):
        slopes = [power * term for power, term in enumerate(terms)][1:]
        terms = [-a - b for a, b in zip([*slopes, 0, 0], [0, 0, *slopes], strict=True)]
    return terms


@lowers("polygamma")
def polygamma(n: int, x: Tensor) -> Tensor:
    """The derivatives of lgamma's formula."""
    require(n <= MAX_DERIVATIVE, f"a derivative above the {MAX_DERIVATIVE}th")
    x = x.double()
    z = _C.where(x < 0, 1 - x, x)
    inverse = 1 / (z + SHIFT)
    factors = [b * math.factorial(2 * k + n - 1) / math.factorial(2 * k) for k, b in enumerate(BERNOULLI, 1)]
    value = (polynomial(inverse * inverse, factors) * inverse + math.factorial(n) / 2) * inverse ** (n + 1)
    value = value + (inverse**n * math.factorial(n - 1) if n else inverse.log())
    for i in range(SHIFT):
        value = value + math.prod([1 / (z + i)] * (n + 1), start=_C.ones_like(z)) * math.factorial(n)
    value = value * (-1) ** (n + 1)
    cotangent = 1 / _C.tan((x - x.round()) * math.pi)
    reflected = value * (-1) ** n - polynomial(cotangent, cotangent_derivative(n)) * math.pi ** (n + 1)
    at_pole = math.nan if n == 0 else math.inf * (-1) ** (n + 1)
    return _C.where(x < 0, _C.where(x == x.round(), at_pole, reflected), value)


@lowers("digamma")
def digamma(x: Tensor) -> Tensor:
    return polygamma(0, x)


@lowers("erfc")
def erfc(x: Tensor) -> Tensor:
    """In the tail, where 1 - erf(x) cancels, the even part of Laplace's continued fraction."""
    x = x.double()
    square = x * x
    fraction = square
    for k in range(16, 0, -1):
        fraction = square + (2 * k - 1.5) - k * (k - 0.5) / fraction
    tail = _C.exp(-square) * (x / fraction) / math.sqrt(math.pi)
    return _C.where((x > 2.5) & (x < 30), tail, 1 - x.erf())


@lowers("erfinv")
def erfinv(y: Tensor) -> Tensor:
    """Winitzki's approximation, good to 0.2%, and then Halley's steps."""
    y = y.double()
    size = y.abs()
    log_gap = _C.log1p(-size) + _C.log1p(size)
    middle = log_gap / 2 + 2 / (math.pi * 0.147)
    x = _C.where(size < 1e-3, size, _C.sqrt(_C.sqrt(middle * middle - log_gap / 0.147) - middle))
    for _ in range(3):
        excess = _C.where(size < 0.5, x.erf() - size, (1 - size) - erfc(x))
        x = x - excess / (_C.exp(-x * x) * (2 / math.sqrt(math.pi)) + x * excess)
    return _C.copysign(_C.where(size == 1, math.inf, x), y)


def scaled_bessel(order: int, x: Tensor) -> Tensor:
    """exp(-|x|) I(x), of order 0 or 1: the power series up to 20, and Hankel's expansion beyond."""
    size = x.double().abs()
    near = polynomial(size * size / 4, [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(40)])
    terms = [math.prod(((2 * j - 1) ** 2 - 4 * order) / (8 * j) for j in range(1, k + 1)) for k in range(20)]
    far = polynomial(1 / size, terms) / _C.sqrt(size * (2 * math.pi))
    value = _C.where(size < 20, near * (size / 2) ** order * _C.exp(-size), far)
    return _C.copysign(value, x.double()) if order else value


for order in (0, 1):
    lowers(f"special_i{order}e")(lambda x, order=order: scaled_bessel(order, x))


@lowers("i0")
def i0(x: Tensor) -> Tensor:
    return scaled_bessel(0, x) * x.double().abs().exp()


@lowers("special_i1")
def i1(x: Tensor) -> Tensor:
    return scaled_bessel(1, x) * x.double().abs().exp()
