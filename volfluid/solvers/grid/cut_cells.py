"""What the tank and all the solids together cover of each cell of a `BlockGrid`.

`cover` explains what one solid does. Distances are in cells. Points and velocities are in the
obstacles' units.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.inline import greater, lesser, load_vec
from volfluid.core.pytorch.transfer import placeholder_tensor
from volfluid.core.runtime import (
    EITHER,
    Cost,
    Floats,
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
    tasks,
    vec,
)
from volfluid.solids.distance_kernels import (
    KIND,
    POSE,
    ROW,
    Boundaries,
    gap_to_bounds,
    growth_at,
    is_free_solid,
)
from volfluid.solids.shapes import ShapeKind
from volfluid.solvers.grid.blocks import (
    FACES,
    LANES,
    BlockGrid,
    cell_beyond,
    cell_coordinates,
    finest_blocks,
)
from volfluid.solvers.grid.cover import (
    FLUSH,
    REACH,
    THICK,
    Cover,
    Neighbourhood,
    cover_of,
    kernel_share_below,
    plane_at,
    thickening,
)

NO_WALL = -2
TANK = -1
NO_PATCH = -1

_LEAST_OPEN_SHARE = 0.02  # a face that is less open is closed, since nothing sets its velocity
_ALONG_WALL = 0.7  # an axis along which a wall's normal has less than this runs along that wall
_ALIKE = 0.9  # the cosine between the normals of two walls, above which they lie along each other
_OVER_WALL = 0.15  # the height above a wall at which a sheet that lies on it has a good normal
_SPHERE = int(ShapeKind.SPHERE)
_BLOCK_RADIUS = 0.87  # from a block's centre to those of its cells
_TRACE = 1e-6  # of a face that a solid is taken to cover, so that an open one has its velocity too


@dataclass
class Placement:
    """Where a grid lies among the obstacles."""

    origin: Vec  # the low corner of the cell with the coordinates 0
    width: float  # of a cell


@dataclass
class CutCells:
    """The walls at each cell. Only the first three tensors hold anything at `NO_WALL`."""

    walls: Ints  # (C,) the nearest solid that cuts it, or else `TANK` or `NO_WALL`
    thin_solids: Ints  # (C,) the nearest solid that is thin there, or `NO_WALL`
    # (C,) the share of the trilinear kernel about its centre that is in the open, on its own side
    # of any thin solid.
    room: Floats
    open_shares: Sextets  # (C, 6) of each face. The cell beyond has the same
    wall_velocities: Sextets  # (C, 6) of what covers each face, along that face's axis
    distances: Floats  # (C,) from its centre to the nearest wall
    normals: Vectors  # (C, 3) out of that wall
    # (C, 6) at a thin solid: the normal, the distance to its middle, its half thickness, and 0.
    thin_planes: Sextets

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
            distances=torch.empty(cells, device=device),
            normals=torch.empty((cells, 3), device=device),
            thin_planes=torch.empty((cells, 6), device=device),
        )


@dataclass
class Patches:
    """The *patches* of some listed solids, each of which is one solid at one cell that it is near.

    Their rows are in no order. Those of one cell are linked, in an order that is always the same.
    """

    is_listed: Ints  # (S,) whether a solid has patches. With no rows for them, none has
    first: Ints  # (C,) each cell's first patch, or `NO_PATCH`
    count: Ints  # (1,) if it is more than there are rows, the rest is missing
    following: Ints  # (P,) the next one of the same cell, or `NO_PATCH`
    cells: Ints  # (P,)
    solids: Ints  # (P,)
    weights: Sextets  # (P, 6) the solid's part in all that covers each face
    thickenings: Floats  # (P,) of the solid there

    @classmethod
    def with_room_for(cls, cells: int, patches: int, is_listed: Tensor) -> "Patches":
        """Return room for the patches of the solids that an (S,) int32 mask lists."""
        return cls(
            is_listed=is_listed,
            first=is_listed.new_empty(cells),
            count=is_listed.new_empty(1),
            following=is_listed.new_empty(patches),
            cells=is_listed.new_empty(patches),
            solids=is_listed.new_empty(patches),
            weights=is_listed.new_empty((patches, FACES), dtype=torch.float32),
            thickenings=is_listed.new_empty(patches, dtype=torch.float32),
        )


@func
def open_shares_of(cuts: CutCells, cell: int) -> Vec6:
    """Return the open share of each face of any cell."""
    shares = Vec6(1.0)
    if cuts.walls[cell] != NO_WALL:
        shares = cuts.open_shares[cell]
    return shares


@func
def is_sliver(cuts: CutCells, open_shares: Vec6, cell: int) -> bool:
    """Tell whether a solid leaves so little of a cell that no flow passes it in some direction.

    Such a cell has a pressure, but cannot tell the velocity along the wall. That of a narrow
    channel or of a pipe, which are closed across their walls, is good.
    """
    is_so = False
    if cuts.walls[cell] >= 0:
        normal = cuts.normals[cell]
        is_blocked = (open_shares[:3] + open_shares[3:] == 0.0) & (qd.abs(normal) < _ALONG_WALL)
        to_faces = cuts.distances[cell]
        if cuts.thin_solids[cell] != NO_WALL:
            to_faces -= thickening(cuts.thin_planes[cell][4], normal)
        is_so = is_blocked.any() and to_faces < 0.0
    return is_so


@func
def cell_centre(grid: BlockGrid, placement: Placement, cell: int) -> Vec:
    return placement.origin + (cell_coordinates(grid, cell) + 0.5) * placement.width


@func
def solid_position(walls: Boundaries, solid: int) -> Vec:
    """Return the point about which a solid's twist and the wrenches on it are given."""
    return load_vec(walls.rows, solid * ROW + POSE)


