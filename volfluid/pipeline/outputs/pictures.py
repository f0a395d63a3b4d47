"""A panel's picture of one frame: drawn, stored, and scored against the reference."""

from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray

from volfluid.core.errors import InputError
from volfluid.core.mesh import Mesh, corner_normals, per_corner
from volfluid.formats.images import to_bytes, write_picture
from volfluid.formats.meshes import read_mesh
from volfluid.frame import Frame, computed_stage, device_of, given_surface, with_surface
from volfluid.metrics.images import opened, shown
from volfluid.pipeline.outputs.exports import converted, is_in_world_axes
from volfluid.pipeline.outputs.panel import Panel
from volfluid.pipeline.outputs.work import FrameWork, Notes
from volfluid.renderers.image import Image
from volfluid.renderers.registry import Size
from volfluid.renderers.renderer import draw, prepare
from volfluid.scene.axes import Axes
from volfluid.scene.schema import Scene


def _external_picture(path: Path, size: Size) -> Image | NDArray[np.uint8]:
    picture = opened(path)
    if isinstance(picture, Image) and picture.mask.shape == size[::-1]:
        return picture
    pixels = PIL.Image.fromarray(to_bytes(shown(picture)))
    if abs(pixels.width * size[1] - pixels.height * size[0]) > max(pixels.size) + max(size):
        raise InputError(
            f"{path}: is {pixels.width}x{pixels.height}, another shape than {size[0]}x{size[1]}; "
            f"add --size {pixels.width}x{pixels.height}"
        )
    return np.array(pixels.resize(size, PIL.Image.Resampling.BOX))


def check_external_pictures(spec: str, paths: list[Path], size: Size, suffix: str) -> None:
    """Refuse a user's pictures if one cannot be read, or cannot be stored under this `suffix`."""
    for path in paths:
        if not isinstance(_external_picture(path, size), Image) and suffix != "png":
            raise InputError(f"{spec}: 8-bit pictures cannot be stored as linear EXR; use PNG")


def file_mesh(path: Path, scene: Scene, *, sharp: bool) -> Mesh:
    """Read a mesh into the world. It is shaded smoothly, except at creases that stay `sharp`."""
    read = read_mesh(path, allow_empty=True)
    mesh = Mesh.from_trimesh(read)
    if sharp and len(mesh.faces):
        corners = per_corner(mesh.vertices, mesh.faces).view(-1, 3)
        faces = torch.arange(len(corners), dtype=torch.int32).view(-1, 3)
        mesh = Mesh(corners, faces, corner_normals(read).view(-1, 3))
    return mesh if is_in_world_axes(path) else converted(mesh, Axes.of(scene.input))


def panel_frame(panel: Panel, work: FrameWork, needs: str) -> tuple[Frame, float]:
    """Return the frame that a panel draws, and the seconds that its surface took."""
    if (file := panel.files.get(work.number)) is None:
        try:
            return work.frame_for(panel.scene, needs, panel)
        except InputError as error:
            raise InputError(f"{panel.label}, frame {work.number}: {error}") from None
    frame, _ = work.frame_for(panel.scene, "particles")
    mesh = file_mesh(file, work.scene, sharp=panel.is_truth).to(device_of(frame))
    return with_surface(frame, mesh), 0.0


def _drawn(panel: Panel, size: Size, work: FrameWork, stage: str) -> tuple[Any, Notes]:
    if panel.method is None:
        return _external_picture(panel.files[work.number], size), {}
    frame, shared = panel_frame(panel, work, panel.method.needs)
    frame.ranges = panel.ranges
    with work.clock.stage(stage):
        image = draw(prepare(frame, size), panel.method, size, layers=panel.has_layers)
    drawing, total = work.clock.last, work.clock.last + shared
    if panel.method.needs == "frame" and given_surface(frame) is None:
        drawing = max(drawing - panel_frame(panel, work, computed_stage(frame))[1], 0.0)
    return image, {"ms": 1000 * total, "ms_drawing": 1000 * drawing}


def picture_of(panel: Panel, size: Size, work: FrameWork, stage: str) -> tuple[Any, Notes]:
    """Return an `Image` or sRGB pixels, and their milliseconds with and without the surface."""
    if (key := (panel.name, panel.cache_key, size)) not in work.pictures:
        work.pictures[key] = _drawn(panel, size, work, stage)
    picture, notes = work.pictures[key]
    return picture, notes


def store_picture(panel: Panel, size: Size, stage: str, work: FrameWork, path: Path) -> Notes:
    picture, notes = picture_of(panel, size, work, stage)
    with work.clock.stage("writing pictures"):
        if isinstance(picture, Image):
            picture.save(path)
            return notes | ({} if picture.noise is None else {"noise": picture.noise})
        write_picture(path, picture)
    return notes


def store_shown(source: str, work: FrameWork, path: Path) -> None:
    """Store a picture of the run folder as PNG."""
    write_picture(path, to_bytes(shown(work.folder / source)))
