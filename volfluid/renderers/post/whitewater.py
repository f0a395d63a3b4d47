"""Whitewater, laid over any method's picture.

Bubbles appear where refraction puts them, dimmed by the water.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from volfluid.core.runtime import Cost, Floats, Static, Vec, Vectors, kernel, qd, schedule, vec
from volfluid.renderers.camera import View, project
from volfluid.renderers.context import RenderContext
from volfluid.renderers.image import Image
from volfluid.renderers.lighting.layout import light_view, unshadowed
from volfluid.renderers.lighting.sun import DirectionalLight
from volfluid.renderers.textures import bilinear
from volfluid.renderers.world.features import WITHOUT_LIQUID
from volfluid.renderers.world.intersect import World, intersect_solids, is_unblocked
from volfluid.renderers.world.materials import fresnel_dielectric, medium_of
from volfluid.renderers.world.media import LIQUID, transmittance
from volfluid.renderers.world.streaks import deep_shadow, rasterise, streaks_of

_ALBEDO = 0.9
_AFLOAT = 0.6  # spacings under the surface, within which a particle counts as on it


@dataclass
class _Light:
    """What lights the whitewater."""

    sun: DirectionalLight
    skylight: Vec
    sun_view: View
    shadow: Floats  # its `deep_shadow`


@dataclass
class _Surface:
    """The liquid's front in the camera's view, for each pixel."""

    distance: Floats
    normal: Vectors
    submerged: int  # 1 if the camera is in the liquid


@kernel(shapes=WITHOUT_LIQUID)
def _shade(
    world: World,
    shapes: Static,
    light: _Light,
    view: View,
    surface: _Surface,
    points: Vectors,
    colors: Vectors,
    shown: Vectors,
) -> None:
    """Move each of the `points` to where it appears, and find its radiance.

    `shown` gets the share of it that shows from under the surface, and from on or over it.
    """
    schedule(Cost.MEDIUM)
    for i in range(points.shape[0]):
        p, at, from_sun = points[i], project(view, points[i]), project(light.sun_view, points[i])
        distance, d = (p - view.position).norm(), (p - view.position).normalized(1e-9)
        pixel = int(qd.math.clamp(at.y, 0, view.height - 1)) * view.width
        pixel += int(qd.math.clamp(at.x, 0, view.width - 1))
        opaque = intersect_solids(world, shapes, view.position, d).distance
        sunlit = float(is_unblocked(world, shapes, p, light.sun.direction))
        width, height = light.sun_view.width, light.sun_view.height
        above = bilinear(light.shadow, 0, width, height, from_sun.x - 0.5, from_sun.y - 0.5)
        buried = above.x * qd.math.clamp(0.3 + (from_sun.z - above.y) / 4.0, 0.0, 1.0)
        direct = light.sun.irradiance * sunlit * (0.4 + 0.6 * light.sun.direction.y)
        irradiance = light.skylight + direct / (1.0 + 0.8 * buried)
        color = _ALBEDO / math.pi * irradiance / (1.0 + 0.1 * buried)
        liquid, wet = medium_of(world.materials, LIQUID), float(surface.submerged)
        path, share = distance * wet, float(distance < opaque + 0.5)
        if not surface.submerged and distance > surface.distance[pixel]:
            normal = surface.normal[pixel]
            slope = qd.max(-d.dot(normal), 0.15)
            under = qd.max((distance - surface.distance[pixel]) * slope - _AFLOAT, 0.0)
            reflectance, _mirrored, bent = fresnel_dielectric(d, normal, 1.0 / liquid.ior)
            steep = qd.max(-bent.dot(normal), 0.15)
            points[i] = p + under * (1.0 - slope / (liquid.ior * steep)) * normal
            path, wet = under / steep + under, qd.min(under, 1.0)  # the light's way down, and ours
            share *= (1.0 - wet * reflectance) / (1.0 + 0.05 * path)
        colors[i] = color * transmittance(liquid.extinction, path) * (1.0 - 0.25 * wet)
        shown[i] = vec(share * wet, share * (1.0 - wet), 0.0)


def with_whitewater(context: RenderContext, image: Image) -> Image:
    """Return `image` with the frame's whitewater composited over it."""
    prepared, view = context.prepared, context.view
    streaks, plain = streaks_of(prepared), unshadowed(prepared)
    sun_view = light_view(prepared, plain.sun, 1.5) or plain.sun_view
    shadow = deep_shadow(prepared, sun_view, streaks).view(-1)
    light = _Light(
        plain.sun, tuple(np.add(context.sky.irradiance, plain.open_fill)), sun_view, shadow
    )
    surface = _Surface(
        (image.depth / prepared.spacing).clamp_max(1e30).view(-1),
        image.normal.reshape(-1, 3).contiguous(),
        int(context.submerged),
    )
    colors, shown = torch.empty((2, *streaks.points.shape), device=prepared.device)
    _shade(*prepared.without_liquid, light, view, surface, streaks.points, colors, shown)
    brightest, color, alpha = colors.max() + 1e-9, image.color, image.alpha
    for share in shown.unbind(1)[:2]:
        part = replace(streaks, opacities=streaks.opacities * share)
        mean, depth = rasterise(view, part, colors / brightest)
        opacity = 1 - (-depth).exp()
        color = color.lerp(mean * brightest, opacity)
        alpha = None if alpha is None else alpha + (1 - alpha) * opacity[..., 0]
    return replace(image, color=color, alpha=alpha)
