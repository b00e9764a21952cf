"""Cutting the loops out of a caption. An exported captioner carries this file's text, so it imports no ALCIE."""

import unicodedata

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}]\p{{M}}*|(?:(?![{_UNSPACED}])[\p{{L}}\p{{M}}\p{{N}}])+")


def _first_loop(words: list[str]) -> tuple[int, int] | None:
    """Where the shortest loop's second round starts, and where the loop ends."""
    for size in range(1, len(words) // 2 + 1):
        run = 0
        for at in range(size, len(words) + 1):
            if at < len(words) and words[at] == words[at - size]:
                run += 1
            elif run < max(size, 2):
                run = 0
            else:  # A last round that the caption's end cut short goes too.
                return at - run, at if at == len(words) else at - run % size
    return None


def cut_loops(caption: str) -> str:
    """Keep just one of a word that comes three times in a row, or of a longer phrase that comes twice."""
    while True:
        found = list(_WORD.finditer(caption))
        loop = _first_loop([unicodedata.normalize("NFC", word[0]).lower() for word in found])
        if loop is None:
            return caption
        caption = caption[: found[loop[0] - 1].end()] + caption[found[loop[1] - 1].end() :]
