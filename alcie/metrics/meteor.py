"""nltk's METEOR, with each sentence split, each word looked up and each pair aligned once."""

import io
from collections.abc import Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from nltk import PorterStemmer, word_tokenize
from nltk.corpus.reader import WordNetCorpusReader
from nltk.translate.meteor_score import single_meteor_score

from alcie.metrics import wordnet
from alcie.metrics.overlap import PAIRS, SENTENCES, Scores, averaged

_WORDS = 2**16


class _English(WordNetCorpusReader):
    """WordNet without the tables for other languages, which take seconds to build."""

    def __init__(self) -> None:
        super().__init__(wordnet.ensure(), omw_reader=SimpleNamespace())

    def map_wn(self, version: str = "wordnet") -> None:
        return None

    def open(self, file: str) -> Any:
        """An index is read whole, since nltk's own streams are slow to give lines."""
        if not file.startswith("index."):
            return super().open(file)
        with super().open(file) as stream:
            return io.StringIO(stream.read())


class Meteor:
    """Exact, stem and synonym matches, with nltk's default weights."""

    def __init__(self) -> None:
        self._reader = _English()
        self._split = lru_cache(SENTENCES)(lambda text: word_tokenize(text, preserve_line=True))
        self._stemmer = SimpleNamespace(stem=lru_cache(_WORDS)(PorterStemmer().stem))
        self._wordnet = SimpleNamespace(synsets=lru_cache(_WORDS)(self._synsets))
        self._pair = lru_cache(PAIRS)(self._align)

    def _synsets(self, word: str) -> list[SimpleNamespace]:
        """All of a word's senses as one, since METEOR only asks for the union of their one-word names."""
        lemmas = {lemma.name(): lemma for sense in self._reader.synsets(word) for lemma in sense.lemmas()}
        single = [lemma for name, lemma in lemmas.items() if "_" not in name]
        return [SimpleNamespace(lemmas=lambda: single)]

    def _align(self, candidate: str, reference: str) -> float:
        return single_meteor_score(
            self._split(reference), self._split(candidate), stemmer=self._stemmer, wordnet=self._wordnet
        )

    def __call__(self, candidates: Sequence[str], references: Sequence[str]) -> Scores:
        return averaged(list(map(self._pair, candidates, references)))
