"""Estimate the particle spacing: the cube root of the volume per particle.

The distance to the nearest neighbour will not do, since in a moving liquid it is a fifth shorter.
The estimate comes from the number density within the liquid, measured with the poly6 kernel in one
of two ways:

- At interior particles. This needs little depth, but only suits particles that keep an even
  distance, as SPH's do: the particle itself counts, and so does the layer that it lies in.
- At probes that are spread evenly through the interior. This holds for random points and for layers
  too, but needs a depth of six spacings, and counts small cavities as liquid.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.maths.tensors import GOLDEN_STEP, R3_STEPS
from volfluid.core.statistics.crowding import is_at, parked_places

Array = NDArray[Any]

# By the number of dimensions: the volume of the unit ball, and the integral of (1 - r²)³ over it.
_BALL_VOLUME = {2: math.pi, 3: 4 * math.pi / 3}
_KERNEL_INTEGRAL = {2: math.pi / 4, 3: 64 * math.pi / 315}
_FLAT = 1e-6  # the least variance over the others, under which offsets lie in a plane

# The estimate at particles.
_SAMPLE_SIZE = 4000
_NEIGHBOURS = 96  # fills a ball of 2.8 spacings
_KERNEL_RADIUS = 2.5  # in spacings: wide enough to average out the packing
_REFINEMENTS = 6  # the kernel's radius depends on the spacing, so this is a fixed-point iteration
_MAX_SPACING_PER_GAP = 2.5  # beyond it the iteration is running away, in a thread or a spray
_LATTICE_TOLERANCE = 0.01  # of distances in a lattice, relative to its spacing
_EVEN_GAP = 0.79  # spacings to the nearest neighbour: SPH keeps over 0.8, and random points 0.55
_STEADY_GAP = 0.15  # or that gap varies this little, as in thin SPH liquid; random points: 0.5

# The estimate at probes. Lengths are in spacings.
_PROBES = 12_000
_PROBE_CELL = 2.5  # probes are spread over the cells of this size that hold particles
_WIDE_PROBE_RADIUS = 3.2
_PROBE_RADIUS = 2.0
_PROBE_MARGIN = 1.3  # how far beyond its kernel a probe looks for liquid
# An empty ball of this radius is outside. Random points leave one at 1 place in 3,000.
_EMPTY_RADIUS = {2: 1.6, 3: 1.4}
_MAX_PROBE_PAIRS = 4_000_000  # of a probe and a particle, which bounds the memory
_CELL_KEY = np.array([1.0, math.pi * 1e-2, math.e * 1e-4])  # gives each cell a number of its own


class Neighbourhoods(NamedTuple):
    """A sample of n particles, each with its k nearest. The first of those is itself."""

    members: Array  # (n, k) indices
    distance: Array  # (n, k)
    offsets: Array  # (n, k, 3)


class _Estimate(NamedTuple):
    """A spacing, and the dimensions of the interior that it was measured in."""

    spacing: float
    dimensions: int  # 3, or 2 for a plane, or 0 if no particle is in an interior


def estimate_spacing(positions: Tensor, sizes: Tensor | None = None) -> float | None:
    """Return the spacing of (N, 3) `positions`, or None if no two of them differ.

    With (N,) relative `sizes`, it is the spacing of those whose size is 1.
    """
    points, point_sizes = _particles_in_use(positions, sizes)
    if len(points) < 2:
        return None

    # Measure each neighbourhood in units of its own particle's size.
    tree = _kd_tree(points)
    members, distance, offsets = neighbourhoods(points, tree)
    own_size = point_sizes[members[:, :1]]
    near = Neighbourhoods(members, distance / own_size, offsets / own_size[..., None])
    relative_sizes = point_sizes[members] / own_size

    gaps = np.where(near.distance > 0, near.distance, np.inf).min(1)  # to the nearest neighbour
    gaps = gaps[np.isfinite(gaps)]
    if len(gaps) == 0:
        return None
    short_gap, gap, long_gap = np.quantile(gaps, [0.25, 0.5, 0.75]).tolist()
    gap_spread = long_gap - short_gap

    plane = plane_of(near)
    dimensions = 3 if plane is None else 2
    if gap_spread < _LATTICE_TOLERANCE * gap and _is_cubic_lattice(near, gap, dimensions):
        return float(gap)

    local = _estimate_at_particles(near, relative_sizes, gap)
    has_interior = local.dimensions == dimensions
    is_even = gap > _EVEN_GAP * local.spacing or gap_spread < _STEADY_GAP * gap
    if len(points) < _NEIGHBOURS or (has_interior and is_even):
        return local.spacing

    if plane is not None:
        tree = _kd_tree((points - points[0]) @ plane.T)
    guess = max(_rough_spacing(near, relative_sizes, dimensions), local.spacing)
    # Layers, which have no interior of their own, need a kernel that spans several of them.
    radii = [_PROBE_RADIUS] if has_interior else [_WIDE_PROBE_RADIUS, _PROBE_RADIUS]
    for radius in radii:
        spacing = _estimate_at_probes(tree, point_sizes, guess, radius)
        if spacing:
            return spacing
    return local.spacing


def neighbourhoods(points: Array, tree: Any = None) -> Neighbourhoods:
    """Find the nearest neighbours of a sample of (N, 3) points, in their k-d `tree` if given."""
    if tree is None:
        tree = _kd_tree(points)
    sample = points[_sample_indices(len(points), _SAMPLE_SIZE)]
    distance, members = tree.query(sample, min(len(points), _NEIGHBOURS), workers=-1)
    return Neighbourhoods(members, distance, points[members] - sample[:, None])


def plane_of(near: Neighbourhoods) -> Array | None:
    """Return two rows that span the plane in which all particles lie, if there is one."""
    offsets = near.offsets.reshape(-1, 3)
    variances, axes = np.linalg.eigh(offsets.T @ offsets)
    return axes.T[1:] if variances[0] <= _FLAT * variances[1] else None


def _particles_in_use(positions: Tensor, sizes: Tensor | None) -> tuple[Array, Array]:
    """Return the positions and the sizes of the particles that have a size and are not parked."""
    points = positions.detach().cpu().double().numpy()
    point_sizes = np.ones(len(points)) if sizes is None else sizes.detach().cpu().double().numpy()
    in_use = (point_sizes > 0) & ~is_at(points, parked_places(points))
    return points[in_use], point_sizes[in_use]


def _sample_indices(count: int, most: int) -> Array:
    """Use an irrational stride, so that the sample cannot fall in step with a lattice's rows."""
    if count <= most:
        return np.arange(count)
    return (np.arange(most) * GOLDEN_STEP % 1.0 * count).astype(int)


