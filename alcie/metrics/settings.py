"""The metrics' names, and the parameters of BERTScore."""

from pydantic import NonNegativeInt

from alcie.base.settings import Settings

METRICS = (
    "bleu4",
    "precision4",
    "rouge_l",
    "meteor",
    "cider",
    "bertscore_f1",
    "bertscore_f1_rescaled",
    "product_kind",
)


class BertScore(Settings):
    """The text encoder behind `bertscore_f1` and `bertscore_f1_rescaled`."""

    model: str = "FacebookAI/roberta-large"
    """A name on the Hugging Face hub, or a folder."""
    layer: NonNegativeInt | None = None
    """The layer whose output is compared. Null: bert-score's own choice for this model."""
