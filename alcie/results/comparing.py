"""Paired differences between strategies, or from a control. docs/statistics.md gives the analysis."""

from dataclasses import asdict
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.validation import validate
from alcie.config.confirmatory import Confirmatory
from alcie.config.orders import replicate_name, run_folder
from alcie.metrics.statistics import Difference, decide, paired_difference, replicates
from alcie.results.controls import CONTROLS
from alcie.results.loading import CELL, JOINT, RUN, Results
from alcie.results.tables import Unavailable, listed, need, over_seeds, pick, recorded
from alcie.results.theme import strategy_name

Summary = Literal["ACC", "just_learned", "BWT"]
Pair = tuple[str, str, str]
"""A model, a strategy and its baseline."""

_IMAGE = ["test_domain", "product", "id"]


def declaration(results: Results) -> Confirmatory | None:
    """The comparisons that the study declared, if any."""
    stored = results.study["parameters"].get("confirmatory")
    where = f"{results.folder / 'study.json'}: confirmatory"
    return validate(Confirmatory, stored, where) if stored else None


def question(declared: Confirmatory | None) -> Confirmatory:
    """The baseline, metric and margin to compare by: the declared ones, or else a declaration's defaults."""
    return declared or Confirmatory.model_construct(models=[], strategies=[], seeds=[])


def waiting(results: Results) -> str:
    """Which declared seeds lack a scored run, in words. Empty once none does."""
    asked = question(declaration(results))
    scored = set(pick(results.summaries, metric=asked.metric)[RUN].itertuples(index=False, name=None))
    missing = list(dict.fromkeys(replicate_name(*run[2:]) for run in asked.runs() if run not in scored))
    declared = len(asked.seeds) * (asked.orders or 1)
    count = f"{len(missing)} of the {declared} declared seeds {'are' if missing[1:] else 'is'}"
    return f"{count} missing or unfinished ({listed(missing)})" if missing else ""


