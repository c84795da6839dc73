"""Nests: tuples, lists and dicts that hold tensors among other values."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ._exchange import from_array
from ._symbolic import Symbolic, simplest
from ._tensor import Tensor


class Layout(NamedTuple):
    """A nest with its tensors taken out."""

    kind: type
    content: Hashable = None  # a dict's keys, or a value that is no container
    children: tuple[Layout, ...] | None = None


SLOT = Layout(Tensor)


def take_apart(value: Any, leaves: list[Any], whole: Container[int] = ()) -> Layout:
    """Appends the tensors and the traced numbers to `leaves`; and, unopened, the objects whose ids are in `whole`."""
    if isinstance(value, Tensor) or (whole and id(value) in whole):
        leaves.append(value)
        return SLOT
    if isinstance(value, np.ndarray):
        leaves.append(from_array(value))
        return SLOT
    if isinstance(value, tuple | list):
        return Layout(type(value), None, tuple([take_apart(item, leaves, whole) for item in value]))
    if isinstance(value, dict):
        return Layout(type(value), tuple(value), tuple([take_apart(item, leaves, whole) for item in value.values()]))
    if isinstance(value := simplest(value), Symbolic):
        leaves.append(value)
        return SLOT
    # 0.0 equals -0.0, and NaN equals nothing.
    return Layout(float, value.hex()) if isinstance(value, float) else Layout(type(value), value)


def put_together(layout: Layout, leaves: Iterator[Any]) -> Any:
    kind: Any
    content: Any
    kind, content, children = layout
    if children is None:
        return next(leaves) if kind is Tensor else float.fromhex(content) if kind is float else content
    items = [put_together(child, leaves) for child in children]
    if content is not None:
        return kind(zip(content, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def values_in(nest: Any) -> Iterator[Any]:
    """Everything in the nest that is no container."""
    if isinstance(nest, tuple | list | dict):
        for item in nest.values() if isinstance(nest, dict) else nest:
            yield from values_in(item)
    else:
        yield nest


def holds_sizes(nest: Any) -> bool:
    return any(isinstance(simplest(value), Symbolic) for value in values_in(nest))


def holds_tensors(nest: Any) -> bool:
    return any(isinstance(value, Tensor) for value in values_in(nest))
