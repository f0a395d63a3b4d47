"""Axis-aligned bounds, as (2, 3) arrays of the lowest and the highest corner."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.pytorch.transfer import upload

_SAMPLE_SIZE = 2048  # about this many points give the quantiles
_TAIL = 50  # one in this many, at each end, is outside the middle


def _extremes(coordinates: Tensor) -> list[Tensor]:
    return [coordinates.amin(1, keepdim=True), coordinates.amax(1, keepdim=True)]


def bulk_bounds(points: Tensor) -> NDArray[np.float64]:
    """Return the bounds of one or more (N, 3) points, without the few that are far from the rest.

    A point is far if it is beyond the middle 96 % by more than twice their largest extent.
    """
    coordinates = points.detach().T.contiguous()  # (3, N)
    stride = 1 + len(points) // _SAMPLE_SIZE
    read_back = torch.cat([*_extremes(coordinates), coordinates[:, ::stride]], 1).cpu().numpy()
    bounds = read_back[:, :2]
    sample = np.sort(read_back[:, 2:])

    tail = sample.shape[1] // _TAIL
    middle_low = sample[:, tail]
    middle_high = sample[:, -1 - tail]
    margin = 2 * (middle_high - middle_low).max()
    near_low = middle_low - margin
    near_high = middle_high + margin

    if (bounds[:, 0] < near_low).any() or (bounds[:, 1] > near_high).any():
        # Replace each far point by one that is within the bulk.
        limits = np.stack([near_low, near_high, middle_low])[..., None]
        low, high, inside = upload(limits, coordinates.device, coordinates.dtype)
        is_near = ((coordinates >= low) & (coordinates <= high)).all(0)
        near = torch.where(is_near, coordinates, inside)
        bounds = torch.cat(_extremes(near), 1).cpu().numpy()
    return bounds.T.astype(np.float64)


def enclosing(boxes: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Return the bounds that hold several others."""
    return np.stack([np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))])


def grown(bounds: NDArray[np.float64], margin: float) -> NDArray[np.float64]:
    """Return (..., 2, 3) bounds with a `margin` on every side."""
    return np.asarray(bounds + np.array([[-margin], [margin]]))


def corners(bounds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the (8, 3) corners of bounds, with z changing fastest."""
    is_high = np.indices((2, 2, 2)).reshape(3, 8).T
    return np.asarray(bounds[is_high, [0, 1, 2]])
