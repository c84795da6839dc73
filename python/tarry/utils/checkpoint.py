"""Activation checkpointing, as in torch.utils.checkpoint."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from .. import _C
from .._nests import Layout, put_together, take_apart
from .._tensor import Tensor

__all__ = ["checkpoint", "checkpoint_sequential"]

Result = TypeVar("Result")

MAX_OUTPUTS = 1024


def checkpoint(
    function: Callable[..., Result],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Result:
    """function(*args, **kwargs), whose inside the backward pass computes again rather than keep.

    The function itself is called only once, and its random draws always come out the same, so `use_reentrant` and
    `preserve_rng_state` change nothing.
    """
    leaves: list[Any] = []
    layouts: list[Layout] = []

    def body(_: tuple[Tensor, ...]) -> list[Tensor]:
        layouts.append(take_apart(function(*args, **kwargs), leaves))
        return [leaf for leaf in leaves if isinstance(leaf, Tensor)]

    held = iter(_C.checkpoint(body, MAX_OUTPUTS))
    result: Result = put_together(layouts[0], (next(held) if isinstance(leaf, Tensor) else leaf for leaf in leaves))
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Applies the functions in turn, in so many segments, each but the last of which is a checkpoint."""
    layers = list(functions)
    if not 1 <= segments <= len(layers):
        raise ValueError(f"checkpoint_sequential: {len(layers)} functions cannot make {segments} segments")

    def run(start: int, end: int, x: Any) -> Any:
        return functools.reduce(lambda y, layer: layer(y), layers[start:end], x)

    size = len(layers) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        input = checkpoint(run, start, start + size, input)
    return run(last, len(layers), input)
