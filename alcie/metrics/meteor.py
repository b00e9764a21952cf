"""nltk's METEOR: exact, stem and synonym matches, with the best reference."""

from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace

from nltk import PorterStemmer, word_tokenize
from nltk.corpus import wordnet as corpus
from nltk.translate.meteor_score import meteor_score

from alcie.metrics import wordnet
from alcie.metrics.seam import Metric, References
from alcie.metrics.text import spaced

# Each word is stemmed and looked up once: the search for the constant caption meets the same ones all the time.
_stemmer = SimpleNamespace(stem=cache(PorterStemmer().stem))
_wordnet = SimpleNamespace(synsets=cache(lambda word: corpus.synsets(word)))


def tokens(caption: str) -> list[str]:
    """nltk's, without the splitting into sentences that needs another download."""
    return word_tokenize(spaced(caption), preserve_line=True)


class Meteor(Metric):
    """With nltk's default weights."""

    _ready = False

    def fetch(self) -> list[str]:
        """Find or install WordNet."""
        self._ready = self._ready or wordnet.ensure() is not None
        return ["WordNet"]

    def __call__(self, candidates: Sequence[str], references: References) -> list[float]:
        self.fetch()
        return [
            meteor_score(map(tokens, theirs), tokens(ours), stemmer=_stemmer, wordnet=_wordnet)
            for ours, theirs in zip(candidates, references, strict=True)
        ]
