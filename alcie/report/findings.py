"""What a study found, in computed sentences and in one figure."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from alcie.config.memory import THESIS_STRATEGIES
from alcie.report import marks
from alcie.report.ablations import overrides, sweep_means, sweep_source
from alcie.report.comparison import RETENTION, floor_note, summarise
from alcie.report.drawing import (
    SERIES,
    Drawing,
    Unavailable,
    data_source,
    exhibit,
    lead,
    percent,
    pick,
    seed_count,
    seed_range,
    source,
)
from alcie.report.ranking import ENOUGH_SEEDS, Gap, leader, least_gap, ranked
from alcie.results.loading import JOINT, Results
from alcie.results.theme import in_order, metric_name, model_name, strategy_name, value_name


def _retention(means: pd.DataFrame) -> tuple[str, str]:
    """The column to lead with, and its name: adjusted where the study has a floor."""
    if means["adjusted_retention"].notna().any():
        return "adjusted_retention", "floor-adjusted retention"
    return "retention", "retention"


def _certainty(gap: Gap | None, published: bool) -> str:
    """Whether a lead is established, as the rest of a sentence."""
    if gap is None:
        return "there is no other strategy to rank it against"
    rival = strategy_name(gap.rival)
    if published:
        return f"the lead over {rival} cannot be tested, since the thesis prints no spread"
    if pd.isna(gap.low):
        shared = f"they share {seed_count(gap.seeds)} and a test needs {ENOUGH_SEEDS}"
        return f"the lead over {rival} is not established, since {shared}"
    interval = (
        f"95% interval {100 * gap.low:+.1f} to {100 * gap.high:+.1f} points, on {gap.seeds} shared seeds"
    )
    if gap.low > 0:
        return f"the lead is established on these test images, even over {rival} ({interval})"
    return f"the lead over {rival} is not established ({interval})"


def _answer(results: Results) -> str:
    """Three sentences on the headline chart's measure: who leads, on how many seeds, and how surely."""
    metric = lead(results)
    means = summarise(results, metric)
    (value, _), name = _retention(means), metric_name(metric)
    leads, seeds, certain, unranked = [], [], [], 0
    for model in results.models:
        own = pick(means, model=model).dropna(subset=value)
        if own.empty:
            continue
        runs = ranked(
            pick(results.summaries, model=model, metric=metric, strategy=list(own["strategy"])), value
        )
        first = leader(runs, value)
        row, rivals = pick(own, strategy=first).iloc[0], pick(own, strategy=list(runs["strategy"]))
        unranked += len(own) - len(rivals)
        whose = f"for {model_name(model)}, " if len(results.models) > 1 else ""
        shared = " on the seeds that they share" if row[value] < rivals[value].max() else ""
        verb = f"forgets least{shared}, and keeps" if len(rivals) > 1 else "keeps"
        leads.append(f"{whose}{strategy_name(first)} {verb} {percent(row[value])}")
        seeds.append(seed_count(row["seeds"]) + (f" for {model_name(model)}" if whose else ""))
        certain.append(whose + _certainty(least_gap(runs, value, first), results.published))
    if not leads:
        return f"How much is forgotten cannot be said: it needs an earlier domain whose {name} rose above the floor."
    gained = f"the {name} that the earlier domains had " + (
        "gained above the floor" if "adjusted" in value else "reached"
    )
    left = f"; {unranked} with a lone seed {'is' if unranked == 1 else 'are'} not ranked" if unranked else ""
    sentences = [
        f"{leads[0]} of {gained}" + "".join(f"; {more}" for more in leads[1:]),
        f"That rests on {' and '.join(seeds)}{left}",
        "; ".join(certain),
    ]
    return " ".join(f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences)


@exhibit("findings", "Which strategy forgets least?")
def findings_note(results: Results) -> Drawing:
    """The answer in three sentences, all computed."""
    return Drawing(_answer(results), pick(results.summaries, metric=lead(results)))


