"""The numbers that a trace computes from dynamic extents. Each is immutable, and passes for an int, a float or a bool.

As an operand of a tensor op it is a tensor, and as a size it is a formula, so one trace serves all of its values. Where
Python needs the number itself, it specialises: it gives the value in the call that is being traced, and the trace then
serves only the calls that agree. Truth specialises on the answer alone.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _C, _tracing
from ._settings import text_of
from .errors import Error

if TYPE_CHECKING:
    from ._tensor import Tensor

Operator = Callable[..., Any]

# In a trace, C takes larger numbers for handles that arithmetic has mangled.
LARGEST = 2**47
# A float whose numerator and denominator are below this multiplies a size without rounding.
EXACT = 2**16

FORMULAS: dict[Operator, Operator] = {
    operator.add: _C.sym_add,
    operator.sub: _C.sym_sub,
    operator.mul: _C.sym_mul,
    operator.floordiv: _C.sym_floor_divide,
    operator.mod: _C.sym_remainder,
}
DECISIONS: dict[Operator, Operator] = {
    operator.eq: _C.sym_eq,
    operator.ne: lambda a, b: not _C.sym_eq(a, b),
    operator.lt: _C.sym_lt,
    operator.le: _C.sym_le,
    operator.gt: lambda a, b: _C.sym_lt(b, a),
    operator.ge: lambda a, b: _C.sym_le(b, a),
}
BITWISE = (operator.and_, operator.or_, operator.xor)
DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
# What a tensor calls the operations that are no operators.
METHODS: dict[Operator, str] = {
    math.sqrt: "sqrt",
    math.floor: "floor",
    math.ceil: "ceil",
    math.trunc: "trunc",
    round: "round",
    operator.not_: "logical_not",
    min: "minimum",
    max: "maximum",
}


def forward(op: Operator) -> Callable[[Symbolic, Any], Any]:
    return lambda self, other: combine(op, self, other) if is_numeric(other) else NotImplemented


def reflected(op: Operator) -> Callable[[Symbolic, Any], Any]:
    return lambda self, other: combine(op, other, self) if is_numeric(other) else NotImplemented


class Symbolic:
    __slots__ = ("_known",)
    __array_priority__ = 1000

    _kind: type
    _known: Any  # the number, once it has been specialised; it then outlives the trace

    def _specialise(self) -> Any:
        raise NotImplementedError

    def _formula(self) -> str:
        raise NotImplementedError

    def _traced(self) -> Tensor:
        """A tensor of rank 0, which promotes as a Python number does."""
        raise NotImplementedError

    def item(self) -> Any:
        return self

    tolist = __pos__ = __copy__ = item

    def __deepcopy__(self, memo: object) -> Any:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self._kind, (value_of(self),)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """This is what makes isinstance(size, int) true."""
        return self._kind

    def __getattr__(self, name: str) -> Any:
        """The other attributes of its number, and those of a tensor that do not write."""
        if name.startswith("_") or name.endswith("_"):
            raise AttributeError(f"a size is immutable, and has no attribute {name!r}")
        return getattr(value_of(self) if hasattr(self._kind, name) else self._traced(), name)

    def __repr__(self) -> str:
        notes = _tracing.current.notes
        # Axes that became dynamic unasked must not change what a program computes, and text can be a key.
        return self._formula() if self._known is None and notes and notes.expects_sizes else repr(value_of(self))

    def __format__(self, specification: str) -> str:
        return format(value_of(self), specification) if specification else repr(self)

    def __bool__(self) -> bool:
        return bool(value_of(self if self._kind is bool else self != 0))

    def __index__(self) -> int:
        return operator.index(value_of(self)) + 0

    def __int__(self) -> int:
        return int(value_of(math.trunc(self)))

    def __float__(self) -> float:
        return float(value_of(self))

    def __hash__(self) -> int:
        return hash(value_of(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(value_of(self), dtype)

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return sym_max(self, -self) if self._kind is int else Computed(type(self._kind(0) + 0), abs, self * 1)

    def __invert__(self) -> Any:
        return Computed(bool, operator.not_, self) if self._kind is bool else -1 ^ self

    def __floor__(self) -> Any:
        return rounded(math.floor, self)

    def __ceil__(self) -> Any:
        return rounded(math.ceil, self)

    def __trunc__(self) -> Any:
        return rounded(math.trunc, self)

    def __round__(self, ndigits: int | None = None) -> Any:
        return rounded(round, self) if ndigits is None else round(value_of(self), ndigits)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    __add__, __radd__ = forward(operator.add), reflected(operator.add)
    __sub__, __rsub__ = forward(operator.sub), reflected(operator.sub)
    __mul__, __rmul__ = forward(operator.mul), reflected(operator.mul)
    __truediv__, __rtruediv__ = forward(operator.truediv), reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = forward(operator.floordiv), reflected(operator.floordiv)
    __mod__, __rmod__ = forward(operator.mod), reflected(operator.mod)
    __pow__, __rpow__ = forward(operator.pow), reflected(operator.pow)
    __and__, __rand__ = forward(operator.and_), reflected(operator.and_)
    __or__, __ror__ = forward(operator.or_), reflected(operator.or_)
    __xor__, __rxor__ = forward(operator.xor), reflected(operator.xor)
    __lshift__, __rlshift__ = forward(operator.lshift), reflected(operator.lshift)
    __rshift__, __rrshift__ = forward(operator.rshift), reflected(operator.rshift)
    __eq__ = forward(operator.eq)
    __ne__ = forward(operator.ne)
    __lt__, __le__ = forward(operator.lt), forward(operator.le)
    __gt__, __ge__ = forward(operator.gt), forward(operator.ge)


class SymInt(Symbolic):
    """A size in a compiled function: a formula of its dynamic axes. It behaves like an int."""

    __slots__ = ("_handle",)
    _kind = int

    def __init__(self, handle: int) -> None:
        self._handle, self._known = handle, None  # the binding reads the first
        if notes := _tracing.current.notes:
            notes.sizes.append(self)

    def _outlive_trace(self) -> None:
        """Becomes the number that it is in the call being traced, as a fixed extent would be."""
        if (hint := _C.sym_hint(self._handle, -LARGEST)) != -LARGEST:
            self._handle = self._known = hint

    def _specialise(self) -> int:
        self._handle = _C.sym_value(self._handle)
        return self._handle

    def _formula(self) -> str:
        return text_of(_C.sym_format, self._handle)

    def _traced(self) -> Tensor:
        return _C.sym_to_tensor(self._handle)


class Computed(Symbolic):
    """op(*operands), where C has no formula for it: a float, a comparison, or an operation on bits."""

    __slots__ = ("_kind", "_op", "_operands")

    def __init__(self, kind: type, op: Operator, *operands: Any) -> None:
        self._kind, self._op, self._operands, self._known = kind, op, operands, None

    def _specialise(self) -> Any:
        if self._op in DECISIONS:
            return decide(self._op, *self._operands)
        return self._kind(self._op(*map(value_of, self._operands)))

    def _formula(self) -> str:
        return f"{self._op.__name__.rstrip('_')}({', '.join(map(repr, self._operands))})"

    def _traced(self) -> Tensor:
        # A tensor's arithmetic keeps bools and ints as they are, where Python's widens them to the result's type.
        one = 1.0 if self._kind is float else 1 if self._kind is int else True
        first, *rest = (as_operand(operand) for operand in self._operands)
        first = _C.mul(first, one)
        result: Tensor = getattr(first, METHODS[self._op])(*rest) if self._op in METHODS else self._op(first, *rest)
        return result.long() if self._kind is int and result.is_floating_point() else result


class ReturnedInt(int):
    """A size that a compiled function returns. It also has the methods of a tensor of rank 0, such as item."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(_C.sym_to_tensor(self).clone(), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


