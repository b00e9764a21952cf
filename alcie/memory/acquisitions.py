"""Which images to ask captions for. An acquisition is given a `Pool` and a number k, and returns k of its ids."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from alcie.base.errors import AlcieError
from alcie.memory.batch import top
from alcie.memory.strategies import best_of_each, kmeans

_TRIAL = 64


@dataclass(frozen=True)
class Pool:
    """A domain's training images whose captions have not been bought. Every array has a row for each."""

    ids: np.ndarray
    """Integers that name the images. They are shuffled, and in the same way in every round."""
    bought: np.ndarray
    """The ids of the domain's other training images."""
    facts: Sequence[Mapping[str, str]]
    """What is known of each image before its caption."""
    rng: np.random.Generator
    _embed: Callable[[np.ndarray], np.ndarray] = field(repr=False)
    _doubt: Callable[[np.ndarray], np.ndarray] = field(repr=False)

    def __post_init__(self) -> None:
        self.ids.flags.writeable = False  # Shuffled in place, they would no longer match the other arrays.

    @cached_property
    def _points(self) -> np.ndarray:
        points = self._embed(np.r_[self.ids, self.bought]).astype(np.float64)
        return points / np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-12)

    @property
    def embeddings(self) -> np.ndarray:
        """Each image's embedding, of length 1. No caption has a part in it."""
        return self._points[: len(self.ids)]

    @property
    def bought_embeddings(self) -> np.ndarray:
        """The same of the images in `bought`."""
        return self._points[len(self.ids) :]

    @cached_property
    def uncertainties(self) -> np.ndarray:
        """How unsure the model is of the caption that it writes for each image. Computed only if asked for."""
        return self._doubt(self.ids)

    def top(self, scores: np.ndarray, k: int) -> np.ndarray:
        """The ids of the k highest scores. Since the ids are shuffled, a tie is broken at random."""
        return self.ids[top(np.asarray(scores, dtype=float), k)]


Acquisition = Callable[..., Any]
"""`acquire(pool, k, **arguments)` returns k different ids of the pool."""


def random(pool: Pool, k: int) -> np.ndarray:
    """A uniform sample."""
    return pool.ids[:k]


def uncertainty(pool: Pool, k: int) -> np.ndarray:
    """The images that the model is least sure of."""
    return pool.top(pool.uncertainties, k)


def diversity(pool: Pool, k: int) -> np.ndarray:
    """Again and again, the image farthest from all that have a caption (core-set; Sener and Savarese, 2018)."""
    points, likeness, chosen = pool.embeddings, np.full(len(pool.ids), -1.0), []
    for point in pool.bought_embeddings:
        likeness = np.maximum(likeness, points @ point)
    for _ in range(k):
        chosen.append(farthest := likeness.round(6).argmin())
        likeness = np.maximum(likeness, points @ points[farthest])
        likeness[farthest] = np.inf
    return pool.ids[chosen]


def typical(pool: Pool, k: int) -> np.ndarray:
    """The image nearest the centre of each of the k largest clusters that have no caption yet.

    As in TypiClust (Hacohen et al., 2022), there is a cluster for every caption, bought or about to be.
    """
    points, size = np.r_[pool.embeddings, pool.bought_embeddings], len(pool.ids)
    clusters, centres = kmeans(points, len(pool.bought) + k, pool.rng)
    central = best_of_each(clusters, -np.linalg.norm(points - centres, axis=1))
    central = central[~np.isin(clusters[central], clusters[size:])]
    scores = np.zeros(size)
    scores[central] = np.bincount(clusters)[clusters[central]]
    return pool.top(scores, k)


BUILT_IN = {acquire.__name__: acquire for acquire in (random, uncertainty, diversity, typical)}


def ask(label: str, acquire: Acquisition, arguments: dict[str, Any], pool: Pool, k: int) -> list[int]:
    """Call an acquisition, and hold it to its interface and so to its budget."""
    chosen = acquire(pool, k, **arguments)
    ids = list(chosen) if isinstance(chosen, np.ndarray | list | tuple | set) else []
    whole = all(isinstance(one, int | np.integer) and not isinstance(one, bool) for one in ids)
    if not (whole and len(ids) == k == len({*ids} & {*pool.ids.tolist()})):
        raise AlcieError(f"The acquisition of '{label}' must return k = {k} different ids among pool.ids")
    return sorted(map(int, ids))


def try_acquisition(
    label: str, acquire: Acquisition, arguments: dict[str, Any], facts: Sequence[Mapping[str, str]]
) -> None:
    """Try it on a first and a later round of made-up images with real `facts`, so that a mistake shows at once."""
    rng, size = np.random.default_rng(0), min(len(facts), _TRIAL)
    ids = size + 100 + rng.permutation(size)  # No position is an id.
    for bought in (0, size // 2):
        pool = Pool(
            ids[bought:],
            ids[:bought],
            facts[bought:size],
            rng,
            lambda ids: rng.normal(size=(len(ids), 384)),
            lambda ids: rng.random(len(ids)),
        )
        try:
            ask(label, acquire, arguments, pool, -(-size // 4))
        except AlcieError as error:
            raise AlcieError(f"{error} (on a trial pool)") from None
        except Exception as error:
            raise AlcieError(f"The acquisition of '{label}' fails on a trial pool: {error!r}") from error
