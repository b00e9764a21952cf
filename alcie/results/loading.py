"""A study's result files, read once. docs/outputs.md describes them."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alcie.base.files import read_csv, read_json
from alcie.base.errors import AlcieError
from alcie.metrics import continual
from alcie.metrics.continual import Matrix
from alcie.results import published
from alcie.results.theme import in_order
from alcie.results.damage import check_data, check_run
from alcie.results.folders import UNTRAINED, read_manifest, refuse_mixed_scorers
from alcie.results.updates import by_domain, update_notes

RUN = ["model", "strategy", "seed"]
CELL = ["after_domain", "test_domain"]
JOINT = "joint"
RETENTIONS = {
    "retention": ["now", "then"],
    "adjusted_retention": ["now", "then", "floor"],
    "validation_retention": ["validation_now", "validation_then", "validation_floor"],
}
"""The columns that each retention is made of, as `continual.share_kept` takes them."""

log = logging.getLogger(__name__)


def with_retention(table: pd.DataFrame) -> pd.DataFrame:
    """Add each retention whose parts the table has: those of one run, or their means over seeds."""
    found = {name: parts for name, parts in RETENTIONS.items() if {*parts} <= {*table}}
    return table.assign(
        **{name: continual.share_kept(*(table[part] for part in parts)) for name, parts in found.items()}
    )


@dataclass(frozen=True)
class Run:
    """A run that is finished and scored."""

    folder: Path
    manifest: dict[str, Any]

    @property
    def key(self) -> dict[str, Any]:
        """Its model, strategy and seed."""
        return {name: self.manifest[name] for name in RUN}

    def table(self, file: str) -> pd.DataFrame:
        """One of its CSV files, with one phase a domain."""
        return by_domain(_read(self.folder / file, read_csv), self.manifest)


@dataclass(frozen=True, repr=False)
class Results:
    """A study read from `folder`, whose tables and figures go to `out`. `scores` is as in `scores.csv`."""

    folder: Path
    out: Path
    study: dict[str, Any]
    data: dict[str, Any]
    runs: list[Run]
    scores: pd.DataFrame
    skipped: tuple[str, ...] = ()
    """Why each damaged run was left out, and what else a reader must know first."""
    _files: dict[str, pd.DataFrame] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Results of {self.study['name']!r}: {len(self.runs)} scored runs on {self.data['name']}"

    @property
    def published(self) -> bool:
        """Whether these are the thesis's printed numbers."""
        return bool(self.study.get("published"))

    @property
    def origin(self) -> str:
        """Where the numbers come from, in the word that every heading carries."""
        return "Published" if self.published else "Synthetic" if self.data["synthetic"] else "Measured"

    @property
    def domains(self) -> list[str]:
        """In the order learned."""
        return list(self.data["domains"])

    @cached_property
    def series(self) -> list[tuple[str, str]]:
        """Each (model, strategy) that has test scores."""
        found = set(zip(self._test["model"], self._test["strategy"], strict=True))
        return [(m, s) for m in self.models for s in self.strategies if (m, s) in found]

    @cached_property
    def models(self) -> list[str]:
        """Those that have test scores."""
        return in_order(self._test["model"])

    @cached_property
    def strategies(self) -> list[str]:
        """Those that have test scores."""
        return in_order(self._test["strategy"])

    @cached_property
    def metrics(self) -> list[str]:
        """Those measured, the leading one first."""
        return in_order(self._test["metric"])

    @property
    def leading(self) -> list[str]:
        """ROUGE-L and CIDEr where measured; otherwise the first metrics that were."""
        return [metric for metric in ("rouge_l", "cider") if metric in self.metrics] or self.metrics[:2]

    def gather(self, file: str) -> pd.DataFrame:
        """One CSV file of every run that has it, with model, strategy and seed. Empty if none has."""
        if file not in self._files:
            self._files[file] = _gather(self.runs, file)
        return self._files[file]

    @cached_property
    def _test(self) -> pd.DataFrame:
        return self.scores[self.scores["split"] == "test"]

    @cached_property
    def _matrices(self) -> dict[tuple[Any, ...], Matrix]:
        return self._matrices_of("test")

    def _matrices_of(self, split: str) -> dict[tuple[Any, ...], Matrix]:
        """By model, strategy, seed and metric: the untrained model's row, then the score matrix."""
        place = {domain: i for i, domain in enumerate(self.domains)}
        matrices: dict[tuple[Any, ...], Matrix] = {}
        rows = self.scores.loc[self.scores["split"] == split, [*RUN, "metric", *CELL, "score"]]
        for *key, after, test, score in rows.to_numpy(object):
            if tuple(key) not in matrices:
                matrices[tuple(key)] = np.full((len(place) + 1, len(place)), np.nan)
            if test not in place or after not in (*place, UNTRAINED):
                raise AlcieError(f"{self.folder} has scores for {after} and {test}; its domains differ.")
            matrices[tuple(key)][place.get(after, -1) + 1, place[test]] = score
        return matrices

    @cached_property
    def _floors(self) -> dict[tuple[Any, ...], float]:
        controls = self.gather("controls.csv")
        if controls.empty:
            return {}
        rows = controls[controls["control"] == "wrong_domain"]
        return dict(rows.set_index(["split", *RUN, "metric", "test_domain"])["score"].to_dict())

    def _floor(self, key: tuple[Any, ...], split: str = "test") -> Matrix:
        default = published.BERTSCORE_FLOOR if self.published and key[-1] == "bertscore_f1" else np.nan
        return np.array([self._floors.get((split, *key, domain), default) for domain in self.domains])

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Each run's test scores on the domains learned so far, with raw and floor-adjusted retention."""
        rows, names = [], self.domains
        for key, matrix in self._matrices.items():
            scores, floor = matrix[1:], self._floor(key)
            rows += [
                (*key, names[t], names[i], t, i, scores[t, i], scores[t, i], scores[i, i], floor[i])
                for t, i in zip(*np.tril_indices(len(names)), strict=True)
                if not np.isnan(scores[t, i])
            ]
        numbers = ["phase", "position", "score", *RETENTIONS["adjusted_retention"]]
        return with_retention(pd.DataFrame(rows, columns=[*RUN, "metric", *CELL, *numbers]))

    @cached_property
    def summaries(self) -> pd.DataFrame:
        """A row for each run and metric: ACC, BWT, FWT, FM, AF, and retention of the earlier domains.

        All are of the test split but `validation_retention`, the adjusted retention to choose settings by.
        """
        validation = {
            key: continual.earlier_domains(matrix[1:], self._floor(key, "validation"))
            for key, matrix in self._matrices_of("validation").items()
        }
        rows = [
            (
                *key,
                np.diag(matrix[1:]).mean(),
                continual.average_accuracy(matrix[1:]),
                continual.backward_transfer(matrix[1:]),
                continual.forward_transfer(matrix[1:], matrix[0]),
                continual.forgetting_measure(matrix[1:]),
                continual.average_forgetting(matrix[1:]),
                *continual.earlier_domains(matrix[1:], self._floor(key)),
                *validation.get(key, [np.nan] * 3),
            )
            for key, matrix in self._matrices.items()
        ]
        numbers = ["just_learned", "ACC", "BWT", "FWT", "FM", "AF", *RETENTIONS["adjusted_retention"]]
        columns = [*RUN, "metric", *numbers, *RETENTIONS["validation_retention"]]
        return with_retention(pd.DataFrame(rows, columns=columns))

    @cached_property
    def sweeps(self) -> dict[str, dict[str, "Results"]]:
        """For each declared sweep, the study of each value that has scores, in the declared order."""
        sweeps = {}
        for name, sweep in (self.study["parameters"].get("sweeps") or {}).items():
            folders = {str(value): self.folder / "sweeps" / name / str(value) for value in sweep["values"]}
            studies = {value: load_results(path) for value, path in folders.items() if _is_study(path)}
            sweeps[name] = {value: study for value, study in studies.items() if study.series}
        return sweeps


