"""`FineGrid` as compiled kernels.

The `@simd` ones work on *lanes*: a row of eight voxels on the CPU, and one voxel on a GPU. A
voxel's index `at` counts through all the fine bricks, so that `at >> 9` is its brick.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.inline import greater, lesser
from volfluid.core.maths.lanes import (
    abs_lanes,
    broadcast,
    load_lanes,
    read_lanes,
    saturated,
    square_root,
    write_lanes,
)
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    Ints,
    Longs,
    Octets,
    Static,
    Vectors,
    floats,
    func,
    kernel,
    per_task,
    qd,
    schedule,
    simd,
    span,
    tasks,
    vec,
)
from volfluid.solids.distance_kernels import Boundaries
from volfluid.volume.brick_keys import coords_of, find_key, key_of
from volfluid.volume.bricks import (
    BRICK,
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
from volfluid.volume.splatting.boundaries import has_boundaries
from volfluid.volume.splatting.boundary_kernels import (
    child_mask_word,
    empty_masks,
    is_tank_turned,
    mask_span,
    mask_words,
    solid_distance,
    tank_distance,
)
from volfluid.volume.splatting.coarse import RATIOS
from volfluid.volume.splatting.coarse_kernels import CompiledCoarseGrid
from volfluid.volume.splatting.fine import (
    DROPLET_FILL,
    FILLET,
    MIN_FILL,
    MIN_SQUARED_SLOPE,
    OFFSET_LEVELS,
    WET_DEPTH,
    FineGrid,
    ThinLiquid,
)
from volfluid.volume.splatting.refinement import spline_matrix

# The columns of `_Layout.table`.
_WINDOW = 0  # where the brick's window starts in padded coarse values, or -1 if it has no parent
_THIN_SLOT = 1  # its slot among the thin liquid's bricks, or -1
_IS_CONFINED = 2  # whether a wall or a solid is near enough to cut its fill
_COLUMNS = 3

_CLIP_REACH = 6.0  # spacings from a wall, beyond which it leaves the fill as it is
_SIDES = tuple(itertools.product(range(3), (-1, 1)))  # a voxel's six, as an axis and a step


@dataclass
class _Layout:
    """How the n fine bricks lie within the coarse ones, and among the walls and the solids."""

    keys: Longs
    table: Ints  # (n, _COLUMNS)
    masks: Ints  # of the solids near each brick; see `boundary_kernels`
    child_slots: Ints  # the slot of each coarse brick's ratio³ children, or -1
    spline: Floats  # (4, 8) the weights of four coarse voxels for each fine one, along an axis
    clearance: Floats  # as in `FineGrid`, but only in confined bricks, and where there is any fill
    voxel_size: float


@dataclass
class _FlatThinLiquid:
    """`ThinLiquid` as kernels read it. With a `count` of 0 its tensors are stand-ins."""

    keys: Longs
    count: int
    fill: Floats
    padded_weight: Floats


@func
def _entry(layout: _Layout, brick: int, column: Static) -> int:
    return int(layout.table[_COLUMNS * brick + column])


@kernel
def _lay_out(
    layout: _Layout,
    walls: Boundaries,
    ratio: int,
    coarse_keys: Longs,
    coarse_masks: Ints,
    thin: _FlatThinLiquid,
) -> None:
    """Fill in the layout's table, its masks and its children's slots."""
    schedule(Cost.MEDIUM)
    for brick in range(layout.keys.shape[0]):
        coords = coords_of(layout.keys[brick])
        parent = find_key(coarse_keys, coarse_keys.shape[0], key_of(coords // ratio))
        x, y, z = coords % ratio
        window = -1
        if parent >= 0:
            width = BRICK // ratio
            window = padded_index(parent, x * width, y * width, z * width)
            layout.child_slots[((parent * ratio + x) * ratio + y) * ratio + z] = brick

        words = mask_words(walls)
        has_solids = False
        for word in range(words):
            near = child_mask_word(walls, coarse_masks, parent, word, coords, layout.voxel_size)
            layout.masks[brick * words + word] = near
            has_solids |= near != 0

        to_wall = tank_distance(walls, (coords * BRICK + 0.5) * layout.voxel_size)
        # That is from the first voxel. The last is nearer by up to an edge, or else a diagonal.
        across = BRICK * layout.voxel_size * qd.select(is_tank_turned(walls), 1.75, 1.0)

        row = _COLUMNS * brick
        layout.table[row + _WINDOW] = window
        layout.table[row + _THIN_SLOT] = find_key(thin.keys, thin.count, layout.keys[brick])
        layout.table[row + _IS_CONFINED] = int(has_solids or to_wall < across + _CLIP_REACH)


@kernel
def _find_clearance(layout: _Layout, walls: Boundaries, fill: Floats) -> None:
    """Fill in the layout's clearance."""
    schedule(Cost.ROW)
    for task in range(tasks(layout.keys.shape[0], BRICK_VOXELS)):
        brick, first, end = span(task, BRICK_VOXELS)
        first_centre = coords_of(layout.keys[brick]) * BRICK + 0.5
        mask_start, words = mask_span(walls, layout.masks, brick)
        if _entry(layout, brick, _IS_CONFINED):
            for voxel in range(first, end):
                at = (brick * BRICK_VOXELS + voxel) & LOW_BITS
                clearance = 0.0
                if fill[at] > 0.0:
                    point = (first_centre + voxel_coords(voxel)) * layout.voxel_size
                    to_wall = tank_distance(walls, point)
                    to_solid = solid_distance(walls, layout.masks, mask_start, words, point)
                    clearance = lesser(to_wall, to_solid + WET_DEPTH)
                layout.clearance[at] = clearance


