"""Irradiance maps: textures that hold the light which falls on the floor and on the solids.

A solid has a map that faces each way along each of its own axes, and a lookup blends three of them
by the normal (triplanar mapping). A mesh has several slices of maps along each axis, so that a
cup's inside and outside stay apart.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch

from volfluid.core.maths.inline import lesser
from volfluid.core.pytorch.transfer import placeholder_tensor
from volfluid.core.runtime import Floats, Vec, Vec2, func, qd, vec
from volfluid.renderers.cameras.view import View, project
from volfluid.renderers.irradiance.subsurface_light import SubsurfaceLight
from volfluid.renderers.lights.directional import (
    DirectionalLight,
    LightTable,
    on_open_floor,
    open_irradiance,
)
from volfluid.renderers.media.dense_grid import DenseGrid
from volfluid.renderers.media.foam import Foam
from volfluid.renderers.shapes.geometry import SceneGeometry
from volfluid.renderers.shapes.hit import CUBES, FLOOR, Hit
from volfluid.renderers.shapes.instances import Instance, load_instance, to_object
from volfluid.renderers.textures.images import bilinear
from volfluid.scene.settings import FloorSettings
from volfluid.solids.transforms import Array

# The floor's caustics have a fine map near their casters, and a coarse one around it. Each layer of
# that is this many times as wide as the one before, about the same middle.
FAR_LAYERS = 2
FAR_LAYER_RATIO = 4


@dataclass
class FloorMap:
    """RGB over a rectangle of the floor, and zero beyond it. Rows run along x."""

    texels: Floats  # (layers, height, width, 3)
    corner: Vec  # its y is unused
    texel: float  # the width of one
    width: int
    height: int
    border: float = 1.0  # for caustics: the texels at its edge in which a coarser map takes over


@dataclass
class Lighting:
    """A frame's light: the key light, its shadow map, and maps of all other irradiance.

    The sky's light steps up at the waterline, so its maps have a layer for dry points and a layer
    for wet ones, which lie in liquid or glass.
    """

    key: DirectionalLight  # the sun, or else a lamp like it
    fill: LightTable  # the other lamps
    open_fill: Vec  # the irradiance that they give an open floor
    skylight: Vec  # the irradiance that the ambient sky gives it
    skylight_change: FloorMap  # what the liquid and the solids add to that, or take from it
    caustics: FloorMap  # light that has been refracted or mirrored, less the fill lights' shadows
    far_caustics: FloorMap  # the same from the border of `caustics` outward, in FAR_LAYERS
    solid_maps: Floats  # (layers, maps, size, size, 3): the solids' ambient light and caustics
    map_size: int
    wet_offset: int  # the texel of `solid_maps` at which the layer for wet points starts
    key_view: View
    # (height, width, 3) in `key_view`: the coverage by liquid and glass, their depth, and a spare.
    shadow: Floats
    beams: DenseGrid  # in liquid that scatters: the direct fluence, and then its flow
    subsurface: SubsurfaceLight  # all other light in such a liquid
    foam: Foam


def blank_map(device: torch.device) -> FloorMap:
    """Return a map of two layers that is zero everywhere."""
    return FloorMap(placeholder_tensor((2 * 2 * 2 * 3,), device), (0.0, 0.0, 0.0), 1.0, 2, 2)


def radiance_under(floor: FloorSettings, irradiance: Array) -> Array:
    """Return the mean radiance of a floor under an RGB `irradiance`."""
    return np.asarray(floor.mean_reflectance * irradiance / math.pi)


def floor_radiance(floor: FloorSettings | None, light: Lighting) -> Array | None:
    """Return the mean radiance of the open floor, if there is one."""
    if floor is None:
        return None
    irradiance = np.add(on_open_floor(light.key), light.skylight) + light.open_fill
    return radiance_under(floor, irradiance)


@func
def edge_distance(column: float, row: float, width: int, height: int) -> float:
    """Return how far continuous texel coordinates lie inside a map. It is negative outside."""
    return float(lesser(lesser(column, row), lesser(width - column, height - row)))


@func
def is_within(column: float, row: float, width: int, height: int) -> int:
    """Tell whether continuous texel coordinates lie inside a map."""
    return int(edge_distance(column, row, width, height) > 0.0)


@func
def floor_texel(floor: FloorMap, point: Vec) -> Vec2:
    """Return a point's continuous texel coordinates in a map of the floor."""
    return (point - floor.corner).xz / floor.texel


@func
def in_wider_layer(far: FloorMap, at: Vec2) -> Vec2:
    """Convert texel coordinates from one layer of the square map of far caustics to the next."""
    middle = 0.5 * far.width
    return middle + (at - middle) / FAR_LAYER_RATIO


