"""Multi-head attention and the transformer's layers, with PyTorch's names and layouts.

In the masks of these modules, unlike that of scaled_dot_product_attention, True marks what may not be seen.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar

from .. import _C
from .._base import choose
from .._creation import full, zeros
from .._tensor import Tensor
from ..errors import ArgumentError
from . import functional as F
from . import init
from .containers import ModuleList
from .layers import LayerNorm, Linear
from .module import Module, Parameter
from .stateless import Dropout


class MultiheadAttention(Module):
    """With need_weights=False it is flash attention, and stores no scores."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = False,
        **placement: Any,
    ) -> None:
        super().__init__()
        if num_heads < 1 or embed_dim % num_heads:
            raise ArgumentError(f"MultiheadAttention: a width of {embed_dim} does not divide into {num_heads} heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.dropout, self.batch_first = dropout, batch_first
        self.in_proj_weight = init.xavier_uniform_(Parameter(zeros(3 * embed_dim, embed_dim, **placement)))
        self.register_parameter("in_proj_bias", Parameter(zeros(3 * embed_dim, **placement)) if bias else None)
        self.out_proj = Linear(embed_dim, embed_dim, bias, **placement)
        if bias:
            init.zeros_(self.out_proj.bias)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        options: _C.MultiheadOptions = {
            "key_padding_mask": key_padding_mask,
            "attn_mask": attn_mask,
            "is_causal": is_causal,
            "dropout_p": self.dropout if self.training else 0.0,
            "batch_first": self.batch_first,
            "need_weights": need_weights,
            "average_attn_weights": average_attn_weights,
        }
        # out_proj is called as a module, so that it may be replaced or have hooks.
        projections = self.in_proj_weight, self.in_proj_bias, None, None
        heads, *weights = _C.multihead_attention(query, key, value, self.num_heads, *projections, options)
        return self.out_proj(heads), weights[0] if weights else None


class TransformerLayer(Module):
    """Some attentions and a perceptron, each a residual branch N with its own normN and dropoutN."""

    _attentions: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        **placement: Any,
    ) -> None:
        super().__init__()
        for name in self._attentions:
            self.add_module(
                name, MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first, **placement)
            )
        self.linear1 = Linear(d_model, dim_feedforward, bias, **placement)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, **placement)
        for branch in range(1, len(self._attentions) + 2):
            self.add_module(f"norm{branch}", LayerNorm(d_model, layer_norm_eps, bias=bias, **placement))
            self.add_module(f"dropout{branch}", Dropout(dropout))
        self.norm_first = norm_first
        named = {"relu": F.relu, "gelu": F.gelu}
        self.activation = choose(named, activation, "activation") if isinstance(activation, str) else activation

    def _perceptron(self, x: Tensor) -> Any:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))

    def _run(self, x: Tensor, *attentions: Callable[[Tensor], Tensor]) -> Tensor:
        for number, branch in enumerate((*attentions, self._perceptron), 1):
            norm, dropout = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
            x = x + dropout(branch(norm(x))) if self.norm_first else norm(x + dropout(branch(x)))
        return x


class TransformerEncoderLayer(TransformerLayer):
    _attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        return self._run(
            src, lambda x: self.self_attn(x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal)[0]
        )


class TransformerDecoderLayer(TransformerLayer):
    _attentions = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
    ) -> Tensor:
        return self._run(
            tgt,
            lambda x: self.self_attn(x, x, x, tgt_key_padding_mask, False, tgt_mask, is_causal=tgt_is_causal)[0],
            lambda x: self.multihead_attn(x, memory, memory, memory_key_padding_mask, False, memory_mask)[0],
        )


class Layers(Module):
    """Copies of one layer, and then perhaps a normalisation."""

    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Tensor, *arguments: Any, **keywords: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *arguments, **keywords)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(Layers):
    def __init__(
        self, encoder_layer: Module, num_layers: int, norm: Module | None = None, enable_nested_tensor: bool = True
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Any:
        return self._run(src, mask, src_key_padding_mask, bool(is_causal))


class TransformerDecoder(Layers):
    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(self, tgt: Tensor, memory: Tensor, *masks: Any, **named_masks: Any) -> Any:
        return self._run(tgt, memory, *masks, **named_masks)


class Transformer(Module):
    """An encoder and a decoder. The arguments after the numbers of layers are those of the layers."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        *options: Any,
        **named_options: Any,
    ) -> None:
        super().__init__()
        first = TransformerEncoderLayer(d_model, nhead, *options, **named_options)
        second = TransformerDecoderLayer(d_model, nhead, *options, **named_options)
        self.encoder = TransformerEncoder(first, num_encoder_layers, copy.deepcopy(first.norm1))
        self.decoder = TransformerDecoder(second, num_decoder_layers, copy.deepcopy(first.norm1))
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        *,
        tgt_is_causal: bool = False,
    ) -> Any:
        memory = self.encoder(src, src_mask, src_key_padding_mask)
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self.decoder(tgt, memory, *masks, tgt_is_causal=tgt_is_causal)

    @staticmethod
    def generate_square_subsequent_mask(sz: int, **placement: Any) -> Tensor:
        return full((sz, sz), -math.inf, **placement).triu(1)
