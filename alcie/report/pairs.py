"""Paired differences between strategies: read from a study's scores, worded, and drawn."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.validation import validate
from alcie.config.confirmatory import Confirmatory
from alcie.metrics.statistics import MARGIN, PRIMARY_METRIC, Difference, paired_difference
from alcie.report import marks
from alcie.report.controls import IMAGE
from alcie.report.drawing import pick, recorded, source
from alcie.results.loading import CELL, RUN, Results
from alcie.results.theme import metric_name, model_name, strategy_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BASELINE = "random"


@dataclass(frozen=True)
class Question:
    """What strategies are compared with, by what, and how large a gain would matter."""

    baseline: str = BASELINE
    metric: str = PRIMARY_METRIC
    margin: float = MARGIN

    @classmethod
    def of(cls, declared: Confirmatory | None) -> "Question":
        """A study's own, or else the thesis's."""
        return cls(declared.baseline, declared.metric, declared.margin) if declared else cls()

    @property
    def measure(self) -> str:
        """What is subtracted, in words."""
        return f"mean {metric_name(self.metric)} at the end"


def declaration(results: Results) -> Confirmatory | None:
    """The comparisons that the study declared, if any."""
    stored = results.study["parameters"].get("confirmatory")
    return (
        validate(Confirmatory, stored, f"{results.folder / 'study.json'}: confirmatory") if stored else None
    )


def scored_runs(results: Results, metric: str) -> pd.DataFrame:
    """The model, strategy and seed of each run that has the metric."""
    return pick(results.summaries, metric=metric)[RUN]


def final_scores(results: Results, metric: str, runs: pd.DataFrame) -> pd.DataFrame:
    """Each test image's score at the end, with a column for each of `runs`. No other run plays a part."""
    items = recorded(results, "items.csv", "each image's scores")
    if {*CELL, "split", *IMAGE, metric} <= set(items):
        items = pick(items, split="test", after_domain=results.domains[-1]).merge(runs).infer_objects()
    if not {*CELL, "split", *IMAGE} <= set(items) or metric not in items.select_dtypes("number"):
        raise AlcieError(
            f"An items.csv in {results.folder} lacks a column, or has a score that is not a number."
        )
    if items.duplicated([*RUN, *IMAGE]).any():
        raise AlcieError(f"{results.folder} holds a run twice, or an items.csv that lists an image twice.")
    wanted = pd.MultiIndex.from_frame(runs)
    scores = items.pivot(index=IMAGE, columns=RUN, values=metric).reindex(columns=wanted)
    if len(short := wanted[scores.isna().any()]):
        run = "-".join(map(str, short[0]))
        raise AlcieError(
            f"The items.csv of {run} in {results.folder} lacks test images that other runs have."
        )
    return scores.sort_index(axis="columns")


@dataclass(frozen=True)
class Pair:
    """One model's strategy against a baseline, on the seeds that both have."""

    model: str
    strategy: str
    baseline: str
    seeds: list[int]
    found: Difference

    def row(self, metric: str) -> dict[str, Any]:
        """Its line in an exhibit's data."""
        key = {"model": self.model, "strategy": self.strategy, "baseline": self.baseline, "metric": metric}
        numbers = ("low", "high", "seeds", "products", "seeds_lower")
        return key | {"difference": self.found.mean} | {name: getattr(self.found, name) for name in numbers}


def pair(scores: pd.DataFrame, model: str, strategy: str, baseline: str) -> Pair | None:
    """From `final_scores`. None if the two share no seed."""
    if (model, strategy) not in scores or (model, baseline) not in scores:
        return None
    differences = (scores[model][strategy] - scores[model][baseline]).dropna(axis="columns")
    if differences.empty:
        return None
    return Pair(model, strategy, baseline, list(differences.columns), paired_difference(differences))


def origin(results: Results, pairs: Iterable[Pair]) -> str:
    """The line that names the runs behind some pairs."""
    runs = [(p.model, name, seed) for p in pairs for name in (p.strategy, p.baseline) for seed in p.seeds]
    return source(results, pd.DataFrame(runs, columns=RUN))


def interval(row: Any) -> str:
    """A row's bounds."""
    return "–" if pd.isna(row["low"]) else f"{row['low']:+z.3f} to {row['high']:+z.3f}"


def row_name(row: Any, question: Question) -> str:
    """A row's strategy, with its baseline if that is not the usual one."""
    name = strategy_name(row["strategy"])
    return name if row["baseline"] == question.baseline else f"{name}, less {strategy_name(row['baseline'])}"


def _remark(row: Any) -> str:
    if row["seeds"] == 1:
        return "one seed"
    return f"{row['verdict']}; gain {'ruled out' if row['gain_ruled_out'] else 'possible'}"


def forest(compared: pd.DataFrame, question: Question) -> "Figure":
    """Each difference with its interval, against zero and the margin. A panel for each model."""
    groups = [rows for _, rows in compared.groupby("model", sort=False)]
    height = 0.28 * len(compared) / len(groups) + 0.4
    figure, axes = marks.panels(len(groups), 1, height, sharex=True, height_ratios=list(map(len, groups)))
    for panel, rows in zip(axes[:, 0], groups, strict=True):
        records = rows.to_dict("records")
        marks.rows_axis(panel, [row_name(row, question) for row in records], str)
        panel.axvline(0, color="#333333", linewidth=0.8)
        panel.axvline(question.margin, color="#333333", linewidth=0.8, linestyle="--")
        for level, row in enumerate(records):
            mean = row["difference"]
            reach = [[abs(mean - row["low"])], [abs(row["high"] - mean)]]
            marks.point(panel, row, mean, level, hollow=row["seeds"] == 1, xerr=reach)
            panel.text(
                1.02, level, _remark(row), transform=panel.get_yaxis_transform(), va="center", size=8.5
            )
        panel.set_title(model_name(records[0]["model"]))
    axes[-1, 0].set_xlabel(f"Difference from {strategy_name(question.baseline)} in {question.measure}")
    return figure
