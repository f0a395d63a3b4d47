"""Caustics, and the liquid's shadow: irradiance maps made from where the sun's photons land."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import pad

from volfluid.core.maths.bounds import enclosing
from volfluid.core.maths.inline import FAR, lesser
from volfluid.core.runtime import Cost, Floats, Vectors, kernel, qd, schedule, span, tasks
from volfluid.renderers.camera import View
from volfluid.renderers.lighting.deposit import COARSEST, LightSamples, deposit
from volfluid.renderers.lighting.irradiance import Lighting
from volfluid.renderers.lighting.layout import floor_area, map_size, unshadowed, with_shadow
from volfluid.renderers.lighting.photons import Photons
from volfluid.renderers.lighting.sun import sun_of
from volfluid.renderers.textures import beside
from volfluid.renderers.world.dense_grid import DenseGrid, no_grid
from volfluid.renderers.world.hit import MISS
from volfluid.renderers.world.prepared import PreparedFrame
from volfluid.renderers.world.streaks import sun_transmission

_MOST_FLOOR_TEXELS = 1_500_000


@kernel
def _gaps(width: int, height: int, position: Vectors, primitive: Floats, out: Floats) -> None:
    """Estimate each photon's footprint, from where its neighbours in the sun's view land.

    It is the distance to the nearer neighbour along x or along y, whichever is larger.
    """
    schedule(Cost.ROW)
    for task in range(tasks(height, width)):
        y, first, end = span(task, width)
        for x in range(first, end):
            photon, widest = y * width + x, 0.0
            if primitive[photon] > MISS:
                for axis in qd.static(range(2)):
                    nearest, others = FAR, qd.Vector(beside(photon, x, y, width, height, axis))
                    for k in qd.static(range(2)):
                        if others[k] != photon and primitive[others[k]] > MISS:
                            gap = position[others[k]] - position[photon]
                            nearest = lesser(nearest, gap.norm_sqr())
                    widest = qd.max(widest, nearest)
            out[photon] = qd.sqrt(widest)


def caustic_lighting(
    prepared: PreparedFrame,
    view: View,
    photons: Photons,
    beams: DenseGrid | None = None,
    *,
    smooth: bool = True,
) -> Lighting:
    """Return the lighting that the `photons` of the sun's `view` give. It has no sky light yet.

    Sparse photons are spread out to `smooth` the maps. Otherwise they are noisy, but sharp.
    """
    pitch, spread, power = 1 / view.focal, torch.zeros_like(photons.primitive), photons.power
    if prepared.frame.whitewater is not None:
        power = power * sun_transmission(prepared, view).view(-1, 1)
    if smooth:
        _gaps(view.width, view.height, photons.position, photons.primitive, spread)
    samples = LightSamples(photons.position, photons.normal, power, photons.primitive, spread)

    assert prepared.liquid_bounds is not None
    high = prepared.liquid_bounds[1]
    source = sun_of(prepared.scene)
    sun = np.array(source.direction)
    height = max(high[1] - prepared.geometry.floor_height, 0) * prepared.has_floor
    cast = prepared.liquid_bounds - sun * height / max(sun[1], 0.2)
    bounds = enclosing([prepared.liquid_bounds, cast]) + np.array([[-1], [1]]) * (
        0.6 * height + 4 * pitch
    )
    # A low sun's photons land farther apart, and would leave stripes on finer texels.
    area = floor_area(prepared, bounds, pitch / max(sun[1], 0.5), _MOST_FLOOR_TEXELS, COARSEST)
    size = map_size(prepared, 1.25 * pitch)
    floor, solids = deposit(prepared, samples, area, size, source.irradiance * pitch**2)
    light = replace(
        unshadowed(prepared),
        caustics=replace(area, texels=floor.view(-1)),
        solid_maps=pad(solids.view(-1), (0, 3)),
        map_size=size,
        beams=beams or no_grid(prepared.device),
    )
    return with_shadow(light, view, photons.coverage, photons.depth)
