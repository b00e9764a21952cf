"""What a captioner starts from, how it stands against retrieval, and how much general ability it keeps."""

import pandas as pd

from alcie.report import marks
from alcie.report.controls import minus_retrieval
from alcie.report.drawing import (
    SERIES,
    SPREAD,
    Drawing,
    Unavailable,
    by_series,
    data_source,
    exhibit,
    need,
    over_seeds,
    pick,
    recorded,
)
from alcie.results.folders import UNTRAINED
from alcie.results.loading import RUN, Results
from alcie.results.theme import in_order, metric_name, model_name, strategy_colour, strategy_name

_RETRIEVAL = {"nearest_neighbour": "Nearest neighbour", "consensus": "Consensus"}


def _pretrained(results: Results) -> dict[str, dict]:
    """The settings of each model of the kind `hf`."""
    models = {run.key["model"]: run.manifest.get("parameters", {}).get("model", {}) for run in results.runs}
    if found := {label: own for label, own in models.items() if (own.get("kind") or label) == "hf"}:
        return found
    raise Unavailable(
        "the study has no pretrained captioner (a model of the kind hf, as in the profile pretrained)"
    )


def _mean(table: pd.DataFrame, name: str) -> pd.Series:
    return table.groupby([*RUN, "metric"])["score"].mean().rename(name)


@exhibit("pretrained_scores", "A pretrained captioner: untrained, taught, and beside retrieval")
def pretrained_table(results: Results) -> Drawing:
    """Each score's mean over the domains."""
    wanted = {"model": list(_pretrained(results)), "metric": results.leading}
    cells = need(results.cells, **wanted)
    controls = pick(recorded(results, "controls.csv", "controls"), split="test", **wanted)
    columns = [
        _mean(pick(results.scores, split="test", after_domain=UNTRAINED, **wanted), "Untrained"),
        _mean(cells[cells["phase"] == cells["position"]], "Just learned"),
        _mean(cells[cells["phase"] == len(results.domains) - 1], "At the end"),
        *(_mean(pick(controls, control=control), name) for control, name in _RETRIEVAL.items()),
    ]
    table = pd.concat([column for column in columns if len(column)], axis=1)
    means = over_seeds(table.reset_index(), [*SERIES, "metric"], table.columns)
    shown = by_series(means, {name: (name, "z.3f") for name in table})
    shown.insert(2, "Metric", means["metric"].map(metric_name))
    untrained = (
        "" if "Untrained" in table else "The untrained model is captioned with evaluation.untrained: true."
    )
    return Drawing(shown, means, f"Means over the domains. {SPREAD} {untrained}")


@exhibit("pretrained_retrieval", "A pretrained captioner, just after learning, minus retrieval")
def retrieval_table(results: Results) -> Drawing:
    """Paired differences, image by image."""
    wanted = {"model": list(_pretrained(results)), "split": "test"}
    items = pick(recorded(results, "items.csv", "the score of each image"), **wanted)
    theirs = pick(recorded(results, "control_items.csv", "retrieval's score of each image"), **wanted)
    ours = items.query("after_domain == test_domain and strategy != 'joint'")
    data = minus_retrieval(ours, theirs, results.leading)
    if data.empty:
        raise Unavailable("no run has learned the domains one by one")
    shown = {
        "Model": data["model"].map(model_name),
        "Strategy": data["strategy"].map(strategy_name),
        "Against": data["control"].map(_RETRIEVAL),
        "Metric": data["metric"].map(metric_name),
        "Difference": data["difference"].map("{:+.3f}".format),
        "95% interval": [
            "–" if pd.isna(low) else f"{low:+.3f} to {high:+.3f}"
            for low, high in zip(data["low"], data["high"], strict=True)
        ],
    }
    note = (
        "Each domain weighs the same, and a product's images count as one observation. The intervals are not "
        "corrected for their number. With one seed they cover the choice of products alone."
    )
    return Drawing(pd.DataFrame(shown), data, note)


@exhibit("pretrained_general", "The general ability that each strategy leaves", figure=True)
def general_figure(results: Results) -> Drawing:
    """The loss on the model's own earlier descriptions, phase by phase."""
    settings = _pretrained(results)
    losses = results.gather("general.csv")
    if losses.empty:
        raise Unavailable("general ability was not measured; give the model `general: {}`")
    phases = [UNTRAINED, *results.domains]
    means = over_seeds(losses, [*SERIES, "after_domain"], ["loss"])
    means["phase"] = means["after_domain"].map(phases.index)
    models = in_order(means["model"])
    figure, [axes] = marks.panels(1, len(models), 3.2)
    for model, panel in zip(models, axes, strict=True):
        for strategy, own in pick(means, model=model).groupby("strategy", sort=False):
            marks.line(panel, own, "phase", "loss", strategy_colour(strategy))
        marks.phase_axis(panel, ["nothing", *results.domains])
        panel.set(title=model_name(model), ylabel="Loss, in nats a token")
        panel.set_ylim(0, 1.1 * panel.get_ylim()[1])
    marks.legend(axes[0], marks.strategy_key(in_order(means["strategy"])))
    sources = [
        f"{model_name(model)}: up to {general['count']} "
        + ("images from outside the catalogue" if general["images"] else "drawn scenes (synthetic)")
        for model in models
        if (general := settings[model]["general"])
    ]
    note = (
        "The untrained model described these images under another instruction. The higher its loss on those "
        f"words later, the further it has moved from them; this does not say that they were right. {marks.BARS}"
    )
    return Drawing(figure, means, note, f"Measured. {'; '.join(sources)}. {data_source(results)}")
