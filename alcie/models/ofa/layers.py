"""OFA's transformer layers. Attributes carry the names that checkpoints use."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_FARTHEST = 1023  # Fixed by the authors, whatever the size of the position table.


def split_heads(vectors: Tensor, heads: int) -> Tensor:
    """[..., length, width] to [..., heads, length, width / heads]."""
    return vectors.unflatten(-1, (heads, -1)).transpose(-2, -3)


def attention_scale(head_width: int) -> float:
    """OFA's factor on every dot product: the usual one, over the square root of 2."""
    return (2 * head_width) ** -0.5


def absolute_bias(queries: Tensor, keys: Tensor, heads: int) -> Tensor:
    """[1, heads, queries, keys], from projected position vectors."""
    queries, keys = split_heads(queries, heads), split_heads(keys, heads)
    return ((queries * attention_scale(queries.shape[-1])) @ keys.mT)[None]


def token_rows(distance: Tensor, buckets: int) -> Tensor:
    """The row of a relative table for query minus key position: exact nearby, logarithmic beyond."""
    near = buckets // 2
    size = distance.abs()
    far = near + torch.ceil(torch.log(size.clamp(min=near) / near) / math.log(_FARTHEST / near) * (near - 1))
    return buckets - 1 + distance.sign() * torch.where(size <= near, size, far.long())


def patch_rows(row: Tensor, column: Tensor, buckets: int) -> Tensor:
    """The row of a relative table for each pair of patches, [queries, keys]."""
    down, across = row[:, None] - row + buckets - 1, column[:, None] - column + buckets - 1
    return down * (2 * buckets - 1) + across


class KeysValues(NamedTuple):
    """What an attention block looks at, each [batch, heads, length, head width]."""

    keys: Tensor
    values: Tensor


class Attention(nn.Module):
    """Multi-head attention with an additive bias and a learned scale for each head."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj = nn.Linear(width, width)
        self.k_proj = nn.Linear(width, width)
        self.v_proj = nn.Linear(width, width)
        self.out_proj = nn.Linear(width, width)
        self.c_attn = nn.Parameter(torch.ones(heads))

    def project(self, source: Tensor) -> KeysValues:
        return KeysValues(*(split_heads(part(source), self.heads) for part in (self.k_proj, self.v_proj)))

    def forward(self, x: Tensor, source: KeysValues, bias: Tensor) -> Tensor:
        queries = split_heads(self.q_proj(x), self.heads)
        mixed = functional.scaled_dot_product_attention(
            queries, *source, attn_mask=bias.contiguous(), scale=attention_scale(queries.shape[-1])
        )
        return self.out_proj((mixed * self.c_attn[:, None, None]).transpose(1, 2).flatten(2))


class EncoderLayer(nn.Module):
    """Self-attention and feed-forward, each with NormFormer's extra normalisation."""

    def __init__(self, width: int, heads: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.self_attn = Attention(width, heads)
        self.self_attn_mid_layer_norm = nn.LayerNorm(width)
        self.final_layer_norm = nn.LayerNorm(width)
        self.fc1 = nn.Linear(width, hidden)
        self.ffn_layer_norm = nn.LayerNorm(hidden)
        self.fc2 = nn.Linear(hidden, width)
        self.dropout = nn.Dropout(dropout)

    def attend(self, x: Tensor, bias: Tensor, past: KeysValues | None = None) -> tuple[Tensor, KeysValues]:
        normal = self.self_attn_layer_norm(x)
        seen = self.self_attn.project(normal)
        if past is not None:
            seen = KeysValues(*(torch.cat(pair, dim=2) for pair in zip(past, seen, strict=True)))
        return x + self.dropout(self.self_attn_mid_layer_norm(self.self_attn(normal, seen, bias))), seen

    def feed_forward(self, x: Tensor) -> Tensor:
        hidden = self.ffn_layer_norm(functional.gelu(self.fc1(self.final_layer_norm(x))))
        return x + self.dropout(self.fc2(hidden))

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        return self.feed_forward(self.attend(x, bias)[0])


class DecoderLayer(EncoderLayer):
    """The same, with attention to the encoder's output in between."""

    def __init__(self, width: int, heads: int, hidden: int, dropout: float) -> None:
        super().__init__(width, heads, hidden, dropout)
        self.cross_attn_layer_norm = nn.LayerNorm(width)
        self.cross_attn = Attention(width, heads)
        self.cross_attn_mid_layer_norm = nn.LayerNorm(width)

    def look(self, x: Tensor, source: KeysValues, bias: Tensor) -> Tensor:
        # An image's beams, one token each, become a row of queries, so that its keys are held only once.
        queries = self.cross_attn_layer_norm(x).reshape(len(source.keys), -1, x.shape[-1])
        found = self.cross_attn(queries, source, bias).reshape(x.shape)
        return x + self.dropout(self.cross_attn_mid_layer_norm(found))

    def forward(  # type: ignore[override]
        self, x: Tensor, bias: Tensor, past: KeysValues | None, source: KeysValues, cross: Tensor
    ) -> tuple[Tensor, KeysValues]:
        x, seen = self.attend(x, bias, past)
        return self.feed_forward(self.look(x, source, cross)), seen
