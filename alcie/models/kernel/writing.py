"""From the chances of words and pairs to the caption with the highest expected overlap."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from heapq import nlargest
from itertools import combinations, pairwise
from operator import itemgetter

import regex

from alcie.models.fact_words import Facts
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
_OFTEN = 0.1
"""A word may come twice if this share of the known captions that have it repeat it."""
_CLAUSE = regex.compile(r"(?<=[,;.!?]\s|[。、，！？])")
_DENIAL = regex.compile(r"\b(?:not|non|no)[\s-]+$", regex.I)
_SHARE = regex.compile(r"%|per ?cent", regex.I)
_BRACKETS = dict(zip("([“「（", ")]”」）", strict=True))


_terms = lru_cache(2**14)(terms_of)
_claims = lru_cache(2**16)(CLAIM.findall)


@lru_cache(2**14)
def _steps(phrase: Phrase, context: int) -> list[tuple[Phrase, str, str]]:
    """Each piece with its word, after the pieces that lead to it."""
    return [
        (phrase[max(0, at - context) : at], phrase[at], word_of(phrase[at])) for at in range(1, len(phrase))
    ]


@lru_cache(2**14)
def _counts(phrase: Phrase) -> Counter[str]:
    return Counter(map(word_of, phrase))


def _repeatable(known: Sequence[Phrase]) -> set[str]:
    counts = list(map(_counts, known))
    twice = Counter(word for own in counts if len(own) < own.total() for word in own if own[word] > 1)
    return {word for word in twice if twice[word] > max(1, _OFTEN * sum(word in own for own in counts))}


def _rivals(bits: dict[str, int], known: Sequence[Phrase]) -> dict[str, int]:
    """For each word, the bits of those that contradict it, as "women" does "men".

    No known caption has both, although they stand between the same words, or chance would have joined them.
    """
    holders, places = dict.fromkeys(bits, 0), {word: set[str]() for word in bits}
    for number, phrase in enumerate(known):
        for word, place in _places(phrase):
            if word in holders:
                holders[word] |= 1 << number
                places[word].add(place)
    rivals, enough = dict.fromkeys(bits, 0), _EXPECTED * len(known)
    held = [(word, mask, mask.bit_count()) for word, mask in holders.items() if mask]
    for (one, ours, count), (other, theirs, others) in combinations(held, 2):
        if not ours & theirs and (count * others >= enough or not places[one].isdisjoint(places[other])):
            rivals[one] |= bits[other]
            rivals[other] |= bits[one]
    return rivals


@lru_cache(2**14)
def _places(phrase: Phrase) -> list[tuple[str, str]]:
    """Each word, with the two that it stands between."""
    words = list(map(word_of, phrase))
    return [(words[at], f"{words[at - 1]}{END}{words[at + 1]}") for at in range(1, len(words) - 1)]


def _has_pair(phrase: Phrase, word: str) -> bool:
    return (word_of(phrase[-1]), word) in pairwise(map(word_of, phrase))


def _is_closed(text: str) -> bool:
    return text.count('"') % 2 == 0 and all(
        text.count(left) == text.count(right) for left, right in _BRACKETS.items()
    )


def _with_object(claim: str, rest: str) -> str:
    """A share is a claim about the word after it: "100% cotton" does not state "100% wool"."""
    return word_of(" ".join([claim, *rest.split()[:1]]) if _SHARE.search(claim) else claim)


def _stated(text: str) -> Iterator[str]:
    """The claims that a fact makes. "Not waterproof" makes none."""
    made = (claim for claim in CLAIM.finditer(text) if not _DENIAL.search(text, 0, claim.start()))
    return (_with_object(claim[0], text[claim.end() :]) for claim in made)


class Writer:
    """One image's chances and facts, and the known captions of the images nearest to it."""

    def __init__(self, chances: Chances, known: Sequence[Phrase], facts: Facts) -> None:
        self._chances, self._known = chances, known
        self._stated = {claim for value in facts.values() for claim in _stated(value)}
        self._facts = set(map(word_of, facts.values()))
        self._words = {term: chance for term, chance in chances.items() if isinstance(term, str)}
        self._gains = {term: PAIRS * chance for term, chance in chances.items()}
        self._gains |= {word: (1 - PAIRS) * chance for word, chance in self._words.items()}
        self._length = sum(self._words.values()) + 2 * PAIRS
        self._picked = nlargest(BEAMS, ((self._overlap(own), own) for own in known), key=itemgetter(0))

    def write(self, context: int | None) -> tuple[str, float]:
        """The best of the known captions and, with a `context`, of those composed; and its expected overlap."""
        composed = nlargest(BEAMS, self._compose(context)) if context else []
        found = self._picked + [(own, phrase) for own, phrase in composed if _is_closed(text_of(phrase))]
        honest = [self._honest(phrase) for _, phrase in nlargest(BEAMS, found, key=itemgetter(0))]
        best = max(honest, key=self._overlap)
        return text_of(best), self._overlap(best)

    def _overlap(self, phrase: Phrase) -> float:
        """About the F1 of words and pairs against a caption of the expected length."""
        gains = self._gains
        return 2 * sum([gains.get(term, 0) for term in _terms(phrase)]) / (len(phrase) - 2 + self._length)

    @cached_property
    def _rules(self) -> tuple[dict[str, int], dict[str, int], set[str]]:
        """A bit for each word that may be written, the bits of its rivals, and the words that may come twice."""
        likeliest = nlargest(_WORDS, self._words, key=self._words.__getitem__)
        bits = {word: 1 << place for place, word in enumerate(likeliest)}
        return bits, _rivals(bits, self._known), _repeatable(self._known)

    def _compose(self, context: int) -> Iterator[tuple[float, Phrase]]:
        """Beam search. A piece may follow only where a known caption has it after the same `context` pieces.

        A word comes twice only if known captions repeat it, a pair never does, and rivals exclude each other.
        """
        (bits, rivals, repeatable), gains = self._rules, self._gains
        follows: dict[Phrase, dict[str, tuple[str, float, float]]] = defaultdict(dict)
        for phrase in self._known:
            for before, piece, word in _steps(phrase, context):
                if (word in bits or piece == END) and piece not in follows[before]:
                    follows[before][piece] = (
                        word,
                        gains.get(word, 0),
                        gains.get((word_of(before[-1]), word), 0),
                    )
        beams: list[tuple[float, Phrase, int]] = [(0.0, (START,), 0)]
        for size in range(max(map(len, self._known)) - 1):
            grown = []
            for gain, phrase, used in beams:
                for piece, (word, own, pair) in follows[phrase[-context:]].items():
                    if piece == END:
                        yield 2 * (gain + pair) / (size + self._length), (*phrase, END)
                    elif not used & (bits[word] | rivals[word]):
                        grown.append((gain + own + pair, (*phrase, piece), used | bits[word]))
                    elif word in repeatable and used & bits[word] and not _has_pair(phrase, word):
                        grown.append((gain + pair, (*phrase, piece), used))
            if not (beams := nlargest(BEAMS, grown, key=itemgetter(0))):
                return

    def _honest(self, phrase: Phrase) -> Phrase:
        """Without each clause whose claim is neither stated nor sure or, in the first clause, the claim alone."""
        claims = {
            claim
            for piece, after in pairwise(phrase)
            for claim in _claims(piece)
            if word_of(piece) not in self._facts
            and self._words.get(word_of(piece), 0) < SURE
            and _with_object(claim, after.strip(END)) not in self._stated
        }
        if not claims:
            return phrase
        first, *others = _CLAUSE.split(text := text_of(phrase))
        first = CLAIM.sub(lambda claim: "" if claim[0] in claims else claim[0], first)
        kept = [clause for clause in others if claims.isdisjoint(CLAIM.findall(clause))]
        tidy = regex.sub(r"\s*\(\s*\)|\s+(?=[,;.!?\s])|^[\s,;-]+|[\s,;、，-]+$", "", "".join([first, *kept]))
        return phrase_of(tidy + "." if text.endswith(".") and tidy[-1:].isalnum() else tidy)
