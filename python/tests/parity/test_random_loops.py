"""Random training loops that log, save, load, swap weights and reset optimisers, compiled and not.

Each must agree with the same loop in eager PyTorch, in flat memory. TEST_SEED is the first seed and TEST_RUNS their
number.
"""

import collections
import copy
import gc
import os
import random

import numpy as np
import pytest
import torch

import tarry

FIRST, RUNS = int(os.environ.get("TEST_SEED", "0")), int(os.environ.get("TEST_RUNS", "12"))
STEPS, BATCH, WIDTH = 90, 4, 256
MODEL_BYTES = 8 * WIDTH * WIDTH
# The weights and their gradient, three moments, an average, two swapped out, and snapshots of the weights, the moments
# and the model make 14 copies. A loop that kept one for each step would pass this within half of its steps.
MAX_BYTES = 24 * MODEL_BYTES
METHODS = [
    ("SGD", {"lr": 0.02}),
    ("SGD", {"lr": 0.01, "momentum": 0.8, "dampening": 0.2}),
    ("Adam", {"lr": 1e-3, "eps": 1e-4}),
    ("AdamW", {"lr": 1e-3, "eps": 1e-4, "amsgrad": True}),
]
SCHEDULES = [("StepLR", (7, 0.8)), ("CosineAnnealingLR", (100,)), ("LinearLR", (0.2, 1.0, 9))]


class Loop:
    """One library's side. It computes in float64, so that rounding cannot build up to hide a fault."""

    def __init__(self, t, seed, compiled, folder):
        self.t, self.choices, self.numbers = t, random.Random(seed), np.random.default_rng(seed)
        self.path = folder / f"{t.__name__}.pt"
        self.log, self.snapshot, self.is_saved = [], None, False
        self.steps_schedule_inside = self.choices.random() < 0.5

        class Model(t.nn.Module):
            def forward(self, x):
                hidden = self.middle(self.norm(self.stem(x))).tanh()
                if self.training:
                    self.trend = 0.5 * self.trend + hidden.detach().mean(0)
                return self.head(hidden - 0.1 * self.trend)

        self.model = Model()
        self.model.stem, self.model.norm = self.linear(5, WIDTH), t.nn.BatchNorm1d(WIDTH).double()
        self.model.middle, self.model.head = self.linear(WIDTH, WIDTH), self.linear(WIDTH, 3)
        self.model.register_buffer("trend", self.values(WIDTH))
        self.average = {name: p.detach().clone() for name, p in self.model.named_parameters()}
        self.remake_optimizer()
        capture = tarry.compile if compiled else lambda function: function
        self.step, self.predict = capture(self.train), capture(t.no_grad()(self.evaluate))

    def values(self, *shape):
        return self.t.tensor(self.numbers.standard_normal(shape) / np.sqrt(shape[-1]))

    def linear(self, inputs, outputs):
        layer = self.t.nn.Linear(inputs, outputs)
        layer.weight, layer.bias = map(self.t.nn.Parameter, (self.values(outputs, inputs), self.values(outputs)))
        return layer

    def train(self, x, y, updates):
        output = self.model(x)
        loss = self.t.nn.functional.mse_loss(output, y)
        loss.backward()
        if updates:
            self.optimizer.step()
            self.model.zero_grad()
            if self.steps_schedule_inside:
                self.scheduler.step()
        return loss, output

    def evaluate(self, x):
        return self.model(x)

    def take_step(self, number):
        updates = self.choices.random() < 0.85
        step = self.step if self.choices.random() < 0.9 else self.train
        loss, output = step(self.values(BATCH, 5), self.values(BATCH, 3), updates)
        if updates and not self.steps_schedule_inside:
            self.scheduler.step()
        entries = loss.detach, loss.item, lambda: (output > 0).double().mean(), lambda: output.detach()[0]
        self.log.append(self.choices.choice(entries)())
        if self.choices.random() < 0.35:
            action = self.choices.choice(ACTIONS)
            self.log.append(f"step {number}: {action.__name__}")
            action(self)

    def some_parameter(self):
        return self.choices.choice(list(self.model.parameters()))

    def make_optimizer(self):
        (method, options), (schedule, arguments) = self.recipe
        self.optimizer = getattr(self.t.optim, method)(self.model.parameters(), **options)
        self.scheduler = getattr(self.t.optim.lr_scheduler, schedule)(self.optimizer, *arguments)

    def remake_optimizer(self):
        self.recipe = self.choices.choice(METHODS), self.choices.choice(SCHEDULES)
        self.make_optimizer()

    def clear_state(self):
        self.optimizer.state.clear()

    def replace_state(self):
        self.optimizer.state = collections.defaultdict(dict)

    def drop_one_state(self):
        self.optimizer.state.pop(self.some_parameter(), None)

    def edit_group(self):
        group = self.optimizer.param_groups[0]
        group.update(lr=group["lr"] * 0.9, weight_decay=self.choices.choice([0, 0.01]))

    def state(self):
        parts = {"model": self.model, "optimizer": self.optimizer, "scheduler": self.scheduler}
        return {name: part.state_dict() for name, part in parts.items()}

    def restore(self, recipe, state):
        if recipe != self.recipe or self.choices.random() < 0.5:
            self.recipe = recipe
            self.make_optimizer()
        for name in state:
            getattr(self, name).load_state_dict(state[name])

    def save(self):
        self.t.save(self.state(), self.path)
        self.is_saved, self.saved_recipe = True, self.recipe

    def load(self):
        if self.is_saved:
            self.restore(self.saved_recipe, self.t.load(self.path))
            self.path.write_bytes(bytes(self.path.stat().st_size))  # in place, as cp would
            self.is_saved = False

    def take_snapshot(self):
        self.snapshot = self.recipe, copy.deepcopy(self.state())

    def go_back(self):
        if self.snapshot:
            self.restore(*copy.deepcopy(self.snapshot))

    def go_on_with_a_copy(self):
        self.model = copy.deepcopy(self.model)
        self.model.zero_grad()
        self.make_optimizer()

    def validate(self):
        self.model.eval()
        self.log.append(self.predict(self.values(BATCH, 5)).sum())
        self.model.train()

    def update_average(self):
        for name, p in self.model.named_parameters():
            self.average[name] = 0.7 * self.average[name] + 0.3 * p.detach()

    def validate_average(self):
        self.swap_with_average()
        self.validate()
        self.swap_with_average()

    def swap_with_average(self):
        for name, p in self.model.named_parameters():
            p.data, self.average[name] = self.average[name], p.data

    def log_norm(self):
        self.log.append(self.model.middle.weight.detach().norm())

    def shrink(self):
        p = self.some_parameter()
        if self.choices.random() < 0.5:
            p.data = p.data * 0.9
        else:
            p.data.mul_(0.9)

    def reset_buffers(self):
        self.model.trend = self.values(WIDTH)
        self.model.norm.running_mean = self.values(WIDTH)

    def replace_head(self):
        self.model.head = self.linear(WIDTH, 3)
        self.optimizer.param_groups[0]["params"][-2:] = self.model.head.parameters()
        for stale in [p for p in self.optimizer.state if all(p is not q for q in self.model.parameters())]:
            del self.optimizer.state[stale]

    def freeze_or_thaw(self):
        self.model.zero_grad()
        self.model.stem.requires_grad_(not self.model.stem.weight.requires_grad)


