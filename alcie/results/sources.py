"""What a reader is told of a study, and of the data, split, models and seeds behind each exhibit."""

from collections import defaultdict

import pandas as pd

from alcie.results import published
from alcie.results.loading import RUN, Results, ScoredRun
from alcie.results.tables import listed, pick
from alcie.results.theme import in_order, metric_name, strategy_name


def data_source(results: Results) -> str:
    """Which data, and how it was split."""
    if results.published:
        return published.SOURCE
    synthetic = " (synthetic)" if results.data["synthetic"] else ""
    by, how = results.data["split_by"], results.data.get("clustered")
    split = "in the source's own splits" if by == "given" else f"split by {by}"
    made = f" Its domains are not categories of the data, but were made by clustering: {how}." if how else ""
    return f"Data: {results.data['name']}{synthetic}, {split}.{made}"


def about(results: Results) -> str:
    """What was trained on what."""
    models, domains = listed(map(results.model_name, results.models or ["A model"])), results.domains
    learned = f"{len(domains)} domains, one after another" if domains[1:] else "one domain"
    orders = f", in {len(results.orders)} orders" if len(results.orders) > 1 else ""
    return f"{models} learned to caption {learned}{orders}: {listed(domains)}. {data_source(results)}"


def _seeds(runs: list[ScoredRun], model: str, several: bool) -> str:
    """A model's usual seeds, then those of the strategies that have others. With `several` orders, those too."""
    own, groups = [run.key for run in runs if run.key["model"] == model], defaultdict(list)
    for strategy in in_order(key["strategy"] for key in own):
        keys = [key for key in own if key["strategy"] == strategy]
        seeds, orders = (sorted({key[name] for key in keys}) for name in ("seed", "order"))
        text = f"{'seeds' if seeds[1:] else 'seed'} {', '.join(map(str, seeds))}"
        if several:
            text += (
                f" in {len(orders)} orders of the domains" if orders[1:] else f" in order {orders[0]} alone"
            )
        groups[text].append(strategy_name(strategy))
    usual = max(groups, key=lambda seeds: len(groups[seeds]))
    return usual + "".join(
        f"; {seeds} for {', '.join(names)}" for seeds, names in groups.items() if seeds != usual
    )


def source_line(results: Results, data: pd.DataFrame | None = None) -> str:
    """The data, split, models and seeds behind the rows of `data`."""
    if results.published:
        return published.SOURCE
    runs, keys = results.runs, [] if data is None else [key for key in RUN if key in data]
    if data is not None and keys:
        shown = set(data[keys].itertuples(index=False, name=None))
        runs = [run for run in runs if tuple(run.key[key] for key in keys) in shown]
    scored = {}  # A metric may have been added for some runs only.
    for metric in in_order(data["metric"]) if data is not None and "metric" in data else []:
        having = set(pick(results.summaries, metric=metric)[RUN].itertuples(index=False, name=None))
        scored[metric] = [run for run in runs if tuple(run.key.values()) in having]
    runs = [run for run in runs if not scored or any(run in own for own in scored.values())]
    several = len(results.orders) > 1 or results.study["parameters"].get("orders", 1) != 1
    parts = [f"Measured on the test split. {data_source(results)}"]
    for model in in_order(run.key["model"] for run in runs):
        described = next(run.manifest["description"] for run in runs if run.key["model"] == model)
        name = results.model_name(model)
        rest = described[len(name) :] if described.lower().startswith(name.lower()) else f" is {described}"
        parts.append(f"{name}{rest}: {_seeds(runs, model, several)}.")
    for metric, own in scored.items():
        if 0 < len(own) < len(runs):
            models = in_order(run.key["model"] for run in own)
            fewer = (f"{results.model_name(model)}, {_seeds(own, model, several)}" for model in models)
            parts.append(f"{metric_name(metric)} has fewer runs: {'; '.join(fewer)}.")
    for metric, own in [(metric, own) for metric, own in scored.items() if "bertscore" in metric and own][:1]:
        parts.append(f"Scorer: {own[0].files.read('scoring.json')['metrics'][metric]}.")
    return " ".join(parts)
