"""tarry.text beside Hugging Face's libraries, on small tokenizers that are trained here."""

import base64
import functools
import itertools
import json
import random
import struct

import pytest
from text_kit import TEXTS, check_alike, ours, random_texts
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import decoders as D
from tokenizers import normalizers as N
from tokenizers import pre_tokenizers as P

import tarry

CORPUS = [text.replace("\0", "") for text in TEXTS] * 3
SPECIALS = ["<unk>", "<s>", "</s>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
LLAMA_3 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
LLAMA_3 += r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
PATTERNS = [
    LLAMA_3,
    r" ?[^(\s|[.,!?…。，、।۔،])]+",
    r"[\p{Han}\p{Katakana}]+|\d{,2}",
    r"^\w+|[^\S\n]$|\W\W",
    r"[\u4e00-\u9fa5\x41-\x{5a}^-]|\v|(?<=a)b*?",
    r"x*",
]
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]


def charsmap(table):
    """A double-array trie in which each node has a block of 256 units to itself."""
    units, replacements, blocks = [256 << 10] + [0] * 511, b"", {b"": 256}
    for key, value in sorted((key.encode(), value.encode()) for key, value in table.items()):
        for stop in range(1, len(key) + 1):
            node = blocks[key[: stop - 1]] ^ key[stop - 1]
            if key[:stop] not in blocks:
                blocks[key[:stop]] = len(units)
                units[node] = (node ^ len(units)) << 10 | key[stop - 1]
                units += [0] * 256
        units[node] |= 1 << 8
        units[blocks[key]] = 1 << 31 | len(replacements)
        replacements += value + b"\0"
    return struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + replacements


CHARSMAP = charsmap({"\t": " ", "\x1c": "", "ﬁ": "fi", "e\u0301": "é", "ｶ": "カ", "ｶﾞ": "ガ", "\r": " ", "½": "1/2"})
NORMALIZERS = [
    *(kind() for kind in (N.NFC, N.NFD, N.NFKC, N.NFKD, N.Lowercase, N.StripAccents, N.Nmt, N.ByteLevel, N.Strip)),
    N.BertNormalizer(),
    N.BertNormalizer(clean_text=False, handle_chinese_chars=False, strip_accents=True, lowercase=False),
    N.Strip(left=True, right=False),
    N.Precompiled(CHARSMAP),
    N.Prepend("▁"),
    N.Replace("'s", "$0\\1"),
    N.Replace(Regex(" {2,}"), "▁"),
    N.Replace(Regex(r"\s"), ""),
]
PRE_TOKENIZERS = [
    *(kind() for kind in (P.BertPreTokenizer, P.Whitespace, P.WhitespaceSplit, P.Digits, P.ByteLevel)),
    P.Digits(individual_digits=True),
    P.ByteLevel(add_prefix_space=False, use_regex=False),
    P.CharDelimiterSplit("."),
    *(P.Metaspace(prepend_scheme=s, split=b) for s in ("always", "first", "never") for b in (True, False)),
    *(P.Punctuation(behavior) for behavior in BEHAVIORS),
    *(P.Split(Regex(p), "isolated") for p in PATTERNS),
    *(P.Split(p, b, invert) for p in (" ", Regex("a*")) for b in BEHAVIORS for invert in (False, True)),
]
DECODERS = [
    *(kind() for kind in (D.ByteLevel, D.Metaspace, D.WordPiece, D.BPEDecoder, D.ByteFallback, D.Fuse)),
    D.Metaspace(prepend_scheme="never"),
    D.WordPiece("a", cleanup=False),
    D.BPEDecoder("e"),
    D.Replace("▁", " "),
    D.Replace(Regex(" +"), "_"),
    D.Strip(" ", 1, 0),
    D.Strip("▁", 2, 0),
]


def trained(model, trainer, normalizer=None, pre_tokenizer=None, decoder=None, post_processor=None, **changes):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.decoder, tokenizer.post_processor = decoder, post_processor
    tokenizer.train_from_iterator(CORPUS, trainer)
    description = json.loads(tokenizer.to_str())
    description["model"] |= changes
    description["added_tokens"] = [token for token in description["added_tokens"] if token["content"] not in BYTES]
    return json.dumps(description)


def bpe(specials=SPECIALS, **settings):
    return trainers.BpeTrainer(vocab_size=700, special_tokens=specials, show_progress=False, **settings)


def unigram(specials=SPECIALS):
    return trainers.UnigramTrainer(vocab_size=600, special_tokens=specials, unk_token="<unk>", show_progress=False)


