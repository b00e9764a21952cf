"""Position terms. OFA adds none to its embeddings: all of them become attention biases."""

import math

import torch
from torch import Tensor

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
