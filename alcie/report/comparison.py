"""The strategies side by side, in tables."""

from functools import partial
from typing import Any

import pandas as pd

from alcie.base.files import read_json
from alcie.report.controls import control_name
from alcie.report.drawing import (
    SERIES,
    SPREAD,
    Drawing,
    Gallery,
    Unavailable,
    by_series,
    exhibit,
    need,
    over_seeds,
    pick,
    recorded,
    save,
    source,
)
from alcie.report.exhibits import clear
from alcie.report.experiments import slug
from alcie.results import published
from alcie.results.loading import RUN, Results
from alcie.results.theme import in_order, metric_name, model_name, strategy_name

# What a strategy can change. Features, captioning and metrics cost every strategy the same.
TRAINING_PARTS = [
    "training",
    "validation",
    "replay",
    "method",
    "entropy",
    "embedding",
    "clustering",
    "selection",
]
FAULTS = ["truncated", "repetitive", "empty"]
_OTHER_PARTS = ["features", "captioning", "metrics"]
RETENTION = (
    "Retention is the earlier domains' mean score at the end over their mean score just after learning. "
    "Adjusted retention first takes off the floor: what captions from another domain score."
)
SUMMARY_COLUMNS = {
    "Just learned": ("just_learned", "z.3f"),
    **{name: (name, "z.3f") for name in ("ACC", "BWT", "FWT", "FM", "AF")},
    "Retention": ("retention", "z.0%"),
    "Adjusted retention": ("adjusted_retention", "z.0%"),
}


def summarise(results: Results, metric: str, *others: str) -> pd.DataFrame:
    """Each model and strategy's summaries of one metric, over seeds."""
    values = [*(value for value, _ in SUMMARY_COLUMNS.values()), *others]
    return over_seeds(need(results.summaries, metric=metric), [*SERIES, "metric"], values)


def floor_note(results: Results) -> str:
    """Where the floor comes from, if the study has not measured its own."""
    floor = published.BERTSCORE_FLOOR
    return (
        f" BERTScore's floor here is {floor}, bert-score's baseline for unrelated sentences."
        * results.published
    )


def _capacity(capacity: float | None) -> str:
    if capacity is None:
        return "unbounded"
    return f"{capacity:.1%} of the training data" if capacity < 1 else f"{capacity:,}"


def _hyperparameters(parameters: dict[str, Any]) -> dict[str, str]:
    training, capacity = parameters["training"], parameters["memory"]["capacity"]
    warmup, steps, replay = training["warmup"], training["accumulation"], parameters["replay"]
    return {
        "Learning rate": f"{training['learning_rate']:g}",
        "Batch size": str(training["batch_size"]),
        "Optimiser": "AdamW",
        "β1, β2": ", ".join(map(str, training["betas"])),
        "Weight decay": f"{training['weight_decay']:g}",
        "Schedule": training["schedule"].replace("_", " ").capitalize(),
        "Warm-up": f"{warmup:.0%} of a phase" if 0 < warmup < 1 else f"{warmup:g} steps",
        "Epochs per domain": str(training["epochs"]),
        "Longest sequence": f"{parameters['model'].get('max_tokens', '–')} tokens",
        "Gradient accumulation": f"{steps} step{'s' * (steps > 1)}",
        "Precision": training["precision"].upper(),
        "Memory capacity": _capacity(capacity),
        "Replay frequency": "every batch" if replay.get("mode") == "pooled" else f"{replay['every']} samples",
    }


@exhibit("table_4_1", "Hyperparameters")
def hyperparameter_table(results: Results) -> Drawing:
    """Table 4.1, as the runs resolved it."""
    need(results.summaries)
    columns, used = {}, []
    for model in reversed(results.models):
        if results.published:
            columns[model_name(model)] = _hyperparameters(published.printed_parameters(model))
            continue
        runs = {run.key["strategy"]: run for run in results.runs if run.key["model"] == model}
        if not runs:
            raise Unavailable("this folder has no run's manifest")
        run = runs.get("random") or runs[in_order(set(runs) - {"none"} or runs)[0]]
        columns[model_name(model)] = _hyperparameters(run.manifest["parameters"])
        used.append(run.key["strategy"])
    note = (
        f"Memory and replay are those of the strategy {', '.join(map(strategy_name, in_order(used)))}."
        if used
        else ""
    )
    return Drawing(pd.DataFrame(columns).reset_index(names="Hyperparameter"), note=note)


def _summary(results: Results, metric: str) -> Drawing:
    means = summarise(results, metric)
    columns = {name: column for name, column in SUMMARY_COLUMNS.items() if means[column[0]].notna().any()}
    note = (
        "ACC is the mean score at the end. On the earlier domains, AF is the mean drop since they were learned, BWT "
        "the same as a gain, and FM the mean drop from their best. "
    )
    note += "FWT is the gain on a domain before it is learned. " if "FWT" in columns else ""
    note += (
        RETENTION + floor_note(results) if "Adjusted retention" in columns else RETENTION.split(". ")[0] + "."
    )
    note += " FWT needs scores on domains not yet learned (evaluation.all_domains)." * ("FWT" not in columns)
    return Drawing(by_series(means, columns), means, note + f" {SPREAD}" * (not results.published))


