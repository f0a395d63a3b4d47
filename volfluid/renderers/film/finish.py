"""What follows every method: alpha or a plate, the lens and the shutter, whitewater, overlays."""

import functools
from dataclasses import replace

import torch
from torch import Tensor

from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.film.alpha import with_alpha
from volfluid.renderers.film.color_bar import with_color_bar
from volfluid.renderers.film.data_layers import data_layers, scene_depth
from volfluid.renderers.film.debug_views import debug_view
from volfluid.renderers.film.exposure import exposure_for
from volfluid.renderers.film.points import sight_of
from volfluid.renderers.film.shadow_catcher import floor_shadow, split_from_plate
from volfluid.renderers.film.whitewater import whitewater_layer
from volfluid.renderers.image import Image, plain_image
from volfluid.renderers.method import Method


def _rgba(image: Image) -> Tensor:
    assert image.alpha is not None
    return torch.cat([image.color, image.alpha[..., None]], 2)


def _under(image: Image, layer: Tensor) -> Image:
    """Lay a premultiplied (H, W, 4) `layer` over `image`."""
    clear = 1 - layer[..., 3]
    alpha = None if image.alpha is None else 1 - clear * (1 - image.alpha)
    return replace(image, color=layer[..., :3].addcmul(clear[..., None], image.color), alpha=alpha)


def _on_background(
    context: RenderContext, raw: RawImage, *, blurs: bool, has_layers: bool
) -> Image:
    """Return the picture on its background and with its blur, and any layers that it is made of."""
    image = replace(raw.plain(), layers={})
    if context.plate is not None:
        front, shadow = split_from_plate(context, raw, image, blurs=blurs)
        behind = replace(front, color=shadow * context.plate, alpha=None, is_filmic=False)
        layers = {"foreground": _rgba(front), "shadow": shadow}
        return replace(_under(behind, layers["foreground"]), layers=layers if has_layers else {})

    expose = exposure_for(context, image) if blurs else lambda sharp: sharp

    def cut_out() -> Image:
        return expose(with_alpha(context, image) if image.alpha is None else image)

    is_cut_out = context.scene.render.background == "transparent"
    shown = cut_out() if is_cut_out else expose(image)
    if not has_layers:
        return shown
    front = shown if is_cut_out else cut_out()
    return replace(shown, layers={"foreground": _rgba(front), "shadow": floor_shadow(context, raw)})


def _shown(context: RenderContext, method: Method, raw: RawImage, *, whitewater: bool) -> Image:
    camera = context.scene.camera
    if context.scene.render.view != "color":
        return debug_view(context, raw.plain(), raw.counts)
    is_sharp = not raw.is_exposed and method.needs not in ("frame", "texture")
    blurs = is_sharp and bool(camera.shutter or camera.aperture)
    has_layers = context.has_layers and method.needs != "texture"
    image, white = _on_background(context, raw, blurs=blurs, has_layers=has_layers), None
    if whitewater and context.prepared.frame.whitewater:
        white = whitewater_layer(context, image, is_traced=method.traces_whitewater)
        image = _under(image, white)
    if has_layers:
        white = torch.zeros_like(image.layers["foreground"]) if white is None else white
        image = replace(
            image, layers=image.layers | {"whitewater": white} | data_layers(context, raw)
        )
    if not image.has_geometry:  # it was only lent for the steps above
        none = plain_image(image.color)
        image = replace(image, mask=none.mask, normal=none.normal, depth=none.depth)
    return image if raw.color_bar is None else with_color_bar(image, raw.color_bar)


@torch.no_grad()
def finish(
    context: RenderContext, method: Method, raw: RawImage, *, whitewater: bool = True
) -> Image:
    """Return the picture that a `method` has drawn, as it is shown."""
    image = _shown(context, method, raw, whitewater=whitewater)
    has_depth = raw.has_geometry and method.needs != "texture"
    find_depth = functools.partial(scene_depth, sight_of(context, raw)) if has_depth else None
    return replace(image, pixel_aspect=context.view.pixel_aspect, find_scene_depth=find_depth)
