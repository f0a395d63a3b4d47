"""Where the bulk of some points lies, with strays left out."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor


def _bounds(columns: Tensor) -> NDArray[np.float64]:
    return np.array([columns.amin(1).tolist(), columns.amax(1).tolist()])


def bulk_bounds(points: Tensor) -> NDArray[np.float64]:
    """Return the (2, 3) bounds of one or more points, without the few that are far from the rest.

    A point is far if it is beyond the middle 96 % by more than twice their largest extent.
    """
    columns = points.detach().T.contiguous()
    sample = np.sort(columns[:, :: 1 + len(points) // 2048].cpu().numpy())
    cut = sample.shape[1] // 50
    low, high = sample[:, cut], sample[:, -1 - cut]
    margin = 2 * (high - low).max()
    bounds = _bounds(columns)
    if (bounds[0] < low - margin).any() or (bounds[1] > high + margin).any():
        least, most = columns.new_tensor(np.stack([low - margin, high + margin]))[..., None]
        return _bounds(columns[:, ((columns >= least) & (columns <= most)).all(0)])
    return bounds


def enclosing(boxes: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Return the (2, 3) bounds of several such bounds."""
    return np.stack([np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))])


def corners(bounds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the (8, 3) corners of (2, 3) bounds."""
    return np.asarray(bounds[np.indices((2, 2, 2)).reshape(3, 8).T, [0, 1, 2]])
