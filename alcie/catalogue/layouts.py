"""A later table, read as far as possible as the run's own was."""

import logging
from collections.abc import Callable, Collection, Iterator
from itertools import combinations
from pathlib import Path

from alcie.base.errors import AlcieError
from alcie.catalogue import marks
from alcie.config.data import Data
from alcie.data.headers import fold
from alcie.data.source import Source

log = logging.getLogger(__name__)
_OPTIONAL = ("split", "category", "id", "product")


def _without(data: Data, names: Collection[str]) -> Data:
    return data.model_copy(update={"columns": data.columns.model_copy(update=dict.fromkeys(names))})


def _layouts(data: Data, fixed: Collection[str]) -> Iterator[Data]:
    """The run's columns, less ever more of those that a table can do without; and at last the usual names."""
    named = [name for name in (*_OPTIONAL, "image", "caption") if getattr(data.columns, name)]
    free = [name for name in named if not {"data.columns", f"data.columns.{name}"} & {*fixed}]
    optional = [name for name in free if name in _OPTIONAL]
    for count in range(len(optional) + 1):
        yield from (_without(data, names) for names in combinations(optional, count))
    usual = _without(data, free).model_copy(update={} if "data.reader" in fixed else {"reader": None})
    if usual != _without(data, optional):
        yield usual


def _found(source: Source) -> int:
    images = source.rows["image"].dropna()
    return sum(Path(image[:1000]).exists() for image in images[:: max(1, len(images) // 20)])


def _first(given: Data, fixed: Collection[str], read: Callable[[Data], Source]) -> tuple[Source, Data]:
    errors = []
    for data in _layouts(given, fixed):
        try:
            return read(data), data
        except AlcieError as error:
            errors.append(error)
    raise errors[0]


def read_later(
    given: Data, root: Path | None, read: Callable[[Data], Source], fixed: Collection[str] = ()
) -> tuple[Source, Data]:
    """The table, with the settings that fit it. The keys in `fixed` are the command's own, and never give way.

    Its images lie beside it or, if more are there, beside the table that it was filled from, or in `root`.
    """
    source, data = _first(given, fixed, read)
    if not data.image_root:
        folders = [
            folder for folder in (*marks.roots(source), root) if folder and folder.expanduser().is_dir()
        ]
        rooted = [data.model_copy(update={"image_root": folder}) for folder in folders]
        source, data = max(
            [(source, data), *((read(one), one) for one in rooted)], key=lambda one: _found(one[0])
        )
    if given.columns.product and not data.columns.product and data.columns.image == given.columns.image:
        log.warning("%s has no column %r, so each row is a product", given.path, given.columns.product)
    present, facts = {fold(str(heading)) for heading in source.extras}, data.columns.facts or []
    if lacking := [name for name in facts if fold(name) not in present]:
        log.warning(
            "%s has no column %s, which the run knows as a fact", given.path, ", ".join(map(repr, lacking))
        )
        columns = data.columns.model_copy(
            update={"facts": [name for name in facts if name not in lacking] or None}
        )
        data = data.model_copy(update={"columns": columns})
    return source, data