@func
def _read_floor(floor: FloorMap, layer: int, at: Vec2) -> Vec:
    value = vec(0.0)
    if is_within(at.x, at.y, floor.width, floor.height):
        first = layer * floor.width * floor.height
        value = bilinear(floor.texels, first, floor.width, floor.height, at.x - 0.5, at.y - 0.5)
    return value


@func
def _share_of_map(floor: FloorMap, at: Vec2) -> float:
    """Return a weight that is 1 in a map's interior, and falls to 0 across its border."""
    inset = edge_distance(at.x, at.y, floor.width, floor.height)
    return float(qd.math.smoothstep(0.0, floor.border, inset))


@func
def _floor_caustics(light: Lighting, point: Vec) -> Vec:
    """Read the finest map of caustics that holds a point, blended with the next near its edge."""
    at = floor_texel(light.caustics, point)
    share = _share_of_map(light.caustics, at)
    total = share * _read_floor(light.caustics, 0, at)

    left = 1.0 - share
    layer = 0
    at = floor_texel(light.far_caustics, point)
    while left > 0.0 and layer < FAR_LAYERS:
        share = left * _share_of_map(light.far_caustics, at)
        total += share * _read_floor(light.far_caustics, layer, at)
        left -= share
        at = in_wider_layer(light.far_caustics, at)
        layer += 1
    return total


@func
def place_in_bounds(solid: Instance, point: Vec) -> Vec:
    """Return a point's place within a solid's bounds, from 0 to 1 along each of its own axes."""
    own = to_object(solid, point - solid.position) - solid.middle
    return qd.math.clamp(0.5 + 0.5 * own / solid.half, 0.0, 1.0)


@func
def map_index(solid: Instance, axis: int, facing: float, slice_index: int) -> int:
    """Return the index of the solid's map that faces along an `axis`, in the sense of `facing`."""
    side = 2 * axis + int(facing > 0.0)
    slice_within = int(qd.math.clamp(slice_index, 0, solid.map_slices - 1))
    return solid.first_map + side * solid.map_slices + slice_within


@func
def _read_solid(
    light: Lighting, solid: Instance, point: Vec, normal: Vec, is_submerged: int
) -> Vec:
    """Blend the three maps that face as the normal does, by the squares of its components."""
    place = place_in_bounds(solid, point)
    own_normal = to_object(solid, normal)
    size = light.map_size
    at = place * size - 0.5

    value = vec(0.0)
    for axis in range(3):
        slice_index = int(place[axis] * solid.map_slices)
        first = map_index(solid, axis, own_normal[axis], slice_index) * size * size
        first += qd.select(is_submerged, light.wet_offset, 0)
        column = at[(axis + 1) % 3]
        row = at[(axis + 2) % 3]
        value += own_normal[axis] ** 2 * bilinear(light.solid_maps, first, size, size, column, row)
    return value


@func
def unmapped_skylight(light: Lighting, normal: Vec) -> Vec:
    """Guess the ambient irradiance: all of the open floor's on top, and 40 % of it underneath."""
    return light.skylight * (0.7 + 0.3 * normal.y)


@func
def estimated_skylight(light: Lighting, normal: Vec) -> Vec:
    """Return the irradiance from the sky and its lamps, on something small that has no map."""
    return unmapped_skylight(light, normal) + open_irradiance(light.fill, normal)


@func
def mapped_irradiance(
    geometry: SceneGeometry, light: Lighting, hit: Hit, point: Vec, is_submerged: int
) -> Vec:
    """Return the irradiance at the `point` of a diffuse hit, but for the key light's direct part.

    It is the sum of the ambient light, the fill lights less their shadows, and all caustics. Cubes
    have no maps, and get an estimate with neither shadows nor caustics.
    """
    irradiance = vec(0.0)
    if hit.primitive == FLOOR:
        irradiance = qd.max(light.open_fill + _floor_caustics(light, point), 0.0)
        at = floor_texel(light.skylight_change, point)
        irradiance += light.skylight + _read_floor(light.skylight_change, is_submerged, at)
    elif hit.primitive >= CUBES:
        irradiance = estimated_skylight(light, hit.normal)
    else:
        solid = load_instance(geometry.instances, hit.primitive)
        irradiance = open_irradiance(light.fill, hit.normal)
        irradiance += _read_solid(light, solid, point, hit.normal, is_submerged)
    return qd.max(irradiance, 0.0)


@func
def refractor_shadow(light: Lighting, point: Vec) -> float:
    """Return the share of the key light that liquid or glass hides from a `point`."""
    at = project(light.key_view, point)
    width = light.key_view.width
    height = light.key_view.height

    hidden = 0.0
    if is_within(at.x, at.y, width, height):
        refractor_depth = light.shadow[3 * (int(at.y) * width + int(at.x)) + 1]
        if at.z > refractor_depth:
            hidden = bilinear(light.shadow, 0, width, height, at.x - 0.5, at.y - 0.5).x
    return hidden
