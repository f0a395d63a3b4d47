"""The layers that say what each pixel shows: its depth, its motion and its object."""

import torch
from torch import Tensor

from volfluid.core.runtime import Cost, Vectors, kernel, schedule
from volfluid.renderers.cameras.view import View, project
from volfluid.renderers.context import RenderContext
from volfluid.renderers.film.visible_points import Sight, VisiblePoints, first_points, moving_points
from volfluid.renderers.image import Image
from volfluid.renderers.shapes.hit import CUBES, LIQUID_SURFACE, MISS

_SKY_DEPTH = 1e10  # metres, as in Blender

# The values of the layer "id". A solid's follows from its place in the scene.
_SKY_ID = 0
_FLOOR_ID = 1
_LIQUID_ID = 2
_CUBES_ID = 3
_FIRST_SOLID_ID = 10


def data_layers(context: RenderContext, image: Image) -> dict[str, Tensor]:
    """Return "depth", "forward", "backward" and "id" for an `image` that has no blur."""
    prepared = context.prepared
    seconds = context.settings.frame_time
    points = moving_points(context, image, seconds, stops_at_glass=True)
    now = _projected(context.view, points.position)

    def motion_to(frames: int) -> Tensor:
        moved = points.position.add(points.motion, alpha=frames)
        then = _projected(context.view_after(frames * seconds), moved)
        return (then - now)[..., :2] * prepared.tensor([1, -1])  # rows run down, and v up

    return {
        "depth": axial_depth(points, context.view, prepared.spacing),
        "forward": motion_to(1),
        "backward": motion_to(-1),
        "id": _object_ids(context, points),
    }


def scene_depth(sight: Sight) -> Tensor:
    """Return the layer "depth" alone."""
    return axial_depth(first_points(sight), sight.view, sight.spacing)


def axial_depth(points: VisiblePoints, view: View, spacing: float) -> Tensor:
    """Return the (H, W) metres from the camera to the `points`, along its axis."""
    depth = _projected(view, points.position)[..., 2] * spacing
    return torch.where(points.primitive.view(depth.shape) == MISS, _SKY_DEPTH, depth)


def _object_ids(context: RenderContext, points: VisiblePoints) -> Tensor:
    """Return the (H, W) layer "id"."""
    solids = context.settings.boundaries.solids
    solid_ids = [_FIRST_SOLID_ID + index for index, solid in enumerate(solids) if solid.visible]
    # In the order of the primitives, from LIQUID_SURFACE on, with the cubes just after the solids.
    ids = context.prepared.tensor([_LIQUID_ID, _SKY_ID, _FLOOR_ID, *solid_ids, _CUBES_ID])

    primitive = points.primitive.view(context.view.height, context.view.width)
    primitive = torch.where(primitive == CUBES, len(solid_ids), primitive)
    return ids[(primitive - LIQUID_SURFACE).long()]


def _projected(view: View, points: Tensor) -> Tensor:
    """Return the (H, W, 3) column, row and depth of one point for each pixel."""
    out = torch.empty_like(points)
    _project(view, points, out)
    return out.view(view.height, view.width, 3)


@kernel
def _project(view: View, points: Vectors, out: Vectors) -> None:
    """Find each point's column, row and depth."""
    schedule(Cost.TINY)
    for i in range(points.shape[0]):
        out[i] = project(view, points[i])
