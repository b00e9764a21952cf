"""Are the captions any good? Every strategy beside the controls, in plain words and with what to try."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.report import formats
from alcie.report.comparison import FAULTS, faults
from alcie.report.controls import (
    BLIND,
    IMAGE,
    TIE,
    control_meaning,
    control_name,
    controls_in,
    minus_retrieval,
)
from alcie.report.drawing import (
    SERIES,
    SPREAD,
    Drawing,
    Unavailable,
    by_series,
    exhibit,
    lead,
    listed,
    over_seeds,
    percent,
    pick,
    recorded,
    seed_count,
)
from alcie.report.ranking import leader, ranked
from alcie.results.loading import JOINT, RUN, Results, load_results
from alcie.results.theme import in_order, metric_name, model_name, strategy_name

_KEYS = [*RUN, "metric", "test_domain"]
_MANY_FAULTS = 0.1
_NOT_LEARNED = (
    "Try a pretrained captioner (docs/pretrained.md), more images a domain, "
    "or more training.epochs in a new folder."
)
_REMEDIES = {
    "truncated": "are cut off at the length limit: try a higher decoding.max_new_tokens, if they do not loop",
    "repetitive": "loop on a phrase: try decoding.no_repeat_ngram=3",
    "empty": "are empty: check that the model's tokenizer can write your captions' language",
}


def at_the_end(results: Results) -> tuple[pd.DataFrame, list[str]]:
    """Each run's test score on each domain, when `just_learned` and `final`, beside the controls; and those."""
    controls = pick(recorded(results, "controls.csv", "controls"), split="test")
    controls = pick(controls, after_domain=["", results.domains[-1]])
    names = [control for control in controls_in(controls) if control != "wrong_domain"]
    table = results.cells.groupby(_KEYS, sort=False)["score"].agg(just_learned="first", final="last")
    beside = controls.pivot(index=_KEYS, columns="control", values="score").reindex(columns=names)
    return table.join(beside).reset_index(), names


def _doubts(results: Results, metric: str) -> dict[tuple[str, str], str]:
    """For each series whose lead over a retrieval control may be chance, a sentence that says so."""
    ours, theirs = results.gather("items.csv"), results.gather("control_items.csv")
    doubts = {}
    if len(ours) and len(theirs):
        last = pick(ours, split="test").drop_duplicates([*RUN, *IMAGE], keep="last")
        leads = minus_retrieval(last, pick(theirs, split="test"), [metric])
        for row in leads[~(leads["low"] > 0)].sort_values("difference", ascending=False).to_dict("records"):
            why = f"its 95% interval is {row['low']:+z.3f} to {row['high']:+z.3f}"
            why = "no domain has two test products" if pd.isna(row["low"]) else why
            doubts[row["model"], row["strategy"]] = (
                f"Its lead over {control_meaning(row['control'])} may be chance: {why}."
            )
    return doubts


def _judged(results: Results) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """For the leading metric: each run's means over the domains; each series' means and verdict; the controls."""
    (table, controls), metric = at_the_end(results), lead(results)
    values, groups = ["just_learned", "final", *controls], table.groupby([*RUN, "metric"], sort=False)
    runs = groups[values].mean().where(groups[values].count().eq(groups.size(), axis=0)).reset_index()
    every = over_seeds(runs, [*SERIES, "metric"], values)
    scores = every.dropna(subset="constant")
    lost = (scores["final"] - scores["constant"] <= TIE).groupby([scores[key] for key in SERIES])
    means = pick(every, metric=metric).join(lost.agg(scores_lost="sum", scores="size"), on=SERIES)
    domains = over_seeds(pick(table, metric=metric), [*SERIES, "test_domain"], values)
    weak = (
        domains[domains["final"] - domains[BLIND].max(axis=1) <= TIE]
        .groupby(SERIES)["test_domain"]
        .agg(listed)
    )
    means = means.join(weak.rename("weak_domains"), on=SERIES).fillna({"weak_domains": ""})
    means["beaten_by"] = [_beaten_by(row, controls) for row in means.to_dict("records")]
    doubts = _doubts(results, metric)
    means["doubt"] = [
        "" if row.beaten_by else doubts.get((row.model, row.strategy), "") for row in means.itertuples()
    ]
    return pick(runs, metric=metric), means.reset_index(drop=True), controls


def _beaten_by(row: Any, controls: list[str]) -> str:
    """The control that matters most among those that the model does not beat: a blind one, or else the best."""
    ahead = [control for control in controls if row["final"] - row[control] <= TIE]
    if "constant" in ahead or row["scores_lost"] > row["scores"] / 2:
        return "constant"
    return "shuffled" if "shuffled" in ahead else max(ahead, key=row.get, default="")


def _word(row: Any) -> str:
    if row["beaten_by"] in BLIND:
        return "No better than a constant caption" if row["beaten_by"] == "constant" else "Ignores the image"
    if row["beaten_by"]:
        return "Retrieval does as well or better"
    if pd.isna([row[control] for control in BLIND]).any():
        return "A control is missing"
    return "Ahead, perhaps by chance" if row["doubt"] else "Beats every control"


