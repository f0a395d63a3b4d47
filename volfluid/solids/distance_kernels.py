"""The solids' signed distances inside kernels: the compiled twin of `obstacles`.

Lengths are in particle spacings. Each solid is a row of floats in one flat array.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import load_vec, max_component, min_component
from volfluid.core.pytorch.transfer import constant, to_device, upload
from volfluid.core.runtime import LOW_BITS, Floats, Static, Vec, func, qd, vec
from volfluid.scene.memo import memoized_on_argument
from volfluid.solids.meshes.distance import BAND, FLAT_GRADIENT, DistanceGrid
from volfluid.solids.obstacles import Obstacle, Obstacles
from volfluid.solids.shapes import ShapeKind

POSE_SIZE = 12  # a position, and then a rotation by rows

# Where each value starts in a solid's row.
KIND = 0  # its `ShapeKind`
STICKS = 1  # 1 if liquid does not slip on it
MOTION = 2  # the sum of the flags `MOVES` and `FREE` that it has
MIDDLE = 3  # the centre of its bounds, in its own frame
HALF = 6  # half the sides of its bounds
POSE = 9
NEXT_POSE = POSE + POSE_SIZE  # at the end of the step
CORNER = NEXT_POSE + POSE_SIZE  # of a mesh's distance grid
COUNTS = CORNER + 3  # that grid's nodes along each axis
CELL = COUNTS + 3  # the distance between them
FIRST = CELL + 1  # the index of its first node in `grids`, as two digits
ROW = FIRST + 2  # the length of a row

MOVES = 1  # relative to the tank
FREE = 2  # it has a density, even if it is held for now

_FIRST_BASE = 1 << 16  # of those digits; one float32 cannot hold every index
_BOX = int(ShapeKind.BOX)
_SPHERE = int(ShapeKind.SPHERE)
MESH = int(ShapeKind.MESH)
_SQUARE = (0, 0), (0, 1), (1, 0), (1, 1)
_TINY_LENGTH = 1e-15  # keeps a division by a length finite


@dataclass
class Boundaries:
    """`Obstacles` as kernels read them."""

    rows: Floats  # a row for each solid, and then the tank's pose
    grids: Floats  # the meshes' distance grids, end to end
    low: Vec  # the tank's corners
    high: Vec
    tank_sticks: float  # 1 if liquid does not slip on its walls
    tank_turns: float  # 1 if the corners are in the tank's own frame


def _flat_poses(solids: tuple[Obstacle, ...]) -> np.ndarray:
    """Return the (S, POSE_SIZE) positions and rotations of some solids."""
    positions = np.array([solid.position for solid in solids]).reshape(-1, 3)
    rotations = np.array([solid.rotation for solid in solids]).reshape(-1, 9)
    return np.concatenate([positions, rotations], axis=1)


def _solid_rows(now: Obstacles, later: Obstacles, device: torch.device) -> Tensor:
    """Return a row for each solid, with its pose `now` and `later`. The tank's pose follows."""
    solids = now.solids
    values = np.zeros(len(solids) * ROW + POSE_SIZE, np.float32)
    tank = np.eye(4) if now.tank_pose is None else now.tank_pose
    values[-POSE_SIZE:] = [*tank[:3, 3], *tank[:3, :3].flat]
    if not solids:
        return upload(values, device)

    rows = values[:-POSE_SIZE].reshape(-1, ROW)
    rows[:, KIND] = [solid.geometry.kind for solid in solids]
    rows[:, STICKS] = [not solid.slips for solid in solids]
    rows[:, MOTION] = [MOVES * solid.moves + FREE * solid.is_free for solid in solids]
    rows[:, MIDDLE:HALF] = np.array([solid.geometry.middle for solid in solids]) / now.spacing
    rows[:, HALF:POSE] = [solid.half for solid in solids]
    rows[:, POSE:NEXT_POSE] = _flat_poses(solids)
    rows[:, NEXT_POSE:CORNER] = _flat_poses(later.solids)

    first = 0
    for index, solid in enumerate(solids):
        grid = solid.grid
        if grid is not None:
            digits = divmod(first, _FIRST_BASE)
            rows[index, CORNER:] = [*grid.corner, *grid.values.shape, grid.cell, *digits]
            first += grid.values.numel()
    return upload(values, device)


