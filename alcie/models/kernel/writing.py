"""From the chances of words and pairs to the caption with the highest expected overlap."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from heapq import nlargest
from itertools import combinations, pairwise
from operator import itemgetter

import regex

from alcie.models.kernel.phrases import (
    CLAIM,
    END,
    START,
    Chances,
    Phrase,
    phrase_of,
    terms_of,
    text_of,
    word_of,
)

PAIRS = 0.3
"""The weight of pairs in the overlap. Single words have the rest."""
SURE = 0.95
"""The chance at which a claim may be written."""
BEAMS = 12
_WORDS = 40
"""A composed caption has only the likeliest words."""
_EXPECTED = 2.5
_CLAUSE = regex.compile(r"(?<=[,;.!?]\s|[。、，！？])")
_BRACKETS = dict(zip("([“「（", ")]”」）", strict=True))


def expected_overlap(phrase: Phrase, chances: Chances, length: float) -> float:
    """About the F1 of words and pairs against a caption of the expected `length`."""
    gain = sum(
        chances.get(term, 0) * (1 - PAIRS if isinstance(term, str) else PAIRS) for term in _terms(phrase)
    )
    return 2 * gain / (len(phrase) - 2 + length + 2 * PAIRS)


_terms = lru_cache(2**14)(terms_of)


@lru_cache(2**14)
def _steps(phrase: Phrase, context: int) -> list[tuple[Phrase, str, str]]:
    """Each piece with its word, after the pieces that lead to it."""
    return [
        (phrase[max(0, at - context) : at], phrase[at], word_of(phrase[at])) for at in range(1, len(phrase))
    ]


@lru_cache(2**14)
def _repeated(phrase: Phrase) -> list[str]:
    return [word for word, count in Counter(map(word_of, phrase)).items() if count > 1]


def _rivals(bits: dict[str, int], known: Sequence[Phrase]) -> dict[str, int]:
    """For each word, the bits of those that contradict it, as "women" does "men".

    No known caption has both, although they stand between the same words, or chance would have joined them.
    """
    holders, places = dict.fromkeys(bits, 0), {word: set[Phrase]() for word in bits}
    for number, phrase in enumerate(known):
        for before, word, after in _triples(phrase):
            if word in holders:
                holders[word] |= 1 << number
                places[word].add((before, after))
    rivals = dict.fromkeys(bits, 0)
    for one, other in combinations(bits, 2):
        if not holders[one] & holders[other]:
            expected = holders[one].bit_count() * holders[other].bit_count() / len(known)
            if expected >= _EXPECTED or not places[one].isdisjoint(places[other]):
                rivals[one] |= bits[other]
                rivals[other] |= bits[one]
    return rivals


@lru_cache(2**14)
def _triples(phrase: Phrase) -> list[tuple[str, str, str]]:
    words = list(map(word_of, phrase))
    return list(zip(words, words[1:], words[2:], strict=False))


def compose(
    chances: Chances, known: Sequence[Phrase], context: int, length: float
) -> Iterator[tuple[float, Phrase]]:
    """Beam search. A piece may follow only where a known caption has it after the same `context` pieces.

    A word comes twice only if a known caption repeats it, a pair never does, and rivals exclude each other.
    """
    likeliest = nlargest(_WORDS, (term for term in chances if isinstance(term, str)), key=chances.__getitem__)
    bits = {word: 1 << place for place, word in enumerate(likeliest)}
    rivals, repeatable = _rivals(bits, known), {word for phrase in known for word in _repeated(phrase)}
    follows: dict[Phrase, dict[str, tuple[str, float, float]]] = defaultdict(dict)
    for phrase in known:
        for before, piece, word in _steps(phrase, context):
            if (word in bits or piece == END) and piece not in follows[before]:
                pair = chances.get((word_of(before[-1]), word), 0)
                follows[before][piece] = word, (1 - PAIRS) * chances.get(word, 0), PAIRS * pair
    beams: list[tuple[float, Phrase, int]] = [(0.0, (START,), 0)]
    for size in range(max(map(len, known)) - 1):
        grown = []
        for gain, phrase, used in beams:
            for piece, (word, own, pair) in follows[phrase[-context:]].items():
                if piece == END:
                    yield 2 * (gain + pair) / (size + length + 2 * PAIRS), (*phrase, END)
                elif not used & (bits[word] | rivals[word]):
                    grown.append((gain + own + pair, (*phrase, piece), used | bits[word]))
                elif word in repeatable and used & bits[word] and not _has_pair(phrase, word):
                    grown.append((gain + pair, (*phrase, piece), used))
        if not (beams := nlargest(BEAMS, grown, key=itemgetter(0))):
            return


def _has_pair(phrase: Phrase, word: str) -> bool:
    return (word_of(phrase[-1]), word) in pairwise(map(word_of, phrase))


def _is_closed(text: str) -> bool:
    return text.count('"') % 2 == 0 and all(
        text.count(left) == text.count(right) for left, right in _BRACKETS.items()
    )


def _without_doubtful_claims(phrase: Phrase, chances: Chances) -> Phrase:
    """Drop each clause that makes a claim which is not sure or, if it is the first clause, the claim alone."""
    if not CLAIM.search(text := text_of(phrase)):
        return phrase
    doubted = [piece for piece in phrase if CLAIM.search(piece) and chances.get(word_of(piece), 0) < SURE]
    claims = {claim for piece in doubted for claim in CLAIM.findall(piece)}
    first, *others = _CLAUSE.split(text)
    first = CLAIM.sub(lambda claim: "" if claim[0] in claims else claim[0], first)
    kept = [clause for clause in others if claims.isdisjoint(CLAIM.findall(clause))]
    tidy = regex.sub(r"\s*\(\s*\)|\s+(?=[,;.!?\s])|^[\s,;-]+|[\s,;、，-]+$", "", "".join([first, *kept]))
    return phrase_of(tidy + "." if text.endswith(".") and tidy[-1:].isalnum() else tidy) if claims else phrase


def write(chances: Chances, known: Sequence[Phrase], context: int | None) -> tuple[str, float]:
    """The best of the `known` captions and, with a `context`, of those composed from them; and its expected overlap."""
    length = sum(chance for term, chance in chances.items() if isinstance(term, str))
    found = [(expected_overlap(phrase, chances, length), phrase) for phrase in known]
    if context:
        composed = nlargest(BEAMS, compose(chances, known, context, length))
        found += [(overlap, phrase) for overlap, phrase in composed if _is_closed(text_of(phrase))]
    leading = nlargest(BEAMS, found, key=itemgetter(0))
    honest = [_without_doubtful_claims(phrase, chances) for _, phrase in leading]
    best = max(honest, key=lambda phrase: expected_overlap(phrase, chances, length))
    return text_of(best), expected_overlap(best, chances, length)
