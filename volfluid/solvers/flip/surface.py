"""Which cells are liquid, and where the surface lies between them and the others.

A cell's *fill* is the share of the room about its centre that particles take up, weighted by the
trilinear kernel. It is a half at the surface. Distances are in cells.
"""

from dataclasses import dataclass

import torch

from volfluid.core.maths.inline import clamped, greater, lesser
from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    IntVec6,
    Vec,
    Vec6,
    func,
    kernel,
    qd,
    schedule,
    struct,
)
from volfluid.solvers.flip.bins import FULL_CELL
from volfluid.solvers.flip.transfer import MASS, Moments
from volfluid.solvers.grid.blocks import FACES, LANES, BlockGrid, cell_beyond, finest_blocks
from volfluid.solvers.grid.cover import mean_offset_in_front
from volfluid.solvers.grid.cut_cells import NO_WALL, CutCells, open_shares_of

SURFACE_FILL = 0.5
LEAST_MASS = 1e-4  # of a cell that has a velocity

# A cell with less room than this holds few particles, so its neighbours help to tell its fill. With
# no room at all, each of them counts by the second number.
_CRAMPED = 0.5
_NEIGHBOUR_WEIGHT = 0.25
_WETS_NEIGHBOURS = 0.3  # a cell that is so deep has particles within reach of every open neighbour
# At a solid they count by this, if they lie level with it. The weights above leave three times the
# currents along a shallow thin beach.
_LEVEL_NEIGHBOUR_WEIGHT = 2.0
_WETTED = 0.25  # a cell on a slope with less fill than this holds only drops, which have no level
_LEAST_DEPTH = 1e-3  # of a liquid cell's centre, which bounds the matrix's diagonal


@dataclass
class Liquid:
    """Where the liquid is."""

    fill: Floats  # (C,)
    depth: Floats  # (C,) of its centre, by that fill
    trust: Floats  # (C,) what those two say of the surface, from 0 in a wall to 1 in the open
    is_liquid: Ints  # (C,) whether the cell has a pressure of its own
    # (C,) with surface tension, and else (1,). Where the surface lies, its interpolated value is
    # Laplace's pressure, as an impulse of the projection.
    laplace: Floats

    @classmethod
    def with_room_for(cls, cells: int, device: torch.device) -> "Liquid":
        fill, depth, trust = (torch.zeros(cells, device=device) for _ in range(3))
        is_liquid = torch.zeros_like(fill, dtype=torch.int32)
        return cls(fill, depth - 1, trust, is_liquid, laplace=fill.new_zeros(1))


@struct
class Faces:
    """What lies at the six faces of a liquid cell."""

    cells: IntVec6  # beyond each
    open_shares: Vec6
    # 1 over the distance to the next pressure that is known: the surface's, or that of the centre
    # of the cell beyond (Gibou and others, 2002).
    gains: Vec6
    is_wet: Vec6  # 1 if the cell beyond is liquid, and else 0


@func
def depth_at(fill: float) -> float:
    """Return the depth under a flat surface at which there is this fill, from -1 to 1."""
    beyond_half = clamped(fill - SURFACE_FILL, -0.5, 0.5)
    distance = 1.0 - qd.sqrt(1.0 - 2.0 * qd.abs(beyond_half))
    return float(qd.select(beyond_half > 0.0, distance, -distance))


@func
def faces_of(grid: BlockGrid, cuts: CutCells, moments: Moments, liquid: Liquid, cell: int) -> Faces:
    """Return a liquid cell's faces. Two cells agree on the face between them."""
    faces = Faces(0, open_shares_of(cuts, cell), Vec6(1.0), Vec6(1.0))
    for face in qd.static(range(FACES)):
        other = cell_beyond(grid, cell, face)
        if cuts.walls[other] != NO_WALL:
            seen_from_beyond = cuts.open_shares[other][(face + 3) % FACES]
            faces.open_shares[face] = qd.min(faces.open_shares[face], seen_from_beyond)
            # Behind a thin wall lies other liquid, whose velocity must not count on this side.
            if faces.open_shares[face] == 0.0 and cuts.thin_solids[other] != NO_WALL:
                other = 0
        faces.cells[face] = other

        if liquid.is_liquid[other] == 0:
            faces.is_wet[face] = 0.0
            depth = greater(liquid.depth[cell], _LEAST_DEPTH)
            height = greater(-liquid.depth[other], 0.0)
            faces.gains[face] = (depth + height) / depth
            # A sliver beside a solid may hold no particle, however deep it lies. It is not air.
            is_empty = moments.sums[other][MASS] < LEAST_MASS
            if is_empty and faces.open_shares[face] < 1.0 and depth > _WETS_NEIGHBOURS:
                faces.open_shares[face] = 0.0
    return faces


