"""cond, while_loop and scan: what the Python forms add to the C calls. Their values are compared in parity/."""

import collections
import types

import numpy as np
import pytest

import tarry
from tarry import nn

Point = collections.namedtuple("Point", "x y")


@pytest.fixture(params=["uncompiled", "compiled"])
def maybe_compile(request):
    return tarry.compile if request.param == "compiled" else lambda f: f


def test_nests_keep_their_structure_and_numbers_become_tensors(every_mode, maybe_compile):
    def step(carry, row):
        moved = Point(carry["at"].x + row[0], carry["at"].y * row[1])
        return {"at": moved, "count": carry["count"] + 1}, [moved.x, None]

    @maybe_compile
    def walk(a, b):
        return tarry.scan(step, {"at": Point(0.0, 1.0), "count": 0}, (a, b))

    last, ys = walk(tarry.tensor([1.0, 2.0, 3.0]), tarry.tensor([2.0, 2.0, 5.0]))
    assert (last["at"].x.item(), last["at"].y.item(), last["count"].item()) == (6, 20, 3)
    assert last["count"].dtype == tarry.int64 and ys[0].tolist() == [1, 3, 6] and ys[1] is None


def test_a_compiled_body_is_traced_once_whatever_the_data(every_mode):
    traces = []

    def halve_or_triple(n, steps):
        traces.append(None)
        return tarry.cond(n % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, (n,)), steps + 1

    collatz = tarry.compile(lambda n: tarry.while_loop(lambda n, _: n != 1, halve_or_triple, (n, 0))[1])
    assert [collatz(tarry.tensor(n)).item() for n in (27, 1, 6)] == [111, 0, 8]
    assert len(traces) == 1


def test_a_scan_takes_arrays_a_length_and_a_condition(every_mode, maybe_compile):
    def add(total, x):
        return total + x, total + x

    rows = np.arange(1, 6, dtype=np.float32)
    assert maybe_compile(lambda x: tarry.scan(add, 0.0, x, reverse=True)[1])(rows).tolist() == [15, 14, 12, 9, 5]
    until = maybe_compile(lambda x: tarry.scan(add, 0.0, x, condition=lambda total: total < 5)[1])
    assert until(rows).tolist() == [1, 3, 6]
    powers = maybe_compile(lambda x: tarry.scan(lambda p, _: (p * x, p), 1, length=4)[1])
    assert powers(tarry.tensor(3)).tolist() == [1, 3, 9, 27]


def test_a_custom_function_has_its_own_gradient_in_a_scan(every_mode, maybe_compile):
    class Reversed(tarry.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 1

        @staticmethod
        def backward(ctx, gradient):
            return -gradient

    @maybe_compile
    def gradient(x):
        x = x.detach().requires_grad_()
        last, _ = tarry.scan(lambda carry, _: (Reversed.apply(carry) * 2, None), x, length=3)
        return tarry.autograd.grad(last.sum(), x)[0]

    assert gradient(tarry.ones(2)).tolist() == [-8, -8]


def test_a_body_draws_what_a_python_loop_would(every_mode, maybe_compile):
    tarry.manual_seed(5)
    expected = [tarry.rand(3).tolist() for _ in range(5)]
    draws = maybe_compile(lambda: (tarry.scan(lambda *_: (None, tarry.rand(3)), None, length=4)[1], tarry.rand(3)))
    tarry.manual_seed(5)
    inside, after = draws()
    assert [*inside.tolist(), after.tolist()] == expected


def test_an_exception_passes_through_and_leaves_state_as_it_was(every_mode, maybe_compile):
    calls = tarry.zeros(())

    def step(carry, _):
        calls.add_(1)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        maybe_compile(lambda x: tarry.cond(x > 0, lambda: tarry.scan(step, x, length=2)[0], lambda: x))(tarry.ones(()))
    assert calls.item() == 0


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: tarry.cond(x.sum() > 0, lambda: (x, x), lambda: x), TypeError, "one structure"),
        (lambda x: tarry.cond(x.sum() > 0, abs, abs, x), TypeError, "operands must be a tuple"),
        (lambda x: tarry.cond(x > 0, abs, abs, (x,)), tarry.Error, "one element"),
        (
            lambda x: tarry.while_loop(lambda x: x.sum() < 9, lambda x: x[1:], (x,)),
            tarry.Error,
            "but the body makes it",
        ),
        (lambda x: tarry.scan(lambda c, row: c + row, 0.0, x), TypeError, "must give a pair"),
        (lambda x: tarry.scan(lambda c, _: (c, None), x, length=-2), ValueError, "negative"),
    ],
)
def test_a_mistake_is_named(call, kind, message):
    with pytest.raises(kind, match=message):
        tarry.compile(call)(tarry.ones(3))


def test_a_compiled_branch_cannot_change_pythons_state():
    state = types.SimpleNamespace(steps=0, scale=1.0, last=tarry.zeros(()))

    def count(x):
        state.steps += 1
        return x

    def rescale(x):
        state.scale = 2.0
        return x

    def remember(x):
        state.last = x + 1
        return x

    def call(x, branch):
        return tarry.cond(x > 0, branch, tarry.neg, (x,)) * state.scale + state.last

    for branch, name in [(count, "steps"), (rescale, "scale"), (remember, "last")]:
        with pytest.raises(tarry.Error, match=f"cannot change state.{name}"):
            tarry.compile(call)(tarry.tensor(-1.0), branch)
    assert (state.steps, state.scale, state.last.item()) == (0, 1.0, 0)


def test_there_is_no_gradient_through_a_while_loop(maybe_compile):
    weight = nn.Parameter(tarry.tensor(2.0))

    @maybe_compile
    def step(x):
        tarry.while_loop(lambda x: x < 9, lambda x: x * weight, (x,))[0].backward()

    with pytest.raises(tarry.Error, match="while_loop"):
        step(tarry.ones(()))


def test_a_saved_scan_takes_any_length(every_mode, tmp_path):
    cell = nn.GRUCell(3, 4)

    def run(xs):
        return tarry.scan(lambda h, x: (cell(x, h),) * 2, tarry.zeros(4), xs)[1]

    compiled = tarry.compile(run, dynamic={0: {0: ("length", 50)}})
    tarry.save_function(compiled, (tarry.ones(2, 3),), tmp_path / "scan", module=cell)
    loaded = tarry.load_function(tmp_path / "scan")
    for xs in tarry.randn(1, 3), tarry.randn(50, 3):
        assert tarry.allclose(loaded(xs), run(xs), atol=1e-6)
