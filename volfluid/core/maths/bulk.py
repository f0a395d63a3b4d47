"""The place that the bulk of a liquid takes up over a run, without its spray and brief splashes.

It is the convex body between pairs of planes across 13 axes: a cube's sides, edges and corners.
"""

import itertools

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[np.float64]

_STEPS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])
_WAYS = _STEPS / np.linalg.norm(_STEPS, axis=1, keepdims=True)
_MOST_POINTS = 20_000
_CELL, _SPRAY = 3, 0.25  # in spacings; and how full such a cell is in spray, against the usual
_KEPT = 0.97  # of every frame's liquid, on each side
_WHOLE = 0.8  # of the frames, in which nothing but spray passes that side


def _dense(points: Tensor, spacing: float) -> Array:
    """Return a sample of the points that are not spray."""
    count = min(len(points), _MOST_POINTS)
    chosen = np.random.default_rng(0).choice(len(points), count, replace=False)
    sample = points.detach()[chosen].cpu().numpy().astype(np.float64)
    cells = np.floor(sample / (_CELL * spacing * np.cbrt(len(points) / count))).clip(-1e15, 1e15)
    hashes = cells.astype(np.int64) @ np.array([1, 1 << 21, 1 << 42])
    _, cell, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return np.asarray(sample[counts[cell] > _SPRAY * np.median(counts[cell])])


class Bulk:
    """Takes in a run's frames, one at a time."""

    def __init__(self, spacing: float) -> None:
        self._spacing, self._inner = spacing, np.zeros(3)
        self._whole: list[Array] = []  # how far each frame reaches along each of `_WAYS`
        self._most: list[Array] = []  # and how far most of its liquid does

    def add(self, points: Tensor, bounds: Array) -> None:
        """Take a frame's (N, 3) points. Those outside its (2, 3) `bounds` are strays."""
        dense = _dense(points, self._spacing).clip(*bounds)
        self._inner = self._inner if self._whole else dense.mean(0)
        reaches = _WAYS @ (dense - self._inner).T
        self._whole.append(reaches.max(1))
        self._most.append(np.quantile(reaches, _KEPT, axis=1))

    def corners(self) -> Array:
        """Return the (N, 3) corners of a body that holds the first frame, the last one, most of the
        others, and most of each."""
        from scipy.spatial import HalfspaceIntersection

        usual = np.quantile(self._whole, _WHOLE, axis=0, method="lower")
        reach = np.max([self._whole[0], self._whole[-1], usual, *self._most], 0) + self._spacing
        planes = np.column_stack([_WAYS, -reach / reach.max()])
        found = HalfspaceIntersection(planes, np.zeros(3), qhull_options="QJ").intersections
        return np.asarray(self._inner + reach.max() * np.unique(found.round(3), axis=0))
