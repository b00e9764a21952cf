"""Scores with no shortcut: the oracle of the tests and the baseline of speed.ipynb."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from nltk.translate.meteor_score import meteor_score

from alcie.config.metrics import BertScore
from alcie.metrics import wordnet
from alcie.metrics.bertscore import layer
from alcie.metrics.captions import Scorer
from alcie.metrics.meteor import tokens
from alcie.metrics.seam import References
from alcie.models.hub import locate


@lru_cache(1)
def _bert_scorer(settings: BertScore) -> Any:
    from bert_score import BERTScorer

    from alcie.metrics.encoder import load_tokenizer

    scorer = BERTScorer(model_type=str(locate(settings.model)), num_layers=layer(settings))
    scorer._tokenizer = load_tokenizer(settings.model)  # Its own loses RoBERTa's leading space.
    return scorer


def _meteor(candidates: Sequence[str], references: References) -> list[float]:
    wordnet.ensure()
    return [
        meteor_score(map(tokens, own), tokens(ours)) for ours, own in zip(candidates, references, strict=True)
    ]


def score_plainly(
    metrics: Iterable[str], bertscore: BertScore, candidates: Sequence[str], references: Sequence[Any]
) -> tuple[dict[str, float], pd.DataFrame]:
    """What `Scorer.score` returns, with METEOR and BERTScore from their libraries as they come."""

    @lru_cache(1)  # Both BERTScores come from one call.
    def f1(ours: tuple[str, ...], theirs: tuple[tuple[str, ...], ...]) -> np.ndarray:
        scores = np.zeros(len(ours))
        rows = [row for row, text in enumerate(ours) if text.strip() and all(map(str.strip, theirs[row]))]
        if rows:  # It crashes on an empty caption.
            pairs = [ours[row] for row in rows], [list(theirs[row]) for row in rows]
            scores[rows] = _bert_scorer(bertscore).score(*pairs)[2].numpy()
        return scores

    scorer = Scorer(metrics, bertscore)
    scorer._made["meteor"] = _meteor
    scorer._made["bertscore_f1"] = lambda ours, theirs: f1(tuple(ours), tuple(map(tuple, theirs)))
    return scorer.score(candidates, references)
