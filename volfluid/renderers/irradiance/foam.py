"""Whitewater's light, and whitewater as soft blobs that reflected and refracted rays pass through.

What the camera sees directly is laid over the picture instead, by `post.whitewater`.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.bvh import NODE, build_bvh, renumbered, traverse
from volfluid.core.maths.inline import FAR, load_vec
from volfluid.core.pytorch.transfer import placeholder_tensor
from volfluid.core.runtime import (
    Cost,
    Floats,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.cameras.view import View, project
from volfluid.renderers.features import WITHOUT_LIQUID
from volfluid.renderers.intersect import is_unblocked
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.media.medium import Medium, transmittance
from volfluid.renderers.media.old import deep_shadow
from volfluid.renderers.media.streaks import BLOB_REACH, BUBBLE, Streaks
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.hit import LIQUID, Ray
from volfluid.renderers.shapes.intersect import World
from volfluid.renderers.textures.images import bilinear

_ALBEDO = 0.9
_CENTRE, _REACH, _PEAK, _COLOR, _ROW = 0, 3, 4, 5, 8
_THICK = 7.0  # an optical depth past which no further blob is looked for
_WAY_DOWN = 0.7  # how far a bubble's light has come through the liquid, over the ray's own way


@dataclass
class Foam:
    """The blobs, a BVH over the bubbles, and then one over the others."""

    nodes: Floats  # a single value if there are none
    rows: Floats
    bubbles_end: int = 0  # of their nodes


@dataclass
class FoamLight:
    """What lights the whitewater."""

    sun: DirectionalLight
    skylight: Vec  # all other light, on an open floor
    sun_view: View
    shadow: Floats  # its `deep_shadow`


def no_foam(device: torch.device) -> Foam:
    return Foam(placeholder_tensor((1,), device), placeholder_tensor((1,), device))


@kernel(shapes=WITHOUT_LIQUID)
def _light(world: World, shapes: Static, light: FoamLight, points: Vectors, out: Vectors) -> None:
    """Find the radiance at each of the `points`, which other whitewater and the solids shadow."""
    schedule(Cost.MEDIUM)
    for i in range(points.shape[0]):
        from_sun = project(light.sun_view, points[i])
        sunlit = float(is_unblocked(world, shapes, points[i], light.sun.direction))
        width, height = light.sun_view.width, light.sun_view.height
        above = bilinear(light.shadow, 0, width, height, from_sun.x - 0.5, from_sun.y - 0.5)
        buried = above.x * qd.math.clamp(0.3 + (from_sun.z - above.y) / 4.0, 0.0, 1.0)
        direct = light.sun.irradiance * sunlit * (0.4 + 0.6 * light.sun.direction.y)
        irradiance = light.skylight + direct / (1.0 + 0.8 * buried)
        out[i] = _ALBEDO / math.pi * irradiance / (1.0 + 0.1 * buried)


def radiances(
    prepared: PreparedFrame, streaks: Streaks, sun: DirectionalLight, skylight: Vec, view: View
) -> Tensor:
    """Return each particle's (N, 3) radiance in air. `view` is the sun's."""
    light = FoamLight(sun, skylight, view, deep_shadow(prepared, view, streaks).view(-1))
    out = torch.empty_like(streaks.points)
    _light(*prepared.without_liquid, light, streaks.points, out)
    return out


def make_foam(prepared: PreparedFrame, streaks: Streaks, colors: Tensor) -> Foam:
    """Return blobs at least a pixel wide, and so much fainter. One ray then samples them well."""
    assert prepared.frame.whitewater is not None
    reach = (BLOB_REACH * streaks.radii).clamp_min(1.2 * prepared.pixel)[:, None]
    peak = (3 * streaks.opacities[:, None] * (streaks.radii[:, None] / reach) ** 2).clamp_max(1)
    is_bubble = prepared.frame.whitewater.attributes["kind"] == BUBBLE
    rows = torch.cat([streaks.points, reach, peak, colors], 1)
    parts = rows[is_bubble], rows[~is_bubble]
    first, second = (build_bvh(one[:, :3] - one[:, 3:4], one[:, :3] + one[:, 3:4]) for one in parts)
    nodes = torch.cat([first, renumbered(second, len(first) // NODE, len(parts[0]))])
    return Foam(nodes, torch.cat(parts).view(-1), len(first))


@func
def _add_blob(
    rows: Floats, _: Floats, item: int, origin: Vec, direction: Vec, limit: float, sums: Static
) -> float:
    """A test for `traverse`. `sums` has the light, the extinction, and then the depth."""
    row = item * _ROW
    offset = load_vec(rows, row + _CENTRE) - origin
    along = offset.dot(direction)
    inside = 1.0 - (offset - along * direction).norm_sqr() / rows[row + _REACH] ** 2
    if inside > 0.0 and 0.0 < along < limit:
        depth = rows[row + _PEAK] * inside**2
        left = transmittance(sums[1, :], (1.0 + _WAY_DOWN) * along)
        sums[0, :] += depth * left * load_vec(rows, row + _COLOR)
        sums[2, 0] += depth
    return float(qd.select(sums[2, 0] > _THICK, 0.0, FAR))


@func
def through_foam(foam: Foam, medium: Medium, ray: Ray, distance: float) -> tuple[Vec, float]:
    """Return the radiance that whitewater adds to a ray, and the optical depth of it.

    A ray in the liquid meets the bubbles, and any other the spray and the foam.
    """
    sums = qd.Matrix.rows([vec(0.0), medium.extinction, vec(0.0)])
    if foam.nodes.shape[0] > 1:
        end = qd.select(ray.medium == LIQUID, foam.bubbles_end, foam.nodes.shape[0])
        traverse(
            foam.nodes,
            end,
            foam.rows,
            foam.rows,
            ray.origin,
            ray.direction,
            distance,
            sums,
            _add_blob,
            True,
        )
    depth = sums[2, 0]
    return sums[0, :] * (medium.ior**2 * (1.0 - qd.exp(-depth)) / qd.max(depth, 1e-6)), depth
