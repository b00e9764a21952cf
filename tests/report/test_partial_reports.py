"""Every notebook's cells, on studies that are not shaped like the thesis's and on folders that are incomplete."""

import shutil

import pytest
from drawing import draw
from report.simulated import write_run, write_study
from report.thesis_numbers import FIGURES, TABLES

import alcie
from alcie.base.files import read_json, write_json
from alcie.results.published import write_published
from alcie.results.sources import source_line


def drawn(folder):
    return {name for name, exhibit in draw(folder).items() if exhibit.kind != "unavailable"}


@pytest.mark.slow
def test_scores_alone_are_enough(tmp_path):
    write_study(tmp_path, ["random"], seeds=[1])
    shutil.rmtree(tmp_path / "data/samples")
    for name in ("samples", "captions", "buffer", "items"):
        next(tmp_path.rglob(f"{name}.csv")).unlink()
    # One model, one strategy and one metric leave one of the thesis's score tables.
    assert drawn(tmp_path) & {*TABLES, *FIGURES} == {"table_4_1", "table_5_1", "table_a_4", *FIGURES[2:]}


@pytest.mark.slow
def test_one_domain_has_scores_and_no_forgetting(tmp_path):
    names = drawn(write_study(tmp_path, ["random"], seeds=[1], domains=["hats"]))
    assert {"table_a_4", "figure_5_2", "verdict"} <= names
    assert not {"figure_5_3", "figure_5_4", "figure_5_5", "headline", "table_5_15"} & names


@pytest.mark.slow
def test_own_models_metrics_and_strategies_are_drawn(tmp_path):
    exhibits = draw(
        write_study(tmp_path, ["joint", "007", "My.Rule"], ["small"], [1], metrics=["my.py:Colour"])
    )
    assert set(exhibits["figure_5_2"].data["strategy"]) == {"joint", "007", "My.Rule"}
    assert sum("my.py:Colour" in own.title for own in exhibits.values() if own.kind == "table") >= 4


def test_a_study_with_no_finished_run_says_so(tmp_path):
    exhibits = draw(write_study(tmp_path, []))
    assert exhibits["figure_5_2"].note == "Unavailable: the study has no scored run yet."
    assert exhibits["table_5_1"].kind == exhibits["claims_1_summaries"].kind == "table"


def test_unfinished_runs_are_left_out_and_uneven_seeds_are_named(tmp_path):
    write_study(tmp_path, ["none", "random", "hybrid"], metrics=["rouge_l", "meteor"])
    manifest = write_run(tmp_path, "blip2", "hybrid", 2) / "manifest.json"
    write_json(manifest, read_json(manifest) | {"finished": False})
    results = alcie.load_results(tmp_path)
    assert source_line(results).endswith("seeds 1, 2; seed 1 for Hybrid.")
    write_run(tmp_path, "blip2", "hybrid", 2)
    results = alcie.load_results(tmp_path)
    assert source_line(results, results.summaries).endswith(
        "seeds 1, 2. METEOR has fewer runs: Compact BLIP-2, seeds 1, 2; seed 1 for Hybrid."
    )


def test_published_numbers_never_overwrite_measured_ones(tmp_path):
    with pytest.raises(alcie.AlcieError, match="holds measured results"):
        write_published(write_study(tmp_path, ["none"]))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("study.json", None, "is not a study's folder"),
        ("study.json", '{"format": 99}', "has format 99"),
        ("data/summary.json", "{", "summary.json is damaged"),
        ("runs/blip2-none-1/scores.csv", "split,score\ntest,0.5\n", "lacks a column"),
    ],
)
def test_a_damaged_folder_is_refused_by_name(tmp_path, file, content, message):
    path = write_study(tmp_path, ["none"], seeds=[1]) / file
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(alcie.AlcieError, match=message):
        alcie.load_results(tmp_path)
