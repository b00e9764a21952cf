"""Summaries of a score matrix R, where R[t, i] is the score on domain i after learning domain t.

Cells that were not measured are NaN, and so is any summary that needs one of them.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Matrix = NDArray[np.float64]

# Adjusted retention divides by R[i, i] - floor. Under this share of R[i, i], the quotient is mostly noise.
# It is small because raw BERTScore lives between about 0.83 and 0.93.
CLEARANCE = 0.02


def _mean(values: Matrix) -> float:
    return float(values.mean()) if values.size else float("nan")


def share_kept(now: ArrayLike, then: ArrayLike, floor: ArrayLike = 0.0) -> Matrix:
    """Every retention is this: (now - floor) / (then - floor). Undefined unless `then` is clearly above the floor."""
    now, then, floor = np.broadcast_arrays(*(np.asarray(part, dtype=float) for part in (now, then, floor)))
    learned = then - floor > CLEARANCE * np.abs(then)
    return np.divide(now - floor, then - floor, out=np.full(now.shape, np.nan), where=learned)


def earlier_domains(scores: Matrix, floor: ArrayLike = 0.0) -> tuple[float, float, float]:
    """Over all domains but the last: the mean score at the end, just after learning, and at the floor.

    Their `share_kept` is the final retention. Unlike a mean of ratios, a barely learned domain cannot dominate it.
    """
    floors = np.broadcast_to(np.asarray(floor, dtype=float), len(scores))
    return _mean(scores[-1, :-1]), _mean(np.diag(scores)[:-1]), _mean(floors[:-1])


def average_accuracy(scores: Matrix) -> float:
    """ACC (3.87): the mean score over all domains at the end."""
    return _mean(scores[-1])


def backward_transfer(scores: Matrix) -> float:
    """BWT (3.88): the mean change on earlier domains between learning them and the end."""
    return _mean((scores[-1] - np.diag(scores))[:-1])


def forward_transfer(scores: Matrix, untrained: ArrayLike) -> float:
    """FWT (3.89): the mean gain over the untrained model on each domain, just before it is learned."""
    return _mean(np.diag(scores, k=1) - np.asarray(untrained, dtype=float)[1:])


def forgetting_measure(scores: Matrix) -> float:
    """FM (3.90): the mean drop from each earlier domain's peak to the end."""
    return _mean(np.array([scores[i:-1, i].max() - scores[-1, i] for i in range(len(scores) - 1)]))


def average_forgetting(scores: Matrix) -> float:
    """AF (3.91): the mean drop on earlier domains between learning them and the end."""
    return _mean((np.diag(scores) - scores[-1])[:-1])
