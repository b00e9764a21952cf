"""Minimum Bayes risk decoding (Eikema and Aziz, 2020): of the greedy caption and some drawn ones, the most agreed.

An exported captioner carries this file's text, so it imports no ALCIE.
"""

import copy
from collections import Counter
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessor, LogitsProcessorList

TEMPERATURE = 0.5


def next_tokens(logits: Tensor, draws: int, step: int) -> Tensor:
    """A token for each row. An image has `1 + draws` rows, of which the first is greedy.

    The best of the logits plus Gumbel noise is a sample. The noise depends on the step and the draw alone, so that a
    caption is the same in any batch, at any time and on any device.
    """
    if not draws:
        return logits.argmax(-1)
    uniform = torch.rand(logits.shape[1], draws, generator=torch.Generator().manual_seed(step)).T
    noise = torch.cat([torch.zeros(1, logits.shape[1]), -TEMPERATURE * (-uniform.log()).log()])
    return (logits.unflatten(0, (-1, 1 + draws)) + noise.to(logits.device)).argmax(-1).flatten()


def most_agreed(written: Tensor, end: int, draws: int) -> list[int]:
    """Each image's first row with the highest mean F1 against its others, over tokens and pairs of tokens."""
    cut = [ids[: ids.index(end)] if end in ids else ids for ids in written.tolist()]
    grams = [Counter([*ids, *pairwise(ids)]) for ids in cut]

    def agreement(row: int) -> float:
        ours, first = grams[row], row - row % (1 + draws)
        others = grams[first:row] + grams[row + 1 : first + 1 + draws]
        return round(sum((ours & one).total() / max((ours + one).total(), 1) for one in others), 9)

    return [max(range(first, first + 1 + draws), key=agreement) for first in range(0, len(cut), 1 + draws)]


class _Drawn(LogitsProcessor):
    """Leaves transformers' sampling one token to take."""

    def __init__(self, draws: int) -> None:
        self.draws, self.start = draws, -1

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        if self.start < 0:
            self.start = input_ids.shape[1]
        chosen = next_tokens(scores, self.draws, input_ids.shape[1] - self.start)
        return torch.full_like(scores, -torch.inf).scatter(1, chosen[:, None], 0.0)


def generate(model: Any, generation: GenerationConfig, draws: int, **inputs: Any) -> Tensor:
    """What `model.generate` returns, a row an image. With no draws, it is just that."""
    if not draws:
        return model.generate(**inputs, generation_config=generation)
    config: Any = copy.copy(generation)
    config.do_sample, config.num_return_sequences, drawn = True, 1 + draws, _Drawn(draws)
    rows = model.generate(**inputs, generation_config=config, logits_processor=LogitsProcessorList([drawn]))
    return rows[most_agreed(rows[:, drawn.start :], config.eos_token_id, draws)]
