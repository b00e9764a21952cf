"""The commit that is asked of a made-up hub."""

from types import SimpleNamespace

import pytest

from alcie import AlcieError
from alcie.base.files import write_json
from alcie.models import hub
from alcie.runner.local import pin_parts

OLD, NEWEST = "0123456789ab" + "c" * 28, "f" * 40


@pytest.fixture(autouse=True)
def made_up_hub(tmp_path, monkeypatch):
    def download(name, revision=None, local_files_only=False, **_):
        if local_files_only or revision not in (None, OLD):
            raise FileNotFoundError("no such commit")
        (folder := tmp_path / "snapshots" / (revision or NEWEST)).mkdir(parents=True, exist_ok=True)
        for file in ("config.json", "model.safetensors"):
            (folder / file).touch()
        return folder

    monkeypatch.setattr(hub, "snapshot_download", download)
    monkeypatch.setattr(
        hub, "list_repo_commits", lambda _: [SimpleNamespace(commit_id=one) for one in (NEWEST, OLD)]
    )
    monkeypatch.setattr(hub, "_pinned", {})
    yield
    hub.locate.cache_clear()
    hub.revision.cache_clear()


def test_a_worker_takes_the_planned_parts_and_the_studys_scorer(tmp_path):
    write_json(
        tmp_path / "runs/done/scoring.json", {"metrics": {"f1": f"F1 with made/scorer (revision {OLD[:12]})"}}
    )
    names = ("made/part", "made/scorer", "made/other")
    assert list(map(hub.revision, names)) == [NEWEST] * 3
    pin_parts(SimpleNamespace(folder=tmp_path / "runs/new", manifest={"revisions": {"made/part": OLD}}))
    assert list(map(hub.revision, names)) == [OLD, OLD, NEWEST]


def test_a_commit_that_the_hub_has_lost_is_named():
    hub.pin({"made/part": "e" * 40})
    with pytest.raises(AlcieError, match=f"at the run's revision {'e' * 40}"):
        hub.locate("made/part")
