"""Sizes in compiled functions: each expression gives what it gives uncompiled, in as few traces as it should need."""

import copy
import math
import operator
import pickle

import numpy as np
import pytest

import tarry
from tarry import nn
from tarry.errors import Error, OutOfRangeError, ShapeError

ROWS = {0: {0: "rows"}}
EXTENTS = (5, 9, 2, 12, 7, 6)
NAMES = {"t": tarry, "F": nn.functional, "math": math, "np": np, "copy": copy, "pickle": pickle}
NAMES |= {"operator": operator, "table": tarry.arange(400.0).view(20, 20)}
EACH = len(EXTENTS)

# An expression of x, which is (n, 4), and the traces that it needs.
EXPRESSIONS = {
    "n, n + 1, 3 - n, -n, +n, abs(6 - n), n * n, n**2, n**0, n // 2, -n // 2, n % 3, 30 // n, 30 % n, n % -4": 1,
    "divmod(n, 4), divmod(40, n), n << 2, n >> 1, n & 6, 1 | n, n ^ 3, ~n, round(n), math.floor(n)": 1,
    "n / 4, 1 / n, n**-0.5, n**-1, 1 / math.sqrt(n), n * 0.1 + 2, 2.0**n, n // 2.5, n % 1.5, abs(-n / 2)": 1,
    "math.ceil(n / 4), math.floor(n * 1.5), math.trunc(-n / 4), round(n / 2), math.floor(n * 0.3)": 1,
    "n > 6, n == 7, (n > 3) & (n < 9), (n > 3) + (n > 6), n // 4 + (n % 4 > 0), abs(n > 6), n / 2 < 3.3": 1,
    "t.sym_min(n, 6), t.sym_max(n, 6), t.sym_max(n, 6.5), t.sym_min(2, 3), np.int64(2) * n, n * np.float32(2)": 1,
    "isinstance(n, int), isinstance(n / 2, float), isinstance(n > 2, bool), t.is_tensor(n), copy.deepcopy(n)": 1,
    "x.shape, x.size(), x.size(0), x.numel(), x.nbytes, len(x), x.T.stride(), x[-1:].storage_offset()": 1,
    "x.shape[:1].numel(), math.prod(x.shape), sum(x.shape), {'rows': [n]}, x.shape + (1,)": 1,
    "x if n > 6 else -x": 2,
    "x if n % 2 else -x": 2,
    "x if n / 4 >= 1.75 else -x": 2,
    "x if n < 6.1 else -x": 2,
    "x if 0 < n < math.inf and n < 10**30 and n != 0.3 and n and x.shape == (n, 4) else -x": 1,
    "min(n, 6), x[: max(n - 6, 1)]": 3,
    "int(n)": EACH,
    "float(n), math.log(n), np.sqrt(n), np.prod(x.shape), t.tensor(np.ones(2) * n + n / np.ones(2))": EACH,
    "sum(x[i] for i in range(n)), list(range(20))[n], [0] * n": EACH,
    "{5: 'five'}.get(n), f'{n:03d}', '%d' % n, n.bit_length(), pickle.loads(pickle.dumps(n))": EACH,
    "2**n, 1 << n, n * 10**30 % 7, n**40 % 11": EACH,
    "int(n / 4)": 4,
    "x * n, n - x, x / n, x**n, x > n, x.half() * n**-0.5, x.double() / n**0.5, x.char() + n, x.long() * (n / 2)": 1,
    "x.clamp(max=n), t.where(x > 9, n, 0), t.where(n > 6, x, -x), x.masked_fill(x > 3, n), x.clone().fill_(n)": 1,
    "t.tensor(n), t.tensor(n / 2), t.tensor([[n, 1], [2, n * n]]), t.tensor(x.shape, t.half), x.new_tensor([n])": 1,
    "t.zeros(n, 2), t.ones((2, n + 1)), t.full((n,), n), t.full((n, n), -1.5), x.new_ones(n), t.eye(n), t.Tensor(n)": 1,
    "t.arange(n), t.arange(2, 2 * n, 3), t.arange(n, 0, -1), t.arange(0.0, n), t.arange(n, dtype=t.half)": 1,
    "t.linspace(0, 1, n), t.rand(n, 2).shape, t.randn(n).shape, t.randint(3, 4, (n,)), t.randperm(n).sort().values": 1,
    "x.view(n, 2, 2), x.reshape(2 * n, -1), x.view(-1, n), x.flatten().unflatten(0, (4, n)), x.view(len(x), -1)": 1,
    "x[:1].expand(n + 1, -1), x[0].repeat(n, 2), x.tile(n), x[0].repeat_interleave(n), x.roll(n // 2, 0)": 1,
    "table[n], table[:n, -n:], table[n // 2 : n, n - 1], table[:, n::2], table.narrow(0, n, 3), x[: 2**60]": 1,
    "x[[n - 1, 0]], t.randint(2**62, 2**62 + 1, (n,)), x.long() + 2**60 + n": 1,
    "table.tril(n), table.diagonal(n), table.topk(n).values, table.select(1, -n), F.one_hot(t.tensor([1]), n)": 1,
    "x.split([1, n - 1]), x.chunk(2), x.tensor_split(2), table.tensor_split([n]), F.pad(x, (n, 0, 0, -n % 4))": 1,
    "F.interpolate(x.T[None], scale_factor=1.5), F.interpolate(x[None], n), F.adaptive_avg_pool1d(x.T, 1)": 1,
    "F.layer_norm(x.T, (n,)), F.cross_entropy(x.T, t.tensor([0, 1, n, 1]), ignore_index=n)": 1,
    "x[x > 7].shape, len(x[x[:, 0] > 4]), x.nonzero(), (x // 3).unique(), x[x > 7].sum() / x[x > 7].numel()": 1,
    "table[::n], table[n::-1], t.arange(0, n, 0.5), t.randint(n, n + 1, (2,)), x.sum(n % 2), x.rot90(n)": EACH,
    "F.max_pool1d(x.T, n), F.avg_pool1d(x.T, n), table.unfold(0, n, n), F.leaky_relu(-x, 1 / n)": EACH,
}


