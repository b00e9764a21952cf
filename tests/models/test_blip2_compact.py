"""The compact BLIP-2's options, and the T5 fast path, against a T5 that transformers runs."""

import pytest
import torch
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel, T5ForConditionalGeneration

from alcie.base.errors import AlcieError
from alcie.config.blip2 import Blip2Settings
from alcie.config.models import Decoding
from alcie.models.blip2.loading import build
from alcie.models.losses import token_losses
from alcie.models.weights import set_weights, trained_weights

CAPTIONS = ["a red dress", "blue shoes with a black and green bag", "white"]
OPTIONS = [
    ("flan", {}),
    ("original", {}),
    ("flan", {"encoder_layers": 0, "vocabulary": "seen"}),
    ("flan", {"encoder_layers": 1, "decoder_layers": 1}),
]


def compact(tiny, language, **options):
    torch.manual_seed(0)
    parts = {"vision": str(tiny["dinov2"]), "language": str(tiny[language])}
    model = build(Blip2Settings(**parts, image_size=(28, 14), width=32, layers=1, dropout=0, **options))
    with torch.no_grad():  # A fresh Q-Former hardly looks at the image.
        for weight in model.bridge.qformer.parameters():
            weight *= 10 if weight.ndim > 1 else 1
    return model.eval()


@pytest.fixture(params=OPTIONS, ids=str)
def case(request, tiny, pictures):
    """Our model, the same language model as transformers builds it, features, and the tokens allowed."""
    language, options = request.param
    model = compact(tiny, language, **options)
    tokens = model.tokenize(CAPTIONS)
    model.extend_vocabulary(tokens)
    theirs = T5ForConditionalGeneration.from_pretrained(
        tiny[language],
        num_layers=options.get("encoder_layers", 2),
        num_decoder_layers=options.get("decoder_layers", 2),
    )
    allowed = sorted(set(sum(tokens, [])) if "vocabulary" in options else range(theirs.config.vocab_size))
    return model, theirs.eval(), model.encode(model.preprocess(pictures)), allowed


def test_logits_and_gradients_are_those_of_transformers(case):
    model, theirs, features, allowed = case
    tokens, weights = model.tokenize(CAPTIONS), list(model.bridge.parameters())
    prediction = model.train().predict(features[:3], tokens)
    alone = zip(model.prefix(features[:3]), tokens, strict=True)
    logits = [theirs(inputs_embeds=row[None], labels=torch.tensor([ids])).logits[0] for row, ids in alone]
    targets = torch.tensor([allowed.index(token) for token in sum(tokens, [])])
    expected = prediction._replace(logits=torch.cat(logits)[:, allowed], targets=targets)
    torch.testing.assert_close(prediction, expected, atol=1e-4, rtol=0)
    ours, plain = (torch.autograd.grad(token_losses(made).mean(), weights) for made in (prediction, expected))
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-3)
    assert max(gradient.abs().max() for gradient in ours) > 0.01


@pytest.mark.parametrize(("beams", "no_repeat"), [(1, 0), (3, 0), (1, 1), (1, 2), (1, 3)])
@torch.no_grad()
def test_captions_are_those_of_transformers(case, beams, no_repeat):
    model, theirs, features, allowed = case
    unseen = sorted(set(range(theirs.config.vocab_size)) - set(allowed))
    theirs.lm_head.register_forward_hook(
        lambda _, __, logits: logits.index_fill(-1, torch.tensor(unseen, dtype=torch.long), -torch.inf)
    )
    options = {"max_new_tokens": 9, "num_beams": beams, "no_repeat_ngram_size": no_repeat}
    ids = theirs.generate(inputs_embeds=model.prefix(features), **options)
    expected = [(model.tokenizer.decode(row, skip_special_tokens=True).strip(), 1 not in row) for row in ids]
    decoding = Decoding(max_new_tokens=9, beams=beams, no_repeat_ngram=no_repeat)
    assert model.generate(features, decoding) == expected


@pytest.mark.parametrize("vocabulary", ["full", "seen"])
@torch.no_grad()
def test_captions_that_would_loop_repeat_no_ngram(tiny, pictures, vocabulary):
    model = compact(tiny, "flan", vocabulary=vocabulary)
    model.extend_vocabulary(model.tokenize(CAPTIONS))
    model.language.lm_head.weight[model.end] = 0  # So that captions run on.
    features, found = model.encode(model.preprocess(pictures)), set()
    for size in range(4):
        decoding = Decoding(max_new_tokens=30, no_repeat_ngram=size)
        assert (captions := model.generate(features, decoding)) == model.search(features, decoding)
        found.add(tuple(captions))
    assert len(found) == 4


def test_captions_that_end_early_leave_the_others_as_they_were(tiny, pictures):
    model = compact(tiny, "flan", train_language=True)
    features, tokens = model.encode(model.preprocess(pictures)), model.tokenize(CAPTIONS)
    optimiser = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], lr=5e-3, fused=True)
    for _ in range(60):
        optimiser.zero_grad()
        token_losses(model.predict(features[:3], tokens)).mean().backward()
        optimiser.step()
    decoding = Decoding(max_new_tokens=12)
    captions = model.generate(features, decoding)
    assert captions[:3] == [(caption, False) for caption in CAPTIONS]
    assert captions == model.search(features, decoding)
    for size in (1, 2):
        varied = Decoding(max_new_tokens=12, no_repeat_ngram=size)
        assert model.generate(features, varied) == model.search(features, varied)
    assert captions == [model.generate(row[None], decoding)[0] for row in features]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_seen_tokens_grow_and_are_saved(tiny, mode):
    with mode():
        model, restored = (compact(tiny, "flan", vocabulary="seen") for _ in range(2))
        first, second = model.tokenize(["a red dress", "blue bag"])
        model.extend_vocabulary([first])
        model.extend_vocabulary([second])
        assert restored.language.lm_head.tokens.tolist() == [model.end]
        set_weights(restored, trained_weights(model), "saved")
    assert restored.language.lm_head.tokens.tolist() == sorted({*first, *second})


def test_weights_of_another_model_are_refused(tiny):
    with pytest.raises(AlcieError, match="wrong shape: bridge.queries"):
        set_weights(compact(tiny, "flan"), trained_weights(compact(tiny, "flan", queries=2)), "other")


@torch.no_grad()
def test_a_decoder_only_language_model(tiny, pictures, tmp_path):
    (tokenizer := AutoTokenizer.from_pretrained(tiny["opt"])).save_pretrained(tmp_path)
    sizes = {"vocab_size": len(tokenizer), "n_embd": 16, "n_layer": 1, "n_head": 2}
    theirs = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=2, eos_token_id=2)).eval()
    theirs.save_pretrained(tmp_path)
    parts = tiny | {"gpt2": tmp_path}
    model = compact(parts, "gpt2")
    features, (ids,) = model.encode(model.preprocess(pictures[:1])), model.tokenize(CAPTIONS[:1])
    inputs = torch.cat([model.prefix(features), theirs.transformer.wte(torch.tensor([ids[:-1]]))], 1)
    expected = theirs(inputs_embeds=inputs).logits[0, -len(ids) :]
    torch.testing.assert_close(model.predict(features, [ids]).logits, expected, atol=1e-5, rtol=0)
    assert ids[-1] == tokenizer.eos_token_id
    with pytest.raises(AlcieError, match="must be null"):
        compact(parts, "gpt2", encoder_layers=0)
