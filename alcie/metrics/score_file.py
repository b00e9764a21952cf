"""Scores for a table of anyone's captions."""

import logging
from pathlib import Path

from alcie.data import read_table
from alcie.data.catalogue import tidy
from alcie.errors import AlcieError
from alcie.metrics.captions import Scorer
from alcie.metrics.settings import METRICS, BertScore

log = logging.getLogger(__name__)

_STRAIGHT = str.maketrans("‘’“”–—", "''\"\"--")


def _differ_in_typography(candidate: str, reference: str) -> bool:
    """Whether straight quotes and plain dashes would make more of their words agree."""
    ours, theirs = set(candidate.split()), set(reference.split())
    straight = {word.translate(_STRAIGHT) for word in ours - theirs}
    return any(word.translate(_STRAIGHT) in straight for word in theirs - ours)


def score_file(
    file: Path, candidates: str, references: str, metrics: str | None, model: str | None
) -> dict[str, float]:
    """An empty candidate scores 0. A row with no reference cannot be scored, and is left out with a warning."""
    names = [name.strip() for name in (metrics or "").split(",") if name.strip()]
    scorer = Scorer(
        names or [name for name in METRICS if name != "product_kind"],
        BertScore(model=model) if model else BertScore(),
    )
    table = read_table(file, list(dict.fromkeys([candidates, references]))).apply(tidy)
    if (empty := table[references] == "").all():
        raise AlcieError(f"{file} has no caption in the column '{references}'")
    if empty.any():
        log.warning("Left out %d row(s) with nothing in '%s'", empty.sum(), references)
    ours, theirs = table.loc[~empty, candidates], table.loc[~empty, references]
    if unanswered := (ours == "").sum():
        log.warning("%d row(s) with nothing in '%s' score 0", unanswered, candidates)
    if mixed := sum(map(_differ_in_typography, ours, theirs)):
        log.warning(
            "%d row(s) write a word with different quotes or dashes (’ and '), which lowers BLEU", mixed
        )
    scorer.check()
    return scorer.score(ours, theirs)[0]
