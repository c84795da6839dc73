"""Files: safetensors, NumPy's .npy, the weights of modules, and checkpoints. Every save is atomic."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _C
from ._random import Generator, native
from ._settings import Device
from ._tensor import Tensor
from .errors import FormatError
from .nn.module import Module, joined
from .optim.optimizers import Optimizer, _Builtin

__all__ = ["load", "load_checkpoint", "load_metadata", "load_model", "save", "save_checkpoint", "save_model"]

Path = str | os.PathLike[str]
Metadata = Mapping[str, str] | None

# The key of the metadata that says how a file's tensors nest among other values.
NEST = "tarry.nest"


def _pairs(metadata: Metadata) -> list[tuple[str, str]]:
    return list((metadata or {}).items())


def _encoded(value: Any, path: str, tensors: dict[str, Tensor]) -> Any:
    """A value as JSON, where each object has one key: "tensor", "tuple" or "dict"."""
    if isinstance(value, Tensor):
        name = path or "tensor"
        while name in tensors or name == "__metadata__":
            name += "_"
        tensors[name] = value
        return {"tensor": name}
    if isinstance(value, Mapping):
        items = [(key, _encoded(item, joined(path, str(key)), tensors)) for key, item in value.items()]
        return {"dict": [[_encoded(key, path, tensors), item] for key, item in items]}
    if isinstance(value, list | tuple):
        listed = [_encoded(item, joined(path, str(number)), tensors) for number, item in enumerate(value)]
        return listed if isinstance(value, list) else {"tuple": listed}
    if isinstance(value, str | int | float | None):
        return value
    raise TypeError(
        f"save: {path or 'the value'} is a {type(value).__name__}, but a file holds only tensors, numbers, strings and "
        "None, in dicts, lists and tuples; of a module or an optimiser, save the state_dict()"
    )


def _decoded(nest: str, tensors: dict[str, Tensor], path: Path) -> Any:
    makers = {"tensor": tensors.__getitem__, "tuple": tuple, "dict": dict}

    def make(encoded: dict[str, Any]) -> Any:
        ((kind, content),) = encoded.items()
        return makers[kind](content)  # type: ignore[operator]

    try:
        return json.loads(nest, object_hook=make)
    except (KeyError, TypeError, ValueError, RecursionError) as fault:
        raise FormatError(f"load: the metadata {NEST!r} of {os.fspath(path)} is damaged: {fault!r}") from None


def save(obj: Any, f: Path, metadata: Metadata = None) -> None:
    """Saves a tensor to a path that ends in .npy, or else saves as safetensors.

    Tensors by name, such as a state_dict, make a plain file. Dicts, lists and tuples may also nest, and hold numbers,
    strings and None; the tensors then get dotted names, and the rest goes in the metadata.
    """
    if os.fspath(f).endswith(".npy"):
        if metadata or not isinstance(obj, Tensor):
            raise ValueError("save: a .npy file holds one tensor, and no metadata")
        _C.npy_save(obj, f)
    elif isinstance(obj, Mapping) and all(isinstance(k, str) and isinstance(v, Tensor) for k, v in obj.items()):
        _C.safetensors_save(list(obj), list(obj.values()), f, _pairs(metadata))
    else:
        tensors: dict[str, Tensor] = {}
        nest = json.dumps(_encoded(obj, "", tensors))
        save(tensors, f, {**(metadata or {}), NEST: nest})


def _is_npy(path: Path) -> bool:
    if not os.path.isfile(path) or os.fspath(path).endswith(".npy"):
        return os.fspath(path).endswith(".npy")
    with open(path, "rb") as file:
        return file.read(6) == b"\x93NUMPY"


def load(f: Path, map_location: Device | None = None, *, weights_only: bool = True, copy: bool = False) -> Any:
    """What save saved; the tensor in a .npy file; or a dict of those in a safetensors file, an index of shards or a
    model's folder. No file can make it run code, whatever weights_only is.

    Without `copy` they lie in the file's mapping, so another program may replace the file but not write into it.
    """
    if _is_npy(f):
        return _C.npy_load(f).to(device=map_location)
    file = _C.safetensors_open(f, {"copy": copy})
    names = [_C.safetensors_name(file, index) for index in range(_C.safetensors_count(file))]
    tensors = {name: _C.safetensors_tensor(file, name).to(device=map_location) for name in names}
    nest = _C.safetensors_metadata(file, NEST)
    return _decoded(nest, tensors, f) if nest else tensors


def load_metadata(path: Path) -> dict[str, str]:
    file = _C.safetensors_open(path, None)
    keys = [_C.safetensors_metadata_key(file, index) for index in range(_C.safetensors_metadata_count(file))]
    return {key: _C.safetensors_metadata(file, key) for key in keys}


def _mirror(model: Module) -> _C.Module:
    """A C module with the same tensors under the same names."""
    modules = {"": _C.module_new()}

    def module_at(path: str) -> _C.Module:
        if path not in modules:
            parent, _, name = path.rpartition(".")
            modules[path] = _C.module_new()
            _C.module_add_module(module_at(parent), name, modules[path])
        return modules[path]

    for path, tensor in model.state_dict(keep_vars=True).items():
        parent, _, name = path.rpartition(".")
        is_parameter = tensor.requires_grad and tensor.is_leaf
        (_C.module_register_parameter if is_parameter else _C.module_register_buffer)(module_at(parent), name, tensor)
    return modules[""]


def save_model(model: Module, path: Path, metadata: Metadata = None, *, prefix: str = "") -> None:
    """Saves the state_dict as safetensors, in the form that Hugging Face's loaders take."""
    _C.module_save(_mirror(model), path, {"prefix": prefix, "metadata": _pairs(metadata)})


def load_model(model: Module, path: Path, strict: bool = True, *, prefix: str = "", ignore: Sequence[str] = ()) -> None:
    """Loads weights in place, all or none. A tied tensor needs one of its names, and `ignore` may have "*" in its."""
    options: _C.ModuleLoadOptions = {"prefix": prefix, "ignore": ignore}
    _C.module_load(_mirror(model), path, options | {"allow_missing": not strict, "allow_unexpected": not strict})


def _native_optimizer(optimizer: Optimizer | None) -> _C.Optimizer | None:
    if not isinstance(optimizer, _Builtin | None):
        raise TypeError(f"a checkpoint holds SGD, Adam or AdamW, not {type(optimizer).__name__}; pickle its state_dict")
    return None if optimizer is None else optimizer._current()


def save_checkpoint(
    model: Module,
    optimizer: Optimizer | None,
    path: Path,
    metadata: Metadata = None,
    *,
    generator: Generator | None = None,
) -> None:
    """Saves all that training needs to go on, with the state of the default generator or of the one given."""
    _C.checkpoint_save(_mirror(model), _native_optimizer(optimizer), native(generator), path, _pairs(metadata))


def load_checkpoint(
    model: Module, optimizer: Optimizer | None, path: Path, *, generator: Generator | None = None
) -> dict[str, str]:
    """Restores all three in place, or none, and returns the metadata."""
    _C.checkpoint_load(_mirror(model), _native_optimizer(optimizer), native(generator), path)
    if isinstance(optimizer, _Builtin):
        optimizer._mirror.read_back(optimizer.param_groups)
    return load_metadata(path)