def is_numeric(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating | np.bool_ | np.ndarray)


def simplest(value: Any) -> Any:
    """The plain number, if it is known already."""
    return value._known if isinstance(value, Symbolic) and value._known is not None else value


def value_of(number: Any) -> Any:
    """The plain number, which specialises the trace."""
    if isinstance(number, Symbolic) and number._known is None:
        number._known = number._specialise()
    return simplest(number)


def as_operand(number: Any) -> Any:
    number = simplest(number)
    return number._traced() if isinstance(number, Symbolic) else number


def is_size(number: Any) -> bool:
    """Whether C's formulas take it."""
    if isinstance(number, Symbolic):
        return type(number) is SymInt
    return isinstance(number, int) and abs(number) < LARGEST


def as_fraction(number: Any) -> tuple[Any, Any] | None:
    """A numerator and a positive denominator, as sizes, for the likes of n, 1.5, n * 1.5 and n / 8."""
    if is_size(number):
        return number, 1
    if type(number) is float and math.isfinite(number):
        fraction = number.as_integer_ratio()
        return fraction if max(map(abs, fraction)) < EXACT else None
    if type(number) is not Computed or number._op not in (operator.mul, operator.truediv):
        return None
    if any(type(operand) is Computed for operand in number._operands):
        return None  # it has been rounded already
    left, right = map(as_fraction, number._operands)
    if left is None or right is None:
        return None
    if number._op is operator.mul:
        return left[0] * right[0], left[1] * right[1]
    return (left[0] * right[1], left[1] * right[0]) if right[0] > 0 else None


