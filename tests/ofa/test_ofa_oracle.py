"""Our network against the outputs of the authors' own."""

import json

import pytest
import torch
from tiny_ofa import ORACLE
from transformers import GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput

from alcie.config.models import Decoding
from alcie.models.ofa import checkpoint
from alcie.models.ofa.config import END, PAD, START, OfaConfig
from alcie.models.ofa.generation import search
from alcie.models.ofa.layers import patch_rows, token_rows


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def grid(reference_network, golden):
    return reference_network.see(golden["pixel_values"])


@pytest.fixture(scope="module")
def context(reference_network, golden, grid):
    return reference_network.read(grid, golden["input_ids"])


def test_encoder(reference_network, golden, grid):
    encoded = reference_network.encoder(grid, golden["input_ids"])
    assert_close(grid.permute(0, 3, 1, 2), golden["resnet_features"])
    assert_close(encoded.positions, golden["encoder_position_embedding"][0])
    assert_close(encoded.states, golden["encoder_output"])


def test_logits(reference_network, golden, context):
    states, _ = reference_network.decode(golden["decoder_input_ids"], context)
    real = golden["labels"] != -100
    assert_close(reference_network.logits(states)[real], golden["logits"][real])


def test_cached_steps_give_the_same_logits(reference_network, golden, context):
    past = []
    for step, ids in enumerate(golden["decoder_input_ids"].T):
        states, past = reference_network.decode(ids[:, None], context, past)
        real = golden["labels"][:, step] != -100
        assert_close(reference_network.logits(states)[real, 0], golden["logits"][real, step])


def test_greedy_ids(reference_network, golden, context):
    assert (
        search(reference_network, context, Decoding(max_new_tokens=12))
        == golden["greedy_ids"][:, 1:].tolist()
    )


class Uncached(PreTrainedModel, GenerationMixin):
    """Runs the whole network at every step, for one image."""

    def __init__(self, network, grid, prompt):
        super().__init__(PreTrainedConfig(vocab_size=network.config.vocab_size))
        self.network, self.grid, self.prompt = network, grid, prompt

    def forward(self, input_ids, **_):
        context = self.network.read(self.grid.expand(len(input_ids), -1, -1, -1), self.prompt[None])
        return CausalLMOutput(logits=self.network.logits(self.network.decode(input_ids, context)[0]))


@pytest.mark.parametrize(("beams", "ngram"), [(1, 2), (3, 0), (5, 3), (4, 1)])
def test_cached_batched_search_equals_uncached_single(reference_network, golden, grid, context, beams, ngram):
    fixed = {"use_cache": False, "eos_token_id": END, "pad_token_id": PAD, "suppress_tokens": [PAD]}
    plain = [
        Uncached(reference_network, image, prompt).generate(
            torch.tensor([[START]]), max_new_tokens=14, num_beams=beams, no_repeat_ngram_size=ngram, **fixed
        )
        for image, prompt in zip(grid, golden["input_ids"], strict=True)
    ]
    decoding = Decoding(max_new_tokens=14, beams=beams, no_repeat_ngram=ngram)
    assert search(reference_network, context, decoding) == [ids[0, 1:].tolist() for ids in plain]


@pytest.mark.parametrize("buckets", [8, 256])
def test_token_rows(golden, buckets):
    assert (
        token_rows(torch.arange(-1023, 1024), buckets).tolist() == golden[f"token_bucket_{buckets}"].tolist()
    )


@pytest.mark.parametrize(("buckets", "name"), [(7, "image_bucket_7"), (42, "image_bucket_42_corner")])
def test_patch_rows(golden, buckets, name):
    theirs = golden[name][1:, 1:]
    patch = torch.arange(len(theirs))
    assert patch_rows(patch // buckets, patch % buckets, buckets).tolist() == theirs.tolist()


@pytest.mark.parametrize("size", ["tiny", "large"])
def test_published_sizes_load_strictly(size, monkeypatch):
    theirs = json.loads((ORACLE / "keys.json").read_text())[size]
    tensors = {key: torch.empty(shape, device="meta") for key, shape in theirs["keys"].items()}
    monkeypatch.setattr(checkpoint, "_read_tensors", lambda name: tensors)
    monkeypatch.setattr(torch, "equal", lambda one, other: one.shape == other.shape)  # Meta has no values.
    network = checkpoint.load_network(size, OfaConfig(**theirs["config"]))

    ours = {key: list(tensor.shape) for key, tensor in network.state_dict().items()}
    assert ours.items() <= theirs["keys"].items()
    drawing = (
        "embed_image_positions",
        "image_pos_ln",
        "code_layernorm_embedding",
        "image_rel_pos_table_list",
    )
    unused = sum(tensors[key].numel() for key in tensors.keys() - ours if key.split(".")[1] in drawing)
    assert sum(weight.numel() for weight in network.parameters()) + unused == theirs["parameters"]
