"""Random programs of nested branches and loops, with writes and sizes that depend on data: compiled, beside not."""

import os
import random

import numpy as np
import pytest

import tarry

FIRST_SEED, RUNS = int(os.environ.get("TEST_SEED", 0)), int(os.environ.get("TEST_RUNS", 100))
THRESHOLD = 0.0137  # which no sum is likely to equal


class Program:
    """Its values are three matrices of four columns. Each body follows from its seed alone."""

    def __init__(self, seed):
        self.seed, self.has_gradient = seed, seed % 2 == 1
        self.log, self.table = tarry.zeros(4, dtype=tarry.float64), tarry.ones(4, 4, dtype=tarry.float64)
        self.count = tarry.tensor(0)

    def __call__(self, x, weight):
        leaves = x, weight = [each.detach().requires_grad_(self.has_gradient) for each in (x, weight)]
        values = self.body(self.seed, 0, [x, x.cos(), x * x * 0.2], weight)
        loss = (values[0] * values[2]).sum() + values[1].sum() + weight.sum() + x.sum()
        gradients = tarry.autograd.grad(loss, leaves) if self.has_gradient else ()
        return [each.detach().clone() for each in (*values, *gradients, self.log, self.table, self.count)]

    def body(self, seed, depth, values, weight):
        rng, values = random.Random(seed), list(values)
        for _ in range(rng.randint(1, 4)):
            if depth < 2 and rng.random() < 0.4:
                values = list(self.control(rng, depth, values, weight))
            else:
                values[rng.randrange(3)] = self.op(rng, rng.choice(values), rng.choice(values), weight)
        return values

    def op(self, rng, a, b, weight):
        i, result = rng.randrange(4), a.clone()
        choices = [
            lambda: a,
            lambda: (a + b * 0.5).sin(),
            lambda: (a @ weight * 0.3).tanh(),
            lambda: a.flip(i % 2),
            lambda: (result[:, i].copy_(b[:, 3 - i] * 0.5), result)[1],
            lambda: a + self.log[i].add_(tarry.rand((), dtype=tarry.float64)) * 0.1,
            lambda: a.softmax(i % 2) + self.log * 0.1,
            lambda: a.cumsum(1) * 0.3 + b.sum(0) * 0.1,
            lambda: (self.table.copy_(self.table.T * 0.5 + (a.T @ b).detach().sin()), b)[1],
            lambda: a + a[b[:, 0] > THRESHOLD].sum(0) * 0.1,
            lambda: a[:, (self.table[i] > 1 + THRESHOLD).long()] + self.table[i] * 0.1,
            lambda: a * 0.5 + weight.narrow(0, self.count.add_(1) % 4, 1),
        ]
        return rng.choice(choices)()

    def control(self, rng, depth, values, weight):
        seed, a, i = rng.getrandbits(40), rng.choice(values), rng.randrange(6)
        holds, kind = a.sin().sum() > THRESHOLD, rng.randrange(4 if self.has_gradient else 6)

        def inner(given, salt=0):
            return self.body(seed + salt, depth + 1, given, weight)

        def step(carry, row):
            following = inner([*carry[:2], carry[2] + row * 0.1])
            return following, [*following, *carry][i].sum(0)

        def counted_step(carry, row):
            following, y = step(carry[1], row)
            return (carry[0] + 1, following), y

        if kind == 0:
            return tarry.cond(holds, inner, lambda given: inner(given, 1), (values,))
        if kind == 1:
            rows = tarry.cond(holds, lambda: tarry.cat(values), lambda: inner(values)[0][1:])
            return *values[1:], a + rows.sin().sum(0) * 0.1
        if kind < 4:
            last, ys = tarry.scan(step, values, a, reverse=kind == 3)
            return last if i % 2 else (*last[:2], ys * 0.3)
        if kind == 4:
            return tarry.while_loop(lambda n, _: n < i % 3, lambda n, given: (n + 1, inner(given)), (0, values))[1]
        (_, last), ys = tarry.scan(counted_step, (0, values), weight, condition=lambda carry: carry[0] <= i % 3)
        return *last[:2], last[2] + ys.sum(0) * 0.1


@pytest.fixture(autouse=True)
def on_the_interpreter():
    backend = tarry.get_backend()
    tarry.set_backend("cpu")
    yield
    tarry.set_backend(backend)


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + RUNS))
def test_a_random_program_agrees(seed):
    dynamic = {0: {0: ("rows", 6)}} if seed % 4 > 1 else False
    forms = Program(seed), tarry.compile(Program(seed), dynamic=dynamic)
    for call, rows in enumerate((3, 2 if dynamic else 3)):
        rng, results = np.random.default_rng(call), []
        inputs = tarry.tensor(rng.normal(size=(rows, 4))), tarry.tensor(rng.normal(size=(4, 4)))
        for form in forms:
            tarry.manual_seed(call)
            results.append(form(*inputs))
        for expected, got in zip(*results, strict=True):
            np.testing.assert_allclose(got.numpy(), expected.numpy(), 1e-6, 1e-6)
