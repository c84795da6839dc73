"""ONNX models as modules, which run, train, and are saved and exported like any other."""

from __future__ import annotations

import importlib
import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _C
from ._creation import tensor
from ._dtype import DType
from ._saved import LoadedFunction, TensorInfo
from ._settings import is_available
from ._tensor import Tensor, as_subclass
from .autograd import no_grad
from .io import Metadata, Path
from .nn import Module, Parameter

__all__ = ["Backend", "Model", "load", "operators"]


class Model(Module):
    """What load returns. A call takes the inputs by position or by name, and gives a tuple of the outputs."""

    def __init__(self, path: Path, options: _C.OnnxOptions) -> None:
        super().__init__()
        self._source = os.path.abspath(path), options
        self._open(path)
        weights = _C.function_module(self._function._native)
        parameters, _ = _C.module_parameters(weights, len(self._function.tensors))
        trainable = set(map(_C.storage_id, parameters))
        for name, value in self._function.state_dict().items():
            *parents, leaf = name.split(".")
            holder: Any = self
            for parent in parents:
                if parent not in holder._modules:
                    holder._modules[parent] = Module()
                holder = holder._modules[parent]
            if _C.storage_id(value) in trainable:
                value = holder._parameters[leaf] = as_subclass(Parameter, value)
            else:
                holder._buffers[leaf] = value
            self._bound[name] = value
        self.eval()

    def _open(self, path: Path) -> None:
        self._function = LoadedFunction(_C.onnx_load(path, self._source[1]))
        self._bound: dict[str, Tensor] = {}

    def _bind(self) -> LoadedFunction:
        """Gives the library any tensors that have taken the place of its own."""
        state = self.state_dict(keep_vars=True)
        for info in self._function.tensors:
            value = state.get(info.name)
            if value is None:
                raise KeyError(f"the model needs its tensor {info.name!r}, which has been removed")
            if value is not self._bound.get(info.name):
                parent, _, leaf = info.name.rpartition(".")
                weights = _C.function_module(self._function._native)
                register = _C.module_register_parameter if isinstance(value, Parameter) else _C.module_register_buffer
                register(_C.module_child(weights, parent) if parent else weights, leaf, value)
                self._bound[info.name] = value
        return self._function

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._function.inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._function.outputs

    @property
    def input_names(self) -> list[str]:
        return [info.name for info in self.inputs]

    @property
    def output_names(self) -> list[str]:
        return [info.name for info in self.outputs]

    def __call__(self, /, *positional: Any, **keywords: Any) -> tuple[Tensor, ...]:
        outputs: tuple[Tensor, ...] = super().__call__(*self._function._arranged(positional, keywords))
        return outputs

    def forward(self, /, *positional: Any, **keywords: Any) -> tuple[Tensor, ...]:
        given = self._function._arranged(positional, keywords)
        inputs = [
            tensor(value, dtype=info.dtype) if isinstance(value, list | tuple | int | float) else value
            for value, info in zip(given, self.inputs, strict=True)
        ]
        return _C.call(self._bind()._native, inputs, len(self.outputs))

    def inspect(self, *, dot: bool = False) -> str:
        """As a loaded function's. Here and below, an axis with no bound takes its extent in the latest call."""
        return self._bind().inspect(dot=dot)

    def save(self, path: Path, metadata: Metadata = None) -> None:
        """Saves it as a function, with the weights that it has now, for tarry.load_function."""
        self._bind().save(path, metadata)

    def export(self, name: Path, *, cpu: str | None = None, separate_weights: bool = False) -> None:
        """As tarry.export_function."""
        self._bind().export(name, cpu=cpu, separate_weights=separate_weights)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has weights of its own, and reads the graph from the file again."""
        return {name: value for name, value in super().__getstate__().items() if name not in ("_function", "_bound")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._open(self._source[0])

    def __repr__(self) -> str:
        return f"Model({self._source[0]!r}, inputs={self.input_names}, outputs={self.output_names})"


def load(
    path: Path,
    *,
    fix: Mapping[str, int] | None = None,
    bound: Mapping[str, int] | None = None,
    max_computed_extent: int = 4096,
    copy: bool = False,
) -> Model:
    """Reads a model, whose weights are frozen until its requires_grad_().

    `fix` gives dynamic axes one extent each, by their names, and `bound` gives them bounds. `max_computed_extent` is
    the bound of an extent that the model computes from its data. `copy` is as in tarry.load.
    """
    fix, bound = fix or {}, bound or {}
    options: _C.OnnxOptions = {"max_computed_extent": max_computed_extent, "copy": copy}
    options |= {"fixed_axes": list(fix), "extents": list(fix.values())}
    options |= {"bounded_axes": list(bound), "bounds": list(bound.values())}
    return Model(path, options)


def operators() -> dict[str, int]:
    """The supported operators, each with the oldest opset in which it is."""
    found: dict[str, int] = {}
    while (row := _C.onnx_operator(len(found)))[0]:
        found[row[0]] = row[1]
    return dict(sorted(found.items()))


def _from_array(value: Any) -> Tensor:
    if value is None:
        raise NotImplementedError("Tarry does not support an optional input that is left out")
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":  # ml_dtypes', as the onnx package has it
        return _C.bitcast(tensor(array.view(np.uint16)), DType.bfloat16)
    return tensor(array)


def _to_array(value: Tensor) -> Any:
    if value.dtype is DType.bfloat16:
        return _to_array(_C.bitcast(value, DType.uint16)).view(importlib.import_module("ml_dtypes").bfloat16)
    return value.cpu().numpy()


class Outputs(tuple[Any, ...]):
    """Arrays, by position or by name."""

    names: list[str]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)


class PreparedModel:
    """The interface of onnx.backend.base.BackendRep."""

    def __init__(self, model: Model, device: str | None) -> None:
        self.model, self._device = model if device is None else model.to(device), device

    def run(self, inputs: Any, **options: Any) -> Outputs:
        """The inputs are a list of arrays, a dict of them by name, or a single one."""
        if isinstance(inputs, Mapping):
            inputs = self.model._function._arranged((), inputs)
        tensors = [_from_array(each) for each in (inputs if isinstance(inputs, Sequence) else [inputs])]
        with no_grad():
            results = self.model(*(each if self._device is None else each.to(self._device) for each in tensors))
        outputs = Outputs(map(_to_array, results))
        outputs.names = self.model.output_names
        return outputs


class Backend:
    """The interface of onnx.backend.base.Backend. The device "CPU" is the default backend, whichever that is."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU" or (device.partition(":")[0] == "CUDA" and is_available("cuda"))

    @classmethod
    def is_compatible(cls, model: Any, device: str = "CPU", **options: Any) -> bool:
        """Whether the device is supported; prepare says what else a model needs in vain."""
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **options: Any) -> PreparedModel:
        """The model is an onnx.ModelProto, or a path."""
        if not cls.supports_device(device):
            raise ValueError(f"the device {device!r} is not available")
        target = "cuda" if device.startswith("CUDA") else None
        if isinstance(model, str | os.PathLike):
            return PreparedModel(load(model), target)
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "model.onnx")
            with open(path, "wb") as file:
                file.write(model.SerializeToString())
            return PreparedModel(load(path), target)

    @classmethod
    def run_model(cls, model: Any, inputs: Any, device: str = "CPU", **options: Any) -> Outputs:
        return cls.prepare(model, device, **options).run(inputs)

    @classmethod
    def run_node(cls, node: Any, inputs: Any, device: str = "CPU", outputs_info: Any = None, **options: Any) -> Outputs:
        """Runs an onnx.NodeProto, in the opset `opset_version` or else the newest."""
        onnx = importlib.import_module("onnx")
        names = [name for name in node.input if name]
        arrays = {name: np.asarray(each) for name, each in zip(names, inputs, strict=True)}
        declared = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
            for name, each in arrays.items()
        ]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        version = options.get("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        graph = onnx.helper.make_graph([node], "node", declared, results)
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid(node.domain, version)])
        return cls.run_model(model, arrays, device)
