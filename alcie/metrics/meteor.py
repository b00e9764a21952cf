"""nltk's METEOR, with each sentence split and each word looked up once, which the constant caption's search needs."""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from types import SimpleNamespace

from nltk import PorterStemmer, word_tokenize
from nltk.corpus.reader import WordNetCorpusReader
from nltk.translate.meteor_score import meteor_score

from alcie.metrics import wordnet
from alcie.metrics.captions import Metric
from alcie.metrics.seam import References
from alcie.metrics.text import spaced


def tokens(caption: str) -> list[str]:
    """nltk's, without the splitting into sentences that needs another download."""
    return word_tokenize(spaced(caption), preserve_line=True)


_split = lru_cache(2**13)(tokens)
_stemmer = SimpleNamespace(stem=cache(PorterStemmer().stem))


class _English(WordNetCorpusReader):
    """WordNet without the tables for other languages, which take seconds to build."""

    def __init__(self) -> None:
        super().__init__(wordnet.ensure(), omw_reader=SimpleNamespace())

    def map_wn(self, version: str = "wordnet") -> None:
        return None


_english = cache(_English)  # Reading it takes seconds.


class Meteor(Metric):
    """Exact, stem and synonym matches with the best reference, by nltk's default weights."""

    def fetch(self) -> list[str]:
        """Find or install WordNet."""
        wordnet.ensure()
        return ["WordNet"]

    @cached_property
    def _wordnet(self) -> SimpleNamespace:
        return SimpleNamespace(synsets=cache(self._synsets))

    def _synsets(self, word: str) -> list[SimpleNamespace]:
        """All of a word's senses as one, since METEOR only asks for the union of their one-word names."""
        lemmas = {lemma.name(): lemma for sense in _english().synsets(word) for lemma in sense.lemmas()}
        single = [lemma for name, lemma in lemmas.items() if "_" not in name]
        return [SimpleNamespace(lemmas=lambda: single)]

    def __call__(self, candidates: Sequence[str], references: References) -> list[float]:
        return [
            meteor_score(map(_split, theirs), _split(ours), stemmer=_stemmer, wordnet=self._wordnet)
            for ours, theirs in zip(candidates, references, strict=True)
        ]
