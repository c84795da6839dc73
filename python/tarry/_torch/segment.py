"""A run of nodes as one compiled function, which PyTorch calls with its own tensors and numbers."""

from __future__ import annotations

import functools
from collections.abc import Container, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .. import _C
from .._compile import UNBOUNDED
from .._dtype import DType
from .._tensor import Tensor
from . import sizes
from .aliasing import is_write
from .aten import DRAWS, lowering_of
from .aten.table import seeded
from .lowering import Lowerer, traced
from .mapped import move_out_of_files
from .memory import Input, Output, is_aligned

# Beyond this an int cannot be the extent of an axis.
LARGEST_EXTENT = 2**31
# A segment has a function for each set of weights, such as the layers that share a compiled block, and for each value
# of the numbers that its traces fix. Past this many it makes no more for weights, and drops the oldest for numbers.
MAX_FUNCTIONS = 128

_C.find_openmp(torch._C.__file__)


def is_operand(number: Node, user: Node) -> bool:
    """Whether the number may as well be a tensor to that user, so that one trace serves all its values."""
    is_plain = torch.Tag.pointwise in getattr(user.target, "tags", ()) and len(user.target._schema.arguments) <= 3
    return is_plain and user.target._schema.name.removeprefix("aten::") in OPERAND_OPS


OPERAND_OPS = {"add", "sub", "rsub", "mul", "div", "pow", "eq", "ne", "lt", "le", "gt", "ge", "clamp", "masked_fill"}


