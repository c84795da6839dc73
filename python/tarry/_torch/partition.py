"""A graph as segments that Tarry runs, with PyTorch running whatever lies between them.

A node is of one of four kinds:

    computed  Tarry runs it, in the segment that is open. Its results cross to PyTorch if they are needed there.
    view      It runs wherever it is needed. So it is free inside a segment, and an output aliases what it should.
    number    Python computes it, as an argument of the segments that need it.
    eager     PyTorch runs it, in its place in the order. It ends the open segment.

A graph's only writes are copies into its inputs, at its end. Those count as computed, so that they can be in place.
"""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable, Container
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from . import sizes
from .aliasing import base_of, is_view, is_write
from .segment import Segment
from .support import REFUSAL, described, examine, leaves

aten = torch.ops.aten
# These are PyTorch's by their nature, and no fault of Tarry's.
NO_FALLBACKS = ("aten::copy_", "aten::set_", "aten::_assert", "aten::sym_", "profiler::", "prims::_make_token")


class Kind(enum.Enum):
    COMPUTED, VIEW, NUMBER, EAGER = range(4)


def gives_tensors(node: Node) -> bool:
    return any(isinstance(value, torch.Tensor) for value in leaves(node.meta.get("val")))


def addresses_an_input(node: Node) -> bool:
    """A position in an input's storage means something else at each call, as no guard fixes the input's own offset."""
    if node.target is not aten.as_strided.default or len(node.args) < 4 or node.args[3] is None:
        return False
    return bool(base_of(node).op == "placeholder")


def can_write(node: Node, kinds: dict[Node, Kind]) -> bool:
    target, source = node.args[:2]
    if target.op != "placeholder" or kinds.get(source) is not Kind.COMPUTED:
        return False
    old, new = target.meta["val"], source.meta["val"]
    is_last = all(user.op == "output" for user in node.users)
    return is_last and old.is_cpu and new.is_cpu and old.dtype == new.dtype and sizes.is_dense(old)


def kind_of(node: Node, kinds: dict[Node, Kind]) -> Kind:
    if node.op != "call_function":
        return Kind.NUMBER if node.op == "placeholder" and not gives_tensors(node) else Kind.EAGER
    if node.target is operator.getitem:
        return kinds[node.args[0]]
    if not gives_tensors(node):
        is_pure = node.users and not any(map(gives_tensors, node.all_input_nodes))
        return Kind.NUMBER if is_pure else Kind.EAGER
    if is_write(node) and can_write(node, kinds):
        return Kind.COMPUTED
    gives_numbers = any(isinstance(value, sizes.SYMBOLIC) for value in leaves(node.meta["val"]))
    if node.meta[REFUSAL] is not None or gives_numbers or addresses_an_input(node):
        return Kind.EAGER
    return Kind.VIEW if is_view(node) else Kind.COMPUTED


def fallbacks(module: GraphModule) -> list[Node]:
    """The nodes that PyTorch has to compute because Tarry cannot."""
    examine(module)
    refused = [node for node in module.graph.nodes if node.meta.get(REFUSAL) is not None and gives_tensors(node)]
    refused = [node for node in refused if node.target is not operator.getitem and not is_view(node)]
    return [node for node in refused if not getattr(node.target, "_name", "").startswith(NO_FALLBACKS)]


def size_from(expression: Any, symbols: list[Any], *values: int) -> Any:
    return sizes.evaluate(expression, dict(zip(symbols, values, strict=True)))


def find_symbols(graph: Graph) -> dict[Any, Node]:
    """Gives the input that is each symbol. A tensor's size becomes a formula of those, and so needs no tensor."""
    inputs = [node for node in graph.find_nodes(op="placeholder") if isinstance(node.meta.get("val"), torch.SymInt)]
    symbols = {size: node for node in inputs if getattr(size := sizes.formula(node.meta["val"]), "is_Symbol", False)}
    for node in graph.nodes:
        asks_size = node.target in (aten.sym_size.int, aten.sym_numel.default, aten.sym_stride.int)
        if asks_size and sizes.can_evaluate(size := sizes.formula(node.meta["val"]), symbols):
            used = list(getattr(size, "free_symbols", ()))
            node.target, node.args = functools.partial(size_from, size, used), tuple(symbols[each] for each in used)
            node.target.__name__ = "size_from"
    return symbols


