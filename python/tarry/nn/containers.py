"""Modules that hold other modules, or parameters, by position or by name."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import TYPE_CHECKING, Any

from .._tensor import Tensor
from .module import Module, Parameter

if TYPE_CHECKING:
    from typing_extensions import Self


class Container(Module):
    """Its entries are its modules."""

    def _entries(self) -> dict[str, Any]:
        return self._modules

    def _put(self, name: str, entry: Any) -> None:
        self.add_module(name, entry)

    def __len__(self) -> int:
        return len(self._entries())


class ParameterContainer(Container):
    def _entries(self) -> dict[str, Any]:
        return self._parameters

    def _put(self, name: str, entry: Tensor) -> None:
        self.register_parameter(name, entry if isinstance(entry, Parameter) else Parameter(entry))


class ModuleList(Container):
    """Modules named "0", "1" and so on."""

    def __init__(self, modules: Iterable[Any] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def _with_entries(self, entries: dict[str, Any]) -> Any:
        return type(self)(entries.values())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries().values())

    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            return self._with_entries(dict(list(self._entries().items())[position]))
        if not -len(self) <= position < len(self):
            raise IndexError(f"{type(self).__name__} has no entry {position}; it has {len(self)}")
        return list(self)[position]

    def __setitem__(self, position: int, entry: Any) -> None:
        self._put(list(self._entries())[position], entry)

    def __delitem__(self, position: int | slice) -> None:
        entries = list(self)
        del entries[position]
        self._entries().clear()
        self.extend(entries)

    def append(self, entry: Any) -> Self:
        self._put(str(len(self)), entry)
        return self

    def extend(self, entries: Iterable[Any]) -> Self:
        for entry in list(entries):
            self.append(entry)
        return self

    __iadd__ = extend

    def insert(self, index: int, entry: Any) -> None:
        entries = list(self)
        entries.insert(index, entry)
        self._entries().clear()
        self.extend(entries)


class ParameterList(ParameterContainer, ModuleList):
    pass


class Sequential(ModuleList):
    """Applies its modules in order. They come as arguments, or as one dict with their names."""

    def __init__(self, *modules: Any) -> None:
        is_named = len(modules) == 1 and isinstance(modules[0], Mapping)
        super().__init__(() if is_named else modules)
        for name, module in modules[0].items() if is_named else ():
            self.add_module(name, module)

    def _with_entries(self, entries: dict[str, Any]) -> Any:
        return Sequential(entries)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleDict(Container):
    def __init__(self, modules: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None) -> None:
        super().__init__()
        self.update(modules or {})

    def update(self, modules: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        for name, entry in dict(modules).items():
            self._put(name, entry)

    def __setitem__(self, name: str, entry: Any) -> None:
        self._put(name, entry)

    def __getitem__(self, name: str) -> Any:
        return self._entries()[name]

    def __delitem__(self, name: str) -> None:
        del self._entries()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def keys(self) -> KeysView[str]:
        return self._entries().keys()

    def values(self) -> ValuesView[Any]:
        return self._entries().values()

    def items(self) -> ItemsView[str, Any]:
        return self._entries().items()


class ParameterDict(ParameterContainer, ModuleDict):
    pass
