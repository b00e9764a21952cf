"""Are the captions any good? Every strategy beside the controls, and what to try where one of those wins."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.config.kinds import KINDS
from alcie.config.models import ModelSettings
from alcie.metrics.statistics import FEWEST_PRODUCTS, TIE
from alcie.results.comparing import compare, interval, leader
from alcie.results.controls import BLIND, at_the_end, control_meaning, control_name
from alcie.results.formats import Grid, to_text
from alcie.results.loading import RUN, Results, load_results
from alcie.results.tables import SERIES, Unavailable, lead, listed, named, over_seeds, pick, with_spread
from alcie.results.theme import metric_name, strategy_name

_MANY_FAULTS = 0.1
_SOUND = "Beats every control"
_FAULTS = {
    "truncated": "are cut off at the length limit (decoding.max_new_tokens)",
    "repetitive": "loop on a phrase",
    "empty": "are empty: check that the model's tokenizer can write your captions' language",
}


class Verdict(NamedTuple):
    """What is said of one run, wherever its captions are shown."""

    text: str
    warns: bool


def _beaten_by(row: Any, controls: list[str]) -> str:
    """The control that matters most among those that the model does not beat: a blind one, or else the best."""
    ahead = [control for control in controls if row["final"] - row[control] <= TIE]
    if "constant" in ahead or row["scores_lost"] > row["scores"] / 2:
        return "constant"
    return "shuffled" if "shuffled" in ahead else max(ahead, key=row.get, default="")


def _leads(results: Results, controls: list[str], metric: str) -> pd.DataFrame:
    found = []
    for control in controls:
        with suppress(Unavailable):
            found += compare(results, control, metric).to_dict("records")
    return pd.DataFrame(found, columns=[*SERIES, "baseline", "low", "high"])


def _doubt(row: Any, controls: list[str], leads: pd.DataFrame) -> str:
    """A lead may be chance until its interval over every control lies above zero."""
    own = pick(leads, model=row["model"], strategy=row["strategy"]).set_index("baseline")
    scored = sorted((control for control in controls if pd.notna(row[control])), key=row.get, reverse=True)
    unsure = [control for control in scored if not own["low"].get(control, 0) > 0]
    if row["beaten_by"] or not unsure:
        return ""
    bounds = interval(own).get(unsure[0], "–")
    why = "there is too little evidence for an interval" if bounds == "–" else f"its 95% interval is {bounds}"
    # The sentence before it has named the best control.
    which = "That lead" if unsure[0] == scored[0] else f"Its lead over {control_meaning(unsure[0])}"
    return f"{which} may be chance: {why}."


def _word(row: Any) -> str:
    if row["beaten_by"] in BLIND:
        return "No better than a constant caption" if row["beaten_by"] == "constant" else "Ignores the image"
    if row["beaten_by"]:
        return "Retrieval does as well or better"
    if pd.isna([row[control] for control in BLIND]).any():
        return "A control is missing"
    return "Ahead, perhaps by chance" if row["doubt"] else _SOUND


def judge(results: Results) -> tuple[pd.DataFrame, list[str]]:
    """Each series' means over the domains in the leading metric, with its `verdict`; and the controls among them."""
    (table, controls), metric = at_the_end(results), lead(results)
    values, groups = ["just_learned", "final", *controls], table.groupby([*RUN, "metric"], sort=False)
    runs = groups[values].mean().where(groups[values].count().eq(groups.size(), axis=0)).reset_index()
    every = over_seeds(runs, [*SERIES, "metric"], values)
    scores = every.dropna(subset="constant")
    lost = scores.assign(lost=scores["final"] - scores["constant"] <= TIE).groupby(SERIES)["lost"]
    means = pick(every, metric=metric).join(lost.agg(scores_lost="sum", scores="size"), on=SERIES)

    domains = over_seeds(pick(table, metric=metric), [*SERIES, "test_domain"], values)
    weak = domains[domains["final"] - domains[BLIND].max(axis=1) <= TIE].groupby(SERIES)["test_domain"]
    means = means.join(weak.agg(listed).rename("weak_domains"), on=SERIES).fillna({"weak_domains": ""})

    means["beaten_by"] = [_beaten_by(row, controls) for row in means.to_dict("records")]
    leads = _leads(results, controls if (means["beaten_by"] == "").any() else [], metric)
    means["doubt"] = [_doubt(row, controls, leads) for row in means.to_dict("records")]
    means["verdict"] = [_word(row) for row in means.to_dict("records")]
    return means.reset_index(drop=True), controls


