"""The exploratory comparisons: every paired difference that a study did not declare."""

from collections.abc import Collection, Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from alcie.metrics.statistics import LEVEL
from alcie.report.drawing import Drawing, Unavailable, exhibit, need, pick, recorded
from alcie.report.pairs import (
    Question,
    declaration,
    final_scores,
    forest,
    interval,
    origin,
    pair,
    row_name,
    scored_runs,
)
from alcie.results.loading import Results
from alcie.results.theme import in_order, model_name, strategy_name

_ONE_SEED = (
    "With one seed an interval covers test products alone. It can show that two trained models differ, "
    "but not that their strategies do, since another seed might reverse the order. Run at least three."
)
_LEFT_BARE = "A difference from one seed has no interval here: it would leave out the seeds' spread."
_FEW_PRODUCTS = "An interval needs a domain with at least two test products."


def _variants(results: Results) -> dict[str, str]:
    """Each strategy that gives arguments to a selection, with the strategy of that selection's name."""
    recipes = {run.key["strategy"]: run.manifest.get("parameters", {}) for run in results.runs}
    return {label: own["selection"] for label, own in recipes.items() if own.get("arguments")}


def explored(results: Results, only: Collection[str] = ()) -> tuple[pd.DataFrame, str]:
    """A row for each comparison that was not declared, or for `only` these strategies, and the source line."""
    declared = declaration(results)
    question, variants = Question.of(declared), _variants(results)
    recorded(results, "items.csv", "each image's scores")
    need(results.summaries, metric=question.metric, strategy=question.baseline)
    scores = final_scores(results, question.metric, scored_runs(results, question.metric))
    taken = set(product(declared.models, declared.strategies, [declared.baseline])) if declared else set()
    pairs = [
        found
        for model, strategy in product(results.models, only or results.strategies)
        for baseline in dict.fromkeys([question.baseline, variants.get(strategy, question.baseline)])
        if strategy != baseline and (model, strategy, baseline) not in taken
        if (found := pair(scores, model, strategy, baseline))
    ]
    if not pairs:
        kind = "undeclared" if declared else "other"
        raise Unavailable(
            f"no {kind} strategy shares a model and a seed with {strategy_name(question.baseline)}"
        )
    compared = pd.DataFrame([own.row(question.metric) for own in pairs])
    several = compared["seeds"] > 1
    if several.any():
        compared.loc[~several, ["low", "high"]] = np.nan
    compared["verdict"] = [own.found.reading(question.margin) for own in pairs]
    compared["gain_ruled_out"] = several & (compared["high"] < question.margin)
    return compared.assign(exploratory=True), origin(results, pairs)


def limits(compared: pd.DataFrame) -> list[str]:
    """What these rows cannot show."""
    single = compared["seeds"] == 1
    applies = {
        _ONE_SEED: single.all(),
        _LEFT_BARE: single.any() and not single.all(),
        _FEW_PRODUCTS: compared.loc[~single | single.all(), "low"].isna().any(),
    }
    return [limit for limit, holds in applies.items() if holds]


def method(compared: pd.DataFrame, question: Question) -> str:
    """The legend of exploratory comparisons."""
    sentences = [
        f"A difference is a strategy's {question.measure} minus that of {strategy_name(question.baseline)}, on "
        "the same seeds and test images."
    ]
    if (compared["seeds"] > 1).any():
        sentences.append(
            f"Each {LEVEL:.0%} interval covers seeds and test products, and is not corrected for the others, so "
            "it suggests and does not decide: among many, some mislead. "
            f"Equivalent: it lies within ±{question.margin:g}. Undecided does not mean alike."
        )
    return " ".join([*sentences, *limits(compared)])


def _mention(row: Any, question: Question) -> str:
    bounds = "" if pd.isna(row["low"]) else f"{interval(row)}; "
    seeds = f"{row['seeds']} seeds" if row["seeds"] > 1 else "1 seed"
    return f"{row_name(row, question)} {row['difference']:+z.3f} ({bounds}{seeds})"


def verdicts(results: Results) -> Iterator[str]:
    """What the exploratory comparisons suggest: a line for each model, then what they cannot show."""
    (compared, _), question = explored(results), Question.of(declaration(results))
    for model in in_order(compared["model"]):
        groups = [
            f"{verdict.capitalize()}: {', '.join(_mention(row, question) for row in rows.to_dict('records'))}."
            for verdict in ("better", "worse", "equivalent", "undecided")
            if len(rows := pick(compared, model=model, verdict=verdict))
        ]
        yield (
            f"Exploratory, for {model_name(model)}: {question.measure} minus {question.baseline}'s, "
            f"with uncorrected {LEVEL:.0%} intervals. {' '.join(groups)}"
        )
    yield from limits(compared)


@exhibit("differences_table", "Exploratory paired differences")
def difference_table(results: Results) -> Drawing:
    """Each difference with its interval, and what that suggests."""
    (compared, runs), question = explored(results), Question.of(declaration(results))
    rows, several = compared.to_dict("records"), compared["seeds"] > 1
    table = {
        "Model": compared["model"].map(model_name),
        "Strategy": [row_name(row, question) for row in rows],
        "Seeds lower": [f"{row['seeds_lower']} of {row['seeds']}" for row in rows],
        "Products": compared["products"],
        "Difference": compared["difference"].map("{:+z.3f}".format),
        "Interval" if several.any() else "Interval over products alone": [interval(row) for row in rows],
    }
    if several.any():
        gain = compared["gain_ruled_out"].map({True: "ruled out", False: "possible"})
        table["Suggests"] = compared["verdict"].where(several, "–")
        table[f"Gain of {question.margin:g}"] = gain.where(several, "–")
    return Drawing(pd.DataFrame(table), compared, method(compared, question), runs)


@exhibit("differences_figure", "Exploratory paired differences", figure=True)
def difference_figure(results: Results) -> Drawing:
    """The intervals against zero and the margin, a panel for each model."""
    (compared, runs), question = explored(results), Question.of(declaration(results))
    note = f"The dashed line is a gain of {question.margin:g}. {method(compared, question)}"
    return Drawing(forest(compared, question), compared, note, runs)
