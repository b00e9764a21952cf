"""Known facts in the prompt of each architecture, on the cached and the plain path, and in an export."""

import runpy
import sys

import pytest
import torch
from tiny_vlms import ARCHITECTURES

from alcie.config.models import Decoding
from alcie.models.hf import facts
from alcie.models.hf.captioner import Hf
from alcie.models.hf.export import save

pytestmark = pytest.mark.slow
FACTS = [
    {"colour": "red", "brand": "a cotton bag"},
    {},
    {"colour": "blue", "brand": " "},
    {"colour": "white"},
]
CAPTIONS = ["a red cotton dress with a bag", "shoes", "a blue shirt", "white and black"]
CASES = {name: (name, {}) for name in ARCHITECTURES} | {
    "smolvlm_square": ("smolvlm", {"image_size": 16}),
    "blip": ("blip", {"prompt": "a red"}),
}


@pytest.fixture(scope="module", params=CASES)
def captioner(request, build):
    name, settings = CASES[request.param]
    return build(name, **settings)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def see(captioner, images, known):
    inputs = captioner.preprocess(images)
    return captioner.knowing(inputs if captioner.feature_key is None else captioner.encode(inputs), known)


def test_a_batch_gives_what_the_plain_path_gives_each_image_alone(captioner, photos):
    plain, tokens = (
        Hf(captioner.settings, captioner.network, captioner.processor),
        captioner.tokenize(CAPTIONS),
    )
    batch = see(captioner, photos, FACTS)
    each = [see(plain, [photo], [own]) for photo, own in zip(photos, FACTS, strict=True)]
    alone = [plain.predict(inputs, [ids]).logits for inputs, ids in zip(each, tokens, strict=True)]
    torch.testing.assert_close(
        captioner.predict(batch, tokens).logits, torch.cat(alone), atol=1e-4, rtol=1e-4
    )
    assert (plain.predict(plain.preprocess(photos[:1]), tokens[:1]).logits - alone[0]).abs().max() > 1e-3
    for decoding in (Decoding(max_new_tokens=5), Decoding(max_new_tokens=5, beams=2, no_repeat_ngram=2)):
        assert captioner.generate(batch, decoding) == [plain.generate(inputs, decoding)[0] for inputs in each]
    first = [logits[:1].argmax(1).tolist() for logits in alone]
    made = captioner.generate(batch, Decoding(max_new_tokens=1))
    assert [caption.text for caption in made] == captioner.detokenize(first)


def test_the_prompt_reads_as_if_the_facts_had_been_written_before_the_instruction(captioner, photos):
    tokenizer, request = captioner.processor.tokenizer, captioner.settings.prompt
    ours = facts.insert(captioner.process(photos[:1]), facts.encode(tokenizer, FACTS[:1]), captioner.tail, 0)
    usual = "Write a short caption for this image." if captioner.processor.chat_template else ""
    usual = "caption en" if captioner.model.config.model_type == "paligemma" else usual
    with captioner.asking(f"brand: a cotton bag;\ncolour: red;\n{request or usual}"):
        theirs = captioner.process(photos[:1])
    read = ["".join(tokenizer.decode(inputs["input_ids"][0]).split()) for inputs in (ours, theirs)]
    assert read[0] == read[1]


def test_facts_stay_text_and_none_change_nothing(captioner, photos):
    tokenizer, inputs = captioner.processor.tokenizer, captioner.preprocess(photos[:2])
    assert captioner.knowing(inputs, [{}, {"brand": " "}]) is inputs
    spelled = {"<image>": "<|image_pad|> </s> <eos> <end_of_utterance> [SEP] <|im_end|> {{ 1 }}"}
    [ids] = facts.encode(tokenizer, [spelled])
    special = {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
    assert ids and set(ids) & special <= {tokenizer.unk_token_id}
    assert len(captioner.generate(see(captioner, photos[:1], [spelled]), Decoding(max_new_tokens=1))) == 1


def test_a_caption_may_copy_a_fact_though_it_may_not_repeat_itself(build, photos):
    captioner, known = build("smolvlm", image_size=16), [{"name": "a red cotton"}]
    wanted = captioner.tokenize(["red cotton red cotton"])[0]
    steps = iter(wanted)
    captioner.model.lm_head.register_forward_hook(
        lambda _, __, logits: logits + 100.0 * (torch.arange(logits.shape[-1]) == next(steps))
    )
    decoding = Decoding(max_new_tokens=len(wanted), no_repeat_ngram=2)
    [(text, _)] = captioner.generate(see(captioner, photos[:1], known), decoding)
    assert text.count("red cotton") == 1 and text.startswith("red cotton red")


def test_a_long_fact_is_cut_and_leaves_the_next_whole(build):
    tokenizer = build("smolvlm").processor.tokenizer
    [ids] = facts.encode(tokenizer, [{"about": "a red bag " * 500, "colour": "blue"}])
    assert len(ids) < facts.MOST_TOKENS + 20 and tokenizer.decode(ids).endswith(";\ncolour: blue;\n")


def test_an_export_takes_facts_after_each_image(captioner, photos, tmp_path, monkeypatch, capsys):
    decoding, arguments = Decoding(max_new_tokens=5, no_repeat_ngram=2), []
    save(captioner, decoding, tmp_path, ["brand", "colour"])
    for number, own in enumerate(FACTS[:2]):
        photos[number].save(path := tmp_path / f"size={number}.png")
        arguments += [str(path), *(f"{name.title()}={value}" for name, value in own.items())]
    monkeypatch.setitem(sys.modules, "facts", facts)
    assert "alcie" not in (tmp_path / "facts.py").read_text("utf-8")
    monkeypatch.setattr(sys, "argv", ["caption.py", *arguments])
    runpy.run_path(str(tmp_path / "caption.py"), run_name="__main__")
    written = [line.partition("\t")[2] for line in capsys.readouterr().out.split("\n")[:-1]]
    made = captioner.generate(see(captioner, photos[:2], FACTS[:2]), decoding)
    assert written == [" ".join(text.split()) for text, _ in made]


def test_a_fact_of_another_name_is_refused_by_the_script():
    with pytest.raises(SystemExit, match="'color=red' is no image.*The facts are brand, colour"):
        facts.parse(["photo.jpg", "color=red"], ["brand", "colour"])
