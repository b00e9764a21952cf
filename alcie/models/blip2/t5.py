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


def teacher_forced(language: Any, encoded: Tensor, inputs: Tensor, at: Tensor) -> Tensor:
    """The last state at the places `at` of the decoder's padded `inputs`, counted row after row."""
    bias = _causal_bias(language, inputs.shape[1])

    def pad(tokens: Tensor) -> Tensor:
        padded = tokens.new_zeros(inputs.numel(), tokens.shape[1])
        return padded.index_copy(0, at, tokens).unflatten(0, inputs.shape)

    def attend_self(_: int, attention: Any, tokens: Tensor) -> Tensor:
        queries, keys, values = (pad(part(tokens)) for part in (attention.q, attention.k, attention.v))
        return _mix(attention, queries, keys, values, bias).flatten(0, 1).index_select(0, at)

    def attend_image(_: int, attention: Any, tokens: Tensor) -> Tensor:
        mixed = _mix(attention, pad(attention.q(tokens)), attention.k(encoded), attention.v(encoded))
        return mixed.flatten(0, 1).index_select(0, at)

    return _layers(language, inputs.flatten()[at], attend_self, attend_image)


def _repeats(written: Tensor, size: int) -> Tensor:
    """For each caption, the ids that would complete an n-gram of this size that it already has, among -1s."""
    if not 0 < size <= written.shape[1]:
        return written[:, :0]
    grams, latest = written.unfold(1, size, 1), written[:, None, written.shape[1] - size + 1 :]
    return grams[..., -1].where((grams[..., :-1] == latest).all(-1), -1)


def greedy(
    language: Any,
    encoded: Tensor,
    choose: Callable[[Tensor, Tensor], Tensor],
    end: int,
    limit: int,
    no_repeat_ngram: int,
) -> Tensor:
    """[captions, limit] ids, padded with `end`. A caption leaves the batch as soon as it has ended.

    `choose` takes each caption's last state and its forbidden ids, and gives its next id.
    """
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

    captions = torch.full((len(encoded), 1 + limit), end, device=encoded.device)
    captions[:, 0] = language.config.decoder_start_token_id  # As in transformers, it counts in n-grams.
    running = torch.arange(len(encoded), device=encoded.device)
    for step in range(1, 1 + limit):
        written = captions[running, :step]
        hidden = _layers(language, written[:, -1], attend_self, attend_image)
        captions[running, step] = ids = choose(hidden, _repeats(written, no_repeat_ngram))
        going = (ids != end).nonzero()[:, 0]  # The step's one wait for a GPU.
        if not len(going):
            break
        if len(going) < len(running):
            running = running[going]
            image[:], past[:] = (
                [(keys[going], values[going]) for keys, values in kept] for kept in (image, past)
            )
    return captions[:, 1:]
