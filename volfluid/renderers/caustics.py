"""The liquid's shadow, and the sunlight that comes through it.

Photons leave the sun on a regular grid that is fixed to the world, so their pattern changes only as
the liquid does and nothing flickers.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.bounds import corners, enclosing
from volfluid.core.inline import FAR
from volfluid.core.runtime import Bits, Ints, Static, Vec, Vectors, func, ivec, kernel, qd, vec
from volfluid.core.tensors import dot
from volfluid.renderers.camera import View, make_view, pixel_ray
from volfluid.renderers.deposit import COARSEST, Points, deposit
from volfluid.renderers.foam import foam_shadow
from volfluid.renderers.lattices import Lattice, lattice_over, no_lattice
from volfluid.renderers.lighting import FloorMap, Lighting, blank_map
from volfluid.renderers.liquid import INSIDE, LIQUID, NUDGE, OUTSIDE, Liquid, first_hit
from volfluid.renderers.optics import split, transmittance
from volfluid.renderers.props import NOTHING, Props, plate_count
from volfluid.renderers.sampling import scramble, to_unit
from volfluid.renderers.stage import Optics, Stage
from volfluid.renderers.textures import least_nearby, soften
from volfluid.solids.shapes import Array, basis

_FINEST_PITCH = 0.2  # spacings; the surface has no detail that finer photons would show
_PIXELS_PER_PHOTON = 1.7
_MOST_PHOTONS = 400_000
_MOST_FLOOR_TEXELS, _MOST_PLATE_TEXELS = 1_500_000, 400_000
_MOST_BOUNCES = 24
_MOST_BEAM_NODES, _BEAM_ONE = 1_500_000, 4096.0


class Photons(NamedTuple):
    """Where the sun's rays end."""

    # (4, height, width, 3) in the sun's view: the position; the normal; the share that arrives; and
    # what it lands on, the liquid's coverage and the depth of the liquid.
    ends: Tensor
    beams: Lattice | None = None  # see `Lighting`


def sun_view(
    stage: Stage, coarseness: float = 1.0, shift: tuple[float, float] = (0, 0)
) -> View | None:
    """Return the parallel view from the sun that holds the liquid, if it casts a shadow."""
    receivers = stage.has_floor or stage.solids or any(stage.optics.scattering)
    if stage.liquid_bounds is None or not stage.optics.sunlight or not receivers:
        return None
    axes = basis(-np.array(stage.optics.sun))
    seen = corners(stage.liquid_bounds) @ axes.T
    pitch = coarseness * max(_FINEST_PITCH, _PIXELS_PER_PHOTON * stage.pixel)
    while np.prod(np.ptp(seen[:, :2], axis=0) / pitch + 8) > _MOST_PHOTONS:
        pitch *= math.sqrt(2)
    first, last = np.floor(seen[:, :2].min(0) / pitch) - 4, np.ceil(seen[:, :2].max(0) / pitch) + 4
    nearest = (corners(enclosing([stage.liquid_bounds, *stage.solid_bounds])) @ axes[2]).min()
    position = np.array([*((first + last) / 2 + shift) * pitch, math.floor(nearest) - 1]) @ axes
    width, height = (int(count) for count in last - first)
    return make_view(position, axes, 1 / pitch, (width, height), True)


def floor_area(stage: Stage, bounds: Array, texel: float, most: int, multiple: int) -> FloorMap:
    """Return a map over `bounds` that is fixed to the world, with no more than `most` texels."""
    while np.prod((bounds[1] - bounds[0])[::2] / texel) > most:
        texel *= math.sqrt(2)
    first, last = np.floor(bounds[0] / texel / multiple), np.ceil(bounds[1] / texel / multiple)
    width, _, height = (int(count) * multiple for count in last - first)
    return FloorMap(blank_map(stage).texels, tuple(first * multiple * texel), texel, width, height)


def plate_size(stage: Stage, texel: float) -> int:
    plates = sum(plate_count(solid) for solid in stage.solids)
    wanted = max((2 * solid.half.max() / texel for solid in stage.solids), default=0)
    allowed = math.sqrt(_MOST_PLATE_TEXELS / max(plates, 1))
    return max(1, round(min(wanted, allowed) / COARSEST)) * COARSEST


def unshadowed(stage: Stage) -> Lighting:
    """Return lighting with no liquid's shadow and no light but the direct sun."""
    size, blank = plate_size(stage, 1.0), blank_map(stage)
    plates = blank.texels.new_zeros(sum(map(plate_count, stage.solids)) * size * size * 3 + 1)
    nowhere = make_view(np.zeros(3), np.eye(3), 1.0, (2, 2), True)
    return Lighting(
        (0.0, 0.0, 0.0),
        blank,
        blank,
        plates,
        size,
        0,
        nowhere,
        blank.texels,
        no_lattice(stage.device),
    )


