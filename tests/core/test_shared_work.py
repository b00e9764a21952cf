"""Work that runs and sweeps have in common is done once, and the dry run counts it once."""

import pytest

import alcie
from alcie.base.files import read_csv
from alcie.config.runs import Choice
from alcie.runner.estimate import preview, work_left
from alcie.runner.jobs import Job
from alcie.runner.study import plan_whole, run_whole
from alcie.store.folders import run_name, shown_name
from alcie.store.status import status
from alcie.training.checkpoints import Checkpoint

SWEEPS = {
    "rate": {"values": {"same": {"replay.every": 8}, "rare": {"replay.every": 40}}},
    "again": {"values": {"rare": {"replay.every": 40, "metrics": ["bleu4"]}}},
}


@pytest.fixture
def swept(small, tmp_path):
    """Eight runs, of which three differ: `none` does not depend on the replay rate."""
    return lambda **more: small(tmp_path, strategies=["none", "random"], sweeps=SWEEPS, **more)


@pytest.fixture
def trained(monkeypatch, tmp_path):
    """The names of the runs that this process trains."""
    names, train = [], Job._train
    monkeypatch.setattr(Job, "_train", lambda job: (names.append(run_name(job.folder, tmp_path)), train(job)))
    return names


def test_a_run_that_sweeps_share_is_trained_once(swept, trained, tmp_path, as_uninterrupted):
    run_whole(swept())
    assert sorted(trained) == ["ofa-none-42", "ofa-random-42", "sweeps/rate/rare/ofa-random-42"]
    assert status(tmp_path).endswith("8 finished, 0 running, 0 failed, 0 waiting")
    as_uninterrupted(tmp_path / "sweeps/rate/same", "ofa-random-42")
    scores = read_csv(tmp_path / "sweeps/again/rare/scores.csv").query("metric == 'bleu4'")
    assert set(scores["strategy"]) == {"none", "random"}
    assert list(tmp_path.rglob(".first_phases")) == []

    trained.clear()
    later = {"later": {"values": {"rare": {"replay.every": 40}}}}
    alcie.run_sweeps(alcie.load_parameters(swept(), {"sweeps": later}))
    assert trained == []
    assert len(read_csv(tmp_path / "sweeps/later/rare/scores.csv")) > 0
    alcie.run(swept(), strategies=["none"], redo=True)
    assert trained == ["ofa-none-42"]


def test_a_study_and_its_sweeps_are_one_queue_with_first_phases_ahead(swept, tmp_path, monkeypatch):
    queues, counts = [], []
    monkeypatch.setattr("alcie.runner.local._count_gpus", lambda _: counts.append(1) or 1)
    monkeypatch.setattr("alcie.runner.local.run_locally", lambda jobs, shares: queues.append(jobs) or [])
    run_whole(swept(launcher__workers=14), redo=True)
    assert [[(run_name(job.folder, tmp_path), len(job.duplicates)) for job in jobs] for jobs in queues] == [
        [("ofa-none-42", 3), ("sweeps/rate/rare/ofa-random-42", 1), ("ofa-random-42", 1)]
    ]
    assert counts == [1]


def test_progress_tells_a_sweeps_run_from_the_studys(tmp_path):
    names = [shown_name(tmp_path / place / "runs/ofa-none-42") for place in ("", "sweeps/rate/rare")]
    assert names == ["ofa-none-42", "sweeps/rate/rare/ofa-none-42"]


def test_the_estimate_replays_at_most_once_a_batch(small, tmp_path):
    parameters = small(tmp_path, strategies=["random"], replay__every=1, training__batch_size=7)
    (work,) = work_left(plan_whole(parameters, Choice(), False)[0].jobs, redo=False)
    assert work.trained == pytest.approx(126 + 6 * (1 + 2))


def test_a_dry_run_counts_a_shared_run_once(swept):
    text = preview(swept(), Choice(), redo=False)
    assert (text.count("to train"), text.count("to take from")) == (3, 5)


def test_the_estimate_counts_a_first_phase_once_and_equals_the_work_done(small, tmp_path, finished):
    jobs = plan_whole(small(tmp_path, strategies=["none", "hybrid", "joint"]), Choice(), False)[0].jobs
    none, hybrid, joint = work_left(jobs, redo=False)
    run = finished / "runs/ofa-none-42"
    assert none == (read_csv(run / "phases.csv")["samples"].sum(), len(read_csv(run / "captions.csv")))
    assert hybrid == (2 * 42 + 42 * (1 + 2) / 8, none.captioned - 8)
    assert joint == (126, 24)


@pytest.mark.parametrize(("phase", "expected"), [(0, (126 - 21, 48)), (1, (84 - 21, 40))])
def test_the_estimate_starts_from_a_checkpoint(small, tmp_path, monkeypatch, phase, expected):
    def stop_halfway(checkpoint):
        if (checkpoint.state.phase, checkpoint.state.step) == (phase, 3):
            checkpoint.save()
            raise alcie.AlcieError("stopped")

    monkeypatch.setattr(Checkpoint, "poll", stop_halfway)
    parameters = small(tmp_path, strategies=["none", "random"])
    with pytest.raises(alcie.AlcieError, match="stopped"):
        alcie.run(parameters, strategies=["none"])
    jobs = plan_whole(parameters, Choice(), False)[0].jobs
    assert work_left(jobs, redo=False)[0] == expected
    assert work_left(jobs, redo=True)[0] == (126, 48)
