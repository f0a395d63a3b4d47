"""Fill a shape with a lattice of points that has its volume. Lengths are in particle spacings.

All points are (N, 3) float64 tensors on the host.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.limits import require_memory
from volfluid.core.maths.tensors import R2_STEPS, hash_uniform
from volfluid.scene.settings import AnyShape
from volfluid.solids.meshes.distance import filled, mesh_distances
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.shapes import Geometry, ShapeKind, geometry_of
from volfluid.solids.transforms import Array

WALL_GAP = 0.44  # the least distance from a wall: just under half of the most compressed step
_MAX_STRETCH = 0.1  # the share by which a lattice's step may differ from 1, to fit a box exactly
_VOLUME_TOLERANCE = 0.008  # the share by which a whole lattice's volume may miss its shape's
_SAMPLES_PER_CELL = 32  # to tell how much of a cell a shape covers
_BYTES_PER_POINT = 250  # of the host's memory, while a shape is filled
_CELL_RADIUS = 0.88  # half a cell's diagonal, and the nudge that `contains` gives a mesh's points
_POINTS_AT_ONCE = 1 << 16  # whose temporary values stay in the processor's cache
# Each sample in a mesh visits all its triangles. So its cells take fewer samples each once they are
# this many, down to the least number. The volume stays right on average.
_FULLY_SAMPLED_CELLS = 8192
_LEAST_SAMPLES = 4


class SeededShape(NamedTuple):
    """A shape that is to be filled with liquid."""

    name: str  # for messages
    shape: AnyShape
    most_particles: int  # that the solver takes


class _BoxLattice(NamedTuple):
    """A lattice with cells of volume 1, along the axes."""

    counts: Array  # (3,) whole numbers, as floats
    step: Array  # (3,)


def in_batches(function: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    """Apply a function that treats each point by itself, with little memory for its temporaries."""
    return torch.cat([function(batch) for batch in points.split(_POINTS_AT_ONCE)])


def _lattice_points(seeded: SeededShape, first: Array, step: Array, counts: Array) -> Tensor:
    """Return a lattice from the point `first` on, the last axis fastest, unless it is too large."""
    count = np.prod(counts)
    if count > 2 * seeded.most_particles:
        raise InputError(
            f"{seeded.name} spans {count:.3g} particles, and the limit is "
            f"{seeded.most_particles:,}; raise fluid.spacing"
        )
    require_memory(_BYTES_PER_POINT * count, f"seeding {seeded.name}", "raise fluid.spacing")
    axes = [
        torch.arange(max(int(counts[axis]), 0), dtype=torch.float64) * step[axis] + first[axis]
        for axis in range(3)
    ]
    return torch.cartesian_prod(*axes)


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


def _fill_upright_box(seeded: SeededShape, low: Array, high: Array, ceiling: float) -> Tensor:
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
    points = _lattice_points(seeded, first, step, counts)
    if len(points) > wanted:
        points = _thin_top_layer(points, counts, wanted)
    points[:, 1].clamp_(max=max(ceiling - WALL_GAP, first[1]))
    return points


def are_fullest(coverage: Tensor, rows: Tensor) -> Tensor:
    """Mark as many cells as their (N,) `coverage` adds up to: those with the most.

    Ties are broken by a hash of the cells' (N,) `rows`.
    """
    tie_breaker = 1e-3 * hash_uniform(rows, 0)
    order = (coverage + tie_breaker).argsort(descending=True, stable=True)
    count = round(float(coverage.sum()))
    return torch.zeros(len(rows), dtype=torch.bool).index_fill(0, order[:count], True)


def _in_own_frame(geometry: Geometry, obstacles: Obstacles, points: Tensor) -> Tensor:
    centre = (geometry.anchor_pose()[:3, 3] - obstacles.origin) / obstacles.spacing
    return (points - torch.from_numpy(centre)) @ torch.from_numpy(geometry.pose[:3, :3])


def _depth_in_primitive(geometry: Geometry, obstacles: Obstacles, points: Tensor) -> Tensor:
    """Return how deep points lie in a sphere or a box. Outside, it is minus a lower bound."""
    half = torch.from_numpy(geometry.half / obstacles.spacing)

    def depth(batch: Tensor) -> Tensor:
        local = _in_own_frame(geometry, obstacles, batch)
        if geometry.kind == ShapeKind.SPHERE:
            return torch.sub(half[0], local.norm(dim=1))
        return (half - local.abs()).amin(1)

    return in_batches(depth, points)


def _depth_in_tank(obstacles: Obstacles, points: Tensor) -> Tensor:
    low, high = torch.from_numpy(obstacles.tank)
    return in_batches(lambda batch: torch.minimum(batch - low, high - batch).amin(1), points)


def contains(
    geometry: Geometry, obstacles: Obstacles, points: Tensor, counts: list[int] | None = None
) -> Tensor:
    """Tell which points lie in a shape. It is quicker for a lattice, whose `counts` are given."""
    if not geometry.parts:
        return _depth_in_primitive(geometry, obstacles, points) > 0
    local = _in_own_frame(geometry, obstacles, points)
    local += 1e-3  # off faces on the lattice's planes, where the answer is a tie
    return filled(geometry.parts, obstacles.spacing, local, counts)


def _is_cut(geometry: Geometry, obstacles: Obstacles, points: Tensor, inside: Tensor) -> Tensor:
    """Tell which cells of a lattice a shape's surface may cross. `inside` is its (X, Y, Z) mask."""
    parts = geometry.parts
    if not parts:
        return _depth_in_primitive(geometry, obstacles, points).abs() < _CELL_RADIUS

    is_cut = torch.zeros(len(points), dtype=torch.bool)
    local = _in_own_frame(geometry, obstacles, points)
    for mesh in (parts.closed, parts.shells):
        if mesh is not None:
            is_cut |= mesh_distances(mesh, obstacles.spacing, local) < _CELL_RADIUS
    if parts.shells is not None:  # the shape also ends across their holes
        padded = torch.nn.functional.pad(inside, (1,) * 6)
        both_sides = torch.stack([padded, ~padded]).float()
        is_cut |= torch.nn.functional.max_pool3d(both_sides, 3, 1).bool().all(0).view(-1)
    return is_cut


