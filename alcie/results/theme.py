"""One look for every figure, and the names that readers see."""

import colorsys
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count

# Label: (name, colour), in the order of every table. The first six are Okabe and Ito's colours.
_STRATEGIES = {
    "none": ("No memory", "#7f7f7f"),
    "random": ("Random (DEL+)", "#0072b2"),
    "random_unbounded": ("Random (DEL-)", "#56b4e9"),
    "uncertainty": ("Uncertainty", "#e69f00"),
    "diversity": ("Diversity", "#009e73"),
    "hybrid": ("Hybrid", "#cc79a7"),
    "uncertainty_whole": ("Uncertainty, whole domain", "#8c6100"),
    "diversity_whole": ("Diversity, whole domain", "#005a41"),
    "hybrid_whole": ("Hybrid, whole domain", "#882255"),
    "reservoir": ("Reservoir", "#b8a600"),
    "herding": ("Herding", "#332288"),
    "typical": ("Typical", "#c2410c"),
    "balanced_replay": ("Balanced replay", "#d55e00"),
    "ramped_replay": ("Ramped replay", "#b2182b"),
    "steady_replay": ("Steady replay", "#6a3d9a"),
    "ewc": ("EWC", "#a6761d"),
    "lwf": ("LwF", "#66a61e"),
    "derpp": ("DER++", "#1f4e79"),
    "agem": ("A-GEM", "#17becf"),
    "mir": ("MIR", "#fb8072"),
    "merge": ("Merging", "#e6c800"),
    "experts": ("Experts", "#e7298a"),
    "joint": ("Joint training", "#000000"),
}
_SPARE_COLOURS = ("#999933", "#44aa99", "#aa4499", "#661100", "#6699cc", "#ddcc77", "#cc6677", "#117733")
_MODELS = {"ofa": "OFA", "blip2": "BLIP-2", "smolvlm": "SmolVLM"}
_METRICS = {
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "product_kind": "Product kind",
    "first_word": "First word",
    "colours": "Colours",
    "bleu4": "BLEU-4",
    "precision4": "4-gram precision",
    "meteor": "METEOR",
    "bertscore_f1": "BERTScore-F1",
    "bertscore_f1_rescaled": "Rescaled BERTScore-F1",
    **{f"coco_bleu{n}": f"BLEU-{n} (COCO)" for n in range(1, 5)},
    "coco_rouge_l": "ROUGE-L (COCO)",
    "coco_cider": "CIDEr-D (COCO)",
    "clipscore": "CLIPScore",
}


def in_words(label: str) -> str:
    """A label such as `half_weight` as `Half weight`. Any other is its own name."""
    return label.replace("_", " ").capitalize() if re.fullmatch(r"[a-z]+(_[a-z0-9.]+)+", label) else label


def strategy_name(label: str) -> str:
    """A strategy's name in tables."""
    return _STRATEGIES[label][0] if label in _STRATEGIES else in_words(label)


def strategy_colours(labels: Iterable[str]) -> dict[str, str]:
    """Ours have the same colour in every study. Each of a user's own gets one that no other has."""
    hues = (colorsys.hls_to_rgb(place * 0.381966 % 1, 0.45, 0.6) for place in count(len(_SPARE_COLOURS)))
    spare = chain(_SPARE_COLOURS, ("#" + bytes(round(255 * part) for part in rgb).hex() for rgb in hues))
    ours = {label: colour for label, (_, colour) in _STRATEGIES.items()}
    return ours | dict(zip(sorted({*labels} - {*ours}), spare, strict=False))


def domain_name(domain: str) -> str:
    """A domain's name as a heading."""
    return domain[:1].upper() + domain[1:]


def value_name(value: str) -> str:
    """A sweep's value in tables."""
    return value.capitalize() if value.isalpha() and value.islower() else in_words(value)


def model_name(model: str) -> str:
    """A model's name in tables."""
    return _MODELS.get(model) or in_words(model)


def metric_name(metric: str) -> str:
    """A metric's name in tables."""
    return _METRICS.get(metric) or in_words(metric)


def slug(label: str) -> str:
    """A label as part of an exhibit's name. Labels that differ, even in case alone, stay different."""
    return re.sub("[^a-z0-9_]", lambda sign: f"_{ord(sign[0]):x}_", label)


def in_order(labels: Iterable[str]) -> list[str]:
    """Distinct strategies, models or metrics: ours in their usual order, then any others by name."""
    known = [*_STRATEGIES, *_MODELS, *_METRICS]
    return sorted(
        set(labels), key=lambda label: (known.index(label) if label in known else len(known), label)
    )


@contextmanager
def theme() -> Iterator[None]:
    """The shared style. Make and save a figure inside it."""
    import matplotlib
    import seaborn
    from matplotlib.rcsetup import cycler

    style = {
        **seaborn.axes_style("whitegrid"),
        **seaborn.plotting_context("paper", font_scale=1.1),
        "font.sans-serif": ["DejaVu Sans"],
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.color": "#e6e6e6",
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
        "legend.frameon": False,
        "text.parse_math": False,  # a $ in a domain's name is a dollar sign
        "pdf.fonttype": 42,
        "axes.prop_cycle": cycler(color=seaborn.color_palette("colorblind")),
    }
    with matplotlib.rc_context(style):  # type: ignore[arg-type,unused-ignore]
        yield
