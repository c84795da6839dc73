"""tarry.func beside torch.func. Each program runs as it is, and compiled."""

import numpy as np
import pytest
import torch
from test_programs import data, seeded

import tarry


def parameters_of(model):
    return {name: p.detach() for name, p in model.named_parameters()}


def nests_and_dims(t):
    def f(pair, scale, *, shift):
        return {"product": pair[0] @ pair[1]["w"] * scale + shift, "fixed": scale.sum()}, pair[0].argmax()

    def run(x, w, scale):
        mapped = t.func.vmap(f, ((1, {"w": -1}), None), ({"product": 1, "fixed": 0}, 0))
        return mapped((x, {"w": w}), scale, shift=2), t.func.vmap(t.sin, chunk_size=2)(x)

    return run, [data(t, 3, 5), data(t, 3, 2, 5), data(t, 2)]


def positions_of_each_sample(t):
    def f(x, table):
        if t is torch:  # which reads an index of rank 0 on the host
            return table[x.argmax()[None]][0] * x.min(), t.nn.functional.pad(x, (1, 2)).topk(2).values
        return table[x.argmax()] * x[x.argmin()], t.nn.functional.pad(x, (1, 2)).topk(2).values

    return t.func.vmap(f, (0, None)), [data(t, 4, 3), data(t, 3, 2)]


def per_sample_gradients_of_a_cnn(t):
    nn = t.nn
    layers = [nn.Conv2d(1, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    model = seeded(t, nn.Sequential(*layers, nn.Linear(36, 3)))

    def loss(w, x, label):
        return nn.functional.cross_entropy(t.func.functional_call(model, w, x[None]), label[None])

    run = t.func.vmap(t.func.grad_and_value(loss), (None, 0, 0))
    return run, [parameters_of(model), data(t, 4, 1, 6, 6), data(t, 4, below=3)]


def hessian_vector_product_of_a_cnn(t):
    nn = t.nn
    layers = [nn.Conv2d(1, 2, 3), nn.GELU(), nn.Conv2d(2, 2, 2, 2), nn.MaxPool2d(2, 1), nn.AvgPool2d(2), nn.Flatten()]
    model = seeded(t, nn.Sequential(*layers, nn.LayerNorm(2), nn.LogSoftmax(1)))

    def run(w, x):
        gradient = t.func.grad(lambda w: t.func.functional_call(model, w, x)[:, 0].sum())
        return t.func.jvp(gradient, (w,), ({name: p.cos() for name, p in w.items()},))

    return run, [parameters_of(model), data(t, 2, 1, 8, 8)]


def attention_in_every_mode(t):
    def attend(q, k, v):
        return t.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    def run(q, k, v):
        shared_keys = t.func.vmap(attend, (0, None, 0))
        return (
            t.func.jvp(attend, (q, k, v), (v, q, k)),
            t.func.grad(lambda *given: shared_keys(*given).square().sum(), (0, 1, 2))(q, k[0], v),
            t.func.hessian(lambda q: attend(q, k[0], v[0]).square().sum())(q[0]),
        )

    return run, [data(t, 2, 4, 3), data(t, 2, 4, 3).cos(), data(t, 2, 4, 3).exp()]


def jacobians_with_aux(t):
    def f(x, y):
        return (x.cumprod(1) * y, {"peak": (x @ y).amax()}), x.sort().indices

    def run(x, y):
        out, pull_back, aux = t.func.vjp(f, x, y, has_aux=True)
        found = [jacobian(f, (0, 1), has_aux=True)(x, y) for jacobian in (t.func.jacrev, t.func.jacfwd)]
        return found, pull_back(out), aux, t.func.hessian(lambda x, y: (x.prod(0) * y.softmax(0)).sum(), (1, 0))(x, y)

    return run, [data(t, 2, 3), data(t, 3)]


def an_ensemble(t):
    models = seeded(t, t.nn.ModuleList([t.nn.Sequential(t.nn.Embedding(7, 3), t.nn.Linear(3, 2)) for _ in range(3)]))

    def run(state, tokens):
        return t.func.vmap(lambda w, b: t.func.functional_call(models[0], (w, b), tokens))(*state)

    return run, [t.func.stack_module_state(list(models)), data(t, 5, below=7)]


def learning_to_learn(t):
    """The outer backward pass goes through vmap and through an inner gradient step."""
    model = seeded(t, t.nn.Sequential(t.nn.Embedding(7, 3), t.nn.SiLU(), t.nn.Linear(3, 1)))

    def loss(w, tokens, target):
        return (t.func.functional_call(model, w, tokens) - target).square().mean()

    def adapted_loss(tokens, target):
        w = dict(model.named_parameters())
        gradients = t.func.grad(loss)(w, tokens, target)
        return loss({name: w[name] - 0.1 * gradients[name] for name in w}, tokens.flip(0), target)

    def run(tokens, targets):
        model.zero_grad()
        t.func.vmap(adapted_loss)(tokens, targets).sum().backward()
        return [p.grad for p in model.parameters()]

    return run, [data(t, 3, 4, below=7), data(t, 3, 4, 1)]


def a_long_recurrence(t):
    """Compiled, the layer is a scan. PyTorch cannot batch its own, so there it is a loop over the samples."""
    model = seeded(t, t.nn.GRU(2, 3))
    vmap = t.func.vmap if t is tarry else lambda f: lambda xs: t.stack([f(x) for x in xs])
    gradient = t.func.grad(lambda x: model(x)[0].square().sum())
    return lambda xs: (vmap(gradient)(xs), t.func.jvp(gradient, (xs[0],), (xs[1],))), [data(t, 2, 34, 2)]


def a_function_of_ones_own(t):
    class Cube(t.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(x):
            return x**3

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0])

        @staticmethod
        def backward(ctx, gradient):
            return 4 * ctx.saved_tensors[0] * gradient

    outside = t.func.grad(lambda x: t.func.vmap(Cube.apply)(x).sum())
    return lambda x: (outside(x), t.func.jacrev(Cube.apply)(x)), [data(t, 3)]


PROGRAMS = [
    nests_and_dims,
    positions_of_each_sample,
    per_sample_gradients_of_a_cnn,
    hessian_vector_product_of_a_cnn,
    attention_in_every_mode,
    jacobians_with_aux,
    an_ensemble,
    learning_to_learn,
    a_long_recurrence,
    a_function_of_ones_own,
]


def assert_alike(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), rtol=2e-3, atol=1e-4, strict=True)
        return
    assert type(ours) is type(theirs)
    assert len(ours) == len(theirs)
    for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
        assert_alike(ours[key], theirs[key])


@pytest.mark.parametrize("compiled", [False, True], ids=["plain", "compiled"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_results_are_those_of_torch_func(program, compiled):
    (ours, our_inputs), (theirs, their_inputs) = program(tarry), program(torch)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        assert_alike((tarry.compile(ours) if compiled else ours)(*our_inputs), theirs(*their_inputs))
