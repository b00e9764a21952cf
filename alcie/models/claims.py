"""Claims in a caption that no photograph can show."""

import re
import unicodedata
from collections.abc import Callable, Iterable

WORDS = (
    *("recycled", "organic", "sustainable", "sustainably", "vegan", "fair trade", "certified", "genuine"),
    *("handmade", "made in", "imported", "waterproof", "water repellent", "water resistant", "windproof"),
    *("hypoallergenic", "antibacterial", "washable", "machine wash", "dry clean", "warranty"),
)
_UNITS = (
    r"%|[\"″”]|°|per ?cent|[mck]?m|(?:milli|centi)?met(?:re|er)s?|inch(?:es)?|in\.|ft|f(?:oo|ee)t|[mk]?g|"
    r"(?:kilo)?grams?|oz|ounces?|lbs?|pounds?|[mcd]?l|lit(?:re|er)s?|den(?:ier)?|gsm|k|ct|[ck]arats?|[gt]b|mah|w|v"
)
_NUMBER = r"\d{1,9}(?:[.,/]\d{1,9})?"
_MEASURE = rf"{_NUMBER}(?:[ -]?x[ -]?{_NUMBER}){{0,2}}[ -]?(?:{_UNITS})"
# Scripts from Thai on leave no spaces between words, so their letters do not join a word to its neighbour.
_LETTER = r"[^\W_\u0e00-\U0010ffff]"


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _pattern(phrase: str) -> str:
    words = re.split(r"[\s-]+", phrase)
    before, after = (re.match(_LETTER, end) for end in (phrase[0], phrase[-1]))
    body = r"[\s-]*".join(map(re.escape, words))
    return f"{f'(?<!{_LETTER})' if before else ''}{body}{f'(?!{_LETTER})' if after else ''}"


def claim_pattern(own: Iterable[str] = ()) -> re.Pattern[str]:
    """Matches measures and listed words. Case, and hyphens for spaces, do not matter."""
    phrases = sorted(
        filter(None, {_folded(word).strip(" \t-") for word in (*WORDS, *own)}), key=len, reverse=True
    )
    measure = rf"(?<!{_LETTER}){_MEASURE}(?!(?<={_LETTER}){_LETTER})"
    return re.compile("|".join([measure, *map(_pattern, phrases)]), re.IGNORECASE)


def claim_finder(own: Iterable[str] = ()) -> Callable[[str], list[str]]:
    """A function from a caption to its claims."""
    pattern = claim_pattern(own)
    return lambda caption: list(dict.fromkeys(pattern.findall(_folded(caption))))
