"""A study's result files, read once. docs/outputs.md describes them."""

import logging
import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alcie.base.bundled import bundled
from alcie.base.errors import AlcieError
from alcie.base.layout import RUN as RUN
from alcie.base.layout import SCORES, UNTRAINED
from alcie.metrics import continual
from alcie.metrics.continual import Matrix
from alcie.metrics.traits import TRAITS, caption_traits
from alcie.results import published
from alcie.results.damage import check_data, check_run
from alcie.results.folders import read_manifest, refuse_mixed_scorers
from alcie.results.migration import migrate, migrate_table
from alcie.results.packed import Files, unpack
from alcie.results.theme import in_order, model_name
from alcie.results.updates import by_domain, update_notes

CELL = ["after_domain", "test_domain"]
JOINT = "joint"
TRAITS_FILE = "data/traits.csv"
FIGURES = bundled("figures")
"""The studies that come with ALCIE."""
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
class ScoredRun:
    """A run that is finished and scored."""

    files: Files
    manifest: dict[str, Any]

    @property
    def folder(self) -> Path:
        """Where its files lie, unless they were packed."""
        return self.files.folder

    @property
    def key(self) -> dict[str, Any]:
        """Its model, strategy, seed and order."""
        return {name: self.manifest[name] for name in RUN}

    def table(self, file: str) -> pd.DataFrame:
        """One of its CSV files, with one phase a domain."""
        return by_domain(migrate_table(self.folder / file, self.files.read(file)), self.manifest)


