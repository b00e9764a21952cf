import itertools
import shutil

import pytest

import alcie
from alcie import AlcieError
from alcie.base.files import read_csv, read_json, write_json
from alcie.config.runs import Choice
from alcie.runner.planning import plan_runs

pytestmark = pytest.mark.slow


def stamps(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("runs/*/model.safetensors")}


def test_scores_hold_every_cell_of_every_run(finished):
    scores = read_csv(finished / "scores.csv")
    assert ",".join(scores) == "model,strategy,seed,split,metric,after_domain,test_domain,score,order"
    assert scores.groupby(["strategy", "split"]).size().tolist() == [6] * 12


def test_a_finished_study_keeps_no_checkpoint_and_no_path(finished):
    assert [path for path in finished.rglob("*") if "checkpoint" in path.name or "first" in path.name] == []
    assert not any(str(finished) in path.read_text() for path in finished.rglob("*.json"))


def test_every_strategy_has_the_same_first_phase_and_then_differs(finished):
    phases = [read_csv(path)["validation_loss"] for path in finished.glob("runs/*/phases.csv")]
    captions = [read_csv(path) for path in finished.glob("runs/*/captions.csv")]
    assert len({tuple(each.query("after_domain == 'accessories'")["caption"]) for each in captions}) == 1
    assert len({losses[0] for losses in phases}) == 1
    assert len({losses[2] for losses in phases}) > 3


def test_a_run_alone_and_uncached_equals_one_that_shared_its_work(small, tmp_path, as_uninterrupted):
    as_uninterrupted(alcie.run(small(tmp_path, strategies=["hybrid"], cache=None)), "ofa-hybrid-42")


def test_step_and_replay_counts_are_exact(finished):
    # Three epochs of batches of 4, 4, 4 and 2. The count reaches 8 after batches 2, 5, 7, 10 and 12, less the last.
    none, hybrid = (read_csv(finished / f"runs/ofa-{name}-42/phases.csv") for name in ("none", "hybrid"))
    assert (
        none[["steps", "samples"]].values.tolist()
        == hybrid[["steps", "samples"]].values.tolist()
        == [[6, 42]] * 3
    )
    assert (none["replayed"].tolist(), hybrid["replayed"].tolist()) == ([0, 0, 0], [0, 4, 8])


def test_a_strategy_is_charged_for_what_it_reads(finished):
    def charged(name):
        seconds = read_json(finished / f"runs/ofa-{name}-42/timings.json")
        return {part for part in ("features", "entropy", "embedding") if seconds[part] > 0}

    assert charged("random") == {"features"}
    assert charged("diversity") == {"features", "embedding"}
    assert charged("hybrid") == {"features", "entropy", "embedding"}


def test_cut_off_captions_are_counted(small, tmp_path):
    out = alcie.run(small(tmp_path, strategies=["none"], data__order=["bottoms"], decoding__max_new_tokens=1))
    assert read_csv(out / "runs/ofa-none-42/phases.csv")["truncated"].tolist() == [1]


def test_replay_beats_no_memory(small, tmp_path):
    t5 = {"vocabulary": "seen", "encoder_layers": 0, "decoder_layers": 2}
    longer = {
        "models": {"blip2": {"image_size": [98, 70], "layers": 1, "queries": 4, "dropout": 0, **t5}},
        "training": {"epochs": 8, "batch_size": 8, "learning_rate": 0.002, "keep_best": False},
        "data__order": ["accessories", "bottoms"],
        "data__drawn_products": 30,
        "data__train_per_domain": 44,
        "data__validation_per_domain": 10,
        "memory__capacity": 48,
        "replay__per_domain": 4,
        "seeds": [1],
    }
    out = alcie.run(small(tmp_path, strategies=["none", "random"], **longer))
    scores = read_csv(out / "scores.csv").query("split == 'validation'")
    scores = scores.set_index(["strategy", "after_domain", "test_domain"])["score"]
    assert scores["none", "bottoms", "accessories"] < 0.6 * scores["none", "accessories", "accessories"]
    assert scores["random", "bottoms", "accessories"] > scores["none", "bottoms", "accessories"] + 0.2
    assert scores["random", "bottoms", "bottoms"] > 0.5


def test_more_seeds_and_metrics_extend_a_moved_folder(small, moved):
    before = stamps(moved)
    more = small(moved, seeds=[42, 1], metrics=["rouge_l", "bleu4"], strategies=["none"], launcher__minutes=1)
    scores = read_csv(alcie.run(more) / "scores.csv")
    assert before.items() < stamps(moved).items()
    assert scores.query("strategy == 'none'").groupby(["seed", "metric"]).ngroups == 4
    assert scores["strategy"].nunique() == 6


