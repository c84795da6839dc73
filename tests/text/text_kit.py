"""Seeded texts, and comparisons of tarry.text with Hugging Face's tokenizers."""

import random
import sys
import unicodedata

import pytest

import tarry

TEXTS = [
    "",
    " ",
    "Hello, world! It's a test... isn't it? I'd say we're done; do not stop.",
    "Café, naïve, Ærøskøbing, İstanbul, ΟΔΟΣ, straße, and e\u0301\u0323 combined",
    "日本語のテキスト、中文，한국어 \u1112\u1161\u11a7 and русский, עברית, العربية, हिन्दी, ｶﾞｷﾞ ﬁ ㍿ ①",
    "😀 👩‍👩‍👧 🇳🇴 ❤️‍🔥x",
    "  two,   three    four \t tabs\t\t \n \n\n trailing   ",
    "one\r\ntwo\r\n\r\n three\r",
    "I'm sure they'LL say DON'T, 'tis 3.14159 or ½ of ２０２４!!! 1234567 a_b $5+3^2",
    "\u00a0\u00a0no-break\u2003em\u3000\u3000wide \u180e\u180e \u0085x \x1c\x1c \ufeff\u200b\x0b\x0c\x00\ufffd▁▁x",
    "a" * 301 + " " * 100 + "=" * 99 + "." * 37 + " " + "0" * 53 + "-" * 41,
]


def characters():
    return (chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000)


def is_settled(c):
    """Whether Unicode has said the same of it since version 3.2, so that libraries of any age agree on it."""
    old, new = unicodedata.ucd_3_2_0, unicodedata
    return old.category(c) == new.category(c) != "Cn" and old.decomposition(c) == new.decomposition(c)


SETTLED = [c for c in characters() if c < "\U00020100" and is_settled(c)]
MARKS = [c for c in SETTLED if unicodedata.combining(c)]


def random_texts(seed, count, words=()):
    rng = random.Random(seed)
    pools = [SETTLED, SETTLED[:128], SETTLED[:9000], MARKS, list("".join(TEXTS)), " ".join(TEXTS[:-1]).split()]
    pools += [[" ", " ", " ", "  ", "\n", "\t", "'s", "'", ".", "▁", "7"], list(words) or [" "]]
    for _ in range(count):
        chosen = rng.choices(pools, k=3)
        yield "".join(rng.choice(rng.choice(chosen)) * rng.choice([1, 1, 1, 1, 2, 7]) for _ in range(rng.randrange(24)))


def ours(theirs):
    return tarry.text.Tokenizer.from_str(theirs.to_str())


def check_decoding(mine, theirs, specials, ids):
    """They fail to skip a special token that the normaliser respells, so that is done for them."""
    for skip in (True, False):
        expected = theirs.decode([id for id in ids if not (skip and id in specials)], skip_special_tokens=False)
        assert mine.decode(ids, skip_special_tokens=skip) == expected, ids
        assert "".join(mine.decode_stream(ids, skip_special_tokens=skip)) == expected, ids


def check_alike(mine, theirs, count, seed=0):
    """On the fixed texts, on random ones with the added tokens in them, and on random ids."""
    added = [token.content for token in theirs.get_added_tokens_decoder().values()]
    specials = {id for id, token in theirs.get_added_tokens_decoder().items() if token.special}
    assert mine.vocab_size == max(theirs.get_vocab().values()) + 1
    for text in [*TEXTS, *random_texts(seed, count, added[:8] + added[-8:])]:
        try:
            expected = theirs.encode(text).ids
        except Exception:  # the only kind that it raises
            with pytest.raises(tarry.Error, match="no unknown token"):
                mine.encode(text)
            continue
        assert mine.encode(text) == expected, ascii(text)
        check_decoding(mine, theirs, specials, expected)
    rng = random.Random(seed)
    for _ in range(count // 4):
        top = rng.choice([min(300, mine.vocab_size), mine.vocab_size])
        check_decoding(mine, theirs, specials, [rng.randrange(top) for _ in range(rng.randrange(12))])
