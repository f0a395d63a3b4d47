"""`Walls` as compiled kernels. `reference` explains the model."""

import functools
from dataclasses import dataclass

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
    FREE,
    MOTION,
    MOVES,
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
from volfluid.solids.rounding import rounded_own_distance
from volfluid.solvers.walls.moving import move_past_walls
from volfluid.solvers.walls.reference import (
    HIDING_RANGE,
    PROFILE_REACH,
    PROFILE_STEPS,
    SHELL_REACH,
    STAND_OFF,
    SolidContact,
    WallContact,
    Walls,
)

_DENSITY, _DRAG, _DISTANCE = range(3)  # the rows of the outputs' `scalars`
_HIDDEN, _EXPOSED = HIDING_RANGE
NEAREST = -1  # in place of a rank, for the moving solid that adds most density


@func
def _look_up(profile: Floats, distance: float) -> Vec:
    """Return a wall's density λ, dλ/dd and the drag, from a flat `wall_profile`."""
    position = qd.max(distance, 0.0) * PROFILE_STEPS
    first = 3 * int(position)
    fraction = position - int(position)
    return qd.math.mix(load_vec(profile, first), load_vec(profile, first + 3), fraction)


@struct
class PointContact:
    """One particle's `WallContact`, and its `SolidContact` with the `moving_solid`."""

    density: float
    gradient: Vec
    virial_diagonal: Vec
    virial_mixed: Vec
    drag: float
    moving_solid: int
    moving_gradient: Vec
    moving_count: int
    moving_distance: float
    moving_density: float
    moving_drag: float


