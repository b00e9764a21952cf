"""`alcie score` on text as exports and other tools leave it."""

import json
import re

import pytest
from metrics.runs import NEAREST, TABLE, make_run
from typer.testing import CliRunner

from alcie.base.errors import AlcieError
from alcie.cli import app
from alcie.config.metrics import BertScore
from alcie.metrics.captions import Scorer
from alcie.metrics.score_file import score_file
from alcie.metrics.scoring import score_run
from alcie.metrics.text import words

METRICS = "bleu4,precision4,rouge_l,meteor,cider,coco_bleu4,coco_rouge_l,coco_cider"


def score(file, metrics=METRICS):
    return score_file(file, "predicted", "truth", metrics, None)


@pytest.fixture
def table(tmp_path):
    def table(*rows):
        lines = [json.dumps({"predicted": ours, "truth": theirs}) for ours, theirs in rows]
        (tmp_path / "captions.jsonl").write_text("\n".join(lines))
        return tmp_path / "captions.jsonl"

    return table


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "clean", "rouge_l", "warning"),
    [
        ("html/scores.csv", "html/scores_plain.csv", 0, "HTML"),
        ("markers/lists.csv", "markers/same.csv", 1, ""),
        ("markers/markers.csv", "html/scores_plain.csv", 0, "special tokens"),
        ("stray-quote/scores.tsv", "stray-quote/scores_right.csv", 0.8512, ""),
        ("unspaced/near.csv", "unspaced/near_spaced.csv", 0.8854, ""),
    ],
)
def test_each_case_scores_as_its_clean_file(shared, caplog, case, clean, rouge_l, warning):
    scores = score(shared / "cases" / case)
    assert warning in caplog.text
    assert scores == pytest.approx(score(shared / "cases" / clean), abs=1e-9)
    assert scores["rouge_l"] == pytest.approx(rouge_l, abs=5e-5)


@pytest.mark.parametrize("case", ["markers/reflists.csv", "unspaced/same.csv"])
def test_a_caption_that_is_among_its_references_is_perfect(shared, case):
    assert score(shared / "cases" / case, "bleu4,rouge_l") == pytest.approx({"bleu4": 1, "rouge_l": 1})


def test_a_json_list_is_several_references_but_not_several_candidates(table):
    assert score(table(("a hat", ["a bag", "a hat"])), "rouge_l") == {"rouge_l": 1}
    with pytest.raises(AlcieError, match="several candidates in 1 row"):
        score(table((["a bag", "a hat"], "a hat")))


def test_characters_of_scripts_without_spaces_are_words():
    assert words("红色Nike包, ドレス ที่ดี 빨간 가방") == [
        *"红色",
        "nike",
        *"包ドレス",
        "ที่",
        "ดี",
        "빨간",
        "가방",
    ]


def test_a_cider_that_must_be_zero_is_explained(table, tmp_path, caplog):
    assert score(table(("a red bag", "a red bag")), "cider") == {"cider": 0}
    assert "cider is 0 whatever the captions" in caplog.text
    score_run(make_run(tmp_path), TABLE, NEAREST, Scorer(["cider"], BertScore()))
    assert "cider is 0 in shoes" in caplog.text


def test_a_capital_and_a_full_stop_are_pointed_out_with_metrics_that_ignore_them(table, caplog):
    file = table(
        ("A red leather bag.", "a red leather bag"), ("Slim blue denim jeans.", "slim blue denim jeans")
    )
    scores = score(file, "bleu4,cider")
    assert scores["bleu4"] < 0.6 and scores["cider"] < 6
    advised = ",".join(re.findall(r"2 row.* but not (\w+)", caplog.text))
    assert score(file, advised) == pytest.approx({"coco_bleu4": 1, "coco_cider": 10})


@pytest.mark.parametrize("row", [("a " * 5001, "a"), ("a", ["a", "a " * 5001])])
def test_a_caption_past_the_limit_is_refused(table, row):
    with pytest.raises(AlcieError, match="10,001 characters; the limit is 10,000"):
        score(table(row))


@pytest.mark.slow
def test_the_advice_for_an_unknown_encoder_can_be_followed(table, untrained, tmp_path):
    (tmp_path / "mine").symlink_to(untrained.model)
    command = ["score", str(table(("a bag", "a bag"))), "--candidates", "predicted", "--references", "truth"]
    command += ["--bertscore-model", str(tmp_path / "mine"), "--json"]
    assert "--bertscore-layer" in str(CliRunner().invoke(app, command).exception)
    scores = json.loads(CliRunner().invoke(app, [*command, "--bertscore-layer", "2"]).stdout)
    assert scores["bertscore_f1"] == pytest.approx(1) and "bertscore_f1_rescaled" not in scores
