"""How a path crosses a medium: its free flights, and its scattering within the liquid."""

# ruff: noqa: SIM102 - an `if qd.static(...)` must stand alone, or its body is always compiled

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import InOut, Static, Vec, func, qd, vec
from volfluid.renderers.bsdfs.bsdf import BSDF
from volfluid.renderers.integrators.path.refracted_light import refracted_light
from volfluid.renderers.integrators.path.state import PathState, is_isotropic, play_roulette
from volfluid.renderers.integrators.vertex import normal_against
from volfluid.renderers.irradiance.in_scattering import scattered_sun
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.lights.light_set import LightSet, sample_light
from volfluid.renderers.lights.sky import AMBIENT
from volfluid.renderers.media.foam import cross_foam
from volfluid.renderers.media.homogeneous import (
    FreeFlight,
    endless_flight,
    free_flight_weight,
    homogeneous_flight,
    without_forward_scattering,
)
from volfluid.renderers.media.medium import Medium, transmittance
from volfluid.renderers.media.mixture import mixture_flight
from volfluid.renderers.media.phase import sample_henyey_greenstein
from volfluid.renderers.shapes.hit import LIQUID, MISS, RAY_OFFSET, Hit
from volfluid.renderers.world.materials import Materials, is_in_mixture, medium_along, medium_of
from volfluid.renderers.world.traceable import World

# The sampler's dimensions at a point in a medium.
_FLIGHT_DIMENSION = 0
_LIGHT_DIMENSION = 1
_ROULETTE_DIMENSION = 2
_PHASE_DIMENSION = 4

_STRATIFIED_SCATTERINGS = 3  # later ones gain nothing from stratification
_ENTRY_DEPTH = 0.002  # spacings under the surface at which a walk starts; deeper would be darker
# In a dense liquid the lights are sampled half as often after this many scatterings, but never
# more rarely than the second. Neither changes the expected value.
_LIGHT_SAMPLING_HALF_LIFE = 3.0
_RAREST_LIGHT_SAMPLING = 0.1


@func
def _walk_numbers(path: PathState, dimension: Static) -> tuple[float, float]:
    u, v = path.sampler.independent_2d(dimension)
    if path.walk.scatterings < _STRATIFIED_SCATTERINGS:
        u, v = path.sampler.stratified_2d(dimension)
    return u, v


@func
def sample_flight(
    materials: Materials, features: Static, is_dense: int, path: InOut[PathState], pixel: int
) -> FreeFlight:
    """Sample how far a path's ray goes before it scatters, if no surface comes first."""
    medium = medium_of(materials, path.ray.medium)
    flight = endless_flight(medium)
    if qd.static(features.has_scattering):
        if path.ray.medium == LIQUID:
            path.sampler.start_vertex(0)
            u, _spare = _walk_numbers(path, _FLIGHT_DIMENSION)
            optical_depth = -qd.log(1.0 - u)

            # The channels take turns, over a pixel's samples and over its neighbours.
            turn = (path.sampler.index + pixel) % 3
            channel = vec(turn == 0, turn == 1, turn == 2)
            is_reduced = is_dense and is_isotropic(path.walk)
            reduction = qd.select(is_reduced, 1.0 - medium.anisotropy, 1.0)

            flight = homogeneous_flight(medium, reduction * channel, optical_depth)
            if qd.static(features.has_mixture):
                if is_in_mixture(materials, path.ray):
                    flight = mixture_flight(
                        materials.mixture, medium, path.ray, FAR, reduction * channel, optical_depth
                    )
            if is_reduced:
                flight.medium = without_forward_scattering(flight.medium)
                flight.scattering_at_end *= reduction
    return flight


