"""Whether a captioner can learn each training caption as it was written."""

import logging
import unicodedata
from collections import Counter

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.config.models import ModelSettings
from alcie.models.captioner import Captioner

log = logging.getLogger(__name__)
MOST_TOKENS = 1024
"""A longer caption is refused unless `max_tokens` allows it, since a batch's memory grows with its longest."""
_SHOWN = 20


def room(captioner: Captioner, settings: ModelSettings) -> int:
    """The tokens of the longest caption that can be learned."""
    allowed = max(MOST_TOKENS, settings.max_tokens)
    return min(allowed, captioner.positions or allowed)


def _visible(text: str) -> str:
    """Without spaces, and without characters that only steer the layout."""
    composed = "".join(unicodedata.normalize("NFC", text).split())
    return composed if text.isascii() else "".join(c for c in composed if unicodedata.category(c) != "Cf")


def _listed(captions: pd.DataFrame) -> str:
    """The characters that are lost, the commonest first."""
    counts = Counter[str]()
    for caption, learned in zip(captions["caption"], captions["learned"], strict=True):
        counts += Counter(_visible(caption)) - Counter(_visible(learned))
    shown = [each if each.isprintable() else f"U+{ord(each):04X}" for each, _ in counts.most_common(_SHOWN)]
    return " ".join(shown) + (f" and {len(counts) - _SHOWN} more" if len(counts) > _SHOWN else "")


def check_letters(
    captioner: Captioner, captions: pd.DataFrame, label: str, advice: str, allowed: bool
) -> None:
    """Stop if a caption that is `new` does not come back from its `tokens`, and warn of any other."""
    learned = captioner.detokenize(captions["tokens"].tolist())
    if learned is None:
        return
    captions = captions.assign(learned=learned)
    altered = captions[captions["caption"].map(_visible) != captions["learned"].map(_visible)]
    if len(own := altered[altered["new"]]) and not allowed:
        first, remedy = own.iloc[0], "The model of the profile `catalogue` can write any text"
        if _visible(first["caption"]).lower() == _visible(first["learned"]):
            remedy = "It has no capitals, so it needs data.lowercase=true"
        raise AlcieError(
            f"The tokenizer of models.{label} would lose characters in {len(own)} of {captions['new'].sum()} "
            f"training captions: {_listed(own)}. That of {first['id']}, {first['caption'][:80]!r}, would be "
            f"learned as {first['learned'][:80]!r}. {remedy}. {advice}"
        )
    if len(altered):
        log.warning(
            "The tokenizer of models.%s loses characters in %d of %d training captions: %s",
            *(label, len(altered), len(captions), _listed(altered)),
        )


def check_lengths(captions: pd.DataFrame, label: str, most: int) -> None:
    """Stop if a caption that is `new` has more than `most` tokens, and warn of any other."""
    long = captions[captions["tokens"].map(len) > most]
    if len(own := long[long["new"]]):
        first = own.iloc[0]
        raise AlcieError(
            f"{len(own)} training caption(s) are longer than the {most} tokens that models.{label} can learn: "
            f"that of {first['id']} has {len(first['tokens'])}. Shorten them, or start a run with a higher "
            f"models.{label}.max_tokens if its checkpoint has the positions"
        )
    if len(long):
        log.warning(
            "models.%s learns only the first %d tokens of %d training caption(s), with no end token",
            *(label, most, len(long)),
        )