def summary_tables(results: Results) -> Gallery:
    """The continual-learning summaries, a table for each metric."""
    clear(results.out, "summary_")
    return Gallery(
        save(results, f"summary_{slug(m)}", f"Summaries of {metric_name(m)}", partial(_summary, results, m))
        for m in results.metrics
    )


@exhibit("whole_test_split", "All domains as one test set, as papers report it")
def whole_table(results: Results) -> Drawing:
    """Each metric over the whole test split at the end, for every strategy and then the controls."""
    rows = pick(recorded(results, "whole.csv", "scores of the whole test split"), split="test")
    rows = rows[rows["captioner"] != "shuffled"]
    is_model = rows["captioner"] == "model"
    # A control does not depend on the strategy, so it stands as one.
    rows = rows.assign(strategy=rows["strategy"].where(is_model, rows["captioner"].map(control_name)))
    scores = rows.pivot_table(index=RUN, columns="metric", values="score")
    metrics = in_order(scores.columns)
    means = over_seeds(scores.reset_index(), SERIES, metrics)
    note = f"One corpus, so these differ from means over the domains. The controls took no learning. {SPREAD}"
    table = by_series(means, {metric_name(metric): (metric, "z.3f") for metric in metrics})
    return Drawing(table, means, note, source(results, rows[is_model]))


def costs(results: Results) -> pd.DataFrame:
    """Each run's seconds by part, and its training time relative to the same model without memory."""
    if results.published:
        raise Unavailable("the thesis does not print its timings")
    files = [(run.key, run.folder / "timings.json") for run in results.runs]
    table = pd.DataFrame([key | read_json(path) for key, path in files if path.exists()])
    if table.empty:
        raise Unavailable("no scored run in this folder has timings (timings.json)")
    table = table.reindex(columns=[*RUN, *TRAINING_PARTS, *_OTHER_PARTS]).fillna(0.0)
    table["training_time"] = table[TRAINING_PARTS].sum(axis=1)
    baseline = pick(table, strategy="none").groupby("model")["training_time"].mean()
    return table.assign(relative=table["training_time"] / table["model"].map(baseline))


def mean_costs(results: Results) -> pd.DataFrame:
    """Those over the seeds that were timed, which may be fewer than were scored."""
    return over_seeds(costs(results), SERIES, ["training_time", "relative", *TRAINING_PARTS, *_OTHER_PARTS])


def with_time(results: Results, means: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """`means` with the cost table's times, and a remark if those are of other seeds."""
    times = mean_costs(results).rename(columns={"seeds": "timed_seeds"})
    columns = ["timed_seeds", "training_time", "training_time_sd", "relative", "relative_sd"]
    means = means.merge(times[[*SERIES, *columns]], on=SERIES, how="left")
    fewer = (means["timed_seeds"] != means["seeds"]).any()
    return means, " Times are of the seeds that were timed, which the table of costs names." if fewer else ""


@exhibit("cost", "What each strategy costs")
def cost_table(results: Results) -> Drawing:
    """Seconds by part."""
    timed, means = costs(results), mean_costs(results)
    columns = {"Training time": ("training_time", ",.1f"), "Times no memory": ("relative", ".2f")}
    table = by_series(means, columns)
    for part in (*TRAINING_PARTS, *_OTHER_PARTS):
        table["Steps" if part == "training" else part.title()] = means[part].map("{:,.1f}".format)
    note = (
        "Seconds a run. Training time adds the columns from Steps to Selection. Shared work is charged "
        f"in full to each. Times depend on the machine and on what else it was doing. {SPREAD}"
    )
    return Drawing(table, means, note, source(results, timed))


def faults(results: Results) -> pd.DataFrame:
    """Each phase's share of each fault. A run from before empty captions were counted has them counted here."""
    phases = results.gather("phases.csv").reindex(columns=[*RUN, "after_domain", *FAULTS])
    for run in results.runs:
        own = pick(phases, **run.key)
        if own["empty"].isna().any() and (run.folder / "captions.csv").exists():
            captions = run.table("captions.csv")
            empty = (captions["caption"].str.strip() == "").groupby(captions["after_domain"]).mean()
            phases.loc[own.index, "empty"] = own["after_domain"].map(empty)
    return phases


@exhibit("caption_faults", "Captions that are cut off, loop or are empty")
def fault_table(results: Results) -> Drawing:
    """The shares of truncated, repetitive and empty captions."""
    recorded(results, "phases.csv", "the shares of faulty captions")
    means = over_seeds(faults(results).groupby(RUN, sort=False)[FAULTS].mean().reset_index(), SERIES, FAULTS)
    table = by_series(
        means, {fault.title(): (fault, ".1%") for fault in FAULTS if means[fault].notna().any()}
    )
    note = f"Shares of all captions, averaged over the phases. {SPREAD}"
    if means["empty"].isna().any():
        note += " Empty captions are not counted for a run that has no record of them."
    return Drawing(table, means, note)
