import math
import unicodedata

import numpy as np
import pandas as pd
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from nltk import word_tokenize
from nltk.translate.meteor_score import meteor_score
from plain_scores import score_plainly
from pycocoevalcap.cider.cider import Cider
from rouge_score.rouge_scorer import RougeScorer

from alcie.base.errors import AlcieError
from alcie.config.metrics import BERTSCORES, BertScore
from alcie.metrics import wordnet
from alcie.metrics.captions import Scorer
from alcie.metrics.text import words
from alcie.models.loops import repetitive

pytestmark = pytest.mark.slow

LEXICAL = ["bleu4", "precision4", "rouge_l", "meteor", "cider"]
SEVEN = [*LEXICAL, *BERTSCORES]


@pytest.fixture(scope="module")
def lexical():
    return Scorer(LEXICAL, BertScore())


@pytest.fixture(scope="module")
def seven(untrained):
    return Scorer(SEVEN, untrained)


@pytest.fixture(scope="module")
def facad(shared):
    return pd.read_csv(shared / "data/facad-captions/outputs.csv", keep_default_na=False)


def one(scorer, candidate, reference):
    return scorer.score([candidate], [reference])[0]


def assert_as_plain(scorer, candidates, references, tolerance):
    corpus, items = scorer.score(candidates, references)
    plain_corpus, plain_items = score_plainly(scorer.metrics, scorer.bertscore, candidates, references)
    assert corpus == pytest.approx(plain_corpus, abs=tolerance)
    pd.testing.assert_frame_equal(items, plain_items, rtol=0, atol=tolerance)


def test_bleu_of_all_the_real_captions_is_sacrebleus(facad):
    scores, _ = Scorer(["bleu4"], BertScore()).score(
        facad["blip_finetuned_caption"], facad["original_caption"]
    )
    assert scores["bleu4"] == pytest.approx(0.0298, abs=5e-5)


@pytest.mark.parametrize("column", ["blip_finetuned_caption", "git_caption"])
def test_word_metrics_equal_their_libraries_on_real_captions(lexical, facad, column):
    ours, theirs = facad[column][::10].tolist(), facad["original_caption"][::10].tolist()
    pairs = list(zip(ours, theirs, strict=True))
    corpus, items = lexical.score(ours, theirs)
    bleu = sacrebleu.corpus_bleu(ours, [theirs], force=True)
    assert corpus["bleu4"] == pytest.approx(bleu.score / 100, abs=1e-12)
    assert corpus["precision4"] == bleu.counts[3] / bleu.totals[3]

    wordnet.ensure()
    rouge, split = RougeScorer(["rougeL"]), lambda text: word_tokenize(text, preserve_line=True)
    truth, guesses = ({row: [text.lower()] for row, text in enumerate(texts)} for texts in (theirs, ours))
    expected = {
        "rouge_l": [rouge.score(b, a)["rougeL"].fmeasure for a, b in pairs],
        "meteor": [meteor_score([split(b)], split(a)) for a, b in pairs],
        "cider": Cider().compute_score(truth, guesses)[1],
    }
    for metric, each in expected.items():
        np.testing.assert_allclose(items[metric], each, rtol=0, atol=1e-12, err_msg=metric)
        assert corpus[metric] == pytest.approx(np.mean(each), abs=1e-12)


def test_bertscore_equals_its_library_on_real_captions(small, facad):
    from bert_score import BERTScorer

    ours, theirs = facad["blip_caption"][:6].tolist(), facad["original_caption"][:6].tolist()
    library = BERTScorer(model_type=small.model, num_layers=5)
    raw = library.score(ours, theirs)[2].numpy()
    floor = 0.66620487  # bert-score's baseline for this model's layer 5
    items = Scorer(BERTSCORES, small).score(ours, theirs)[1]
    np.testing.assert_allclose(items["bertscore_f1"], raw, rtol=0, atol=1e-5)
    np.testing.assert_allclose(items["bertscore_f1_rescaled"], (raw - floor) / (1 - floor), rtol=0, atol=1e-5)


def test_bertscore_gives_its_published_example_with_roberta_large():
    candidate = "28-year-old chef found dead in San Francisco mall"
    reference = "28-Year-Old Chef Found Dead at San Francisco Mall"
    scores = one(Scorer(BERTSCORES, BertScore()), candidate, reference)
    assert scores == pytest.approx({"bertscore_f1": 0.983356, "bertscore_f1_rescaled": 0.901383}, abs=1e-5)


