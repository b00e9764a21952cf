"""The verdict, and a study's own captions. In `simulated`, the constant caption scores 0.3 and retrieval 0.7."""

import subprocess
import sys

import pytest
from report.simulated import write_study

from alcie import report
from alcie.base.files import read_csv, read_json, write_csv, write_json


def edit(folder, file, change):
    for path in folder.glob(f"runs/*/{file}"):
        write_csv(path, change(read_csv(path)))


def set_control(folder, control, score, metrics=None):
    def change(rows):
        chosen = (rows["control"] == control) & rows["metric"].isin(metrics or rows["metric"])
        return rows.assign(score=rows["score"].mask(chosen, score))

    edit(folder, "controls.csv", change)


@pytest.mark.parametrize(
    ("constant", "retrieval", "words"),
    [
        (0.3, 0.4, ["beats every control", "0.467 on 1 seed, against 0.400"]),
        (0.3, 0.7, ["no better than copying the caption", "against 0.700", "Try a pretrained captioner"]),
        (0.3, 0.5, ["no better than copying the caption", "0.600 just after", "--strategy steady_replay"]),
        (0.65, 0.7, ["no better than one constant caption", "Do not publish", "Try a pretrained captioner"]),
        (0.42, 0.4, ["beats every control", "On bags and shoes it is no better"]),
    ],
)
def test_an_own_strategy_is_judged_against_the_control_that_matters(tmp_path, constant, retrieval, words):
    write_study(tmp_path, ["mine"], seeds=[0])  # It learns each domain to 0.6, and ends at 0.4, 0.4 and 0.6.
    set_control(tmp_path, "constant", constant)
    set_control(tmp_path, "nearest_neighbour", retrieval)
    text = report.verdict_text(tmp_path)
    assert [word for word in words if word not in text] == []
    assert report.verdict_note(report.load_results(tmp_path)).note in text


@pytest.mark.parametrize(
    ("noise", "images", "word", "doubt"),
    [
        (0.01, "", "Beats every control", ""),
        # Each of 12 products is 0.2 off: 0.05 ± t(9) * sqrt(12 / 9 * 12 * (0.2 / 12) ** 2).
        (0.2, "", "Ahead, perhaps by chance", "its 95% interval is -0.101 to +0.201"),
        (0.01, "-0", "Ahead, perhaps by chance", "no domain has two test products"),
    ],
)
def test_a_lead_over_retrieval_that_may_be_chance_is_called_so(tmp_path, noise, images, word, doubt):
    run = write_study(tmp_path, ["mine"], seeds=[0]) / "runs/blip2-mine-0"
    set_control(tmp_path, "nearest_neighbour", 1.4 / 3 - 0.05)
    last = read_csv(run / "items.csv").query("after_domain == 'tops'").drop(columns="after_domain")
    last["rouge_l"] -= 0.05 + noise * (-1) ** last["product"].str[-1].astype(int)
    theirs = last[last["id"].str.endswith(images)].assign(control="nearest_neighbour")
    write_csv(run / "control_items.csv", theirs)
    text = report.verdict_text(tmp_path)
    assert word in text and doubt in text
    assert ("may be chance" in text, "beats every control" in text) == (bool(doubt), not doubt)


def test_a_constant_caption_that_wins_most_metrics_wins(tmp_path):
    write_study(tmp_path, ["mine"], seeds=[0], metrics=["rouge_l", "cider", "bleu4"])
    set_control(tmp_path, "constant", 0.9, ["cider", "bleu4"])
    assert "one constant caption for each domain in 2 of 3 scores" in report.verdict_text(tmp_path)


def test_every_strategy_stands_beside_every_control(tmp_path):
    write_study(tmp_path, ["none", "joint", "mine"], seeds=[0])
    edit(tmp_path, "controls.csv", lambda rows: rows.replace("nearest_neighbour", "consensus"))
    set_control(tmp_path, "consensus", 0.5)
    set_control(tmp_path, "constant", 0.4)
    results = report.load_results(tmp_path)
    assert {row[1].text: row[-1].text for row in report.verdict_table(results).grid.rows} == {
        "No memory": "No better than a constant caption",
        "Joint training": "Beats every control",
        "mine": "Retrieval does as well or better",
    }
    assert "with mine, which ends highest," in report.verdict_note(results).note
    for strategy in ("joint", "mine"):
        grid = report.control_table(results, strategy).grid
        assert "Consensus" in grid.headings() and [row[-1].text for row in grid.rows] == ["yes"] * 3


