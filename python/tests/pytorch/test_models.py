"""Unmodified classes of timm and transformers, in small configurations, with no fallback; and the manual's pages."""

import copy
import gc
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

import tarry

ROOT = Path(__file__).parents[3]
VISION = {
    "resnet": ("test_resnet", {}),
    "efficientnet": ("test_efficientnet", {}),
    "vit": ("test_vit", {"img_size": 64, "depth": 2}),
    "convnext": ("test_convnext", {}),
    "nfnet": ("test_nfnet", {}),
    "swin": ("swin_tiny_patch4_window7_224", {"img_size": 64, "window_size": 4, "embed_dim": 12, "depths": (2, 1)}),
}
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
GROUPED = SIZES | {"num_key_value_heads": 2, "head_dim": 8}
SEQUENCES = {"d_model": 32, "decoder_start_token_id": 1} | {
    f"{part}_{name}": size
    for part in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 4, "ffn_dim": 48}.items()
}
TEXT = {
    "bert": ("MaskedLM", SIZES),
    "gpt2": ("CausalLM", SIZES),
    "t5": (
        "Seq2SeqLM",
        {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 1},
    ),
    "whisper": ("SpeechSeq2Seq", SEQUENCES | {"num_mel_bins": 8, "max_source_positions": 12}),
    "llama": ("CausalLM", GROUPED | {"tie_word_embeddings": True}),
    "gemma2": ("CausalLM", GROUPED | {"sliding_window": 4}),
    "deberta-v2": ("MaskedLM", SIZES | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}),
    "bloom": ("CausalLM", {"hidden_size": 32, "n_layer": 1, "n_head": 4}),
    "bart": ("Seq2SeqLM", SEQUENCES),
    "mixtral": (
        "CausalLM",
        GROUPED | {"num_hidden_layers": 1, "num_local_experts": 4, "experts_implementation": "batched_mm"},
    ),
}


def build(name, **settings):
    """A model with no dropout, so that training can be compared."""
    if name in VISION:
        return timm.create_model(VISION[name][0], num_classes=10, drop_path_rate=0, **VISION[name][1])
    head, sizes = TEXT[name]
    config = transformers.AutoConfig.for_model(
        name, vocab_size=50, pad_token_id=0, bos_token_id=1, eos_token_id=2, **sizes, **settings
    )
    config.update({key: 0.0 for key, value in config.to_dict().items() if "drop" in key and type(value) is float})
    return getattr(transformers, f"AutoModelFor{head}").from_config(config)


def inputs_of(name, batch, length):
    if name in VISION:
        return {"x": torch.randn(batch, 3, 64, 64)}
    tokens, mask = torch.randint(3, 50, (batch, length)), torch.ones(batch, length, dtype=torch.long)
    mask[0, -2:] = 0
    if name == "whisper":
        return {"input_features": torch.randn(batch, 8, 24), "labels": tokens}
    return {"input_ids": tokens, "attention_mask": mask, "labels": tokens.masked_fill(mask == 0, -100)}


def logits_of(result):
    return getattr(result, "logits", result)


def assert_near(ours, theirs, scale=None):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=2e-4 * (scale or theirs.abs().max().item()))


def assert_same_gradients(model, twin, unused=()):
    largest = max(p.grad.abs().max().item() for p in twin.parameters() if p.grad is not None)
    for (name, p), q in zip(model.named_parameters(), twin.parameters(), strict=True):
        if q.grad is None:  # AOTAutograd gives zeros to what only an unused result depends on
            assert p.grad is None or (name.startswith(unused) and not p.grad.any()), name
        else:
            assert_near(p.grad, q.grad, max(q.grad.abs().max().item(), largest / 100))


def check_training(model, name, shapes):
    for parameter in model.parameters():
        if not parameter.any():  # a weight that starts at 0 would keep gradients from all that comes before it
            torch.nn.init.normal_(parameter, std=0.1)
    twin = copy.deepcopy(model)
    ours = torch.compile(model, backend="tarry", options={"fallback": False})
    for shape in shapes:
        inputs = {k: x.to(parameter.dtype) if x.is_floating_point() else x for k, x in inputs_of(name, *shape).items()}
        results = ours(**inputs), twin(**inputs)
        assert_near(*map(logits_of, results))
        for result in results:
            (result.square().mean() if name in VISION else result.loss).backward()
        assert_same_gradients(model, twin)
        torch.testing.assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize("name", [*VISION, *TEXT])
def test_outputs_and_gradients(name):
    """In f32, one of the many inputs of a ReLU may lie within rounding of 0, and then the gradients differ."""
    model = build(name).train()
    has_kinks = name in VISION and any(isinstance(each, torch.nn.ReLU) for each in model.modules())
    check_training(model.double() if has_kinks else model, name, [(2, 9)])


@pytest.mark.parametrize("name", ["resnet", "bert", "llama"])
def test_training_at_any_size(name):
    model = timm.create_model("test_resnet", act_layer="silu", num_classes=10) if name == "resnet" else build(name)
    check_training(model.train(), name, [(2, 9), (3, 11), (5, 7)])


