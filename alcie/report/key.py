"""What the study is, and what its names mean, for a reader who has not seen the thesis."""

from typing import Any

import pandas as pd

from alcie.report.controls import control_meaning, control_name, controls_in
from alcie.report.drawing import Drawing, clustered, data_source, exhibit, listed, need
from alcie.results.loading import Results
from alcie.results.theme import in_words, metric_name, model_name, strategy_name

_SELECTIONS = {
    "random": "samples picked at random",
    "reservoir": "an even random sample of each domain",
    "uncertainty": "the samples that the model is least sure of",
    "diversity": "samples that differ most from one another",
    "hybrid": "samples that are both uncertain and unlike one another",
    "herding": "samples that together resemble their domain's average",
}
_WITHOUT_MEMORY = {
    "none": "Learns each domain in turn, and never sees an earlier one again.",
    "joint": "Learns all domains at once, so it has nothing to forget: a reference, not a rival.",
}
_METHODS = {
    "ewc": "Elastic weight consolidation: holds the weights that mattered to earlier domains near their old values.",
    "lwf": "Learning without forgetting: keeps its predictions on new images near the previous model's.",
    "derpp": "Dark experience replay: replays stored samples with the predictions once made for them.",
    "agem": "Averaged gradient episodic memory: turns any step aside that would raise the loss on stored samples.",
    "mir": "Maximally interfered retrieval: replays the stored samples that the next step would harm most.",
    "merge": "Learns the domains in turn, and merges the weights that each left.",
    "experts": "Keeps a set of weights for each domain, and chooses one from the image.",
}
_METRICS = {
    "rouge_l": "How much of the reference a caption repeats in the same order, from 0 to 1.",
    "cider": "Phrases shared with the references, where rare ones count more. It can exceed 1.",
    "product_kind": "How often a caption names the image's category.",
    "bleu4": "Shared runs of one to four words, from 0 to 1.",
    "precision4": "The share of a caption's runs of four words that the reference has.",
    "meteor": "Shared words, where stems and synonyms count too.",
    "bertscore_f1": "Likeness of meaning, as a language model sees it. Even unrelated sentences score high.",
    "clipscore": "How well a caption fits the image itself, as an image-text model sees it.",
    "bertscore_f1_rescaled": "The same, stretched so that unrelated sentences score about 0.",
}
_TERMS = {
    "Domain": "One group of images. The domains are learned one after another.",
    "Seed": "One repeat of the whole training, with other random numbers.",
    "Retention": "A domain's score now, over its score just after it was learned. 100% means that nothing is lost.",
    "Floor": "What captions of another domain score. Floor-adjusted retention takes it off both scores first.",
    "ACC": "The mean score over all domains at the end.",
    "AF, BWT, FM": "How far the earlier domains fell since they were learned (AF), the same as a gain (BWT), "
    "and how far they fell from their best (FM).",
    "FWT": "What a domain gains from earlier ones before it is learned.",
}


def _replay(replay: dict[str, Any]) -> str:
    if replay.get("mode") == "pooled":
        return "Mixes some into every batch" + (
            ", more towards a domain's end." if replay.get("ramp") else "."
        )
    when = "with every batch" if replay["every"] == 1 else f"every {replay['every']} new samples"
    weight = "" if replay.get("weight", 1) == 1 else f", at weight {replay['weight']:g}"
    return f"Replays {replay.get('per_domain', 1)} of each earlier domain {when}{weight}."


def _strategy(results: Results, label: str) -> str:
    """From the run's own parameters, so that a variant is described as it ran."""
    own: dict = next((run.manifest["parameters"] for run in results.runs if run.key["strategy"] == label), {})
    selection, method = (
        own.get("selection") or label.removesuffix("_unbounded"),
        str(own.get("method") or "replay"),
    )
    if method != "replay":
        return _METHODS.get(method, f"Your own method, {method}.")
    if selection in _WITHOUT_MEMORY:
        return _WITHOUT_MEMORY[selection]
    memory, stores = (
        own.get("memory", {}),
        _SELECTIONS.get(selection, f"what your own rule, {selection}, picks"),
    )
    scope = (
        ", chosen once from the whole domain"
        if memory.get("scope") == "domain" and selection != "reservoir"
        else ""
    )
    arguments = ", ".join(f"{in_words(name)} {value}" for name, value in (own.get("arguments") or {}).items())
    if label == "random_unbounded" or memory.get("capacity", 0) is None:
        room = ", and never deletes any (DEL-)"
    else:
        room = ", and deletes old ones to make room (DEL+)" if label == "random" else ""
    text = f"Stores {stores}{f' ({arguments})' if arguments else ''}{scope}{room}."
    return f"{text} {_replay(own['replay'])}" if "replay" in own else text


def about(results: Results) -> str:
    """What was trained on what, and what is asked."""
    data, domains = results.data, results.domains
    models = listed([model_name(model) for model in results.models] or ["A model"])
    kind = "synthetic data" if data["synthetic"] else "data"
    learned = f"{len(domains)} domains, one after another" if len(domains) > 1 else "one domain"
    text = [f"{models} learned to caption {learned}: {listed(domains)}. The {kind} is {data['name']}."]
    text[0] += clustered(results)
    if len(domains) > 1:
        text.append(
            "Learning a new domain can spoil the captions of earlier ones. A strategy is a way to prevent that"
        )
        text[-1] += (
            f", and this study compares {len(results.strategies)}." if len(results.strategies) > 1 else "."
        )
    if results.published:
        text.append("These numbers are printed in Kumar's thesis (2025), and were not measured here.")
    return " ".join(text)


@exhibit("key", "Key to the names")
def key_table(results: Results) -> Drawing:
    """The study's strategies, controls, metrics and abbreviations, in words."""
    need(results.summaries)
    controls = results.gather("controls.csv")
    rows = [(strategy_name(label), _strategy(results, label)) for label in results.strategies]
    rows += [
        (control_name(c), f"A control: {control_meaning(c)}.")
        for c in (controls_in(controls) if len(controls) else [])
    ]
    rows += [(metric_name(metric), _METRICS[metric]) for metric in results.metrics if metric in _METRICS]
    return Drawing(
        pd.DataFrame([*rows, *_TERMS.items()], columns=["Name", "Meaning"]), source=data_source(results)
    )
