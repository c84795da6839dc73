"""Which nodes of a graph Tarry can run. Each is tried by itself, on zeros, in a trace that is then thrown away."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .. import _C
from .._settings import is_available
from ..errors import Error
from . import sizes
from .aten import lowering_of
from .lowering import DTYPES, Lowerer, traced

# In a node's meta: None if Tarry can run it, or else why not, which is "" if the table lacks its op.
REFUSAL = "tarry_refusal"


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def described(node: Node) -> list[Any]:
    """The fake values that go into a node and come out."""
    return list(leaves([each.meta.get("val") for each in (*node.all_input_nodes, node)]))


def fault_of_tensor(x: torch.Tensor) -> str | None:
    if x.dtype not in DTYPES:
        return str(x.dtype)
    if x.layout != torch.strided or x.is_nested or x.is_neg():
        return "a tensor that is sparse, nested or negated lazily"
    if x.device.type == "cpu":
        return None
    is_ours = x.device.type == "cuda" and is_available("cuda") and x.device.index == _C.get_cuda_device()
    return None if is_ours else f"the device {x.device}"


def depends_on_data(value: Any) -> bool:
    numbers = value.shape if isinstance(value, torch.Tensor) else [value] if isinstance(value, sizes.SYMBOLIC) else []
    return any(sizes.hint(number) is None for number in numbers)


def stand_in(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return _C.zeros(sizes.hinted(value.shape), DTYPES[value.dtype])
    return [stand_in(each) for each in value] if isinstance(value, tuple | list) else sizes.hint(value)


class Trial(Lowerer):
    def missing(self, node: Node) -> Any:
        is_subgraph = node.op == "get_attr" and not isinstance(node.meta.get("val"), torch.Tensor)
        return super().missing(node) if is_subgraph else stand_in(node.meta["val"])

    def refusal(self, node: Node) -> str | None:
        if lowering_of(node.target) is None:
            return ""
        if node.kwargs.get("generator") is not None or any(isinstance(a, torch.Generator) for a in described(node)):
            return "a generator of its own"
        tensors = [value for value in described(node) if isinstance(value, torch.Tensor)]
        if fault := next(filter(None, map(fault_of_tensor, tensors)), None):
            return fault
        if len({x.device for x in tensors}) > 1:
            return "tensors on several devices"
        operands = leaves([each.meta.get("val") for each in node.all_input_nodes])
        if node.target is operator.getitem or any(map(depends_on_data, operands)):
            return None
        try:
            return misfit(node, self.lower(node))
        except (Error, NotImplementedError, LookupError, OverflowError, TypeError, ValueError) as error:
            return str(error)


def misfit(node: Node, result: Any) -> str | None:
    """Compares the shapes of the results that are used."""
    pairs = [(result, node.meta.get("val"))]
    if isinstance(node.meta.get("val"), tuple | list):
        pairs = [(result[user.args[1]], user.meta.get("val")) for user in node.users if user.target is operator.getitem]
    for ours, theirs in pairs:
        is_known = isinstance(theirs, torch.Tensor) and all(type(extent) is int for extent in ours.shape)
        if is_known and not depends_on_data(theirs) and list(ours.shape) != sizes.hinted(theirs.shape):
            return f"a result of shape {tuple(theirs.shape)}"
    return None


class Finished(Exception):
    """Ends the trace of the trials."""


def examine(module: GraphModule, among: Iterable[Node] | None = None) -> None:
    """Gives each call that lacks it its REFUSAL."""
    nodes = [node for node in among or module.graph.nodes if node.op == "call_function" and REFUSAL not in node.meta]

    def try_all(_: object) -> Any:
        trial = Trial(module, _C.generator_new(0))
        for node in nodes:
            node.meta[REFUSAL] = trial.refusal(node)
        raise Finished

    with contextlib.suppress(Finished):
        traced(lambda: _C.function_trace(_C.compile(0, 1), []), try_all)


def name_of(node: Node) -> str:
    """A custom op that writes or has effects comes wrapped in a higher-order one."""
    wrapped = (argument for argument in node.args if isinstance(argument, torch._ops.OpOverload))
    return str(next(wrapped, node.target))


def list_refused(nodes: Iterable[Node]) -> str:
    """Each op once, with the first reason that it was given."""
    reasons = {name_of(node): node.meta[REFUSAL] for node in reversed(list(nodes))}
    return ", ".join(f"{op} ({reason})" if reason else op for op, reason in sorted(reasons.items()))