class Segment:
    def __init__(
        self, module: GraphModule, nodes: list[Node], inputs: list[Node], outputs: list[Node], weights: Container[Node]
    ) -> None:
        self.__name__ = "segment"
        self.module, self.inputs, self.outputs = module, inputs, outputs
        self.nodes = [node for node in nodes if not is_write(node)]
        described = [node.meta["val"] for node in inputs]
        # These are all by the position of an input.
        self.writes = {inputs.index(node.args[0]): node.args[1] for node in nodes if is_write(node)}
        self.tensors = {
            i: Input(inputs[i], inputs[i] in weights, i in self.writes)
            for i, x in enumerate(described)
            if isinstance(x, torch.Tensor)
        }
        self.sizes = {i: sizes.formula(n) for i, n in enumerate(described) if isinstance(n, torch.SymInt)}
        others = [i for i in range(len(inputs)) if i not in self.tensors and i not in self.sizes]
        users = set(nodes)
        self.operands = [i for i in others if all(is_operand(inputs[i], u) for u in inputs[i].users if u in users)]
        self.fixed = [i for i in others if i not in self.operands]
        self.first_weight = next((i for i, x in self.tensors.items() if x.is_weight), None)

        # A size that follows from the tensors' axes need not be passed. The others go as the extents of empty tensors.
        self.axes = [(k, a, n) for k, x in enumerate(self.tensors.values()) for a, n in enumerate(x.extents)]
        self.axes = [(k, axis, extent) for k, axis, extent in self.axes if type(extent) is not int]
        known = dict.fromkeys(extent for _, _, extent in self.axes)
        self.passed_sizes = []
        for i, size in sorted(self.sizes.items(), key=lambda item: not getattr(item[1], "is_Symbol", True)):
            if not sizes.can_evaluate(size, known):
                known[size] = None
                self.passed_sizes.append(i)

        self.results = [Output(node) for node in outputs]
        self.is_cuda = any(result.is_cuda for result in self.results)
        self.needs_device = self.is_cuda and not self.tensors  # an empty input then says where the body is to run
        self.draws = any(lowering_of(node.target) in DRAWS for node in nodes)
        self.functions: dict[Any, _C.Function] = {}

    def new_function(self, dynamic_sizes: list[int]) -> _C.Function:
        count = len(self.tensors) + len(dynamic_sizes) + len(self.operands) + self.draws + self.needs_device
        function = _C.compile(count, len(self.outputs))
        _C.function_automatic_dynamic(function, False)
        # With a module, the body makes its tensors on the backend of its inputs.
        _C.function_set_module(function, _C.module_new())
        for k, x in enumerate(self.tensors.values()):
            if x.is_weight:
                _C.function_weight(function, k)
        passed = [(k, 0, self.sizes[i]) for k, i in enumerate(dynamic_sizes, len(self.tensors))]
        for k, axis, extent in (*self.axes, *passed):
            _C.function_dynamic(function, k, axis, str(extent), UNBOUNDED)
        return function

    def function_for(self, given: Sequence[Any], dynamic_sizes: list[int]) -> _C.Function:
        """Tarry keeps one set of weights packed for each function."""
        numbers = [repr(given[i]) for i in self.fixed] + [
            None if i in dynamic_sizes else given[i] for i in self.passed_sizes
        ]
        owner = None if self.first_weight is None else torch._C._storage_address(given[self.first_weight])
        key = owner, *numbers
        if key not in self.functions and len(self.functions) >= MAX_FUNCTIONS:
            key = None, *numbers
        function = self.functions.get(key)
        if function is None:
            kept = list(self.functions.items())[-MAX_FUNCTIONS:]
            move_out_of_files(given[i] for i, x in self.tensors.items() if x.is_weight or not is_aligned(given[i]))
            function = self.new_function(dynamic_sizes)
            self.functions = dict([*kept, (key, function)])
        return function

    def body(self, given: Sequence[Any], dynamic_sizes: list[int], crossed: tuple[Tensor, ...]) -> list[Tensor]:
        rest = iter(crossed[len(self.tensors) :])
        found = {extent: crossed[k].size(axis) for k, axis, extent in self.axes}
        found |= {self.sizes[i]: next(rest).size(0) if i in dynamic_sizes else given[i] for i in self.passed_sizes}
        symbols = {size: value for size, value in found.items() if size.is_Symbol}
        symbols |= {size: value for size, value in found.items() if not sizes.can_evaluate(size, symbols)}

        values: dict[int, Any] = {i: x.restore(crossed[k], symbols) for k, (i, x) in enumerate(self.tensors.items())}
        values |= {i: sizes.evaluate(size, symbols) for i, size in self.sizes.items()}
        values |= {i: given[i] for i in self.fixed} | {i: next(rest) for i in self.operands}
        lowerer = Lowerer(self.module, seeded(next(rest)) if self.draws else None)
        # What is a copy to the graph may be a view to Tarry, and must not see the writes.
        lowerer.values = {self.inputs[i]: x.clone() if i in self.writes else x for i, x in values.items()}
        lowerer.lower_all(self.nodes)
        for i, source in self.writes.items():
            _C.copy_(values[i], lowerer.values[source])
        return [result.prepare(lowerer.values[node]) for result, node in zip(self.results, self.outputs, strict=True)]

    def __call__(self, *given: Any) -> list[torch.Tensor]:
        if not self.writes:
            return self.run(given)
        written = {i: self.tensors[i].writable(given[i]) for i in self.writes}
        results = self.run([written.get(i, x) for i, x in enumerate(given)])
        for i, x in written.items():
            if x is not given[i]:
                given[i].data.copy_(x)
        return results

    def run(self, given: Sequence[Any]) -> list[torch.Tensor]:
        dynamic_sizes = [i for i in self.passed_sizes if 0 <= given[i] <= LARGEST_EXTENT]
        function = self.function_for(given, dynamic_sizes)
        crossed: list[Any] = [x.cross(given[i]) for i, x in self.tensors.items()]
        crossed += [empty_with_extent(given[i], self.is_cuda) for i in dynamic_sizes]
        crossed += [given[i] for i in self.operands]
        if self.draws:
            crossed.append(torch.randint(2**62, (), device="cpu").item())
        if self.needs_device:
            crossed.append(empty_with_extent(0, True))
        body = functools.partial(self.body, given, dynamic_sizes)
        torch.get_num_threads()  # which sets up this thread's team
        _C.use_openmp(True)
        try:
            computed = traced(lambda: _C.call(function, crossed, len(self.outputs)), body)
        finally:
            _C.use_openmp(False)
        return [result.cross(x) for result, x in zip(self.results, computed, strict=True)]


def empty_with_extent(extent: int, is_cuda: bool) -> Tensor:
    x = _C.zeros((extent, 0), DType.uint8)
    return x.to("cuda") if is_cuda else x
