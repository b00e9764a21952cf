"""What notebook 08 says. `simulated.write_study` says why each expected number is right."""

import json
import re

import pytest
from drawing import draw
from matplotlib.colors import to_hex
from report.simulated import write_run, write_study

from alcie.base.files import read_csv, read_json, write_csv, write_json
from alcie.results.loading import FIGURES
from alcie.runner.notebooks import numbered_notebooks

# Over seeds 1 and 2: the score just after learning, and later scores by strategy. The floor is 0.2.
FRESH, SPREAD = 0.615, 0.005 * 2**0.5
LATER = {"none": 0.255, "random": 0.415, "random_unbounded": 0.455}
# ACC and AF of BERTScore-F1, worked out from the thesis's tables apart from this code: BLIP-2's, then OFA's.
RECOMPUTED = {
    "none": (0.8632, 0.0772, 0.8507, 0.0604),
    "random": (0.8833, 0.0532, 0.8698, 0.0366),
    "random_unbounded": (0.8838, 0.0530, 0.8712, 0.0344),
    "uncertainty": (0.8830, 0.0544, 0.8662, 0.0404),
    "diversity": (0.8835, 0.0544, 0.8827, 0.0268),
    "hybrid": (0.8812, 0.0566, 0.8653, 0.0414),
}


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = write_study(tmp_path_factory.mktemp("compared"), metrics=["bleu4", "rouge_l"])
    for run in folder.glob("runs/*"):
        own = int(run.name[-1]) / 10
        rows = f"test,rouge_l,model,{own}\ntest,rouge_l,consensus,0.5\nvalidation,rouge_l,model,0.9\n"
        (run / "whole.csv").write_text("split,metric,captioner,score\n" + rows)
    return draw(folder, "08")


def one(folder, name):
    return draw(folder, "08", only=f"{name}$")[name]


@pytest.mark.parametrize(("strategy", "later"), LATER.items())
def test_the_summaries_and_their_figures(drawn, strategy, later):
    def row(name, *columns, where="seeds > 0"):
        rows = drawn[name].data.query(where)
        return rows.loc[rows["strategy"] == strategy, list(columns)].iloc[0].tolist()

    acc, lost, raw, kept = (
        (2 * later + FRESH) / 3,
        FRESH - later,
        later / FRESH,
        (later - 0.2) / (FRESH - 0.2),
    )
    assert row("summary_rouge_l", "ACC", "BWT", "FM", "AF") == pytest.approx([acc, -lost, lost, lost])
    assert row("figure_5_2", "ACC", "ACC_sd", "seeds") == pytest.approx([acc, SPREAD, 2])
    assert row("figure_5_3", "AF", "AF_sd") == pytest.approx([lost, 0])
    assert row("headline", "adjusted_retention") == pytest.approx([kept])
    assert row("figure_5_4", "retention", "adjusted_retention", where="phase == 2") == pytest.approx(
        [raw, kept]
    )
    assert row("learning", "score", where="after_domain == 'shoes'") == pytest.approx([(later + FRESH) / 2])


def test_the_figures_draw_the_numbers_that_they_store(drawn):
    bars = [bar.get_width() for bar in drawn["figure_5_3"].figure.axes[0].patches]
    assert bars == pytest.approx([FRESH - later for later in LATER.values()])
    remarks = drawn["headline"].figure.axes[0].child_axes[0].get_yticklabels()
    assert [label.get_text() for label in remarks] == ["13%, 2 seeds", "52%, 2 seeds", "61%, 2 seeds"]
    lines = [line.get_ydata() for line in drawn["figure_5_4"].figure.axes[-1].lines if len(line.get_ydata())]
    assert [line[-1] for line in lines] == pytest.approx([(later - 0.2) / 0.415 for later in LATER.values()])


def test_the_best_is_bold_whether_that_is_the_highest_or_the_lowest(drawn):
    bold = {name: re.findall(r"\*(\S+)\*", drawn[name].text) for name in ("final_scores", "summary_rouge_l")}
    assert bold["final_scores"] == ["0.508", "0.508"]
    assert re.search(r"Strategy +ROUGE-L +BLEU-4", drawn["final_scores"].text)
    assert bold["summary_rouge_l"].count("0.160") == 2 and "0.360" not in bold["summary_rouge_l"]


def test_the_set_up(drawn):
    stored = drawn["figure_4_2"].data
    assert list(stored.query("strategy == 'random'")["stored"]) == [12, 0, 0, 6, 6, 0, 4, 4, 4]
    assert "none" not in set(stored["strategy"])
    settings = drawn["table_4_1"].data.set_index("Hyperparameter")["Compact BLIP-2"]
    assert (settings["Memory capacity"], settings["Warm-up"]) == ("12", "10% of a phase")
    assert re.search(r"Random \(DEL\+\) +replay +random .* 12 +8 samples", drawn["key"].text)


def test_the_whole_test_split_has_a_row_for_each_strategy_and_one_for_a_control(drawn):
    scores = drawn["whole_test_split"].data.set_index("strategy")["rouge_l"].to_dict()
    assert scores == pytest.approx(dict.fromkeys(LATER, 0.15) | {"Consensus": 0.5})


