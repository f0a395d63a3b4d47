"""The G-buffer: the liquid's front surface and its thickness, in each pixel of one view."""

from dataclasses import dataclass

from torch import Tensor

from volfluid.core.runtime import Floats, Static, Vec, Vectors, func, qd, struct
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.intersect import hiding_distance
from volfluid.renderers.world.traceable import World


@dataclass
class GBuffer:
    """The liquid in each pixel of one view, row by row. Lengths are in particle spacings."""

    depth: Floats  # of its front, along the view's axis
    normal: Vectors  # there, toward the viewer
    thickness: Floats  # along the ray
    coverage: Floats  # 0 where the others mean nothing
    submerged: int = 0  # 1 if the view is from within the liquid
    low: Vec = (0.0, 0.0, 0.0)  # then the corners of a box around the liquid
    high: Vec = (0.0, 0.0, 0.0)


@struct
class FrontHit:
    """Where a pixel's ray meets the liquid."""

    point: Vec
    direction: Vec  # of the ray
    distance: float  # 0 if a solid hides the point


def make_gbuffer(depth: Tensor, normal: Tensor, thickness: Tensor, coverage: Tensor) -> GBuffer:
    """Make one from planes of any layout."""
    return GBuffer(
        depth=depth.contiguous().view(-1),
        normal=normal.contiguous().view(-1, 3),
        thickness=thickness.contiguous().view(-1),
        coverage=coverage.contiguous().view(-1),
    )


def surface_counts(thickness: Tensor, seen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the `COUNTS` of a method that finds one surface in one step, where it is `seen`."""
    hits = (seen > 0).float().reshape(-1)
    return thickness.reshape(-1) * hits, hits, hits


@func
def front_hit(world: World, features: Static, view: View, pixel: int, depth: float) -> FrontHit:
    """Return the point at a `depth` in a pixel, and tell whether it shows."""
    origin, step = pixel_ray(view, pixel % view.width + 0.5, pixel // view.width + 0.5)
    direction = step.normalized()
    distance = depth * step.norm()
    is_visible = distance < hiding_distance(world, features, origin, direction)
    return FrontHit(origin + distance * direction, direction, qd.select(is_visible, distance, 0.0))
