"""The light that comes straight from the sun and the lamps, and enters the liquid at each link."""

from dataclasses import dataclass

from volfluid.core.maths.inline import FAR, pcg_hash
from volfluid.core.maths.tensors import GOLDEN_STEP
from volfluid.core.runtime import Bits, Cost, Static, Vec, Vectors, func, kernel, qd, schedule, vec
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.intersect import intersect_opaque, is_unblocked, liquid_hit
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.subsurface_light import (
    angular_factor,
    entering_fraction,
    refracted_share,
)
from volfluid.renderers.lights.directional import key_or_fill_light, light_at
from volfluid.renderers.samplers.directions import direction_about
from volfluid.renderers.samplers.independent import to_unit
from volfluid.renderers.shapes.hit import AIR, LIQUID, MISS, Ray
from volfluid.renderers.subsurface.body import Links
from volfluid.renderers.world.materials import color_of, ior_of
from volfluid.renderers.world.traceable import Traceable, World

RAY_LIFT = 0.1  # how far off the surface a ray starts, so that it does not hit that again
_FEATURES = Features.SURFACE | Features.SOLIDS
_NO_WALL = -1.0
# A solid lies against the liquid if it is within this distance on either side of the surface, and
# the cosine between their normals is below this.
_WALL_REACH = 0.5
_WALL_COSINE = -0.7
_FILL_RAYS = 12  # shadow rays for all the fill lights together
_CURVATURE_STEP = 0.7  # along the surface, over which its curvature is taken
_COSINE_STEP = 0.1  # of the central difference in `_drift_rate`
_MAX_DRIFT = 0.15  # of a flight times the curvature, beyond which the first order is no guide


@dataclass
class DirectLight:
    """What the lights give each link. It is all 0 where a wall lies against the link."""

    entering: Vectors  # the irradiance that enters, weighted by how much of it comes back
    sinking: Vectors  # the same in a dense liquid, weighted instead by how deep it goes
    drift: Vectors  # what the surface's curvature adds to that; see `_drift_rate`
    brightness: Vectors  # the sum of its channels with shadows, that sum without them, and 1
    wall: Vectors  # the reflectance of that wall, or a negative one where there is none


@func
def _wall_reflectance(world: World, features: Static, point: Vec, normal: Vec) -> Vec:
    """Return the colour of a solid that lies against the surface at a point, or else _NO_WALL."""
    reflectance = vec(_NO_WALL)
    hit = intersect_opaque(world, features, point - _WALL_REACH * normal, normal)
    is_near = hit.primitive != MISS and hit.distance < 2 * _WALL_REACH
    if is_near and hit.normal.dot(normal) < _WALL_COSINE:
        reflectance = color_of(world.materials, hit.material)
    elif point.y < world.geometry.floor_height:
        reflectance = vec(0.0)
    return reflectance


@func
def _is_lit(world: World, features: Static, origin: Vec, direction: Vec) -> int:
    """Tell whether a shadow ray passes the solids and the liquid."""
    is_lit = 0
    if is_unblocked(world, features, origin, direction):
        distance, _normal = liquid_hit(world, features, Ray(origin, direction, AIR), FAR)
        is_lit = int(distance == FAR)
    return is_lit


@func
def _sample_light_direction(middle: Vec, radius: float, key: Bits) -> Vec:
    """Return a random direction toward a light whose rays have an RMS sine of `radius`."""
    sine = radius * qd.sqrt(2.0 * to_unit(key))
    return direction_about(middle, qd.sqrt(qd.max(1.0 - sine**2, 0.0)), to_unit(pcg_hash(key)))


@func
def _entering_light(
    world: World, features: Static, light: Lighting, link: int, point: Vec, normal: Vec, ior: float
) -> tuple[Vec, Vec]:
    """Return the irradiance that enters at a link, with shadows and without.

    The first shadow ray goes to the key light. The others are shared among the fill lights in
    proportion to what each gives, by systematic sampling, and each stands for an equal part.
    """
    fill = vec(0.0)
    for index in range(light.fill.count):
        to_lamp, irradiance, _radius = light_at(light.fill, index)
        fill += irradiance * entering_fraction(light.subsurface, to_lamp, normal, ior)
    key_light = light.key.irradiance * entering_fraction(
        light.subsurface, light.key.direction, normal, ior
    )

    part = fill.sum() / _FILL_RAYS
    phase = link * GOLDEN_STEP % 1.0
    to_light = light.key.direction
    carried = key_light
    radius = 0.0
    next_lamp = 0
    cumulative = 0.0
    shadowed = vec(0.0)
    for ray in range(qd.select(part > 0.0, 1 + _FILL_RAYS, 1)):
        if ray > 0:
            while next_lamp < light.fill.count and cumulative <= (ray - 1 + phase) * part:
                to_light, carried, radius = light_at(light.fill, next_lamp)
                carried *= entering_fraction(light.subsurface, to_light, normal, ior)
                cumulative += carried.sum()
                next_lamp += 1
            carried *= part / (carried.sum() + 1e-20)
        key = pcg_hash(qd.u32(link * _FILL_RAYS + ray))
        direction = _sample_light_direction(to_light, radius, key)
        if carried.sum() > 0.0 and _is_lit(world, features, point + RAY_LIFT * normal, direction):
            shadowed += carried
    return shadowed, key_light + fill


