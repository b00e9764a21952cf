"""A frozen text encoder's token states, of which none depends on what else was encoded.

A matrix product's rounding depends on its shape, so a sentence always meets the same one. BERT and RoBERTa take
sentences of any lengths end to end, in a matrix of fixed height. Other models take full batches of one length.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from alcie.models.devices import without_tf32

Tokens = Sequence[Sequence[int]]
# Fewer tokens a batch leave the processor waiting for weights; more are wasted on filling up the last one.
BATCH_TOKENS = {"cpu": 256, "cuda": 2048}


def _end_to_end(model: Any, batch: Tokens, height: int) -> Sequence[Tensor]:
    """The model's own layers, but for attention, which takes each run of equally long sentences apart."""
    runs = [torch.tensor(list(run), device=model.device) for _, run in groupby(batch, len)]
    sizes, heads = [run.numel() for run in runs], model.config.num_attention_heads
    used = sum(sizes)

    def filled(parts: list[Tensor]) -> Tensor:
        rows = [part.flatten(0, 1) for part in parts]
        return torch.cat([*rows, rows[0].new_zeros(max(0, height - used), rows[0].shape[1])])

    def attend(run: Tensor, *parts: Tensor) -> Tensor:
        queries, keys, values = (part.view(*run.shape, heads, -1).transpose(1, 2) for part in parts)
        return functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)

    hidden = filled([model.embeddings(input_ids=run) for run in runs])
    for layer in model.encoder.layer:
        own = layer.attention.self
        parts = (part(hidden)[:used].split(sizes) for part in (own.query, own.key, own.value))
        hidden = layer.attention.output(filled(list(map(attend, runs, *parts))), hidden)
        hidden = layer.output(layer.intermediate(hidden), hidden)
    return hidden[:used].split([len(ids) for ids in batch])


def _stacked(model: Any, batch: Tokens, height: int) -> Sequence[Tensor]:
    rows = [batch[row % len(batch)] for row in range(max(1, height // len(batch[0])))]
    ids = torch.tensor(rows, device=model.device)
    return model(input_ids=ids, attention_mask=torch.ones_like(ids))[0][: len(batch)].unbind()


def token_states(model: Any, tokens: Tokens) -> Iterator[tuple[int, Tensor]]:
    """Each sentence's position in `tokens` and its last states, [length, width], shortest first."""
    config, height = model.config, BATCH_TOKENS[model.device.type]
    mixed = config.model_type in ("bert", "roberta") and not config.is_decoder
    batches: list[list[int]] = []
    room = last = 0
    for at in sorted(range(len(tokens)), key=lambda at: len(tokens[at])):
        length = len(tokens[at])
        if length > room or not (mixed or length == last):
            batches.append([])
            room = height
        batches[-1].append(at)
        room, last = room - length, length
    for batch in batches:
        with torch.inference_mode(), without_tf32():
            states = (_end_to_end if mixed else _stacked)(model, [tokens[at] for at in batch], height)
        yield from zip(batch, states, strict=True)
