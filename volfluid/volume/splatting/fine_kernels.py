"""`Fine` as compiled kernels."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.inline import greater, lesser
from volfluid.core.maths.lanes import (
    load_lanes,
    magnitude,
    read_lanes,
    saturated,
    spread,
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
    ivec,
    kernel,
    per_task,
    qd,
    schedule,
    simd,
    span,
    tasks,
    vec,
)
from volfluid.solids.distance_kernels import Boundaries, boundaries_of
from volfluid.solids.obstacles import Obstacles
from volfluid.volume.brick_keys import coords_of, find_key, key_of
from volfluid.volume.bricks import BRICK, Bricks
from volfluid.volume.padding import APRON, PADDED
from volfluid.volume.splatting.boundaries import has_tank
from volfluid.volume.splatting.boundary_kernels import near_solids, solid_distance, tank_distance
from volfluid.volume.splatting.coarse import RATIOS
from volfluid.volume.splatting.fine import (
    DROPLET_FILL,
    FAINT,
    FILLET,
    LEVELS,
    WET_DEPTH,
    Fine,
    Thin,
)
from volfluid.volume.splatting.refinement import spline_matrix

# What is noted for each brick: where its padded coarse values start, or -1; its slot among the thin
# liquid's bricks, or -1; the solids near it; and whether a wall or a solid is near.
_WINDOW, _STAMPED, _NEAR, _CONFINED, _NOTES = range(5)
_SIDES = tuple(itertools.product(range(3), (-1, 1)))


@dataclass
class _Layout:
    """How the fine bricks lie in the coarse ones. `voxel` is a fine voxel's edge, in spacings."""

    keys: Longs
    notes: Ints
    slots: Ints  # of each coarse brick's children among the bricks, or -1
    spline: Floats  # (4, 8) the weights for each of a brick's voxels along an axis
    clearance: Floats  # of the voxels with any fill, in confined bricks
    voxel: float


@dataclass
class _Stamped:
    """`Thin`, flat. With a `count` of 0 the tensors are not read."""

    keys: Longs
    count: int
    fill: Floats
    weight: Floats


def _first_tap(k: int, ratio: int) -> int:
    return (2 * k + 1 + ratio) // (2 * ratio)


@functools.cache
def _taps(ratio: int, device: torch.device) -> Tensor:
    rows = [spline_matrix(ratio)[k, _first_tap(k, ratio) :][:4] for k in range(BRICK)]
    return floats(torch.stack(rows, 1).view(-1)).to(device)


@func
def _refined(layout: _Layout, ratio: Static, coarse: Floats, brick: int, voxel: int) -> Any:
    """Return the lanes from one of a brick's voxels on."""
    lanes, least = qd.static(range(per_task(BRICK)), _first_tap(0, ratio))
    taps = qd.static(_first_tap(per_task(BRICK) - 1, ratio) - least + 4)
    start, row = layout.notes[_NOTES * brick + _WINDOW], spread(0.0)
    if start >= 0:
        i, j, k = voxel >> 6 & 7, voxel >> 3 & 7, voxel & 7
        x, y, z = [(2 * n + 1 + ratio) >> qd.static(ratio.bit_length()) for n in (i, j, k)]
        line = qd.Vector.zero(qd.f32, taps)
        for a in range(4):
            at, plane = (start + ((x + a) * PADDED + y) * PADDED + z) & LOW_BITS, 0.0 * line
            for b in qd.static(range(4)):
                own = qd.Vector([coarse[at + (b * PADDED + m)] for m in qd.static(range(taps))])
                plane += layout.spline[BRICK * b + j] * own
            line += layout.spline[BRICK * a + i] * plane
        for m in qd.static(range(4)):
            own = qd.Vector([line[qd.static(_first_tap(n, ratio) - least + m)] for n in lanes])
            row += load_lanes(layout.spline, BRICK * m + k) * own
    return row