def _advice(row: Any) -> str:
    """Whether learning or remembering fell short decides what to try."""
    control = row["beaten_by"]
    forgot = (
        row["just_learned"] - max(row[control], row["final"]) > TIE and row["final"] - row[control] <= TIE
    )
    if control == "shuffled" or not forgot:
        return (
            f"More memory will not mend that: it fell short when it first learned the domains. {_NOT_LEARNED}"
        )
    memory = "a larger memory.capacity in a new folder"
    remedy = memory if row["strategy"] == "steady_replay" else f"--strategy steady_replay, or {memory}"
    return (
        f"It scored {row['just_learned']:.3f} just after learning each domain, and then forgot. Try {remedy}."
    )


def _about(row: Any, controls: list[str], rank: str) -> Iterator[str]:
    """Sentences on one model's leading strategy."""
    strategy, metric, control = strategy_name(row["strategy"]), metric_name(row["metric"]), row["beaten_by"]
    who = f"{model_name(row['model'])} with {strategy}{rank}"
    score = f"{metric} {row['final']:.3f} on {seed_count(row['seeds'])}"
    if not control:
        best = max((c for c in controls if pd.notna(row[c])), key=row.get, default="")
        beside = f", against {row[best]:.3f} for {control_meaning(best)}" if best else ""
        verb = "ends above" if row["doubt"] else "beats"
        yield f"{who} {verb} every control that was scored: {score}{beside}. {row['doubt']}".rstrip()
    else:
        yield f"{who} does no better than {control_meaning(control)}"
        if control == "constant" and row["scores"] > 1:
            yield f"in {row['scores_lost']:.0f} of {row['scores']:.0f} scores"
        yield f"({score}, against {row[control]:.3f})."
        if control in BLIND:
            yield "Do not publish its captions."
        yield _advice(row)
    if row["weak_domains"] and control not in BLIND:
        yield f"On {row['weak_domains']} it is no better than captions that ignore the image."


def _faulty(results: Results, row: Any) -> Iterator[str]:
    last = pick(
        faults(results), model=row["model"], strategy=row["strategy"], after_domain=results.domains[-1]
    )
    for fault in FAULTS:
        if (share := last[fault].mean()) >= _MANY_FAULTS:
            yield f"{percent(share)} of its last captions {_REMEDIES[fault]}."


def _paragraphs(results: Results, runs: pd.DataFrame, means: pd.DataFrame, controls: list[str]) -> list[str]:
    paragraphs = []
    for model in in_order(means["model"]):
        own, candidates = pick(means, model=model), ranked(pick(runs, model=model), "final")
        if len(candidates):
            row = pick(own, strategy=leader(candidates, "final")).to_dict("records")[0]
            unranked = {*own["strategy"]} - {*candidates["strategy"], JOINT}
            among = " of the strategies with several seeds" if unranked else ""
            rank = f", which ends highest{among}," if len(own) > 1 else ""
            paragraphs.append(" ".join([*_about(row, controls, rank), *_faulty(results, row)]))
    return paragraphs


def _table(means: pd.DataFrame, controls: list[str]) -> pd.DataFrame:
    columns = {"At the end": "final", **{control_name(control): control for control in controls}}
    table = by_series(means, {heading: (value, "z.3f") for heading, value in columns.items()})
    return table.assign(Verdict=[_word(row) for row in means.to_dict("records")])


@exhibit("verdict", "Are the captions better than ones that took no learning?")
def verdict_note(results: Results) -> Drawing:
    """Each model's leading strategy against the controls, and what to try if one of them wins."""
    runs, means, controls = _judged(results)
    return Drawing("\n".join(_paragraphs(results, runs, means, controls)), means)


@exhibit("verdict_table", "Every strategy beside the controls")
def verdict_table(results: Results) -> Drawing:
    """The final score of every model and strategy, beside each control's."""
    _, means, controls = _judged(results)
    note = (
        f"Mean {metric_name(lead(results))} over all domains at the end. A verdict compares means, and is no test. "
        f"A model also counts as no better than a constant caption if that wins in most metrics. {SPREAD}"
    )
    if means["doubt"].any():
        note += " Perhaps by chance: the paired 95% interval against a retrieval control reaches zero."
    return Drawing(_table(means, controls), means, note)


def verdict_text(folder: Path | str) -> str:
    """The verdict on a study's folder or on one run's, for a terminal. Empty if nothing has controls."""
    results = load_results(folder)
    try:
        runs, means, controls = _judged(results)
    except Unavailable:
        return "\n".join(results.skipped)
    table = formats.Grid.of(
        _table(means.assign(**{c: float("nan") for c in means if c.endswith("_sd")}), controls)
    )
    heading = f"Mean test {metric_name(lead(results))} at the end, beside the controls [{results.origin}]"
    blocks = [
        f"{heading}\n{formats.to_text(table)}",
        *results.skipped,
        *_paragraphs(results, runs, means, controls),
    ]
    return "\n\n".join(blocks)