def test_all_seven_equal_the_plain_calls_cell_after_cell(seven, facad):
    references = facad["original_caption"]
    for column, start in (("blip_caption", 0), ("git_finetuned_caption", 0), ("blip_caption", 20)):
        rows = slice(start, start + 40)
        assert_as_plain(seven, facad[column][rows].tolist(), references[rows].tolist(), 1e-5)


def test_awkward_captions_equal_the_plain_calls(seven):
    texts = [
        "",
        " ",
        "Crêpe dress",
        "crêpe  DRESS ",
        "红色 连衣裙",
        "👗",
        "...",
        "a\nb\tc",
        "[SEP]",
        "\u200b",
    ]
    texts += ["men's t-shirt, 2.5 in &amp; more"]
    assert_as_plain(seven, [a for a in texts for _ in texts], texts * len(texts), 1e-5)
    assert_as_plain(seven, ["a red dress " * 200], ["a red dress"], 1e-5)


captions = st.lists(st.sampled_from(["a", "red", "Red", "dress", "dresses", "frock", "é", ","]), max_size=9)


@given(st.lists(st.tuples(captions, captions.filter(bool)), min_size=1, max_size=5))
def test_any_captions_equal_the_plain_calls(lexical, pairs):
    candidates, references = ([" ".join(pair[side]) for pair in pairs] for side in (0, 1))
    assert_as_plain(lexical, candidates, references, 1e-12)
    whole = sacrebleu.corpus_bleu(candidates, [references])
    assert lexical.score(candidates, references)[0]["bleu4"] == pytest.approx(whole.score / 100, abs=1e-12)


def test_bleu_and_rouge_by_hand(lexical):
    scores = one(lexical, "a red silk dress for men", "a red silk dress for women in summer")
    assert scores["bleu4"] == pytest.approx(math.exp(1 - 8 / 6) * (5 / 6 * 4 / 5 * 3 / 4 * 2 / 3) ** 0.25)
    assert scores["precision4"] == pytest.approx(2 / 3)
    assert scores["rouge_l"] == pytest.approx(2 * 5 / (6 + 8))


def test_cider_by_hand(lexical):
    """A word in both references weighs nothing. No caption has a 3-gram or a 4-gram."""
    items = lexical.score(["red dress", "blue"], ["red dress", "blue dress"])[1]
    assert items["cider"].tolist() == pytest.approx([10 * 2 / 4, 10 / 4 * math.exp(-1 / 72)])
    assert one(lexical, "red dress", "red dress")["cider"] == 0


def test_meteor_knows_synonyms(lexical):
    assert one(lexical, "a dress", "a frock")["meteor"] == 0.9375
    assert one(lexical, "a dress", "a boot")["meteor"] == 0.25


@pytest.mark.parametrize("empty", ["", " \n"])
def test_an_empty_caption_scores_zero(seven, empty):
    references = ["a long red silk dress", "blue canvas shoes for men"]
    items = seven.score([empty, references[1]], references)[1]
    assert (items.loc[0] == 0).all() and (items.loc[1] > 0.99).all()
    assert seven.score([empty] * 2, references)[0] == dict.fromkeys(SEVEN, 0.0)


def test_words_outside_ascii_stay_whole(lexical):
    assert words("Crêpe-de-Chine, साड़ी 2 платье") == ["crêpe", "de", "chine", "साड़ी", "2", "платье"]
    assert one(lexical, "crêpe", "cr pe")["rouge_l"] == 0
    assert one(lexical, "красное платье", "синее платье")["rouge_l"] == 0.5
    assert one(lexical, unicodedata.normalize("NFD", "crêpe"), "crêpe")["rouge_l"] == 1


@pytest.mark.parametrize(
    ("caption", "loops"),
    [
        ("", False),
        ("a very very soft tee", False),
        ("red top and red skirt", False),
        ("Blue blue, blue jeans", True),
        ("men black shoes black shoes", True),
        ("a dress with a belt with a belt with", True),
    ],
)
def test_repetition(caption, loops):
    assert repetitive(caption) is loops


def test_bad_requests_are_named(lexical):
    with pytest.raises(AlcieError, match="unknown metric 'rouge'.*rouge_l"):
        Scorer(["rouge"], BertScore())
    with pytest.raises(AlcieError, match="2 captions but 1 references"):
        lexical.score(["a", "b"], ["a"])
    with pytest.raises(AlcieError, match="no captions"):
        lexical.score([], [])
    with pytest.raises(AlcieError, match="product_kind"):
        Scorer(["product_kind"], BertScore()).score(["a"], ["a"])
