"""The closed-form captioner behind the captioner interface."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from heapq import nlargest
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor

from alcie.config.kernel import KernelSettings
from alcie.config.models import Decoding
from alcie.models.captioner import Caption, Captioner, Evidence, Examples, Prediction
from alcie.models.clip import Clip, clip_key, clip_settings, load_clip
from alcie.models.hub import revision
from alcie.models.kernel.phrases import START, phrase_of, word_of
from alcie.models.kernel.store import Choice, Store

_OPTIONS = 16
"""The next words that a prediction weighs: the true one, then the likeliest others."""
_UNSEEN = 0.002


class KernelCaptioner(Captioner):
    """It has no weights to train. What it saves is an embedding and the captions of each stored image."""

    embeddings: Tensor
    record: Tensor

    def __init__(self, settings: KernelSettings) -> None:
        super().__init__()
        self._embedder = clip_settings(settings.tower)
        self.feature_key, self.revisions = (
            clip_key(self._embedder),
            {settings.tower: revision(settings.tower)},
        )
        self.register_buffer("embeddings", torch.empty(0, dtype=torch.half))
        self.register_buffer("record", torch.empty(0, dtype=torch.uint8))  # JSON: ids, captions and choice.
        self._opened: tuple[Tensor, list[str], Store] | None = None
        self._words: list[str] = []
        self._numbers: dict[str, int] = {}

    @cached_property
    def _tower(self) -> Clip:
        """Loaded only if some image's embedding is not in the cache."""
        return load_clip(self._embedder)

    def preprocess(self, images: Sequence[Image]) -> Any:
        return self._tower.preprocess(images)

    def encode(self, pixels: Tensor) -> Tensor:
        return self._tower.to(pixels.device)(pixels)

    def tokenize(self, captions: Sequence[str]) -> list[list[int]]:
        return [[self._number(word_of(piece)) for piece in phrase_of(text)[1:]] for text in captions]

    def _number(self, word: str) -> int:
        """Words are numbered as they come. The numbers are never stored."""
        if word not in self._numbers:
            self._numbers[word] = len(self._words)
            self._words.append(word)
        return self._numbers[word]

    def fit(self, examples: Callable[[], Examples]) -> None:
        self._opened = None
        ids, features, captions = examples()
        embeddings = _rounded(features)
        order = sorted(range(len(ids)), key=lambda at: (captions[at], embeddings[at, :8].tobytes()))
        ids, captions, embeddings = (
            [ids[at] for at in order],
            [captions[at] for at in order],
            embeddings[order],
        )
        store = Store(embeddings, captions)
        record = json.dumps(
            {"ids": ids, "captions": captions, "choice": store.choice._asdict()}, ensure_ascii=False
        )
        self.embeddings = torch.from_numpy(embeddings)
        self.record = torch.frombuffer(bytearray(record.encode()), dtype=torch.uint8)
        self._opened = self.record.clone(), ids, store

    def _open(self) -> tuple[list[str], Store]:
        """What was fitted last, or has been loaded since."""
        if not (self._opened and torch.equal(self._opened[0], self.record.cpu())):
            record = json.loads(self.record.cpu().numpy().tobytes())
            store = Store(self.embeddings.cpu().numpy(), record["captions"], Choice(**record["choice"]))
            self._opened = self.record.to("cpu", copy=True), record["ids"], store
        return self._opened[1:]

    def predict(self, features: Tensor, tokens: Sequence[Sequence[int]]) -> Prediction:
        """Each word's chance after the word before it, from the pairs. A stored image is left out of its own."""
        found = self._open()[1].chances(_rounded(features)) if len(self.record) else [{}] * len(tokens)
        rows = []
        for chances, ids in zip(found, tokens, strict=True):
            after: dict[str, dict[str, float]] = defaultdict(dict)
            for term, chance in chances.items():
                if isinstance(term, tuple):
                    after[term[0]][term[1]] = chance
            for before, word in pairwise([START, *(self._words[number] for number in ids)]):
                others = nlargest(
                    _OPTIONS - 1, (own for other, own in after[before].items() if other != word)
                )
                rows.append([after[before].get(word, 0), *others, *[0] * (_OPTIONS - 1 - len(others))])
        logits = (torch.tensor(rows, device=features.device) + _UNSEEN).log()
        lengths = torch.tensor([len(ids) for ids in tokens], device=features.device)
        return Prediction(logits, lengths.new_zeros(len(rows)), lengths)

    def generate(self, features: Tensor, decoding: Decoding) -> list[Caption]:
        if not len(self.record):
            return [Caption("", False)] * len(features)
        return [Caption(text, False) for text, *_ in self._open()[1].write(_rounded(features))]

    def evidence(self, features: Tensor) -> list[Evidence]:
        ids, store = self._open()
        written = store.write(_rounded(features))
        return [Evidence(confidence, [ids[row] for row in rows]) for _, confidence, rows in written]


def _rounded(features: Tensor) -> np.ndarray:
    """Embeddings as they are stored, so that a stored image is known again."""
    return features[:, 0].cpu().half().numpy()