@func
def is_free_ball(walls: Boundaries, solid: int) -> bool:
    """Tell whether a solid is a free ball. Its spin pushes nothing aside, and no pressure turns it.

    Its faces would do both, and a small one has too little inertia to bear that.
    """
    return bool(is_free_solid(walls, solid) and walls.rows[solid * ROW + KIND] == _SPHERE)


@func
def solid_velocity(walls: Boundaries, twists: Sextets, solid: int, x: Vec) -> Vec:
    """Return the velocity of a solid's point, but for any deformation."""
    twist = twists[solid]
    return twist[:3] + twist[3:].cross(x - solid_position(walls, solid))


@func
def _open_up(cuts: CutCells, cell: int) -> None:
    """Give a cell that has no wall yet the values of an open one."""
    if cuts.walls[cell] == NO_WALL:
        cuts.open_shares[cell] = Vec6(1.0)
        cuts.wall_velocities[cell] = Vec6(0.0)
        cuts.distances[cell] = REACH


@func
def _cut_by_tank(walls: Boundaries, width: float, centre: Vec, cuts: CutCells, cell: int) -> None:
    """Begin a cell's row, with the tank alone."""
    cuts.walls[cell] = NO_WALL
    cuts.thin_solids[cell] = NO_WALL
    cuts.room[cell] = 1.0
    low = (walls.low - centre) / width
    high = (walls.high - centre) / width
    if low.max() > -1.0 or high.min() < 1.0:
        _open_up(cuts, cell)
        cuts.walls[cell] = TANK
        rooms = kernel_share_below(high) - kernel_share_below(low)
        cuts.room[cell] = rooms.x * rooms.y * rooms.z

        lengths = greater(lesser(high, 0.5) - greater(low, -0.5), 0.0)
        areas = lengths.yzx * lengths.zxy
        for side, axis in qd.static(qd.ndrange(2, 3)):
            is_inside = low[axis] + FLUSH < side - 0.5 < high[axis] - FLUSH
            cuts.open_shares[cell][3 * side + axis] = qd.select(is_inside, areas[axis], 0.0)

            distance = qd.select(side, high[axis], -low[axis])
            if distance < cuts.distances[cell]:
                cuts.distances[cell] = distance
                cuts.normals[cell] = vec(axis == 0, axis == 1, axis == 2) * (1 - 2 * side)


