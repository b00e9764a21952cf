"""The characters that a captioner's tokenizer loses, found by tokenising and decoding each one."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from alcie.base.errors import AlcieError
from alcie.models.captioner import Captioner

log = logging.getLogger(__name__)
TOLERATED = 0.02
"""The share of a domain's captions that may lose a letter or a digit."""
_SHOWN = 20


def _plain(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).split())


def _characters(caption: str) -> set[str]:
    return {each for each in set(unicodedata.normalize("NFC", caption)) if _plain(each)}


def lost_characters(captioner: Captioner, captions: Iterable[str], max_tokens: int) -> dict[str, str]:
    """Each character that does not come back from its tokens, with what comes in its place."""
    characters = sorted(_characters("".join(set(captions))))
    tokens = captioner.tokenize(characters)
    return {
        character: back
        for character, ids, back in zip(characters, tokens, captioner.detokenize(tokens) or (), strict=False)
        if _plain(back) != _plain(character) and len(ids) < max_tokens
    }


def _listed(counts: Counter[str]) -> str:
    shown = [each if each.isprintable() else f"U+{ord(each):04X}" for each, _ in counts.most_common(_SHOWN)]
    return " ".join(shown) + (f" and {len(counts) - _SHOWN} more" if len(counts) > _SHOWN else "")


class Letters:
    """What one captioner would lose of some captions, each of which belongs to a domain."""

    def __init__(
        self,
        captioner: Captioner,
        label: str,
        max_tokens: int,
        captions: Sequence[str],
        domains: Sequence[str],
    ) -> None:
        changed = lost_characters(captioner, captions, max_tokens)
        lost = {each for each, back in changed.items() if _plain(back).lower() != _plain(each).lower()}
        letters = {each for each in lost if unicodedata.category(each)[0] in "LMN"}
        self._label, self._uncased, self._sizes = label, len(lost) < len(changed), Counter(domains)
        held = [_characters(caption) & lost for caption in captions] if lost else []
        self._lost, self._hit = Counter(each for own in held for each in sorted(own)), sum(map(bool, held))
        self._garbled: dict[str, list[set[str]]] = {}
        for own, domain in zip(held, domains, strict=False):
            if own & letters:
                self._garbled.setdefault(domain, []).append(own & letters)

    def warn(self) -> None:
        """Name every lost character, the commonest first."""
        if self._lost:
            log.warning(
                "The tokenizer of models.%s loses characters in %d of %d training captions: %s",
                *(self._label, self._hit, self._sizes.total(), _listed(self._lost)),
            )
        if self._uncased:
            log.warning("The tokenizer of models.%s has no capitals, so it learns lower case", self._label)

    def refuse(self, domains: Iterable[str], advice: str) -> None:
        """Stop if one of these domains would be learned emptied or garbled."""
        for domain in domains:
            garbled, size = self._garbled.get(domain, []), self._sizes[domain]
            if len(garbled) > TOLERATED * size:
                letters = Counter(each for own in garbled for each in sorted(own))
                raise AlcieError(
                    f"The tokenizer of models.{self._label} would lose letters in {len(garbled)} of the {size} "
                    f"training captions of '{domain}': {_listed(letters)}. The model of the profile `catalogue` "
                    f"can write any language. {advice}"
                )
