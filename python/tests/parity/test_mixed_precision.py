"""Autocast, loss scaling and checkpoints, beside PyTorch's."""

import contextlib
import pickle

import numpy as np
import pytest
import torch
import torch.utils.checkpoint
from test_programs import seeded

import tarry


def values(t, *shape, seed=0):
    return t.tensor(np.random.default_rng(seed).normal(size=shape).astype(np.float32))


def agree(ours, theirs, tolerance):
    for got, expected in zip(ours, theirs, strict=True):
        assert str(got.dtype).split(".")[-1] == str(expected.dtype).split(".")[-1]
        got, expected = (each.detach().float().numpy() for each in (got, expected))
        np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * np.abs(expected).max())


# PyTorch's lists for CPUs and for CUDA agree on these.
@pytest.mark.parametrize(
    "code",
    [
        "x @ w",
        "t.bmm(x, x.transpose(1, 2))",
        "t.addmm(w[0], x[0], w, alpha=0.5)",
        "t.einsum('bij,jk->bik', x, w)",
        "F.linear(x, w.T, w[0]).relu()",
        "F.conv1d(x, w.reshape(4, 4, 4), w[0, :4])",
        "F.conv_transpose1d(x, w.reshape(4, 4, 4))",
        "F.batch_norm(x @ w, t.zeros(4), t.ones(4), w[0, :4], w[1, :4], training=True)",
        "F.scaled_dot_product_attention(x, x @ w / 4, x, w[:4, :4])",
        "F.cross_entropy(x[0] @ w, t.tensor([0, 1, 2, 3]))",
        "F.mse_loss(x @ w, x)",
        "t.cat([x @ w, x]), t.stack([x @ w, x]), x @ w + x, t.where(x > 0, x @ w, x)",
        "x.double() @ w.double()",
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("bfloat16", 2**-5), ("float16", 2**-8)])
def test_ops_under_autocast(code, dtype, tolerance):
    def run(t):
        x, w = values(t, 2, 4, 8).requires_grad_(), values(t, 8, 8, seed=1).requires_grad_()
        with t.autocast("cpu", dtype=getattr(t, dtype)):
            results = eval(f"[{code}]", {"t": t, "F": t.nn.functional, "x": x, "w": w})
        (results[0] * values(t, *results[0].shape, 1)[..., 0]).sum().backward()
        return [*results, *(each.grad for each in (x, w) if each.grad is not None)]

    agree(run(tarry), run(torch), tolerance)


def test_autocast_nests_and_decorates():
    def run(t):
        x = values(t, 2, 2)
        product = t.autocast("cpu", dtype=t.float16)(lambda: x @ x)
        with t.autocast("cpu"):
            with t.autocast("cpu", enabled=False):
                results = [x @ x, product(), t.tensor(t.is_autocast_enabled("cpu"))]
            with contextlib.suppress(KeyError), t.autocast("cpu", dtype=t.float16):
                raise KeyError
            results += [x @ x, x.to(t.get_autocast_dtype("cpu"))]
        return [*results, x @ x]

    agree(run(tarry), run(torch), 2**-7)


@pytest.mark.parametrize("compiles", [False, True])
def test_training_with_a_scaler_and_checkpoints(compiles):
    """The scale starts too high, and the fifth batch is poisoned."""

    def run(t):
        layers = [t.nn.Linear(8, 16), t.nn.LayerNorm(16), t.nn.GELU(), t.nn.Linear(16, 4)]
        model = seeded(t, t.nn.Sequential(*layers))
        optimizer = t.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        scaler = t.amp.GradScaler("cpu", init_scale=2.0**26, backoff_factor=2.0**-16, growth_interval=3)

        def step(x):
            optimizer.zero_grad()
            with t.autocast("cpu", dtype=t.float16):
                scores = t.utils.checkpoint.checkpoint_sequential(model, 2, x, use_reentrant=False)
                loss = t.nn.functional.cross_entropy(scores, t.arange(4))
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            t.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()

        step, states = tarry.compile(step) if compiles and t is tarry else step, []
        for i in range(7):
            step(values(t, 4, 8, seed=i) * (np.inf if i == 4 else 1))
            states.append(scaler.state_dict())
        assert pickle.loads(pickle.dumps(scaler)).state_dict() == states[-1]
        return states, list(model.parameters())

    (our_states, ours), (their_states, theirs) = run(tarry), run(torch)
    assert our_states == their_states
    agree(ours, theirs, 2**-7)


def test_recurrences_and_attention_layers_under_autocast():
    """PyTorch's CPU kernels for these differ from CUDA's in their dtypes, so f32 is the reference."""

    def run(t, enabled):
        layers = [t.nn.LSTM(8, 8), t.nn.GRUCell(8, 8), t.nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0)]
        lstm, cell, encoder = seeded(t, t.nn.ModuleList(layers))
        with t.autocast("cpu", dtype=t.float16, enabled=enabled):
            x = values(t, 3, 2, 8)
            return [each.float() for each in (lstm(x)[0], cell(x[0]), encoder(x))]

    agree(run(tarry, True), run(torch, False), 2**-7)
