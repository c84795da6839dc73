"""Files that NumPy, safetensors and PyTorch write, read by Tarry, and the other way round.

CONVERT names the program built from convert.c.
"""

import json
import os
import pickle
import subprocess

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import safetensors.torch
import torch

TYPE_CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
SHAPES = [(), (0,), (3, 0, 2), (7,), (2, 3, 5)]


def run_convert(source, target):
    command = [os.environ["CONVERT"], source, target]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def convert(source, target):
    result = run_convert(source, target)
    assert result.returncode == 0, result.stderr
    return target


def refusal(source):
    result = run_convert(source, source.parent / "out.safetensors")
    assert result.returncode == 1
    assert source.name in result.stderr
    return result.stderr


def random_array(code, shape):
    """Any bits at all, so NaNs with payloads and subnormals too."""
    size = int(np.prod(shape)) * np.dtype(code).itemsize
    data = np.random.default_rng(size).integers(0, 2 if code == "b1" else 256, size, np.uint8)
    return np.frombuffer(data.tobytes(), code).reshape(shape)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize("code", TYPE_CODES)
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(("order", "endian"), [("C", "<"), ("F", "<"), ("C", ">"), ("F", ">")])
def test_npy_files_load(tmp_path, code, version, order, endian):
    array = random_array(code, (2, 3, 5))
    stored = array.byteswap().view(">" + code) if endian == ">" else array
    with open(tmp_path / "in.npy", "wb") as stream:
        np.lib.format.write_array(stream, np.asarray(stored, order=order), version)
    out = convert(tmp_path / "in.npy", tmp_path / "out.safetensors")
    assert_same(safetensors.numpy.load_file(out)["array"], array)


@pytest.mark.parametrize("code", TYPE_CODES)
@pytest.mark.parametrize("shape", SHAPES)
def test_npy_files_are_written_as_numpy_writes_them(tmp_path, code, shape):
    array = random_array(code, shape)
    safetensors.numpy.save_file({"array": array}, tmp_path / "in.safetensors")
    np.save(tmp_path / "numpy.npy", array)
    expected = (tmp_path / "numpy.npy").read_bytes()
    assert convert(tmp_path / "in.safetensors", tmp_path / "out.npy").read_bytes() == expected
    assert convert(tmp_path / "numpy.npy", tmp_path / "out.npy").read_bytes() == expected


def assorted_tensors():
    tensors = {
        f'{code} {shape} é"': torch.from_numpy(random_array(code, shape).copy())
        for code in TYPE_CODES
        for shape in SHAPES
    }
    return tensors | {"bf16": torch.linspace(-3, 3, 5).bfloat16()}


def assert_same_tensors(actual, expected):
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (tensor.dtype, tensor.shape)
        assert safetensors.torch.save({"": actual[name]}) == safetensors.torch.save({"": tensor})


@pytest.mark.parametrize("metadata", [None, {}, {"format": "pt", "note": "naïve\n\U0001f600"}])
def test_safetensors_files_load_and_save_over_themselves(tmp_path, metadata):
    path, tensors = tmp_path / "model.safetensors", assorted_tensors()
    safetensors.torch.save_file(tensors, path, metadata)
    assert_same_tensors(safetensors.torch.load_file(convert(path, path)), tensors)
    with safetensors.safe_open(path, "pt") as file:
        assert file.metadata() == (metadata or None)


@pytest.mark.parametrize("padding", range(8))
def test_unaligned_safetensors_files_load(tmp_path, padding):
    tensors = assorted_tensors()
    data = safetensors.torch.save(tensors)
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.dumps(json.loads(data[8:start]) | {"__metadata__": None}).encode() + b" " * padding
    (tmp_path / "in.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data[start:])
    out = convert(tmp_path / "in.safetensors", tmp_path / "out.safetensors")
    assert_same_tensors(safetensors.torch.load_file(out), tensors)


@pytest.mark.parametrize("zipped", [True, False])
def test_what_torch_saves_is_refused_as_a_pickle(tmp_path, zipped):
    torch.save({"w": torch.ones(2)}, tmp_path / "model.bin", _use_new_zipfile_serialization=zipped)
    assert "pickle" in refusal(tmp_path / "model.bin").split("model.bin")[1]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("name", ["model.npy", "model.safetensors"])
def test_python_pickles_are_refused(tmp_path, protocol, name):
    (tmp_path / name).write_bytes(pickle.dumps({"w": np.ones(2)}, protocol))
    assert "a Python pickle" in refusal(tmp_path / name)


@pytest.mark.parametrize("dtype", ["c8", "U3", "S2", "M8[s]", "g", "O", [("a", "f4"), ("é", "i2")]])
def test_numpy_dtypes_that_tarry_lacks_are_refused(tmp_path, dtype):
    np.save(tmp_path / "in.npy", np.zeros(2, dtype))
    assert "is unsupported" in refusal(tmp_path / "in.npy")


def test_fp8_is_refused_by_name(tmp_path):
    safetensors.torch.save_file({"w": torch.ones(2).to(torch.float8_e4m3fn)}, tmp_path / "in.safetensors")
    assert "'F8_E4M3' is unsupported" in refusal(tmp_path / "in.safetensors")


def test_safetensors_reads_the_weights_and_the_graph_of_a_saved_function():
    path = os.path.join(os.environ["TEST_SOURCE_DIR"], "data", "function-v1.safetensors")
    with safetensors.safe_open(path, "numpy") as file:
        assert file.get_tensor("scale").tolist() == [0.125, 0.25, 2]
        graph = json.loads(file.metadata()["tarry.graph"])
        assert sorted(tensor["name"] for tensor in graph["tensors"]) == sorted(file.keys())
