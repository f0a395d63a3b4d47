"""`Fine` as compiled kernels."""

import functools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.inline import greater, lesser
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    Ints,
    IntVec,
    Longs,
    Static,
    Vec,
    floats,
    func,
    ivec,
    kernel,
    per_task,
    qd,
    schedule,
    span,
    tasks,
    vec,
)
from volfluid.solids.distance_kernels import Boundaries, boundaries_of
from volfluid.solids.obstacles import Obstacles
from volfluid.volume.brick_kernels import coords_of, find_key, key_of
from volfluid.volume.bricks import BRICK, Bricks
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
from volfluid.volume.splatting.refinement import PADDED, spline_matrix

# What is noted for each brick: where its padded coarse values start, or -1; its slot among the thin
# liquid's bricks, or -1; the solids near it; and whether a wall or a solid is near.
_WINDOW, _STAMPED, _NEAR, _CONFINED, _NOTES = range(5)


@dataclass
class _Layout:
    """How the fine bricks lie in the coarse ones. `voxel` is a fine voxel's edge, in spacings."""

    keys: Longs
    notes: Ints
    slots: Ints  # of each coarse brick's children among the bricks, or -1
    spline: Floats  # four weights for each of a brick's eight voxels along an axis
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
    return floats(torch.cat(rows)).to(device)


@func
def _refined(layout: _Layout, ratio: Static, coarse: Floats, brick: int, first: IntVec) -> Any:
    """Return one task's voxels along z, from a brick's voxel `first` on."""
    run = qd.static(per_task(BRICK))
    least = qd.static(_first_tap(0, ratio))
    taps = qd.static(_first_tap(run - 1, ratio) - least + 4)
    line, row = qd.Vector.zero(qd.f32, taps), qd.Vector.zero(qd.f32, run)
    start = layout.notes[_NOTES * brick + _WINDOW]
    if start >= 0:
        x, y, z = (2 * first + 1 + ratio) // (2 * ratio)  # as `_first_tap`
        for a, b in qd.static(qd.ndrange(4, 4)):
            weight = layout.spline[4 * first.x + a] * layout.spline[4 * first.y + b]
            at = ((start + (x * PADDED + y) * PADDED + z) & LOW_BITS) + (a * PADDED + b) * PADDED
            for m in qd.static(range(taps)):
                line[m] += weight * coarse[at + m]
        for k, m in qd.static(qd.ndrange(run, 4)):
            tap = line[qd.static(_first_tap(k, ratio) - least) + m]
            row[k] += layout.spline[4 * (first.z + k) + m] * tap
    return row


@func
def _clearance(layout: _Layout, walls: Boundaries, brick: int, index: IntVec) -> float:
    point = (coords_of(layout.keys[brick]) * BRICK + index + 0.5) * layout.voxel
    to_solid = solid_distance(walls, layout.notes[_NOTES * brick + _NEAR], point)
    return float(lesser(tank_distance(walls, point), to_solid + WET_DEPTH))


@kernel(ratio=RATIOS)
def _draft(
    layout: _Layout,
    walls: Boundaries,
    ratio: Static,
    coarse: Longs,
    smooth: Floats,
    stamped: _Stamped,
    fill: Floats,
) -> None:
    """Fill in the `layout`, then blend the refined `smooth` with the `stamped` thin liquid."""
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
    schedule(Cost.ROW)
    for task in range(tasks(layout.keys.shape[0], BRICK**3)):
        brick, first, end = span(task, BRICK**3)
        slot = layout.notes[_NOTES * brick + _STAMPED]
        for row in range(first >> 3, (end + 7) >> 3):
            index = ivec(row >> 3, row & 7, first & 7)
            values = _refined(layout, ratio, smooth, brick, index)
            weights = 0.0 * values
            if slot >= 0:
                weights = _refined(layout, ratio, stamped.weight, brick, index)
            for k in range(qd.static(per_task(BRICK))):
                value, own = values[k], 8 * row + index.z + k
                if weights[k] != 0.0:
                    thin = stamped.fill[slot * BRICK**3 + own]
                    ahead = thin - value
                    excess = ahead + qd.sqrt(ahead**2 + FILLET * thin * qd.abs(value) + 1e-12)
                    value += weights[k] * 0.5 * excess
                fill[brick * BRICK**3 + own] = value


@func
def _shares(
    layout: _Layout, walls: Boundaries, around: Ints, fill: Floats, brick: int, index: IntVec
) -> Vec:
    """Return the share of one voxel that is above each of the `LEVELS`."""
    own, share = index.x * 64 + index.y * 8 + index.z, vec(0.0)
    value = fill[brick * BRICK**3 + own]
    if value > FAINT:
        squares, toward = 1e-6, qd.select(value < 0.5, 1.0, -1.0)
        for axis in qd.static(range(3)):
            step, rise = qd.static(BRICK ** (2 - axis)), 0.0
            for way in qd.static((-1, 1)):
                slot, other = brick, own + way * step
                if index[axis] == (7 if way > 0 else 0):
                    slot = around[27 * brick + 13 + way * 3 ** (2 - axis)]
                    other = own - 7 * way * step
                if slot < layout.keys.shape[0]:
                    rise = greater(rise, toward * (fill[slot * BRICK**3 + other] - value))
            squares += rise * rise
        share = qd.math.clamp(0.5 + (value - qd.Vector(LEVELS)) * qd.rsqrt(squares), 0.0, 1.0)
        if layout.notes[_NOTES * brick + _CONFINED]:
            room = _clearance(layout, walls, brick, index) / layout.voxel
            share *= qd.math.clamp(0.5 + room, 0.0, 1.0)
    return share


