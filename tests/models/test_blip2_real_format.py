"""BLIP-2, composed by hand from a checkpoint in the real format, against transformers' own."""

import shutil
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from tiny_checkpoints import QUERIES, edit_tensors
from torch.nn.utils.rnn import pad_sequence
from transformers import Blip2ForConditionalGeneration, Blip2Processor

from alcie.config.blip2 import Blip2Settings
from alcie.config.models import Decoding
from alcie.config.training import Training
from alcie.models.blip2.loading import build
from alcie.models.devices import Device
from alcie.models.losses import token_losses
from alcie.models.weights import trained_weights
from alcie.training.optimiser import Optimiser

CAPTIONS = ["a red dress", "blue shoes with a black and green bag", "white"]


@pytest.fixture(scope="module", params=["opt", "t5"])
def pair(request, tiny, pictures):
    folder = tiny[request.param]
    ours = build(Blip2Settings(checkpoint=str(folder))).eval()
    processor = Blip2Processor.from_pretrained(folder)
    with torch.no_grad():
        features = ours.encode(ours.preprocess(pictures))
    return SimpleNamespace(
        kind=request.param,
        folder=folder,
        ours=ours,
        features=features,
        theirs=Blip2ForConditionalGeneration.from_pretrained(folder).eval(),
        processor=processor,
        pixels=processor(images=pictures, return_tensors="pt").pixel_values,
    )


def their_pass(pair, picture, caption):
    """One unpadded caption, through their processor and model: its logits, targets and loss."""
    if pair.kind == "t5":
        labels = pair.processor.tokenizer(caption, return_tensors="pt").input_ids
        output = pair.theirs(**pair.processor(picture, "", return_tensors="pt"), labels=labels)
        return output.logits[0], labels[0], output.loss
    inputs = pair.processor(picture, f"{caption}\n", return_tensors="pt")
    labels = inputs.input_ids.clone()
    labels[:, : QUERIES + 1] = -100
    output = pair.theirs(**inputs, labels=labels)
    return output.logits[0, QUERIES:-1], labels[0, QUERIES + 1 :], output.loss


@torch.no_grad()
def test_a_padded_batch_gives_their_logits_and_losses(pair, pictures):
    prediction = pair.ours.predict(pair.features[:3], pair.ours.tokenize(CAPTIONS))
    logits, targets, losses = zip(*map(their_pass, [pair] * 3, pictures, CAPTIONS), strict=True)
    torch.testing.assert_close(prediction.logits, torch.cat(logits), atol=1e-4, rtol=0)
    assert prediction.targets.tolist() == torch.cat(targets).tolist()
    means = [part.mean() for part in token_losses(prediction).split(prediction.lengths.tolist())]
    torch.testing.assert_close(torch.stack(means), torch.stack(losses))


@pytest.mark.parametrize(("beams", "ngram"), [(1, 0), (1, 2), (5, 3)])
@torch.no_grad()
def test_captions_are_theirs_batched_or_single(pair, beams, ngram):
    decoding = Decoding(max_new_tokens=10, beams=beams, no_repeat_ngram=ngram)
    ids = pair.theirs.generate(pair.pixels, max_new_tokens=10, num_beams=beams, no_repeat_ngram_size=ngram)
    expected = [text.strip() for text in pair.processor.batch_decode(ids, skip_special_tokens=True)]
    captions = pair.ours.generate(pair.features, decoding)
    assert [caption.text for caption in captions] == expected
    assert len(set(expected)) > 2
    assert captions == [pair.ours.generate(row[None], decoding)[0] for row in pair.features]


def test_a_taught_model_stops_at_the_end_token(pair):
    torch.manual_seed(0)
    model = build(Blip2Settings(checkpoint=str(pair.folder), train_language=True)).eval()
    optimiser = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], lr=1e-2, fused=True)
    tokens, features = model.tokenize(CAPTIONS), pair.features[:3]
    for _ in range(70):
        optimiser.zero_grad()
        token_losses(model.predict(features, tokens)).mean().backward()
        optimiser.step()
    for beams in (1, 5):
        whole = model.generate(features, Decoding(max_new_tokens=20, beams=beams))
        assert whole == [(caption, False) for caption in CAPTIONS]
        cut = model.generate(features, Decoding(max_new_tokens=len(tokens[0]), beams=beams))
        assert [caption.truncated for caption in cut] == [False, True, False]