@func
def surface_impulses(liquid: Liquid, faces: Faces, cell: int) -> Vec6:
    """Return Laplace's impulse on the surface beyond each face of a liquid cell, or else 0.

    As the surface nears the cell's centre they all become the cell's, which keeps the flow finite.
    """
    impulses = Vec6(0.0)
    if liquid.laplace.shape[0] > 1:
        own = liquid.laplace[cell]
        beyond = Vec6([liquid.laplace[faces.cells[face]] for face in qd.static(range(FACES))])
        impulses = (1.0 - faces.is_wet) * (own + (beyond - own) / faces.gains)
    return impulses


@func
def _fill_of(grid: BlockGrid, cuts: CutCells, moments: Moments, cell: int) -> float:
    mass = moments.sums[cell][MASS]
    room = cuts.room[cell]
    if room < _CRAMPED:
        weight = _NEIGHBOUR_WEIGHT * (1.0 - room / _CRAMPED)
        shares = open_shares_of(cuts, cell)
        for face in qd.static(range(FACES)):
            other = cell_beyond(grid, cell, face)
            if shares[face] > 0.0:
                mass += weight * moments.sums[other][MASS]
                room += weight * cuts.room[other]
    return float(mass / (FULL_CELL * greater(room, 1e-3)))


@func
def _rise_of_room(cuts: CutCells, up: Vec, cell: int) -> float:
    """Return how far the middle of a cell's room lies above its centre, beside a solid."""
    rise = 0.0
    if cuts.walls[cell] >= 0:
        rise = mean_offset_in_front(cuts.distances[cell]) * cuts.normals[cell].dot(up)
    return rise


@func
def _depth_at_solid(
    grid: BlockGrid, cuts: CutCells, moments: Moments, up: Vec, has_meniscus: int, cell: int
) -> float:
    """Return the depth of a cell that a solid cuts. Its neighbours on the level help to tell it.

    A fill tells the depth at the middle of the room. Taken for the centre's, it would drive calm
    water up a beach. A meniscus is not level, and gets no such help.
    """
    mass = moments.sums[cell][MASS]
    room = cuts.room[cell]
    moment = room * _rise_of_room(cuts, up, cell)
    level_weight = qd.select(has_meniscus, 0.0, _LEVEL_NEIGHBOUR_WEIGHT * (1.0 - room))
    shares = open_shares_of(cuts, cell)
    for face in qd.static(range(FACES)):
        other = cell_beyond(grid, cell, face)
        if shares[face] > 0.0:
            rise = (2 * (face // 3) - 1) * up[face % 3]
            levelness = up.norm_sqr() - rise * rise  # 0 without gravity, where nothing is level
            weight = level_weight * levelness
            mass += weight * moments.sums[other][MASS]
            room += weight * cuts.room[other]
            moment += weight * cuts.room[other] * (rise + _rise_of_room(cuts, up, other))

    room = greater(room, 1e-3)
    fill = mass / (FULL_CELL * room)
    return float(depth_at(fill) + moment / room * lesser(fill / _WETTED, 1.0))


@kernel
def find_liquid(grid: BlockGrid, cuts: CutCells, moments: Moments, up: Vec, liquid: Liquid) -> None:
    """Find each cell's fill, and whether it is liquid. `up` is 1 long, or 0 if weightless."""
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        is_open = open_shares_of(cuts, cell).max() > 0.0
        fill = 0.0
        if is_open and moments.sums[cell][MASS] >= LEAST_MASS:
            fill = _fill_of(grid, cuts, moments, cell)
        liquid.fill[cell] = fill
        depth = depth_at(fill)
        if cuts.walls[cell] >= 0 and fill > 0.0:
            has_tension = liquid.laplace.shape[0] > 1
            depth = _depth_at_solid(grid, cuts, moments, up, has_tension, cell)
        liquid.depth[cell] = depth
        is_clear = is_open and cuts.thin_solids[cell] == NO_WALL
        liquid.trust[cell] = qd.select(is_clear, cuts.room[cell], 0.0)
        liquid.is_liquid[cell] = qd.select(depth > 0.0, 1, 0)
