"""The source's own splits, for `data.split_by: given`."""

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.data.domains import some
from alcie.data.source import Reading
from alcie.data.splits import SPLITS, lots, split_named


def in_one_split(rows: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """The rows with `SPLITS` as their splits. An image that is in two stays in the later: a test image is kept."""
    written = rows["split"].unique().tolist()
    rows = rows.assign(split=rows["split"].map({name: split_named(name) for name in written}))
    if not (rows["split"] == "train").any() or rows["split"].isin(["train", ""]).all():
        has = f"only {some(written)}" if any(written) else "none"
        raise AlcieError(
            f"data.split_by=given needs a train split and a validation or test split, and the source has {has}; "
            "name a column in data.columns.split, or set data.split_by=product"
        )
    rows = reading.drop(rows, rows["split"] == "", "no known split")
    place = rows["split"].map(SPLITS.index)
    latest = place.groupby(rows["image"]).transform("max")
    return reading.drop(rows, place < latest, "image is also in a later split")


def three_splits(table: pd.DataFrame, seed: int, reading: Reading) -> pd.Series:
    """Where the source holds out one split only, that is the test, and a tenth of train is for validation."""
    if table["split"].nunique() == len(SPLITS):
        return table["split"]
    reading.notes.append(
        "The source holds out one split, which is the test; validation is a tenth of its train"
    )
    train = table[table["split"] == "train"]
    lot = pd.Series(lots(train["product"], seed) >> 12, train.index)  # ranks are taken in floats
    rank = lot.groupby(train["domain"]).rank(method="dense")
    held = rank <= (rank.groupby(train["domain"]).transform("max") / 10).round().clip(lower=1)
    return pd.Series(np.where(held, "validation", "train"), train.index).reindex(
        table.index, fill_value="test"
    )
