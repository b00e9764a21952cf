"""Format 2 opens whole. Newly trained numbers are not compared with stored ones: processors round differently."""

import json
import re
from pathlib import Path

import drawing
import pandas as pd
import pytest
from stored_folders import contents, scored, table, unchanged

import alcie
from alcie.data.drawn import draw

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("stored_2")]

STEPS = 4
"""In a phase: two epochs of two batches."""
RUNS = Path("finished/runs")
RUN = ["run", "study-2.yaml", "--out"]


def test_a_finished_study_is_neither_trained_nor_scored_again(command, steps):
    before = contents(RUNS)
    command(*RUN, "finished")
    assert not steps and contents(RUNS) == before
    assert "8 finished" in command("status", "finished")


def test_an_edit_to_its_code_is_still_noticed(attempt):
    Path("own.py").write_text(Path("own.py").read_text().replace(".square()", ".abs()"))
    status, _, errors = attempt(*RUN, "finished", "--set", "models.letters=null")
    assert status == 2 and "was made with strategies.Anchor.method" in errors
    with pytest.raises(alcie.AlcieError, match="'own.py:Anchor' has changed since the run was made"):
        alcie.learn(RUNS / "blip2-Anchor-42", "tops/shop.csv", "tops", "more", trust_code=True)


def test_a_stopped_study_repeats_no_step(command, steps):
    for model in ("blip2", "letters"):
        for strategy, left in (
            ("longest", 1),
            ("Anchor", 1),
            ("ewc", STEPS),
        ):  # ewc takes the stored first phase.
            steps.clear()
            command(*RUN, "stopped", "--model", model, "--strategy", strategy)
            assert len(steps) == left, (model, strategy)
            resumed, whole = (
                table(Path(study, "runs", f"{model}-{strategy}-42", "phases.csv"))
                for study in ("stopped", "finished")
            )
            counts = ["after_domain", "steps", "samples", "replay_events", "replayed", "buffer_size"]
            assert resumed[counts].equals(whole[counts])
    assert "6 finished" in command("status", "stopped")


def test_a_finished_study_gains_a_seed_and_a_strategy_and_ewc_keeps_its_strength(command, steps):
    before, had = contents(RUNS), scored(Path("finished"))
    command(*RUN, "finished", "--model", "letters", "--strategy", "ewc", "--seed", 7)
    command(*RUN, "finished", "--model", "letters", "--strategy", "random")
    assert scored(Path("finished")) == had | {("letters", "ewc", 7), ("letters", "random", 42)}
    assert len(steps) == 2 * 2 * STEPS and unchanged(before)
    manifest = json.loads((RUNS / "letters-ewc-7/manifest.json").read_text())
    assert manifest["parameters"]["arguments"] == {"strength": 5000}
    fresh = alcie.start(alcie.load_parameters("study-2.yaml", {"out": "new"}), "letters", "ewc")
    assert fresh.settings.arguments == {}


@pytest.mark.parametrize("name", ["finished", "taught", "updated"])
def test_reading_gives_the_stored_scores_and_writes_nothing(command, name):
    before, folder = {path: path.stat().st_mtime_ns for path in Path(name).rglob("*")}, Path(name)
    results = alcie.load_results(folder)
    assert "0 failed, 0 waiting" in command("status", folder)
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before
    written = table(folder / "scores.csv")
    last = written[written["after_domain"] == written["after_domain"].iloc[-1]]
    read = results.scores[results.scores["after_domain"] == results.domains[-1]]
    assert sorted(read["score"]) == pytest.approx(sorted(last["score"])) and last["score"].any()


def test_every_notebook_draws_it():
    before = contents(Path("finished"))
    text = " ".join(own.text for own in drawing.draw(Path("finished")).values())
    assert all(re.search(word, text, re.IGNORECASE) for word in ("longest", "anchor", "letters"))
    assert contents(Path("finished")) == before


@pytest.mark.parametrize(
    ("run", "trust"),
    [(RUNS / "blip2-longest-42", False), (RUNS / "letters-Anchor-42", True), (Path("updated"), False)],
)
def test_a_stored_run_writes_the_captions_that_it_wrote(run, trust):
    rows = table(run / "captions.csv").merge(table(run / "held.csv")[["id", "image"]])
    rows = rows[
        (rows["after_domain"] == rows["after_domain"].iloc[-1]) & rows["image"].str.startswith("drawn:")
    ]
    captions = alcie.caption(
        run, [draw(image.removeprefix("drawn:")) for image in rows["image"]], trust_code=trust
    )
    assert (rows["caption"] != "").any()
    assert (
        rows["caption"].str.split().str.join(" ") == pd.Series(captions, rows.index)
    ).mean() >= 0.75  # Near ties.


@pytest.mark.parametrize(
    ("run", "domains"),
    [
        (RUNS / "letters-Anchor-42", []),
        (RUNS / "letters-longest-42", []),
        (Path("taught"), ["shoes"]),
        (Path("updated"), []),
    ],
)
def test_a_stored_run_learns_one_more_domain(run, domains):
    before = contents(run)
    scores = alcie.learn(run, "tops/shop.csv", "tops", "more", trust_code=True).set_index(
        ["metric", "domain"]
    )
    old = (
        table(run / "scores.csv").query("split == 'test'").groupby(["metric", "test_domain"])["score"].last()
    )
    assert list(scores.loc["alike"].index) == ["accessories", "bottoms", *domains, "tops"]
    assert list(scores["before"][old.index]) == pytest.approx(list(old))
    assert unchanged(before)


@pytest.mark.parametrize(("name", "domain"), [("taught", "shoes"), ("updated", "bottoms")])
def test_a_taught_run_is_not_taught_again(command, steps, name, domain):
    weights = Path(name, "model.safetensors").read_bytes()
    parent = RUNS / "blip2-diversity-42"
    printed = command(
        "learn", parent, "--data", "shoes/shop.csv", "--domain", domain, "--out", name, "--trust-code"
    )
    assert domain in printed and not steps and Path(name, "model.safetensors").read_bytes() == weights
