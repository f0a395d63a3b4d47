"""Next-event estimation from within a dense liquid, through its refracting surface.

The light has entered close by, where the surface is nearly flat. A ray finds that plane, and the
light is refracted through it in closed form. Glass is left out.
"""

# ruff: noqa: SIM102 - an `if qd.static(...)` must stand alone, or its body is always compiled

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Static, Vec, func, qd, vec
from volfluid.renderers.bsdfs.fresnel import fresnel_dielectric
from volfluid.renderers.integrators.path.state import RandomWalk, is_isotropic
from volfluid.renderers.intersect import is_unblocked_within, liquid_hit
from volfluid.renderers.lights.sample import LightSample
from volfluid.renderers.media.homogeneous import without_forward_scattering
from volfluid.renderers.media.medium import Medium, transmittance
from volfluid.renderers.media.mixture import is_mixed, mixture_flight
from volfluid.renderers.media.phase import henyey_greenstein
from volfluid.renderers.shapes.hit import AIR, LIQUID, RAY_OFFSET, Ray
from volfluid.renderers.world.materials import Materials, medium_along, medium_of
from volfluid.renderers.world.traceable import World

_UNLIT_DEPTH = 9.0  # an optical depth that passes 0.01 % of the light
_CLOUD_DEPTH = 3.0  # spacings down, from which a cloud in a mixture takes its light from above
_MOST_FOCUS = 0.4  # of the way to a focus, up to which the surface's curvature counts


@func
def _probe_toward_surface(
    materials: Materials, features: Static, ior: float, point: Vec, walk: RandomWalk, toward: Vec
) -> Ray:
    """Return a guess at the light's way in, reversed, from the surface that the walk last left."""
    normal = walk.surface_normal
    if qd.static(features.has_mixture):
        depth = (walk.surface_point - point).dot(normal)
        if is_mixed(materials.mixture) and depth > _CLOUD_DEPTH:
            normal = vec(0.0, 1.0, 0.0)
    _reflectance, _reflected, refracted = fresnel_dielectric(-toward, normal, 1.0 / ior)
    return Ray(point, qd.select(normal.dot(toward) > 0.0, -refracted, toward), LIQUID)


@func
def _lit_distance(materials: Materials, features: Static, medium: Medium, probe: Ray) -> float:
    """Return the distance along `probe` from beyond which no light arrives."""
    distance = _UNLIT_DEPTH / qd.max(medium.extinction.min(), 1e-6)
    if qd.static(features.has_mixture):
        if is_mixed(materials.mixture):
            # The grid has the true scattering, and `medium` may have the reduced one.
            reduction = (1.0 - medium_of(materials, LIQUID).anisotropy) / (1.0 - medium.anisotropy)
            channels = vec(reduction / 3)
            flight = mixture_flight(materials.mixture, medium, probe, FAR, channels, _UNLIT_DEPTH)
            distance = flight.distance
    return float(distance)


@func
def _extinction_along(
    materials: Materials, features: Static, medium: Medium, walk: RandomWalk, probe: Ray, t: float
) -> Vec:
    """Return the mean extinction over the first `t` of `probe`, as this walk sees the liquid."""
    mean = medium
    if qd.static(features.has_mixture):
        if is_mixed(materials.mixture):
            mean = medium_along(materials, features, probe, t)
            if is_isotropic(walk):
                mean = without_forward_scattering(mean)
    return mean.extinction


@func
def _focusing(
    walk: RandomWalk, entry: Vec, normal: Vec, bending: float, cos_inside: float, length: float
) -> float:
    """Return how much denser the light is, a `length` past its `entry`, than under a flat surface.

    These are Coddington's equations. `bending` is the cosine inside, less that outside over the
    index. The surface's curvature is taken between the entry and the walk's last surface point.
    """
    curvature = 0.0
    if normal.dot(walk.surface_normal) > 0.0:
        apart = entry - walk.surface_point
        curvature = (normal - walk.surface_normal).dot(apart) / (apart.norm_sqr() + RAY_OFFSET**2)

    # How much of the way to each of the two focal lines the light has come.
    progress = length * bending * curvature
    sagittal = qd.min(progress, _MOST_FOCUS)
    tangential = qd.min(progress / cos_inside**2, _MOST_FOCUS)
    return float(1.0 / ((1.0 - sagittal) * (1.0 - tangential)))


@func
def refracted_light(
    world: World, features: Static, medium: Medium, ray: Ray, walk: RandomWalk, light: LightSample
) -> Vec:
    """Return the share of a light's sample that is scattered back along `ray`, at its origin."""
    toward = light.direction
    probe = _probe_toward_surface(world.materials, features, medium.ior, ray.origin, walk, toward)
    reach = _lit_distance(world.materials, features, medium, probe)

    share = vec(0.0)
    for _ in range(2):  # to the surface, and then to the light; a loop inlines the search once
        t, normal = liquid_hit(world, features, probe, reach)
        cos_outside = normal.dot(toward)
        if probe.medium == AIR:
            if t < FAR or not is_unblocked_within(world, features, ray.origin, toward, reach):
                share = vec(0.0)
        elif t < FAR and cos_outside > 0.0:
            reflectance, _reflected, inward = fresnel_dielectric(-toward, normal, 1.0 / medium.ior)
            cos_inside = -inward.dot(normal)
            length = t * qd.abs(probe.direction.dot(normal)) / cos_inside
            entry = ray.origin + t * probe.direction
            extinction = _extinction_along(world.materials, features, medium, walk, probe, t)
            bending = cos_inside - cos_outside / medium.ior

            share = (1.0 - reflectance) * transmittance(extinction, length)
            share *= cos_outside / cos_inside  # the beam widens as it is refracted
            share *= _focusing(walk, entry, normal, bending, cos_inside, length)
            share *= henyey_greenstein(medium.anisotropy, -inward.dot(ray.direction))

            probe = Ray(entry + 2 * RAY_OFFSET * normal, toward, AIR)
            reach = light.distance
        else:
            break
    return share
