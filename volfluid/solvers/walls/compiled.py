"""`Walls` as compiled kernels. `reference` explains the model."""

import functools

import torch
from torch import Tensor

from volfluid.core.maths.inline import load_vec
from volfluid.core.pytorch.transfer import to_device
from volfluid.core.runtime import (
    EITHER,
    Cost,
    Floats,
    Ints,
    Static,
    Symmetrics,
    Table,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    struct,
    vec,
)
from volfluid.solids.distance_kernels import (
    MOVES,
    NEXT_POSE,
    POSE,
    ROW,
    STICKS,
    Boundaries,
    boundaries_of,
    own_distance,
    to_own,
    turn_from_own,
)
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.walls.reference import (
    CLEARANCE,
    PROFILE_REACH,
    PROFILE_STEPS,
    SWEEPS,
    WallContact,
    Walls,
)

_DENSITY, _DRAG = range(2)  # the rows of `scalars` in `_find_contacts`


@func
def _look_up(profile: Floats, distance: float) -> Vec:
    """Return a wall's density λ, dλ/dd and the drag, from a flat `wall_profile`."""
    position = qd.max(distance, 0.0) * PROFILE_STEPS
    first = 3 * int(position)
    fraction = position - int(position)
    return qd.math.mix(load_vec(profile, first), load_vec(profile, first + 3), fraction)


@struct
class PointContact:
    """One particle's `WallContact`."""

    density: float
    gradient: Vec
    virial_diagonal: Vec
    virial_mixed: Vec
    drag: float
    moving_solid: int
    moving_gradient: Vec


