"""`alcie init`: from a table's headings and cells to a first parameter file, for its owner to check."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.targets import write_targets
from alcie.catalogue.image_columns import are_images, image_columns
from alcie.config.data import Data
from alcie.data import Dataset, load_dataset, log_reading
from alcie.data.domains import some
from alcie.data.headers import Wanted, fold
from alcie.data.readers import recognised
from alcie.data.readers.table import USUAL_HEADINGS, VARIANTS, grouped
from alcie.data.tables import cell_text, read_columns

_TRIED = 200
_MOST_CATEGORIES = 100
_MOST_FACTS = 6
_OFTEN = 0.2
_TELLS = 0.01
_SLIPS = 0.05
_FACT = re.compile("name|title|brand|vendor|colou?r|material")
_CATEGORY = re.compile("categor|type|class|kind|department|group")
_NOT_CATEGORY = re.compile("colou?r|size|gender|season|price|brand|status|split|stock")
_PRODUCT = re.compile("(product|style|model|parent|itemgroup)(id|code|no|nr|number|sku)?")
Choices = list[str]
"""Headings that could hold a field, the likeliest first."""


def _usual(name: str, table: pd.DataFrame) -> Choices:
    return [heading for usual in USUAL_HEADINGS[name] for heading in table if fold(heading) == fold(usual)]


def _captions(table: pd.DataFrame) -> Choices:
    """Columns of varied prose, the longest first. A usual heading leads, unless few rows fill it."""
    prose = {}
    for heading, cells in table.items():
        words = cells.str.count(r"[^\W\d]{2,} |[\u3000-\u9fff]").mean()
        if words >= 1 and cells.nunique() > len(cells) / 4 and not are_images(cells):
            prose[str(heading)] = words
    usual = _usual("caption", table)
    filled = [name for name in usual if (table[name] != "").mean() > (0 if fold(name) == "caption" else 0.25)]
    return [*filled, *sorted(prose, key=prose.__getitem__, reverse=True), *usual]


def _telling(cells: pd.Series, captions: pd.Series) -> float:
    """How much of the captions' choice of words a column explains beyond chance: its adjusted R²."""
    step = max(1, len(cells) // (5 * _TRIED))
    words = captions[::step].map(_words).map("|".join).str.get_dummies().astype(float)
    groups = words.groupby(cells[::step])
    if not 1 < groups.ngroups < len(words) or not (total := words.var().sum()):
        return 0
    within = ((words - groups.transform("mean")) ** 2).to_numpy().sum() / (len(words) - groups.ngroups)
    return float(1 - within / total)


def _bits(cells: pd.Series) -> float:
    shares = cells.value_counts(normalize=True)
    return float(-(shares * np.log2(shares)).sum())


def _categories(table: pd.DataFrame, captions: pd.Series) -> Choices:
    """Columns of a few repeated names that tell of the captions. Headings only order them: `colour` comes last."""
    usual = [heading for heading in _usual("category", table) if table[heading].nunique() > 1]
    few = [
        str(heading)
        for heading, cells in table.items()
        if 1 < cells.nunique() <= min(_MOST_CATEGORIES, len(cells) / 3)
        and (cells.str.contains(r"[^\W\d]").mean() > 0.5 or _CATEGORY.search(fold(str(heading))))
    ]
    telling = {heading: _telling(table[heading], captions) for heading in {*usual, *few}}
    unlikely = {heading for heading in telling if _NOT_CATEGORY.search(fold(heading))}
    dense = {heading: share / _bits(table[heading]) for heading, share in telling.items()}
    best = max((dense[heading] for heading in dense.keys() - unlikely), default=0)
    few = [heading for heading in few if dense[heading] >= max(_TELLS, best / 2)]
    few.sort(key=lambda name: (name in unlikely, not _CATEGORY.search(fold(name)), -telling[name]))
    return [*(heading for heading in usual if telling[heading] >= _TELLS), *few, *usual]


def _products(table: pd.DataFrame) -> Choices:
    """Those that tie the most rows together come first, since a variant's number lets its product leak.

    One that parts the rows of the usual column's products, or holds words and not codes, comes last.
    """
    usual, named = _usual("product", table), [name for name in table if _PRODUCT.fullmatch(fold(name))]
    named = [name for name in [*usual, *named] if name in usual or table[name].nunique() > len(table) / 20]

    def rank(name: str) -> tuple[bool, int]:
        filled, first = table[name][table[name] != ""], table[named[0]]
        coded = fold(name) not in ("style", "model") or filled.str.fullmatch(r"\S*\d\S*").mean() > 0.5
        parting = (filled.groupby(first.mask(first == "")).nunique() > 1).mean() > _SLIPS
        read = grouped(table[name], name, first if fold(named[0]) in map(fold, VARIANTS) else None)
        return filled.empty or parting or not coded, -read[read != ""].duplicated().sum()

    return sorted(named, key=rank)


def guess_columns(file: Path, root: Path) -> dict[str, Choices]:
    """For each field, the columns that could hold it."""
    table = read_columns(file, Wanted({})).whole.map(cell_text).astype("str")
    if table.empty:
        raise AlcieError(f"{file} has no rows")
    choices = {"image": image_columns(table, root, _usual("image", table)), "caption": _captions(table)}
    if not choices["image"]:
        raise AlcieError(
            f"no column of {file} names the images in {root}; it has {some(list(table), most=30)}. "
            "Name the images' folder with --images"
        )
    if not choices["caption"]:
        raise AlcieError(f"no column of {file} looks like captions; head the one to learn 'caption'")
    taken = {choices["image"][0], choices["caption"][0]}
    choices["product"] = [heading for heading in _products(table) if heading not in taken]
    others = table.drop(columns=[*taken, *choices["product"][:1]], errors="ignore")
    choices["category"] = _categories(others, table[choices["caption"][0]])
    return {name: list(dict.fromkeys(found)) for name, found in choices.items()}


def _words(text: str) -> set[str]:
    """Words by their first letters, so that a plural meets its singular. Scripts without spaces go by characters."""
    return {word[:5].rstrip("s") for word in re.findall(r"[\u3040-\u9fff]|[^\W\d_]{3,}", text.casefold())}


def _shares(cells: pd.Series, captions: pd.Series) -> tuple[float, float]:
    """The share of captions that hold a word of their row's cell, and the share that its words nearly make up."""
    step = max(1, len(cells) // _TRIED)
    pairs = zip(cells[::step].map(_words), captions[::step].map(_words), strict=True)
    covered = pd.Series([len(cell & caption) / max(1, len(caption)) for cell, caption in pairs if cell])
    return ((covered > 0).mean(), (covered >= 0.8).mean()) if len(covered) else (0, 0)


def _facts(dataset: Dataset) -> Choices:
    """Other columns whose words the captions use, but for those that say nearly all of a caption."""
    used, shares = set(dataset.reading.columns.values()), {}
    for heading, cells in dataset.extras.items():
        if heading not in used and not are_images(cells):
            named, given_away = _shares(cells, dataset.table["caption"])
            if (named >= _OFTEN or (_FACT.search(fold(str(heading))) and any(cells))) and given_away < _OFTEN:
                shares[str(heading)] = named
    return sorted(shares, key=lambda heading: -shares[heading])[:_MOST_FACTS]


def _line(depth: int, key: str, value: object, comment: str = "") -> str:
    """JSON's strings are YAML's too, and keep a heading such as `no` or `{id}.jpg` text."""
    return f"{'  ' * depth}{key}: {json.dumps(value, ensure_ascii=False)}" + (
        f"  # {comment}" if comment else ""
    )


def _readable(given: dict[str, Any], choices: dict[str, Choices]) -> tuple[Data, Dataset]:
    """The first way to make domains under which the data can be read: by a column, by folders, or by clusters."""
    columns = {name: found[0] for name, found in choices.items() if found}
    others = {name: heading for name, heading in columns.items() if name != "category"}
    errors = []
    clustered: list[dict[str, Any]] = [{"columns": others, "clusters": count} for count in (4, 2)]
    for way in [{"columns": columns}, *clustered]:
        try:
            table = (dataset := load_dataset(data := Data(**given | way))).table
        except AlcieError as error:
            errors.append(error)
            continue
        unchosen = choices and not (data.columns.category or data.clusters)
        if not unchosen or _telling(table["category"], table["caption"]) >= _TELLS:
            return data, dataset
    taken = ", ".join(f"{name}: {heading!r}" for name, heading in columns.items())
    cause = errors[0] if "category" in columns or not choices else errors[-1]
    raise AlcieError(f"{cause}. Nothing was written" + (taken and f"; the columns tried were {taken}"))


def write_parameters(file: Path, to: Path, images: Path | None = None) -> str:
    """Write a parameter file under which the table has been read, and return its text."""
    if images and not images.is_dir():
        raise AlcieError(f"--images is not a folder: {images}")
    given = {key: str(path.absolute()) for key, path in (("path", file), ("image_root", images)) if path}
    known = file.is_dir() or (file.is_file() and (file.suffix.lower() == ".parquet" or recognised(file)))
    choices = {} if known else guess_columns(file, images or file.parent)
    data, dataset = _readable(given, choices)
    log_reading(dataset)
    lines = [
        "# What `alcie init` found in the table. `alcie data` shows what is read with it.",
        "extends: instant",
        "data:",
        *(_line(1, key, path) for key, path in given.items()),
        "  columns:",
    ]
    for name, found in choices.items():
        others = f"or {some(found[1:4])}" if found[1:] else ""
        lines += [_line(2, name, found[0], others)] if getattr(data.columns, name) else []
    if not dataset.reading.names_products:
        lines.append("    # product: HEADING  # keeps a product's colours and views in one split")
    lines += [
        "    # Facts are columns that you know before a caption is written, such as a name, brand or material.",
        "    # Captions can then state them. Remove the # below to use some, and list only what new products have.",
        _line(2, "# facts", facts) if (facts := _facts(dataset)) else "    # facts: [HEADING]",
    ]
    if data.clusters:
        lines.append(
            _line(
                1, "clusters", data.clusters, "No column serves as a category, so the captions are clustered."
            )
        )
    write_targets({to: (text := "\n".join(lines) + "\n")})
    return text
