"""The fill lights' shadows, as photons of negative power (Jensen and Christensen, 1995).

One lands wherever a blocked ray would have. It is spread by the light's size times its distance
from the blocker, so a shadow is sharp at the contact and softens with the distance.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from volfluid.core.pytorch.transfer import upload
from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Static,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.cameras.view import View, make_view
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.intersect import intersect_opaque, intersect_opaque_fronts
from volfluid.renderers.irradiance.density_estimation import IrradianceSamples
from volfluid.renderers.irradiance.detail import FULL_DETAIL, FULL_DETAIL_SOLIDS, detail_levels
from volfluid.renderers.irradiance.photons import Photons, photon_ray
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.prepared import PreparedFrame, per_frame
from volfluid.renderers.shapes.hit import CUBES, FLOOR, MISS, RAY_OFFSET, Hit
from volfluid.renderers.world.traceable import World
from volfluid.solids.transforms import Array, view_basis

OVERLAP = 0.6  # how far a photon spreads, over the gap to the next. An even grid ripples by 0.1 %
_LANDINGS = 4  # the most surfaces behind a blocker that one ray shadows
_FEWEST_ACROSS = 16  # rays across a blocker at the full detail
_MOST_RAYS = 250_000  # for all solids and lights, unless the line above asks for more

# Lower limits on the cosine at a surface, so that a grazing photon is not spread without end.
_PENUMBRA_COSINE = 0.2
_FOOTPRINT_COSINE = 0.25


@dataclass
class _Blockers:
    """Spheres around some solids, or around all cubes, at which a light aims its rays."""

    indices: Ints  # of the solids. The cubes come after the last one
    centres: Vectors
    radii: Floats


class _BlockerLayout(NamedTuple):
    """All of a frame's blockers."""

    centres: Array  # (N, 3)
    radii: Array  # (N,)
    by_detail: dict[int, _Blockers]


def _empty_samples(count: int, device: torch.device) -> IrradianceSamples:
    position, normal, power = torch.empty((3, count, 3), device=device)
    primitive, filter_width = torch.empty((2, count), device=device)
    return IrradianceSamples(position, normal, power, primitive, filter_width)


@func
def penumbra(radius: float, distance: float, cosine: float) -> float:
    """Return the standard deviation of a light's rays on a surface, a distance behind a point."""
    return float(radius * distance * qd.rsqrt(2.0 * qd.max(cosine, _PENUMBRA_COSINE)))


@func
def _land(
    out: IrradianceSamples,
    index: int,
    light: DirectionalLight,
    hit: Hit,
    power: float,
    pitch: float,
    from_blocker: float,
) -> None:
    """Write the shadow photon of a `hit`. Its neighbours are `pitch` apart, across the light."""
    cosine = hit.normal.dot(light.direction)
    footprint = OVERLAP * pitch / qd.max(cosine, _FOOTPRINT_COSINE)
    blur = penumbra(light.radius, from_blocker, cosine)
    out.position[index] = hit.point
    out.normal[index] = hit.normal
    out.power[index] = vec(power)
    out.primitive[index] = float(hit.primitive)
    out.filter_width[index] = qd.sqrt(footprint**2 + blur**2)


@kernel(features=combinations_to_check(Features.SOLIDS))
def _behind_refractors(
    world: World,
    features: Static,
    light: DirectionalLight,
    view: View,
    photons: Photons,
    out: IrradianceSamples,
) -> None:
    """Continue the ray of each of the `photons` that liquid or glass took, unbent."""
    schedule(Cost.MEDIUM)
    for photon in range(view.width * view.height):
        out.primitive[photon] = float(MISS)
        coverage = photons.shadow_coverage[photon]
        if coverage > 0.0:
            origin, direction = photon_ray(view, photon)
            hit = intersect_opaque(world, features, origin, direction)
            from_blocker = hit.distance - photons.first_hit_depth[photon]
            if hit.primitive != MISS and from_blocker > 0.0:
                _land(out, photon, light, hit, coverage, 1.0 / view.focal, from_blocker)


