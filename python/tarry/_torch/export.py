"""tarry.from_torch: a program of torch.export as a saved function."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch._export.utils import _get_shape_env_from_gm
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree

from .. import _C
from .._saved import LoadedFunction, load_function
from .._symbolic import as_operand
from .._tensor import Tensor
from ..errors import FormatError, ShapeError
from . import decompositions, sizes
from .lowering import DTYPES, Lowerer, traced
from .memory import is_aligned
from .support import REFUSAL, examine, list_refused

# A saved function needs a bound on each axis. One with no maximum gets the first of these with which no size overflows.
DEFAULT_BOUNDS = (2**16, 2**13, 2**10, 2**7)
WRITES = (OutputKind.BUFFER_MUTATION, OutputKind.USER_INPUT_MUTATION, OutputKind.PARAMETER_MUTATION)


def with_tarrys_ops(program: ExportedProgram) -> ExportedProgram:
    """The same program with no writes but at its end, in ops of the table."""
    # Loading a program puts the ranges of axes such as 2*n among those of the symbols, and decomposing trips on them.
    if known := _get_shape_env_from_gm(program.graph_module):
        known.var_to_range = {symbol: bounds for symbol, bounds in known.var_to_range.items() if symbol.is_Symbol}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # of PyTorch's own use of its trees
        program = program.run_decompositions(decompositions.beyond_the_table(torch.export.default_decompositions()))
    examine(program.graph_module)
    if ops := list_refused(node for node in program.graph.nodes if node.meta.get(REFUSAL) is not None):
        raise NotImplementedError(f"from_torch: Tarry lacks these ops: {ops}")
    return program


def names_of_symbols(program: ExportedProgram) -> dict[Any, str]:
    """The names that the user gave to Dims. A program that was loaded from a file no longer has them."""
    names = {}
    for node in program.graph.find_nodes(op="placeholder"):
        for size in getattr(node.meta.get("val"), "shape", ()):
            if isinstance(size, torch.SymInt):
                known = size.node.shape_env
                for source in known.var_to_sources.get(size.node.expr, ()):
                    if name := known.source_name_to_debug_name.get(source.name):
                        names[size.node.expr] = name
    return names


def names_of_outputs(program: ExportedProgram) -> list[str]:
    """By their keys, where the module returns a dict or the like."""
    layout = program.call_spec.out_spec
    paths = [path for path, _ in _pytree.tree_flatten_with_path(layout.unflatten(range(layout.num_leaves)))[0]]
    names = [".".join(re.findall(r"\w+", _pytree.keystr(path))) for path in paths]
    return [name if name[:1].isidentifier() else f"output.{name}".rstrip(".") for name in names]


def module_of(tensors: Mapping[str, Tensor]) -> _C.Module:
    modules = {"": _C.module_new()}
    for path, tensor in tensors.items():
        *parents, name = path.split(".")
        for depth, child in enumerate(parents):
            if (inner := ".".join(parents[: depth + 1])) not in modules:
                modules[inner] = _C.module_new()
                _C.module_add_module(modules[".".join(parents[:depth])], child, modules[inner])
        _C.module_register_buffer(modules[".".join(parents)], name, tensor)
    return modules[""]


class Conversion:
    def __init__(self, exported: ExportedProgram) -> None:
        self.axis_names = names_of_symbols(exported)
        self.program = with_tarrys_ops(exported)
        self.signature = self.program.graph_signature
        self.described = {node.name: node.meta.get("val") for node in self.program.graph.find_nodes(op="placeholder")}
        given = [spec.arg.name for spec in self.signature.input_specs if spec.kind is InputKind.USER_INPUT]
        # A number that is fixed is no input.
        self.inputs = [name for name in given if isinstance(self.described.get(name), torch.Tensor | torch.SymInt)]
        self.state = self.copy_state()
        self.output_names: list[str] = []
        self.default_bound = DEFAULT_BOUNDS[0]

    def copy_state(self) -> dict[str, Tensor]:
        """By their dotted names. Tied weights stay one tensor."""
        tensors = {**self.program.state_dict, **self.program.constants}
        shared: dict[Any, Tensor] = {}
        state = {}
        for spec in self.signature.input_specs:
            if spec.kind is InputKind.USER_INPUT:
                continue
            x = tensors.get(spec.target)
            if not isinstance(x, torch.Tensor) or x.dtype not in DTYPES:
                raise NotImplementedError(f"from_torch: {spec.target} is no tensor of a dtype that Tarry has")
            view = x.const_data_ptr(), x.shape, x.stride(), x.dtype
            if view not in shared:
                shared[view] = host_copy(x)
            state[spec.target] = shared[view]
        return state

    def range_of(self, size: Any) -> tuple[int, int]:
        known = self.program.range_constraints.get(size)
        low = 0 if known is None else int(known.lower)
        return low, int(known.upper) if known is not None and known.upper.is_Integer else self.default_bound

    def dynamic_axes(self) -> list[tuple[int, int, Any]]:
        shapes = enumerate(getattr(self.described[name], "shape", ()) for name in self.inputs)
        axes = [(k, axis, sizes.formula(size)) for k, shape in shapes for axis, size in enumerate(shape)]
        return [(k, axis, size) for k, axis, size in axes if type(size) is not int]

    def body(self, traced_inputs: tuple[Tensor, ...]) -> list[Any]:
        given: dict[str, Any] = dict(zip(self.inputs, traced_inputs, strict=True))
        given |= {name: _C.sym_from_tensor(x) for name, x in given.items() if not torch.is_tensor(self.described[name])}
        for k, axis, size in self.dynamic_axes():
            # PyTorch says 2 of an axis that the user has given no minimum, and lets such a program take 0 and 1.
            if (low := self.range_of(size)[0]) > 2:
                _C.sym_check_le(low, traced_inputs[k].size(axis))
        symbols = {size: traced_inputs[k].size(axis) for k, axis, size in self.dynamic_axes() if size.is_Symbol}
        for k, axis, size in self.dynamic_axes():
            if not size.is_Symbol and sizes.can_evaluate(size, symbols):
                extents = traced_inputs[k].size(axis), sizes.evaluate(size, symbols)
                _C.sym_check_le(*extents)
                _C.sym_check_le(*reversed(extents))

        specs = self.signature.input_specs
        targets = self.state | given
        values = [targets.get(spec.target or spec.arg.name, getattr(spec.arg, "value", None)) for spec in specs]
        results = Lowerer(self.program.graph_module).run(values)
        # A result may be a view of something that is about to be written.
        results = [each.clone() if isinstance(each, Tensor) else as_operand(each) for each in results]
        outputs = []
        for spec, result in zip(self.signature.output_specs, results, strict=True):
            if spec.kind in WRITES:
                (given if spec.kind is OutputKind.USER_INPUT_MUTATION else self.state)[spec.target].copy_(result)
            elif spec.kind is OutputKind.USER_OUTPUT:
                outputs.append(result)
        named = zip(names_of_outputs(self.program), outputs, strict=True)
        kept = {name: result for name, result in named if isinstance(result, Tensor | int | float)}
        self.output_names = list(kept)
        return list(kept.values())

    def save(self, path: str) -> None:
        for self.default_bound in DEFAULT_BOUNDS[:-1]:
            with contextlib.suppress(ShapeError, FormatError):  # Any but an overflow comes again at the end.
                return self.trace_and_save(path)
        self.default_bound = DEFAULT_BOUNDS[-1]
        return self.trace_and_save(path)

    def trace_and_save(self, path: str) -> None:
        function = _C.compile(len(self.inputs), len(self.signature.output_specs))
        for k, axis, size in self.dynamic_axes():
            name = self.axis_names.setdefault(size, f"{self.inputs[k]}_{axis}")
            example = sizes.hint(self.described[self.inputs[k]].shape[axis])
            _C.function_dynamic(function, k, axis, name, max(self.range_of(size)[1], example))
        examples = [example_of(self.described[name]) for name in self.inputs]
        traced(lambda: _C.function_trace(function, examples), self.body)
        names = {"input_names": self.inputs, "output_names": self.output_names}
        options: Any = {key: value for key, value in names.items() if value}
        _C.function_save(function, path, options | {"module": module_of(self.state)})


def host_copy(x: torch.Tensor) -> Tensor:
    """A tensor on the default backend. It may lie in x's memory, which it never writes to."""
    x = x.detach().cpu().contiguous()
    x = x if is_aligned(x) else x.clone()
    if _C.get_backend() == _C.BACKEND_CUDA:
        return _C.from_data(x.flatten().view(torch.uint8).numpy(), x.shape, DTYPES[x.dtype])
    return _C.wrap_data(x, x.const_data_ptr(), x.shape, sizes.row_major(x.shape), DTYPES[x.dtype], True)


