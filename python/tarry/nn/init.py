"""Initialisers, as in torch.nn.init. Each writes into a tensor without recording a gradient, and returns it."""

from __future__ import annotations

from .. import _C
from .._base import SomeTensor, choose
from .._random import Generator, native

_FANS = {"fan_in": _C.FAN_IN, "fan_out": _C.FAN_OUT}
_NONLINEARITIES = dict.fromkeys(("linear", "conv1d", "conv2d", "conv3d"), _C.NONLINEARITY_LINEAR) | {
    "sigmoid": _C.NONLINEARITY_SIGMOID,
    "tanh": _C.NONLINEARITY_TANH,
    "relu": _C.NONLINEARITY_RELU,
    "leaky_relu": _C.NONLINEARITY_LEAKY_RELU,
    "selu": _C.NONLINEARITY_SELU,
}


def _nonlinearity(name: str) -> int:
    return int(choose(_NONLINEARITIES, name, "nonlinearity"))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    return _C.init_calculate_gain(_nonlinearity(nonlinearity), 0.01 if param is None else param)


def constant_(tensor: SomeTensor, val: float) -> SomeTensor:
    _C.init_constant_(tensor, val)
    return tensor


def zeros_(tensor: SomeTensor) -> SomeTensor:
    return constant_(tensor, 0)


def ones_(tensor: SomeTensor) -> SomeTensor:
    return constant_(tensor, 1)


def uniform_(tensor: SomeTensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> SomeTensor:
    _C.init_uniform_(tensor, a, b, native(generator))
    return tensor


def normal_(tensor: SomeTensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None) -> SomeTensor:
    _C.init_normal_(tensor, mean, std, native(generator))
    return tensor


def trunc_normal_(
    tensor: SomeTensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> SomeTensor:
    _C.init_trunc_normal_(tensor, mean, std, a, b, native(generator))
    return tensor


def xavier_uniform_(tensor: SomeTensor, gain: float = 1.0, generator: Generator | None = None) -> SomeTensor:
    _C.init_xavier_uniform_(tensor, gain, native(generator))
    return tensor


def xavier_normal_(tensor: SomeTensor, gain: float = 1.0, generator: Generator | None = None) -> SomeTensor:
    _C.init_xavier_normal_(tensor, gain, native(generator))
    return tensor


def kaiming_uniform_(
    tensor: SomeTensor,
    a: float = 0.0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> SomeTensor:
    _C.init_kaiming_uniform_(tensor, a, choose(_FANS, mode, "mode"), _nonlinearity(nonlinearity), native(generator))
    return tensor


def kaiming_normal_(
    tensor: SomeTensor,
    a: float = 0.0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> SomeTensor:
    _C.init_kaiming_normal_(tensor, a, choose(_FANS, mode, "mode"), _nonlinearity(nonlinearity), native(generator))
    return tensor


def eye_(tensor: SomeTensor) -> SomeTensor:
    rows, columns = _C.shape(tensor)
    _C.copy_(_C.detach(tensor), _C.to_backend(_C.eye(rows, columns, _C.dtype_of(tensor)), _C.backend_of(tensor)))
    return tensor


def orthogonal_(tensor: SomeTensor, gain: float = 1.0, generator: Generator | None = None) -> SomeTensor:
    _C.init_orthogonal_(tensor, gain, native(generator))
    return tensor
