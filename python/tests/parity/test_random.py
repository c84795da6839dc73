"""Random programs that mix views, writes, reads and gradients. TEST_SEED and TEST_RUNS choose them."""

import os
import random

import pytest
import torch
from harness import REFUSALS, described, difference, real

import tarry

FIRST, RUNS = int(os.environ.get("TEST_SEED", "0")), int(os.environ.get("TEST_RUNS", "40"))
STEPS = 24
# A and B are earlier values, D and E axes of A, K a subscript of A, I positions along D, and N is 1, 2 or 3.
VALUES = """
    A[K]; A.transpose(D, E); A.unsqueeze(D); A.flatten(D) * 1; v[2].view(N, -1); A.diagonal(0, D, E); A.squeeze()
    A.narrow(D, 1, N); A.select(D, -1); A.unfold(D, N, 1).clone(); A.flip(D); A.roll(N, D); A.detach(); A.clone()
    A + B; A * B; A - N; A / (B * B + 1); A.tanh(); A.abs(); A.maximum(B + 0.37); t.where(A > 0.37, A, B); A.tril()
    A.sum(D); A.mean(D, keepdim=True); A.amax(D); A.cumsum(D); A.softmax(D); A.logsumexp(D); A.var(D, correction=0)
    A @ B; A @ A.transpose(-1, -2); t.cat([A, B], D); t.stack([A, A * 2], D); F.pad(A, (N, 1), value=0.5)
    A.index_select(D, I); A.index_add(D, I, A.index_select(D, I)); A.repeat_interleave(N, D); A[A > 0.37]
    A.expand(N, *A.shape) * 1; F.layer_norm(A, A.shape[-1:], eps=0.1); A.double().tanh().float(); t.zeros_like(A)
"""
WRITES = """
    A[K] = B.clone(); A[K] = N; A[K] += B.clone(); A[K] = A[K].flip(-1) * 2; A.mul_(0.5); A.add_(B.sum()); A.zero_()
    A[A > 0.37] = -1; A.masked_fill_(B < 0.37, N); A.copy_(B.mean() - A); A.index_add_(D, I, A.index_select(D, I))
    A.tolist(); B.sum().item()
"""
FORMS = [f"V = {form.strip()}" for form in VALUES.strip().replace("\n", ";").split(";")]
FORMS += [form.strip() for form in WRITES.strip().replace("\n", ";").split(";")] * 2


def start(t):
    leaves = [spec.make(t, 0)[0] for spec in (real(3, 4), real(4), real(2, 4, 3))]
    return {"t": t, "F": t.nn.functional, "leaves": leaves, "v": [leaf * 1 for leaf in leaves]}


def random_step(rng, values):
    a, b = (rng.choice([rng.randrange(len(values)), len(values) - 1]) for _ in range(2))
    shape = values[a].shape or [1]
    axis = rng.randrange(len(shape))
    items = [rng.choice([":", ":", "0", "-1", "1:", ":-1", "::2", "[0, -1]" if n > 1 else ":"]) for n in shape]
    if any("[" in item for item in items):  # PyTorch and NumPy differ on an integer beside a list
        items = [":" if item in ("0", "-1") else item for item in items]
    parts = {"A": f"v[{a}]", "B": f"v[{b}]", "D": axis, "E": rng.randrange(-len(shape), 0), "N": rng.randint(1, 3)}
    parts |= {"K": ", ".join(items), "I": f"t.tensor({[rng.randrange(shape[axis] or 1) for _ in range(3)]})"}
    return "".join(str(parts.get(letter, letter)) for letter in rng.choice(FORMS))


def run(step, names):
    exec(step, names)
    if step.startswith("V"):
        names["v"].append(names["V"])


def results(names):
    terms = [(value * (number % 3 + 1)).sum() for number, value in enumerate(names["v"])]
    sum(terms, names["leaves"][0].sum()).backward()
    return [described(x) for x in (*names["v"], *(leaf.grad for leaf in names["leaves"]))]


@pytest.mark.parametrize("seed", range(FIRST, FIRST + RUNS))
def test_random_program(seed, every_mode):
    rng, ours, theirs, steps = random.Random(seed), start(tarry), start(torch), []
    # PyTorch then keeps copies for its gradients, and so allows the writes that Tarry does.
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        while len(steps) < STEPS:
            step = random_step(rng, theirs["v"])
            try:
                run(step, theirs)
            except REFUSALS:
                continue
            steps.append(step)
            run(step, ours)
        expected = results(theirs)
    faults = [difference(got, want, 1e-4) for got, want in zip(results(ours), expected, strict=True)]
    assert not any(faults), "\n".join([*steps, *(f"{n}: {fault}" for n, fault in enumerate(faults) if fault)])
