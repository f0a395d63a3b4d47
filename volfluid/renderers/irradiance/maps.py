"""Irradiance maps: textures that hold the light which falls on the floor and on the solids.

A solid has a map that faces each way along each of its own axes, and a lookup blends three of them
by the normal. A mesh has several layers of maps, so that a cup's inside and outside stay apart.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch

from volfluid.core.maths.inline import lesser, load_vec
from volfluid.core.runtime import Floats, Vec, func, qd, vec
from volfluid.core.transfer import blank
from volfluid.renderers.camera import View, project
from volfluid.renderers.irradiance.foam import Foam
from volfluid.renderers.lights.lights import LightTable, open_irradiance
from volfluid.renderers.lights.sun import DirectionalLight
from volfluid.renderers.media.dense_grid import DenseGrid
from volfluid.renderers.shapes.geometry import (
    FIRST_MAP,
    HALF,
    LAYERS,
    MIDDLE,
    POSE,
    ROW,
    SceneGeometry,
)
from volfluid.renderers.shapes.hit import DEBRIS, FLOOR, Hit
from volfluid.renderers.subsurface.glow import Glow
from volfluid.renderers.textures.images import bilinear
from volfluid.scene.environments import mean_reflectance
from volfluid.scene.look import Floor
from volfluid.solids.distance_kernels import to_own, turn_to_own
from volfluid.solids.shapes import Array


@dataclass
class FloorMap:
    """RGB over a rectangle of the floor, and zero beyond it. Rows run along z."""

    texels: Floats
    corner: Vec  # its y is unused
    texel: float
    width: int
    height: int


@dataclass
class Lighting:
    """A frame's light: the key light, its shadow map, and maps of all other irradiance.

    The sky's light steps up at the waterline, so it is kept for dry points and for wet ones.
    """

    sun: DirectionalLight  # the key light
    fill: LightTable  # the other lamps
    open_fill: Vec  # what they give an open floor
    skylight: Vec  # and what the ambient sky does
    ambient: FloorMap  # what the liquid and the solids change about that
    caustics: FloorMap  # light that has come through the liquid, less the fill lights' shadows
    solid_maps: Floats  # (maps, size, size, 3): all of these, for the solids; and a spare texel
    map_size: int
    wet_offset: int  # the texel at which the maps for wet points start
    sun_view: View
    shadow: Floats  # (height, width, 3) in the sun's view: the liquid's coverage, its depth, unused
    beams: DenseGrid  # in liquid that scatters: the direct fluence, then the way that it runs
    glow: Glow  # and all other light there
    foam: Foam


def blank_map(device: torch.device) -> FloorMap:
    return FloorMap(blank((24,), device), (0.0, 0.0, 0.0), 1.0, 2, 2)


def floor_radiance(floor: Floor | str, light: Lighting) -> Array | None:
    """Return the mean radiance of the open floor, if there is one."""
    if not isinstance(floor, Floor):
        return None
    sun = np.multiply(light.sun.irradiance, max(light.sun.direction[1], 0))
    return np.asarray(mean_reflectance(floor) * (sun + light.skylight + light.open_fill) / math.pi)


@func
def _read_floor(floor: FloorMap, layer: int, point: Vec) -> Vec:
    at, light = (point - floor.corner) / floor.texel, vec(0.0)
    if lesser(lesser(at.x, at.z), lesser(floor.width - at.x, floor.height - at.z)) > 0.0:
        first = layer * floor.width * floor.height
        light = bilinear(floor.texels, first, floor.width, floor.height, at.x - 0.5, at.z - 0.5)
    return light


@func
def map_coordinates(
    geometry: SceneGeometry, solid: int, point: Vec, normal: Vec
) -> tuple[Vec, Vec]:
    """Return a point's place within a solid's bounds, from 0 to 1, and its normal in that frame."""
    row = solid * ROW
    own = to_own(geometry.rows, row + POSE, point) - load_vec(geometry.rows, row + MIDDLE)
    place = qd.math.clamp(0.5 + 0.5 * own / load_vec(geometry.rows, row + HALF), 0.0, 1.0)
    return place, turn_to_own(geometry.rows, row + POSE, normal)


@func
def map_index(geometry: SceneGeometry, solid: int, axis: int, facing: float, layer: int) -> int:
    layers = int(geometry.rows[solid * ROW + LAYERS])
    side = 2 * axis + int(facing > 0.0)
    return (
        int(geometry.rows[solid * ROW + FIRST_MAP])
        + side * layers
        + int(qd.math.clamp(layer, 0, layers - 1))
    )


@func
def rough_skylight(light: Lighting, normal: Vec) -> Vec:
    """Return the sky's irradiance on something small that has no map of its own."""
    return light.skylight * (0.7 + 0.3 * normal.y) + open_irradiance(light.fill, normal)


@func
def mapped_irradiance(
    geometry: SceneGeometry, light: Lighting, hit: Hit, point: Vec, wet: int
) -> Vec:
    """Return the irradiance that the maps hold for the `point` of a diffuse hit."""
    primitive, normal = hit.primitive, hit.normal
    irradiance = vec(0.0)
    if primitive == FLOOR:
        irradiance = qd.max(light.open_fill + _read_floor(light.caustics, 0, point), 0.0)
        irradiance += light.skylight + _read_floor(light.ambient, wet, point)
    elif primitive >= DEBRIS:
        irradiance = rough_skylight(light, normal)
    else:
        place, own = map_coordinates(geometry, primitive, point, normal)
        size, at = light.map_size, place * light.map_size - 0.5
        irradiance = open_irradiance(light.fill, normal)
        for axis in range(3):
            layer = int(place[axis] * geometry.rows[primitive * ROW + LAYERS])
            first = map_index(geometry, primitive, axis, own[axis], layer) * size * size
            first += wet * light.wet_offset
            texel = bilinear(
                light.solid_maps, first, size, size, at[(axis + 1) % 3], at[(axis + 2) % 3]
            )
            irradiance += own[axis] ** 2 * texel
    return qd.max(irradiance, 0.0)


@func
def liquid_shadow(light: Lighting, point: Vec) -> float:
    """Return the share of the sun that the liquid hides from `point`."""
    at, hidden = project(light.sun_view, point), 0.0
    width, height = light.sun_view.width, light.sun_view.height
    within = lesser(lesser(at.x, at.y), lesser(width - at.x, height - at.y))
    if within > 0.0:  # noqa: SIM102 - `and` reads both
        if at.z > light.shadow[3 * (int(at.y) * width + int(at.x)) + 1]:
            hidden = bilinear(light.shadow, 0, width, height, at.x - 0.5, at.y - 0.5).x
    return hidden
