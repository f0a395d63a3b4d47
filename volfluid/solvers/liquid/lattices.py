"""Fill a shape with a lattice of points that has its volume. Lengths are in particle spacings.

All points are (N, 3) float64 tensors on the host.
"""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.limits import MOST_SIMULATED, require_memory
from volfluid.core.maths.tensors import R2_STEPS, hash_uniform, lattice
from volfluid.scene.settings import AnyShape
from volfluid.solids.meshes.distance import filled
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.shapes import Geometry, ShapeKind, geometry_of
from volfluid.solids.transforms import Array

WALL_GAP = 0.44  # the least distance from a wall: just under half of the most compressed step
_MAX_STRETCH = 0.1  # the share by which a lattice's step may differ from 1, to fit a box exactly
_VOLUME_TOLERANCE = 0.008  # the share by which a whole lattice's volume may miss its shape's
_SAMPLES_PER_CELL = 32  # to tell how much of a cell a shape covers
_BYTES_PER_POINT = 250  # of the host's memory, while a shape is filled


class _BoxLattice(NamedTuple):
    """A lattice with cells of volume 1, along the axes."""

    counts: Array  # (3,) whole numbers, as floats
    step: Array  # (3,)


def _lattice_points(name: str, first: Array, step: Array, counts: Array) -> Tensor:
    """Return a lattice from the point `first` on, unless it is too large for the shape `name`."""
    count = np.prod(counts)
    if count > 2 * MOST_SIMULATED:
        raise InputError(
            f"{name} spans {count:.3g} particles, and the limit is {MOST_SIMULATED:,}; "
            "raise fluid.spacing"
        )
    require_memory(_BYTES_PER_POINT * count, f"seeding {name}", "raise fluid.spacing")
    indices = lattice([max(int(along_axis), 0) for along_axis in counts])
    return indices * torch.from_numpy(step) + torch.from_numpy(first)


def _matches(count: float, volume: float) -> bool:
    return not abs(count - volume) > _VOLUME_TOLERANCE * volume


def _stretched_lattice(size: Array, level_counts: Array) -> _BoxLattice:
    """Return the lattice that spans a box's `size` with these (2,) counts along x and z."""
    counts = np.insert(level_counts, 1, 1.0)
    step = np.clip(size / counts.clip(min=1), 1 - _MAX_STRETCH, 1 + _MAX_STRETCH)
    step[1] = np.clip(1 / (step[0] * step[2]), 1 - _MAX_STRETCH, None)
    counts[1] = np.round(size[1] / step[1])
    return _BoxLattice(counts, step)


def _best_lattice(size: Array) -> _BoxLattice:
    """Return the most even lattice that has a box's volume, or else the nearest to its size."""
    nearest_counts = np.round(size[::2])
    nearest = _stretched_lattice(size, nearest_counts)
    if _matches(nearest.counts.prod(), float(size.prod())):
        return nearest

    fitting = []
    for change in itertools.product((-1, 0, 1), repeat=2):
        other = _stretched_lattice(size, nearest_counts + change)
        spans_box = np.allclose(other.counts * other.step, size, rtol=_VOLUME_TOLERANCE, atol=0)
        is_even = np.allclose(other.step, 1, rtol=0, atol=_MAX_STRETCH / 2)
        if spans_box and is_even:
            fitting.append(other)
    return min(fitting, key=lambda other: np.ptp(other.step), default=nearest)


def _thin_top_layer(points: Tensor, counts: Array, wanted: int) -> Tensor:
    """Drop points of a lattice's top layer, evenly all over it, until `wanted` are left."""
    top = (points[:, 1] > points[:, 1].max() - 0.5).nonzero()[:, 0]
    along_x = top // int(counts[1] * counts[2])
    along_z = top % int(counts[2])
    low_discrepancy = (along_x * R2_STEPS[0] + along_z * R2_STEPS[1]) % 1
    dropped = top[low_discrepancy.argsort(stable=True)[: len(points) - wanted]]
    is_kept = torch.ones(len(points), dtype=torch.bool).index_fill(0, dropped, False)
    return points[is_kept]


