"""Every row of the tables, compiled with all of its inputs' axes dynamic, against the same row uncompiled.

Each axis has a name of its own. One compiled function takes a sample, and then the sample at other extents: larger
ones, which some trace must serve without being made for them, and 1 and 0. With TEST_LONG=1 every sample is resized,
and not only a row's first that succeeds.
"""

import dataclasses
import math
import os
import re
from pathlib import Path

import pytest
import test_elementwise
import test_functional
import test_movement
import test_reductions
import test_sampling
from harness import NARROW, ROWS, TOLERANCES, as_tuples, attempt, difference, read, results_on

import tarry
from tarry.errors import ArgumentError, OutOfRangeError, ShapeError

# Importing them lists their rows.
TABLES = test_elementwise, test_functional, test_movement, test_reductions, test_sampling
IS_LONG = os.environ.get("TEST_LONG") == "1"
# What no compiled function can do, whatever its shapes: give Python a tensor's values, make an extent of values that
# have no bound, or keep the gradient of what is no leaf.
UNCOMPILED = ("item", "tolist", "equal", "allclose", "gradcheck", "bincount", "one_hot", "repeat_interleave")
UNCOMPILED += ("retain_grad", "allow_unused")
# Ops that give as many tensors as an extent says, and so trace again for each.
SPECIALISE = ("unbind", "split", "tensor_split", "list")
CASES = [(code, as_tuples(samples)) for code, samples in ROWS if any(s.shape for t in as_tuples(samples) for s in t)]


def calls_one_of(names, code):
    return any(re.search(rf"\b{name}[(=]", code) for name in names)


