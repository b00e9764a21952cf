import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import submitit

import alcie
from alcie import AlcieError
from alcie.base import cores
from alcie.base.layout import locked
from alcie.config.runs import Choice
from alcie.config.schema import Launcher
from alcie.results.status import run_status
from alcie.runner import local
from alcie.runner.local import Layout, layout, this_machine, worker_environment
from alcie.runner.planning import open_study, plan_runs
from alcie.runner.slurm import _executor, run_on_slurm
from alcie.runner.study import run_whole
from alcie.training.optimiser import Optimiser


@pytest.mark.parametrize(
    ("given", "gpus", "expected"),
    [({}, 0, (1, 16)), ({"threads": 4}, 0, (4, 4)), ({"workers": 8}, 0, (8, 2)), ({}, 2, (2, 8))],
)
def test_sixteen_cores_are_shared_out(given, gpus, expected):
    assert layout(Launcher(**given), 16, [str(gpu) for gpu in range(gpus)])[:2] == expected


@pytest.mark.parametrize(
    ("asked", "threads"), [("2", 2), (" 3,1", 3), ("64", 8), ("0", 8), ("", 8), ("all", 8), ("-1", 8)]
)
def test_a_run_takes_no_more_cores_than_it_is_allowed_or_asked_to(monkeypatch, asked, threads):
    monkeypatch.setattr(cores, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert this_machine(Launcher(), "cpu") == Layout(1, threads, [])
    assert this_machine(Launcher(threads=1), "cpu") == Layout(threads, 1, [])


@pytest.mark.parametrize("own", [{}, {"OMP_WAIT_POLICY": "ACTIVE", "MKL_NUM_THREADS": "1"}])
def test_libraries_hear_of_a_container_s_quota_and_a_user_s_variables_stay(monkeypatch, own):
    monkeypatch.setattr(cores, "cpu_count", lambda: 2)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "environ", dict(own))
    cores.share_cores()
    assert os.environ["OMP_NUM_THREADS"] == "2" and own.items() <= os.environ.items()
    assert ("GOMP_SPINCOUNT" in os.environ) == (not own)


def test_slurm_gets_a_constraint_and_a_qos_and_no_cap(small, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name)
    parameters = small(tmp_path, launcher={"kind": "slurm", "constraint": "a100|h100", "qos": "long"})
    slurm = _executor(parameters, tmp_path, "slurm", 300)._executor
    slurm.parameters["map_count"] = 300  # As `submit_array` does.
    lines = slurm._make_submission_file_text("command", "uid").splitlines()
    assert {"#SBATCH --constraint='a100|h100'", "#SBATCH --qos=long", "#SBATCH --array=0-299%300"} < {*lines}


def test_each_worker_sees_its_own_gpu():
    shares = Layout(2, 1, ["3", "5"])
    assert [worker_environment(number, shares)["CUDA_VISIBLE_DEVICES"] for number in (0, 1)] == ["3", "5"]


def test_fourteen_workers_share_one_gpu(monkeypatch):
    monkeypatch.setattr("alcie.runner.local._count_gpus", lambda _: 1)
    monkeypatch.setattr("alcie.runner.local.cores", lambda: 16)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    shares = this_machine(Launcher(workers=14), "cuda")
    assert shares == Layout(14, 1, ["3"])
    assert {worker_environment(number, shares)["CUDA_VISIBLE_DEVICES"] for number in range(14)} == {"3"}


def test_workers_give_the_same_results_and_outlive_one_that_dies(small, tmp_path, as_uninterrupted):
    def fatal(batch, k):
        import os

        if "ALCIE_WORKER" in os.environ:
            os._exit(9)
        return batch.ids[:k], batch.draws

    with pytest.raises(AlcieError, match="1 run failed: ofa-fatal-42: its process ended with status 9"):
        alcie.run(small(tmp_path, strategies=["hybrid", "random", fatal], launcher__workers=2))
    as_uninterrupted(tmp_path, "ofa-hybrid-42")
    as_uninterrupted(tmp_path, "ofa-random-42")
    assert run_status(tmp_path / "runs/ofa-fatal-42")[0] == "failed"