def _advice(results: Results, row: Any) -> str:
    """Whether learning or remembering fell short decides what to try. Nothing that the run has is offered."""
    model, control = row["model"], row["beaten_by"]
    forgot = row["just_learned"] - max(row[control], row["final"]) > TIE >= row["final"] - row[control]
    run = next(run for run in results.runs if all(run.key[key] == row[key] for key in SERIES))
    fitted = KINDS.get(run.manifest["parameters"]["model"].get("kind") or model, ModelSettings).fitted
    if pd.isna(row["just_learned"]):  # Its earlier phases were not scored.
        return ""
    if control == "shuffled" or not forgot:
        larger = "a pretrained captioner, " if results.model_name(model).startswith("Compact") else ""
        remedy = "more images a domain" if fitted else f"{larger}more images a domain or more training.epochs"
        return f"It fell short when it first learned the domains. In a new folder, try {remedy}."
    memory, replay = (run.manifest["parameters"].get(key) or {} for key in ("memory", "replay"))
    remedies = []
    if not fitted and replay.get("every") != 1 and (model, "steady_replay") not in results.series:
        remedies.append("the strategy steady_replay")
    if memory.get("capacity"):
        remedies.append("a larger memory.capacity in a new folder")
    advice = f" Try {' or '.join(remedies)}." if remedies else ""
    return f"It scored {row['just_learned']:.3f} just after learning each domain, and then forgot.{advice}"


def _sentences(results: Results, row: Any, controls: list[str]) -> Iterator[str]:
    who = f"{results.model_name(row['model'])} with {strategy_name(row['strategy'])}"
    if sum(model == row["model"] for model, _ in results.series) > 1:
        who += ", its leading strategy,"
    scored = [control for control in controls if pd.notna(row[control])]
    if not (control := row["beaten_by"] or max(scored, key=row.get, default="")):
        yield f"{who} has no control to be set beside."
        return
    seeds = f"{row['seeds']} seeds" if row["seeds"] > 1 else "1 seed"
    score = f"{metric_name(row['metric'])} {row['final']:.3f} on {seeds}, against {row[control]:.3f}"
    if not row["beaten_by"]:
        verb = "ends above" if row["doubt"] else "beats"
        yield f"{who} {verb} every control that was scored: {score} for {control_meaning(control)}."
    elif control == "constant" and row["scores"] > 1:
        lost = f"in {row['scores_lost']:.0f} of {row['scores']:.0f} scores"
        yield f"{who} does no better than {control_meaning(control)} {lost} ({score})."
    else:
        yield f"{who} does no better than {control_meaning(control)} ({score})."
    yield row["doubt"]
    if row["beaten_by"] in BLIND:
        yield "Do not publish its captions."
    elif row["weak_domains"]:
        yield f"On {row['weak_domains']} it is no better than captions that ignore the image."
    if row["beaten_by"]:
        yield _advice(results, row)
        tested = pick(results.gather("items.csv").reindex(columns=["split", "product"]), split="test")
        if 0 < tested["product"].nunique() < FEWEST_PRODUCTS:
            yield "With so few test products, all this may be chance."
    phases = results.gather("phases.csv").reindex(columns=[*RUN, "after_domain", *_FAULTS])
    last = results.final(pick(phases, model=row["model"], strategy=row["strategy"]))
    for fault, words in _FAULTS.items():
        if (share := last[fault].mean()) >= _MANY_FAULTS:
            yield f"{share:.0%} of its last captions {words}."


def verdicts(results: Results, means: pd.DataFrame, controls: list[str]) -> list[str]:
    """From `judge`, a paragraph for each model, on the strategy that ends highest."""
    paragraphs = []
    for model in means["model"].unique():
        best = leader(pick(results.summaries, model=model, metric=lead(results)), "ACC")
        for row in pick(means, model=model, strategy=best).to_dict("records"):
            paragraphs.append(" ".join(filter(None, _sentences(results, row, controls))))
    return paragraphs


def verdict_table(results: Results, means: pd.DataFrame, controls: list[str]) -> pd.DataFrame:
    """From `judge`, the table that readers see."""
    columns = {"At the end": "final", **{control_name(control): control for control in controls}}
    labels = named(results, means[[*SERIES, "seeds"]]).rename(columns=str.capitalize)
    means = means.assign(**{f"{control}_sd": float("nan") for control in controls})  # They hardly vary.
    scores = {heading: with_spread(means, value) for heading, value in columns.items()}
    return labels.assign(**scores, Verdict=means["verdict"])


def run_verdict(folder: Path) -> Verdict:
    """The paragraph with which `alcie run` or `learn` ended. It warns unless the run beats every control."""
    try:
        means, controls = judge(results := load_results(folder))
    except (AlcieError, Unavailable) as error:
        return Verdict(f"No verdict: {error}", True)
    sound = (means["verdict"] == _SOUND).all() and not means["weak_domains"].any()
    return Verdict(" ".join(verdicts(results, means, controls)), not sound)


def verdict_text(folder: Path | str) -> str:
    """The verdict on a study's folder or on one run's, for a terminal. Empty if nothing has controls."""
    results = load_results(folder)
    try:
        means, controls = judge(results)
    except Unavailable:
        return "\n".join(results.skipped)
    plain = means.assign(final_sd=float("nan"))
    heading = f"Mean test {metric_name(lead(results))} at the end, beside the controls [{results.origin}]"
    table = f"{heading}\n{to_text(Grid.of(verdict_table(results, plain, controls)))}"
    return "\n\n".join([table, *results.skipped, *verdicts(results, means, controls)])
