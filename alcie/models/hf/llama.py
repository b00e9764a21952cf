"""A Llama's own layers, on just the tokens that count.

Tokens lie end to end, so that padding meets no linear layer, and the words before the image, which all prompts
share, go through once a batch. Only attention sees the usual grid of [captions, places].
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import NoRepeatNGramLogitsProcessor
from transformers.models.llama.modeling_llama import rotate_half

from alcie.config.models import Decoding

Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""A layer's number, and its queries, keys and values as [tokens, heads, width], to what attention makes of them."""


def _layers(language: Any, hidden: Tensor, places: Tensor, attend: Attend, wanted: Tensor | slice) -> Tensor:
    """The last states of the `wanted` ones among [tokens, width]."""
    cos, sin = (part[0, :, None] for part in language.rotary_emb(hidden, places[None]))
    for number, layer in enumerate(language.layers):
        own, normed = layer.self_attn, layer.input_layernorm(hidden)
        queries, keys, values = (
            part(normed).unflatten(1, (-1, own.head_dim)) for part in (own.q_proj, own.k_proj, own.v_proj)
        )
        queries, keys = ((part * cos + rotate_half(part) * sin).to(values.dtype) for part in (queries, keys))
        mixed = attend(number, queries, keys, values).flatten(1)
        if layer is language.layers[-1]:  # Nothing reads the others any more.
            hidden, mixed = hidden[wanted], mixed[wanted]
        hidden = hidden + own.o_proj(mixed)
        hidden = hidden + layer.mlp(layer.post_attention_layernorm(hidden))
    return language.norm(hidden)


def teacher_forced(
    language: Any, inputs: Tensor, shared: int, sizes: Sequence[int], past: list[list[Tensor]] | None = None
) -> Tensor:
    """The state that predicts each caption's each token. `past` receives each layer's keys and values.

    `inputs` is [captions, places, width]: prompts of one length, alike in their first `shared` places, and then
    captions of `sizes` tokens, less the last one and padded on the right.
    """
    captions, width = inputs.shape[:2]
    first, place = width - max(sizes), torch.arange(width)
    used = place < first + torch.tensor(sizes)[:, None]
    own = used.clone()
    own[1:, :shared] = False
    grid = own.flatten().cumsum(0).view_as(own) - 1  # Each place's token; padding repeats its row's last.
    grid[1:, :shared] = grid[0, :shared]
    cells, wanted = own.flatten().nonzero()[:, 0], grid[used & (place >= first)]
    cells, wanted, grid = (part.to(inputs.device) for part in (cells, wanted, grid.flatten()))

    def attend(_: int, *parts: Tensor) -> Tensor:
        spread = [
            part.index_select(0, grid).unflatten(0, (captions, width)).transpose(1, 2) for part in parts
        ]
        if past is not None:
            past.append(spread[1:])
        queries, keys, values = spread
        mixed = functional.scaled_dot_product_attention(
            queries, keys, values, is_causal=True, enable_gqa=True
        )
        return mixed.transpose(1, 2).flatten(0, 1).index_select(0, cells)

    return _layers(language, inputs.flatten(0, 1).index_select(0, cells), cells % width, attend, wanted)


def greedy(
    language: Any, head: nn.Module, ids: Tensor, prompts: Tensor, shared: int, end: int, decoding: Decoding
) -> Tensor:
    """[captions, limit] ids, padded with `end`. A caption leaves the batch as soon as it has ended."""
    past: list[list[Tensor]] = []
    hidden = teacher_forced(language, prompts, shared, [1] * len(prompts), past)

    def attend(number: int, queries: Tensor, *new: Tensor) -> Tensor:
        past[number] = [
            torch.cat([old, part[:, :, None]], 2) for old, part in zip(past[number], new, strict=True)
        ]
        grouped = queries.unflatten(1, (new[0].shape[1], -1))  # The heads that share keys, as so many places.
        return functional.scaled_dot_product_attention(grouped, *past[number]).flatten(1, 2)

    # As in transformers, the prompt's n-grams count as written.
    written = functional.pad(ids, (0, decoding.max_new_tokens or 0), value=end).repeat(len(prompts), 1)
    running = torch.arange(len(prompts), device=ids.device)
    for place in range(len(ids), written.shape[1]):
        logits = head(hidden)
        if decoding.no_repeat_ngram:
            logits = NoRepeatNGramLogitsProcessor(decoding.no_repeat_ngram)(written[running, :place], logits)
        written[running, place] = chosen = logits.argmax(-1)
        going = (chosen != end).nonzero()[:, 0]
        if not len(going) or place + 1 == written.shape[1]:
            break
        if len(going) < len(running):
            running, chosen = running[going], chosen[going]
            past[:] = [[part[going] for part in layer] for layer in past]
        places = torch.full_like(chosen, place)
        hidden = _layers(language, language.embed_tokens(chosen), places, attend, slice(None))
    return written[:, len(ids) :]
