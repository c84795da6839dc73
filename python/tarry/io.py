"""Files: safetensors, NumPy's .npy, the weights of modules, and checkpoints. Every save is atomic."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _C
from ._random import Generator, native
from ._tensor import Tensor
from .nn import Module
from .optim import Optimizer, _Builtin, _Group

__all__ = ["load", "load_checkpoint", "load_metadata", "load_model", "save", "save_checkpoint", "save_model"]

Path = str | os.PathLike[str]
Metadata = Mapping[str, str] | None


def _pairs(metadata: Metadata) -> list[tuple[str, str]]:
    return list((metadata or {}).items())


def save(obj: Tensor | Mapping[str, Tensor], f: Path, metadata: Metadata = None) -> None:
    """Saves one tensor as .npy, or tensors by name, such as a state_dict, as safetensors."""
    if isinstance(obj, Tensor):
        if metadata:
            raise ValueError("save: a .npy file has no room for metadata")
        _C.npy_save(obj, f)
    elif isinstance(obj, Mapping) and all(isinstance(value, Tensor) for value in obj.values()):
        _C.safetensors_save(list(obj), list(obj.values()), f, _pairs(metadata))
    else:
        raise TypeError("save takes a tensor or a flat dict of tensors; see also tarry.io.save_checkpoint and pickle")


def _is_npy(path: Path) -> bool:
    if not os.path.isfile(path) or os.fspath(path).endswith(".npy"):
        return os.fspath(path).endswith(".npy")
    with open(path, "rb") as file:
        return file.read(6) == b"\x93NUMPY"


def load(f: Path, *, copy: bool = False) -> Any:
    """The tensor in a .npy file; or a dict of those in a safetensors file, an index of shards or a model's folder.

    Without `copy` they lie in the file's mapping, so another program may replace the file but not write into it.
    """
    if _is_npy(f):
        return _C.npy_load(f)
    file = _C.safetensors_open(f, {"copy": copy})
    names = [_C.safetensors_name(file, index) for index in range(_C.safetensors_count(file))]
    return {name: _C.safetensors_tensor(file, name) for name in names}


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
    for group in optimizer.param_groups if optimizer else ():
        if isinstance(group, _Group):
            group.read_back()
    return load_metadata(path)
