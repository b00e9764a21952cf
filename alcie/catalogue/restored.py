"""A finished run's model, on images that are in no dataset."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from PIL.Image import Image

from alcie.data.images import open_image
from alcie.models.captioner import Caption, Evidence, Inputs
from alcie.models.embedders import Embeddings
from alcie.models.encoding import as_input, open_inputs
from alcie.models.fact_words import Facts
from alcie.models.features import Features
from alcie.models.loops import repetitive
from alcie.results.approved import Approved
from alcie.training.model import Model

Result = TypeVar("Result")
Work = Callable[[Inputs, list[Facts], list[Image]], list[Result]]
UNSEEN = 1e-4
"""The probability of a token outside the seen vocabulary. A text may be cut into other pieces than wrote it."""
_PIXELS = 16_000_000


def opened(images: Iterable[Any], size: int) -> Iterator[list[Image]]:
    """Open images in batches of `size`, or fewer once they hold `_PIXELS`, so that memory stays flat."""
    batch: list[Image] = []
    for image in images:
        batch.append(open_image(image))
        if len(batch) == size or sum(one.width * one.height for one in batch) >= _PIXELS:
            yield batch
            batch = []
    if batch:
        yield batch


def _is_broken(caption: Caption) -> bool:
    return caption.truncated or not caption.text or repetitive(caption.text)


class Restored(Model):
    """It captions images, and says how sure it is."""

    embeddings: Embeddings
    approved: Approved

    @torch.no_grad()
    def each(
        self,
        batches: Iterable[list[Image]],
        facts: Sequence[Facts],
        work: Work[Result],
        features: Features | None = None,
    ) -> list[Result]:
        """A result an image. `work` gets some of a batch, under the weights that the method chose for them.

        `features` are those of all the images, if the cache keeps them.
        """

        def at(images: list[Image], first: int, places: np.ndarray) -> list[Result]:
            some: list[Any] = [images[place] for place in places]
            if features:
                inputs: Inputs = as_input(features[first + places], self.device)
            else:
                inputs = open_inputs(some, self.captioner, self.device)
            return work(inputs, [facts[row] for row in first + places], some)

        results: list[Result] = []
        for images in batches:
            embed = partial(self.embeddings.of_others, images)
            results += self.method.route(self, len(images), embed, partial(at, images, len(results)))
        return results

    def write(self, inputs: Inputs) -> list[Caption]:
        """The method's captions, each on one line."""
        return [Caption(" ".join(text.split()), cut) for text, cut in self.method.caption(self, inputs)]

    def caption(self, images: Sequence[Any], facts: Sequence[Facts]) -> list[str]:
        """The text for each of any number of images, as `open_image` takes them. An approved one comes first."""
        batches, knowing = opened(images, self.decoding.batch_size), self.captioner.knowing
        written = self.each(batches, facts, lambda inputs, known, _: self.write(knowing(inputs, known)))
        cases = zip(images, facts, written, strict=True)
        return [self.approved.caption(image, known) or caption.text for image, known, caption in cases]

    def confidence(self, inputs: Inputs, texts: Sequence[str]) -> list[float]:
        """The geometric mean of the probabilities of each text's tokens, its end included."""
        self.captioner.eval()
        with self.device.autocast():
            logits, targets, lengths = self.captioner.predict(inputs, self.captioner.tokenize(texts))
        logs = logits.float().log_softmax(-1).gather(1, targets.clamp(min=0)[:, None])[:, 0]
        logs = logs.where(targets >= 0, math.log(UNSEEN))
        return [part.mean().exp().item() for part in logs.split(lengths.tolist())]

    def rate(self, inputs: Inputs) -> list[tuple[Caption, Evidence]]:
        """The method's captions, each with its confidence and what it drew on.

        A caption that loops, is cut off or is empty has none: a model is surest of a phrase that it keeps repeating.
        """
        captions = self.write(inputs)
        texts = [caption.text for caption in captions]
        evidence = self.captioner.evidence(inputs) or map(Evidence, self.confidence(inputs, texts))
        return [
            (caption, own._replace(confidence=0.0) if _is_broken(caption) else own)
            for caption, own in zip(captions, evidence, strict=True)
        ]
