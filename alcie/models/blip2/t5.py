"""A frozen T5 decoder, run on real tokens alone.

transformers pushes padding and finished captions through every layer, which for short captions is over a third of
the work. These passes use the same weights and give the same values; only attention sees a padded batch.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Attend = Callable[[int, Any, Tensor], Tensor]
"""(layer number, attention module, normalised tokens) to the attended values, a row a token."""


def _heads(attention: Any, values: Tensor) -> Tensor:
    """[captions, positions, width] to [captions, heads, positions, head width]."""
    return values.unflatten(-1, (attention.n_heads, -1)).transpose(1, 2)


def _mix(attention: Any, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
    queries, keys, values = (_heads(attention, part) for part in (queries, keys, values))
    bias = None if bias is None else bias.to(queries.dtype)
    mixed = functional.scaled_dot_product_attention(queries, keys, values, bias, scale=1.0)
    return mixed.transpose(1, 2).flatten(2)


def _layers(language: Any, ids: Tensor, attend_self: Attend, attend_image: Attend) -> Tensor:
    hidden = language.decoder.embed_tokens(ids)
    for number, block in enumerate(language.decoder.block):
        own, cross, feed = block.layer
        hidden = hidden + own.SelfAttention.o(attend_self(number, own.SelfAttention, own.layer_norm(hidden)))
        attention = cross.EncDecAttention
        hidden = hidden + attention.o(attend_image(number, attention, cross.layer_norm(hidden)))
        hidden = feed(hidden)
    return scaled(language, language.decoder.final_layer_norm(hidden))


def scaled(language: Any, hidden: Tensor) -> Tensor:
    """The original T5 scales its last state before the output layer; Flan-T5 does not."""
    return hidden * language.config.d_model**-0.5 if language.config.scale_decoder_outputs else hidden


def _causal_bias(language: Any, length: int) -> Tensor:
    bias = language.decoder.block[0].layer[0].SelfAttention.compute_bias(length, length)
    return bias + torch.full_like(bias, -torch.inf).triu(1)


def teacher_forced(language: Any, encoded: Tensor, inputs: Tensor, real: Tensor) -> Tensor:
    """The last state at each position where `real`, given the decoder's padded `inputs`."""
    bias, at = _causal_bias(language, inputs.shape[1]), real.flatten().nonzero()[:, 0]

    def pad(tokens: Tensor) -> Tensor:
        return (
            tokens.new_zeros(real.numel(), tokens.shape[1]).index_copy(0, at, tokens).unflatten(0, real.shape)
        )

    def attend_self(_: int, attention: Any, tokens: Tensor) -> Tensor:
        queries, keys, values = (pad(part(tokens)) for part in (attention.q, attention.k, attention.v))
        return _mix(attention, queries, keys, values, bias).flatten(0, 1).index_select(0, at)

    def attend_image(_: int, attention: Any, tokens: Tensor) -> Tensor:
        mixed = _mix(attention, pad(attention.q(tokens)), attention.k(encoded), attention.v(encoded))
        return mixed.flatten(0, 1).index_select(0, at)

    return _layers(language, inputs[real], attend_self, attend_image)


def greedy(
    language: Any, encoded: Tensor, choose: Callable[[Tensor], Tensor], end: int, limit: int
) -> Tensor:
    """[captions, limit] ids, padded with `end`. A caption leaves the batch as soon as it has ended."""
    attentions = [block.layer[1].EncDecAttention for block in language.decoder.block]
    image = [(attention.k(encoded), attention.v(encoded)) for attention in attentions]
    past = [(keys[:, :0], values[:, :0]) for keys, values in image]
    bias = _causal_bias(language, limit)

    def attend_self(number: int, attention: Any, tokens: Tensor) -> Tensor:
        tokens, (keys, values) = tokens[:, None], past[number]
        past[number] = torch.cat([keys, attention.k(tokens)], 1), torch.cat([values, attention.v(tokens)], 1)
        step = keys.shape[1]
        return _mix(attention, attention.q(tokens), *past[number], bias[:, :, step : step + 1, : step + 1])[
            :, 0
        ]

    def attend_image(number: int, attention: Any, tokens: Tensor) -> Tensor:
        return _mix(attention, attention.q(tokens[:, None]), *image[number])[:, 0]

    captions = torch.full((len(encoded), limit), end, device=encoded.device)
    running = torch.arange(len(encoded), device=encoded.device)
    ids = torch.full_like(running, language.config.decoder_start_token_id)
    for step in range(limit):
        captions[running, step] = ids = choose(_layers(language, ids, attend_self, attend_image))
        if not (going := ids != end).all():
            running, ids = running[going], ids[going]
            if not len(running):
                break
            image[:], past[:] = (
                [(keys[going], values[going]) for keys, values in kept] for kept in (image, past)
            )
    return captions
