"""Whitewater, laid over any method's picture.

What is under the surface appears where refraction puts it, dimmed by the water. A method that
traces whitewater has drawn the bubbles there itself.
"""

from dataclasses import dataclass, replace

from torch import Tensor
from torch.nn.functional import pad

from volfluid.core.particles import Particles
from volfluid.core.runtime import Cost, Floats, Static, Vec, Vectors, func, kernel, qd, schedule
from volfluid.renderers.bsdfs.fresnel import fresnel_dielectric
from volfluid.renderers.cameras.view import View, project
from volfluid.renderers.context import RenderContext
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.image import Image
from volfluid.renderers.intersect import intersect_opaque
from volfluid.renderers.irradiance.whitewater import whitewater_colors
from volfluid.renderers.media.medium import transmittance
from volfluid.renderers.media.streaks import BUBBLE, rasterise
from volfluid.renderers.prepared_media import streaks_of
from volfluid.renderers.shapes.hit import LIQUID
from volfluid.renderers.world.materials import medium_of
from volfluid.renderers.world.traceable import World

_FEATURES = Features.SOLIDS
# All of these are chosen by eye.
_FLOATING_DEPTH = 0.6  # spacings under the surface, within which a particle counts as on it
_SOLID_MARGIN = 0.5  # spacings behind a solid's surface, within which a particle still shows
_LEAST_COSINE = 0.15  # to the surface's normal, so that a grazing ray's path stays finite
_FADE_RATE = 0.05  # per spacing under water, by which a particle's opacity falls
_WET_DIMMING = 0.25  # the share of its brightness that a particle loses under water


@dataclass
class _LiquidFront:
    """The liquid's front in the camera's view, for each pixel."""

    distance: Floats  # in spacings
    normal: Vectors
    submerged: int  # 1 if the camera is in the liquid


@dataclass
class _Appearance:
    """How each whitewater particle shows. The kernel changes the first two in place."""

    points: Vectors
    colors: Vectors
    share_under: Floats  # of its opacity, that shows from under the surface
    share_over: Floats  # and that shows from on or over it


def whitewater_layer(
    context: RenderContext, whitewater: Particles, image: Image, *, is_traced: bool
) -> Tensor:
    """Return the frame's `whitewater` as premultiplied (H, W, 4), to lay over `image`."""
    prepared = context.prepared
    streaks = streaks_of(prepared)
    if context.shutter is not None:
        streaks.motions = context.shutter.apparent_motions(streaks.points, streaks.motions)

    front = _LiquidFront(
        distance=(image.depth / prepared.spacing).clamp_max(1e30).view(-1),
        normal=image.normal.reshape(-1, 3).contiguous(),
        submerged=int(context.submerged),
    )
    colors = whitewater_colors(prepared).clone()
    share_under = colors.new_empty(len(colors))
    share_over = colors.new_empty(len(colors))
    world, features = prepared.without_liquid.masked(_FEATURES)
    appearance = _Appearance(streaks.points, colors, share_under, share_over)
    _see_through_liquid(world, features, context.view, front, appearance)
    if is_traced and not context.submerged:
        share_under.masked_fill_(whitewater.attributes["kind"] == BUBBLE, 0.0)

    brightest = colors.max() + 1e-9  # the rasteriser adds colours up to 1, in fixed point
    layer = colors.new_zeros((*image.mask.shape, 4))
    for share in (share_under, share_over):
        part = replace(streaks, opacities=streaks.opacities * share)
        mean_color, optical_depth = rasterise(context.view, part, colors / brightest)
        opaque = pad(mean_color * brightest, (0, 1), value=1.0)
        layer = layer.lerp(opaque, 1 - (-optical_depth).exp())
    return layer


@func
def _pixel_of(view: View, point: Vec) -> int:
    """Return the pixel that shows a point, or the nearest one."""
    projected = project(view, point)
    column = int(qd.math.clamp(projected.x, 0, view.width - 1))
    row = int(qd.math.clamp(projected.y, 0, view.height - 1))
    return row * view.width + column


@kernel(features=combinations_to_check(_FEATURES))
def _see_through_liquid(
    world: World, features: Static, view: View, front: _LiquidFront, out: _Appearance
) -> None:
    """Move each particle to where it appears, dim its colour, and find how much of it shows."""
    schedule(Cost.MEDIUM)
    for i in range(out.points.shape[0]):
        point = out.points[i]
        distance = (point - view.position).norm()
        direction = (point - view.position).normalized(1e-9)
        solid = intersect_opaque(world, features, view.position, direction)
        visibility = qd.select(distance < solid.distance + _SOLID_MARGIN, 1.0, 0.0)

        liquid = medium_of(world.materials, LIQUID)
        pixel = _pixel_of(view, point)
        wetness = 0.0  # from 0 on the surface to 1 under it
        wet_path = 0.0
        if front.submerged:
            wetness = 1.0
            wet_path = distance
        elif distance > front.distance[pixel]:
            # The surface is taken as the tangent plane where the pixel's ray meets it.
            normal = front.normal[pixel]
            reflectance, _reflected, refracted = fresnel_dielectric(
                direction, normal, 1.0 / liquid.ior
            )
            cos_incident = qd.max(-direction.dot(normal), _LEAST_COSINE)
            cos_refracted = qd.max(-refracted.dot(normal), _LEAST_COSINE)
            depth = qd.max((distance - front.distance[pixel]) * cos_incident - _FLOATING_DEPTH, 0.0)

            apparent_depth_ratio = cos_incident / (liquid.ior * cos_refracted)
            out.points[i] = point + depth * (1.0 - apparent_depth_ratio) * normal
            wetness = qd.min(depth, 1.0)
            wet_path = depth / cos_refracted + depth  # the ray's way down, and the light's
            visibility *= (1.0 - wetness * reflectance) / (1.0 + _FADE_RATE * wet_path)

        absorbed = out.colors[i] * transmittance(liquid.extinction, wet_path)
        out.colors[i] = absorbed * (1.0 - _WET_DIMMING * wetness)
        out.share_under[i] = visibility * wetness
        out.share_over[i] = visibility * (1.0 - wetness)
