"""One C function of a compiled Python function: for one layout of the arguments, while its guards hold."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from . import _C, _tracing
from ._builtins import keeping_sizes
from ._dtype import DType
from ._guards import Assignment, Guards, Journal, refuse_new_parameters
from ._nests import Layout, holds_tensors, put_together, take_apart, values_in
from ._places import MISSING
from ._symbolic import ReturnedInt, Symbolic, as_operand
from ._tensor import Tensor
from .errors import Error, OutOfRangeError, ShapeError

Body = Callable[[tuple[Tensor, ...], _tracing.Notes], list[Tensor]]

MAX_OUTPUTS = 4096
# C keeps 32 traces, but does not say which it drops. Past this many outcomes, the variant is made anew.
MAX_OUTCOMES = 64


class Running(threading.local):
    """The body of the call that this thread is making, for the binding to run if there is no trace yet."""

    body: Callable[[tuple[Tensor, ...]], Sequence[Tensor]]


running = Running()


def trace(inputs: tuple[Tensor, ...]) -> Sequence[Tensor]:
    return running.body(inputs)


class OutOfDate(BaseException):
    """Abandons a trace that met a mirror which was not brought up to date before it."""


class NeedsGradient(BaseException):
    """Abandons a trace whose results are to carry gradients."""


class Outcome(NamedTuple):
    """How a replay's outputs become the function's result and its effects in Python."""

    result: Layout
    effects: list[tuple[Callable[..., object], Layout]]  # functions, with the tuples of their arguments
    sources: list[int]  # for each leaf of those arguments, its position in (*inputs, *kept, *outputs)
    kept: list[Any]  # objects from before the call
    numbers: dict[int, type]  # the outputs that stand for Python's numbers, with their types

    def deliver(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Any:
        if self.numbers:
            outputs = [self.numbers[i](each.item()) if i in self.numbers else each for i, each in enumerate(outputs)]
        if self.effects:
            leaves = map([*inputs, *self.kept, *outputs].__getitem__, self.sources)
            for function, arguments in self.effects:
                function(*put_together(arguments, leaves))
        return put_together(self.result, iter(outputs))


class Run(NamedTuple):
    """What a body did."""

    result: Any
    assignments: list[Assignment]


class Variant:
    def __init__(
        self, function: Callable[..., Any], arguments: Layout, count: int, replaced: Container[Any] | None
    ) -> None:
        """`count` is the number of tensors among the arguments."""
        self.function, self.arguments = function, arguments
        roots = [function, *values_in(put_together(arguments, iter([None] * count)))]
        self.guards = Guards(roots, replaced)
        reached = self.guards.reach.objects.values()
        self.mirrors = {each: each._synchronize() for each in reached if isinstance(each, _tracing.Mirrored)}
        if self.mirrors and not self.guards.hold():  # an optimiser has just filled its state
            self.guards = Guards(roots, replaced)
        self.tensors = [key for key, each in self.guards.reach.objects.items() if isinstance(each, Tensor)]  # ids
        hidden: list[Tensor] = []
        self.guards.add_inputs(hidden)
        self.native = _C.compile(count + len(hidden), MAX_OUTPUTS)
        # The C function has a trace for each signature. The number of outputs tells which outcome a replay has.
        self._outcomes: dict[int, Outcome] = {}
        self._unmet: list[_tracing.Mirrored] = []  # those that the last run used, but the guards' walk did not find
        self.has_named_axes = False
        self.is_differentiable = False  # some trace had results that require gradients, and no backward pass

    def is_current(self) -> bool:
        return all(each._synchronize() is known for each, known in self.mirrors.items()) and self.guards.hold()

    def _trace(self, body: Body, traced: tuple[Tensor, ...]) -> list[Tensor]:
        tensors = [*traced, *(self.guards.reach.objects[key] for key in self.tensors)]
        expects_sizes = self.has_named_axes or any(_C.growable_axis(each) >= 0 for each in tensors)
        notes = _tracing.current.notes = _tracing.Notes(self.guards, expects_sizes)
        try:
            return body(traced, notes)
        finally:
            _tracing.current.notes = None
            for size in notes.sizes:
                size._outlive_trace()

    def _run(self, traced: tuple[Tensor, ...], notes: _tracing.Notes) -> Run:
        leaves = iter(traced)
        positional, keywords = put_together(self.arguments, leaves)
        journal = Journal(self.guards, leaves)
        try:
            with keeping_sizes():
                result = self.function(*positional, **keywords)
            for mirror in self.mirrors:
                mirror._synchronize()  # it raises for an edit that no replay could repeat
        except _tracing.Edited:
            if all(each in self.mirrors for each in notes.mirrors):
                raise
        finally:
            assignments = journal.take_back()
            self._unmet = [each for each in notes.mirrors if each not in self.mirrors]
        if self._unmet:
            raise OutOfDate
        return Run(result, assignments)

    def _body(
        self, needs_gradient: Callable[[], bool], traced: tuple[Tensor, ...], notes: _tracing.Notes
    ) -> list[Tensor]:
        run = self._run(traced, notes)
        outputs: list[Any] = []
        result = take_apart(run.result, outputs)
        known = self.guards.reach.objects.keys() | set(map(id, traced))
        for assignment in run.assignments:
            refuse_new_parameters(assignment, known)
        calls = [(each.store, (each.value,)) for each in run.assignments] + notes.deferred
        leaves: list[Any] = []
        effects = [(function, take_apart(arguments, leaves, known)) for function, arguments in calls]

        made = {id(leaf): leaf for leaf in leaves if id(leaf) not in known}
        outputs += [leaf for leaf in made.values() if all(leaf is not output for output in outputs)]
        if not notes.trains and any(isinstance(output, Tensor) and output.requires_grad for output in outputs):
            self.is_differentiable = True
            if needs_gradient():
                raise NeedsGradient
        kept = [leaf for leaf in leaves if id(leaf) in self.guards.reach.objects]
        positions = {id(each): position for position, each in reversed(list(enumerate([*traced, *kept, *outputs])))}
        kinds = {i: each._kind for i, each in enumerate(outputs) if isinstance(each, Symbolic)}
        numbers = {i: ReturnedInt if kind is int and notes.expects_sizes else kind for i, kind in kinds.items()}
        outputs = list(map(as_operand, outputs))
        outcome = Outcome(result, effects, [positions[id(leaf)] for leaf in leaves], kept, numbers)
        while (other := self._outcomes.setdefault(len(outputs), outcome)) is not outcome:
            if not effects and not other.effects and (other.result, other.numbers) == (result, numbers):
                break
            outputs.append(_C.zeros(0, DType.float32))
        if len(self._outcomes) > MAX_OUTCOMES:
            self.guards.expired = "the signature"
        return outputs

    def _saved_body(self, traced: tuple[Tensor, ...], notes: _tracing.Notes) -> list[Tensor]:
        """A saved function has no Python around it, so an assignment of a tensor becomes a write to the old one."""
        run = self._run(traced, notes)
        outputs: list[Tensor] = []
        take_apart(run.result, outputs)
        outputs = list(map(as_operand, outputs))
        outputs = [output.clone() for output in outputs] if run.assignments else outputs
        writes = []
        for _, value, name, _, place in (each for each in run.assignments if each.is_read):
            old = MISSING if place is None else place.read()
            if not holds_tensors(old) or take_apart(old, []) != take_apart(value, []):
                raise Error(f"a saved function cannot change {name}: keep state in tensors that exist beforehand")
            pairs = zip(values_in(old), values_in(value), strict=True)
            writes += [(target, new.detach().clone()) for target, new in pairs if isinstance(target, Tensor)]
        if notes.rescheduled:
            raise Error("a saved function cannot step a scheduler: write to its learning rate between calls")
        for target, new in writes:
            target.detach().copy_(new)
        return outputs

    def _with_body(self, body: Body, action: Callable[[], Any]) -> Any:
        while True:
            running.body = functools.partial(self._trace, body)
            try:
                return action()
            except OutOfDate:
                self.mirrors |= {each: each._synchronize() for each in self._unmet}
            except (ShapeError, OutOfRangeError) as error:
                # The exception was made at the op. C has since added the names of the axes to its own message.
                _, lead, axes = _C.last_error().partition("; the dynamic axes are ")
                error.args = (f"{error}{lead}{axes}",) if lead not in str(error) else error.args
                raise
            finally:
                del running.body

    def call(self, inputs: list[Tensor], needs_gradient: Callable[[], bool]) -> Any:
        self.guards.add_inputs(inputs)
        body = functools.partial(self._body, needs_gradient)
        outputs = self._with_body(body, lambda: _C.call(self.native, inputs, MAX_OUTPUTS))
        return self._outcomes[len(outputs)].deliver(inputs, outputs)

    def trace_for_saving(self, inputs: list[Tensor]) -> None:
        self._with_body(self._saved_body, lambda: _C.function_trace(self.native, inputs))
