"""Give every solver the same resolution, with the same scene in metres.

A case is laid out in *cells*: the length over which a solver resolves the pressure. That is one
spacing in SPH, and two in the FLIP solver, which thus gets eight times as many particles.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import volfluid as vf

_SPACINGS_PER_CELL = {"dfsph": 1, "wcsph": 1, "flip": 2}


def spacing_for(solver: str, cell: float = 1.0) -> float:
    """Return the spacing at which a solver has cells of this width."""
    return cell / _SPACINGS_PER_CELL[solver]


def lattice(solver: str, *sides: int) -> NDArray[Any]:
    """Return the (N, 3) points that fill a box at the origin. They and its `sides` are in cells."""
    counts = [side * _SPACINGS_PER_CELL[solver] for side in sides]
    return (np.indices(counts).reshape(3, -1).T + 0.5) * spacing_for(solver)


def particles_at(
    solver: str, cell: float, points: NDArray[Any], velocities: ArrayLike | None = None
) -> vf.Particles:
    """Return particles at (N, 3) `points` in cells, with (N, 3) or (3,) `velocities` in m/s."""
    if velocities is not None:
        velocities = np.broadcast_to(np.asarray(velocities, float), points.shape)
    return vf.Particles(points * cell, velocities, spacing=spacing_for(solver, cell))
