"""The liquid's shadow and its caustics, from where the sun's rays end."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.bounds import enclosing
from volfluid.core.inline import FAR
from volfluid.core.tensors import dot
from volfluid.renderers.camera import View
from volfluid.renderers.deposit import COARSEST, Points, deposit
from volfluid.renderers.foam import foam_shadow
from volfluid.renderers.lattices import no_lattice
from volfluid.renderers.light_maps import floor_area, plate_size, unshadowed, with_shadow
from volfluid.renderers.lighting import Lighting
from volfluid.renderers.photons import Photons
from volfluid.renderers.props import NOTHING
from volfluid.renderers.stage import Stage

_MOST_FLOOR_TEXELS = 1_500_000


def _gaps(position: Tensor, landed: Tensor) -> Tensor:
    """Return how far each photon lands from its neighbours: the nearer one, on the wider axis."""
    widest = torch.zeros_like(position[..., 0])
    for axis in (0, 1):
        step, both = position.diff(dim=axis), landed & landed.roll(1, axis)
        gap = torch.cat([widest.narrow(axis, 0, 1), dot(step, step)], axis).masked_fill_(~both, FAR)
        widest = widest.maximum(gap.minimum(gap.roll(-1, axis)))
    return widest.sqrt_()


def sunlight(stage: Stage, view: View, photons: Photons) -> Lighting:
    """Return the lighting that `photons` give."""
    which, coverage, depth = photons.ends[3].unbind(2)
    pitch, landed = 1 / view.focal, which > NOTHING
    rows = landed.view(-1).nonzero()[:, 0]
    position, normal, power = (part.view(-1, 3).index_select(0, rows) for part in photons.ends[:3])
    if stage.frame.whitewater is not None:
        power = power * foam_shadow(stage, view).view(-1, 1)[rows]
    spread = _gaps(photons.ends[0], landed).view(-1)[rows]
    points = Points(position, normal, power, which.reshape(-1)[rows], spread)

    assert stage.liquid_bounds is not None
    high = stage.liquid_bounds[1]
    sun = np.array(stage.optics.sun)
    height = max(high[1] - stage.props.floor_height, 0) * stage.has_floor
    cast = stage.liquid_bounds - sun * height / max(sun[1], 0.2)
    bounds = enclosing([stage.liquid_bounds, cast]) + np.array([[-1], [1]]) * (
        0.6 * height + 4 * pitch
    )
    # A low sun's photons land farther apart, and would leave stripes on finer texels.
    area = floor_area(stage, bounds, pitch / max(sun[1], 0.5), _MOST_FLOOR_TEXELS, COARSEST)
    size = plate_size(stage, 1.25 * pitch)
    floor, plates = (
        part * (stage.optics.sunlight * pitch**2) for part in deposit(stage, points, area, size)
    )
    light = replace(
        unshadowed(stage),
        caustics=replace(area, texels=floor.view(-1)),
        plates=torch.cat([plates.view(-1), plates.new_zeros(3)]),
        plate_size=size,
        beams=photons.beams or no_lattice(stage.device),
    )
    return with_shadow(light, view, coverage, depth)