def _kd_tree(points: Array) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points, balanced_tree=False, compact_nodes=False)


def _is_cubic_lattice(near: Neighbourhoods, gap: float, dimensions: int) -> bool:
    """Tell whether some particle has a neighbour on each side at `gap`, and then its diagonals."""
    sides = 2 * dimensions
    if near.distance.shape[1] < sides + 2:
        return False
    shells = near.distance[:, [1, sides, sides + 1]] / gap
    fits = np.abs(shells - [1, 1, math.sqrt(2)]) < _LATTICE_TOLERANCE
    return bool(fits.all(1).any())


def _estimate_at_particles(near: Neighbourhoods, sizes: Array, gap: float) -> _Estimate:
    """Refine the `gap` to the nearest neighbour. Without an interior, that is all there is."""
    without_interior = _Estimate(gap, 0)
    estimate = without_interior
    for _ in range(_REFINEMENTS):
        refined = _estimate_in_interior(near, sizes, _KERNEL_RADIUS * estimate.spacing)
        if refined is None or refined.spacing > _MAX_SPACING_PER_GAP * gap:
            return without_interior
        estimate = refined
    return estimate


def _estimate_in_interior(near: Neighbourhoods, sizes: Array, radius: float) -> _Estimate | None:
    """Measure the density at particles that have neighbours evenly all round, if any does."""
    weight = np.clip(1 - (near.distance / radius) ** 2, 0, None) ** 3
    weighted_offsets = weight[..., None] * near.offsets
    variances = np.linalg.eigvalsh(weighted_offsets.transpose(0, 2, 1) @ near.offsets)
    is_planar = bool((variances[:, 0] <= _FLAT * variances[:, 2]).all())
    dimensions = 2 if is_planar else 3
    is_round = variances[:, 3 - dimensions] > 0.5 * variances[:, 2]
    if not is_round.any():
        return None

    # Near a surface, the neighbours' centroid lies to one side. Disorder alone moves it a little
    # too, so the bound follows the data.
    first_moment = np.einsum("nk,nkc->nc", weight, near.offsets)
    centroid_shift = np.linalg.norm(first_moment, axis=1) / weight.sum(1) / radius
    bound = max(0.02, float(np.quantile(centroid_shift[is_round], 0.1)))
    is_interior = is_round & (centroid_shift <= bound)

    weight_sums = (weight[is_interior] * sizes[is_interior] ** dimensions).sum(1)
    volume_per_particle = _KERNEL_INTEGRAL[dimensions] / float(np.median(weight_sums))
    return _Estimate(radius * float(volume_per_particle ** (1 / dimensions)), dimensions)


