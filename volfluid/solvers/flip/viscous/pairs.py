"""Find the particles that walls drag, and how firmly. Lengths are in particle spacings.

A wall drags the particles in a thin layer along it, by their true distances. So it acts at its own
place within a cell. A *pair* is a particle and one wall, or a particle whose velocity is dictated.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.tensors import exclusive_cumsum
from volfluid.core.pytorch.transfer import placeholder_tensor
from volfluid.core.runtime import (
    EITHER,
    Cost,
    Floats,
    Ints,
    Static,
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
    ROW,
    STICKS,
    Boundaries,
    boundaries_of,
    growth_at,
    growth_of,
    solid_distance,
)
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.flip.stencils import Stencils
from volfluid.solvers.grid.blocks import FACES, LANES
from volfluid.solvers.grid.cover import face_axis
from volfluid.solvers.grid.cut_cells import NO_WALL, TANK, CutCells

# A wall's drag falls linearly to 0 at this distance. Its integral over the distance is then about
# its value at a half, so particles on a lattice and particles at random feel about the same.
REACH = 1.25
# That integral, in units of the viscosity. A drag γ at the distance d, in an element that reaches
# from the wall to L, ends a linear profile on the wall if 1 / γ = 2 d - d² / L. For d = 1/2, and L
# from 1 to 2, this is right within 0.15 spacings.
_NO_SLIP_DRAG = 1.35
# Any wall also resists motion along its normal. The same rule gives this, for the three times
# greater viscosity with which liquid resists being stretched.
_NORMAL_DRAG = 3 * _NO_SLIP_DRAG
# With no elements to yield, a particle at d = 1/2 has the drag 1 / d, which is this times greater.
BARE_DRAG_FACTOR = 2 / _NO_SLIP_DRAG
_DRIVEN_DRAG = 8.0  # about that of all a particle's neighbours. More would take more iterations
# A wall lies behind the nearest one, and does not drag, if their normals' cosine is above this.
_BEHIND = 0.9


@dataclass
class Pairs:
    """M pairs in the order of their particles. The drags are in units of the viscosity."""

    rows: Ints  # (M,) the particle
    walls: Ints  # (M,) the solid, or `TANK`, or `NO_WALL` for a velocity that is dictated
    normals: Vectors  # (M, 3)
    growth: Floats  # (M,) how fast a solid that deforms moves along that normal
    drag: Floats  # (M,) in every direction
    normal_drag: Floats  # (M,) along the normal, besides that


@struct
class _Wall:
    """One wall, as a point sees it."""

    index: int  # as in `Pairs.walls`
    distance: float
    normal: Vec
    sticks: float


@func
def _wall_at(walls: Boundaries, has_meshes: Static, number: int, x: Vec) -> _Wall:
    """Return one of the tank's six faces, or for a greater `number` a solid."""
    along = face_axis(number)
    normal = qd.select(number < 3, along, -along)
    corner = qd.select(number < 3, walls.low, walls.high)
    wall = _Wall(TANK, (x - corner).dot(normal), normal, walls.tank_sticks)
    if number >= FACES:
        wall.index = number - FACES
        wall.distance, wall.normal = solid_distance(walls, has_meshes, wall.index, x)
        wall.sticks = walls.rows[wall.index * ROW + STICKS]
    return wall


@func
def _touched_walls(
    walls: Boundaries, has_meshes: Static, x: Vec, pairs: Pairs, first: int, writes: int
) -> int:
    """Count the walls that drag a point. If it `writes`, they become the pairs from `first` on."""
    wall_count = FACES + walls.rows.shape[0] // ROW
    nearest = -1
    least_distance = REACH
    nearest_normal = vec(0.0)
    for number in range(wall_count):
        wall = _wall_at(walls, has_meshes, number, x)
        if wall.distance - 1e-3 * wall.sticks < least_distance:  # of two in one place, no slip wins
            nearest = number
            least_distance = wall.distance - 1e-3 * wall.sticks
            nearest_normal = wall.normal

    pair = first
    for number in range(qd.select(nearest < 0, 0, wall_count)):
        wall = _wall_at(walls, has_meshes, number, x)
        is_seen = number == nearest or wall.normal.dot(nearest_normal) < _BEHIND
        if is_seen and number != nearest and wall.distance < REACH:
            # In the edge of a cup on a table, the cup's side is nearest, and its bottom hides too.
            foot = x - wall.distance * wall.normal
            is_seen = _wall_at(walls, has_meshes, nearest, foot).distance >= 0.0
        if is_seen and wall.distance < REACH:
            if writes:
                weight = (REACH - qd.max(wall.distance, 0.0)) * (2 / REACH**2)
                pairs.walls[pair] = wall.index
                pairs.normals[pair] = wall.normal
                pairs.drag[pair] = weight * wall.sticks * _NO_SLIP_DRAG
                pairs.normal_drag[pair] = weight * _NORMAL_DRAG
            pair += 1
    return pair - first


