"""The surface's curvature, from the particles' smoothed fill. Distances are in cells.

The curvature of the fill's contours is the divergence of their normals, which is summed over each
cell's open faces. Through a wall the normal's flux is the cosine of the contact angle. So however
coarse a meniscus is, its curvature adds up to that cosine times the length of its edge. A mean over
the contours near the surface, and over the neighbouring cells, then takes out the particles' noise.

That mean is blind to ripples of two or three cells, which would grow. They are held by a second
estimate, as in threshold dynamics (Merriman, Bence and Osher, 1992): where the surface is convex,
the smoothed fill on it is less than a half.
"""

from dataclasses import dataclass

import torch

from volfluid.core.maths.inline import clamped, greater, lesser
from volfluid.core.maths.lanes import smoothstep
from volfluid.core.runtime import Cost, Floats, Vec, Vec6, Vectors, func, kernel, qd, schedule
from volfluid.solvers.flip.bins import FULL_CELL
from volfluid.solvers.flip.capillary.smoothing import Smoother
from volfluid.solvers.flip.capillary.wetting import Wetting
from volfluid.solvers.flip.surface import SURFACE_FILL, depth_at
from volfluid.solvers.flip.transfer import MASS, Moments
from volfluid.solvers.grid.blocks import FACES, LANES, BlockGrid, cell_beyond, finest_blocks
from volfluid.solvers.grid.cut_cells import NO_WALL, CutCells, open_shares_of

_STEEPEST = 0.45  # the smoothed fill's slope at a flat surface
_OUTERMOST, _INNERMOST = 0.1, 0.9  # the contours that count. Uneven packing hardly reaches them

# The curvature for each unit of fill that the surface lacks. With none a drop frays. At 1.5 one
# that crosses the grid shimmers by a quarter more.
_STIFFNESS = 1.2
# The smoothing has the variance 1/2, and so moves a contour by a quarter of its curvature. This is
# the share of the curvature which that estimate gives, and so the contours must leave to it.
_BY_STIFFNESS = _STIFFNESS * _STEEPEST / 4
_BY_STIFFNESS_AT_WALL = 0.6 * _BY_STIFFNESS  # it gives less of a wall's pull, by resting caps

# Smoothing mirrors the fill in a wall. A cell beside one thus has the fill of a point that lies
# this much further out, and it has this share of its room in the wall.
_MIRROR_SHIFT = 0.35
_BESIDE_WALL = 0.125
_LEAST_ROOM = 1e-2
_FAINT = 1e-3  # a gradient that has no direction, or a weight that gives no mean


@dataclass
class SmoothFill:
    """The fill after smoothing, continued into the walls at their contact angles."""

    values: Floats  # (C,)
    gradients: Vectors  # (C, 3)

    @classmethod
    def with_room_for(cls, cells: int, device: torch.device) -> "SmoothFill":
        return cls(torch.zeros(cells, device=device), torch.zeros((cells, 3), device=device))


@dataclass
class Quotients:
    """A ratio in each cell, whose two parts are smoothed apart."""

    numerators: Floats  # (C,)
    denominators: Floats  # (C,)

    @classmethod
    def with_room_for(cls, cells: int, device: torch.device) -> "Quotients":
        return cls(*(torch.zeros(cells, device=device) for _ in range(2)))


@func
def flat_slope(fill: float) -> float:
    """Return about the slope that the smoothed fill has at this value, near a flat surface."""
    return float(4.0 * _STEEPEST * fill * greater(1.0 - fill, 0.0))


@func
def _shortfall(fill: float) -> float:
    """Return a half less the fill, about as if that kept its steepest slope.

    These are two terms of the logit's series. They are linear near a flat surface, and so are 0 on
    it wherever it lies between two cells. With only the first, a pool forms terraces.
    """
    lack = SURFACE_FILL - lesser(fill, 1.0)
    return float(lack + 4 / 3 * lack * lack * lack)


@func
def contour_weight(fill: float) -> float:
    """Return how much a contour counts as the surface. Its integral over the fill is 1."""
    span = _INNERMOST - _OUTERMOST
    t = clamped((fill - _OUTERMOST) / span, 0.0, 1.0)
    return float(6.0 * t * (1.0 - t) / span)


@func
def _beyond_faces(grid: BlockGrid, values: Floats, cell: int) -> Vec6:
    return Vec6([values[cell_beyond(grid, cell, face)] for face in qd.static(range(FACES))])


@func
def rises_to_neighbours(grid: BlockGrid, values: Floats, cell: int) -> Vec6:
    """Return by how much the value beyond each face exceeds the cell's."""
    return _beyond_faces(grid, values, cell) - values[cell]


@func
def _gradient(cuts: CutCells, rises: Vec6, cell: int) -> Vec:
    """Return a gradient from the `rises` across a cell's faces, as far as those are open."""
    gradient = 0.5 * (rises[3:] - rises[:3])
    if cuts.walls[cell] != NO_WALL:
        shares = cuts.open_shares[cell]
        weighted = shares * rises
        gradient = (weighted[3:] - weighted[:3]) / (shares[3:] + shares[:3] + 1e-6)
    return gradient


@func
def surface_crossing(grid: BlockGrid, cuts: CutCells, fill: SmoothFill, cell: int) -> Vec:
    """Return the fill's gradient times its `contour_weight`, so that it adds up to exactly 1."""
    beyond = smoothstep(_beyond_faces(grid, fill.values, cell), _OUTERMOST, _INNERMOST)
    return _gradient(cuts, beyond - smoothstep(fill.values[cell], _OUTERMOST, _INNERMOST), cell)


