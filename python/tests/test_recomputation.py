"""Checkpoints and budgets on random programs, beside the same programs without them."""

import gc
import os
import pickle
import random
import re

import pytest

import tarry
import tarry.nn.functional as F
from tarry import nn
from tarry.utils.checkpoint import checkpoint

ROWS, WIDTH, DEPTH = 32, 8, 12


def written(x, y, w):
    z = x @ w
    z[:, :3] = y[:, 3:6].tanh()
    return z


def attended(x, y, w):
    return F.scaled_dot_product_attention(x[None], (y @ w)[None], y[None], dropout_p=0.2, is_causal=True)[0]


LAYERS = [
    lambda x, y, w: (x @ w).tanh(),
    lambda x, y, w: F.gelu(x @ w) * y,
    lambda x, y, w: F.dropout(x @ w, 0.3) + y,
    lambda x, y, w: F.layer_norm(x + y, (WIDTH,), w[0], w[1]),
    lambda x, y, w: (x @ w).softmax(0) + y.cumsum(1).sin(),
    lambda x, y, w: tarry.cat([x[:, :2].sin(), (y @ w)[:, 2:]], 1),
    lambda x, y, w: (y @ w).gather(1, x.argsort(1)) + x,
    lambda x, y, w: (x @ w).T.contiguous().T.sigmoid(),
    lambda x, y, w: tarry.cond(x.sum() > 0, lambda: (x @ w).sin(), lambda: checkpoint(lambda: (y @ w).tanh() @ w) + x),
    lambda x, y, w: tarry.scan(lambda h, row: (checkpoint(lambda: (h @ w + row).tanh() @ w).sin(), h), y[0], x)[1],
    written,
    attended,
]


def training_step(seed, checkpoints):
    tarry.manual_seed(seed)
    weights = [(tarry.randn(WIDTH, WIDTH, dtype=tarry.float64) / 3).requires_grad_() for _ in range(DEPTH)]
    optimizer = tarry.optim.SGD(weights, lr=0.1, momentum=0.5)

    def stack(choices, weights, x, y):
        if len(weights) == 1:
            return choices.choice(LAYERS)(x, y, weights[0]), choices.choice([x, y])
        cut = choices.randrange(1, len(weights))
        for part in weights[:cut], weights[cut:]:
            wraps = choices.random() < 0.4 and checkpoints
            x, y = checkpoint(stack, choices, part, x, y) if wraps else stack(choices, part, x, y)
        return x, y

    def step(x):
        x, y = stack(random.Random(seed), weights, x, x.cos())
        loss = (x * x + y).mean() + sum(w.mean() for w in weights)
        if seed % 3 == 0:
            loss = loss + tarry.autograd.grad(loss, weights[0], create_graph=True)[0].square().sum()
        loss.backward()
        optimizer.step(zero_grad=True)
        return loss.detach()

    return step, weights


def train(step, weights):
    tarry.manual_seed(1)
    return [*(step(tarry.randn(rows, WIDTH, dtype=tarry.float64)) for rows in (ROWS, ROWS)), *weights]


def least_budget(seed, checkpoints, dynamic):
    step, weights = training_step(seed, checkpoints)
    with pytest.raises(tarry.errors.OutOfMemoryError, match="budget is 2000 bytes") as refusal:
        train(tarry.compile(step, dynamic=dynamic, memory_budget=2000), weights)
    return int(re.search(r"needs (\d+)", str(refusal.value))[1])


@pytest.fixture
def interpreter():
    """On one thread, since each has a workspace that counts in the peak."""
    before, threads = tarry.get_backend(), tarry.get_num_threads()
    tarry.set_num_threads(1)
    tarry.set_backend("cpu" if "TEST_RUNS" not in os.environ else before)
    yield
    tarry.set_backend(before)
    tarry.set_num_threads(threads)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_RUNS", "4"))))
def test_random_programs_train_as_they_do_without(seed, interpreter):
    expected = train(*training_step(seed, False))
    tarry.testing.assert_close(train(*training_step(seed, True)), expected)
    dynamic = {"x": {0: ("rows", ROWS)}} if seed % 2 else None
    for checkpoints, has_budget in (True, False), (False, True), (True, True):
        budget = least_budget(seed, checkpoints, dynamic) if has_budget else None
        step, weights = training_step(seed, checkpoints)
        tarry.testing.assert_close(train(tarry.compile(step, dynamic=dynamic, memory_budget=budget), weights), expected)


def test_batch_norms_are_recomputed_but_count_each_batch_once(interpreter):
    def run(call, budget=None):
        tarry.manual_seed(0)
        layers = [nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2), nn.ReLU()) for _ in range(10)]
        model, x = nn.Sequential(*layers), tarry.randn(4, 2, 512)

        def step(x):
            for layer in layers:
                x = call(layer, x)
            x.square().mean().backward()

        gc.collect()  # garbage that went during the step would hide some of its bytes
        tarry.reset_peak()
        before = tarry.stats()["bytes_live"]
        tarry.compile(step, memory_budget=budget)(x)
        return tarry.stats()["bytes_peak"] - before, [*model.buffers(), *(p.grad for p in model.parameters())]

    activation = 4 * 2 * 512 * 4
    plain_bytes, expected = run(lambda layer, x: layer(x))
    for peak, results in run(checkpoint), run(lambda layer, x: layer(x), 14 * activation):
        assert peak <= plain_bytes - 6 * activation
        tarry.testing.assert_close(results, expected)


def test_transforms_go_through_a_checkpoint(interpreter):
    w, xs = tarry.randn(3, 3), tarry.randn(4, 3)

    def results(call):
        def loss(x):
            return call(lambda h: (h @ w).tanh() @ w, x).square().sum()

        return tarry.func.vmap(tarry.func.grad(loss))(xs), tarry.func.hessian(loss)(xs[0])

    expected = results(lambda block, x: block(x))
    tarry.testing.assert_close(results(checkpoint), expected)
    tarry.testing.assert_close(tarry.compile(lambda: results(checkpoint))(), expected)


def test_a_checkpoint_takes_and_gives_nests():
    x = tarry.ones(2, requires_grad=True)
    result = checkpoint(lambda a, *, times: {"y": (a * times, None), "name": "z"}, x, times=3, use_reentrant=False)
    assert (result["y"][1], result["name"]) == (None, "z")
    result["y"][0].sum().backward()
    assert x.grad.tolist() == [3, 3]
    with pytest.raises(ZeroDivisionError):
        checkpoint(lambda: 1 / 0)


def test_a_budget_is_checked_and_pickled():
    with pytest.raises(ValueError, match="positive int"):
        tarry.compile(abs, memory_budget=0.5)
    assert pickle.loads(pickle.dumps(tarry.compile(tarry.nn.ReLU(), memory_budget=99)))._memory_budget == 99
