"""Keep the particles evenly spread within the cells, where the grid cannot see them.

A flow stretches any arrangement into strings and sheets with gaps between them, which would show
as ripples. So particles nearer than a spacing drift apart (Ando, Thürey and Tsuruno, 2012). At the
surface they drift only along it, so that a sheet thins and does not fray.

The pressure holds up a particle that stands out of the surface as much as any other, so calm water
would stay as rough as it was left. Such a particle therefore settles into the top layer.

Neither gives a particle any speed, and both leave a lattice as it is. Lengths are in spacings.
"""

from typing import Any, NamedTuple

from torch import Tensor

from volfluid.core.maths.inline import clamped, greater, lesser
from volfluid.core.maths.lanes import read_vec, write_vec
from volfluid.core.pytorch.recycling import recycled_empty
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    Ints,
    Vec,
    Vectors,
    func,
    kernel,
    on_gpu,
    per_task,
    qd,
    schedule,
    simd,
    vec,
)
from volfluid.solvers.flip.bins import CELL_WIDTH, FULL_CELL, bin_corners, bins_around
from volfluid.solvers.flip.surface import Liquid
from volfluid.solvers.flip.transfer import MASS, BinnedParticles, Moments, bin_origin, place_in_bin
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks
from volfluid.solvers.grid.cut_cells import Placement

# A neighbour at the offset d pushes a particle by k d (1 / (d² + c) - 1 / (1 + c)) in a step, with
# these k and c. Two particles then undo half of a slight overlap, and each moves a fifth of a
# spacing at most.
_STIFFNESS = 0.15
_CORE = 0.1
_LONGEST_PUSH = 0.4  # of all its neighbours together
_MOST_IN_BIN = 16  # that push others. It is twice a full bin's count, and one SIMD vector
# No push leads out of the liquid where it fills less than the first share of a particle's
# surroundings, and all does from the second.
_AT_SURFACE, _WITHIN = 0.75, 0.95

_TOP_LAYER = 0.5  # its depth, as in a lattice
_SETTLING_RANGE = 2.5  # a particle that is higher above that is spray
_LEAST_TRUST = 0.25  # in the surface around a particle, below which it settles less
_BULK_DEPTH = 0.25  # in cells. Where no corner is so deep the liquid is thin, and settles less


class SpreadingRates(NamedTuple):
    """How fast the particles even out, in 1/s."""

    pushing: float
    settling: float


@func
def _dot(a: Vec, b: Vec) -> float:
    return float(a.x * b.x + a.y * b.y + a.z * b.z)


@func
def _greatest(corners: Any) -> float:
    half = qd.max(corners[:4], corners[4:])
    return float(greater(greater(half.x, half.y), greater(half.z, half.w)))


@func
def _load(columns: Floats, at: int) -> Any:
    first = at & LOW_BITS
    return qd.Vector([columns[first + k] for k in qd.static(range(per_task(_MOST_IN_BIN)))])


@func
def _total(lanes: Any) -> float:
    total = lanes[0]
    if qd.static(lanes.n > 1):
        half = lanes[:8] + lanes[8:]
        quarter = half[:4] + half[4:]
        eighth = quarter + quarter.zwxy
        total = eighth.x + eighth.y
    return float(total)


@func
def _push_on(grid: BlockGrid, starts: Ints, columns: Floats, stride: int, i: int, cell: int) -> Vec:
    """Sum the pushes on a particle in a `cell`, whose bins hold all its neighbours.

    The CPU takes a bin's particles at once, and a GPU one by one.
    """
    x = [columns[axis * stride + i] for axis in qd.static(range(3))]
    ranks = qd.Vector([float(k) for k in qd.static(range(per_task(_MOST_IN_BIN)))])
    pushes = [0.0 * ranks for _ in qd.static(range(3))]
    bins = bins_around(grid, cell)
    for lane in qd.static(range(LANES)):
        first = starts[bins[lane]]
        count = starts[bins[lane] + 1] - first
        for rank in range(qd.min(count, _MOST_IN_BIN) if qd.static(on_gpu()) else 1):
            at = first + rank
            away = [x[axis] - _load(columns, axis * stride + at) for axis in qd.static(range(3))]
            softened = _CORE + away[0] * away[0] + away[1] * away[1] + away[2] * away[2]
            is_near = (softened < 1.0 + _CORE) & (ranks < float(count))
            strength = qd.select(is_near, 1.0 / softened - 1.0 / (1.0 + _CORE), 0.0 * ranks)
            for axis in qd.static(range(3)):
                pushes[axis] += strength * away[axis]

    push = _STIFFNESS * vec(_total(pushes[0]), _total(pushes[1]), _total(pushes[2]))
    if _dot(push, push) > _LONGEST_PUSH**2:
        push = push * (_LONGEST_PUSH / qd.sqrt(_dot(push, push)))
    return push


