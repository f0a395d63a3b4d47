"""The layers that say what each pixel shows: its depth, its motion and its object."""

import torch
from torch import Tensor

from volfluid.core.runtime import Cost, Vectors, kernel, schedule
from volfluid.renderers.camera import View, camera_view, project
from volfluid.renderers.context import RenderContext
from volfluid.renderers.image import Image
from volfluid.renderers.post.points import seen_points
from volfluid.renderers.world.hit import DEBRIS, LIQUID_SURFACE, MISS
from volfluid.scene.schema import frame_time

_SKY_DEPTH = 1e10  # as in Blender
_SKY, _FLOOR, _LIQUID, _CUBES, _FIRST_SOLID = 0, 1, 2, 3, 10  # ids


@kernel
def _project(view: View, points: Vectors, out: Vectors) -> None:
    """Find each point's column, row and depth."""
    schedule(Cost.TINY)
    for i in range(points.shape[0]):
        out[i] = project(view, points[i])


def data_layers(context: RenderContext, image: Image) -> dict[str, Tensor]:
    """Return "depth", "forward", "backward" and "id" for an `image` that has no blur."""
    prepared, scene, shape = context.prepared, context.scene, image.mask.shape
    points = seen_points(context, image, seconds := frame_time(scene))

    def seen(frames: int) -> Tensor:
        time, size = prepared.frame.time + frames * seconds, (shape[1], shape[0])
        view, out = (
            camera_view(scene.camera, time, size, prepared.local),
            torch.empty_like(points.motion),
        )
        _project(view, points.position.add(points.motion, alpha=frames), out)
        return out.view(*shape, 3)

    now, upward = seen(0), prepared.tensor([1, -1])
    forward, backward = ((seen(frames) - now)[..., :2] * upward for frames in (1, -1))
    solids = [_FIRST_SOLID + i for i, solid in enumerate(scene.solid) if solid.visible]
    ids = prepared.tensor([_LIQUID, _SKY, _FLOOR, *solids, _CUBES])  # from LIQUID_SURFACE on
    primitive = points.primitive.view(shape)
    rows = torch.where(primitive == DEBRIS, len(solids), primitive) - LIQUID_SURFACE
    depth = torch.where(primitive == MISS, _SKY_DEPTH, now[..., 2] * prepared.spacing)
    return {"depth": depth, "forward": forward, "backward": backward, "id": ids[rows.long()]}
