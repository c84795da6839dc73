"""Attention as one op of AOTAutograd's graphs.

PyTorch spells it out as products and a softmax if it has dropout, a mask with a gradient, or an odd shape; and
otherwise picks one of several ops by the device. So before that, each call becomes the op tarry::attention, whose
gradient is tarry::attention_backward. They exist only in graphs, and aten/attention.py lowers them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import torch

# The operands are the query, the key, the value and perhaps a mask. Dropout draws the same again from the same seed.
SETTINGS = "Tensor[] operands, Tensor? seed, float dropout_p, bool is_causal, float? scale, bool enable_gqa"


def describe_forward(operands: Sequence[torch.Tensor], *settings: Any) -> tuple[torch.Tensor, ...]:
    query, key, value, *_ = operands
    *_, grouped, order = settings
    kept = 3 if grouped else 2
    rows = *torch.broadcast_shapes(*(x.shape[:-kept] for x in (query, key, value))), *query.shape[-kept:-1]
    result = torch.empty_permuted((*rows, value.shape[-1]), order, dtype=query.dtype, device=query.device)
    wide = torch.promote_types(query.dtype, torch.float32)
    return result, query.new_empty(rows, dtype=wide), query.new_empty(rows, dtype=wide)


def describe_backward(_gradient: Any, _saved: Any, operands: Sequence[torch.Tensor], *_: Any) -> list[torch.Tensor]:
    return [torch.empty_like(x) for x in operands if x.is_floating_point()]


def save(ctx: Any, inputs: Sequence[Any], output: Sequence[torch.Tensor]) -> None:
    operands, seed, *ctx.settings, _ = inputs
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(seed, *output, *operands)


def backward(ctx: Any, gradient: torch.Tensor, *_: Any) -> tuple[Any, ...]:
    seed, result, row_max, inverse_row_sum, *operands = ctx.saved_tensors
    found = torch.ops.tarry.attention_backward(
        gradient, [result, row_max, inverse_row_sum], operands, seed, *ctx.settings
    )
    return [*found, None][: len(operands)], *[None] * 6


def refuse_second_derivative(*_: Any) -> NoReturn:
    """With no rule, PyTorch would take the gradient for a constant."""
    raise NotImplementedError(
        "the tarry backend has no second derivative of attention inside a function that Dynamo does not trace: "
        "call torch.autograd.grad outside allow_in_graph"
    )


library = torch.library.Library("tarry", "FRAGMENT")
library.define(f"attention({SETTINGS}, int[] order) -> (Tensor, Tensor, Tensor)")
library.define(f"attention_backward(Tensor gradient, Tensor[] saved, {SETTINGS}) -> Tensor[]")
library.impl("attention", describe_forward, "Meta")
library.impl("attention_backward", describe_backward, "Meta")
torch.library.register_autograd("tarry::attention", backward, setup_context=save, lib=library)
torch.library.register_autograd("tarry::attention_backward", refuse_second_derivative, lib=library)


def attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    result: tuple[torch.dtype, list[int]],
) -> torch.Tensor:
    """`result` has the dtype and the order in memory that PyTorch's would have, under autocast too."""
    dtype, order = result
    operands = [x.to(dtype) if x.is_floating_point() else x for x in (query, key, value)]
    operands += [] if attn_mask is None else [attn_mask]
    seed = torch.randint(2**62, (), device=query.device) if dropout_p else None
    return torch.ops.tarry.attention(operands, seed, dropout_p, is_causal, scale, enable_gqa, order)[0]