@kernel
def _lay_out(
    layout: _Layout, walls: Boundaries, ratio: int, coarse: Longs, stamped: _Stamped
) -> None:
    """Fill in the notes and the slots."""
    schedule(Cost.MEDIUM)
    for brick in range(layout.keys.shape[0]):
        coords, at = coords_of(layout.keys[brick]), _NOTES * brick
        parent = find_key(coarse, coarse.shape[0], key_of(coords // ratio))
        x, y, z = coords % ratio
        window = parent * PADDED**3 + ((x * PADDED + y) * PADDED + z) * (BRICK // ratio)
        if parent >= 0:
            layout.slots[((parent * ratio + x) * ratio + y) * ratio + z] = brick
        near = near_solids(walls, coords, layout.voxel)
        to_wall = tank_distance(walls, (coords * BRICK + 0.5) * layout.voxel)
        layout.notes[at + _WINDOW] = qd.select(parent >= 0, window, -1)
        layout.notes[at + _STAMPED] = find_key(stamped.keys, stamped.count, layout.keys[brick])
        layout.notes[at + _NEAR] = near
        across = BRICK * layout.voxel * (1.0 + 0.75 * walls.tank_turns)  # up to its diagonal
        layout.notes[at + _CONFINED] = int(near != 0 or to_wall < across + 6.0)


@kernel(ratio=RATIOS)
@simd
def _draft(layout: _Layout, ratio: Static, smooth: Floats, stamped: _Stamped, fill: Octets) -> None:
    """Blend the refined `smooth` with the `stamped` thin liquid."""
    schedule(Cost.ROW)
    for task in range(tasks(layout.keys.shape[0], BRICK**3)):
        brick, first, end = span(task, BRICK**3)
        slot = layout.notes[_NOTES * brick + _STAMPED]
        for row in range(first >> 3, (end + 7) >> 3):
            own = BRICK * row + (first & 7)
            value = _refined(layout, ratio, smooth, brick, own)
            if slot >= 0:
                thin = load_lanes(stamped.fill, slot * BRICK**3 + own)
                ahead = thin - value
                rounded = square_root(ahead * ahead + FILLET * thin * magnitude(value) + 1e-12)
                excess = ahead + rounded
                value += _refined(layout, ratio, stamped.weight, brick, own) * 0.5 * excess
            write_lanes(fill, brick * BRICK**3 + own, value)


@kernel
def _find_clearance(layout: _Layout, walls: Boundaries, fill: Floats) -> None:
    """Find how far the liquid may reach beyond each voxel of the confined bricks."""
    schedule(Cost.ROW)
    for task in range(tasks(layout.keys.shape[0], BRICK**3)):
        brick, first, end = span(task, BRICK**3)
        corner, near = (
            coords_of(layout.keys[brick]) * BRICK + 0.5,
            layout.notes[_NOTES * brick + _NEAR],
        )
        for own in range(first, qd.select(layout.notes[_NOTES * brick + _CONFINED], end, first)):
            at, room = (brick * BRICK**3 + own) & LOW_BITS, 0.0
            if fill[at] > 0.0:
                point = (corner + (ivec(own >> 6, own >> 3, own) & 7)) * layout.voxel
                room = lesser(
                    tank_distance(walls, point), solid_distance(walls, near, point) + WET_DEPTH
                )
            layout.clearance[at] = room


@func
def _beside(layout: _Layout, around: Ints, at: int, axis: Static, way: Static) -> int:
    """Return the index of the voxel that is next to one, or its own if there is no such brick."""
    step = qd.static(BRICK ** (2 - axis))
    other = at + way * step
    if at & 7 * step == qd.static(7 * step * (way > 0)):
        slot = around[27 * (at >> 9) + 13 + way * 3 ** (2 - axis)]
        other = qd.select(slot < layout.keys.shape[0], slot * 512 + (at & 511) - 7 * way * step, at)
    return int(other)


@func
def _shares(layout: _Layout, around: Ints, fill: Floats, at: int) -> list[Any]:
    """Return the share of each lane's voxel that is above each of the `LEVELS`."""
    value = load_lanes(fill, at)
    last = qd.static(per_task(BRICK) - 1)
    toward, squares = qd.select(value < 0.5, 1.0, -1.0), spread(1e-6)
    for axis in qd.static(range(3)):
        before, after = value, value
        if qd.static(axis < 2):
            before = load_lanes(fill, _beside(layout, around, at, axis, -1))
            after = load_lanes(fill, _beside(layout, around, at, axis, 1))
        else:
            lanes = qd.static(range(per_task(BRICK)))
            before = qd.Vector([value[max(k - 1, 0)] for k in lanes])
            after = qd.Vector([value[qd.static(min(k + 1, last))] for k in lanes])
            before[0] = fill[_beside(layout, around, at, axis, -1)]
            after[last] = fill[_beside(layout, around, at + last, axis, 1)]
        rise = qd.max(greater(toward * (before - value), toward * (after - value)), 0.0)
        squares += rise * rise
    room, steepness = qd.select(value > FAINT, 1.0, 0.0), 1.0 / square_root(squares)
    if layout.notes[_NOTES * (at >> 9) + _CONFINED]:
        room *= saturated(0.5 + load_lanes(layout.clearance, at) * (1.0 / layout.voxel))
    return [room * saturated(0.5 + (value - level) * steepness) for level in qd.static(LEVELS)]


@kernel(ratio=RATIOS)
@simd
def _balance(
    layout: _Layout,
    ratio: Static,
    around: Ints,
    fill: Floats,
    mass: Floats,
    smooth: Floats,
    cut: float,
    out: Floats,
) -> None:
    """Write the lack, the loss and the gain of each coarse voxel, one after the other."""
    schedule(Cost.ROW)
    for task in range(tasks(layout.slots.shape[0], (BRICK // ratio) ** 3)):
        width, across = qd.static(BRICK // ratio, per_task(ratio))  # lanes of a coarse voxel
        cells, shift = qd.static(per_task(BRICK // ratio), ratio.bit_length() - 1)
        child, first, end = span(task, width**3)
        brick, corner = layout.slots[child], (child >> 3 * shift) * BRICK**3
        for axis in qd.static(range(3)):
            corner += (child >> axis * shift & ratio - 1) * width * BRICK**axis
        for row in range(first // width, (end + width - 1) // width):
            i, j, k = row >> 3 - shift, row & width - 1, first & width - 1
            sums = [spread(0.0) for _ in qd.static(LEVELS)]
            for part in range(ratio**3 // across * int(brick >= 0)):
                x, y = i * ratio + (part & ratio - 1), j * ratio + (part >> shift & ratio - 1)
                at = brick * BRICK**3 + x * 64 + y * 8 + k * ratio + (part >> 2 * shift)
                shares = _shares(layout, around, fill, at)
                for level in qd.static(range(3)):
                    sums[level] += shares[level] * (1 / ratio**3)
            for cell in qd.static(range(cells)):
                voxel = ((corner + i * 64 + j * 8 + k) & LOW_BITS) + cell
                less, inside, more = [
                    one[cell * across : (cell + 1) * across].sum() for one in sums
                ]
                deep = float(smooth[voxel] > 0.5 and brick < 0)
                kept = 1.0 - cut * saturated(1.0 - smooth[voxel] / DROPLET_FILL)
                out[voxel] = mass[voxel] - kept * (inside + deep)
                out[mass.shape[0] + voxel] = inside - less
                out[2 * mass.shape[0] + voxel] = more - inside


@kernel
def _back_through_shares(
    layout: _Layout, ratio: int, around: Ints, fill: Floats, by: Vectors, pulls: Floats, out: Floats
) -> None:
    """Take the padded gradients `by` each coarse voxel's three mean `_shares` back to the fill.

    `pulls` is room for each voxel's gradient by its rise toward a neighbour, over that rise.
    """
    schedule(Cost.LIGHT)
    for at in range(out.shape[0]):
        value, window = fill[at], layout.notes[_NOTES * (at >> 9) + _WINDOW]
        own, pull = 0.0, 0.0
        if value > FAINT and window >= 0:
            toward, rises = qd.select(value < 0.5, 1.0, -1.0), vec(0.0)
            for axis, way in qd.static(_SIDES):
                rise = toward * (fill[_beside(layout, around, at, axis, way)] - value)
                rises[axis] = greater(rises[axis], rise)
            steepness, room = qd.rsqrt(1e-6 + rises.norm_sqr()), 1.0 / ratio**3
            if layout.notes[_NOTES * (at >> 9) + _CONFINED]:
                room *= saturated(0.5 + layout.clearance[at] / layout.voxel)
            x, y, z = (ivec(at >> 6, at >> 3, at) & 7) // ratio + APRON
            above = (value - vec(LEVELS)) * steepness
            shares = by[window + (x * PADDED + y) * PADDED + z] * (qd.abs(above) < 0.5) * room
            pull = -shares.dot(above) * steepness * steepness
            own = shares.sum() * steepness - pull * toward * rises.sum()
        out[at], pulls[at] = own, pull
    schedule(Cost.LIGHT)
    for at in range(out.shape[0]):
        total = out[at]
        for axis, way in qd.static(_SIDES):
            other = _beside(layout, around, at, axis, way)
            if pulls[other] != 0.0:
                toward = qd.select(fill[other] < 0.5, 1.0, -1.0)
                lead = toward * (fill[at] - fill[_beside(layout, around, other, axis, way)])
                share = qd.select(lead == 0.0, 0.5, float(lead > 0.0))
                total += (
                    pulls[other] * toward * share * greater(toward * (fill[at] - fill[other]), 0.0)
                )
        out[at] = total


@kernel(ratio=RATIOS)
@simd
def _finish(
    layout: _Layout, ratio: Static, shift: Floats, level: float, slope: float, fill: Octets
) -> None:
    """Shift the `fill` in place, and cut it off at the walls and the solids."""
    schedule(Cost.ROW)
    for task in range(tasks(layout.keys.shape[0], BRICK**3)):
        brick, first, end = span(task, BRICK**3)
        confined = layout.notes[_NOTES * brick + _CONFINED]
        for row in range(first >> 3, (end + 7) >> 3):
            at = brick * BRICK**3 + BRICK * row + (first & 7)
            value = read_lanes(fill, at)
            bounded = saturated(value)
            value += _refined(layout, ratio, shift, brick, at) * 4.0 * bounded * (1.0 - bounded)
            if confined:
                value = lesser(value, level + slope * load_lanes(layout.clearance, at))
            write_lanes(fill, at, saturated(value))


class CompiledFine(Fine):
    """For one brick or more. `draft` comes first, since it also works out the layout."""

    def __init__(
        self, coarse: Bricks, bricks: Bricks, ratio: int, voxel: float, obstacles: Obstacles
    ) -> None:
        super().__init__(coarse, bricks, ratio, voxel, obstacles)
        keys = bricks.keys
        notes = keys.new_empty(_NOTES * len(keys), dtype=torch.int32)
        slots = notes.new_full((len(coarse) * ratio**3,), -1)
        self._is_confined = has_tank(obstacles) or bool(obstacles.solids)
        clearance = keys.new_empty(
            BRICK**3 * len(keys) if self._is_confined else 1, dtype=torch.float32
        )
        self._layout = _Layout(keys, notes, slots, _taps(ratio, keys.device), clearance, voxel)

    def draft(self, smooth: Tensor, thin: Thin | None) -> Tensor:
        fill, flat = smooth.new_empty((len(self.bricks), BRICK, BRICK, BRICK)), smooth.view(-1)
        stamped = _Stamped(self.coarse.keys, 0, flat, flat)
        if thin is not None:
            parts = thin.fill.view(-1), thin.weight.view(-1)
            stamped = _Stamped(thin.bricks.keys, len(thin.bricks), *parts)
        walls = boundaries_of(self.obstacles, fill.device)
        _lay_out(self._layout, walls, self.ratio, self.coarse.keys, stamped)
        _draft(self._layout, self.ratio, flat, stamped, fill.view(-1, BRICK))
        if self._is_confined:
            _find_clearance(self._layout, walls, fill.view(-1))
        return fill

    def balance(self, fill: Tensor, mass: Tensor, smooth: Tensor, cut: float) -> Tensor:
        out = mass.new_empty((3, *mass.shape))
        fine = self._layout, self.ratio, self.bricks.neighbours.view(-1), fill.view(-1)
        _balance(*fine, mass.view(-1), smooth.view(-1), cut, out.view(-1))
        return out

    def back_through_shares(self, fill: Tensor, by: Tensor) -> Tensor:
        (pulls, out), around = fill.new_empty((2, fill.numel())), self.bricks.neighbours.view(-1)
        _back_through_shares(self._layout, self.ratio, around, fill.view(-1), by, pulls, out)
        return torch.reshape(out, fill.shape)

    def finish(self, fill: Tensor, shift: Tensor, level: float, slope: float) -> Tensor:
        _finish(self._layout, self.ratio, shift.view(-1), level, slope, fill.view(-1, BRICK))
        return fill
