"""Known facts in a prompt. An exported captioner carries this file's text, so it imports no ALCIE.

Facts are put in as token ids, after the processor has done its work, so no value can act as a template or an image.
"""

import sys
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList, NoRepeatNGramLogitsProcessor

MOST_TOKENS = 256
"""Of one fact. The rest of a longer one is not read."""
Told = Sequence[Sequence[int]]


def encode(tokenizer: Any, facts: Sequence[Mapping[str, str]]) -> list[list[int]]:
    """Each image's facts as the ids of lines such as "brand: Acme;", by name. An empty value has no line."""

    def line(text: str) -> list[int]:
        ids = tokenizer(text, add_special_tokens=False, split_special_tokens=True).input_ids[:MOST_TOKENS]
        # A vocabulary such as T5's can spell "</s>" with nothing but that token itself.
        return [token for token in ids if token not in special]

    special = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    closing = line(";\n")
    return [
        [
            token
            for name, value in sorted(own.items())
            if value.strip()
            for token in [*line(" ".join(f"{name}: {value}".split())), *closing]
        ]
        for own in facts
    ]


def insert(inputs: Mapping[str, Any], told: Told, tail: int, pad: int) -> dict[str, Any]:
    """A processor's inputs, with each row's facts before its last `tail` tokens. Padding stays on the left."""
    prompts, longest = inputs["input_ids"], max(map(len, told))
    width = prompts.shape[1]
    # To each row are joined its facts and at least one column of padding. `order` then puts them in place.
    ids = torch.tensor([[*own, *[pad] * (1 + longest - len(own))] for own in told])
    real = (torch.arange(1 + longest) < torch.tensor([len(own) for own in told])[:, None]).long()
    head, rest = range(width - tail), range(width - tail, width)
    order = torch.tensor(
        [
            [*[width + longest] * (longest - len(own)), *head, *range(width, width + len(own)), *rest]
            for own in told
        ]
    ).to(prompts.device, non_blocking=True)
    more = {"input_ids": ids, "attention_mask": real, "token_type_ids": 0 * ids, "mm_token_type_ids": 0 * ids}
    return dict(inputs) | {
        key: torch.cat([inputs[key], more[key].to(inputs[key], non_blocking=True)], 1).gather(1, order)
        for key in more.keys() & inputs.keys()
    }


def request(inputs: Mapping[str, Any], told: Told, tail: int, generation: Any) -> dict[str, Any]:
    """All that `generate` takes. Its ban on repeated n-grams reads the prompt too, so the facts are hidden from it."""
    asked, longest = insert(inputs, told, tail, generation.pad_token_id), max(map(len, told))
    if not (longest and generation.no_repeat_ngram_size) or generation.decoder_start_token_id is not None:
        return asked | {"generation_config": generation}
    ban, generation = NoRepeatNGramLogitsProcessor(generation.no_repeat_ngram_size), deepcopy(generation)
    generation.no_repeat_ngram_size = 0
    head = inputs["input_ids"][:, : inputs["input_ids"].shape[1] - tail]

    def blind(ids: Tensor, scores: Tensor) -> Tensor:
        heads = head.repeat_interleave(len(ids) // len(head), 0)  # One for each beam.
        return ban(torch.cat([heads, ids[:, head.shape[1] + longest :]], 1), scores)

    return asked | {"generation_config": generation, "logits_processor": LogitsProcessorList([blind])}


def parse(arguments: Sequence[str], names: Sequence[str]) -> list[tuple[str, dict[str, str]]]:
    """The images of a command line, each with the NAME=VALUE that follow it."""
    images: list[tuple[str, dict[str, str]]] = []
    for argument in arguments:
        name = next((name for name in names if argument.lower().startswith(f"{name.lower()}=")), None)
        if name and images:
            images[-1][1][name] = argument[len(name) + 1 :]
        elif "=" in argument and not Path(argument).is_file():
            sys.exit(
                f"'{argument}' is no image, nor a fact that follows one. The facts are {', '.join(names)}"
            )
        else:
            images.append((argument, {}))
    return images
