"""Density estimation: turn point samples of light into irradiance maps.

Each sample has a filter width, which usually follows the gap to its neighbours. It is added to the
two levels of an image pyramid whose texels are nearest that width, and the levels are then summed.
So sparse light is smooth, dense light stays sharp, and the total is kept. The sums are fixed-point
integers, which do not depend on the order of threads.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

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
    vec2,
)
from volfluid.renderers.irradiance.maps import (
    FAR_LAYER_RATIO,
    FAR_LAYERS,
    FloorMap,
    blank_map,
    edge_distance,
    floor_texel,
    in_wider_layer,
    map_index,
    place_in_bounds,
)
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.geometry import SceneGeometry
from volfluid.renderers.shapes.hit import CUBES, FLOOR
from volfluid.renderers.shapes.instances import Instance, load_instance, to_object
from volfluid.renderers.textures.images import soften

_LEVELS = 5
COARSEST = 1 << (_LEVELS - 1)  # the sides of every map are multiples of this
_FIXED_ONE = float(1 << 16)  # so a texel's int32 sum holds 32,768 samples of a power of 1
_FAR_UNIT = 16.0  # the power that counts as 1 in the far map, where a whole beam may hit one texel
_FILTER_REACH = 3.0  # in filter widths, beyond which a sample adds next to nothing
_LEAST_COSINE = 0.01  # between a sample's normal and a map's, below which that map gets none of it
_WINDOW_LEAD = 7  # texels in which four coarser columns enter a window, one at each odd texel


@dataclass
class IrradianceSamples:
    """Light that arrives at N points on the floor and the solids."""

    position: Vectors
    normal: Vectors
    power: Vectors  # irradiance times area, of the order of 1 per texel
    primitive: Floats  # as `Hit.primitive`
    filter_width: Floats  # in spacings; 0 puts it on the finest level
    tint: Vec = (1.0, 1.0, 1.0)  # multiplies every `power`. It is negative for a shadow


@dataclass
class FloorAreas:
    """The unfilled maps that share the floor's samples: a fine one, and a coarse one around it."""

    near: FloorMap
    far: FloorMap  # a square, with FAR_LAYERS


class IrradianceMaps(NamedTuple):
    """The irradiance that some samples give."""

    near: FloorMap
    far: FloorMap
    on_solids: Tensor  # (maps, size, size, 3)


@dataclass
class _Pyramid:
    """Fixed-point RGB sums. Each level holds `count` maps, half as wide as those before."""

    sums: Ints
    count: int
    width: int  # of a map on the first level
    height: int


def _empty_pyramid(count: int, width: int, height: int, device: torch.device) -> _Pyramid:
    # Each level has a quarter of the texels before it, and 1 + 1/4 + 1/16 + ... is 4/3.
    texels = count * width * height * 4 // 3
    size = 3 * texels + 1  # a kernel takes no empty tensor
    sums = torch.zeros(size, dtype=torch.int32, device=device)
    return _Pyramid(sums, count, width, height)


@func
def _first_texel(pyramid: _Pyramid, level: int) -> int:
    """Return where a level starts. The sum of the series before it is 4/3 (first - own)."""
    on_first_level = pyramid.width * pyramid.height
    on_own_level = on_first_level >> (2 * level)
    return pyramid.count * (on_first_level - on_own_level) // 3 * 4


@func
def _splat(
    pyramid: _Pyramid, index: int, column: float, row: float, width: float, power: Vec
) -> None:
    """Add `power` to map `index` around texel coordinates, spread over `width` texels."""
    between = qd.math.clamp(qd.math.log2(qd.max(width, 1.0)), 0.0, _LEVELS - 1.001)
    for level in range(int(between), int(qd.ceil(between)) + 1):
        share = power * (_FIXED_ONE * (1.0 - qd.abs(between - level)))
        columns = pyramid.width >> level
        rows = pyramid.height >> level
        level_start = _first_texel(pyramid, level)

        # The weights of a quadratic B-spline over 3 x 3 texels, along x and along y.
        at = vec2(column, row) / float(1 << level)
        first = qd.floor(at, qd.i32) - 1
        t = at - qd.floor(at)
        weights = qd.Matrix.cols([0.5 * (1.0 - t) ** 2, 0.5 + t * (1.0 - t), 0.5 * t**2])

        for j in range(3):
            y = qd.math.clamp(first.y + j, 0, rows - 1)
            row_start = level_start + (index * rows + y) * columns
            for i in qd.static(range(3)):
                x = qd.math.clamp(first.x + i, 0, columns - 1)
                texel = (3 * (row_start + x)) & LOW_BITS
                for channel in qd.static(range(3)):
                    part = share[channel] * weights[0, i] * weights[1, j]
                    pyramid.sums[texel + channel] += qd.floor(part + 0.5, qd.i32)


