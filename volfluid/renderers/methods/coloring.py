"""The values that `surface` and `particles` colour by, and the scale that they share."""

import math

import torch
from torch import Tensor

from volfluid.core.color.ramp import ramp
from volfluid.core.maths.tensors import length
from volfluid.core.neighbours.interpolation import number_density
from volfluid.core.particles import Particles, require_attributes
from volfluid.core.runtime import floats
from volfluid.core.statistics.crowding import require_uncrowded
from volfluid.core.statistics.ranges import magnitudes, range_of
from volfluid.renderers.context import RenderContext
from volfluid.renderers.image import DISPLAY_GAMMA, ColorBar, rounded_end
from volfluid.renderers.method import ParticleSample
from volfluid.scene.settings import RenderSettings, Settings, SimulationSettings
from volfluid.solids.shapes import geometry_of
from volfluid.solids.transforms import Array
from volfluid.solvers.extent import source_bounds
from volfluid.volume.mixture import mixed_colors

_COMPUTED = "speed", "density", "material"  # what it can colour by, besides attributes
_UNITS = {"speed": "m/s", "velocity": "m/s", "density": "kg/m³", "pressure": "Pa"}
# Shading would not show on darker colours than these, which are chosen by eye.
_RAMP_START = 0.2
_DARKEST_MATERIAL = 0.02
# Of the rest density: from about what a lone particle has to a compressed liquid's.
_LEAST_DENSITY = 0.3
_MOST_DENSITY = 1.1
_NARROWEST_RANGE = 1e-4  # over the size of its values. Below it, they count as all alike

Range = list[float]  # a low and a high end


def check_color_by(settings: Settings, sample: ParticleSample) -> None:
    """Refuse a `render.color_by` that is neither computed nor an attribute of the particles."""
    name = settings.render.color_by
    if name not in _COMPUTED:
        require_attributes(sample(), [name], "render.color_by", _COMPUTED)


def material_colors(context: RenderContext) -> Tensor | None:
    """Return each particle's own (N, 3) sRGB colour, if the picture is to show that."""
    prepared = context.prepared
    liquid = prepared.frame.particles
    if context.settings.render.color_by != "material" or "material" in liquid.attributes:
        return None

    mixture = prepared.settings.mixture
    shares = prepared.shares
    if shares is None:
        shares = torch.zeros((len(liquid), len(mixture.share_names)), device=prepared.device)
    linear = mixed_colors(shares, mixture, prepared.spacing)
    return linear.clamp_min(_DARKEST_MATERIAL) ** (1 / DISPLAY_GAMMA)


def colored_values(context: RenderContext) -> tuple[Tensor, ColorBar]:
    """Return the value of each of the frame's particles, of which there are some, and the scale."""
    settings = context.settings
    frame = context.prepared.frame
    liquid = frame.particles
    check_color_by(settings, lambda: liquid)

    name = settings.render.color_by
    attributes = {"id": liquid.ids} | liquid.attributes
    if name == "speed":  # up to about that of a fall through the height that is in view
        values = _speeds(liquid)
        fall_speed = math.sqrt(settings.fluid.gravity_scale * context.height_in_view)
        ends = [0.0, rounded_end(fall_speed)]
    elif name in attributes:
        values = magnitudes(attributes[name])
        known = frame.ranges.get(name) or foreseen_range(settings, name)
        ends = known or range_of(attributes[name])
    else:
        points = context.prepared.local_points(liquid.positions)
        require_uncrowded(points, 1.0)
        rest_density = settings.fluid.density
        values = rest_density * number_density(points)
        ends = [_LEAST_DENSITY * rest_density, _MOST_DENSITY * rest_density]
    return values, _color_bar(settings.render, ends)


def colors_of(values: Tensor, scale: ColorBar) -> Tensor:
    """Return the (..., 3) sRGB colours that the bar has for `values`."""
    share = ((values - scale.low) / (scale.high - scale.low)).clamp(0, 1)
    return ramp(scale.start + (1 - scale.start) * share)


def _speeds(liquid: Particles) -> Tensor:
    if liquid.velocities is None:
        return torch.zeros(len(liquid), device=liquid.positions.device)
    return length(floats(liquid.velocities))


def _color_bar(render: RenderSettings, usual: Range) -> ColorBar:
    """Return the scale: the user's range, or else the `usual` one, widened if it is a point."""
    low, high = render.color_range or usual
    if not render.color_range and high - low <= _NARROWEST_RANGE * max(abs(low), abs(high)):
        margin = 0.1 * abs(low) or 1.0
        low -= margin
        high += margin

    name = render.color_by
    unit = _UNITS.get(name.lower()) if render.color_unit is None else render.color_unit
    title = f"{name[:20]}, {unit}" if unit else name[:30]  # as much as fits over the bar
    return ColorBar(title, low, high, _RAMP_START)


def foreseen_range(settings: Settings, name: str) -> Range | None:
    """Return the range of a value in a simulation, which must be known before its frames are."""
    if name in settings.mixture.share_names:
        return [0.0, 1.0]

    simulation = settings.simulation
    boxes = source_bounds(simulation.sources, settings.boundaries.tank)
    if boxes and name == "pressure":
        return [0.0, rounded_end(_highest_pressure(simulation, boxes))]
    if simulation.emitters and name == "id":
        return [0.0, rounded_end(_particle_count(simulation))]
    return None


def _highest_pressure(simulation: SimulationSettings, source_boxes: list[Array]) -> float:
    """Return the pascals under the liquid's greatest height, where the fastest jet stops."""
    tank = simulation.boundaries.tank
    bottom = tank.min[1] if tank else min(box[0, 1] for box in source_boxes)
    top = max(box[1, 1] for box in source_boxes)
    hydrostatic = simulation.fluid.gravity_scale * (top - bottom)
    dynamic = max((emitter.speed**2 / 2 for emitter in simulation.emitters), default=0.0)
    return float(simulation.fluid.density * (hydrostatic + dynamic))


def _particle_count(simulation: SimulationSettings) -> float:
    """Return about how many particles the run will have made by its end."""
    volume = sum(geometry_of(liquid.shape).volume for liquid in simulation.liquids)
    for emitter in simulation.emitters:
        seconds = min(emitter.stop, simulation.time.duration) - emitter.start
        volume += emitter.area * emitter.speed * max(seconds, 0)
    return volume / simulation.fluid.spacing**3
