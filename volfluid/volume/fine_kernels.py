"""`Fine` as compiled kernels."""

import functools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from volfluid.core.inline import greater, lesser, load_vec, smallest
from volfluid.core.runtime import (
    LOW_BITS,
    Floats,
    Ints,
    Static,
    Vec,
    Vectors,
    floats,
    func,
    kernel,
    qd,
    vec,
)
from volfluid.volume.bricks import BRICK
from volfluid.volume.fine import FAINT, FILLET, LEVELS, WET_DEPTH, Fine, Thin
from volfluid.volume.refinement import PADDED, spline_matrix


@dataclass
class _Layout:
    window: Ints  # for each brick, where its padded coarse values start; -1 for none
    near_solid: Ints  # its slot in `to_solid`, or -1
    to_solid: Floats
    gaps: Floats  # six each: from its first voxel to the low walls, and to the high ones
    spline: Floats  # four weights for each of a brick's eight voxels along an axis
    voxel: float


def _first_tap(k: int, ratio: int) -> int:
    return (2 * k + 1 + ratio) // (2 * ratio)


@functools.cache
def _taps(ratio: int) -> Tensor:
    return floats(
        torch.cat([spline_matrix(ratio)[k, _first_tap(k, ratio) :][:4] for k in range(BRICK)])
    )


