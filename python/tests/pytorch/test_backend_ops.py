"""PyTorch's op database through torch.compile with no fallback, in f32, with gradients.

TEST_SAMPLES bounds the samples of each op, which are spread over its list. TEST_OPS picks ops by a regular expression.
With TEST_DYNAMIC=1, every size is dynamic.
"""

import collections
import contextlib
import os
import re
import types
import warnings

import op_database
import torch
from torch.utils import _pytree

LEFT_OUT = re.compile(r"(linalg|fft|special|sparse)\.|to_sparse|jiterator")
RANDOM = re.compile(
    r"bernoulli|cauchy|exponential|geometric|log_normal|multinomial|normal|rand\w*|uniform|(pca|svd)_lowrank"
    r"|nn\.functional\.(\w*dropout\w*|rrelu|fractional_max_pool\dd)"
)
# Their values are whatever the memory held.
UNINITIALISED = re.compile(r"(new_)?empty\w*|resize\w*")
DYNAMIC = bool(os.environ.get("TEST_DYNAMIC"))
AGREES, LACKS, UNTRACEABLE, WRONG = "agrees", "falls back", "is not traced", "is wrong"


def is_counted(name, op):
    is_random = RANDOM.fullmatch(op.name)
    return op_database.supports(op, torch.float32) and not LEFT_OUT.match(name) and not is_random


def results_of(function, sample):
    """The outputs, the gradients of a fixed mixture of them, and the inputs afterwards."""
    arguments, keywords = sample
    inputs = op_database.tensors_in(sample)
    outputs = _pytree.tree_leaves(function(*arguments, **keywords))
    leaves = [x for x in inputs if x.requires_grad]
    roots = [y for y in op_database.tensors_in(outputs) if y.requires_grad and not y.is_complex()]
    seeds = [torch.arange(y.numel()).cos().view(y.shape).to(y.dtype) for y in roots]
    found = (
        torch.autograd.grad(roots, leaves, seeds, allow_unused=True, materialize_grads=True) if roots and leaves else ()
    )
    return outputs, found, inputs


def mismatch(x, y):
    """What is wrong with x, which should be y; or None."""
    if not isinstance(y, torch.Tensor):
        return None if x == y or (x != x and y != y) else f"{x}, not {y}"
    tolerance = {}
    if y.is_floating_point():
        # A sum's error follows its terms, which may be much larger than the one element that they cancel in.
        sizes = y.detach().double().nan_to_num(0, 0, 0).abs()
        scale = sizes.max().clamp(1, 1e3).item() if y.numel() else 1
        unit = {8: 1e-10, 4: 1e-5, 2: 1e-2}[y.element_size()]
        tolerance = {"rtol": min(10 * unit, 2e-2), "atol": unit * scale}
    try:
        torch.testing.assert_close(x, y, equal_nan=True, **tolerance)
    except AssertionError as error:
        return " ".join(str(error).split())
    return None


def in_double(nest):
    def widen(x):
        return x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x

    return _pytree.tree_map_only(torch.Tensor, widen, nest, is_leaf=is_size)


def is_size(value):
    return isinstance(value, torch.Size)


def difference(name, ours, theirs, exact=None):
    """Where PyTorch's own rounding is beyond the tolerance, it is enough to agree with what exact() gives in f64."""
    if UNINITIALISED.fullmatch(name):
        ours, theirs = _pytree.tree_map_only(torch.Tensor, torch.zeros_like, (ours, theirs))
    for kind, (what, a, b) in enumerate(zip(("output", "gradient", "input"), ours, theirs, strict=False)):
        for i, (x, y) in enumerate(zip(a, b, strict=True)):
            fault = mismatch(x, y)
            if fault and exact and torch.is_tensor(y) and y.is_floating_point():
                with contextlib.suppress(RuntimeError):
                    fault = mismatch(x, exact()[kind][i].to(y.dtype)) and fault
            if fault:
                return f"{what} {i}: {fault}"
    return None


def compiled(op, backend, **options):
    torch._dynamo.reset()
    return torch.compile(lambda *a, **k: op(*a, **k), backend=backend, fullgraph=True, dynamic=DYNAMIC, options=options)


def judge(op, fresh_sample):
    try:
        expected = results_of(op.op, fresh_sample())
    except Exception as error:
        return UNTRACEABLE, f"PyTorch itself fails: {error}"
    try:
        ours = results_of(compiled(op.op, "tarry", fallback=False), fresh_sample())
        fault = difference(op.name, ours, expected, lambda: results_of(op.op, in_double(fresh_sample())))
    except Exception as error:
        if lacking := re.search(r"Tarry lacks these ops.*?: (.*)", str(error)):
            return LACKS, lacking[1]
        fault = f"{type(error).__name__}: {str(error).strip()[:300]}"
    if fault is None:
        return AGREES, ""
    # Dynamo and AOTAutograd have faults of their own, which show with PyTorch's kernels too.
    try:
        is_ours = difference(op.name, results_of(compiled(op.op, "aot_eager"), fresh_sample()), expected) is None
    except Exception:
        is_ours = False
    return WRONG if is_ours else UNTRACEABLE, fault


def copy_of(sample):
    """With the same strides, in a copy of the same storage."""

    def copy(x):
        if x.layout != torch.strided:
            return x
        made = x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
        return made.requires_grad_(x.requires_grad)

    arguments, keywords = sample
    return _pytree.tree_map_only(torch.Tensor, copy, (arguments, keywords), is_leaf=is_size)


def spread(samples, most):
    count = min(most, len(samples))
    return [samples[(2 * i + 1) * len(samples) // (2 * count)] for i in range(count)]


def has_dropout(op, arguments, keywords):
    return arguments[10] if op.name == "nn.functional.multi_head_attention_forward" else keywords.get("dropout_p")


def verdict_on(op, judge, most):
    """The worst of its samples' verdicts. One that Dynamo cannot trace does not count against the others."""
    samples = [each for each in op_database.samples_of(op) if not has_dropout(op, *each)]
    if op.name == "nn.functional.scaled_dot_product_attention":  # the database's wrapper sets a seed, and is not traced
        op = types.SimpleNamespace(name=op.name, op=torch.nn.functional.scaled_dot_product_attention)
    found = {}
    for sample in spread(samples, most):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            verdict, detail = judge(op, lambda sample=sample: copy_of(sample))
        found.setdefault(verdict, f"{op_database.summary(sample)}: {detail}")
        if verdict in (WRONG, LACKS):
            break
    verdict = next((each for each in (WRONG, LACKS, AGREES) if each in found), UNTRACEABLE)
    return verdict, found.get(verdict, "")


def check_database(judge, samples):
    chosen, most = re.compile(os.environ.get("TEST_OPS", ".*")), int(os.environ.get("TEST_SAMPLES", samples))
    verdicts = collections.defaultdict(list)
    for name, op in op_database.OPS.items():
        if is_counted(name, op) and chosen.fullmatch(name):
            verdict, detail = verdict_on(op, judge, most)
            verdicts[verdict].append(name)
            if verdict != AGREES:
                print(f"{name} {verdict}: {detail}"[:400], flush=True)
    print({verdict: len(names) for verdict, names in verdicts.items()})
    assert verdicts[WRONG] == []
    assert len(verdicts[AGREES]) >= 9 * len(verdicts[LACKS]) and verdicts[AGREES]


def test_nine_in_ten_agree_and_none_is_wrong():
    check_database(judge, 6)
