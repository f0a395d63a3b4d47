"""A coarse map of the medium that lies on the floor, which spares most rays a probe for it.

The floor is dry beyond the bounds of the liquid's bulk and of all glass. Under the liquid, a square
lattice holds the medium at each point, and a cell is wet if all four of its corners are. The rest
is UNMAPPED, since it may have a drop, a shore or some glass on it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.pytorch.transfer import constant
from volfluid.core.runtime import Ints, Vec, func, qd
from volfluid.renderers.shapes.hit import AIR, LIQUID
from volfluid.solids.transforms import Array

UNMAPPED = -1  # in place of a medium

# A dry spot within one cell is missed. These trade that against the time to make the map.
_LEAST_CELL = 1.5  # spacings
_MOST_POINTS = 4000
_LIFT = 0.25  # spacings above the floor, and within the gap across which liquid wets it


@dataclass
class FloorMedia:
    """What is known of the medium just above the floor. Lengths are in spacings."""

    media: Ints  # at the lattice's points, as flat (rows, columns). Rows run along x
    columns: int = 1
    rows: int = 1
    corner: Vec = (0.0, 0.0, 0.0)  # the first point
    cell: float = 1.0  # the width of one
    low: Vec = (-FAR, -FAR, -FAR)  # the corners of a box beyond which it is dry
    high: Vec = (FAR, FAR, FAR)


def unmapped_floor(device: torch.device) -> FloorMedia:
    """Return a map that knows nothing."""
    return FloorMedia(constant((UNMAPPED,), device, torch.int32))


def dry_beyond(floor: FloorMedia, bounds: Array) -> FloorMedia:
    """Return a map that takes the `floor` to be dry beyond (2, 3) `bounds`."""
    low, high = map(tuple, bounds.tolist())
    return replace(floor, low=low, high=high)


def sampled_floor(bounds: Array, height: float, media_at: Callable[[Array], Tensor]) -> FloorMedia:
    """Map a floor at a `height` within (2, 3) `bounds`, from the `media_at` (N, 3) points."""
    extent = (bounds[1] - bounds[0])[::2]
    cell = _LEAST_CELL
    while np.prod(extent / cell + 1) > _MOST_POINTS:
        cell *= math.sqrt(2)

    # The lattice is fixed to the world, so that nothing flickers.
    corner = np.ceil(bounds[0] / cell) * cell
    corner[1] = height + _LIFT
    columns, rows = (int(length / cell) + 1 for length in extent)
    z, x = np.indices((rows, columns)).reshape(2, -1)
    points = corner + cell * np.stack([x, np.zeros_like(x), z], 1)
    return FloorMedia(media_at(points), columns, rows, tuple(corner), cell)


@func
def medium_on_floor(floor: FloorMedia, point: Vec) -> int:
    """Return AIR, LIQUID or UNMAPPED for a `point` on the floor."""
    is_beyond = ((point < floor.low) | (point > floor.high)).xz.any()
    medium = qd.select(is_beyond, AIR, UNMAPPED)

    at = (point - floor.corner).xz / floor.cell
    if ((at >= 0.0) & (at + 1.0 < qd.Vector([floor.columns, floor.rows]))).all():
        first = int(at.y) * floor.columns + int(at.x)
        is_wet = 1
        for row, column in qd.static(qd.ndrange(2, 2)):
            is_wet &= int(floor.media[first + row * floor.columns + column] == LIQUID)
        medium = qd.select(is_wet, LIQUID, medium)
    return int(medium)