def refractor_shadow_photons(
    prepared: PreparedFrame, light: DirectionalLight, view: View, photons: Photons
) -> IrradianceSamples:
    """Return what liquid and glass take from a light. A power of 1 is one pixel's of `view`."""
    out = _empty_samples(view.width * view.height, prepared.device)
    _behind_refractors(*prepared.without_liquid.masked(Features.SOLIDS), light, view, photons, out)
    return out


@kernel(features=combinations_to_check(Features.SOLIDS))
def _behind_solids(
    world: World,
    features: Static,
    light: DirectionalLight,
    view: View,
    blockers: _Blockers,
    side: int,
    out: IrradianceSamples,
) -> None:
    """Aim a square of `side`² rays at each blocker, and follow those that meet it first."""
    schedule(Cost.MEDIUM)
    for ray in range(blockers.radii.shape[0] * side**2):
        blocker = ray // side**2
        pitch = 2.0 * blockers.radii[blocker] / side
        x = ray % side + 0.5 - 0.5 * side
        y = ray // side % side + 0.5 - 0.5 * side
        origin = blockers.centres[blocker] + pitch * (x * view.right + y * view.up)
        origin -= (origin - view.position).dot(view.forward) * view.forward

        # Light that another solid takes first belongs to that one's square.
        hit = intersect_opaque(world, features, origin, view.forward)
        first_met = qd.select(hit.primitive >= CUBES, world.geometry.count, hit.primitive)
        goes_on = first_met == blockers.indices[blocker]

        from_blocker = 0.0
        for landing in range(ray * _LANDINGS, (ray + 1) * _LANDINGS):
            out.primitive[landing] = float(MISS)
            if goes_on:
                origin += (hit.distance + RAY_OFFSET) * view.forward
                hit = intersect_opaque_fronts(world, features, origin, view.forward)
                from_blocker += hit.distance
                goes_on = hit.primitive > FLOOR
                if hit.primitive != MISS:
                    _land(out, landing, light, hit, (pitch * view.focal) ** 2, pitch, from_blocker)


@per_frame
def _blocker_layout(prepared: PreparedFrame) -> _BlockerLayout:
    """Return a sphere around each of the `solid_bounds`, and group them by their detail."""
    bounds = prepared.solid_bounds
    centres = bounds.mean(1)
    radii = np.linalg.norm(bounds[:, 1] - bounds[:, 0], axis=1) / 2

    # A solid with few rays gets its own, tighter sphere, so that more of them hit it.
    tight_radii = radii.copy()
    tight_radii[: len(prepared.instances)] = prepared.instances.radius
    details = detail_levels(tight_radii)
    radii = np.where(details < FULL_DETAIL, tight_radii, radii)

    by_detail = {}
    for detail in np.unique(details).tolist():
        indices = np.flatnonzero(details == detail)
        by_detail[detail] = _Blockers(
            upload(indices, prepared.device, torch.int32),
            prepared.tensor(centres[indices]),
            prepared.tensor(radii[indices]),
        )
    return _BlockerLayout(centres, radii, by_detail)


def solid_shadow_photons(
    prepared: PreparedFrame, light: DirectionalLight, pitch: float, share: float
) -> Iterator[IrradianceSamples]:
    """Yield what the solids and the cubes take from a light, which has this `share` of all light.

    A power of 1 is that of a square of side `pitch`.
    """
    centres, radii, by_detail = _blocker_layout(prepared)
    wanted = 2 * radii.max() / pitch
    allowed = math.sqrt(_MOST_RAYS * share / min(len(radii), FULL_DETAIL_SOLIDS))
    full_side = max(round(min(wanted, allowed)), _FEWEST_ACROSS)

    axes = view_basis(-np.array(light.direction))
    in_front_of_all = (centres @ axes[2] - radii).min() - 1
    view = make_view(in_front_of_all * axes[2], axes, 1 / pitch, (1, 1), True)

    traceable = prepared.without_liquid.masked(Features.SOLIDS)
    for detail, blockers in by_detail.items():
        side = full_side * detail // FULL_DETAIL
        out = _empty_samples(len(blockers.radii) * side**2 * _LANDINGS, prepared.device)
        _behind_solids(*traceable, light, view, blockers, side, out)
        yield out
