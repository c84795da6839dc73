"""Every public name that PyTorch has too must be in the tables, or in one of the programs."""

import inspect
import re

import pytest
import test_elementwise
import test_functional
import test_movement
import test_programs
import test_reductions
import test_training
import torch
from harness import EXPRESSIONS

import tarry

# These compute nothing that PyTorch could be compared on, and have tests among the package's own.
NO_OPS = {
    *("compile", "save", "load", "from_numpy", "from_dlpack", "numpy", "data_ptr", "cuda", "Generator"),
    *("default_generator", "initial_seed", "get_rng_state", "set_rng_state", "get_num_threads", "set_num_threads"),
    *("is_grad_enabled", "enable_grad", "set_grad_enabled", "inference_mode", "export"),
}
NAMESPACES = ["", ".Tensor", ".linalg", ".autograd", ".nn", ".nn.functional", ".nn.init", ".nn.utils", ".optim"]
TABLES = test_elementwise, test_functional, test_movement, test_reductions  # importing them lists their expressions


def words_compared():
    lists = test_training.LAYERS, test_training.DISTRIBUTIONS, test_training.OPTIMIZERS, test_training.SCHEDULES
    programs = inspect.getsource(test_programs), inspect.getsource(test_training)
    return set(re.findall(r"\w+", " ".join([*EXPRESSIONS, *(code for each in lists for code in each), *programs])))


def is_op(value):
    return callable(value) or isinstance(value, property)


@pytest.mark.parametrize("path", [*NAMESPACES, ".optim.lr_scheduler"])
def test_every_public_op_is_compared(path):
    ours, theirs = (eval(f"t{path}", {"t": t}) for t in (tarry, torch))
    public = {name for name in dir(ours) if name[0] != "_" and hasattr(theirs, name) and is_op(getattr(ours, name))}
    borrowed = {
        name for name in public if getattr(getattr(ours, name), "__module__", "") in ("typing", "collections.abc")
    }
    assert public - borrowed - NO_OPS - words_compared() == set()
