"""TensorBoard, Weights & Biases and MLflow behind one interface. Each is configured by its own variables."""

import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pandas as pd
from filelock import FileLock

Point = tuple[str, int, float]
"""A curve's name, the optimiser steps so far, and the value."""


class Entry(NamedTuple):
    """What a tracker files a run under."""

    study: Path
    name: str
    folder: Path
    """For the client's own files."""
    settings: dict[str, Any]
    """By dotted key."""
    known_as: str | None
    """The client's id, if the run has been tracked before."""


class Client(Protocol):
    """One run in a tracker."""

    id: str

    def curves(self, points: list[Point]) -> None: ...
    def captions(self, step: int, table: pd.DataFrame) -> None: ...
    def close(self, finished: bool) -> None: ...


class TensorBoard:
    """Event files in the run's folder."""

    def __init__(self, entry: Entry) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.id, self._writer = entry.name, SummaryWriter(entry.folder)

    def curves(self, points: list[Point]) -> None:
        for name, step, value in points:
            self._writer.add_scalar(name, value, step)
        self._writer.flush()

    def captions(self, step: int, table: pd.DataFrame) -> None:
        # The page renders Markdown, in which an indented block stays text.
        self._writer.add_text("captions", textwrap.indent(table.to_string(index=False), "    "), step)

    def close(self, finished: bool) -> None:
        self._writer.close()


class Wandb:
    """A run of Weights & Biases, grouped by study."""

    def __init__(self, entry: Entry) -> None:
        import wandb

        self._run = wandb.init(
            id=entry.known_as,
            resume="allow",
            reinit="create_new",
            name=entry.name,
            group=entry.study.name,
            dir=entry.folder,
            config=entry.settings,
            settings=wandb.Settings(console="off", silent=True),
        )
        self.id, self._table = self._run.id, wandb.Table
        self._run.define_metric("*", step_metric="step")  # Its own step cannot go back, as scores must.

    def curves(self, points: list[Point]) -> None:
        for name, step, value in points:
            self._run.log({"step": step, name: value})

    def captions(self, step: int, table: pd.DataFrame) -> None:
        self._run.log({"step": step, "captions": self._table(dataframe=table)})

    def close(self, finished: bool) -> None:
        self._run.finish(exit_code=0 if finished else 1)


class Mlflow:
    """A run of MLflow, in an experiment named after the study."""

    def __init__(self, entry: Entry) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import Param

        with FileLock(entry.study / ".mlflow.lock"):  # Workers would each create the database.
            self._client = client = MlflowClient()
            known = client.get_experiment_by_name(entry.study.name)
            experiment = known.experiment_id if known else client.create_experiment(entry.study.name)
        self.id = entry.known_as or client.create_run(experiment, run_name=entry.name).info.run_id
        if entry.known_as:
            client.update_run(self.id, "RUNNING")
        else:
            client.log_batch(
                self.id, params=[Param(key, str(value)) for key, value in entry.settings.items()]
            )

    def curves(self, points: list[Point]) -> None:
        from mlflow.entities import Metric

        now = int(1000 * time.time())
        self._client.log_batch(self.id, [Metric(name, value, now, step) for name, step, value in points])

    def captions(self, step: int, table: pd.DataFrame) -> None:
        self._client.log_text(self.id, table.to_string(index=False), f"captions/{step}.txt")

    def close(self, finished: bool) -> None:
        self._client.set_terminated(self.id, "FINISHED" if finished else "KILLED")


CLIENTS: dict[str, Callable[[Entry], Client]] = {"tensorboard": TensorBoard, "wandb": Wandb, "mlflow": Mlflow}
