"""k-means for selection."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2

from alcie.base.timing import timed

_SMALL = 64


@timed("clustering")
def kmeans(points: np.ndarray, k: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each point's cluster, and that cluster's centre (3.61). Identical points may leave fewer than k."""
    first: dict[bytes, int] = {}
    duplicates = np.array([first.setdefault(point.tobytes(), len(first)) for point in points])
    if k >= len(first):
        return duplicates, points
    if len(points) <= _SMALL:
        # On a batch, scikit-learn spends several times longer on set-up and threads than SciPy does in all.
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # An empty cluster is allowed.
            centres, clusters = kmeans2(points, k, iter=10, minit="++", rng=rng)
        return clusters, centres[clusters]
    from sklearn.cluster import KMeans

    fitted = KMeans(k, n_init=1, random_state=rng.integers(2**31)).fit(points)
    return fitted.labels_, fitted.cluster_centers_[fitted.labels_]