@func
def _splat_on_floor(
    areas: FloorAreas, near: _Pyramid, far: _Pyramid, point: Vec, filter_width: float, power: Vec
) -> None:
    """Add a sample to each map that is read within its reach.

    A coarser map is read only from the border of the finer one outward. Within that border both
    hold all the light, so that no seam shows where they are blended.
    """
    width = filter_width
    at = floor_texel(areas.near, point)
    inset = edge_distance(at.x, at.y, near.width, near.height)
    if inset > 0.0:
        _splat(near, 0, at.x, at.y, width / areas.near.texel, power)
        width = qd.min(width, COARSEST * areas.near.texel)  # as far as that has spread it
    to_border = (inset - areas.near.border) * areas.near.texel

    layer = 0
    texel = areas.far.texel
    at = floor_texel(areas.far, point)
    while layer < FAR_LAYERS and to_border < _FILTER_REACH * qd.max(width, texel):
        inset = edge_distance(at.x, at.y, far.width, far.height)
        if inset > 0.0:
            _splat(far, layer, at.x, at.y, width / texel, power / _FAR_UNIT)
            width = qd.min(width, COARSEST * texel)
        to_border = (inset - areas.far.border) * texel
        at = in_wider_layer(areas.far, at)
        layer += 1
        texel *= FAR_LAYER_RATIO


@func
def _splat_on_solid(
    maps: _Pyramid, solid: Instance, point: Vec, normal: Vec, filter_width: float, power: Vec
) -> None:
    """Add a sample to those maps of a solid that face as its normal does."""
    place = place_in_bounds(solid, point)
    own_normal = to_object(solid, normal)
    texel = 2.0 * solid.half / maps.width
    for axis in range(3):
        u = (axis + 1) % 3
        v = (axis + 2) % 3
        cosine = qd.abs(own_normal[axis])
        # Two slices get it, so that either side of the border between them sees it whole.
        lower = int(qd.floor(place[axis] * solid.map_slices - 0.5))
        for slice_index in range(qd.max(lower, 0), qd.min(lower + 2, solid.map_slices)):
            if cosine > _LEAST_COSINE:
                _splat(
                    maps,
                    map_index(solid, axis, own_normal[axis], slice_index),
                    place[u] * maps.width,
                    place[v] * maps.width,
                    filter_width / qd.min(texel[u], texel[v]),
                    power * cosine,
                )


@kernel
def _splat_samples(
    geometry: SceneGeometry,
    samples: IrradianceSamples,
    areas: FloorAreas,
    near: _Pyramid,
    far: _Pyramid,
    solids: _Pyramid,
) -> None:
    """Add each sample to the floor's maps over the `areas`, or to the maps of its solid."""
    schedule(Cost.MEDIUM, loops_atomics=True)
    for i in range(samples.primitive.shape[0]):
        primitive = int(samples.primitive[i])
        position = samples.position[i]
        power = samples.power[i] * samples.tint
        if primitive == FLOOR:
            _splat_on_floor(areas, near, far, position, samples.filter_width[i], power)
        elif primitive >= 0 and primitive < CUBES and (power != 0.0).any():
            solid = load_instance(geometry.instances, primitive)
            _splat_on_solid(
                solids, solid, position, samples.normal[i], samples.filter_width[i], power
            )


@func
def _upsampling_weights(at: int) -> Any:
    """Return the weights of four coarser texels, from (at - 3) // 2 on, for the texel `at`.

    They equal `soften` followed by bilinear doubling.
    """
    if_odd = qd.Vector([3.0, 7.0, 5.0, 1.0])
    if_even = qd.Vector([1.0, 5.0, 7.0, 3.0])
    return qd.select(at & 1, if_odd, if_even) / 16.0


@func
def _reflected(at: Any, count: int) -> Any:
    """Reflect indices at the ends of a row of `count` texels."""
    return qd.math.clamp(qd.max(qd.min(at, 2 * count - 1 - at), -1 - at), 0, count - 1)


