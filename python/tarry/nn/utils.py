"""Gradient clipping, and parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from .. import _C
from .._tensor import Tensor, listed


def clip_grad_norm_(parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float | str = 2.0) -> Tensor:
    """Scales the gradients so that their joint norm is at most max_norm, and returns the norm that they had."""
    return _C.clip_grad_norm_(listed(parameters), max_norm, float(norm_type))


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    _C.clip_grad_value_(listed(parameters), clip_value)


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    return _C.cat([parameter.flatten() for parameter in parameters], 0)


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    targets = list(parameters)
    for parameter, part in zip(targets, vec.detach().split([each.numel() for each in targets]), strict=True):
        parameter.detach().copy_(part.reshape_as(parameter))
