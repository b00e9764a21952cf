"""What a study found, in computed sentences and in one figure."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from alcie.memory.settings import THESIS_STRATEGIES
from alcie.report import marks, published
from alcie.report.ablations import overrides, sweep_means, sweep_source
from alcie.report.comparison import RETENTION, floor_note, summarise
from alcie.report.differences import verdicts
from alcie.report.drawing import Drawing, Unavailable, exhibit, lead, percent, pick, source
from alcie.report.results import JOINT, Results
from alcie.report.theme import in_order, metric_name, model_name, strategy_name

_SELECTIONS = ["random", "uncertainty", "diversity", "hybrid"]
_REFERENCES = ["none", "balanced_replay", "ramped_replay", "steady_replay", JOINT]


def _retention(means: pd.DataFrame) -> tuple[str, str]:
    """The column to lead with, and its name: adjusted where the study has a floor."""
    if means["adjusted_retention"].notna().any():
        return "adjusted_retention", "floor-adjusted retention"
    return "retention", "retention"


def _shares(rows: pd.DataFrame, value: str, names: pd.Series) -> str:
    return ", ".join(f"{name} {percent(share)}" for name, share in zip(names, rows[value], strict=True))


def _sentences(results: Results) -> Iterator[str]:
    metric = lead(results)
    means = summarise(results, metric)
    (value, words), name = _retention(means), metric_name(metric)
    for model in results.models:
        own = pick(means, model=model)
        if len(kept := own.dropna(subset=value).sort_values(value, ascending=False, kind="stable")):
            shares = _shares(kept, value, kept["strategy"].map(strategy_name))
            yield f"{model_name(model)}, {words} of {name} on the earlier domains, highest first: {shares}."
        elif len(own):
            scores = ", ".join(
                f"{strategy_name(s)} {acc:.3f}" for s, acc in own[["strategy", "ACC"]].to_numpy()
            )
            yield f"{model_name(model)}, mean {name} at the end: {scores}. Its {words} is undefined."
        if len(selections := pick(own, strategy=_SELECTIONS)) > 1:
            others = [
                f"; {strategy_name(row['strategy'])} has {row['ACC']:.3f}"
                for row in pick(own, strategy=_REFERENCES).to_dict("records")
            ]
            yield (
                f"{model_name(model)}, mean {name} at the end (ACC): the thesis's bounded selections range "
                f"from {selections['ACC'].min():.3f} to {selections['ACC'].max():.3f}{''.join(others)}."
            )
    try:
        yield from verdicts(results)
    except Unavailable as reason:
        yield f"Whether a strategy really differs from random sampling is not tested: {reason}."
    if "bertscore_f1" in results.metrics:
        rows = pick(summarise(results, "bertscore_f1"), strategy="none").dropna(subset="adjusted_retention")
        for row in rows.to_dict("records"):
            yield (
                f"{model_name(row['model'])} without memory keeps {percent(row['retention'])} of its raw "
                f"BERTScore-F1, and {percent(row['adjusted_retention'])} of what it had above the floor."
            )
    for sweep in results.sweeps:
        with suppress(Unavailable):
            rows = sweep_means(results, sweep, metric).dropna(subset=value)
            for (model, strategy), own in rows.groupby(["model", "strategy"], sort=False):
                series = f"{model_name(model)}, {strategy_name(strategy)}"
                yield f"Sweep {sweep} ({series}), {words} of {name}: {_shares(own, value, own['value'])}."


@exhibit("findings", "Findings")
def findings_note(results: Results) -> Drawing:
    """The study's results in sentences, all computed."""
    return Drawing("\n".join([*_sentences(results), RETENTION + floor_note(results)]), results.summaries)


def _replay_sweep(results: Results, metric: str) -> tuple[str, pd.DataFrame] | None:
    for sweep in results.sweeps:
        if any(key.startswith("replay") for changed in overrides(results, sweep).values() for key in changed):
            with suppress(Unavailable):
                return sweep, sweep_means(results, sweep, metric)
    return None