@torch.no_grad()
def test_padding_is_masked_by_length_not_by_id(pair):
    tokens = [[5, 0, 1, 0, pair.ours.end], [pair.ours.end]]
    prediction = pair.ours.predict(pair.features[:2], tokens)
    assert prediction.targets.tolist() == tokens[0] + tokens[1]
    alone = [pair.ours.predict(pair.features[[row]], [tokens[row]]).logits for row in range(2)]
    together = prediction.logits.split([5, 1])
    torch.testing.assert_close(pad_sequence(together), pad_sequence(alone), atol=1e-4, rtol=0)


def test_a_caption_ends_once_and_is_never_cut(pair):
    model = build(Blip2Settings(checkpoint=str(pair.folder), max_tokens=12))
    long, *awkward = model.tokenize(["a red dress " * 9, "a\nbag", "a </s> <image>"])
    assert len(long) > 12 and model.detokenize([long]) == [("a red dress " * 9).strip()]
    for ids in [long, *awkward]:
        assert ids.index(model.end) == len(ids) - 1
        assert pair.theirs.config.image_token_index not in ids


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("train_language", [False, True])
def test_a_step_changes_only_what_is_not_frozen(pair, train_language, precision):
    torch.manual_seed(0)
    model = build(Blip2Settings(checkpoint=str(pair.folder), train_language=train_language)).train()
    trained = {"bridge", "language"} if train_language else {"bridge"}
    assert {name.split(".")[0] for name, part in model.named_modules() if name and part.training} == trained
    assert {name.split(".")[0] for name in trained_weights(model)} == trained

    before = {name: value.clone() for name, value in model.state_dict().items()}
    device = Device("cpu", precision)
    optimiser = Optimiser(model, Training(precision=precision, weight_decay=0.1), 20, device)
    for step in range(8 if precision == "fp16" else 1):  # The loss scale starts high, and overflows.
        with device.autocast():
            prediction = model.predict(pair.features[:3], model.tokenize(CAPTIONS))
        optimiser.backward(token_losses(prediction).mean())
        assert optimiser.step(step)
    after = model.state_dict()
    assert {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])} == trained
    assert all(value.dtype == torch.float32 and value.isfinite().all() for value in after.values())


def test_flan_keeps_its_own_output_layer(tiny):
    stored = load_file(tiny["t5"] / "model.safetensors")
    language = build(Blip2Settings(checkpoint=str(tiny["t5"]))).language
    assert torch.equal(language.lm_head.weight, stored["language_model.lm_head.weight"])
    assert not torch.equal(language.lm_head.weight, language.get_input_embeddings().weight)


def test_a_half_precision_checkpoint_loads_in_float32(pair, tmp_path):
    folder = shutil.copytree(pair.folder, tmp_path / "half")
    edit_tensors(folder / "model.safetensors", lambda held: held.update({k: held[k].half() for k in held}))
    model = build(Blip2Settings(checkpoint=str(folder)))
    assert {weight.dtype for weight in model.parameters()} == {torch.float32}
    assert model.feature_key != pair.ours.feature_key


def test_the_hubs_older_layout_loads(pair, pictures, tmp_path):
    """Shards, and the image processor in a file of its own."""
    pair.theirs.save_pretrained(tmp_path, max_shard_size="30KB")
    pair.processor.image_processor.save_pretrained(tmp_path)
    pair.processor.tokenizer.save_pretrained(tmp_path)
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    model = build(Blip2Settings(checkpoint=str(tmp_path))).eval()
    assert torch.equal(model.encode(model.preprocess(pictures)), pair.features)
