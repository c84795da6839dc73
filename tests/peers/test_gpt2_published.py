"""The gpt2 program with the published weights, which are fetched once, and on a whole book."""

import pathlib
import random
import re
import shutil
import subprocess
import unicodedata

import numpy as np
import pytest
import transformers
from gpt2_kit import TEXTS, check_greedy, check_ten_steps, gpt2, tokenize

FETCH = pathlib.Path(__file__).parents[2] / "scripts" / "fetch-gpt2"


def fetch(name):
    result = subprocess.run([FETCH, name], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        pytest.skip(result.stderr)
    return pathlib.Path(result.stdout.strip())


@pytest.fixture(scope="module")
def published():
    return fetch("openai-community/gpt2")


@pytest.fixture(scope="module")
def tokenizer(published):
    return transformers.AutoTokenizer.from_pretrained(published)


@pytest.fixture(scope="module")
def bible(tmp_path_factory):
    if not shutil.which("bible"):
        pytest.skip("the Debian package bible-kjv is not installed")
    path = tmp_path_factory.mktemp("data") / "kjv.txt"
    path.write_bytes(subprocess.check_output(["bible", "-f", "Gen1:1-Rev22:21"]))
    return path


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_tokens_match(published, tokenizer, text):
    assert tokenize(published, "--text", text) == tokenizer.encode(text)


def test_tokens_match_on_a_book(published, tokenizer, bible):
    assert tokenize(published, "--data", bible) == tokenizer.encode(bible.read_text())


def test_tokens_match_on_random_characters(published, tokenizer, tmp_path):
    """Of an old version of Unicode, since the two sides class newer ones by the version that they were built with."""
    known = [c for c in map(chr, range(1, 0x30000)) if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs")]
    rng = random.Random(0)
    pools = [known, known[13:300], ["'s", "'ll", "'", " ", "  ", "\n", "\t", "the", "7"]]
    text = "A " + "".join(rng.choice(rng.choice(pools)) for _ in range(300_000)).replace("\r", "")
    (tmp_path / "random.txt").write_text(text)
    assert tokenize(published, "--data", tmp_path / "random.txt") == tokenizer.encode(text)


@pytest.mark.parametrize("name", ["openai-community/gpt2", "distilbert/distilgpt2"])
def test_fifty_greedy_tokens_and_their_logits_match(name, tmp_path):
    check_greedy(fetch(name), "Alan Turing theorized that computers would one day become", 50, tmp_path)


def test_500_tokens_compile_no_more_than_two(published):
    def kernels(count):
        _, report = gpt2("generate", "--model", published, "--prompt", "It was", "--tokens", count, "--ignore-end")
        assert f" {count} new" in report
        return re.search(r"(\d+) kernels compiled", report)[1]

    assert kernels(500) == kernels(2)


def test_ten_adamw_steps_match_and_load_in_transformers(published, bible, tmp_path):
    tuned = check_ten_steps(published, bible, tmp_path, batch=4, accumulate=1, length=64, lr=1e-4)
    check_greedy(tuned, "And God said", 10, tmp_path)
    shutil.rmtree(tuned)


def bigram_loss(training, validation):
    """The validation loss of a bigram model of bytes, with the best of a few amounts of smoothing."""
    counts = np.bincount(training[:-1] * 256 + training[1:], minlength=256 * 256).reshape(256, 256)
    models = [(counts + k) / (counts + k).sum(1, keepdims=True) for k in (1, 0.1, 0.01, 0.001)]
    return min(-np.log(model[validation[:-1], validation[1:]]).mean() for model in models)


def test_a_small_model_beats_bigrams(bible, tmp_path):
    log, _ = gpt2("train", "--data", bible, "--out", tmp_path, "--eval-batches", 1000, "--eval-every", 1000)
    loss = float(re.findall(r"validation loss (\S+)", log)[-1])
    tokens = np.frombuffer(bible.read_bytes(), np.uint8).astype(np.int64)
    held_back = int(re.search(r"(\d+) to validate on", log)[1])
    bigrams = bigram_loss(tokens[:-held_back], tokens[-held_back:])
    print(f"{log}\nbigrams: {bigrams:.4f}")
    assert loss < bigrams