@func
def contact_at(
    walls: Boundaries, has_meshes: Static, profile: Floats, x: Vec, rank: int
) -> PointContact:
    """Take each wall as flat, and combine their densities as 1 - Π (1 - λ).

    The `rank` chooses among the moving solids that the point touches, or is `NEAREST`.
    """
    open_fraction = 1.0
    drag = 0.0
    moving_solid = -1
    moving_count = 0
    moving_distance = 0.0
    moving_density = 0.0
    moving_drag = 0.0
    still_drag = 0.0  # of the walls that do not move
    most_still_drag = 0.0
    on_still_wall = x  # the nearest point of the one that drags most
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
            still_drag = drag
            if walls.tank_sticks * wall_drag > most_still_drag:
                most_still_drag = wall_drag
                on_still_wall = x
                on_still_wall[axis] -= inward * gap

    for solid in range(walls.rows.shape[0] // ROW):
        row = solid * ROW
        own_x = to_own(walls.rows, row + POSE, x)
        distance, own_normal = rounded_own_distance(walls.rows, walls.grids, row, own_x, has_meshes)
        motion = int(walls.rows[row + MOTION])
        is_free = (motion & FREE) != 0
        distance += qd.select(is_free, STAND_OFF, 0.0)
        if distance < PROFILE_REACH:
            density, ddensity_dd, wall_drag = _look_up(profile, distance)
            normal = turn_from_own(walls.rows, row + POSE, own_normal)
            wall_gradient = ddensity_dd / (1.0 - density) * normal
            virial_diagonal -= distance * wall_gradient * normal
            virial_mixed -= distance * wall_gradient.yzx * normal.zxy
            open_fraction *= 1.0 - density
            gradient += wall_gradient
            own_drag = walls.rows[row + STICKS] * wall_drag
            drag += own_drag
            if (motion & MOVES) == 0:
                still_drag += own_drag
                if own_drag > most_still_drag:
                    most_still_drag = own_drag
                    on_still_wall = x - distance * normal
            is_touched = density > 0.0 or (is_free and distance < SHELL_REACH)
            if (motion & MOVES) != 0 and is_touched:
                if moving_count == rank or (rank == NEAREST and density > moving_density):
                    moving_solid = solid
                    moving_gradient = wall_gradient
                    moving_distance = distance
                    moving_density = density
                    moving_drag = own_drag
                moving_count += 1

    if moving_solid >= 0 and still_drag > 0.0:
        row = moving_solid * ROW
        own_point = to_own(walls.rows, row + POSE, on_still_wall)
        to_solid, _ = own_distance(walls.rows, walls.grids, row, own_point, has_meshes)
        drag -= (1.0 - qd.math.smoothstep(_HIDDEN, _EXPOSED, to_solid)) * still_drag

    return PointContact(
        density=1.0 - open_fraction,
        gradient=open_fraction * gradient,
        virial_diagonal=open_fraction * virial_diagonal,
        virial_mixed=open_fraction * virial_mixed,
        drag=drag,
        moving_solid=moving_solid,
        moving_gradient=open_fraction * moving_gradient,
        moving_count=moving_count,
        moving_distance=moving_distance,
        moving_density=moving_density,
        moving_drag=moving_drag,
    )


@dataclass
class _ContactOutputs:
    """A `WallContact`, as the kernel writes it."""

    scalars: Table  # (2, N) the density and the drag, in one allocation
    gradient: Vectors
    moving_gradient: Vectors
    virial: Symmetrics
    moving_solid: Ints
    moving_count: Ints


@kernel(has_meshes=EITHER)
def _find_contacts(
    walls: Boundaries,
    has_meshes: Static,
    profile: Floats,
    x: Vectors,
    out: _ContactOutputs,
) -> None:
    """Write each particle's `WallContact`."""
    schedule(Cost.LIGHT)
    for i in range(x.shape[0]):
        contact = contact_at(walls, has_meshes, profile, x[i], NEAREST)
        out.scalars[_DENSITY, i] = contact.density
        out.scalars[_DRAG, i] = contact.drag
        out.moving_solid[i] = contact.moving_solid
        out.moving_count[i] = contact.moving_count
        out.gradient[i] = contact.gradient
        out.moving_gradient[i] = contact.moving_gradient
        out.virial[i][:3] = contact.virial_diagonal
        out.virial[i][3:] = contact.virial_mixed


@kernel(has_meshes=EITHER)
def _find_solid_contacts(
    walls: Boundaries,
    has_meshes: Static,
    profile: Floats,
    x: Vectors,
    rank: Ints,
    solid: Ints,
    scalars: Table,
    gradient: Vectors,
) -> None:
    """Write each point's `SolidContact`. Its (3, P) `scalars` share one allocation."""
    schedule(Cost.LIGHT)
    for i in range(x.shape[0]):
        contact = contact_at(walls, has_meshes, profile, x[i], rank[i])
        # Rounding may hide a solid that the point barely touches. It then gets nothing of solid 0.
        solid[i] = qd.max(contact.moving_solid, 0)
        scalars[_DENSITY, i] = contact.moving_density
        scalars[_DRAG, i] = contact.moving_drag
        scalars[_DISTANCE, i] = contact.moving_distance
        gradient[i] = contact.moving_gradient


@functools.lru_cache(maxsize=16)
def flat_profile(profile: Tensor, device: torch.device) -> Tensor:
    """Return a `wall_profile`, which is a constant, as kernels read it."""
    return to_device(profile.float(), device).view(-1)


class CompiledWalls(Walls):
    """`Walls` on contiguous float32 tensors, for one scene's obstacles in any poses."""

    def __init__(self, obstacles: Obstacles, device: torch.device) -> None:
        self._device = device
        self._at_rest = boundaries_of(obstacles, device)
        self._has_meshes = obstacles.has_meshes
        self._has_moving_solids = any(solid.moves for solid in obstacles.solids)

    def _on_device(self, now: Obstacles, later: Obstacles) -> Boundaries:
        if self._has_moving_solids:
            return boundaries_of(now, self._device, later)
        return self._at_rest

    def contact(self, obstacles: Obstacles, x: Tensor, profile: Tensor) -> WallContact:
        out = _ContactOutputs(
            scalars=x.new_empty((2, len(x))),
            gradient=torch.empty_like(x),
            moving_gradient=torch.empty_like(x),
            virial=x.new_empty((len(x), 6)),
            moving_solid=x.new_empty(len(x), dtype=torch.int32),
            moving_count=x.new_empty(len(x), dtype=torch.int32),
        )
        if len(x):
            walls = self._on_device(obstacles, obstacles)
            table = flat_profile(profile, x.device)
            _find_contacts(walls, self._has_meshes, table, x, out)
        density, drag = out.scalars.unbind()
        return WallContact(
            density,
            out.gradient,
            out.virial,
            drag,
            out.moving_solid,
            out.moving_gradient,
            out.moving_count,
        )

    def solid_contact(
        self, obstacles: Obstacles, x: Tensor, rank: Tensor, profile: Tensor
    ) -> SolidContact:
        solid = torch.empty_like(rank)
        scalars = x.new_empty((3, len(x)))
        gradient = torch.empty_like(x)
        if len(x):
            walls = self._on_device(obstacles, obstacles)
            table = flat_profile(profile, x.device)
            _find_solid_contacts(walls, self._has_meshes, table, x, rank, solid, scalars, gradient)
        density, drag, distance = scalars.unbind()
        return SolidContact(solid, distance, density, gradient, drag)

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
        if drift is None:
            drift = torch.zeros_like(x)
            v = v.clone()
        if len(x):
            move_past_walls(
                self._on_device(now, later), self._has_meshes, x, v, drift, dt, restitution
            )
        return drift, v
