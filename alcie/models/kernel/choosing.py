"""The few settings of a store, chosen on rows that it holds out."""

import zlib
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from alcie.models.kernel.calibration import AS_ESTIMATED, calibrated, fit_curve
from alcie.models.kernel.phrases import Phrase, phrase_of, runs_of, text_of
from alcie.models.kernel.ridge import Kernel, Ridge
from alcie.models.kernel.space import FEW, Points
from alcie.models.kernel.targets import Targets
from alcie.models.kernel.writing import Writer

GAMMAS = (0.5, 1.0, 2.0, 4.0, 8.0)
PENALTIES = (0.03, 0.1, 0.3, 1.0)
FACTS = (0.0, 0.03, 0.1, 0.3, 1.0)
CONTEXTS = (None, 3, 2, 1)
"""From the safest for the language to the freest. None picks a stored caption whole."""
_HELD_OUT = 160


class Choice(NamedTuple):
    """A store of very few captions keeps the defaults."""

    kernel: Kernel = Kernel()
    context: int | None = None
    curve: Sequence[float] = AS_ESTIMATED


def choose(points: Points, targets: Targets) -> Choice:
    """Hold some rows out, with all that share their captions, and see what predicts and writes them best."""
    lots = np.array([zlib.crc32("\n".join(map(text_of, own)).encode()) for own in targets.phrases])
    out = lots <= np.sort(lots)[min(_HELD_OUT, len(lots) // 5)]
    held, kept = np.flatnonzero(out)[: 2 * _HELD_OUT], np.flatnonzero(~out)
    if len(kept) < FEW:
        return Choice()
    stored, shares, facts = points[kept], targets.shares[kept], [targets.facts[row] for row in held]

    @cache
    def error(kernel: Kernel) -> float:
        estimates = Ridge(stored, kernel).weights(points[held])[0] @ shares
        estimates.data = estimates.data.clip(0, 1)
        wrong = (estimates - targets.shares[held]).power(2).sum(0)
        return round(wrong[targets.plain].sum(), 6)

    kernel = min((Kernel(gamma) for gamma in GAMMAS), key=error)
    kernel = min((kernel._replace(penalty=penalty) for penalty in PENALTIES), key=error)
    if stored.facts.nnz:
        kernel = min((kernel._replace(facts=weight) for weight in FACTS), key=error)
    weights, nearest = Ridge(stored, kernel).weights(points[held])
    estimates = targets.chances(weights @ shares, facts)
    curve = fit_curve(estimates, [targets.phrases[row] for row in held])
    cases = zip(estimates, kept[nearest], facts, strict=True)
    writers = [
        Writer(calibrated(chances, curve), targets.known(rows, own), own) for chances, rows, own in cases
    ]
    references = [[phrase_of(text_of(phrase)) for phrase in targets.phrases[row]] for row in held]
    best, chosen = None, None
    for context in CONTEXTS:
        scores = np.array(list(map(_overlap, (writer.write(context)[0] for writer in writers), references)))
        # A freer way of writing must gain more than its standard error.
        if best is None or (scores - best).mean() > (scores - best).std() / len(scores) ** 0.5:
            best, chosen = scores, context
    return Choice(kernel, chosen, curve)


def _overlap(text: str, references: Sequence[Phrase]) -> float:
    """The mean F1 of runs of one to three words. Longer runs count against a caption that does not read well."""
    ours = runs_of(phrase_of(text))
    pairs = (pair for phrase in references for pair in zip(ours, runs_of(phrase), strict=True))
    return fmean(2 * len(own & theirs) / max(len(own) + len(theirs), 1) for own, theirs in pairs)
