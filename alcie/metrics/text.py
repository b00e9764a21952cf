"""How captions are split into words, and whether one loops."""

import unicodedata

import regex

_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")


def words(caption: str) -> list[str]:
    """Lower-cased runs of letters and digits: rouge-score's tokens, except that "crêpe" stays whole."""
    return _WORD.findall(unicodedata.normalize("NFC", caption).lower())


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
