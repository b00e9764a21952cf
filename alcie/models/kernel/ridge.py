"""Kernel ridge regression as weights: an image's targets are a weighted sum of the stored images' targets."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from alcie.models.kernel.space import Points

WHOLE = 4096
"""Up to this many stored images, one system serves all new ones."""
NEAREST = 256
"""Beyond that, each new image has a system of its own, over this many of its neighbours."""
_BLOCK = 2048
_LEFT_OUT = 2**23
"""The weights that all leave-one-out predictions keep between them."""
_NOTHING = np.empty((0, 0))


class Kernel(NamedTuple):
    """K = exp(gamma (the images' cosine - 1)) + facts (the facts' cosine). The penalty is lambda."""

    gamma: float = 2.0
    penalty: float = 0.1
    facts: float = 0.1

    def between(self, these: Points, those: Points, precision: type = float) -> np.ndarray:
        """In double precision, an image's caption does not depend on the batch that it came in."""
        cosines: np.ndarray = (
            these.images.astype(precision, copy=False) @ those.images.astype(precision, copy=False).T
        )
        likeness = np.exp(self.gamma * (cosines - 1))
        if these.facts.nnz:
            likeness += self.facts * (those.facts @ these.facts.T).toarray().T
        return likeness

    def factor(self, points: Points, known: np.ndarray = _NOTHING) -> np.ndarray:
        """The lower Cholesky factor of K + lambda I, given that of the first points."""
        old, new = points[: len(known)], points[len(known) :]
        system = self.between(new, new) + self.penalty * np.eye(len(new))
        if not len(old):
            return linalg.cholesky(system, lower=True, check_finite=False)
        side = linalg.solve_triangular(known, self.between(new, old).T, lower=True, check_finite=False).T
        whole = np.zeros((len(points), len(points)), order="F")
        whole[: len(old), : len(old)] = known
        whole[len(old) :] = np.hstack([side, np.linalg.cholesky(system - side @ side.T)])
        return whole


class Ridge:
    """w = k (K + lambda I)^-1."""

    def __init__(self, points: Points, kernel: Kernel, known: np.ndarray = _NOTHING) -> None:
        self.points, self._kernel, self._known = points, kernel, known

    def with_points(self, points: Points, same: int) -> "Ridge":
        """The same regression on other points. Nothing is solved again for the first `same`, which it has too."""
        return Ridge(points, self._kernel, self._known[:same, :same])

    def weights(self, new: Points) -> tuple[sparse.csr_array, np.ndarray]:
        """[new, stored] weights, and each new image's `NEAREST` stored rows, the most alike first."""
        kernel, points = self._kernel, self.points
        if len(points) <= WHOLE:
            if len(self._known) < len(points):
                self._known = kernel.factor(points, self._known)
            likeness = kernel.between(new, points)
            solved = _solve(self._known, likeness.T).T
            return self._sparse(solved, np.indices(solved.shape)[1]), _highest(likeness)
        rough = (kernel.between(new[at : at + 64], points, np.float32) for at in range(0, len(new), 64))
        values, nearest = np.empty((len(new), NEAREST)), np.empty((len(new), NEAREST), int)
        for at, likeness in enumerate(row for rows in rough for row in rows):
            near = points[rows := np.sort(np.argpartition(-likeness, NEAREST)[:NEAREST])]
            order = _highest(exact := kernel.between(new[at : at + 1], near)[0])
            values[at], nearest[at] = _solve(kernel.factor(near), exact)[order], rows[order]
        return self._sparse(values, nearest), nearest

    @cached_property
    def left_out(self) -> sparse.csr_array:
        """[stored, stored] weights that predict each image from the others: of its block, if there are many."""
        blocks = list(self._blocks(np.arange(len(self.points))))
        kept = min(_LEFT_OUT // len(self.points), *map(len, blocks))
        values, columns = np.empty((len(self.points), kept)), np.empty((len(self.points), kept), np.int32)
        for rows in blocks:
            inverse = _solve(self._kernel.factor(self.points[rows]), np.eye(len(rows)))
            weights = np.eye(len(rows)) - inverse / np.diag(inverse)[:, None]
            largest = np.argpartition(-np.abs(weights), kept - 1)[:, :kept]
            values[rows], columns[rows] = np.take_along_axis(weights, largest, 1), rows[largest]
        return self._sparse(values, columns)

    def _sparse(self, values: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
        starts = np.arange(len(values) + 1) * values.shape[1]
        return sparse.csr_array(
            (values.flatten(), columns.flatten(), starts), (len(values), len(self.points))
        )

    def _blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Halve the rows along the direction in which their images differ most, until each part can be solved."""
        if len(rows) <= _BLOCK:
            yield rows
            return
        images = self.points.images
        sample = images[rows[:: len(rows) // 256]]
        direction = np.linalg.svd(sample - sample.mean(0), full_matrices=False)[2][0]
        for half in np.array_split(rows[np.argsort(images[rows] @ direction, kind="stable")], 2):
            yield from self._blocks(half)


def _solve(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    return linalg.cho_solve((factor, True), right, check_finite=False)


def _highest(likeness: np.ndarray) -> np.ndarray:
    return np.argsort(-likeness.round(9), kind="stable")[..., :NEAREST]
