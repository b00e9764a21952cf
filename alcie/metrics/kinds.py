"""`product_kind`: does a caption name the right kind of product? docs/metrics.md states the rule."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd
from nltk import PorterStemmer

from alcie.metrics.captions import Metric
from alcie.metrics.seam import References
from alcie.metrics.text import words

SYNONYM_SHARE = 0.05
"""The share of a category's captions that must end in a word for it to be another name of the category."""

_stem = lru_cache(2**16)(PorterStemmer().stem)


@lru_cache(2**13)
def _terms(text: str) -> tuple[str, ...]:
    """Words, where "t-shirt" is one, and numbers are none."""
    return tuple(word for word in words(re.sub(r"(?<=\b\w)(-| - )(?=\w)", "", text)) if not word.isdigit())


def _own_names(category: str) -> set[str]:
    """The last word of each part of a category: "Flip Flops" has one, "Tops & Tees" two."""
    return {terms[-1] for part in re.split(r"[&,/]|\band\b", category.lower()) if (terms := _terms(part))}


@dataclass(frozen=True)
class Kinds:
    """The words that name a kind of product, each with the categories that it fits."""

    categories: Mapping[str, frozenset[str]]

    def score(self, caption: str, category: str) -> float:
        """The share of the kinds that a caption names which fit the category; 0 if it names none."""
        named = {_stem(word): self.categories[word] for word in _terms(caption) if word in self.categories}
        return sum(category in fits for fits in named.values()) / len(named) if named else 0.0


def _synonyms(captions: Sequence[tuple[str, ...]], own: set[str]) -> list[str]:
    """The stems that a category's captions often end in when they do not use its own name."""
    endings = Counter(_stem(terms[-1]) for terms in captions if terms and own.isdisjoint(map(_stem, terms)))
    return [stem for stem, count in endings.items() if count >= max(2, SYNONYM_SHARE * len(captions))]


def learn_kinds(
    captions: Sequence[str], categories: Sequence[str], all_categories: Iterable[str] = ()
) -> Kinds:
    """Find the kind words in training captions and their categories, and in the names of `all_categories`."""
    grouped = defaultdict(list)
    uses: dict[str, Counter[str]] = defaultdict(Counter)
    for caption, category in zip(captions, categories, strict=True):
        grouped[category].append(_terms(caption))
        for word in set(_terms(caption)):
            uses[word][category] += 1

    fits, borrowed, exact = defaultdict(set), defaultdict(set), set()
    for category in {*grouped, *all_categories}:
        exact |= _own_names(category)
        own = set(map(_stem, _own_names(category)))
        for stem in own:
            fits[stem].add(category)
        for stem in _synonyms(grouped.get(category, []), own):
            borrowed[stem].add(category)
    for stem, users in borrowed.items():
        if len(users) <= max(1, len(grouped) / 2):  # An ending that most categories share is no kind.
            fits[stem] |= users

    def specific(word: str) -> bool:
        """False for "short" where that is mostly said of sleeves, though "shorts" has the same stem."""
        return 2 * sum(uses[word][category] for category in fits.get(_stem(word), ())) > uses[word].total()

    return Kinds({word: frozenset(fits[_stem(word)]) for word in exact | set(filter(specific, uses))})


class ProductKind(Metric):
    """Learns the kind words once for each dataset."""

    _training = None

    def __call__(
        self, candidates: Sequence[str], _: References, categories: Sequence[str], training: pd.DataFrame
    ) -> list[float]:
        if training is not self._training:
            own = training["category"]
            self._kinds = learn_kinds(training["caption"].tolist(), own.tolist(), own.cat.categories)
            self._training = training
        return list(map(self._kinds.score, candidates, categories))
