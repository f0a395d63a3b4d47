"""The place that the bulk of a liquid takes up over a run, without its spray and brief splashes.

It is a discrete oriented polytope (a 26-DOP): the convex body between pairs of planes across the 13
axes through a cube's sides, edges and corners. The automatic camera frames it.
"""

import itertools

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[np.float64]

_STEPS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])
_DIRECTIONS = _STEPS / np.linalg.norm(_STEPS, axis=1, keepdims=True)
_SAMPLE_SIZE = 20_000

# These trade a tight picture against liquid that leaves it.
_CELL_SPACINGS = 3  # the width of the cells in which spray is told from liquid
_SPRAY_FILL = 0.25  # a cell holds spray if it has at most this share of the median cell's count
_LIQUID_SHARE = 0.97  # of every frame's liquid is within each plane
_FRAME_SHARE = 0.8  # of the frames have nothing but spray beyond each plane


def _sample_without_spray(points: Tensor, spacing: float) -> Array:
    """Return a random sample of (N, 3) points, less those in cells that are nearly empty."""
    count = min(len(points), _SAMPLE_SIZE)
    chosen = np.random.default_rng(0).choice(len(points), count, replace=False)
    sample = points.detach()[chosen].cpu().numpy().astype(np.float64)

    cell_size = _CELL_SPACINGS * spacing * np.cbrt(len(points) / count)  # a sample is sparser
    cells = np.floor(sample / cell_size).clip(-1e15, 1e15).astype(np.int64)
    keys = cells @ np.array([1, 1 << 21, 1 << 42])
    _, cell_of_point, counts = np.unique(keys, return_inverse=True, return_counts=True)
    crowd = counts[cell_of_point]
    return np.asarray(sample[crowd > _SPRAY_FILL * np.median(crowd)])


class BulkHull:
    """Takes in a run's frames one at a time, and then gives the body that holds their bulk."""

    def __init__(self, spacing: float) -> None:
        self._spacing = spacing
        self._centre = np.zeros(3)  # of the first frame, from which the reaches are measured
        self._full_reaches: list[Array] = []  # of each frame, along each of the `_DIRECTIONS`
        self._bulk_reaches: list[Array] = []  # the same for most of its liquid

    def add(self, points: Tensor, bounds: Array) -> None:
        """Take a frame's (N, 3) points. Those outside its (2, 3) `bounds` are strays."""
        liquid = _sample_without_spray(points, self._spacing).clip(*bounds)
        if not self._full_reaches:
            self._centre = liquid.mean(0)
        reaches = _DIRECTIONS @ (liquid - self._centre).T
        self._full_reaches.append(reaches.max(1))
        self._bulk_reaches.append(np.quantile(reaches, _LIQUID_SHARE, axis=1))

    def corners(self) -> Array:
        """Return the body's (N, 3) corners.

        It holds all of the first and the last frame, all of most other frames, and most of each.
        """
        from scipy.spatial import HalfspaceIntersection

        first = self._full_reaches[0]
        last = self._full_reaches[-1]
        usual = np.quantile(self._full_reaches, _FRAME_SHARE, axis=0, method="lower")
        reach = np.max([first, last, usual, *self._bulk_reaches], 0) + self._spacing

        # Qhull gets a body of size 1, and joggles its planes ("QJ"), as many meet in one corner.
        size = reach.max()
        planes = np.column_stack([_DIRECTIONS, -reach / size])
        vertices = HalfspaceIntersection(planes, np.zeros(3), qhull_options="QJ").intersections
        return np.asarray(self._centre + size * np.unique(vertices.round(3), axis=0))
