"""One of a ring of views: its picture, and the mask and the depth of the liquid and the solids."""

import enum
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.limits import explaining_gpu_memory
from volfluid.formats.files import atomic_write
from volfluid.formats.images import to_bytes, write_picture
from volfluid.frame import Frame
from volfluid.pipeline.layout import paths
from volfluid.pipeline.outputs.pictures import variant_frame
from volfluid.pipeline.outputs.variant import MethodVariant
from volfluid.pipeline.outputs.work import DrawnView, FrameWork
from volfluid.renderers.api.sizes import SMALLER_PICTURE
from volfluid.renderers.cameras.placement import held_still
from volfluid.renderers.cameras.view import Size
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.film.data_layers import axial_depth
from volfluid.renderers.film.finish import finish
from volfluid.renderers.film.visible_points import Sight, first_points, sight_of
from volfluid.renderers.method import Method
from volfluid.renderers.shapes.hit import FLOOR, MISS
from volfluid.scene.settings import CameraSettings

DEPTH_UNIT = 0.001  # metres. Nerfstudio assumes it, and reads no other from the files
_LARGEST_PNG_VALUE = 0xFFFF
_FOREGROUND_COVERAGE = 0.5  # of a pixel, from which the mask counts it as liquid


class ViewLayer(enum.Enum):
    """The files of one view, with their folders."""

    PICTURE = paths.VIEWS
    MASK = paths.MASKS
    DEPTH = paths.DEPTHS


class CameraRing(NamedTuple):
    """How the views of a dataset are drawn."""

    variant: MethodVariant
    method: Method  # the variant's
    camera: CameraSettings  # the variant's, which is the first of the ring
    size: Size

    def camera_at(self, time: float, turns: float) -> CameraSettings:
        """Return the camera at a time, so many `turns` about the vertical through its target."""
        still = held_still(self.camera, time)
        return held_still(replace(still, orbit=360.0), turns)  # at one turn a second


def depth_suffix(spacing: float, farthest: float) -> str:
    """Choose 16-bit PNG if whole millimetres resolve the scene and span it, or else float TIFF."""
    fits = spacing >= DEPTH_UNIT and farthest <= _LARGEST_PNG_VALUE * DEPTH_UNIT
    return "png" if fits else "tiff"


def store_view(
    ring: CameraRing, turns: float, layer: ViewLayer, work: FrameWork, path: Path
) -> None:
    """Store one layer of a view. The view is drawn unless it was the last one."""
    view = work.last_view
    if view is None or view.turns != turns:
        frame = view.frame if view else variant_frame(ring.variant, work, ring.method.needs).frame
        with work.clock.stage(ring.variant.name):
            view = _draw_view(ring, frame, turns, work)
        work.last_view = view

    with work.clock.stage("writing pictures"):
        if layer == ViewLayer.PICTURE:
            view.image.save(path)
        elif layer == ViewLayer.MASK:
            write_picture(path, to_bytes((view.depth > 0).float()))
        else:
            _write_depth(path, view.depth.cpu().numpy())


@torch.no_grad()
@explaining_gpu_memory(SMALLER_PICTURE)
def _draw_view(ring: CameraRing, frame: Frame, turns: float, work: FrameWork) -> DrawnView:
    """Draw one view. The frame's BVH and lighting serve all of them."""
    still = frame.scene.camera.model_copy(update=vars(ring.camera_at(frame.time, turns)))
    scene = frame.scene.model_copy(update={"camera": still})
    # A user's method may return colours alone. With layers, the liquid's place is traced for it.
    is_users = ring.method.needs == "frame"
    context = work.renderer.context(frame, ring.size, view=scene, layers=is_users)

    raw = ring.method.draw(context)
    depth = _foreground_depth(context, raw)
    raw = replace(raw, color_bar=None)  # which would be learnt as a part of the scene
    return DrawnView(frame, turns, finish(context, ring.method, raw), depth)


def _depth_without(sight: Sight, background: list[int]) -> Tensor:
    """Return the depth of the first surface, or 0 where that is one of these primitives."""
    points = first_points(sight)
    depth = axial_depth(points, sight.view, sight.spacing)
    for primitive in background:
        depth[points.primitive.view(depth.shape) == primitive] = 0
    return depth


def _foreground_depth(context: RenderContext, raw: RawImage) -> Tensor:
    """Return the depth of the liquid and of the solids that the picture shows."""
    prepared = context.prepared
    background = [MISS, FLOOR]
    if context.settings.render.background != "environment":  # in front of which holdouts are black
        materials = [obstacle.solid.material for obstacle in prepared.solids]
        background += [index for index, name in enumerate(materials) if name == "holdout"]

    sight = sight_of(context, raw)._replace(least_coverage=_FOREGROUND_COVERAGE)
    depth = _depth_without(sight, background)
    if sight.geometry.count < prepared.geometry.count:  # a glass tank, which must not hide the rest
        with_tank = _depth_without(sight._replace(geometry=prepared.geometry), background)
        depth = torch.where(depth > 0, depth, with_tank)
    return depth


def _write_depth(path: Path, metres: NDArray[np.float32]) -> None:
    """Write a depth map in `DEPTH_UNIT`s, as float TIFF or as 16-bit PNG."""
    values = metres / DEPTH_UNIT
    if path.suffix == ".tiff":
        with atomic_write(path) as partial:
            PIL.Image.fromarray(values).save(partial, "tiff", compression="tiff_adobe_deflate")
        return

    values = values.round()
    values[values > _LARGEST_PNG_VALUE] = 0  # which readers take as unknown
    write_picture(path, values.astype(np.uint16))