@func
def _refined(layout: _Layout, ratio: Static, coarse: Floats, brick: int, i: int, j: int) -> Any:
    """Return a row of eight voxels along z."""
    line, row = qd.Vector.zero(qd.f32, BRICK // ratio + 4), qd.Vector.zero(qd.f32, BRICK)
    start = layout.window[brick]
    if start >= 0:
        x, y = (2 * qd.Vector([i, j]) + 1 + ratio) // (2 * ratio)  # as `_first_tap`
        for a, b in qd.static(qd.ndrange(4, 4)):
            weight = layout.spline[4 * i + a] * layout.spline[4 * j + b]
            at = ((start + (x * PADDED + y) * PADDED) & LOW_BITS) + (a * PADDED + b) * PADDED
            for m in qd.static(range(BRICK // ratio + 4)):
                line[m] += weight * coarse[at + m]
        for k, m in qd.static(qd.ndrange(BRICK, 4)):
            row[k] += layout.spline[4 * k + m] * line[qd.static(_first_tap(k, ratio)) + m]
    return row


@func
def _nearest_wall(layout: _Layout, brick: int, step: Vec) -> float:
    low, high = load_vec(layout.gaps, 6 * brick), load_vec(layout.gaps, 6 * brick + 3)
    return smallest(lesser(low + step, high - step))


@func
def _clearance(layout: _Layout, brick: int, i: int, j: int, k: int) -> float:
    step = layout.voxel * qd.Vector([i, j, k])
    gap = _nearest_wall(layout, brick, step)
    if layout.near_solid[brick] >= 0:
        at = layout.near_solid[brick] * BRICK**3 + i * 64 + j * 8 + k
        gap = lesser(gap, layout.to_solid[at] + WET_DEPTH)
    return float(gap)


@func
def _is_confined(layout: _Layout, brick: int) -> int:
    """Tell whether a wall or a solid is near enough to matter."""
    nearest = _nearest_wall(layout, brick, vec(0.0))
    return int(layout.near_solid[brick] >= 0 or nearest < BRICK * layout.voxel + 6.0)


@kernel
def _draft(
    layout: _Layout,
    ratio: Static,
    smooth: Floats,
    stamped: Ints,
    sharp: Floats,
    thinness: Floats,
    fill: Floats,
) -> None:
    qd.loop_config(block_dim=4)
    for brick in range(stamped.shape[0]):
        for row in range(BRICK**2):
            i, j = row >> 3, row & 7
            values = _refined(layout, ratio, smooth, brick, i, j)
            weights = qd.Vector.zero(qd.f32, BRICK)
            if stamped[brick] >= 0:
                weights = _refined(layout, ratio, thinness, brick, i, j)
            for k in range(BRICK):
                value = values[k]
                if weights[k] != 0.0:
                    thin = sharp[stamped[brick] * BRICK**3 + 8 * row + k]
                    ahead = thin - value
                    value += (
                        weights[k]
                        * 0.5
                        * (ahead + qd.sqrt(ahead**2 + FILLET * thin * qd.abs(value) + 1e-12))
                    )
                fill[brick * BRICK**3 + 8 * row + k] = value


@kernel
def _enclosed(layout: _Layout, ratio: Static, around: Ints, fill: Floats, means: Vectors) -> None:
    qd.loop_config(block_dim=4)
    for brick in range(layout.window.shape[0]):
        confined, width = _is_confined(layout, brick), BRICK // ratio
        for own in range(BRICK**3):
            index = qd.Vector([own >> 6, own >> 3 & 7, own & 7])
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
                        if slot < layout.window.shape[0]:
                            rise = greater(rise, toward * (fill[slot * BRICK**3 + other] - value))
                    squares += rise * rise
                share = qd.math.clamp(
                    0.5 + (value - qd.Vector(LEVELS)) * qd.rsqrt(squares), 0.0, 1.0
                )
                if confined:
                    room = _clearance(layout, brick, index.x, index.y, index.z) / layout.voxel
                    share *= qd.math.clamp(0.5 + room, 0.0, 1.0)
                at = (
                    (brick * width + index.x // ratio) * width + index.y // ratio
                ) * width + index.z // ratio
                means[at] = means[at] + share * (1 / ratio**3)  # `+=` would be atomic


@kernel
def _finish(
    layout: _Layout, ratio: Static, shift: Floats, level: float, slope: float, fill: Floats
) -> None:
    qd.loop_config(block_dim=4)
    for brick in range(layout.window.shape[0]):
        confined = _is_confined(layout, brick)
        for row in range(BRICK**2):
            shifts = _refined(layout, ratio, shift, brick, row >> 3, row & 7)
            for k in range(BRICK):
                at = (brick * BRICK**3 + 8 * row + k) & LOW_BITS
                bounded = qd.math.clamp(fill[at], 0.0, 1.0)
                value = fill[at] + shifts[k] * 4.0 * bounded * (1.0 - bounded)
                if confined:
                    value = lesser(
                        value, level + slope * _clearance(layout, brick, row >> 3, row & 7, k)
                    )
                fill[at] = qd.math.clamp(value, 0.0, 1.0)


class CompiledFine(Fine):
    def _slots(self, chosen: Tensor) -> Tensor:
        """Return each brick's place among the `chosen` ones, or -1."""
        slots = torch.full((len(self.bricks),), -1, dtype=torch.int32, device=chosen.device)
        slots[chosen] = torch.arange(len(chosen), dtype=torch.int32, device=chosen.device)
        return slots

    @functools.cached_property
    def _layout(self) -> _Layout:
        parent, x, y, z = self.refinement.place
        window = parent * PADDED**3 + ((x * PADDED + y) * PADDED + z) * (BRICK // self.ratio)
        first = (self.bricks.coords.double() * BRICK + 0.5) * self.voxel
        low, high = first.new_tensor(self.obstacles.tank)
        return _Layout(
            window.masked_fill_(parent == len(self.coarse), -1).int(),
            self._slots(self.near_solid),
            torch.cat([floats(self.to_solid).view(-1), floats(low)]),
            floats(torch.cat([first - low, high - first], 1)).view(-1),
            _taps(self.ratio).to(first.device),
            self.voxel,
        )

    def draft(self, smooth: Tensor, thin: Thin | None) -> Tensor:
        fill, flat = smooth.new_empty((len(self.bricks), BRICK, BRICK, BRICK)), smooth.view(-1)
        stamped = self._slots(self.bricks.slots(thin.bricks.keys) if thin else self.near_solid[:0])
        sharp, weight = (thin.fill.view(-1), thin.weight.view(-1)) if thin else (flat, flat)
        if len(fill):
            _draft(self._layout, self.ratio, flat, stamped, sharp, weight, fill.view(-1))
        return fill

    def enclosed(self, fill: Tensor) -> Tensor:
        means = fill.new_zeros((len(fill), *[BRICK // self.ratio] * 3, 3))
        if len(fill):
            around = self.bricks.neighbours.view(-1)
            _enclosed(self._layout, self.ratio, around, fill.view(-1), means.view(-1, 3))
        return means

    def finish(self, fill: Tensor, shift: Tensor, level: float, slope: float) -> Tensor:
        if len(fill):
            _finish(self._layout, self.ratio, shift.view(-1), level, slope, fill.view(-1))
        return fill
