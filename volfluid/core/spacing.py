"""Estimate the particle spacing: the cube root of the volume per particle.

The distance to the nearest neighbour will not do, since in a moving liquid it is a fifth shorter.
The estimate comes from the number density within the liquid, in two ways:

- Around interior particles. This needs little depth, but only suits particles that keep an even
  distance, as SPH's do: the particle itself counts, and so does the layer that it lies in.
- At points that are spread evenly through the interior. This holds for random points and for layers
  too, but needs a depth of six spacings, and counts small cavities as liquid.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.crowding import is_at, parked_places
from volfluid.core.maths.tensors import GOLDEN_STEP

_SAMPLES = 4000
_NEIGHBOURS = 96  # fills a ball of 2.8 spacings
_RADIUS = 2.5  # of the density kernel, in spacings: wide enough to average out the packing
_BALL = {2: math.pi, 3: 4 * math.pi / 3}  # by dimensions
_KERNEL = {2: math.pi / 4, 3: 64 * math.pi / 315}  # the integral of (1 - r²)³ over that
_EVEN = 0.79  # spacings to the nearest neighbour: SPH keeps over 0.8, and random points 0.55
_STEADY = 0.15  # or that distance varies this little, as in thin SPH liquid; random points: 0.5
_PROBES, _PROBE_RADII, _MARGIN = 12_000, (3.2, 2.0), 1.3
# An empty ball of this radius is outside. Random points leave one at 1 place in 3,000.
_GAP = {2: 1.6, 3: 1.4}
_MOST_PAIRS = 4_000_000  # of a probe and a particle
_STEPS = np.array([0.8191725133961645, 0.6710436067037893, 0.5497004779019703])  # Roberts's R3
_MIXING = np.array([1.0, math.pi * 1e-2, math.e * 1e-4])


Array = NDArray[Any]


class Neighbourhoods(NamedTuple):
    """A sample of particles, with the nearest others of each. The first is itself."""

    members: Array  # (n, k)
    distance: Array  # (n, k)
    offsets: Array  # (n, k, 3)


def _picks(count: int, most: int) -> Array:
    """Use an irrational stride, so that the sample cannot fall in step with a lattice's rows."""
    picks = np.arange(min(count, most))
    return (picks * GOLDEN_STEP % 1.0 * count).astype(int) if count > most else picks


def _tree(points: Array) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points, balanced_tree=False, compact_nodes=False)


def neighbourhoods(points: Array, tree: Any = None) -> Neighbourhoods:
    own = points[_picks(len(points), _SAMPLES)]
    distance, index = (tree or _tree(points)).query(own, min(len(points), _NEIGHBOURS), workers=-1)
    return Neighbourhoods(index, distance, points[index] - own[:, None])


def plane_of(near: Neighbourhoods) -> Array | None:
    """Return two rows that span the plane in which all particles lie, if there is one."""
    offsets = near.offsets.reshape(-1, 3)
    spread, axes = np.linalg.eigh(offsets.T @ offsets)
    return axes.T[1:] if spread[0] <= 1e-6 * spread[1] else None


def estimate_spacing(positions: Tensor, sizes: Tensor | None = None) -> float | None:
    """Return the spacing of (N, 3) `positions`, or None if no two of them differ.

    With (N,) relative `sizes`, it is the spacing of those whose size is 1.
    """
    points = positions.detach().cpu().double().numpy()
    scale = np.ones(len(points)) if sizes is None else sizes.detach().cpu().double().numpy()
    counts = (scale > 0) & ~is_at(points, parked_places(points))
    points, scale = points[counts], scale[counts]
    if len(points) < 2:
        return None
    near = neighbourhoods(points, tree := _tree(points))
    own = scale[near.members[:, :1]]
    near = Neighbourhoods(near.members, near.distance / own, near.offsets / own[..., None])
    gaps = np.where(near.distance > 0, near.distance, np.inf).min(1)
    if not np.isfinite(gaps).any():
        return None
    short, gap, long = np.quantile(gaps[np.isfinite(gaps)], [0.25, 0.5, 0.75]).tolist()
    plane = plane_of(near)
    if long - short < 0.01 * gap and _is_cubic(near, gap, 6 if plane is None else 4):
        return float(gap)
    local, dimensions = _around_particles(near, scale[near.members] / own, gap) or (gap, 0)
    has_interior = dimensions == (3 if plane is None else 2)
    is_even = gap > _EVEN * local or long - short < _STEADY * gap
    if len(points) < _NEIGHBOURS or (has_interior and is_even):
        return local
    if plane is not None:
        tree = _tree((points - points[0]) @ plane.T)
    counted = (scale[near.members] / own) ** tree.m
    rough = near.distance[:, -1] * (_BALL[tree.m] / counted.sum(1)) ** (1 / tree.m)
    guess = max(float(np.quantile(rough, 0.15)), local)
    # Layers, which have no interior of their own, need a kernel that spans several of them.
    found = (_through_space(tree, scale, guess, radius) for radius in _PROBE_RADII[has_interior:])
    return next(filter(None, found), local)


