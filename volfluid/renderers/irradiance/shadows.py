"""The fill lights' shadows, as photons of negative power (Jensen and Christensen, 1995).

One lands wherever a blocked ray would have. It is spread by the light's size times the way from
the blocker, so a shadow is sharp at the contact and softens with the distance.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch

from volfluid.core.runtime import (
    Cost,
    Floats,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.cameras.view import View, make_view, pixel_ray
from volfluid.renderers.features import WITHOUT_LIQUID
from volfluid.renderers.intersect import intersect_fronts, intersect_solids
from volfluid.renderers.irradiance.density_estimation import IrradianceSamples
from volfluid.renderers.irradiance.photons import Photons
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.hit import CUBES, FLOOR, MISS, RAY_OFFSET, Hit
from volfluid.renderers.shapes.intersect import World
from volfluid.solids.transforms import view_basis

OVERLAP = 0.6  # how far a photon spreads, over the gap to the next. An even grid ripples by 0.1 %
_LANDINGS = 4  # of one ray, behind its blocker
_FEWEST, _MOST = 16, 250_000  # photons across each solid, and for all solids and lights


@dataclass
class _Blockers:
    """A ball around each solid, and then around any debris."""

    centres: Vectors
    radii: Floats
    side: int  # photons across each


def _empty(count: int, device: torch.device) -> IrradianceSamples:
    position, normal, power = torch.empty((3, count, 3), device=device)
    return IrradianceSamples(position, normal, power, *torch.empty((2, count), device=device))


@func
def penumbra(radius: float, distance: float, cosine: float) -> float:
    """Return the standard deviation of a light's rays on a surface, a distance behind a point."""
    return float(radius * distance * qd.rsqrt(2.0 * qd.max(cosine, 0.2)))


@func
def _land(
    out: IrradianceSamples, i: int, light: DirectionalLight, hit: Hit, point: Vec, size: Vec
) -> None:
    """Write a photon. Its `size` is its area, its pitch and its way from the blocker."""
    cosine = hit.normal.dot(light.direction)
    blur = penumbra(light.radius, size.z, cosine)
    out.position[i], out.normal[i], out.power[i] = point, hit.normal, vec(size.x)
    out.primitive[i] = float(hit.primitive)
    out.spread[i] = qd.sqrt((OVERLAP * size.y / qd.max(cosine, 0.25)) ** 2 + blur**2)


@kernel(shapes=WITHOUT_LIQUID)
def _behind_liquid(
    world: World,
    shapes: Static,
    light: DirectionalLight,
    view: View,
    photons: Photons,
    out: IrradianceSamples,
) -> None:
    """Continue the ray of each of the `photons` that the liquid took, straight to what it hits."""
    schedule(Cost.MEDIUM)
    for i in range(view.width * view.height):
        out.primitive[i] = float(MISS)
        if photons.coverage[i] > 0.0:
            origin, direction = pixel_ray(view, i % view.width + 0.5, i // view.width + 0.5)
            hit = intersect_solids(world, shapes, origin, direction)
            if hit.primitive != MISS and hit.distance > photons.depth[i]:
                size = vec(photons.coverage[i], 1.0 / view.focal, hit.distance - photons.depth[i])
                _land(out, i, light, hit, origin + hit.distance * direction, size)


def liquid_shadow_photons(
    prepared: PreparedFrame, light: DirectionalLight, view: View, photons: Photons
) -> IrradianceSamples:
    """Return what the liquid takes from a light. A power of 1 is that of one pixel of `view`."""
    out = _empty(view.width * view.height, prepared.device)
    _behind_liquid(*prepared.without_liquid, light, view, photons, out)
    return out


@kernel(shapes=WITHOUT_LIQUID)
def _behind_solids(
    world: World,
    shapes: Static,
    light: DirectionalLight,
    view: View,
    blockers: _Blockers,
    out: IrradianceSamples,
) -> None:
    """Send a square of rays at each blocker. Follow those that meet it first through all behind."""
    schedule(Cost.MEDIUM)
    for ray in range(blockers.radii.shape[0] * blockers.side**2):
        blocker, side = ray // blockers.side**2, blockers.side
        pitch = 2.0 * blockers.radii[blocker] / side
        x, y = ray % side + 0.5 - 0.5 * side, ray // side % side + 0.5 - 0.5 * side
        point = blockers.centres[blocker] + pitch * (x * view.right + y * view.up)
        point -= (point - view.position).dot(view.forward) * view.forward
        hit = intersect_solids(world, shapes, point, view.forward)
        first = qd.select(hit.primitive >= CUBES, world.geometry.count, hit.primitive)
        goes_on, way = first == blocker, -hit.distance
        for landing in range(ray * _LANDINGS, (ray + 1) * _LANDINGS):
            out.primitive[landing] = float(MISS)
            if goes_on:
                point += (hit.distance + RAY_OFFSET) * view.forward
                way += hit.distance
                hit = intersect_fronts(world, shapes, point, view.forward)
                goes_on = hit.primitive > FLOOR
                if hit.primitive != MISS:
                    size = vec((pitch * view.focal) ** 2, pitch, way + hit.distance)
                    _land(out, landing, light, hit, point + hit.distance * view.forward, size)


def solid_shadow_photons(
    prepared: PreparedFrame, light: DirectionalLight, pitch: float, share: float
) -> IrradianceSamples:
    """Return what the solids take from a light, which has this `share` of all light.

    A power of 1 is that of a square of side `pitch`.
    """
    bounds = np.array(prepared.solid_bounds)
    centres, radii = bounds.mean(1), np.linalg.norm(bounds[:, 1] - bounds[:, 0], axis=1) / 2
    side = max(round(min(2 * radii.max() / pitch, math.sqrt(_MOST * share / len(radii)))), _FEWEST)
    axes = view_basis(-np.array(light.direction))
    view = make_view(
        ((centres @ axes[2] - radii).min() - 1) * axes[2], axes, 1 / pitch, (1, 1), True
    )
    out = _empty(len(radii) * side**2 * _LANDINGS, prepared.device)
    blockers = _Blockers(prepared.tensor(centres), prepared.tensor(radii), side)
    _behind_solids(*prepared.without_liquid, light, view, blockers, out)
    return out
