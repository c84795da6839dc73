"""Schedules, as in torch.optim.lr_scheduler. They set each group's "lr", which a compiled step follows.

Most work out a rate from the one before, so that several schedules, or edits by hand, combine.
"""

from __future__ import annotations

import bisect
import copy
import math
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .. import _C, _tracing
from .._base import choose
from .._places import Watched
from .._tensor import Tensor
from ..errors import Error
from .optimizers import Optimizer, _Builtin

Factor = Callable[[int], float]


def _per_group(optimizer: Optimizer, value: Any, name: str) -> list[Any]:
    count = len(optimizer.param_groups)
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} entries, but the optimizer has {count} groups")
    return list(value)


def _half_cosine(progress: float) -> float:
    """From 1 at 0 to 0 at 1."""
    return (1 + math.cos(math.pi * progress)) / 2


class LRScheduler(Watched):
    """A subclass defines get_lr, from last_epoch and from base_lrs or the groups' present rates."""

    _last_lr: list[float] | None = None
    _is_initial = False  # true in the step that the constructor takes

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        if last_epoch != -1 and any("initial_lr" not in group for group in optimizer.param_groups):
            raise KeyError("to resume from last_epoch, each group needs an 'initial_lr'; load the optimizer first")
        self.last_epoch = last_epoch
        pairs = zip(optimizer.param_groups, self._rates(), strict=True)
        self.base_lrs = [float(group.setdefault("initial_lr", rate)) for group, rate in pairs]
        self._begin()

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(self).__name__} needs an optimizer, not a {type(optimizer).__name__}")
        if _C.is_tracing():
            raise Error("a compiled function cannot make a scheduler; make it before the first call")
        self.optimizer = optimizer

    def _begin(self) -> None:
        self._is_initial = True
        try:
            self.step()
        finally:
            del self._is_initial

    def _rewind(self) -> None:
        """Takes back the constructor's step."""
        self.last_epoch -= 1

    def get_lr(self) -> list[float]:
        raise NotImplementedError(f"{type(self).__name__} has no get_lr method")

    def _get_closed_form_lr(self) -> list[float]:
        """The rates at last_epoch if this schedule alone had run from base_lrs."""
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        if _C.is_tracing() and isinstance(self.optimizer, _Builtin):
            raise Error("get_last_lr: a trace would keep the first rates for good; read them outside the function")
        return self._rates() if self._last_lr is None else self._last_lr

    def _rates(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate)
            else:
                group["lr"] = rate
        self._last_lr = self._rates()

    def _attributes_read(self) -> Iterable[str]:
        """An optimiser of one's own reads its rate in Python, so each step has to be traced, with the scheduler's."""
        return () if isinstance(self.optimizer, _Builtin) else (*vars(self), "get_lr")

    def _step_soon(self, *arguments: Any) -> None:
        """In a compiled function, the step is taken after each replay."""
        notes = _tracing.current.notes
        if notes and isinstance(self.optimizer, _Builtin):
            notes.rescheduled.append(self.optimizer)
            notes.deferred.append((self._step, arguments))
        else:
            self._step(*arguments)

    def step(self, epoch: int | None = None) -> None:
        """Goes on to the next epoch, or jumps to the one given."""
        self._step_soon(epoch)

    def _step(self, epoch: Any = None, /) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The rates themselves are part of the optimizer's state."""
        vars(self).update({"_last_lr": None, **state_dict})


_LRScheduler = LRScheduler


class LambdaLR(LRScheduler):
    def __init__(self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1) -> None:
        self.lr_lambdas = _per_group(optimizer, lr_lambda, "lr_lambda")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        """Of a factor that is a callable object, it has the attributes."""
        plain = types.FunctionType | types.MethodType
        states = [None if isinstance(f, plain) else copy.copy(getattr(f, "__dict__", None)) for f in self.lr_lambdas]
        return super().state_dict() | {"lr_lambdas": states}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        for factor, state in zip(self.lr_lambdas, state_dict.get("lr_lambdas", ()), strict=False):
            if state is not None:
                vars(factor).update(state)
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})


class MultiplicativeLR(LambdaLR):
    def get_lr(self) -> list[float]:
        pairs = zip(self._rates(), self.lr_lambdas, strict=True)
        return [rate if self._is_initial else rate * factor(self.last_epoch) for rate, factor in pairs]


