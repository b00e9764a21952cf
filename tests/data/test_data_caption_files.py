"""The tables that `alcie score` reads."""

import pytest
from data.shops import write_table

from alcie.base.errors import AlcieError
from alcie.metrics.score_file import score_file

CAPTION = "women's soft crêpe dress with sleeves"


@pytest.fixture
def score(tmp_path):
    def score(*rows):
        file = write_table(tmp_path / "captions.csv", rows, ["Generated", "Reference"])
        return score_file(file, "generated", "reference", "rouge_l, BLEU4", None)

    return score


@pytest.mark.parametrize(
    "saved", [CAPTION + "\0", CAPTION.replace("ê", "e\u0302"), CAPTION.replace(" ", "\xa0\r\n")]
)
def test_invisible_differences_cost_nothing(score, saved, caplog):
    assert score([CAPTION, saved]) == pytest.approx({"rouge_l": 1, "bleu4": 1})
    assert not caplog.text


def test_curly_quotes_against_straight_ones_are_pointed_out(score, caplog):
    curly = CAPTION.replace("'", "’")
    assert score([CAPTION, curly], [curly, curly])["bleu4"] < 1
    assert "1 row(s) write a word with different quotes" in caplog.text


def test_empty_candidates_score_nothing_and_empty_references_are_left_out(score, caplog):
    assert score([CAPTION, CAPTION], ["", CAPTION], [CAPTION, ""])["rouge_l"] == 0.5
    assert "Left out 1 row(s)" in caplog.text
    assert "1 row(s) with nothing in 'generated' score 0" in caplog.text


@pytest.mark.parametrize("rows", [[], [[CAPTION, ""]]])
def test_a_file_with_no_references_is_refused(score, rows):
    with pytest.raises(AlcieError, match="no caption in the column 'reference'"):
        score(*rows)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
def test_an_empty_file_is_called_empty_and_nothing_else(tmp_path, suffix, caplog):
    (file := tmp_path / f"captions.{suffix}").touch()
    with pytest.raises(AlcieError, match=r"holds no table: it is empty$"):
        score_file(file, "generated", "reference", "rouge_l", None)
    assert not caplog.text