def _first_tap(voxel: int, ratio: int) -> int:
    """Return the first of the four coarse voxels of the window that a fine one has weights for."""
    return (2 * voxel + 1 + ratio) // (2 * ratio)


@functools.cache
def _spline_taps(ratio: int, device: torch.device) -> Tensor:
    """Return `_Layout.spline`: the part of `spline_matrix` that is not 0."""
    weights = [spline_matrix(ratio)[k, _first_tap(k, ratio) :][:4] for k in range(BRICK)]
    return floats(torch.stack(weights, 1).view(-1)).to(device)


@func
def _refined(layout: _Layout, ratio: Static, padded: Floats, brick: int, voxel: int) -> Any:
    """Interpolate `padded` coarse values at the lanes that start at a voxel of a fine brick.

    The lanes share their x and y. So the B-spline is applied along those axes to one short line of
    coarse values along z, and each lane then takes its own four from that line.
    """
    lanes = qd.static(range(per_task(BRICK)))
    first_tap = qd.static(_first_tap(0, ratio))
    line_length = qd.static(_first_tap(per_task(BRICK) - 1, ratio) - first_tap + 4)

    window = _entry(layout, brick, _WINDOW)
    result = broadcast(0.0)
    if window >= 0:
        i = (voxel >> 6) & 7
        j = (voxel >> 3) & 7
        k = voxel & 7
        # `_first_tap` along each axis, with a shift for its division.
        x, y, z = [(2 * n + 1 + ratio) >> qd.static(ratio.bit_length()) for n in (i, j, k)]

        line = qd.Vector.zero(qd.f32, line_length)
        for tap_x in range(4):
            at = (window + ((x + tap_x) * PADDED + y) * PADDED + z) & LOW_BITS
            along_y = 0.0 * line
            for tap_y in qd.static(range(4)):
                coarse_line = qd.Vector(
                    [padded[at + (tap_y * PADDED + n)] for n in qd.static(range(line_length))]
                )
                along_y += layout.spline[BRICK * tap_y + j] * coarse_line
            line += layout.spline[BRICK * tap_x + i] * along_y

        for tap_z in qd.static(range(4)):
            shuffled = qd.Vector(
                [line[qd.static(_first_tap(lane, ratio) - first_tap + tap_z)] for lane in lanes]
            )
            result += load_lanes(layout.spline, BRICK * tap_z + k) * shuffled
    return result


@kernel(ratio=RATIOS)
@simd
def _blend(
    layout: _Layout, ratio: Static, padded_blurred: Floats, thin: _FlatThinLiquid, out: Octets
) -> None:
    """As `FineGrid.blend`."""
    schedule(Cost.ROW)
    for task in range(tasks(layout.keys.shape[0], BRICK_VOXELS)):
        brick, first, end = span(task, BRICK_VOXELS)
        thin_slot = _entry(layout, brick, _THIN_SLOT)
        for row in range(first >> 3, (end + 7) >> 3):
            voxel = BRICK * row + (first & 7)
            fill = _refined(layout, ratio, padded_blurred, brick, voxel)
            if thin_slot >= 0:
                thin_fill = load_lanes(thin.fill, thin_slot * BRICK_VOXELS + voxel)
                difference = thin_fill - fill
                squared = difference * difference + FILLET * thin_fill * abs_lanes(fill) + 1e-12
                twice_excess = difference + square_root(squared)
                weight = _refined(layout, ratio, thin.padded_weight, brick, voxel)
                fill += weight * 0.5 * twice_excess
            write_lanes(out, brick * BRICK_VOXELS + voxel, fill)