@func
def _note_if_nearest(cuts: CutCells, cell: int, solid: int, cover: Cover) -> None:
    """Note a solid as a cell's nearest wall and as its nearest thin solid, if it is."""
    nearest = cover.nearest
    is_nearest = nearest.distance < cuts.distances[cell]
    if is_nearest:
        cuts.distances[cell] = nearest.distance
        cuts.normals[cell] = nearest.normal
    if is_nearest or cuts.walls[cell] < 0:
        cuts.walls[cell] = solid

    if cover.half_thickness < THICK:
        to_middle = nearest.distance + cover.half_thickness
        if cuts.thin_solids[cell] == NO_WALL or to_middle < cuts.thin_planes[cell][3]:
            cuts.thin_solids[cell] = solid
            cuts.thin_planes[cell] = Vec6(nearest.normal, to_middle, cover.half_thickness, 0.0)


@func
def _room_with(
    walls: Boundaries,
    has_meshes: Static,
    around: Neighbourhood,
    cover: Cover,
    cuts: CutCells,
    cell: int,
) -> float:
    """Return a cell's room with one more solid, before that is noted.

    Walls that meet each take their share. One that lies along another, as a cup's bottom does on a
    floor, takes nothing twice.
    """
    room = cuts.room[cell] * cover.room
    if cuts.distances[cell] < 1.0 and cover.nearest.distance > 0.0:
        normal = cuts.normals[cell]
        over_wall = plane_at(
            walls, has_meshes, around, (_OVER_WALL - cuts.distances[cell]) * normal
        )
        lies_on_wall = over_wall.distance < 2 * _OVER_WALL and over_wall.normal.dot(normal) > _ALIKE
        if lies_on_wall or cover.nearest.normal.dot(normal) > _ALIKE:
            room = lesser(cuts.room[cell], cover.room)
    return float(room)


@func
def _cut_by_solid(cuts: CutCells, cell: int, cover: Cover, velocity: Vec) -> Vec6:
    """Take a solid's cover off what is open of a cell. Return its weight in each face's cover.

    Where walls overlap, the first one counts. But a thickened solid hides what it has grown over,
    such as the floor under a cup.
    """
    was_open = cuts.open_shares[cell]
    is_open = was_open * cover.open_shares
    covered = 1.0 - cover.open_shares
    if cover.half_thickness == THICK:
        covered *= was_open
    weights = lesser((covered + _TRACE) / (1.0 - is_open + _TRACE), 1.0)

    cuts.open_shares[cell] = is_open
    so_far = cuts.wall_velocities[cell]
    cuts.wall_velocities[cell] = so_far + weights * (Vec6(velocity, velocity) - so_far)
    return weights


@func
def _add_patch(patches: Patches, cell: int, solid: int, cover: Cover, weights: Vec6) -> None:
    """Take a solid's `weights` off those of a cell's patches, and give it one if it is listed."""
    earlier = patches.first[cell]
    while earlier != NO_PATCH:
        patches.weights[earlier] = patches.weights[earlier] * (1.0 - weights)
        earlier = patches.following[earlier]

    if patches.is_listed[solid]:
        patch = qd.atomic_add(patches.count[0], 1)
        if patch < patches.cells.shape[0]:
            patches.following[patch] = patches.first[cell]
            patches.first[cell] = patch
            patches.cells[patch] = cell
            patches.solids[patch] = solid
            patches.weights[patch] = weights
            patches.thickenings[patch] = thickening(cover.half_thickness, cover.nearest.normal)


