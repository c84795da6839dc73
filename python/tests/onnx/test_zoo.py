"""Whole models against ONNX Runtime and PyTorch: running at several sizes from one load, training, and exporting."""

import ctypes
import re
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import zoo
from huggingface_hub import hf_hub_download

import tarry

EXPORTS = [(name, exporter) for name, entry in zoo.MODELS.items() for exporter in entry.exporters]
ATTENTIONS = {"bert": 2, "vit": 2, "t5": 6, "detr": 6, "whisper_encoder": 2, "whisper_decoder": 4}


def arrays(name, extents, seed=0):
    return {key: value.numpy() for key, value in zoo.make_inputs(name, extents, seed).items()}


def check_against_runtime(path, samples):
    model, session = tarry.onnx.load(path), onnxruntime.InferenceSession(path)
    for inputs in samples:
        found = model(**{name: tarry.tensor(value) for name, value in inputs.items()})
        for got, expected in zip(found, session.run(None, inputs), strict=True):
            assert got.shape == expected.shape
            np.testing.assert_allclose(got.cpu().numpy(), expected, rtol=0, atol=2e-5 * abs(expected).max(initial=0))
    return model


def fused_attentions(model):
    return len(re.findall(r"contract .* amax .* sum .* contract", model.inspect()))


@pytest.mark.parametrize(("name", "exporter"), EXPORTS)
def test_agrees_at_every_size(name, exporter, tmp_path):
    samples = [arrays(name, extents) for extents in zoo.MODELS[name].calls]
    model = check_against_runtime(zoo.export(name, exporter, tmp_path), samples)
    assert fused_attentions(model) >= ATTENTIONS.get(name, 0)


def test_a_merged_decoder_generates_with_its_cache(tmp_path):
    """As Optimum publishes it: one If, whose branches are the first step and the later ones."""
    branches = {}
    for side, name in [("else_branch", "whisper_first_step"), ("then_branch", "whisper_decoder")]:
        model = onnx.load(zoo.export(name, "torchscript", tmp_path))
        inputs = [*model.graph.input, onnx.helper.make_tensor_value_info("use_cache", onnx.TensorProto.BOOL, [1])]
        branches[side] = onnx.helper.make_graph(model.graph.node, name, [], model.graph.output, model.graph.initializer)
    outputs = [onnx.helper.make_tensor_value_info(f"out_{i}", onnx.TensorProto.FLOAT, None) for i in range(5)]
    choice = onnx.helper.make_node("If", ["use_cache"], [each.name for each in outputs], **branches)
    model.graph.CopyFrom(onnx.helper.make_graph([choice], "merged", inputs, outputs))
    onnx.save(model, tmp_path / "merged.onnx")

    merged, session = tarry.onnx.load(tmp_path / "merged.onnx"), onnxruntime.InferenceSession(tmp_path / "merged.onnx")
    given = arrays("whisper_decoder", {"batch": 1, "length": 3, "past": 0}) | {"use_cache": np.array([False])}
    for step in range(20):
        plans = tarry.stats()["plans_built"]
        logits, *cache = found = [each.numpy() for each in merged(**given)]
        # Once a trace has served six shapes, all of its size classes are compiled.
        assert step < 7 or tarry.stats()["plans_built"] == plans
        for got, expected in zip(found, session.run(None, given), strict=True):
            np.testing.assert_allclose(got, expected, rtol=0, atol=2e-5 * abs(expected).max(), strict=True)
        given |= dict(zip(zoo.PAST, cache, strict=True))
        given |= {"tokens": logits[:, -1:].argmax(-1), "use_cache": np.array([True])}


@pytest.fixture(scope="module")
def minilm():
    try:
        return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        return pytest.skip(f"MiniLM could not be downloaded: {error}")


def sentences(batch, length):
    inputs = arrays("bert", {"batch": batch, "length": length})
    return {"input_ids": 100 * inputs["tokens"], "attention_mask": inputs["mask"], "token_type_ids": 0 * inputs["mask"]}


def test_minilm(minilm):
    model = check_against_runtime(minilm, [sentences(*shape) for shape in [(1, 1), (1, 128), (2, 7), (3, 50)]])
    assert fused_attentions(model) == 6


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("name", "exporter", "training"),
    [("bert", "torchscript", False), ("bert", "dynamo", False), ("resnet", "torchscript", True)],
)
def test_fine_tuning_follows_pytorch(name, exporter, training, compiled, tmp_path):
    """For inference an exporter folds a batch norm into its convolution, which then has other weights to train."""
    model = tarry.onnx.load(zoo.export(name, exporter, tmp_path, training=training)).requires_grad_()
    twin = zoo.build(name).train(training)
    optimizer = tarry.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    twin_optimizer = torch.optim.SGD(twin.parameters(), lr=0.02, momentum=0.9)

    def step(inputs, labels):
        optimizer.zero_grad()
        loss = tarry.nn.functional.cross_entropy(model(*inputs)[0], labels)
        loss.backward()
        optimizer.step()
        return loss

    step = tarry.compile(step) if compiled else step
    losses = []
    for number in range(10):
        inputs = list(zoo.make_inputs(name, {"batch": 4, "length": 9, "height": 32, "width": 32}, number % 2).values())
        labels = torch.arange(4) % 3
        twin_optimizer.zero_grad()
        expected = torch.nn.functional.cross_entropy(twin(*inputs)[0], labels)
        expected.backward()
        twin_optimizer.step()
        losses.append(step([tarry.tensor(each.numpy()) for each in inputs], tarry.tensor(labels.numpy())).item())
        assert losses[-1] == pytest.approx(expected.item(), rel=1e-3)
    assert losses[-1] < 0.9 * losses[0]


def check_export(path, bounds, samples, folder):
    """The model has one output, whose extents are fixed or are those of its axes."""
    if tarry.get_backend() != "llvm":
        pytest.skip("an export gives the bits of the llvm backend")
    model = tarry.onnx.load(path, bound=bounds)
    model.export(folder / "model")
    link = ["cc", "-shared", "model.o", "-o", "model.so", "-nodefaultlibs", "-Wl,--no-undefined", "-lc", "-lm"]
    subprocess.run(link, cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "model.so"))
    library.model_workspace_bytes.restype = ctypes.c_size_t
    for inputs in samples:
        expected = model(**inputs)[0].numpy()
        found = np.full_like(expected, np.nan)
        named = (zip(info.dynamic, inputs[info.name].shape, strict=True) for info in model.inputs)
        extents = list(map(ctypes.c_int64, {axis: n for each in named for axis, n in each if axis}.values()))
        workspace = np.empty(library.model_workspace_bytes(*extents, 1), np.uint8)
        tensors = [each.ctypes for each in (*inputs.values(), found)]
        assert library.model_run(*tensors, *extents, workspace.ctypes, ctypes.c_size_t(workspace.size), None) == 0
        assert found.tobytes() == expected.tobytes()


def test_minilm_exported_gives_the_same_bits(minilm, tmp_path):
    samples = [sentences(*shape) for shape in [(2, 7), (1, 1), (1, 30), (4, 64)]]
    check_export(minilm, {"batch_size": 4, "sequence_length": 64}, samples, tmp_path)


def test_resnet_exported_gives_the_same_bits(tmp_path):
    samples = [arrays("resnet", extents) for extents in zoo.IMAGE_CALLS]
    bounds = {"batch": 4, "height": 128, "width": 128}
    check_export(zoo.export("resnet", "torchscript", tmp_path), bounds, samples, tmp_path)
