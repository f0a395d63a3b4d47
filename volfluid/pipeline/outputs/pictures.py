"""A variant's picture of one frame: drawn or read, and stored."""

from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from volfluid.core.errors import InputError
from volfluid.core.options import option
from volfluid.formats.images import to_bytes, write_picture
from volfluid.metrics.images import display_values, open_picture
from volfluid.pipeline.layout.records import Notes
from volfluid.pipeline.outputs.meshes import file_mesh
from volfluid.pipeline.outputs.variant import MethodVariant
from volfluid.pipeline.outputs.work import DrawnPicture, FrameWork, SurfacedFrame
from volfluid.renderers.cameras.view import Size
from volfluid.renderers.image import Image
from volfluid.renderers.method import Method, Needs


def _external_picture(path: Path, size: Size) -> Image | NDArray[np.uint8]:
    """Read a user's picture. An EXR of this `size` stays linear, and any other becomes sRGB."""
    width, height = size
    picture = open_picture(path)
    if isinstance(picture, Image) and picture.mask.shape == (height, width):
        return picture

    pixels = PIL.Image.fromarray(to_bytes(display_values(picture)))
    # The shapes may differ by as much as rounding each to whole pixels explains.
    mismatch = abs(pixels.width * height - pixels.height * width)
    if mismatch > max(pixels.size) + max(size):
        raise InputError(
            f"{path}: is {pixels.width}x{pixels.height}, another shape than {width}x{height}; add "
            + option("size", pixels.size)
        )
    return np.array(pixels.resize(size, PIL.Image.Resampling.BOX))


def check_external_pictures(spec: str, paths: list[Path], size: Size, suffix: str) -> None:
    """Refuse a user's pictures if one cannot be read, or cannot be stored under this `suffix`."""
    for path in paths:
        is_linear = isinstance(_external_picture(path, size), Image)
        if not is_linear and suffix != "png":
            raise InputError(f"{spec}: 8-bit pictures cannot be stored as linear EXR; use PNG")


def variant_frame(variant: MethodVariant, work: FrameWork, needs: Needs) -> SurfacedFrame:
    """Return the frame that a variant draws: with a mesh from its file, or what one `needs`."""
    file = variant.files.get(work.number)
    if file is not None:
        mesh = file_mesh(file, work.inputs.scene, sharp=variant.has_exact_meshes)
        return SurfacedFrame(work.with_mesh(mesh, variant), seconds=0.0)
    try:
        return work.surfaced(needs, variant)
    except InputError as error:
        raise InputError(f"{variant.label}, frame {work.number}: " + error.message) from None


def _draw(
    variant: MethodVariant, method: Method, size: Size, work: FrameWork, stage: str
) -> DrawnPicture:
    """Draw and time a picture. It pays for its own BVH and lighting, and for the shared surface."""
    frame, surface_seconds = variant_frame(variant, work, method.needs)
    frame.ranges = variant.ranges
    work.renderer.forget_frame()
    with work.clock.stage(stage):
        image = work.renderer.draw(frame, method, size, layers=variant.has_layers)
    drawing_seconds = work.clock.last
    total_seconds = drawing_seconds + surface_seconds

    if method.needs == "frame":  # a user's method has made its own surface within that time
        surface = frame.data.surface
        if surface.given is None:
            own_surface_seconds = variant_frame(variant, work, surface.stage).seconds
            drawing_seconds = max(drawing_seconds - own_surface_seconds, 0.0)
    return DrawnPicture(image, {"ms": 1000 * total_seconds, "ms_drawing": 1000 * drawing_seconds})


def picture_of(variant: MethodVariant, size: Size, work: FrameWork, stage: str) -> DrawnPicture:
    """Return a variant's picture. If it must be drawn, that counts under the clock's `stage`."""
    key = variant.name, variant.cache_key, size
    if key in work.pictures:
        return work.pictures[key]

    if variant.method is None:
        drawn = DrawnPicture(_external_picture(variant.files[work.number], size), {})
    else:
        drawn = _draw(variant, variant.method, size, work, stage)
    work.pictures[key] = drawn
    return drawn


def store_picture(
    variant: MethodVariant, size: Size, stage: str, work: FrameWork, path: Path
) -> Notes:
    """Store a variant's picture. The notes are its timings, and its noise if it has any."""
    picture, notes = picture_of(variant, size, work, stage)
    with work.clock.stage("writing pictures"):
        if not isinstance(picture, Image):
            write_picture(path, picture)
            return notes
        picture.save(path)
    if picture.noise is None:
        return notes
    return notes | {"noise": picture.noise}


def store_preview(name: str, work: FrameWork, path: Path) -> None:
    """Store the linear picture of this `name` in the run folder as a PNG."""
    write_picture(path, to_bytes(display_values(work.inputs.folder / name)))
