"""What a forward graph saves for its backward one, and in which layout."""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch._functorch import config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from .aliasing import base_of, is_view, is_write
from .aten import DRAWS, lowering_of
from .lowering import arguments_of
from .memory import ORDER
from .support import REFUSAL, examine


def save_draws(joint: GraphModule) -> None:
    """A checkpoint would draw again by resetting PyTorch's generator around one op, which a segment cannot do."""
    for node in joint.graph.nodes:
        if "recompute" in node.meta and lowering_of(node.target) in DRAWS:
            for each in (node, *(user for user in node.users if user.target is operator.getitem)):
                each.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def drop_pool_indices(joint: GraphModule) -> None:
    """A pool's gradient is given its input anyway, and finds the maxima again faster than their places are saved."""
    aten = torch.ops.aten
    for node in joint.graph.find_nodes(op="call_function", target=aten.max_pool2d_with_indices_backward.default):
        _, x, *how, indices = node.args
        pool = indices.args[0] if indices.target is operator.getitem else indices
        if pool.target is aten.max_pool2d_with_indices.default and arguments_of(pool) == [x, *how]:
            node.args = (*node.args[:-1], None)
            examine(joint, [node])
            if node.meta.pop(REFUSAL) is not None:
                node.args = (*node.args[:-1], indices)


def images_of(module: GraphModule) -> set[Node]:
    """The results of convolutions, and what is computed from those with no view between."""
    found: set[Node] = set()
    for node in module.graph.nodes:
        follows = not is_view(node) and not found.isdisjoint(node.all_input_nodes)
        if follows or node.target is torch.ops.aten.convolution.default:
            found.add(node)
    return found


def readers_of(node: Node) -> list[Node]:
    """Through the aliases by which an op such as ReLU saves its own result, unless the graph gives those out."""
    found = []
    for user in node.users:
        is_alias = user.target is torch.ops.aten.alias.default and all(each.op != "output" for each in user.users)
        found += readers_of(user) if is_alias else [user]
    return found


def stays_in_tarry(node: Node) -> bool:
    """Whether PyTorch neither makes nor reads it, so that its strides are nobody's business."""
    makers = [node, node.args[0]] if node.target is operator.getitem else [node]
    return not any(is_view(each) or each.meta.get(REFUSAL) is not None for each in (*makers, *readers_of(node)))


def save_channels_last(forward: GraphModule, backward: GraphModule, result_count: int) -> None:
    """That is how they lie between Tarry's convolutions, so neither graph has to transpose them."""
    outputs = forward.graph.output_node().args[0]
    readers = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    gradients = backward.graph.output_node().all_input_nodes
    for node in images_of(forward).intersection(outputs[result_count:]).difference(outputs[:result_count]):
        x, reader = node.meta["val"], readers.get(node.name)
        is_image = isinstance(x, torch.Tensor) and x.ndim > 3 and x.dtype != torch.int64
        if is_image and reader and reader not in gradients and stays_in_tarry(node) and stays_in_tarry(reader):
            node.meta[ORDER] = reader.meta[ORDER] = [0, *range(2, x.ndim), 1]


def save_before_writes(forward: GraphModule, backward: GraphModule, result_count: int) -> None:
    """The partitioner may save an input to compute something from it again, although the forward graph then
    overwrites it."""
    writes = list(filter(is_write, forward.graph.nodes))
    written_later = {node.args[0].name for node in backward.graph.nodes if is_write(node)}
    overwritten = {node.args[0] for node in writes if node.args[0].name not in written_later}
    output = forward.graph.output_node()
    results = list(output.args[0])
    for position, saved in enumerate(results[result_count:], result_count):
        if base_of(saved) in overwritten:
            with forward.graph.inserting_before(writes[0]):
                results[position] = forward.graph.call_function(torch.ops.aten.clone.default, (saved,))
            results[position].meta["val"] = saved.meta["val"].clone()
    output.args = (tuple(results),)
    forward.recompile()


def split_joint(joint: GraphModule, inputs: Any, *, num_fwd_outputs: int, **keywords: Any) -> Any:
    """Saves no views, and nothing that is cheap to compute again."""
    save_draws(joint)
    drop_pool_indices(joint)
    with config.patch(recompute_views=True):
        graphs = min_cut_rematerialization_partition(joint, inputs, num_fwd_outputs=num_fwd_outputs, **keywords)
    save_before_writes(graphs[0], graphs[1], num_fwd_outputs)
    for graph in graphs:
        examine(graph)
    save_channels_last(graphs[0], graphs[1], num_fwd_outputs)
    return graphs
