"""The selection strategies. Each returns the ids it chooses, and a score for every sample of the batch."""

import warnings
from typing import Any, Literal

import numpy as np
from scipy.cluster.vq import kmeans2

from alcie.base.timing import timed
from alcie.memory.batch import Batch, top

Choice = tuple[np.ndarray, np.ndarray]
_SMALL = 64


def _share(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1")
    return value


def _option(name: str, value: str, **options: Any) -> Any:
    if value not in options:
        raise ValueError(f"{name} must be {' or '.join(options)}")
    return options[value]


def random(batch: Batch, k: int, probability: float = 0.2) -> Choice:
    """Each sample with a fixed probability (4.1), whatever k is."""
    return batch.ids[batch.rng.random(len(batch.ids)) < _share("probability", probability)], batch.draws


def reservoir(batch: Batch, k: int) -> Choice:
    """A uniform sample of the domain: the k highest of one draw each."""
    return batch.top(batch.draws, k), batch.draws


def uncertainty(batch: Batch, k: int, reduce: Literal["mean", "sum"] = "mean", skip: float = 0) -> Choice:
    """The k highest token entropies, as a mean (3.59) or a sum (4.3).

    The most uncertain share `skip` is passed over. It scores lowest, so that one stored earlier is given up first.
    """
    scores = batch.entropies * _option("reduce", reduce, mean=1, sum=batch.lengths)
    skipped = top(scores, round(_share("skip", skip) * len(scores)))
    scores[skipped] = -1
    return batch.top(scores, min(k, len(scores) - len(skipped))), scores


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


def best_of_each(clusters: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The position of each cluster's highest score."""
    order = top(scores, len(scores))
    return np.sort(order[np.unique(clusters[order], return_index=True)[1]])


def diversity(batch: Batch, k: int, pick: Literal["farthest", "nearest"] = "farthest") -> Choice:
    """From each of k clusters, the sample farthest from the centre (4.5) or nearest to it (3.62)."""
    clusters, centres = kmeans(batch.embeddings, k, batch.rng)
    scores = np.linalg.norm(batch.embeddings - centres, axis=1) * _option(
        "pick", pick, farthest=1, nearest=-1
    )
    return batch.ids[best_of_each(clusters, scores)], scores


def typical(batch: Batch, k: int) -> Choice:
    """From each of k clusters, the sample nearest the centre.

    Those that are also the nearest of the chosen in half as many clusters score one higher, and so on, so that whatever
    deletion leaves is again typical of the whole. Among equals, the larger cluster's sample scores higher.
    """
    points, scores, kept = batch.embeddings, np.zeros(len(batch.ids)), np.arange(len(batch.ids))
    for halvings in range(int(k).bit_length()):
        clusters, centres = kmeans(points, k >> halvings, batch.rng)
        kept = kept[best_of_each(clusters[kept], -np.linalg.norm(points - centres, axis=1)[kept])]
        scores[kept] = halvings + np.bincount(clusters)[clusters[kept]] / len(points)
    return batch.ids[scores > 0], scores


def quartiles(entropies: np.ndarray) -> np.ndarray:
    """Each sample's stratum, 0 to 3 (4.6)."""
    return np.searchsorted(np.quantile(entropies, [0.25, 0.5, 0.75]), entropies, side="right")


def seats(sizes: np.ndarray, k: int) -> np.ndarray:
    """Each stratum's share of k (4.7). Seats that rounding leaves go to the largest remainders."""
    whole, remainders = np.divmod(k * sizes, sizes.sum())
    whole[top(remainders.astype(float), k - whole.sum())] += 1
    return whole


def cosine_distance(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """One minus the cosine between each point and its centre (3.73)."""
    norms = np.linalg.norm(points, axis=1) * np.linalg.norm(centres, axis=1)
    return 1 - (points * centres).sum(axis=1) / np.maximum(norms, 1e-12)


def hybrid_score(distances: np.ndarray, entropies: np.ndarray, weight: float) -> np.ndarray:
    """The weighted sum of distance and entropy (3.74), each scaled to 0-1 first."""

    def scaled(values: np.ndarray) -> np.ndarray:
        return (values - values.min()) / np.ptp(values) if np.ptp(values) > 1e-9 else np.zeros_like(values)

    return weight * scaled(distances) + (1 - weight) * scaled(entropies)


def hybrid(batch: Batch, k: int, weight: float = 0.5) -> Choice:
    """Within each entropy quartile, one cluster a seat, and from each cluster the best hybrid score."""
    strata = quartiles(batch.entropies)
    clusters, centres = np.full(len(strata), -1), np.empty_like(batch.embeddings)
    for stratum, count in enumerate(seats(np.bincount(strata, minlength=4), k)):
        if (members := strata == stratum).any():
            found, centres[members] = kmeans(batch.embeddings[members], max(count, 1), batch.rng)
            clusters[members] = 4 * found + stratum if count else -1
    distances = cosine_distance(batch.embeddings, centres)
    scores = hybrid_score(distances, batch.entropies, _share("weight", weight))
    best = best_of_each(clusters, scores)
    return batch.ids[best[clusters[best] >= 0]], scores


def herding(batch: Batch, k: int, candidates: int = 2048) -> Choice:
    """Add whichever sample brings the chosen ones' mean nearest to the mean of all (Welling, 2009).

    Earlier picks score higher, so whatever deletion leaves is again a herd. A domain of more than `candidates`
    samples is dealt into parts of at most that size, which offer the next pick in turn.
    """
    if candidates < 1:
        raise ValueError("candidates must be at least 1")
    points = batch.embeddings - batch.embeddings.mean(axis=0)
    own, herd, scores = (points**2).sum(axis=1), np.zeros(points.shape[1]), np.zeros(len(points))
    parts = -(-len(points) // candidates)
    for rank in range(k):
        part = slice(first := rank % parts, None, parts)
        cost = own[part] + points[part] @ (2 * herd)  # |herd + x|^2, less the |herd|^2 that all share
        best = first + parts * np.flatnonzero(cost <= cost.min() + 1e-9)[0]
        scores[best], own[best] = 1 - rank / k, np.inf
        herd += points[best]
    return batch.ids[scores > 0], scores


SELECTIONS = {
    select.__name__: select
    for select in (random, reservoir, uncertainty, diversity, typical, hybrid, herding)
}
