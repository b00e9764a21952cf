"""The metrics by name, and their parameters."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, Field, NonNegativeInt, PlainSerializer

from alcie.base.plugins import is_import_path, last_name, name_of
from alcie.config.settings import Settings

# Each metric's place in this package, and its description. A stored score is computed again when its description
# changes, so change one whenever its values would.
BUILT_IN = {
    "bleu4": ("overlap:bleu4", "BLEU-4 as in sacreBLEU (13a tokens, case kept, exponential smoothing)"),
    "precision4": ("overlap:precision4", "4-gram precision (13a tokens, case kept, no smoothing)"),
    "rouge_l": ("overlap:rouge_l", "ROUGE-L F1 as in rouge-score (Unicode words, no stemming)"),
    "meteor": ("meteor:Meteor", "nltk's METEOR with WordNet"),
    "cider": ("overlap:cider", "CIDEr-D as in pycocoevalcap (lower case)"),
    "bertscore_f1": ("bertscore:F1", "BERTScore F1 with {}"),
    "bertscore_f1_rescaled": ("bertscore:Rescaled", "BERTScore F1 with {}, rescaled"),
    "product_kind": ("kinds:ProductKind", "share of the kinds named that fit the product's category"),
    "first_word": ("titles:first_word", "share of captions that start with a reference's first word"),
    "colours": ("titles:colours", "share of captions that name just a reference's colours (English)"),
    "clipscore": ("clipscore:ClipScoreMetric", "CLIPScore with {}"),
    **{
        f"coco_bleu{n}": (f"coco:bleu{n}", f"BLEU-{n} as in pycocoevalcap (COCO's tokens)")
        for n in (1, 2, 3, 4)
    },
    "coco_rouge_l": ("coco:rouge_l", "ROUGE-L as in pycocoevalcap (COCO's tokens)"),
    "coco_cider": ("coco:cider", "CIDEr-D as in pycocoevalcap (COCO's tokens)"),
}
METRICS = tuple(BUILT_IN)[:8]
"""The default ones."""
COCO = tuple(name for name in BUILT_IN if name.startswith("coco_"))
CIDERS = ("cider", "coco_cider")
BERTSCORES = ("bertscore_f1", "bertscore_f1_rescaled")
_COLUMNS = (
    "split",
    "after_domain",
    "test_domain",
    "id",
    "product",
    "control",
    "run",
    "model",
    "strategy",
    "seed",
    "order",
)


def metric_name(metric: Any) -> str:
    """A metric's name in all outputs. A user's own goes by its function's."""
    return last_name(metric)


def listed(metric: Any) -> Any:
    """An entry of `metrics`, checked. A user's code is not imported yet."""
    if isinstance(metric, str) and not is_import_path(metric):
        if metric.lower() not in BUILT_IN:
            raise ValueError(
                f"unknown metric '{metric}'; use {', '.join(BUILT_IN)}, or your own as file.py:name"
            )
        return metric.lower()
    if str(metric).endswith(".py"):
        raise ValueError(f"the metric '{metric}' must name its function too: {metric}:NAME")
    name = metric_name(metric)
    if not name.isidentifier():
        raise ValueError(f"a metric goes by its function's name, and '{name}' is none; define it with def")
    if name.lower() in (*BUILT_IN, *_COLUMNS):
        raise ValueError(f"the name '{name}' is taken; give your metric's function another")
    return metric


def _distinct(metrics: list[Any]) -> list[Any]:
    names = [metric_name(metric).lower() for metric in metrics]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"'{twice[0]}' is listed twice")
    return metrics


_Listed = Annotated[
    str | Callable[..., Any], AfterValidator(listed), PlainSerializer(name_of, when_used="json")
]
Metrics = Annotated[list[_Listed], Field(min_length=1), AfterValidator(_distinct)]


class BertScore(Settings):
    """The text encoder behind `bertscore_f1` and `bertscore_f1_rescaled`."""

    model: str = "FacebookAI/roberta-large"
    """A name on the Hugging Face hub, or a folder."""
    layer: NonNegativeInt | None = None
    """The layer whose output is compared. Null: bert-score's own choice for this model."""


class ClipScore(Settings):
    """The model behind `clipscore`."""

    model: str = "google/siglip-base-patch16-224"
    """A name on the Hugging Face hub, or a folder, in transformers' or OpenCLIP's format."""
