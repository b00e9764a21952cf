"""The verdicts on the comparisons that a study declared. They read the declared runs and no other."""

from dataclasses import asdict
from itertools import product

import pandas as pd

from alcie.config.confirmatory import Confirmatory
from alcie.metrics.statistics import LEVEL, decide
from alcie.report.drawing import Drawing, Unavailable, exhibit, listed
from alcie.report.pairs import (
    Question,
    declaration,
    final_scores,
    interval,
    origin,
    pair,
    scored_runs,
)
from alcie.results.loading import RUN, Results
from alcie.results.theme import model_name, strategy_name


def waiting(results: Results, declared: Confirmatory) -> str:
    """Which seeds lack a scored run, in words. Empty once none does."""
    scored = set(scored_runs(results, declared.metric).itertuples(index=False, name=None))
    missing = list(dict.fromkeys(run[-1] for run in declared.runs() if run not in scored))
    verb = "are" if len(missing) > 1 else "is"
    count = f"{len(missing)} of the {len(declared.seeds)} declared seeds"
    return f"{count} {verb} missing or unfinished ({listed(missing)})" if missing else ""


def decided(results: Results, declared: Confirmatory) -> tuple[pd.DataFrame, str]:
    """A row for each comparison, and its source line. Nothing is shown early, so no result can stop the study."""
    if reason := waiting(results, declared):
        raise Unavailable(f"there is no verdict yet, since {reason}")
    scores = final_scores(results, declared.metric, pd.DataFrame(declared.runs(), columns=RUN))
    pairs = [
        found
        for model, strategy in product(declared.models, declared.strategies)
        if (found := pair(scores, model, strategy, declared.baseline))
    ]
    decisions = decide([own.found for own in pairs], declared.margin, declared.alpha)
    rows = [own.row(declared.metric) | asdict(said) for own, said in zip(pairs, decisions, strict=True)]
    return pd.DataFrame(rows), origin(results, pairs)


def method(declared: Confirmatory) -> str:
    """The legend of the declared comparisons."""
    return (
        f"Declared before the runs. A difference is a strategy's {Question.of(declared).measure} minus that of "
        f"{strategy_name(declared.baseline)}, on the same seeds and test images. Each {LEVEL:.0%} interval covers "
        f"seeds and test products, and stands by itself. The verdicts come from {declared.tests} t-tests with "
        f"Holm's correction, so the chance of any false one is at most {100 * declared.alpha:g}%. "
        "Undecided does not mean alike."
    )


def _p(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


@exhibit("differences_confirmatory", "The declared comparisons")
def confirmatory_table(results: Results) -> Drawing:
    """Each declared difference: is it better or worse, and is a gain of the margin ruled out?"""
    if not (declared := declaration(results)):
        raise Unavailable("the study declares no comparison under `confirmatory`")
    compared, runs = decided(results, declared)
    table = {
        "Model": compared["model"].map(model_name),
        "Strategy": compared["strategy"].map(strategy_name),
        "Seeds lower": [f"{lower} of {len(declared.seeds)}" for lower in compared["seeds_lower"]],
        "Difference": compared["difference"].map("{:+z.3f}".format),
        "Interval": [interval(row) for row in compared.to_dict("records")],
        "Verdict": compared["verdict"],
        "p (differs)": compared["p_differs"].map(_p),
        f"Gain of {declared.margin:g}": compared["gain_ruled_out"].map(
            {True: "ruled out", False: "possible"}
        ),
        "p (less gain)": compared["p_gain"].map(_p),
    }
    return Drawing(pd.DataFrame(table), compared, f"{method(declared)} The p-values are corrected.", runs)
