"""`texture`: 2D smoke as ink on white paper, with no camera."""

import torch

from volfluid.core.color.tone_mapping import radiance_shown_as
from volfluid.core.errors import InputError
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.image import DISPLAY_GAMMA
from volfluid.renderers.method import Method, ParticleSample
from volfluid.renderers.textures.images import fitted
from volfluid.scene.settings import Settings

_NO_TEXTURE = "texture draws only 2D smoke; choose another method, such as raymarch"


def _draw(context: RenderContext) -> RawImage:
    """Show the light that the ink lets through, by Beer and Lambert's law, with no tone curve."""
    texture = context.prepared.frame.texture
    if texture is None:
        raise InputError(_NO_TEXTURE)
    _refuse_plate(context.settings)

    optical_depth = fitted(texture, context.size, 0.0)
    transmittance = (-optical_depth).exp()
    color = radiance_shown_as(transmittance ** (1 / DISPLAY_GAMMA), context.exposure)
    mask = 1 - transmittance.amin(2)
    return context.image(color, mask, torch.zeros_like(color), torch.zeros_like(mask))


def _check_run(settings: Settings, _sample: ParticleSample) -> None:
    if "texture" not in settings.layer.methods:
        raise InputError(_NO_TEXTURE)
    _refuse_plate(settings)


def _refuse_plate(settings: Settings) -> None:
    if settings.render.plate:
        raise InputError(
            'texture has no camera to project a plate from; use render.background = "transparent"'
        )


METHOD = Method(_draw, needs="texture", check_run=_check_run)
