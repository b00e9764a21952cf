"""Greedy and beam decoding, by transformers' search."""

from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput

from alcie.config.models import Decoding
from alcie.models.ofa.config import END, PAD, START
from alcie.models.ofa.layers import KeysValues
from alcie.models.ofa.network import Context, Ofa


class _Steps(PreTrainedModel, GenerationMixin):
    """Presents the decoder, for one batch of images, as a language model from ids to next-token logits.

    transformers' cache interface changes between minor releases, so it is told that there is no cache. Ours
    follows the beams by finding which of the last step's sequences each new one extends.
    """

    def __init__(self, network: Ofa, context: Context) -> None:
        super().__init__(PreTrainedConfig(vocab_size=network.config.vocab_size))
        self.network, self.context = network, context
        self.past: list[KeysValues] = []
        self.previous = torch.empty(0)

    def prepare_inputs_for_generation(self, input_ids: Tensor, *_: Any, **__: Any) -> dict[str, Tensor]:
        return {"input_ids": input_ids}

    def forward(self, input_ids: Tensor, **_: Any) -> CausalLMOutput:
        beams = input_ids.unflatten(0, (len(self.context.layers[0].keys), -1))  # [images, beams, length]
        if self.past and beams.shape[1] > 1:
            extends = (beams[:, :, None, :-1] == self.previous[:, None]).all(-1)
            first = torch.arange(0, len(input_ids), beams.shape[1], device=input_ids.device)
            parents = (first[:, None] + extends.int().argmax(-1)).flatten()
            self.past = [KeysValues(keys[parents], values[parents]) for keys, values in self.past]
        self.previous = beams.clone()
        states, self.past = self.network.decode(input_ids[:, -1:], self.context, self.past)
        return CausalLMOutput(logits=self.network.logits(states))


def search(network: Ofa, context: Context, decoding: Decoding) -> list[list[int]]:
    """The ids generated for each image, with the end token if it was reached."""
    keys = context.layers[0].keys
    found = _Steps(network, context).generate(
        torch.full((len(keys), 1), START, device=keys.device),
        generation_config=GenerationConfig(
            max_new_tokens=decoding.max_new_tokens,
            num_beams=decoding.beams,
            no_repeat_ngram_size=decoding.no_repeat_ngram,
            do_sample=False,
            use_cache=False,
            bos_token_id=START,
            pad_token_id=PAD,
            eos_token_id=END,
            suppress_tokens=[PAD],
        ),
    )
    return [ids[: ids.index(END) + 1] if END in ids else ids for ids in found[:, 1:].tolist()]
