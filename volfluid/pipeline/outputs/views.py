"""One of a ring of views: its picture, and the mask and the depth of the liquid and the solids."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.formats.files import replacing
from volfluid.formats.images import to_bytes, write_picture
from volfluid.pipeline.outputs.panel import Panel
from volfluid.pipeline.outputs.pictures import panel_frame
from volfluid.pipeline.outputs.work import FrameWork
from volfluid.renderers.camera import held_still
from volfluid.renderers.context import Method, RawImage, RenderContext
from volfluid.renderers.film.data_layers import axial_depth
from volfluid.renderers.film.points import Sight, first_points, sight_of
from volfluid.renderers.image import Image
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.registry import Size
from volfluid.renderers.renderer import draw, prepare
from volfluid.renderers.shapes.hit import FLOOR, MISS
from volfluid.scene.look import Camera

LAYERS = {"picture": "views", "mask": "masks", "depth": "depths"}  # and their folders
DEPTH_UNIT = 0.001  # metres. Nerfstudio assumes it, and reads no other from the files
_LARGEST_PNG_VALUE = 0xFFFF


class _Drawn(NamedTuple):
    """One view of a frame."""

    image: Image
    depth: Tensor  # (H, W) metres along the camera's axis to the liquid or a solid, and else 0


def ring_camera(camera: Camera, time: float, turns: float) -> Camera:
    """Return the camera at a time, taken so many `turns` about the vertical through `look_at`."""
    return held_still(held_still(camera, time).model_copy(update={"orbit": 360.0}), turns)


def depth_suffix(spacing: float, farthest: float) -> str:
    """Choose 16-bit PNG if whole millimetres resolve the scene and span it, or else float TIFF."""
    fits = spacing >= DEPTH_UNIT and farthest <= _LARGEST_PNG_VALUE * DEPTH_UNIT
    return "png" if fits else "tiff"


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
    if context.scene.render.background != "environment":  # in front of which holdouts are black
        materials = [one.solid.material for one in prepared.solids]
        background += [index for index, name in enumerate(materials) if name == "holdout"]
    sight = sight_of(context, raw)._replace(least_coverage=0.5)
    depth = _depth_without(sight, background)
    if sight.geometry.count < prepared.geometry.count:  # a glass tank, which must not hide the rest
        with_tank = _depth_without(sight._replace(geometry=prepared.geometry), background)
        depth = torch.where(depth > 0, depth, with_tank)
    return depth


def _draw_view(prepared: PreparedFrame, method: Method, size: Size, turns: float) -> _Drawn:
    camera = ring_camera(prepared.scene.camera, prepared.frame.time, turns)
    scene = prepared.scene.model_copy(update={"camera": camera})
    depths = []

    def draw_with_depth(context: RenderContext) -> RawImage:
        raw = method.draw(context)
        depths.append(_foreground_depth(context, raw))
        return replace(raw, color_bar=None)  # which would be learnt as a part of the scene

    # A user's method may return colours alone. With layers, the liquid's place is traced for it.
    is_users = method.needs == "frame"
    image = draw(prepared, method._replace(draw=draw_with_depth), size, scene, layers=is_users)
    return _Drawn(image, depths[0])


def _view(panel: Panel, size: Size, turns: float, work: FrameWork) -> _Drawn:
    """Draw a view, unless it was the last one. The BVH and the lighting serve all the views."""
    assert panel.method is not None
    kept = work.pictures
    if "prepared" not in kept:
        kept["prepared"] = prepare(panel_frame(panel, work, panel.method.needs)[0], size)
    if kept.get("turns") != turns:
        with work.clock.stage(panel.name):
            kept["view"] = _draw_view(kept["prepared"], panel.method, size, turns)
        kept["turns"] = turns
    view: _Drawn = kept["view"]
    return view


def _write_depth(path: Path, metres: NDArray[np.float32]) -> None:
    values = metres / DEPTH_UNIT
    if path.suffix == ".tiff":
        with replacing(path) as partial:
            PIL.Image.fromarray(values).save(partial, "tiff", compression="tiff_adobe_deflate")
    else:
        values = values.round()
        values[values > _LARGEST_PNG_VALUE] = 0  # which readers take as unknown
        write_picture(path, values.astype(np.uint16))


def store_view(
    panel: Panel, size: Size, turns: float, layer: str, work: FrameWork, path: Path
) -> None:
    """Store one of the `LAYERS`."""
    image, depth = _view(panel, size, turns, work)
    with work.clock.stage("writing pictures"):
        if layer == "picture":
            image.save(path)
        elif layer == "mask":
            write_picture(path, to_bytes((depth > 0).float()))
        else:
            _write_depth(path, depth.cpu().numpy())
