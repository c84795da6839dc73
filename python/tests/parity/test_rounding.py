"""Composites round narrow floats once: a result is within half a unit in the last place of PyTorch's in f64.

A chain of ops that each round is off by a unit or more in some of the elements.
"""

import numpy as np
import pytest
import torch
from harness import described, real

import tarry

# x, y and z are (24, 24), and p holds probabilities.
EXPRESSIONS = [
    *(f"F.{name}(x)" for name in ("hardsigmoid", "hardswish", "mish", "selu", "glu", "normalize", "gelu", "silu")),
    *(f"t.{name}(x, y, z, value=0.3)" for name in ("addcmul", "addcdiv")),
    *(f"F.{name}(x, y, reduction='none')" for name in ("huber_loss", "smooth_l1_loss")),
    "t.logit(p)",
    "t.logit(p, 0.1)",
    "t.add(x, y, alpha=0.3)",
    "t.sub(x, y, alpha=0.3)",
    "x.index_add(0, t.arange(24) % 5, y, alpha=0.3)",
    "x.clone().index_add_(1, t.arange(24).flip(0), y, alpha=0.3)",
    "t.addmm(x, y, z, beta=0.3, alpha=0.7)",
    "t.addmv(x[0], y, z[0], beta=0.3)",
    "t.baddbmm(x, y[None], z[None], alpha=0.7)",
    "t.cross(x.view(-1, 3), y.view(-1, 3), 1)",
    "t.cdist(x, y)",
    "t.diff(x, 3)",
    "t.nanmean(x, 0)",
    "t.quantile(x, 0.3, 0)",
    "F.cosine_similarity(x, y)",
    "F.kl_div(x, p, reduction='none')",
]
CELLS = ["RNNCell", "GRUCell", "LSTMCell"]


def operands(t, dtype, computed_as):
    specs = [*[real(24, 24, dtype=dtype, low=-4, high=4)] * 3, real(24, 24, dtype=dtype, low=0.01, high=0.99)]
    made = [spec.make(t, position)[0].detach().to(getattr(t, computed_as)) for position, spec in enumerate(specs)]
    return dict(zip("xyzp", made, strict=True))


def assert_rounded_once(got, exact, dtype):
    (got_dtype, got), (_, exact) = described(got), described(exact)
    assert (got_dtype, got.shape) == (dtype, exact.shape)
    limits = torch.finfo(getattr(torch, dtype))
    unit = 2 ** np.floor(np.log2(np.maximum(np.abs(exact), limits.tiny))) * limits.eps
    error_in_f32 = 1e-6 * np.abs(exact).max()
    assert (np.abs(got - exact) <= unit / 2 + error_in_f32).all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("code", EXPRESSIONS)
def test_op(code, dtype, every_mode):
    got = eval(code, {"t": tarry, "F": tarry.nn.functional} | operands(tarry, dtype, dtype))
    exact = eval(code, {"t": torch, "F": torch.nn.functional} | operands(torch, dtype, "float64"))
    assert_rounded_once(got, exact, dtype)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_normal_of_tensors(dtype, every_mode):
    def draw(computed_as):
        made = operands(tarry, dtype, computed_as)
        return tarry.normal(made["x"], made["p"], generator=tarry.Generator().manual_seed(1))

    assert_rounded_once(draw(dtype), draw("float32"), dtype)


def gradient(t, name, x):
    function = t.logit if name == "logit" else getattr(t.nn.functional, name)
    return t.autograd.grad(function(x.requires_grad_()).sum(), x)[0]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["hardsigmoid", "hardswish", "mish", "selu", "glu", "logit"])
def test_gradient(name, dtype, every_mode):
    x = "p" if name == "logit" else "x"
    got = gradient(tarry, name, operands(tarry, dtype, dtype)[x])
    assert_rounded_once(got, gradient(torch, name, operands(torch, dtype, "float64")[x]), dtype)


def stepped(t, name, dtype, computed_as):
    cell, given = getattr(t.nn, name)(24, 8, dtype=getattr(t, computed_as)), operands(t, dtype, computed_as)
    with t.no_grad():
        for parameter in cell.parameters():
            parameter.copy_(given["p"].repeat(2, 1).flatten()[: parameter.numel()].view_as(parameter) / 8)
    h, c = given["y"][:, :8], given["z"][:, :8]
    return t.cat(cell(given["x"], (h, c))) if name == "LSTMCell" else cell(given["x"], h)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", CELLS)
def test_cell(name, dtype, every_mode):
    assert_rounded_once(stepped(tarry, name, dtype, dtype), stepped(torch, name, dtype, "float64"), dtype)
