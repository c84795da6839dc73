"""The files that tokenizers 1.0 writes. transformers needs an older release, so that one runs in a process apart."""

import json
import os
import subprocess
import sys

import pytest
from test_trained import FAMILIES, description_of, transparent
from text_kit import TEXTS, random_texts

import tarry

SAMPLES = [*TEXTS, *random_texts(0, 300, ["<s>", "</s>"])]
ORACLE = """
import json, sys, tokenizers
description, texts = json.load(sys.stdin)
tokenizer = tokenizers.Tokenizer.from_str(description)
compiled = tokenizer.compile()
ids = [[int(id) for id in compiled.encode(text).ids] for text in texts]
json.dump([tokenizer.to_str(), ids, [compiled.decode(row) for row in ids]], sys.stdout)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, "tokenizers==1.0.1"]
    if subprocess.run(install, check=False).returncode != 0:
        pytest.skip("cannot install tokenizers 1.0.1")
    return folder


def check(site, description):
    request, settings = json.dumps([description, SAMPLES]).encode(), os.environ | {"PYTHONPATH": str(site)}
    saved, ids, texts = json.loads(subprocess.check_output([sys.executable, "-c", ORACLE], input=request, env=settings))
    assert json.loads(saved)["version"] == "2.0"
    mine = tarry.text.Tokenizer.from_str(saved)
    for sample, expected, text in zip(SAMPLES, ids, texts, strict=True):
        assert mine.encode(sample) == expected, ascii(sample)
        assert mine.decode(expected) == text, expected


@pytest.mark.parametrize(
    "name", sorted(FAMILIES.keys() - {"prefixed", "llama2"})
)  # these lack tokens that it insists on
def test_each_family(site, name):
    description = json.loads(description_of(name))
    if name in ("t5", "llama3"):  # and it refuses their template for pairs
        description["post_processor"] = json.loads(description_of("bert"))["post_processor"]
    check(site, json.dumps(description))


@pytest.mark.parametrize("prepend", ["always", "first", "never"])
@pytest.mark.parametrize("match", ["only_space", "any_unicode"])
def test_metaspace(site, prepend, match):
    tokenizer = transparent()
    tokenizer.add_special_tokens(["<s>"])
    description = json.loads(tokenizer.to_str())
    description["version"], description["model"]["end_of_word_suffix"] = "2.0", None
    description["model"]["byte_level"] = False
    description["piece_normalizer"] = {"type": "Metaspace", "replacement": "▁", "prepend": prepend}
    description["piece_normalizer"]["whitespace_match"] = match
    check(site, json.dumps(description))
