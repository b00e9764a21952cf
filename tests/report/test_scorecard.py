import pandas as pd
import pytest
from drawing import draw
from report.simulated import FLOOR, FRESH, write_study

from alcie.base.files import read_csv, write_csv


def scorecard(folder):
    return draw(folder, "15", only="scorecard")["scorecard"].data.set_index("strategy")


def test_it_counts_domains_above_the_controls_and_prices_the_memory(tmp_path):
    table = scorecard(write_study(tmp_path, ("none", "random", "joint"), seeds=(0,)))
    assert table["above_controls"].to_dict() == {"none": 0, "random": 2}  # 0.24 and 0.4, against 0.3
    assert table["buffer_share"].to_dict() == {"none": 0, "random": 12 / 60}
    assert table["replayed"].to_dict() == {"none": 0, "random": 15}


def test_a_domain_must_beat_its_final_shuffled_captions_too(tmp_path):
    path = write_study(tmp_path, ("random",), seeds=(0,)) / "runs/blip2-random-0/controls.csv"
    controls = read_csv(path)
    controls.loc[(controls["test_domain"] == "bags") & (controls["after_domain"] == "tops"), "score"] = 0.4
    write_csv(path, controls)
    assert scorecard(tmp_path).loc["random", "above_controls"] == 1


def test_validation_retention_reads_validation_scores_and_their_own_floor(tmp_path):
    run = write_study(tmp_path, ("random",), seeds=(0,)) / "runs/blip2-random-0"
    scores, controls = read_csv(run / "scores.csv"), read_csv(run / "controls.csv")
    fresh = scores["after_domain"] == scores["test_domain"]
    scores.loc[scores["split"] == "validation", "score"] = fresh.map({True: FRESH, False: 0.5})
    floors = controls.query("control == 'wrong_domain'").assign(split="validation", score=FLOOR / 2)
    write_csv(run / "scores.csv", scores)
    write_csv(run / "controls.csv", pd.concat([controls, floors]))
    row = scorecard(tmp_path).loc["random"]
    assert (row["validation_retention"], row["adjusted_retention"]) == pytest.approx((0.8, 0.5))
