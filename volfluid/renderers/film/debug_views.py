"""Views for debugging a method, in place of its picture."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.color.ramp import ramp
from volfluid.core.color.tone_mapping import radiance_shown_as
from volfluid.core.errors import InputError
from volfluid.core.pytorch.transfer import to_device
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.film.color_bar import with_color_bar
from volfluid.renderers.image import ColorBar, Image, rounded_end
from volfluid.renderers.textures.images import fitted
from volfluid.solids.transforms import Array
from volfluid.solvers.extent import swept_bounds

_MOST_STEPS = 400  # the top of the scale of the view "steps", chosen by eye
_OF_THE_LIQUID = "depth", "thickness"  # these views are black where there is no liquid


def debug_view(context: RenderContext, raw: RawImage) -> Image:
    """Show `render.view` in false colour. Each scale is the same on every frame."""
    name = context.settings.render.view
    image = raw.plain()
    mask = image.mask[..., None]
    if name == "normals":
        colors = (image.normal / 2 + 0.5) * mask
        return replace(image, color=radiance_shown_as(colors, image.exposure))

    values, scale = _values_and_scale(context, raw, name)
    colors = ramp((values.reshape(image.mask.shape) - scale.low) / (scale.high - scale.low))
    if name in _OF_THE_LIQUID:
        colors = colors * mask
    return with_color_bar(replace(image, color=radiance_shown_as(colors, image.exposure)), scale)


def _values_and_scale(context: RenderContext, raw: RawImage, name: str) -> tuple[Tensor, ColorBar]:
    """Return the value of each pixel in the view of that `name`, and the range of the colours."""
    spacing = context.prepared.spacing
    in_view = context.height_in_view
    if name == "slice":
        return _slice(context), ColorBar("fill", 0, 1)
    if name == "depth":
        middle = math.hypot(*context.view.position) * spacing
        low = rounded_end(max(middle - in_view / 2, 0))
        high = max(rounded_end(middle + in_view / 2), low + in_view)
        return raw.depth, ColorBar("depth, m", low, high)

    if name not in raw.counts:
        raise InputError(
            f"render.view: this method has no '{name}'; choose normals, depth or slice"
        )
    if name == "thickness":
        return raw.counts[name] * spacing, ColorBar("thickness, m", 0, rounded_end(in_view / 2))
    most = context.settings.render.bounces if name == "bounces" else _MOST_STEPS
    return raw.counts[name], ColorBar(name, 0, most)


def _sliced_bounds(context: RenderContext) -> Array:
    """Return the (2, 3) corners in the world of the tank, or else of the liquid."""
    prepared = context.prepared
    tank = context.settings.boundaries.tank
    if tank is not None:
        return swept_bounds(tank)
    local = prepared.liquid_bounds
    if local is None:
        local = np.array([[-1.0] * 3, [1.0] * 3])
    return local * prepared.spacing + prepared.origin


def _slice(context: RenderContext) -> Tensor:
    """Return the (H, W) fill in a plane across the volume, with y upward or else z downward."""
    render = context.settings.render
    axis = "xyz".index(render.slice_axis)
    bounds = _sliced_bounds(context)
    bounds[:, axis] = bounds[0, axis] + render.slice_at * (bounds[1, axis] - bounds[0, axis])

    pixel = max(np.ptp(bounds, axis=0)) / max(context.size)
    coordinates = [
        torch.linspace(low, high, math.ceil((high - low) / pixel) + 1, dtype=torch.float64)
        for low, high in bounds.T
    ]
    points = torch.stack(torch.meshgrid(*coordinates, indexing="ij"), -1)
    volume = context.prepared.frame.volume
    plane = volume.fill_at(to_device(points, volume.device)).select(axis, 0)

    if render.slice_axis != "x":  # x runs to the right
        plane = plane.T
    if render.slice_axis != "y":  # y runs upward
        plane = plane.flip(0)
    return fitted(plane[..., None], context.size, 0.0)[..., 0]
