"""What notebook 10 says of the thesis's statements."""

import re

import pytest
from drawing import draw
from report.simulated import DOMAINS, write_study

from alcie.results.loading import FIGURES


@pytest.fixture(scope="module")
def printed():
    return draw(FIGURES / "published", "10")


@pytest.fixture(scope="module")
def beside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("claims")
    return draw(write_study(folder, ["none", "random"], metrics=("bleu4", "bertscore_f1")), "10")


def bold_rows(exhibit):
    return [re.split(r"\s{2,}", line.strip()) for line in exhibit.text.splitlines() if "*" in line]


def test_the_text_and_the_tables_differ_twice(printed):
    assert [row[1:5] for row in bold_rows(printed["claims_1_summaries"])] == [
        ["OFA", "Diversity", "*0.866*", "*0.8827*"],
        ["BLIP-2", "Hybrid", "*0.883*", "*0.8812*"],
    ]
    assert printed["claims_2_columns"].note.startswith("5 of the 6 ")


def test_the_other_printed_statements(printed):
    assert "first transition in 0 of 10 published." in printed["claims_3_transitions"].note
    off = printed["claims_4_percentages"].data[["table", "score", "score_fresh", "printed_retention_pct"]]
    assert off.to_numpy().tolist() == [["A.9", 0.281, 0.652, 48]]
    floor = printed["claims_5_floor"].data.set_index(["model", "strategy"]).loc["blip2", "none"]
    assert (round(floor["retention"], 2), round(floor["adjusted_retention"], 1)) == (0.9, 0)
    leakage = printed["claims_6_leakage"].data.set_index("model").loc["blip2"]
    assert (leakage["lowest"], leakage["highest"]) == pytest.approx((0.48, 0.78), abs=0.01)
    assert "replays 900 samples" in printed["claims_7_replay"].note
    assert {exhibit.origin for exhibit in printed.values()} == {"Published"}


def test_published_and_measured_rows_stay_apart(beside):
    rows = beside["claims_5_floor"].data.query("model == 'blip2' and strategy == 'none'")
    assert rows.set_index("origin")["floor"].to_dict() == {"published": 0.831, "measured": 0.2}
    assert beside["claims_1_summaries"].data.query("origin == 'measured'")["ACC_in_text"].isna().all()
    assert beside["claims_7_replay"].data["per_hundred_new"].tolist() == [0.5, 12.5]
    assert beside["claims_2_columns"].origin == "Published"
    assert beside["claims_5_floor"].origin == "Published and Synthetic"
    assert len(beside) == 7 and all(exhibit.claim.startswith("The claim") for exhibit in beside.values())


def test_a_compact_model_is_not_given_the_thesis_s_name(beside):
    for name in ("claims_1_summaries", "claims_3_transitions", "claims_5_floor", "claims_6_leakage"):
        labels = set(re.findall(r"^(\w+) {2,}(.*BLIP-2) {2,}", beside[name].text, re.M))
        assert labels == {("Published", "BLIP-2"), ("Synthetic", "Compact BLIP-2")}


def test_a_study_of_fewer_domains_than_the_thesis_has_a_steepest_transition(tmp_path):
    study = write_study(tmp_path, ["random"], metrics=["bleu4"], domains=DOMAINS[:2])
    note = draw(study, "10", only="claims_3")["claims_3_transitions"].note
    assert note.endswith("0 of 10 published and 1 of 1 synthetic.")


def test_a_study_with_no_scored_run_still_checks_the_thesis(tmp_path):
    drawn = draw(write_study(tmp_path, []), "10")
    assert [exhibit.origin for exhibit in drawn.values()] == ["Published"] * 7
