"""figures/cpu is a study stored in format 1, so this also checks that such a folder still opens."""

from pathlib import Path

import pytest

import alcie
from alcie.config.memory import Memory, Replay
from alcie.config.runs import run_settings

FOLDER = Path(__file__).resolve().parents[2] / "figures" / "cpu"
CELL = ["model", "strategy", "seed", "split", "after_domain", "test_domain"]


def test_its_scores_are_the_means_of_its_images():
    results = alcie.load_results(FOLDER)
    means = results.gather("items.csv").groupby(CELL, observed=True)["rouge_l"].mean()
    scores = results.scores.query("metric == 'rouge_l'").set_index(CELL)["score"]
    assert len(scores) >= 12 * 2 * 21
    assert means.to_dict() == pytest.approx(scores.to_dict(), abs=1e-6)


@pytest.mark.parametrize(
    "study", ["cpu", "aerial", "confirm", "pretrained", "methods", "methods_alike", "methods_many"]
)
def test_it_holds_no_photograph_or_caption(study):
    private = (
        "captions.csv",
        "held*",
        "captions_*.[cmp]*",
        "interference_*.[cmp]*",
        "catalogue.csv",
        "samples*",
        "figure_5_1.png",
        "table_5_1[456]*.[cmp]*",
    )
    assert FOLDER.with_name(study).is_dir()
    assert [path for pattern in private for path in FOLDER.with_name(study).rglob(pattern)] == []


def test_its_runs_are_those_that_the_evidence_profile_declares():
    stored = {run.folder.name: run.manifest["parameters"] for run in alcie.load_results(FOLDER).runs}
    declared = [recipe for recipe in run_settings(alcie.load_parameters("evidence")) if recipe.name in stored]
    assert {recipe.name for recipe in declared} >= {f"blip2-steady_replay-{seed}" for seed in (42, 123, 456)}
    for recipe in (recipe for recipe in declared if recipe.has_memory):
        own = stored[recipe.name]
        assert own["selection"] == recipe.selection
        assert (Memory(**own["memory"]), Replay(**own["replay"])) == (recipe.memory, recipe.replay)