@dataclass(frozen=True, repr=False)
class Results:
    """A study read from `files`, whose tables and figures go to `out`. `scores` is as in `scores.csv`."""

    files: Files
    out: Path
    study: dict[str, Any]
    data: dict[str, Any]
    runs: list[ScoredRun]
    scores: pd.DataFrame
    skipped: tuple[str, ...] = ()
    """Why each damaged run was left out, and what else a reader must know first."""
    _gathered: dict[str, pd.DataFrame] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Results of {self.study['name']!r}: {len(self.runs)} scored runs on {self.data['name']}"

    @property
    def folder(self) -> Path:
        """Where it was read from."""
        return self.files.folder

    @property
    def published(self) -> bool:
        """Whether these are the thesis's printed numbers."""
        return bool(self.study.get("published"))

    @property
    def origin(self) -> str:
        """Where the numbers come from, in the word that every heading carries."""
        return "Published" if self.published else "Synthetic" if self.data["synthetic"] else "Measured"

    @cached_property
    def orders(self) -> dict[int, list[str]]:
        """The domains as they were learned, by the number of each order that has a scored run."""
        found = {run.key["order"]: run.manifest.get("data", self.data)["domains"] for run in self.runs}
        return dict(sorted(found.items())) or {1: self.data["domains"]}

    @property
    def domains(self) -> list[str]:
        """In the order learned: of several orders, the first."""
        return list(next(iter(self.orders.values())))

    def of_order(self, number: int | None = None) -> "Results":
        """The runs of one order, by default the first. Whatever follows the phases by their domains needs that."""
        number = min(self.orders) if number is None else number
        if number not in self.orders:
            raise AlcieError(
                f"{self.folder} has no scored run of order {number}, only of {list(self.orders)}"
            )
        if len(self.orders) == 1:
            return self
        runs = [run for run in self.runs if run.key["order"] == number]
        return replace(self, runs=runs, scores=self.scores[self.scores["order"] == number], _gathered={})

    def last_domains(self, table: pd.DataFrame) -> pd.Series:
        """For each row of a table with the column `order`, the domain that its run learned last."""
        return table["order"].map({number: domains[-1] for number, domains in self.orders.items()})

    def final(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of each run's last phase, and those that belong to no phase, as most controls do."""
        return table[(table["after_domain"] == self.last_domains(table)) | (table["after_domain"] == "")]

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

    def model_name(self, model: str) -> str:
        """A model's name in tables. A small stand-in for one of the thesis's models is called compact."""
        stored = [run.manifest["parameters"]["model"] for run in self.runs if run.key["model"] == model]
        compact = any(
            (own.get("kind") or model) in ("blip2", "ofa") and not own.get("checkpoint") for own in stored
        )
        name = model_name(model)
        return f"Compact {name}" if compact and "compact" not in name.lower() else name

    @cached_property
    def traits(self) -> pd.DataFrame:
        """Numbers that describe each training caption, and hold none of its text. Empty if the folder has neither."""
        try:
            if self.files.has("data/catalogue.csv"):
                return caption_traits(
                    self.files.read("data/catalogue.csv")[["id", "domain", "caption", "split"]]
                )
            if self.files.has(TRAITS_FILE):
                stored = self.files.read(TRAITS_FILE)[["id", "domain", *TRAITS]]
                return stored.astype(dict.fromkeys(TRAITS, float))
        except (KeyError, ValueError) as error:
            raise AlcieError(f"A table in {self.folder / 'data'} is damaged: {error}") from error
        return pd.DataFrame(columns=["id", "domain", *TRAITS])

    def gather(self, file: str) -> pd.DataFrame:
        """One CSV file of every run that has it, with model, strategy, seed and order. Empty if none has."""
        if file not in self._gathered:
            self._gathered[file] = _gather(self.runs, file)
        return self._gathered[file]

    @cached_property
    def _test(self) -> pd.DataFrame:
        return self.scores[self.scores["split"] == "test"]

    @cached_property
    def _matrices(self) -> dict[tuple[Any, ...], Matrix]:
        return self._matrices_of("test")

    def _matrices_of(self, split: str) -> dict[tuple[Any, ...], Matrix]:
        """By run and metric: the untrained model's row, then the score matrix, in the run's own order."""
        places = {number: {name: i for i, name in enumerate(own)} for number, own in self.orders.items()}
        matrices: dict[tuple[Any, ...], Matrix] = {}
        rows = self.scores.loc[self.scores["split"] == split, [*RUN, "metric", *CELL, "score"]]
        for *key, after, test, score in rows.to_numpy(object):
            place = places.get(key[-2], {})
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
        return np.array([self._floors.get((split, *key, domain), default) for domain in self.orders[key[-2]]])

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Each run's test scores on the domains learned so far, with raw and floor-adjusted retention."""
        rows = []
        for key, matrix in self._matrices.items():
            scores, floor, names = matrix[1:], self._floor(key), self.orders[key[-2]]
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
            found = {str(value): self.files / f"sweeps/{name}/{value}" for value in sweep["values"]}
            studies = {value: _study(files, self.out) for value, files in found.items() if _is_study(files)}
            sweeps[name] = {value: study for value, study in studies.items() if study.series}
        return sweeps


def _gather(runs: list[ScoredRun], file: str) -> pd.DataFrame:
    found = [(run.key, table) for run in runs if run.files.has(file) and len(table := run.table(file))]
    if not found:
        return pd.DataFrame(columns=RUN)
    keys, tables = zip(*found, strict=True)
    of_rows = pd.DataFrame(keys).take(np.repeat(range(len(keys)), [len(table) for table in tables]))
    return pd.concat(tables, ignore_index=True).assign(**of_rows.reset_index(drop=True))


def _is_study(files: Files) -> bool:
    return files.has("study.json") and files.has("data/summary.json")


def _manifest(files: Files, name: str) -> dict[str, Any]:
    return (
        migrate(files.read(name))
        if files.folder / name in files.packed
        else read_manifest(files.folder / name)
    )


def _scores(table: pd.DataFrame, folder: Path) -> pd.DataFrame:
    scores = table.assign(order=table.get("order", 1)).reindex(columns=SCORES)
    if len(table) and (
        scores.drop(columns="score").isna().any(axis=None) or "score" not in table.select_dtypes("number")
    ):
        raise AlcieError(f"A scores.csv in {folder} lacks a column, or has a score that is not a number.")
    return scores


def _scored_runs(found: list[Files]) -> tuple[list[ScoredRun], tuple[str, ...]]:
    """The runs that are finished and scored, by order and seed; and what is wrong with any that cannot be read."""
    runs, skipped = [], []
    for files in (files for files in found if files.has("scoring.json")):
        folder = files.folder
        try:
            manifest = _manifest(files, "manifest.json")
            if manifest.get("finished"):
                if lacking := {*RUN, "parameters", "description"} - {*manifest}:
                    raise AlcieError(f"{folder / 'manifest.json'} is damaged: it has no {min(lacking)}")
                if folder.is_dir():  # Packed runs were checked as they were packed.
                    check_run(folder, manifest)
                runs.append(ScoredRun(files, manifest))
        except AlcieError as error:
            log.warning("The run %s is left out: %s", folder.name, error)
            skipped.append(
                f"The run {folder.name} is left out: {str(error).replace(f'{folder}{os.sep}', '')}"
            )
    return sorted(runs, key=lambda run: (run.key["order"], run.key["seed"])), tuple(skipped)


def _lone_run(folder: Path, out: Path) -> Results:
    """A run's folder, such as `alcie learn` writes, as a study of that one run."""
    runs, skipped = _scored_runs([Files(folder)])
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
    return Results(Files(folder), out, study, data, runs, scores, tuple(notes))


def _study(files: Files, out: Path) -> Results:
    check_data(files.folder / "data")
    study, data = _manifest(files, "study.json"), files.read("data/summary.json")
    found = [files / Path(name).parent for name in files.glob("runs/*/manifest.json")]
    runs, skipped = _scored_runs(found)
    refuse_mixed_scorers((run.folder for run in runs if run.folder.is_dir()), {})
    scores = _gather(runs, "scores.csv") if found or not files.has("scores.csv") else files.read("scores.csv")
    return Results(files, out, study, data, runs, _scores(scores, files.folder), skipped)


def load_results(folder: Path | str, out: Path | str | None = None) -> Results:
    """Read a study's folder, or one run's. Runs that are unfinished, unscored or damaged are left out.

    Its tables and figures will be saved in `out`, or else in the folder itself. Those of a study that comes with
    ALCIE go under `results/figures/`, so that trying a notebook changes no file of the project.
    """
    files = unpack(folder := Path(folder))
    out = Path(out or (Path("results/figures", folder.name) if folder.parent == FIGURES else folder))
    if _is_study(files):
        return _study(files, out)
    if files.has("manifest.json"):
        return _lone_run(folder, out)
    raise AlcieError(f"{folder} is not a study's folder: it needs study.json and data/summary.json.")


def thesis_results(out: Path) -> Results:
    """The thesis's printed numbers, to stand beside another study's."""
    study = {"name": "published", "published": True, "parameters": {}}
    return Results(Files(out), out, study, published.printed_data(), [], published.printed_scores())