def test_a_job_waits_for_whoever_holds_its_run(small, tmp_path, as_uninterrupted):
    study = plan_runs(small(tmp_path, strategies=["none"]), Choice())
    open_study(study)
    (job,) = study.jobs
    with ThreadPoolExecutor() as threads:
        with locked(job.folder):
            waiting = threads.submit(job)
            time.sleep(1)
            assert run_status(job.folder) == ("running", "preparing")
            assert [path.name for path in job.folder.iterdir()] == [".lock"]
        assert waiting.result() is None
    assert run_status(job.folder) == ("finished", "")


@pytest.mark.slow
def test_sigterm_saves_a_checkpoint(small_file, tmp_path):
    arguments = ["run", small_file, "--out", tmp_path, "--strategy", "none", "--set", "strategies=[none]"]
    run = tmp_path / "runs/ofa-none-42"
    with subprocess.Popen(
        [sys.executable, "-m", "alcie", *arguments, "--set", "training.epochs=5000"]
    ) as process:
        while process.poll() is None and not (run / "progress.json").exists():
            time.sleep(0.1)
        process.terminate()
    assert process.returncode == 143
    assert run_status(run) == ("waiting", "resumes from its checkpoint")


def test_a_submitit_job_gives_the_local_result(small, tmp_path, as_uninterrupted):
    study = plan_runs(small(tmp_path, strategies=["random"], cache=None), Choice())
    open_study(study)
    assert run_on_slurm(study.jobs, tmp_path, detach=False, cluster="local") == [None]
    as_uninterrupted(tmp_path, "ofa-random-42")


@pytest.mark.parametrize(
    ("profile", "card", "device", "words"),
    [
        ("tiny", True, "auto", "GPU that torch cannot use"),
        ("thesis", False, "auto", "No GPU was found"),
        ("thesis", True, "cpu", ""),
        ("tiny", False, "auto", ""),
    ],
)
def test_falling_to_the_cpu_is_said_where_it_would_surprise(
    tmp_path, monkeypatch, profile, card, device, words
):
    said = []
    (tmp_path / ("nvidia0" if card else "null")).touch()
    monkeypatch.setattr(local, "DEVICE_FILES", tmp_path)
    monkeypatch.setattr(local.log, "warning", said.append)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    local.warn_of_cpu(alcie.load_parameters(profile, {"device": device}), Layout(1, 1, []))
    assert [words in message for message in said] == ([True] if words else [])


@pytest.mark.slow
def test_on_slurm_runs_wait_for_their_first_phase_in_the_queue(
    small, tmp_path, monkeypatch, as_uninterrupted
):
    scripts, arrays = tmp_path / "submitted", []
    (sbatch := tmp_path / "sbatch").write_text(
        f'#!/bin/sh\ncat "$1" >> {scripts}\necho "Submitted batch job $(grep -c "^#!" {scripts})"\n'
    )
    sbatch.chmod(0o755)
    (tmp_path / "srun").symlink_to(sbatch)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    submit = submitit.AutoExecutor.submit_array
    monkeypatch.setattr(
        submitit.AutoExecutor, "submit_array", lambda own, tasks: arrays.append(tasks) or submit(own, tasks)
    )
    launcher = {"kind": "slurm", "threads": 1, "memory_gb": 2}
    run_whole(small(tmp_path / "out", strategies=["none", "random"], launcher=launcher), detach=True)
    assert re.findall(r"--dependency=(\S+)", scripts.read_text()) == ["afterany:1", "afterany:2"]
    assert scripts.read_text().count("--mem=2GB") == 3 and "gpus" not in scripts.read_text()

    steps, step = [], Optimiser.step
    monkeypatch.setattr(Optimiser, "step", lambda *given: steps.append(1) or step(*given))
    counts = [(task(), len(steps)) for tasks in arrays for task in tasks]
    assert counts == [
        (None, 0),
        (None, 6),
        (None, 18),
        (None, 30),
    ]  # Three phases of six steps, one of them shared.
    as_uninterrupted(tmp_path / "out", "ofa-random-42")


def test_a_study_for_a_gpu_asks_slurm_for_one():
    asks = [local.wants_gpu(alcie.load_parameters(name)) for name in ("thesis", "cpu")]
    assert asks == [True, False] and local.wants_gpu(alcie.load_parameters("cpu", {"device": "cuda"}))
