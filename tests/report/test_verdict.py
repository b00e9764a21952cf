"""The verdict. In `simulated`, the constant caption scores 0.3 and retrieval 0.7."""

import subprocess
import sys

import pytest
from drawing import draw
from report.simulated import write_study

import alcie
from alcie.base.files import read_csv, read_json, write_csv, write_json
from alcie.results.experiment import control_table
from alcie.results.verdict import verdict_text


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
        (0.3, 0.7, ["no better than copying the caption", "against 0.700", "try a pretrained captioner"]),
        (0.3, 0.5, ["no better than copying the caption", "0.600 just after", "the strategy steady_replay"]),
        (0.65, 0.7, ["no better than one constant caption", "Do not publish", "try a pretrained captioner"]),
        (0.42, 0.4, ["beats every control", "On bags and shoes it is no better"]),
    ],
)
def test_an_own_strategy_is_judged_against_the_control_that_matters(tmp_path, constant, retrieval, words):
    write_study(tmp_path, ["mine"], seeds=[0])  # It learns each domain to 0.6, and ends at 0.4, 0.4 and 0.6.
    edit(tmp_path, "items.csv", lambda rows: rows.assign(product=rows["id"]))
    set_control(tmp_path, "constant", constant)
    set_control(tmp_path, "nearest_neighbour", retrieval)
    text = verdict_text(tmp_path)
    assert [word for word in words if word not in text] == []


@pytest.mark.parametrize(
    ("noise", "word", "doubt"),
    [
        (0.01, "Beats every control", ""),
        # Each of 12 products is 0.2 off: 0.05 ± t(11) * sqrt(12 / 11 * 12 * (0.2 / 12) ** 2).
        (0.2, "Ahead, perhaps by chance", "its 95% interval is -0.083 to +0.183"),
        (0.0, "Ahead, perhaps by chance", "too little evidence"),
    ],
)
def test_a_lead_over_retrieval_that_may_be_chance_is_called_so(tmp_path, noise, word, doubt):
    run = write_study(tmp_path, ["mine"], seeds=[0]) / "runs/blip2-mine-0"
    set_control(tmp_path, "nearest_neighbour", 1.4 / 3 - 0.05)
    last = read_csv(run / "items.csv").query("after_domain == 'tops'").drop(columns="after_domain")
    last["rouge_l"] -= 0.05 + noise * (-1) ** last["product"].str[-1].astype(int)
    write_csv(run / "control_items.csv", last.assign(control="nearest_neighbour"))
    text = verdict_text(tmp_path)
    assert word in text and doubt in text and text.count("most similar training image") == 1
    assert ("may be chance" in text, "beats every control" in text) == (bool(doubt), not doubt)


def test_a_constant_caption_that_wins_most_metrics_wins(tmp_path):
    write_study(tmp_path, ["mine"], seeds=[0], metrics=["rouge_l", "cider", "bleu4"])
    set_control(tmp_path, "constant", 0.9, ["cider", "bleu4"])
    assert "one constant caption for each domain in 2 of 3 scores" in verdict_text(tmp_path)


def test_every_strategy_stands_beside_every_control(tmp_path):
    write_study(tmp_path, ["none", "joint", "mine"], seeds=[0])
    edit(tmp_path, "controls.csv", lambda rows: rows.replace("nearest_neighbour", "consensus"))
    set_control(tmp_path, "consensus", 0.5)
    set_control(tmp_path, "constant", 0.4)
    drawn = draw(tmp_path, "08", only="verdict")
    assert drawn["verdict_table"].data.set_index("strategy")["verdict"].to_dict() == {
        "none": "No better than a constant caption",
        "joint": "Beats every control",
        "mine": "Retrieval does as well or better",
    }
    assert "Consensus" in drawn["verdict_table"].text
    assert "with mine, its leading strategy," in drawn["verdict"].note
    assert drawn["verdict"].note in verdict_text(tmp_path)
    for strategy in ("joint", "mine"):
        table = control_table(alcie.load_results(tmp_path), strategy, "rouge_l").shown
        assert "Consensus" in table and list(table["Above both"]) == ["yes"] * 3


@pytest.mark.slow
def test_a_run_s_folder_has_a_verdict_that_imports_no_plotting(tmp_path):
    run = write_study(tmp_path, ["mine"], seeds=[0]) / "runs/blip2-mine-0"
    data = {
        key: read_json(tmp_path / "data/summary.json")[key]
        for key in ("name", "synthetic", "domains", "split_by")
    }
    write_json(run / "manifest.json", read_json(run / "manifest.json") | {"data": data})
    code = "import sys; from alcie.results.verdict import verdict_text; print(verdict_text(sys.argv[1])); "
    code += "assert not {'matplotlib', 'torch'} & set(sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code, run], capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == verdict_text(tmp_path) != ""


def test_empty_captions_are_a_fault(tmp_path):
    write_study(tmp_path, ["none"], seeds=[0])
    edit(tmp_path, "phases.csv", lambda rows: rows.assign(empty=0.5))
    assert "50% of its last captions are empty" in verdict_text(tmp_path)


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
    assert alcie.load_results(tmp_path).strategies == ["random"]
    assert f"The run blip2-none-0 is left out: {file} is damaged" in verdict_text(tmp_path)


def test_a_domain_too_small_to_shuffle_is_not_called_weak(tmp_path):
    write_study(tmp_path, ["mine"], seeds=[0])
    edit(tmp_path, "controls.csv", lambda rows: rows.query("control != 'shuffled' or test_domain != 'bags'"))
    assert "On bags" not in verdict_text(tmp_path)