@func
def _is_behind_wall(cuts: CutCells, cell: int, face: Static) -> bool:
    """Tell whether a thin solid at a cell hides the centre of the one beyond a face."""
    is_hidden = False
    if cuts.thin_solids[cell] != NO_WALL:
        plane = cuts.thin_planes[cell]
        is_hidden = plane[3] + (2 * (face // 3) - 1) * plane[face % 3] < 0.0
    return is_hidden


@func
def _agree_on_faces(grid: BlockGrid, cuts: CutCells, cell: int) -> None:
    """Give a cell at a solid and its neighbours the same share of each face between them.

    Of two cells at solids, the one that finds less of it open is right. A cell that no solid is
    near has no velocity for one, so the face stays as that cell has it. In the edge of two thin
    walls a face's tangent plane knows only one, so a face is also closed between cells that cannot
    see each other. A neighbour's share gives the same result before and after its own turn.
    """
    for face in qd.static(range(FACES)):
        other = cell_beyond(grid, cell, face)
        share = cuts.open_shares[cell][face]
        if other >= LANES:
            opposite = qd.static((face + 3) % FACES)
            from_beyond = open_shares_of(cuts, other)[opposite]
            if cuts.walls[other] < 0:
                share = from_beyond
            elif _is_behind_wall(cuts, cell, face) or _is_behind_wall(cuts, other, opposite):
                share = 0.0
            else:
                share = lesser(share, from_beyond)
        cuts.open_shares[cell][face] = share


@kernel(has_meshes=EITHER)
def _cut_cells(
    grid: BlockGrid,
    placement: Placement,
    walls: Boundaries,
    has_meshes: Static,
    twists: Sextets,
    growth: Floats,
    cuts: CutCells,
    patches: Patches,
) -> None:
    """Fill the `cuts` of the finest level, and any `patches`."""
    solid_count = walls.rows.shape[0] // ROW
    has_patches = int(patches.cells.shape[0] > 1)
    patches.count[0] = 0

    schedule(Cost.HEAVY, loops_atomics=True)
    for task in range(tasks(1, LANES), tasks(finest_blocks(grid), LANES)):
        block, first_lane, end_lane = span(task, LANES)
        for cell in range(LANES * block + first_lane, LANES * block + end_lane):
            _cut_by_tank(walls, placement.width, cell_centre(grid, placement, cell), cuts, cell)
            if has_patches:
                patches.first[cell] = NO_PATCH

        block_centre = placement.origin + (grid.corners[block] + 1) * placement.width
        for solid in range(solid_count):
            gap = gap_to_bounds(walls, solid, block_centre) / placement.width
            near_end = qd.select(gap < REACH + _BLOCK_RADIUS, end_lane, first_lane)
            for cell in range(LANES * block + first_lane, LANES * block + near_end):
                centre = cell_centre(grid, placement, cell)
                around = Neighbourhood(solid, centre, placement.width)
                cover = cover_of(walls, has_meshes, around)
                if cover.is_near:
                    # A spin gives a face the same velocity along its axis as the centre.
                    velocity = solid_velocity(walls, twists, solid, centre)
                    if is_free_ball(walls, solid):
                        velocity = twists[solid][:3]
                    if qd.static(has_meshes):
                        velocity += growth_at(walls, growth, solid, centre) * cover.nearest.normal
                    _open_up(cuts, cell)
                    cuts.room[cell] = _room_with(walls, has_meshes, around, cover, cuts, cell)
                    _note_if_nearest(cuts, cell, solid, cover)
                    weights = _cut_by_solid(cuts, cell, cover, velocity)
                    if has_patches:
                        _add_patch(patches, cell, solid, cover, weights)

        for cell in range(LANES * block + first_lane, LANES * block + end_lane):
            if cuts.walls[cell] != NO_WALL:
                shares = cuts.open_shares[cell]
                cuts.open_shares[cell] = qd.select(shares >= _LEAST_OPEN_SHARE, shares, 0.0)

    end_at_solids = qd.select(solid_count > 0, LANES * finest_blocks(grid), LANES)
    schedule(Cost.LIGHT)
    for cell in range(LANES, end_at_solids):
        if cuts.walls[cell] >= 0:
            _agree_on_faces(grid, cuts, cell)


def cut_cells(
    grid: BlockGrid,
    placement: Placement,
    walls: Boundaries,
    has_meshes: bool,
    twists: Tensor,
    cuts: CutCells,
    growth: Tensor | None = None,
    patches: Patches | None = None,
) -> None:
    """Fill the finest level's `cuts`, and any `patches`.

    The solids' (S, 6) `twists` are about their positions, and have at least one row. The `growth`
    of meshes that deform is as `growth_of` gives it.
    """
    if growth is None:
        growth = placeholder_tensor((1,), twists.device)
    if patches is None:
        patches = Patches.with_room_for(1, 1, cuts.walls.new_empty(1))
    _cut_cells(grid, placement, walls, has_meshes, twists, growth, cuts, patches)
