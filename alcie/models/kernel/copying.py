"""Facts within captions. Where a stored caption names its product's brand, a new product's brand can stand instead."""

from collections.abc import Sequence
from functools import lru_cache

import regex

from alcie.models.fact_words import Facts
from alcie.models.kernel.phrases import Phrase, Term, phrase_of, terms_of, word_of

_MARK = "\x05"
_CODE = regex.compile(r"[\d.,]+|[a-z]|yes|no|true|false")


def _title(text: str) -> str:
    return regex.sub(r"(?<=\w['’])S\b", "s", text.title())


_CASES = (str, str.lower, str.upper, _title, str.capitalize)


def is_code(value: str) -> bool:
    """Whether a caption may well hold this fact by chance, as "Pack of 2" does the size 2."""
    return bool(_CODE.fullmatch(word_of(value)))


def named_in(phrases: Sequence[Phrase], facts: Facts) -> list[str]:
    """The names of the facts that these `joined` captions hold."""
    words = {word_of(piece) for phrase in phrases for piece in phrase} if facts else ()
    return [name for name, value in facts.items() if word_of(value) in words]


@lru_cache(2**14)
def _size(value: str) -> int:
    return len(phrase_of(value)) - 2


def joined(phrase: Phrase, facts: Facts) -> Phrase:
    """The same caption, with each fact that it names as one piece."""
    for value in sorted(facts.values(), key=len, reverse=True):
        if (size := _size(value)) > 1 and word_of(value) in "".join(phrase).casefold():
            for at in range(len(phrase) - size - 1, 0, -1):
                if word_of(run := "".join(phrase[at : at + size])) == word_of(value):
                    phrase = (*phrase[:at], run, *phrase[at + size :])
    return phrase


def marked_terms(phrase: Phrase, facts: Facts) -> list[Term]:
    """Its words and pairs, in which a word that is a fact carries that fact's name."""
    if not facts:
        return terms_of(phrase)
    marks = {word_of(value): f"{name}{_MARK}{word_of(value)}" for name, value in facts.items()}
    return terms_of(phrase, marks)


def is_marked(term: Term) -> bool:
    """Whether a word, or one of a pair, carries a fact's name."""
    return _MARK in "".join(term)


def term_for(term: Term, facts: Facts) -> Term:
    """A marked term as it reads for a product with these facts. A fact that is unknown keeps its stored word."""
    if isinstance(term, tuple):
        return _word_for(term[0], facts), _word_for(term[1], facts)
    return _word_for(term, facts)


def _word_for(marked: str, facts: Facts) -> str:
    name, _, word = marked.rpartition(_MARK)
    return word_of(facts[name]) if name in facts else word


def recast(phrase: Phrase, stored: Facts, facts: Facts) -> Phrase:
    """A stored caption with a new product's facts in place of its own, and in the letter case that it gave those."""
    swaps = {word_of(value): (value, facts[name]) for name, value in stored.items() if name in facts}
    if not swaps:
        return phrase
    return tuple(
        _swapped(piece, *swaps[word_of(piece)]) if word_of(piece) in swaps else piece for piece in phrase
    )


@lru_cache(2**14)
def _swapped(piece: str, old: str, new: str) -> str:
    for case in _CASES:
        if case(old) in piece:
            return piece.replace(case(old), case(new), 1)
    return piece[: len(piece) - len(piece.lstrip())] + new
