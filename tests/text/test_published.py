"""tarry.text beside Hugging Face's tokenizers, on published files, which are fetched once."""

import pytest
from huggingface_hub import hf_hub_download
from text_kit import characters, check_alike
from tokenizers import Tokenizer

import tarry

MODELS = [
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "Xenova/all-MiniLM-L6-v2",
    "google-t5/t5-small",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "openai/whisper-tiny",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]


@pytest.fixture(scope="module", params=MODELS)
def both(request):
    try:
        path = hf_hub_download(request.param, "tokenizer.json")
    except OSError as error:
        pytest.skip(f"cannot fetch {request.param}: {error}")
    return tarry.text.Tokenizer(path), Tokenizer.from_file(path)


def test_random_texts_and_ids(both):
    check_alike(*both, 5000)


def test_every_character_of_unicode(both):
    mine, theirs = both
    theirs = Tokenizer.from_str(theirs.to_str()) if theirs.truncation else theirs
    theirs.no_truncation()
    theirs.no_padding()

    def differing(some):
        text = "".join(f"a{c}'s " for c in some)
        if mine.encode(text, truncation=False, padding=False) == theirs.encode(text).ids:
            return []
        return some if len(some) == 1 else differing(some[: len(some) // 2]) + differing(some[len(some) // 2 :])

    everything = list(characters())
    found = [c for start in range(0, len(everything), 256) for c in differing(everything[start : start + 256])]
    assert found == []
