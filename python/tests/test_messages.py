"""Messages use Python's names, and say which layer they are about."""

import pickle
import re

import pytest

import tarry
from tarry import nn

CASES = {
    "tarry.ones(2, 3).T.view(6)": r"^view: .*; reshape makes a copy$",
    "tarry.ones(2).int().mean()": r"int32; \.to\(dtype\) converts it$",
    "tarry.ones(2).requires_grad_().add_(1)": r"with tarry\.no_grad\(\)$",
    "tarry.ones(()).backward()": r"^backward: .*a compiled function",
    "tarry.ones(2).clamp()": "both bounds are None",
    "tarry.compile(lambda x: x.item())(tarry.ones(()))": r"^item: ",
    "tarry.compile(lambda x: x, dynamic={0: {0: ('n', 1)}})(tarry.ones(2))": "^compile: ",
    "tarry.optim.AdamW([tarry.ones(1)], lr=-1)": "^AdamW: ",
    "nn.Conv2d(3, 4, 1, groups=2)": "^Conv2d: ",
}


@pytest.mark.parametrize("code", CASES)
def test_c_names_are_translated(code):
    with pytest.raises(tarry.Error, match=CASES[code]) as caught:
        eval(code)
    assert not re.search(r"\b(ty_|TY_|NULL\b|[fiu](16|32|64)\b)", str(caught.value))


def test_the_users_own_words_are_not(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"\] load: .*/f32/ty_cast\.i8"):
        tarry.load(tmp_path / "f32" / "ty_cast.i8")


def test_the_path_of_the_layer_that_failed_is_given_once():
    model = nn.Sequential({"stem": nn.Linear(2, 3), "body": nn.Sequential(nn.ReLU(), nn.Linear(4, 1))})
    for run in model, tarry.compile(model), nn.Sequential({"all": tarry.compile(model)}):
        with pytest.raises(tarry.errors.ShapeError, match=r'^[^"]* \(in the layer "(all\.)?body\.1"\)$') as caught:
            run(tarry.ones(2))
    assert '"all.body.1"' in str(pickle.loads(pickle.dumps(caught.value)))


def test_a_missing_child_is_named():
    model = nn.Sequential({"body": nn.Sequential({"encoder": nn.ReLU(), "head": nn.ReLU()})})
    with pytest.raises(AttributeError, match=r'nothing at "body\.encodr"; "body" has encoder, head'):
        model.get_submodule("body.encodr")
    with pytest.raises(AttributeError, match="encodr"):
        tarry.compile(model.body).encodr  # noqa: B018
    with pytest.raises(IndexError, match="no entry 2; it has 2"):
        model.body[2]
