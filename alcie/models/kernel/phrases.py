"""Captions as pieces that can be joined anew, and as the regression's targets: words and pairs of words."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np
import regex
from scipy import sparse

from alcie.models.claims import claim_pattern
from alcie.models.loops import UNSPACED

Phrase = tuple[str, ...]
"""A caption's words as it writes them, each with the space before it, between `START` and `END`."""
Term = str | tuple[str, str]
Chances = dict[Term, float]
"""How likely an image's caption is to hold each word and pair. Unlikely ones are left out."""
START, END = "\x02", "\x03"
CLAIM = claim_pattern()
_GLUE = "\x04"
_PIECE = regex.compile(rf"\s*(?:{UNSPACED}\p{{M}}*[\p{{Po}}\p{{Pe}}]*|(?:(?!{UNSPACED})\S)+)")
_EDGES = regex.compile(r"^[\s\p{P}]+|[\s\p{P}]+$")
_UNLIKELY = 0.01


def phrase_of(caption: str) -> Phrase:
    """Nothing is lost: `text_of` gives the caption back. A claim, such as "20 x 30 cm", is one piece."""
    glued = CLAIM.sub(lambda claim: claim[0].replace(" ", _GLUE), caption)
    return (START, *(piece.replace(_GLUE, " ") for piece in _PIECE.findall(f" {glued}")), END)


def text_of(phrase: Sequence[str]) -> str:
    """The caption that these pieces spell."""
    return "".join(phrase[1:-1]).strip()


@lru_cache(2**18)
def word_of(piece: str) -> str:
    """What a piece counts as, whatever its case and the punctuation around it."""
    return (_EDGES.sub("", piece) or piece.strip()).casefold()


def terms_of(phrase: Sequence[str]) -> list[Term]:
    """Its distinct words and pairs. The pairs include those with the start and the end."""
    words = list(map(word_of, phrase))
    return list(dict.fromkeys([*words[1:-1], *pairwise(words)]))


def runs_of(phrase: Phrase) -> list[set[Phrase]]:
    """Its runs of one, two and three words."""
    words = tuple(map(word_of, phrase[1:-1]))
    return [{words[at : at + size] for at in range(len(words) - size + 1)} for size in (1, 2, 3)]


class Phrases:
    """The captions of all stored images."""

    def __init__(self, captions: Sequence[Sequence[str]]) -> None:
        split, columns = cache(phrase_of), dict[Term, int]()
        self.of_row = [list(map(split, own)) for own in captions]
        starts, places, shares = [0], list[int](), list[float]()
        for phrases in self.of_row:
            counts = Counter(term for phrase in phrases for term in terms_of(phrase))
            places += [columns.setdefault(term, len(columns)) for term in counts]
            shares += [count / len(phrases) for count in counts.values()]
            starts.append(len(places))
        self.terms = list(columns)
        self.targets = sparse.csr_array((shares, places, starts), (len(captions), len(columns)))
        """Y[i, g]: the share of image i's captions that hold the term g."""

    def chances(self, estimates: sparse.csr_array) -> list[Chances]:
        """The rows of w Y, clipped to be probabilities."""
        found = []
        for start, end in pairwise(estimates.indptr):
            values, columns = estimates.data[start:end].round(6), estimates.indices[start:end]
            likely = np.flatnonzero(values >= _UNLIKELY)
            likely = likely[np.argsort(columns[likely])]
            terms = map(self.terms.__getitem__, columns[likely].tolist())
            found.append(dict(zip(terms, values[likely].clip(max=1).tolist(), strict=True)))
        return found