def example_of(described: Any) -> Any:
    if isinstance(described, torch.Tensor):
        return _C.zeros(sizes.hinted(described.shape), DTYPES[described.dtype])
    return sizes.hint(described)


def convert(model: Any, example_inputs: Any, dynamic_shapes: Any) -> LoadedFunction:
    if isinstance(model, ExportedProgram):
        if dynamic_shapes is not None:
            raise ValueError("from_torch: an ExportedProgram has its dynamic shapes already; give them to torch.export")
    elif not isinstance(model, torch.nn.Module):
        raise TypeError(f"from_torch: expected a torch.nn.Module or an ExportedProgram, not {type(model).__name__}")
    elif isinstance(example_inputs, Mapping):
        model = torch.export.export(model, (), dict(example_inputs), dynamic_shapes=dynamic_shapes)
    elif isinstance(example_inputs, tuple | list | torch.Tensor):
        positional = (example_inputs,) if torch.is_tensor(example_inputs) else tuple(example_inputs)
        model = torch.export.export(model, positional, dynamic_shapes=dynamic_shapes)
    else:
        raise TypeError("from_torch: a module needs example inputs: a tuple such as (x,), or a dict of them by name")
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "function.safetensors")
        Conversion(model).save(path)
        return load_function(path, copy=True)
