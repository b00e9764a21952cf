import gc
import json
import struct
import weakref

import pandas as pd
import pytest

import alcie
from alcie.base.files import read_csv
from alcie.runner import jobs
from alcie.training import trackers
from alcie.training.run import Run

RUN = "ofa-random-42"
STEPS = 6
"""In a phase of the small study: three epochs of four batches, two to a step."""


def from_tensorboard(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder / "tracker"), purge_orphaned_data=False).Reload()
    curves = {
        name: {one.step: one.value for one in events.Scalars(name)} for name in events.Tags()["scalars"]
    }
    assert all(len(curve) == len(events.Scalars(name)) for name, curve in curves.items())
    assert [one.step for one in events.Tensors("captions/text_summary")] == [STEPS, 2 * STEPS, 3 * STEPS]
    texts = [one.tensor_proto.string_val[0].decode() for one in events.Tensors("captions/text_summary")]
    assert all(line.startswith("    ") for text in texts for line in text.splitlines())
    return curves, "".join(texts)


def from_mlflow(folder):
    from mlflow import MlflowClient

    client = MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    assert (run.info.run_name, run.info.status, run.data.params["training.epochs"]) == (RUN, "FINISHED", "3")
    curves = {
        name: {one.step: one.value for one in client.get_metric_history(run.info.run_id, name)}
        for name in run.data.metrics
    }
    return curves, "".join(path.read_text() for path in folder.parents[2].glob("mlruns/**/captions/*.txt"))


