"""Photon tracing: follow a light's photons through liquid and glass, and off metal.

A photon ends on the first diffuse surface. `irradiance/caustics.py` turns where they land into
irradiance maps.
"""

from volfluid.core.maths.inline import FAR, pcg_hash
from volfluid.core.runtime import (
    Bits,
    Cost,
    InOut,
    Static,
    Vec,
    func,
    kernel,
    qd,
    schedule,
    struct,
    vec,
)
from volfluid.renderers.bsdfs.bsdf import BSDF, reflected_ray, transmitted_ray
from volfluid.renderers.bsdfs.dispatch import sample_bsdf
from volfluid.renderers.cameras.view import View
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.intersect import SEES_DIELECTRICS, intersect, intersect_opaque
from volfluid.renderers.irradiance.photons import Photons, empty_photons, photon_ray
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.media.dense_grid import DenseGrid, grid_span
from volfluid.renderers.media.density import column_density
from volfluid.renderers.media.medium import transmittance
from volfluid.renderers.samplers.independent import to_unit
from volfluid.renderers.shapes.hit import AIR, LIQUID, MISS, Hit, Ray, is_glass_medium, missed
from volfluid.renderers.subsurface.beams import BeamSums, deposit_beam
from volfluid.renderers.world.materials import bsdf_at, medium_along, medium_of
from volfluid.renderers.world.traceable import Traceable, World

# How a photon chooses between reflection and transmission. A positive `seed` does so at random,
# which is unbiased but noisy. These two stand in for a seed, and choose with no noise.
MOSTLY_TRANSMITTED = 0  # transmit unless nearly all is reflected, and lose the other branch
FIRST_REFLECTED = -1  # take the branch that MOSTLY_TRANSMITTED loses at the first surface

_NEARLY_ALL = 0.9  # as a reflectance
_MOST_BOUNCES = 32  # a photon that has not landed within so many hits is lost
_LEAST_COLUMN = 1e-3  # of density along a photon's way, below which it counts as direct light
_FEATURES = (
    Features.SURFACE
    | Features.SOLIDS
    | Features.GLASS
    | Features.METAL
    | Features.ROUGHNESS
    | Features.MIXTURE
)


@struct
class _PhotonPath:
    """A photon on its way."""

    ray: Ray
    throughput: Vec  # the share of its power that is left
    key: Bits  # of its random numbers


@func
def _cross_liquid(
    world: World,
    features: Static,
    path: InOut[_PhotonPath],
    distance: float,
    power: Vec,
    beams: BeamSums,
) -> None:
    """Attenuate a photon over a `distance`. In a haze, leave its `power` along the way."""
    extinction = medium_along(world.materials, features, path.ray, distance).extinction
    if beams.sums.shape[0] > 1:
        carried = power * path.throughput
        deposit_beam(beams, extinction, path.ray, distance, carried, pcg_hash(~path.key))
    path.throughput *= transmittance(extinction, distance)


@func
def _lost_reflection(hit: Hit, reflectance: float) -> float:
    """Return the share of a photon that MOSTLY_TRANSMITTED loses at its first hit.

    Glass is taken as a pane, whose two faces together reflect 2R / (1 + R).
    """
    faces = qd.select(is_glass_medium(hit.inside), 2.0 / (1.0 + reflectance), 1.0)
    return float(qd.select(reflectance < _NEARLY_ALL, faces * reflectance, 0.0))


@func
def _scatter(
    features: Static, path: InOut[_PhotonPath], hit: Hit, bsdf: BSDF, seed: int, bounce: int
) -> None:
    """Reflect or transmit a photon at a specular surface. Power, unlike radiance, gains no η²."""
    path.key = pcg_hash(path.key)
    u = to_unit(pcg_hash(path.key + 1))
    v = to_unit(pcg_hash(path.key + 2))
    lobes = sample_bsdf(features, bsdf, path.ray.direction, u, v)

    transmits = lobes.reflectance < _NEARLY_ALL
    if seed > 0:
        transmits = lobes.reflectance < to_unit(path.key)
    elif seed == FIRST_REFLECTED and bounce == 0:
        path.throughput = vec(_lost_reflection(hit, lobes.reflectance))
        transmits = False
    else:
        path.throughput *= qd.select(transmits, 1.0 - lobes.reflectance, lobes.reflectance)

    if transmits:
        path.throughput *= lobes.transmitted_tint
        path.ray = transmitted_ray(hit, bsdf, lobes)
    else:
        path.throughput *= lobes.reflected_tint
        path.ray = reflected_ray(path.ray, hit, bsdf, lobes)


