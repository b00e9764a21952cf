import sys

import pytest
from metrics.runs import NEAREST, TABLE, make_run
from PIL import Image

import alcie
from alcie.base.errors import AlcieError
from alcie.base.files import read_csv, read_json
from alcie.config.metrics import BertScore
from alcie.metrics.captions import Scorer, still_found
from alcie.metrics.overlap import rouge_l
from alcie.metrics.scoring import is_scored, score_domains, score_run


def scorer_of(*metrics):
    return Scorer(metrics, BertScore())


def typed(source):
    """A function as a notebook's cell leaves it."""
    cell = {"__name__": "__main__"}
    exec(source, cell)
    return cell["mine"]


def test_a_copy_of_a_built_in_metric_gets_its_scores_and_controls(tmp_path):
    def mine(candidates, references):
        return rouge_l(candidates, references)

    score_run(make_run(tmp_path), TABLE, NEAREST, scorer_of(mine, "rouge_l"))
    for name in ("scores.csv", "controls.csv"):
        ours, theirs = (
            rows.drop(columns="metric").to_numpy().tolist()
            for _, rows in read_csv(tmp_path / name).groupby("metric")
        )
        assert ours == theirs
    items = read_csv(tmp_path / "items.csv")
    assert items["mine"].equals(items["rouge_l"])


def test_a_metric_may_pool_its_own_corpus_score():
    def longest(candidates, references):
        return max(map(len, candidates)), list(map(len, candidates))

    corpus, items = scorer_of(longest).score(["a", "abc"], ["x", "y"])
    assert corpus == {"longest": 3} and items["longest"].tolist() == [1, 3]


def test_a_metric_that_asks_for_images_gets_each_captions_own(tmp_path):
    def width(candidates, references, images):
        return [image.width for image in images]

    paths = [
        str(tmp_path / f"{row}.png") if split != "train" else "" for row, split in TABLE["split"].items()
    ]
    for row, path in enumerate(paths):
        if path:
            Image.new("RGB", (row, 1)).save(path)
    score_run(make_run(tmp_path), TABLE.assign(image=paths, digest=paths), NEAREST, scorer_of(width))
    items = read_csv(tmp_path / "items.csv")
    assert TABLE["id"][items["width"].astype(int)].tolist() == items["id"].tolist()
    last = read_csv(tmp_path / "captions.csv").query("after_domain == 'shoes'")
    means = score_domains(last, TABLE.assign(image=paths, digest=paths), scorer_of(width))
    assert means["width"].to_dict() == {"bags": 5.5, "shoes": 11.5}
    with pytest.raises(AlcieError, match="width cannot score bare captions.*images"):
        scorer_of(width).score(["a"], ["a"])


def test_a_changed_metric_is_scored_again_and_the_others_are_kept(tmp_path):
    source = "def mine(candidates, references):\n    return [{} for _ in candidates]"
    score_run(make_run(tmp_path), TABLE, NEAREST, scorer_of("cider", typed(source.format(1))))
    assert is_scored(tmp_path, scorer_of(typed(source.format(1))))
    score_run(tmp_path, TABLE, NEAREST, scorer_of(typed(source.format(2))))
    scores = read_csv(tmp_path / "scores.csv")
    assert set(scores["metric"]) == {"cider", "mine"} and set(scores.query("metric == 'mine'")["score"]) == {
        2
    }


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return [1]", "1 scores for 2 captions"),
        ("return [1, float('nan')]", "not a finite number"),
        ("return 0.5", "a score for each caption"),
        ("return 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_faulty_metric_is_named(body, message):
    with pytest.raises(AlcieError, match=f"'mine' failed.*{message}"):
        scorer_of(typed(f"def mine(candidates, references): {body}")).score(["a", "b"], ["a", "b"])


def test_a_metric_with_other_parameters_is_refused_before_it_is_called():
    with pytest.raises(AlcieError, match=r"must take \(candidates, references\)"):
        scorer_of(typed("def mine(caption): return 1")).check()


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ([lambda candidates, references: []], "define it with def"),
        (["own.py:cider"], "'cider' is taken"),
        (["own.py:product"], "'product' is taken"),
        (["own.py"], "own.py:NAME"),
        (["a.py:mine", "b.py:mine"], "listed twice"),
    ],
)
def test_a_metric_needs_a_name_of_its_own(metrics, message):
    with pytest.raises(AlcieError, match=message):
        alcie.load_parameters("tiny", {"metrics": metrics})


def test_teaching_a_run_leaves_out_a_metric_that_has_gone(caplog):
    assert still_found(["cider", "__main__:gone"]) == ["cider"]
    assert "__main__:gone" in caplog.text


@pytest.mark.slow
def test_own_metrics_extend_a_finished_study_in_workers(tmp_path, monkeypatch):
    small = {"data.order": ["shoes"], "training.epochs": 1, "strategies": ["none"], "seeds": [1, 2]}
    parameters = alcie.load_parameters("tiny", {**small, "out": tmp_path / "out", "metrics": ["rouge_l"]})
    out = alcie.run(parameters)
    written = {path: path.stat().st_mtime_ns for path in out.glob("runs/*/captions.csv")}

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "own_scores.py").write_text(
        "def wide(ours, theirs, images): return [i.width for i in images]"
    )
    metrics = ["own_scores.py:wide", typed("def mine(ours, theirs): return [7] * len(ours)")]
    alcie.run(alcie.load_parameters(parameters, {"metrics": metrics, "launcher.workers": 2}))

    scores = read_csv(out / "scores.csv").groupby("metric")["score"].min()
    assert scores["mine"] == 7 and scores["wide"] > 1 and "rouge_l" in scores
    assert len(written) == 2 and written == {path: path.stat().st_mtime_ns for path in written}
    assert read_json(out / "study.json")["parameters"]["metrics"] == ["own_scores.py:wide", "__main__:mine"]
