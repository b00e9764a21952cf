"""The interface between a model and the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from PIL.Image import Image
from torch import Tensor, nn

from alcie.config.models import Decoding

Inputs = Tensor | Mapping[str, Any]
"""A batch of images as a captioner takes them: cached features, or whatever its `preprocess` gives."""


class Prediction(NamedTuple):
    """Teacher-forced predictions at the real tokens of a batch, caption after caption, with no padding."""

    logits: Tensor  # [tokens, vocabulary]
    targets: Tensor  # [tokens], columns of `logits`
    lengths: Tensor  # [captions], on the device of `logits`


class Caption(NamedTuple):
    """A generated caption; `truncated` if the length limit stopped it, not the end token."""

    text: str
    truncated: bool


class Examples(NamedTuple):
    """All that a phase may learn from: the images of its domain and of the buffer, each with its captions."""

    ids: list[str]
    inputs: Any
    captions: list[list[str]]


class Evidence(NamedTuple):
    """How sure a captioner is of an image's caption, and the ids of the training images that it drew on."""

    confidence: float
    ids: Sequence[str] = ()


def pad_tokens(
    tokens: Sequence[Sequence[int]], pad: int, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    """The ids padded on the right, the places of the real ones counted row after row, and the lengths.

    The places are found on the CPU, since indexing by a mask would wait for a GPU.
    """
    lengths, longest = torch.tensor([len(ids) for ids in tokens]), max(map(len, tokens))
    padded = torch.tensor([[*ids, *[pad] * (longest - len(ids))] for ids in tokens])
    real = (torch.arange(longest) < lengths[:, None]).flatten().nonzero()[:, 0]
    padded, real, lengths = (part.to(device, non_blocking=True) for part in (padded, real, lengths))
    return padded, real, lengths


class Captioner(nn.Module, ABC):
    """A model that learns to caption.

    With a `feature_key`, images go through `preprocess` and then `encode`, the frozen part, whose rows have one
    shape and are cached. Without one, `predict` and `generate` take what `preprocess` gives, which may be a dict.
    A checkpoint holds the parameters that require a gradient, and the persistent buffers. `train()` must leave
    frozen parts in evaluation mode.
    """

    feature_key: str | None = None
    """Names the weights and preprocessing behind `encode`: equal keys give equal features."""
    least_side: int = 0
    """Unless 0, a large JPEG may be decoded for `encode` at as few pixels a side, which is quicker."""
    revisions: Mapping[str, str] = {}
    """The revision of each pretrained part, for the manifest."""
    positions: int | None = None
    """The most tokens that a caption can have, if the model has a limit."""

    @abstractmethod
    def preprocess(self, images: Sequence[Image]) -> Any:
        """RGB images to a batch of pixels, on the CPU. With a `feature_key`, several threads call it at once."""

    def encode(self, pixels: Tensor) -> Tensor:
        """Pixels to features, one row an image."""
        return pixels

    def knowing(self, inputs: Any, facts: Sequence[Mapping[str, str]]) -> Any:
        """A batch's inputs together with what is known of each image, if the captioner can use that."""
        return inputs

    @abstractmethod
    def tokenize(self, captions: Sequence[str]) -> list[list[int]]:
        """Each whole caption's target ids, closed by the end token."""

    def detokenize(self, tokens: Sequence[Sequence[int]]) -> list[str] | None:
        """The captions that `generate` would make of these ids. With it, lost characters are found before training."""
        return None

    @abstractmethod
    def predict(self, features: Any, tokens: Sequence[Sequence[int]]) -> Prediction:
        """Predict each token from the image and the tokens before it."""

    @abstractmethod
    def generate(self, features: Any, decoding: Decoding) -> list[Caption]:
        """Caption a batch. `decoding.max_new_tokens` is set."""

    def fit(self, examples: Callable[[], Examples]) -> None:
        """Learn at once, before a phase's batches, if there is no weight for gradients to train.

        What is learned goes into persistent buffers, which start empty. Its settings set `fitted`.
        """

    def evidence(self, features: Any) -> list[Evidence] | None:
        """For the captions that `generate` writes. None: their confidence comes from `predict`."""
        return None

    def column_ids(self) -> Tensor | None:
        """The token of each column of a prediction made now, ascending. None: a column is its token's id."""
        return None

    def extend_vocabulary(self, tokens: Sequence[Sequence[int]]) -> None:
        """Hear of a domain's training and validation captions, just before learning it."""

    def forget(self, ids: Collection[str]) -> None:
        """Become what `fit` would have made without these images. `alcie forget` calls it."""

    def limit_vocabulary(self, tokens: Sequence[Sequence[int]]) -> None:
        """Drop what `extend_vocabulary` added, but for the tokens of these captions. `alcie forget` calls it."""
