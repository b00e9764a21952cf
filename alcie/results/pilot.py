"""What a study's seeds will be able to show, judged from the spread in an earlier study."""

from itertools import product
from pathlib import Path
from statistics import fmean

from tabulate import tabulate

from alcie.config.confirmatory import Confirmatory
from alcie.config.schema import Parameters
from alcie.metrics.power import MOST_SEEDS, POWER, detectable, power, seeds_needed
from alcie.metrics.statistics import LEVEL, Spread, paired_difference, replicates
from alcie.results.comparing import image_scores, paired_gains, question
from alcie.results.loading import load_results
from alcie.results.tables import Unavailable
from alcie.results.theme import metric_name

_ONE_ORDER = "  A pilot of one order cannot show how orders differ, so these figures may be too hopeful"
_ADVICE = "name a study with two seeds or more by --set pilot=FOLDER"


def _spreads(folder: Path, asked: Confirmatory, by_order: bool) -> dict[tuple[str, str], tuple[Spread, str]]:
    """For each model and strategy that shares several replicates with the baseline: their spread, and what they are.

    A study of one order is judged from one of the pilot's, and a study of several from all that the pilot has.
    """
    results = load_results(folder)
    try:
        scores = image_scores(results if by_order else results.of_order(), asked.metric)
    except Unavailable:
        return {}
    spreads = {}
    for series in results.series:
        if not (gains := paired_gains(scores, (*series, asked.baseline))).empty:
            own, several = paired_difference(replicates(gains)), len(gains.columns.unique("order")) > 1
            if own.spread and own.seeds > 1:
                unit = "orders" if several else "seeds of one order" if by_order else "seeds"
                spreads[series] = own.spread, f"{own.seeds} {unit}"
    return spreads


def _typical(spreads: list[Spread]) -> Spread:
    by_seed, shared = fmean(own.by_seed for own in spreads), fmean(own.shared for own in spreads)
    return Spread(by_seed, shared, spreads[0].freedom)


def outlook(parameters: Parameters) -> list[str]:
    """The lines of `--dry-run` on power: of the declared comparisons, or else of the exploratory ones."""
    declared, folder = parameters.declared, parameters.pilot
    if folder is None:
        return [f"Power: unknown; {_ADVICE}"] if declared else []
    if not (folder / "study.json").is_file():  # A profile's pilot lies in the clone, which a user may lack.
        return [f"Power: unknown, since {folder} is not a study's folder; {_ADVICE}"]
    asked = question(declared)
    if declared:  # Holm's first step is its strictest.
        seeds, wanted = len(declared.seeds), list(product(declared.models, declared.strategies))
        either_way, one_way = declared.alpha / declared.tests / 2, declared.alpha / declared.tests
        level = f"at the strictest step of Holm's correction for {declared.tests} tests"
    else:
        labels = [strategy.label for strategy in parameters.strategies if strategy.label != asked.baseline]
        seeds, wanted = len(parameters.seeds), list(product(parameters.models.chosen(), labels))
        either_way = one_way = (1 - LEVEL) / 2
        level = "exploratory and uncorrected"
    orders = asked.orders or parameters.order_count
    seeds, unit = (orders, "order") if orders > 1 else (seeds, "seed")
    spreads, rows = _spreads(folder, asked, orders > 1), []
    for model, strategy in wanted:
        if (model, strategy) in spreads:
            spread, basis = spreads[model, strategy]
        elif others := [spread for (own, _), (spread, _) in spreads.items() if own == model]:
            spread, basis = _typical(others), "other strategies"
        else:
            rows.append([f"{model}-{strategy}", "none", "-", "-", "-"])
            continue
        smallest = f"{detectable(spread, seeds, either_way):.3f}" if seeds > 1 else "nothing"
        chance = power(spread, seeds, asked.margin, one_way) if seeds > 1 else 0
        needed = seeds_needed(spread, asked.margin, one_way) or f"over {MOST_SEEDS:,}"
        rows.append([f"{model}-{strategy}", basis, smallest, f"{chance:.0%}", str(needed)])
    if all(row[1] == "none" for row in rows):
        lacks = f"compares no strategy of these models with {asked.baseline} by {asked.metric} on two seeds"
        return [f"Power: unknown, since {folder} {lacks}; {_ADVICE}"]
    table = tabulate(
        rows, ["", "pilot", "detects", "rules out", f"{unit}s needed"], "plain", disable_numparse=True
    )
    return [
        f"Power of {seeds} {unit}{'s' if seeds > 1 else ''} against {asked.baseline}, {level}, "
        f"from the spread in {folder}:",
        *(f"  {line}" for line in table.splitlines()),
        f"  detects: the difference in {metric_name(asked.metric)} that is found {POWER:.0%} of the time",
        f"  rules out: how often a gain of {asked.margin:g} is ruled out, if the true difference is 0",
        f"  {unit}s needed: to make that {POWER:.0%}. Over {MOST_SEEDS:,} calls for more test products",
        *([_ONE_ORDER] if any("one order" in row[1] for row in rows) else []),
    ]
