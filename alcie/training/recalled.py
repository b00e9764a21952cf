"""A captioner that has no weights to train predicts the same in every epoch, so each sample is predicted once."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from alcie.models.captioner import Prediction


class Recalled:
    """The predictions of one fit, by row and caption."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, ...], tuple[Tensor, Tensor]] = {}

    def predict(
        self,
        rows: np.ndarray,
        tokens: Sequence[Sequence[int]],
        compute: Callable[[np.ndarray, Sequence[Sequence[int]]], Prediction],
    ) -> Prediction:
        """What `compute(rows, tokens)` gives."""
        keys = [(row, *ids) for row, ids in zip(rows.tolist(), tokens, strict=True)]
        if new := [at for at, key in enumerate(keys) if key not in self._known]:
            logits, targets, lengths = compute(rows[new], [tokens[at] for at in new])
            parts = zip(logits.split(lengths.tolist()), targets.split(lengths.tolist()), strict=True)
            self._known.update(zip((keys[at] for at in new), parts, strict=True))
        each, wanted = zip(*(self._known[key] for key in keys), strict=True)
        return Prediction(torch.cat(each), torch.cat(wanted), wanted[0].new_tensor(list(map(len, wanted))))