def test_the_thesis_s_numbers():
    drawn = draw(FIGURES / "published", "08", only="figure_5_[23]|summary_bert|table_4_1|findings")
    for name, value, column in [("figure_5_2", "ACC", 0), ("figure_5_3", "AF", 1)]:
        expected = {("blip2", strategy): row[column] for strategy, row in RECOMPUTED.items()}
        expected |= {("ofa", strategy): row[column + 2] for strategy, row in RECOMPUTED.items()}
        for exhibit in (drawn[name], drawn["summary_bertscore_f1"]):
            assert exhibit.data.set_index(["model", "strategy"])[value].round(4).to_dict() == expected
            assert "may be a misprint" in exhibit.note
    settings = drawn["table_4_1"].data.set_index("Hyperparameter")[["BLIP-2", "OFA"]]
    assert list(settings.loc["Batch size"]) == ["32", "64"]
    assert list(settings.loc["Replay frequency"]) == ["200 samples"] * 2
    assert "raw retention of 55%" in drawn["findings"].note and "cannot be tested" in drawn["findings"].note


def test_the_headline_leaves_out_an_added_strategy_with_a_lone_seed(tmp_path):
    write_study(tmp_path, ["none", "random", "herding"], seeds=[1])
    assert set(one(tmp_path, "headline").data["strategy"]) == {"none", "random", "herding"}
    write_run(tmp_path, "blip2", "random", 2)
    headline = one(tmp_path, "headline")
    assert set(headline.data["strategy"]) == {"none", "random"} and "left to the tables" in headline.note


@pytest.mark.parametrize(
    ("seeds", "wobble", "words"),
    [
        ([1, 2, 3], 0.002, "Its lead over each of the others is larger than chance."),
        ([1, 2, 3], 0.2, "Its lead over Random (DEL+) may be chance."),
        ([1], 0.0, "Its lead over Random (DEL+) may be chance."),
    ],
)
def test_the_findings_say_whether_a_lead_may_be_chance(tmp_path, seeds, wobble, words):
    write_study(tmp_path, seeds=seeds)
    for file, column in (("scores.csv", "score"), ("items.csv", "rouge_l")):
        rows = read_csv(path := tmp_path / "runs/blip2-random_unbounded-1" / file)
        rows[column] += wobble * (rows["after_domain"] != rows["test_domain"])
        write_csv(path, rows)
    text = one(tmp_path, "findings").note
    assert text.startswith("Compact BLIP-2 with Random (DEL-) keeps") and text.endswith(words)


def test_the_lead_follows_the_shared_seeds_and_ranks_no_lone_one(tmp_path):
    # Random's mean is the higher only through seed 40, which the other lacks.
    write_study(tmp_path, ["random", "random_unbounded"])
    write_run(tmp_path, "blip2", "balanced_replay", 1)
    path = write_run(tmp_path, "blip2", "random", 40) / "scores.csv"
    write_csv(path, read_csv(path).assign(score=1.0))
    assert "with Random (DEL-) keeps 61% of the ROUGE-L" in one(tmp_path, "findings").note


def test_own_labels_and_the_joint_reference_get_their_tables(tmp_path):
    labels = ["joint", "007", "My.Rule", "my-rule"]
    tables = draw(write_study(tmp_path, labels, seeds=[1]), "08", only="scores_").values()
    assert [table.title for table in tables] == [f"ROUGE-L: {s}" for s in ["Joint training", *labels[1:]]]
    assert [set(table.data["strategy"]) for table in tables] == [{label} for label in labels]


@pytest.mark.parametrize("strategy", ["none", "joint"])
def test_a_study_of_one_strategy_without_memory_is_drawn(tmp_path, strategy):
    path = write_study(tmp_path, [strategy], seeds=[1]) / f"runs/blip2-{strategy}-1/manifest.json"
    manifest = read_json(path)
    write_json(path, manifest | {"parameters": manifest["parameters"] | {"memory": None, "replay": None}})
    drawn = draw(tmp_path, "08")
    assert re.search("Memory capacity +no memory", drawn["table_4_1"].text) and "nothing" in drawn["key"].text
    assert drawn["figure_4_2"].note == "Unavailable: no run in this folder stored a sample."
    assert (drawn["headline"].kind == "figure") == (strategy == "none")


def test_a_reader_s_metric_and_colours_reach_figure_5_3(tmp_path, monkeypatch):
    (notebook,) = (read_json(path) for path in numbered_notebooks() if path.name.startswith("08"))
    (cell,) = (cell for cell in notebook["cells"] if '"figure_5_3"' in "".join(cell["source"]))
    code = re.sub(r"metric = lead.*", 'metric = "bleu4"', "".join(cell["source"]))
    cell["source"] = re.sub(r"colours = palette.*", 'colours = palette(results) | {"No memory": "red"}', code)
    (edited := tmp_path / "08_mine.ipynb").write_text(json.dumps(notebook))
    monkeypatch.setattr("drawing.numbered_notebooks", lambda: [edited])
    exhibit = one(write_study(tmp_path / "study", metrics=["rouge_l", "bleu4"]), "figure_5_3")
    (axes,) = exhibit.figure.axes
    assert set(exhibit.data["metric"]) == {"bleu4"} and "BLEU-4" in axes.get_xlabel()
    assert to_hex(axes.patches[0].get_facecolor()) == "#ff0000"
