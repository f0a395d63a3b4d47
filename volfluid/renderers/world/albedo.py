"""The albedo and the emission at a hit: a solid's own colour, or a texture's.

A `footprint` is the width of a ray where it lands, in spacings. Textures are averaged over it.
"""

from volfluid.core.runtime import Vec, func, qd, vec
from volfluid.renderers.shapes.cubes import cube_emission, cube_reflectance
from volfluid.renderers.shapes.geometry import SceneGeometry
from volfluid.renderers.shapes.hit import CUBES, FLOOR, FLOOR_MATERIAL, Hit, Ray
from volfluid.renderers.textures.floor import checker_factor, quarter_shares
from volfluid.renderers.world.materials import color_of
from volfluid.renderers.world.traceable import World


@func
def _floor_mean_albedo(world: World, ray: Ray, hit: Hit, footprint: float) -> Vec:
    """Blend the tints of the four quarters, which are the colours of their light tiles."""
    shares = quarter_shares(world.geometry, ray, hit, footprint)
    tints = [color_of(world.materials, FLOOR_MATERIAL + k) for k in qd.static(range(4))]
    back = qd.math.mix(tints[0], tints[1], shares.x)
    front = qd.math.mix(tints[2], tints[3], shares.x)
    return qd.math.mix(back, front, shares.y) / (1.0 - world.geometry.checker_amplitude)


@func
def mean_albedo(world: World, ray: Ray, hit: Hit, footprint: float) -> Vec:
    """Return the albedo without the floor's `checker_factor`, for a caller that filters that."""
    color = color_of(world.materials, hit.material)
    if hit.primitive == FLOOR:
        color = _floor_mean_albedo(world, ray, hit, footprint)
    elif hit.primitive >= CUBES:
        color = cube_reflectance(world.geometry, hit)
    return color


@func
def albedo(world: World, ray: Ray, hit: Hit, footprint: float) -> Vec:
    """Return the reflectance of a diffuse surface or base, in linear RGB."""
    mean = mean_albedo(world, ray, hit, footprint)
    return mean * checker_factor(world.geometry, ray, hit, footprint)


@func
def emission(geometry: SceneGeometry, ray: Ray, hit: Hit) -> Vec:
    """Return the radiance that a surface emits back along `ray`. Only dissolve cubes glow."""
    radiance = vec(0.0)
    if hit.primitive >= CUBES:
        radiance = cube_emission(geometry, hit)
    return radiance
