"""Whitewater, laid over any method's picture.

What is under the surface appears where refraction puts it, dimmed by the water. A method that
traces whitewater has drawn the bubbles there itself.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from volfluid.core.runtime import Cost, Floats, Static, Vectors, kernel, qd, schedule, vec
from volfluid.renderers.bsdfs.materials import fresnel_dielectric, medium_of
from volfluid.renderers.cameras.view import View, project
from volfluid.renderers.context import RenderContext
from volfluid.renderers.features import WITHOUT_LIQUID
from volfluid.renderers.image import Image
from volfluid.renderers.irradiance.whitewater import whitewater_colors
from volfluid.renderers.media.medium import LIQUID, transmittance
from volfluid.renderers.media.streaks import BUBBLE, rasterise, streaks_of
from volfluid.renderers.shapes.intersect import World, intersect_solids

_AFLOAT = 0.6  # spacings under the surface, within which a particle counts as on it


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
    view: View,
    surface: _Surface,
    points: Vectors,
    colors: Vectors,
    shown: Vectors,
) -> None:
    """Move each of the `points` to where it appears, and dim its colour.

    `shown` gets the share of it that shows from under the surface, and from on or over it.
    """
    schedule(Cost.MEDIUM)
    for i in range(points.shape[0]):
        p, at = points[i], project(view, points[i])
        distance, d = (p - view.position).norm(), (p - view.position).normalized(1e-9)
        pixel = int(qd.math.clamp(at.y, 0, view.height - 1)) * view.width
        pixel += int(qd.math.clamp(at.x, 0, view.width - 1))
        opaque = intersect_solids(world, shapes, view.position, d).distance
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
        colors[i] = colors[i] * transmittance(liquid.extinction, path) * (1.0 - 0.25 * wet)
        shown[i] = vec(share * wet, share * (1.0 - wet), 0.0)


def whitewater_layer(context: RenderContext, image: Image, *, is_traced: bool) -> Tensor:
    """Return the frame's whitewater as premultiplied (H, W, 4), to lay over `image`."""
    prepared, view = context.prepared, context.view
    streaks, colors = streaks_of(prepared), whitewater_colors(prepared).clone()
    if shutter := context.shutter:
        streaks.motions = shutter.apparent_motions(streaks.points, streaks.motions)
    surface = _Surface(
        (image.depth / prepared.spacing).clamp_max(1e30).view(-1),
        image.normal.reshape(-1, 3).contiguous(),
        int(context.submerged),
    )
    shown = torch.empty_like(colors)
    _shade(*prepared.without_liquid, view, surface, streaks.points, colors, shown)
    if is_traced and not context.submerged and prepared.frame.whitewater:
        shown[:, 0] *= prepared.frame.whitewater.attributes["kind"] != BUBBLE
    brightest, layer = colors.max() + 1e-9, colors.new_zeros((*image.mask.shape, 4))
    for share in shown.unbind(1)[:2]:
        part = replace(streaks, opacities=streaks.opacities * share)
        mean, depth = rasterise(view, part, colors / brightest)
        layer = layer.lerp(pad(mean * brightest, (0, 1), value=1.0), 1 - (-depth).exp())
    return layer
