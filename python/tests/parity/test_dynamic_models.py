"""Transformers as people write them for PyTorch, compiled as they are with the batch and the length dynamic."""

import math

import numpy as np
import pytest
import torch
from harness import described, difference

import tarry

WORDS, WIDTH, HEADS, LONGEST = 19, 12, 3, 24
SHAPES = [(2, 5), (3, 9), (1, 17), (4, 1), (2, LONGEST), (1, 1), (3, 2)]
AXES = {0: "batch", 1: "length"}


def decoder(t, flash):
    nn, F = t.nn, t.nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.before, self.between = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
            self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
            self.mlp = nn.Sequential(nn.Linear(WIDTH, 20), nn.GELU(), nn.Linear(20, WIDTH), nn.Dropout(0.0))
            self.register_buffer("bias", t.tril(t.ones(LONGEST, LONGEST)).view(1, 1, LONGEST, LONGEST))

        def forward(self, x, past):
            B, T, C = x.size()
            parts = self.qkv(self.before(x)).split(WIDTH, dim=2)
            q, k, v = (part.view(B, T, HEADS, C // HEADS).transpose(1, 2) for part in parts)
            if past is not None:
                k, v = t.cat((past[0], k), dim=-2), t.cat((past[1], v), dim=-2)
            S = k.size(-2)
            seen = self.bias[:, :, :T, :T] if past is None else self.bias[:, :, S - T : S, :S]
            if flash:
                y = F.scaled_dot_product_attention(q, k, v, None if past is None else seen > 0, is_causal=past is None)
            else:
                scores = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
                y = F.softmax(scores.masked_fill(seen == 0, float("-inf")), dim=-1) @ v
            x = x + self.out(y.transpose(1, 2).contiguous().view(B, T, C))
            return x + self.mlp(self.between(x)), (k, v)

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(LONGEST, WIDTH)
            self.blocks = nn.ModuleList([Block(), Block()])
            self.head = nn.Linear(WIDTH, WORDS, bias=False)
            self.head.weight = self.words.weight

        def forward(self, ids, targets=None, cache=None):
            _, n = ids.size()
            start = 0 if cache is None else cache[0][0].size(-2)
            assert start + n <= LONGEST, f"a sequence of {start + n} is longer than {LONGEST}"
            x = self.words(ids) + self.places(t.arange(start, start + n, dtype=t.long, device=ids.device))
            present = []
            for block, past in zip(self.blocks, cache or [None] * len(self.blocks), strict=True):
                x, keys_and_values = block(x, past)
                present.append(keys_and_values)
            if targets is None:
                return self.head(x[:, [-1], :]), present
            logits = self.head(x)
            return logits, F.cross_entropy(logits.view(-1, logits.size(-1)), targets.view(-1), ignore_index=-1)

    return Decoder()


def encoder(t):
    nn, F = t.nn, t.nn.functional

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.kinds = nn.Embedding(WORDS, WIDTH, padding_idx=0), nn.Embedding(2, WIDTH)
            self.places, self.distances = nn.Embedding(LONGEST, WIDTH), nn.Embedding(2 * LONGEST - 1, WIDTH // HEADS)
            self.query, self.key, self.value, self.pooler = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
            self.norm, self.spans = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2)
            self.register_buffer("position_ids", t.arange(LONGEST).expand((1, -1)), persistent=False)

        def heads(self, x):
            return x.view(x.size()[:-1] + (HEADS, WIDTH // HEADS)).permute(0, 2, 1, 3)  # noqa: RUF005

        def forward(self, ids, mask):
            shape = ids.size()
            batch, length = shape
            if mask.size() != (batch, length):
                raise ValueError(f"the mask is {mask.shape}, but the ids are {shape}")
            kinds = t.zeros(shape, dtype=t.long, device=ids.device)
            x = self.norm(self.words(ids) + self.kinds(kinds) + self.places(self.position_ids[:, :length]))
            extended = (1.0 - mask[:, None, None, :].expand(batch, 1, length, length).to(x.dtype)) * -1e4
            q, k, v = self.heads(self.query(x)), self.heads(self.key(x)), self.heads(self.value(x))
            apart = t.arange(length).view(-1, 1) - t.arange(length).view(1, -1)
            scores = t.matmul(q, k.transpose(-1, -2))
            scores = scores + t.einsum("bhld,lrd->bhlr", q, self.distances(apart + LONGEST - 1))
            mixed = t.matmul(F.softmax(scores / math.sqrt(WIDTH // HEADS) + extended, dim=-1), v)
            mixed = mixed.permute(0, 2, 1, 3).contiguous()
            x = self.norm(x + mixed.view(*mixed.size()[:-2], WIDTH))
            starts, ends = (each.squeeze(-1) for each in self.spans(x).split(1, dim=-1))
            outside = starts.size(1)
            answers = (ids[:, 0] * (t.arange(len(ids)) % 2)).clamp(0, outside)
            loss = nn.CrossEntropyLoss(ignore_index=outside)(starts + ends.flip(1), answers)
            pooled = t.tanh(self.pooler(x[:, 0]))
            return pooled, loss + pooled.square().sum() / len(pooled) + x[mask.bool()].mean(0)[0]

    return Encoder()


def twins(make):
    theirs, ours = make(torch), make(tarry)
    ours.load_state_dict({name: tarry.tensor(value.numpy()) for name, value in theirs.state_dict().items()})
    return ours, theirs


def counted(function, traces):
    def body(*arguments):
        traces.append(None)
        return function(*arguments)

    return body


def gradients_of(model):
    def step(*inputs):
        model.zero_grad()
        outputs, loss = model(*inputs)
        loss.backward()
        return [outputs, loss, *(each.grad for each in model.parameters())]

    return step


def assert_agree(got, want):
    for ours, theirs in zip(got, want, strict=True):
        assert difference(described(ours), described(theirs), 1e-4) is None


def words(*shape):
    return np.random.default_rng(shape).integers(1, WORDS, shape)


def check_training(make, inputs_of):
    torch.manual_seed(0)
    (ours, theirs), traces = twins(make), []
    step = tarry.compile(counted(gradients_of(ours), traces), dynamic={0: AXES, 1: AXES})
    for shape in SHAPES:
        inputs = inputs_of(*shape)
        assert_agree(step(*map(tarry.tensor, inputs)), gradients_of(theirs)(*map(torch.tensor, inputs)))
        ours.zero_grad()
    assert len(traces) <= 2
    return step


@pytest.mark.parametrize("flash", [False, True])
def test_a_decoder_trains(flash, every_mode):
    step = check_training(lambda t: decoder(t, flash), lambda *shape: (words(*shape), words(*shape)[:, ::-1].copy()))
    too_long = tarry.tensor(words(2, LONGEST + 1))
    with pytest.raises(AssertionError, match="a sequence of length is longer than 24"):
        step(too_long, too_long)


def test_an_encoder_trains(every_mode):
    check_training(encoder, lambda *shape: (words(*shape), (np.arange(shape[1]) <= words(shape[0], 1)).astype(int)))


@pytest.mark.parametrize("flash", [False, True])
def test_a_decoder_generates_with_a_cache(flash, every_mode):
    torch.manual_seed(0)
    (ours, theirs), traces = twins(lambda t: decoder(t, flash)), []
    forward = counted(lambda ids, cache: ours(ids, cache=cache), traces)
    step = tarry.compile(forward, dynamic={0: AXES, 1: {0: "batch", 2: "past"}})
    for batch, lengths in ((2, (5, 1, 1, 3, 1)), (1, (9, 1, 2)), (3, (1, 1, 1))):
        our_cache = their_cache = None
        for length in lengths:
            with tarry.no_grad(), torch.no_grad():
                got, our_cache = step(tarry.tensor(words(batch, length)), our_cache)
                want, their_cache = theirs(torch.tensor(words(batch, length)), cache=their_cache)
            assert_agree([got, *our_cache[1]], [want, *their_cache[1]])
    assert len(traces) == 2  # without a cache, and with one
