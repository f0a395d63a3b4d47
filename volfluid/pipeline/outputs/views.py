"""One of a ring of views: its picture, the liquid's mask and its depth."""

from pathlib import Path

import numpy as np
import torch

from volfluid.formats.images import to_bytes, write_picture
from volfluid.pipeline.outputs.panel import Panel
from volfluid.pipeline.outputs.pictures import panel_frame
from volfluid.pipeline.outputs.work import FrameWork
from volfluid.renderers.camera import camera_view, held_still, intrinsics
from volfluid.renderers.image import Image
from volfluid.renderers.registry import Size
from volfluid.renderers.renderer import draw, prepare
from volfluid.scene.look import Camera

LAYERS = {"picture": "views", "mask": "masks", "depth": "depths"}  # and their folders


def ring_camera(camera: Camera, time: float, turns: float) -> Camera:
    """Return the camera at a time, taken so many `turns` about the vertical through `look_at`."""
    return held_still(held_still(camera, time).model_copy(update={"orbit": 360.0}), turns)


def _drawn(panel: Panel, size: Size, turns: float, work: FrameWork) -> tuple[Image, Camera]:
    """Draw a view, unless it was the last one. The BVH and the lighting serve all the views."""
    assert panel.method is not None
    if "prepared" not in work.pictures:
        work.pictures["prepared"] = prepare(panel_frame(panel, work, panel.method.needs)[0], size)
    prepared = work.pictures["prepared"]
    camera = ring_camera(prepared.scene.camera, prepared.frame.time, turns)
    if work.pictures.get("turns") != turns:
        scene = prepared.scene.model_copy(update={"camera": camera})
        with work.clock.stage(panel.name):
            work.pictures |= {"view": draw(prepared, panel.method, size, scene), "turns": turns}
    return work.pictures["view"], camera


def store_view(
    panel: Panel, size: Size, unit: float, turns: float, layer: str, work: FrameWork, path: Path
) -> None:
    """Store one of the `LAYERS`. Depth is along the camera's axis, in 16 bits of `unit` metres."""
    image, camera = _drawn(panel, size, turns, work)
    with work.clock.stage("writing pictures"):
        if layer == "picture":
            image.save(path)
        elif layer == "mask":
            write_picture(path, to_bytes((image.mask > 0.5).float()))
        else:
            fx, fy, cx, cy = intrinsics(camera_view(camera, 0.0, size))
            x, y = (np.arange(size[0]) + 0.5 - cx) / fx, (np.arange(size[1]) + 0.5 - cy) / fy
            along = torch.where(image.mask > 0.5, image.depth, 0).nan_to_num(0, 0, 0).cpu().numpy()
            depth = along / np.sqrt(1 + x**2 + y[:, None] ** 2) / unit
            write_picture(path, depth.round().clip(0, 0xFFFF).astype(np.uint16))
