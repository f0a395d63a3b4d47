"""`Walls` as compiled kernels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.inline import load_vec
from volfluid.core.runtime import (
    Backend,
    Floats,
    Ints,
    Static,
    Symmetrics,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    vec,
)
from volfluid.solids.distance_kernels import (
    MOVES,
    NEXT_POSE,
    POSE,
    ROW,
    STICKS,
    own_distance,
    solid_grids,
    solid_rows,
    to_own,
    turn_from_own,
)
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.walls import CLEARANCE, PROFILE_REACH, PROFILE_STEPS, SWEEPS, Contact, Walls


@dataclass
class _Barriers:
    rows: Floats
    grids: Floats
    low: Vec
    high: Vec
    tank_sticks: float


@func
def _look_up(profile: Floats, distance: float) -> Vec:
    at = qd.max(distance, 0.0) * PROFILE_STEPS
    first = 3 * int(at)
    return qd.math.mix(load_vec(profile, first), load_vec(profile, first + 3), at - int(at))


@kernel
def _contact(
    walls: _Barriers,
    meshes: Static,
    profile: Floats,
    x: Vectors,
    scalars: Floats,
    vectors: Vectors,
    virial: Symmetrics,
    mover: Ints,
) -> None:
    qd.loop_config(block_dim=1024)
    for i in range(x.shape[0]):
        p, left, drag, nearest, which = x[i], 1.0, 0.0, 0.0, -1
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
        scalars[i], scalars[x.shape[0] + i] = 1.0 - left, drag
        vectors[i], vectors[x.shape[0] + i] = left * rate, left * mover_rate
        virial[i][:3], virial[i][3:] = left * diagonal, left * mixed
        mover[i] = which


@kernel
def _move(
    walls: _Barriers, meshes: Static, x: Vectors, v: Vectors, dt: float, bounce: float, out: Vectors
) -> None:
    qd.loop_config(block_dim=1024)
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
        out[i] = qd.math.clamp(end, low, high)
        out[x.shape[0] + i] = qd.select(struck, -bounce * speed, speed)


class CompiledWalls(Walls):
    """`Walls` on contiguous float32 tensors, for one scene's obstacles in any poses."""

    def __init__(self, obstacles: Obstacles, device: torch.device) -> None:
        self._grids = solid_grids(obstacles, device)
        self._meshes = len(self._grids) > 1
        self._moving = any(solid.moves for solid in obstacles.solids)
        self._rows = solid_rows(obstacles, obstacles, device)
        self._profiles: dict[Tensor, Tensor] = {}

    def _barriers(self, now: Obstacles, later: Obstacles) -> _Barriers:
        rows = solid_rows(now, later, self._rows.device) if self._moving else self._rows
        low, high = now.tank.tolist()
        return _Barriers(rows, self._grids, low, high, float(not now.tank_slips))

    def contact(self, obstacles: Obstacles, x: Tensor, profile: Tensor) -> Contact:
        if profile not in self._profiles:
            self._profiles[profile] = profile.to(x).view(-1)
        scalars, vectors = x.new_empty((2, len(x))), x.new_empty((2, len(x), 3))
        virial, mover = x.new_empty((len(x), 6)), x.new_empty(len(x), dtype=torch.int32)
        if len(x):
            walls, table = self._barriers(obstacles, obstacles), self._profiles[profile]
            flat = scalars.view(-1), vectors.view(-1, 3)
            _contact(walls, self._meshes, table, x, *flat, virial, mover)
        return Contact(scalars[0], vectors[0], virial, scalars[1], mover, vectors[1])

    def move(
        self, now: Obstacles, later: Obstacles, x: Tensor, v: Tensor, dt: float, bounce: float
    ) -> tuple[Tensor, Tensor]:
        out = x.new_empty((2, len(x), 3))
        if len(x):
            _move(self._barriers(now, later), self._meshes, x, v, dt, bounce, out.view(-1, 3))
        return out[0], out[1]


def make_walls(backend: Backend, obstacles: Obstacles, device: torch.device) -> Walls:
    return CompiledWalls(obstacles, device) if backend == "compiled" else Walls()
