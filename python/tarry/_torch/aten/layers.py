"""Convolutions, pools, resampling and recurrent layers, with their gradients."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ... import _C
from ..._dtype import DType
from ..._tensor import Tensor
from .norms import all_but_channels
from .table import TABLE, filled, gradient_at, lowers, pull_back, require, wide

CONVOLUTIONS = {3: _C.conv1d, 4: _C.conv2d, 5: _C.conv3d}
TRANSPOSED_CONVOLUTIONS = {3: _C.conv_transpose1d, 4: _C.conv_transpose2d, 5: _C.conv_transpose3d}
GRID_FILTERS = (_C.FILTER_LINEAR, _C.FILTER_NEAREST, _C.FILTER_CUBIC)
GRID_PADDINGS = (_C.PAD_CONSTANT, _C.PAD_REPLICATE, _C.PAD_REFLECT)


@lowers("convolution")
def convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *how: Any) -> Tensor:
    stride, padding, dilation, transposed, output_padding, groups = how
    options: Any = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        return TRANSPOSED_CONVOLUTIONS[weight.ndim](x, weight, bias, options | {"output_padding": output_padding})
    return CONVOLUTIONS[weight.ndim](x, weight, bias, options)


@lowers("convolution_backward")
def convolution_backward(gradient: Tensor, x: Tensor, weight: Tensor, _: Any, *how: Any) -> tuple[Tensor, ...]:
    found = pull_back(lambda *operands: convolution(operands[0], operands[1], None, *how[:-1]), gradient, x, weight)
    return *found, _C.sum(gradient, all_but_channels(gradient), False)


@lowers("im2col")
def im2col(x: Tensor, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Tensor:
    return _C.im2col(x, kernel, {"stride": stride, "padding": padding, "dilation": dilation})


@lowers("col2im")
def col2im(columns: Tensor, size: Sequence[int], kernel: Sequence[int], *how: Any) -> Tensor:
    image = _C.zeros((*columns.shape[:-2], columns.size(-2) // math.prod(kernel), *size), columns.dtype)
    return gradient_at(image, columns, im2col, kernel, *how)


def max_pool(function: Callable[..., Any], x: Tensor, kernel: Any, *how: Any) -> Any:
    return function(x, kernel, dict(zip(("stride", "padding", "dilation", "ceil_mode"), how, strict=True)))


def max_pool_backward(rank: int, gradient: Tensor, x: Tensor, *rest: Any) -> Tensor:
    """The last argument has the positions of the maxima within their channels, unless ../saving.py has dropped them."""
    if rest[-1] is None:
        return gradient_at(x, gradient, functools.partial(max_pool, _C.max_pool2d), *rest[:-1])
    zeros = _C.zeros(x.shape, wide(gradient).dtype).flatten(-rank)
    return _C.scatter_add(zeros, -1, rest[-1].flatten(-rank), wide(gradient).flatten(-rank)).reshape(x.shape)


def average_pool(function: Callable[..., Tensor], x: Tensor, kernel: Any, *how: Any) -> Tensor:
    names = ("stride", "padding", "ceil_mode", "count_include_pad", "divisor_override")
    return function(x, kernel, {name: value for name, value in zip(names, how, strict=False) if value is not None})


def adaptive_max_pool(x: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """An axis at a time, from the last, so that the first maximum of a window wins. Short windows repeat their end."""
    places = (
        _C.sym_arange(0, math.prod(x.shape[-len(size) :]), 1, DType.int64).view(x.shape[-len(size) :]).expand(x.shape)
    )
    for axis, count in reversed(list(enumerate(size, x.ndim - len(size)))):
        extent, windows = x.size(axis), _C.sym_arange(0, count, 1, DType.int64)[:, None]
        taps = windows * extent // count + _C.sym_arange(0, extent // count + 2, 1, DType.int64)
        taps = _C.minimum(taps, ((windows + 1) * extent + count - 1) // count - 1)
        x, places = (_C.index(each, [*[slice(None)] * axis, taps]) for each in (x, places))
        x, chosen = _C.max(x, axis + 1, False)
        places = _C.gather(places, axis + 1, chosen.unsqueeze(axis + 1)).squeeze(axis + 1)
    return x, places


for rank in (2, 3):
    average = functools.partial(average_pool, getattr(_C, f"avg_pool{rank}d"))
    TABLE |= {
        f"max_pool{rank}d_with_indices": functools.partial(max_pool, getattr(_C, f"max_pool{rank}d_with_indices")),
        f"max_pool{rank}d_with_indices_backward": functools.partial(max_pool_backward, rank),
        f"avg_pool{rank}d": average,
        f"avg_pool{rank}d_backward": lambda gradient, x, *how, pool=average: gradient_at(x, gradient, pool, *how),
        f"adaptive_max_pool{rank}d": adaptive_max_pool,
        f"adaptive_max_pool{rank}d_backward": functools.partial(max_pool_backward, rank),
        f"_adaptive_avg_pool{rank}d": _C.adaptive_avg_pool,
        f"_adaptive_avg_pool{rank}d_backward": lambda gradient, x, rank=rank: gradient_at(
            x, gradient, _C.adaptive_avg_pool, gradient.shape[-rank:]
        ),
    }


def upsample(options: Any, x: Tensor, size: Sequence[int], *rest: Any) -> Tensor:
    """The rest is align_corners, unless the filter is nearest, and then a scale or None for each axis."""
    scales = rest[-len(size) :]
    if len(rest) > len(size) and rest[0]:
        if not options.get("antialias"):
            return _C.resize(x, size, options | {"coordinates": _C.COORDINATES_ALIGN_CORNERS})
        # With antialias, PyTorch takes the scale of aligned corners but leaves the samples at half pixels.
        pairs = zip(size, x.shape[2:], strict=True)
        ratios = [
            filled((), new - 1, DType.float64) / (old - 1) if new > 1 else filled((), math.inf, DType.float64)
            for new, old in pairs
        ]
        return _C.resize(x, size, options | {"scales": _C.stack(ratios, 0).clamp(max=2.0**40)})
    if any(scale and scale % 1 for scale in scales):
        dtype = DType.float32 if options["filter"] == _C.FILTER_NEAREST else DType.float64
        factors = (scale or new / old for scale, new, old in zip(scales, size, x.shape[2:], strict=True))
        options = options | {"scales": _C.stack([filled((), factor, dtype) for factor in factors], 0)}
    return _C.resize(x, size, options)


def scaled_extent(extent: Any, scale: float) -> Any:
    if type(extent) is int:
        return int(extent * scale)
    numerator, denominator = float(scale).as_integer_ratio()
    require(denominator <= 2**16, f"a dynamic extent times {scale}, which would round")
    return extent * numerator // denominator


def upsample_to_size_or_by_scales(options: Any, x: Tensor, size: Sequence[int] | None, *rest: Any) -> Tensor:
    """The rest is align_corners, unless the filter is nearest, and then the scales if there is no size."""
    *aligned, scales = rest
    size = size or [scaled_extent(extent, scale) for extent, scale in zip(x.shape[2:], scales, strict=True)]
    return upsample(options, x, size, *aligned, *scales or [None] * len(size))


def upsample_backward(options: Any, gradient: Tensor, size: Sequence[int], shape: Sequence[int], *rest: Any) -> Tensor:
    return gradient_at(_C.zeros(shape, gradient.dtype), gradient, functools.partial(upsample, options), size, *rest)


NEAREST = {"filter": _C.FILTER_NEAREST, "coordinates": _C.COORDINATES_ASYMMETRIC, "nearest": _C.NEAREST_FLOOR}
NEAREST_EXACT = {"filter": _C.FILTER_NEAREST, "nearest": _C.NEAREST_ROUND_PREFER_CEIL}
ANTIALIAS = {"antialias": True, "exclude_outside": True, "cubic_slope": -0.5}
UPSAMPLINGS: dict[str, Any] = {
    **{f"upsample_nearest{rank}d": NEAREST for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": NEAREST_EXACT for rank in (1, 2, 3)},
    **{f"upsample_{name}": {"filter": _C.FILTER_LINEAR} for name in ("linear1d", "bilinear2d", "trilinear3d")},
    "upsample_bicubic2d": {"filter": _C.FILTER_CUBIC},
    "_upsample_bilinear2d_aa": {"filter": _C.FILTER_LINEAR, **ANTIALIAS},
    "_upsample_bicubic2d_aa": {"filter": _C.FILTER_CUBIC, **ANTIALIAS},
}
for name, options in UPSAMPLINGS.items():
    TABLE[f"{name}.default"] = functools.partial(upsample, options)
    TABLE[f"{name}.vec"] = functools.partial(upsample_to_size_or_by_scales, options)
    TABLE[f"{name}_backward"] = functools.partial(upsample_backward, options)


@lowers("grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Tensor, grid: Tensor, filter: int, padding: int, align_corners: bool) -> Tensor:
    options: Any = {"filter": GRID_FILTERS[filter], "pad_mode": GRID_PADDINGS[padding], "align_corners": align_corners}
    return _C.grid_sample(x, grid, options)


@lowers("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def grid_sample_backward(gradient: Tensor, x: Tensor, grid: Tensor, *how: Any) -> tuple[Tensor, ...]:
    return pull_back(lambda first, second: grid_sample(first, second, *how[:-1]), gradient, x, grid)


def recurrent(function: Callable[..., Any], extra: Any, x: Tensor, state: Any, weights: Any, *how: Any) -> Any:
    _, layers, p, training, bidirectional, batch_first = how
    require(not (training and p), "dropout")
    options = {"num_layers": layers, "bidirectional": bidirectional, "batch_first": batch_first}
    return function(x, *state if isinstance(state, list) else [state], weights, False, options | extra)


TABLE |= {
    "lstm.input": functools.partial(recurrent, _C.lstm, {}),
    "gru.input": functools.partial(recurrent, _C.gru, {}),
    "rnn_tanh.input": functools.partial(recurrent, _C.rnn, {"nonlinearity": _C.NONLINEARITY_TANH}),
    "rnn_relu.input": functools.partial(recurrent, _C.rnn, {"nonlinearity": _C.NONLINEARITY_RELU}),
}
