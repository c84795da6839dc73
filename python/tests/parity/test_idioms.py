"""Idioms of training scripts that keep state in Python. Each yields values that must be eager PyTorch's, whether
`capture` compiles or not."""

import collections
import copy
import types

import numpy as np
import pytest
import torch
from harness import described, difference
from test_programs import data, seeded

import tarry

IDIOMS = []


def idiom(function):
    IDIOMS.append(function)
    return function


def network(t):
    return seeded(t, t.nn.Sequential(t.nn.Linear(3, 3), t.nn.Tanh(), t.nn.Linear(3, 3)))


def holder(t, forward, **buffers):
    module = type("Holder", (t.nn.Module,), {"forward": forward})()
    for name, value in buffers.items():
        module.register_buffer(name, value)
    return module


def train(model, optimizer, x):
    optimizer.zero_grad()
    loss = (model(x) - x.flip(1)).square().mean()
    loss.backward()
    optimizer.step()
    return loss.detach()


def setting(t, capture, method="SGD", **options):
    """A model, its optimiser, and a function that takes two steps and gives the weights."""
    model, x = network(t), data(t, 4, 3)
    optimizer = getattr(t.optim, method)(model.parameters(), 0.1, **options)
    step = capture(lambda: train(model, optimizer, x))
    return model, optimizer, lambda: [step(), step(), *(p.detach().clone() for p in model.parameters())]


@idiom
def data_is_rebound(t, capture):
    model, _, steps = setting(t, capture, momentum=0.9)
    yield from steps()
    kept, view = model[0].weight.data, model[0].weight.detach()[0]
    model[0].weight.data = other = data(t, 3, 3)
    yield from (*steps(), kept, view, other)
    model[0].weight.data = kept
    model[0].bias.data, model[2].bias.data = model[2].bias.data, model[0].bias.data
    yield from (*steps(), kept, other)


@idiom
def data_is_rebound_in_the_step(t, capture):
    model, x = network(t), data(t, 4, 3)
    first = model[0].weight.data

    @capture
    def step():
        model.zero_grad()
        model(x).square().sum().backward()
        for p in model.parameters():
            p.grad.data = p.grad.data.clamp(-0.5, 0.5)
            p.data = p.data - 0.1 * p.grad

    for _ in range(3):
        step()
        yield from (first, *model.parameters(), model[0].weight.grad)


@idiom
def a_parameter_changes_shape_before_its_first_step(t, capture):
    p = t.nn.Parameter(t.zeros(2))
    optimizer = t.optim.Adam([p], 0.1)
    p.data = data(t, 5)
    capture(lambda: (p.square().sum().backward(), optimizer.step()))()
    yield p


@idiom
def weights_are_averaged_and_swapped_for_evaluation(t, capture):
    model, _, steps = setting(t, capture, "Adam")
    shadow = {name: p.data.clone() for name, p in model.named_parameters()}
    evaluate = capture(t.no_grad()(lambda x: model(x)))

    @capture
    def update():
        for name, p in model.named_parameters():
            shadow[name] = 0.9 * shadow[name] + 0.1 * p.data

    for _ in range(3):
        yield from steps()
        update()
        backup = {name: p.data for name, p in model.named_parameters()}
        for name, p in model.named_parameters():
            p.data = shadow[name]
        yield evaluate(data(t, 2, 3))
        for name, p in model.named_parameters():
            p.data = backup[name]


@idiom
def snapshots_stay_as_they_were(t, capture):
    model, optimizer, steps = setting(t, capture, "AdamW")
    steps()
    live, best, twin = model.state_dict(), copy.deepcopy(model.state_dict()), copy.deepcopy(model)
    moments = copy.deepcopy(optimizer.state_dict())
    yield from (*steps(), *live.values(), *best.values(), *twin.parameters())
    model.load_state_dict(best)
    optimizer.load_state_dict(copy.deepcopy(moments))
    yield from (*steps(), *live.values(), *best.values(), moments["state"][0]["exp_avg"])
    twin, its_optimizer = copy.deepcopy((model, optimizer))
    yield from (train(twin, its_optimizer, data(t, 4, 3)), *twin.parameters(), *steps())


@idiom
def a_deep_copy_keeps_views_and_ties(t, capture):
    whole = data(t, 2, 3)
    part, again, alias = copy.deepcopy([whole.T[1:], whole, whole.detach()])
    part.add_(1)
    yield from (part, again, alias, whole)
    model = network(t)
    model[2].weight = model[0].weight
    twin, state = copy.deepcopy(model), copy.deepcopy(model.state_dict())
    state["0.weight"].zero_()
    yield from (twin[0].weight is twin[2].weight, state["2.weight"], model[0].weight)


