"""The light that a path finds at a surface, and where it escapes.

The radiance that these functions return is still to be multiplied by the path's throughput, unless
they say otherwise.
"""

# ruff: noqa: SIM102 - an `if qd.static(...)` must stand alone, or its body is always compiled

import math
from dataclasses import dataclass

from volfluid.core.runtime import Static, Vec, func, qd, vec
from volfluid.renderers.bsdfs.bsdf import BSDF
from volfluid.renderers.bsdfs.diffuse import evaluate_diffuse
from volfluid.renderers.bsdfs.dispatch import evaluate_bsdf
from volfluid.renderers.integrators.path.state import PathState
from volfluid.renderers.integrators.vertex import is_rough_in_air
from volfluid.renderers.intersect import SEES_DIELECTRICS, intersect_within
from volfluid.renderers.irradiance.maps import Lighting, mapped_irradiance
from volfluid.renderers.irradiance.shading import ANY_PIXEL, NO_PLATE
from volfluid.renderers.lights.directional import LightTable, blurred_lights
from volfluid.renderers.lights.light_set import LightSet, sample_light
from volfluid.renderers.lights.sky import WITH_BLURRED_LAMPS, sees_sharp_lights
from volfluid.renderers.lights.sun import glint
from volfluid.renderers.media.foam import foam_shadow_factor
from volfluid.renderers.shapes.hit import AIR, RAY_OFFSET, Hit, Ray
from volfluid.renderers.world.albedo import emission
from volfluid.renderers.world.traceable import World


@dataclass
class PathLights:
    """The scene's lights, in the two forms that paths need."""

    sampled: LightSet
    merged: LightTable  # a few that stand for all the sky's lamps, to sum behind a rough surface


@func
def plate_pixel(path: PathState, pixel: int) -> int:
    """Return what `background` takes as its pixel, at the end of a path's ray."""
    shown = pixel
    if path.is_diffuse:
        shown = NO_PLATE
    elif path.surface_hits > 0:
        shown = ANY_PIXEL
    return shown


@func
def glint_along(light: Lighting, path: PathState, direction: Vec, share: float) -> Vec:
    """Return the sun's image along a direction, times a `share` of the path's throughput.

    It is capped by the weight that the path would have in a whole tree of branches, so that it
    agrees with the Whitted integrator's.
    """
    tree_weight = path.throughput * path.lobe_probability * share
    return glint(light.key, direction, tree_weight) / path.lobe_probability


@func
def escaped_lights(features: Static, light: Lighting, lights: PathLights, path: PathState) -> Vec:
    """Return the lights along a ray that meets nothing, times the path's throughput.

    They are left out if the path has sampled them already, or if photons stand for them.
    """
    direction = path.ray.direction
    radiance = vec(0.0)
    if sees_sharp_lights(path.sky_part):
        radiance = glint_along(light, path, direction, 1.0)
    if qd.static(features.has_roughness):
        if path.sky_part == WITH_BLURRED_LAMPS:
            blurred = blurred_lights(light.key, lights.merged, direction, path.blur)
            radiance = path.throughput * blurred
    return radiance


@func
def has_highlights(path: PathState, bsdf: BSDF) -> int:
    """Tell whether the lights are sampled for a surface's reflection lobe."""
    return int(is_rough_in_air(path.ray, bsdf) and not path.is_diffuse)


@func
def _visibility(
    world: World, features: Static, light: Lighting, ray: Ray, distance: float
) -> float:
    """Return the share of a light that arrives along a shadow ray. Liquid and glass block it."""
    blocker = intersect_within(world, features, ray, SEES_DIELECTRICS, distance)
    visibility = 0.0
    if blocker.distance >= distance:
        visibility = 1.0
        if qd.static(features.has_whitewater):
            visibility = foam_shadow_factor(light.foam, ray, distance)
    return visibility


@func
def _direct_light(
    world: World,
    features: Static,
    light: Lighting,
    lights: LightSet,
    path: PathState,
    hit: Hit,
    bsdf: BSDF,
    albedo: Vec,
    u: float,
    v: float,
) -> Vec:
    """Return the radiance off a hit in air from one sample of each light: next-event estimation."""
    point = hit.point + RAY_OFFSET * hit.normal
    radiance = vec(0.0)
    for index in range(lights.count):
        sample = sample_light(lights, index, point, u, v)
        reflected = evaluate_diffuse(albedo, hit.normal, sample.direction)
        if qd.static(features.has_roughness):
            if has_highlights(path, bsdf):
                reflected += evaluate_bsdf(
                    features, bsdf, path.ray.direction, sample.direction, sample.angular_radius
                )

        unshadowed = reflected * sample.radiance / sample.pdf
        if unshadowed.max() > 0.0:
            shadow_ray = Ray(point, sample.direction, AIR)
            radiance += unshadowed * _visibility(
                world, features, light, shadow_ray, sample.distance
            )
    return radiance


@func
def surface_light(
    world: World,
    features: Static,
    light: Lighting,
    lights: LightSet,
    path: PathState,
    hit: Hit,
    bsdf: BSDF,
    albedo: Vec,
    u: float,
    v: float,
) -> Vec:
    """Return what a surface emits, and what it reflects of the caustics and of the direct light.

    `albedo` is that of its diffuse base. The two uniform numbers sample the lights.
    """
    radiance = vec(0.0)
    if bsdf.has_diffuse:
        # A pass's `light` has no ambient or fill light in it, and one layer for dry and wet points.
        caustics = mapped_irradiance(world.geometry, light, hit, hit.point, 0)
        radiance = emission(world.geometry, path.ray, hit) + albedo * caustics / math.pi

    # Within liquid or glass, all the lights' light has been refracted, and so is in the caustics.
    if path.ray.medium == AIR and (bsdf.has_diffuse or has_highlights(path, bsdf)):
        radiance += _direct_light(world, features, light, lights, path, hit, bsdf, albedo, u, v)
    return radiance