@memoized_on_argument
def _joined(first: DistanceGrid, others: tuple[Tensor, ...], device: torch.device) -> Tensor:
    """Upload some grids' values. They stay on the device for as long as the `first` grid lives."""
    parts = [values.view(-1) for values in (first.values, *others)]
    return to_device(torch.cat([*parts, torch.zeros(1)]), device)


def _solid_grids(obstacles: Obstacles, device: torch.device) -> Tensor:
    """Return all meshes' distance grids end to end. A spare float follows, so it is never empty."""
    grids = [solid.grid for solid in obstacles.solids if solid.grid is not None]
    if not grids:
        return constant((0.0,), device)
    return _joined(grids[0], tuple(grid.values for grid in grids[1:]), device)


def boundaries_of(
    now: Obstacles, device: torch.device, later: Obstacles | None = None
) -> Boundaries:
    """Upload the obstacles, whose solids are on their way to their poses `later`."""
    low, high = now.tank.tolist()
    return Boundaries(
        rows=_solid_rows(now, later or now, device),
        grids=_solid_grids(now, device),
        low=low,
        high=high,
        tank_sticks=float(not now.tank_slips),
        tank_turns=float(now.tank_pose is not None),
    )


def growth_of(obstacles: Obstacles, device: torch.device) -> Tensor | None:
    """Return how fast the meshes' surfaces move outward, laid out as `Boundaries.grids` is.

    Return None if no mesh deforms.
    """
    grids = [solid.grid for solid in obstacles.solids if solid.grid is not None]
    if not any(grid.speed for grid in grids):
        return None
    parts = [torch.zeros_like(one.values) if one.growth is None else one.growth for one in grids]
    return to_device(torch.cat([part.view(-1) for part in parts]), device)


@func
def turn_to_own(rows: Floats, pose: int, v: Vec) -> Vec:
    """Turn a vector into the frame of the pose that starts at the index `pose`."""
    row_x = load_vec(rows, pose + 3)
    row_y = load_vec(rows, pose + 6)
    row_z = load_vec(rows, pose + 9)
    return v.x * row_x + v.y * row_y + v.z * row_z


@func
def turn_from_own(rows: Floats, pose: int, v: Vec) -> Vec:
    """Turn a vector out of the frame of the pose that starts at the index `pose`."""
    row_x = load_vec(rows, pose + 3)
    row_y = load_vec(rows, pose + 6)
    row_z = load_vec(rows, pose + 9)
    return vec(row_x.dot(v), row_y.dot(v), row_z.dot(v))


@func
def to_own(rows: Floats, pose: int, x: Vec) -> Vec:
    """Return a point in the frame of the pose that starts at the index `pose`."""
    return turn_to_own(rows, pose, x - load_vec(rows, pose))


@func
def is_free_solid(walls: Boundaries, solid: int) -> bool:
    """Tell whether a solid has a density, even if it is held for now."""
    return bool((int(walls.rows[solid * ROW + MOTION]) & FREE) != 0)


@func
def first_node(rows: Floats, row: int) -> int:
    """Return the index in `grids` of the first node of a mesh's distance grid."""
    return int(rows[row + FIRST]) * _FIRST_BASE + int(rows[row + FIRST + 1])