@kernel(ratio=RATIOS)
def _balance(
    layout: _Layout,
    walls: Boundaries,
    ratio: Static,
    around: Ints,
    fill: Floats,
    mass: Floats,
    smooth: Floats,
    cut: float,
    out: Floats,
) -> None:
    """Write the lack, the loss and the gain of each coarse voxel, one after the other."""
    schedule(Cost.HEAVY)
    for task in range(tasks(layout.slots.shape[0], (BRICK // ratio) ** 3)):
        width = qd.static(BRICK // ratio)
        child, first, end = span(task, width**3)
        corner, brick = ivec(child // ratio**2, child // ratio, child) % ratio, layout.slots[child]
        for cell in range(first, end):
            within = ivec(cell // width**2, cell // width, cell) % width
            x, y, z = corner * width + within
            voxel = child // ratio**3 * BRICK**3 + x * 64 + y * 8 + z
            enclosed = vec(float(smooth[voxel] > 0.5 and brick < 0))
            for part in range(ratio**3 * int(brick >= 0)):
                index = within * ratio + ivec(part // ratio**2, part // ratio, part) % ratio
                enclosed += _shares(layout, walls, around, fill, brick, index) * (1 / ratio**3)
            kept = 1.0 - cut * qd.math.clamp(1.0 - smooth[voxel] / DROPLET_FILL, 0.0, 1.0)
            out[voxel] = mass[voxel] - kept * enclosed.y
            out[mass.shape[0] + voxel] = enclosed.y - enclosed.x
            out[2 * mass.shape[0] + voxel] = enclosed.z - enclosed.y


@kernel(ratio=RATIOS)
def _finish(
    layout: _Layout,
    walls: Boundaries,
    ratio: Static,
    shift: Floats,
    level: float,
    slope: float,
    fill: Floats,
) -> None:
    """Shift the `fill` in place, and cut it off at the walls and the solids."""
    schedule(Cost.ROW)
    for task in range(tasks(layout.keys.shape[0], BRICK**3)):
        brick, first, end = span(task, BRICK**3)
        confined = layout.notes[_NOTES * brick + _CONFINED]
        for row in range(first >> 3, (end + 7) >> 3):
            index = ivec(row >> 3, row & 7, first & 7)
            shifts = _refined(layout, ratio, shift, brick, index)
            for k in range(qd.static(per_task(BRICK))):
                at = (brick * BRICK**3 + 8 * row + index.z + k) & LOW_BITS
                bounded = qd.math.clamp(fill[at], 0.0, 1.0)
                value = fill[at] + shifts[k] * 4.0 * bounded * (1.0 - bounded)
                if confined and value > 0.0:
                    room = _clearance(layout, walls, brick, index + ivec(0, 0, k))
                    value = lesser(value, level + slope * room)
                fill[at] = qd.math.clamp(value, 0.0, 1.0)


class CompiledFine(Fine):
    """For one brick or more. `draft` comes first, since it also works out the layout."""

    def __init__(
        self, coarse: Bricks, bricks: Bricks, ratio: int, voxel: float, obstacles: Obstacles
    ) -> None:
        super().__init__(coarse, bricks, ratio, voxel, obstacles)
        keys = bricks.keys
        notes = keys.new_empty(_NOTES * len(keys), dtype=torch.int32)
        slots = notes.new_full((len(coarse) * ratio**3,), -1)
        layout = _Layout(keys, notes, slots, _taps(ratio, keys.device), voxel)
        self._given = layout, boundaries_of(obstacles, keys.device), ratio

    def draft(self, smooth: Tensor, thin: Thin | None) -> Tensor:
        fill, flat = smooth.new_empty((len(self.bricks), BRICK, BRICK, BRICK)), smooth.view(-1)
        stamped = self.coarse.keys, 0, flat, flat
        if thin is not None:
            stamped = thin.bricks.keys, len(thin.bricks), thin.fill.view(-1), thin.weight.view(-1)
        layout, boundaries, ratio = self._given
        _draft(layout, boundaries, ratio, self.coarse.keys, flat, _Stamped(*stamped), fill.view(-1))
        return fill

    def balance(self, fill: Tensor, mass: Tensor, smooth: Tensor, cut: float) -> Tensor:
        out = mass.new_empty((3, *mass.shape))
        fine = self.bricks.neighbours.view(-1), fill.view(-1)
        _balance(*self._given, *fine, mass.view(-1), smooth.view(-1), cut, out.view(-1))
        return out

    def finish(self, fill: Tensor, shift: Tensor, level: float, slope: float) -> Tensor:
        _finish(*self._given, shift.view(-1), level, slope, fill.view(-1))
        return fill