def _gather(runs: list[Run], file: str) -> pd.DataFrame:
    found = [run for run in runs if (run.folder / file).exists()]
    tables = [run.table(file).assign(**run.key) for run in found]
    tables = [table for table in tables if len(table)]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=RUN)


def _is_study(folder: Path) -> bool:
    return (folder / "study.json").is_file() and (folder / "data" / "summary.json").is_file()


def _read(path: Path, reader: Callable[[Path], Any]) -> Any:
    try:
        return reader(path)
    except ValueError as error:
        raise AlcieError(f"{path} is damaged: {str(error).splitlines()[0]}") from error


def _scores(table: pd.DataFrame, folder: Path) -> pd.DataFrame:
    columns = [*RUN, "split", "metric", *CELL, "score"]
    scores = table.reindex(columns=columns)
    if len(table) and (
        scores[columns[:-1]].isna().any(axis=None) or "score" not in table.select_dtypes("number")
    ):
        raise AlcieError(f"A scores.csv in {folder} lacks a column, or has a score that is not a number.")
    return scores


def _scored_runs(folders: list[Path]) -> tuple[list[Run], tuple[str, ...]]:
    """The runs that are finished and scored, by seed; and what is wrong with any that cannot be read."""
    runs, skipped = [], []
    for folder in (folder for folder in folders if (folder / "scoring.json").exists()):
        try:
            manifest = read_manifest(folder / "manifest.json")
            if manifest.get("finished"):
                if lacking := {*RUN, "parameters", "description"} - {*manifest}:
                    raise AlcieError(f"{folder / 'manifest.json'} is damaged: it has no {min(lacking)}")
                check_run(folder, manifest)
                runs.append(Run(folder, manifest))
        except AlcieError as error:
            log.warning("The run %s is left out: %s", folder.name, error)
            skipped.append(
                f"The run {folder.name} is left out: {str(error).replace(f'{folder}{os.sep}', '')}"
            )
    return sorted(runs, key=lambda run: run.key["seed"]), tuple(skipped)


