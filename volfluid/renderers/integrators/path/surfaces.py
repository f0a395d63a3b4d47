"""How a path goes on from a surface: by which lobe of the BSDF, and when it splits."""

# ruff: noqa: SIM102 - an `if qd.static(...)` must stand alone, or its body is always compiled

from volfluid.core.runtime import InOut, Static, Vec, func, qd, struct, vec
from volfluid.renderers.bsdfs.bsdf import (
    BSDF,
    Lobes,
    reflected_ray,
    reflected_weight,
    transmitted_ray,
    transmitted_weight,
)
from volfluid.renderers.bsdfs.diffuse import sample_diffuse
from volfluid.renderers.bsdfs.dispatch import sample_bsdf
from volfluid.renderers.integrators.branch_stack import STACK_DEPTH, BranchStack
from volfluid.renderers.integrators.path.lighting import glint_along, has_highlights
from volfluid.renderers.integrators.path.state import (
    PathState,
    play_roulette,
    push_split,
    throughput_in_air,
)
from volfluid.renderers.integrators.vertex import added_blur, is_on_wet_glass, specular_sky_part
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.lights.sky import AMBIENT
from volfluid.renderers.shapes.hit import AIR, FLOOR, LIQUID_SURFACE, Hit
from volfluid.renderers.world.materials import Materials, bsdf_at, ior_of, is_holdout

# The sampler's dimensions at a surface. `Sampler.start_vertex` says why 1 is left out.
_DIRECTION_DIMENSION = 0
_LOBE_DIMENSION = 2
_FACET_DIMENSION = 3
_ROULETTE_DIMENSION = 4

# These four trade noise for time, and do not change the expected value.
_FIRST_REFLECTIONS = 0.2  # the least share that reflect at their first hit, or off a rough coat
_SUN_REFLECTIONS = 0.8  # the least share that reflect toward the sun, where its image is brightest
_SPLITTING_THROUGHPUT = 0.2  # a path with more takes both ways at a smooth dielectric
_SURE_SPLIT_THROUGHPUT = 0.05  # the weaker way goes on only by chance if it has less
_MOST_PENDING_SPLITS = min(4, STACK_DEPTH)


@struct
class SurfaceSample:
    """A path's random choices at one surface."""

    lobes: Lobes
    u: float  # with `v`, it gives a diffuse direction
    v: float
    lobe_choice: float  # uniform too. It may be `u`, so the lights take `v` as their first number


@func
def count_coverage(
    materials: Materials, features: Static, path: InOut[PathState], hit: Hit, is_cut_out: int
) -> None:
    """Count a hit of a path that `is_seen_directly`. In a cut-out, the background ends the path."""
    is_on_liquid = hit.primitive == LIQUID_SURFACE or is_on_wet_glass(hit)
    is_on_solid = hit.primitive > FLOOR and not is_holdout(materials, hit)
    is_first = path.surface_hits == 0
    is_foreground = is_first and (is_on_liquid or is_on_solid)

    bsdf = bsdf_at(materials, features, path.ray, hit)
    path.is_seen_directly = int(bsdf.has_transmission and not is_on_liquid)
    path.coverage += vec(is_on_liquid, is_foreground, not path.is_seen_directly)
    if is_cut_out and is_first and not is_foreground and path.ray.medium == AIR:
        path.is_alive = 0


@func
def sample_surface(features: Static, path: InOut[PathState], hit: Hit, bsdf: BSDF) -> SurfaceSample:
    """Move a path on to a hit, and draw its numbers there."""
    path.surface_hits += 1
    path.travelled += hit.distance
    path.sampler.start_vertex(int(not bsdf.has_diffuse))
    u, v = path.sampler.stratified_2d(_DIRECTION_DIMENSION)

    # A coat needs a number for the lobe besides those for the direction. The plainest scenes, in
    # which a further Sobol' point would be felt the most, have no coat and do without.
    lobe_choice = u
    if qd.static(features.has_specular_solids or features.has_media):
        lobe_choice, _spare = path.sampler.stratified_2d(_LOBE_DIMENSION)

    facet_u = 0.0
    facet_v = 0.0
    if qd.static(features.has_roughness):
        if bsdf.alpha > 0.0:
            facet_u, facet_v = path.sampler.stratified_2d(_FACET_DIMENSION)
            path.blur = added_blur(path.blur, bsdf)

    lobes = sample_bsdf(features, bsdf, path.ray.direction, facet_u, facet_v)
    return SurfaceSample(lobes, u, v, lobe_choice)


