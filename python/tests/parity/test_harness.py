"""The harness fails the rows that prove nothing."""

import numpy as np
import pytest
from harness import compare, difference, real

import tarry


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("x.sum(dimm=0)", "without meaning to"),
        ("x.sum(0) if x.ndim == 1 else x.sum(dimm=0)", "without meaning to"),
        ("x.sum(5)", "no sample succeeds"),
        ("x.sum(1)  # refused: out of range", "a sample succeeds"),
        ("x.sum(5)  # refused: other words", "the messages are"),
    ],
)
def test_a_vacuous_row_fails(code, complaint):
    with pytest.raises(AssertionError, match=complaint):
        compare(code, [real(2), real(2, 2)])


@pytest.mark.parametrize("code", ["x.flip(1)", "x.flip(5)  # refused: broken"])
def test_an_internal_error_is_no_refusal(code, monkeypatch):
    def flip(x, axis):
        if axis >= x.ndim:
            raise tarry.errors.from_status(tarry._C.ERROR_INTERNAL, "flip: broken")
        return tarry._C.flip(x, axis)

    monkeypatch.setattr(tarry.Tensor, "flip", flip)
    with pytest.raises(AssertionError, match="without meaning to"):
        compare(code, [real(2), real(2, 2)])


def test_small_narrow_floats_are_compared():
    expected = np.array([0.01, -0.002])
    assert difference(("bfloat16", expected * 1.01), ("bfloat16", expected), 0) is None
    assert difference(("bfloat16", expected * 0), ("bfloat16", expected), 0)
