"""torch.compile(model, backend="tarry"), which finds compile_graph by the package's entry point."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Node

from . import decompositions
from .composites import keep_whole
from .partition import Partition, fallbacks
from .saving import split_joint
from .support import list_refused

DEFAULTS = {"fallback": True, "keep_weights": True}


def report_fallbacks(modules: Sequence[GraphModule], allowed: bool) -> None:
    if ops := list_refused(node for module in modules for node in fallbacks(module)):
        if not allowed:
            raise NotImplementedError(f'Tarry lacks these ops, and "fallback" is off: {ops}')
        warnings.warn(f"Tarry lacks these ops, so PyTorch runs them: {ops}", stacklevel=2)


def weights_of(module: GraphModule, is_training: bool) -> set[Node]:
    """The parameters, buffers and constants that neither the graph nor an optimiser is expected to change."""
    facts = torch._guards.TracingContext.get().fw_metadata
    inputs = module.graph.find_nodes(op="placeholder")[len(facts.tokens) :]
    found = {node for node in module.graph.nodes if node.op == "get_attr"}
    for position in facts.static_input_indices:
        info = facts.input_info[position] if position < len(facts.input_info) else None
        if info and not info.mutates_data and not (is_training and info.requires_grad):
            found.add(inputs[position])
    return found


def boxed(function: Callable[..., Any]) -> Callable[[list[Any]], Any]:
    def call(arguments: list[Any]) -> Any:
        return function(*arguments)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def compile_graph(
    module: GraphModule, example_inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None, **_: Any
) -> Callable[..., Any]:
    """Takes a graph of Dynamo's. torch.compile's `mode` and `name` make no difference."""
    if unknown := sorted(set(options or ()) - DEFAULTS.keys()):
        raise ValueError(f"the tarry backend has the options {', '.join(DEFAULTS)}, but not {', '.join(unknown)}")
    chosen = DEFAULTS | dict(options or {})

    def compile_forward(graph: GraphModule, _: Any, is_training: bool) -> Any:
        if not is_training:
            report_fallbacks([graph], chosen["fallback"])
        return boxed(Partition(graph, weights_of(graph, is_training) if chosen["keep_weights"] else ()).build())

    def split(*arguments: Any, **keywords: Any) -> Any:
        graphs = split_joint(*arguments, **keywords)
        report_fallbacks(graphs, chosen["fallback"])
        return graphs

    keep_whole(module)
    compiler = aot_autograd(
        inference_compiler=functools.partial(compile_forward, is_training=False),
        fw_compiler=functools.partial(compile_forward, is_training=True),
        bw_compiler=lambda graph, _: boxed(Partition(graph, ()).build()),
        partition_fn=split,
        keep_inference_input_mutations=True,
        decompositions=decompositions.for_compiling(),
    )
    return compiler(module, example_inputs)  # type: ignore[no-any-return]
