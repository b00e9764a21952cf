"""The methods against forgetting, side by side: what each scores, keeps and costs."""

import pandas as pd

from alcie.report import marks
from alcie.report.comparison import costs
from alcie.report.drawing import (
    SERIES,
    SPREAD,
    Drawing,
    Unavailable,
    by_series,
    domain_name,
    exhibit,
    lead,
    need,
    over_seeds,
    pick,
    source,
)
from alcie.results.loading import RUN, Results
from alcie.results.theme import in_order, metric_name, model_name, strategy_name

_KINDS = ["images", "logits", "weights"]
_TIMES = ["training_time", "captioning"]
_KEPT = "Megabytes are what is kept at the end beside one model: stored images with their captions, logits and weights."


def _tries(results: Results, strategy: str) -> dict[str, Results]:
    """The values of the sweep that is named after a strategy, as far as they were run on the study's own data."""
    studies, data = results.sweeps.get(strategy, {}), results.data.get("fingerprint")
    return {value: study for value, study in studies.items() if study.data.get("fingerprint") == data}


def _validation(study: Results, model: str, strategy: str, metric: str) -> pd.Series:
    """Each seed's ACC on the validation images."""
    wanted = {"model": model, "strategy": strategy, "metric": metric, "after_domain": study.domains[-1]}
    return pick(study.scores, split="validation", **wanted).groupby("seed")["score"].mean()


def _settings(study: Results, model: str, strategy: str) -> dict[int, object]:
    """Each seed's stored parameters."""
    manifests = (run.manifest for run in study.runs)
    return {
        one["seed"]: one["parameters"]
        for one in manifests
        if (one["model"], one["strategy"]) == (model, strategy)
    }


def best_try(results: Results, model: str, strategy: str, metric: str) -> tuple[Results, str, int]:
    """The study that stands for a strategy, the name of that try, and how many there were.

    It has the best validation ACC, over the seeds that all the tries have. It is the study itself if there are no
    tries, or if the study has that try's settings, and so perhaps more seeds.
    """
    tries = _tries(results, strategy)
    scores = {value: _validation(study, model, strategy, metric) for value, study in tries.items()}
    table = pd.DataFrame({value: own for value, own in scores.items() if len(own)}).dropna()
    if table.empty:
        return results, "as given", 1
    best = table.mean().idxmax()
    own, tried = (_settings(study, model, strategy) for study in (results, tries[best]))
    same = all(own.get(seed) == settings for seed, settings in tried.items())
    return results if same else tries[best], best, table.shape[1]


def _captioned(study: Results) -> pd.Series:
    """How many captions each run wrote. Joint training writes them once, and the others after every domain."""
    cells = study.scores.drop_duplicates([*RUN, "split", "after_domain", "test_domain"])
    if not (sizes := study.data.get("per_domain")):
        return pd.Series(float("nan"), index=cells.groupby(RUN).size().index)
    images = [sizes[domain][split] for domain, split in cells[["test_domain", "split"]].to_numpy()]
    return cells.assign(images=images).groupby(RUN)["images"].sum()


def _runs(study: Results, model: str, strategy: str, metric: str) -> pd.DataFrame:
    """Each seed's summaries, megabytes, seconds of training, and milliseconds for a caption."""
    runs = pick(study.summaries, model=model, strategy=strategy, metric=metric).set_index(RUN)
    phases, kept = (study.gather(file).groupby(RUN).last() for file in ("phases.csv", "kept.csv"))
    runs["images"] = phases.reindex(index=runs.index, columns=["buffer_bytes"])["buffer_bytes"] / 1e6
    runs[_KINDS[1:]] = kept.reindex(index=runs.index, columns=_KINDS[1:]).astype(float).fillna(0) / 1e6
    try:
        runs[_TIMES] = costs(study).set_index(RUN).reindex(runs.index)[_TIMES]
    except Unavailable:
        runs[_TIMES] = float("nan")
    runs["captioning"] *= 1000 / _captioned(study).reindex(runs.index)
    return runs.assign(megabytes=runs[_KINDS].sum(axis=1, skipna=False)).reset_index()


