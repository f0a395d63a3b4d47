"""The floor's texture: tiles that are light and dark in turn, and a tint for each quarter.

A `footprint` is the width of a ray where it lands, in spacings. The texture is averaged over it.
"""

from volfluid.core.runtime import Vec, Vec2, func, qd
from volfluid.renderers.shapes.geometry import SceneGeometry
from volfluid.renderers.shapes.hit import FLOOR, Hit, Ray
from volfluid.renderers.textures.checker import box_pattern


@func
def floor_fading(geometry: SceneGeometry, point: Vec) -> float:
    """Return how far the floor has faded into the sky: (1 - (fade / r)²)² at a radius r > fade."""
    ratio = qd.min(geometry.fade / (point - geometry.floor_center).xz.norm(1e-6), 1.0)
    return float((1.0 - ratio * ratio) ** 2)


@func
def _filter_width(geometry: SceneGeometry, direction: Vec, footprint: float) -> Vec2:
    """Return the sides of the box around a ray's footprint, in tiles. It grows with the slant."""
    slant = direction.xz / qd.max(qd.abs(direction.y), 1e-4)
    return qd.max(footprint / geometry.tile * qd.sqrt(1.0 + slant * slant), 1e-3)


@func
def quarter_shares(geometry: SceneGeometry, ray: Ray, hit: Hit, footprint: float) -> Vec2:
    """Return the shares of a footprint that lie beyond the floor's centre, along x and along z."""
    width = _filter_width(geometry, ray.direction, footprint)
    return qd.math.clamp(hit.uv / width + 0.5, 0.0, 1.0)


@func
def checker_factor(geometry: SceneGeometry, ray: Ray, hit: Hit, footprint: float) -> float:
    """Return the albedo over the mean of light and dark tiles. Off the floor it is 1."""
    factor = 1.0
    if hit.primitive == FLOOR:
        width = _filter_width(geometry, ray.direction, footprint)
        factor += geometry.checker_amplitude * box_pattern(hit.uv, width)
    return factor
