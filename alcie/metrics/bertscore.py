"""BERTScore as bert-score defines it, from embeddings that are made once. Importing this loads no torch."""

import ast
import csv
import importlib.util
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from alcie.base.errors import AlcieError
from alcie.base.files import read_json
from alcie.config.metrics import BertScore
from alcie.metrics.captions import Metric, model_identity
from alcie.metrics.seam import References
from alcie.models.hub import loading, locate

if TYPE_CHECKING:
    from alcie.metrics.encoder import TextEncoder

_LAYER = "bertscore.layer (for `alcie score`, --bertscore-layer)"
_PAIRS_AT_ONCE = 4096
_PAIRS_KEPT = 2**18
# Without its tokenizer's files, transformers quietly builds one that knows no word.
_MODEL_FILES = {
    "config.json": ["config.json"],
    "weights": ["*.safetensors", "pytorch_model*.bin"],
    "tokenizer": ["tokenizer.json", "vocab.*", "*.model"],
}


def _package() -> Path:
    """bert-score's folder. Its tables are read as files, since importing it loads torch and transformers."""
    spec = importlib.util.find_spec("bert_score")
    assert spec and spec.origin
    return Path(spec.origin).parent


@cache
def _tuned_layers() -> dict[str, int]:
    source = ast.parse((_package() / "utils.py").read_text(encoding="utf-8"))
    values = {
        ast.unparse(node.targets[0]): node.value for node in source.body if isinstance(node, ast.Assign)
    }
    return ast.literal_eval(values["model2layers"])


def _known_name(model: str) -> str:
    """bert-score's name for a model: it lists "FacebookAI/roberta-large" as "roberta-large"."""
    return model if model in _tuned_layers() else Path(model).name


def layer(settings: BertScore, weights: bool = True) -> int:
    """The layer to compare, once the model is known to be there and to have it. Its `weights` may be left for later."""
    folder = locate(settings.model, weights)
    for part, patterns in _MODEL_FILES.items():
        if (weights or part != "weights") and not any(path for one in patterns for path in folder.glob(one)):
            raise AlcieError(f"The BERTScore model '{settings.model}' has no {part}")
    chosen = _tuned_layers().get(_known_name(settings.model)) if settings.layer is None else settings.layer
    if chosen is None:
        raise AlcieError(f"bert-score knows no best layer for '{settings.model}': set {_LAYER}")
    with loading(settings.model):
        sizes = read_json(folder / "config.json")
    depth = next(
        (sizes[key] for key in ("num_hidden_layers", "n_layers", "num_layers") if key in sizes), chosen
    )
    if chosen > depth:
        raise AlcieError(f"'{settings.model}' has {depth} layers, not {chosen}: lower {_LAYER}")
    return chosen


def baseline_file(settings: BertScore) -> Path:
    """bert-score's table of what unrelated English sentences score with this model. It may not exist."""
    return _package() / "rescale_baseline" / "en" / f"{_known_name(settings.model)}.tsv"


def baseline(settings: BertScore) -> float:
    """The F1 that rescaling maps to 0."""
    if not baseline_file(settings).is_file():
        raise AlcieError(
            f"bert-score has no baseline for '{settings.model}': "
            "leave bertscore_f1_rescaled out of the metrics, or name another model"
        )
    rows = csv.DictReader(baseline_file(settings).read_text(encoding="utf-8").splitlines())
    return {int(row["LAYER"]): float(row["F"]) for row in rows}[layer(settings)]


def f1(similarity: np.ndarray, candidate_words: np.ndarray, reference_words: np.ndarray) -> float:
    """Equations 3.84-3.86 on cosines [ours, theirs]. Start and end marks can match, but do not count."""
    best_for_ours = similarity.max(axis=1)[candidate_words].tolist()
    best_for_theirs = similarity.max(axis=0)[reference_words].tolist()
    if not best_for_ours or not best_for_theirs:
        return 0.0
    precision, recall = sum(best_for_ours) / len(best_for_ours), sum(best_for_theirs) / len(best_for_theirs)
    return 2 * precision * recall / (precision + recall)


class F1(Metric):
    """F1 with the best reference. The model is loaded when the first pair needs it."""

    costly = True

    @cached_property
    def _scores(self) -> OrderedDict[tuple[str, str], float]:
        return OrderedDict()

    @cached_property
    def _encoder(self) -> "TextEncoder":
        from alcie.metrics.encoder import TextEncoder

        given = self.scorer
        return TextEncoder(given.bertscore.model, layer(given.bertscore), given.cache, given.device)

    @property
    def identity(self) -> str:
        """The model, its revision and the layer."""
        settings = self.scorer.bertscore
        return f"{model_identity(settings.model)}, layer {layer(settings, weights=False)}"

    def fetch(self) -> list[str]:
        """Find or download the model."""
        layer(self.scorer.bertscore)
        return [self.scorer.bertscore.model]

    def prepare(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Score them now."""
        self.pairs(pairs)

    def pairs(self, pairs: Iterable[tuple[str, str]]) -> list[float]:
        """The F1 of each (candidate, reference)."""
        wanted = [(candidate.strip(), reference.strip()) for candidate, reference in pairs]
        known = {pair: self._scores.get(pair) if all(pair) else 0.0 for pair in wanted}
        scores = {pair: score for pair, score in known.items() if score is not None}
        # In order of reference, so that each is fetched once however little fits in memory.
        missing = sorted(known.keys() - scores.keys(), key=lambda pair: pair[::-1])
        for start in range(0, len(missing), _PAIRS_AT_ONCE):
            chunk = missing[start : start + _PAIRS_AT_ONCE]
            embedded = self._encoder.embed(text for pair in chunk for text in pair)
            for pair in chunk:
                ours, theirs = embedded[pair[0]], embedded[pair[1]]
                scores[pair] = self._scores[pair] = f1(
                    ours.vectors @ theirs.vectors.T, ours.words, theirs.words
                )
        while len(self._scores) > _PAIRS_KEPT:
            self._scores.popitem(last=False)
        return [scores[pair] for pair in wanted]

    def __call__(self, candidates: Sequence[str], references: References) -> list[float]:
        pairs = ((ours, one) for ours, own in zip(candidates, references, strict=True) for one in own)
        scores = iter(self.pairs(pairs))
        return [max(next(scores) for _ in own) for own in references]


class Rescaled(F1):
    """F1 stretched so that bert-score's baseline is 0. An empty caption's 0 stays 0."""

    @cached_property
    def _floor(self) -> float:
        return baseline(self.scorer.bertscore)

    def fetch(self) -> list[str]:
        """Find the model, and its baseline."""
        names = super().fetch()
        baseline(self.scorer.bertscore)
        return names

    def prepare(self, pairs: Iterable[tuple[str, str]]) -> None:
        """The two BERTScores share their work."""
        if isinstance(raw := self.scorer["bertscore_f1"], Metric):
            raw.prepare(pairs)

    def __call__(self, candidates: Sequence[str], references: References) -> list[float]:
        raw = self.scorer["bertscore_f1"](candidates, references)
        return [score and (score - self._floor) / (1 - self._floor) for score in raw]