@idiom
def layers_are_replaced_added_and_removed(t, capture):
    model, optimizer, steps = setting(t, capture, momentum=0.5)
    yield from steps()
    model[2] = seeded(t, t.nn.Linear(3, 3))
    yield from steps()
    optimizer.add_param_group({"params": model[2].parameters(), "lr": 0.3})
    yield from steps()
    model.append(t.nn.LeakyReLU(0.5))
    yield from steps()
    model[3].negative_slope = 0.1
    yield from steps()
    del model[1]
    yield from steps()
    model[1].weight = model[0].weight
    model[0].bias = None
    yield from steps()
    hook = model[0].register_forward_hook(lambda module, inputs, output: output * 2)
    yield from steps()
    hook.remove()
    yield from steps()


@idiom
def layers_are_frozen_and_thawed(t, capture):
    model, _, steps = setting(t, capture, "AdamW", weight_decay=0.5)
    for frozen in (0, None, 2, None):
        model.requires_grad_(True)
        if frozen is not None:
            model[frozen].requires_grad_(False)
        yield from steps()


@idiom
def gradients_accumulate(t, capture):
    model = network(t)
    optimizer = t.optim.SGD(model.parameters(), 0.1, 0.9)

    @capture
    def step(x):
        model(x).square().mean().backward()
        if number % 3 == 2:
            optimizer.step()
            optimizer.zero_grad(set_to_none=number < 3)

    for number in range(7):
        step(data(t, 4, 3) + number)
        yield from (*model.parameters(), model[0].bias.grad)


@idiom
def variables_are_rebound(t, capture):
    model, options, x = network(t), types.SimpleNamespace(scale=1.0, weights={"a": 1}), data(t, 4, 3)
    optimizer = t.optim.Adam(model.parameters(), 0.1)
    step = capture(lambda: train(model, optimizer, x * options.scale * options.weights["a"]))
    yield from (step(), step())
    optimizer = t.optim.SGD(model.parameters(), 0.5)
    yield from (step(), step())
    options.scale = 2.0
    yield step()
    options.weights["a"] = 3
    yield step()
    model = copy.deepcopy(model)
    for _ in range(3):
        x = x + 1
        yield step()


@idiom
def a_trainer_resets_its_optimizer(t, capture):
    class Trainer:
        def __init__(self):
            self.model, self.losses, self.total = network(t), [], 0.0
            self.reset()

        def reset(self):
            self.optimizer = t.optim.Adam(self.model.parameters(), 0.1)

        @capture
        def step(self, x):
            self.losses.append(train(self.model, self.optimizer, x))
            self.total += self.losses[-1]

    trainer = Trainer()
    for _ in range(2):
        for _ in range(3):
            trainer.step(data(t, 4, 3))
        yield from (*trainer.losses, trainer.total)
        trainer.reset()
        trainer.total = 0.0


@idiom
def state_is_edited(t, capture):
    for method, options, name in (
        ("SGD", {"momentum": 0.9, "dampening": 0.5}, "momentum_buffer"),
        ("Adam", {}, "exp_avg"),
    ):
        model, optimizer, steps = setting(t, capture, method, **options)
        weight = model[0].weight
        steps()
        kept = optimizer.state[weight][name]
        optimizer.state[weight][name] = given = t.ones(3, 3)
        yield from (*steps(), kept, given)
        optimizer.state[weight][name] = kept
        yield from (*steps(), kept, given)
        optimizer.state[weight][name].zero_()
        yield from steps()
        optimizer.state[weight][name].data = t.ones(3, 3)
        yield from steps()
        del optimizer.state[weight]
        yield from steps()
        optimizer.state.clear()
        yield from (len(optimizer.state_dict()["state"]), *steps())
        optimizer.state = collections.defaultdict(dict)
        yield from (*steps(), optimizer.state_dict()["state"][0][name])
    optimizer.state[weight]["step"] = t.tensor(50.0)
    yield from steps()


@idiom
def the_first_state_resets_an_optimizer(t, capture):
    for method, options in ("Adam", {}), ("SGD", {"momentum": 0.9}), ("SGD", {}):
        model, optimizer, steps = setting(t, capture, method, **options)
        model[2].requires_grad_(False)
        first = optimizer.state_dict()
        optimizer.state.clear()
        yield from (*steps(), list(optimizer.state_dict()["state"]))
        optimizer.load_state_dict(first)
        yield from steps()