def decide(comparison: Operator, a: Any, b: Any) -> bool:
    """The answer for the call that is being traced. It assumes as little as it can about the others."""
    left, right = (as_fraction(comparable(each, other)) for each, other in ((a, b), (b, a)))
    if left is None or right is None:
        return bool(comparison(value_of(a), value_of(b)))
    return bool(DECISIONS[comparison](left[0] * right[1], right[0] * left[1]))


def comparable(number: Any, other: Any) -> Any:
    """Something that compares with the other as the number does, and that C's formulas may take."""
    if type(other) is not SymInt or isinstance(number, Symbolic) or is_size(number) or number != number:
        return number
    if abs(number) >= LARGEST // 2:
        return LARGEST // 2 * (1 if number > 0 else -1) if abs(other) < LARGEST // 4 else number
    return int(number) if number == int(number) else Computed(float, operator.truediv, 2 * math.floor(number) + 1, 2)


def rounded(how: Operator, number: Symbolic) -> Any:
    if not isinstance(number, float):
        return number * 1
    if how is round or (fraction := as_fraction(number)) is None:
        return Computed(int, how, number)
    numerator, denominator = fraction
    goes_down = how is math.floor or (how is math.trunc and numerator >= 0)
    return numerator // denominator if goes_down else -(-numerator // denominator)


def combine(op: Operator, a: Any, b: Any) -> Any:
    """op(a, b), with the type and the errors that Python's numbers would give."""
    a, b = (each.item() if isinstance(each, np.generic) else simplest(each) for each in (a, b))
    if (
        isinstance(a, np.ndarray)
        or isinstance(b, np.ndarray)
        or not (isinstance(a, Symbolic) or isinstance(b, Symbolic))
    ):
        return op(value_of(a), value_of(b))
    if op in DECISIONS or (op in BITWISE and isinstance(a, bool) and isinstance(b, bool)):
        return Computed(bool, op, a, b)
    is_float = isinstance(a, float) or isinstance(b, float) or op is operator.truediv
    if op is operator.pow:
        return power(a, b, is_float)
    if op in DIVISIONS and is_zero(b):
        raise ZeroDivisionError("division by zero")
    if op in (operator.lshift, operator.rshift) and type(b) is int and b >= 0 and not is_float:
        return a * 2**b if op is operator.lshift else a // 2**b
    if op in FORMULAS and is_size(a) and is_size(b):
        return FORMULAS[op](a, b)
    may_overflow = op is operator.lshift or any(type(each) is int and not is_size(each) for each in (a, b))
    if may_overflow or op is operator.rshift or (is_float and op in BITWISE):
        return op(value_of(a), value_of(b))
    return Computed(float if is_float else int, op, a, b)


def is_zero(number: Any) -> bool:
    """False too where asking would specialise, or is refused: a tensor then divides by zero as tensors do."""
    if not isinstance(number, Symbolic):
        return not number
    try:
        return (fraction := as_fraction(number)) is not None and not fraction[0]
    except Error:
        return False


def power(base: Any, exponent: Any, is_float: bool) -> Any:
    if not is_float and type(exponent) is int and 0 <= exponent <= 4:
        return math.prod([base] * exponent)
    if not is_float and (isinstance(exponent, Symbolic) or exponent > 0):
        return value_of(base) ** value_of(exponent)  # Python's ints do not overflow
    if not isinstance(exponent, Symbolic) and exponent < 0 and is_zero(base):
        raise ZeroDivisionError("0.0 cannot be raised to a negative power")
    return Computed(float, operator.pow, base, exponent)


def extreme(formula: Operator, op: Operator, a: Any, b: Any) -> Any:
    if not isinstance(a, Symbolic) and not isinstance(b, Symbolic):
        return float(op(a, b)) if isinstance(a, float) or isinstance(b, float) else op(a, b)
    if is_size(a) and is_size(b):
        return formula(a, b)
    return Computed(float, op, a, b) if isinstance(a, float) or isinstance(b, float) else op(a, b)


def sym_min(a: Any, b: Any) -> Any:
    """min(a, b) as a formula. Python's own min compares, and so traces each answer."""
    return extreme(_C.sym_min, min, a, b)


def sym_max(a: Any, b: Any) -> Any:
    """max(a, b) as a formula. Python's own max compares, and so traces each answer."""
    return extreme(_C.sym_max, max, a, b)


def sym_constrain_range(size: int, *, min: int | None = None, max: int | None = None) -> None:
    """Fails each call in which the size is out of the range. Unlike an assert, it takes a size that depends on data."""
    if min is not None:
        _C.sym_check_le(min, size)
    if max is not None:
        _C.sym_check_le(size, max)
