"""The solids' signed distances inside kernels: the compiled side of `Obstacle`."""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import load_vec
from volfluid.core.runtime import Floats, Static, Vec, func, qd, vec
from volfluid.core.transfer import to_device, upload
from volfluid.solids.mesh_distance import BAND
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.shapes import Kind

# Where each value stands in a solid's row. A pose is a position, then a rotation by rows.
KIND, STICKS, MOVES, MIDDLE, HALF, POSE, NEXT_POSE, CORNER, COUNTS, CELL, FIRST, ROW = (
    0, 1, 2, 3, 6, 9, 21, 33, 36, 39, 40, 42,
)  # fmt: skip
POSE_SIZE = NEXT_POSE - POSE
_BOX, _SPHERE, MESH = int(Kind.BOX), int(Kind.SPHERE), int(Kind.MESH)


@dataclass
class Boundaries:
    """`Obstacles` as kernels read them."""

    rows: Floats
    grids: Floats
    low: Vec  # the tank's corners
    high: Vec
    tank_sticks: float
    tank_turns: float  # 1 if those are in a frame of its own, whose pose ends `rows`


def _solid_rows(now: Obstacles, later: Obstacles, device: torch.device) -> Tensor:
    """Return a row for each solid, with its pose `now` and `later`. The tank's pose follows."""
    rows, first = np.zeros(len(now.solids) * ROW + POSE_SIZE, np.float32), 0
    tank, own = np.eye(4) if now.tank_pose is None else now.tank_pose, rows[:-POSE_SIZE]
    rows[-POSE_SIZE:] = [*tank[:3, 3], *tank[:3, :3].flat]
    for row, solid, moved in zip(own.reshape(-1, ROW), now.solids, later.solids, strict=True):
        row[:MIDDLE] = solid.geometry.kind, not solid.solid.slip, solid.moves
        row[MIDDLE:POSE] = [*solid.geometry.middle / now.spacing, *solid.half]
        row[POSE:NEXT_POSE] = [*solid.position, *solid.rotation.flat]
        row[NEXT_POSE:CORNER] = [*moved.position, *moved.rotation.flat]
        if (grid := solid.grid) is not None:
            row[CORNER:] = [*grid.corner, *grid.values.shape, grid.cell, *divmod(first, 65536)]
            first += grid.values.numel()
    return upload(rows, device)


@functools.lru_cache(maxsize=4)
def _joined(grids: tuple[Tensor, ...], device: torch.device) -> Tensor:
    return to_device(torch.cat([*(grid.view(-1) for grid in grids), torch.zeros(1)]), device)


def _solid_grids(obstacles: Obstacles, device: torch.device) -> Tensor:
    """Return all meshes' distance grids end to end. One spare float follows."""
    return _joined(tuple(s.grid.values for s in obstacles.solids if s.grid is not None), device)


def boundaries_of(
    now: Obstacles, device: torch.device, later: Obstacles | None = None
) -> Boundaries:
    """Upload the obstacles, whose solids are on their way to their poses `later`."""
    low, high = now.tank.tolist()
    rows = _solid_rows(now, later or now, device)
    sticks, turns = float(not now.tank_slips), float(now.tank_pose is not None)
    return Boundaries(rows, _solid_grids(now, device), low, high, sticks, turns)


@func
def turn_to_own(rows: Floats, pose: int, v: Vec) -> Vec:
    x, y, z = load_vec(rows, pose + 3), load_vec(rows, pose + 6), load_vec(rows, pose + 9)
    return v.x * x + v.y * y + v.z * z


@func
def turn_from_own(rows: Floats, pose: int, v: Vec) -> Vec:
    x, y, z = load_vec(rows, pose + 3), load_vec(rows, pose + 6), load_vec(rows, pose + 9)
    return vec(x.dot(v), y.dot(v), z.dot(v))


@func
def to_own(rows: Floats, pose: int, x: Vec) -> Vec:
    return turn_to_own(rows, pose, x - load_vec(rows, pose))


@func
def _sample(rows: Floats, grids: Floats, row: int, p: Vec) -> tuple[float, Vec]:
    counts = qd.cast(load_vec(rows, row + COUNTS), qd.i32)
    at = (p - load_vec(rows, row + CORNER)) / rows[row + CELL]
    distance, normal = BAND, vec(0.0)
    if at.min() >= 0.0 and (at - (counts - 1)).max() < 0.0:
        base = qd.cast(at, qd.i32)
        t = at - base
        first = int(rows[row + FIRST]) * 65536 + int(rows[row + FIRST + 1])
        distance = 0.0
        for i, j, k in qd.static(qd.ndrange(2, 2, 2)):
            value = grids[first + ((base.x + i) * counts.y + base.y + j) * counts.z + base.z + k]
            sign = vec(2 * i - 1, 2 * j - 1, 2 * k - 1)
            w = 1 - vec(i, j, k) + sign * t
            distance += value * w.x * w.y * w.z
            normal += value * sign * vec(w.y * w.z, w.x * w.z, w.x * w.y)
        normal /= normal.norm() + 1e-6
    return distance, normal


@func
def box_distance(half: Vec, p: Vec) -> tuple[float, Vec]:
    """Return the signed distance to a box about the origin, and the outward normal."""
    beyond = qd.abs(p) - half
    distance = beyond.max()
    normal = vec(0.0, 0.0, 1.0)
    if distance > 0.0:
        distance = qd.max(beyond, 0.0).norm()
        normal = qd.max(beyond, 0.0) / qd.max(distance, 1e-15)
    elif beyond.x >= distance:
        normal = vec(1.0, 0.0, 0.0)
    elif beyond.y >= distance:
        normal = vec(0.0, 1.0, 0.0)
    return distance, qd.select(p < 0.0, -normal, normal)


@func
def own_distance(
    rows: Floats, grids: Floats, row: int, p: Vec, meshes: Static
) -> tuple[float, Vec]:
    """`Obstacle.own_distance` for the solid whose row starts at `row`."""
    distance, normal = 0.0, vec(0.0)
    if rows[row + KIND] == _SPHERE:
        distance, normal = p.norm() - rows[row + HALF], p / qd.max(p.norm(), 1e-15)
    elif rows[row + KIND] == _BOX:
        distance, normal = box_distance(load_vec(rows, row + HALF), p)
    elif qd.static(meshes):
        distance, normal = _sample(rows, grids, row, p)
    return distance, normal
