"""The stored captions as the regression's targets, and its estimates as the chances of words and pairs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from scipy import sparse

from alcie.models.fact_words import Facts
from alcie.models.kernel.copying import is_code, is_marked, joined, marked_terms, named_in, recast, term_for
from alcie.models.kernel.phrases import UNLIKELY, Chances, Phrase, Term, phrase_of

_KNOWN = 128
"""The nearest images' captions from which one is written."""
_USUAL = 0.25
"""A code is copied only if this share of the captions name their own."""


class Targets:
    """The captions and facts of all stored images."""

    def __init__(self) -> None:
        self.phrases: list[list[Phrase]] = []
        self.facts: list[Facts] = []
        self.shares = sparse.csr_array((0, 0))
        """Y[i, g]: the share of image i's captions that hold the term g."""
        self._columns: dict[Term, int] = {}
        self._terms: list[Term] = []
        self._marked = np.empty(0, bool)
        self._given, self._named = Counter[str](), Counter[str]()
        """How many rows have each fact, and how many of those name it."""

    def add(self, captions: Sequence[Sequence[str]], facts: Sequence[Facts]) -> None:
        """Append rows."""
        split, columns = cache(phrase_of), self._columns
        starts, places, shares = [0], list[int](), list[float]()
        for texts, own in zip(captions, facts, strict=True):
            self.phrases.append(phrases := [joined(split(text), own) for text in texts])
            counts = Counter(term for phrase in phrases for term in marked_terms(phrase, own))
            places += [columns.setdefault(term, len(columns)) for term in counts]
            shares += [count / len(phrases) for count in counts.values()]
            starts.append(len(places))
            self._given.update(own.keys())
            self._named.update(named_in(phrases, own))
        self.facts += facts
        self._terms = list(columns)
        self._marked = np.r_[
            self._marked, np.fromiter(map(is_marked, self._terms[len(self._marked) :]), bool)
        ]
        self.shares.resize(self.shares.shape[0], len(columns))
        added = sparse.csr_array((shares, places, starts), (len(captions), len(columns)))
        self.shares = sparse.vstack([self.shares, added], "csr")

    def keep(self, rows: np.ndarray) -> None:
        """Drop all other rows."""
        for row in np.delete(np.arange(len(self.facts)), rows).tolist():
            self._given.subtract(self.facts[row].keys())
            self._named.subtract(named_in(self.phrases[row], self.facts[row]))
        self.phrases, self.facts = [self.phrases[row] for row in rows], [self.facts[row] for row in rows]
        self.shares = self.shares[rows]

    @property
    def plain(self) -> np.ndarray:
        """The columns that no fact of a product can settle."""
        return np.flatnonzero(~self._marked)

    def _copied(self, facts: Facts) -> Facts:
        """Those that may take the place of a stored product's."""
        usual = {name for name in facts if self._named[name] >= _USUAL * self._given[name]}
        return {name: value for name, value in facts.items() if name in usual or not is_code(value)}

    def chances(self, estimates: sparse.csr_array, facts: Sequence[Facts]) -> list[Chances]:
        """The rows of w Y as probabilities. All stored products' brands count towards a new product's own."""
        found, terms = [], self._terms
        for (start, end), own in zip(pairwise(estimates.indptr), map(self._copied, facts), strict=True):
            values, columns = estimates.data[start:end], estimates.indices[start:end]
            wanted = np.flatnonzero((values >= UNLIKELY) | self._marked[columns])
            wanted = wanted[np.argsort(columns[wanted])]
            sums: Chances = defaultdict(float)
            parts = (
                columns[wanted].tolist(),
                values[wanted].round(7).tolist(),
                self._marked[columns[wanted]].tolist(),
            )
            for column, value, marked in zip(*parts, strict=True):
                sums[term_for(terms[column], own) if marked else terms[column]] += value
            found.append({term: min(value, 1.0) for term, value in sums.items() if value >= UNLIKELY})
        return found

    def known(self, rows: np.ndarray, facts: Facts) -> list[Phrase]:
        """The distinct captions of the first rows, as they read for a product with these facts."""
        facts = self._copied(facts)
        distinct = dict.fromkeys(
            recast(phrase, self.facts[row], facts) if facts else phrase
            for row in rows[:_KNOWN].tolist()
            for phrase in self.phrases[row]
        )
        return list(distinct)[:_KNOWN]
