"""Stored runs keep the pretrained parts that they had, whatever the hub's newest are."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from alcie.base.errors import Damaged
from alcie.base.files import read_json
from alcie.models.hub import pin
from alcie.results.folders import read_manifest

_SCORER = re.compile(r"(\S+) \(revision (\w+)\)")
"""How scoring.json names a metric's model."""


def pin_revisions(runs: Iterable[Path]) -> None:
    """From now on, take each pretrained part of these runs, and of their metrics, at the revision that they record."""
    scorers: dict[str, str] = {}
    parts: dict[str, str] = {}
    for run in runs:
        with suppress(Damaged, OSError):  # Whoever needs such a file says what is wrong with it.
            parts |= read_manifest(run / "manifest.json").get("revisions", {})
            scorers.update(_SCORER.findall(" ".join(read_json(run / "scoring.json")["metrics"].values())))
    pin(scorers | parts)