def resized(sample, change):
    """Extents that were equal stay so, and values that were sorted."""

    def resize(spec):
        shape = tuple(map(change, spec.shape))
        count = math.prod(shape)
        values = tuple(spec.values[i * len(spec.values) // count] for i in range(count)) if spec.values else None
        return dataclasses.replace(spec, shape=shape, values=values)

    return tuple(map(resize, sample))


def with_extent(sample, old, new):
    return resized(sample, lambda extent: new if extent == old else extent)


def extents_of(sample):
    return sorted({extent for spec in sample for extent in spec.shape})


def steps(t, output):
    return (t.arange(output.numel()) % 7 / 8 + 0.5).reshape(output.shape)


class Row:
    """A row as a function of one sample's leaves."""

    def __init__(self, code, sample):
        self.code, self.sample, self.traces, self.faults = code, sample, [], []
        ranks = [len(spec.shape) + spec.strided for spec in sample]
        axes = {i: {axis: f"{'xyzuv'[i]}{axis}" for axis in range(rank)} for i, rank in enumerate(ranks)}
        self.dynamic = tarry.compile(self.body, dynamic=axes)

    def body(self, *leaves):
        self.traces.append(tarry.is_tracing())
        made = [(leaf, spec.view_of(leaf)) for leaf, spec in zip(leaves, self.sample, strict=True)]
        untouched = {f"gradient of {name}": tarry.zeros_like(x) for name, x in zip("xyzuv", leaves, strict=False)}
        return untouched | results_on(tarry, self.code, made, steps)

    def outcome(self, function, sample):
        leaves = [spec.make(tarry, position)[0] for position, spec in enumerate(sample)]
        return attempt(read, attempt(function, *leaves))

    def check(self, sample):
        """Whether the row succeeds on the sample, and whether an earlier trace served it."""
        want, before = self.outcome(self.body, sample), self.traces.count(True)
        got = self.outcome(self.dynamic, sample)
        is_reused = self.traces.count(True) == before
        if isinstance(got, Exception) and calls_one_of(UNCOMPILED, self.code) and disagreements(got, want, sample):
            want = self.outcome(tarry.compile(self.body), sample)
        # A bad value in an index is found as the plan runs, so a trace may meet another mistake before it.
        is_bad_index = isinstance(want, OutOfRangeError) and re.search(r"index (-?\d+ )?is out", str(want))
        if is_bad_index and sample != self.sample and isinstance(got, OutOfRangeError | ShapeError | ArgumentError):
            return False, is_reused
        # Into an empty dynamic axis any index is bad, which a trace finds at once, and so before another mistake.
        if isinstance(want, ShapeError) and isinstance(got, OutOfRangeError) and "for extent 0" in str(got):
            return False, is_reused
        if "cosine_similarity(x, y" in self.code and sample[1].shape == (1,) and sample[1].dtype in NARROW:
            del got["gradient of y"], want["gradient of y"]  # a cosine ignores scale, so this is all rounding
        if 0 in extents_of(sample) and re.search(r"\.(stride|is_contiguous|bincount)\(", self.code):
            return False, is_reused  # without elements, a layout means nothing, and fixed shapes bound the counts
        self.faults += [f"{self.code} on {sample}: {fault}" for fault in disagreements(got, want, sample)]
        return not isinstance(want, Exception), is_reused

    def reuses_a_trace(self):
        """With all the extents larger; or, if the row fixes some, with each of the others. None if it fixes all."""
        extents = [extent for extent in extents_of(self.sample) if extent > 1]
        if "conv" in self.code:  # each size of kernel has a trace of its own
            extents = [extent for extent in extents if extent not in self.sample[1].shape]
        if not extents:
            return None
        if (verdict := self.reuses_when_growing(extents)) is not None:
            return verdict
        verdicts = {self.reuses_when_growing([extent]) for extent in extents} - {None}
        return all(verdicts) if verdicts else None

    def reuses_when_growing(self, extents):
        """A step may cross a bound of the row's, such as that of a slice or an FFT's power of two, so it has four."""
        verdict = None
        for step in (12, 24, 36, 48) if max(len(spec.shape) for spec in self.sample) < 4 else (2, 4, 6, 8):
            succeeds, is_reused = self.check(resized(self.sample, lambda n, by=step: n + by * (n in extents)))
            if not succeeds or is_reused:
                return succeeds or verdict
            verdict = False
        return verdict

    def shrink(self):
        for extent in extents_of(self.sample):
            for small in {0, 1} - {extent}:
                self.check(with_extent(self.sample, extent, small))
        for position in range(len(self.sample)) if len(self.sample) > 1 else ():  # so that one input broadcasts
            alone = resized(self.sample, lambda extent: min(extent, 1))[position]
            self.check((*self.sample[:position], alone, *self.sample[position + 1 :]))


def disagreements(got, want, sample):
    if isinstance(got, Exception) or isinstance(want, Exception):
        is_same = type(got) is type(want) and str(got).startswith(str(want))
        return [] if is_same else [f"{summary(got)} is not {summary(want)}"]
    if got.keys() != want.keys():
        return [f"{list(got)} is not {list(want)}"]
    tolerance = max(TOLERANCES.get(spec.dtype, 0) for spec in sample)
    return [f"{label}: {text}" for label in want if (text := difference(got[label], want[label], tolerance))]


def summary(outcome):
    return repr(outcome) if isinstance(outcome, Exception) else "a result"


@pytest.fixture(params=["cpu", "llvm"] if IS_LONG else ["cpu"], ids=lambda backend: f"dynamic_{backend}")
def backend(request):
    if not tarry.is_available(request.param):
        pytest.skip(f"the {request.param} backend is not available")
    old = tarry.get_backend()
    tarry.set_backend(request.param)
    yield
    tarry.set_backend(old)


def examine(code, samples):
    """The faults, and the samples' verdicts on whether traces are reused."""
    faults, verdicts = [], []
    for sample in samples:
        row = Row(code, sample)
        succeeds, _ = row.check(sample)
        if IS_LONG or (succeeds and not verdicts):
            verdict = row.reuses_a_trace() if succeeds else None
            verdicts += [verdict] * (verdict is not None)
            row.shrink()
        faults += row.faults
    return faults, verdicts


@pytest.mark.parametrize(("code", "samples"), CASES, ids=[code for code, _ in CASES])
def test_row(code, samples, backend):
    faults, verdicts = examine(code, samples)
    assert not faults, "\n".join(faults)
    assert all(verdicts) or calls_one_of(SPECIALISE, code), f"{code}: each extent is traced anew"


def test_a_row_that_specialises_is_caught(backend):
    sample = test_movement.CUBES[0]
    assert examine("x * x.shape[1]", [(sample,)]) == ([], [True])
    assert examine("x * int(x.shape[1])", [(sample,)]) == ([], [False])
    assert examine("x * t.is_tracing()", [(sample,)])[0]


def test_the_manual_lists_the_exceptions():
    page = (Path(__file__).parents[3] / "docs" / "guide" / "python.md").read_text(encoding="utf-8")
    section = page.partition("### Sizes")[2].partition("\n### ")[0]
    assert [name for name in (*UNCOMPILED, *SPECIALISE) if not re.search(rf"`[\w.]*\b{name}\b", section)] == []
