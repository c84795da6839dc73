"""A linear layer as one op of AOTAutograd's graphs.

PyTorch would spell it as four, and its gradients as ten, and the time that it takes to trace goes by their number.
aten/reductions.py lowers these ops. PyTorch runs them only to fold constants, or if Tarry refuses their operands.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

ANY_DEVICE = "CompositeExplicitAutograd"


def save(ctx: Any, inputs: Sequence[Any], output: torch.Tensor) -> None:
    x, weight, _ = inputs
    ctx.save_for_backward(x if weight.requires_grad else None, weight if x.requires_grad else None)


def backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
    x, weight = ctx.saved_tensors
    return (
        None if weight is None else torch.ops.tarry.linear(gradient, weight.t(), None),
        None if x is None else torch.ops.tarry.sum_of_outer_products(gradient, x),
        gradient.sum(list(range(gradient.ndim - 1))) if any(ctx.needs_input_grad[2:]) else None,
    )


def save_factors(ctx: Any, inputs: Sequence[Any], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs)


def outer_products_backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
    a, b = ctx.saved_tensors
    return torch.ops.tarry.linear(b, gradient, None), torch.ops.tarry.linear(a, gradient.t(), None)


library = torch.library.Library("tarry", "FRAGMENT")
library.define("linear(Tensor x, Tensor weight, Tensor? bias) -> Tensor")
library.define("sum_of_outer_products(Tensor a, Tensor b) -> Tensor")
library.impl("linear", lambda x, weight, _: x.new_empty(*x.shape[:-1], weight.shape[0]), "Meta")
library.impl("sum_of_outer_products", lambda a, b: a.new_empty(a.shape[-1], b.shape[-1]), "Meta")
library.impl("linear", lambda *operands: torch.nn.functional.linear(*operands).contiguous(), ANY_DEVICE)
library.impl("sum_of_outer_products", lambda a, b: a.flatten(0, -2).t() @ b.flatten(0, -2), ANY_DEVICE)
torch.library.register_autograd("tarry::linear", backward, setup_context=save, lib=library)
torch.library.register_autograd(
    "tarry::sum_of_outer_products", outer_products_backward, setup_context=save_factors, lib=library
)


def project(
    input: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    *,
    result: tuple[torch.dtype, list[int]],
) -> torch.Tensor:
    """`result` has the dtype and the order in memory that PyTorch's would have, under autocast too."""
    dtype, order = result
    has_rows = input.ndim > 1 and weight.ndim == 2 and (bias is None or bias.shape == weight.shape[:1])
    if not has_rows or order != sorted(order):
        return torch.nn.functional.linear(input, weight, bias)
    return torch.ops.tarry.linear(*(x if x is None or x.dtype == dtype else x.to(dtype) for x in (input, weight, bias)))
