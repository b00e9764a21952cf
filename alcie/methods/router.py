"""Which domain an image looks like: ridge regression on frozen embeddings, from sums that hold no image.

It is the closed-form classifier of RanPAC (McDonnell et al. 2023), without the random projection.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def _inputs(embeddings: np.ndarray) -> Tensor:
    """Each row at length 1, and then a 1 for the bias."""
    return functional.pad(functional.normalize(torch.from_numpy(embeddings).double()), (0, 1), value=1)


def moments(embeddings: np.ndarray) -> Tensor:
    """sum x x^T, all that is kept of some images. Its last column is sum x, and ends in their number."""
    inputs = _inputs(embeddings)
    return (inputs.T @ inputs).float()


def solve(domains: Sequence[Tensor], ridge: float) -> Tensor:
    """W = (G + ridge * I)^-1 C, a column a domain. Domains weigh the same, whatever their size and order."""
    means = torch.stack([own.cpu().double() / own[-1, -1].item() for own in domains]) / len(domains)
    return torch.linalg.solve(means.sum(0) + ridge * torch.eye(means.shape[1]), means[:, -1].T)


def choose(router: Tensor, embeddings: np.ndarray) -> np.ndarray:
    """The place of each image's domain."""
    return (_inputs(embeddings) @ router).argmax(1).numpy()
