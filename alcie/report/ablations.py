"""Sweeps: what changes when one setting does."""

from functools import partial

import pandas as pd

from alcie.report import marks
from alcie.report.comparison import RETENTION, SUMMARY_COLUMNS, summarise
from alcie.report.drawing import (
    SPREAD,
    Drawing,
    Gallery,
    Unavailable,
    by_series,
    lead,
    percent,
    save,
    seed_range,
    source,
)
from alcie.report.exhibits import clear, save_unavailable
from alcie.report.experiments import slug
from alcie.results.loading import Results
from alcie.results.theme import in_order, metric_name, value_name


def overrides(results: Results, sweep: str) -> dict[str, dict[str, object]]:
    """What each value of a sweep sets, by dotted key."""
    return dict(results.study["parameters"]["sweeps"][sweep]["values"])


def sweep_means(results: Results, sweep: str, metric: str) -> pd.DataFrame:
    """The summaries at each value of a sweep, in the declared order."""
    tables = []
    for value, study in results.sweeps[sweep].items():
        counts = pd.DataFrame(study.data["per_domain"].values())
        seen = (counts["test_captions_seen"] * counts["test"]).sum() / counts["test"].sum()
        if metric in study.metrics:
            means = summarise(study, metric, "validation_retention")
            tables.append(means.assign(value=value, test_captions_seen=seen))
    if not tables:
        raise Unavailable(f"no run of this sweep is scored with {metric_name(metric)} yet")
    return pd.concat(tables, ignore_index=True)


def _metric(results: Results, sweep: str) -> str:
    if not results.sweeps[sweep]:
        raise Unavailable("no run of this sweep is scored yet")
    return lead(next(iter(results.sweeps[sweep].values())))


def sweep_source(results: Results, sweep: str) -> str:
    """The sources of a sweep's studies, each said once."""
    values: dict[str, list[str]] = {}
    for value, study in results.sweeps[sweep].items():
        values.setdefault(source(study), []).append(value)
    return " ".join(
        f"{', '.join(map(value_name, own))}: " * (len(values) > 1) + line for line, own in values.items()
    )


def _table(results: Results, sweep: str) -> Drawing:
    metric = _metric(results, sweep)
    means = sweep_means(results, sweep, metric)
    columns = {
        name: SUMMARY_COLUMNS[name]
        for name in ("Just learned", "ACC", "AF", "Retention", "Adjusted retention")
    }
    if means["validation_retention"].notna().any():
        columns["The same, on validation"] = ("validation_retention", "z.0%")
    table = by_series(means.assign(value=means["value"].map(value_name)), columns, Value="value")
    if means["test_captions_seen"].nunique() > 1:
        table["Test captions seen in training"] = means["test_captions_seen"].map(percent)
    waiting = [value for value in overrides(results, sweep) if value not in set(means["value"])]
    note = (
        f"{metric_name(metric)}, on {seed_range(means['seeds'])}. {RETENTION} {SPREAD}"
        + f" Not scored yet: {', '.join(waiting)}." * bool(waiting)
    )
    return Drawing(table, means, note, sweep_source(results, sweep))


def _figure(results: Results, sweep: str) -> Drawing:
    metric = _metric(results, sweep)
    means = sweep_means(results, sweep, metric)
    values = list(dict.fromkeys(means["value"]))
    figure, axes = marks.panels(1, 3, height=max(1.4, 0.26 * len(means) + 0.5), sharey=True)
    for panel, name in zip(axes[0], ("Just learned", "ACC", "Adjusted retention"), strict=True):
        value, form = SUMMARY_COLUMNS[name]
        marks.dots(panel, means, value, values, form, by="value")
        panel.axvline(0, color="#999999", linewidth=0.8)  # An axis that holds zero keeps slight gaps slight.
        panel.margins(x=0.3)
        panel.locator_params(axis="x", nbins=3)
        panel.set_xlabel(f"{name} ({metric_name(metric)})")
    axes[0, 0].set_ylabel(value_name(sweep))
    key = marks.strategy_key(in_order(means["strategy"])) | marks.model_key(in_order(means["model"]))
    marks.legend(axes[0, 0], key)
    return Drawing(
        figure,
        means,
        f"On {seed_range(means['seeds'])}. {RETENTION} {marks.BARS}",
        sweep_source(results, sweep),
    )


def sweep_exhibits(results: Results) -> Gallery:
    """A figure and a table for each sweep."""
    clear(results.out, "ablation")
    if not results.sweeps:
        reason = "the thesis has none." if results.published else "the study's parameters declare no sweeps."
        return Gallery([save_unavailable(results.out, "ablations", "Ablations", reason)])
    gallery = Gallery()
    for sweep in results.sweeps:
        name, title = f"ablation_{slug(sweep)}", f"Ablation: {sweep.replace('_', ' ')}"
        gallery.append(save(results, f"{name}_figure", title, partial(_figure, results, sweep), figure=True))
        gallery.append(save(results, f"{name}_table", title, partial(_table, results, sweep)))
    return gallery
