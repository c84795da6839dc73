"""Runs one expression on PyTorch and on Tarry, and compares values, dtypes, shapes, gradients and whether it raises.

An expression sees the library as `t`, its functional module as `F`, and its inputs as `x`, `y`, `z`, `u` and `v`. All
the samples of an expression are computed in one schedule, and PyTorch's results serve every backend.

A row passes only if at least one of its samples succeeds on both sides. A row about bad input says so instead, with
words of Tarry's message: `x.view(-1, -1)  # refused: only one -1`. Both sides must then refuse every sample.
"""

import dis
import functools
import math
import warnings
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

import tarry

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "float64": 1e-11}
NARROW = ("float16", "bfloat16")
ROWS = []  # (expression, samples), of all the tables that have been imported
REFUSED = "  # refused: "
REFUSALS = (RuntimeError, ValueError, TypeError, IndexError, AssertionError, OverflowError)


@dataclass(frozen=True)
class Input:
    shape: tuple
    dtype: str = "float32"
    values: tuple | None = None  # or else random ones, from low to high
    low: float = -2
    high: float = 2
    strided: bool = False
    grad: bool = True

    def __repr__(self):
        return f"{self.dtype}{list(self.shape)}{' strided' * self.strided}{f' {self.values}' if self.values else ''}"

    def make(self, t, position):
        """The leaf, and the input, which is the leaf or a view of it."""
        shape = (*self.shape[::-1], 2) if self.strided else self.shape
        rng = np.random.default_rng(zlib.crc32(f"{self}{position}".encode()))
        if self.values is not None:
            array = np.array(self.values).reshape(shape)
        elif "float" in self.dtype:
            array = rng.uniform(self.low, self.high, shape)
        else:
            array = rng.integers(0, 2, shape) if self.dtype == "bool" else rng.integers(self.low, self.high, shape)
        if self.dtype != "float64" and "float" in self.dtype:
            array = np.asarray(array, np.float32)
        leaf = t.tensor(array).to(getattr(t, self.dtype)).requires_grad_(self.grad and "float" in self.dtype)
        return leaf, self.view_of(leaf)

    def view_of(self, leaf):
        return leaf[..., 1].permute(*reversed(range(len(self.shape)))) if self.strided else leaf


def real(*shape, **options):
    return Input(shape, **options)


def whole(*shape, dtype="int64", low=-9, high=10, **options):
    return Input(shape, dtype, low=low, high=high, **options)


def mask(*shape):
    return Input(shape, "bool")


def given(values, dtype="float32", **options):
    array = np.array(values)
    return Input(array.shape, dtype, tuple(array.flatten().tolist()), **options)


def results_of(t, code, sample, compiler=compile, more_names=()):
    """The labelled results and first gradients, which on Tarry are still pending."""
    made = [spec.make(t, position) for position, spec in enumerate(sample)]
    return results_on(t, code, made, ramp, compiler, more_names)


def ramp(t, output):
    return t.tensor(np.linspace(0.5, 1.5, output.numel(), dtype=np.float32).reshape(output.shape))


def results_on(t, code, made, weights, compiler=compile, more_names=()):
    """The same, given the leaves with their inputs, and what makes the gradient that arrives at an output."""
    names = {"t": t, "F": t.nn.functional, "nn": t.nn, "inf": math.inf, "nan": math.nan, **dict(more_names)}
    names |= dict(zip("xyzuv", (value for _, value in made), strict=False))
    *statements, last = code.partition(REFUSED)[0].split("; ")
    exec(compiler("\n".join(statements), "<row>", "exec"), names)
    returned = eval(compiler(last, "<row>", "eval"), names)
    outputs = list(returned) if isinstance(returned, tuple | list) else [returned]
    found = {f"result {number}": output for number, output in enumerate(outputs)}
    differentiable = [o for o in outputs if isinstance(o, t.Tensor) and o.requires_grad]
    if differentiable:
        sum((o * weights(t, o).to(o.dtype)).sum() for o in differentiable).backward()
        for name, (leaf, _) in zip("xyzuv", made, strict=False):
            if leaf.requires_grad:
                found[f"gradient of {name}"] = t.zeros_like(leaf) if leaf.grad is None else leaf.grad
    return found


def described(value):
    if not isinstance(value, torch.Tensor | tarry.Tensor):
        return str(value).replace("torch.", "").replace("tarry.", "")
    dtype = str(value.dtype).split(".")[1]
    return dtype, np.array(value.tolist(), np.float64 if "float" in dtype else dtype).reshape(tuple(value.shape))


