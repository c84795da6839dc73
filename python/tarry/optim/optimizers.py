"""The optimisers. `foreach` and `fused` are taken and change nothing, as a step is always fused."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from .. import _C
from .._tensor import Moves, Tensor, listed
from ..autograd import enable_grad
from ..errors import Error, ShapeError
from ..nn.module import zero_grad

Parameters = Iterable[Tensor] | Iterable[dict[str, Any]]


class Optimizer:
    """The base of optimisers. A subclass of one's own defines step, over param_groups and state."""

    def __init__(self, params: Parameters, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params must be an iterable of tensors or of dicts, not one tensor")
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("the optimizer got an empty list of parameters")
        self.defaults = defaults
        self.param_groups: list[dict[str, Any]] = []
        self.state: dict[Tensor, dict[str, Any]] = collections.defaultdict(dict)
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def _completed(self, group: Mapping[str, Any]) -> dict[str, Any]:
        return {**self.defaults, **group, "params": listed(group["params"])}

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        self.param_groups.append(self._completed(param_group))

    def zero_grad(self, set_to_none: bool = True) -> None:
        zero_grad(self._parameters(), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no step method")

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, with the parameters' numbers in their place."""
        numbers = {parameter: number for number, parameter in enumerate(self._parameters())}
        return {
            "state": {numbers[parameter]: dict(state) for parameter, state in self.state.items()},
            "param_groups": [{**g, "params": [numbers[p] for p in g["params"]]} for g in self.param_groups],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        groups = state_dict["param_groups"]
        sizes, expected = ([len(group["params"]) for group in each] for each in (groups, self.param_groups))
        if sizes != expected:
            raise ValueError(f"the state has groups of {sizes} parameters, but the optimizer has {expected}")
        numbers = [number for group in groups for number in group["params"]]
        self._load_states([state_dict["state"].get(number, {}) for number in numbers])
        for own, group in zip(self.param_groups, groups, strict=True):
            own.update({name: value for name, value in group.items() if name != "params"})

    def _load_states(self, states: list[dict[str, Any]]) -> None:
        for parameter, state in zip(self._parameters(), states, strict=True):
            self.state[parameter] = {k: v.clone() if isinstance(v, Tensor) else v for k, v in state.items()}


def _hyperparameters(options: Mapping[str, Any]) -> dict[str, Any]:
    """Under the names that the C API has."""
    betas = dict(zip(("beta1", "beta2"), options["betas"], strict=True)) if "betas" in options else {}
    return {name: value for name, value in options.items() if name != "betas"} | betas


class _Group(dict[str, Any]):
    """The options of one group. Each change goes to the library at once, so compiled steps follow it."""

    FIXED = ("params", "nesterov", "amsgrad", "maximize")
    NUMBERS = ("lr", "momentum", "dampening", "weight_decay", "beta1", "beta2", "eps")

    def __init__(self, options: dict[str, Any], native: _C.Optimizer, number: int) -> None:
        super().__init__(options)
        self.native, self.number = native, number

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self.FIXED and key in self and value is not self[key]:
            raise ValueError(f"a group's {key} cannot change once it is made")
        for name, number in _hyperparameters({key: value}).items() if key in self else ():
            if name in self.NUMBERS:
                _C.optimizer_set(self.native, self.number, name, number)
        super().__setitem__(key, value)

    def update(self, *others: Any, **keywords: Any) -> None:
        for key, value in dict(*others, **keywords).items():
            self[key] = value

    def read_back(self) -> None:
        """For when a checkpoint has been loaded."""
        for key in self.keys() & self.NUMBERS:
            self[key] = _C.optimizer_get(self.native, self.number, key)
        if "betas" in self:
            self["betas"] = tuple(_C.optimizer_get(self.native, self.number, name) for name in ("beta1", "beta2"))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _Builtin(Optimizer):
    """An optimiser of the C API. The tensors in `state` are the library's own."""

    STATE = ("step", "momentum_buffer", "exp_avg", "exp_avg_sq", "max_exp_avg_sq")
    _functions: ClassVar[tuple[Callable[..., _C.Optimizer], Callable[..., None]]]  # to make one, and to add a group
    _is_distributed = False

    def __init__(self, params: Parameters, defaults: dict[str, Any]) -> None:
        self._native = self._functions[0](None, _hyperparameters(defaults))
        self._moves = Moves.count
        super().__init__(params, defaults)
        Moves.optimizers.add(self)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        options = self._completed(param_group)
        self._functions[1](self._native, options["params"], _hyperparameters(options))
        self.param_groups.append(_Group(options, self._native, len(self.param_groups)))
        state = _C.optimizer_state(self._native)
        for parameter in options["params"]:
            paths = {name: f"state.{len(self.state)}.{name}" for name in self.STATE}
            self.state[parameter] = {n: _C.module_tensor(state, p) for n, p in paths.items() if _C.module_has(state, p)}

    def _load_states(self, states: list[dict[str, Any]]) -> None:
        """What the states lack starts afresh: PyTorch has nothing before the first step, and no count for SGD."""
        writes = []
        for number, (parameter, state) in enumerate(zip(self._parameters(), states, strict=True)):
            for name, own in self.state[parameter].items():
                value = state.get(name)
                if value is None:
                    value = int(name == "step" and state.get("momentum_buffer") is not None)
                elif name != "step" and tuple(value.shape) != own.shape:
                    raise ShapeError(f"{name} of parameter {number} is {tuple(value.shape)}, not {tuple(own.shape)}")
                writes.append((own, int(value) if name == "step" else value))
        for own, value in writes:
            own.copy_(value.to(own.device) if isinstance(value, Tensor) else value)

    def __getstate__(self) -> dict[str, Any]:
        return {"defaults": self.defaults, "groups": self.param_groups, "states": list(self.state.values())}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        _Builtin.__init__(self, saved["groups"], saved["defaults"])
        self._load_states(saved["states"])

    def _current(self) -> _C.Optimizer:
        """The C optimiser, made anew if Module.to or the like has given a parameter other storage."""
        if self._moves != Moves.count:
            known, _ = _C.optimizer_parameters(self._native, len(self.state))
            if not all(map(_C.is_same, known, self._parameters())):
                if self._is_distributed:
                    raise Error("a parameter has moved since its optimizer was distributed; move the model first")
                self.__setstate__(self.__getstate__())
            self._moves = Moves.count
        return self._native

    def step(self, closure: Callable[[], Any] | None = None, *, zero_grad: bool = False) -> Any:
        """Updates the parameters. With zero_grad it also clears the gradients, which then need never be stored."""
        with enable_grad():
            loss = None if closure is None else closure()
        (_C.optimizer_step if zero_grad else _C.optimizer_step_keeping_grad)(self._current())
        return loss


class SGD(_Builtin):
    _functions = _C.sgd_new, _C.sgd_add_group

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        rates = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, rates | {"nesterov": nesterov, "maximize": maximize})


class Adam(_Builtin):
    _functions = _C.adam_new, _C.adam_add_group

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        rates = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, rates | {"amsgrad": amsgrad, "maximize": maximize})


class AdamW(Adam):
    _functions = _C.adamw_new, _C.adam_add_group

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)
