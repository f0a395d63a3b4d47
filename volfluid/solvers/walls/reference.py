"""How walls and solids act on particles, in plain torch. Lengths are in particle spacings.

A wall stands for the liquid's mirror image behind it. A particle at the distance d sees the
mirrored layers at 2d and 2d + 1, which fill the share λ(d) of its kernel. So a lattice that starts
half a spacing from the wall has exactly the rest density, and is in balance under any uniform
pressure. Several walls leave the share Π (1 - λ) open.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot, symmetric_outer
from volfluid.core.neighbours.smoothing import SUPPORT, Smoothing, smoothing
from volfluid.core.pytorch.transfer import to_device, upload_like
from volfluid.solids.obstacles import Obstacle, Obstacles

CLEARANCE = 0.25  # no particle's centre comes nearer to a wall; pressure normally keeps it at 0.5
SWEEPS = 5  # a move past a solid is checked this often, so that it cannot skip a thin wall
PROFILE_STEPS = 256  # rows of a `wall_profile` per spacing
PROFILE_REACH = 2.5  # the distance at which a profile ends, and a wall is no longer felt
_RINGS = 200  # in the midpoint rule that integrates the kernel over a layer


class WallContact(NamedTuple):
    """What each particle feels of the walls and the solids."""

    share: Tensor  # (N,) of its kernel that they fill, which is the density that they add
    gradient: Tensor  # (N, 3) of that share; it points into the wall
    virial: Tensor  # (N, 6) the sum of each wall's gradient ⊗ the way to it
    drag: Tensor  # (N,) of no-slip walls: they add -drag (v - v_wall) to ∇²v
    mover: Tensor  # (N,) int32: the nearest moving solid in reach, or -1
    mover_gradient: Tensor  # (N, 3) that solid's part of `gradient`


class _Wall(NamedTuple):
    """A side of the tank or a solid, as a plane for each particle."""

    distance: Tensor  # (N,)
    normal: Tensor  # (N, 3) or (3,), out of the wall
    slips: bool
    moving_solid: int | None = None  # its index, if it is a solid that moves


@functools.cache
def wall_profile(kind: Smoothing, widening: float = 1.0) -> Tensor:
    """Tabulate λ, dλ/dd and the no-slip drag against the distance d, as (steps, 3) float64.

    A kernel widened by `widening` reaches past the first layer of particles, so there the
    mirrored layers stay where a lattice has them.
    """
    distance = torch.arange(round(PROFILE_REACH * PROFILE_STEPS) + 2).double() / PROFILE_STEPS
    if widening == 1:
        first_layer = 2 * distance
        layer_speed = 2  # the derivative of `first_layer`
    else:
        first_layer = distance + 0.5
        layer_speed = 1
    depth = (first_layer[:, None] + torch.arange(math.ceil(SUPPORT * widening))) / widening

    ring_radius = (torch.arange(_RINGS).double() + 0.5) * SUPPORT / _RINGS
    ring_area = 2 * math.pi * ring_radius * SUPPORT / _RINGS
    weight, slope = smoothing(kind, torch.hypot(depth[..., None], ring_radius))
    layer_weight = (weight * ring_area).sum(2) / widening
    layer_slope = (slope * ring_area).sum(2) / widening**2

    share = layer_weight.sum(1)
    share_slope = layer_speed * (depth * layer_slope).sum(1)
    drag = -4 * layer_slope.sum(1)  # 2 s_ij v_ij, where the image's velocity is the opposite
    return torch.stack([share, share_slope, drag], 1)


def _look_up(profile: Tensor, distance: Tensor) -> Tensor:
    position = distance.clamp(0, PROFILE_REACH) * PROFILE_STEPS
    row = position.detach().long()
    return torch.lerp(profile[row], profile[row + 1], (position - row)[:, None])


def _walls_around(obstacles: Obstacles, x: Tensor) -> Iterator[_Wall]:
    for corner, inward in zip(obstacles.tank, (1, -1), strict=True):
        for axis, direction in enumerate(np.eye(3)):
            distance = inward * (x[:, axis] - corner[axis])
            yield _Wall(distance, upload_like(inward * direction, x), obstacles.tank_slips)
    for index, solid in enumerate(obstacles.solids):
        distance, normal = solid.distance(x)
        yield _Wall(distance, normal, solid.solid.slip, index if solid.moves else None)


def _sweep_past(
    before: Obstacle, after: Obstacle, start: Tensor, end: Tensor, v: Tensor, dt: float
) -> tuple[Tensor, Tensor]:
    """Follow the way from `start` to `end` in a solid's own frame, and keep it outside the solid.

    Return the new ends and velocities.
    """
    position = before.to_own(start)
    stride = (after.to_own(end) - position) / SWEEPS
    total_push = torch.zeros_like(position)
    for _ in range(SWEEPS):
        position = position + stride
        distance, normal = before.own_distance(position)
        push = (CLEARANCE - distance).clamp_min(0)[:, None] * normal
        position = position + push
        total_push = total_push + push

    # A particle loses its speed toward the solid, but gains none from being put back outside.
    outward = total_push / dot(total_push, total_push).clamp_min(1e-20).sqrt()[:, None]
    approach_speed = (-SWEEPS / dt * dot(stride, outward)).clamp_min(0)
    to_world = upload_like(after.rotation.T, start)
    return end + total_push @ to_world, v + (approach_speed[:, None] * outward) @ to_world


class Walls:
    """The two things that solvers ask of the obstacles. `CompiledWalls` does them in kernels."""

    def contact(self, obstacles: Obstacles, x: Tensor, profile: Tensor) -> WallContact:
        """Return what particles at `x` feel, for a `wall_profile`."""
        profile = to_device(profile, x.device).to(x.dtype)
        open_share = x.new_ones(len(x))
        drag = x.new_zeros(len(x))
        # These three are relative to the open share: the gradient of a product is the product
        # times the sum of its factors' relative gradients.
        gradient = torch.zeros_like(x)
        mover_gradient = torch.zeros_like(x)
        virial = x.new_zeros((len(x), 6))
        mover = torch.full_like(drag, -1, dtype=torch.int32)
        mover_share = torch.zeros_like(drag)

        for wall in _walls_around(obstacles, x):
            share, share_slope, wall_drag = _look_up(profile, wall.distance).unbind(1)
            relative_slope = share_slope / (1 - share)
            wall_gradient = relative_slope[:, None] * wall.normal
            normal_outer = symmetric_outer(wall.normal.view(-1, 3))

            open_share = open_share * (1 - share)
            gradient = gradient + wall_gradient
            virial = virial - (relative_slope * wall.distance)[:, None] * normal_outer
            if not wall.slips:
                drag = drag + wall_drag
            if wall.moving_solid is not None:
                is_nearer = share > mover_share
                mover_share = share.maximum(mover_share)
                mover = mover.masked_fill(is_nearer, wall.moving_solid)
                mover_gradient = torch.where(is_nearer[:, None], wall_gradient, mover_gradient)

        scale = open_share[:, None]
        return WallContact(
            1 - open_share, scale * gradient, scale * virial, drag, mover, scale * mover_gradient
        )

    def move(
        self, now: Obstacles, later: Obstacles, x: Tensor, v: Tensor, dt: float, bounce: float
    ) -> tuple[Tensor, Tensor]:
        """Move particles by `v * dt` while the solids go from `now` to `later`, and keep them out.

        Return the new positions and velocities. Those that strike a wall of the tank keep the
        share `bounce` of their speed toward it.
        """
        end = x + v * dt
        for before, after in zip(now.solids, later.solids, strict=True):
            end, v = _sweep_past(before, after, x, end, v, dt)

        tank_low, tank_high = upload_like(now.tank, x)
        low = tank_low + CLEARANCE
        high = tank_high - CLEARANCE
        strikes = ((end < low) & (v < 0)) | ((end > high) & (v > 0))
        return end.clamp(low, high), torch.where(strikes, -bounce * v, v)
