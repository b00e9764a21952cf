"""BLEU, ROUGE-L and CIDEr: the equations, and scorers that remember each sentence and pair."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

from alcie.metrics.text import cider_words, words

SENTENCES = 2**13
"""How many prepared sentences a metric remembers."""
PAIRS = 2**17
"""How many scored pairs a metric remembers."""

Scores = tuple[float, np.ndarray]
"""A corpus's score, and each item's."""
Ngram = tuple[str, ...]
Ngrams = list[Counter[Ngram]]
Vectors = list[tuple[dict[Ngram, float], float]]


def averaged(items: Sequence[float]) -> Scores:
    """The scores of a metric whose corpus score is the mean of its items."""
    return math.fsum(items) / len(items), np.array(items, dtype=float)


def ngrams(tokens: Sequence[str]) -> Ngrams:
    """Counts of the 1- to 4-grams."""
    return [Counter(zip(*(tokens[start:] for start in range(n)), strict=False)) for n in (1, 2, 3, 4)]


def brevity_penalty(candidate_length: int, reference_length: int) -> float:
    """Equation 3.76."""
    return min(1.0, math.exp(1 - reference_length / candidate_length))


def bleu(matched: Sequence[int], total: Sequence[int], reference_length: int) -> float:
    """Equation 3.75 with equal weights. As in sacreBLEU, the k-th unmatched order gets 1 / 2^k hits."""
    if not any(matched) or not all(total):
        return 0.0
    logs, smoothed = 0.0, 1.0
    for hits, count in zip(matched, total, strict=True):
        smoothed /= 1 if hits else 2
        logs += math.log((hits or smoothed) / count)
    return brevity_penalty(total[0], reference_length) * math.exp(logs / len(total))


def common_subsequence(candidate: Sequence[str], reference: Sequence[str]) -> int:
    """The length of the longest common subsequence. One integer's bits hold a row of the usual table."""
    places: dict[str, int] = {}
    for position, word in enumerate(reference):
        places[word] = places.get(word, 0) | 1 << position
    row = full = (1 << len(reference)) - 1
    for word in candidate:
        matches = row & places.get(word, 0)
        row = (row + matches | row - matches) & full
    return len(reference) - row.bit_count()


def rouge_l(candidate: Sequence[str], reference: Sequence[str]) -> float:
    """Equations 3.77-3.79, with beta = 1."""
    common = common_subsequence(candidate, reference)
    if not common:
        return 0.0
    recall, precision = common / len(reference), common / len(candidate)
    return 2 * recall * precision / (precision + recall)


def tf_idf(counts: Ngrams, frequency: Mapping[Ngram, int], documents: int) -> Vectors:
    """Equations 3.80-3.82, as each order's vector and norm. CIDEr-D clips counts, so they stay raw."""
    vectors = [
        {gram: count * math.log(documents / frequency.get(gram, 1)) for gram, count in order.items()}
        for order in counts
    ]
    return [(vector, math.hypot(*vector.values())) for vector in vectors]


def cider(candidate: Vectors, reference: Vectors, length_difference: int) -> float:
    """Equation 3.83 as CIDEr-D: clipped, with a Gaussian length penalty, averaged over orders, times ten."""
    total = 0.0
    for (ours, our_norm), (theirs, their_norm) in zip(candidate, reference, strict=True):
        if our_norm and their_norm:
            shared = [min(ours[gram], weight) * weight for gram, weight in theirs.items() if gram in ours]
            total += sum(shared) / (our_norm * their_norm)
    return 10 * total / len(candidate) * math.exp(-(length_difference**2) / (2 * 6.0**2))


class Bleu:
    """sacreBLEU's default BLEU, and its 4-gram precision alone."""

    def __init__(self) -> None:
        tokenize = Tokenizer13a()
        self._ngrams = lru_cache(SENTENCES)(lambda text: ngrams(tokenize(text.rstrip()).split()))
        self._pair = lru_cache(PAIRS)(self._count)

    def _count(self, candidate: str, reference: str) -> tuple[float, ...]:
        ours, theirs = self._ngrams(candidate), self._ngrams(reference)
        matched = [
            sum([min(count, b[gram]) for gram, count in a.items() if gram in b])
            for a, b in zip(ours, theirs, strict=True)
        ]
        total, length = [order.total() for order in ours], theirs[0].total()
        orders = min(4, total[0])  # A caption of under four words is judged on the orders that it has.
        return (*matched, *total, length, bleu(matched[:orders], total[:orders], length))

    def bleu4(self, candidates: Sequence[str], references: Sequence[str]) -> Scores:
        """Corpus BLEU from the pooled counts, and each item's sentence BLEU."""
        rows = np.array(list(map(self._pair, candidates, references)), dtype=float)
        pooled = rows[:, :9].sum(axis=0).astype(int).tolist()
        return bleu(pooled[:4], pooled[4:8], pooled[8]), rows[:, 9]

    def precision4(self, candidates: Sequence[str], references: Sequence[str]) -> Scores:
        """The share of 4-grams that match, pooled and for each item, with no smoothing."""
        matched, total = np.array(list(map(self._pair, candidates, references)))[:, [3, 7]].T
        return float(matched.sum() / max(total.sum(), 1)), matched / np.maximum(total, 1)


class RougeL:
    """rouge-score's ROUGE-L F1, without stemming."""

    def __init__(self) -> None:
        split = lru_cache(SENTENCES)(words)
        self._pair = lru_cache(PAIRS)(lambda ours, theirs: rouge_l(split(ours), split(theirs)))

    def __call__(self, candidates: Sequence[str], references: Sequence[str]) -> Scores:
        return averaged(list(map(self._pair, candidates, references)))


class Cider:
    """pycocoevalcap's CIDEr. Its weights come from the references, so pairs are remembered per corpus."""

    def __init__(self) -> None:
        self._ngrams = lru_cache(SENTENCES)(lambda text: ngrams(cider_words(text)))
        self._corpus = lru_cache(16)(self._weigh)

    def _weigh(self, references: tuple[str, ...]) -> Callable[[str, str], float]:
        frequency = Counter(gram for text in references for order in self._ngrams(text) for gram in order)

        @lru_cache(len(references) + 512)
        def vectors(text: str) -> tuple[Vectors, int]:
            counts = self._ngrams(text)
            # pycocoevalcap measures a caption's length in bigrams.
            return tf_idf(counts, frequency, len(references)), counts[1].total()

        @lru_cache(PAIRS // 16)
        def pair(candidate: str, reference: str) -> float:
            (ours, our_length), (theirs, their_length) = vectors(candidate), vectors(reference)
            return cider(ours, theirs, our_length - their_length)

        return pair

    def __call__(self, candidates: Sequence[str], references: Sequence[str]) -> Scores:
        return averaged(list(map(self._corpus(tuple(references)), candidates, references)))
