"""Which rows must stay in one split."""

import re
import unicodedata

import numpy as np
import pandas as pd

from alcie.data.cells import split_references

_PUNCTUATION = re.compile(r"[\s!-/:-@\[-`{-~\u2010-\u2027\u3001\u3002]+")


def normalise(caption: str) -> str:
    """A caption without its case, punctuation and spacing."""
    return _PUNCTUATION.sub(" ", unicodedata.normalize("NFKC", caption).casefold()).strip()


def each_reference(cells: pd.Series) -> pd.Series:
    """Every reference, normalised, under its row's label."""
    references = [split_references(cell) for cell in cells.tolist()]
    labels = cells.index.repeat(list(map(len, references)))
    return pd.Series([normalise(text) for texts in references for text in texts], labels, dtype="str")


def tie(table: pd.DataFrame) -> np.ndarray:
    """For each row, the first that a chain of shared products, images or references leads to."""
    references = each_reference(table["caption"].reset_index(drop=True))
    rows = references.index.to_numpy()
    keys = [pd.factorize(table[column])[0][rows] for column in ("product", "image")]
    return rows[connect(*keys, pd.factorize(references)[0])][~references.index.duplicated()]


def connect(*keys: np.ndarray) -> np.ndarray:
    """For each row, the first row that any chain of equal keys leads to. A key of -1 equals nothing."""
    starts, ends = [], []
    for key in keys:
        rows = np.flatnonzero(key >= 0)
        _, first, same = np.unique(key[rows], return_index=True, return_inverse=True)
        starts.append(rows)
        ends.append(rows[first][same])
    return connect_pairs(len(keys[0]), np.concatenate(starts), np.concatenate(ends))


def connect_pairs(count: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each of `count` rows, the first row that any chain of these pairs leads to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(starts), dtype=bool), (starts, ends)), shape=(count, count))
    labels = connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]
