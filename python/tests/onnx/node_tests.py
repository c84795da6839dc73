"""Runs ONNX's own node tests. The arguments are a regular expression that selects them by name, and one of FORMS."""

import copy
import re
import sys
import warnings
from collections import defaultdict

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import tarry

RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}


def draws_random_numbers(case):
    """Then the expected values are those of NumPy's generator, which no other runtime has."""
    drops = case.name.startswith("test_training_dropout") and "zero_ratio" not in case.name
    return drops or any(node.op_type in RANDOM for node in case.model.graph.node)


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def expected_of(case, inputs, outputs):
    """Two cases expect NumPy's f32 noise, 1.9e-7, where the result is 0. They get the same formula in f64."""
    if case.name in ("test_dft_inverse", "test_dft_inverse_opset19"):
        exact = np.fft.ifft(inputs[0].astype(np.float64).view(np.complex128), axis=1)
        return [np.ascontiguousarray(exact).view(np.float64).astype(np.float32)]
    return [np.asarray(as_array(each)) for each in outputs]


def with_constants(model, inputs):
    """Every input is an initializer, so that the operators fold where they can."""
    for port, value in zip(model.graph.input, inputs, strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), port.name))
    return []


def with_dynamic_axes(model, inputs):
    """Each axis is dynamic, with a name of its own, but for those of vectors, which may be lists of settings."""
    for port, value in zip(model.graph.input, inputs, strict=True):
        for axis in port.type.tensor_type.shape.dim if np.ndim(value) > 1 else ():
            axis.Clear()
    return inputs


FORMS = {"plain": lambda _, inputs: inputs, "constant": with_constants, "dynamic": with_dynamic_axes}


def outcome_of(case, form):
    """Whether it passed, was refused at loading, failed in a call or gave a wrong answer; and the message."""
    try:
        tarry.onnx.Backend.prepare(case.model)
    except tarry.Error as error:
        return "refused", str(error).partition("model.onnx: ")[2]
    for inputs, expected in case.data_sets:
        model = copy.deepcopy(case.model)
        try:
            given = [as_array(each) for each in inputs]
            given = given if any(each is None for each in given) else FORMS[form](model, given)
            outputs = tarry.onnx.Backend.run_model(model, given)
        except NotImplementedError as error:
            return "refused", str(error)
        except tarry.Error as error:
            return "failed", str(error)
        try:
            Runner.assert_similar_outputs(expected_of(case, inputs, expected), list(outputs), case.rtol, case.atol)
        except AssertionError as error:
            return "wrong", " ".join(str(error).split())
    return "passed", ""


def run(pattern="", form="plain"):
    """For each outcome, the names of its tests and their messages."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # making the cases overflows on purpose
        cases = load_model_tests(kind="node")
    outcomes = defaultdict(dict)
    for case in cases:
        if re.search(pattern, case.name) and not draws_random_numbers(case):
            outcome, message = outcome_of(case, form)
            outcomes[outcome][case.name] = message
    return outcomes


if __name__ == "__main__":
    outcomes = run(*sys.argv[1:])
    for outcome in ("refused", "failed", "wrong"):
        for name, message in outcomes[outcome].items():
            print(f"{outcome} {name}: {message[:300]}")
    print(", ".join(f"{len(names)} {outcome}" for outcome, names in outcomes.items()))
    sys.exit(bool(outcomes["failed"] or outcomes["wrong"]))