@kernel(features=combinations_to_check(_FEATURES))
def _trace_photons(
    world: World, features: Static, view: View, power: Vec, seed: int, beams: BeamSums, out: Photons
) -> None:
    """Follow a photon of this `power` from each pixel of a light's `view`."""
    schedule(Cost.HEAVY, loops_atomics=True)
    for photon in range(view.width * view.height):
        origin, direction = photon_ray(view, photon)
        key = pcg_hash(pcg_hash(qd.u32(seed)) + qd.u32(photon))
        path = _PhotonPath(Ray(origin, direction, AIR), vec(1.0), key)
        landing = missed(AIR)
        out.shadow_coverage[photon] = 0.0
        out.first_hit_depth[photon] = 0.0

        for bounce in range(_MOST_BOUNCES):
            hit = intersect(world, features, path.ray, SEES_DIELECTRICS)
            if hit.primitive == MISS:
                break
            if path.ray.medium == LIQUID:
                _cross_liquid(world, features, path, hit.distance, power, beams)

            bsdf = bsdf_at(world.materials, features, path.ray, hit)
            if bsdf.has_diffuse:
                if bounce > 0:  # shadow rays find the direct light
                    landing = hit
                break
            if bounce == 0:
                # Metal stays out of the shadow map, since shadow rays find it.
                out.shadow_coverage[photon] = float(bsdf.has_transmission)
                out.first_hit_depth[photon] = hit.distance
            _scatter(features, path, hit, bsdf, seed, bounce)

        out.position[photon] = landing.point
        out.normal[photon] = landing.normal
        out.primitive[photon] = float(landing.primitive)
        out.throughput[photon] = path.throughput


def trace_photons(
    traceable: Traceable, beams: BeamSums, seed: int, light: DirectionalLight, view: View
) -> Photons:
    """Return the photons of a light's `view`, and add their ways through a haze to the `beams`.

    The `seed` is positive, MOSTLY_TRANSMITTED or FIRST_REFLECTED.
    """
    photons = empty_photons(view, beams.sums.device)
    # In a parallel view, `focal` is photons per spacing, so each stands for an area of 1 / focal².
    power = tuple(channel / view.focal**2 for channel in light.irradiance)
    _trace_photons(*traceable.masked(_FEATURES), view, power, seed, beams, photons)
    return photons


@kernel(features=combinations_to_check(Features.SOLIDS))
def _attenuate_photons(
    world: World, features: Static, density: DenseGrid, view: View, step: float, out: Photons
) -> None:
    """Send a photon straight through the `density` from each pixel of a light's `view`."""
    schedule(Cost.HEAVY)
    for photon in range(view.width * view.height):
        origin, direction = photon_ray(view, photon)
        hit = intersect_opaque(world, features, origin, direction)
        column = column_density(density, origin, direction, hit.distance, step)
        enter, _leave = grid_span(density, origin, direction)
        is_dimmed = column > _LEAST_COLUMN

        out.position[photon] = qd.select(hit.distance < FAR, hit.point, origin)
        out.normal[photon] = hit.normal
        out.throughput[photon] = transmittance(
            medium_of(world.materials, LIQUID).extinction, column
        )
        out.primitive[photon] = float(qd.select(is_dimmed, hit.primitive, MISS))
        out.shadow_coverage[photon] = float(is_dimmed)
        out.first_hit_depth[photon] = enter


def attenuate_photons(traceable: Traceable, density: DenseGrid, step: float, view: View) -> Photons:
    """Return the photons of a light's `view` behind a medium that does not refract."""
    photons = empty_photons(view, density.values.device)
    _attenuate_photons(*traceable.masked(Features.SOLIDS), density, view, step, photons)
    return photons