@func
def _unshadowed_sinking(light: Lighting, normal: Vec, ior: float) -> Vec:
    """Return `DirectLight.sinking` for a surface that nothing shadows."""
    deep_slope = light.subsurface.deep_slope
    total = vec(0.0)
    for index in range(light.fill.count + 1):
        to_light, irradiance, _radius = key_or_fill_light(light.key, light.fill, index)
        share, cosine = refracted_share(to_light, normal, ior)
        total += irradiance * share * angular_factor(light.subsurface, deep_slope, cosine)
    return total


@func
def _mean_curvature(world: World, features: Static, point: Vec, normal: Vec) -> float:
    """Return the surface's mean curvature, from how its normal turns along two tangents."""
    total = 0.0
    for quarter_turn in range(2):
        tangent = direction_about(normal, 0.0, 0.25 * quarter_turn)
        from_above = Ray(point + _CURVATURE_STEP * (tangent + normal), -normal, AIR)
        distance, normal_beside = liquid_hit(world, features, from_above, 3 * _CURVATURE_STEP)
        if distance < FAR:
            total += normal_beside.dot(tangent)
    return total / (2 * _CURVATURE_STEP)


@func
def _drift_rate(light: Lighting, normal: Vec, ior: float) -> Vec:
    """Return the lights' gain in irradiance, for each unit of a flight times the curvature.

    Light that enters at a slant runs one flight before it diffuses, and so moves along the surface.
    If f(c) enters at a cosine c, the divergence of that move on a ball is -d/dc (1 - c²) f / ior.
    It dims the side that faces the light and brightens the terminator, and its sum is zero.
    """
    total = vec(0.0)
    for index in range(light.fill.count + 1):
        to_light, irradiance, _radius = key_or_fill_light(light.key, light.fill, index)
        for side in range(2):  # of the central difference
            cosine = qd.math.clamp(to_light.dot(normal) + _COSINE_STEP * (side - 0.5), 0.0, 1.0)
            fraction = entering_fraction(
                light.subsurface, direction_about(normal, cosine, 0.0), normal, ior
            )
            sign = 2 * side - 1
            total += sign * (1.0 - cosine * cosine) * irradiance * fraction
    return total / (_COSINE_STEP * ior)


@kernel(features=combinations_to_check(_FEATURES))
def _light_links(
    world: World, features: Static, light: Lighting, links: Links, out: DirectLight
) -> None:
    """Fill in `out` for each link."""
    schedule(Cost.HEAVY)
    for link in range(links.slots.shape[0]):
        point = links.points[link]
        normal = links.normals[link]
        ior = ior_of(world.materials, LIQUID)
        entering = vec(0.0)
        sinking = vec(0.0)
        drift = vec(0.0)
        brightness = vec(0.0)
        wall = _wall_reflectance(world, features, point, normal)
        if wall.x == _NO_WALL:
            entering, unshadowed = _entering_light(world, features, light, link, point, normal, ior)
            brightness = vec(entering.sum(), unshadowed.sum(), 1.0)
            if light.subsurface.is_dense and entering.sum() > 0.0:
                per_flight = (
                    _mean_curvature(world, features, point, normal) / light.subsurface.transport
                )
                per_flight = qd.math.clamp(per_flight, -_MAX_DRIFT, _MAX_DRIFT)
                drift = per_flight * _drift_rate(light, normal, ior)
                visibility = brightness.x / brightness.y
                drift = qd.max(drift * visibility, -entering)
                sinking = _unshadowed_sinking(light, normal, ior) * entering / (unshadowed + 1e-20)

        out.entering[link] = entering
        out.sinking[link] = sinking
        out.drift[link] = drift
        out.brightness[link] = brightness
        out.wall[link] = wall


def direct_light_at(traceable: Traceable, light: Lighting, links: Links) -> DirectLight:
    """Return the light that comes straight to each link. Glass does not stop it."""
    out = DirectLight(*links.points.new_empty((5, *links.points.shape)))
    _light_links(traceable.world, traceable.features & _FEATURES, light, links, out)
    return out