def rows(n):
    return tarry.arange(n * 4.0).view(n, 4)


def counted(function, **options):
    traces = []

    def body(*arguments):
        traces.append(None)
        return function(*arguments)

    return tarry.compile(body, **options), traces


def assert_same(got, want):
    if isinstance(want, tarry.Tensor):
        tarry.testing.assert_close(got, want, equal_nan=True)
    elif isinstance(want, tuple | list | dict):
        assert type(got) is type(want) and len(got) == len(want)
        for key in want if isinstance(want, dict) else range(len(want)):
            assert_same(got[key], want[key])
    else:
        assert issubclass(type(got), type(want)) or isinstance(want, np.generic)
        assert got == (pytest.approx(want, rel=1e-14) if isinstance(want, float) else want)


@pytest.mark.parametrize(("code", "needed"), EXPRESSIONS.items(), ids=list(EXPRESSIONS))
def test_an_expression_of_a_size(code, needed):
    function = eval(f"lambda x: (lambda n: ({code}))(x.shape[0])", NAMES)
    compiled, traces = counted(function, dynamic=ROWS)
    for n in EXTENTS * 2:
        assert_same(compiled(rows(n)), function(rows(n)))
    assert len(traces) <= needed


@pytest.mark.parametrize("code", ["1 // n", "1 % n", "1 / n", "n**-0.5", "1.5 / (n * 2)"])
def test_a_division_by_zero_raises_as_in_python(code):
    compiled = tarry.compile(eval(f"lambda x: (lambda n: {code})(len(x))"), dynamic=ROWS)
    assert compiled(rows(1)) == eval(code, {"n": 1})
    with pytest.raises(ZeroDivisionError):
        compiled(rows(0))


def test_a_size_is_immutable():
    def body(x):
        n = longer = x.shape[0]
        longer += 2
        with pytest.raises(AttributeError, match="immutable"):
            n.add_(1)
        return x.sum() / n, tarry.arange(longer)

    compiled = tarry.compile(body, dynamic=ROWS)
    for n in (3, 5):
        assert_same(compiled(rows(n)), (rows(n).sum() / n, tarry.arange(n + 2)))


def test_a_size_still_serves_as_a_tensor():
    def body(x):
        n = x.shape[0]
        return n.float().sqrt(), tarry.rsqrt(n), (n > 4).float(), n.to(tarry.int32), x.view(n.long(), 2, 2).shape, n

    compiled, traces = counted(body, dynamic=ROWS)
    for n in (4, 16):
        root, inverse, large, narrow, shape, size = compiled(rows(n))
        assert (root.item(), inverse.item(), large.item()) == (n**0.5, n**-0.5, n > 4)
        assert (narrow.dtype, shape) == (tarry.int32, (n, 2, 2))
        assert (size, size.item(), size.numpy(), type(pickle.loads(pickle.dumps(size)))) == (n, n, n, int)
    assert len(traces) == 1


