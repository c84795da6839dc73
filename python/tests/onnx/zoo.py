"""Well-known architectures, small and with random weights, as PyTorch's two exporters write them."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import timm
import torch
import transformers as hf

EXPORTERS = ("torchscript", "dynamo")


class Entry(NamedTuple):
    make: Callable[[], torch.nn.Module]
    # Each input's dtype and extents, of which a name is a dynamic axis.
    inputs: dict[str, tuple]
    # The extents of those axes in the calls that are tested. The model is exported on the first.
    calls: list[dict[str, int]]
    exporters: tuple[str, ...] = EXPORTERS


class Positional(torch.nn.Module):
    """A Hugging Face model whose inputs go by position, and whose outputs are the named tensors."""

    def __init__(self, model, inputs, outputs):
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *values):
        result = self.model(**dict(zip(self.inputs, values, strict=True)))
        return tuple(result[name] for name in self.outputs)


class WhisperStep(torch.nn.Module):
    """The decoder, which takes and gives the keys and values of each layer's self-attention."""

    def __init__(self):
        super().__init__()
        self.model = hf.WhisperForConditionalGeneration(whisper_config())

    def forward(self, tokens, audio, *past):
        own = hf.DynamicCache()
        for layer in range(len(past) // 2):
            own.update(past[2 * layer], past[2 * layer + 1], layer)
        cache = hf.EncoderDecoderCache(own, hf.DynamicCache())
        result = self.model(encoder_outputs=(audio,), decoder_input_ids=tokens, past_key_values=cache, use_cache=True)
        return result.logits, *(each for layer in own.layers for each in (layer.keys, layer.values))


SEQ2SEQ = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 2, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
SEQ2SEQ |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
ENCODER |= {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
VOCABULARY = 100


def whisper_config():
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
    return hf.WhisperConfig(vocab_size=VOCABULARY, num_mel_bins=8, max_source_positions=20, **SEQ2SEQ, **tokens)


def resnet_config(**more):
    return hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 2], **more)


def resnet():
    return Positional(hf.ResNetForImageClassification(resnet_config(num_labels=5)), ["pixel_values"], ["logits"])


def mobilenet():
    return timm.create_model("mobilenetv3_small_050", num_classes=5)


def efficientnet():
    return timm.create_model("test_efficientnet", num_classes=5)


def efficientnet_same():
    """With TensorFlow's padding, which the model works out from each input's size."""
    return timm.create_model("test_efficientnet", num_classes=5, pad_type="same")


def convnext():
    config = hf.ConvNextConfig(num_stages=2, hidden_sizes=[16, 32], depths=[1, 1], layer_scale_init_value=0.5)
    return Positional(hf.ConvNextForImageClassification(config), ["pixel_values"], ["logits"])


def vit():
    model = hf.ViTForImageClassification(hf.ViTConfig(image_size=32, patch_size=8, **ENCODER))
    return Positional(model, ["pixel_values"], ["logits"])


def bert():
    model = hf.BertForSequenceClassification(hf.BertConfig(vocab_size=VOCABULARY, num_labels=5, **ENCODER))
    return Positional(model, ["input_ids", "attention_mask"], ["logits"])


def t5():
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2}
    config = hf.T5Config(vocab_size=VOCABULARY, feed_forward_proj="gated-gelu", use_cache=False, **sizes)
    config._attn_implementation = "eager"  # the newer exporter fails on the other
    inputs = ["input_ids", "attention_mask", "decoder_input_ids"]
    return Positional(hf.T5ForConditionalGeneration(config), inputs, ["logits"])


def detr():
    config = hf.DetrConfig(backbone_config=resnet_config(out_features=["stage2"]), num_queries=6, **SEQ2SEQ)
    return Positional(hf.DetrForObjectDetection(config), ["pixel_values", "pixel_mask"], ["logits", "pred_boxes"])


def whisper_encoder():
    return Positional(hf.WhisperModel(whisper_config()).encoder, ["input_features"], ["last_hidden_state"])


def calls(names, *extents):
    return [dict(zip(names.split(), each, strict=True)) for each in extents]


