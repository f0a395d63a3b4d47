"""What the tank and the solids cover of each cell of a `BlockGrid`.

A solid enters the pressure solve by the share of each face that it leaves open (Batty, Bertails and
Bridson, 2007). That is the share of the face in front of the solid's tangent plane at its centre.

One cell cannot hold the liquid on both sides of a wall. So where a solid is *thin*, which means
that a cell could reach through it, it is made just thick enough for the faces.

Distances are in cells. Points and velocities are in the obstacles' units.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.inline import clamped, greater, lesser, load_vec
from volfluid.core.runtime import (
    EITHER,
    Cost,
    Floats,
    InOut,
    Ints,
    Sextets,
    Static,
    Vec,
    Vec6,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    span,
    struct,
    tasks,
    vec,
)
from volfluid.solids.distance_kernels import (
    HALF,
    MIDDLE,
    POSE,
    ROW,
    Boundaries,
    own_distance,
    to_own,
    turn_from_own,
)
from volfluid.solvers.grid.blocks import (
    FACES,
    LANES,
    BlockGrid,
    cell_coordinates,
    finest_blocks,
    lane_offset,
)

NO_WALL = -2
TANK = -1

_REACH = 1.45  # from a cell's centre, within which a solid matters. A mesh's distance ends at 1.5
_FLUSH = 0.02  # a face this near to a wall along it lies on the wall
_LEAST_OPEN_SHARE = 0.02  # a face that is less open is closed, since nothing sets its velocity
_THIN = 0.1  # a solid is thin where a cell could reach this far beyond it
_THICKENING_MARGIN = 0.05
# The room is found at eight points this far from the centre along each axis, each of which fades
# over twice that distance. That is exact for a wall on a cell's face or through its centre.
_ROOM_OFFSET = 1 / 3
_CLEAR_OF_MIDDLE = 0.2  # nearer to a thin solid than this, its normal may be of no use


@dataclass
class Placement:
    """Where a grid lies among the obstacles."""

    origin: Vec  # the low corner of the cell with the coordinates 0
    width: float  # of a cell


@dataclass
class CutCells:
    """The walls at each cell. The last three tensors hold nothing where there is `NO_WALL`."""

    walls: Ints  # (C,) the nearest solid that cuts it, or else `TANK` or `NO_WALL`
    thin_solids: Ints  # (C,) a solid that is thin there, or `NO_WALL`
    # (C,) the share of the trilinear kernel about its centre that is in the open, on its own side
    # of any thin solid.
    room: Floats
    open_shares: Sextets  # (C, 6) of each face
    wall_velocities: Sextets  # (C, 6) of what covers each face, along that face's axis
    normals: Vectors  # (C, 3) out of the nearest wall

    @classmethod
    def with_room_for(cls, cells: int, device: torch.device) -> "CutCells":
        def no_walls() -> Tensor:
            return torch.full((cells,), NO_WALL, dtype=torch.int32, device=device)

        return cls(
            walls=no_walls(),
            thin_solids=no_walls(),
            room=torch.zeros(cells, device=device),
            open_shares=torch.empty((cells, FACES), device=device),
            wall_velocities=torch.empty((cells, FACES), device=device),
            normals=torch.empty((cells, 3), device=device),
        )


@struct
class _Cut:
    """One cell's row of `CutCells`, and the distance to its nearest wall."""

    wall: int
    thin_solid: int
    room: float
    open_shares: Vec6
    wall_velocities: Vec6
    normal: Vec
    distance: float


@func
def open_shares_of(cuts: CutCells, cell: int) -> Vec6:
    """Return the open share of each face of any cell."""
    shares = Vec6(1.0)
    if cuts.walls[cell] != NO_WALL:
        shares = cuts.open_shares[cell]
    return shares


@func
def cell_centre(grid: BlockGrid, placement: Placement, cell: int) -> Vec:
    return placement.origin + (cell_coordinates(grid, cell) + 0.5) * placement.width


@func
def solid_distance(walls: Boundaries, has_meshes: Static, solid: int, x: Vec) -> tuple[float, Vec]:
    """Return a point's signed distance to a solid, in the obstacles' units, and the normal."""
    row = solid * ROW
    own_x = to_own(walls.rows, row + POSE, x)
    distance, own_normal = own_distance(walls.rows, walls.grids, row, own_x, has_meshes)
    return distance, turn_from_own(walls.rows, row + POSE, own_normal)


