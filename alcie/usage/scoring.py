"""Scores for a table of anyone's captions."""

import logging
from pathlib import Path

from alcie.data import read_table
from alcie.errors import AlcieError
from alcie.metrics.captions import Scorer
from alcie.metrics.settings import METRICS, BertScore

log = logging.getLogger(__name__)


def score_file(
    file: Path, candidates: str, references: str, metrics: str | None, model: str | None
) -> dict[str, float]:
    """An empty candidate scores 0. A row with no reference cannot be scored, and is left out with a warning."""
    names = [name.strip().lower() for name in (metrics or "").split(",") if name.strip()]
    scorer = Scorer(
        names or [name for name in METRICS if name != "product_kind"],
        BertScore(model=model) if model else BertScore(),
    )
    table = read_table(file, list(dict.fromkeys([candidates, references])))
    if (empty := table[references] == "").all():
        raise AlcieError(f"{file} has no caption in the column '{references}'")
    if empty.any():
        log.warning("Left out %d row(s) with nothing in '%s'", empty.sum(), references)
    scorer.check()
    return scorer.score(table.loc[~empty, candidates], table.loc[~empty, references])[0]