def _is_cubic(near: Neighbourhoods, gap: float, sides: int) -> bool:
    """Tell whether some particle has a neighbour on each side at `gap`, and then its diagonals."""
    if near.distance.shape[1] < sides + 2:
        return False
    shells = near.distance[:, [1, sides, sides + 1]] / gap
    return bool((np.abs(shells - [1, 1, math.sqrt(2)]) < 0.01).all(1).any())


def _around_particles(near: Neighbourhoods, sizes: Array, gap: float) -> tuple[float, int] | None:
    """Start from the `gap` to the nearest neighbour. A thread or a spray has no interior."""
    found = gap, 0
    for _ in range(6):
        refined = _from_interior(near, sizes, _RADIUS * found[0])
        if refined is None or refined[0] > 2.5 * gap:
            return None
        found = refined
    return found


def _probes(points: Array, cell: float) -> Array:
    """Return points spread evenly over the cells that hold particles."""
    dimensions = points.shape[1]
    cells = np.floor((points - points[0]) / cell)
    _, first = np.unique(cells @ _MIXING[:dimensions], return_index=True)
    turn = np.arange(_PROBES)
    within = turn[:, None] * _STEPS[:dimensions] % 1
    chosen = cells[first[turn * len(first) // _PROBES]]
    return np.asarray(points[0] + (chosen + within) * cell)


def _through_space(tree: Any, sizes: Array, rough: float, reach: float) -> float | None:
    """Return the spacing from the mean density in the interior, or None if there is none.

    A probe is inside if there are particles all round it, beyond its kernel. That choice does not
    depend on those that the kernel counts, so it favours neither dense nor sparse places.
    """
    dimensions = tree.m
    probes = _probes(tree.data, 2.5 * rough * float(np.quantile(sizes, 0.999)))
    unit = rough * sizes[tree.query(probes, workers=-1)[1]]
    ways = np.array([w for w in itertools.product((-1, 0, 1), repeat=dimensions) if any(w)], float)
    inside = np.arange(len(probes))
    for way in ways / np.linalg.norm(ways, axis=1, keepdims=True):
        beyond = probes[inside] + (reach + _MARGIN) * unit[inside, None] * way
        bound = _GAP[dimensions] * unit.max()
        gap, nearest = tree.query(beyond, distance_upper_bound=bound)
        inside = inside[gap < _GAP[dimensions] * rough * sizes[np.minimum(nearest, tree.n - 1)]]
    if len(inside) < _PROBES // 100:
        return None
    counts = tree.query_ball_point(probes[inside], reach * unit[inside], return_length=True)
    inside = inside[:: 1 + counts.sum() // _MOST_PAIRS]
    radius = reach * unit[inside]
    found = tree.query_ball_point(probes[inside], radius, workers=-1, return_sorted=False)
    probe = np.repeat(np.arange(len(found)), list(map(len, found)))
    index = np.concatenate(found).astype(int)
    squares = ((tree.data[index] - probes[inside][probe]) ** 2).sum(1) / radius[probe] ** 2
    weight = (1 - squares) ** 3 * sizes[index] ** dimensions
    density = np.bincount(probe, weight, len(found)) / (_KERNEL[dimensions] * radius**dimensions)
    return float(density.mean() ** (-1 / dimensions)) if density.any() else None


def _from_interior(near: Neighbourhoods, sizes: Array, radius: float) -> tuple[float, int] | None:
    """Return the spacing where neighbours lie evenly all round, and 3, or 2 if only in a plane."""
    offsets, weight = near.offsets, np.clip(1 - (near.distance / radius) ** 2, 0, None) ** 3
    total = weight.sum(1)
    lopsided = np.linalg.norm(np.einsum("nk,nkc->nc", weight, offsets), axis=1) / total / radius
    spread = np.linalg.eigvalsh((weight[..., None] * offsets).transpose(0, 2, 1) @ offsets)
    planar = bool((spread[:, 0] <= 1e-6 * spread[:, 2]).all())
    all_round = spread[:, 1 if planar else 0] > 0.5 * spread[:, 2]
    if not all_round.any():
        return None
    # Disorder alone makes a neighbourhood a little lopsided, so the bound follows the data.
    bound = max(0.02, float(np.quantile(lopsided[all_round], 0.1)))
    dimensions, chosen = 2 if planar else 3, all_round & (lopsided <= bound)
    weight_sum = float(np.median((weight[chosen] * sizes[chosen] ** dimensions).sum(1)))
    return radius * float((_KERNEL[dimensions] / weight_sum) ** (1 / dimensions)), dimensions