@idiom
def groups_are_edited(t, capture):
    model, optimizer, steps = setting(t, capture, dampening=0.0)
    edits = {"momentum": 0.9}, {"nesterov": True}, {"weight_decay": 0.1, "nesterov": False}, {"momentum": 0}
    for edit in *edits, {"momentum": 0.5}, {"maximize": True}, {"lr": t.tensor(0.01)}:
        optimizer.param_groups[0] |= edit
        yield from steps()
    optimizer.param_groups[0]["lr"].fill_(0.05)
    yield from steps()
    bias = optimizer.param_groups[0]["params"].pop()
    yield from steps()
    optimizer.param_groups.append({**optimizer.param_groups[0], "params": [bias], "lr": 0.2, "maximize": False})
    yield from steps()
    model[0].weight = optimizer.param_groups[0]["params"][0] = t.nn.Parameter(data(t, 3, 3))
    yield from steps()
    optimizer.add_param_group({"params": optimizer.param_groups[0]["params"].pop()})
    yield from steps()
    del optimizer.param_groups[0]
    yield from steps()


@idiom
def rates_are_set_in_the_step(t, capture):
    model, x = network(t), data(t, 4, 3)
    optimizer = t.optim.SGD(model.parameters(), 0.1)

    @capture
    def step(rate):
        optimizer.param_groups[0]["lr"] = rate
        return train(model, optimizer, x)

    for rate in 0.1, 0.3, 0.3, 0.1, 0.3, t.tensor(0.2), t.tensor(0.4), t.tensor(0.5):
        yield from (step(rate), train(model, optimizer, x), model[0].bias)
        optimizer.param_groups[0]["lr"] = 0.1


@idiom
def schedulers_are_stepped_in_the_step(t, capture):
    model, schedules = network(t), t.optim.lr_scheduler
    optimizer = t.optim.SGD(model.parameters(), 0.5)
    warm_up, cosine = schedules.LinearLR(optimizer, 0.1, 1.0, 3), schedules.CosineAnnealingLR(optimizer, 9)
    plateau = schedules.ReduceLROnPlateau(optimizer, "max", 0.5, 1)

    @capture
    def step(x):
        loss = train(model, optimizer, x)
        warm_up.step()
        cosine.step()
        plateau.step(loss)
        return loss

    for _ in range(6):
        yield from (step(data(t, 4, 3)), t.tensor(optimizer.param_groups[0]["lr"]), cosine.last_epoch)


@idiom
def an_optimizer_of_ones_own_makes_its_state_at_first(t, capture):
    class Momentum(t.optim.Optimizer):
        @t.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    state = self.state[p]
                    if not state:
                        state.update(step=0, mean=t.zeros_like(p))
                    state["step"] += 1
                    state["mean"] = 0.9 * state["mean"] + p.grad
                    p.sub_(state["mean"] / state["step"], alpha=group["lr"])

    model = network(t)
    optimizer = Momentum(model.parameters(), {"lr": 0.1})
    scheduler = t.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
    step = capture(lambda x: (scheduler.step(), train(model, optimizer, x))[1])
    yield from (step(data(t, 4, 3)) for _ in range(5))
    optimizer.state.clear()
    yield from (step(data(t, 4, 3)) for _ in range(2))


@idiom
def buffers_are_assigned(t, capture):
    def forward(self, x):
        before, self.last = self.last, x
        self.a, self.b = self.b, self.a + before
        if self.training:
            self.seen = t.cat([self.seen, x])
        return x - before

    module = holder(t, forward, last=t.zeros(1), a=t.ones(1), b=t.zeros(1), seen=t.zeros(0))
    run, first = capture(module), module.b
    for number in range(6):
        module.train(number != 2)
        if number == 4:
            module.a = t.full((1,), 9.0)
        earlier = module.b
        yield from (run(t.tensor([number**2.0])), *module.state_dict().values(), first, earlier)


@idiom
def a_gradient_passes_through_a_buffer(t, capture):
    weight = t.tensor([2.0], requires_grad=True)

    def forward(self, x):
        self.state = self.state.detach() + x * weight
        (self.state + weight).sum().backward()

    run = capture(holder(t, forward, state=t.zeros(1)))
    for _ in range(3):
        run(t.tensor([5.0]))
        yield from (weight.grad, run.state)


