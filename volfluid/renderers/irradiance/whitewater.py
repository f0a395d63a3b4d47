"""Light a frame's whitewater once, for all views."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.pytorch.transfer import constant
from volfluid.core.runtime import Cost, Floats, Static, Vec, Vectors, kernel, qd, schedule
from volfluid.renderers.cameras.view import View, project
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.intersect import is_unblocked
from volfluid.renderers.irradiance.layout import empty_lighting, light_view
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.media.foam import Foam, foam_of
from volfluid.renderers.media.streaks import BUBBLE, deep_shadow_map
from volfluid.renderers.prepared import PreparedFrame, per_frame
from volfluid.renderers.prepared_media import streaks_of
from volfluid.renderers.textures.images import bilinear
from volfluid.renderers.world.traceable import World

# The look of whitewater, chosen by eye.
_ALBEDO = 0.9
_SHARE_ABOVE_MIDDLE = 0.3  # of the foam along the sun's ray, that lies before its mean depth
_LAYER_DEPTH = 4.0  # spacings over which that share goes from 0 to 1
_SUN_DIMMING = 0.8  # per unit of optical depth
_OVERALL_DIMMING = 0.1
# Metres of liquid that light crosses in foam, as the mean of an exponential distribution. It makes
# coffee's foam tan and wine's pink.
_FILM_PATH = 0.003

_SHADOW_COARSENESS = 1.5  # the texels of the deep shadow map, over the photons' pitch


@dataclass
class _WhitewaterLight:
    """What lights the whitewater."""

    key: DirectionalLight
    skylight: Vec  # all other light, on an open floor
    key_view: View
    shadow: Floats  # the `deep_shadow_map` in that view


@kernel(features=combinations_to_check(Features.SOLIDS))
def _shade_whitewater(
    world: World, features: Static, light: _WhitewaterLight, points: Vectors, out: Vectors
) -> None:
    """Find the radiance at each of the `points`, which other whitewater and the solids shadow."""
    schedule(Cost.MEDIUM)
    for i in range(points.shape[0]):
        at = project(light.key_view, points[i])
        width = light.key_view.width
        height = light.key_view.height
        shadow = bilinear(light.shadow, 0, width, height, at.x - 0.5, at.y - 0.5)
        share_above = _SHARE_ABOVE_MIDDLE + (at.z - shadow.y) / _LAYER_DEPTH
        optical_depth = shadow.x * qd.math.clamp(share_above, 0.0, 1.0)

        irradiance = light.skylight
        if is_unblocked(world, features, points[i], light.key.direction):
            # Foam is partly a level sheet, and partly faces every way.
            sunlight = light.key.irradiance * (0.4 + 0.6 * light.key.direction.y)
            irradiance += sunlight / (1.0 + _SUN_DIMMING * optical_depth)
        out[i] = _ALBEDO / math.pi * irradiance / (1.0 + _OVERALL_DIMMING * optical_depth)


@per_frame
def whitewater_colors(prepared: PreparedFrame) -> Tensor:
    """Return the (N, 3) radiance in air of each particle of the frame's whitewater."""
    streaks = streaks_of(prepared)
    plain = empty_lighting(prepared)
    view = light_view(prepared, plain.key, _SHADOW_COARSENESS) or plain.key_view
    skylight = tuple(np.add(prepared.sky.irradiance, plain.open_fill).tolist())
    light = _WhitewaterLight(plain.key, skylight, view, deep_shadow_map(view, streaks).view(-1))

    radiances = torch.empty_like(streaks.points)
    traceable = prepared.without_liquid.masked(Features.SOLIDS)
    _shade_whitewater(*traceable, light, streaks.points, radiances)

    tint = tuple(1 / (1 + _FILM_PATH * channel) for channel in prepared.material.absorption)
    return radiances.mul_(constant(tint, prepared.device))


@per_frame
def _lit_foam(prepared: PreparedFrame) -> Foam | None:
    whitewater = prepared.frame.whitewater
    if not whitewater:
        return None
    is_bubble = whitewater.attributes["kind"] == BUBBLE
    return foam_of(
        streaks_of(prepared), is_bubble, whitewater_colors(prepared), prepared.pixel_width
    )


def with_foam(prepared: PreparedFrame, light: Lighting) -> Lighting:
    """Add the frame's whitewater, for an integrator's reflected and refracted rays."""
    foam = _lit_foam(prepared)
    return light if foam is None else replace(light, foam=foam)