def _further(results: Results) -> Iterator[str]:
    metric = lead(results)
    value, words = _retention(summarise(results, metric))
    if "bertscore_f1" in results.metrics:
        rows = pick(summarise(results, "bertscore_f1"), strategy="none").dropna(subset="adjusted_retention")
        for row in rows.to_dict("records"):
            yield (
                f"{model_name(row['model'])} without memory keeps {percent(row['retention'])} of its raw BERTScore-F1, "
                f"but {percent(row['adjusted_retention'])} of what it had above the floor ({seed_count(row['seeds'])})."
            )
    for sweep in results.sweeps:
        with suppress(Unavailable):
            rows = sweep_means(results, sweep, metric).dropna(subset=value)
            for (model, strategy), own in rows.groupby(SERIES, sort=False):
                shares = "; ".join(
                    f"{value_name(v)}: {percent(share)}" for v, share in own[["value", value]].to_numpy()
                )
                yield (
                    f"By {sweep.replace('_', ' ')}, the {words} of {model_name(model)} with {strategy_name(strategy)}, "
                    f"on {seed_range(own['seeds'])}. {shares}."
                )
    if any(results.sweeps.values()):
        yield (
            f"The sweeps are of {metric_name(metric)}. Each has seeds of its own, so its figures can differ from "
            "the main study's at the same setting."
        )


@exhibit("findings_further", "What else was found")
def further_findings(results: Results) -> Drawing:
    """The floor's share of BERTScore, and the sweeps, each with its seeds."""
    if not (sentences := list(_further(results))):
        raise Unavailable("the study has no sweep, and no BERTScore without memory")
    return Drawing("\n".join(sentences), source=data_source(results))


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
    replay, bert = _replay_sweep(results, metric), means[:0]
    if metric != "bertscore_f1" and "bertscore_f1" in results.metrics:
        bert = summarise(results, "bertscore_f1").merge(means[SERIES])
    semantic = len(bert) > 0
    heights = [max(1.4, 0.2 * len(labels) * (1 + len(results.models) / 2) + 0.5)]
    heights += [0.26 * len(replay[1]) + 0.3] if replay else []
    figure, axes = marks.panels(
        len(heights), 1 + semantic, sum(heights) / len(heights) + 0.2, height_ratios=heights
    )
    marks.dots(axes[0, 0], means, value, labels, "z.0%")
    axes[0, 0].set(title=f"By strategy, on {seed_range(means['seeds'])}", xlabel=axis)
    key, data, origin = marks.model_key(in_order(means["model"])), [means], source(results, means)
    if semantic:
        data.append(bert)
        panel, origin = axes[0, 1], source(results, pd.concat(data))
        for row, level in zip(bert.to_dict("records"), marks.levels(bert, labels), strict=True):
            panel.plot([row["adjusted_retention"], row["retention"]], [level] * 2, color="#cccccc", zorder=1)
            marks.point(panel, row, row["retention"], level, hollow=True)
            marks.point(panel, row, row["adjusted_retention"], level, xerr=row["adjusted_retention_sd"])
        marks.rows_axis(panel, labels, lambda _: "")
        panel.xaxis.set_major_formatter("{x:z.0%}")
        panel.set(
            title=f"Raw (hollow) and above the floor, on {seed_range(bert['seeds'])}",
            xlabel="Retention of BERTScore-F1",
        )
    if replay:
        sweep, swept = replay
        marks.dots(axes[1, 0], swept, value, list(dict.fromkeys(swept["value"])), "z.0%", by="value")
        axes[1, 0].set(title=f"By how memory is replayed, on {seed_range(swept['seeds'])}", xlabel=axis)
        for panel in axes[1, 1:]:
            panel.remove()
        data.append(swept)
        origin += f" The sweep of {sweep.replace('_', ' ')}: {sweep_source(results, sweep)}"
    ends = [0, 1.05, *(end for panel in figure.axes for end in panel.get_xlim())]
    for panel in figure.axes:
        panel.set_xlim(min(ends), max(ends))
    marks.legend(axes[0, 0], key)
    note = f"{RETENTION}{floor_note(results)} {'' if results.published else marks.BARS}"
    return Drawing(figure, pd.concat(data), note + remarks, origin)
