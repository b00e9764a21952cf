"""Whether a product's title gets one thing right or wrong, which a caption cannot do by hedging."""

from collections.abc import Callable, Sequence

from alcie.metrics.seam import References
from alcie.metrics.text import words

COLOURS = frozenset(
    (
        *(
            "beige",
            "black",
            "blue",
            "bronze",
            "brown",
            "burgundy",
            "charcoal",
            "copper",
            "coral",
            "cream",
            "gold",
        ),
        *(
            "green",
            "grey",
            "ivory",
            "khaki",
            "lavender",
            "magenta",
            "maroon",
            "mauve",
            "multicoloured",
            "mustard",
        ),
        *(
            "navy",
            "olive",
            "orange",
            "peach",
            "pink",
            "purple",
            "red",
            "rust",
            "silver",
            "tan",
            "taupe",
            "teal",
        ),
        *("turquoise", "white", "yellow"),
    )
)
_SPELLINGS = {"gray": "grey", "golden": "gold", "multicolored": "multicoloured"}


def _agree(part: Callable[[str], object], candidates: Sequence[str], references: References) -> list[float]:
    return [float(part(text) in map(part, own)) for text, own in zip(candidates, references, strict=True)]


def first_word(candidates: Sequence[str], references: References) -> list[float]:
    """1 where a caption starts as a reference does. In most shops' titles, that word is the brand's."""
    return _agree(lambda text: words(text)[:1], candidates, references)


def colours(candidates: Sequence[str], references: References) -> list[float]:
    """1 where a caption names just the colours that a reference names, be that none."""
    return _agree(
        lambda text: COLOURS & {_SPELLINGS.get(own, own) for own in words(text)}, candidates, references
    )
