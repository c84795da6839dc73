"""The deliberate differences in docs/guide/pytorch.md: Tarry gives what that page says, and PyTorch does not."""

from pathlib import Path

import pytest
import torch
from harness import attempt, is_deliberate, read, real, results_of

import tarry

PAGE = (Path(__file__).parents[3] / "docs" / "guide" / "pytorch.md").read_text(encoding="utf-8")
RAISES = "raises"
# The words of the page, an expression in which x is a leaf of shape (2), and Tarry's result.
DIFFERENCES = [
    ("an integer divided by zero", "t.tensor([7]) // 0", [0]),
    ("a float cast to an integer", "t.tensor([1e10, nan]).int()", [2**31 - 1, 0]),
    ("`any` and `all` of u8", "t.ones(1, dtype=t.uint8).any().dtype == t.bool", "True"),
    ("a slice between them", "t.zeros(2, 3, 4)[0, :, t.tensor([1, 2])].shape == (2, 3)", "True"),
    ("a u8 tensor as an index", "t.tensor([5, 6])[t.tensor([1, 0], dtype=t.uint8)]", [6, 5]),
    ("with a fractional step", "t.arange(0, 4, 1.5, dtype=t.int32)", [0, 1, 3]),
    ("`ty_bitcast`", "w = t.zeros(1); w.view(t.int32).fill_(1); w", [0]),
    ("overlaps its source", "w = t.arange(4); w[1:] += w[:-1]; w", [0, 1, 3, 5]),
    ("the strides of a result", "(t.zeros(2, 3).T + 1).is_contiguous()", "True"),
    ("a list of lists as an index", "t.zeros(2, 3)[[[0], [1]]].ndim", "3"),
    ("`nn.Parameter(x)`", "w = t.zeros(1); p = nn.Parameter(w); w += 1; p.detach()", [0]),
    ("`copy.deepcopy`", "import copy; p = nn.Parameter(t.ones(1)); p.sum().backward(); copy.deepcopy(p).grad * 1", [1]),
    ("that is not contiguous", "w = t.zeros(4); x.data = w[::2]; w += 1; x.detach()", [0, 0]),
    ("`p.grad = x`", "w = t.zeros(2); x.grad = w; w += 1; x.grad", [0, 0]),
    ("a `scale_factor`", "F.interpolate(t.arange(5.0)[None, None], scale_factor=0.7)[0, 0, 2]", 3),
    (
        "leaves an extent as it is",
        "F.interpolate(t.arange(3.0).view(1, 1, 1, 3), None, 1.25, recompute_scale_factor=False).flatten()",
        [0, 0, 1],
    ),
    (
        "equals the element which it leaves out",
        "t.autograd.grad(x.detach().scatter_reduce(0, t.arange(2), x, 'amax', include_self=False).sum(), x)[0]",
        [1, 1],
    ),
    ("a write to a value that a gradient needs", "y = x * 1; z = y * y; y.zero_(); z.sum().backward(); 1", "1"),
    ("calling `backward` twice", "y = (x * x).sum(); y.backward(); y.backward(); 1", "1"),
    ("the norm of order 0", "x.norm(0).backward()", RAISES),
    ("`floor_divide`", "t.autograd.grad((x // 2).sum(), x)[0]", [0, 0]),
    ("a number modulo a tensor", "t.autograd.grad((0 % x).sum(), x)[0].abs()", [0, 0]),
    ("an in-place logical op", "w = x * 1; w[1:].logical_not_(); t.autograd.grad(w.sum(), x)[0]", [1, 0]),
    ("a negative step in a slice", "t.arange(3)[::-1]", [2, 1, 0]),
    ("axis -1 of rank 0", "t.tensor(3).roll(1, -1)", 3),
    ("counts of `repeat_interleave`", "t.tensor([5, 6]).repeat_interleave(t.tensor([2.0, 1.0]))", [5, 5, 6]),
    ("counts of `repeat_interleave`", "t.tensor([5, 6]).repeat_interleave(t.tensor([False, True]))", [6]),
    ("a vector as `cdist`'s first", "t.cdist(t.zeros(2), t.tensor([[3.0, 4.0]]))", [[5]]),
    ("index of lower rank", "t.tensor([[1, 2], [3, 4]]).take_along_dim(t.tensor([1]), -1)", [[2], [4]]),
    ("a mask for its index", "t.zeros(2).index_fill(0, t.tensor([False, True]), 3)", [0, 3]),
    ("a value of higher rank", "t.zeros(2, 2).index_fill(0, t.tensor([1]), t.tensor([3.0, 4.0]))", [[0, 0], [3, 4]]),
    ("`hardtanh` with its bounds reversed", "F.hardtanh(t.tensor([0.0, 3.0]), 2, 1)", [1, 1]),
    ("a negative `minlength`", "t.tensor([1]).bincount(minlength=-1)", [0, 1]),
    ("`n` of `diff`", "t.tensor([5, 7]).diff(-1)", [5, 7]),
    ("any `dropout`", "nn.GRU(1, 1, dropout=1.5)(t.zeros(2, 1))[0].shape == (2, 1)", "True"),
    ("`mT` of rank 0", "t.tensor(3).mT", RAISES),
    ("into a tensor with no elements", "t.zeros(2, 0)[[5]]", RAISES),
]


def outcome(t, code):
    results = attempt(read, attempt(results_of, t, code, (real(2),)))
    if isinstance(results, Exception):
        assert t is torch or is_deliberate(results)
        return RAISES
    first = results["result 0"]
    return first if isinstance(first, str) else first[1].tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("words", "code", "expected"), DIFFERENCES, ids=[words for words, *_ in DIFFERENCES])
def test_difference(words, code, expected, every_mode):
    assert words in PAGE
    assert outcome(tarry, code) == expected != outcome(torch, code)
