"""Losses and entropies of a prediction."""

import torch
from torch import Tensor
from torch.nn import functional

from alcie.models.captioner import Prediction

_TOKENS = 512
"""Entropies are taken for so many tokens at once, since they need four float32 copies of the logits."""


def token_losses(prediction: Prediction) -> Tensor:
    """The cross-entropy of each real token."""
    return functional.cross_entropy(prediction.logits.float(), prediction.targets, reduction="none")


def token_entropies(logits: Tensor) -> Tensor:
    """The entropy of each token's distribution, in nats (4.2)."""
    if len(logits) > _TOKENS:
        return torch.cat([token_entropies(part) for part in logits.detach().split(_TOKENS)])
    logits = logits.detach().float()
    shifted = logits - logits.amax(-1, keepdim=True)
    weights = shifted.exp()
    total = weights.sum(-1)
    return total.log() - torch.linalg.vecdot(weights, shifted) / total


def caption_means(values: Tensor, lengths: Tensor) -> Tensor:
    """Each caption's mean over its own tokens. Of entropies, this is the mean token entropy (3.59)."""
    if not values.is_cpu:
        return queued_means(values.detach(), lengths)
    return torch.stack([part.mean() for part in values.detach().split(lengths.tolist())])


def queued_means(values: Tensor, lengths: Tensor) -> Tensor:
    """The same but for rounding, without reading the lengths, which would wait for a GPU."""
    ends, places = lengths.cumsum(0)[:, None], torch.arange(len(values), device=values.device)
    return values.where((places < ends) & (places >= ends - lengths[:, None]), 0).sum(1) / lengths
