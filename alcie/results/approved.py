"""The captions that a person wrote or approved. Their photographs get them back, whatever the model would write."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from PIL.Image import Image

from alcie.base.files import read_csv
from alcie.data.facts import split_facts
from alcie.data.images import inspect, open_image, unsealed

FILE = "approved.csv"
COLUMNS = ["id", "product", "domain", "digest", "pixels", "facts", "caption", "replaces"]


def pixel_digest(image: str | Image) -> str:
    """What a photograph is known by once its file has been opened."""
    opened = open_image(image)
    return hashlib.sha256(repr(opened.size).encode() + opened.tobytes()).hexdigest()


def read_approved(folder: Path) -> pd.DataFrame:
    """A run's approved captions, the latest last."""
    if not (folder / FILE).is_file():
        return pd.DataFrame(columns=COLUMNS, dtype="str")
    return read_csv(folder / FILE, text=tuple(COLUMNS)).reindex(columns=COLUMNS, fill_value="")


class Approved:
    """Those captions by photograph. Where products share one, their facts tell them apart."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._known: dict[str, list[tuple[dict[str, str], str]]] = {}
        for digest, pixels, facts, caption in table[["digest", "pixels", "facts", "caption"]].to_numpy():
            for key in (digest, pixels):
                self._known.setdefault(key, []).insert(0, (split_facts(facts), caption))

    def caption(self, image: str | bytes | Image, facts: Mapping[str, str]) -> str | None:
        """The caption that was approved for a locator, a file's bytes or an open image, if any was."""
        if not self._known:
            return None
        if isinstance(image, Image):
            key = pixel_digest(image)
        else:
            key = inspect(image).digest if isinstance(image, str) else unsealed(image)[1]
        found = self._known.get(key, [])
        agreeing = (
            text for own, text in found if all(facts.get(name, fact) == fact for name, fact in own.items())
        )
        return next((text for own, text in found if own == facts), next(agreeing, None))
