"""The tank and the solids as the splat sees them, on bricks of any voxel size.

`voxel` is always a voxel's edge in particle spacings, and so are the distances.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from volfluid.core.transfer import upload_like
from volfluid.solids.obstacles import OPEN, Obstacle, Obstacles
from volfluid.volume.bricks import BRICK, Bricks

FAR_OFF = 1e3
# Voxels from a brick's middle, within which a wall is near, and a solid.
WALL_REACH, BRICK_REACH = BRICK / 2 + 2, math.sqrt(3) / 2 * BRICK + 2


def _gaps(obstacles: Obstacles, bricks: Bricks, voxel: float) -> list[tuple[Tensor, Tensor]]:
    """Return the voxels' distances from the low and the high wall, for each of the tank's axes."""
    at: Sequence[Tensor] = _spread(bricks.centres() * voxel)
    if obstacles.tank_pose is not None:
        at = obstacles.in_tank(torch.stack(torch.broadcast_tensors(*at), -1)).unbind(-1)
    return [
        (own - low, high - own)
        for own, (low, high) in zip(at, obstacles.tank.T.tolist(), strict=True)
    ]


def _spread(per_axis: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    x, y, z = per_axis.unbind(1)
    return x[:, :, None, None], y[:, None, :, None], z[:, None, None, :]


def _middles(coords: Tensor, voxel: float) -> Tensor:
    return (coords + 0.5) * (BRICK * voxel)


def _near(solid: Obstacle, spacing: float, middles: Tensor, reach: float) -> Tensor:
    middle = upload_like(solid.geometry.middle / spacing, middles)
    if solid.grid is None:
        return solid.distance(middles)[0] < reach
    return ((solid.to_own(middles) - middle).abs() < upload_like(solid.half + reach, middles)).all(
        1
    )


def has_tank(obstacles: Obstacles) -> bool:
    return bool(np.abs(obstacles.tank).min() < OPEN)


def classify(obstacles: Obstacles, coords: Tensor, voxel: float) -> tuple[Tensor, Tensor]:
    """Tell which bricks lie wholly beyond the tank, and which are near a wall or a solid."""
    middles = _middles(coords, voxel)
    low, high = upload_like(obstacles.tank, middles)
    gap = torch.minimum((own := obstacles.in_tank(middles)) - low, high - own).amin(1) / voxel
    reach = WALL_REACH if obstacles.tank_pose is None else BRICK_REACH
    near = gap < reach
    for solid in obstacles.solids:
        near |= _near(solid, obstacles.spacing, middles, BRICK_REACH * voxel)
    return gap < -reach, near


def tank_distance(obstacles: Obstacles, bricks: Bricks, voxel: float) -> Tensor:
    """Return each voxel's signed distance from the tank's walls, positive inside."""
    x, y, z = (torch.minimum(*two).clamp_max(FAR_OFF) for two in _gaps(obstacles, bricks, voxel))
    return x.minimum(y).minimum(z)


def solid_distance(obstacles: Obstacles, bricks: Bricks, voxel: float) -> tuple[Tensor, Tensor]:
    """Return the slots of the bricks near a solid, and their voxels' signed distances from one."""
    if not obstacles.solids:
        return bricks.keys[:0], torch.zeros((0, BRICK, BRICK, BRICK), device=bricks.keys.device)
    middles = _middles(bricks.coords, voxel)
    near = [
        _near(solid, obstacles.spacing, middles, BRICK_REACH * voxel) for solid in obstacles.solids
    ]
    slots = torch.stack(near).any(0).nonzero()[:, 0]
    centres = bricks.centres()[slots] * voxel
    distance = centres.new_full((len(slots), BRICK, BRICK, BRICK), FAR_OFF)
    for solid, close in zip(obstacles.solids, near, strict=True):
        points = torch.stack(torch.broadcast_tensors(*_spread(centres[close[slots]])), -1)
        own = solid.own_distance(solid.to_own(points.view(-1, 3)))[0].view(points.shape[:-1])
        distance[close[slots]] = distance[close[slots]].minimum(own)
    return slots, distance


def shares(
    obstacles: Obstacles, bricks: Bricks, voxel: float, sigma: float
) -> tuple[Tensor, Tensor]:
    """Return the tank's share of a Gaussian around each voxel, and the solids' of the voxel."""
    x, y, z = (
        ((before / (math.sqrt(2) * sigma)).erf_() + (after / (math.sqrt(2) * sigma)).erf_()) / 2
        for before, after in _gaps(obstacles, bricks, voxel)
    )
    tank = x * y * z
    solid, (slots, distance) = torch.zeros_like(tank), solid_distance(obstacles, bricks, voxel)
    in_tank = (0.5 + tank_distance(obstacles, bricks, voxel)[slots] / voxel).clamp(0, 1)
    solid[slots] = (0.5 - distance / voxel).clamp(0, 1) * in_tank
    return tank, solid
