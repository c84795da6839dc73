"""Branches and loops that depend on tensors, and that stay branches and loops in a compiled function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import _C, _tracing
from ._guards import Journal
from ._nests import SLOT, Layout, put_together, take_apart
from ._symbolic import as_operand
from ._tensor import Tensor
from .errors import Error

Result = TypeVar("Result")

MAX_OUTPUTS = 1024


def flatten(nest: Any, leaves: list[Any]) -> Layout:
    """As take_apart, but a number is a leaf too: it may differ between branches or steps, and becomes a tensor."""
    if isinstance(nest, tuple | list | dict):
        keys, items = (tuple(nest), nest.values()) if isinstance(nest, dict) else (None, nest)
        return Layout(type(nest), keys, tuple([flatten(item, leaves) for item in items]))
    found: list[Any] = [nest] if isinstance(nest, int | float) else []
    layout = SLOT if found else take_apart(nest, found)
    leaves += map(as_operand, found)
    return layout


def sketch(layout: Layout) -> str:
    return repr(put_together(layout, iter(lambda: "tensor", None))).replace("'tensor'", "tensor")


class Structure:
    """The nest that several calls must all give."""

    def __init__(self, what: str) -> None:
        self.what = what
        self.layout: Layout | None = None

    def flatten(self, nest: Any) -> list[Any]:
        leaves: list[Any] = []
        layout = flatten(nest, leaves)
        if self.layout is not None and layout != self.layout:
            raise TypeError(f"{self.what} must have one structure, not both {sketch(self.layout)} and {sketch(layout)}")
        self.layout = layout
        return leaves

    def rebuild(self, leaves: Sequence[Tensor]) -> Any:
        return None if self.layout is None else put_together(self.layout, iter(leaves))


def run(body: Callable[..., Result], *arguments: Any) -> Result:
    """A call repeats a trace's effects on Python once, however often the body runs. So a body may have none."""
    notes = _tracing.current.notes
    if notes is None:
        return body(*arguments)
    deferred, journal = len(notes.deferred), Journal(notes.guards)
    result = body(*arguments)
    if len(notes.deferred) > deferred:
        raise Error("in a compiled function, a branch or a loop cannot step a scheduler")
    if assignments := journal.take_back():
        raise Error(
            f"in a compiled function, a branch or a loop cannot change {assignments[0].name}; return the value, or "
            "write it to a tensor"
        )
    return result


def cond(
    predicate: Tensor | bool,
    if_true: Callable[..., Result],
    if_false: Callable[..., Result],
    operands: Sequence[Any] = (),
) -> Result:
    """if_true(*operands) if the predicate, of one element, holds, and otherwise if_false(*operands).

    Both give the same nest of tensors, of the same dtypes and ranks. Only the branch that is taken runs.
    """
    if not isinstance(operands, tuple | list):
        raise TypeError(f"cond: the operands must be a tuple, not {type(operands).__name__}")
    results = Structure("cond: the results of the branches")

    def branch(body: Callable[..., Result]) -> Callable[[tuple[Tensor, ...]], list[Any]]:
        return lambda _: results.flatten(run(body, *operands))

    result: Result = results.rebuild(_C.cond(as_operand(predicate), branch(if_true), branch(if_false), MAX_OUTPUTS))
    return result


def while_loop(condition: Callable[..., Any], body: Callable[..., Any], carried: Sequence[Any]) -> tuple[Any, ...]:
    """Replaces `carried` by body(*carried) for as long as condition(*carried) holds, and gives the last.

    The body keeps the structure, the dtypes and the shapes. There is no gradient through the loop.
    """
    if not isinstance(carried, tuple | list):
        raise TypeError(f"while_loop: the carried values must be a tuple, not {type(carried).__name__}")
    state = Structure("while_loop: the carried values")

    def ask(values: tuple[Tensor, ...]) -> list[Any]:
        return [as_operand(run(condition, *state.rebuild(values)))]

    def step(values: tuple[Tensor, ...]) -> list[Any]:
        following = run(body, *state.rebuild(values))
        return state.flatten(tuple(following) if isinstance(following, tuple | list) else (following,))

    last: tuple[Any, ...] = state.rebuild(_C.while_loop(ask, step, state.flatten(tuple(carried))))
    return last


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    initial: Any,
    xs: Any = None,
    *,
    length: int | Tensor | None = None,
    reverse: bool = False,
    condition: Callable[[Any], Any] | None = None,
) -> tuple[Any, Any]:
    """Calls step(carry, x), which gives (carry, y), for each x along axis 0 of xs. Gives the last carry, and the ys.

    Each of these may be a tensor, a nest of them or None. Without xs, `length` is the number of steps. A reverse scan
    starts from the last x, and leaves each y in the row of its x. condition(carry) is asked before each step, and may
    end the scan early; the ys then have a row for each step that ran, and there is no gradient.
    """
    state, rows, ys = Structure("scan: the carry"), Structure("scan: the xs"), Structure("scan: the ys")
    carried, scanned = state.flatten(initial), rows.flatten(xs)
    count = len(carried)

    def take_step(values: tuple[Tensor, ...]) -> list[Any]:
        pair = run(step, state.rebuild(values[:count]), rows.rebuild(values[count:]))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("scan: the step must give a pair, (carry, y)")
        return state.flatten(pair[0]) + ys.flatten(pair[1])

    ask = None if condition is None else lambda values: [as_operand(run(condition, state.rebuild(values)))]
    if type(length) is int and length < 0:
        raise ValueError(f"scan: the length is {length}, but must not be negative")
    results = _C.scan(ask, take_step, carried, scanned, MAX_OUTPUTS, -1 if length is None else length, reverse)
    return state.rebuild(results[:count]), ys.rebuild(results[count:])