def _comparable(means: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The rows to draw, and a note of the added strategies whose lone seed would stand among means."""
    means = means[means["strategy"] != JOINT]
    lone = (means["seeds"] == 1) & (means["seeds"].max() > 1) & ~means["strategy"].isin(THESIS_STRATEGIES)
    names = [
        f"{strategy_name(strategy)} ({model_name(model)})"
        for model, strategy in means.loc[lone, ["model", "strategy"]].to_numpy()
    ]
    return means[~lone], f" Left to the tables, with one seed: {'; '.join(names)}." * bool(names)


def _fewer_seeds(results: Results, metric: str) -> str:
    """BERTScore's seeds, if it was scored for fewer than `metric`."""
    some, every = (pick(results.summaries, metric=name)["seed"].unique() for name in ("bertscore_f1", metric))
    return f" BERTScore is of seed{'s' * (len(some) > 1)} {', '.join(map(str, some))} only." * (
        len(some) < len(every)
    )


@exhibit("headline", "How much of the earlier domains is left at the end?", figure=True)
def headline_figure(results: Results) -> Drawing:
    """Retention by strategy; BERTScore's with and without its floor; and retention by replay rate."""
    metric = lead(results)
    means = summarise(results, metric)
    value, words = _retention(means)
    means, remarks = _comparable(means)
    if means[value].isna().all():
        raise Unavailable("retention is undefined: it needs an earlier domain that was learned")
    labels, axis = in_order(means["strategy"]), f"{words.capitalize()} of {metric_name(metric)}"
    replay, semantic = _replay_sweep(results, metric), "bertscore_f1" in results.metrics
    heights = [max(1.4, 0.2 * len(labels) * (1 + len(results.models) / 2) + 0.5)]
    heights += [0.26 * len(replay[1]) + 0.3] if replay else []
    figure, axes = marks.panels(
        len(heights), 1 + semantic, sum(heights) / len(heights) + 0.2, height_ratios=heights
    )
    marks.dots(axes[0, 0], means, value, labels, "z.0%")
    axes[0, 0].set(title="By strategy", xlabel=axis)
    key, data, origin = marks.model_key(in_order(means["model"])), [means], source(results, means)
    if semantic:
        data.append(bert := summarise(results, "bertscore_f1").merge(means[["model", "strategy"]]))
        remarks += _fewer_seeds(results, metric)
        panel, origin = axes[0, 1], source(results, pd.concat(data))
        for row, level in zip(bert.to_dict("records"), marks.levels(bert, labels), strict=True):
            panel.plot([row["adjusted_retention"], row["retention"]], [level] * 2, color="#cccccc", zorder=1)
            marks.point(panel, row, row["retention"], level, hollow=True)
            marks.point(panel, row, row["adjusted_retention"], level, xerr=row["adjusted_retention_sd"])
        marks.rows_axis(panel, labels, lambda _: "")
        panel.xaxis.set_major_formatter("{x:z.0%}")
        panel.set(title="Raw (hollow) and above the floor (filled)", xlabel="Retention of BERTScore-F1")
    if replay:
        sweep, swept = replay
        marks.dots(axes[1, 0], swept, value, list(dict.fromkeys(swept["value"])), "z.0%", by="value")
        axes[1, 0].set(title="By how memory is replayed", xlabel=axis)
        for panel in axes[1, 1:]:
            panel.remove()
        data.append(swept)
        origin += f" Sweep {sweep}: {sweep_source(results, sweep)}"
    ends = [0, 1.05, *(end for panel in figure.axes for end in panel.get_xlim())]
    for panel in figure.axes:
        panel.set_xlim(min(ends), max(ends))
    marks.legend(axes[0, 0], key)
    note = f"{RETENTION}{floor_note(results)} {published.SLIP if results.published else marks.BARS}"
    return Drawing(figure, pd.concat(data), note + remarks, origin)
