"""The programs of examples/onnx on published weights, which are fetched once, beside ONNX Runtime."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer
from torchvision import transforms

SOURCES = Path(__file__).parents[2] / "examples" / "onnx"
MESSAGES = sorted((SOURCES / "messages").glob("*.txt"))


def fetched(model, file):
    try:
        return hf_hub_download(model, file)
    except OSError as error:
        pytest.skip(f"cannot fetch {model}: {error}")


@pytest.fixture(scope="module")
def minilm():
    return [fetched("Xenova/all-MiniLM-L6-v2", file) for file in ("onnx/model.onnx", "tokenizer.json")]


def run(name, *arguments):
    result = subprocess.run([Path(os.environ["EXAMPLES"]) / name, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def check_best(printed, scores, names, tolerance):
    rows = re.findall(r"^  (\S+)  (.*)", printed, re.MULTILINE)
    best = np.argsort(-scores)[:5]
    assert rows[0][1] == names[best[0]]
    np.testing.assert_allclose([float(score) for score, _ in rows], scores[best], atol=tolerance)


def test_search(minilm):
    query, lines = "It was damaged on the way", MESSAGES[2].read_text().splitlines()
    rows = Tokenizer.from_file(minilm[1]).encode_batch([query, *lines])
    ids, mask = np.array([row.ids for row in rows]), np.array([row.attention_mask for row in rows])
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    sums = (onnxruntime.InferenceSession(minilm[0]).run(None, inputs)[0] * mask[..., None]).sum(1)
    vectors = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    check_best(run("search", *minilm, MESSAGES[2], query), vectors[1:] @ vectors[0], lines, 6e-4)


def test_finetune(minilm, tmp_path):
    log = run("finetune", *minilm, tmp_path / "sorter", *MESSAGES)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", log)]
    assert losses[-1] < losses[0] / 2
    assert float(re.search(r"accuracy (\S+)", log)[1]) >= 0.9
    assert (tmp_path / "sorter.o").stat().st_size > 80e6


def test_recognize(tmp_path):
    """Pillow rounds to bytes after resizing, and decodes JPEG a little differently; hence the tolerance."""
    fetched("timm/resnet18.a1_in1k", "model.safetensors")
    subprocess.run([sys.executable, SOURCES / "make_resnet.py"], cwd=tmp_path, check=True)
    model, labels = tmp_path / "resnet.onnx", tmp_path / "labels.txt"
    y, x = np.mgrid[:480, :640]
    stripes = (np.sin(x / 9 + 3 * np.sin(y / 40)) > 0)[..., None] * np.array([230, 220, 200]) + 10
    standardise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    prepare = transforms.Compose(
        [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor(), standardise]
    )
    for name in ("stripes.png", "stripes.jpg"):
        Image.fromarray(stripes.astype(np.uint8)).save(tmp_path / name, quality=95)
        image = prepare(Image.open(tmp_path / name))[None].numpy()
        weights = np.exp(onnxruntime.InferenceSession(model).run(None, {"image": image})[0][0])
        printed = run("recognize", model, labels, tmp_path / name)
        check_best(printed, weights / weights.sum(), labels.read_text().splitlines(), 0.01)
