"""Programs with cond, while_loop and scan, beside the same programs on PyTorch with Python's `if` and loops."""

import numpy as np
import pytest
import torch
from test_programs import data, seeded

import tarry


class PlainControl:
    @staticmethod
    def cond(predicate, if_true, if_false, operands=()):
        return (if_true if predicate else if_false)(*operands)

    @staticmethod
    def while_loop(condition, body, carried):
        while condition(*carried):
            carried = body(*carried)
        return carried

    @staticmethod
    def scan(step, carry, xs=None, length=None, reverse=False):
        ys = [None] * (length if xs is None else len(xs))
        for i in range(len(ys))[:: -1 if reverse else 1]:
            carry, ys[i] = step(carry, None if xs is None else xs[i])
        return carry, None if ys[0] is None else torch.stack(ys)


def training_a_gated_recurrence(t, control):
    """Each step takes one of two cells, and the gradients go to captured parameters."""
    model = seeded(t, t.nn.ModuleList([t.nn.GRUCell(3, 4), t.nn.RNNCell(3, 4), t.nn.Embedding(9, 3)]))
    optimizer = t.optim.SGD(model.parameters(), lr=0.1)

    def step(h, token):
        h = control.cond(token % 2 == 0, model[0], model[1], (model[2](token), h))
        return h, h.square().sum()

    def train(tokens):
        optimizer.zero_grad()
        h, forwards = control.scan(step, t.zeros(4), tokens)
        loss = (forwards * control.scan(step, h, tokens, reverse=True)[1]).mean()
        loss.backward()
        optimizer.step()
        return loss, *(p + 0 for p in model.parameters())

    return train, [data(t, length, below=9) for length in (7, 1, 12)]


def training_recurrent_layers_on_long_sequences(t, _):
    model = seeded(t, t.nn.ModuleList([t.nn.LSTM(2, 3, bidirectional=True), t.nn.GRU(6, 2, batch_first=True)]))

    def train(x):
        model.zero_grad()
        y, (_, c) = model[0](x)
        y, h = model[1](y.transpose(0, 1))
        (y.square().mean() + h.sum() * c.sum()).backward()
        return y, c, *(p.grad for p in model.parameters())

    return train, [data(t, length, 2, 2) for length in (40, 1)]


def a_second_derivative_of_nested_scans(t, control):
    def outer(y, rate):
        y, _ = control.scan(lambda y, _: (y + 0.1 * t.sin(rate * y), None), y, length=3)
        return y, control.cond(y.sum() > 0, t.tanh, t.square, (y,))

    def derivatives(rates):
        rates = rates.detach().requires_grad_()
        _, path = control.scan(outer, data(t, 2), rates)
        (first,) = t.autograd.grad(path.square().sum(), rates, create_graph=True)
        return path, first, *t.autograd.grad(first.square().sum(), rates)

    return derivatives, [data(t, length, 2) for length in (4, 6)]


def newtons_method_with_a_count_in_captured_state(t, control):
    total = t.zeros((), dtype=t.int64)

    def roots(x):
        def improve(root):
            total.add_(1)
            return ((root + x / root) / 2,)

        (root,) = control.while_loop(lambda root: (root * root / x - 1).abs().max() > 1e-3, improve, (x,))
        return root, total + 0

    return roots, [data(t, length).exp() * 10**length for length in (1, 5, 3)]


def branches_of_different_lengths(t, control):
    def choose(x):
        chosen = control.cond(x[0] > 0, lambda: t.cat([x, x.exp()]), lambda: x[1:])
        return chosen, chosen.sum()

    return choose, [sign * data(t, length).abs() for length, sign in ((3, 1), (4, -1), (1, -1))]


@pytest.mark.parametrize("how", ["uncompiled", "compiled", "dynamic"])
@pytest.mark.parametrize(
    "program",
    [
        training_a_gated_recurrence,
        training_recurrent_layers_on_long_sequences,
        a_second_derivative_of_nested_scans,
        newtons_method_with_a_count_in_captured_state,
        branches_of_different_lengths,
    ],
)
def test_a_program_agrees(every_mode, program, how):
    (ours, our_inputs), (theirs, their_inputs) = program(tarry, tarry), program(torch, PlainControl)
    if how != "uncompiled":
        ours = tarry.compile(ours, dynamic={0: {0: ("length", 64)}} if how == "dynamic" else None)
    for x, y in zip(our_inputs, their_inputs, strict=True):
        for got, expected in zip(ours(x), theirs(y), strict=True):
            np.testing.assert_allclose(got.detach().numpy(), expected.detach().numpy(), 1e-4, 1e-5, strict=True)
