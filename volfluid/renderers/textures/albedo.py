"""The colour of a diffuse hit: a solid's own, the debris's vertex colours, or the floor's tiles.

A `footprint` is the width of a ray where it lands, over which the floor's pattern is averaged.
"""

from typing import Any

from volfluid.core.mesh import interpolate
from volfluid.core.runtime import Vec, func, qd, vec
from volfluid.renderers.bsdfs.materials import color_of
from volfluid.renderers.shapes.geometry import SceneGeometry
from volfluid.renderers.shapes.hit import DEBRIS, FLOOR, Hit, Ray, hit_point
from volfluid.renderers.shapes.intersect import World
from volfluid.renderers.textures.checker import box_pattern

_REFLECTANCE, _EMISSION = range(2)  # of each triangle in `SceneGeometry.paints`


@func
def _paint(geometry: SceneGeometry, primitive: int, point: Vec, layer: int) -> Vec:
    item = primitive - DEBRIS
    return interpolate(
        geometry.corners, geometry.first_debris + item, geometry.paints, 2 * item + layer, point
    )


@func
def emission(geometry: SceneGeometry, ray: Ray, hit: Hit) -> Vec:
    """Return the radiance that a surface emits. Only debris glows."""
    radiance = vec(0.0)
    if hit.primitive >= DEBRIS:
        radiance = _paint(geometry, hit.primitive, hit_point(ray, hit), _EMISSION)
    return radiance


@func
def in_tiles(geometry: SceneGeometry, point: Vec) -> Any:
    """Return the x and the z of a point on the floor, in tiles from its centre."""
    return (point - geometry.floor_center).xz / geometry.tile


@func
def haze(geometry: SceneGeometry, point: Vec) -> float:
    """Return how far the floor has faded: (1 - (fade / r)²)² at a distance r beyond `fade`."""
    near = qd.min(geometry.fade / (point - geometry.floor_center).xz.norm(1e-6), 1.0)
    return float((1.0 - near * near) ** 2)


@func
def _width_in_tiles(geometry: SceneGeometry, direction: Vec, footprint: float) -> Any:
    slant = direction.xz / qd.max(qd.abs(direction.y), 1e-4)
    return qd.max(footprint / geometry.tile * qd.sqrt(1.0 + slant * slant), 1e-3)


@func
def mean_albedo(world: World, ray: Ray, hit: Hit, footprint: float) -> Vec:
    """Return the reflectance, with the floor's light and dark tiles averaged."""
    color, point = color_of(world.materials, hit.material), hit_point(ray, hit)
    if hit.primitive == FLOOR:
        width = _width_in_tiles(world.geometry, ray.direction, footprint)
        side = qd.math.clamp(in_tiles(world.geometry, point) / width + 0.5, 0.0, 1.0)
        back = qd.math.mix(color, color_of(world.materials, hit.material + 1), side.x)
        front = qd.math.mix(
            color_of(world.materials, hit.material + 2),
            color_of(world.materials, hit.material + 3),
            side.x,
        )
        color = qd.math.mix(back, front, side.y) / (1.0 - world.geometry.checker_amplitude)
    elif hit.primitive >= DEBRIS:
        color = _paint(world.geometry, hit.primitive, point, _REFLECTANCE)
    return color


@func
def tiling(geometry: SceneGeometry, ray: Ray, hit: Hit, footprint: float) -> float:
    """Return the reflectance over `mean_albedo`."""
    factor = 1.0
    if hit.primitive == FLOOR:
        width = _width_in_tiles(geometry, ray.direction, footprint)
        factor += geometry.checker_amplitude * box_pattern(
            in_tiles(geometry, hit_point(ray, hit)), width
        )
    return factor


@func
def albedo(world: World, ray: Ray, hit: Hit, footprint: float) -> Vec:
    """Return the diffuse reflectance, in linear RGB."""
    return mean_albedo(world, ray, hit, footprint) * tiling(world.geometry, ray, hit, footprint)
