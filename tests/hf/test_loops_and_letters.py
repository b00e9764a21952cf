import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alcie.base.errors import AlcieError
from alcie.metrics.text import repetitive
from alcie.models.letters import Letters, lost_characters
from alcie.models.loops import cut_loops


@pytest.mark.parametrize(
    ("caption", "cut"),
    [
        ("nike men black shoes black shoes black shoes", "nike men black shoes"),
        ("Red shoes, red shoes, red", "Red shoes"),
        ("a red red red red dress.", "a red dress."),
        ("with a bow with a bow with lace", "with a bow with lace"),
        ("红色手提包手提包手提", "红色手提包"),
        ("Duran Duran shirt with a bow and with a belt", "Duran Duran shirt with a bow and with a belt"),
        ("", ""),
    ],
)
def test_loops_are_cut_by_hand(caption, cut):
    assert cut_loops(caption) == cut


@given(st.lists(st.sampled_from(["a ", "A, ", "bé ", "c-", "1 ", "包", "红"]), max_size=14).map("".join))
def test_no_loop_is_left(caption):
    assert not repetitive(cut_loops(caption))


@given(st.lists(st.sampled_from(["a ", "A, ", "bé ", "c-", "1 "]), max_size=8).map("".join))
def test_only_a_looping_caption_is_changed(caption):
    assert (cut_loops(caption) != caption) == repetitive(caption)


class Ascii:
    """A tokenizer that drops what is not ASCII, and the tilde."""

    def tokenize(self, captions):
        return [[ord(each) for each in caption if ord(each) < 126] for caption in captions]

    def detokenize(self, tokens):
        return ["".join(map(chr, ids)) for ids in tokens]


def letters(captions):
    return Letters(Ascii(), "mine", 128, captions, ["bags"] * len(captions))


def test_a_rare_letter_or_any_sign_is_named_and_tolerated(caplog):
    found = letters(["niña", *["a ~ bag"] * 99])
    found.refuse(["bags"], "")
    with caplog.at_level(logging.WARNING):
        found.warn()
    assert "models.mine loses characters in 100 of 100 training captions: ~ ñ" in caplog.text


@pytest.mark.parametrize(("caption", "lost"), [("niña", "ñ"), ("nin\u0303a", "ñ"), ("红色", "红 色")])
def test_a_garbled_domain_is_refused_by_name(caption, lost):
    found = letters([caption, *["a bag"] * 9])
    found.refuse(["shoes"], "")
    with pytest.raises(AlcieError, match=f"1 of the 10 training captions of 'bags': {lost}\\. .*Do this"):
        found.refuse(["bags"], "Do this")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "lost"),
    [("smolvlm", ""), ("llava", ""), ("qwen", ""), ("blip", "Añق红😀"), ("blip2_t5", "Añق红😀")],
)
def test_real_tokenizers_are_asked(build, name, lost):
    assert "".join(lost_characters(build(name), ["A niña", "红 ق 😀"], 128)) == lost