@func
def least_reflection_probability(
    light: Lighting, path: PathState, bsdf: BSDF, lobes: Lobes
) -> float:
    """Return how often to reflect at least. Highlights are bright, though their share is small."""
    least = 0.0
    if bsdf.has_reflection:
        # Under liquid a coat reflects under 1 %, and the blurred lights are found by that alone.
        is_rough_coat = bsdf.has_diffuse and bsdf.alpha > 0.0 and not path.is_diffuse
        if (path.surface_hits == 1 or is_rough_coat) and bsdf.eta != 1.0:
            least = _FIRST_REFLECTIONS
        may_see_glint = not path.is_diffuse and path.blur == 0.0
        if may_see_glint and path.ray.medium == AIR:
            # The sun's radiance in the reflection serves as a probability, since the brighter it
            # would show, the more paths should go that way. Any choice gives the same mean.
            sun_image = glint_along(light, path, lobes.reflected, lobes.reflectance)
            least = qd.max(least, qd.min(sun_image.max(), _SUN_REFLECTIONS))
    return least


@func
def reflection_probability(bsdf: BSDF, lobes: Lobes, least: float) -> float:
    """Return the probability with which a path that does not split takes the reflection lobe."""
    return float(qd.select(bsdf.has_reflection, qd.max(lobes.reflectance, least), 0.0))


@func
def _strength(materials: Materials, path: PathState) -> float:
    return throughput_in_air(path, ior_of(materials, path.ray.medium))


@func
def should_split(
    materials: Materials, features: Static, stack: InOut[BranchStack], path: PathState, bsdf: BSDF
) -> int:
    """Tell whether a path takes both ways at a dielectric, which is less noisy than choosing.

    It must be strong and sharp. None splits in a scene whose liquid scatters or is a mixture.
    """
    splits = 0
    if qd.static(not (features.has_scattering or features.has_mixture)):
        is_sharp = not path.is_diffuse and path.blur == 0.0
        if bsdf.has_transmission and is_sharp and stack.size < _MOST_PENDING_SPLITS:
            splits = int(_strength(materials, path) > _SPLITTING_THROUGHPUT)
    return splits


@func
def is_reflection_stronger(lobes: Lobes) -> int:
    return int(lobes.reflectance > 0.5)


@func
def push_weaker_lobe(
    materials: Materials,
    stack: InOut[BranchStack],
    path: PathState,
    hit: Hit,
    bsdf: BSDF,
    sample: SurfaceSample,
    least_probability: float,
) -> None:
    """Split off a path along the weaker lobe: surely if it is strong enough, and else by chance.

    That chance is `least_probability` or more, whichever lobe is the weaker one.
    """
    lobes = sample.lobes
    transmits = is_reflection_stronger(lobes)
    share = qd.select(transmits, 1.0 - lobes.reflectance, lobes.reflectance)
    strength = _strength(materials, path) * share
    probability = qd.min(qd.max(strength / _SURE_SPLIT_THROUGHPUT, least_probability), 1.0)
    if sample.lobe_choice < probability:
        ray = reflected_ray(path.ray, hit, bsdf, lobes)
        factor = reflected_weight(lobes)
        if transmits:
            ray = transmitted_ray(hit, bsdf, lobes)
            factor = transmitted_weight(bsdf, lobes)
        push_split(stack, path, ray, factor / probability, probability)


@func
def _weight_by_lobe(path: InOut[PathState], factor: Vec, probability: float) -> None:
    """Weight a path for a specular lobe that it has taken with a `probability`."""
    path.throughput *= factor / probability
    path.lobe_probability = qd.max(path.lobe_probability * probability, 1e-12)


@func
def leave_surface(
    materials: Materials,
    path: InOut[PathState],
    hit: Hit,
    bsdf: BSDF,
    sample: SurfaceSample,
    albedo: Vec,
    reflection_probability: float,
) -> None:
    """Send a path on by one lobe of the BSDF. `albedo` is what its diffuse base reflects."""
    path.sky_part = specular_sky_part(path.blur)
    if sample.lobe_choice < reflection_probability:
        if has_highlights(path, bsdf):
            path.sky_part = AMBIENT
        path.ray = reflected_ray(path.ray, hit, bsdf, sample.lobes)
        path.is_seen_directly = 0
        _weight_by_lobe(path, reflected_weight(sample.lobes), reflection_probability)
    elif bsdf.has_diffuse:
        path.ray = sample_diffuse(path.ray, hit, sample.u, sample.v)
        path.is_diffuse = 1
        path.throughput *= albedo / (1.0 - reflection_probability)
        u, _spare = path.sampler.stratified_2d(_ROULETTE_DIMENSION)
        play_roulette(path, ior_of(materials, path.ray.medium), u)
    else:
        path.ray = transmitted_ray(hit, bsdf, sample.lobes)
        _weight_by_lobe(path, transmitted_weight(bsdf, sample.lobes), 1.0 - reflection_probability)

    if path.is_diffuse:
        path.sky_part = AMBIENT