@kernel
def _add_level(
    pyramid: _Pyramid,
    level: int,
    rows: int,
    unit: float,
    unit_ratio: float,
    coarser: Vectors,
    out: Vectors,
) -> None:
    """Add the upsampled sum of the `coarser` levels to this one, whose maps have `rows` in all.

    The `unit` and the `unit_ratio` are those of `_collapse`.
    """
    schedule(Cost.ROW)
    for task in range(tasks(rows, pyramid.width >> level)):
        width = pyramid.width >> level
        height = pyramid.height >> level
        row, begin, end = span(task, width)
        y = row % height
        row_start = _first_texel(pyramid, level) + row * width
        scale = unit * unit_ratio ** (row // height) / (_FIXED_ONE * float(1 << 2 * level))

        coarser_rows = _reflected(((y - 3) >> 1) + qd.Vector([0, 1, 2, 3]), height >> 1)
        coarser_starts = (coarser_rows + (row - y) // 2) * (width // 2)
        row_weights = _upsampling_weights(y)

        # A sliding window of four coarser columns, each blended along y. It fills before `begin`.
        window = qd.Matrix.zero(qd.f32, 4, 3)
        for x in range(begin - _WINDOW_LEAD, end):
            if x & 1 and level < _LEVELS - 1:
                column = _reflected((x + 3) >> 1, width >> 1)
                for k in qd.static(range(3)):
                    window[k, :] = window[k + 1, :]
                window[3, :] = vec(0.0)
                for k in qd.static(range(4)):
                    window[3, :] += row_weights[k] * coarser[coarser_starts[k] + column]
            if x >= begin:
                at = 3 * (row_start + x)
                own = vec(pyramid.sums[at], pyramid.sums[at + 1], pyramid.sums[at + 2])
                out[row * width + x] = scale * own + window.transpose() @ _upsampling_weights(x)


def _collapse(pyramid: _Pyramid, unit: float = 1.0, unit_ratio: float = 1.0) -> Tensor:
    """Return the (count, height, width, 3) sum of all levels, as power per texel times a `unit`.

    Each map's unit is `unit_ratio` times that of the map before.
    """
    texels = pyramid.count * pyramid.height * pyramid.width
    total = pyramid.sums.new_empty((texels, 3), dtype=torch.float32)
    if texels:
        buffers = total, total.new_empty((texels // 4, 3))  # for the even and the odd levels
        for level in reversed(range(_LEVELS)):
            rows = pyramid.count * (pyramid.height >> level)
            coarser = buffers[1 - level % 2]
            _add_level(pyramid, level, rows, unit, unit_ratio, coarser, buffers[level % 2])
    return soften(total.view(pyramid.count, pyramid.height, pyramid.width, 3))


def _solid_irradiance(prepared: PreparedFrame, pyramid: _Pyramid, unit: float) -> Tensor:
    """Return the sum of the solids' `pyramid` in this `unit` of power, over each texel's area."""
    maps = _collapse(pyramid)
    if pyramid.count == 0:
        return maps

    half = prepared.instances.map_half
    side_areas = 4 * half.prod(1, keepdims=True) / half  # (S, 3): of the side across each axis
    maps_per_axis = np.repeat(2 * prepared.instances.map_slices, 3)
    texel_areas = np.repeat(side_areas.ravel(), maps_per_axis) / pyramid.width**2
    return maps.mul_(prepared.tensor(unit / texel_areas.reshape(-1, 1, 1, 1)))


def _floor_irradiance(area: FloorMap, pyramid: _Pyramid, unit: float) -> FloorMap:
    """Fill an `area` with its `pyramid`'s sum in this `unit` of power, over each texel's area."""
    texels = _collapse(pyramid, unit / area.texel**2, unit_ratio=1 / FAR_LAYER_RATIO**2)
    return replace(area, texels=texels.view(-1))


def estimate_irradiance(
    prepared: PreparedFrame,
    batches: Iterable[IrradianceSamples],
    areas: FloorAreas,
    map_size: int,
    unit: float,
) -> IrradianceMaps:
    """Return the irradiance on the floor and the solids. A power of 1 stands for `unit`."""
    near = _empty_pyramid(1, areas.near.width, areas.near.height, prepared.device)
    far = _empty_pyramid(FAR_LAYERS, areas.far.width, areas.far.height, prepared.device)
    solids = _empty_pyramid(prepared.instances.map_count, map_size, map_size, prepared.device)
    for samples in batches:
        _splat_samples(prepared.geometry, samples, areas, near, far, solids)

    return IrradianceMaps(
        near=_floor_irradiance(areas.near, near, unit),
        far=_floor_irradiance(areas.far, far, _FAR_UNIT * unit),
        on_solids=_solid_irradiance(prepared, solids, unit),
    )


def estimate_on_solids(prepared: PreparedFrame, samples: IrradianceSamples) -> Tensor:
    """Return the (maps, COARSEST, COARSEST, 3) irradiance of `samples` that all lie on solids."""
    solids = _empty_pyramid(prepared.instances.map_count, COARSEST, COARSEST, prepared.device)
    no_floor = _empty_pyramid(0, COARSEST, COARSEST, prepared.device)
    blank = blank_map(prepared.device)
    _splat_samples(prepared.geometry, samples, FloorAreas(blank, blank), no_floor, no_floor, solids)
    return _solid_irradiance(prepared, solids, 1.0)