def _sample_offsets() -> Tensor:
    """Return points in the unit cell, as a rank-1 lattice.

    Each has a place of its own along every axis, so flat faces are resolved finely too.
    """
    indices = torch.arange(_SAMPLES_PER_CELL)[:, None] * torch.tensor([1, 7, 11])
    return (indices % _SAMPLES_PER_CELL + 0.5) / _SAMPLES_PER_CELL


def _coverage(geometry: Geometry, obstacles: Obstacles, points: Tensor) -> Tensor:
    """Return the share of each point's cell that lies in both a shape and the tank."""
    stride = 1
    if geometry.parts:
        fewer_by = min(len(points) // _FULLY_SAMPLED_CELLS, _SAMPLES_PER_CELL // _LEAST_SAMPLES)
        stride = 1 << max(fewer_by.bit_length() - 1, 0)

    # Each cell takes one offset of every `stride` in a row, and chooses which by a hash.
    choices = (stride * hash_uniform(torch.arange(len(points)), 1)).long()
    hits = torch.zeros_like(points[:, 0])
    offsets = _sample_offsets().view(-1, stride, 3)
    for alternatives in offsets:
        samples = points + alternatives[choices] - 0.5
        hits += contains(geometry, obstacles, samples) & (_depth_in_tank(obstacles, samples) >= 0)
    return hits / len(offsets)


def fill_shape(seeded: SeededShape, obstacles: Obstacles) -> Tensor:
    """Return points that fill the part of a shape within the tank."""
    geometry = geometry_of(seeded.shape)
    bounds = (geometry.bounds() - obstacles.origin) / obstacles.spacing
    clipped = bounds.clip(*obstacles.tank)
    low, high = clipped
    if geometry.kind == ShapeKind.BOX and not any(seeded.shape.rotation):
        return _fill_upright_box(seeded, low, high, ceiling=obstacles.tank[1, 1])

    centre = (geometry.pose[:3, 3] - obstacles.origin) / obstacles.spacing
    first = np.floor(low - centre) + centre + 0.5
    counts = np.ceil(high + 0.5 - first).clip(min=0)
    points = _lattice_points(seeded, first, np.ones(3), counts)
    if len(points) == 0:
        return points

    shape = counts.astype(int).tolist()
    in_shape = contains(geometry, obstacles, points, shape)
    depth_in_tank = _depth_in_tank(obstacles, points)
    is_kept = in_shape & (depth_in_tank >= 0)
    is_whole = (clipped == bounds).all()
    if is_whole and _matches(int(is_kept.sum()), geometry.volume / obstacles.spacing**3):
        return points[is_kept]

    # The cells that the shape's surface or a wall crosses are kept by how much of them is covered.
    is_cut = _is_cut(geometry, obstacles, points, in_shape.view(shape))
    is_cut |= in_shape & (depth_in_tank < 0.5)
    cut = is_cut.nonzero()[:, 0]
    is_kept[cut] = are_fullest(_coverage(geometry, obstacles, points[cut]), cut)
    off_walls = obstacles.tank + np.array([[WALL_GAP], [-WALL_GAP]])
    return points[is_kept].clamp_(*torch.from_numpy(off_walls))
