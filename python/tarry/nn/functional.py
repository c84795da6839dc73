"""The functions of neural networks, as in torch.nn.functional."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C
from .._base import Dims, choose
from .._tensor import Tensor

_REDUCTIONS = {"none": _C.REDUCE_NONE, "mean": _C.REDUCE_MEAN, "sum": _C.REDUCE_SUM}
_PAD_MODES = {
    "constant": _C.PAD_CONSTANT,
    "reflect": _C.PAD_REFLECT,
    "replicate": _C.PAD_REPLICATE,
    "circular": _C.PAD_CIRCULAR,
}

sigmoid, tanh = Tensor.sigmoid, Tensor.tanh
softmax, log_softmax = Tensor.softmax, Tensor.log_softmax


def _activate(function: Callable[..., Tensor], input: Tensor, inplace: bool, *arguments: object) -> Tensor:
    result = function(input, *arguments)
    return input.copy_(result) if inplace else result


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return _activate(_C.relu, input, inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return _activate(_C.leaky_relu, input, inplace, negative_slope)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return _activate(_C.elu, input, inplace, alpha)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return _activate(_C.silu, input, inplace)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    return _activate(choose({"none": _C.gelu, "tanh": _C.gelu_tanh}, approximate, "approximate"), input, False)


def logsigmoid(input: Tensor) -> Tensor:
    return _C.logsigmoid(input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    return _C.softplus(input, beta, threshold)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return _activate(_C.dropout, input, inplace, p, training)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _C.linear(input, weight, bias)


def _embedding_options(padding_idx: int | None) -> _C.EmbeddingOptions:
    return {} if padding_idx is None else {"padding_idx": padding_idx}


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    return _C.embedding(input, weight, _embedding_options(padding_idx))


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    return _C.one_hot(tensor, num_classes)


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    return _C.pad(input, pad, choose(_PAD_MODES, mode, "mode"), value)


def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    return input / input.norm(p, dim, keepdim=True).clamp_min(eps)


def layer_norm(
    input: Tensor, normalized_shape: Dims, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    return _C.layer_norm(input, normalized_shape, weight, bias, eps)


def rms_norm(input: Tensor, normalized_shape: Dims, weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    return _C.rms_norm(input, normalized_shape, weight, math.nan if eps is None else eps)


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    return _C.group_norm(input, num_groups, weight, bias, eps)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    return _C.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


def _conv_options(stride: Dims, padding: Dims | str, dilation: Dims, groups: int) -> _C.ConvOptions:
    options: _C.ConvOptions = {"stride": stride, "dilation": dilation, "groups": groups}
    if isinstance(padding, str):
        options["same_padding"] = choose({"same": True, "valid": False}, padding, "padding")
    else:
        options["padding"] = padding
    return options


class _Convolution:
    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function

    def __call__(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Dims = 1,
        padding: Dims | str = 0,
        dilation: Dims = 1,
        groups: int = 1,
    ) -> Tensor:
        return self._function(input, weight, bias, _conv_options(stride, padding, dilation, groups))


class _MaxPool:
    def __init__(self, maxima: Callable[..., Tensor], with_indices: Callable[..., tuple[Tensor, ...]]) -> None:
        self._functions = {False: maxima, True: with_indices}

    def __call__(
        self,
        input: Tensor,
        kernel_size: Dims,
        stride: Dims | None = None,
        padding: Dims = 0,
        dilation: Dims = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        options = {"stride": () if stride is None else stride, "padding": padding, "dilation": dilation}
        return self._functions[return_indices](input, kernel_size, options | {"ceil_mode": ceil_mode})


class _AvgPool:
    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function

    def __call__(
        self,
        input: Tensor,
        kernel_size: Dims,
        stride: Dims | None = None,
        padding: Dims = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        options: _C.PoolOptions = {
            "stride": () if stride is None else stride,
            "padding": padding,
            "ceil_mode": ceil_mode,
            "count_include_pad": count_include_pad,
            "divisor_override": divisor_override or 0,
        }
        return self._function(input, kernel_size, options)


conv1d, conv2d, conv3d = _Convolution(_C.conv1d), _Convolution(_C.conv2d), _Convolution(_C.conv3d)
avg_pool1d, avg_pool2d, avg_pool3d = _AvgPool(_C.avg_pool1d), _AvgPool(_C.avg_pool2d), _AvgPool(_C.avg_pool3d)
max_pool1d = _MaxPool(_C.max_pool1d, _C.max_pool1d_with_indices)
max_pool2d = _MaxPool(_C.max_pool2d, _C.max_pool2d_with_indices)
max_pool3d = _MaxPool(_C.max_pool3d, _C.max_pool3d_with_indices)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    causal_align: str = "start",
) -> Tensor:
    """With causal_align="end", the queries of a causal attention are the last positions, as with a cache of keys."""
    causal = choose({"start": _C.CAUSAL_START, "end": _C.CAUSAL_END}, causal_align, "causal_align")
    options: _C.AttentionOptions = {
        "attn_mask": attn_mask,
        "dropout_p": dropout_p,
        "causal": causal if is_causal else _C.CAUSAL_NONE,
        "scale": math.nan if scale is None else scale,
        "enable_gqa": enable_gqa,
    }
    return _C.scaled_dot_product_attention(query, key, value, options)


def _reduction(name: str) -> int:
    return int(choose(_REDUCTIONS, name, "reduction"))


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    options: _C.CrossEntropyOptions = {
        "weight": weight,
        "ignore_index": ignore_index,
        "reduction": _reduction(reduction),
        "label_smoothing": label_smoothing,
    }
    return _C.cross_entropy(input, target, options)


def nll_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    return _C.nll_loss(
        input, target, {"weight": weight, "ignore_index": ignore_index, "reduction": _reduction(reduction)}
    )


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    return _C.mse_loss(input, target, _reduction(reduction))


def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    return _C.l1_loss(input, target, _reduction(reduction))


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    return _C.binary_cross_entropy(input, target, weight, _reduction(reduction))


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    return _C.binary_cross_entropy_with_logits(input, target, weight, _reduction(reduction), pos_weight)