@func
def cross_medium(
    materials: Materials,
    features: Static,
    light: Lighting,
    path: InOut[PathState],
    flight: FreeFlight,
    hit: Hit,
) -> None:
    """Attenuate a path up to where it scatters or hits a surface, and add any foam on the way."""
    scatters = flight.distance < hit.distance
    distance = qd.min(flight.distance, hit.distance)
    medium = flight.medium
    if qd.static(features.has_mixture):
        if is_in_mixture(materials, path.ray) and not scatters:
            medium = medium_along(materials, features, path.ray, distance)
            if is_isotropic(path.walk):
                medium = without_forward_scattering(medium)

    if qd.static(features.has_whitewater):
        # What the camera sees directly is laid over the picture afterwards.
        is_hidden = light.subsurface.is_dense and path.ray.medium == LIQUID
        if not (path.is_seen_directly or path.is_diffuse or is_hidden):
            radiance, passing = cross_foam(light.foam, medium, path.ray, distance)
            path.radiance += path.throughput * radiance
            path.throughput *= passing

    if path.ray.medium == LIQUID and (scatters or hit.primitive != MISS):
        if qd.static(features.has_scattering):
            at_end = qd.select(scatters, flight.scattering_at_end, 1.0)
            factor, mis_weights = free_flight_weight(
                medium, path.walk.mis_weights, distance, at_end
            )
            path.throughput *= factor
            path.walk.mis_weights = mis_weights
        else:
            path.throughput *= transmittance(medium.extinction, distance)


@func
def _in_scattered_light(
    world: World,
    features: Static,
    light: Lighting,
    lights: LightSet,
    path: PathState,
    medium: Medium,
) -> Vec:
    """Return the lights' radiance that is scattered back along a path's ray, at its origin.

    A haze has it from the photons' beams. In a dense liquid the lights are sampled, and more rarely
    as the walk strays from the surface.
    """
    ray = path.ray
    radiance = vec(0.0)
    if not light.subsurface.is_dense:
        radiance = scattered_sun(light, medium, ray.origin, ray.direction)
    else:
        steps = path.walk.scatterings_since_surface
        probability = _LIGHT_SAMPLING_HALF_LIFE / (_LIGHT_SAMPLING_HALF_LIFE + steps)
        probability = qd.max(probability, _RAREST_LIGHT_SAMPLING)
        choice, u = _walk_numbers(path, _LIGHT_DIMENSION)
        if choice < probability:
            for index in range(lights.count):
                sample = sample_light(lights, index, ray.origin, u, choice / probability)
                share = refracted_light(world, features, medium, ray, path.walk, sample)
                radiance += share * sample.radiance / (sample.pdf * probability)
    return radiance


@func
def scatter_in_medium(
    world: World,
    features: Static,
    light: Lighting,
    lights: LightSet,
    path: InOut[PathState],
    flight: FreeFlight,
) -> None:
    """Move a path to the end of its flight, add the direct light there, and turn it."""
    if qd.static(features.has_scattering):
        medium = flight.medium
        path.ray.origin += flight.distance * path.ray.direction
        path.travelled += flight.distance
        path.is_diffuse = 1
        path.sky_part = AMBIENT

        direct = _in_scattered_light(world, features, light, lights, path, medium)
        path.radiance += path.throughput * direct

        u, v = _walk_numbers(path, _PHASE_DIMENSION)
        path.ray.direction = sample_henyey_greenstein(medium.anisotropy, path.ray.direction, u, v)
        path.walk.scatterings += 1
        path.walk.scatterings_since_surface += 1

        survival, _spare = path.sampler.independent_2d(_ROULETTE_DIMENSION)
        play_roulette(path, medium.ior, survival)


@func
def restart_walk(
    features: Static, is_dense: int, path: InOut[PathState], hit: Hit, bsdf: BSDF
) -> None:
    """Note the surface that a path has just left, through which its walk is lit."""
    if qd.static(features.has_scattering):
        normal = normal_against(hit, path.ray.direction)
        if is_dense and path.ray.medium == LIQUID and not bsdf.has_diffuse:
            path.ray.origin += (RAY_OFFSET - _ENTRY_DEPTH) * normal
        path.walk.scatterings_since_surface = 0
        path.walk.surface_normal = normal
        path.walk.surface_point = path.ray.origin