def _lone_run(folder: Path) -> Results:
    """A run's folder, such as `alcie learn` writes, as a study of that one run."""
    runs, skipped = _scored_runs([folder])
    if not runs:
        raise AlcieError(skipped[0] if skipped else f"The run {folder} is not finished and scored yet.")
    data = runs[0].manifest["data"]
    if (folder / "held.csv").is_file():
        from alcie.data import Dataset
        from alcie.results.held import stored_data

        rows = stored_data(folder)[0]
        summary = Dataset(
            rows, tuple(data["domains"]), data["name"], data["synthetic"], data["split_by"]
        ).summary()
        data = summary | {"rows_read": len(rows)} | data
    study = {"name": folder.resolve().name, "parameters": {}}
    scores, notes = _scores(_gather(runs, "scores.csv"), folder), update_notes(runs[0].manifest)
    return Results(folder, folder, study, data, runs, scores, tuple(notes))


def load_results(folder: Path | str) -> Results:
    """Read a study's folder, or one run's. Runs that are unfinished, unscored or damaged are left out."""
    folder = Path(folder)
    if (folder / "manifest.json").is_file() and not _is_study(folder):
        return _lone_run(folder)
    if not _is_study(folder):
        raise AlcieError(f"{folder} is not a study's folder: it needs study.json and data/summary.json.")
    check_data(folder / "data")
    study, data = read_manifest(folder / "study.json"), read_json(folder / "data" / "summary.json")
    folders = sorted(path.parent for path in folder.glob("runs/*/manifest.json"))
    runs, skipped = _scored_runs(folders)
    refuse_mixed_scorers((run.folder for run in runs), {})
    if folders or not (folder / "scores.csv").exists():
        scores = _gather(runs, "scores.csv")
    else:
        scores = _read(folder / "scores.csv", read_csv)
    return Results(folder, folder, study, data, runs, _scores(scores, folder), skipped)


def thesis_results(out: Path) -> Results:
    """The thesis's printed numbers, to stand beside another study's."""
    study = {"name": "published", "published": True, "parameters": {}}
    return Results(out, out, study, published.printed_data(), [], published.printed_scores())
