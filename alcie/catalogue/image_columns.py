"""For `alcie init`: which column of a table, or which pattern of columns, names its images."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.data.domains import some
from alcie.data.paths import IMAGE_SUFFIXES, paths_in

_TRIED = 200
_AS_MANY = 0.9
_PATH, _NAME, _STEM = range(3)
"""How much of a file's place a cell gives."""
Files = dict[str, list[tuple[str, str]]]


class _Way(NamedTuple):
    gives: int
    heading: str
    pattern: str


class _Place(NamedTuple):
    """A file, without its suffix, that a cell may name; and the pattern for it, as a folder and the rest."""

    gives: int
    folder: str
    name: str
    file: str


def are_images(cells: pd.Series) -> bool:
    """Whether most cells hold paths or links of images."""
    firsts = [paths[0] for paths in map(paths_in, cells[:: max(1, len(cells) // _TRIED)]) if paths]
    return sum(path.lower().partition("?")[0].endswith(IMAGE_SUFFIXES) for path in firsts) > len(firsts) / 2


def _image_files(root: Path) -> Files:
    """The images up to three folders down: for each name without its suffix, the folders and the suffixes."""
    files = defaultdict(list)
    for folder, inner, names in os.walk(root, followlinks=True):
        parts = Path(folder).relative_to(root).parts
        inner[:] = sorted(name for name in inner if len(parts) < 3 and not name.startswith("."))
        for stem, dot, suffix in (name.rpartition(".") for name in names):
            if (dot + suffix).lower() in IMAGE_SUFFIXES:
                files[stem].append(("".join(f"{part}/" for part in parts), dot + suffix))
    return files


def _places(heading: str, cell: str, root: Path, files: Files, widths: list[int]) -> Iterator[_Place]:
    if cell.lower().endswith(IMAGE_SUFFIXES):
        stem, inner = cell.rpartition("/")[2].rpartition(".")[0], cell[: cell.rfind("/") + 1]
        if any(map(os.path.isfile, (str(root / cell), f"{root}/{cell}"))):
            yield _Place(_PATH, "", heading, inner + stem)
        for folder, _ in files.get(stem, ()):
            if folder.endswith(inner) and folder != inner:
                yield _Place(_NAME, folder.removesuffix(inner), f"{{{heading}}}", folder + stem)
        return
    # A spreadsheet takes the zeros off an article number.
    for spec in ("", *(f":0>{width}" for width in widths if cell.isdigit())):
        for folder, suffix in files.get(stem := format(cell, spec[1:]), ()):
            name, last = f"{{{heading}{spec}}}{suffix}", Path(folder).name
            yield _Place(_STEM, folder, name, folder + stem)
            if last and cell.startswith(last):  # images/010/0108775015.jpg
                above = folder.removesuffix(last + "/")
                yield _Place(_STEM, above, f"{{{heading}:.{len(last)}}}/{name}", folder + stem)


def _finds(table: pd.DataFrame, root: Path) -> dict[_Way, dict[str, int]]:
    """For each way, the files that it finds, and the first row that names each."""
    files, found = _image_files(root), defaultdict[_Way, dict[str, int]](dict)
    widths, rows = (
        sorted({len(stem) for stem in files if stem.isdigit() and stem[0] == "0"}),
        table.to_numpy(),
    )
    for heading, cells in zip(map(str, table), rows.T, strict=True):
        having = defaultdict(list)
        for at, own in enumerate(cells):
            for path in paths_in(own):
                having[path.replace("\\", "/")].append(at)
        for cell, ats in having.items():
            # The other cells of those rows may name a folder: images/{Type}/1.jpg
            naming = defaultdict(list)
            for at in ats:
                for other, own in zip(table, rows[at], strict=True):
                    if not {*other} & {*"{:}"}:  # A pattern cannot name such a heading.
                        naming[own].append((at, other))
            for gives, folder, name, file in _places(heading, cell, root, files, widths):
                found[_Way(gives, heading, folder + name)].setdefault(file, ats[0])
                for at, other in naming[last] if (last := Path(folder).name) else ():
                    pattern = f"{folder.removesuffix(last + '/')}{{{other}}}/{name}"
                    found[_Way(gives, heading, pattern)].setdefault(file, at)
    return found


def image_columns(table: pd.DataFrame, root: Path, usual: Collection[str]) -> list[str]:
    """Columns of paths, and patterns that name files in `root`, the likeliest first.

    Of those that find the most files, a `usual` heading leads, and then the one whose cells say the most.
    """
    tried = table.iloc[:: max(1, len(table) // _TRIED)]
    found = _finds(tried, root)
    elsewhere = [str(heading) for heading, cells in tried.items() if are_images(cells)]  # Such as links.
    most = max(map(len, found.values()), default=0)
    if most <= 1 and elsewhere:
        return [*(heading for heading in usual if heading in elsewhere), *elsewhere]
    widest = max(found, key=lambda way: len(found[way]), default=None)

    def is_likely(way: _Way) -> bool:
        """A column of file names may have gaps or repeats. It still counts under a usual heading, or where a column
        of numbers happens to match more files in the same folder."""
        count = len(found[way])
        if widest and way.gives != _STEM and count > 1:
            beside = {*map(os.path.dirname, found[way])} & {*map(os.path.dirname, found[widest])}
            if way.heading in usual or (beside and widest.gives == _STEM):
                return True
        return count >= _AS_MANY * most

    ranks = {way: (way.heading not in usual, way.gives) for way in filter(is_likely, found)}
    if not (ways := sorted(ranks, key=lambda way: (ranks[way], -len(found[way])))):
        return list(usual)
    best = ways[0]
    others = [way for way in ways if 2 * len(found[way].items() & found[best].items()) < len(found[best])]
    # Several columns of file names are views of one product, but any column of numbers may happen to match.
    rivals = [
        way
        for way in others
        if ranks[way] == ranks[best] and (way.gives == _STEM or way.heading == best.heading)
    ]
    if rivals:
        raise AlcieError(
            f"the images could be any of {some([way.pattern for way in (best, *rivals)], most=5)}. "
            "Name their folder with --images, or head the right column 'image'"
        )
    return [way.pattern for way in (best, *others)]
