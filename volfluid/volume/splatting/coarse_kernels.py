"""`Coarse` as compiled kernels."""

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.inline import greater, lesser
from volfluid.core.maths.lanes import load_lanes, smoothstep, spread, square_root, write_lanes
from volfluid.core.runtime import (
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    Ints,
    Longs,
    Octets,
    Static,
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
from volfluid.volume.bricks import BRICK, Bricks
from volfluid.volume.padding import APRON, PADDED
from volfluid.volume.splatting.boundaries import BRICK_REACH, WALL_REACH
from volfluid.volume.splatting.boundary_kernels import (
    in_tank,
    near_solids,
    solid_distance,
    tank_distance,
)
from volfluid.volume.splatting.coarse import (
    DEEP,
    DEEP_BONUS,
    LEAST_SLOPE,
    RATIOS,
    THICK,
    THIN,
    Coarse,
)


@kernel
@simd
def _blur(values: Floats, count: int, around: Ints, taps: Floats, step: int, out: Octets) -> None:
    """Convolve `count` bricks along their first axis, and move that axis to the end.

    `step` is the stride of that axis among the 27 slots `around` each brick. The 17 `taps` have
    seven zeros on either side.
    """
    schedule(Cost.ROW)
    for task in range(tasks(count, BRICK**3)):
        brick, first, end = span(task, BRICK**3)
        plane, z = first & 7, first >> 3 & 7
        for y in range(first >> 6, (end + 63) >> 6):
            sums = [spread(0.0) for _ in qd.static(range(per_task(BRICK)))]
            for part in range(3):
                slot = around[27 * brick + 13 + step * (part - 1)]
                for x in range(BRICK * int(slot < count)):
                    row = load_lanes(values, slot * BRICK**3 + x * BRICK**2 + y * BRICK + z)
                    tap = (BRICK * part + x + 7 - plane) & 31
                    for k in qd.static(range(per_task(BRICK))):
                        sums[k] += taps[tap - k] * row
            for k in qd.static(range(per_task(BRICK))):
                turned = qd.Vector([one[k] for one in sums])
                write_lanes(out, brick * BRICK**3 + (y * BRICK + z + k) * BRICK + plane, turned)


@func
def _erf(x: float) -> float:
    """To within 1.5e-7 (Abramowitz and Stegun, 7.1.26)."""
    t = 1.0 / (1.0 + 0.3275911 * qd.abs(x))
    series = 0.254829592 + t * (
        -0.284496736 + t * (1.421413741 + t * (t * 1.061405429 - 1.453152027))
    )
    return float(qd.math.sign(x) * (1.0 - t * series * qd.exp(-lesser(x * x, 50.0))))


@kernel
def _shares(
    keys: Longs,
    walls: Boundaries,
    voxel: float,
    scale: float,
    per_axis: Floats,
    near: Ints,
    tank: Floats,
    solid: Floats,
) -> None:
    """As `boundaries.shares`, with `scale` as 1 / (√2 σ)."""
    schedule(Cost.MEDIUM)
    for line in range(keys.shape[0] * BRICK):
        coords = coords_of(keys[line >> 3])
        at = (coords * BRICK + (line & 7) + 0.5) * voxel
        before, after = (at - walls.low) * scale, (walls.high - at) * scale
        for axis in qd.static(range(3)):
            per_axis[3 * line + axis] = 0.5 * (_erf(before[axis]) + _erf(after[axis]))
        if line & 7 == 0:
            near[line >> 3] = near_solids(walls, coords, voxel)
    schedule(Cost.ROW)
    for task in range(tasks(keys.shape[0], BRICK**3)):
        brick, first, end = span(task, BRICK**3)
        solids = near[brick]
        for own in range(first, end):
            index, inside = ivec(own >> 6, own >> 3, own) & 7, 0.0
            x, y, z = 3 * (BRICK * brick + index)
            tank[brick * BRICK**3 + own] = per_axis[x] * per_axis[y + 1] * per_axis[z + 2]
            if solids != 0 or walls.tank_turns != 0.0:
                point = (coords_of(keys[brick]) * BRICK + index + 0.5) * voxel
                if walls.tank_turns != 0.0:  # its walls do not follow the grid's lines
                    turned, share = in_tank(walls, point), 1.0
                    for axis in qd.static(range(3)):
                        low, high = turned[axis] - walls.low[axis], walls.high[axis] - turned[axis]
                        share *= 0.5 * (_erf(low * scale) + _erf(high * scale))
                    tank[brick * BRICK**3 + own] = share
                inside = qd.math.clamp(0.5 - solid_distance(walls, solids, point) / voxel, 0.0, 1.0)
                inside *= qd.math.clamp(0.5 + tank_distance(walls, point) / voxel, 0.0, 1.0)
            solid[brick * BRICK**3 + own] = inside


@kernel
@simd
def _thickness(smooth: Floats, count: int, reach: float, out: Octets, weight: Octets) -> None:
    """Estimate how thick the liquid is from the padded `smooth` fill f, as f + `reach` x its slope.

    `weight` gets the share that the thin liquid's own kernels take there.
    """
    schedule(Cost.MEDIUM)
    for task in range(tasks(count * BRICK**2, BRICK)):
        row, first, _ = span(task, BRICK)
        start = ((row >> 6) * PADDED + (row >> 3 & 7) + APRON) * PADDED + (row & 7) + APRON
        at, squares = start * PADDED + APRON + first, spread(1e-12)
        for n in qd.static(range(3)):
            rise = load_lanes(smooth, at + PADDED**n) - load_lanes(smooth, at - PADDED**n)
            squares += rise * rise
        own = load_lanes(smooth, at)
        deep = smoothstep(own, DEEP[0], DEEP[1])
        thickness = own + 0.5 * reach * square_root(squares) + DEEP_BONUS * deep
        write_lanes(out, BRICK * row + first, thickness)
        write_lanes(weight, BRICK * row + first, 1.0 - smoothstep(thickness, THIN, THICK))


@dataclass
class _Children:
    """The keys of fine bricks, in any order."""

    varying: Longs
    full: Longs
    counts: Ints  # of each of the two


@kernel(ratio=RATIOS)
def _children(
    keys: Longs,
    smooth: Floats,
    walls: Boundaries,
    ratio: Static,
    voxel: float,
    level: float,
    stamped: Longs,
    thin_bricks: int,
    out: _Children,
) -> None:
    """List the children that vary and those that are full, in any order and less the `stamped`."""
    schedule(Cost.MEDIUM)
    for child in range(keys.shape[0] * ratio**3):
        width = qd.static(BRICK // ratio)
        parent = child // ratio**3
        corner = ivec(child // ratio**2, child // ratio, child) % ratio
        first = corner * width + APRON - 1
        start = ((parent * PADDED + first.x) * PADDED + first.y) * PADDED + first.z
        low, high = smooth[start], smooth[start]
        for i, j in qd.ndrange(width + 2, width + 2):
            at = (start + (i * PADDED + j) * PADDED) & LOW_BITS
            for k in qd.static(range(width + 2)):
                low, high = lesser(low, smooth[at + k]), greater(high, smooth[at + k])
        if high > 0.5 * level:
            coords = coords_of(keys[parent]) * ratio + corner
            gap = tank_distance(walls, (coords + 0.5) * (BRICK * voxel)) / voxel
            reach = WALL_REACH + (BRICK_REACH - WALL_REACH) * walls.tank_turns
            if gap >= -reach and find_key(stamped, thin_bricks, key_of(coords)) < 0:
                is_deep = low > 0.5 + 0.5 * level and gap >= reach
                if is_deep and near_solids(walls, coords, voxel) == 0:
                    out.full[qd.atomic_add(out.counts[1], 1)] = key_of(coords)
                else:
                    out.varying[qd.atomic_add(out.counts[0], 1)] = key_of(coords)


@kernel
@simd
def _shift(lack: Floats, loss: Floats, gain: Floats, most: float, out: Octets) -> None:
    """Solve slope s + bend s² = `lack` for each voxel's shift s, in units of the `most` shift.

    `loss` and `gain` are how the enclosed volume changes at s = -1 and at s = 1.
    """
    schedule(Cost.TINY)
    for task in range(tasks(out.shape[0], BRICK)):
        at = task * qd.static(per_task(BRICK))
        lacking, less, more = load_lanes(lack, at), load_lanes(loss, at), load_lanes(gain, at)
        slope, bend = 0.5 * (more + less) + LEAST_SLOPE, 0.5 * (more - less)
        root = square_root(qd.max(slope * slope + 4.0 * bend * lacking, 1e-12))
        write_lanes(out, at, most * qd.min(qd.max(2.0 * lacking / (slope + root), -1.0), 1.0))


class CompiledCoarse(Coarse):
    """`Coarse` on contiguous float32 tensors."""

    backend: Backend = "compiled"

    @functools.cached_property
    def _walls(self) -> Boundaries:
        return boundaries_of(self.obstacles, self.bricks.keys.device)

    def _blurred(self, values: Tensor, taps: Tensor) -> Tensor:
        return self.along_axes(values, taps, (9, 3, 1))

    def along_axes(self, values: Tensor, taps: Tensor, steps: tuple[int, int, int]) -> Tensor:
        """Convolve along each axis in turn, whose neighbours lie these `steps` apart among 27."""
        flat, around = values.view(-1), self.bricks.neighbours.view(-1)
        taps = torch.nn.functional.pad(taps, (7, 7))
        out, spare = torch.empty_like(flat), torch.empty_like(flat)
        for source, step, target in zip((flat, out, spare), steps, (out, spare, out), strict=True):
            _blur(source, len(values), around, taps, step, target.view(-1, BRICK))
        return out.view_as(values)

    def _shares(self, sigma: float) -> tuple[Tensor, Tensor]:
        keys, scale = self.bricks.keys, 1 / (math.sqrt(2) * sigma)
        per_axis = keys.new_empty(3 * BRICK * len(keys), dtype=torch.float32)
        tank, solid = per_axis.new_empty((2, len(keys), BRICK, BRICK, BRICK))
        near = torch.empty_like(keys, dtype=torch.int32)
        _shares(keys, self._walls, self.voxel, scale, per_axis, near, tank.view(-1), solid.view(-1))
        return tank, solid

    def thickness(self, smooth: Tensor, reach: float) -> tuple[Tensor, Tensor]:
        out, weight = smooth.new_empty((2, len(smooth), BRICK, BRICK, BRICK))
        _thickness(smooth.view(-1), len(smooth), reach, out.view(-1, BRICK), weight.view(-1, BRICK))
        return out, weight

    def children(self, smooth: Tensor, level: float, stamped: Bricks) -> tuple[Bricks, Bricks]:
        keys, ratio = self.bricks.keys, self.ratio
        varying, full = keys.new_empty((2, len(keys) * ratio**3))
        counts = keys.new_zeros(2, dtype=torch.int32)
        given = keys, smooth.view(-1), self._walls, ratio, self.voxel / ratio, level
        thin = stamped.keys if len(stamped) else keys, len(stamped)
        _children(*given, *thin, _Children(varying, full, counts))
        varying_count, full_count = counts.tolist()
        varying = torch.cat([varying[:varying_count], stamped.keys])
        return Bricks(varying.sort().values), Bricks(full[:full_count].sort().values)

    def shift(self, lack: Tensor, loss: Tensor, gain: Tensor, most: float) -> Tensor:
        out = torch.empty_like(lack)
        _shift(lack.view(-1), loss.view(-1), gain.view(-1), most, out.view(-1, BRICK))
        return out
