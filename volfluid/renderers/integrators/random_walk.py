"""A path's walk through a liquid that scatters, and the direct light at each of its turns."""

from volfluid.core.maths.inline import FAR, scramble
from volfluid.core.runtime import Bits, Static, Vec, func, qd, struct, vec
from volfluid.renderers.bsdfs.materials import RAY_OFFSET, fresnel_dielectric, medium_of
from volfluid.renderers.media.medium import AIR, LIQUID, Medium, henyey_greenstein, transmittance
from volfluid.renderers.media.mixture import fly, is_mixed, mean_medium
from volfluid.renderers.samplers.sampling import stratified, to_unit
from volfluid.renderers.shapes.hit import Ray
from volfluid.renderers.shapes.intersect import World, is_unblocked, liquid_hit

_STRATIFIED = 3  # turns. Later ones gain nothing from it
_ALIKE = 12  # turns, after which a dense liquid is as good as an isotropic one with longer flights
SHALLOW = 0.002  # spacings under the surface at which a walk starts; deeper would be darker
_UNLIT = 9.0  # an optical depth that no direct light passes
_CLOUD = 3.0  # spacings down, from which a cloud in a mixture takes its light from above
_MOST_FOCUS = 0.4  # of the way to a focus, up to which the surface's curvature counts


@struct
class Walk:
    """What a path has done within the liquid."""

    odds: Vec  # of each colour channel to be the one whose flights the path has taken
    turns: int
    since_surface: int  # turns
    outward: Vec  # the normal of the surface that it last met
    met_at: Vec


@func
def dice(key: Bits, sample: int, turns: int) -> tuple[float, float]:
    """Return two uniform numbers."""
    bits = scramble(key ^ scramble(qd.u32(sample)))
    u, v = to_unit(bits), to_unit(scramble(bits))
    if turns < _STRATIFIED:
        u, v = stratified(key, sample)
    return u, v


@func
def _similar(medium: Medium, walk: Walk, is_dense: int) -> Medium:
    """Return the medium for a walk's next flight, by the similarity relation."""
    found = medium
    if is_dense and walk.turns >= _ALIKE:
        forward = medium.scattering * medium.anisotropy
        found = Medium(medium.ior, medium.extinction - forward, medium.scattering - forward, 0.0)
    return found


@func
def next_flight(
    world: World, medium: Medium, ray: Ray, walk: Walk, is_dense: int, channel: int, u: float
) -> tuple[float, Medium, Vec]:
    """Map a uniform number to the distance at which a colour `channel`, modulo 3, scatters.

    Also return the mean medium on the way, and the scattering at its end.
    """
    chosen, depth = vec(channel % 3 == 0, channel % 3 == 1, channel % 3 == 2), -qd.log(1.0 - u)
    kept = qd.select(is_dense and walk.turns >= _ALIKE, 1.0 - medium.anisotropy, 1.0)
    rate, mean, last = kept * medium.scattering.dot(chosen), medium, medium.scattering
    flight = qd.select(rate > 0.0, depth / qd.max(rate, 1e-20), FAR)
    if is_mixed(world.materials.mixture) and is_dense:
        flight, mean, last = fly(world.materials.mixture, medium, ray, FAR, kept * chosen, depth)
    return flight, _similar(mean, walk, is_dense), kept * last


@func
def walked_medium(world: World, ray: Ray, walk: Walk, distance: float) -> Medium:
    """Return a mixture's mean medium, over a flight that a surface ends."""
    medium = medium_of(world.materials, LIQUID)
    return _similar(mean_medium(world.materials.mixture, medium, ray, distance), walk, 1)


@func
def flown(medium: Medium, odds: Vec, distance: float, rate: Vec) -> tuple[Vec, Vec]:
    """Return the factor on a path's weight after a flight, and its new odds.

    `rate` is the scattering at its end, or 1 at a surface. The density is the mean over the
    channels of the whole path's, so no channel's weight can grow.
    """
    density = transmittance(medium.scattering, distance) * rate
    density /= qd.max(density.dot(odds), 1e-30)
    absorption = medium.extinction - medium.scattering
    return density * transmittance(absorption, distance), density * odds


@func
def _focusing(walk: Walk, entry: Vec, normal: Vec, bend: float, steep: float, way: float) -> float:
    """Return how much denser light is, a `way` under its `entry`, than under a flat surface.

    These are Coddington's equations. The light runs at a cosine `steep` within, and `bend` is that
    less the cosine outside over the index. The curvature is that toward the walk's last surface.
    """
    apart = entry - walk.met_at
    curvature = (normal - walk.outward).dot(apart) / (apart.norm_sqr() + RAY_OFFSET**2)
    across = way * bend * curvature * float(normal.dot(walk.outward) > 0.0)
    shares = qd.min(qd.Vector([across, across / steep**2]), _MOST_FOCUS)
    return float(1.0 / ((1.0 - shares.x) * (1.0 - shares.y)))


@func
def refracted_light(
    world: World, shapes: Static, medium: Medium, ray: Ray, walk: Walk, toward: Vec
) -> Vec:
    """Return the share of a light that is scattered back along `ray`, at its origin.

    In a dense liquid that light has entered close by, where the surface is nearly flat. A ray finds
    that plane, starting from the normal that the `walk` last met. Glass is left out.
    """
    outward, mixes = walk.outward, is_mixed(world.materials.mixture)
    if mixes and (ray.origin - walk.met_at).dot(outward) < -_CLOUD:
        outward = vec(0.0, 1.0, 0.0)
    _share, _mirrored, bent = fresnel_dielectric(-toward, outward, 1.0 / medium.ior)
    probe = Ray(ray.origin, qd.select(outward.dot(toward) > 0.0, -bent, toward), LIQUID)
    reach, share, extinction = (
        _UNLIT / qd.max(medium.extinction.min(), 1e-6),
        vec(0.0),
        medium.extinction,
    )
    if mixes:
        kept = (1.0 - medium_of(world.materials, LIQUID).anisotropy) / (1.0 - medium.anisotropy)
        reach, _mean, _last = fly(
            world.materials.mixture, medium, probe, FAR, vec(kept / 3), _UNLIT
        )
    for _ in range(2):  # to the surface, and from there to the light
        t, normal = liquid_hit(world, shapes, probe, reach)
        if probe.medium == AIR:
            share *= float(t == FAR and is_unblocked(world, shapes, ray.origin, toward))
        elif t < FAR and normal.dot(toward) > 0.0:
            reflectance, _mirrored, bent = fresnel_dielectric(-toward, normal, 1.0 / medium.ior)
            steep, depth = -bent.dot(normal), t * qd.abs(probe.direction.dot(normal))
            if mixes:
                extinction = walked_medium(world, probe, walk, t).extinction
            share = transmittance(extinction, depth / steep) * (1.0 - reflectance)
            share *= henyey_greenstein(medium.anisotropy, -bent.dot(ray.direction))
            share *= normal.dot(toward) / steep
            entry, bend = ray.origin + t * probe.direction, steep - normal.dot(toward) / medium.ior
            share *= _focusing(walk, entry, normal, bend, steep, depth / steep)
            probe, reach = Ray(entry + 2 * RAY_OFFSET * normal, toward, AIR), FAR
        else:
            break
    return share
