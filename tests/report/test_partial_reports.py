"""Studies that are not shaped like the thesis's, and folders that are incomplete."""

import shutil
import subprocess
import sys

import pytest
from report.simulated import write_run, write_study
from report.thesis_numbers import FIGURES, TABLES

from alcie import report
from alcie.base.errors import AlcieError
from alcie.base.files import read_csv, read_json, write_csv, write_json
from alcie.report.comparison import cost_table
from alcie.report.exhibits import saved
from alcie.report.figures import time_figure
from alcie.report.findings import headline_figure
from alcie.results import theme


def drawn(folder):
    return {exhibit.name for exhibit in saved(folder) if exhibit.kind != "unavailable"}


@pytest.mark.slow
def test_the_command_needs_only_scores_imports_no_model_and_leaves_its_input_alone(tmp_path):
    study, out = write_study(tmp_path / "study", ["random"], seeds=[1]), tmp_path / "out"
    shutil.rmtree(study / "data/samples")
    for name in ("samples", "captions", "buffer", "items"):
        next(study.rglob(f"{name}.csv")).unlink()
    before = {path: path.stat().st_mtime_ns for path in study.rglob("*")}
    command = [sys.executable, "-X", "importtime", "-m", "alcie", "report", study, "--out", out]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "pandas" in imported and not imported & {"torch", "transformers", "open_clip"}
    assert result.stdout.strip() == str(out / "report.html")
    assert {path: path.stat().st_mtime_ns for path in study.rglob("*")} == before
    # One model, one strategy and one metric leave one of the thesis's score tables.
    assert drawn(out) & {*TABLES, *FIGURES} == {"table_4_1", "table_5_1", "table_a_4", *FIGURES[2:]}
    assert "the study has no scores for OFA" in (out / "report.html").read_text("utf-8")
    assert "±0" not in (out / "figures/table_a_4.md").read_text("utf-8")


@pytest.mark.slow
def test_one_domain_has_scores_and_no_forgetting(tmp_path):
    report.build_report(write_study(tmp_path, ["random"], seeds=[1], domains=["hats"]))
    assert {"table_a_4", "figure_5_2", "findings"} <= drawn(tmp_path)
    assert not {"figure_5_3", "figure_5_4", "figure_5_5", "headline", "table_5_15"} & drawn(tmp_path)


def test_the_headline_says_what_has_fewer_seeds(tmp_path):
    write_study(tmp_path, ["random"], seeds=[1], metrics=["rouge_l", "bertscore_f1"])
    write_run(tmp_path, "blip2", "herding", 1)
    write_run(tmp_path, "blip2", "none", 1)

    def headline():
        drawing = headline_figure.__wrapped__(report.load_results(tmp_path))
        return set(drawing.data["strategy"]), drawing.note

    shown, note = headline()
    assert shown == {"none", "random", "herding"} and "Left to" not in note
    write_run(tmp_path, "blip2", "random", 2)
    shown, note = headline()
    assert shown == {"none", "random"}
    assert note.endswith("with one seed: Herding (BLIP-2).")


def test_exhibits_of_time_name_only_the_seeds_that_were_timed(tmp_path):
    write_study(tmp_path, ["none", "random"], seeds=[1, 2])
    for path in tmp_path.glob("runs/*-1/timings.json"):
        path.unlink()
    results = report.load_results(tmp_path)
    assert cost_table.__wrapped__(results).source.endswith(": seed 2.")
    assert "Times are of the seeds that were timed" in time_figure.__wrapped__(results).note


def test_a_study_with_no_finished_run_says_so(tmp_path):
    page = report.build_report(write_study(tmp_path, []))
    assert "the study has no scored run yet" in page.read_text("utf-8")
    assert {"table_5_1", "claims_1_summaries"} <= drawn(tmp_path)


def test_own_labels_and_the_joint_reference_get_their_tables(tmp_path):
    labels = ["joint", "007", "My.Rule", "my-rule"]
    results = report.load_results(write_study(tmp_path, labels))
    tables = report.other_strategies(results)
    assert [table.title for table in tables] == [f"ROUGE-L: {s}" for s in ["Joint training", *labels[1:]]]
    assert [set(read_csv(table.folder / f"{table.name}.csv")["strategy"]) for table in tables] == [
        {label} for label in labels
    ]
    assert tables[0].grid.headings() == ["Test domain", "+ Tops, BLIP-2"]


