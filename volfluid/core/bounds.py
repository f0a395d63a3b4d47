"""Where the bulk of some points lies, with strays left out."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor


def bulk_bounds(points: Tensor) -> NDArray[np.float64]:
    """Return the (2, 3) bounds of one or more points, without the few that are far from the rest.

    A point is far if it is beyond the middle 96 % by more than twice their largest extent.
    """
    columns = points.detach().T.contiguous()
    sample = columns[:, :: 1 + len(points) // 2048].sort(1).values
    cut = sample.shape[1] // 50
    low, high = sample[:, cut, None], sample[:, -1 - cut, None]
    margin = 2 * (high - low).max()
    near = ((columns >= low - margin) & (columns <= high + margin)).all(0)
    kept = columns if bool(near.all()) else columns[:, near]
    return np.array([kept.amin(1).tolist(), kept.amax(1).tolist()])


def enclosing(boxes: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Return the (2, 3) bounds of several such bounds."""
    return np.stack([np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))])


def corners(bounds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the (8, 3) corners of (2, 3) bounds."""
    return np.asarray(bounds[np.indices((2, 2, 2)).reshape(3, 8).T, [0, 1, 2]])
