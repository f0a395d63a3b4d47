"""`texture`: 2D smoke as ink on white paper, with no camera."""

import torch

from volfluid.core.display import radiance_shown_as
from volfluid.core.errors import InputError
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.method import Method
from volfluid.renderers.textures.images import fitted
from volfluid.scene.layers import layer_of
from volfluid.scene.schema import Scene

_NO_TEXTURE = "texture draws only 2D smoke; choose another method, such as raymarch"


def _require_paper(scene: Scene) -> None:
    if scene.render.plate:
        raise InputError(
            'texture has no camera to project a plate from; use render.background = "transparent"'
        )


def _draw(context: RenderContext) -> RawImage:
    smoke = context.prepared.frame.smoke
    if smoke is None or (ink := smoke.texture) is None:
        raise InputError(_NO_TEXTURE)
    _require_paper(context.scene)
    through = (-fitted(ink, (context.view.width, context.view.height), 0.0)).exp()
    color = radiance_shown_as(through ** (1 / 2.2), context.exposure)
    mask = 1 - through.amin(2)
    return context.image(color, mask, torch.zeros_like(color), torch.zeros_like(mask))


def _check(scene: Scene, _sample: object) -> None:
    if "texture" not in layer_of(scene).methods:
        raise InputError(_NO_TEXTURE)
    _require_paper(scene)


METHOD = Method(_draw, "texture", check_scene=_check)
