"""Comparisons for tests, as in torch.testing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ._creation import as_tensor
from ._dtype import DType

__all__ = ["assert_close"]

# (rtol, atol); the other dtypes must be equal
TOLERANCES = {
    DType.float16: (1e-3, 1e-5),
    DType.bfloat16: (1.6e-2, 1e-5),
    DType.float32: (1.3e-6, 1e-5),
    DType.float64: (1e-7, 1e-7),
}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = True,
) -> None:
    """Raises an AssertionError unless two tensors, arrays or numbers, or lists or dicts of them, are close."""
    if isinstance(expected, Mapping | list | tuple):
        keys = [list(each) if isinstance(each, Mapping) else range(len(each)) for each in (actual, expected)]
        if set(keys[0]) != set(keys[1]):
            raise AssertionError(f"the keys are {keys[0]}, not {keys[1]}")
        for key in keys[1]:
            assert_close(actual[key], expected[key], rtol=rtol, atol=atol, equal_nan=equal_nan, check_dtype=check_dtype)
        return
    got, want = as_tensor(actual).detach(), as_tensor(expected).detach()
    if got.shape != want.shape or (check_dtype and got.dtype != want.dtype):
        raise AssertionError(f"{got.dtype} of shape {tuple(got.shape)} is not {want.dtype} of {tuple(want.shape)}")
    usual = TOLERANCES.get(got.dtype, (0.0, 0.0))
    wrong = ~got.isclose(want, usual[0] if rtol is None else rtol, usual[1] if atol is None else atol, equal_nan)
    if wrong.any():
        first = tuple(wrong.nonzero()[0].tolist())
        raise AssertionError(
            f"{int(wrong.sum())} of {wrong.numel()} elements are not close; "
            f"at {first}, {got[first].item()} is not {want[first].item()}"
        )