def is_deliberate(exception):
    """Whether Tarry meant to refuse, as opposed to an internal error or an accident such as a misspelt keyword."""
    if isinstance(exception, tarry.Error):
        return not isinstance(exception, tarry.errors.InternalError)
    last = exception.__traceback__
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    in_package = Path(tarry.__file__).parent in Path(code.co_filename).parents
    return in_package and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except REFUSALS as refusal:
        return refusal


def read(results):
    return results if isinstance(results, Exception) else {label: described(v) for label, v in results.items()}


@functools.cache
def expected_of(code, sample):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return read(attempt(results_of, torch, code, sample))


def difference(got, want, tolerance):
    if isinstance(got, str) or isinstance(want, str):
        return None if isinstance(got, str) and got == want else f"{got} is not {want}"
    (dtype, values), (expected_dtype, expected) = got, want
    if (dtype, values.shape) != (expected_dtype, expected.shape):
        return f"{dtype}{list(values.shape)} is not {expected_dtype}{list(expected.shape)}"
    if "float" in dtype:
        # Sums cancel, so their error goes with the size of their terms, which are near 1. For narrow floats that floor
        # would hide small results altogether, so it shrinks with the largest of them.
        tolerance = max(tolerance, TOLERANCES[dtype])
        is_narrow = tolerance >= min(TOLERANCES[name] for name in NARROW)
        scale = min(np.abs(expected[np.isfinite(expected)]).max(initial=0), 1) if is_narrow else 1
        same = np.isclose(values, expected, tolerance, tolerance * scale, equal_nan=True)
    else:
        same = values == expected
    if same.all():
        return None
    places = np.flatnonzero(~same)[:6]
    return f"at {places}, {values.flatten()[places]} is not {expected.flatten()[places]}"


def is_named(exception, words):
    """Whether a row expects this very refusal, which may then come from Python or NumPy."""
    return bool(words) and words in str(exception) and not isinstance(exception, tarry.errors.InternalError)


def differences(got, want, sample, named_words=None):
    if isinstance(got, Exception) and not is_deliberate(got) and not is_named(got, named_words):
        return [f"Tarry fails without meaning to: {got!r}"]
    if isinstance(got, Exception) or isinstance(want, Exception):
        if not isinstance(want, Exception):
            return [f"only Tarry raises: {got!r}"]
        return [] if isinstance(got, Exception) else [f"only PyTorch raises: {want!r}"]
    if got.keys() != want.keys():
        return [f"{list(got)} is not {list(want)}"]
    tolerance = max((TOLERANCES.get(spec.dtype, 0) for spec in sample), default=0)
    found = {label: difference(got[label], want[label], tolerance) for label in want}
    return [f"{label}: {text}" for label, text in found.items() if text]


def as_tuples(samples):
    return [sample if isinstance(sample, tuple) else (sample,) for sample in samples]


def compare(code, samples):
    samples, words = as_tuples(samples), code.partition(REFUSED)[2]
    pending = [attempt(results_of, tarry, code, sample) for sample in samples]
    values = [value for results in pending if isinstance(results, dict) for value in results.values()]
    # An index out of range fails the whole schedule, and then only its own sample as each is read.
    together = attempt(tarry.eval, [value for value in values if isinstance(value, tarry.Tensor)])
    assert not isinstance(together, tarry.errors.InternalError), f"{code}: {together!r}"
    outcomes = [attempt(read, results) for results in pending]
    faults = [
        f"{code} on {sample}: {fault}"
        for sample, outcome in zip(samples, outcomes, strict=True)
        for fault in differences(outcome, expected_of(code, sample), sample, words)
    ]
    assert not faults, "\n".join(faults)
    refusals = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    if words:
        assert len(refusals) == len(samples), f"{code}: a sample succeeds"
        assert any(is_named(refusal, words) for refusal in refusals), f"{code}: the messages are {refusals}"
    else:
        assert len(refusals) < len(samples), f"{code}: no sample succeeds: {refusals}"


def table(*rows):
    """Parameters for a test, from rows of expressions, one a line, and the samples that each runs on."""
    cases = [(line.strip(), samples) for lines, samples in rows for line in lines.strip().splitlines()]
    ROWS.extend(cases)
    return pytest.mark.parametrize(("code", "samples"), cases, ids=[code for code, _ in cases])
