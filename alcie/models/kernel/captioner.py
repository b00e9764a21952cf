"""The closed-form captioner behind the captioner interface."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nlargest
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor

from alcie.base.errors import AlcieError
from alcie.config.kernel import KernelSettings
from alcie.config.models import Decoding
from alcie.models.captioner import Caption, Captioner, Evidence, Examples, Inputs, Prediction
from alcie.models.clip import Clip, clip_key, clip_settings, least_side, load_clip
from alcie.models.fact_words import Facts
from alcie.models.hub import revision
from alcie.models.kernel.choosing import Choice
from alcie.models.kernel.copying import joined
from alcie.models.kernel.phrases import START, Chances, phrase_of, word_of
from alcie.models.kernel.ridge import Kernel
from alcie.models.kernel.store import Store, Written

_OPTIONS = 16
"""The next words that a prediction weighs: the true one, then the likeliest others."""
_UNSEEN = 0.002


@dataclass
class _Memory:
    """The store that a `record` opens to, with what `learn` has added, and the last batch that it captioned."""

    record: Tensor
    ids: list[str] = field(default_factory=list)
    store: Store | None = None
    last: tuple[Any, list[Written]] = (None, [])


class KernelCaptioner(Captioner):
    """It has no weights to train. What it saves is an embedding, the captions and the facts of each stored image."""

    embeddings: Tensor
    record: Tensor

    def __init__(self, settings: KernelSettings) -> None:
        super().__init__()
        self._embedder = clip_settings(settings.tower, settings.precision)
        self.feature_key, self.least_side = clip_key(self._embedder), least_side(self._embedder)
        self.revisions = {settings.tower: revision(settings.tower)}
        self.register_buffer("embeddings", torch.empty(0, dtype=torch.half))
        self.register_buffer("record", torch.empty(0, dtype=torch.uint8))  # JSON of all the rest.
        self._opened = _Memory(self.record.clone())
        self._pieces: list[str] = []
        self._numbers: dict[str, int] = {}

    @cached_property
    def _tower(self) -> Clip:
        """Loaded only if some image's embedding is not in the cache."""
        return load_clip(self._embedder)

    def preprocess(self, images: Sequence[Image]) -> Any:
        return self._tower.preprocess(images)

    def encode(self, pixels: Tensor) -> Tensor:
        return self._tower.to(pixels.device)(pixels)

    def knowing(self, inputs: Tensor, facts: Sequence[Facts]) -> Inputs:
        return {"features": inputs, "facts": [dict(own) for own in facts]} if any(facts) else inputs

    def tokenize(self, captions: Sequence[str]) -> list[list[int]]:
        return [list(map(self._number, phrase_of(text)[1:])) for text in captions]

    def _number(self, piece: str) -> int:
        """Pieces are numbered as they come. The numbers are never stored."""
        if piece not in self._numbers:
            self._numbers[piece] = len(self._pieces)
            self._pieces.append(piece)
        return self._numbers[piece]

    def fit(self, examples: Callable[[], Examples]) -> None:
        self._opened = _Memory(torch.empty(0, dtype=torch.uint8))
        ids, inputs, captions = examples()
        embeddings, facts = _unpacked(inputs)
        order = sorted(range(len(ids)), key=lambda at: (captions[at], embeddings[at, :8].tobytes(), ids[at]))
        rows: dict[str, list[Any]] = {"ids": ids, "captions": captions, "facts": facts}
        record: dict[str, Any] = {name: [own[at] for at in order] for name, own in rows.items()}
        store = Store(embeddings := embeddings[order], record["captions"], record["facts"])
        record |= store.choice._asdict() | {"kernel": store.choice.kernel._asdict()}
        self.embeddings = torch.from_numpy(embeddings)
        text = json.dumps(record, ensure_ascii=False)
        self.record = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
        self._opened = _Memory(self.record.clone(), record["ids"], store)

    @property
    def _memory(self) -> _Memory:
        """What was fitted last, or has been loaded since."""
        if not torch.equal(self._opened.record, stored := self.record.cpu()):
            self._opened = _Memory(stored.clone())
            if len(stored):
                record = json.loads(stored.numpy().tobytes())
                rows = self.embeddings.cpu().numpy(), record["captions"], record["facts"]
                self._opened.store = Store(
                    *rows, Choice(Kernel(**record["kernel"]), record["context"], record["curve"])
                )
                self._opened.ids = record["ids"]
        return self._opened

    @property
    def ids(self) -> list[str]:
        """Of the images that it holds now."""
        return self._memory.ids

    def learn(self, examples: Examples) -> None:
        """Hold more images at once, in place of any of the same ids. Only what `fit` learns is saved."""
        self.unlearn(examples.ids)
        memory, (embeddings, facts) = self._memory, _unpacked(examples.inputs)
        if memory.store:
            memory.store.add(embeddings, examples.captions, facts)
        else:
            memory.store = Store(embeddings, examples.captions, facts)
        memory.ids, memory.last = [*memory.ids, *examples.ids], (None, [])

    def unlearn(self, ids: Collection[str]) -> None:
        """Drop images at once. As with `learn`, what is saved does not change."""
        memory, gone = self._memory, set(ids)
        if memory.store and not gone.isdisjoint(memory.ids):
            memory.store.keep(rows := np.flatnonzero([own not in gone for own in memory.ids]))
            memory.ids, memory.last = [memory.ids[row] for row in rows], (None, [])
            memory.store = memory.store if memory.ids else None

    def forget(self, ids: Collection[str]) -> None:
        record = json.loads(self.record.cpu().numpy().tobytes())
        if not (rows := [row for row, own in enumerate(record["ids"]) if own not in ids]):
            raise AlcieError("The model holds no other images, so nothing would be left of it")
        left, captions, facts = ([record[name][row] for row in rows] for name in ("ids", "captions", "facts"))
        inputs = self.knowing(self.embeddings[rows, None], facts)
        self.fit(lambda: Examples(left, inputs, captions))

    def refit(self) -> None:
        """Choose the settings again, which `learn` does not. It pays whenever the images have doubled."""
        memory = self._memory
        memory.store, memory.last = memory.store and memory.store.anew(), (None, [])

    def predict(self, features: Inputs, tokens: Sequence[Sequence[int]]) -> Prediction:
        """Each word's chance after the word before it, from the pairs. A stored image is left out of its own."""
        store, (embeddings, facts) = self._memory.store, _unpacked(features)
        found = store.chances(embeddings, facts) if store else [{}] * len(tokens)
        phrases = [(START, *(self._pieces[number] for number in ids)) for ids in tokens]
        rows = list(map(_next_words, found, map(joined, phrases, facts)))
        device = self.record.device if isinstance(features, Mapping) else features.device
        logits = (torch.tensor([row for own in rows for row in own], device=device) + _UNSEEN).log()
        lengths = torch.tensor(list(map(len, rows)), device=device)
        return Prediction(logits, lengths.new_zeros(len(logits)), lengths)

    def _write(self, features: Inputs) -> list[Written]:
        memory, (embeddings, facts) = self._memory, _unpacked(features)
        if not memory.store:
            return [Written("", 0.0, [])] * len(facts)
        if memory.last[0] != (batch := (embeddings.tobytes(), facts)):
            memory.last = batch, memory.store.write(embeddings, facts)
        return memory.last[1]

    def generate(self, features: Inputs, decoding: Decoding) -> list[Caption]:
        return [Caption(written.text, False) for written in self._write(features)]

    def evidence(self, features: Inputs) -> list[Evidence]:
        ids = self.ids
        return [Evidence(sure, [ids[row] for row in rows]) for _, sure, rows in self._write(features)]


def _unpacked(inputs: Inputs) -> tuple[np.ndarray, list[Facts]]:
    """Embeddings as they are stored, so that a stored image is known again, and each image's facts."""
    if not isinstance(inputs, Mapping):
        inputs = {"features": inputs, "facts": [{}] * len(inputs)}
    return inputs["features"][:, 0].cpu().half().numpy(), inputs["facts"]


def _next_words(chances: Chances, phrase: Sequence[str]) -> list[list[float]]:
    """For each word of a caption, its chance after the word before it, and then those of the likeliest others."""
    after: dict[str, dict[str, float]] = defaultdict(dict)
    for term, chance in chances.items():
        if isinstance(term, tuple):
            after[term[0]][term[1]] = chance
    rows = []
    for before, word in pairwise(map(word_of, phrase)):
        others = nlargest(_OPTIONS - 1, (own for other, own in after[before].items() if other != word))
        rows.append([after[before].get(word, 0), *others, *[0] * (_OPTIONS - 1 - len(others))])
    return rows