@func
def _next_voxel(layout: _Layout, around: Ints, at: int, axis: Static, step: Static) -> int:
    """Return the index of the voxel a `step` of ±1 along an axis, or `at` if no brick holds it."""
    stride = qd.static(BRICK ** (2 - axis))
    last_plane = qd.static(7 * stride if step > 0 else 0)
    other = at + step * stride
    if (at & (7 * stride)) == last_plane:
        slot = around[NEIGHBOURHOOD * (at >> 9) + OWN_PLACE + step * NEIGHBOUR_STRIDES[axis]]
        across = slot * BRICK_VOXELS + (at & 511) - 7 * step * stride
        other = qd.select(slot < layout.keys.shape[0], across, at)
    return int(other)


@func
def _fractions_above(layout: _Layout, around: Ints, fill: Floats, at: int) -> list[Any]:
    """Return how much of each lane's voxel is open and above each of the `OFFSET_LEVELS`."""
    lanes = qd.static(range(per_task(BRICK)))
    last_lane = qd.static(per_task(BRICK) - 1)
    value = load_lanes(fill, at)
    toward_surface = qd.select(value < 0.5, 1.0, -1.0)

    squared_slope = broadcast(MIN_SQUARED_SLOPE)
    for axis in qd.static(range(3)):
        before = value
        after = value
        if qd.static(axis < 2):
            before = load_lanes(fill, _next_voxel(layout, around, at, axis, -1))
            after = load_lanes(fill, _next_voxel(layout, around, at, axis, 1))
        else:  # along z the neighbours are the next lanes, and only the two ends need a load
            before = qd.Vector([value[max(lane - 1, 0)] for lane in lanes])
            after = qd.Vector([value[qd.static(min(lane + 1, last_lane))] for lane in lanes])
            before[0] = fill[_next_voxel(layout, around, at, axis, -1)]
            after[last_lane] = fill[_next_voxel(layout, around, at + last_lane, axis, 1)]
        steeper = greater(toward_surface * (before - value), toward_surface * (after - value))
        slope = qd.max(steeper, 0.0)
        squared_slope += slope * slope

    open_fraction = qd.select(value > MIN_FILL, 1.0, 0.0)
    inverse_slope = 1.0 / square_root(squared_slope)
    if _entry(layout, at >> 9, _IS_CONFINED):
        clearance = load_lanes(layout.clearance, at)
        open_fraction *= saturated(0.5 + clearance * (1.0 / layout.voxel_size))
    return [
        open_fraction * saturated(0.5 + (value - level) * inverse_slope)
        for level in qd.static(OFFSET_LEVELS)
    ]


