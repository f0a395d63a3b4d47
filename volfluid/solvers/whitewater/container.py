"""The container that liquid travels with, as far as one frame shows it. Units are SI.

Whitewater comes from fast liquid. A calm drink in a passing cup is fast only against the world.
"""

import numpy as np
import torch

from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.particles import Particles
from volfluid.core.pytorch.transfer import to_host, upload_like
from volfluid.scene.settings import BoundarySettings
from volfluid.solids.motion import scripted_pose, tank_displacement
from volfluid.solids.transforms import Array

# Liquid travels with a container if its RMS speed against it is below this share of the container's
# own. The waves before a paddle or in a shaken tank are faster than that.
_RELATIVE_SPEED = 0.5


def _scripted_moves(boundaries: BoundarySettings, since: float, until: float) -> list[Array]:
    """Return the (3,) way that the tank and each solid has gone, of those that have a script."""
    moves = []
    tank = boundaries.tank
    if tank and tank.script:
        change = tank_displacement(tank, until) - tank_displacement(tank, since)
        moves.append(change[:3] @ [*np.add(tank.min, tank.max) / 2, 1])
    for solid in boundaries.solids:
        if solid.script:
            moves.append((scripted_pose(solid, until) - scripted_pose(solid, since))[:3, 3])
    return moves


def container_velocity(
    liquid: Particles, boundaries: BoundarySettings, time: float, elapsed: float
) -> Array | None:
    """Return the (3,) mean velocity over the `elapsed` time of what the liquid travels with."""
    if liquid.velocities is None or not elapsed > 0:
        return None
    moves = _scripted_moves(boundaries, time - elapsed, time)
    candidates = np.unique(np.reshape(moves, (-1, 3)), axis=0) / elapsed
    if not candidates.any():
        return None

    velocities = liquid.velocities
    squares = [fixed_sum((velocities - one) ** 2) for one in upload_like(candidates, velocities)]
    (sums,) = to_host(torch.stack(squares))
    nearest = sums.argmin()
    limit = _RELATIVE_SPEED**2 * (candidates[nearest] ** 2).sum() * len(liquid)
    return np.asarray(candidates[nearest]) if sums[nearest] < limit else None
