"""Finding and cutting a caption's loops. An exported captioner carries this file's text, so it imports no ALCIE."""

import unicodedata
from collections.abc import Iterator

import regex

# These scripts put no space between words, so each character counts as one, with its marks.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_LETTER = r"[\p{L}\p{M}\p{N}]"
_WORD = regex.compile(rf"(?={UNSPACED}){_LETTER}\p{{M}}*|(?:(?!{UNSPACED}){_LETTER})+")


def _words(caption: str) -> list[str]:
    return [unicodedata.normalize("NFC", word).lower() for word in _WORD.findall(caption)]


def _loops(words: list[str]) -> Iterator[tuple[int, int, int]]:
    """Each loop as far as it has come: the words in one round, where the second round starts, and where it ends."""
    for size in range(1, len(words) // 2 + 1):
        run = 0
        for at in range(size, len(words)):
            run = run + 1 if words[at] == words[at - size] else 0
            if run >= max(size, 2):
                yield size, at + 1 - run, at + 1


def repetitive(caption: str) -> bool:
    """Whether a word comes three times in a row, or a longer phrase twice in a row."""
    return any(_loops(_words(caption)))


def cut_loops(caption: str) -> str:
    """Keep one round of the loop in which the length limit stopped a caption, perhaps in the middle of a word.

    A repetition that the model left by itself, as in "30 x 30 x 30 cm", is no such loop.
    """
    words = _words(caption)
    starts = [
        start
        for size, start, end in _loops(words)
        if end == len(words) or (end == len(words) - 1 and words[end - size].startswith(words[end]))
    ]
    return caption[: list(_WORD.finditer(caption))[min(starts) - 1].end()] if starts else caption
