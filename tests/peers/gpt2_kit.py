"""Comparisons of the gpt2 program, which GPT2 names, with transformers."""

import math
import os
import re
import subprocess

import numpy as np
import torch
import transformers

TEXTS = [
    "Café, naïve, Ærøskøbing, and e\u0301 combined",
    "日本語のテキスト、中文，한국어 and русский, עברית, العربية, हिन्दी",
    "😀 👩‍👩‍👧 🇳🇴 ❤️‍🔥x",
    "  two,   three    four \t tabs\t\t \n \n\n trailing   ",
    "one\r\ntwo\r\n\r\n three\r",
    "I'm sure they'll say it's DON'T, 'tis 3.14159 or ½ of ２０２４!!!",
    "a<|endoftext|>b <|endoftext|> <|endoftext",
    "\u00a0\u00a0no-break\u2003em\u3000\u3000wide \u180e\u180e \u0085x \x1c\x1c \ufeff\u200b\x0b\x0c",
    "a" * 3001 + " " * 1000 + "=" * 999,
]


def gpt2(*arguments):
    """The program's stdout and stderr, without any translation of line ends."""
    command = [os.environ["GPT2"], *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode(), result.stderr.decode()


def load(folder, **options):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, **options
    )
    assert not report["missing_keys"]
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)


def tokenize(folder, *source):
    return [int(token) for token in gpt2("tokenize", "--model", folder, *source)[0].split()]


def check_greedy(folder, prompt, count, scratch):
    """The same greedy tokens and text as transformers, from logits within 1e-3 of its own."""
    model, tokenizer = load(folder)
    text, _ = gpt2(
        *("generate", "--model", folder, "--prompt", prompt, "--tokens", count),
        *("--temperature", 0, "--ignore-end", "--logits", scratch / "logits.npy"),
    )
    logits = np.load(scratch / "logits.npy")
    tokens = tokenizer.encode(prompt) + logits.argmax(1).tolist()
    with torch.no_grad():
        expected = model(torch.tensor([tokens[:-1]])).logits[0, -count:].numpy()
    print(f"largest difference in logits: {np.abs(logits - expected).max():.1e}")
    assert logits.shape == expected.shape
    assert np.abs(logits - expected).max() < 1e-3
    assert expected.argmax(1).tolist() == tokens[-count:]
    assert text == tokenizer.decode(tokens, clean_up_tokenization_spaces=False) + "\n"


def split_mix(seed, index):
    z = (seed + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def check_ten_steps(folder, data, scratch, *, batch, accumulate, length, lr):
    """Ten steps of warm-up, decay, clipping and AdamW give losses within 1e-3 of PyTorch's."""
    log, _ = gpt2(
        *("train", "--model", folder, "--data", data, "--out", scratch / "tuned", "--seed", 3),
        *("--steps", 10, "--warmup", 2, "--lr", lr, "--log-every", 1, "--sample-tokens", 0),
        *("--batch", batch, "--accumulate", accumulate, "--length", length, "--validation", 0),
    )
    losses = [float(loss) for loss in re.findall(r"/10  loss (\S+)", log)]

    model, tokenizer = load(folder)
    tokens = torch.tensor(tokenizer.encode(data.read_text()))
    groups = [
        {"params": [p for p in model.parameters() if p.ndim == rank], "weight_decay": decay}
        for rank, decay in [(2, 0.1), (1, 0.0)]
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95))
    rows, expected = batch * accumulate, []
    for step in range(10):
        cosine = (1 + math.cos(math.pi * (step - 2) / 8)) / 2
        for group in optimizer.param_groups:
            group["lr"] = lr * ((step + 1) / 2 if step < 2 else 0.1 + 0.9 * cosine)
        starts = [split_mix(3, step * rows + row) % (len(tokens) - length) for row in range(rows)]
        window = torch.stack([tokens[start : start + length + 1] for start in starts])
        logits = model(window[:, :-1]).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), window[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        expected.append(loss.item())
    print(f"losses {losses}; largest difference: {np.abs(np.subtract(losses, expected)).max():.1e}")
    np.testing.assert_allclose(losses, expected, rtol=0, atol=1e-3)
    return scratch / "tuned"
