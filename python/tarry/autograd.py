"""Grad mode, gradients of any tensor, and gradient rules of one's own."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar, cast

from . import _C
from ._tensor import Tensor, gradients_at, gradients_or_none, listed
from .errors import Error, GradientError

__all__ = ["Function", "FunctionCtx", "backward", "enable_grad", "grad", "gradcheck", "no_grad", "set_grad_enabled"]

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


class _OuterModes(threading.local):
    """One object may be entered again, and on several threads."""

    def __init__(self) -> None:
        self.stack: list[bool] = []


_outer = _OuterModes()


class _GradMode:
    enabled: bool

    def __new__(cls, argument: Any = None) -> Any:
        return cls()(argument) if callable(argument) else super().__new__(cls)  # a decorator without brackets

    def __enter__(self) -> None:
        _outer.stack.append(_C.set_grad_enabled(self.enabled))

    def __exit__(self, *exception: object) -> None:
        _C.set_grad_enabled(_outer.stack.pop())

    def __call__(self, function: Decorated) -> Decorated:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        def generate(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
            generator, sent = function(*arguments, **keywords), None
            try:
                while True:
                    with self:
                        value = generator.send(sent)
                    sent = yield value
            except StopIteration as end:
                return end.value
            finally:
                with self:
                    generator.close()

        return cast(Decorated, functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call))


class no_grad(_GradMode):
    """A context, or a decorator, in which this thread records no gradients."""

    enabled = False


class enable_grad(_GradMode):
    """The opposite of no_grad."""

    enabled = True


class set_grad_enabled(_GradMode):
    """Sets the mode at once. As a context or a decorator, it sets it only inside."""

    def __init__(self, mode: bool) -> None:
        self.enabled = mode
        self._before = _C.set_grad_enabled(mode)

    def __new__(cls, mode: bool) -> Any:
        return super().__new__(cls)

    def __enter__(self) -> None:
        _outer.stack.append(self._before)

    def __call__(self, function: Decorated) -> Decorated:
        _C.set_grad_enabled(self._before)
        mode: _GradMode = enable_grad() if self.enabled else no_grad()
        return mode(function)


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradients of the outputs' sum at the inputs. With create_graph, they can be differentiated again."""
    ys, xs = listed(outputs), listed(inputs)
    arriving = [None] * len(ys) if grad_outputs is None else listed(grad_outputs)
    with enable_grad():
        y, gradient = ys[0], arriving[0]
        if len(ys) > 1:
            terms = [y.reshape(()) if g is None else (y * g).sum() for y, g in zip(ys, arriving, strict=True)]
            y, gradient = sum(terms[1:], terms[0]), None
        found = (gradients_or_none if allow_unused else gradients_at)(y, gradient, xs)
    return found if create_graph else tuple(None if g is None else g.detach() for g in found)


def backward(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
) -> None:
    ys = listed(tensors)
    for y, gradient in zip(ys, [None] * len(ys) if grad_tensors is None else listed(grad_tensors), strict=True):
        y.backward(gradient)


def gradcheck(
    func: Callable[..., Any], inputs: Any, *, eps: float = 1e-6, atol: float = 1e-5, rtol: float = 1e-3
) -> bool:
    """Raises unless the gradients of a function of float64 tensors agree with central differences."""
    arguments = listed(inputs)

    def flat_outputs(given: list[Any]) -> Tensor:
        return _C.cat([y.flatten() for y in listed(func(*given)) if y.is_floating_point()], 0)

    outputs = flat_outputs(arguments)
    for place, x in enumerate(arguments):
        if not isinstance(x, Tensor) or not x.requires_grad or not x.numel():
            continue
        before, after = arguments[:place], arguments[place + 1 :]
        steps = _C.eye(x.numel(), x.numel(), x.dtype).to(x.device).reshape(-1, *x.shape) * eps
        with no_grad():
            sides = [[flat_outputs([*before, x + sign * s, *after]).eval() for s in steps] for sign in (1, -1)]
        numerical = (_C.stack(sides[0], 1) - _C.stack(sides[1], 1)) / (2 * eps)
        for position, expected in enumerate(numerical):
            (found,) = grad(outputs[position], x, allow_unused=True)
            found = _C.zeros_like(expected) if found is None else found.flatten()
            if not found.allclose(expected, rtol, atol):
                raise GradientError(
                    f"gradcheck: output element {position} has the gradient {found.tolist()} at input {place}, "
                    f"but differences give {expected.tolist()}"
                )
    return True


class FunctionCtx:
    """What a Function's forward leaves for its backward. It takes any attribute."""

    needs_input_grad: tuple[bool, ...] = ()
    saved_tensors: tuple[Any, ...] = ()
    _non_differentiable: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        self._non_differentiable = outputs


class Function:
    """An op with its own gradient. Subclass it with static methods forward and backward, and call apply."""

    @staticmethod
    def forward(*arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError("a Function needs a static method forward(ctx, *inputs)")

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise NotImplementedError("a Function needs a static method backward(ctx, *gradients)")

    @classmethod
    def apply(cls, *inputs: Any) -> Any:
        ctx = FunctionCtx()
        ctx.needs_input_grad = tuple(isinstance(x, Tensor) and x.requires_grad for x in inputs)
        with no_grad():
            if hasattr(cls, "setup_context"):
                returned = cls.forward(*inputs)
                cls.setup_context(ctx, inputs, returned)
            else:
                returned = cls.forward(ctx, *inputs)
        if not _C.is_grad_enabled() or not any(ctx.needs_input_grad):
            return returned
        outputs = returned if isinstance(returned, tuple) else (returned,)
        results = tuple(_attach(cls, ctx, inputs, outputs, number) for number in range(len(outputs)))
        return results if isinstance(returned, tuple) else results[0]


def _attach(
    function: type[Function], ctx: FunctionCtx, inputs: tuple[Any, ...], outputs: tuple[Any, ...], number: int
) -> Any:
    """One output with its rule. A backward is linear in its gradients, so each output may run it with zeros for the
    others."""
    output, wanted = outputs[number], ctx.needs_input_grad
    if not isinstance(output, Tensor) or not output.is_floating_point():
        return output
    if any(output is marked for marked in ctx._non_differentiable):
        return output
    # A clone costs nothing, and keeps the value from later writes. The rule is given the output, with its history.
    saved = [t if t is None or t is output else t.clone() for t in ctx.saved_tensors]

    def rule(gradient: Tensor, result: Tensor) -> list[Any]:
        ctx.saved_tensors = tuple(result if t is output else t for t in saved)
        arriving = [_C.zeros_like(y) if isinstance(y, Tensor) else None for y in outputs]
        arriving[number] = gradient
        try:
            returned = function.backward(ctx, *arriving)
        finally:
            ctx.saved_tensors = ()
        gradients = returned if isinstance(returned, tuple) else (returned,)
        if len(gradients) < len(wanted) or any(g is not None for g in gradients[len(wanted) :]):
            raise Error(f"{function.__name__}.backward gave {len(gradients)} gradients for {len(wanted)} inputs")
        return [g for g, needed in zip(gradients, wanted, strict=False) if needed]

    return _C.custom_gradient(output, [x for x, needed in zip(inputs, wanted, strict=True) if needed], rule)
