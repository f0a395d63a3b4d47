"""How walls and solids act on particles, in plain torch. Lengths are in particle spacings.

A wall stands for the liquid's mirror image behind it. A particle at the distance d sees the
mirrored layers at 2d and 2d + 1, which fill the share λ(d) of its kernel. So a lattice that starts
half a spacing from the wall has exactly the rest density, and is in balance under any uniform
pressure. Several walls leave the share Π (1 - λ) open.
"""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot, outer
from volfluid.core.neighbours.smoothing import SUPPORT, Smoothing, smoothing
from volfluid.core.transfer import to_device, upload_like
from volfluid.solids.obstacles import Obstacles

CLEARANCE = 0.25  # no particle's centre comes nearer to a wall; pressure normally keeps it at 0.5
SWEEPS = 5  # a move past a solid is checked this often, so that it cannot skip a thin wall
PROFILE_STEPS = 256  # per spacing
PROFILE_REACH = 2.5


class Contact(NamedTuple):
    """What each particle feels of the walls and the solids."""

    share: Tensor  # (N,) of its kernel that they fill
    gradient: Tensor  # (N, 3) of that share; it points into the wall
    virial: Tensor  # (N, 6) the sum of each wall's gradient ⊗ the way to it
    drag: Tensor  # (N,) of no-slip walls: they add -drag x (v - v_wall) to ∇²v
    mover: Tensor  # (N,) int32: the nearest moving solid in reach, or -1
    mover_gradient: Tensor  # (N, 3) that solid's part of `gradient`


@functools.cache
def wall_profile(kind: Smoothing, widening: float = 1.0) -> Tensor:
    """Tabulate λ, dλ/dd and the no-slip drag against the distance d, as (steps, 3) float64.

    A kernel widened by `widening` reaches past the first layer of particles, so there the
    mirrored layers stay where a lattice has them.
    """
    d = torch.arange(round(PROFILE_REACH * PROFILE_STEPS) + 2).double() / PROFILE_STEPS
    first = 2 * d if widening == 1 else d + 0.5
    z = (first[:, None] + torch.arange(math.ceil(SUPPORT * widening))) / widening
    ring = (torch.arange(200).double() + 0.5) * SUPPORT / 200
    area = 2 * math.pi * ring * SUPPORT / 200
    weight, slope = smoothing(kind, torch.hypot(z[..., None], ring))
    layer, layer_slope = (weight * area).sum(2) / widening, (slope * area).sum(2) / widening**2
    closing = 2 if widening == 1 else 1  # how fast the mirrored layers come nearer
    return torch.stack(
        [layer.sum(1), closing * (z * layer_slope).sum(1), -4 * layer_slope.sum(1)], 1
    )


def _look_up(profile: Tensor, distance: Tensor) -> Tensor:
    at = distance.clamp(0, PROFILE_REACH) * PROFILE_STEPS
    row = at.detach().long()
    return torch.lerp(profile[row], profile[row + 1], (at - row)[:, None])


class Walls:
    """The two things that solvers ask of the obstacles. `CompiledWalls` does them in kernels."""

    def contact(self, obstacles: Obstacles, x: Tensor, profile: Tensor) -> Contact:
        """Return what particles at `x` feel, for a `wall_profile`."""
        profile = to_device(profile, x.device).to(x.dtype)
        sides = [
            (way * (x[:, axis] - corner[axis]), upload_like(way * unit, x), obstacles.tank_slips)
            for corner, way in zip(obstacles.tank, (1, -1), strict=True)
            for axis, unit in enumerate(torch.eye(3).numpy())
        ]
        sides += [(*solid.distance(x), solid.solid.slip) for solid in obstacles.solids]
        left, drag = x.new_ones(len(x)), x.new_zeros(len(x))
        rate, mover_rate = torch.zeros_like(x), torch.zeros_like(x)
        mover = torch.full_like(left, -1, dtype=torch.int32)
        nearest, virial = torch.zeros_like(left), x.new_zeros((len(x), 6))
        for index, (distance, normal, slips) in enumerate(sides, -6):
            share, slope, grip = _look_up(profile, distance).unbind(1)
            own_rate = (slope / (1 - share))[:, None] * normal
            left, rate, drag = left * (1 - share), rate + own_rate, drag + grip * (not slips)
            virial = virial - (slope / (1 - share) * distance)[:, None] * outer(normal.view(-1, 3))
            if index >= 0 and obstacles.solids[index].moves:
                nearer = share > nearest
                nearest, mover = share.maximum(nearest), mover.masked_fill(nearer, index)
                mover_rate = torch.where(nearer[:, None], own_rate, mover_rate)
        scale = left[:, None]
        return Contact(1 - left, scale * rate, scale * virial, drag, mover, scale * mover_rate)

    def move(
        self, now: Obstacles, later: Obstacles, x: Tensor, v: Tensor, dt: float, bounce: float
    ) -> tuple[Tensor, Tensor]:
        """Move particles by `v * dt` while the solids go from `now` to `later`, and keep them out.

        Return the new positions and velocities. Those that strike a wall of the tank keep the
        share `bounce` of their speed toward it.
        """
        end = x + v * dt
        for before, after in zip(now.solids, later.solids, strict=True):
            p = before.to_own(x)
            stride = (after.to_own(end) - p) / SWEEPS
            pushed = torch.zeros_like(p)
            for _ in range(SWEEPS):
                p = p + stride
                distance, normal = before.own_distance(p)
                push = (CLEARANCE - distance).clamp_min(0)[:, None] * normal
                p, pushed = p + push, pushed + push
            # It loses its speed toward the solid, but gains none from being put back outside.
            away = pushed / dot(pushed, pushed).clamp_min(1e-20).sqrt()[:, None]
            closing = (-SWEEPS / dt * dot(stride, away)).clamp_min(0)
            turn = upload_like(after.rotation.T, x)
            end, v = end + pushed @ turn, v + (closing[:, None] * away) @ turn
        low, high = upload_like(now.tank, x)
        low, high = low + CLEARANCE, high - CLEARANCE
        struck = (end < low) & (v < 0) | (end > high) & (v > 0)
        return end.clamp(low, high), torch.where(struck, -bounce * v, v)
