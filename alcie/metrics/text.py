"""How captions are split into words, and which of several is most like the others."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import regex

_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
# Scripts that put no space between words. Each of their characters, with its marks, counts as one.
UNSPACED = regex.compile(
    r"(?=[\p{Han}\p{Hiragana}\p{Katakana}ー。、，！？\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]).\p{M}*"
)


def spaced(caption: str) -> str:
    """The caption, with a space around each character of a script that has none."""
    return caption if caption.isascii() else UNSPACED.sub(r" \g<0> ", caption)


def words(caption: str) -> list[str]:
    """Lower-cased runs of letters and digits: rouge-score's tokens, except that "crêpe" stays whole."""
    return _WORD.findall(spaced(unicodedata.normalize("NFC", caption)).lower())


def weightless(references: Sequence[Sequence[str]]) -> bool:
    """Whether CIDEr is 0 whatever the captions: a word that every image's references hold weighs nothing."""
    return len({frozenset(map(str.lower, own)) for own in references}) == 1


@lru_cache(2**14)
def _ngrams(caption: str) -> frozenset[tuple]:
    """Its 1- to 4-grams, numbered so that a repeated one counts again."""
    tokens = words(caption)
    counts = Counter(tuple(tokens[at : at + n]) for n in (1, 2, 3, 4) for at in range(len(tokens) - n + 1))
    return frozenset((gram, turn) for gram, count in counts.items() for turn in range(count))


def most_agreed(captions: Sequence[str]) -> str:
    """The consensus of Devlin et al. (2015): the highest mean n-gram F1 against all. Ties go to the earlier."""
    counts = Counter(captions)

    def agreement(caption: str) -> float:
        ours = _ngrams(caption)
        others = ((_ngrams(other), count) for other, count in counts.items())
        return round(sum(n * len(ours & theirs) / max(len(ours) + len(theirs), 1) for theirs, n in others), 9)

    return max(counts, key=agreement)