class _Scaling(LRScheduler):
    """The rate is base * _factor(epoch), and a step multiplies it by _ratio(epoch) = _factor(epoch) / the last one."""

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def _ratio(self, epoch: int) -> float:
        if epoch == 0:
            return self._factor(0)
        now, before = self._factor(epoch), self._factor(epoch - 1)
        return 1 if now == before else now / before

    def get_lr(self) -> list[float]:
        ratio = self._ratio(self.last_epoch)
        return [rate * ratio for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self._factor(self.last_epoch) for base in self.base_lrs]


class _Smooth(_Scaling):
    """Made with a last_epoch, it starts from the optimizer's rates as they are."""

    def _ratio(self, epoch: int) -> float:
        return 1 if self._is_initial and epoch > 0 else super()._ratio(epoch)


class StepLR(_Scaling):
    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        if step_size <= 0:
            raise ValueError(f"step_size is {step_size}, but must be positive")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return float(self.gamma ** (epoch // self.step_size))

    def _ratio(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1


class ExponentialLR(StepLR):
    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)

    def _ratio(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma


class MultiStepLR(_Scaling):
    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return float(self.gamma ** sum(milestone <= epoch for milestone in self.milestones))

    def _ratio(self, epoch: int) -> float:
        return self.gamma ** self.milestones.count(epoch)


class ConstantLR(_Scaling):
    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        if not 0 < factor <= 1:
            raise ValueError(f"the factor {factor} must lie in (0, 1]")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1

    def _ratio(self, epoch: int) -> float:
        return self.factor if epoch == 0 else 1 / self.factor if epoch == self.total_iters else 1


class LinearLR(_Smooth):
    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 < start_factor <= 1 or not 0 <= end_factor <= 1:
            raise ValueError(f"the factors {start_factor} and {end_factor} must lie in (0, 1] and [0, 1]")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        progress = min(epoch, self.total_iters) / (self.total_iters or 1)
        return self.start_factor + (self.end_factor - self.start_factor) * progress


class PolynomialLR(_Smooth):
    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return float((1 - min(epoch, self.total_iters) / (self.total_iters or 1)) ** self.power)


class CosineAnnealingLR(LRScheduler):
    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._rates()
        now, before = (_half_cosine(epoch / self.T_max) for epoch in (self.last_epoch, self.last_epoch - 1))
        if (self.last_epoch - 1) % (2 * self.T_max) == self.T_max:  # no ratio leads up from the trough
            return [rate + (base - self.eta_min) * now for rate, base in zip(self._rates(), self.base_lrs, strict=True)]
        return [self.eta_min + (rate - self.eta_min) * (now / before) for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [
            self.eta_min + (base - self.eta_min) * _half_cosine(self.last_epoch / self.T_max) for base in self.base_lrs
        ]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half a cosine over T_0 epochs, and then again and again, each time T_mult times as long."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if T_0 < 1 or T_mult < 1:
            raise ValueError(f"T_0 and T_mult are {T_0} and {T_mult}, but each must be at least 1")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_cur: float = last_epoch  # how far it is into the present period, of T_i epochs
        self.T_i = T_0
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [self.eta_min + (base - self.eta_min) * _half_cosine(self.T_cur / self.T_i) for base in self.base_lrs]

    def _step(self, epoch: Any = None, /) -> None:
        """The epoch may have a fraction."""
        if epoch is None and self.last_epoch >= 0:
            self.last_epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            epoch = epoch or 0
            if epoch < 0:
                raise ValueError(f"the epoch is {epoch}, but must not be negative")
            self.last_epoch, self.T_i = math.floor(epoch), self.T_0
            self.T_cur = epoch % self.T_0 if self.T_mult == 1 else epoch
            while self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._set_rates(self.get_lr())


class OneCycleLR(LRScheduler):
    """The rate rises to max_lr and then falls far below its start, while the momentum does the opposite."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        if self.total_steps <= 0 or not 0 <= pct_start <= 1:
            raise ValueError("OneCycleLR needs total_steps, or epochs and steps_per_epoch, and a pct_start in [0, 1]")
        if cycle_momentum and not optimizer.defaults.keys() & {"momentum", "betas"}:
            raise ValueError("cycle_momentum needs an optimizer with a momentum or betas")
        self.is_linear = choose({"cos": False, "linear": True}, anneal_strategy, "anneal_strategy")
        self.cycle_momentum = cycle_momentum
        # The corners of the curves: a step, and the keys under which a group has its rate and its momentum there.
        peak = pct_start * self.total_steps - 1
        self.corners = [
            (0, "initial_lr", "max_momentum"),
            (peak, "max_lr", "base_momentum"),
            *[(2 * peak, "initial_lr", "max_momentum")] * three_phase,
            (self.total_steps - 1, "min_lr", "max_momentum"),
        ]
        settings = {"max_lr": max_lr} | (
            {"base_momentum": base_momentum, "max_momentum": max_momentum} if cycle_momentum else {}
        )
        for number, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            group.update({name: _per_group(optimizer, value, name)[number] for name, value in settings.items()})
            group["initial_lr"] = group["max_lr"] / div_factor
            group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"OneCycleLR was made for {self.total_steps} steps, and this is step {self.last_epoch}")
        phase = sum(self.last_epoch > step for step, *_ in self.corners[1:-1])
        start, end = self.corners[phase : phase + 2]
        progress = (self.last_epoch - start[0]) / (end[0] - start[0])
        share = 1 - progress if self.is_linear else _half_cosine(progress)

        def between(group: dict[str, Any], first: str, last: str) -> float:
            return float(group[last] + (group[first] - group[last]) * share)

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            momentum = between(group, start[2], end[2])
            group.update({"betas": (momentum, *group["betas"][1:])} if "betas" in group else {"momentum": momentum})
        return [between(group, start[1], end[1]) for group in self.optimizer.param_groups]


class _Combination(LRScheduler):
    def _combine(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
        self._attach(optimizer)
        self.schedulers = list(schedulers)
        for number, scheduler in enumerate(schedulers):
            if isinstance(scheduler, ReduceLROnPlateau) or scheduler.optimizer is not optimizer:
                raise ValueError(f"scheduler {number} must have the same optimizer, and its step must take no metric")
        self.base_lrs = [float(group["initial_lr"]) for group in optimizer.param_groups]

    def _rewind(self) -> None:
        super()._rewind()
        for scheduler in self.schedulers:
            scheduler._rewind()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"schedulers": [each.state_dict() for each in self.schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        for scheduler, state in zip(self.schedulers, state_dict["schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict({**state_dict, "schedulers": self.schedulers})


class ChainedScheduler(_Combination):
    """Each step is a step of each of the schedulers."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        if not schedulers:
            raise ValueError("ChainedScheduler needs at least one scheduler")
        self._combine(optimizer or schedulers[0].optimizer, schedulers)
        self.last_epoch, self._last_lr = 0, self._rates()

    def _step(self, epoch: Any = None, /) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if epoch is not None:
            raise ValueError("a ChainedScheduler cannot jump to an epoch, so in a SequentialLR it must come first")
        for scheduler in self.schedulers:
            scheduler.step()
        self._last_lr = self._rates()


class SequentialLR(_Combination):
    """At each milestone the next scheduler takes over, from its epoch 0."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        if len(schedulers) != len(milestones) + 1:
            raise ValueError(f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones")
        self._combine(optimizer, schedulers)
        self.milestones, self.last_epoch = list(milestones), last_epoch + 1
        self._set_rates(self.base_lrs)
        self._rewind()
        self.last_epoch += 1
        self.schedulers[bisect.bisect_right(self.milestones, 0)]._begin()
        self._last_lr = self._rates()

    def _step(self, epoch: Any = None, /) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        phase = bisect.bisect_right(self.milestones, self.last_epoch)
        start = self.milestones[phase - 1] if phase else 0
        if epoch is not None or (phase and self.last_epoch == start):
            self.schedulers[phase]._step(self.last_epoch - start)
        else:
            self.schedulers[phase].step()
        self._last_lr = self._rates()


class ReduceLROnPlateau(LRScheduler):
    """Lowers the rates once a metric has not improved by more than `threshold` for `patience` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0.0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        if factor >= 1:
            raise ValueError(f"the factor is {factor}, but must be less than 1")
        _per_group(optimizer, min_lr, "min_lr")
        self.sign = choose({"min": 1, "max": -1}, mode, "mode")
        self.is_relative = choose({"rel": True, "abs": False}, threshold_mode, "threshold_mode")
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.eps = cooldown, min_lr, eps
        self.best, self.num_bad_epochs, self.cooldown_counter, self.last_epoch = self.sign * math.inf, 0, 0, 0

    def step(self, metrics: float | Tensor) -> None:  # type: ignore[override]
        self._step_soon(metrics)

    def _step(self, metrics: Any = None, /) -> None:
        metric, margin = float(metrics), self.sign * self.threshold
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self.sign * metric < self.sign * (self.best * (1 - margin) if self.is_relative else self.best - margin):
            self.best, self.num_bad_epochs = metric, 0
        if self.cooldown_counter > 0:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            floors = _per_group(self.optimizer, self.min_lr, "min_lr")
            lowered = [max(rate * self.factor, floor) for rate, floor in zip(rates, floors, strict=True)]
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lowered, strict=True)]
        self._set_rates(rates)
