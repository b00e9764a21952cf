"""The regression spreads itself too thinly: an estimate of 0.1 comes true less often than that, and one of 0.5 more."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import isotonic_regression

from alcie.models.kernel.phrases import UNLIKELY, Chances, Phrase, terms_of

_STEPS = 10
AS_ESTIMATED = tuple(step / _STEPS for step in range(_STEPS + 1))
_PRIOR = 10
"""Each step of the curve starts with so many cases in which the estimate was right."""


def fit_curve(estimates: Sequence[Chances], references: Sequence[Sequence[Phrase]]) -> tuple[float, ...]:
    """How often estimates of 0, 0.1, ... 1 came true for some held-out images. It never falls."""
    cases = []
    for chances, phrases in zip(estimates, references, strict=True):
        counts = Counter(term for phrase in phrases for term in terms_of(phrase))
        cases += [(chance, counts[term] / len(phrases) - chance) for term, chance in chances.items()]
    chance, error = np.reshape(cases, (-1, 2)).T
    near = (1 - _STEPS * abs(chance[:, None] - AS_ESTIMATED)).clip(min=0)
    weights = near.sum(0) + _PRIOR
    rising = isotonic_regression(AS_ESTIMATED + error @ near / weights, weights=weights).x
    return tuple(rising.clip(0, 1).round(3).tolist())


def calibrated(estimates: Chances, curve: Sequence[float]) -> Chances:
    """The chances that these estimates stand for."""
    chances = np.interp(list(estimates.values()), AS_ESTIMATED, curve).tolist()
    return {term: chance for term, chance in zip(estimates, chances, strict=True) if chance >= UNLIKELY}
