"""Density estimation: turn point samples of light into irradiance maps.

A point is spread as wide as the gap to its neighbours. It goes into two levels of a pyramid, as
fixed-point integers, and the levels are then added up. So sparse light is smooth, dense light stays
sharp, and the total is kept.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.inline import load_vec
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    Ints,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    span,
    tasks,
    vec,
)
from volfluid.renderers.irradiance.maps import FloorMap, blank_map, map_coordinates, map_index
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.geometry import (
    HALF,
    LAYERS,
    ROW,
    SceneGeometry,
    map_count,
    map_half_extent,
)
from volfluid.renderers.shapes.hit import DEBRIS, FLOOR
from volfluid.renderers.textures.images import soften

LEVELS = 5
COARSEST = 1 << (LEVELS - 1)  # every map's size is a multiple of this
_ONE = float(1 << 16)


@dataclass
class LightSamples:
    """Light that arrives at N points on the floor and the solids."""

    position: Vectors
    normal: Vectors
    power: Vectors  # irradiance times area, of the order of 1 per texel
    primitive: Floats  # as `Hit.primitive`
    spread: Floats  # the distance to its neighbours
    tint: Vec = (1.0, 1.0, 1.0)  # multiplies every `power`. It is negative for a shadow


@dataclass
class _Pyramid:
    """Fixed-point RGB sums. Each level holds `count` maps, half as wide as those before."""

    totals: Ints
    count: int
    width: int
    height: int


def _pyramid(count: int, width: int, height: int, device: torch.device) -> _Pyramid:
    size = 3 * count * width * height * 4 // 3 + 1
    return _Pyramid(torch.zeros(size, dtype=torch.int32, device=device), count, width, height)


@func
def _first_texel(pyramid: _Pyramid, level: int) -> int:
    texels = pyramid.width * pyramid.height
    return pyramid.count * (texels - (texels >> 2 * level)) // 3 * 4


@func
def _enlarging(at: int) -> Any:
    """Return the weights of four texels from (at - 3) // 2 on, to `soften` and then double."""
    return (
        qd.select(at & 1, qd.Vector([3.0, 7.0, 5.0, 1.0]), qd.Vector([1.0, 5.0, 7.0, 3.0])) / 16.0
    )


@func
def _mirrored(at: Any, count: int) -> Any:
    return qd.math.clamp(qd.max(qd.min(at, 2 * count - 1 - at), -1 - at), 0, count - 1)