def test_a_size_prints_by_its_name(capsys):
    compiled, traces = counted(lambda x: print(x.shape, f"{2 * len(x)}", x), dynamic=ROWS)
    compiled(rows(3))
    compiled(rows(4))
    assert capsys.readouterr().out == "tarry.Size([rows, 4]) 2*rows tensor(<traced>, size=(rows, 4))\n"
    assert len(traces) == 1


def test_a_size_that_is_kept_becomes_a_number():
    class Model(nn.Module):
        def forward(self, x):
            self.length = x.shape[0]
            seen.append(x.shape[0] / 2)
            return x

    seen = []
    model = tarry.compile(Model(), dynamic=ROWS)
    for n in (3, 5, 4):
        model(rows(n))
        assert model.length == n
    assert (seen[0], repr(seen[0]), seen[0] + 1) == (1.5, "1.5", 2.5)
    assert len.__class__ is math.sqrt.__class__ is abs.__class__


def test_positions_from_a_tensor_and_a_size():
    compiled, traces = counted(
        lambda x, at: (tarry.arange(at, at + len(x)), NAMES["table"][at : at + len(x), 0]), dynamic=ROWS
    )
    for n, at in ((3, 5), (1, 0), (4, 16)):
        assert_same(compiled(rows(n), tarry.tensor(at)), (tarry.arange(at, at + n), tarry.arange(at, at + n) * 20.0))
    assert len(traces) == 1


def test_a_size_from_data_is_checked_at_each_call_and_decides_no_branch():
    def body(x):
        tarry.sym_constrain_range(len(x[x > 5]), min=1, max=6)
        return x

    compiled = tarry.compile(body, dynamic=ROWS)
    compiled(rows(3))
    for n in (1, 4):
        with pytest.raises(OutOfRangeError):
            compiled(rows(n))
    with pytest.raises(Error, match="sym_constrain_range"):
        tarry.compile(lambda x: x if len(x[x > 5]) > 2 else -x)(rows(3))


def test_a_wrong_size_is_refused_with_the_names_of_the_axes():
    with pytest.raises(ShapeError, match=r"\(3, 4\).*rows = 3"):
        tarry.compile(lambda x: x.view(x.shape[0], 2), dynamic=ROWS)(rows(3))


def test_axes_of_different_names_meet_and_broadcast():
    compiled = tarry.compile(operator.mul, dynamic={0: {0: "left"}, 1: {0: ("right", None)}})
    for left, right in ((3, 3), (1, 3), (4, 1), (5, 5)):
        assert_same(compiled(rows(left), rows(right)), rows(left) * rows(right))
    with pytest.raises(ShapeError, match="left = 2, right = 3"):
        compiled(rows(2), rows(3))


def test_a_batch_of_one_or_none_leaves_the_running_statistics():
    layer = nn.BatchNorm1d(4)
    step = tarry.compile(layer, dynamic=ROWS)
    step(rows(4))
    before = layer.running_mean.tolist(), layer.running_var.tolist()
    assert step(rows(0)).shape == (0, 4)
    with pytest.raises(Error):
        step(rows(1))
    assert (layer.running_mean.tolist(), layer.running_var.tolist()) == before


def test_a_saved_function_gives_a_size_as_a_tensor(tmp_path):
    compiled = tarry.compile(lambda x: (x.view(len(x), 2, 2), len(x) // 2), dynamic={0: {0: ("rows", 9)}})
    tarry.save_function(compiled, (rows(3),), tmp_path / "f")
    assert_same(tarry.load_function(tmp_path / "f")(rows(7)), (rows(7).view(7, 2, 2), tarry.tensor(3)))


@pytest.mark.parametrize(("dynamic", "fewest", "most"), [(None, 2, 10), (False, 30, 30)])
def test_axes_that_keep_changing_become_dynamic(dynamic, fewest, most):
    compiled, traces = counted(lambda x: (x.view(len(x), 2, 2).sum(0) / x.size(0), x.shape[0]), dynamic=dynamic)
    for n in range(2, 32):
        mean, size = compiled(rows(n))
        assert_same(mean, rows(n).view(n, 2, 2).mean(0))
        assert type(size) is int and size == n
    assert fewest <= len(traces) <= most


@pytest.mark.parametrize("code", ["str(x.shape[0]), f'{x.shape}'", "x * (3 if type(x.shape[0]) is int else 1 / 0)"])
def test_axes_that_became_dynamic_unasked_change_no_result(code):
    function = eval(f"lambda x: ({code})")
    compiled = tarry.compile(function)
    for n in range(2, 14):
        assert_same(compiled(rows(n)), function(rows(n)))
