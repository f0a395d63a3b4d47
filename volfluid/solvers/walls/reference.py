"""How walls and solids act on particles, in plain torch. Lengths are in particle spacings.

A wall stands for the liquid's mirror image behind it. A particle at the distance d sees the
mirrored layers at 2d and 2d + 1, which add λ(d) to its density. Each layer is a uniform sheet,
over which the kernel is integrated. So a lattice that starts half a spacing from the wall has very
nearly the rest density, and is in balance under a uniform pressure. Several walls add
1 - Π (1 - λ).

The *wall gradient* w is the gradient of that density. When a particle moves, its image moves toward
it too. So w is twice what fixed particles in the image's place would give. The widened
profile of surface tension has fixed layers, and no such factor.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot, length, smoothstep, symmetric_outer
from volfluid.core.neighbours.smoothing import SUPPORT, Smoothing, smoothing
from volfluid.core.pytorch.transfer import to_device, upload_like
from volfluid.solids.obstacles import Obstacle, Obstacles
from volfluid.solids.rounding import rounded_distance

CLEARANCE = 0.25  # no particle's centre comes nearer to a wall; pressure normally keeps it at 0.5
# A move past a solid is checked at least so often, and after every such stride. A sheet's middle
# lies a mesh's skin and the clearance ahead, and within 0.25 of it the normal may be wrong.
SWEEPS = 5
LONGEST_STRIDE = 0.08
MOST_SWEEPS = 9000  # which bounds the time that a particle takes when a simulation blows up
# In a wedge, one wall may push a particle into another. If that ends this near to a fixed solid,
# the particle stays where it was.
WEDGED = 0.02
PROFILE_STEPS = 256  # rows of a `wall_profile` per spacing
# The distance at which a profile ends. Only the widened kernel of surface tension reaches this far,
# and pressure feels no wall beyond 1.
PROFILE_REACH = 2.5
# A particle this near to a free solid counts as touching it, even if it feels none of it. That
# takes in the second layer, with which the first trades particles.
SHELL_REACH = 2.0
# Liquid that has left its lattice keeps this much further from a wall than its volume asks for. A
# free solid would be buoyed up by that film, so in a contact its surface lies further in. Fixed
# balls and boxes 4 to 12 spacings wide measure 0.033 to 0.046, and a shell that flows is looser.
STAND_OFF = 0.05
# A wall that stands still does not drag liquid through a thin solid that moves, such as the bottom
# of a cup on a table. It is hidden as its nearest point comes this near to that solid.
HIDING_RANGE = 0.1, CLEARANCE
_RINGS = 200  # in the midpoint rule that integrates the kernel over a layer


class WallContact(NamedTuple):
    """What each particle feels of the walls and the solids."""

    density: Tensor  # (N,) that they add, which is the fraction of the kernel that they fill
    gradient: Tensor  # (N, 3) w, the gradient of that density; it points into the wall
    virial: Tensor  # (N, 6) Σ w ⊗ (x_wall - x) over the walls: their part of the virial B
    drag: Tensor  # (N,) summed over all no-slip walls: they add -drag (v - v_wall) to ∇²v
    moving_solid: Tensor  # (N,) int32: the one that adds most density, or -1 if none adds any
    moving_gradient: Tensor  # (N, 3) that solid's part of `gradient`
    moving_count: Tensor  # (N,) int32: how many moving solids it touches


class SolidContact(NamedTuple):
    """What each of P particles feels of one moving solid that it touches."""

    solid: Tensor  # (P,) int32: its index
    distance: Tensor  # (P,) with any `STAND_OFF`
    density: Tensor  # (P,) the λ that it would add by itself
    gradient: Tensor  # (P, 3) its part of `WallContact.gradient`
    drag: Tensor  # (P,) its part of `WallContact.drag`


class _Wall(NamedTuple):
    """A side of the tank or a solid, as a plane for each particle."""

    distance: Tensor  # (N,)
    normal: Tensor  # (N, 3) or (3,), out of the wall
    slips: bool
    moving_solid: int | None = None  # its index, if it is a solid that moves
    is_free: bool = False

    def is_touched(self, density: Tensor) -> Tensor:
        """Tell which particles touch this solid, given the (N,) `density` that it adds."""
        if self.is_free:
            return (density > 0) | (self.distance < SHELL_REACH)
        return density > 0


@functools.cache
def wall_profile(kind: Smoothing, widening: float = 1.0) -> Tensor:
    """Tabulate λ, dλ/dd and the no-slip drag against the distance d, as (steps, 3) float64.

    For pressure, the wall mirrors the particle, so the first layer lies at 2d. A kernel with a
    `widening` reaches the wall from deeper particles too. For it the layers are fixed where a
    lattice has them, and the first lies at d + ½.
    """
    distance = torch.arange(round(PROFILE_REACH * PROFILE_STEPS) + 2).double() / PROFILE_STEPS
    if widening == 1:
        to_first_layer = 2 * distance
        dlayer_dd = 2
    else:
        to_first_layer = distance + 0.5
        dlayer_dd = 1
    layers = torch.arange(math.ceil(SUPPORT * widening))
    depth = (to_first_layer[:, None] + layers) / widening  # (steps, layers), in the kernel's units

    # Integrate the kernel over the plane of each layer, in rings: (steps, layers, rings).
    ring_radius = (torch.arange(_RINGS).double() + 0.5) * SUPPORT / _RINGS
    ring_area = 2 * math.pi * ring_radius * SUPPORT / _RINGS
    weight, slope = smoothing(kind, torch.hypot(depth[..., None], ring_radius))

    # The wider kernel is weaker by widening³, and its rings are larger by widening². A derivative
    # takes one more power.
    layer_weight = (weight * ring_area).sum(2) / widening
    layer_slope = (slope * ring_area).sum(2) / widening**2

    density = layer_weight.sum(1)
    ddensity_dd = dlayer_dd * (depth * layer_slope).sum(1)
    drag = -4 * layer_slope.sum(1)  # 2 s_ij v_ij, where the image's velocity is the opposite
    return torch.stack([density, ddensity_dd, drag], 1)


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
        distance, normal = rounded_distance(solid, x)
        if solid.is_free:
            distance = distance + STAND_OFF
        yield _Wall(distance, normal, solid.slips, index if solid.moves else None, solid.is_free)


def _hidden_drag(obstacles: Obstacles, x: Tensor, profile: Tensor, moving_solid: Tensor) -> Tensor:
    """Return the (N,) drag of still walls that each particle's `moving_solid` keeps from it."""
    still_drag = x.new_zeros(len(x))
    most_drag = torch.zeros_like(still_drag)
    on_wall = x
    for wall in _walls_around(obstacles, x):
        if wall.slips or wall.moving_solid is not None:
            continue
        drag = _look_up(profile, wall.distance)[:, 2]
        still_drag = still_drag + drag
        is_nearer = drag > most_drag
        most_drag = drag.maximum(most_drag)
        on_wall = torch.where(is_nearer[:, None], x - wall.distance[:, None] * wall.normal, on_wall)

    hidden = torch.zeros_like(still_drag)
    for index, solid in enumerate(obstacles.solids):
        if solid.moves:
            distance, _ = solid.distance(on_wall)
            share = 1 - smoothstep(distance, *HIDING_RANGE)
            hidden = torch.where(moving_solid == index, share, hidden)
    return hidden * still_drag


