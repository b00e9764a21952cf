import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alcie.base.errors import AlcieError
from alcie.metrics.text import words
from alcie.models import loops
from alcie.models.loops import cut_loops, repetitive
from alcie.training.letters import check_letters

PIECES = ["a ", "A, ", "bé ", "e\u0301", "c-", "1 ", "包", "红", "ー", "。", "น้ำ", "བོད་"]
CAPTIONS = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


@pytest.mark.parametrize(
    ("caption", "cut"),
    [
        ("nike men black shoes black shoes black shoes", "nike men black shoes"),
        ("nike men black shoes black shoes bla", "nike men black shoes"),
        ("Red shoes, red shoes, red", "Red shoes"),
        ("a red red red red", "a red"),
        ("红色手提包手提包手提", "红色手提包"),
        ("Box 30 x 30 x 30 cm with lid with lid with", "Box 30 x 30 x 30 cm with lid"),
        ("Storage Box 30 x 30 x 30 cm", "Storage Box 30 x 30 x 30 cm"),
        ("Duran Duran shirt with a bow and with a belt", "Duran Duran shirt with a bow and with a belt"),
        ("", ""),
    ],
)
def test_the_loop_at_the_end_is_cut_by_hand(caption, cut):
    assert cut_loops(caption) == cut


@given(CAPTIONS)
def test_only_the_end_of_a_looping_caption_is_cut(caption):
    assert caption.startswith(cut := cut_loops(caption)) and (cut == caption or repetitive(caption))


@given(CAPTIONS)
def test_loops_are_sought_in_the_words_that_the_metrics_count(caption):
    assert loops._words(caption) == words(caption)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["smolvlm", "llava", "qwen", "blip", "blip2_t5"])
def test_only_the_tokenizers_that_spell_in_bytes_give_any_text_back(build, name):
    captioner, captions = build(name), ["A niña", "红 ق 😀"]
    assert (captioner.detokenize(captioner.tokenize(captions)) == captions) == ("blip" not in name)


@pytest.mark.slow
def test_a_tokenizer_with_no_capitals_is_sent_to_lower_case(build):
    captioner = build("blip")
    captions = pd.DataFrame(
        {"id": "7", "caption": "A bag", "tokens": captioner.tokenize(["A bag"]), "new": True}
    )
    with pytest.raises(
        AlcieError, match="That of 7, 'A bag', would be learned as 'a bag'.*data.lowercase=true"
    ):
        check_letters(captioner, captions, "mine", "", allowed=False)