@kernel
def _add_level(pyramid: _Pyramid, level: int, rows: int, coarser: Vectors, out: Vectors) -> None:
    """Add the sum of the `coarser` levels to this one. Its maps have this many `rows` in all."""
    schedule(Cost.ROW)
    for task in range(tasks(rows, pyramid.width >> level)):
        width, height = pyramid.width >> level, pyramid.height >> level
        row, begin, end = span(task, width)
        y, scale = row % height, 1.0 / (_ONE * float(1 << 2 * level))
        first, down = _first_texel(pyramid, level) + row * width, _enlarging(y)
        lines = _mirrored(((y - 3) >> 1) + qd.Vector([0, 1, 2, 3]), height >> 1)
        lines = (lines + (row - y) // 2) * (width // 2)
        window = qd.Matrix.zero(qd.f32, 4, 3)  # the four columns, blended along y
        for x in range(begin - 7, end):
            if x & 1 and level < LEVELS - 1:
                column = _mirrored((x + 3) >> 1, width >> 1)
                for k in qd.static(range(3)):
                    window[k, :] = window[k + 1, :]
                window[3, :] = vec(0.0)
                for k in qd.static(range(4)):
                    window[3, :] += down[k] * coarser[lines[k] + column]
            if x >= begin:
                own = qd.Vector([pyramid.totals[3 * (first + x) + k] for k in qd.static(range(3))])
                out[row * width + x] = scale * own + window.transpose() @ _enlarging(x)


def _collapse(pyramid: _Pyramid) -> Tensor:
    """Return the (count, height, width, 3) sum of all levels."""
    texels = pyramid.count * pyramid.height * pyramid.width
    total = pyramid.totals.new_empty((texels, 3), dtype=torch.float32)
    if texels:
        sums = total, total.new_empty((texels // 4, 3))  # the levels take turns in them
        for level in reversed(range(LEVELS)):
            rows = pyramid.count * (pyramid.height >> level)
            _add_level(pyramid, level, rows, sums[1 - level % 2], sums[level % 2])
    return soften(total.view(pyramid.count, pyramid.height, pyramid.width, 3))


@func
def _spread(
    pyramid: _Pyramid, index: int, column: float, row: float, width: float, light: Vec
) -> None:
    """Add `light` around texel coordinates of map `index`, over `width` texels."""
    between = qd.math.clamp(qd.math.log2(qd.max(width, 1.0)), 0.0, LEVELS - 1.001)
    for level in range(int(between), int(qd.ceil(between)) + 1):
        share = light * (_ONE * (1.0 - qd.abs(between - level)))
        columns, rows = pyramid.width >> level, pyramid.height >> level
        before = _first_texel(pyramid, level)
        at = qd.Vector([column, row]) / float(1 << level)
        t, first = at - qd.floor(at), qd.floor(at, qd.i32) - 1
        weights = qd.Matrix.cols([0.5 * (1.0 - t) ** 2, 0.5 + t * (1.0 - t), 0.5 * t**2])
        for j in range(3):
            start = before + (index * rows + qd.math.clamp(first.y + j, 0, rows - 1)) * columns
            for i in qd.static(range(3)):
                texel = (3 * (start + qd.math.clamp(first.x + i, 0, columns - 1))) & LOW_BITS
                for k in qd.static(range(3)):
                    part = share[k] * weights[0, i] * weights[1, j]
                    pyramid.totals[texel + k] += qd.floor(part + 0.5, qd.i32)


@kernel
def _deposit(
    geometry: SceneGeometry,
    samples: LightSamples,
    area: FloorMap,
    floor: _Pyramid,
    solids: _Pyramid,
) -> None:
    """Add each sample to the floor's map over `area`, or to the maps of its solid that face it."""
    schedule(Cost.MEDIUM, loops_atomics=True)
    for i in range(samples.primitive.shape[0]):
        solid, position = int(samples.primitive[i]), samples.position[i]
        power = samples.power[i] * samples.tint
        if solid == FLOOR:
            at = (position - area.corner) / area.texel
            if qd.min(at.x, at.z, area.width - at.x, area.height - at.z) > 0.0:
                _spread(floor, 0, at.x, at.z, samples.spread[i] / area.texel, power)
        elif solid >= 0 and solid < DEBRIS:
            place, own = map_coordinates(geometry, solid, position, samples.normal[i])
            texel = 2.0 * load_vec(geometry.rows, solid * ROW + HALF) / solids.width
            layers = int(geometry.rows[solid * ROW + LAYERS])
            for axis in range(3):
                u, v = (axis + 1) % 3, (axis + 2) % 3
                # Two layers get it, so that either side of the border between them sees it whole.
                nearest = int(qd.floor(place[axis] * layers - 0.5))
                for layer in range(qd.max(nearest, 0), qd.min(nearest + 2, layers)):
                    if qd.abs(own[axis]) > 0.01:
                        _spread(
                            solids,
                            map_index(geometry, solid, axis, own[axis], layer),
                            place[u] * solids.width,
                            place[v] * solids.width,
                            samples.spread[i] / qd.min(texel[u], texel[v]),
                            power * qd.abs(own[axis]),
                        )


def deposit(
    prepared: PreparedFrame,
    batches: Iterable[LightSamples],
    area: FloorMap | None,
    map_size: int,
    gain: float = 1.0,
) -> tuple[Tensor, Tensor]:
    """Return `gain` times the irradiance over `area` of the floor, and on the solids.

    They are (1, height, width, 3) and (maps, size, size, 3). With no area the first is empty, and
    no point may be on the floor.
    """
    counts, maps = [map_count(solid) for solid in prepared.solids], int(area is not None)
    area = area or blank_map(prepared.device)
    floor = _pyramid(maps, area.width, area.height, prepared.device)
    solids = _pyramid(sum(counts), map_size, map_size, prepared.device)
    for samples in batches:
        _deposit(prepared.geometry, samples, area, floor, solids)
    gains = [
        [[[gain * map_size**2 * half[index * 3 // count] / (4 * half.prod())]]]
        for half, count in zip(
            (map_half_extent(solid) for solid in prepared.solids), counts, strict=True
        )
        for index in range(count)
    ]
    on_floor, on_solids = _collapse(floor), _collapse(solids)
    return (
        on_floor.mul_(gain / area.texel**2) if maps else on_floor,
        on_solids.mul_(prepared.tensor(gains)) if gains else on_solids,
    )
