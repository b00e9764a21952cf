import io
import shutil
from types import SimpleNamespace

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import alcie
from alcie.base.files import read_csv, read_json
from alcie.runner.local import thread_count
from alcie.training.run import Run

pytestmark = pytest.mark.slow

RESULTS = ["captions.csv", "scores.csv", "buffer.csv", "phases.csv", "held.csv", "model.safetensors"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def final_scores(run, after):
    scores = read_csv(run / "scores.csv").query("split == 'test' and after_domain == @after")
    return scores.set_index(["metric", "test_domain"])["score"].to_dict()


@pytest.fixture(scope="module", params=["blip2", "ofa"])
def lesson(request, study, shops, tmp_path_factory):
    """A run that has learned a seventh domain, from a copy of its folder alone. That copy and the shop then go."""
    root = tmp_path_factory.mktemp("lesson")
    run = shutil.copytree(study.runs[request.param], root / "run")
    shop = shutil.copytree(shops["hat"].parent, root / "hat")
    before = contents(run)
    scores = alcie.learn(run, shop / "shop.csv", "hats", root / "seven", {"cache": root / "cache"})
    untouched = contents(run) == before
    for folder in (run, shop, root / "cache"):
        shutil.rmtree(folder)
    out = (root / "seven").rename(root / "moved")
    return SimpleNamespace(old=study.runs[request.param], out=out, scores=scores, untouched=untouched)


def test_the_old_run_and_its_splits_stay_as_they_were(lesson):
    assert lesson.untouched
    old, new = (read_csv(run / "held.csv").drop(columns="image") for run in (lesson.old, lesson.out))
    assert_frame_equal(new[: len(old)], old)
    assert new["id"].is_unique and list(new["domain"][len(old) :]) == ["hats"] * 8
    for file in ("captions.csv", "buffer.csv", "phases.csv"):
        old, new = (read_csv(run / file) for run in (lesson.old, lesson.out))
        assert_frame_equal(new[: len(old)], old)


def test_scores_before_and_after(lesson, study, shops):
    scores = lesson.scores.set_index(["metric", "domain"])
    assert list(scores.loc["rouge_l"].index) == [*study.domains, "hats"] and scores.notna().all(axis=None)
    assert scores["before"].drop("hats", level="domain").to_dict() == final_scores(lesson.old, "shirt")
    assert scores["after"].to_dict() == final_scores(lesson.out, "hats")

    phases = read_csv(lesson.out / "captions.csv").sort_values("id").groupby("after_domain")
    for run, after in ((lesson.old, "shirt"), (lesson.out, "hats")):
        rows = phases.get_group(after).query("test_domain == 'hats'")
        images = [shops["hat"].with_name(name.removeprefix("hats/")) for name in rows["id"]]
        assert alcie.caption(run, images) == [" ".join(text.split()) for text in rows["caption"]]
    assert list(phases.get_group("shirt")["caption"]) != list(phases.get_group("hats")["caption"])


def test_the_memory_is_replayed_and_keeps_its_capacity(lesson, study):
    phase = read_csv(lesson.out / "phases.csv").iloc[-1]
    assert phase["replay_events"] > 0 and phase["replayed"] == phase["replay_events"] * len(study.domains)
    buffer = read_csv(lesson.out / "buffer.csv").query("after_domain == 'hats'")
    old, new = (read_json(run / "manifest.json")["capacity"] for run in (lesson.old, lesson.out))
    assert len(buffer) <= new == old and set(buffer["domain"]) == {*study.domains, "hats"}


def test_an_eighth_domain_on_top(lesson, study, shops, command, tmp_path):
    arguments = [
        "learn",
        lesson.out,
        "--data",
        shops["scarf"],
        "--domain",
        "007",
        "--out",
        tmp_path / "eight",
    ]
    status, printed, _ = command(*arguments, "--set", "cache=null")
    table = pd.read_csv(io.StringIO(printed), sep=r"\s+", dtype={"domain": str}).query("metric == 'rouge_l'")
    assert status == 0 and list(table["domain"]) == [*study.domains, "hats", "007"]
    seventh = lesson.scores.query("metric == 'rouge_l'")["after"]
    assert list(table["before"][:-1]) == pytest.approx(list(seventh), abs=1e-4)
    assert command(*arguments)[:2] == (0, printed)


def test_a_lesson_cut_short_resumes_to_the_same_bytes(lesson, shops, tmp_path, monkeypatch):
    monkeypatch.setattr("alcie.training.checkpoints.Checkpoint.poll", lambda checkpoint: checkpoint.save())
    step, calls = Run.step, []

    def failing_once(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Run, "step", failing_once)
    with pytest.raises(KeyboardInterrupt):
        alcie.learn(lesson.old, shops["hat"], "hats", tmp_path)
    alcie.learn(lesson.old, shops["hat"], "hats", tmp_path)
    assert len(calls) == read_csv(tmp_path / "phases.csv")["steps"].iloc[-1] + 1
    assert [
        file for file in RESULTS if (tmp_path / file).read_bytes() != (lesson.out / file).read_bytes()
    ] == []


def test_teaching_later_equals_having_had_the_domain_from_the_start(study, shops, tmp_path):
    def trained(name, order):
        data = {"path": study.copies / "shop.csv", "order": order}
        values = study.values | {
            "out": tmp_path / name,
            "cache": None,
            "data": data,
            "memory": {"capacity": 5},
        }
        return alcie.run(alcie.Parameters(**values), models=["blip2"]) / "runs" / "blip2-diversity-42"

    table = pd.read_csv(study.copies / "shop.csv").query("category == 'dress'")
    table.to_csv(study.copies / "dresses.csv", index=False)
    whole = trained("whole", ["bag", "jeans", "dress"])
    part = trained("part", ["bag", "jeans"])
    with thread_count(study.values["launcher"]["threads"]):  # Rounding depends on it.
        alcie.learn(part, study.copies / "dresses.csv", "dress", tmp_path / "taught")
    assert (tmp_path / "taught" / "model.safetensors").read_bytes() == (
        whole / "model.safetensors"
    ).read_bytes()


def test_nothing_leaks_across_an_old_split(study, shops, tmp_path):
    shop = pd.concat(
        pd.read_csv(shops[kind]).assign(
            image=lambda rows, kind=kind: f"{shops[kind].parent}/" + rows["image"]
        )
        for kind in ("bag", "hat", "scarf")
    )
    shop.drop(columns="category").to_csv(tmp_path / "mixed.csv", index=False)
    bounds = {f"data.{split}_per_domain": 8 for split in ("train", "validation", "test")}
    alcie.learn(study.runs["blip2"], tmp_path / "mixed.csv", "mixed", tmp_path / "out", bounds)
    held = read_csv(tmp_path / "out" / "held.csv")
    assert 16 <= (held["domain"] == "mixed").sum() < 24
    assert held.groupby("caption")["split"].nunique().max() == 1


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        (["--domain", " "], "name is empty"),
        (["--domain", "(untrained)"], "stands for no training"),
        (["--data", "{tmp}/absent.csv"], "does not exist"),
        (["--data", "{tmp}/notes.csv"], "image"),
        (["--out", "{tmp}"], "not empty"),
        (["--out", "{tmp}/notes.csv"], "notes.csv"),
        (["--out", "{study}/runs/hats"], "among a study's runs"),
        (["--set", "training.precision=bf16"], "the run's own"),
        (["--set", "data.order=[hat]"], "cannot be set"),
        (["--set", "data.colums.image=x"], "did you mean 'columns'"),
    ],
)
def test_a_mistake_ends_in_one_line_and_writes_nothing(study, shops, refused, tmp_path, changed, problem):
    (tmp_path / "notes.csv").write_text("when,what\ntoday,nothing\n")
    usual = ["--data", shops["hat"], "--domain", "hats", "--out", tmp_path / "out"]
    changed = [part.format(tmp=tmp_path, study=study.out) for part in changed]
    assert problem in refused("learn", study.runs["blip2"], *usual, *changed)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.csv"]


def test_another_run_is_never_overwritten(lesson, shops, refused, tmp_path):
    old, before = shutil.copytree(lesson.old, tmp_path / "run"), contents(lesson.out)
    scarves = ["--data", shops["scarf"], "--domain", "hats", "--out"]
    assert "holds another run" in refused("learn", old, *scarves, old)
    assert "other data" in refused("learn", old, *scarves, lesson.out)
    assert contents(lesson.out) == before


@pytest.mark.parametrize("lost", ["held.csv", "held", "model.safetensors", "captions.csv"])
def test_a_run_that_has_lost_a_part(study, shops, refused, tmp_path, lost):
    run = shutil.copytree(study.runs["blip2"], tmp_path / "run", ignore=shutil.ignore_patterns(lost))
    assert lost in refused(
        "learn", run, "--data", shops["hat"], "--domain", "hats", "--out", tmp_path / "out"
    )
