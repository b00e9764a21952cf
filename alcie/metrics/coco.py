"""The metrics of COCO's evaluation, as papers report them: pycocoevalcap's scorers, with no need of Java."""

from collections.abc import Sequence
from functools import lru_cache, partial

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.rouge.rouge import Rouge

from alcie.metrics import overlap
from alcie.metrics.seam import References
from alcie.metrics.treebank import coco_tokens


@lru_cache(2**10)  # One call gives all four orders, and each is a metric.
def _bleus(candidates: tuple[str, ...], references: tuple[tuple[str, ...], ...]) -> tuple[list, list]:
    return Bleu(4).compute_score(*overlap.as_coco(candidates, references, coco_tokens), verbose=0)


def _bleu(order: int, candidates: Sequence[str], references: References) -> tuple[float, list[float]]:
    corpus, each = _bleus(tuple(candidates), tuple(map(tuple, references)))
    return corpus[order - 1], each[order - 1]


bleu1, bleu2, bleu3, bleu4 = (partial(_bleu, order) for order in (1, 2, 3, 4))


def rouge_l(candidates: Sequence[str], references: References) -> Sequence[float]:
    """From the best precision and the best recall among the references, with beta = 1.2."""
    scores = Rouge().compute_score(*overlap.as_coco(candidates, references, coco_tokens))[1]
    # The library takes two captions without a word for a perfect match.
    return [score if coco_tokens(ours) else 0.0 for ours, score in zip(candidates, scores, strict=True)]


def cider(candidates: Sequence[str], references: References) -> Sequence[float]:
    """CIDEr-D."""
    return overlap.cider(candidates, references, coco_tokens)
