"""What follows every method: alpha or a plate, the lens and the shutter, whitewater, overlays."""

import functools
from dataclasses import replace

import torch
from torch import Tensor

from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.film.alpha import cut_out
from volfluid.renderers.film.blur import blur_for, unblurred
from volfluid.renderers.film.color_bar import with_color_bar
from volfluid.renderers.film.data_layers import data_layers, scene_depth
from volfluid.renderers.film.debug_views import debug_view
from volfluid.renderers.film.shadow_catcher import floor_shadow, split_from_plate
from volfluid.renderers.film.visible_points import sight_of
from volfluid.renderers.film.whitewater import whitewater_layer
from volfluid.renderers.image import Image, opacity_of, plain_image
from volfluid.renderers.method import Method


@torch.no_grad()
def finish(
    context: RenderContext, method: Method, raw: RawImage, *, whitewater: bool = True
) -> Image:
    """Return the picture that a `method` has drawn, as it is shown."""
    if context.settings.render.view == "color":
        image = _composited(context, method, raw, whitewater=whitewater)
    else:
        image = debug_view(context, raw)

    find_depth = None
    if raw.has_geometry and method.needs != "texture":
        find_depth = functools.partial(scene_depth, sight_of(context, raw))
    return replace(image, pixel_aspect=context.view.pixel_aspect, find_scene_depth=find_depth)


def _composited(
    context: RenderContext, method: Method, raw: RawImage, *, whitewater: bool
) -> Image:
    """Return the picture on its background, with its blur, its whitewater and any layers."""
    # A user's method sees the camera's settings and blurs for itself. A texture has no camera.
    is_sharp = not raw.is_blurred and method.needs not in ("frame", "texture")
    blurs = is_sharp and context.has_blur
    has_layers = context.has_layers and method.needs != "texture"

    if context.plate is None:
        image = _on_background(context, raw, blurs=blurs, has_layers=has_layers)
    else:
        image = _over_plate(context, raw, context.plate, blurs=blurs)
    layers = dict(image.layers)

    white = context.prepared.frame.whitewater
    if whitewater and white:
        is_traced = method.traces_whitewater
        layers["whitewater"] = whitewater_layer(context, white, image, is_traced=is_traced)
        image = _lay_over(layers["whitewater"], image)
    elif has_layers:
        layers["whitewater"] = torch.zeros_like(layers["foreground"])
    image = replace(image, layers=layers | data_layers(context, raw) if has_layers else {})

    if not image.has_geometry:  # what it has was a stand-in, for the steps above
        blank = plain_image(image.color)
        image = replace(image, mask=blank.mask, normal=blank.normal, depth=blank.depth)
    if raw.color_bar is not None:
        image = with_color_bar(image, raw.color_bar)
    return image


def _on_background(
    context: RenderContext, raw: RawImage, *, blurs: bool, has_layers: bool
) -> Image:
    """Return the picture on the environment or on transparency, with the layers if asked for."""
    image = replace(raw.plain(), layers={})
    blur = blur_for(context, image) if blurs else unblurred
    is_transparent = context.settings.render.background == "transparent"
    if not (is_transparent or has_layers):
        return blur(image)

    foreground = blur(cut_out(context, image) if image.alpha is None else image)
    shown = foreground if is_transparent else blur(image)
    if not has_layers:
        return shown
    layers = {"foreground": _rgba(foreground), "shadow": floor_shadow(context, raw)}
    return replace(shown, layers=layers)


def _over_plate(context: RenderContext, raw: RawImage, plate: Tensor, *, blurs: bool) -> Image:
    """Return the picture over a `plate`, with the two layers that it is made of."""
    foreground, shadow = split_from_plate(context, raw, plate, blurs=blurs)
    layers = {"foreground": _rgba(foreground), "shadow": shadow}
    shadowed = replace(foreground, color=shadow * plate, alpha=None, is_filmic=False, layers=layers)
    return _lay_over(layers["foreground"], shadowed)


def _rgba(image: Image) -> Tensor:
    return torch.cat([image.color, opacity_of(image)[..., None]], 2)


def _lay_over(layer: Tensor, image: Image) -> Image:
    """Lay a premultiplied (H, W, 4) `layer` over `image`, by Porter and Duff's "over"."""
    transparency = 1 - layer[..., 3]
    color = layer[..., :3].addcmul(transparency[..., None], image.color)
    if image.alpha is None:
        return replace(image, color=color)
    return replace(image, color=color, alpha=1 - transparency * (1 - image.alpha))