def test_unfinished_runs_are_left_out_and_uneven_seeds_are_named(tmp_path):
    write_study(tmp_path, ["none", "random", "hybrid"])
    manifest = write_run(tmp_path, "blip2", "hybrid", 2) / "manifest.json"
    write_json(manifest, read_json(manifest) | {"finished": False})
    (table,) = report.summary_tables(report.load_results(tmp_path))
    assert table.source.endswith("seeds 1, 2; seed 1 for Hybrid.")
    assert list(read_csv(tmp_path / "figures/summary_rouge_l.csv")["seeds"]) == [2, 2, 1]


def test_a_tie_with_the_shuffled_captions_is_not_learning(tmp_path):
    path = write_study(tmp_path, ["none"], seeds=[1]) / "runs/blip2-none-1/controls.csv"
    controls = read_csv(path)
    controls.loc[(controls["control"] == "shuffled") & (controls["test_domain"] == "bags"), "score"] = (
        0.61 - 1e-15
    )
    write_csv(path, controls)
    table = report.control_table(report.load_results(tmp_path), "none")
    assert [row[-1].text for row in table.grid.rows] == ["no", "yes", "yes"]


def test_a_table_that_no_longer_applies_is_removed_and_a_user_s_file_is_not(tmp_path):
    report.score_tables(report.load_results(write_study(tmp_path, ["none", "hybrid"], seeds=[1])), "none")
    (tmp_path / "figures/table_a_1.txt").write_text("my notes")
    assert (tmp_path / "figures/table_a_1.tex").exists()
    shutil.rmtree(tmp_path / "runs/blip2-none-1")
    report.score_tables(report.load_results(tmp_path), "none")
    assert [path.name for path in tmp_path.glob("figures/table_a_1.*")] == ["table_a_1.txt"]


def test_a_sweep_keeps_its_order_and_names_what_is_missing(tmp_path):
    values = {name: {"replay.every": 1} for name in ("often", "later", "0")}
    write_study(tmp_path, ["random"], sweeps={"rate": {"values": values}})
    write_study(tmp_path / "sweeps/rate/often", ["random"], seeds=[3])
    write_study(tmp_path / "sweeps/rate/0", ["random"], seeds=[1])
    figure, table = report.sweep_exhibits(report.load_results(tmp_path))
    data = read_csv(figure.folder / f"{figure.name}.csv")
    assert data.set_index("value")["just_learned"].round(2).to_dict() == {"often": 0.63, "0": 0.61}
    assert [row[2].text for row in table.grid.rows] == ["Often", "0"]
    assert table.note.endswith("Not scored yet: later.")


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
    with pytest.raises(AlcieError, match=message):
        report.build_report(tmp_path)


def test_a_table_names_only_the_seeds_that_have_its_metric(tmp_path):
    write_study(tmp_path, ["random"], seeds=[1], metrics=["rouge_l", "bertscore_f1"])
    write_run(tmp_path, "blip2", "random", 2)
    rouge, bert = report.summary_tables(report.load_results(tmp_path))
    assert "seeds 1, 2." in rouge.source and "seed 1." in bert.source


def test_own_models_metrics_and_strategies_are_drawn_and_look_different(tmp_path):
    labels, models = [f"mine{n}" for n in range(11)], ["small", "large", "blip2"]
    write_study(tmp_path, ["random"], models, [1], metrics=["my.py:Colour"])
    results = report.load_results(tmp_path)
    tables = [*report.summary_tables(results), *report.interference_tables(results)]
    assert [table.title.split()[-1] for table in tables if table.grid] == [
        "my.py:Colour",
        "BLIP-2",
        "large",
        "small",
    ]
    with theme.theme(labels, models):
        assert len({theme.strategy_colour(label) for label in [*labels, "random"]}) == 12
        assert len({theme.model_marker(model) for model in models}) == 3
