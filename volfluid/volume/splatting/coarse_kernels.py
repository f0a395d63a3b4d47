"""`CoarseGrid` as compiled kernels.

The `@simd` ones work on *lanes*: a row of eight voxels on the CPU, and one voxel on a GPU.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.inline import greater, lesser
from volfluid.core.maths.lanes import broadcast, load_lanes, smoothstep, square_root, write_lanes
from volfluid.core.runtime import (
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    Ints,
    IntVec,
    Longs,
    Octets,
    Static,
    Vec,
    func,
    ivec,
    kernel,
    per_task,
    qd,
    schedule,
    simd,
    span,
    tasks,
)
from volfluid.solids.distance_kernels import Boundaries, boundaries_of
from volfluid.volume.brick_keys import coords_of, find_key, key_of
from volfluid.volume.bricks import (
    BRICK,
    BRICK_ROWS,
    BRICK_SHAPE,
    BRICK_VOXELS,
    NEIGHBOUR_STRIDES,
    NEIGHBOURHOOD,
    OWN_PLACE,
    Bricks,
    voxel_coords,
    voxel_index,
)
from volfluid.volume.padding import APRON, PADDED, padded_index
from volfluid.volume.splatting.boundaries import ALIGNED_REACH, OBLIQUE_REACH
from volfluid.volume.splatting.boundary_kernels import (
    child_mask_word,
    find_masks,
    in_tank,
    is_tank_turned,
    mask_span,
    mask_words,
    solid_distance,
    tank_distance,
)
from volfluid.volume.splatting.coarse import (
    BULKY,
    DEEP_BONUS,
    DEEP_FILLS,
    MIN_VOLUME_SLOPE,
    RATIOS,
    THIN,
    CoarseGrid,
)

_TAP_MARGIN = BRICK - 1  # zeros on either side of the 17 taps, so that no offset needs a test


@kernel
@simd
def _convolve_first_axis(
    values: Floats, count: int, around: Ints, taps: Floats, stride: int, out: Octets
) -> None:
    """Convolve `count` bricks along their first axis, and move it last: (x, y, z) to (y, z, x).

    Along the first axis whole rows are multiplied and added, with no shuffling of lanes. So each
    axis is brought to the front in turn. `stride` is its stride among the slots `around` a brick.
    """
    schedule(Cost.ROW)
    for task in range(tasks(count, BRICK_VOXELS)):
        brick, first, end = span(task, BRICK_VOXELS)
        first_x = first & 7
        first_z = (first >> 3) & 7
        for y in range(first >> 6, (end + 63) >> 6):
            # A sum for each x of the result, with lanes along z.
            sums = [broadcast(0.0) for _ in qd.static(range(per_task(BRICK)))]
            for side in range(3):  # the brick before, this one, and the one after
                slot = around[NEIGHBOURHOOD * brick + OWN_PLACE + stride * (side - 1)]
                planes = qd.select(slot < count, BRICK, 0)  # an absent brick has none
                for x in range(planes):
                    row = load_lanes(values, slot * BRICK_VOXELS + voxel_index(x, y, first_z))
                    # As with LOW_BITS, the mask changes no value and saves address arithmetic.
                    tap = (BRICK * side + x + _TAP_MARGIN - first_x) & 31
                    for k in qd.static(range(per_task(BRICK))):
                        sums[k] += taps[tap - k] * row

            for k in qd.static(range(per_task(BRICK))):
                transposed = qd.Vector([along_z[k] for along_z in sums])
                target = brick * BRICK_VOXELS + voxel_index(y, first_z + k, first_x)
                write_lanes(out, target, transposed)


@func
def _erf(x: float) -> float:
    """Return the error function to within 1.5e-7 (Abramowitz and Stegun, 7.1.26)."""
    t = 1.0 / (1.0 + 0.3275911 * qd.abs(x))
    series = 0.254829592 + t * (
        -0.284496736 + t * (1.421413741 + t * (t * 1.061405429 - 1.453152027))
    )
    return float(qd.math.sign(x) * (1.0 - t * series * qd.exp(-lesser(x * x, 50.0))))


@func
def _turned_tank_fraction(walls: Boundaries, point: Vec, erf_scale: float) -> float:
    """Return how much of a Gaussian around a point lies within a tank at any angle."""
    local = in_tank(walls, point)
    fraction = 1.0
    for axis in qd.static(range(3)):
        to_low = local[axis] - walls.low[axis]
        to_high = walls.high[axis] - local[axis]
        fraction *= 0.5 * (_erf(to_low * erf_scale) + _erf(to_high * erf_scale))
    return fraction


@kernel
def _boundary_fractions(
    keys: Longs,
    walls: Boundaries,
    masks: Ints,
    voxel_size: float,
    erf_scale: float,
    factors: Floats,
    tank_fraction: Floats,
    solid_fraction: Floats,
) -> None:
    """As `boundaries.boundary_fractions`, with 1 / (√2 σ) as `erf_scale`.

    An upright tank's fraction is a product of three `factors`, one for each axis, so a brick needs
    only (8, 3) of them. Those are found first.
    """
    schedule(Cost.MEDIUM)
    for index in range(keys.shape[0] * BRICK):
        coords = coords_of(keys[index >> 3])
        on_diagonal = (coords * BRICK + (index & 7) + 0.5) * voxel_size
        to_low = (on_diagonal - walls.low) * erf_scale
        to_high = (walls.high - on_diagonal) * erf_scale
        for axis in qd.static(range(3)):
            factors[3 * index + axis] = 0.5 * (_erf(to_low[axis]) + _erf(to_high[axis]))

    schedule(Cost.ROW)
    for task in range(tasks(keys.shape[0], BRICK_VOXELS)):
        brick, first, end = span(task, BRICK_VOXELS)
        mask_start, words = mask_span(walls, masks, brick)
        for voxel in range(first, end):
            at = brick * BRICK_VOXELS + voxel
            in_brick = voxel_coords(voxel)
            x, y, z = 3 * (BRICK * brick + in_brick)
            tank_fraction[at] = factors[x] * factors[y + 1] * factors[z + 2]
            solid = 0.0
            if words > 0 or is_tank_turned(walls):
                point = (coords_of(keys[brick]) * BRICK + in_brick + 0.5) * voxel_size
                if is_tank_turned(walls):
                    tank_fraction[at] = _turned_tank_fraction(walls, point, erf_scale)
                to_solid = solid_distance(walls, masks, mask_start, words, point)
                solid = qd.math.clamp(0.5 - to_solid / voxel_size, 0.0, 1.0)
                solid *= qd.math.clamp(0.5 + tank_distance(walls, point) / voxel_size, 0.0, 1.0)
            solid_fraction[at] = solid


@kernel
@simd
def _bulkiness(padded_fill: Floats, count: int, reach: float, out: Octets, weight: Octets) -> None:
    """As `CoarseGrid.bulkiness`, for `count` bricks."""
    schedule(Cost.MEDIUM)
    for task in range(tasks(count * BRICK_ROWS, BRICK)):
        row, k, _ = span(task, BRICK)
        at = padded_index(row >> 6, ((row >> 3) & 7) + APRON, (row & 7) + APRON, k + APRON)
        squared_rise = broadcast(1e-12)  # over two voxels
        for power in qd.static(range(3)):
            after = load_lanes(padded_fill, at + PADDED**power)
            before = load_lanes(padded_fill, at - PADDED**power)
            rise = after - before
            squared_rise += rise * rise

        fill = load_lanes(padded_fill, at)
        depth = smoothstep(fill, DEEP_FILLS[0], DEEP_FILLS[1])
        bulkiness = fill + 0.5 * reach * square_root(squared_rise) + DEEP_BONUS * depth
        write_lanes(out, BRICK * row + k, bulkiness)
        write_lanes(weight, BRICK * row + k, 1.0 - smoothstep(bulkiness, THIN, BULKY))


@dataclass
class _ChildKeys:
    """The keys of fine bricks. The thin ones are given, and threads append to the other two."""

    thin: Longs
    thin_count: int
    varying: Longs
    full: Longs
    counts: Ints  # of `varying` and of `full`


@func
def _fill_range(
    padded_fill: Floats, parent: int, place: IntVec, width: Static
) -> tuple[float, float]:
    """Return the lowest and the highest coarse fill in a child and one voxel around it.

    The child is `width` coarse voxels wide, and has this `place` among its parent's.
    """
    first = place * width + APRON - 1
    start = padded_index(parent, first.x, first.y, first.z)
    lowest = padded_fill[start]
    highest = lowest
    for i, j in qd.ndrange(width + 2, width + 2):
        row = (start + (i * PADDED + j) * PADDED) & LOW_BITS
        for k in qd.static(range(width + 2)):
            lowest = lesser(lowest, padded_fill[row + k])
            highest = greater(highest, padded_fill[row + k])
    return lowest, highest


@kernel(ratio=RATIOS)
def _list_children(
    keys: Longs,
    padded_fill: Floats,
    walls: Boundaries,
    masks: Ints,
    ratio: Static,
    voxel_size: float,
    level: float,
    children: _ChildKeys,
) -> None:
    """As `CoarseGrid.select_fine_bricks`, unsorted and without the thin ones.

    `voxel_size` is a child's.
    """
    schedule(Cost.MEDIUM)
    for child in range(keys.shape[0] * ratio**3):
        parent = child // ratio**3
        place = ivec(child // ratio**2, child // ratio, child) % ratio
        lowest, highest = _fill_range(padded_fill, parent, place, qd.static(BRICK // ratio))
        if highest > 0.5 * level:
            coords = coords_of(keys[parent]) * ratio + place
            key = key_of(coords)
            middle = (coords + 0.5) * (BRICK * voxel_size)
            voxels_to_wall = tank_distance(walls, middle) / voxel_size
            reach = qd.select(is_tank_turned(walls), OBLIQUE_REACH, ALIGNED_REACH)
            if voxels_to_wall >= -reach and find_key(children.thin, children.thin_count, key) < 0:
                is_deep = lowest > 0.5 + 0.5 * level and voxels_to_wall >= reach
                near = 0
                if is_deep:
                    for word in range(mask_words(walls)):
                        near |= child_mask_word(walls, masks, parent, word, coords, voxel_size)
                if is_deep and near == 0:
                    children.full[qd.atomic_add(children.counts[1], 1)] = key
                else:
                    children.varying[qd.atomic_add(children.counts[0], 1)] = key


@kernel
@simd
def _solve_offset(
    deficits: Floats, losses: Floats, gains: Floats, max_offset: float, out: Octets
) -> None:
    """As `CoarseGrid.solve_offset`: slope s + curvature s² = deficit, with s in `max_offset`s."""
    schedule(Cost.TINY)
    for task in range(tasks(out.shape[0], BRICK)):
        at = task * qd.static(per_task(BRICK))
        deficit = load_lanes(deficits, at)
        loss = load_lanes(losses, at)
        gain = load_lanes(gains, at)
        slope = 0.5 * (gain + loss) + MIN_VOLUME_SLOPE
        curvature = 0.5 * (gain - loss)
        root = square_root(qd.max(slope * slope + 4.0 * curvature * deficit, 1e-12))
        offset = 2.0 * deficit / (slope + root)
        write_lanes(out, at, max_offset * qd.min(qd.max(offset, -1.0), 1.0))


class CompiledCoarseGrid(CoarseGrid):
    """`CoarseGrid` on contiguous float32 tensors, without gradients."""

    backend: Backend = "compiled"

    @functools.cached_property
    def walls(self) -> Boundaries:
        return boundaries_of(self.obstacles, self.bricks.keys.device)

    @functools.cached_property
    def masks(self) -> Tensor:
        """Which solids are near each brick; see `boundary_kernels`."""
        return find_masks(self.bricks, self.walls, self.voxel_size)

    def _convolve(self, values: Tensor, taps: Tensor) -> Tensor:
        return self._convolve_axes(values, taps, NEIGHBOUR_STRIDES)

    def _convolve_axes(self, values: Tensor, taps: Tensor, strides: Sequence[int]) -> Tensor:
        """Convolve along each axis of `values`, which have these `strides` among the neighbours."""
        around = self.bricks.neighbours.view(-1)
        taps = torch.nn.functional.pad(taps, (_TAP_MARGIN, _TAP_MARGIN))
        source = values.view(-1)
        out = torch.empty_like(source)
        spare = torch.empty_like(source)
        for stride, target in zip(strides, (out, spare, out), strict=True):
            _convolve_first_axis(source, len(values), around, taps, stride, target.view(-1, BRICK))
            source = target
        return out.view_as(values)

    def _boundary_fractions(self, sigma: float) -> tuple[Tensor, Tensor]:
        """As `boundary_fractions`."""
        keys = self.bricks.keys
        factors = keys.new_empty(3 * BRICK * len(keys), dtype=torch.float32)
        tank_fraction, solid_fraction = factors.new_empty((2, len(keys), *BRICK_SHAPE))
        _boundary_fractions(
            keys,
            self.walls,
            self.masks,
            self.voxel_size,
            1 / (math.sqrt(2) * sigma),
            factors,
            tank_fraction.view(-1),
            solid_fraction.view(-1),
        )
        return tank_fraction, solid_fraction

    def bulkiness(self, padded_fill: Tensor, reach: float) -> tuple[Tensor, Tensor]:
        count = len(padded_fill)
        out, weight = padded_fill.new_empty((2, count, *BRICK_SHAPE))
        _bulkiness(padded_fill.view(-1), count, reach, out.view(-1, BRICK), weight.view(-1, BRICK))
        return out, weight

    def select_fine_bricks(
        self, padded_fill: Tensor, level: float, thin: Bricks
    ) -> tuple[Bricks, Bricks]:
        """As `CoarseGrid.select_fine_bricks`. Sorting takes out the threads' order."""
        keys = self.bricks.keys
        varying, full = keys.new_empty((2, len(keys) * self.ratio**3))
        counts = keys.new_zeros(2, dtype=torch.int32)
        thin_keys = thin.keys if len(thin) else keys  # see `find_key`
        _list_children(
            keys,
            padded_fill.view(-1),
            self.walls,
            self.masks,
            self.ratio,
            self.voxel_size / self.ratio,
            level,
            _ChildKeys(thin_keys, len(thin), varying, full, counts),
        )
        varying_count, full_count = counts.tolist()
        varying = torch.cat([varying[:varying_count], thin.keys])
        return Bricks(varying.sort().values), Bricks(full[:full_count].sort().values)

    def solve_offset(
        self, deficit: Tensor, loss: Tensor, gain: Tensor, max_offset: float
    ) -> Tensor:
        out = torch.empty_like(deficit)
        _solve_offset(
            deficit.view(-1), loss.view(-1), gain.view(-1), max_offset, out.view(-1, BRICK)
        )
        return out