@idiom
def state_is_made_at_the_first_call(t, capture):
    def forward(self, x):
        if not hasattr(self, "mean"):
            self.mean = t.zeros_like(x)
        if self.hidden is None:
            self.hidden = t.ones_like(x), x
        if self.is_first:
            self.register_buffer("scale", x.abs().max())
            self.is_first = False
        self.count += 1
        self.mean += (x - self.mean) / self.count
        self.hidden = self.hidden[1] * 0.5, self.hidden[0] + x
        self.kept = x / self.scale
        return self.mean + self.hidden[0]

    module = holder(t, forward)
    module.hidden, module.is_first, module.count = None, True, 0
    run = capture(module)
    for number in range(6):
        if number == 3:
            module.hidden, module.is_first = None, True
            del module.mean
        yield from (run(data(t, 2) + number), module.kept, module.count)


@idiom
def a_variable_carries_state(t, capture):
    hidden, cache, features = None, {}, []

    @capture
    def step(x):
        nonlocal hidden
        hidden = x if hidden is None else (hidden + x).tanh()
        cache.setdefault("total", t.zeros(2)).add_(hidden)
        features.append(hidden * 2)

    for number in range(4):
        step(data(t, 2) * number)
        yield from (hidden, cache["total"], *features)


@idiom
def a_meter_counts_in_the_step(t, capture):
    class Meter:
        total, decay = 0, 1.0

        def __init__(self):
            self.count, self.left, self.history = 0, 9.0, np.ones(2, np.float32)

        def update(self, x):
            self.total += (x * t.tensor(self.history)).sum()
            self.count += len(x)
            self.left -= 0.5

    def shrink():
        meter.decay *= 0.5

    meter = Meter()
    update, shrink = capture(meter.update), capture(shrink)
    for number in range(7):
        update(data(t, 2) * number), shrink()
        yield from (meter.total / meter.count, meter.left, meter.decay)
        if number == 3:
            meter.total, meter.count = 0, 0
        meter.history *= 1 + (number == 5)


@idiom
def a_gradient_keeps_its_storage(t, capture):
    model = network(t)
    step = capture(lambda x: model(x).sum().backward())
    step(data(t, 4, 3))
    gradient = model[0].bias.grad
    model[0].bias.grad /= 4
    step(data(t, 4, 3))
    yield from (gradient, model[0].bias.grad)


@idiom
def weights_are_tied_by_their_data(t, capture):
    for method, options in ("SGD", {"momentum": 0.9, "weight_decay": 0.1}), ("AdamW", {}):
        model, _, steps = setting(t, capture, method, **options)
        model[2].weight.data = model[0].weight.data
        yield from (*steps(), *steps())


@idiom
def weights_are_loaded_by_assignment(t, capture):
    model, _, steps = setting(t, capture)
    steps()
    old = model[0].weight
    model.load_state_dict(network(t).double().state_dict(), assign=True)
    yield from (old, *model.parameters(), model[0].weight.requires_grad)


@idiom
def a_compiled_module_is_a_module(t, capture):
    parent = t.nn.Sequential(capture(network(t)), seeded(t, t.nn.Linear(3, 3)))
    yield from (
        list(parent.state_dict()),
        len(list(parent.modules())),
        len(parent[0]),
        isinstance(parent[0], t.nn.Module),
    )
    parent(data(t, 4, 3)).sum().backward()
    yield from (p.grad for p in parent.parameters())
    yield from (parent.eval()[0].training, parent[0].train() is parent[0], parent[0][0].training)
    twin = copy.deepcopy(parent).double()
    twin[0][2].bias = t.nn.Parameter(t.ones(3).double())
    with t.no_grad():
        yield from (parent(data(t, 4, 3)), twin(data(t, 4, 3).double()))
        parent.load_state_dict(twin.state_dict())
        yield parent(data(t, 4, 3))


@idiom
def the_model_and_the_loss_are_compiled_apart(t, capture):
    model, loss_of = capture(network(t)), capture(lambda y: y.square().mean())
    model(data(t, 4, 3))
    optimizer = t.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        (loss_of(model(data(t, 4, 3))) + model[0].weight.abs().sum()).backward()
        optimizer.step()
        yield from model.parameters()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("compiled", [False, True], ids=["plain", "compiled"])
@pytest.mark.parametrize("program", IDIOMS)
def test_idiom(program, compiled, every_mode):
    ours = [described(x) for x in program(tarry, tarry.compile if compiled else lambda f: f)]
    theirs = [described(x) for x in program(torch, lambda f: f)]
    faults = [difference(got, want, 1e-4) for got, want in zip(ours, theirs, strict=True)]
    assert not {number: fault for number, fault in enumerate(faults) if fault}