@func
def solid_velocity(walls: Boundaries, twists: Sextets, solid: int, x: Vec) -> Vec:
    """Return the velocity of a solid's point."""
    twist = twists[solid]
    arm = x - load_vec(walls.rows, solid * ROW + POSE)
    return twist[:3] + twist[3:].cross(arm)


@func
def _kernel_share_below(offset: Any) -> Any:
    """Integrate the linear kernel up to an `offset` from its centre."""
    t = clamped(offset, -1.0, 1.0)
    return 0.5 + t - 0.5 * t * qd.abs(t)


@func
def _cut_by_tank(walls: Boundaries, placement: Placement, centre: Vec) -> _Cut:
    low = (walls.low - centre) / placement.width
    high = (walls.high - centre) / placement.width
    cut = _Cut(NO_WALL, NO_WALL, 1.0, Vec6(1.0), Vec6(0.0), vec(0.0), _REACH)
    if low.max() > -1.0 or high.min() < 1.0:
        cut.wall = TANK
        rooms = _kernel_share_below(high) - _kernel_share_below(low)
        cut.room = rooms.x * rooms.y * rooms.z

        lengths = greater(lesser(high, 0.5) - greater(low, -0.5), 0.0)
        areas = lengths.yzx * lengths.zxy
        for side, axis in qd.static(qd.ndrange(2, 3)):
            is_inside = low[axis] + _FLUSH < side - 0.5 < high[axis] - _FLUSH
            cut.open_shares[3 * side + axis] = qd.select(is_inside, areas[axis], 0.0)

            distance = qd.select(side, high[axis], -low[axis])
            if distance < cut.distance:
                cut.distance = distance
                cut.normal = vec(axis == 0, axis == 1, axis == 2) * (1 - 2 * side)
    return cut


@func
def _squared_ramp(t: float) -> float:
    return float(greater(t, 0.0) ** 2)


@func
def _share_in_front(distance: float, slope: float, other_slope: float) -> float:
    """Return the share of a unit square in front of a plane.

    The square's centre is at this `distance` from it, which changes by the two slopes along the
    square's sides.
    """
    a = greater(qd.abs(slope), _FLUSH)
    b = greater(qd.abs(other_slope), _FLUSH)
    t = clamped(distance + 0.5 * (a + b), 0.0, a + b)
    area = _squared_ramp(t) - _squared_ramp(t - a) - _squared_ramp(t - b)
    return float(lesser(area / (2.0 * a * b), 1.0))


@func
def _thickening(
    walls: Boundaries, has_meshes: Static, solid: int, width: float, foot: Vec, normal: Vec
) -> float:
    """Return how much a solid must grow at a `foot` on it, for no cell to reach through it."""
    cell_extent = qd.abs(normal).sum()
    far_side, _ = solid_distance(walls, has_meshes, solid, foot - cell_extent * width * normal)
    beyond = far_side / width
    return float(qd.select(beyond > _THIN, 0.5 * beyond + _THICKENING_MARGIN, 0.0))


@func
def _room_beside(
    walls: Boundaries,
    has_meshes: Static,
    solid: int,
    width: float,
    centre: Vec,
    distance: float,
    normal: Vec,
) -> tuple[float, float]:
    """Return the room that a solid leaves a cell, and its thickening there.

    The cell's `centre` has this `distance` and this `normal`.
    """
    room = 0.0
    room_on_own_side = 0.0
    # The solid's thickness is probed from a point that is clear of it, if there is one.
    foot = centre - distance * width * normal
    foot_normal = normal
    clearance = distance
    for lane in range(LANES):
        offset = _ROOM_OFFSET * (2 * lane_offset(lane) - 1)
        to_solid, direction = solid_distance(walls, has_meshes, solid, centre + offset * width)
        gap = to_solid / width
        gap_on_own_side = lesser(gap, distance + normal.dot(offset))
        room += clamped(0.5 + gap / (2 * _ROOM_OFFSET), 0.0, 1.0) / LANES
        room_on_own_side += clamped(0.5 + gap_on_own_side / (2 * _ROOM_OFFSET), 0.0, 1.0) / LANES
        if distance < _CLEAR_OF_MIDDLE and gap > clearance:
            clearance = gap
            foot = centre + offset * width - to_solid * direction
            foot_normal = direction

    thickening = _thickening(walls, has_meshes, solid, width, foot, foot_normal)
    if thickening > 0.0:
        room = qd.select(distance > 0.0, room_on_own_side, 0.0)
    return room, thickening


