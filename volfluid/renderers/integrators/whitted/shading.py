"""The light that a branch picks up: along its segment, at a rough hit, and where it ends.

Each function returns radiance that is already multiplied by the branch's weight.
"""

# ruff: noqa: SIM102 - an `if qd.static(...)` must stand alone, or its body is always compiled

from volfluid.core.maths.inline import FAR, lesser, max_component
from volfluid.core.runtime import InOut, Static, Vec, func, qd, vec
from volfluid.renderers.bsdfs.bsdf import BSDF
from volfluid.renderers.integrators.vertex import added_blur, is_rough_in_air
from volfluid.renderers.integrators.whitted.rays import ON_ROUGH, WhittedSettings, hit_label
from volfluid.renderers.integrators.whitted.tree import (
    Branch,
    RayTree,
    is_first_segment,
)
from volfluid.renderers.irradiance.in_scattering import deep_light, dense_light, haze_light
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.shading import ANY_PIXEL, background, highlights, shade_diffuse
from volfluid.renderers.lights.directional import blurred_lights
from volfluid.renderers.lights.sky import WITH_BLURRED_LAMPS, Sky, sees_sharp_lights
from volfluid.renderers.lights.sun import glint
from volfluid.renderers.media.foam import cross_foam
from volfluid.renderers.media.kubelka_munk import stack_layers
from volfluid.renderers.media.medium import transmittance
from volfluid.renderers.media.mixture import is_mixed
from volfluid.renderers.shapes.hit import AIR, FLOOR, LIQUID, MISS, Hit, missed
from volfluid.renderers.textures.floor import checker_factor
from volfluid.renderers.world.materials import Materials, ior_of, medium_along, medium_of
from volfluid.renderers.world.traceable import World

_INVISIBLE_WEIGHT = 1e-5  # a branch with less is not followed out of a dense liquid
_LEAST_FOAM_WEIGHT = 0.018  # just under water's reflectance head-on, so that reflections show foam


@func
def absorbing_length(tree: InOut[RayTree], branch: Branch, hit: Hit) -> float:
    """Return the length of a branch's segment that counts as within its medium.

    That is usually the distance to the `hit`. But a branch with no bounces left passes through the
    liquid's surface without finding it, and one that escapes has found none. In the liquid, their
    length is limited to `tree.last_liquid_length`, which starts at 0 and is updated here.
    """
    length = hit.distance
    if branch.ray.medium == LIQUID:
        if branch.bounces_left == 0 or hit.distance == FAR:
            length = lesser(hit.distance, tree.last_liquid_length)
        tree.last_liquid_length = length
    return length


@func
def _cross_dense_liquid(
    materials: Materials, features: Static, light: Lighting, branch: InOut[Branch], length: float
) -> Vec:
    """The light comes from the solution of the diffusion equation, at the point of entry."""
    medium = medium_of(materials, LIQUID)
    at_surface = dense_light(light, medium.ior, branch.ray, branch.entry_normal)
    passing = transmittance(light.subsurface.transport, length)
    radiance = at_surface * (1.0 - passing)

    if qd.static(features.has_mixture):
        if is_mixed(materials.mixture):
            layers = stack_layers(
                materials.mixture, medium, branch.ray, length, light.key.direction
            )
            within = deep_light(light, medium.ior, layers.sun_visibility)
            radiance = at_surface * layers.skin_factor + within * layers.deep_reflectance
            passing = layers.transmittance

    radiance *= branch.weight
    branch.weight *= passing
    return radiance


@func
def _cross_thin_medium(
    materials: Materials,
    features: Static,
    light: Lighting,
    branch: InOut[Branch],
    length: float,
    sees_foam: int,
) -> Vec:
    """Cross air, glass, or a liquid that is not dense, with any whitewater in it."""
    medium = medium_along(materials, features, branch.ray, length)
    radiance = vec(0.0)

    if qd.static(features.has_whitewater):
        if sees_foam and max_component(branch.weight) > _LEAST_FOAM_WEIGHT:
            foam_radiance, passing = cross_foam(light.foam, medium, branch.ray, length)
            radiance += branch.weight * foam_radiance
            branch.weight *= passing

    extinction = medium.extinction
    if qd.static(features.has_scattering):
        if medium.scattering.sum() > 0.0:
            radiance += branch.weight * haze_light(light, medium, branch.ray, length)
            extinction = light.subsurface.transport  # light that scatters forward stays on the ray

    if branch.ray.medium == LIQUID:
        branch.weight *= transmittance(extinction, length)
    return radiance


