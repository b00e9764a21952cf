"""A finished run's model, on images that are in no dataset."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from alcie.models.captioner import Caption, Inputs
from alcie.models.embedders import Embeddings
from alcie.models.encoding import open_inputs
from alcie.training.model import Model

Result = TypeVar("Result")
UNSEEN = 1e-4
"""The probability of a token outside the seen vocabulary. A text may be cut into other pieces than wrote it."""


class Restored(Model):
    """An image is whatever `open_image` takes."""

    embeddings: Embeddings

    @torch.no_grad()
    def each(self, images: Sequence[Any], work: Callable[[Inputs, np.ndarray], list[Result]]) -> list[Result]:
        """A result an image. `work` gets the inputs and places of some, under the weights that the method chose."""

        def at(places: np.ndarray) -> list[Result]:
            return work(open_inputs([images[place] for place in places], self.captioner, self.device), places)

        return self.method.route(self, len(images), lambda: self.embeddings.of_others(images), at)

    def write(self, inputs: Inputs) -> list[Caption]:
        """The method's captions, each on one line."""
        return [Caption(" ".join(text.split()), cut) for text, cut in self.method.caption(self, inputs)]

    def confidence(self, inputs: Inputs, texts: Sequence[str]) -> list[float]:
        """The geometric mean of the probabilities of each text's tokens, its end included."""
        self.captioner.eval()
        with self.device.autocast():
            logits, targets, lengths = self.captioner.predict(inputs, self.captioner.tokenize(texts))
        logs = logits.float().log_softmax(-1).gather(1, targets.clamp(min=0)[:, None])[:, 0]
        logs = logs.where(targets >= 0, math.log(UNSEEN))
        return [part.mean().exp().item() for part in logs.split(lengths.tolist())]

    def rate(self, inputs: Inputs) -> list[tuple[Caption, float]]:
        """The method's captions, each with its confidence."""
        captions = self.write(inputs)
        return list(
            zip(captions, self.confidence(inputs, [caption.text for caption in captions]), strict=True)
        )
