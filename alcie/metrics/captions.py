"""One scorer for all the caption metrics, which remembers its work from one call to the next."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from alcie.errors import AlcieError
from alcie.metrics import bertscore as bert
from alcie.metrics.overlap import Bleu, Cider, RougeL, Scores, averaged
from alcie.metrics.settings import METRICS, BertScore
from alcie.metrics.text import repetitive

if TYPE_CHECKING:
    from alcie.metrics.kinds import Kinds
    from alcie.metrics.meteor import Meteor

__all__ = ["BERTSCORES", "Scorer", "Targets", "repetitive"]

BERTSCORES = ("bertscore_f1", "bertscore_f1_rescaled")

# A stored score is computed again when its description changes, so change one whenever its values would.
_DESCRIPTIONS = {
    "bleu4": "BLEU-4 as in sacreBLEU (13a tokens, case kept, exponential smoothing)",
    "precision4": "4-gram precision (13a tokens, case kept, no smoothing)",
    "rouge_l": "ROUGE-L F1 as in rouge-score (Unicode words, no stemming)",
    "meteor": "nltk's METEOR with WordNet",
    "cider": "CIDEr-D as in pycocoevalcap (lower case)",
    "product_kind": "share of the kinds named that fit the product's category",
}


@dataclass(frozen=True)
class Targets:
    """What captions are scored against. Only `product_kind` needs more than the references."""

    references: Sequence[str]
    categories: Sequence[str] = ()
    kinds: "Kinds | None" = None


class Scorer:
    """Scores captions against one reference each. Make one for a whole study.

    `cache` is a folder where BERTScore's embeddings are shared with other processes. They are made on `device`.
    """

    def __init__(
        self, metrics: Iterable[str], bertscore: BertScore, cache: Path | None = None, device: str = "auto"
    ) -> None:
        self.metrics = tuple(dict.fromkeys(metrics))
        if unknown := [metric for metric in self.metrics if metric not in METRICS]:
            raise AlcieError(f"Unknown metric '{unknown[0]}'. The metrics are {', '.join(METRICS)}")
        self.bertscore = bertscore
        self._bleu, self._rouge_l, self._cider = Bleu(), RougeL(), Cider()
        self._bert = bert.BertScorer(bertscore, cache, device)

    @cached_property
    def _meteor(self) -> "Meteor":
        from alcie.metrics.meteor import Meteor

        return Meteor()

    def check(self) -> None:
        """Download what the metrics need and is not yet here, or name what is missing. Loads no model."""
        if "meteor" in self.metrics:
            from alcie.metrics import wordnet

            wordnet.ensure()
        if "bertscore_f1" in self.metrics:
            bert.layer(self.bertscore)
        if "bertscore_f1_rescaled" in self.metrics:
            bert.layer(self.bertscore)
            bert.baseline(self.bertscore)

    def describe(self, metric: str) -> str:
        """What computes a metric."""
        if metric not in BERTSCORES:
            return _DESCRIPTIONS[metric]
        rescaled = ", rescaled" if metric == "bertscore_f1_rescaled" else ""
        return f"BERTScore F1 with {bert.identity(self.bertscore)}{rescaled}"

    @cached_property
    def description(self) -> dict[str, str]:
        """What computes each of this scorer's metrics."""
        return {metric: self.describe(metric) for metric in self.metrics}

    def prepare(self, metric: str, pairs: Iterable[tuple[str, str]]) -> None:
        """Announce the (candidate, reference) pairs of calls to come, so that they fill whole batches."""
        if metric in BERTSCORES:
            self._bert.pairs(pairs)

    def measure(self, metric: str, candidates: Sequence[str], targets: Targets) -> Scores:
        """One metric's corpus score and item scores."""
        if metric == "product_kind":
            assert targets.kinds
            return averaged(list(map(targets.kinds.score, candidates, targets.categories)))
        if metric == "meteor":
            return self._meteor(candidates, targets.references)
        measures: dict[str, Callable[[Sequence[str], Sequence[str]], Scores]] = {
            "bleu4": self._bleu.bleu4,
            "precision4": self._bleu.precision4,
            "rouge_l": self._rouge_l,
            "cider": self._cider,
            "bertscore_f1": self._bert.raw,
            "bertscore_f1_rescaled": self._bert.rescaled,
        }
        return measures[metric](candidates, targets.references)

    def score(
        self, candidates: Iterable[str], references: Iterable[str]
    ) -> tuple[dict[str, float], pd.DataFrame]:
        """The corpus score of each metric, and a table with a row a caption and a column a metric."""
        candidates, references = list(candidates), list(references)
        if "product_kind" in self.metrics:
            raise AlcieError(
                "product_kind cannot score bare captions: it needs a study's categories and training captions"
            )
        if len(candidates) != len(references):
            raise AlcieError(f"There are {len(candidates)} captions but {len(references)} references")
        if not candidates:
            raise AlcieError("There are no captions to score")
        scores = {metric: self.measure(metric, candidates, Targets(references)) for metric in self.metrics}
        items = pd.DataFrame({metric: each for metric, (_, each) in scores.items()})
        return {metric: corpus for metric, (corpus, _) in scores.items()}, items
