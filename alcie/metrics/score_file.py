"""Scores for anyone's captions, in a table or in COCO's two files."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from alcie.data import read_table
from alcie.data.references import split_references
from alcie.errors import AlcieError
from alcie.metrics.captions import Scorer
from alcie.metrics.coco_files import read_coco
from alcie.metrics.settings import COCO, METRICS, BertScore

log = logging.getLogger(__name__)

_STRAIGHT = str.maketrans("‘’“”–—", "''\"\"--")
_IMAGE_COLUMNS = ("image_id", "image", "file_name", "filename")
_RUN_COLUMNS = ("after_domain", "test_domain")


def _tidy(text: str) -> str:
    import unicodedata

    return unicodedata.normalize("NFC", " ".join(text.replace("\0", " ").split()))


def _differ_in_typography(candidate: str, references: Sequence[str]) -> bool:
    """Whether straight quotes and plain dashes would make more of their words agree."""
    ours, theirs = set(candidate.split()), set(" ".join(references).split())
    straight = {word.translate(_STRAIGHT) for word in ours - theirs}
    return any(word.translate(_STRAIGHT) in straight for word in theirs - ours)


def _read_table(file: Path, candidates: str, references: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """Rows that give one image the same caption are that caption's references."""
    named = list(dict.fromkeys([candidates, *references]))
    taken = {name.lower() for name in named}
    table = read_table(file, named, [name for name in _IMAGE_COLUMNS + _RUN_COLUMNS if name not in taken])
    split = split_references if set(_RUN_COLUMNS) <= set(table) else lambda cell: [cell]
    images = next((table[name] for name in _IMAGE_COLUMNS if name in table), [""] * len(table))
    found = defaultdict(list)
    for row, (image, caption, *cells) in enumerate(
        zip(images, *(table[name] for name in [candidates, *references]), strict=True)
    ):
        found[image or row, caption] += [text for cell in cells for text in split(cell)]
    if len(found) < len(table):
        log.warning(
            "The %d rows hold %d captions, each scored with all of its image's references",
            len(table),
            len(found),
        )
    return [caption for _, caption in found], list(found.values())


def score_file(
    file: Path,
    candidates: str | None,
    references: str | Sequence[str],
    metrics: str | None,
    model: str | None,
    layer: int | None = None,
) -> dict[str, float]:
    """An empty candidate scores 0. A caption with no reference is left out, with a warning.

    `candidates` and `references` name a table's columns. Without `candidates`, `references` is COCO's annotations.
    """
    references = [references] if isinstance(references, str) else references
    if not candidates and (len(references) > 1 or Path(references[0]).suffix.lower() != ".json"):
        raise AlcieError(
            "Name a table's column of captions with --candidates, or give --references one .json file"
        )
    default = [name for name in METRICS if name != "product_kind"] if candidates else COCO
    names = [name.strip() for name in (metrics or "").split(",") if name.strip()]
    scorer = Scorer(names or default, BertScore(layer=layer, **{"model": model} if model else {}))

    cells = _read_table(file, candidates, references) if candidates else read_coco(file, Path(references[0]))
    pairs = [
        (_tidy(ours), list(filter(None, map(_tidy, theirs)))) for ours, theirs in zip(*cells, strict=True)
    ]
    source = ", ".join(f"'{name}'" for name in references)
    if not (kept := [pair for pair in pairs if pair[1]]):
        raise AlcieError(f"{file} has no caption in {'the column ' if candidates else ''}{source}")
    if len(kept) < len(pairs):
        log.warning("Left out %d row(s) with nothing in %s", len(pairs) - len(kept), source)
    ours, theirs = zip(*kept, strict=True)
    if unanswered := ours.count(""):
        log.warning("%d row(s) with nothing in '%s' score 0", unanswered, candidates or "caption")
    if "bleu4" in scorer.metrics and (mixed := sum(map(_differ_in_typography, ours, theirs))):
        log.warning(
            "%d row(s) write a word with different quotes or dashes (’ and '), which lowers BLEU", mixed
        )
    scorer.check()
    return scorer.score(ours, theirs)[0]
