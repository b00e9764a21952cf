"""Each architecture against transformers' own loss and generation, one image at a time."""

import copy

import pytest
import torch
from tiny_vlms import ARCHITECTURES

from alcie.config.models import Decoding
from alcie.models.hf.captioner import Hf
from alcie.models.losses import token_losses

pytestmark = pytest.mark.slow
CAPTIONS = ["a red cotton dress with a bag", "shoes", "a blue shirt", "white and black"]
CASES = {name: (name, {}) for name in ARCHITECTURES} | {
    "smolvlm_square": ("smolvlm", {"image_size": 16}),
    "blip_prompted": ("blip", {"prompt": "a red"}),
    "blip2_opt": ("blip2_opt", {"prompt": "a red"}),
}
CLOSING = {"smolvlm": "<end_of_utterance>", "llava": "</s>", "qwen": "<|im_end|>", "blip2_opt": "\n"}
CLOSING["smolvlm2"] = CLOSING["smolvlm"]


@pytest.fixture(scope="module", params=CASES)
def case(request, build):
    name, settings = CASES[request.param]
    return name, build(name, **settings)


@torch.no_grad()
def see(captioner, images):
    inputs = captioner.preprocess(images)
    return inputs if captioner.feature_key is None else captioner.encode(inputs)


def their_loss(name, captioner, image, caption):
    """The whole text through the processor, as each architecture's documentation has it, with the prompt masked."""
    processor, prompt, model = captioner.processor, captioner.prompt.text, captioner.model

    def process(text, **options):
        return processor(images=[image], text=[text], return_tensors="pt", **options)

    if name == "paligemma":
        return model(**process(prompt, suffix=[caption])).loss
    if name == "blip2_t5":
        return model(**process(prompt), labels=torch.tensor([processor.tokenizer(caption).input_ids])).loss
    space = " " if prompt and name != "qwen" else ""
    inputs, asked = (
        process(prompt + space + caption + CLOSING.get(name, "")),
        process(prompt).input_ids.shape[1],
    )
    if name in ("blip", "git"):
        asked -= 1
        inputs.pop("token_type_ids", None)
    if name == "blip":
        inputs.input_ids[:, 0] = model.config.text_config.bos_token_id
    labels = inputs.input_ids.clone()
    labels[:, :asked] = -100
    return model(**inputs, labels=labels).loss


def test_the_loss_and_its_gradient_are_transformers_own(case, photos):
    name, captioner = case
    weights = [weight for weight in captioner.parameters() if weight.requires_grad]
    tokens = captioner.tokenize(CAPTIONS)
    prediction = captioner.predict(see(captioner, photos), tokens)
    assert len(prediction.logits) == sum(map(len, tokens))
    ours = torch.stack([part.mean() for part in token_losses(prediction).split(prediction.lengths.tolist())])
    theirs = torch.stack([their_loss(name, captioner, *pair) for pair in zip(photos, CAPTIONS, strict=True)])
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    for one, other in zip(
        *(torch.autograd.grad(loss.sum(), weights) for loss in (ours, theirs)), strict=True
    ):
        assert (one - other).norm() <= 1e-3 * other.norm() + 1e-6


@pytest.mark.parametrize("options", [{"no_repeat_ngram": 2}, {"beams": 2}], ids=str)
def test_batched_captions_are_those_of_the_plain_path_alone(case, photos, options):
    captioner, decoding = case[1], Decoding(max_new_tokens=6, **options)
    plain = Hf(captioner.settings, captioner.network, captioner.processor)
    alone = [plain.generate(plain.preprocess([photo]), decoding)[0] for photo in photos]
    assert captioner.generate(see(captioner, photos), decoding) == alone
    assert any(caption.text for caption in alone)


@torch.no_grad()
def test_generation_starts_where_training_does(case, photos):
    captioner = case[1]
    features = see(captioner, photos)
    first = captioner.predict(features, [[captioner.prompt.end]] * len(photos)).logits.argmax(1)
    made = captioner.generate(features, Decoding(max_new_tokens=1))
    assert [caption.text for caption in made] == captioner.detokenize(first[:, None].tolist())


@torch.no_grad()
def test_another_image_changes_the_logits_and_a_copy_does_not(case, photos):
    captioner = case[1]
    tokens = captioner.tokenize(CAPTIONS[:1])
    one, other = (captioner.predict(see(captioner, [photo]), tokens).logits for photo in photos[::3])
    assert (one - other).abs().max() > 1e-2
    assert torch.equal(copy.deepcopy(captioner).predict(see(captioner, photos[:1]), tokens).logits, one)


def test_captions_come_back_from_their_tokens_and_stay_text(case):
    captioner = case[1]
    assert captioner.detokenize(captioner.tokenize(CAPTIONS)) == CAPTIONS
    [ids] = captioner.tokenize(
        ["a <image> <|image_pad|> </s> <eos> <end_of_utterance> [SEP] <|im_end|>\nbag"]
    )
    assert ids.index(captioner.prompt.end) == len(ids) - 1
    assert getattr(captioner.model.config, "image_token_id", None) not in ids


def test_features_are_cached_wherever_images_have_one_shape(case):
    name, captioner = case
    varies = name == "qwen" or (name.startswith("smolvlm") and not captioner.settings.image_size)
    assert (captioner.feature_key is None) == varies


@torch.no_grad()
def test_captions_that_end_at_different_steps_leave_the_batch(build, photos):
    captioner, decoding = build("smolvlm", image_size=16), Decoding(max_new_tokens=30)
    captioner.model.lm_head.register_forward_hook(
        lambda _, __, logits: logits + 3.0 * (torch.arange(logits.shape[-1]) == captioner.prompt.end)
    )
    plain = Hf(captioner.settings, captioner.network, captioner.processor)
    expected = plain.generate(plain.preprocess(photos), decoding)
    assert len({len(caption.text) for caption in expected if not caption.truncated}) > 1
    assert captioner.generate(see(captioner, photos), decoding) == expected