@pytest.mark.parametrize("name", [*VISION, *TEXT])
@torch.no_grad()
def test_inference(name):
    model, inputs = build(name).eval(), inputs_of(name, 2, 9)
    ours = torch.compile(model, backend="tarry", options={"fallback": False})
    for _ in range(3):
        assert_near(logits_of(ours(**inputs)), logits_of(model(**inputs)))


PUBLISHED = {
    "sentence-transformers/all-MiniLM-L6-v2": "AutoModel",
    "openai-community/gpt2": "AutoModelForCausalLM",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "AutoModelForCausalLM",
    "google-t5/t5-small": "AutoModelForSeq2SeqLM",
    "openai/whisper-tiny": "AutoModelForSpeechSeq2Seq",
    "facebook/dinov2-small": "AutoModel",
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_weights(name):
    """Straight from their files, some of which are not aligned."""
    try:
        model, twin = (getattr(transformers, PUBLISHED[name]).from_pretrained(name, dtype=torch.float32) for _ in "ab")
    except OSError as error:
        pytest.skip(f"the model could not be fetched: {error}")
    shapes = {"input_features": (1, 80, 3000), "pixel_values": (1, 3, 112, 112)}
    tokens, main = torch.randint(1000, (1, 12)), model.main_input_name
    inputs = {main: torch.randn(shapes[main]) if main in shapes else tokens}
    inputs |= {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    ours = torch.compile(model, backend="tarry", options={"fallback": False})
    results = ours(**inputs)[0], twin(**inputs)[0]
    assert_near(*results)
    for result in results:
        result.log_softmax(-1)[..., 7].mean().backward()
    assert_same_gradients(model, twin, unused=("pooler.",))
    gc.collect()
    before = tarry.stats()["bytes_kept"]
    with torch.no_grad():
        for _ in range(3):
            assert_near(ours(**inputs)[0], results[1])
    assert tarry.stats()["bytes_kept"] - before > model.num_parameters(exclude_embeddings=True)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generation(cache):
    model, prompt = build("llama").eval(), torch.randint(3, 50, (1, 5))
    settings = {"max_new_tokens": 8, "min_new_tokens": 8, "cache_implementation": cache, "disable_compile": True}
    expected = model.generate(prompt, **settings)
    model.forward = torch.compile(model.forward, backend="tarry", options={"fallback": False})
    assert torch.equal(model.generate(prompt, **settings), expected)


@pytest.mark.parametrize("name", ["efficientnet", "vit", "bert", "llama", "t5"])
def test_from_torch_at_any_size(name):
    def inputs_at(*shape):
        inputs = inputs_of(name, *shape)
        inputs.pop("labels", None)
        return inputs | ({"decoder_input_ids": inputs["input_ids"].flip(1)} if name == "t5" else {})

    model = build(name, use_cache=False).eval()
    batch, length = torch.export.Dim("batch", max=16), torch.export.Dim("length", max=64)
    example = inputs_at(2, 9)
    function = tarry.from_torch(
        model, example, dict.fromkeys(example, {0: batch} if name in VISION else {0: batch, 1: length})
    )
    for shape in ((2, 9), (1, 5), (3, 12)):
        inputs = inputs_at(*shape)
        found = function(**{key: tarry.from_dlpack(x) for key, x in inputs.items()})
        logits = found[0] if isinstance(found, tuple) else found
        assert_near(torch.from_dlpack(logits), logits_of(model(**inputs)).detach())


def blocks_of(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs" / "guide" / page).read_text(encoding="utf-8"), re.DOTALL
    )


@pytest.mark.parametrize("page", ["torch-compile.md", "torch-export.md"])
def test_the_samples_of_the_manual(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert blocks_of(page, "python")
    exec("\n".join(blocks_of(page, "python")), {})


def test_three_commands_take_a_timm_model_to_a_c_program(tmp_path):
    try:
        model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    except OSError as error:
        pytest.skip(f"the model could not be fetched: {error}")
    y, x = np.mgrid[:300, :500]
    stripes = (np.sin(x / 9 + 3 * np.sin(y / 40)) > 0)[..., None] * np.array([230, 220, 200]) + 10
    Image.fromarray(stripes.astype(np.uint8)).save(tmp_path / "photo.jpg", quality=98)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    commands = blocks_of("torch-export.md", "sh")[0]
    settings = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    printed = subprocess.check_output(["bash", "-ec", commands], cwd=tmp_path, env=settings, text=True)

    # Pillow rounds to bytes after resizing, and decodes JPEG a little differently; hence the tolerance.
    image = torch.from_numpy(np.array(Image.open(tmp_path / "photo.jpg").resize((224, 224), Image.BILINEAR))) / 255
    image = (image - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    chance, best = model(image.permute(2, 0, 1)[None])[0].softmax(0).max(0)
    percent, label = printed.splitlines()[0].split("% ")
    assert len(commands.splitlines()) == 3 and label == timm.data.ImageNetInfo().index_to_description(best.item())
    assert float(percent) == pytest.approx(100 * chance.item(), abs=2)
