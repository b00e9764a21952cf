"""Work that runs and sweeps have in common is done once, and the dry run counts it once."""

import pytest

import alcie
from alcie.base.files import read_csv
from alcie.base.layout import run_name, shown_name
from alcie.config.runs import Choice
from alcie.results.status import status
from alcie.runner.estimate import preview, work_left
from alcie.runner.jobs import Job
from alcie.runner.study import plan_whole, run_whole
from alcie.training.checkpoints import Checkpoint
from alcie.training.run import Run

pytestmark = pytest.mark.slow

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
    monkeypatch.setattr(
        Job, "_train", lambda job, *given: (names.append(run_name(job.folder, tmp_path)), train(job, *given))
    )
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


def test_progress_tells_a_sweeps_run_from_the_studys(tmp_path):
    names = [shown_name(tmp_path / place / "runs/ofa-none-42") for place in ("", "sweeps/rate/rare")]
    assert names == ["ofa-none-42", "sweeps/rate/rare/ofa-none-42"]


@pytest.mark.parametrize("every", [1, 8])
def test_the_estimate_is_near_the_work_that_is_then_done(small, tmp_path, every):
    parameters = small(tmp_path, strategies=["none", "random", "joint"], replay__every=every)
    estimates = work_left(plan_whole(parameters, Choice(), False)[0].jobs, redo=False)
    runs = [alcie.run(parameters) / f"runs/ofa-{name}-42" for name in ("none", "random", "joint")]
    phases = [read_csv(run / "phases.csv").eval("samples + replayed") for run in runs]
    done = [phases[0].sum(), phases[1][1:].sum(), phases[2].sum()]  # The first phase is trained once.
    assert [work.trained for work in estimates] == pytest.approx(done, rel=0.05)
    assert [work.captioned for work in estimates[::2]] == [
        len(read_csv(run / "captions.csv")) for run in runs[::2]
    ]


def test_a_dry_run_counts_a_shared_run_once(swept):
    text = preview(swept(), Choice(), redo=False)
    assert (text.count("to train, about"), text.count("to take from")) == (3, 5)


@pytest.mark.parametrize("phase", [0, 1])
def test_the_estimate_of_a_stopped_run_is_the_work_that_resuming_does(small, tmp_path, monkeypatch, phase):
    def stop_halfway(checkpoint):
        if (checkpoint.state.phase, checkpoint.state.step) == (phase, 2):
            checkpoint.save()
            raise alcie.AlcieError("stopped")

    parameters, trained, loss = small(tmp_path, strategies=["none", "random"]), [], Run.loss
    with monkeypatch.context() as patch, pytest.raises(alcie.AlcieError, match="stopped"):
        patch.setattr(Checkpoint, "poll", stop_halfway)
        alcie.run(parameters, strategies=["none"])
    jobs = plan_whole(parameters, Choice(), False)[0].jobs
    left, whole = (work_left(jobs, redo)[0].trained for redo in (False, True))
    monkeypatch.setattr(
        Run, "loss", lambda run, rows, *more: trained.append(len(rows)) or loss(run, rows, *more)
    )
    alcie.run(parameters, strategies=["none"])
    assert left == sum(trained) < whole
