"""What a trace assumes of Python's state, and what the traced body does to it.

A replay runs no Python. So each call first checks that the places which the body can read hold what they held, and
afterwards repeats the body's assignments. A place whose tensor keeps being replaced is not checked: its tensor is
passed as one more input.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterator
from functools import partial
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from ._bytecode import Use
from ._nests import Layout, holds_sizes, holds_tensors, put_together, take_apart, values_in
from ._places import MISSING, PLAIN, Place, Reach, Watched
from ._tensor import Tensor
from .errors import Error

# A larger array is likely to be a data set, which the body can reach by some name but does not read.
MAX_ARRAY_BYTES = 1 << 16


def can_be_input(value: Any) -> bool:
    """A tensor without a gradient, or a tuple of them. The identity of a parameter or of a list matters."""
    if isinstance(value, tuple):
        return bool(value) and all(map(can_be_input, value))
    return type(value) is Tensor and not value.requires_grad


def is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    return isinstance(a, PLAIN) and repr(a) == repr(b)


class Guards:
    """The state that a body can reach, before it runs.

    The tensors that become inputs are those that the body assigns over, and those in the places whose identities are in
    `replaced`. With None, none do.
    """

    def __init__(self, roots: list[Any], replaced: Container[Any] | None) -> None:
        self.reach = reach = Reach(roots)
        self.inputs: list[tuple[Place, Layout]] = []
        self._places: list[Place] = []
        for identity, place in reach.read.items():
            varies = replaced is not None and (identity in replaced or identity in reach.assigned)
            if varies and can_be_input(place.read()):
                self.inputs.append((place, take_apart(place.read(), [])))
            else:
                self._places.append(place)
        # Most are items of dicts. They go first, to be read by one map(), with no Python code for each.
        self._places.sort(key=lambda place: not isinstance(place.owner, dict))
        items = [place for place in self._places if isinstance(place.owner, dict)]
        self._dicts, self._keys = [place.owner for place in items], [place.key for place in items]
        self._others = self._places[len(items) :]
        self._values = [place.read() for place in self._places]
        self._sized = [container for container, _ in reach.sized.values()]
        self._lengths = list(map(len, self._sized))
        arrays = [each for each in reach.objects.values() if isinstance(each, np.ndarray)]
        self._arrays = [(array, array.tobytes()) for array in arrays if array.nbytes <= MAX_ARRAY_BYTES]
        # What makes the trace good for one call only: a stream, or a place that the body changed and that has no guard.
        self.expired = reach.stream

    def hold(self) -> bool:
        if self.expired or list(map(len, self._sized)) != self._lengths:
            return False
        if self._arrays and any(array.tobytes() != contents for array, contents in self._arrays):
            return False
        values = chain(map(dict.get, self._dicts, self._keys, repeat(MISSING)), map(Place.read, self._others))
        if all(map(operator.is_, values, self._values)):
            return not self.inputs or not self._inputs_changed()
        return not self.changed_places()

    def _inputs_changed(self) -> list[Place]:
        return [p for p, layout in self.inputs if not can_be_input(p.read()) or take_apart(p.read(), []) != layout]

    def changed_places(self) -> list[Place]:
        pairs = zip(self._places, self._values, strict=True)
        return [place for place, value in pairs if not is_same(place.read(), value)] + self._inputs_changed()

    def cause(self) -> str | None:
        """The name of something that has changed."""
        sizes = zip(self.reach.sized.values(), self._lengths, strict=True)
        names = [place.name for place in self.changed_places()]
        names += [name for (container, name), length in sizes if len(container) != length]
        return names[0] if names else self.expired

    def add_inputs(self, tensors: list[Tensor]) -> None:
        for place, _ in self.inputs:
            take_apart(place.read(), tensors)


class Assignment(NamedTuple):
    """store(value) is to be called. `place` is None for a change to a sequence as a whole."""

    store: Callable[[Any], Any]
    value: Any
    name: str
    is_read: bool  # the body's results may depend on it
    place: Place | None = None


def refill(sequence: Any, items: list[Any]) -> None:
    sequence.clear()
    sequence.extend(items)


def add_to(place: Place, amount: float) -> None:
    place.write(place.read() + amount)


class Journal:
    """One run of a body: it puts traced inputs in their places, and in the end takes back what the body assigned."""

    def __init__(self, guards: Guards, traced: Iterator[Tensor] | None = None) -> None:
        """Without `traced`, it follows a part of a run, whose inputs are in their places."""
        self._guards, reach = guards, guards.reach
        self._real = []
        if traced is not None:
            self._real = [(place, place.read()) for place, _ in guards.inputs]
            for place, layout in guards.inputs:
                place.write(put_together(layout, traced))
        self._contents = [(each, name, each.copy()) for each, name in reach.containers.values()]
        loose = [place for place in (reach.read | reach.assigned).values() if id(place.owner) not in reach.containers]
        self._variables = [(place, place.read()) for place in loose]

    def _changed_places(self) -> Iterator[tuple[Place, Any]]:
        """With their old values."""
        yield from ((place, old) for place, old in self._variables if place.read() is not old)
        for container, name, old in self._contents:
            if isinstance(container, dict):
                keys = [*old, *(key for key in container if key not in old)]
            else:
                keys = list(range(len(old))) if len(container) == len(old) else []
            for key in keys:
                place = Place(container, key, f"{name}.{key}" if isinstance(key, str) else f"{name}[...]")
                if place.read() is not (before := place._replace(owner=old).read()):
                    yield self._guards.reach.read.get(place.identity, place), before

    def _take_back_places(self) -> Iterator[Assignment]:
        reach = self._guards.reach
        for place, old in list(self._changed_places()):
            new = place.read()
            is_guarded = place.identity in reach.read or id(place.owner) in reach.sized
            # Unguarded, it was absent or only counted in. The next trace guards it if it can reach the results.
            use = reach.attributes.get(place.key, Use.NONE) if isinstance(place.key, str) else Use.NONE
            is_new = old is MISSING and Use.READ in use
            needs_guard = not is_guarded and (is_new or (isinstance(old, int | float) and holds_tensors(new)))
            if needs_guard:
                self._guards.expired = place.name
            if is_guarded or is_new or holds_tensors(new) or holds_sizes(new):
                place.write(old)
                yield Assignment(place.write, new, place.name, is_guarded or needs_guard, place)
            elif place.identity in reach.counters and isinstance(old, int | float) and isinstance(new, int | float):
                place.write(old)
                yield Assignment(partial(add_to, place), new - old, place.name, False, place)

    def _take_back_sequences(self) -> Iterator[Assignment]:
        for sequence, name, old in self._contents:
            if isinstance(sequence, dict) or len(sequence) == len(old):
                continue
            new = list(sequence)
            if id(sequence) in self._guards.reach.sized:
                refill(sequence, old)
                yield Assignment(partial(refill, sequence), new, name, True)
            elif holds_tensors(new[len(old) :]):
                refill(sequence, old)
                yield Assignment(sequence.extend, new[len(old) :], name, False)

    def take_back(self) -> list[Assignment]:
        """What the body did to guarded places and to counters, and the tensors that it stored anywhere."""
        assignments = [*self._take_back_places(), *self._take_back_sequences()]
        for place, value in self._real:
            place.write(value)
        return assignments


def refuse_new_parameters(assignment: Assignment, known: Container[int]) -> None:
    """The outputs of a trace are plain tensors, so they cannot become parameters."""
    for value in values_in(assignment.value):
        is_parameter = isinstance(value, Tensor) and value.requires_grad and value.is_leaf
        has_state = isinstance(value, Watched) and bool(getattr(value, "state_dict", dict)())
        if id(value) not in known and (is_parameter or has_state):
            raise Error(
                f"compile: the function makes {assignment.name}, a new {type(value).__name__}, and keeps it; make it "
                "before the first call, or call the function once before it is compiled"
            )