TEMPLATE = processors.TemplateProcessing("<s> $A </s>", "$B:1 </s>:2 $A <s>", [("<s>", 1), ("</s>", 2)])
ALPHABET = P.ByteLevel.alphabet()
FAMILIES = {
    "gpt2": lambda: trained(
        models.BPE(), bpe(initial_alphabet=ALPHABET), None, P.ByteLevel(False), D.ByteLevel(), processors.ByteLevel()
    ),
    "roberta": lambda: trained(
        models.BPE(), bpe(), None, P.ByteLevel(), D.ByteLevel(), processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    ),
    "llama2": lambda: trained(
        models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True),
        bpe(SPECIALS + BYTES[:240]),
        N.Sequence([N.Prepend("▁"), N.Replace(" ", "▁")]),
        None,
        D.Sequence([D.Replace("▁", " "), D.ByteFallback(), D.Fuse(), D.Strip(" ", 1, 0)]),
        TEMPLATE,
    ),
    "llama3": lambda: trained(
        models.BPE(ignore_merges=True),
        bpe(initial_alphabet=ALPHABET),
        N.NFC(),
        P.Sequence([P.Split(Regex(LLAMA_3), "isolated"), P.ByteLevel(False, use_regex=False)]),
        D.ByteLevel(),
        processors.Sequence([processors.ByteLevel(), TEMPLATE]),
        merges=[],
    ),
    "clip": lambda: trained(
        models.BPE(unk_token="<unk>"), bpe(end_of_word_suffix="</w>"), N.Lowercase(), P.Whitespace(), D.BPEDecoder()
    ),
    "prefixed": lambda: trained(
        models.BPE(unk_token="<absent>"), bpe(continuing_subword_prefix="##"), None, P.Whitespace(), D.WordPiece()
    ),
    "bert": lambda: trained(
        models.WordPiece(unk_token="<unk>", max_input_chars_per_word=12),
        trainers.WordPieceTrainer(vocab_size=500, special_tokens=SPECIALS, show_progress=False),
        N.BertNormalizer(),
        P.BertPreTokenizer(),
        D.WordPiece(),
        processors.BertProcessing(("</s>", 2), ("<s>", 1)),
    ),
    "t5": lambda: trained(
        models.Unigram(),
        unigram(),
        N.Precompiled(CHARSMAP),
        P.Sequence([P.WhitespaceSplit(), P.Metaspace()]),
        D.Metaspace(),
        TEMPLATE,
    ),
    "unigram_bytes": lambda: trained(
        models.Unigram(), unigram(SPECIALS + BYTES[:240]), None, P.Metaspace(), D.ByteFallback(), byte_fallback=True
    ),
    "words": lambda: trained(
        models.WordLevel(unk_token="<unk>"),
        trainers.WordLevelTrainer(special_tokens=SPECIALS, show_progress=False),
        None,
        P.Whitespace(),
    ),
}


@functools.cache
def description_of(name):
    return FAMILIES[name]()


def family(name):
    return Tokenizer.from_str(description_of(name))


def transparent(normalizer=None, pre_tokenizer=None):
    """Its ids spell out every byte, and where each word ends."""
    vocabulary = {token: number for number, token in enumerate(BYTES)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True, end_of_word_suffix="\x01"))
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = normalizer, pre_tokenizer, D.ByteFallback()
    return tokenizer


def check(theirs, count, seed=0):
    """Both sides read the same file, since scores do not survive it to the last bit."""
    check_alike(ours(theirs), Tokenizer.from_str(theirs.to_str()), count, seed)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family(name):
    check(family(name), 200)


@pytest.mark.parametrize("normalizer", NORMALIZERS, ids=range(len(NORMALIZERS)))
def test_each_normalizer(normalizer):
    check(transparent(normalizer), 100)


@pytest.mark.parametrize("pre_tokenizer", PRE_TOKENIZERS, ids=range(len(PRE_TOKENIZERS)))
def test_each_pre_tokenizer(pre_tokenizer):
    check(transparent(None, pre_tokenizer), 40)


@pytest.mark.parametrize("seed", range(60))
def test_random_pipelines_with_added_tokens(seed):
    rng = random.Random(seed)
    tokenizer = family(rng.choice(["gpt2", "llama2", "bert", "t5"]))
    tokenizer.normalizer = N.Sequence(rng.sample(NORMALIZERS, rng.randrange(3)))
    tokenizer.pre_tokenizer = P.Sequence(rng.sample(PRE_TOKENIZERS, rng.randrange(3)))
    tokenizer.decoder = D.Sequence(rng.sample(DECODERS, rng.randrange(4)))
    for content in rng.sample(["<turn>", "<turn>!", "Test", "é", "the", "a b", "日本", "7.", "__"], 5):
        flags = {flag: rng.random() < 0.4 for flag in ("single_word", "lstrip", "rstrip", "normalized", "special")}
        tokenizer.add_tokens([AddedToken(content, **flags)])
    check(tokenizer, 30, seed)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_user_cannot_forge_a_special_token(name):
    theirs = family(name)
    theirs.add_tokens(["<plain>"])
    mine = ours(theirs)
    theirs.encode_special_tokens = True
    for text in ["</s>", "a <s><plain></s> b", "<s", *TEXTS[:3]]:
        if name == "prefixed" and "<" in text:
            continue  # it has no token for that
        ids = mine.encode(text, split_special_tokens=True, add_special_tokens=False)
        expected = theirs.encode(text, add_special_tokens=False).ids
        assert not {1, 2} & set(ids)
        assert ids == expected or {1, 2} & set(expected)  # theirs lets the model find them