def image_scores(results: Results, metric: str, of: Summary = "ACC") -> pd.DataFrame:
    """Each test image's part in a summary, with a column for each run that has the metric and its items.csv."""
    items = recorded(results, "items.csv", "each image's scores")
    runs = need(results.summaries, metric=metric)[RUN].merge(items[RUN].drop_duplicates())
    if metric not in items:
        raise Unavailable(f"this folder lacks each image's {metric}")
    if {*CELL, "split", *_IMAGE} - {*items} or metric not in items.select_dtypes("number"):
        raise AlcieError(
            f"An items.csv in {results.folder} lacks a column, or has a score that is not a number."
        )
    if of != "ACC":  # Joint training has no moment at which one domain was just learned.
        runs = need(runs[runs["strategy"] != JOINT])
    items = pick(items, split="test").merge(runs)
    if items.duplicated([*RUN, "after_domain", *_IMAGE]).any():
        raise AlcieError(f"{results.folder} holds a run twice, or an items.csv that lists an image twice.")

    def by_run(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.pivot(index=_IMAGE, columns=RUN, values=metric).reindex(
            columns=pd.MultiIndex.from_frame(runs)
        )

    scores = by_run(results.final(items))
    if len(short := scores.columns[scores.isna().any()]):
        run = run_folder(*short[0])
        raise AlcieError(
            f"The items.csv of {run} in {results.folder} lacks test images that other runs have."
        )
    if of != "ACC":
        learned = by_run(items[items["after_domain"] == items["test_domain"]])
        # A run's last domain has not changed, and is left out. Where that differs by order, the others weigh more.
        lasts, earlier, count = results.last_domains(runs).unique(), scores - learned, len(results.domains)
        if len(lasts) == 1:
            earlier = earlier.drop(lasts[0], level="test_domain", errors="ignore")
        else:
            earlier *= count / (count - 1)
        scores = learned if of == "just_learned" else earlier.dropna(how="all")
    return scores.dropna(axis="columns").sort_index(axis="columns")


def _control_scores(results: Results, control: str, metric: str, like: pd.DataFrame) -> pd.DataFrame:
    """A control's score on the images and runs of `like`. Where it has only a domain's mean, each image gets that."""
    own = {"control": control, "split": "test"}
    means = recorded(results, "controls.csv", "controls")
    means = results.final(pick(means, metric=metric, **own))
    scores = means.pivot(index="test_domain", columns=RUN, values="score")
    scores = scores.reindex(index=like.index.get_level_values("test_domain"), columns=like.columns)
    scores = scores.set_axis(like.index)
    if metric in (items := results.gather("control_items.csv")):
        by_image = pick(items, **own).pivot(index=_IMAGE, columns=RUN, values=metric)
        scores = by_image.reindex_like(like).fillna(scores)
    return scores


def paired_gains(scores: pd.DataFrame, pair: Pair, control: pd.DataFrame | None = None) -> pd.DataFrame:
    """From `image_scores`: each image's difference, with a column for each seed and order that both have."""
    model, strategy, baseline = pair
    if (model, strategy) not in scores or (control is None and (model, baseline) not in scores):
        return pd.DataFrame()
    theirs = scores[model][baseline] if control is None else control[model][strategy]
    return (scores[model][strategy] - theirs).dropna(axis="columns")


def _row(pair: Pair, metric: str, gains: pd.DataFrame, found: Difference, margin: float) -> dict[str, Any]:
    lower = int((gains.groupby(level="test_domain").mean().mean() < 0).sum())
    return {
        **dict(zip(("model", "strategy", "baseline"), pair, strict=True)),
        "metric": metric,
        "difference": found.mean,
        "low": found.low,
        "high": found.high,
        "seeds": gains.shape[1],
        "orders": len(gains.columns.unique("order")),
        "products": found.products,
        "seeds_lower": lower,
        "verdict": found.reading(margin),
        "gain_ruled_out": found.seeds > 1 and found.high < margin,
        "exploratory": True,
    }


def _decided(results: Results, scores: pd.DataFrame, declared: Confirmatory) -> list[dict[str, Any]]:
    """The declared comparisons, from the declared runs and no other."""
    if lacking := [run for run in declared.runs() if run not in scores]:
        raise AlcieError(f"The run {run_folder(*lacking[0])} in {results.folder} lacks its items.csv.")
    scores = scores[declared.runs()].sort_index(axis="columns")
    pairs = product(declared.models, declared.strategies, [declared.baseline])
    gains = {pair: paired_gains(scores, pair) for pair in pairs}
    family = [paired_difference(replicates(own)) for own in gains.values()]
    decisions = decide(family, declared.margin, declared.alpha)
    return [
        _row(pair, declared.metric, gains[pair], found, declared.margin)
        | asdict(said)
        | {"exploratory": False}
        for pair, found, said in zip(gains, family, decisions, strict=True)
    ]


def _pairs(results: Results, baseline: str, variants: bool) -> list[Pair]:
    """Every series with the baseline. One that gives arguments to a selection may also meet its plain form."""
    settings = {run.key["strategy"]: run.manifest["parameters"] for run in results.runs}
    plain = {label: own["selection"] for label, own in settings.items() if variants and own.get("arguments")}
    return [
        (model, strategy, other)
        for model, strategy in results.series
        for other in dict.fromkeys([baseline, plain.get(strategy, baseline)])
        if other != strategy
    ]


def compare(results: Results, baseline: str = "", metric: str = "", of: Summary = "ACC") -> pd.DataFrame:
    """A row for each model and strategy: its summary `of` minus the baseline's, paired by seed, order and test image.

    The baseline is a strategy or a control. It and the metric default to the declared ones, or else to random
    sampling and ROUGE-L. `low` and `high` bound a 95% interval over replicates and test products, and are NaN where
    there is too little evidence. A seed counts once in each order, and several `orders` get a column.
    A row that is not `exploratory` was declared, and has Holm's verdicts and p-values.
    It is absent until all declared runs are scored, so that no early result can stop the study.
    """
    asked = question(declaration(results))
    pairs = _pairs(results, baseline or asked.baseline, variants=not baseline)
    baseline, metric = baseline or asked.baseline, metric or asked.metric
    scores, control, rows = image_scores(results, metric, of), None, []
    if baseline in CONTROLS and baseline not in results.strategies:
        control = _control_scores(results, baseline, metric, scores)
    else:
        need(results.summaries, metric=metric, strategy=baseline)
    reason = f"no other strategy shares a model and a seed with {strategy_name(baseline)}"
    if asked.seeds and (baseline, metric, of) == (asked.baseline, asked.metric, "ACC"):
        declared = set(product(asked.models, asked.strategies, [baseline]))
        pairs = [pair for pair in pairs if pair not in declared]
        if missing := waiting(results):
            reason = f"there is no verdict yet, since {missing}"
        else:
            rows = _decided(results, scores, asked)
    for pair in pairs:
        if not (gains := paired_gains(scores, pair, control)).empty:
            rows.append(_row(pair, metric, gains, paired_difference(replicates(gains)), asked.margin))
    if not rows:
        raise Unavailable(reason)
    table = pd.DataFrame(rows)
    if control is None and (table["seeds"] > 1).any():
        # One seed's interval lacks the seeds' spread, so beside the others it would look surer than it is.
        table.loc[table["seeds"] == 1, ["low", "high"]] = np.nan
    if len(results.orders) == 1:
        return table.drop(columns="orders")
    # The same holds of one order's.
    alone = table["exploratory"] & (table["orders"] == 1)
    table.loc[alone, ["low", "high", "verdict", "gain_ruled_out"]] = [np.nan, np.nan, "undecided", False]
    return table


def interval(compared: pd.DataFrame) -> pd.Series:
    """The bounds of each row of `compare`, as text."""
    texts = map("{:+z.3f} to {:+z.3f}".format, compared["low"], compared["high"])
    return pd.Series(texts, compared.index, "str").where(compared["low"].notna(), "–")


def leader(runs: pd.DataFrame, value: str) -> str | None:
    """Of one model's runs, the strategy that fewest others beat on shared seeds. Among equals, the highest mean.

    Joint training is no rival, and a lone seed is not ranked beside several.
    """

    def means(rows: pd.DataFrame) -> pd.Series:
        return over_seeds(rows, ["strategy"], [value]).set_index("strategy")[value]

    def defeats(strategy: str) -> int:
        pairs = (pick(runs, strategy=[strategy, rival]) for rival in ranked.index if rival != strategy)
        shared = (pair[pair.duplicated(["seed", "order"], keep=False)] for pair in pairs)
        return sum((both := means(pair))[strategy] < both.max() for pair in shared if len(pair))

    ranked = means(runs).dropna().sort_values(ascending=False, kind="stable")
    ranked = ranked.drop(JOINT, errors="ignore") if len(ranked) > 1 else ranked
    several = runs["strategy"].value_counts()[ranked.index] > 1
    ranked = ranked[several] if several.any() else ranked
    unbeaten = (strategy for strategy in ranked.index if not defeats(strategy))
    return next(unbeaten, None) or min(ranked.index, key=defeats, default=None)