def _sweep_past(
    before: Obstacle, after: Obstacle, start: Tensor, end: Tensor, v: Tensor, own_v: Tensor
) -> tuple[Tensor, Tensor]:
    """Follow the way from `start` to `end` in a solid's own frame, and keep it outside the solid.

    Return the new ends and velocities. `own_v` is the particles' velocity in that frame. A free
    solid changes no velocity here, where it could not be given the reaction. The solver stops such
    particles in its next step.
    """
    position = before.to_own(start)
    way = after.to_own(end) - position
    sweeps = (length(way.detach()) / LONGEST_STRIDE).ceil().clamp(SWEEPS, MOST_SWEEPS)[:, None]
    stride = way / sweeps
    total_push = torch.zeros_like(position)
    for sweep in range(int(sweeps.nan_to_num(0).max()) if len(sweeps) else 0):
        position = position + stride
        distance, normal = before.own_distance(position)
        push = (CLEARANCE - distance).clamp_min(0)[:, None] * normal * (sweep < sweeps)
        position = position + push
        total_push = total_push + push

    from_own = upload_like(after.rotation.T, start)
    end = end + total_push @ from_own
    if before.moves and before.is_free:
        return end, v

    # A particle loses its speed toward the solid, but gains none from being put back outside.
    outward = total_push / dot(total_push, total_push).clamp_min(1e-20).sqrt()[:, None]
    approach_speed = (-dot(own_v, outward)).clamp_min(0)
    return end, v + (approach_speed[:, None] * outward) @ from_own


