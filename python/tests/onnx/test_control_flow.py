"""If, Loop and Scan beside onnxruntime, in the forms that exporters write and that ONNX's node tests lack."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import tarry
import tarry.onnx

MERGED_DECODER = """
g (bool[1] use_cache, float[n, 2] x, float[past, 2] cache) => (float[total, 2] present, float[m, 2] cross) {
    present, cross = If(use_cache) <
        then_branch = t () => (float[?, 2] a, float[0, 2] b) {
            a = Concat<axis = 0>(cache, x)
            b = Constant<value = float[0, 2] {}>()
        },
        else_branch = e () => (float[?, 2] c, float[?, 2] d) { c = Neg(x)  d = Exp(x) }>
}"""
BRANCH_ON_DATA = """
g (float[n] x) => (float[m] y) <float zero = {0}> {
    sum = ReduceSum<keepdims = 0>(x)
    positive = Greater(sum, zero)
    y = If(positive) <then_branch = t () => (float[?] a) { a = Concat<axis = 0>(x, x) },
                      else_branch = e () => (float[?] b) { b = Abs(x) }>
}"""
BRANCH_ON_A_SHAPE = """
g (float[n, 2] x) => (float[?] y) <int64[1] one = {1}, int64[1] flat = {-1}> {
    rows = Shape<end = 1>(x)
    single = Equal(rows, one)
    y = If(single) <then_branch = t () => (float[?] a) { a = Reshape(x, flat) },
                    else_branch = e () => (float[?] b) { b = ReduceSum<keepdims = 0>(x, one) }>
}"""
LOOP_THAT_BREAKS = """
g (int64 trips, bool go, float[2] x) => (float[2] last, float[steps, 2] all) <float limit = {100}> {
    last, all = Loop(trips, go, x) <body = b (int64 i, bool c, float[2] v) => (bool more, float[2] w, float[2] row) {
        f = Cast<to = 1>(i)
        twice = Add(v, v)
        w = Add(twice, f)
        top = ReduceMax<keepdims = 0>(w)
        more = Less(top, limit)
        row = Mul(w, x)
    }>
}"""
LOOP_OVER_A_DYNAMIC_AXIS = """
g (float[n, 2] x) => (float[2] last, float[n, 2] all) <float[2] start = {0, 1}, bool yes = {1}> {
    shape = Shape<end = 1>(x)
    trips = Squeeze(shape)
    last, all = Loop(trips, yes, start) <body = b (int64 i, bool c, float[2] v) => (bool more, float[2] w, float[2] y) {
        row = Gather(x, i)
        sum = Add(v, row)
        w = Tanh(sum)
        y = Identity(sum)
        more = Identity(c)
    }>
}"""
SCAN_ALONG_OTHER_AXES = """
g (float[2] h, float[2, n] x) => (float[2] last, float[2, n] all) {
    last, all = Scan(h, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                            scan_output_axes = [1], scan_output_directions = [0],
        body = b (float[2] v, float[2] row) => (float[2] w, float[2] y) { w = Sub(row, v)  y = Mul(w, row) }>
}"""


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


CASES = {
    "merged_decoder": (
        MERGED_DECODER,
        [(np.array([past > 0]), floats(n, 2), floats(past, 2)) for n, past in ((3, 0), (1, 3), (1, 4))],
    ),
    "branch_on_data": (BRANCH_ON_DATA, [(sign * abs(floats(n)),) for n, sign in ((3, 1), (3, -1), (5, 1))]),
    "branch_on_a_shape": (BRANCH_ON_A_SHAPE, [(floats(n, 2),) for n in (3, 1, 4)]),
    "loop_that_breaks": (
        LOOP_THAT_BREAKS,
        [(np.array(trips), np.array(go), abs(floats(2))) for trips, go in ((3, True), (50, True), (1, True))],
    ),
    "loop_over_a_dynamic_axis": (LOOP_OVER_A_DYNAMIC_AXIS, [(floats(n, 2),) for n in (4, 1, 30)]),
    "scan_along_other_axes": (SCAN_ALONG_OTHER_AXES, [(floats(2), floats(2, n)) for n in (4, 1, 30)]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_model_agrees(every_mode, name, tmp_path):
    text, calls = CASES[name]
    onnx.save(onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]>' + text), tmp_path / "model.onnx")
    ours, theirs = tarry.onnx.load(tmp_path / "model.onnx"), onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for inputs in calls:
        expected = theirs.run(None, {port.name: x for port, x in zip(theirs.get_inputs(), inputs, strict=True)})
        with tarry.no_grad():
            for got, wanted in zip(ours(*inputs), expected, strict=True):
                np.testing.assert_allclose(got.numpy(), wanted, 1e-5, 1e-6, strict=True)
