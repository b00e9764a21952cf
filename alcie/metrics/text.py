"""How captions are split into words, and whether one loops."""

import unicodedata
from collections.abc import Sequence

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


def repetitive(caption: str) -> bool:
    """Whether a word comes three times in a row, or a longer phrase twice in a row."""
    tokens = words(caption)
    for size in range(1, len(tokens) // 2 + 1):
        run = 0
        for earlier, later in zip(tokens, tokens[size:], strict=False):
            run = run + 1 if earlier == later else 0
            if run >= max(size, 2):
                return True
    return False