def wandb_records(path):
    """The file is a LevelDB log: a header, then blocks of 32 KiB with records that may come in pieces."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pieces = path.read_bytes(), 7, b""
    while at < len(data):
        _, size, kind = struct.unpack_from("<IHB", data, at)
        pieces, at = pieces + data[at + 7 : at + 7 + size], at + 7 + size
        at += left if (left := -at % 32768) < 7 else 0
        if kind in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""


def from_wandb(folder):
    import wandb

    wandb.teardown()
    files, curves = sorted(folder.glob("tracker/wandb/offline-*/*.wandb")), {}
    assert len({path.name for path in files}) == 1
    for record in (record for path in files for record in wandb_records(path)):
        row = {one.key or "/".join(one.nested_key): json.loads(one.value_json) for one in record.history.item}
        for name in row.keys() - {"step"}:
            if not name.startswith(("_", "captions")):
                curves.setdefault(name, {})[row["step"]] = row[name]
    tables = folder.glob("tracker/wandb/offline-*/files/media/table/*.json")
    return curves, " ".join(str(json.loads(path.read_text())) for path in tables)


@pytest.fixture(autouse=True)
def local_clients(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb"))


@pytest.fixture
def sent(monkeypatch):
    """A client that keeps what it is sent, by run."""
    kept = {}

    class Client:
        def __init__(self, entry):
            self.id, self.own = entry.name, kept.setdefault(entry.name, [])

        def curves(self, points):
            self.own += points

        def captions(self, step, table):
            self.own.append(("captions", step, len(table)))

        def close(self, finished):
            self.own.append(("closed", None, finished))

    monkeypatch.setitem(trackers.CLIENTS, "wandb", Client)
    return kept


@pytest.mark.parametrize(
    ("kind", "read"), [("tensorboard", from_tensorboard), ("wandb", from_wandb), ("mlflow", from_mlflow)]
)
def test_a_run_that_was_stopped_is_whole_in_its_tracker(kind, read, small, as_uninterrupted, tmp_path):
    parameters, step = small(tmp_path / "study", tracker=kind, strategies=["random"]), Run.step

    def stopping(run, *arguments):
        if (run.state.phase, run.state.step) == (1, 3):
            raise OSError("cut off")
        step(run, *arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(alcie.AlcieError, match="cut off"):
        patch.setattr(Run, "step", stopping)
        patch.setattr("alcie.training.tracking._OFTEN", 0)  # So steps beyond the checkpoint have been sent.
        alcie.run(parameters)
    folder = alcie.run(parameters) / "runs" / RUN
    as_uninterrupted(tmp_path / "study", RUN)
    curves, texts = read(folder)

    assert sorted(curves.pop("loss/training")) == list(range(1, 3 * STEPS + 1))
    validation, phases = curves.pop("loss/validation"), read_csv(folder / "phases.csv")
    best = [validation[STEPS * at + 2 * epoch] for at, epoch in enumerate(phases["best_epoch"])]
    assert best == pytest.approx(phases["validation_loss"].tolist(), abs=1e-5)
    steps = {name: STEPS * at for at, name in enumerate(phases["after_domain"], 1)}
    scores = {
        (f"{row.split} rouge_l/{row.test_domain}", steps[row.after_domain]): row.score
        for row in read_csv(folder / "scores.csv").itertuples()
    }
    assert {(name, at): own[at] for name, own in curves.items() for at in own} == pytest.approx(scores)
    last = read_csv(folder / "captions.csv").query("split == 'validation' and test_domain == 'dresses'")
    assert last["reference"].iloc[0] in texts


@pytest.mark.slow
def test_runs_that_share_a_first_phase_each_show_it_once(small, sent, tmp_path):
    alcie.run(small(tmp_path, tracker="wandb", strategies=["none", "random"]))
    first, second = (pd.DataFrame(own, columns=["name", "step", "value"]) for own in sent.values())
    for own in (first, second):
        assert own.query("name == 'loss/training'")["step"].tolist() == list(range(1, 3 * STEPS + 1))
        assert own.query("name == 'captions'")[["step", "value"]].values.tolist() == [
            [6, 3],
            [12, 6],
            [18, 9],
        ]
        assert own.iloc[-1][["name", "value"]].tolist() == ["closed", True]
    shared = "name == 'loss/training' and step <= 6"
    assert first.query(shared)["value"].tolist() == second.query(shared)["value"].tolist()


@pytest.mark.slow
def test_a_tracked_run_s_model_is_freed_before_it_is_scored(small, sent, tmp_path, monkeypatch):
    runs, alive, start, score = weakref.WeakSet(), [], jobs.start_run, jobs.score

    def starting(*arguments):
        runs.add(run := start(*arguments))
        return run

    def scoring(*arguments):
        gc.collect()
        alive.append(len(runs))
        score(*arguments)

    monkeypatch.setattr(jobs, "start_run", starting)
    monkeypatch.setattr(jobs, "score", scoring)
    alcie.run(small(tmp_path, tracker="wandb", strategies=["random"]))
    assert alive == [0] and sent[RUN][-1] == ("closed", None, True)


def test_a_taught_run_goes_on_from_its_parent_s_steps(finished, sent, tmp_path):
    table = read_csv(finished / "data/catalogue.csv").query("split == 'train'").head(4)
    table.assign(caption="a plain " + table["caption"], category=table["domain"])[
        ["image", "caption", "category"]
    ].to_csv("more.csv", index=False)
    alcie.learn(finished / "runs" / RUN, "more.csv", out="taught", overrides={"tracker": "wandb"})
    assert [step for name, step, _ in sent["taught"] if name == "loss/training"] == [19, 20, 21]
    assert [step for name, step, _ in sent["taught"] if name == "captions"] == [21]
    assert ("test rouge_l/dresses", 21) in [point[:2] for point in sent["taught"]]


@pytest.mark.parametrize("broken", ["__init__", "curves", "captions", "close"])
def test_a_tracker_that_fails_stops_no_run(broken, small, sent, as_uninterrupted, tmp_path, caplog):
    def fail(*_, **__):
        raise ConnectionError("no route")

    setattr(trackers.CLIENTS["wandb"], broken, fail)
    as_uninterrupted(alcie.run(small(tmp_path, tracker="wandb", strategies=["random"])), RUN)
    assert caplog.text.count("the tracker wandb failed") == 1
    assert "no route" in caplog.text