@dataclass
class _Search:
    """What the search for pairs reads of each of N particles, and where it puts theirs."""

    positions: Vectors
    driven_share: Floats  # (N,), or one 0 for all
    firsts: Ints  # (N,) how many pairs each has. In the second pass, (N + 1,) where they start


@kernel(has_meshes=EITHER)
def _visit_pairs(
    stencils: Stencils,
    cuts: CutCells,
    walls: Boundaries,
    has_meshes: Static,
    search: _Search,
    pairs: Pairs,
    writes: int,
) -> None:
    """Count each particle's pairs, or write them."""
    schedule(Cost.MEDIUM)
    for cell in range(stencils.corners.shape[0]):
        is_near_wall = False
        if stencils.starts[cell + 1] > stencils.starts[cell]:
            for lane in qd.static(range(LANES)):
                is_near_wall |= cuts.walls[stencils.corners[cell][lane]] != NO_WALL

        for i in range(stencils.starts[cell], stencils.starts[cell + 1]):
            first = 0
            if writes:
                first = search.firsts[i]
                if search.firsts[i + 1] == first:
                    continue
            end = first
            if is_near_wall:
                end += _touched_walls(walls, has_meshes, search.positions[i], pairs, end, writes)

            share = search.driven_share[qd.min(i, search.driven_share.shape[0] - 1)]
            if share > 0.0:
                if writes:
                    pairs.walls[end] = NO_WALL
                    pairs.drag[end] = share * _DRIVEN_DRAG
                end += 1

            if writes:
                for pair in range(first, end):
                    pairs.rows[pair] = i
            else:
                search.firsts[i] = end


@kernel
def _find_growth(walls: Boundaries, growth: Floats, positions: Vectors, pairs: Pairs) -> None:
    """Write how fast each pair's solid grows outward at its particle."""
    schedule(Cost.LIGHT)
    for pair in range(pairs.rows.shape[0]):
        if pairs.walls[pair] >= 0:
            x = positions[pairs.rows[pair]]
            pairs.growth[pair] = growth_at(walls, growth, pairs.walls[pair], x)


def _zero_pairs(count: int, device: torch.device) -> Pairs:
    rows = torch.zeros(count, dtype=torch.int32, device=device)
    normals = torch.zeros((count, 3), device=device)
    growth, drag, normal_drag = (torch.zeros(count, device=device) for _ in range(3))
    return Pairs(rows, torch.full_like(rows, TANK), normals, growth, drag, normal_drag)


def find_pairs(
    stencils: Stencils,
    cuts: CutCells,
    obstacles: Obstacles,
    positions: Tensor,
    driven_share: Tensor | None,
) -> Pairs:
    """Return the particles' pairs. There is at least one, if only with no drag."""
    device = positions.device
    if driven_share is None:
        driven_share = placeholder_tensor((1,), device)
    walls = boundaries_of(obstacles, device)
    surroundings = stencils, cuts, walls, obstacles.has_meshes

    counts = torch.empty_like(stencils.bins)
    _visit_pairs(*surroundings, _Search(positions, driven_share, counts), _zero_pairs(1, device), 0)
    firsts = exclusive_cumsum(counts)
    pairs = _zero_pairs(max(int(firsts[-1]), 1), device)
    _visit_pairs(*surroundings, _Search(positions, driven_share, firsts), pairs, 1)

    growth = growth_of(obstacles, device)
    if growth is not None:
        _find_growth(walls, growth, positions, pairs)
    return pairs
