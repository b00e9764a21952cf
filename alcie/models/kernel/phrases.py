"""Captions as pieces that can be joined anew, and as words and pairs of words."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

import regex

from alcie.models.claims import claim_pattern
from alcie.models.loops import UNSPACED

Phrase = tuple[str, ...]
"""A caption's words as it writes them, each with the space before it, between `START` and `END`."""
Term = str | tuple[str, str]
Chances = dict[Term, float]
"""How likely an image's caption is to hold each word and pair. Unlikely ones are left out."""
UNLIKELY = 0.01
START, END = "\x02", "\x03"
CLAIM = claim_pattern()
_GLUE = "\x04"
_PIECE = regex.compile(rf"\s*(?:{UNSPACED}\p{{M}}*[\p{{Po}}\p{{Pe}}]*|(?:(?!{UNSPACED})\S)+)")
_EDGES = regex.compile(r"^[\s\p{P}]+|[\s\p{P}]+$")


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


def terms_of(phrase: Sequence[str], renamed: Mapping[str, str] = {}) -> list[Term]:
    """Its distinct words and pairs. The pairs include those with the start and the end."""
    words = [renamed.get(word, word) for word in map(word_of, phrase)]
    return list(dict.fromkeys([*words[1:-1], *pairwise(words)]))


def runs_of(phrase: Phrase) -> list[set[Phrase]]:
    """Its runs of one, two and three words."""
    words = tuple(map(word_of, phrase[1:-1]))
    return [{words[at : at + size] for at in range(len(words) - size + 1)} for size in (1, 2, 3)]