def _rough_spacing(near: Neighbourhoods, sizes: Array, dimensions: int) -> float:
    """Share each neighbourhood's ball among its particles. The densest balls are the full ones."""
    ball_share = _BALL_VOLUME[dimensions] / (sizes**dimensions).sum(1)
    spacings = near.distance[:, -1] * ball_share ** (1 / dimensions)
    return float(np.quantile(spacings, 0.15))


def _spread_probes(points: Array, cell_size: float) -> Array:
    """Return points that are spread evenly over the cells that hold particles."""
    dimensions = points.shape[1]
    cells = np.floor((points - points[0]) / cell_size)
    _, one_in_each_cell = np.unique(cells @ _CELL_KEY[:dimensions], return_index=True)

    number = np.arange(_PROBES)
    probe_cells = cells[one_in_each_cell[number * len(one_in_each_cell) // _PROBES]]
    within_cell = number[:, None] * np.array(R3_STEPS[:dimensions]) % 1
    return np.asarray(points[0] + (probe_cells + within_cell) * cell_size)


def _interior_probes(
    tree: Any, spacings: Array, probes: Array, probe_spacings: Array, radius: float
) -> Array:
    """Return the indices of the probes that have particles all round them, beyond their kernels.

    That choice does not depend on the particles that the kernel counts, so it favours neither dense
    nor sparse places. `spacings` has a rough spacing for each of the tree's particles.
    """
    empty_radius = _EMPTY_RADIUS[tree.m]
    steps = np.array([s for s in itertools.product((-1, 0, 1), repeat=tree.m) if any(s)], float)
    inside = np.arange(len(probes))
    for direction in steps / np.linalg.norm(steps, axis=1, keepdims=True):
        reach = (radius + _PROBE_MARGIN) * probe_spacings[inside, None]
        gap, nearest = tree.query(
            probes[inside] + reach * direction,
            distance_upper_bound=empty_radius * probe_spacings.max(),
        )
        nearest = np.minimum(nearest, tree.n - 1)  # it is `tree.n` where there is none
        inside = inside[gap < empty_radius * spacings[nearest]]
    return inside


def _estimate_at_probes(tree: Any, sizes: Array, guess: float, radius: float) -> float | None:
    """Return the spacing from the mean density in the interior, or None if there is none.

    The kernel's `radius` is in units of the spacing, of which there is a rough `guess`.
    """
    dimensions = tree.m
    largest_size = float(np.quantile(sizes, 0.999))
    probes = _spread_probes(tree.data, _PROBE_CELL * guess * largest_size)
    _, nearest = tree.query(probes, workers=-1)
    spacings = guess * sizes
    inside = _interior_probes(tree, spacings, probes, spacings[nearest], radius)
    if len(inside) < _PROBES // 100:
        return None

    radii = radius * spacings[nearest]
    pairs = tree.query_ball_point(probes[inside], radii[inside], return_length=True).sum()
    inside = inside[:: 1 + pairs // _MAX_PROBE_PAIRS]
    probes = probes[inside]
    radii = radii[inside]

    in_reach = tree.query_ball_point(probes, radii, workers=-1, return_sorted=False)
    probe = np.repeat(np.arange(len(probes)), list(map(len, in_reach)))
    particle = np.concatenate(in_reach).astype(int)
    squared_distance = ((tree.data[particle] - probes[probe]) ** 2).sum(1) / radii[probe] ** 2
    weight = (1 - squared_distance) ** 3 * sizes[particle] ** dimensions
    kernel_volume = _KERNEL_INTEGRAL[dimensions] * radii**dimensions
    density = np.bincount(probe, weight, len(probes)) / kernel_volume
    return float(density.mean() ** (-1 / dimensions)) if density.any() else None
