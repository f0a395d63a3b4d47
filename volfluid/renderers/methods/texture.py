"""`texture`: 2D smoke as ink on white paper, with no camera."""

import torch

from volfluid.core.display import radiance_shown_as
from volfluid.core.errors import InputError
from volfluid.renderers.context import Method, RenderContext
from volfluid.renderers.image import RawImage
from volfluid.renderers.textures import fitted
from volfluid.scene.layers import layer_of
from volfluid.scene.schema import Scene

_NO_TEXTURE = "texture draws only 2D smoke; choose another method, such as raymarch"


def _draw(context: RenderContext) -> RawImage:
    if (ink := context.prepared.frame.texture) is None:
        raise InputError(_NO_TEXTURE)
    through = (-fitted(ink, (context.view.width, context.view.height), 0.0)).exp()
    color = radiance_shown_as(through ** (1 / 2.2), context.exposure)
    mask = 1 - through.amin(2)
    return context.image(color, mask, torch.zeros_like(color), torch.zeros_like(mask))


def _check(scene: Scene, _sample: object) -> None:
    if "texture" not in layer_of(scene).methods:
        raise InputError(_NO_TEXTURE)


METHOD = Method(_draw, "texture", check_scene=_check)
