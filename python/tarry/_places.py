"""The places where Python keeps what a function's body can read: variables, attributes and the items of containers.

They are found by following the names in the body's code from its globals, its closure and its arguments, through the
functions and objects that those lead to. That finds more than one run reads, which can only cost a trace.
"""

from __future__ import annotations

import collections
import functools
import io
import operator
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ._bytecode import Use, merge, names_in
from ._tensor import Tensor

MISSING = object()
PLAIN = (bool, int, float, str, bytes, type(None), np.generic)
SEQUENCES = (list, collections.deque)
LIBRARIES = sys.stdlib_module_names | {"numpy", "tarry"}
CALLED_BY_SYNTAX = ("__call__", "__getitem__", "__iter__", "__enter__", "__exit__")


class Place(NamedTuple):
    """An item of a dict or a sequence, or else an attribute: of a cell, of a class, or in __slots__."""

    owner: Any
    key: Any
    name: str  # for messages

    @property
    def identity(self) -> tuple[int, Any]:
        return id(self.owner), id(self.key) if isinstance(self.key, Tensor) else self.key

    def read(self) -> Any:
        owner, key, _ = self
        if isinstance(owner, dict):
            return dict.get(owner, key, MISSING)
        try:
            return owner[key] if isinstance(owner, SEQUENCES) else getattr(owner, key, MISSING)
        except (IndexError, ValueError):  # a sequence that has shrunk, or an empty cell
            return MISSING

    def write(self, value: Any) -> None:
        is_item = isinstance(self.owner, (dict, *SEQUENCES))
        if value is not MISSING:
            (operator.setitem if is_item else setattr)(self.owner, self.key, value)
        elif self.read() is not MISSING:
            (operator.delitem if is_item else delattr)(self.owner, self.key)


class Watched:
    """An object of this package that a body can reach. The walk does not read the package's code, so it asks."""

    def _attributes_read(self) -> Iterable[str]:
        return ()


