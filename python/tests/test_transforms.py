"""What tarry.func does beyond torch.func, with which the parity suite compares it."""

import ctypes
import subprocess

import numpy as np
import pytest

import tarry
from tarry import func
from tarry.testing import assert_close


def test_transforms_go_through_a_compiled_function():
    f = tarry.compile(lambda x: x.sin().sum())
    x = tarry.rand(3, 2)
    f(x[0])
    assert_close(func.vmap(func.grad(f))(x), x.cos())


def test_a_transformed_function_is_saved_and_a_loaded_one_is_mapped(tmp_path):
    def solve(x):
        return tarry.while_loop(lambda y: y < 10, lambda y: (y * y,), (x,))[0]

    x = tarry.tensor([2.0, 4.0, 11.0])
    slopes = tarry.compile(func.vmap(func.jacfwd(solve)), dynamic={0: {0: ("n", 8)}})
    tarry.save_function(slopes, (x,), tmp_path / "f.safetensors")
    loaded = tarry.load_function(tmp_path / "f.safetensors")
    assert loaded(x[:2]).tolist() == [32, 8]
    assert func.vmap(loaded)(tarry.stack([x, x + 1])).tolist() == [[32, 8, 1], [108, 10, 1]]
    with pytest.raises(tarry.Error, match="loaded from a saved one has no derivatives"):
        func.jacfwd(loaded)(x)


@pytest.mark.skipif(not tarry.is_available("llvm"), reason="an export needs the llvm backend")
def test_a_transformed_function_is_exported(tmp_path):
    def cube(x):
        return tarry.scan(lambda y, _: (y * x, None), x, length=2)[0]

    x, y = np.arange(3, dtype=np.float32), np.empty(3, np.float32)
    tarry.export_function(func.vmap(func.hessian(cube)), (x,), tmp_path / "net")
    subprocess.run(["cc", "-shared", "net.o", "-lm", "-o", "net.so"], cwd=tmp_path, check=True)
    library = ctypes.CDLL(tmp_path / "net.so")
    size = library.net_workspace_bytes(1)
    assert library.net_run(x.ctypes, y.ctypes, ctypes.create_string_buffer(size), ctypes.c_size_t(size), None) == 0
    assert y.tolist() == [0, 6, 12]


def test_functional_call_follows_ties_and_gives_the_module_back():
    model = tarry.nn.Sequential(tarry.nn.Linear(1, 1, bias=False), tarry.nn.Linear(1, 1, bias=False))
    own = model[1].weight = model[0].weight
    assert func.functional_call(model, {"1.weight": tarry.full((1, 1), 3.0)}, tarry.ones(1)).item() == 9
    with pytest.raises(tarry.Error, match="does not fit"):
        func.functional_call(model, {"0.weight": tarry.ones(2, 2)}, tarry.ones(1))
    with pytest.raises(RuntimeError, match="unexpected"):
        func.functional_call(model, {"weight": own}, tarry.ones(1), strict=True)
    assert model[0].weight is own
    assert model[1].weight is own


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: x * x.sum().item(), "under vmap, .* read on the host"),
        (lambda x: x[x > 0].sum(), "under vmap, .* used as a size"),
        (lambda x: tarry.nn.functional.dropout(x), "randomness"),
        (lambda x: (x * tarry.ones(2, requires_grad=True)).sum().backward(), "gradient for each sample"),
        (lambda x: None, "must be tensors, not NoneType"),
    ],
)
def test_refusals_name_their_cause(body, message):
    with pytest.raises((tarry.Error, ValueError), match=message):
        func.vmap(body)(tarry.ones(3, 2))


def test_a_layer_cannot_keep_statistics_of_each_sample():
    norm = tarry.nn.BatchNorm1d(2)
    with pytest.raises(tarry.Error, match=r"under vmap, .* written to a tensor from outside"):
        func.vmap(norm)(tarry.rand(3, 4, 2))
    assert norm.running_mean.tolist() == [0, 0]
    assert func.vmap(norm.eval())(tarry.rand(3, 4, 2)).shape == (3, 4, 2)