def test_redo_trains_the_chosen_run_alone(small, moved, as_uninterrupted):
    before = stamps(moved)
    alcie.run(small(moved), strategies=["random"], redo=True)
    assert [path.parent.name for path, stamp in stamps(moved).items() if stamp != before[path]] == [
        "ofa-random-42"
    ]
    as_uninterrupted(moved, "ofa-random-42")


@pytest.mark.parametrize(
    "change",
    [
        {"training__epochs": 4},
        {"models__ofa__width": 64},
        {"memory__capacity": 9},
        {"replay__every": 9},
        {"data__train_per_domain": 12},
    ],
    ids=str,
)
def test_a_change_that_would_mix_results_is_refused_by_key(small, moved, change):
    before = stamps(moved), (moved / "study.json").read_bytes()
    with pytest.raises(AlcieError, match=next(iter(change)).replace("__", ".")):
        alcie.run(small(moved, seeds=[1], **change))
    assert (stamps(moved), (moved / "study.json").read_bytes()) == before


@pytest.mark.parametrize(
    ("change", "named"), [({"device": "cuda"}, "GPU"), ({"launcher__kind": "slurm"}, "sbatch")]
)
def test_redo_clears_nothing_if_it_cannot_launch(small, moved, monkeypatch, change, named):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    monkeypatch.setenv("PATH", "")
    before = stamps(moved)
    with pytest.raises(AlcieError, match=named):
        alcie.run(small(moved, **change), redo=True)
    assert stamps(moved) == before


def test_redo_trains_a_stored_first_phase_again(small, tmp_path):
    alcie.run(small(tmp_path, data__order=["bottoms"]), strategies=["none"])
    (first,) = tmp_path.glob(".first_phases/*/checkpoint.safetensors")
    first.write_bytes(b"stale")
    alcie.run(small(tmp_path, data__order=["bottoms"]), strategies=["none"], redo=True)
    assert first.stat().st_size > 1000


def test_a_job_does_not_take_another_commands_run_for_its_own(small, tmp_path, finished):
    (job,) = plan_runs(small(tmp_path, strategies=["none"], training__epochs=9), Choice()).jobs
    shutil.copytree(finished / "runs/ofa-none-42", job.folder)
    assert "training.epochs = 3, not 9" in job()


def test_two_scorers_are_not_mixed_under_one_name(small, moved):
    path = moved / "runs/ofa-none-42/scoring.json"
    write_json(path, read_json(path) | {"metrics": {"rouge_l": "another ROUGE"}})
    with pytest.raises(AlcieError, match="another ROUGE"):
        alcie.run(small(moved), strategies=["random"])
    with pytest.raises(AlcieError, match="another ROUGE"):
        alcie.load_results(moved)
    assert len(alcie.load_results(alcie.run(small(moved))).scores) == 72


def test_lost_scores_are_made_again(small, moved, as_uninterrupted):
    (moved / "runs/ofa-none-42/scores.csv").unlink()
    as_uninterrupted(alcie.run(small(moved, decoding__batch_size=1)), "ofa-none-42")


def test_a_later_format_is_refused(small, moved):
    path = moved / "runs/ofa-none-42/manifest.json"
    write_json(path, read_json(path) | {"format": 99})
    with pytest.raises(AlcieError, match="format 99"):
        alcie.run(small(moved))


def test_joint_training_is_one_phase_on_everything(small, tmp_path):
    run = alcie.run(small(tmp_path, strategies=["joint"])) / "runs/ofa-joint-42"
    assert read_csv(run / "phases.csv")[["after_domain", "samples"]].values.tolist() == [["dresses", 126]]
    assert read_csv(run / "scores.csv")["test_domain"].nunique() == 3


def test_keep_last_holds_only_in_phases_that_replay(small, tmp_path, monkeypatch):
    worsening = itertools.count(1.0)
    monkeypatch.setattr("alcie.training.run.Run.validation_loss", lambda *_: next(worsening))
    last = {"label": "last", "selection": "random", "replay": {"keep_last": True}}
    runs = alcie.run(small(tmp_path, strategies=["random", last])) / "runs"
    assert list(read_csv(runs / "ofa-random-42/phases.csv")["best_epoch"]) == [1, 1, 1]
    assert list(read_csv(runs / "ofa-last-42/phases.csv")["best_epoch"]) == [1, 3, 3]
    weights = [(runs / f"ofa-{label}-42/model.safetensors").read_bytes() for label in ("random", "last")]
    assert weights[0] != weights[1]


def test_a_run_stored_before_a_parameter_existed_is_kept(small, moved):
    path = moved / "runs/ofa-random-42/manifest.json"
    manifest = read_json(path)
    del manifest["parameters"]["replay"]["ramp"], manifest["parameters"]["replay"]["keep_last"]
    write_json(path, manifest)
    alcie.run(small(moved))
    assert read_json(path) == manifest
    with pytest.raises(AlcieError, match=r"replay\.ramp = 0"):
        alcie.run(small(moved, replay__ramp=1))
