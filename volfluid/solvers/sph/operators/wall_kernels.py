"""`Walls` as compiled kernels."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.autograd import attached, pulled_back
from volfluid.core.maths.inline import load_vec
from volfluid.core.runtime import (
    EITHER,
    Backend,
    Cost,
    Floats,
    Ints,
    Static,
    Symmetrics,
    Table,
    Vec,
    Vectors,
    floats,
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
from volfluid.solvers.sph.operators.walls import (
    CLEARANCE,
    PROFILE_REACH,
    PROFILE_STEPS,
    SWEEPS,
    Contact,
    Walls,
)

_STRUCK = 1e-4  # spacings from a free flight


@func
def _look_up(profile: Floats, distance: float) -> Vec:
    at = qd.max(distance, 0.0) * PROFILE_STEPS
    first = 3 * int(at)
    return qd.math.mix(load_vec(profile, first), load_vec(profile, first + 3), at - int(at))


@struct
class _Felt:
    """One particle's `Contact`."""

    share: float
    gradient: Vec
    diagonal: Vec
    mixed: Vec
    drag: float
    mover: int
    mover_gradient: Vec


@func
def _felt(walls: Boundaries, meshes: Static, profile: Floats, p: Vec) -> _Felt:
    """Combine the `profile`s of flat walls by their distances, as 1 - Π (1 - share)."""
    left, drag, nearest, which = 1.0, 0.0, 0.0, -1
    rate, mover_rate, diagonal, mixed = vec(0.0), vec(0.0), vec(0.0), vec(0.0)
    for side, axis in qd.static(qd.ndrange(2, 3)):
        gap = qd.select(side, walls.high[axis] - p[axis], p[axis] - walls.low[axis])
        if gap < PROFILE_REACH:
            felt = _look_up(profile, gap)
            left *= 1.0 - felt.x
            rate[axis] += (1 - 2 * side) * felt.y / (1.0 - felt.x)
            diagonal[axis] -= gap * felt.y / (1.0 - felt.x)
            drag += walls.tank_sticks * felt.z
    for solid in range(walls.rows.shape[0] // ROW):
        row = solid * ROW
        own = to_own(walls.rows, row + POSE, p)
        distance, normal = own_distance(walls.rows, walls.grids, row, own, meshes)
        if distance < PROFILE_REACH:
            felt = _look_up(profile, distance)
            outward = turn_from_own(walls.rows, row + POSE, normal)
            own_rate = felt.y / (1.0 - felt.x) * outward
            diagonal -= distance * own_rate * outward
            mixed -= distance * own_rate.yzx * outward.zxy
            left *= 1.0 - felt.x
            rate += own_rate
            drag += walls.rows[row + STICKS] * felt.z
            if walls.rows[row + MOVES] * felt.x > nearest:
                nearest, which, mover_rate = felt.x, solid, own_rate
    return _Felt(
        1.0 - left, left * rate, left * diagonal, left * mixed, drag, which, left * mover_rate
    )


@kernel(meshes=EITHER)
def _contact(
    walls: Boundaries,
    meshes: Static,
    profile: Floats,
    x: Vectors,
    scalars: Table,
    gradient: Vectors,
    mover_gradient: Vectors,
    virial: Symmetrics,
    mover: Ints,
) -> None:
    """Find the `Contact` of each of (N, 3) particles. `scalars` is (2, N): its share and drag."""
    schedule(Cost.LIGHT)
    for i in range(x.shape[0]):
        felt = _felt(walls, meshes, profile, x[i])
        scalars[0, i], scalars[1, i], mover[i] = felt.share, felt.drag, felt.mover
        gradient[i], mover_gradient[i] = felt.gradient, felt.mover_gradient
        virial[i][:3], virial[i][3:] = felt.diagonal, felt.mixed


@dataclass
class _ByContact:
    """The gradients of a `Contact`."""

    share: Floats
    gradient: Vectors
    virial: Symmetrics
    drag: Floats
    mover_gradient: Vectors


@kernel(meshes=EITHER)
def _back_through_contact(
    walls: Boundaries,
    meshes: Static,
    profile: Floats,
    x: Vectors,
    share: Floats,
    by: _ByContact,
    out: Vectors,
) -> None:
    """Take the gradients back to the positions, by central differences across the profile's steps.

    That serves any shape, whose distance would else need second derivatives.
    """
    schedule(Cost.LIGHT)
    for i in range(x.shape[0]):
        rise, run = vec(0.0), vec(0.0)
        for turn in range(6 * int(share[i] > 0.0)):
            sign = 1.0 - 2.0 * (turn & 1)
            way = sign * qd.cast(qd.Vector([0, 1, 2]) == turn >> 1, qd.f32)
            p = x[i] + way * (1 / PROFILE_STEPS)
            felt = _felt(walls, meshes, profile, p)
            total = by.share[i] * felt.share + by.drag[i] * felt.drag
            total += by.gradient[i].dot(felt.gradient) + by.virial[i][:3].dot(felt.diagonal)
            total += by.mover_gradient[i].dot(felt.mover_gradient) + by.virial[i][3:].dot(
                felt.mixed
            )
            rise, run = rise + way * total, run + way * (p - x[i])
        out[i] = rise / qd.max(run, 1e-6)


@kernel(meshes=EITHER)
def _move(
    walls: Boundaries,
    meshes: Static,
    x: Vectors,
    v: Vectors,
    dt: float,
    bounce: float,
    moved: Vectors,
    moving: Vectors,
) -> None:
    """Move (N, 3) particles by `v` dt, and keep them in the tank and out of the solids.

    The step is swept in each solid's own frame. `moved` and `moving` get the new positions and
    velocities.
    """
    schedule(Cost.LIGHT)
    for i in range(x.shape[0]):
        speed = v[i]
        end = x[i] + speed * dt
        for solid in range(walls.rows.shape[0] // ROW):
            row = solid * ROW
            p = to_own(walls.rows, row + POSE, x[i])
            stride = (to_own(walls.rows, row + NEXT_POSE, end) - p) * (1 / SWEEPS)
            pushed = vec(0.0)
            for _ in range(SWEEPS):
                p += stride
                distance, normal = own_distance(walls.rows, walls.grids, row, p, meshes)
                if distance > CLEARANCE + 2 * SWEEPS * stride.norm():
                    break
                push = qd.max(CLEARANCE - distance, 0.0) * normal
                p += push
                pushed += push
            if pushed.norm_sqr() > 0.0:
                away = pushed / qd.sqrt(qd.max(pushed.norm_sqr(), 1e-20))
                closing = qd.max(-SWEEPS / dt * stride.dot(away), 0.0)
                end += turn_from_own(walls.rows, row + NEXT_POSE, pushed)
                speed += turn_from_own(walls.rows, row + NEXT_POSE, closing * away)
        low, high = walls.low + CLEARANCE, walls.high - CLEARANCE
        struck = (end < low) & (speed < 0.0) | (end > high) & (speed > 0.0)
        moved[i] = qd.math.clamp(end, low, high)
        moving[i] = qd.select(struck, -bounce * speed, speed)


@functools.lru_cache(maxsize=16)
def _uploaded(profile: Tensor, device: torch.device) -> Tensor:
    return profile.to(device, torch.float32).view(-1)


class CompiledWalls(Walls):
    """`Walls` on contiguous float32 tensors, for one scene's obstacles in any poses."""

    def __init__(self, obstacles: Obstacles, device: torch.device) -> None:
        self._device, self._at_rest = device, boundaries_of(obstacles, device)
        self._meshes = any(solid.grid is not None for solid in obstacles.solids)
        self._moving = any(solid.moves for solid in obstacles.solids)

    def _barriers(self, now: Obstacles, later: Obstacles) -> Boundaries:
        return boundaries_of(now, self._device, later) if self._moving else self._at_rest

    def contact(self, obstacles: Obstacles, x: Tensor, profile: Tensor) -> Contact:
        scalars, gradient, mover_gradient = (
            x.new_empty((2, len(x))),
            torch.empty_like(x),
            torch.empty_like(x),
        )
        virial, mover = x.new_empty((len(x), 6)), x.new_empty(len(x), dtype=torch.int32)
        if len(x):
            walls, table = self._barriers(obstacles, obstacles), _uploaded(profile, x.device)
            _contact(
                walls, self._meshes, table, x, scalars, gradient, mover_gradient, virial, mover
            )
        share, drag = scalars.unbind()
        return Contact(share, gradient, virial, drag, mover, mover_gradient)

    def move(
        self, now: Obstacles, later: Obstacles, x: Tensor, v: Tensor, dt: float, bounce: float
    ) -> tuple[Tensor, Tensor]:
        moved, moving = torch.empty_like(x), torch.empty_like(v)
        if len(x):
            _move(self._barriers(now, later), self._meshes, x, v, dt, bounce, moved, moving)
        return moved, moving


class DifferentiableWalls(CompiledWalls):
    """`CompiledWalls` with gradients."""

    def contact(self, obstacles: Obstacles, x: Tensor, profile: Tensor) -> Contact:
        plain = floats(x)
        found = super().contact(obstacles, plain, profile)
        share, gradient, virial, drag, mover, mover_gradient = found

        def pullback(*gradients: Tensor) -> list[Tensor]:
            walls, table = self._barriers(obstacles, obstacles), _uploaded(profile, plain.device)
            by, out = _ByContact(*gradients), torch.empty_like(plain)
            _back_through_contact(walls, self._meshes, table, plain, share, by, out)
            return [out]

        *first, last = attached((share, gradient, virial, drag, mover_gradient), [x], pullback)
        return Contact._make((*first, mover, last))

    def move(
        self, now: Obstacles, later: Obstacles, x: Tensor, v: Tensor, dt: float, bounce: float
    ) -> tuple[Tensor, Tensor]:
        start = floats(x), floats(v)
        moved, moving = super().move(now, later, *start, dt, bounce)

        def pullback(by_moved: Tensor, by_moving: Tensor) -> tuple[Tensor, Tensor]:
            """Few particles strike anything, and their way back is left to the twin."""
            off = (moved - start[0]).sub_(start[1], alpha=dt).abs_() > _STRUCK
            rows = (off | (moving != start[1])).any(1).nonzero()[:, 0]
            by_x, by_v = by_moved.clone(), by_moving.add(by_moved, alpha=dt)
            if len(rows):
                by_x[rows], by_v[rows] = pulled_back(
                    lambda *own: Walls().move(now, later, own[0], own[1], dt, bounce),
                    [one[rows] for one in start],
                    (by_moved[rows], by_moving[rows]),
                )
            return by_x, by_v

        after = attached((moved, moving), (x, v), pullback)
        return after[0], after[1]


def make_walls(backend: Backend, obstacles: Obstacles, device: torch.device) -> Walls:
    return CompiledWalls(obstacles, device) if backend == "compiled" else Walls()
