"""A captioner joined to a dataset, so that the training loop can speak of rows alone."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from alcie.base.timing import timed
from alcie.config.runs import RunSettings
from alcie.data import Dataset
from alcie.models.captioner import Caption, Captioner, Prediction
from alcie.models.devices import Device
from alcie.models.encoding import as_input, image_features
from alcie.models.losses import token_losses
from alcie.models.settings import ModelSettings

log = logging.getLogger(__name__)


def build_captioner(settings: ModelSettings, seed: int, device: Device) -> Captioner:
    """A fresh captioner on the device."""
    device.seed(seed)
    return settings.build().to(device.name)


class Learner:
    """One run's captioner, with the features and tokens of each row of the dataset."""

    def __init__(self, recipe: RunSettings, dataset: Dataset, device: Device, cache: Path | None) -> None:
        self.recipe, self.dataset, self.device = recipe, dataset, device
        self.captioner = captioner = build_captioner(recipe.model, recipe.seed, device).eval()
        self.features = image_features(
            dataset.table, captioner.feature_key, captioner.preprocess, captioner.encode, device, cache
        )
        self.tokens = captioner.tokenize(dataset.table["caption"].tolist())
        self.lengths = np.array([len(ids) for ids in self.tokens])
        trained = self.lengths[dataset.table["split"] == "train"]
        if cut := (trained >= recipe.model.max_tokens).sum():
            log.warning(
                "%d training captions reach models.%s.max_tokens, and are cut", cut, recipe.model_name
            )
        limit = recipe.decoding.max_new_tokens or int(trained.max())
        self.decoding = recipe.decoding.model_copy(update={"max_new_tokens": limit})

    def rows(self, domains: Sequence[str], split: str) -> np.ndarray:
        """The rows of these domains in a split."""
        return np.concatenate([self.dataset.rows(domain, split) for domain in domains])

    @timed("features")
    def inputs(self, rows: np.ndarray) -> Tensor:
        """The rows' image features, on the device."""
        return as_input(self.features[rows], self.device)

    def predict(self, rows: np.ndarray) -> Prediction:
        """A teacher-forced pass."""
        features = self.inputs(rows)
        with self.device.autocast():
            return self.captioner.predict(features, [self.tokens[row] for row in rows])

    @timed("validation")
    @torch.no_grad()
    def validation_loss(self, rows: np.ndarray) -> float:
        """The mean token loss."""
        self.captioner.eval()
        size = 4 * self.recipe.training.batch_size
        batches = (self.predict(rows[start : start + size]) for start in range(0, len(rows), size))
        return torch.cat([token_losses(prediction) for prediction in batches]).mean().item()

    @timed("captioning")
    @torch.no_grad()
    def caption(self, rows: np.ndarray) -> list[Caption]:
        """Caption one batch."""
        self.captioner.eval()
        features = self.inputs(rows)
        with self.device.autocast():
            return self.captioner.generate(features, self.decoding)
