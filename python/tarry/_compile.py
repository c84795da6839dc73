"""Compiled functions over Python's arguments and results, which may nest tensors among other values."""

from __future__ import annotations

import functools
import inspect
import threading
import types
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

import numpy as np

from . import _C
from ._exchange import from_array
from ._tensor import Moves, Tensor
from .errors import Error

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
# For an argument's name or position, the (name, bound) of each dynamic axis.
Dynamic = Mapping[Any, Mapping[int, tuple[str, int]]]

MAX_OUTPUTS = 4096
MAX_VARIANTS = 64


class Layout(NamedTuple):
    """A nest of containers with its tensors taken out."""

    kind: type
    content: Hashable = None  # a dict's keys, or a value that is no container
    children: tuple[Layout, ...] | None = None


SLOT = Layout(Tensor)


def take_apart(value: Any, leaves: list[Any]) -> Layout:
    if isinstance(value, Tensor | np.ndarray):
        leaves.append(value if isinstance(value, Tensor) else from_array(value))
        return SLOT
    if isinstance(value, tuple | list):
        return Layout(type(value), None, tuple([take_apart(item, leaves) for item in value]))
    if isinstance(value, dict):
        return Layout(type(value), tuple(value), tuple([take_apart(item, leaves) for item in value.values()]))
    # 0.0 equals -0.0, and NaN equals nothing.
    return Layout(float, value.hex()) if isinstance(value, float) else Layout(type(value), value)


def put_together(layout: Layout, leaves: Iterator[Tensor]) -> Any:
    kind: Any
    content: Any
    kind, content, children = layout
    if children is None:
        return next(leaves) if kind is Tensor else float.fromhex(content) if kind is float else content
    items = [put_together(child, leaves) for child in children]
    if content is not None:
        return kind(zip(content, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


class Current(threading.local):
    """The body of the call that this thread is making, for the binding to run if there is no trace yet."""

    body: Callable[[tuple[Tensor, ...]], Sequence[Tensor]]


current = Current()


def trace(inputs: tuple[Tensor, ...]) -> Sequence[Tensor]:
    return current.body(inputs)


class Variant:
    """The C function for one layout of the arguments, and so for one set of the values that are no tensors."""

    def __init__(self, arguments: Layout, inputs: int) -> None:
        self.arguments = arguments
        self.native = _C.compile(inputs, MAX_OUTPUTS)
        self.results: dict[int, Layout] = {}  # by their number of tensors

    def run_body(self, function: Callable[..., Any], inputs: tuple[Tensor, ...]) -> list[Tensor]:
        positional, keywords = put_together(self.arguments, iter(inputs))
        outputs: list[Tensor] = []
        layout = take_apart(function(*positional, **keywords), outputs)
        if self.results.setdefault(len(outputs), layout) != layout:
            raise Error("compile: apart from its tensors, a function must return the same in each trace")
        return outputs

    def call(self, function: Callable[..., Any], inputs: list[Tensor]) -> Any:
        current.body = functools.partial(self.run_body, function)
        try:
            outputs = _C.call(self.native, inputs, MAX_OUTPUTS)
        finally:
            del current.body
        return put_together(self.results[len(outputs)], iter(outputs))

    def trace(self, function: Callable[..., Any], inputs: list[Tensor]) -> None:
        current.body = functools.partial(self.run_body, function)
        try:
            _C.function_trace(self.native, inputs)
        finally:
            del current.body


class Compiled(Generic[Arguments, Result]):
    """What tarry.compile returns. It has the attributes of the function or the module that it wraps."""

    def __init__(self, function: Callable[Arguments, Result], dynamic: Dynamic) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._dynamic = dynamic
        self._variants: dict[Layout, Variant] = {}
        self._moves = Moves.count

    def reset(self) -> None:
        """Forgets the traces, so that the next call runs the Python code again."""
        self._variants = {}
        self._moves = Moves.count

    def __call__(self, *positional: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if _C.is_tracing():
            return self._function(*positional, **keywords)
        inputs: list[Tensor] = []
        result: Result = self._variant_for(positional, keywords, inputs).call(self._function, inputs)
        return result

    def _trace(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> _C.Function:
        """The C function, whose last trace is now the one for these arguments."""
        inputs: list[Tensor] = []
        variant = self._variant_for(positional, keywords, inputs)
        variant.trace(self._function, inputs)
        return variant.native

    def _variant_for(self, positional: tuple[Any, ...], keywords: dict[str, Any], inputs: list[Tensor]) -> Variant:
        if self._moves != Moves.count:
            self.reset()
        layout = take_apart((positional, keywords), inputs)
        try:
            variant = self._variants.get(layout)
        except TypeError as unhashable:
            raise TypeError(f"compile: an argument must be hashable, or tensors in containers: {unhashable}") from None
        return variant or self._add_variant(layout, len(inputs))

    def _add_variant(self, layout: Layout, inputs: int) -> Variant:
        for optimizer in list(Moves.optimizers):
            optimizer._current()
        variant = Variant(layout, inputs)
        if self._dynamic:
            self._declare_dynamic(variant, inputs)
        kept = list(self._variants.items())[1 - MAX_VARIANTS :]
        self._variants = dict([*kept, (layout, variant)])
        return variant

    def _declare_dynamic(self, variant: Variant, inputs: int) -> None:
        """Axes apply to every tensor in their argument, which is found by binding stand-ins to the parameters."""
        stand_ins = [Tensor() for _ in range(inputs)]
        numbers = {id(stand_in): number for number, stand_in in enumerate(stand_ins)}
        positional, keywords = put_together(variant.arguments, iter(stand_ins))
        bound = inspect.signature(getattr(self._function, "forward", self._function)).bind(*positional, **keywords)
        bound.apply_defaults()
        arguments: dict[Any, Any] = dict(enumerate(bound.args)) | bound.arguments | bound.kwargs
        for key, axes in self._dynamic.items():
            if key not in arguments:
                raise ValueError(f"compile: dynamic names {key!r}, but the function has no such argument")
            tensors: list[Tensor] = []
            take_apart(arguments[key], tensors)
            for number in [numbers[id(tensor)] for tensor in tensors if id(tensor) in numbers]:
                for axis, (name, limit) in axes.items():
                    _C.function_dynamic(variant.native, number, axis, name, limit)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_function"), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._function, self._dynamic)


@overload
def compile(
    function: Callable[Arguments, Result], *, dynamic: Dynamic | None = None
) -> Compiled[Arguments, Result]: ...
@overload
def compile(
    *, dynamic: Dynamic | None = None
) -> Callable[[Callable[Arguments, Result]], Compiled[Arguments, Result]]: ...
def compile(function: Any = None, *, dynamic: Dynamic | None = None) -> Any:
    """Traces a function or a module once for each signature, and replays its plan after that.

    dynamic={"x": {0: ("batch", 512)}} lets one trace serve every extent of x's axis 0 up to 512. An argument goes by
    its name or its position, and axes of one name have one extent. The results carry no gradient, so call backward
    inside.
    """
    if not isinstance(dynamic, Mapping | None):
        raise TypeError('compile: dynamic must give each axis a name and a bound, as in {"x": {0: ("batch", 512)}}')
    return functools.partial(compile, dynamic=dynamic) if function is None else Compiled(function, dynamic or {})
