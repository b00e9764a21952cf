"""The reference libraries, called as they come: the oracle of the tests and the baseline of the benchmark."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from nltk import word_tokenize
from nltk.translate.meteor_score import single_meteor_score
from pycocoevalcap.cider.cider import Cider
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU

from alcie.errors import AlcieError
from alcie.metrics import wordnet
from alcie.metrics.bertscore import baseline, layer
from alcie.metrics.settings import BertScore
from alcie.metrics.text import cider_words, words
from alcie.models.hub import locate


@lru_cache(1)
def _bert_scorer(settings: BertScore) -> Any:
    from bert_score import BERTScorer

    from alcie.metrics.encoder import load_tokenizer

    scorer = BERTScorer(model_type=str(locate(settings.model)), num_layers=layer(settings))
    scorer._tokenizer = load_tokenizer(settings.model)  # Its own loses RoBERTa's leading space.
    return scorer


def _bertscore(settings: BertScore, pairs: list[tuple[str, str]]) -> np.ndarray:
    scores = np.zeros(len(pairs))
    rows = [row for row, pair in enumerate(pairs) if all(map(str.strip, pair))]  # It crashes on an empty one.
    if rows:
        candidates, references = [pairs[row][0] for row in rows], [pairs[row][1] for row in rows]
        scores[rows] = _bert_scorer(settings).score(candidates, references)[2].numpy()
    return scores


def score_plainly(
    metrics: Iterable[str], bertscore: BertScore, candidates: Sequence[str], references: Sequence[str]
) -> tuple[dict[str, float], pd.DataFrame]:
    """What `Scorer.score` returns. Only the loaded model and WordNet are kept between calls."""
    metrics, pairs = list(metrics), list(zip(candidates, references, strict=True))
    if "product_kind" in metrics:
        raise AlcieError("product_kind has no reference library")
    corpus: dict[str, float] = {}
    items: dict[str, Any] = {}
    if {"bleu4", "precision4"} & set(metrics):
        sentence = BLEU(effective_order=True)
        each = [sentence.sentence_score(ours, [theirs]) for ours, theirs in pairs]
        whole = BLEU(force=True).corpus_score(list(candidates), [list(references)])
        corpus = {"bleu4": whole.score / 100, "precision4": whole.counts[3] / max(whole.totals[3], 1)}
        items["bleu4"] = [one.score / 100 for one in each]
        items["precision4"] = [one.counts[3] / max(one.totals[3], 1) for one in each]
    if "rouge_l" in metrics:
        rouge = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=words))
        items["rouge_l"] = [rouge.score(theirs, ours)["rougeL"].fmeasure for ours, theirs in pairs]
    if "meteor" in metrics:
        wordnet.ensure()
        split = [[word_tokenize(text, preserve_line=True) for text in pair] for pair in pairs]
        items["meteor"] = [single_meteor_score(theirs, ours) for ours, theirs in split]
    if "cider" in metrics:
        truth, guesses = (
            {row: [" ".join(cider_words(text))] for row, text in enumerate(texts)}
            for texts in (references, candidates)
        )
        items["cider"] = Cider().compute_score(truth, guesses)[1]
    if {"bertscore_f1", "bertscore_f1_rescaled"} & set(metrics):
        items["bertscore_f1"] = raw = _bertscore(bertscore, pairs)
        if "bertscore_f1_rescaled" in metrics:
            floor = baseline(bertscore)
            items["bertscore_f1_rescaled"] = np.where(raw == 0, 0, (raw - floor) / (1 - floor))
    table = pd.DataFrame(items, dtype=float)[metrics]
    return {metric: float(corpus.get(metric, table[metric].mean())) for metric in metrics}, table