class Partition:
    """Builds the graph that PyTorch runs, in which each segment is one call."""

    def __init__(self, module: GraphModule, weights: Container[Node]) -> None:
        examine(module)
        self.module, self.weights = module, weights
        self.symbols = find_symbols(module.graph)
        self.places = {node: place for place, node in enumerate(module.graph.nodes)}
        self.kinds: dict[Node, Kind] = {}
        self.steps: list[Node | list[Node]] = []  # eager nodes, and the computed nodes of each segment
        self.graph = Graph()
        self.copies: dict[Node, Node] = {}
        self.find_steps()

    def find_steps(self) -> None:
        segment: list[Node] = []
        for node in self.module.graph.nodes:
            kind = self.kinds[node] = kind_of(node, self.kinds)
            if node.op in ("placeholder", "get_attr"):
                self.copies[node] = self.graph.node_copy(node)
            elif kind is Kind.EAGER:
                reads_open_segment = node.op == "output" or any(map(gives_tensors, (node, *node.all_input_nodes)))
                # An assertion about numbers goes ahead of the open segment.
                self.steps.insert(len(self.steps) - (bool(segment) and not reads_open_segment), node)
                segment = [] if reads_open_segment else segment
            elif kind is Kind.COMPUTED and node.target is operator.getitem:
                next(step for step in reversed(self.steps) if isinstance(step, list) and node.args[0] in step).append(
                    node
                )
            elif kind is Kind.COMPUTED:
                if segment and not can_join(segment[-1], node):
                    segment = []
                if not segment:
                    self.steps.append(segment)
                segment.append(node)

    def upstream(self, roots: list[Node], through: Container[Kind]) -> list[Node]:
        """The nodes of those kinds that lead to the roots, and the nodes beyond them, in the graph's order."""
        found: set[Node] = set()
        pending = [source for root in roots for source in root.all_input_nodes]
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                pending += node.all_input_nodes if self.kinds[node] in through else []
        return sorted(found, key=self.places.__getitem__)

    def copy_of(self, node: Node) -> Node:
        """Views and numbers are copied when they are first needed."""
        if node not in self.copies:
            for each in (*self.upstream([node], (Kind.VIEW, Kind.NUMBER)), node):
                if each not in self.copies:
                    self.copies[each] = self.graph.node_copy(each, self.copies.__getitem__)
        return self.copies[node]

    def add_segment(self, computed: list[Node], outputs: list[Node]) -> None:
        own = set(computed)
        sources = [node for node in self.upstream(computed, (Kind.VIEW,)) if node not in own]
        nodes = sorted(own.union(n for n in sources if self.kinds[n] is Kind.VIEW), key=self.places.__getitem__)
        inputs = [node for node in sources if self.kinds[node] is not Kind.VIEW and not is_subgraph(node)]
        used = set().union(*(sizes.symbols_of(node.meta["val"]) for node in inputs))
        inputs += [node for symbol, node in self.symbols.items() if symbol in used and node not in inputs]
        segment = Segment(self.module, nodes, inputs, outputs, self.weights)
        call = self.graph.call_function(segment.__call__, tuple(map(self.copy_of, inputs)))
        for position, node in enumerate(outputs):
            self.copies[node] = self.graph.call_function(operator.getitem, (call, position))
        self.copies |= {node: self.copies[node.args[0]] for node in computed if is_write(node)}

    def build(self) -> Callable[..., Any]:
        crossing: set[Node] = set()
        for step in self.steps:
            users = step if isinstance(step, list) else [step]
            crossing.update(set(self.upstream(users, (Kind.VIEW, Kind.NUMBER))).difference(users))
        for step in self.steps:
            if isinstance(step, Node):
                self.copy_of(step)
            elif not crossing.isdisjoint(step) or any(map(is_write, step)):
                self.add_segment(step, [node for node in step if node in crossing and not is_write(node)])
        return GraphModule(self.module, self.graph).forward  # type: ignore[no-any-return]


def is_subgraph(node: Node) -> bool:
    return node.op == "get_attr" and not gives_tensors(node)


def can_join(last: Node, node: Node) -> bool:
    """A segment has one device. It ends with a size that depends on data, which is then an ordinary one to the next."""
    results = list(leaves(last.meta["val"]))
    devices = {value.device for value in (*results, *described(node)) if isinstance(value, torch.Tensor)}
    return (
        len(devices) == 1
        and not last.meta.get("unbacked_bindings")
        and not (last.target is operator.getitem and last.args[0].meta.get("unbacked_bindings"))
    )