@func
def _trilinear(corners: Any, place: Vec) -> tuple[float, Vec]:
    """Return the value and the gradient at a `place` in a bin, from the values at its corners."""
    along_z = corners[4:] - corners[:4]
    square = corners[:4] + place.z * along_z
    along_y = square.zw - square.xy
    line = square.xy + place.y * along_y
    z_line = along_z.xy + place.y * (along_z.zw - along_z.xy)
    gradient = vec(
        line.y - line.x,
        along_y.x + place.x * (along_y.y - along_y.x),
        z_line.x + place.x * (z_line.y - z_line.x),
    )
    return line.x + place.x * gradient.x, gradient


@func
def _along_surface(push: Vec, masses: Any, place: Vec) -> Vec:
    """Take from a push what leads out of the liquid, into the air or into a wall."""
    mass, inward = _trilinear(masses, place)
    exposure = clamped((_WITHIN - mass * (1 / FULL_CELL)) * (1 / (_WITHIN - _AT_SURFACE)), 0.0, 1.0)
    outward_part = lesser(_dot(push, inward), 0.0) / (_dot(inward, inward) + 1e-4)
    return push - exposure * outward_part * inward


@func
def _way_to_top_layer(depths: Any, trusts: Any, place: Vec) -> Vec:
    """Return the way down from a `place` that stands out of the surface, up to a spacing long."""
    trust, trust_gradient = _trilinear(trusts, place)
    weighted, weighted_gradient = _trilinear(trusts * depths, place)
    scale = 1.0 / greater(trust, 1e-6)
    depth = scale * weighted
    # Beside a wall, where there is hardly any trust, that quotient's gradient has no bound.
    inward = (weighted_gradient - depth * trust_gradient) * (1.0 / greater(trust, _LEAST_TRUST))

    height = _TOP_LAYER - CELL_WIDTH * depth
    is_bulk = clamped(_greatest(depths) * (1 / _BULK_DEPTH), 0.0, 1.0)
    return is_bulk * clamped(lesser(height, _SETTLING_RANGE - height), 0.0, 1.0) * inward


@kernel
@simd
def _spread(
    grid: BlockGrid,
    placement: Placement,
    particles: BinnedParticles,
    moments: Moments,
    liquid: Liquid,
    columns: Floats,
    pushing_rate: float,
    settling_rate: float,
    drift: Vectors,
) -> None:
    """Add to the `drift`. The `columns` take all x, then all y and then all z."""
    stride = particles.positions.shape[0] + _MOST_IN_BIN
    schedule(Cost.TINY)
    for i in range(stride):
        for axis in qd.static(range(3)):  # the last bin's vector reads beyond the last particle
            last = particles.positions.shape[0] - 1
            columns[axis * stride + i] = particles.positions[qd.min(i, last)][axis]

    schedule(Cost.MEDIUM)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        i = particles.starts[cell] & LOW_BITS
        if particles.starts[cell + 1] > i:
            origin = bin_origin(grid, cell)
            corners = bin_corners(grid, cell)
            masses = qd.Vector([moments.sums[corners[k]][MASS] for k in qd.static(range(LANES))])
            depths = qd.Vector([liquid.depth[corners[k]] for k in qd.static(range(LANES))])
            trusts = qd.Vector([liquid.trust[corners[k]] for k in qd.static(range(LANES))])
            is_exposed = _greatest(FULL_CELL * _AT_SURFACE - masses) > 0.0

            while i < particles.starts[cell + 1]:
                place = place_in_bin(placement, particles, origin, i)
                nearest = int(place.x > 0.5) + 2 * int(place.y > 0.5) + 4 * int(place.z > 0.5)
                push = _push_on(grid, particles.starts, columns, stride, i, corners[nearest])
                velocity = pushing_rate * push
                if is_exposed:
                    velocity = _along_surface(velocity, masses, place)
                    velocity += settling_rate * _way_to_top_layer(depths, trusts, place)
                write_vec(drift, i, read_vec(drift, i) + velocity)
                i += 1


def spread(
    grid: BlockGrid,
    placement: Placement,
    particles: BinnedParticles,
    moments: Moments,
    liquid: Liquid,
    rates: SpreadingRates,
    drift: Tensor,
) -> None:
    """Add to the particles' (N, 3) `drift` what evens them out."""
    columns = recycled_empty(drift, (3 * (len(drift) + _MOST_IN_BIN),))
    _spread(grid, placement, particles, moments, liquid, columns, *rates, drift)
