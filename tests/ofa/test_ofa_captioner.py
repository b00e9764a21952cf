"""OFA through the captioner interface."""

import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from tiny_ofa import write_tokenizer
from torch.nn.functional import cross_entropy
from torchvision import models
from torchvision.transforms import functional as transforms

from alcie.base.errors import AlcieError
from alcie.config.models import Decoding
from alcie.config.ofa import OfaSettings
from alcie.models.captioner import Caption
from alcie.models.ofa.captioner import build
from alcie.models.ofa.checkpoint import read_tokenizer
from alcie.models.ofa.config import END, UNKNOWN

CAPTIONS = ["a red dress", "blue shoes with a black and green bag", "white"]
COLOURS = {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4]}


@pytest.fixture(scope="module")
def resnet():
    torch.manual_seed(0)
    return models.resnet50(zero_init_residual=True).eval()


@pytest.fixture(scope="module")
def compact(tmp_path_factory, resnet):
    folder = tmp_path_factory.mktemp("trunk")
    save_file(resnet.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": "resnet50", "pretrained_cfg": COLOURS}))
    write_tokenizer(folder)
    return OfaSettings(trunk=str(folder), tokenizer=str(folder), image_size=32, width=32, max_tokens=20)


@pytest.fixture(scope="module")
def taught(compact, swatches):
    """A compact model that knows the three captions by heart, and the images' features."""
    torch.manual_seed(0)
    captioner = build(compact)
    features = captioner.encode(captioner.preprocess(swatches))
    optimiser = torch.optim.AdamW(captioner.parameters(), lr=5e-3)
    for _ in range(120):
        logits, targets, _ = captioner.predict(features, captioner.tokenize(CAPTIONS))
        optimiser.zero_grad()
        cross_entropy(logits, targets).backward()
        optimiser.step()
    return captioner.eval(), features


@pytest.mark.parametrize("beams", [1, 3])
def test_decoding_stops_at_the_end_token_batched_or_single(taught, beams):
    captioner, features = taught
    decoding = Decoding(max_new_tokens=20, beams=beams)
    expected = [Caption(text, truncated=False) for text in CAPTIONS]
    assert captioner.generate(features, decoding) == expected
    assert [captioner.generate(row[None], decoding)[0] for row in features] == expected


@pytest.mark.parametrize("beams", [1, 3])
def test_the_limit_counts_the_end_token(taught, beams):
    captioner, features = taught
    assert captioner.generate(features, Decoding(max_new_tokens=4, beams=beams)) == [
        Caption("a red dress", truncated=False),
        Caption("blue shoes with a", truncated=True),
        Caption("white", truncated=False),
    ]


def test_a_limit_past_the_position_table_is_refused(taught):
    captioner, features = taught
    with pytest.raises(AlcieError, match="max_new_tokens is 257"):
        captioner.generate(features, Decoding(max_new_tokens=257))


def test_predictions_are_those_of_each_caption_alone(taught):
    captioner, features = taught
    tokens = captioner.tokenize(CAPTIONS)
    batch = captioner.predict(features, tokens)
    alone = [captioner.predict(row[None], [ids]).logits for row, ids in zip(features, tokens, strict=True)]
    torch.testing.assert_close(batch.logits, torch.cat(alone), atol=1e-4, rtol=0)
    assert batch.targets.tolist() == sum(tokens, [])
    assert batch.lengths.tolist() == [4, 9, 2]


def test_long_captions_are_whole_and_closed(taught):
    [ids] = taught[0].tokenize(["red " * 50])
    assert taught[0].detokenize([ids]) == [("red " * 50).strip()]
    assert ids.index(END) == len(ids) - 1


def test_compact_features_are_the_trunks_under_its_own_normalisation(taught, resnet, swatches):
    pixels = torch.stack([transforms.to_tensor(image.resize((32, 32))) for image in swatches])
    stages = torch.nn.Sequential(*list(resnet.children())[:7])
    expected = stages(transforms.normalize(pixels, **COLOURS)).permute(0, 2, 3, 1)
    torch.testing.assert_close(taught[1], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("keep", [0, 10, None])
@given(text=st.text() | st.just("crêpe </s> <pad>"))
def test_a_cut_tokenizer_encodes_any_text(ofa_folder, keep, text):
    tokenizer = read_tokenizer(ofa_folder, keep)
    ids = tokenizer.encode(text).ids
    assert tokenizer.decode(ids) == text
    assert all(token > UNKNOWN for token in ids)
    assert keep is None or tokenizer.get_vocab_size() == 4 + 256 + keep


@pytest.mark.parametrize("frozen", [True, False])
def test_a_training_step_in_bfloat16(ofa_folder, swatches, frozen):
    captioner = build(OfaSettings(checkpoint=str(ofa_folder), image_size=32, freeze_trunk=frozen)).train()
    trunk = captioner.network.encoder.embed_images
    statistics = trunk.bn1.running_mean.clone()
    with torch.autocast("cpu", torch.bfloat16):
        features = captioner.encode(captioner.preprocess(swatches))
        logits, targets, _ = captioner.predict(features, captioner.tokenize(CAPTIONS))
        loss = cross_entropy(logits, targets)
        captions = captioner.eval().generate(features, Decoding(max_new_tokens=3, beams=2))
    loss.backward()

    assert len(captions) == 3
    assert logits.dtype == torch.bfloat16
    assert (features.dtype == torch.uint8) != frozen
    assert torch.equal(trunk.bn1.running_mean, statistics) == frozen
    assert trunk.conv1.weight.requires_grad != frozen
    for name, weight in captioner.named_parameters():
        if weight.requires_grad:
            assert weight.grad.dtype == torch.float32 and weight.grad.isfinite().all(), name


def test_freezing_changes_the_cache_key_but_not_the_predictions(ofa_folder, swatches):
    logits, keys = [], set()
    for frozen, size in [(True, 32), (False, 32), (True, 48)]:
        captioner = build(
            OfaSettings(checkpoint=str(ofa_folder), image_size=size, freeze_trunk=frozen)
        ).eval()
        features = captioner.encode(captioner.preprocess(swatches))
        logits.append(captioner.predict(features, captioner.tokenize(CAPTIONS)).logits)
        keys.add(captioner.feature_key)
    torch.testing.assert_close(logits[0], logits[1])
    assert len(keys) == 3


def test_the_seed_decides_the_weights(compact):
    weights = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        weights.append(build(compact).network.encoder.image_proj.weight)
    assert torch.equal(weights[0], weights[1])
    assert not torch.equal(weights[0], weights[2])
