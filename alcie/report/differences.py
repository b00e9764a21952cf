"""Each strategy's paired difference from random sampling, with its interval and verdict."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pandas as pd

from alcie.errors import AlcieError
from alcie.metrics.statistics import LEVEL, MARGIN, PRIMARY_METRIC, paired_difference
from alcie.report import marks
from alcie.report.drawing import Drawing, Unavailable, exhibit, need, pick, recorded, source
from alcie.report.results import CELL, RUN, Results
from alcie.report.theme import in_order, metric_name, model_name, strategy_name

BASELINE = "random"
_IMAGE = ["test_domain", "product", "id"]
_MEASURE = f"mean {metric_name(PRIMARY_METRIC)} at the end (ACC)"
_METHOD = (
    f"A difference is a strategy's {_MEASURE} minus random sampling's, on the same seeds and test images. "
    f"The {LEVEL:.0%} intervals cover seeds and test products, and are Bonferroni-corrected within a model. "
    f"Equivalent: the interval lies within ±{MARGIN}. Otherwise better or worse: it lies above or below zero. "
    "Undecided does not mean alike."
)
_ONE_SEED = (
    "With one seed an interval covers test products alone. It can show that two trained models differ, "
    "but not that their strategies do, since another seed might reverse the order. "
    "So one seed's verdict is always undecided: run at least three."
)
_FEW_PRODUCTS = "An interval needs a domain with at least two test products."


def _final_scores(results: Results) -> pd.DataFrame:
    """Each test image's score at the end, with a column for each run that has the primary metric."""
    items = recorded(results, "items.csv", "each image's scores")
    need(results.summaries, metric=PRIMARY_METRIC, strategy=BASELINE)
    if not {*CELL, "split", *_IMAGE} <= set(items) or PRIMARY_METRIC not in items.select_dtypes("number"):
        raise AlcieError(
            f"An items.csv in {results.folder} lacks a column, or has a score that is not a number."
        )
    final = pick(items, split="test", after_domain=results.domains[-1])
    if final.duplicated([*RUN, *_IMAGE]).any():
        raise AlcieError(f"{results.folder} holds a run twice, or an items.csv that lists an image twice.")
    runs = pd.MultiIndex.from_frame(pick(results.summaries, metric=PRIMARY_METRIC)[RUN])
    scores = final.pivot(index=_IMAGE, columns=RUN, values=PRIMARY_METRIC).reindex(columns=runs)
    if len(short := runs[scores.isna().any()]):
        run = "-".join(map(str, short[0]))
        raise AlcieError(
            f"The items.csv of {run} in {results.folder} lacks test images that other runs have."
        )
    return scores.sort_index(axis="columns")


def _pairs(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """For each of one model's strategies, its scores minus the baseline's, on the seeds that both have."""
    strategies = in_order(scores.columns.unique("strategy"))
    if BASELINE not in strategies:
        return {}
    pairs = {name: (scores[name] - scores[BASELINE]).dropna(axis="columns") for name in strategies}
    return {name: table for name, table in pairs.items() if name != BASELINE and not table.empty}


def _compared(results: Results) -> tuple[pd.DataFrame, str]:
    """A row for each model and strategy, and the line that names the runs behind them."""
    final, rows, runs = _final_scores(results), [], []
    for model in in_order(final.columns.unique("model")):
        pairs = _pairs(final[model])
        for strategy, differences in pairs.items():
            found = paired_difference(differences, comparisons=len(pairs))
            key = {"model": model, "strategy": strategy, "metric": PRIMARY_METRIC}
            rows.append(key | asdict(found) | {"comparisons": len(pairs), "verdict": found.verdict})
            runs += [(model, name, seed) for name in (strategy, BASELINE) for seed in differences.columns]
    if not rows:
        raise Unavailable("no other strategy shares a model and a seed with random sampling")
    used = pd.DataFrame(runs, columns=RUN)
    return pd.DataFrame(rows).rename(columns={"mean": "difference"}), source(results, used)


def _limits(compared: pd.DataFrame) -> list[str]:
    applies = {_ONE_SEED: compared["seeds"] == 1, _FEW_PRODUCTS: compared["low"].isna()}
    return [limit for limit, rows in applies.items() if rows.any()]


def _interval(row: Any) -> str:
    return "–" if pd.isna(row["low"]) else f"{row['low']:+z.3f} to {row['high']:+z.3f}"


def _mention(row: Any) -> str:
    interval = "no interval" if pd.isna(row["low"]) else _interval(row)
    seeds = f"{row['seeds']} seed{'s' * (row['seeds'] > 1)}"
    return f"{strategy_name(row['strategy'])} {row['difference']:+z.3f} ({interval}; {seeds})"


def verdicts(results: Results) -> Iterator[str]:
    """A line for each model, then what the verdicts cannot show."""
    compared, _ = _compared(results)
    for model in in_order(compared["model"]):
        groups = [
            f"{verdict.capitalize()}: {', '.join(map(_mention, rows.to_dict('records')))}."
            for verdict in ("better", "worse", "equivalent", "undecided")
            if len(rows := pick(compared, model=model, verdict=verdict))
        ]
        yield (
            f"{model_name(model)}, {_MEASURE} minus random sampling's, with corrected {LEVEL:.0%} intervals "
            f"and an equivalence margin of {MARGIN}. {' '.join(groups)}"
        )
    yield from _limits(compared)


@exhibit("differences_table", "Paired differences from random sampling")
def difference_table(results: Results) -> Drawing:
    """Each difference with its interval and verdict."""
    compared, origin = _compared(results)
    table = {
        "Model": compared["model"].map(model_name),
        "Strategy": compared["strategy"].map(strategy_name),
        "Seeds": compared["seeds"],
        "Products": compared["products"],
        "Difference": compared["difference"].map("{:+z.3f}".format),
        "Interval": [_interval(row) for row in compared.to_dict("records")],
        "Verdict": compared["verdict"],
    }
    return Drawing(pd.DataFrame(table), compared, " ".join([_METHOD, *_limits(compared)]), origin)


@exhibit("differences_figure", "Paired differences from random sampling", figure=True)
def difference_figure(results: Results) -> Drawing:
    """The intervals against the equivalence margin, a panel for each model."""
    compared, origin = _compared(results)
    groups = [rows for _, rows in compared.groupby("model", sort=False)]
    height = 0.28 * len(compared) / len(groups) + 0.4
    figure, axes = marks.panels(len(groups), 1, height, sharex=True, height_ratios=list(map(len, groups)))
    for panel, rows in zip(axes[:, 0], groups, strict=True):
        marks.rows_axis(panel, rows["strategy"].tolist())
        panel.axvspan(-MARGIN, MARGIN, color="#999999", alpha=0.25, lw=0)
        panel.axvline(0, color="#333333", linewidth=0.8)
        for level, row in enumerate(rows.to_dict("records")):
            mean, single = row["difference"], row["seeds"] == 1
            reach = [[abs(mean - row["low"])], [abs(row["high"] - mean)]]
            marks.point(panel, row, mean, level, hollow=single, xerr=reach)
            word = row["verdict"] + " (one seed)" * single
            panel.text(1.02, level, word, transform=panel.get_yaxis_transform(), va="center", size=8.5)
        panel.set_title(model_name(rows["model"].iloc[0]))
    axes[-1, 0].set_xlabel(f"Difference in {_MEASURE}")
    note = " ".join([_METHOD, "The grey band is the margin.", *_limits(compared)])
    return Drawing(figure, compared, note, origin)