IMAGE = {"image": (torch.float32, "batch", 3, "height", "width")}
IMAGE_CALLS = calls("batch height width", (2, 72, 88), (1, 64, 64), (3, 97, 75))
TEXT = {"tokens": (torch.int64, "batch", "length"), "mask": (torch.int64, "batch", "length")}
STEP = {"tokens": (torch.int64, "batch", "length"), "audio": (torch.float32, "batch", 20, 32)}
PAST = {f"past_{i}": (torch.float32, "batch", 2, "past", 16) for i in range(4)}

MODELS = {
    "resnet": Entry(resnet, IMAGE, IMAGE_CALLS),
    "mobilenet": Entry(mobilenet, IMAGE, IMAGE_CALLS),
    "efficientnet": Entry(efficientnet, IMAGE, IMAGE_CALLS),
    # The newer exporter takes many minutes over this one's formulas.
    "efficientnet_same": Entry(efficientnet_same, IMAGE, IMAGE_CALLS, ("torchscript",)),
    "convnext": Entry(convnext, IMAGE, IMAGE_CALLS),
    "vit": Entry(vit, {"image": (torch.float32, "batch", 3, 32, 32)}, calls("batch", (2,), (1,), (5,))),
    "bert": Entry(bert, TEXT, calls("batch length", (2, 7), (1, 1), (3, 40))),
    "t5": Entry(
        t5,
        TEXT | {"answer": (torch.int64, "batch", "steps")},
        calls("batch length steps", (2, 7, 4), (1, 3, 1), (3, 40, 9)),
    ),
    "detr": Entry(detr, IMAGE | {"mask": (torch.int64, "batch", "height", "width")}, IMAGE_CALLS),
    "whisper_encoder": Entry(whisper_encoder, {"mel": (torch.float32, "batch", 8, 40)}, calls("batch", (2,), (1,))),
    "whisper_first_step": Entry(WhisperStep, STEP, calls("batch length", (2, 3), (1, 4)), ("torchscript",)),
    "whisper_decoder": Entry(
        WhisperStep,
        STEP | PAST,
        calls("batch length past", (2, 3, 5), (1, 4, 0), (1, 1, 4), (1, 1, 5), (3, 1, 30)),
    ),
}


def build(name):
    """In evaluation mode. No two weights are equal, since an exporter would merge those."""
    torch.manual_seed(0)
    model = MODELS[name].make().eval()
    with torch.no_grad():
        for key, value in model.state_dict().items():
            if value.is_floating_point():
                value += 0.1 * (torch.rand_like(value) if "running_var" in key else torch.randn_like(value))
    return model


def make_inputs(name, extents, seed=0):
    generator = torch.Generator().manual_seed(seed)
    made = {}
    for key, (dtype, *axes) in MODELS[name].inputs.items():
        shape = [extents.get(axis, axis) for axis in axes]
        if key == "mask":  # every sample but the first has some padding
            lengths = (shape[-1] - 2 * torch.arange(shape[0])).clamp(min=1).view(-1, *[1] * (len(shape) - 1))
            made[key] = (torch.arange(shape[-1]) < lengths).expand(shape).to(dtype)
        elif dtype.is_floating_point:
            made[key] = torch.randn(shape, generator=generator)
        else:
            made[key] = torch.randint(3, VOCABULARY, shape, generator=generator)
    return made


def export(name, exporter, folder, *, training=False):
    """The path of the file, which is kept in $TEST_ONNX_MODELS if that is set, as exporting is slow."""
    path = Path(os.environ.get("TEST_ONNX_MODELS", folder)) / f"{name}-{exporter}{'-training' * training}.onnx"
    if path.exists():
        return path
    entry = MODELS[name]
    axes = {key: {i: n for i, n in enumerate(spec[1:]) if isinstance(n, str)} for key, spec in entry.inputs.items()}
    if exporter == "dynamo":
        shapes = torch.export.ShapesCollection()
        example = tuple(make_inputs(name, entry.calls[0]).values())
        for value, named in zip(example, axes.values(), strict=True):
            shapes[value] = dict.fromkeys(named, torch.export.Dim.DYNAMIC)
        model = build(name).train(training)
        options = {"dynamo": True, "dynamic_shapes": shapes.dynamic_shapes(model, example), "verbose": False}
    else:
        model, example = build(name), tuple(make_inputs(name, entry.calls[0]).values())
        # Before opset 17 there is no operator for a layer norm.
        options = {"dynamo": False, "dynamic_axes": axes, "opset_version": 14}
        if training:
            options |= {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model, example, path, input_names=list(entry.inputs), **options)
    return path