def compared(results: Results) -> tuple[pd.DataFrame, str]:
    """A row for each model and strategy at its best try, over seeds, and the source line."""
    if results.published:
        raise Unavailable("the thesis has no method but replay")
    metric = lead(results)
    if all(run.manifest["parameters"].get("method", "replay") == "replay" for run in results.runs):
        raise Unavailable("no run has a method other than replay; the profile `methods` has them all")
    parts = []
    for model, strategy in need(results.summaries, metric=metric)[SERIES].drop_duplicates().to_numpy():
        study, value, tries = best_try(results, model, strategy, metric)
        parts.append(_runs(study, model, strategy, metric).assign(setting=value, tries=tries))
    runs = pd.concat(parts, ignore_index=True)
    baseline = pick(runs, strategy="none").groupby("model")["training_time"].mean()
    runs["relative"] = runs["training_time"] / runs["model"].map(baseline)
    values = ["just_learned", "ACC", "adjusted_retention", *_KINDS, "megabytes", *_TIMES, "relative"]
    return over_seeds(runs, [*SERIES, "metric", "setting", "tries"], values), source(results, runs)


@exhibit("methods_table", "The methods: scores, bytes and time")
def method_table(results: Results) -> Drawing:
    """Each method at the setting that its validation scores choose."""
    means, origin = compared(results)
    columns = {
        "Just learned": ("just_learned", ".3f"),
        "ACC": ("ACC", ".3f"),
        "Adjusted retention": ("adjusted_retention", "z.0%"),
        **{f"{kind.title()}, MB": (kind, ",.1f") for kind in _KINDS},
        "Training, s": ("training_time", ",.0f"),
        "Times no memory": ("relative", ".2f"),
        "A caption, ms": ("captioning", ",.0f"),
    }
    columns = {name: column for name, column in columns.items() if means[column[0]].notna().any()}
    note = (
        f"{metric_name(means['metric'].iat[0])}. Each setting is the try with the best ACC on the validation images. "
        f"{_KEPT} Joint training needs all the training images at once, which is not counted. {SPREAD}"
    )
    table = by_series(means, columns, Setting="setting", Tries="tries", Seeds="seeds")
    return Drawing(table, means, note, origin)


@exhibit("methods_figure", "Final quality against bytes and against time", figure=True)
def method_figure(results: Results) -> Drawing:
    """ACC against what a method keeps, and against how long it trains and captions."""
    means, origin = compared(results)
    names = {"megabytes": "Megabytes kept", "training_time": "Training, s", "captioning": "A caption, ms"}
    names = {value: name for value, name in names.items() if means[value].notna().any()}
    if not names:
        raise Unavailable("no run in this folder records its bytes or its time")
    figure, axes = marks.panels(1, len(names), sharey=True)
    for panel, (value, name) in zip(axes[0], names.items(), strict=True):
        for row in means.dropna(subset=value).to_dict("records"):
            marks.point(panel, row, row[value], row["ACC"], xerr=row[f"{value}_sd"], yerr=row["ACC_sd"])
        panel.set_xlabel(name)
    marks.from_zero(axes[0])
    axes[0, 0].set_ylabel(f"ACC ({metric_name(means['metric'].iat[0])})")
    key = marks.strategy_key(in_order(means["strategy"])) | marks.model_key(in_order(means["model"]))
    marks.legend(axes[0, 0], key)
    return Drawing(figure, means, f"Up and to the left is better. {_KEPT} {marks.BARS}", origin)


@exhibit("methods_router", "Where the router sends each domain's test images")
def router_table(results: Results) -> Drawing:
    """The confusions and accuracy of the final router."""
    if results.published or (routes := results.gather("routes.csv")).empty:
        raise Unavailable("no run has a router; the strategy `experts` has one")
    routes = pick(routes, split="test")
    counts = routes.groupby([*SERIES, "test_domain", "expert"], sort=False)["images"].sum()
    rows, overall = [], []
    for (model, strategy), own in counts.groupby(SERIES):
        sent = (
            own.droplevel(SERIES).unstack().reindex(index=results.domains, columns=results.domains).fillna(0)
        )
        shares, name = sent.div(sent.sum(axis=1), axis=0), f"{model_name(model)}, {strategy_name(strategy)}"
        rows += [[name, domain_name(domain), *map("{:.0%}".format, row)] for domain, row in shares.iterrows()]
        overall.append(f"{name}: {sent.to_numpy().trace() / sent.to_numpy().sum():.1%}")
    table = pd.DataFrame(rows, columns=["Run", "Images of", *(f"To {domain}" for domain in results.domains)])
    note = f"Shares of each row. Images sent to their own domain's expert: {'; '.join(overall)}."
    return Drawing(table, routes, note)
