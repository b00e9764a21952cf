"""A stored run moves to a new machine after each of its pretrained parts has had a commit upstream."""

# ruff: noqa: F811
import json
import shutil
from pathlib import Path

import pytest
from stored_folders import attempt, command, unpack, workplace  # noqa: F401

import alcie
from alcie.models import hub

pytestmark = pytest.mark.slow

NEWEST = "f" * 40
RUN = Path("finished/runs/blip2-diversity-42")
ONE_MODEL = ["--set", "models.ofa=null", "--set", "strategies=[diversity, none]"]


@pytest.fixture
def move(workplace, monkeypatch):
    """Put a run's parts on a made-up hub, under their folders' names. Returns the commits that are then asked for."""
    asked = set()

    def download(name, revision=None, local_files_only=False, **_):
        if local_files_only:
            raise FileNotFoundError(name)
        asked.add(revision or NEWEST)
        return workplace / "hub" / name / "snapshots" / (revision or NEWEST)

    def as_a_new_process():
        monkeypatch.setattr(hub, "_pinned", {}, raising=False)
        hub.locate.cache_clear()
        hub.revision.cache_clear()

    def move(run):
        for name, commit in json.loads((run / "manifest.json").read_text())["revisions"].items():
            for revision in (commit, NEWEST):
                shutil.copytree(name, Path("hub", name, "snapshots", revision))
            shutil.rmtree(name)
        monkeypatch.setattr(hub, "snapshot_download", download)
        as_a_new_process()
        return asked

    unpack(workplace, "inputs", "finished", "stopped")
    as_a_new_process()
    yield move
    as_a_new_process()


def photograph():
    return next(Path("tops").glob("*.png"))


def test_it_writes_the_same_caption(move):
    before, asked = alcie.caption(RUN, photograph()), move(RUN)
    assert alcie.caption(RUN, photograph()) == before
    assert asked and NEWEST not in asked


def test_it_learns(move):
    asked = move(RUN)
    assert "tops" in set(alcie.learn(RUN, "tops/shop.csv", "tops", "new")["domain"])
    assert asked and NEWEST not in asked


def test_its_study_resumes_and_gains_a_seed(move, command):
    asked = move(RUN)
    command("run", "study.yaml", "--out", "stopped", *ONE_MODEL, "--strategy", "diversity")
    command("run", "study.yaml", "--out", "stopped", *ONE_MODEL, "--strategy", "none", "--seed", 7)
    assert "2 finished" in command("status", "stopped")
    assert asked and NEWEST not in asked


def test_its_export_names_the_commit_that_it_was_trained_on(move, command):
    from tiny_vlms import write_vlm

    write_vlm(Path("parts/git"), "git")
    model = "models={git: {kind: hf, checkpoint: parts/git, lose_letters: true, max_tokens: 4}}"
    least = ["strategies=[none]", "data.order=[bottoms]", "training.epochs=1", model]
    command("run", "study.yaml", "--out", "hf", *(word for one in least for word in ("--set", one)))
    move(run := Path("hf/runs/git-none-42"))
    command("export", run, "--out", "exported")
    commit = json.loads((run / "manifest.json").read_text())["revisions"]["parts/git"]
    assert json.loads(Path("exported/adapter_config.json").read_text())["revision"] == commit
