"""The vertex colours of a dissolving shape and of its cubes."""

from volfluid.core.mesh import barycentric, blend_corners
from volfluid.core.runtime import Vec, func
from volfluid.renderers.shapes.geometry import SceneGeometry
from volfluid.renderers.shapes.hit import CUBES, Hit

# The two entries that each triangle has in `SceneGeometry.cube_colors`.
_REFLECTANCE = 0
_EMISSION = 1


@func
def _vertex_color(geometry: SceneGeometry, hit: Hit, entry: int) -> Vec:
    triangle = hit.primitive - CUBES
    weights = barycentric(geometry.corners, geometry.first_cube_triangle + triangle, hit.point)
    return blend_corners(geometry.cube_colors, 2 * triangle + entry, weights)


@func
def cube_reflectance(geometry: SceneGeometry, hit: Hit) -> Vec:
    """Return the diffuse reflectance at a hit on the cubes, in linear RGB."""
    return _vertex_color(geometry, hit, _REFLECTANCE)


@func
def cube_emission(geometry: SceneGeometry, hit: Hit) -> Vec:
    """Return the radiance that the cubes emit at a hit."""
    return _vertex_color(geometry, hit, _EMISSION)
