"""Tables 5.14-5.16: real captions of a few images, chosen without looking at any caption or score."""

from collections import Counter
from typing import Any

import pandas as pd

from alcie.report.dataset import samples, small_png, thumbnail
from alcie.report.drawing import Drawing, Gallery, Unavailable, domain_name, exhibit, need, pick, save
from alcie.report.experiments import DELETION, slug
from alcie.report.formats import Cell
from alcie.results.loading import JOINT, Results
from alcie.results.theme import in_order, model_name, strategy_name

# The thesis's four transitions, as positions in the order: the image's domain, and the last one learned.
_TRANSITIONS = [(1, 3), (2, 5), (1, 4), (0, 3)]


def _captions(results: Results, model: str, strategies: list[str], ids: list[str]) -> pd.DataFrame:
    """The images' captions, from the lowest of the seeds that most of the strategies have."""
    need(results.summaries, strategy=strategies, model=model)
    runs = [run for run in results.runs if run.key["model"] == model and run.key["strategy"] in strategies]
    runs = [run for run in runs if (run.folder / "captions.csv").exists()]
    if not runs:
        raise Unavailable("this folder holds no captions (captions.csv)")
    seed = Counter(run.key["seed"] for run in runs).most_common(1)[0][0]
    tables = [r.table("captions.csv").assign(**r.key) for r in runs if r.key["seed"] == seed]
    return pick(pd.concat(tables), split="test", id=ids)


def _samples_of(kept: pd.DataFrame, domain: str) -> list[Any]:
    if not (found := pick(kept, domain=domain).to_dict("records")):
        raise Unavailable(f"data/samples.csv has no image of {domain}")
    return list(found)


def _png(results: Results, sample: Any) -> bytes:
    return small_png(thumbnail(results, sample["file"]))


def _interference(results: Results, name: str, model: str) -> Drawing:
    kept, domains = samples(results), results.domains
    captions = _captions(results, model, list(DELETION), list(kept["id"]))
    last = len(domains) - 1
    if last == 0:
        raise Unavailable("the study has one domain")
    transitions = dict.fromkeys((min(i, last - 1), min(t, last)) for i, t in _TRANSITIONS)
    rows, data, images, turns = [], [], {}, Counter[int]()
    for number, (i, t) in enumerate(transitions, 1):
        choices = _samples_of(kept, domains[i])
        sample = choices[turns[i] % len(choices)]
        turns[i] += 1
        images[f"{name}-{number}.png"] = _png(results, sample)
        data.append(made := pick(captions, id=sample["id"], after_domain=domains[t]))
        rows.append(
            {
                "Image": Cell(image=f"{name}-{number}.png"),
                "Domain": f"{domain_name(domains[i])} → {domain_name(domains[t])}",
                **{DELETION[row["strategy"]]: row["caption"] for row in made.to_dict("records")},
                "Ground truth": Cell(sample["caption"], lines=True),
            }
        )
    note = (
        "In X → Y, X is the image's domain and Y the last one learned. The transitions are the thesis's, by "
        "position; each takes the next sample test image of X, whatever its captions are."
    )
    return Drawing(pd.DataFrame(rows), pd.concat(data), note, images=images)


def interference_tables(results: Results) -> Gallery:
    """Tables 5.14 and 5.15, and their like for the study's other models."""

    def table(name: str, model: str) -> Any:
        title = f"Cross-domain interference: {model_name(model)}"
        return save(results, name, title, lambda: _interference(results, name, model))

    names = {model: f"interference_{slug(model)}" for model in results.models}
    names |= {"ofa": "table_5_14", "blip2": "table_5_15"}
    return Gallery(table(names[model], model) for model in in_order(names))


@exhibit("table_5_16", "One image's caption through every phase")
def evolution_table(results: Results) -> Drawing:
    """Table 5.16, for BLIP-2 where the study has it."""
    sample = _samples_of(samples(results), results.domains[0])[0]
    model = "blip2" if "blip2" in results.models else need(results.summaries)["model"].iloc[0]
    strategies = [strategy for strategy in results.strategies if strategy != JOINT] or [JOINT]
    captions = _captions(results, model, strategies, [sample["id"]])
    captions = pick(captions, after_domain=results.domains)
    table = captions.pivot(index="strategy", columns="after_domain", values="caption")
    table = table.reindex(index=in_order(table.index), columns=results.domains)
    table.columns = [f"+ {domain_name(domain)}" for domain in results.domains]
    table.insert(0, "Strategy", table.index.map(strategy_name))
    truth = {"Strategy": "Ground truth", table.columns[1]: Cell(sample["caption"], lines=True)}
    table = pd.concat([pd.DataFrame([truth]), table]).fillna("")
    table.insert(0, "Image", [Cell(image="table_5_16-1.png"), *[Cell()] * (len(table) - 1)])
    note = f"{model_name(model)}, on the first sample test image of the first domain."
    return Drawing(table, captions, note, images={"table_5_16-1.png": _png(results, sample)})
