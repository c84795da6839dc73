"""PyTorch's own decompositions, for the ops that the table lacks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, decomposition_table

from .aten import lowering_of

# Those beyond Core ATen's that end in ops of the table.
MORE = """
    _addmm_activation _batch_norm_no_update _batch_norm_with_update_functional batch_norm_backward dist narrow_copy
    ldexp exponential cauchy geometric log_normal rrelu_with_noise_functional rrelu_with_noise_backward conj_physical
"""


def beyond_the_table(decompositions: Mapping[Any, Any]) -> dict[Any, Callable[..., Any]]:
    more = {op: rule for op, rule in decomposition_table.items() if getattr(op, "_opname", None) in MORE.split()}
    return {op: rule for op, rule in {**more, **decompositions}.items() if lowering_of(op) is None}


@functools.cache
def for_compiling() -> dict[Any, Callable[..., Any]]:
    """The partitioner knows only some views as such, and would save the others rather than what they are views of."""
    core = _core_aten_decompositions_post_autograd()
    aten = torch.ops.aten
    views = (aten.transpose.int, aten._unsafe_view.default, aten.detach.default, aten.unbind.int)
    return beyond_the_table(core) | {op: core[op] for op in views}