@pytest.mark.slow
def test_a_run_s_folder_has_a_verdict_that_imports_no_plotting(tmp_path):
    run = write_study(tmp_path, ["mine"], seeds=[0]) / "runs/blip2-mine-0"
    data = {
        key: read_json(tmp_path / "data/summary.json")[key]
        for key in ("name", "synthetic", "domains", "split_by")
    }
    write_json(run / "manifest.json", read_json(run / "manifest.json") | {"data": data})
    code = "import sys; from alcie.report import verdict_text; print(verdict_text(sys.argv[1])); "
    code += "assert not {'matplotlib', 'torch'} & set(sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code, run], capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == report.verdict_text(tmp_path) != ""


@pytest.mark.parametrize("recorded", [False, True])
def test_empty_captions_are_a_fault_also_in_a_run_that_did_not_count_them(tmp_path, recorded):
    write_study(tmp_path, ["none"], seeds=[0])
    if recorded:
        edit(tmp_path, "phases.csv", lambda rows: rows.assign(empty=0.5))
    else:
        edit(tmp_path, "captions.csv", lambda rows: rows.assign(caption=["", "a"] * (len(rows) // 2)))
    assert report.fault_table(report.load_results(tmp_path)).grid.rows[0][-1].text == "50.0%"
    assert "50% of its last captions are empty" in report.verdict_text(tmp_path)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("manifest.json", '{"format": 1, "mo'),
        ("manifest.json", '{"format": 1, "finished": true}'),
        ("scoring.json", "{"),
        ("scores.csv", ""),
    ],
)
def test_a_damaged_run_is_named_and_the_others_are_reported(tmp_path, file, content):
    write_study(tmp_path, ["none", "random"], seeds=[0])
    (tmp_path / "runs/blip2-none-0" / file).write_text(content)
    assert report.load_results(tmp_path).strategies == ["random"]
    for text in (report.verdict_text(tmp_path), report.write_page(tmp_path).read_text("utf-8")):
        assert f"The run blip2-none-0 is left out: {file} is damaged" in text


def test_the_photographs_show_each_change_the_extremes_and_every_reference(tmp_path):
    write_study(tmp_path, ["none", "random"], seeds=[0])
    edit(tmp_path, "captions.csv", lambda rows: rows.replace("a red thing random 2", "a red thing random 1"))
    edit(tmp_path, "captions.csv", lambda rows: rows.assign(reference="one\ntwo"))
    edit(
        tmp_path,
        "items.csv",
        lambda rows: rows.assign(rouge_l=rows["id"].map({"1-1": 0.9, "2-0": 0.1}).fillna(0.5)),
    )
    results = report.load_results(tmp_path)
    progress, extremes = report.progress_table(results), report.extremes_table(results)
    assert [cell.text for cell in progress.grid.rows[0][1:]] == [
        "Bags:\none\ntwo",
        "After bags: a red thing random 0\nAfter shoes, and still after tops: a red thing random 1",
    ]
    assert "one<br>two" in progress.html() and "one<br>two" in progress.markdown()
    cases = read_csv(tmp_path / "figures" / f"{extremes.name}.csv").groupby("case")["id"].first()
    assert cases.to_dict() == {"Best": "1-1", "Worst": "2-0"}


def test_the_page_says_that_domains_were_made_by_clustering(tmp_path):
    path = write_study(tmp_path, ["none"], seeds=[0]) / "data/summary.json"
    assert "clustering" not in report.write_page(tmp_path).read_text("utf-8")
    write_json(path, read_json(path) | {"clustered": "k-means"})
    assert "made by clustering" in report.write_page(tmp_path).read_text("utf-8")


def test_the_whole_test_split_has_a_row_for_each_strategy_and_one_for_a_control(tmp_path):
    for run in write_study(tmp_path, ["none", "random"]).glob("runs/*"):
        own = int(run.name[-1]) / 10
        rows = f"test,rouge_l,model,{own}\ntest,rouge_l,consensus,0.5\nvalidation,rouge_l,model,0.9\n"
        (run / "whole.csv").write_text("split,metric,captioner,score\n" + rows)
    grid = report.whole_table(report.load_results(tmp_path)).grid
    shown = {row[1].text: row[-1].text for row in grid.rows}
    assert shown == {"No memory": "0.150", "Random (DEL+)": "0.150", "Consensus": "0.500"}


def test_a_domain_too_small_to_shuffle_is_not_called_weak(tmp_path):
    write_study(tmp_path, ["mine"], seeds=[0])
    edit(tmp_path, "controls.csv", lambda rows: rows.query("control != 'shuffled' or test_domain != 'bags'"))
    assert "On bags" not in report.verdict_text(tmp_path)
