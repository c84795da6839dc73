"""tarry.from_torch beside the module that it was made from."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import tarry


def run(function, *inputs):
    results = function(*(tarry.from_dlpack(x) if torch.is_tensor(x) else x for x in inputs))
    return [torch.from_dlpack(x) for x in (results if isinstance(results, tuple) else [results])]


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.head = nn.Embedding(9, 4), nn.BatchNorm1d(4), nn.Linear(4, 9)
        self.head.weight = self.embed.weight
        self.register_buffer("seen", torch.zeros(()), persistent=False)

    def forward(self, tokens, scale=2):
        before = self.seen.clone()
        self.seen += tokens.numel()
        x = self.norm(self.embed(tokens).transpose(1, 2)).transpose(1, 2)
        x = nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)
        return {"logits": self.head(x) * scale, "nothing": None, "before": before}


def test_axes_names_and_buffers_survive_a_file(tmp_path):
    model = Tagger()
    original = copy.deepcopy(model.state_dict())
    axes = {"tokens": {0: Dim("batch", max=8), 1: Dim("length")}, "scale": None}
    tarry.from_torch(model, (torch.randint(9, (2, 3)), 2), axes).save(tmp_path / "tagger")
    assert_close(model.state_dict(), original)
    function = tarry.load_function(tmp_path / "tagger")
    assert [(each.name, each.dynamic, each.shape[0]) for each in function.inputs] == [
        ("tokens", ("batch", "length"), 8)
    ]
    assert [each.name for each in function.outputs] == ["logits", "before"]
    for shape in ((2, 3), (5, 7), (1, 4), (3, 1)):
        tokens = torch.randint(9, shape)
        expected = model(tokens)
        assert_close(run(function, tokens), [expected["logits"], expected["before"]])
    state = {name: torch.from_dlpack(x) for name, x in function.state_dict().items()}
    assert state.pop("seen") == model.seen and state.keys() >= original.keys() - {"head.weight"}
    assert_close(state, {name: model.state_dict()[name] for name in state})
    with pytest.raises(ValueError, match="batch"):
        run(function, torch.zeros(9, 2, dtype=torch.long))


class Pairs(nn.Module):
    def forward(self, x, twice, total):
        total += x.sum()
        y = x + twice.view(-1, 2).sum(1)
        return torch.cond(total > 0, torch.sin, torch.cos, (y,)), y


def test_a_program_from_a_file_with_related_axes_and_a_written_input():
    n, file = Dim("n", min=3, max=50), io.BytesIO()
    example = torch.randn(4), torch.randn(8), torch.zeros(())
    torch.export.save(torch.export.export(Pairs(), example, dynamic_shapes=({0: n}, {0: 2 * n}, None)), file)
    function = tarry.from_torch(torch.export.load(file))
    for start in (100.0, -100.0):
        x, twice, ours, theirs = torch.randn(6), torch.randn(12), torch.tensor(start), torch.tensor(start)
        assert_close([*run(function, x, twice, ours), ours], [*Pairs()(x, twice, theirs), theirs])
    for sizes in ((6, 10), (2, 4)):
        with pytest.raises(IndexError):
            run(function, *map(torch.ones, sizes), torch.zeros(()))


class Chooser(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(2, 3, bidirectional=True)

    def forward(self, x, count):
        y = self.rnn(x)[0]
        end = count.item()
        torch._check(end >= 0)
        torch._check(end <= 5)
        return y[y > 0], y[:end]


def test_a_recurrent_layer_and_sizes_that_depend_on_data():
    model, x = Chooser(), torch.randn(5, 2)
    function = tarry.from_torch(model, {"x": x, "count": torch.tensor(3)})
    assert_close(run(function, -x, torch.tensor(2)), list(model(-x, torch.tensor(2))))
    with pytest.raises(IndexError):
        run(function, x, torch.tensor(6))


class Inverse(nn.Module):
    def forward(self, x):
        return torch.linalg.inv(x).sin() + torch.linalg.det(x)


def test_refusals_name_their_cause():
    with pytest.raises(NotImplementedError, match=r"_linalg_det.*linalg_inv_ex"):
        tarry.from_torch(Inverse(), (torch.eye(2),))
    with pytest.raises(TypeError, match="example inputs"):
        tarry.from_torch(Inverse())
    with pytest.raises(TypeError, match="not builtin"):
        tarry.from_torch(torch.sin, (torch.eye(2),))


def test_images_of_any_size_with_no_maximum():
    model = nn.Sequential(nn.Conv2d(3, 64, 7, 2, 3), nn.Upsample(scale_factor=1.5), nn.UpsamplingBilinear2d(9))
    function = tarry.from_torch(model, (torch.randn(2, 3, 12, 14),), (dict.fromkeys((0, 2, 3), Dim.AUTO),))
    assert function.inputs[0].shape == (8192, 3, 8192, 8192)
    for shape in ((1, 3, 21, 10), (3, 3, 8, 33)):
        x = torch.randn(shape)
        assert_close(run(function, x), [model(x)], rtol=1e-4, atol=1e-4)
