"""What logging keeps alive, and what copies of files and arrays depend on."""

import numpy as np
import pytest

import tarry
from tarry import nn

WIDTH = 320
WEIGHT_BYTES = WIDTH * WIDTH * 4

LOGS = {
    "loss": lambda model, out, loss: loss.detach(),
    "data": lambda model, out, loss: out.data,
    "accuracy": lambda model, out, loss: (out.argmax(1) == 3).float().mean(),
    "maximum": lambda model, out, loss: out.detach().max(1).values,
    "row": lambda model, out, loss: model.weight[0].detach().clone(),
    "gradient": lambda model, out, loss: model.weight.grad.norm(),
    "weights": lambda model, out, loss: sum(p.detach().norm() for p in model.parameters()),
}


def logged(log, wrap, reads):
    """The log of a loop, and the counters after each of its steps."""
    tarry.manual_seed(0)
    model, x = nn.Linear(WIDTH, WIDTH), tarry.randn(2, WIDTH)
    optimizer = tarry.optim.SGD(model.parameters(), 0.1)

    @wrap
    def step():
        optimizer.zero_grad()
        out = model(x)
        loss = out.square().mean()
        loss.backward()
        optimizer.step()
        return out, loss

    entries, counters = [], []
    for _ in range(24):
        entry = log(model, *step())
        entries.append(entry.eval() if reads else entry)
        counters.append(tarry.stats())
    return entries, counters


@pytest.mark.parametrize("wrap", [lambda step: step, tarry.compile], ids=["plain", "compiled"])
@pytest.mark.parametrize("name", LOGS)
def test_an_unread_log_holds_a_few_steps(name, wrap):
    expected, _ = logged(LOGS[name], wrap, reads=True)
    entries, counters = logged(LOGS[name], wrap, reads=False)
    assert max(c["bytes_live"] for c in counters) - counters[0]["bytes_live"] < 4 * WEIGHT_BYTES
    assert counters[-1]["plans_built"] == counters[12]["plans_built"]
    tarry.testing.assert_close(entries, expected)


def test_copies_of_a_file_survive_its_truncation(tmp_path):
    path = tmp_path / "weights.safetensors"
    tarry.save({"weight": tarry.ones(40, 40)}, path)
    model, loaded = nn.Linear(40, 40, bias=False), tarry.load(path)
    model.load_state_dict(loaded)
    weight = loaded["weight"]
    copies = [model.weight, weight.clone(), weight.to(copy=True), weight.T.contiguous(), tarry.tensor(weight)]
    copies += [tarry.zeros(40, 40).double().copy_(weight), tarry.compile(lambda x: x)(weight)]
    path.write_bytes(b"")
    assert [copy.sum().item() for copy in copies] == [1600] * len(copies)


@pytest.mark.parametrize("wrap", [lambda body: body, tarry.compile], ids=["plain", "compiled"])
def test_two_tensors_over_one_array_see_each_others_writes(wrap):
    array = np.arange(100, dtype=np.float32)
    result = wrap(lambda a, b: a.mul_(2) + b)(tarry.from_numpy(array[:50]), tarry.from_numpy(array[49:99]))
    assert (result.tolist()[:2], array[48:51].tolist()) == ([98, 52], [96, 98, 50])
