"""How alike two products' facts are: the cosine of their words, weighted by TF-IDF."""

from collections.abc import Callable, Mapping, Sequence

import regex
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from alcie.models.loops import UNSPACED

Facts = Mapping[str, str]
_WORD = regex.compile(rf"{UNSPACED}|(?:(?!{UNSPACED})[\p{{L}}\p{{M}}\p{{N}}])+")
_WIDTH = 2**18


def _words(facts: Facts) -> set[str]:
    return {f"{name}={word}" for name, text in facts.items() for word in _WORD.findall(text.casefold())}


def fact_vectors(stored: Sequence[Facts]) -> Callable[[Sequence[Facts]], sparse.csr_array]:
    """A function from facts to rows of length 1 or 0. The rarer a word is in its stored column, the more it counts."""
    if not any(stored):
        return lambda facts: sparse.csr_array((len(facts), 1))
    count = HashingVectorizer(analyzer=_words, n_features=_WIDTH, alternate_sign=False, norm=None).transform
    weigh = TfidfTransformer().fit(count(stored)).transform
    return lambda facts: sparse.csr_array(weigh(count(facts)))
