import pytest

from alcie.base.files import read_csv

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--set", "training.epoch=1"], "training.epoch"),
        (["--set", "seeds"], "KEY=VALUE"),
        (["--strategy", "randon"], "randon"),
        (["--model", "blip3"], "blip3"),
        (["--set", "data.path=no-such-folder"], "no-such-folder"),
        (["--set", "data.order=null", "--set", "data.domains={hats: [hat]}"], "hats"),
        (["--set", "metrics=[bertscore_f1]", "--set", "bertscore.model=./no-such-model"], "no-such-model"),
        (["--set", "models.ofa.trunk=./no-such-trunk"], "no-such-trunk"),
        (["--detach"], "slurm"),
    ],
)
def test_a_mistake_is_one_line_before_anything_is_written(command, small_file, tmp_path, arguments, named):
    status, out, err = command("run", small_file, "--out", tmp_path / "out", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert named in err
    assert not (tmp_path / "out").exists()


def test_a_dry_run_lists_what_is_left_and_writes_nothing(command, small_file, moved):
    before = sorted(moved.rglob("*"))
    status, out, _ = command(
        "run", small_file, "--out", moved, "--set", "strategies=[none, herding]", "--dry-run"
    )
    assert status == 0
    assert all(
        words in out
        for words in ("ofa-herding-42  to train", "1 done, 1 left", "Time:", "Peak disk:", "Memory:")
    )
    assert sorted(moved.rglob("*")) == before


def test_status_counts_the_runs(command, moved):
    (moved / "runs/ofa-none-42/scoring.json").unlink()
    assert command("status", moved)[1].endswith("5 finished, 0 running, 0 failed, 1 waiting\n")
    assert command("status", moved / "runs")[0] == 2


def test_a_sweep_takes_a_run_that_the_study_already_has(command, small_file, moved):
    values = "{same: {replay.every: 8}, rare: {replay.every: 40}}"
    sweep = f"sweeps={{rate: {{strategies: [random], values: {values}}}}}"
    status, out, _ = command("run", small_file, "--out", moved, "--set", sweep)
    assert status == 0 and "beside the controls" in out.partition("Scores:")[2]
    own, same, rare = (
        moved / place / "runs/ofa-random-42" for place in ("", "sweeps/rate/same", "sweeps/rate/rare")
    )
    assert (same / "timings.json").read_bytes() == (own / "timings.json").read_bytes()
    assert read_csv(rare / "phases.csv")["replay_events"].tolist() == [0, 1, 1]


def test_fetch_names_every_part(command, small_file):
    status, out, _ = command("fetch", small_file, "--set", "metrics=[meteor]")
    assert status == 0
    assert {"timm/resnet50.a1_in1k", "sentence-transformers/all-MiniLM-L6-v2", "WordNet"} < set(out.split())


def test_data_exports_the_rows_used(command, small_file, tmp_path):
    assert command("data", small_file, "--export", tmp_path / "rows.csv")[0] == 0
    rows = read_csv(tmp_path / "rows.csv")
    assert (",".join(rows), len(rows)) == ("id,image,caption,domain,product,split", 66)