ACTIONS = [
    *(Loop.remake_optimizer, Loop.clear_state, Loop.replace_state, Loop.drop_one_state, Loop.edit_group),
    *(Loop.save, Loop.load, Loop.take_snapshot, Loop.go_back, Loop.go_on_with_a_copy, Loop.validate, Loop.log_norm),
    *(Loop.update_average, Loop.validate_average, Loop.swap_with_average, Loop.shrink, Loop.reset_buffers),
    *(Loop.replace_head, Loop.freeze_or_thaw),
]


@pytest.mark.filterwarnings("error:compile", "ignore::UserWarning")
@pytest.mark.parametrize("compiled", [False, True], ids=["plain", "compiled"])
@pytest.mark.parametrize("seed", range(FIRST, FIRST + RUNS))
def test_random_loop(seed, compiled, tmp_path):
    gc.collect()  # earlier cases' loops are cycles, and the slack before a sweep grows with the memory in use
    before = tarry.stats()["bytes_live"]
    ours, theirs = Loop(tarry, seed, compiled, tmp_path), Loop(torch, seed, False, tmp_path)
    live = []
    for number in range(STEPS):
        ours.take_step(number)
        theirs.take_step(number)
        live.append(tarry.stats()["bytes_live"] - before)
    actions = []
    records = ([*loop.log, *loop.model.state_dict().values(), *loop.average.values()] for loop in (ours, theirs))
    for got, want in zip(*records, strict=True):
        if isinstance(want, str):
            actions.append(want)
        else:
            got, want = (x if isinstance(x, float) else x.detach().numpy() for x in (got, want))
            np.testing.assert_allclose(got, want, 1e-7, 1e-9, err_msg=f"seed {seed}, after {actions[-5:]}")
    assert max(live) <= MAX_BYTES, f"seed {seed}: copies of the model, by step: {[n // MODEL_BYTES for n in live]}"