@func
def _open_volume(cuts: CutCells, cell: int) -> float:
    """Return the share of a cell that is in the open. A wall lies in it as a surface would."""
    return float(clamped(0.5 + depth_at(cuts.room[cell]), 0.0, 1.0))


@kernel
def _begin_fill(grid: BlockGrid, cuts: CutCells, moments: Moments, shares: Quotients) -> None:
    """Write each cell's mass and its room less 1, which is 0 beyond the grid too."""
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        shares.numerators[cell] = moments.sums[cell][MASS] / FULL_CELL
        shares.denominators[cell] = cuts.room[cell] - 1.0


@kernel
def _finish_fill(
    grid: BlockGrid, cuts: CutCells, wetting: Wetting, shares: Quotients, fill: SmoothFill
) -> None:
    """Write the smoothed fill, continued into walls at their contact angle, and its gradient."""
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        value = shares.numerators[cell] / greater(shares.denominators[cell] + 1.0, _LEAST_ROOM)
        if cuts.walls[cell] != NO_WALL:
            shift = _MIRROR_SHIFT * lesser((1.0 - cuts.room[cell]) / _BESIDE_WALL, 1.0)
            value += shift * wetting.cosines[cell] * flat_slope(value)
        fill.values[cell] = value

    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        fill.gradients[cell] = _gradient(cuts, rises_to_neighbours(grid, fill.values, cell), cell)


def find_smooth_fill(
    grid: BlockGrid,
    cuts: CutCells,
    moments: Moments,
    wetting: Wetting,
    smoother: Smoother,
    scratch: Quotients,
    fill: SmoothFill,
) -> None:
    """Find the `fill`. The mass and the room are smoothed apart, so a sliver counts for little."""
    _begin_fill(grid, cuts, moments, scratch)
    smoother.smooth(scratch.numerators)
    smoother.smooth(scratch.denominators)
    _finish_fill(grid, cuts, wetting, scratch, fill)


@func
def _normals_outflow(
    grid: BlockGrid, cuts: CutCells, wetting: Wetting, fill: SmoothFill, cell: int
) -> float:
    """Return the contours' curvature, times the cell's open volume."""
    open_shares = open_shares_of(cuts, cell)
    outflow = 0.0
    for face in qd.static(range(FACES)):
        other = cell_beyond(grid, cell, face)
        fall = fill.values[cell] - fill.values[other]
        gradient = 0.5 * (fill.gradients[cell] + fill.gradients[other])
        gradient[face % 3] = fall
        outflow += open_shares[face] * fall / (gradient.norm() + _FAINT)

    outflow *= 1.0 - _BY_STIFFNESS
    if cuts.walls[cell] != NO_WALL:
        outflow -= (1.0 - _BY_STIFFNESS_AT_WALL) * wetting.cosines[cell] * wetting.areas[cell]
    return outflow


@kernel
def _weigh_curvature(
    grid: BlockGrid,
    cuts: CutCells,
    wetting: Wetting,
    fill: SmoothFill,
    offers: Floats,
    curvature: Quotients,
) -> None:
    """Write each cell's curvature times its weight, and that weight.

    A sliver may have a great outflow in hardly any volume, which would drive liquid out along the
    wall. So a cut cell *offers* the share that is in the wall to its neighbours with more room.
    """
    schedule(Cost.LIGHT)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        outflow = 0.0
        offer = 0.0
        if contour_weight(fill.values[cell]) > 0.0 or _open_volume(cuts, cell) < 1.0:
            outflow = _normals_outflow(grid, cuts, wetting, fill, cell)
            if cuts.walls[cell] != NO_WALL:
                more_room = greater(rises_to_neighbours(grid, cuts.room, cell), 0.0)
                takers = more_room.dot(cuts.open_shares[cell])
                offer = outflow * (1.0 - _open_volume(cuts, cell)) / (takers + _FAINT)
                outflow -= offer * takers
        curvature.numerators[cell] = outflow
        offers[cell] = offer

    schedule(Cost.LIGHT)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        weight = contour_weight(fill.values[cell])
        outflow = curvature.numerators[cell]
        if weight > 0.0:
            less_room = greater(-rises_to_neighbours(grid, cuts.room, cell), 0.0)
            offered = rises_to_neighbours(grid, offers, cell) + offers[cell]
            outflow += offered.dot(less_room * open_shares_of(cuts, cell))
        curvature.numerators[cell] = weight * outflow
        curvature.denominators[cell] = weight * _open_volume(cuts, cell)


@kernel
def _finish_laplace(
    grid: BlockGrid, fill: SmoothFill, curvature: Quotients, scale: float, laplace: Floats
) -> None:
    """Write the sum of the curvature's two estimates, times a `scale`."""
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        of_contours = curvature.numerators[cell] / (curvature.denominators[cell] + _FAINT)
        of_stiffness = _STIFFNESS * _shortfall(fill.values[cell])
        laplace[cell] = scale * (of_contours + of_stiffness)


def find_laplace(
    grid: BlockGrid,
    cuts: CutCells,
    wetting: Wetting,
    fill: SmoothFill,
    smoother: Smoother,
    scratch: Quotients,
    scale: float,
    laplace: torch.Tensor,
) -> None:
    """Fill (C,) `laplace` with values which, on the surface, are its curvature times a `scale`."""
    _weigh_curvature(grid, cuts, wetting, fill, laplace, scratch)
    smoother.smooth(scratch.numerators)
    smoother.smooth(scratch.denominators)
    _finish_laplace(grid, fill, scratch, scale, laplace)