@func
def _first_coarse_voxel(child: int, ratio: Static) -> int:
    """Return the index of the first coarse voxel that an entry of `child_slots` covers."""
    ratio_bits = qd.static(ratio.bit_length() - 1)
    index = (child >> (3 * ratio_bits)) * BRICK_VOXELS
    for power in qd.static(range(3)):  # z, y and x
        place = (child >> (power * ratio_bits)) & (ratio - 1)
        index += place * (BRICK // ratio) * BRICK**power
    return int(index)


@kernel(ratio=RATIOS)
@simd
def _volume_balance(
    layout: _Layout,
    ratio: Static,
    around: Ints,
    fill: Floats,
    target_volume: Floats,
    blurred: Floats,
    tessellation_loss: float,
    out: Floats,
) -> None:
    """As `FineGrid.volume_balance`.

    On the CPU a task takes the coarse voxels that one child covers, a row of them at a time. It
    adds up the ratio² fine rows within that row, and then each group of `ratio` lanes. On a GPU a
    task adds up the ratio³ fine voxels of one coarse voxel.
    """
    schedule(Cost.ROW)
    for task in range(tasks(layout.child_slots.shape[0], (BRICK // ratio) ** 3)):
        width = qd.static(BRICK // ratio)  # of a child, in coarse voxels
        ratio_bits = qd.static(ratio.bit_length() - 1)
        group_lanes = qd.static(per_task(ratio))
        groups = qd.static(per_task(BRICK // ratio))

        child, first, end = span(task, width**3)
        brick = layout.child_slots[child]
        first_coarse = _first_coarse_voxel(child, ratio)
        loads = qd.select(brick >= 0, ratio**3 // group_lanes, 0)
        for row in range(first // width, (end + width - 1) // width):
            i = row >> (3 - ratio_bits)
            j = row & (width - 1)
            k = first & (width - 1)
            sums = [broadcast(0.0) for _ in qd.static(OFFSET_LEVELS)]
            for load in range(loads):
                x = i * ratio + (load & (ratio - 1))
                y = j * ratio + ((load >> ratio_bits) & (ratio - 1))
                z = k * ratio + (load >> (2 * ratio_bits))
                at = brick * BRICK_VOXELS + voxel_index(x, y, z)
                fractions = _fractions_above(layout, around, fill, at)
                for level in qd.static(range(3)):
                    sums[level] += fractions[level] * (1 / ratio**3)

            for group in qd.static(range(groups)):
                voxel = ((first_coarse + voxel_index(i, j, k)) & LOW_BITS) + group
                shrunk, enclosed, grown = [
                    lanes[group * group_lanes : (group + 1) * group_lanes].sum() for lanes in sums
                ]
                # Where the child is absent, the voxel is full or empty.
                full = qd.select(blurred[voxel] > 0.5 and brick < 0, 1.0, 0.0)
                meshed = 1.0 - tessellation_loss * saturated(1.0 - blurred[voxel] / DROPLET_FILL)
                out[voxel] = target_volume[voxel] - meshed * (enclosed + full)
                out[target_volume.shape[0] + voxel] = enclosed - shrunk
                out[2 * target_volume.shape[0] + voxel] = grown - enclosed


@kernel
def _fractions_adjoint(
    layout: _Layout,
    ratio: int,
    around: Ints,
    fill: Floats,
    padded_gradient: Vectors,
    slope_gradient: Floats,
    out: Floats,
) -> None:
    """Take the gradients of each coarse voxel's three mean `_fractions_above` back to the fill.

    A fraction depends on its own voxel, and through the slope on up to three neighbours. The first
    loop finds the own part, and keeps in `slope_gradient` the gradient for each component of the
    slope, divided by that component. The second gathers the neighbours' parts from those.
    """
    schedule(Cost.LIGHT)
    for at in range(out.shape[0]):
        value = fill[at]
        window = _entry(layout, at >> 9, _WINDOW)
        by_value = 0.0
        by_slope = 0.0
        if value > MIN_FILL and window >= 0:
            toward_surface = qd.select(value < 0.5, 1.0, -1.0)
            slope = vec(0.0)
            for axis, step in qd.static(_SIDES):
                change = fill[_next_voxel(layout, around, at, axis, step)] - value
                slope[axis] = greater(slope[axis], toward_surface * change)
            inverse_slope = qd.rsqrt(MIN_SQUARED_SLOPE + slope.norm_sqr())
            weight = 1.0 / ratio**3  # in the coarse voxel's mean
            if _entry(layout, at >> 9, _IS_CONFINED):
                weight *= saturated(0.5 + layout.clearance[at] / layout.voxel_size)

            x, y, z = voxel_coords(at) // ratio + APRON
            above = (value - vec(OFFSET_LEVELS)) * inverse_slope
            is_unclamped = qd.abs(above) < 0.5
            by_means = padded_gradient[window + (x * PADDED + y) * PADDED + z]
            by_fractions = qd.select(is_unclamped, by_means, 0.0) * weight
            by_slope = -by_fractions.dot(above) * inverse_slope * inverse_slope
            by_value = by_fractions.sum() * inverse_slope - by_slope * toward_surface * slope.sum()
        out[at] = by_value
        slope_gradient[at] = by_slope

    schedule(Cost.LIGHT)
    for at in range(out.shape[0]):
        total = out[at]
        for axis, step in qd.static(_SIDES):
            other = _next_voxel(layout, around, at, axis, step)
            if slope_gradient[other] != 0.0:
                # The other voxel took the steeper of this one and the one opposite. A tie is split.
                toward_surface = qd.select(fill[other] < 0.5, 1.0, -1.0)
                opposite = _next_voxel(layout, around, other, axis, step)
                lead = toward_surface * (fill[at] - fill[opposite])
                share = qd.select(lead == 0.0, 0.5, float(lead > 0.0))
                component = greater(toward_surface * (fill[at] - fill[other]), 0.0)
                total += slope_gradient[other] * toward_surface * share * component
        out[at] = total


@kernel(ratio=RATIOS)
@simd
def _offset_and_clip(
    layout: _Layout, ratio: Static, padded_offset: Floats, level: float, slope: float, fill: Octets
) -> None:
    """As `FineGrid.offset_and_clip`, in place."""
    schedule(Cost.ROW)
    for task in range(tasks(layout.keys.shape[0], BRICK_VOXELS)):
        brick, first, end = span(task, BRICK_VOXELS)
        is_confined = _entry(layout, brick, _IS_CONFINED)
        for row in range(first >> 3, (end + 7) >> 3):
            at = brick * BRICK_VOXELS + BRICK * row + (first & 7)
            value = read_lanes(fill, at)
            bounded = saturated(value)
            offset = _refined(layout, ratio, padded_offset, brick, at)
            value += offset * 4.0 * bounded * (1.0 - bounded)
            if is_confined:
                value = lesser(value, level + slope * load_lanes(layout.clearance, at))
            write_lanes(fill, at, saturated(value))


class CompiledFineGrid(FineGrid):
    """`FineGrid` on contiguous float32 tensors, without gradients, for one brick or more.

    `blend` must come first, since it also works out the layout that the other steps read.
    """

    def __init__(self, coarse: CompiledCoarseGrid, bricks: Bricks, voxel_size: float) -> None:
        super().__init__(coarse, bricks, voxel_size)
        self._walls = coarse.walls
        self._coarse_masks = coarse.masks
        keys = bricks.keys
        self._has_boundaries = has_boundaries(self.obstacles)
        clearances = BRICK_VOXELS * len(keys) if self._has_boundaries else 1
        self._layout = _Layout(
            keys,
            table=keys.new_empty(_COLUMNS * len(keys), dtype=torch.int32),
            masks=empty_masks(bricks, coarse.walls),
            child_slots=keys.new_full((len(coarse.bricks) * self.ratio**3,), -1, dtype=torch.int32),
            spline=_spline_taps(self.ratio, keys.device),
            clearance=keys.new_empty(clearances, dtype=torch.float32),
            voxel_size=voxel_size,
        )

    def blend(self, padded_blurred: Tensor, thin: ThinLiquid | None) -> Tensor:
        """As `FineGrid.blend`."""
        blurred = padded_blurred.view(-1)
        if thin is None:
            flat_thin = _FlatThinLiquid(self.coarse_bricks.keys, 0, blurred, blurred)
        else:
            flat_thin = _FlatThinLiquid(
                thin.bricks.keys, len(thin.bricks), thin.fill.view(-1), thin.padded_weight.view(-1)
            )
        coarse_keys = self.coarse_bricks.keys
        _lay_out(self._layout, self._walls, self.ratio, coarse_keys, self._coarse_masks, flat_thin)

        fill = blurred.new_empty((len(self.bricks), *BRICK_SHAPE))
        _blend(self._layout, self.ratio, blurred, flat_thin, fill.view(-1, BRICK))
        if self._has_boundaries:
            _find_clearance(self._layout, self._walls, fill.view(-1))
        return fill

    def volume_balance(
        self, fill: Tensor, target_volume: Tensor, blurred: Tensor, tessellation_loss: float
    ) -> Tensor:
        """As `FineGrid.volume_balance`."""
        out = target_volume.new_empty((3, *target_volume.shape))
        _volume_balance(
            self._layout,
            self.ratio,
            self.bricks.neighbours.view(-1),
            fill.view(-1),
            target_volume.view(-1),
            blurred.view(-1),
            tessellation_loss,
            out.view(-1),
        )
        return out

    def enclosed_adjoint(self, fill: Tensor, gradient: Tensor) -> Tensor:
        """Return the fill's gradient, from that of the volumes above the three `OFFSET_LEVELS`.

        `gradient` is (n, 8, 8, 8, 3), on the coarse bricks.
        """
        padded = torch.nn.functional.pad(gradient, (0, 0, *[APRON] * 6)).view(-1, 3)
        around = self.bricks.neighbours.view(-1)
        scratch, out = fill.new_empty((2, fill.numel()))
        _fractions_adjoint(self._layout, self.ratio, around, fill.view(-1), padded, scratch, out)
        return torch.reshape(out, fill.shape)

    def offset_and_clip(
        self, fill: Tensor, padded_offset: Tensor, level: float, slope: float
    ) -> Tensor:
        offset = padded_offset.view(-1)
        _offset_and_clip(self._layout, self.ratio, offset, level, slope, fill.view(-1, BRICK))
        return fill
