"""The reasons to doubt a caption: as a table's cell `review`, and in plain words."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from alcie.metrics.text import words as words_of
from alcie.models.claims import claim_finder
from alcie.models.loops import repetitive

if TYPE_CHECKING:
    from alcie.models.captioner import Caption

_BETWEEN = "; "
_PLAIN = {
    "unlike any domain": "The photograph is blank, or unlike those that the run has learned from.",
    "empty": "No caption was written.",
    "loop": "The caption repeats itself.",
    "cut off": "The caption was cut off at the length limit.",
    "unknown word": "No training caption and no fact has this: {}.",
    "claim": "A photograph cannot show this: {}.",
    "low confidence": "The run is less sure of this caption than of most.",
}


class Doubter:
    """Finds the reasons. `words` are those that the run has met, as `know` adds them."""

    def __init__(
        self, words: Iterable[str] = (), least_confidence: float = 0.0, claims: Iterable[str] = ()
    ) -> None:
        self.words, self.least_confidence, self._claims_in = (
            set(words),
            least_confidence,
            claim_finder(claims),
        )

    def know(self, text: str) -> None:
        """A person has written these words."""
        self.words.update(words_of(text))

    def __call__(
        self, caption: "Caption", confidence: float, facts: Mapping[str, str], unlike: bool = False
    ) -> str:
        """The cell `review`, which is empty if nothing is found."""
        text, stated = caption.text, words_of(" ".join(facts.values()))
        unknown = [
            word for word in dict.fromkeys(words_of(text)) if word not in self.words and word not in stated
        ]
        claimed = self._claims_in(text)
        reasons = {
            "unlike any domain": unlike,
            "empty": not text,
            "loop": repetitive(text),
            "cut off": caption.truncated,
            f"unknown word: {', '.join(unknown)}": unknown,
            f"claim: {', '.join(claimed)}": claimed,
            "low confidence": confidence < self.least_confidence,
        }
        return _BETWEEN.join(reason for reason, found in reasons.items() if found)


def reasons_in(review: str) -> list[str]:
    """The reasons that a cell names."""
    return review.split(_BETWEEN) if review else []


def in_plain_words(review: str) -> list[str]:
    """A sentence for each of them."""
    parts = (reason.partition(": ") for reason in reasons_in(review))
    return [_PLAIN.get(name, "{1}").format(detail, name + mark + detail) for name, mark, detail in parts]
