"""The layers that say what each pixel shows: its depth, its motion and its object."""

import torch
from torch import Tensor

from volfluid.core.runtime import Cost, Vectors, kernel, schedule
from volfluid.renderers.cameras.placement import camera_view
from volfluid.renderers.cameras.view import View, project
from volfluid.renderers.context import RenderContext
from volfluid.renderers.film.points import Points, Sight, first_points, seen_points
from volfluid.renderers.image import Image
from volfluid.renderers.shapes.hit import DEBRIS, LIQUID_SURFACE, MISS
from volfluid.scene.schema import frame_time

_SKY_DEPTH = 1e10  # as in Blender
_SKY, _FLOOR, _LIQUID, _CUBES, _FIRST_SOLID = 0, 1, 2, 3, 10  # ids


@kernel
def _project(view: View, points: Vectors, out: Vectors) -> None:
    """Find each point's column, row and depth."""
    schedule(Cost.TINY)
    for i in range(points.shape[0]):
        out[i] = project(view, points[i])


def _projected(view: View, points: Tensor) -> Tensor:
    """Return the (H, W, 3) column, row and depth of one point for each pixel."""
    out = torch.empty_like(points)
    _project(view, points, out)
    return out.view(view.height, view.width, 3)


def axial_depth(points: Points, view: View, spacing: float) -> Tensor:
    """Return the (H, W) metres from the camera to the `points`, along its axis."""
    depth = _projected(view, points.position)[..., 2] * spacing
    return torch.where(points.primitive.view(depth.shape) == MISS, _SKY_DEPTH, depth)


def scene_depth(sight: Sight) -> Tensor:
    """Return the layer "depth" alone."""
    return axial_depth(first_points(sight), sight.view, sight.spacing)


def _object_ids(context: RenderContext, points: Points) -> Tensor:
    solids = [_FIRST_SOLID + i for i, solid in enumerate(context.scene.solid) if solid.visible]
    ids = context.prepared.tensor(
        [_LIQUID, _SKY, _FLOOR, *solids, _CUBES]
    )  # from LIQUID_SURFACE on
    primitive = points.primitive.view(context.view.height, context.view.width)
    rows = torch.where(primitive == DEBRIS, len(solids), primitive) - LIQUID_SURFACE
    return ids[rows.long()]


def data_layers(context: RenderContext, image: Image) -> dict[str, Tensor]:
    """Return "depth", "forward", "backward" and "id" for an `image` that has no blur."""
    prepared = context.prepared
    seconds = frame_time(context.scene)
    size = context.view.width, context.view.height
    points = seen_points(context, image, seconds, stops_at_glass=True)
    now = _projected(context.view, points.position)

    def motion_to(frames: int) -> Tensor:
        time = prepared.frame.time + frames * seconds
        view = camera_view(context.scene.camera, time, size, prepared.local)
        then = _projected(view, points.position.add(points.motion, alpha=frames))
        return (then - now)[..., :2] * prepared.tensor([1, -1])  # rows run down, and v up

    return {
        "depth": axial_depth(points, context.view, prepared.spacing),
        "forward": motion_to(1),
        "backward": motion_to(-1),
        "id": _object_ids(context, points),
    }
