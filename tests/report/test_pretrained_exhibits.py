"""What notebook 13 says, against the measured study's own files."""

import pytest
from drawing import draw
from report.simulated import write_study

from alcie import load_results
from alcie.results.loading import FIGURES


def test_the_tables_agree_with_the_scores_and_with_each_other():
    drawn = draw(FIGURES / "pretrained", "13")
    means, gains = (
        drawn[name].data.set_index(["strategy", "metric"])
        for name in ("pretrained_scores", "pretrained_retrieval")
    )
    scores = load_results(FIGURES / "pretrained").scores
    untrained = scores.query("split == 'test' and metric == 'rouge_l' and after_domain == '(untrained)'")
    assert means.loc[("none", "rouge_l"), "Untrained"] == pytest.approx(untrained["score"].mean())
    nearest = gains.loc[gains["control"] == "nearest_neighbour", "difference"]
    assert ((means["Just learned"] - means["Nearest neighbour"] - nearest).abs() < 1e-4).all()
    assert "+0.007 (-0.018 to +0.032)" in drawn["pretrained_retrieval"].text
    assert "drawn scenes (synthetic)" in drawn["pretrained_general"].source


def test_a_study_without_a_pretrained_captioner_says_so(tmp_path):
    notes = {found.note for found in draw(write_study(tmp_path), "13").values()}
    assert notes == {"Unavailable: the study has no pretrained captioner (a model of the kind hf)."}
