"""What is known of a product before its caption is written, such as its brand."""

import json
from collections.abc import Mapping, Sequence

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.data.cells import LONGEST_CAPTION, is_missing, tidy_text
from alcie.data.headers import fold
from alcie.data.tables import cell_text


def _stated(value: object) -> str:
    text = tidy_text(cell_text(value))
    return "" if is_missing(text) else text


def join_facts(facts: Mapping[str, object]) -> str:
    """One row's facts as a cell of text, without the empty ones. No facts give an empty cell."""
    known = {name: text for name, value in facts.items() if (text := _stated(value))}
    for name, text in known.items():
        if len(text) > LONGEST_CAPTION:
            raise AlcieError(
                f"The fact {name!r} has {len(text):,} characters; the limit is {LONGEST_CAPTION:,}"
            )
    return json.dumps(known, ensure_ascii=False) if known else ""


def split_facts(cell: str) -> dict[str, str]:
    """Undo `join_facts`."""
    return json.loads(cell) if cell else {}


def read_facts(columns: pd.DataFrame, names: Sequence[str], products: pd.Series | None = None) -> pd.Series:
    """A cell for each row of a table's own `columns`. An empty fact takes its product's, if that has only one."""
    headings = {fold(str(heading)): heading for heading in reversed(columns.columns)}
    if lacking := [name for name in names if fold(name) not in headings]:
        has = ", ".join(map(str, columns.columns)) or "no columns"
        raise AlcieError(f"data.columns.facts names {lacking[0]!r}, but the data has {has}")
    cells = pd.DataFrame({name: columns[headings[fold(name)]].map(_stated) for name in names}, columns.index)
    if products is not None:  # A shop's export fills them in a product's first row alone.
        given = cells.mask(cells == "").groupby(products)
        agreed = given.transform("first").where(given.transform("nunique") == 1)
        cells = cells.mask(cells == "", agreed[products != ""])
    return pd.Series(list(map(join_facts, cells.to_dict("records"))), columns.index, dtype="str")