def package_of(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", None)
    return str(name).partition(".")[0]


def is_stream(thing: Any) -> bool:
    """An iterator, or a source of random numbers other than this package's."""
    module = thing.__name__ if isinstance(thing, types.ModuleType) else str(type(thing).__module__)
    is_random = f"{module}.".startswith(("random.", "numpy.random."))
    return is_random or (isinstance(thing, Iterator) and not isinstance(thing, io.IOBase))


class Reach:
    """All that can be reached from some roots, as it is now."""

    def __init__(self, roots: list[Any]) -> None:
        self.attributes = dict.fromkeys(CALLED_BY_SYNTAX, Use.READ)
        self.packages = {package_of(roots[0])}
        known = None
        # The code met later in a walk may name attributes of the objects met earlier.
        while known != (self.attributes, self.packages):
            known = dict(self.attributes), set(self.packages)
            self._walk(roots)

    def _walk(self, roots: list[Any]) -> None:
        self.objects: dict[int, Any] = {}  # by id, all but plain values
        self.read: dict[Any, Place] = {}  # by identity, the places whose values the results may depend on
        self.assigned: dict[Any, Place] = {}  # likewise, the variables and attributes that the code assigns to
        self.counters: dict[Any, Place] = {}  # likewise, the attributes that it adds to
        self.containers: dict[int, tuple[Any, str]] = {}  # by id, the dicts and sequences met, with their names
        self.sized: dict[int, tuple[Any, str]] = {}  # those of them whose lengths the results may depend on
        self.stream: str | None = None  # the name of something that gives another value each time it is asked
        self._visited: set[tuple[int, Use]] = set()
        self._pending = [(root, "an argument", Use.READ) for root in roots]
        while self._pending:
            value, name, use = self._pending.pop()
            if not isinstance(value, PLAIN) and value is not MISSING and (id(value), use) not in self._visited:
                self._visited.add((id(value), use))
                self.objects[id(value)] = value
                self._visit(value, name, use)
                if is_stream(value) or (value is np and "random" in self.attributes):
                    self.stream = name

    def _follow(self, values: Iterable[Any], name: str) -> None:
        self._pending += [(value, name, Use.READ) for value in values]

    def _add(self, place: Place, use: Use) -> None:
        value = place.read()
        if Use.CALLED in use and (callable(value) or value is MISSING):
            use |= Use.READ
        if Use.ASSIGNED in use:
            self.assigned[place.identity] = place
        if Use.READ in use or (use & (Use.COUNTED | Use.APPENDED) and not isinstance(value, PLAIN)):
            self.read[place.identity] = place
            self._pending.append((value, place.name, use))

    def _is_library(self, thing: Any) -> bool:
        """Installed code is not followed, unless it is the body's own package or defines one of its layers."""
        package = package_of(thing)
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package in LIBRARIES or ("-packages" in file and package not in self.packages)

    def _visit(self, value: Any, name: str, use: Use) -> None:
        if isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.MethodType):
            self._follow([value.__func__, value.__self__], name)
        elif isinstance(value, types.BuiltinMethodType):
            self._follow([value.__self__] * is_stream(value.__self__), name)
        elif isinstance(value, functools.partial):
            self._follow([value.func, *value.args, *value.keywords.values()], name)
        elif isinstance(value, tuple):
            self._follow(value, name)
        elif isinstance(value, (dict, *SEQUENCES)):
            self._visit_container(value, name, use)
        elif isinstance(value, type):
            self._visit_class(value, self.attributes)
        elif not isinstance(value, Tensor) and not (isinstance(value, types.ModuleType) and self._is_library(value)):
            self._visit_object(value, name)

    def _visit_function(self, function: types.FunctionType) -> None:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        # functools.wraps gives a wrapper the module of what it wraps, but its globals are its own.
        if self._is_library(sys.modules.get(function.__globals__.get("__name__", ""), function)):
            self._follow([getattr(function, "__wrapped__", None)], function.__name__)
            return
        names = names_in(function.__code__)
        merge(self.attributes, names.attributes)
        if "getattr" in names.variables:
            self.attributes["*"] = Use.READ
        for name, use in names.variables.items():
            if name in cells:
                self._add(Place(cells[name], "cell_contents", name), use)
            elif name in function.__globals__ or Use.ASSIGNED in use:
                self._add(Place(function.__globals__, name, name), use)
        self._follow([function.__defaults__, *(function.__kwdefaults__ or {}).values()], function.__name__)

    def _visit_container(self, container: Any, name: str, use: Use) -> None:
        self.containers[id(container)] = container, name
        if Use.READ in use:
            self.sized[id(container)] = container, name
        if use & (Use.READ | Use.COUNTED):
            is_registry = name.endswith(("._parameters", "._buffers", "._modules"))
            for key in list(container) if isinstance(container, dict) else range(len(container)):
                shown = f"[{key!r}]" if isinstance(key, PLAIN) else "[...]"
                if is_registry:
                    place = Place(container, key, f"{name.rpartition('.')[0]}.{key}")
                    self._add(place, Use.READ | self.attributes.get(str(key), Use.NONE))
                else:
                    self._add(Place(container, key, name + shown), use & ~(Use.ASSIGNED | Use.OVERWRITTEN))

    def _visit_class(self, cls: type, attributes: dict[str, Use]) -> set[str]:
        """Gives the names that the class has, of those asked for."""
        found = set()
        for base in (base for base in cls.__mro__ if not self._is_library(base)):
            for key in vars(base).keys() & attributes.keys():
                found.add(key)
                member = vars(base)[key]
                if hasattr(type(member), "__get__"):
                    self._follow([member, *(getattr(member, part, None) for part in ("__func__", "fget"))], key)
                else:
                    self._add(Place(base, key, f"{base.__name__}.{key}"), attributes[key])
        return found

    def _visit_object(self, thing: Any, name: str) -> None:
        own = thing.__dict__ if type(thing).__dictoffset__ else {}
        attributes = self.attributes
        if isinstance(thing, Watched):
            self.packages |= {package_of(base) for base in type(thing).__mro__}
            read = [*thing._attributes_read(), *(own if "*" in attributes and "_modules" in own else ())]
            attributes = attributes | {key: attributes.get(key, Use.NONE) | Use.READ for key in read}
        name = type(thing).__name__ if name == "an argument" else name
        self.containers[id(own)] = own, name
        # An attribute that is absent now may be set later, and hide the class's.
        for key in self._visit_class(type(thing), attributes) | (own.keys() & attributes.keys()):
            in_slot = isinstance(getattr(type(thing), key, None), types.MemberDescriptorType)
            place, use = Place(thing if in_slot else own, key, f"{name}.{key}"), attributes[key]
            if Use.COUNTED in use:
                self.counters[place.identity] = place
            self._add(place, use | Use.READ if Use.COUNTED | Use.OVERWRITTEN in use else use)