def with_shadow(light: Lighting, view: View, coverage: Tensor, depth: Tensor) -> Lighting:
    """Add the liquid's soft shadow, from its (height, width) coverage and depth in `view`."""
    soft = soften(coverage[..., None], 2)[..., 0]
    nearest = least_nearby(torch.where(coverage > 0, depth, FAR), 3)
    return replace(light, sun_view=view, shadow=torch.stack([soft, nearest, soft], 2).view(-1))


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
    sun, height = (
        np.array(stage.optics.sun),
        max(high[1] - stage.props.floor_height, 0) * stage.has_floor,
    )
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
        plates=torch.cat([plates.view(-1), plates.new_zeros(1)]),
        plate_size=size,
        beams=photons.beams or no_lattice(stage.device),
    )
    return with_shadow(light, view, coverage, depth)


@func
def _leave_beam(
    box: Lattice,
    beams: Ints,
    optics: Optics,
    o: Vec,
    d: Vec,
    distance: float,
    power: Vec,
    key: Bits,
) -> None:
    """Add a photon's power and direction to the nodes along its way, once in each cell."""
    along, counter = to_unit(key) / box.scale, key
    while along < distance:
        counter = scramble(counter)
        jitter = vec(int(counter & 255), int(counter >> 8 & 255), int(counter >> 16 & 255)) / 256.0
        node = qd.floor((o + along * d - box.corner) * box.scale + jitter, qd.i32)
        if node.min() >= 0 and (node < ivec(box.nx, box.ny, box.nz)).all():
            left = _BEAM_ONE * power * transmittance(optics.extinction, along)
            at, count = 3 * ((node.x * box.ny + node.y) * box.nz + node.z), beams.shape[0] // 2
            for k in qd.static(range(3)):
                beams[at + k] += int(left[k] + 0.5)
                beams[count + at + k] += int(left.y * d[k])
        along += 1.0 / box.scale


@kernel
def _shoot(
    props: Props,
    liquid: Liquid,
    optics: Optics,
    kind: Static,
    meshes: Static,
    view: View,
    seed: int,
    box: Lattice,
    beams: Ints,
    out: Vectors,
) -> None:
    qd.loop_config(block_dim=128)
    for photon in range(view.width * view.height):
        o, d = pixel_ray(view, photon % view.width + 0.5, photon // view.width + 0.5)
        power, side, depth, normal, which = vec(1.0), OUTSIDE, 0.0, vec(0.0), NOTHING
        key = scramble(scramble(qd.u32(seed)) + qd.u32(photon))
        for bounce in range(_MOST_BOUNCES):
            t, normal, which = first_hit(props, liquid, kind, meshes, o, d, side, True)
            if which == NOTHING:
                break
            if side == INSIDE:
                if beams.shape[0] > 1:
                    _leave_beam(box, beams, optics, o, d, t, power, scramble(~key))
                power *= transmittance(optics.extinction, t)
            o += t * d
            if which != LIQUID:
                break
            if bounce == 0:
                depth = t
            ratio = qd.select(side == OUTSIDE, 1.0 / optics.ior, optics.ior)
            reflectance, mirrored, bent = split(d, normal * side, ratio)
            key = scramble(key)
            bends = reflectance < qd.select(seed, to_unit(key), 0.9)
            if seed == 0:
                power *= qd.select(bends, 1.0 - reflectance, reflectance)
            d, side = qd.select(bends, bent, mirrored), qd.select(bends, -side, side)
            o += NUDGE * side * normal
        count = view.width * view.height
        out[photon], out[count + photon], out[2 * count + photon] = o, normal, power
        out[3 * count + photon] = vec(qd.select(depth > 0.0, which, NOTHING), depth > 0.0, depth)


def shoot(stage: Stage, liquid: Liquid, kind: int, view: View, seed: int = 0) -> Photons:
    """Trace the sun through the liquid.

    With a `seed` of 0 each photon takes the refracted branch, and the rest of its light is lost;
    with any other it chooses at random, which is unbiased but noisy.
    """
    out = torch.empty((4, view.height, view.width, 3), device=stage.device)
    box, nodes = no_lattice(stage.device), 0
    if any(stage.optics.scattering) and stage.liquid_bounds is not None:
        box = lattice_over(stage.liquid_bounds, 2.5 / view.focal, _MOST_BEAM_NODES, stage.device)
        nodes = box.nx * box.ny * box.nz
    sums = out.new_zeros(max(6 * nodes, 1), dtype=torch.int32)
    _shoot(
        stage.props,
        liquid,
        stage.optics,
        kind,
        stage.meshes,
        view,
        seed,
        box,
        sums,
        out.view(-1, 3),
    )
    if not nodes:
        return Photons(out)
    fluence = sums.view(2, box.nx, box.ny, box.nz, 3) * (
        stage.optics.sunlight * (box.scale / view.focal) ** 2 / _BEAM_ONE
    )
    return Photons(out, replace(box, values=soften(fluence, axes=(1, 2, 3)).view(-1)))