def _fill_upright_box(name: str, low: Array, high: Array, ceiling: float) -> Tensor:
    """Fill a box from side to side. Its top layer is left incomplete if the volume asks for it."""
    size = (high - low).clip(min=0)
    volume = float(size.prod())
    counts, step = _best_lattice(size)

    wanted = int(counts.prod())
    if wanted and not _matches(wanted, volume):
        wanted = max(round(volume), 1)
        layers_needed = np.ceil(wanted / (counts[0] * counts[2]))
        counts[1] = min(layers_needed, np.floor(size[1] / step[1]) + 1)

    first = (low + high - (counts - 1) * step) / 2
    first[1] = low[1] + step[1] / 2
    points = _lattice_points(name, first, step, counts)
    if len(points) > wanted:
        points = _thin_top_layer(points, counts, wanted)
    points[:, 1].clamp_(max=max(ceiling - WALL_GAP, first[1]))
    return points


def keep_fullest(points: Tensor, coverage: Tensor) -> Tensor:
    """Return as many points as their cells' (N,) `coverage` adds up to: those with the most."""
    tie_breaker = 1e-3 * hash_uniform(torch.arange(len(points)), 0)
    order = (coverage + tie_breaker).argsort(descending=True, stable=True)
    count = round(float(coverage.sum()))
    return points[order[:count].sort().values]


def contains(
    geometry: Geometry, obstacles: Obstacles, points: Tensor, counts: list[int] | None = None
) -> Tensor:
    """Tell which points lie in a shape. It is quicker for a lattice, whose `counts` are given."""
    spacing = obstacles.spacing
    centre = torch.from_numpy((geometry.anchor_pose()[:3, 3] - obstacles.origin) / spacing)
    local = (points - centre) @ torch.from_numpy(geometry.pose[:3, :3])
    if geometry.parts:
        local = local + 1e-3  # off faces on the lattice's planes, where the answer is a tie
        return filled(geometry.parts, spacing, local, counts)

    half = torch.from_numpy(geometry.half / spacing)
    if geometry.kind == ShapeKind.SPHERE:
        return torch.lt(local.norm(dim=1), half[0])
    return (local.abs() < half).all(1)


def _sample_offsets() -> Tensor:
    """Return points in the unit cell, as a rank-1 lattice.

    Each has a place of its own along every axis, so flat faces are resolved finely too.
    """
    indices = torch.arange(_SAMPLES_PER_CELL)[:, None] * torch.tensor([1, 7, 11])
    return (indices % _SAMPLES_PER_CELL + 0.5) / _SAMPLES_PER_CELL


def fill_shape(name: str, shape: AnyShape, obstacles: Obstacles) -> Tensor:
    """Return points that fill the part of a shape within the tank. `name` is for messages."""
    geometry = geometry_of(shape)
    bounds = (geometry.bounds() - obstacles.origin) / obstacles.spacing
    clipped = bounds.clip(*obstacles.tank)
    low, high = clipped
    if geometry.kind == ShapeKind.BOX and not any(shape.rotation):
        return _fill_upright_box(name, low, high, ceiling=obstacles.tank[1, 1])

    centre = (geometry.pose[:3, 3] - obstacles.origin) / obstacles.spacing
    first = np.floor(low - centre) + centre + 0.5
    counts = np.ceil(high + 0.5 - first)
    points = _lattice_points(name, first, np.ones(3), counts)

    def is_inside(shifted: Tensor) -> Tensor:
        in_shape = contains(geometry, obstacles, shifted, counts.astype(int).tolist())
        in_tank = (shifted == shifted.clamp(*torch.from_numpy(obstacles.tank))).all(1)
        return in_shape & in_tank

    inside = is_inside(points)
    is_whole = (clipped == bounds).all()
    if is_whole and _matches(int(inside.sum()), geometry.volume / obstacles.spacing**3):
        return points[inside]

    hits = torch.zeros_like(points[:, 0])
    for offset in _sample_offsets():
        hits += is_inside(points + offset - 0.5)
    points = keep_fullest(points, hits / _SAMPLES_PER_CELL)
    off_walls = obstacles.tank + np.array([[WALL_GAP], [-WALL_GAP]])
    return points.clamp(*torch.from_numpy(off_walls))
