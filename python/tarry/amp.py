"""Automatic mixed precision, as in torch.amp."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from . import _C
from ._dtype import DType
from ._nests import put_together, take_apart
from ._tensor import Tensor

if TYPE_CHECKING:
    from .optim.optimizers import Optimizer, _Builtin

__all__ = ["GradScaler", "autocast"]

Decorated = TypeVar("Decorated", bound=Callable[..., Any])
Nest = TypeVar("Nest")

DEFAULT_DTYPES = {"cpu": DType.bfloat16, "llvm": DType.bfloat16, "cuda": DType.float16}


class _OuterDtypes(threading.local):
    def __init__(self) -> None:
        self.stack: list[DType] = []


_outer = _OuterDtypes()


def _default_dtype(device_type: str) -> DType:
    if device_type not in DEFAULT_DTYPES:
        raise ValueError(f"autocast: the device type is {device_type!r}, but must be one of {list(DEFAULT_DTYPES)}")
    return DEFAULT_DTYPES[device_type]


class autocast:
    """A context, or a decorator, in which this thread's products run in bfloat16 or float16.

    It holds on every backend: `device_type` only chooses the default dtype. `cache_enabled` changes nothing.
    """

    def __init__(
        self,
        device_type: str = "cpu",
        dtype: DType | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        default = _default_dtype(device_type)
        self._dtype = DType.float32 if not enabled else default if dtype is None else dtype

    def __enter__(self) -> autocast:
        outer = _C.get_autocast()
        _C.set_autocast(self._dtype)
        _outer.stack.append(outer)
        return self

    def __exit__(self, *exception: object) -> None:
        _C.set_autocast(_outer.stack.pop())

    def __call__(self, function: Decorated) -> Decorated:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        return cast(Decorated, call)


def is_autocast_enabled(device_type: str | None = None) -> bool:
    return _C.get_autocast() != DType.float32


def get_autocast_dtype(device_type: str = "cpu") -> DType:
    """The dtype in force, or else the device's default."""
    return _C.get_autocast() if is_autocast_enabled() else _default_dtype(device_type)


def _builtin(optimizer: Optimizer) -> _Builtin:
    from .optim.optimizers import _Builtin

    if not isinstance(optimizer, _Builtin):
        raise TypeError(f"GradScaler can skip the steps of SGD, Adam and AdamW, but not of {type(optimizer).__name__}")
    return optimizer


class GradScaler:
    """Scales a loss so that its gradients survive in float16, and skips the steps in which they overflow.

    Only get_scale and state_dict read on the host, so the rest works inside a compiled function.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = enabled
        self._native = _C.grad_scaler_new(
            {
                "init_scale": init_scale,
                "growth_factor": growth_factor,
                "backoff_factor": backoff_factor,
                "growth_interval": growth_interval,
            }
        )

    def _tensor(self, name: str) -> Tensor:
        return _C.module_tensor(_C.grad_scaler_state(self._native), name.removeprefix("_"))

    def is_enabled(self) -> bool:
        return self._enabled

    def get_scale(self) -> float:
        return float(self._tensor("scale")) if self._enabled else 1.0

    def scale(self, outputs: Nest) -> Nest:
        """A loss, or each of a list or a tuple of them, times the scale."""
        if not self._enabled:
            return outputs
        losses: list[Tensor] = []
        layout = take_apart(outputs, losses)
        if not losses:
            raise TypeError(f"scale: expected a tensor or a list of them, not {type(outputs).__name__}")
        return cast(Nest, put_together(layout, (_C.grad_scaler_scale(self._native, loss) for loss in losses)))

    def unscale_(self, optimizer: Optimizer) -> None:
        """Gives the gradients their true size before the step does, so that they can be clipped."""
        if self._enabled:
            _C.grad_scaler_unscale_(self._native, _builtin(optimizer)._current())

    def step(self, optimizer: Optimizer, *arguments: Any, **keywords: Any) -> Any:
        """optimizer.step(), which changes nothing if a gradient has overflowed since the last update."""
        if not self._enabled:
            return optimizer.step(*arguments, **keywords)
        if arguments or "closure" in keywords:
            raise TypeError("step: a GradScaler takes no closure")
        with _builtin(optimizer)._scaled_by(self._native):
            return optimizer.step(**keywords)

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Ends an iteration: adjusts the scale, or sets it."""
        if not self._enabled:
            return
        _C.grad_scaler_update(self._native)
        if new_scale is not None:
            self._tensor("scale").fill_(new_scale.reshape(()) if isinstance(new_scale, Tensor) else new_scale)

    def state_dict(self) -> dict[str, Any]:
        names = ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")
        return {name: self._tensor(name).item() for name in names} if self._enabled else {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if self._enabled and not state_dict:
            raise ValueError("load_state_dict: the state is empty, as that of a disabled GradScaler is")
        for name, value in {name: state_dict[name] for name in self.state_dict()}.items():
            self._tensor(name).fill_(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), enabled=self._enabled), (), self.state_dict()

    __setstate__ = load_state_dict