@func
def _cut_by_solid(
    walls: Boundaries,
    has_meshes: Static,
    twists: Sextets,
    solid: int,
    width: float,
    centre: Vec,
    cut: InOut[_Cut],
) -> None:
    """Take a solid's cover off what is open of a cell."""
    to_solid, normal = solid_distance(walls, has_meshes, solid, centre)
    distance = to_solid / width
    if distance < _REACH:
        room, thickening = _room_beside(walls, has_meshes, solid, width, centre, distance, normal)
        cut.room *= room
        if thickening > 0.0:
            cut.thin_solid = solid
        if distance < cut.distance:
            cut.distance = distance
            cut.normal = normal
        if distance == cut.distance or cut.wall < 0:
            cut.wall = solid

        for face in range(FACES):
            along = vec(face % 3 == 0, face % 3 == 1, face % 3 == 2)
            point = centre + (face // 3 - 0.5) * width * along
            to_face, slopes = solid_distance(walls, has_meshes, solid, point)
            gap = to_face / width - thickening - _FLUSH
            share = _share_in_front(gap, slopes.dot(along.yzx), slopes.dot(along.zxy))

            # The wall's velocity is the mean over all that covers the face.
            was_open = cut.open_shares[face]
            newly_covered = was_open * (1.0 - share) + 1e-6
            weight = newly_covered / (1.0 - was_open + newly_covered)
            velocity = solid_velocity(walls, twists, solid, point).dot(along)
            cut.wall_velocities[face] += weight * (velocity - cut.wall_velocities[face])
            cut.open_shares[face] = was_open * share


@func
def _solids_near(walls: Boundaries, point: Vec, reach: float) -> tuple[int, int]:
    """Return the least range of solids that has all whose bounds are within `reach` of a point."""
    first = 0
    end = 0
    for solid in range(walls.rows.shape[0] // ROW):
        row = solid * ROW
        from_middle = to_own(walls.rows, row + POSE, point) - load_vec(walls.rows, row + MIDDLE)
        if (qd.abs(from_middle) - load_vec(walls.rows, row + HALF)).max() < reach:
            first = qd.select(end == 0, solid, first)
            end = solid + 1
    return first, end


@kernel(has_meshes=EITHER)
def cut_cells(
    grid: BlockGrid,
    placement: Placement,
    walls: Boundaries,
    has_meshes: Static,
    twists: Sextets,
    cuts: CutCells,
) -> None:
    """Fill the finest level's `cuts`. The solids' (S, 6) `twists` are about their positions."""
    schedule(Cost.HEAVY)
    for task in range(tasks(1, LANES), tasks(finest_blocks(grid), LANES)):
        block, first_lane, end_lane = span(task, LANES)
        block_centre = placement.origin + (grid.corners[block] + 1) * placement.width
        first_solid, end_solid = _solids_near(walls, block_centre, (_REACH + 1) * placement.width)

        for cell in range(LANES * block + first_lane, LANES * block + end_lane):
            centre = cell_centre(grid, placement, cell)
            cut = _cut_by_tank(walls, placement, centre)
            for solid in range(first_solid, end_solid):
                _cut_by_solid(walls, has_meshes, twists, solid, placement.width, centre, cut)

            cuts.walls[cell] = cut.wall
            cuts.thin_solids[cell] = cut.thin_solid
            cuts.room[cell] = cut.room
            if cut.wall != NO_WALL:
                is_open = cut.open_shares >= _LEAST_OPEN_SHARE
                cuts.open_shares[cell] = qd.select(is_open, cut.open_shares, 0.0)
                cuts.wall_velocities[cell] = cut.wall_velocities
                cuts.normals[cell] = cut.normal
