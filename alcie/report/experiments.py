"""What one strategy's notebook shows: score matrices, forgetting curves, controls and the buffer."""

from dataclasses import replace
from functools import partial

import pandas as pd

from alcie.config.memory import THESIS_STRATEGIES
from alcie.report import marks
from alcie.report.controls import control_name, controls_in, reads_images
from alcie.report.drawing import (
    SERIES,
    SPREAD,
    Drawing,
    Gallery,
    Unavailable,
    by_series,
    domain_name,
    lead,
    mean_cell,
    need,
    over_seeds,
    percent,
    pick,
    recorded,
    save,
)
from alcie.report.exhibits import Exhibit, clear
from alcie.report.formats import Cell
from alcie.results.loading import CELL, JOINT, RUN, Results
from alcie.results.theme import in_order, metric_name, model_name, strategy_name

DELETION = {"random": "DEL+", "random_unbounded": "DEL-"}
_THESIS_METRICS = ["bleu4", "bertscore_f1", "rouge_l", "meteor"]
# Table numbers for those four metrics. The random tables pair DEL+ with DEL-; the others pair the models.
_NUMBERS = {
    "none": ["5_2", "5_3", "a_1", "a_2"],
    "random_ofa": ["5_4", "5_6", "a_3", "a_5"],
    "random_blip2": ["5_5", "5_7", "a_4", "a_6"],
    "uncertainty": ["5_8", "5_9", "a_7", "a_8"],
    "diversity": ["5_10", "5_11", "a_9", "a_10"],
    "hybrid": ["5_12", "5_13", "a_11", "a_12"],
}


def slug(label: str) -> str:
    """A label as part of a file name. Labels that differ, even in case alone, stay different."""
    return "".join(c if c in "abcdefghijklmnopqrstuvwxyz0123456789_" else f"_{ord(c):x}_" for c in label)


def _bold_note(by_seed: pd.DataFrame) -> str:
    seeds = ", ".join(map(str, by_seed.dropna().index.unique("seed")))
    if by_seed.notna().all(axis=None):
        return "Bold is the highest of those side by side."
    if not seeds:
        return "Nothing is bold, since the columns share no seed."
    return (
        f"Bold is the highest on the seeds that the columns share ({seeds}). "
        "Each mean is of all its own seeds, so the bold one may be the lower."
    )


def _matrix(results: Results, metric: str, paired: str, **wanted: str | list[str]) -> Drawing:
    cells = need(results.cells, **wanted, metric=metric)
    keys = [*SERIES, "metric", *CELL]
    means = over_seeds(cells, keys, ["score", "retention"])
    by_seed = cells.pivot(index=[*CELL, "seed"], columns=paired, values="score")
    shared = by_seed.dropna().groupby(CELL).mean().round(3)
    best = {
        place: row.idxmax() for place, row in shared.iterrows() if (row < row.max()).sum() == len(row) - 1 > 0
    }
    found = {(row[paired], row["after_domain"], row["test_domain"]): row for row in means.to_dict("records")}
    pair = in_order(means[paired])

    def cell(member: str, after: str, test: str) -> Cell:
        if (row := found.get((member, after, test))) is None:
            return Cell()
        kept = percent(row["retention"]) if after != test and pd.notna(row["retention"]) else ""
        return replace(mean_cell(row, "score"), subscript=kept, bold=best.get((after, test)) == member)

    table = {("", "Test domain"): [Cell(domain_name(domain)) for domain in results.domains]}
    for after in (domain for domain in results.domains if domain in set(means["after_domain"])):
        for member in pair:
            heading = (f"+ {domain_name(after)}", DELETION.get(member, model_name(member)))
            table[heading] = [cell(member, after, test) for test in results.domains]
    notes = [
        "A column is the state after learning one more domain. Subscripts are retention: the score over "
        "the score just after learning."
    ]
    if len(pair) > 1:
        notes.append(_bold_note(by_seed))
    if not results.published:
        notes.append(SPREAD)
    return Drawing(pd.DataFrame(table), means, " ".join(notes))


def score_tables(results: Results, strategy: str) -> Gallery:
    """A strategy's score matrices: the thesis's tables, and those of the leading metrics that it lacks."""
    groups: dict[str, tuple[str, str, dict[str, str | list[str]]]]
    if strategy in DELETION:
        groups = {
            f"random_{slug(model)}": (
                f"{model_name(model)} with random sampling",
                "strategy",
                {"strategy": list(DELETION), "model": model},
            )
            for model in in_order(["ofa", "blip2", *results.models])
        }
    else:
        groups = {slug(strategy): (strategy_name(strategy), "model", {"strategy": strategy})}
    gallery, tables = Gallery(), []
    for group, (title, paired, wanted) in groups.items():
        clear(results.out, f"scores_{group}__")
        numbered = zip(_THESIS_METRICS, _NUMBERS.get(group, []), strict=False)
        names = {metric: f"table_{number}" for metric, number in numbered}
        if len(pick(results.summaries, **wanted)):
            names = {metric: f"scores_{group}__{metric}" for metric in results.leading} | names
        tables += [(metric, name, title, paired, wanted) for metric, name in names.items()]
    for metric in in_order(table[0] for table in tables):
        for _, name, title, paired, wanted in (table for table in tables if table[0] == metric):
            draw = partial(_matrix, results, metric, paired, **wanted)
            gallery.append(save(results, name, f"{metric_name(metric)}: {title}", draw))
    return gallery


