"""Views for debugging a method, in place of its picture."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.display import radiance_shown_as
from volfluid.core.errors import InputError
from volfluid.core.ramp import ramp
from volfluid.core.transfer import to_device
from volfluid.renderers.context import RenderContext
from volfluid.renderers.film.color_bar import with_color_bar
from volfluid.renderers.image import ColorBar, Image
from volfluid.renderers.textures.images import fitted
from volfluid.solvers.extent import swept_bounds
from volfluid.volume.volume import fill_at

_MOST_STEPS = 400


def _slice(context: RenderContext) -> Tensor:
    """Return the fill across the tank or the liquid, with y upward or else z downward."""
    prepared, settings, tank = context.prepared, context.scene.render, context.scene.tank
    volume, around = prepared.frame.volume, prepared.liquid_bounds
    around = np.array([[-1.0] * 3, [1.0] * 3]) if around is None else around
    bounds = swept_bounds(tank) if tank else around * prepared.spacing + prepared.origin
    axis = "xyz".index(settings.slice_axis)
    bounds[:, axis] = bounds[0, axis] + settings.slice_at * (bounds[1, axis] - bounds[0, axis])
    pixel = max(np.ptp(bounds, axis=0)) / max(context.view.width, context.view.height)
    lines = [
        torch.linspace(low, high, math.ceil((high - low) / pixel) + 1, dtype=torch.float64)
        for low, high in bounds.T
    ]
    points = torch.stack(torch.meshgrid(*lines, indexing="ij"), -1)
    plane = fill_at(volume, to_device(points, prepared.device)).select(axis, 0)
    plane = (plane.flip(0), plane.T, plane.T.flip(0))[axis]
    return fitted(plane[..., None], (context.view.width, context.view.height), 0.0)[..., 0]


def debug_view(context: RenderContext, image: Image, counts: dict[str, Tensor]) -> Image:
    """Show `render.view` in false colour. Each scale is the same on every frame."""
    name, mask = context.scene.render.view, image.mask[..., None]
    spacing = context.prepared.spacing
    if name == "normals":
        return replace(
            image, color=radiance_shown_as((image.normal / 2 + 0.5) * mask, image.exposure)
        )
    in_view = (
        context.prepared.pixel * context.view.height * spacing
    )  # metres, at the point looked at
    if name == "slice":
        values, scale, mask = _slice(context), ColorBar("fill", 0, 1), torch.ones_like(mask)
    elif name == "depth":
        middle = math.hypot(*context.view.position) * spacing
        low, high = (
            float(f"{end:.2g}") for end in (max(middle - in_view / 2, 0), middle + in_view / 2)
        )
        values, scale = image.depth, ColorBar("depth, m", low, max(high, low + in_view))
    elif name not in counts:
        raise InputError(
            f"render.view: this method has no '{name}'; choose normals, depth or slice"
        )
    elif name == "thickness":
        values = counts[name] * spacing
        scale = ColorBar("thickness, m", 0, float(f"{in_view / 2:.2g}"))
    else:
        values, mask = counts[name], torch.ones_like(mask)
        scale = ColorBar(
            name, 0, context.scene.render.bounces if name == "bounces" else _MOST_STEPS
        )
    colors = ramp((values.reshape(image.mask.shape) - scale.low) / (scale.high - scale.low)) * mask
    return with_color_bar(replace(image, color=radiance_shown_as(colors, image.exposure)), scale)
