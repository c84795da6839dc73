"""Resizing and grid sampling, for nn.functional."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .. import _C
from .._base import Dims, choose
from .._creation import tensor
from .._derived import require_rank
from .._dtype import DType
from .._tensor import Tensor
from ..errors import ArgumentError

FILTERS = {"nearest": _C.FILTER_NEAREST, "linear": _C.FILTER_LINEAR, "cubic": _C.FILTER_CUBIC}
COORDINATES = {
    "half_pixel": _C.COORDINATES_HALF_PIXEL,
    "half_pixel_symmetric": _C.COORDINATES_HALF_PIXEL_SYMMETRIC,
    "pytorch_half_pixel": _C.COORDINATES_PYTORCH_HALF_PIXEL,
    "asymmetric": _C.COORDINATES_ASYMMETRIC,
    "align_corners": _C.COORDINATES_ALIGN_CORNERS,
    "crop_and_resize": _C.COORDINATES_CROP_AND_RESIZE,
    "half_pixel_for_nn": _C.COORDINATES_HALF_PIXEL_FOR_NN,
}
NEAREST = {
    "round_prefer_floor": _C.NEAREST_ROUND_PREFER_FLOOR,
    "round_prefer_ceil": _C.NEAREST_ROUND_PREFER_CEIL,
    "floor": _C.NEAREST_FLOOR,
    "ceil": _C.NEAREST_CEIL,
}
# PyTorch's modes: the numbers of axes that each takes, and its arguments of `resize`.
MODES: dict[str, tuple[tuple[int, ...], dict[str, Any]]] = {
    "nearest": ((1, 2, 3), {"filter": "nearest", "coordinates": "asymmetric", "nearest": "floor"}),
    "nearest-exact": ((1, 2, 3), {"filter": "nearest", "nearest": "round_prefer_ceil"}),
    "area": ((1, 2, 3), {}),
    "linear": ((1,), {"filter": "linear"}),
    "bilinear": ((2,), {"filter": "linear"}),
    "trilinear": ((3,), {"filter": "linear"}),
    "bicubic": ((2,), {"filter": "cubic"}),
}
GRID_FILTERS = {"nearest": _C.FILTER_NEAREST, "bilinear": _C.FILTER_LINEAR, "bicubic": _C.FILTER_CUBIC}
GRID_PADDINGS = {"zeros": _C.PAD_CONSTANT, "border": _C.PAD_REPLICATE, "reflection": _C.PAD_REFLECT}


def per_axis(value: Any, rank: int) -> tuple[Any, ...]:
    values = tuple(value) if isinstance(value, Sequence) else (value,) * rank
    if len(values) != rank:
        raise ArgumentError(f"{value} must be one value, or one for each of {rank} axes")
    return values


def resize(
    input: Tensor,
    size: Dims,
    filter: str = "linear",
    *,
    coordinates: str = "half_pixel",
    nearest: str = "round_prefer_floor",
    cubic_slope: float = -0.75,
    antialias: bool = False,
    exclude_outside: bool = False,
    scales: Tensor | None = None,
    region: Tensor | None = None,
    extrapolation_value: float = 0.0,
) -> Tensor:
    """Gives the last axes the extents in `size`, with every choice of ONNX's Resize. The C function is ty_resize."""
    options: _C.ResizeOptions = {
        "filter": choose(FILTERS, filter, "filter"),
        "coordinates": choose(COORDINATES, coordinates, "coordinates"),
        "nearest": choose(NEAREST, nearest, "nearest"),
        "cubic_slope": cubic_slope,
        "antialias": antialias,
        "exclude_outside": exclude_outside,
        "scales": scales,
        "region": region,
        "extrapolation_value": extrapolation_value,
    }
    return _C.resize(input, size, options)


def interpolate(
    input: Tensor,
    size: Dims | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """In the modes "nearest" and linear without antialias, recompute_scale_factor is True by default."""
    ranks, how = choose(MODES, mode, "mode")
    require_rank(f"interpolate in mode {mode}", input, *(rank + 2 for rank in ranks))
    is_smooth = how.get("filter") in ("linear", "cubic")
    if (size is None) == (scale_factor is None) or (align_corners is not None and not is_smooth):
        raise ArgumentError("interpolate takes either size or scale_factor, and align_corners only in a smooth mode")
    if antialias and (align_corners or not is_smooth):
        raise ArgumentError("interpolate takes antialias only in a smooth mode, and without align_corners")
    if recompute_scale_factor is None:
        recompute_scale_factor = not antialias and mode not in ("nearest-exact", "bicubic")
    rank = input.ndim - 2
    if size is None:
        factors = per_axis(scale_factor, rank)
        size = [math.trunc(n * factor) for n, factor in zip(input.shape[2:], factors, strict=True)]
        if not (recompute_scale_factor or align_corners or all(factor % 1 == 0 for factor in factors)):
            how = how | {"scales": tensor(factors, DType.float64 if is_smooth else DType.float32, device=input.device)}
    if mode == "area":
        return _C.adaptive_avg_pool(input, per_axis(size, rank))
    if align_corners:
        how = how | {"coordinates": "align_corners"}
    if antialias:
        how = how | {"antialias": True, "exclude_outside": True, "cubic_slope": -0.5}
    return resize(input, per_axis(size, rank), **how)


def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    options: _C.GridSampleOptions = {
        "filter": choose(GRID_FILTERS, mode, "mode"),
        "pad_mode": choose(GRID_PADDINGS, padding_mode, "padding_mode"),
        "align_corners": bool(align_corners),
    }
    return _C.grid_sample(input, grid, options)


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    return _C.affine_grid(theta, size, bool(align_corners))
