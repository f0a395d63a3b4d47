"""The tank and the solids as the splat sees them, in plain torch, on bricks of any voxel size.

`voxel_size` is a voxel's edge in particle spacings, and distances are in spacings too.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from volfluid.core.pytorch.transfer import upload_like
from volfluid.solids.obstacles import OPEN, Obstacle, Obstacles
from volfluid.volume.bricks import BRICK, BRICK_SHAPE, Bricks

NOTHING_NEAR = 1e3  # the distance that is reported where no wall or solid is near
# A boundary is near a brick within this many voxels of its middle: two more than it takes to touch
# the brick, which is half an edge for a wall along the grid, and half a diagonal for any other.
ALIGNED_REACH = BRICK / 2 + 2
OBLIQUE_REACH = math.sqrt(3) / 2 * BRICK + 2


def has_tank(obstacles: Obstacles) -> bool:
    return bool(np.abs(obstacles.tank).min() < OPEN)


def has_boundaries(obstacles: Obstacles) -> bool:
    return has_tank(obstacles) or bool(obstacles.solids)


def _broadcastable(centres: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Split (n, 3, 8) `Bricks.centres` into x, y and z that broadcast to (n, 8, 8, 8)."""
    x, y, z = centres.unbind(1)
    return x[:, :, None, None], y[:, None, :, None], z[:, None, None, :]


def _voxel_points(centres: Tensor) -> Tensor:
    """Expand (n, 3, 8) `Bricks.centres` into (n, 8, 8, 8, 3) points."""
    return torch.stack(torch.broadcast_tensors(*_broadcastable(centres)), -1)


def _wall_distances(
    obstacles: Obstacles, bricks: Bricks, voxel_size: float
) -> list[tuple[Tensor, Tensor]]:
    """Return the voxels' distances from the low and the high wall, for each of the tank's axes."""
    centres = bricks.centres() * voxel_size
    coordinates: Sequence[Tensor] = _broadcastable(centres)
    if obstacles.tank_pose is not None:
        coordinates = obstacles.in_tank(_voxel_points(centres)).unbind(-1)
    walls = obstacles.tank.T.tolist()
    return [(x - low, high - x) for x, (low, high) in zip(coordinates, walls, strict=True)]


def _brick_middles(coords: Tensor, voxel_size: float) -> Tensor:
    return (coords + 0.5) * (BRICK * voxel_size)


def _is_near(solid: Obstacle, spacing: float, middles: Tensor, voxel_size: float) -> Tensor:
    """Tell which bricks are near a solid. A mesh is taken as its bounding box."""
    reach = OBLIQUE_REACH * voxel_size
    if solid.grid is None:
        distance, _ = solid.distance(middles)
        return distance < reach
    box_middle = upload_like(solid.geometry.middle / spacing, middles)
    offsets = (solid.to_own(middles) - box_middle).abs()
    return (offsets < upload_like(solid.half + reach, middles)).all(1)


def classify_bricks(
    obstacles: Obstacles, coords: Tensor, voxel_size: float
) -> tuple[Tensor, Tensor]:
    """Tell which bricks lie wholly outside the tank, and which are near a wall or a solid."""
    middles = _brick_middles(coords, voxel_size)
    low, high = upload_like(obstacles.tank, middles)
    in_tank = obstacles.in_tank(middles)
    voxels_to_wall = torch.minimum(in_tank - low, high - in_tank).amin(1) / voxel_size
    reach = ALIGNED_REACH if obstacles.tank_pose is None else OBLIQUE_REACH

    is_near = voxels_to_wall < reach
    for solid in obstacles.solids:
        is_near |= _is_near(solid, obstacles.spacing, middles, voxel_size)
    return voxels_to_wall < -reach, is_near


def tank_distance(obstacles: Obstacles, bricks: Bricks, voxel_size: float) -> Tensor:
    """Return each voxel's signed distance from the tank's walls, positive inside."""
    x, y, z = (
        torch.minimum(to_low, to_high).clamp_max(NOTHING_NEAR)
        for to_low, to_high in _wall_distances(obstacles, bricks, voxel_size)
    )
    return x.minimum(y).minimum(z)


def solid_distance(
    obstacles: Obstacles, bricks: Bricks, voxel_size: float
) -> tuple[Tensor, Tensor]:
    """Return the slots of the bricks near a solid, and their voxels' signed distances from one."""
    if not obstacles.solids:
        return bricks.keys[:0], torch.zeros((0, *BRICK_SHAPE), device=bricks.keys.device)
    middles = _brick_middles(bricks.coords, voxel_size)
    near_each = [_is_near(one, obstacles.spacing, middles, voxel_size) for one in obstacles.solids]
    slots = torch.stack(near_each).any(0).nonzero()[:, 0]

    centres = bricks.centres()[slots] * voxel_size
    nearest = centres.new_full((len(slots), *BRICK_SHAPE), NOTHING_NEAR)
    for solid, is_near in zip(obstacles.solids, near_each, strict=True):
        chosen = is_near[slots]
        points = _voxel_points(centres[chosen])
        distance, _ = solid.own_distance(solid.to_own(points.view(-1, 3)))
        nearest[chosen] = nearest[chosen].minimum(distance.view(points.shape[:-1]))
    return slots, nearest


def boundary_fractions(
    obstacles: Obstacles, bricks: Bricks, voxel_size: float, sigma: float
) -> tuple[Tensor, Tensor]:
    """Return two fractions for each voxel, each as (n, 8, 8, 8).

    The first is how much of a Gaussian of `sigma` around the voxel lies within the tank. The second
    is how much of the voxel itself is solid, within the tank.
    """
    width = math.sqrt(2) * sigma
    x, y, z = (
        ((to_low / width).erf_() + (to_high / width).erf_()) / 2
        for to_low, to_high in _wall_distances(obstacles, bricks, voxel_size)
    )
    tank_fraction = x * y * z

    slots, to_solid = solid_distance(obstacles, bricks, voxel_size)
    to_wall = tank_distance(obstacles, bricks, voxel_size)[slots]
    in_tank = (0.5 + to_wall / voxel_size).clamp(0, 1)
    solid_fraction = torch.zeros_like(tank_fraction)
    solid_fraction[slots] = (0.5 - to_solid / voxel_size).clamp(0, 1) * in_tank
    return tank_fraction, solid_fraction
