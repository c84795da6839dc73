"""Normalisations and their gradients.

ATen's norms also give their statistics, for their gradients to take. So they are formulas here, the same that Tarry's
own norms are made of, and become the same kernels.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ... import _C
from ..._tensor import Tensor
from .table import TABLE, lowers, wide

Gradients = tuple[Tensor, Tensor, Tensor]


def moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = _C.mean(wide(x), axes, True)
    return mean, _C.mean(_C.square(wide(x) - mean), axes, True)


def input_gradient(gradient: Tensor, y: Tensor, inverse_std: Tensor, axes: Sequence[int]) -> Tensor:
    """For y = (x - mean) / std."""
    return (gradient - _C.mean(gradient, axes, True) - y * _C.mean(gradient * y, axes, True)) * inverse_std


def times(x: Tensor, weight: Tensor | None) -> Tensor:
    return x if weight is None else x * wide(weight)


def affine(y: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    return times(y, weight) if bias is None else times(y, weight) + wide(bias)


def by_channel(vector: Any, x: Tensor) -> Any:
    return None if vector is None else wide(vector).reshape(x.size(1), *[1] * (x.ndim - 2))


def all_but_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.ndim)]


@lowers("native_layer_norm")
def layer_norm(x: Tensor, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> tuple[Tensor, ...]:
    mean, variance = moments(x, list(range(-len(shape), 0)))
    inverse_std = _C.rsqrt(variance + eps)
    return affine((wide(x) - mean) * inverse_std, weight, bias), mean, inverse_std


@lowers("native_layer_norm_backward")
def layer_norm_backward(
    gradient: Tensor, x: Tensor, shape: Sequence[int], mean: Tensor, inverse_std: Tensor, weight: Any, *_: Any
) -> Gradients:
    gradient, y = wide(gradient), (wide(x) - mean) * inverse_std
    rows, axes = list(range(x.ndim - len(shape))), list(range(-len(shape), 0))
    at_input = input_gradient(times(gradient, weight), y, inverse_std, axes)
    return at_input, _C.sum(gradient * y, rows, False), _C.sum(gradient, rows, False)


def in_groups(x: Tensor, groups: int) -> Tensor:
    return x.reshape(x.size(0), groups, x.size(1) // groups, *x.shape[2:])


@lowers("native_group_norm")
def group_norm(x: Tensor, weight: Any, bias: Any, *sizes: Any) -> tuple[Tensor, ...]:
    *_, groups, eps = sizes
    mean, variance = moments(in_groups(x, groups), list(range(2, x.ndim + 1)))
    inverse_std = _C.rsqrt(variance + eps)
    y = ((in_groups(wide(x), groups) - mean) * inverse_std).reshape(x.shape)
    return affine(y, by_channel(weight, x), by_channel(bias, x)), mean.flatten(1), inverse_std.flatten(1)


@lowers("native_group_norm_backward")
def group_norm_backward(
    gradient: Tensor, x: Tensor, mean: Tensor, inverse_std: Tensor, weight: Any, *_: Any
) -> Gradients:
    groups, others = mean.size(1), all_but_channels(x)
    mean, inverse_std = (wide(each).reshape(*each.shape, *[1] * (x.ndim - 1)) for each in (mean, inverse_std))
    gradient, y = wide(gradient), (in_groups(wide(x), groups) - mean) * inverse_std
    scaled = in_groups(times(gradient, by_channel(weight, x)), groups)
    at_input = input_gradient(scaled, y, inverse_std, list(range(2, y.ndim))).reshape(x.shape)
    return at_input, _C.sum(gradient * y.reshape(x.shape), others, False), _C.sum(gradient, others, False)


@lowers("_native_batch_norm_legit_functional")
def batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, momentum: float, eps: float
) -> tuple[Any, ...]:
    """Gives the result, the batch's mean and 1 / std, and the new running statistics."""
    if not training:
        y = _C.batch_norm(x, mean, variance, weight, bias, False, momentum, eps)
        return y, mean, _C.rsqrt(wide(variance) + eps), mean, variance
    own_mean, own_variance = (each.flatten() for each in moments(x, all_but_channels(x)))
    if mean is not None:
        count = math.prod(x.size(axis) for axis in all_but_channels(x))
        mean = wide(mean) * (1 - momentum) + own_mean * momentum
        variance = wide(variance) * (1 - momentum) + own_variance * count / (count - 1) * momentum
    inverse_std = _C.rsqrt(own_variance + eps)
    y = (wide(x) - by_channel(own_mean, x)) * by_channel(inverse_std, x)
    return affine(y, by_channel(weight, x), by_channel(bias, x)), own_mean, inverse_std, mean, variance


TABLE |= {
    "_native_batch_norm_legit.no_stats": lambda x, w, b, *rest: batch_norm(x, w, b, None, None, *rest)[:3],
    "_native_batch_norm_legit_no_training": lambda x, w, b, m, v, *rest: batch_norm(x, w, b, m, v, False, *rest)[:3],
}


@lowers("native_batch_norm_backward")
def batch_norm_backward(gradient: Tensor, x: Tensor, weight: Any, *rest: Any) -> Gradients:
    running_mean, running_variance, mean, inverse_std, training, eps, _ = rest
    if not training:
        mean, inverse_std = running_mean, _C.rsqrt(wide(running_variance) + eps)
    # Unlike the normalised input, the centred one is cheap enough not to be stored.
    axes, gradient, centred = all_but_channels(x), wide(gradient), wide(x) - by_channel(mean, x)
    at_weight, at_bias = _C.sum(gradient * centred, axes, False) * inverse_std, _C.sum(gradient, axes, False)
    if training:
        count = math.prod(x.size(axis) for axis in axes)
        gradient = gradient - by_channel(at_bias / count, x) - centred * by_channel(at_weight * inverse_std / count, x)
    return gradient * by_channel(times(inverse_std, weight), x), at_weight, at_bias


@lowers("_weight_norm_interface_backward")
def weight_norm_backward(gradient: Tensor, v: Tensor, g: Tensor, norms: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """For w = g * v / |v|, with a norm for each position along the axis."""
    direction = wide(v) / norms
    at_g = _C.sum(wide(gradient) * direction, [each for each in range(v.ndim) if each != axis], True)
    return (wide(gradient) - direction * at_g) * (wide(g) / norms), at_g.reshape(g.shape)