@pytest.mark.parametrize("name", ["gpt2", "roberta", "bert", "t5"])
def test_truncation_padding_and_pairs(name):
    firsts, seconds = ([text.replace("\0", "") for text in random_texts(seed, 6)] for seed in (1, 2))
    paddings = [{}, {"length": 40, "pad_id": 2, "pad_type_id": 3}, {"direction": "left", "pad_to_multiple_of": 8}]
    for limit, side, padding, specials in itertools.product([4, 9, 20], ["left", "right"], paddings, [True, False]):
        theirs = family(name)
        theirs.enable_truncation(limit, direction=side)
        theirs.enable_padding(**padding)
        mine = ours(theirs)
        assert (
            mine.encode(firsts[0], add_special_tokens=specials) == theirs.encode(firsts[0], None, False, specials).ids
        )
        for pairs in (None, seconds):
            rows = theirs.encode_batch(list(zip(firsts, pairs, strict=True)) if pairs else firsts, False, specials)
            batch = mine.encode_batch(firsts, pairs, add_special_tokens=specials)
            assert batch["input_ids"].tolist() == [row.ids for row in rows]
            assert batch["attention_mask"].tolist() == [row.attention_mask for row in rows]
            assert batch["token_type_ids"].tolist() == [row.type_ids for row in rows]
    assert mine.encode(TEXTS[-1], truncation=False, padding=False) == family(name).encode(TEXTS[-1]).ids


@pytest.mark.parametrize("strategy", ["only_first", "only_second"])
def test_truncating_one_of_a_pair(strategy):
    theirs = family("bert")
    theirs.enable_truncation(12, strategy=strategy)
    pair = ["a test", TEXTS[2]][:: 1 if strategy == "only_second" else -1]
    assert ours(theirs).encode_batch(pair[:1], pair[1:])["input_ids"].tolist() == [theirs.encode(*pair).ids]
    with pytest.raises(tarry.Error, match="no room"):
        ours(theirs).encode_batch(pair[1:], pair[:1])


def test_older_spellings_of_the_settings():
    description = json.loads(description_of("t5"))
    old = {"type": "Metaspace", "replacement": "▁", "str_rep": "▁", "add_prefix_space": True}
    description["pre_tokenizer"] = description["decoder"] = old
    assert base64.b64decode(description["normalizer"]["precompiled_charsmap"]) == CHARSMAP
    del description["model"]["type"]
    check_alike(tarry.text.Tokenizer.from_str(json.dumps(description)), Tokenizer.from_str(json.dumps(description)), 20)


GAP = {"content": "<gap>", "lstrip": True, "rstrip": False, "normalized": False, "single_word": False, "special": False}


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"added_tokens.json": {"<turn>": 1, "<gap>": 0}},
        {"tokenizer_config.json": {"add_prefix_space": True, "pad_token": "<turn>", "model_max_length": 1024}},
        {"tokenizer_config.json": {"added_tokens_decoder": {0: GAP}}, "added_tokens.json": {"<gap>": 0}},
        {"special_tokens_map.json": {"additional_special_tokens": ["<turn>"]}},
    ],
    ids=range(5),
)
def test_folders_without_a_tokenizer_json(files, tmp_path):
    """The ids above count from the end of the vocabulary."""
    transformers = pytest.importorskip("transformers")
    description = trained(models.BPE(), bpe(["<|endoftext|>"], initial_alphabet=ALPHABET), None, P.ByteLevel(False))
    tokenizer = Tokenizer.from_str(description)
    tokenizer.model.save(str(tmp_path))
    size = tokenizer.get_vocab_size()
    for name, contents in {"config.json": {"model_type": "gpt2"}, **files}.items():
        if name == "added_tokens.json":
            contents = {token: size + number for token, number in contents.items()}
        if "added_tokens_decoder" in contents:
            contents = {"added_tokens_decoder": {size: GAP}}
        (tmp_path / name).write_text(json.dumps(contents))
    theirs, mine = transformers.AutoTokenizer.from_pretrained(tmp_path), tarry.text.Tokenizer(tmp_path)
    for text in [*TEXTS, "the<turn> cat <gap> x<|endoftext|> y"]:
        assert mine.encode(text) == theirs.encode(text)