@func
def _grid_distance(rows: Floats, grids: Floats, row: int, p: Vec) -> tuple[float, Vec]:
    """Interpolate a mesh's distance grid trilinearly, and return its unit gradient too."""
    counts = load_vec(rows, row + COUNTS)
    in_cells = (p - load_vec(rows, row + CORNER)) * (1.0 / rows[row + CELL])
    distance = BAND
    normal = vec(0.0)
    if min_component(in_cells) >= 0.0 and max_component(in_cells - counts) < -1.0:
        base = qd.cast(in_cells, qd.i32)
        t = in_cells - base
        y_stride = int(counts.z)
        x_stride = int(counts.y) * y_stride
        first = first_node(rows, row) + base.x * x_stride + base.y * y_stride + base.z

        # Each of these has the four lines along z, then the two along y, then the one along x.
        starts = [(first + i * x_stride + j * y_stride) & LOW_BITS for i, j in _SQUARE]
        below = qd.Vector([grids[starts[k]] for k in qd.static(range(4))])
        along_z = qd.Vector([grids[starts[k] + 1] for k in qd.static(range(4))]) - below
        square = below + t.z * along_z
        along_y = square.yw - square.xz
        line = square.xz + t.y * along_y
        z_line = along_z.xz + t.y * (along_z.yw - along_z.xz)

        distance = line.x + t.x * (line.y - line.x)
        slope_y = along_y.x + t.x * (along_y.y - along_y.x)
        slope_z = z_line.x + t.x * (z_line.y - z_line.x)
        gradient = vec(line.y - line.x, slope_y, slope_z)
        normal = gradient * (1.0 / (gradient.norm() + FLAT_GRADIENT))
    return distance, normal


@func
def box_distance(half: Vec, p: Vec) -> tuple[float, Vec]:
    """Return the signed distance to a box about the origin, and the outward normal."""
    beyond_faces = qd.abs(p) - half
    distance = beyond_faces.max()
    normal = vec(0.0, 0.0, 1.0)
    if distance > 0.0:
        distance = qd.max(beyond_faces, 0.0).norm()
        normal = qd.max(beyond_faces, 0.0) / qd.max(distance, _TINY_LENGTH)
    elif beyond_faces.x >= distance:
        normal = vec(1.0, 0.0, 0.0)
    elif beyond_faces.y >= distance:
        normal = vec(0.0, 1.0, 0.0)
    return distance, qd.select(p < 0.0, -normal, normal)


@func
def own_distance(
    rows: Floats, grids: Floats, row: int, p: Vec, meshes: Static
) -> tuple[float, Vec]:
    """Return the signed distance to the solid whose row starts at `row`, and the outward normal.

    `p` and the normal are in the solid's own frame. Without `meshes`, their code is left out.
    """
    distance = 0.0
    normal = vec(0.0)
    if rows[row + KIND] == _SPHERE:
        distance = p.norm() - rows[row + HALF]
        normal = p / qd.max(p.norm(), _TINY_LENGTH)
    elif rows[row + KIND] == _BOX:
        distance, normal = box_distance(load_vec(rows, row + HALF), p)
    elif qd.static(meshes):
        distance, normal = _grid_distance(rows, grids, row, p)
    return distance, normal


@func
def solid_distance(walls: Boundaries, has_meshes: Static, solid: int, x: Vec) -> tuple[float, Vec]:
    """Return a point's signed distance to a solid, and the outward normal."""
    row = solid * ROW
    own_x = to_own(walls.rows, row + POSE, x)
    distance, own_normal = own_distance(walls.rows, walls.grids, row, own_x, has_meshes)
    return distance, turn_from_own(walls.rows, row + POSE, own_normal)


@func
def gap_to_bounds(walls: Boundaries, solid: int, x: Vec) -> float:
    """Return how far a point lies beyond a solid's bounds, along the axis where that is most."""
    row = solid * ROW
    from_middle = to_own(walls.rows, row + POSE, x) - load_vec(walls.rows, row + MIDDLE)
    return max_component(qd.abs(from_middle) - load_vec(walls.rows, row + HALF))


@func
def growth_at(walls: Boundaries, growth: Floats, solid: int, x: Vec) -> float:
    """Return how fast a solid's surface moves outward, near a point within its `BAND`.

    The `growth` is as `growth_of` gives it, or else has one value.
    """
    row = solid * ROW
    speed = 0.0
    if growth.shape[0] > 1 and walls.rows[row + KIND] == MESH:
        speed, _ = _grid_distance(walls.rows, growth, row, to_own(walls.rows, row + POSE, x))
    return speed
