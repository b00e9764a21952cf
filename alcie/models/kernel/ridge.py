"""Kernel ridge regression as weights: an image's targets are a weighted sum of the stored images' targets."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

WHOLE = 4096
"""Up to this many stored images, one system serves all new ones."""
NEAREST = 256
"""Beyond that, each new image has a system of its own, over this many of its neighbours."""
_BLOCK = 2048
_LEFT_OUT = 2**23
"""The weights that all leave-one-out predictions keep between them."""


class Ridge:
    """w = k (K + lambda I)^-1, where K = exp(gamma (cosine - 1)) between rows of length 1."""

    def __init__(self, points: np.ndarray, gamma: float, penalty: float) -> None:
        self.points, self.gamma, self.penalty = points, gamma, penalty

    def _kernel(self, these: np.ndarray, those: np.ndarray) -> np.ndarray:
        # In double precision, an image's caption does not depend on the batch that it came in.
        return np.exp(self.gamma * (these.astype(float, copy=False) @ those.astype(float, copy=False).T - 1))

    def _factor(self, points: np.ndarray) -> tuple[np.ndarray, bool]:
        points = points.astype(float)
        system = self._kernel(points, points) + self.penalty * np.eye(len(points))
        return linalg.cho_factor(system, overwrite_a=True, check_finite=False)

    @cached_property
    def _whole(self) -> tuple[np.ndarray, bool]:
        return self._factor(self.points)

    def weights(self, new: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        """[new, stored] weights, and each new image's `NEAREST` stored rows, the most alike first."""
        if len(self.points) <= WHOLE:
            likeness = self._kernel(new, self.points)
            solved = linalg.cho_solve(self._whole, likeness.T, check_finite=False).T
            return self._sparse(solved, np.indices(solved.shape)[1]), _highest(likeness)
        rough = (cosines for at in range(0, len(new), 64) for cosines in new[at : at + 64] @ self.points.T)
        values, nearest = np.empty((len(new), NEAREST)), np.empty((len(new), NEAREST), int)
        for at, cosines in enumerate(rough):
            rows = np.sort(np.argpartition(-cosines, NEAREST)[:NEAREST])
            likeness = self._kernel(new[at], self.points[rows])
            solved = linalg.cho_solve(self._factor(self.points[rows]), likeness, check_finite=False)
            order = _highest(likeness)
            values[at], nearest[at] = solved[order], rows[order]
        return self._sparse(values, nearest), nearest

    @cached_property
    def left_out(self) -> sparse.csr_array:
        """[stored, stored] weights that predict each image from the others: of its block, if there are many."""
        blocks = list(self._blocks(np.arange(len(self.points))))
        kept = min(_LEFT_OUT // len(self.points), *map(len, blocks))
        values, columns = np.empty((len(self.points), kept)), np.empty((len(self.points), kept), np.int32)
        for rows in blocks:
            inverse = linalg.cho_solve(self._factor(self.points[rows]), np.eye(len(rows)), check_finite=False)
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
        """Halve the rows along the direction in which they differ most, until each part can be solved."""
        if len(rows) <= _BLOCK:
            yield rows
            return
        sample = self.points[rows[:: len(rows) // 256]]
        direction = np.linalg.svd(sample - sample.mean(0), full_matrices=False)[2][0]
        for half in np.array_split(rows[np.argsort(self.points[rows] @ direction, kind="stable")], 2):
            yield from self._blocks(half)


def _highest(likeness: np.ndarray) -> np.ndarray:
    return np.argsort(-likeness.round(9), kind="stable")[..., :NEAREST]
