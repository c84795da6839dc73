"""Quantised, optimised, speech and detection models as people publish them, at several sizes from one load."""

import types

import numpy as np
import onnx
import onnx.reference
import onnx.utils
import onnx.version_converter
import onnxruntime
import pytest
import torch
import torchvision
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import fusion_options, optimizer

import tarry

MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = (1, 9), (3, 17), (2, 40), (1, 1)


def fetch(repository, name):
    try:
        return hf_hub_download(repository, name)
    except OSError as error:
        return pytest.skip(f"{repository} could not be downloaded: {error}")


def results_of(model, inputs):
    return [y.numpy() for y in model(**{name: tarry.from_numpy(x) for name, x in inputs.items()})]


def relative_error(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def check(path, samples, tolerance):
    model, session = tarry.onnx.load(path), onnxruntime.InferenceSession(path)
    for inputs in samples:
        errors = list(map(relative_error, results_of(model, inputs), session.run(None, inputs)))
        assert max(errors) <= tolerance


def sentences():
    """Each after the first of its batch ends in padding."""
    rng = np.random.default_rng(0)
    for batch, length in SENTENCES:
        mask = (np.arange(length) < length - 3 * np.arange(batch)[:, None]).astype(np.int64)
        ids = rng.integers(1000, 30000, (batch, length)) * mask
        yield {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def operators_of(path):
    return {node.op_type for node in onnx.load(path).graph.node}


def reference_for(model):
    """It is exact in integers, where ONNX Runtime may saturate, but lacks old opsets of the quantised operators."""
    return onnx.reference.ReferenceEvaluator(onnx.version_converter.convert_version(model, 21))


def test_minilm_in_int8():
    """A last bit decides how a value is rounded to 8 bits, and later layers spread that. So correct runtimes differ by
    a part of what quantisation costs, and the whole is held only to that."""
    path = fetch(MINILM, "onnx/model_quantized.onnx")
    model, reference = tarry.onnx.load(path), reference_for(onnx.load(path))
    unquantized = onnxruntime.InferenceSession(fetch(MINILM, "onnx/model.onnx"))
    for inputs in sentences():
        (got,), (expected,) = results_of(model, inputs), reference.run(None, inputs)
        error, cost = relative_error(got, expected), relative_error(expected, unquantized.run(None, inputs)[0])
        assert error < cost


def test_minilm_in_int8_is_exact_from_the_same_floats(tmp_path):
    """Every quantisation is fed what the reference evaluator had there, so every integer product must be the same."""
    whole = onnx.load(fetch(MINILM, "onnx/model_quantized.onnx"))
    nodes = [node for node in whole.graph.node if node.op_type in ("DynamicQuantizeLinear", "MatMulInteger")]
    fed = [node.input[0] for node in nodes if node.op_type == "DynamicQuantizeLinear"]
    products = [node.output[0] for node in nodes if node.op_type == "MatMulInteger"]
    declared = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["b", "n", None]) for name in fed]
    outputs = [onnx.ValueInfoProto(name=name) for name in products]
    graph = onnx.helper.make_graph(nodes, "products", declared, outputs, whole.graph.initializer)
    onnx.save(onnx.helper.make_model(graph, opset_imports=whole.opset_import), tmp_path / "products.onnx")
    model, reference = tarry.onnx.load(tmp_path / "products.onnx"), reference_for(whole)
    assert len(products) == 36
    for inputs in sentences():
        values = reference.run(None, inputs, intermediate=True)
        for name, got in zip(products, results_of(model, {name: values[name] for name in fed}), strict=True):
            np.testing.assert_array_equal(got, values[name], strict=True)


@pytest.mark.parametrize("attention", ["Attention", "MultiHeadAttention"])
def test_bert_from_the_transformer_optimiser(attention, tmp_path):
    options = fusion_options.FusionOptions("bert")
    options.use_multi_head_attention = attention == "MultiHeadAttention"
    optimised = optimizer.optimize_model(fetch(MINILM, "onnx/model.onnx"), "bert", 12, 384, options, opt_level=0)
    optimised.save_model_to_file(str(tmp_path / "bert.onnx"))
    assert operators_of(tmp_path / "bert.onnx") >= {attention, "SkipLayerNormalization", "BiasGelu"}
    check(tmp_path / "bert.onnx", sentences(), 1e-5)
    optimised.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    optimised.save_model_to_file(str(tmp_path / "f16.onnx"))
    check(tmp_path / "f16.onnx", sentences(), 1e-2)


