"""Updates: phases in which a finished run learns more of the domains that it knows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from alcie.config.training import Training


@dataclass(frozen=True, eq=False)
class Update:
    """It brings no domain, so the buffer deletes nothing for it, and every domain is replayed, its own too."""

    name: str
    """Its `after_domain`."""
    rows: np.ndarray
    """What it trains on."""

    def slowed(self, training: Training, everything: int) -> Training:
        """The rate shrinks with the root of its share of its domains' rows, or a few rows would undo the rest."""
        share = len(self.rows) / everything
        return training.model_copy(update={"learning_rate": training.learning_rate * share**0.5})


def fitting(stored: Sequence[Sequence[Any]], capacity: int | None) -> list[Sequence[Any]]:
    """Of a buffer's rows, domains and scores, those that fit: the best of each domain, in their proportions."""
    sizes, ranks, places = Counter(domain for _, domain, _ in stored), Counter[str](), {}
    for row, domain, _ in sorted(stored, key=lambda entry: -entry[2]):
        places[row] = ranks[domain] / sizes[domain]
        ranks[domain] += 1
    kept = set(sorted(places, key=places.__getitem__)[:capacity])
    return [entry for entry in stored if entry[0] in kept]
