"""Which photograph a model that learns at once should be taught next."""

from heapq import heappop, heappush

import numpy as np

from alcie.models.embedders import unit


def typical_first(points: np.ndarray, known: np.ndarray) -> list[int]:
    """The rows of `points`, each the most typical of those that are unlike the `known` and the earlier ones.

    This is greedy facility location: each choice adds most to every point's likeness to its closest taught one.
    A gain can only fall, so an old one is an upper bound, and few have to be taken again (Minoux's lazy rule).
    """
    rows = unit(np.vstack([points, known]))
    centre = 0.999 * rows.mean(0)  # A little short, so that a lone point keeps a direction.
    points, known = np.split(unit(rows - centre), [len(points)])
    likeness, covered = points @ points.T, (points @ known.T).max(1, initial=0)
    order, bounds = list[int](), [(-np.inf, row) for row in range(len(points))]
    while bounds:
        row = heappop(bounds)[1]
        entry = -round(float((likeness[row] - covered).clip(min=0).sum()), 3), row
        if bounds and entry > bounds[0]:
            heappush(bounds, entry)
        else:
            order.append(row)
            covered = np.maximum(covered, likeness[row])
    return order
