"""The gpt2 program beside transformers, on tiny models that are made here."""

import pytest
import tokenizers
import torch
import transformers
from gpt2_kit import TEXTS, check_greedy, check_ten_steps, gpt2, load, tokenize


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "text.txt"
    path.write_text("\n".join(TEXTS[:3] + TEXTS[5:7]) * 20)
    return path


def make_model(folder, dtype=torch.float32, base=False, shard_size="1GB", **settings):
    """A folder as transformers saves it, with weights that are large enough to tell mistakes."""
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(TEXTS * 2, 500, special_tokens=["<|endoftext|>"], show_progress=False)
    bpe.save_model(str(folder))
    tokenizer = transformers.GPT2Tokenizer.from_pretrained(folder)
    for name in ["vocab.json", "merges.txt"]:
        (folder / name).unlink()
    tokenizer.save_pretrained(folder)

    sizes = {"n_positions": 64, "n_embd": 24, "n_layer": 2, "n_head": 3, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, **settings))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    (model.transformer if base else model).to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    return folder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("tiny"))


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_tokens_match(tiny, text):
    assert tokenize(tiny, "--text", text) == transformers.AutoTokenizer.from_pretrained(tiny).encode(text)


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"base": True, "dtype": torch.bfloat16},
        {"shard_size": "20KB", "dtype": torch.float16},
        {"activation_function": "gelu", "n_inner": 40, "layer_norm_epsilon": 0.1},
    ],
    ids=["plain", "no prefix", "sharded", "other settings"],
)
def test_what_transformers_saves_generates_alike(tmp_path, variant):
    check_greedy(make_model(tmp_path, **variant), "Café 日本", 50, tmp_path)


def test_fine_tuning_matches_and_loads_in_transformers(tiny, data, tmp_path):
    tuned = check_ten_steps(tiny, data, tmp_path, batch=3, accumulate=2, length=20, lr=0.01)
    check_greedy(tuned, "Café 日本", 20, tmp_path)


def test_a_model_from_scratch_loads_in_transformers(data, tmp_path):
    out = tmp_path / "scratch"
    gpt2("train", "--data", data, "--out", out, "--width", 16, "--layers", 1, "--context", 32, "--steps", 20)
    _, tokenizer = load(out)
    assert tokenizer.encode("é<|endoftext|>") == [0xC3, 0xA9, 256]
    check_greedy(out, "Café", 20, tmp_path)