class Walls:
    """What solvers ask of the obstacles. `CompiledWalls` does it in kernels."""

    def contact(self, obstacles: Obstacles, x: Tensor, profile: Tensor) -> WallContact:
        """Return what particles at `x` feel, for a `wall_profile`."""
        profile = to_device(profile, x.device).to(x.dtype)
        open_fraction = x.new_ones(len(x))  # Π (1 - λ), the share of the kernel that no wall fills
        drag = x.new_zeros(len(x))
        # These three are relative to the open fraction: the gradient of a product is the product
        # times the sum of its factors' relative gradients.
        gradient = torch.zeros_like(x)
        moving_gradient = torch.zeros_like(x)
        virial = x.new_zeros((len(x), 6))
        moving_solid = torch.full_like(drag, -1, dtype=torch.int32)
        moving_count = torch.zeros_like(moving_solid)
        most_density = torch.zeros_like(drag)

        for wall in _walls_around(obstacles, x):
            density, ddensity_dd, wall_drag = _look_up(profile, wall.distance).unbind(1)
            relative_derivative = ddensity_dd / (1 - density)
            wall_gradient = relative_derivative[:, None] * wall.normal
            normal_outer = symmetric_outer(wall.normal.view(-1, 3))

            open_fraction = open_fraction * (1 - density)
            gradient = gradient + wall_gradient
            virial = virial - (relative_derivative * wall.distance)[:, None] * normal_outer
            if not wall.slips:
                drag = drag + wall_drag
            if wall.moving_solid is not None:
                moving_count = moving_count + wall.is_touched(density)
                is_nearer = density > most_density
                most_density = density.maximum(most_density)
                moving_solid = moving_solid.masked_fill(is_nearer, wall.moving_solid)
                moving_gradient = torch.where(is_nearer[:, None], wall_gradient, moving_gradient)

        if any(solid.moves for solid in obstacles.solids):
            drag = drag - _hidden_drag(obstacles, x, profile, moving_solid)

        scale = open_fraction[:, None]
        return WallContact(
            1 - open_fraction,
            scale * gradient,
            scale * virial,
            drag,
            moving_solid,
            scale * moving_gradient,
            moving_count,
        )

    def solid_contact(
        self, obstacles: Obstacles, x: Tensor, rank: Tensor, profile: Tensor
    ) -> SolidContact:
        """Return what each of (P, 3) points feels of one of the moving solids that it touches.

        Its (P,) int32 `rank` says which, from 0 to below its `moving_count`, in the solids' order.
        """
        profile = to_device(profile, x.device).to(x.dtype)
        open_fraction = x.new_ones(len(x))
        touched_so_far = torch.zeros_like(rank)
        solid = torch.zeros_like(rank)
        scalars = x.new_zeros((len(x), 3))
        gradient = torch.zeros_like(x)

        for wall in _walls_around(obstacles, x):
            density, ddensity_dd, drag = _look_up(profile, wall.distance).unbind(1)
            open_fraction = open_fraction * (1 - density)
            if wall.moving_solid is None:
                continue
            is_touched = wall.is_touched(density)
            is_chosen = is_touched & (touched_so_far == rank)
            touched_so_far = touched_so_far + is_touched

            if wall.slips:
                drag = torch.zeros_like(drag)
            own_scalars = torch.stack([wall.distance, density, drag], 1)
            own_gradient = (ddensity_dd / (1 - density))[:, None] * wall.normal
            solid = solid.masked_fill(is_chosen, wall.moving_solid)
            scalars = torch.where(is_chosen[:, None], own_scalars, scalars)
            gradient = torch.where(is_chosen[:, None], own_gradient, gradient)

        distance, density, drag = scalars.unbind(1)
        return SolidContact(solid, distance, density, open_fraction[:, None] * gradient, drag)

    def move(
        self,
        now: Obstacles,
        later: Obstacles,
        x: Tensor,
        v: Tensor,
        dt: float,
        restitution: float,
        drift: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Move particles by `v * dt` while the solids go from `now` to `later`, and keep them out.

        Return the new positions and velocities. Those that strike a wall of the tank keep the
        fraction `restitution` of their speed toward it. An (N, 3) `drift` adds to the velocities
        with which they move, but not to those that they keep. With one, it and `v` may be
        overwritten.
        """
        drifted = torch.zeros_like(x) if drift is None else drift * dt
        end = x + v * dt + drifted
        for before, after in zip(now.solids, later.solids, strict=True):
            own_v = (after.to_own(end - drifted) - before.to_own(x)) / dt
            end, v = _sweep_past(before, after, x, end, v, own_v)

        tank_low, tank_high = upload_like(now.tank, x)
        low = tank_low + CLEARANCE
        high = tank_high - CLEARANCE
        strikes = ((end < low) & (v < 0)) | ((end > high) & (v > 0))
        end = end.clamp(low, high)
        for solid in now.solids:
            if not solid.moves:
                is_wedged = (solid.distance(end)[0] < WEDGED) & (solid.distance(x)[0] >= WEDGED)
                end = torch.where(is_wedged[:, None], x, end)
        return end, torch.where(strikes, -restitution * v, v)
