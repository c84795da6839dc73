"""The calls that stay whole through AOTAutograd, as ops of Tarry's own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node

from . import sizes
from .attention import attend
from .linear import project
from .support import fault_of_tensor

MAX_RANK = 8
# A checkpoint's policy may name the products that PyTorch makes of a linear layer.
IN_CHECKPOINTS = {torch.nn.functional.scaled_dot_product_attention: attend}
ELSEWHERE = {**IN_CHECKPOINTS, torch.nn.functional.linear: project}


def is_plain(node: Node) -> bool:
    values = [each.meta.get("example_value") for each in (*node.all_input_nodes, node)]
    tensors = [x for x in values if isinstance(x, torch.Tensor)]
    is_ours = all(type(x) is FakeTensor and x.ndim <= MAX_RANK and not fault_of_tensor(x) for x in tensors)
    return is_ours and all(x is not None for x in values) and not any(0 in map(sizes.hint, x.shape) for x in tensors)


def differentiates(node: Node) -> bool:
    return node.target is torch.autograd.grad or getattr(node.target, "__name__", None) == "_enter_dual_level"


def keep_whole(module: GraphModule, replacements: Mapping[Any, Any] = ELSEWHERE) -> None:
    """In a graph of Dynamo's, and in its checkpoints. The ops have no forward mode, and attention no second derivative,
    so a graph that differentiates within itself keeps PyTorch's."""
    if any(map(differentiates, module.graph.nodes)):
        return
    for node in module.graph.nodes:
        if node.target is torch.ops.higher_order.tag_activation_checkpoint:
            keep_whole(module.get_submodule(node.args[0].target), IN_CHECKPOINTS)
        elif node.target in replacements and is_plain(node):
            result = node.meta["example_value"]
            node.target = replacements[node.target]
            node.kwargs = {**node.kwargs, "result": (result.dtype, sizes.memory_order(result))}
    module.recompile()