def forgetting_curves(results: Results, strategy: str) -> Exhibit:
    """Each domain's score through the later phases."""

    def draw() -> Drawing:
        cells = need(results.cells, strategy=strategy, metric=lead(results))
        means = over_seeds(cells, [*SERIES, "metric", *CELL, "phase"], ["score", "floor"])
        models, colours = in_order(means["model"]), marks.domain_colours(len(results.domains))
        figure, axes = marks.panels(1, len(models), sharey=True)
        for panel, model in zip(axes[0], models, strict=True):
            for domain, colour in zip(results.domains, colours, strict=True):
                marks.line(panel, pick(means, model=model, test_domain=domain), "phase", "score", colour)
            if pd.notna(floor := pick(means, model=model)["floor"].mean()):
                panel.axhline(floor, color="#555555", linestyle=":")
            panel.set_title(model_name(model))
            marks.phase_axis(panel, results.domains)
        axes[0, 0].set_ylabel(metric_name(lead(results)))
        floors = {"Mean floor": {"color": "#555555", "ls": ":"}} if means["floor"].notna().any() else {}
        marks.legend(axes[0, 0], marks.domain_key(results.domains) | floors)
        return Drawing(
            figure,
            means,
            "Each line starts when its domain is learned." + f" {marks.BARS}" * (not results.published),
        )

    return save(
        results, f"curves_{slug(strategy)}", f"Forgetting curves: {strategy_name(strategy)}", draw, True
    )


def control_table(results: Results, strategy: str) -> Exhibit:
    """Each domain, just learned and at the end, beside captions that took no learning."""

    def draw() -> Drawing:
        metric, keys = lead(results), [*RUN, "metric", "test_domain"]
        controls = recorded(results, "controls.csv", "controls")
        controls = need(controls, strategy=strategy, metric=metric, split="test")
        learned_in = results.domains[-1] if strategy == JOINT else controls["test_domain"]
        controls = controls[(controls["after_domain"] == "") | (controls["after_domain"] == learned_in)]
        cells = pick(results.cells, strategy=strategy, metric=metric).set_index(keys)
        table = cells.groupby(keys, sort=False)["score"].agg(just_learned="first", final="last")
        found = {control: control_name(control) for control in controls_in(controls)}
        table = table.join(
            controls.pivot(index=keys, columns="control", values="score").reindex(columns=list(found))
        )
        means = over_seeds(table.reset_index(), [*SERIES, "metric", "test_domain"], table.columns)
        names = {"just_learned": "Just learned", "final": "At the end", **found}
        shown = by_series(means, {name: (key, "z.3f") for key, name in names.items()}, Domain="test_domain")
        shown["Learned to caption"] = reads_images(means, "just_learned").map({True: "yes", False: "no"})
        note = (
            f"{metric_name(metric)}. Learned to caption: just after learning the domain, the model beats "
            f"the constant caption and its own captions shuffled among the images. {SPREAD}"
        )
        return Drawing(shown.drop(columns="Strategy"), means, note)

    return save(
        results, f"controls_{slug(strategy)}", f"Against the controls: {strategy_name(strategy)}", draw
    )


def buffer_counts(results: Results) -> pd.DataFrame:
    """How many samples of each domain every run's buffer held after each phase, zeros included."""
    keys = [*RUN, "after_domain"]
    phases = recorded(results, "phases.csv", "the buffer's contents")[keys]
    grid = phases.merge(pd.DataFrame({"domain": results.domains}), how="cross")
    stored = results.gather("buffer.csv").reindex(columns=[*keys, "domain"]).value_counts().to_dict()
    return grid.assign(stored=[stored.get(key, 0) for key in grid.itertuples(index=False, name=None)])


def memory_table(results: Results, strategy: str) -> Exhibit:
    """Steps, replays and the buffer's make-up, phase by phase."""

    def draw() -> Drawing:
        keys = [*RUN, "after_domain"]
        counts = need(buffer_counts(results), strategy=strategy)
        work = {"steps": "Steps", "samples": "New samples", "replayed": "Replayed", "buffer_size": "Stored"}
        table = pick(results.gather("phases.csv"), strategy=strategy).set_index(keys)[list(work)]
        if table["buffer_size"].any() and not counts["stored"].any():
            raise Unavailable("this folder has no buffer.csv")
        for domain in results.domains if counts["stored"].any() else []:
            table[f"stored_{domain}"] = pick(counts, domain=domain).set_index(keys)["stored"]
            work[f"stored_{domain}"] = f"of {domain}"
        means = over_seeds(table.reset_index(), [*SERIES, "after_domain"], work)
        shown = by_series(means, {name: (key, ",.0f") for key, name in work.items()}, After="after_domain")
        return Drawing(shown.drop(columns="Strategy"), means, f"Counts in each phase. {SPREAD}")

    return save(results, f"memory_{slug(strategy)}", f"Training and memory: {strategy_name(strategy)}", draw)


def other_strategies(results: Results) -> Gallery:
    """The score matrices of strategies that the thesis does not have."""
    others = [strategy for strategy in results.strategies if strategy not in THESIS_STRATEGIES]
    return Gallery(table for strategy in others for table in score_tables(results, strategy))


def other_controls(results: Results) -> Gallery:
    """The forgetting curves and the controls of strategies that the thesis does not have."""
    others = [strategy for strategy in results.strategies if strategy not in THESIS_STRATEGIES]
    curves = [forgetting_curves(results, strategy) for strategy in others if strategy != JOINT]
    return Gallery([*curves, *(control_table(results, strategy) for strategy in others)])
