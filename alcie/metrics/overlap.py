"""BLEU (the thesis's equations 3.75-3.76), ROUGE-L (3.77-3.79) and CIDEr (3.80-3.83), by their libraries."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from pycocoevalcap.cider.cider import Cider
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU

from alcie.metrics.seam import References
from alcie.metrics.text import spaced, words

_bleu = BLEU(effective_order=True)  # A caption of under four words is judged on the orders that it has.
_rouge = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=words))


def _sentence_bleu(candidate: str, references: Sequence[str]) -> Any:
    return _bleu.sentence_score(spaced(candidate), list(map(spaced, references)))


def bleu4(candidates: Sequence[str], references: References) -> tuple[float, list[float]]:
    """Corpus BLEU from the pooled counts, and each image's sentence BLEU."""
    each = list(map(_sentence_bleu, candidates, references))
    pooled = np.sum([[*one.counts, *one.totals, one.sys_len, one.ref_len] for one in each], axis=0).tolist()
    whole = BLEU.compute_bleu(pooled[:4], pooled[4:8], pooled[8], pooled[9], smooth_method="exp")
    return whole.score / 100, [one.score / 100 for one in each]


def precision4(candidates: Sequence[str], references: References) -> tuple[float, np.ndarray]:
    """The share of 4-grams that match, pooled and for each image, with no smoothing."""
    each = map(_sentence_bleu, candidates, references)
    matched, total = np.array([(one.counts[3], one.totals[3]) for one in each]).T
    return matched.sum() / max(total.sum(), 1), matched / np.maximum(total, 1)


def rouge_l(candidates: Sequence[str], references: References) -> list[float]:
    """The F1 of the best reference."""
    return [scores["rougeL"].fmeasure for scores in map(_rouge.score_multi, references, candidates)]


def as_coco(candidates: Sequence[str], references: References, split: Callable[[str], Sequence[str]]) -> Any:
    """The two arguments of pycocoevalcap's scorers."""
    truth = {row: [" ".join(split(spaced(text))) for text in own] for row, own in enumerate(references)}
    return truth, {row: [" ".join(split(spaced(text)))] for row, text in enumerate(candidates)}


def cider(
    candidates: Sequence[str],
    references: References,
    split: Callable[[str], Sequence[str]] = lambda text: text.lower().split(),
) -> Sequence[float]:
    """CIDEr-D. Its weights come from the references that are scored together."""
    truth, guesses = as_coco(candidates, references, split)
    if not any(map(any, truth.values())):  # The library fails where no reference has a word.
        return [0.0] * len(candidates)
    return Cider().compute_score(truth, guesses)[1]
