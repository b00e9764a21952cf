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

from alcie.base.files import read_json
from alcie.errors import AlcieError
from alcie.metrics.overlap import PAIRS, Scores, averaged
from alcie.metrics.settings import BertScore
from alcie.models.hub import loading, locate, revision

if TYPE_CHECKING:
    from alcie.metrics.encoder import Encoder

_PAIRS_AT_ONCE = 4096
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


def layer(settings: BertScore) -> int:
    """The layer to compare, once the model is known to be there and to have it."""
    folder = locate(settings.model)
    for part, patterns in _MODEL_FILES.items():
        if not any(path for pattern in patterns for path in folder.glob(pattern)):
            raise AlcieError(f"The BERTScore model '{settings.model}' has no {part}")
    chosen = _tuned_layers().get(_known_name(settings.model)) if settings.layer is None else settings.layer
    if chosen is None:
        raise AlcieError(f"bert-score knows no best layer for '{settings.model}': set bertscore.layer")
    with loading(settings.model):
        sizes = read_json(folder / "config.json")
    depth = next(
        (sizes[key] for key in ("num_hidden_layers", "n_layers", "num_layers") if key in sizes), chosen
    )
    if chosen > depth:
        raise AlcieError(f"bertscore.layer is {chosen}, but '{settings.model}' has {depth} layers")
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


def identity(settings: BertScore) -> str:
    """The model, its revision and the layer. A folder goes by its last name, so that it may move."""
    name = Path(settings.model).name if Path(settings.model).expanduser().is_dir() else settings.model
    return f"{name} (revision {revision(settings.model)[:12]}), layer {layer(settings)}"


def f1(similarity: np.ndarray, candidate_words: np.ndarray, reference_words: np.ndarray) -> float:
    """Equations 3.84-3.86 on cosines [ours, theirs]. Start and end marks can match, but do not count."""
    best_for_ours = similarity.max(axis=1)[candidate_words].tolist()
    best_for_theirs = similarity.max(axis=0)[reference_words].tolist()
    if not best_for_ours or not best_for_theirs:
        return 0.0
    precision, recall = sum(best_for_ours) / len(best_for_ours), sum(best_for_theirs) / len(best_for_theirs)
    return 2 * precision * recall / (precision + recall)


class BertScorer:
    """F1 of pairs, raw and rescaled. The model is loaded when the first pair needs it."""

    def __init__(self, settings: BertScore, cache: Path | None, device: str) -> None:
        self._settings, self._cache, self._device = settings, cache, device
        self._scores: OrderedDict[tuple[str, str], float] = OrderedDict()

    @cached_property
    def _encoder(self) -> "Encoder":
        from alcie.metrics.encoder import Encoder

        return Encoder(self._settings.model, layer(self._settings), self._cache, self._device)

    @cached_property
    def _baseline(self) -> float:
        return baseline(self._settings)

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
        while len(self._scores) > 2 * PAIRS:
            self._scores.popitem(last=False)
        return [scores[pair] for pair in wanted]

    def raw(self, candidates: Sequence[str], references: Sequence[str]) -> Scores:
        """F1 as it comes."""
        return averaged(self.pairs(zip(candidates, references, strict=True)))

    def rescaled(self, candidates: Sequence[str], references: Sequence[str]) -> Scores:
        """F1 stretched so that bert-score's baseline is 0. An empty caption's 0 stays 0."""
        scores = self.pairs(zip(candidates, references, strict=True))
        return averaged([score and (score - self._baseline) / (1 - self._baseline) for score in scores])
