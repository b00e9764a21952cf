"""Consensus retrieval (Devlin et al., 2015): of several captions, the one most like the others."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from alcie.metrics.text import words


@lru_cache(2**14)
def _ngrams(caption: str) -> frozenset[tuple]:
    """Its 1- to 4-grams, numbered so that a repeated one counts again."""
    tokens = words(caption)
    counts = Counter(tuple(tokens[at : at + n]) for n in (1, 2, 3, 4) for at in range(len(tokens) - n + 1))
    return frozenset((gram, turn) for gram, count in counts.items() for turn in range(count))


def most_agreed(captions: Sequence[str]) -> str:
    """The caption with the highest mean n-gram F1 against all of them. Ties go to the earlier."""
    counts = Counter(captions)

    def agreement(caption: str) -> float:
        ours = _ngrams(caption)
        others = ((_ngrams(other), count) for other, count in counts.items())
        return round(sum(n * len(ours & theirs) / max(len(ours) + len(theirs), 1) for theirs, n in others), 9)

    return max(counts, key=agreement)
