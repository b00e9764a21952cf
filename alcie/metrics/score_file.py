"""Scores for anyone's captions, in a table or in COCO's two files."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from alcie.base.errors import AlcieError
from alcie.config.metrics import CIDERS, COCO, METRICS, BertScore
from alcie.data import read_table
from alcie.data.cells import LONGEST_CAPTION, clean_cells, split_references
from alcie.metrics.bertscore import baseline_file
from alcie.metrics.captions import Scorer
from alcie.metrics.coco_files import read_coco
from alcie.metrics.text import weightless

log = logging.getLogger(__name__)

_STRAIGHT = str.maketrans("‘’“”–—", "''\"\"--")
_PITFALLS: list[tuple[str, Callable[[str], str], str]] = [
    (
        "bleu4",
        lambda word: word.translate(_STRAIGHT),
        "different quotes or dashes (’ and '), which lowers BLEU",
    ),
    ("bleu4", str.lower, "different capitals, which lowers bleu4 but not coco_bleu4"),
    (
        "cider",
        lambda word: word.strip('.,;:!?"“”'),
        "different punctuation beside it (dress and dress.), which lowers cider but not coco_cider",
    ),
]
_IMAGE_COLUMNS = ("image_id", "image", "file_name", "filename")
_RUN_COLUMNS = ("after_domain", "test_domain")


def _agree_if(change: Callable[[str], str], candidate: str, references: Sequence[str]) -> bool:
    """Whether more of their words would agree, were each changed."""
    ours, theirs = set(candidate.split()), set(" ".join(references).split())
    changed = set(map(change, ours - theirs)) & set(map(change, theirs))
    return bool(changed - {""})


def _warn(ours: Sequence[str], theirs: Sequence[Sequence[str]], metrics: Sequence[str]) -> None:
    """Name what lowers a score and is no fault of the captions."""
    for metric, change, what in _PITFALLS:
        if metric in metrics and (rows := sum(map(partial(_agree_if, change), ours, theirs))):
            log.warning("%d row(s) write a word with %s", rows, what)
    if (ciders := [metric for metric in metrics if metric in CIDERS]) and weightless(theirs):
        log.warning(
            "%s is 0 whatever the captions: it weighs words by their rarity among the references, "
            "so it needs several images with different ones. Score a whole test set at once",
            " and ".join(ciders),
        )


def _clean(file: Path, ours: list[str], theirs: list[list[str]]) -> list[tuple[str, list[str]]]:
    """Each candidate and its references as plain text."""
    cleaned, notes = clean_cells([*ours, *chain(*theirs)])
    if (
        longest := max((len(text) for cell in cleaned for text in split_references(cell)), default=0)
    ) > LONGEST_CAPTION:
        raise AlcieError(f"{file}: a caption has {longest:,} characters; the limit is {LONGEST_CAPTION:,}")
    if several := [cell for cell in cleaned[: len(ours)] if len(split_references(cell)) > 1]:
        raise AlcieError(
            f"{file} has a list of several candidates in {len(several):,} row(s). Keep one in each"
        )
    for note in notes:
        log.warning("%s", note)
    cells = iter(cleaned[len(ours) :])
    references = [[text for _ in own for text in split_references(next(cells)) if text] for own in theirs]
    return list(zip(cleaned, references, strict=False))


def _read_table(file: Path, candidates: str, references: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """Rows that give one image the same caption are that caption's references."""
    named = list(dict.fromkeys([candidates, *references]))
    taken = {name.lower() for name in named}
    table = read_table(file, named, [name for name in _IMAGE_COLUMNS + _RUN_COLUMNS if name not in taken])
    split = split_references if set(_RUN_COLUMNS) <= set(table) else lambda cell: [cell]
    images = next((table[name] for name in _IMAGE_COLUMNS if name in table), [""] * len(table))
    found: defaultdict[Any, list[str]] = defaultdict(list)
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
    encoder = BertScore(model=model or BertScore().model, layer=layer)
    unfit = (
        ["product_kind"] if baseline_file(encoder).is_file() else ["product_kind", "bertscore_f1_rescaled"]
    )
    default = [name for name in METRICS if name not in unfit] if candidates else COCO
    names = [name.strip() for name in (metrics or "").split(",") if name.strip()]
    scorer = Scorer(names or default, encoder)

    cells = _read_table(file, candidates, references) if candidates else read_coco(file, Path(references[0]))
    pairs = _clean(file, *cells)
    source = ", ".join(f"'{name}'" for name in references)
    if not (kept := [pair for pair in pairs if pair[1]]):
        raise AlcieError(f"{file} has no caption in {'the column ' if candidates else ''}{source}")
    if len(kept) < len(pairs):
        log.warning("Left out %d row(s) with nothing in %s", len(pairs) - len(kept), source)
    ours, theirs = zip(*kept, strict=True)
    if unanswered := ours.count(""):
        log.warning("%d row(s) with nothing in '%s' score 0", unanswered, candidates or "caption")
    _warn(ours, theirs, scorer.metrics)
    scorer.check()
    return scorer.score(ours, theirs)[0]
