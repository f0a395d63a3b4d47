"""The values that `surface` and `particles` colour by, and the scale that they share."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from volfluid.core.crowding import require_uncrowded
from volfluid.core.maths.tensors import length
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.particles import Particles, require_attributes
from volfluid.core.ramp import ramp
from volfluid.core.ranges import magnitudes, range_of
from volfluid.core.runtime import floats
from volfluid.renderers.context import RenderContext
from volfluid.renderers.image import ColorBar
from volfluid.scene.mixing import share_names
from volfluid.scene.physics import gravity_scale, jet_speed, nozzle_area
from volfluid.scene.schema import Scene
from volfluid.solids.shapes import geometry_of
from volfluid.solvers.extent import source_bounds
from volfluid.solvers.sph.operators.compiled import CompiledNeighbours
from volfluid.volume.mixture import mixed_colors

_COMPUTED = "speed", "density", "material"  # what it can colour by, besides attributes
_UNITS = {"speed": "m/s", "velocity": "m/s", "density": "kg/m³", "pressure": "Pa"}
_DARKEST = 0.2  # of the ramp: shading would not show on darker colours
_BLACK = 0.02  # likewise, for a material
_NARROWEST = 1e-4  # a range over its values, below which they count as all alike


def check_color_by(scene: Scene, sample: Callable[[], Particles | None]) -> None:
    if (name := scene.render.color_by) not in _COMPUTED:
        require_attributes(sample(), [name], "render.color_by", _COMPUTED)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def foreseen_range(scene: Scene, name: str) -> list[float] | None:
    """Return the range of a value in a simulation, which must be known before its frames are."""
    if name in share_names(scene):
        return [0.0, 1.0]
    if not (boxes := source_bounds(scene)):
        return None
    if name == "pressure":  # under the liquid's greatest height, or where a jet stops
        bottom = scene.tank.min[1] if scene.tank else min(box[0, 1] for box in boxes)
        head = gravity_scale(scene.fluid) * (max(box[1, 1] for box in boxes) - bottom)
        head += max((jet_speed(one) ** 2 / 2 for one in scene.emitter), default=0.0)
        return [0.0, _rounded(scene.fluid.density * head)]
    if name == "id" and scene.emitter and scene.fluid.spacing:
        volume = sum(geometry_of(one).volume for one in scene.liquid)
        for one in scene.emitter:
            seconds = min(one.stop or math.inf, scene.time.duration) - one.start
            volume += nozzle_area(one) * jet_speed(one) * max(seconds, 0)
        return [0.0, _rounded(volume / scene.fluid.spacing**3)]
    return None


def _density(context: RenderContext) -> Tensor:
    points = context.prepared.local_points(context.prepared.frame.particles.positions)
    require_uncrowded(points, 1.0)
    neighbours = CompiledNeighbours()
    order, _ = neighbours.find(points)
    found = context.scene.fluid.density * neighbours.density(Smoothing.CUBIC)
    return torch.empty_like(found).index_copy_(0, order.long(), found)


def material_colors(context: RenderContext) -> Tensor | None:
    """Return each particle's own (N, 3) sRGB colour, if the picture is to show that."""
    prepared, liquid = context.prepared, context.prepared.frame.particles
    if context.scene.render.color_by != "material" or "material" in liquid.attributes:
        return None
    if (shares := prepared.shares) is None:
        shares = context.eye.new_zeros((len(liquid), len(share_names(prepared.scene))))
    return mixed_colors(shares, prepared.scene).clamp_min(_BLACK) ** (1 / 2.2)


def colored_values(context: RenderContext) -> tuple[Tensor, ColorBar]:
    """Return the value of each of the frame's particles, of which there are some, and the scale."""
    prepared, scene, name = context.prepared, context.scene, context.scene.render.color_by
    liquid = prepared.frame.particles
    check_color_by(scene, lambda: liquid)
    attributes = {"id": liquid.ids} | liquid.attributes
    if name == "speed":  # up to that of a fall through the height that is in view
        height = prepared.pixel * context.view.height * prepared.spacing
        v = torch.zeros_like(liquid.positions) if liquid.velocities is None else liquid.velocities
        values, ends = (
            length(floats(v)),
            [0.0, _rounded(math.sqrt(gravity_scale(scene.fluid) * height))],
        )
    elif name in attributes:
        values = magnitudes(attributes[name])
        ends = (
            prepared.frame.ranges.get(name)
            or foreseen_range(scene, name)
            or range_of(attributes[name])
        )
    else:
        values, ends = _density(context), [0.3 * scene.fluid.density, 1.1 * scene.fluid.density]
    low, high = scene.render.color_range or ends
    if not scene.render.color_range and high - low <= _NARROWEST * max(abs(low), abs(high)):
        low, high = low - (margin := 0.1 * abs(low) or 1.0), high + margin
    unit = _UNITS.get(name.lower()) if scene.render.color_unit is None else scene.render.color_unit
    return values, ColorBar(f"{name[:20]}, {unit}" if unit else name[:30], low, high, _DARKEST)


def colors_of(values: Tensor, scale: ColorBar) -> Tensor:
    """Return the (..., 3) sRGB colours that the bar has for `values`."""
    share = ((values - scale.low) / (scale.high - scale.low)).clamp(0, 1)
    return ramp(scale.start + (1 - scale.start) * share)