def test_minilm_in_four_bits(tmp_path):
    quantizer = MatMulNBitsQuantizer(onnx.load(fetch(MINILM, "onnx/model.onnx")), block_size=32, accuracy_level=1)
    quantizer.process()
    onnx.save(quantizer.model.model, tmp_path / "q4.onnx")
    assert "MatMulNBits" in operators_of(tmp_path / "q4.onnx")
    check(tmp_path / "q4.onnx", sentences(), 1e-5)


def test_a_statically_quantised_convolutional_network(tmp_path):
    """Its last layer has 8 bits too, so a rounding that goes the other way is a whole step."""
    torch.manual_seed(0)
    network, images = torchvision.models.resnet18(num_classes=50).eval(), torch.randn(4, 1, 3, 64, 64)
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):  # the exporter merges equal ones, which the quantiser cannot follow
            torch.nn.init.normal_(parameter, std=0.1)
    axes = {"x": {0: "batch", 2: "height", 3: "width"}}
    torch.onnx.export(network, images[0], tmp_path / "f32.onnx", input_names=["x"], dynamic_axes=axes, dynamo=False)
    batches = ({"x": image.numpy()} for image in images)
    reader = types.SimpleNamespace(get_next=lambda: next(batches, None))
    how = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    quantization.quantize_static(
        tmp_path / "f32.onnx", tmp_path / "i8.onnx", reader, quantization.QuantFormat.QOperator, **how
    )
    assert operators_of(tmp_path / "i8.onnx") >= {"QLinearConv", "QLinearAdd", "QGemm"}
    model, session = tarry.onnx.load(tmp_path / "i8.onnx"), onnxruntime.InferenceSession(tmp_path / "i8.onnx")
    for shape in (1, 3, 64, 64), (2, 3, 48, 80):
        inputs = {"x": torch.randn(shape).numpy()}
        (got,), (expected,) = results_of(model, inputs), session.run(None, inputs)
        step = np.diff(np.unique(expected)).min()
        assert np.abs(got - expected).max() < 2.5 * step < np.ptp(expected) / 50


def test_faster_rcnn(tmp_path):
    """Its weights are random. The number of boxes that go through suppression and RoiAlign depends on the image."""
    torch.manual_seed(0)
    sizes = {"num_classes": 4, "min_size": 128, "max_size": 192, "rpn_post_nms_top_n_test": 20}
    network = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None, **sizes)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    network.backbone(torch.randn(2, 3, 128, 128))  # with these statistics the features do not fade away
    how = {"input_names": ["x"], "dynamic_axes": {"x": {1: "height", 2: "width"}}, "dynamo": False}
    torch.onnx.export(network.eval(), ([torch.rand(3, 120, 150)],), tmp_path / "detector.onnx", **how)
    images = [{"x": torch.rand(shape).numpy()} for shape in [(3, 120, 150), (3, 90, 70)]]
    check(tmp_path / "detector.onnx", images, 1e-4)


def test_piper_without_noise():
    rng = np.random.default_rng(0)
    samples = [
        {
            "input": rng.integers(3, 60, (len(lengths), max(lengths))),
            "input_lengths": np.array(lengths),
            "scales": np.array([0, slowness, 0], np.float32),
        }
        for lengths, slowness in [([12], 1), ([31], 1.2), ([3], 1), ([9, 14], 0.9)]
    ]
    check(fetch("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"), samples, 1e-3)


def test_kokoro_up_to_its_vocoder(tmp_path):
    """The vocoder takes the phase of frequencies that are all but silent, on which correct runtimes disagree."""
    whole = onnx.load(fetch("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    ends = ["/decoder/decoder/decode.3/Div_4_output_0", "/decoder/decoder/Unsqueeze_output_0"]  # features and pitch
    whole.graph.value_info.extend(onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in ends)
    onnx.save(onnx.utils.Extractor(whole).extract_model(["input_ids", "style", "speed"], ends), tmp_path / "part.onnx")
    rng = np.random.default_rng(0)
    samples = [
        {
            "input_ids": np.pad(rng.integers(43, 70, (1, length)), ((0, 0), (1, 1))),
            "style": rng.normal(0, 0.1, (1, 256)).astype(np.float32),
            "speed": np.array([speed], np.float32),
        }
        for length, speed in [(6, 1), (21, 1.3), (11, 0.9)]
    ]
    check(tmp_path / "part.onnx", samples, 1e-4)
