"""A study's result files, read once. docs/outputs.md describes them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alcie.base.files import read_csv, read_json
from alcie.errors import AlcieError
from alcie.metrics import continual
from alcie.metrics.continual import Matrix
from alcie.report import published
from alcie.report.theme import in_order
from alcie.store.folders import UNTRAINED, read_manifest, refuse_mixed_scorers

RUN = ["model", "strategy", "seed"]
CELL = ["after_domain", "test_domain"]
JOINT = "joint"


@dataclass(frozen=True)
class Run:
    """A run that is finished and scored."""

    folder: Path
    manifest: dict[str, Any]

    @property
    def key(self) -> dict[str, Any]:
        """Its model, strategy and seed."""
        return {name: self.manifest[name] for name in RUN}


@dataclass(frozen=True, repr=False)
class Results:
    """A study read from `folder`, whose tables and figures go to `out`. `scores` is as in `scores.csv`."""

    folder: Path
    out: Path
    study: dict[str, Any]
    data: dict[str, Any]
    runs: list[Run]
    scores: pd.DataFrame
    _files: dict[str, pd.DataFrame] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Results of {self.study['name']!r}: {len(self.runs)} scored runs on {self.data['name']}"

    @property
    def published(self) -> bool:
        """Whether these are the thesis's printed numbers."""
        return bool(self.study.get("published"))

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
            raw, adjusted = continual.retention(scores), continual.adjusted_retention(scores, floor)
            rows += [
                (*key, names[t], names[i], t, i, scores[t, i], floor[i], raw[t, i], adjusted[t, i])
                for t, i in zip(*np.tril_indices(len(names)), strict=True)
                if not np.isnan(scores[t, i])
            ]
        numbers = ["phase", "position", "score", "floor", "retention", "adjusted_retention"]
        return pd.DataFrame(rows, columns=[*RUN, "metric", *CELL, *numbers])

    @cached_property
    def summaries(self) -> pd.DataFrame:
        """A row for each run and metric: ACC, BWT, FWT, FM, AF, and retention of the earlier domains.

        All are of the test split but `validation_retention`, the adjusted retention to choose settings by.
        """
        validation = {
            key: continual.kept(matrix[1:], self._floor(key, "validation"))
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
                continual.kept(matrix[1:]),
                continual.kept(matrix[1:], self._floor(key)),
                validation.get(key, np.nan),
            )
            for key, matrix in self._matrices.items()
        ]
        numbers = ["just_learned", "ACC", "BWT", "FWT", "FM", "AF", "retention", "adjusted_retention"]
        return pd.DataFrame(rows, columns=[*RUN, "metric", *numbers, "validation_retention"])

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
    tables = [_read(run.folder / file, read_csv).assign(**run.key) for run in found]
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


def load_results(folder: Path | str) -> Results:
    """Read a study's folder. Runs that are unfinished or unscored are left out."""
    folder = Path(folder)
    if not _is_study(folder):
        raise AlcieError(f"{folder} is not a study's folder: it needs study.json and data/summary.json.")
    study, data = read_manifest(folder / "study.json"), _read(folder / "data" / "summary.json", read_json)
    manifests = sorted(folder.glob("runs/*/manifest.json"))
    runs = [
        Run(path.parent, read_manifest(path)) for path in manifests if path.with_name("scoring.json").exists()
    ]
    runs = sorted((run for run in runs if run.manifest.get("finished")), key=lambda run: run.key["seed"])
    refuse_mixed_scorers((run.folder for run in runs), {})
    if manifests or not (folder / "scores.csv").exists():
        scores = _gather(runs, "scores.csv")
    else:
        scores = _read(folder / "scores.csv", read_csv)
    return Results(folder, folder, study, data, runs, _scores(scores, folder))


def thesis_results(out: Path) -> Results:
    """The thesis's printed numbers, to stand beside another study's."""
    study = {"name": "published", "published": True, "parameters": {}}
    return Results(out, out, study, published.printed_data(), [], published.printed_scores())