@func
def cross_medium(
    materials: Materials,
    features: Static,
    light: Lighting,
    tree: RayTree,
    branch: InOut[Branch],
    hit: InOut[Hit],
    length: float,
) -> Vec:
    """Return the light that the medium scatters into a branch's segment, and attenuate the branch.

    Where the medium hides what is behind it, the `hit` becomes a miss.
    """
    radiance = vec(0.0)
    is_dense = 0
    if qd.static(features.has_scattering):
        is_dense = int(branch.ray.medium == LIQUID and light.subsurface.is_dense)
        if is_dense:
            depth = qd.select(branch.bounces_left > 0, length, hit.distance)
            radiance = _cross_dense_liquid(materials, features, light, branch, depth)
            if max_component(branch.weight) < _INVISIBLE_WEIGHT:
                hit = missed(AIR)

    if not is_dense:
        # Whitewater that the camera sees directly is laid over the picture afterwards.
        sees_foam = not tree.is_seen_directly
        radiance = _cross_thin_medium(materials, features, light, branch, length, sees_foam)
    return radiance


@func
def shade_rough(
    world: World,
    features: Static,
    light: Lighting,
    settings: WhittedSettings,
    tree: InOut[RayTree],
    branch: InOut[Branch],
    hit: Hit,
    bsdf: BSDF,
) -> Vec:
    """Return the highlights on a rough surface, and note that the branch is blurred from here."""
    radiance = vec(0.0)
    if qd.static(features.has_roughness):
        if bsdf.alpha > 0.0:
            branch.blur = added_blur(branch.blur, bsdf)
            if tree.is_on_strongest:
                tree.label = ON_ROUGH
        if is_rough_in_air(branch.ray, bsdf) and settings.shows_lights:
            radiance = branch.weight * highlights(world, features, light, branch.ray, hit)
    return radiance


@func
def sees_glint(settings: WhittedSettings, branch: Branch) -> int:
    """Tell whether a branch shows the sun. One that has passed unbent would misplace it."""
    is_bent = branch.bounces_left > 0 or settings.is_draft
    return int(is_bent and sees_sharp_lights(branch.sky_part))


@func
def _escaped_lights(
    features: Static, light: Lighting, settings: WhittedSettings, branch: Branch
) -> Vec:
    """Return the light from the sun and the lamps along a branch that meets nothing."""
    direction = branch.ray.direction
    radiance = vec(0.0)
    if sees_glint(settings, branch):
        radiance = glint(light.key, direction, branch.weight)
    if qd.static(features.has_roughness):
        if branch.sky_part == WITH_BLURRED_LAMPS:
            radiance = branch.weight * blurred_lights(light.key, light.fill, direction, branch.blur)
    return radiance


@func
def shade_end(
    world: World,
    features: Static,
    light: Lighting,
    sky: Sky,
    settings: WhittedSettings,
    tree: InOut[RayTree],
    branch: InOut[Branch],
    hit: Hit,
) -> Vec:
    """Return the light where a branch ends: in the sky, or on a diffuse surface."""
    # An unbent branch may end in another medium than its own. It gains the η² of the refractions
    # that it has skipped, whose product depends on those two alone.
    end_medium = qd.select(hit.primitive == MISS, AIR, hit.outside)
    if end_medium != branch.ray.medium:
        eta = ior_of(world.materials, branch.ray.medium) / ior_of(world.materials, end_medium)
        branch.weight *= eta**2
        branch.ray.medium = end_medium

    ray = branch.ray
    backdrop, hit_factor = background(world, features, sky, ray, hit, branch.sky_part, ANY_PIXEL)
    radiance = branch.weight * backdrop
    if hit.primitive == MISS:
        if settings.shows_lights:
            radiance += _escaped_lights(features, light, settings, branch)
    else:
        footprint = (branch.travelled + hit.distance) * settings.spread
        diffuse, is_shadowed = shade_diffuse(world, features, light, ray, hit, footprint)
        diffuse *= hit_factor * branch.weight
        if settings.defers_checker and tree.is_on_strongest and hit.primitive == FLOOR:
            tree.checker_place = hit.uv
            tree.checker_gain = world.geometry.checker_amplitude * diffuse
        else:
            diffuse *= checker_factor(world.geometry, ray, hit, footprint)
        radiance += diffuse

        if is_first_segment(settings, branch) and tree.label != ON_ROUGH:
            tree.label = hit_label(hit, is_shadowed)
    return radiance