@func
def contact_at(walls: Boundaries, has_meshes: Static, profile: Floats, x: Vec) -> PointContact:
    """Take each wall as flat, and combine their densities as 1 - Π (1 - λ)."""
    open_fraction = 1.0
    drag = 0.0
    most_density = 0.0
    moving_solid = -1
    # These four are relative to the open fraction, until the end.
    gradient = vec(0.0)
    moving_gradient = vec(0.0)
    virial_diagonal = vec(0.0)
    virial_mixed = vec(0.0)

    for is_high, axis in qd.static(qd.ndrange(2, 3)):
        inward = qd.static(-1 if is_high else 1)
        gap = qd.select(is_high, walls.high[axis] - x[axis], x[axis] - walls.low[axis])
        if gap < PROFILE_REACH:
            density, ddensity_dd, wall_drag = _look_up(profile, gap)
            open_fraction *= 1.0 - density
            gradient[axis] += inward * ddensity_dd / (1.0 - density)
            virial_diagonal[axis] -= gap * ddensity_dd / (1.0 - density)
            drag += walls.tank_sticks * wall_drag

    for solid in range(walls.rows.shape[0] // ROW):
        row = solid * ROW
        own_x = to_own(walls.rows, row + POSE, x)
        distance, own_normal = own_distance(walls.rows, walls.grids, row, own_x, has_meshes)
        if distance < PROFILE_REACH:
            density, ddensity_dd, wall_drag = _look_up(profile, distance)
            normal = turn_from_own(walls.rows, row + POSE, own_normal)
            wall_gradient = ddensity_dd / (1.0 - density) * normal
            virial_diagonal -= distance * wall_gradient * normal
            virial_mixed -= distance * wall_gradient.yzx * normal.zxy
            open_fraction *= 1.0 - density
            gradient += wall_gradient
            drag += walls.rows[row + STICKS] * wall_drag
            if walls.rows[row + MOVES] != 0.0 and density > most_density:
                most_density = density
                moving_solid = solid
                moving_gradient = wall_gradient

    return PointContact(
        density=1.0 - open_fraction,
        gradient=open_fraction * gradient,
        virial_diagonal=open_fraction * virial_diagonal,
        virial_mixed=open_fraction * virial_mixed,
        drag=drag,
        moving_solid=moving_solid,
        moving_gradient=open_fraction * moving_gradient,
    )


@kernel(has_meshes=EITHER)
def _find_contacts(
    walls: Boundaries,
    has_meshes: Static,
    profile: Floats,
    x: Vectors,
    scalars: Table,
    gradient: Vectors,
    moving_gradient: Vectors,
    virial: Symmetrics,
    moving_solid: Ints,
) -> None:
    """Write each particle's `WallContact`. Its (2, N) `scalars` share one allocation."""
    schedule(Cost.LIGHT)
    for i in range(x.shape[0]):
        contact = contact_at(walls, has_meshes, profile, x[i])
        scalars[_DENSITY, i] = contact.density
        scalars[_DRAG, i] = contact.drag
        moving_solid[i] = contact.moving_solid
        gradient[i] = contact.gradient
        moving_gradient[i] = contact.moving_gradient
        virial[i][:3] = contact.virial_diagonal
        virial[i][3:] = contact.virial_mixed


@kernel(has_meshes=EITHER)
def _move(
    walls: Boundaries,
    has_meshes: Static,
    x: Vectors,
    v: Vectors,
    dt: float,
    restitution: float,
    new_x: Vectors,
    new_v: Vectors,
) -> None:
    """Move particles by `v` dt, and keep them in the tank and out of the solids."""
    schedule(Cost.LIGHT)
    for i in range(x.shape[0]):
        velocity = v[i]
        end = x[i] + velocity * dt

        for solid in range(walls.rows.shape[0] // ROW):
            # Follow the way in the solid's own frame, and push the particle out where it enters.
            row = solid * ROW
            position = to_own(walls.rows, row + POSE, x[i])
            stride = (to_own(walls.rows, row + NEXT_POSE, end) - position) * (1 / SWEEPS)
            total_push = vec(0.0)
            for _ in range(SWEEPS):
                position += stride
                distance, normal = own_distance(walls.rows, walls.grids, row, position, has_meshes)
                if distance > CLEARANCE + 2 * SWEEPS * stride.norm():
                    break  # the rest of the way cannot reach the solid
                push = qd.max(CLEARANCE - distance, 0.0) * normal
                position += push
                total_push += push

            if total_push.norm_sqr() > 0.0:
                outward = total_push / qd.sqrt(qd.max(total_push.norm_sqr(), 1e-20))
                approach_speed = qd.max(-SWEEPS / dt * stride.dot(outward), 0.0)
                end += turn_from_own(walls.rows, row + NEXT_POSE, total_push)
                velocity += turn_from_own(walls.rows, row + NEXT_POSE, approach_speed * outward)

        low = walls.low + CLEARANCE
        high = walls.high - CLEARANCE
        strikes = ((end < low) & (velocity < 0.0)) | ((end > high) & (velocity > 0.0))
        new_x[i] = qd.math.clamp(end, low, high)
        new_v[i] = qd.select(strikes, -restitution * velocity, velocity)


@functools.lru_cache(maxsize=16)
def flat_profile(profile: Tensor, device: torch.device) -> Tensor:
    """Return a `wall_profile`, which is a constant, as kernels read it."""
    return to_device(profile.float(), device).view(-1)


class CompiledWalls(Walls):
    """`Walls` on contiguous float32 tensors, for one scene's obstacles in any poses."""

    def __init__(self, obstacles: Obstacles, device: torch.device) -> None:
        self._device = device
        self._at_rest = boundaries_of(obstacles, device)
        self._has_meshes = any(solid.grid is not None for solid in obstacles.solids)
        self._has_moving_solids = any(solid.moves for solid in obstacles.solids)

    def _on_device(self, now: Obstacles, later: Obstacles) -> Boundaries:
        if self._has_moving_solids:
            return boundaries_of(now, self._device, later)
        return self._at_rest

    def contact(self, obstacles: Obstacles, x: Tensor, profile: Tensor) -> WallContact:
        scalars = x.new_empty((2, len(x)))
        gradient = torch.empty_like(x)
        moving_gradient = torch.empty_like(x)
        virial = x.new_empty((len(x), 6))
        moving_solid = x.new_empty(len(x), dtype=torch.int32)
        if len(x):
            walls = self._on_device(obstacles, obstacles)
            table = flat_profile(profile, x.device)
            _find_contacts(
                walls,
                self._has_meshes,
                table,
                x,
                scalars,
                gradient,
                moving_gradient,
                virial,
                moving_solid,
            )
        density, drag = scalars.unbind()
        return WallContact(density, gradient, virial, drag, moving_solid, moving_gradient)

    def move(
        self, now: Obstacles, later: Obstacles, x: Tensor, v: Tensor, dt: float, restitution: float
    ) -> tuple[Tensor, Tensor]:
        new_x = torch.empty_like(x)
        new_v = torch.empty_like(v)
        if len(x):
            walls = self._on_device(now, later)
            _move(walls, self._has_meshes, x, v, dt, restitution, new_x, new_v)
        return new_x, new_v
