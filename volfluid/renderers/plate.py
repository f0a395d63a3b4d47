"""A plate: footage that stands in for the sky and the floor, projected from the camera."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from volfluid.core.display import radiance_shown_as
from volfluid.core.errors import InputError, log
from volfluid.core.runtime import Floats, Vec, func, qd
from volfluid.core.transfer import blank
from volfluid.formats.files import cached_by_file
from volfluid.formats.images import LINEAR_SUFFIXES, read_linear, read_picture
from volfluid.renderers.camera import View, project
from volfluid.renderers.textures.images import bilinear
from volfluid.scene.fields import files_of
from volfluid.scene.layers import layer_of
from volfluid.scene.look import Floor
from volfluid.scene.schema import Scene
from volfluid.solids.mesh_sequences import numbered_files

DARKEST = 1e-4  # a plate is traced with at least this, so that a shadow on black can be told
_REFLECTANCES = 0.02, 0.8  # the range of the floor's, as it lights other things


@dataclass
class Plate:
    """A plate as kernels read it."""

    texels: Floats  # (height, width, 3) radiance, for the pixels of `view`
    view: View  # 0 pixels wide where there is no plate
    gain: Vec  # 1 over the radiance of the open floor


def no_plate(device: torch.device) -> Plate:
    zero = 0.0, 0.0, 0.0
    return Plate(blank((24,), device), View(zero, zero, zero, zero, 1.0, 0, 0), zero)


def plate_files(scene: Scene, frames: Sequence[int] | None = None) -> dict[int, Path]:
    """Return the files of a glob of plates by frame, for the numbers of a run's `frames`."""
    assert scene.render.plate is not None
    numbers, paths = numbered_files(scene.render.plate)
    if scene.render.plate_frames:
        return dict(zip(scene.render.plate_frames, paths, strict=False))
    own, wanted = dict(zip(numbers, paths, strict=True)), frames or range(scene.time.frames)
    shared = sum(number in own for number in wanted)
    if shared == len(wanted) or (shared and len(paths) < len(wanted)):
        return own
    return dict(zip(frames, paths, strict=False)) if frames else own | dict(enumerate(paths))


def with_numbered_plates(scene: Scene, frames: Sequence[int]) -> Scene:
    """Fill in `render.plate_frames` for imported `frames`, whose numbers a scene does not tell."""
    if not frames or scene.render.plate is None or scene.render.plate.is_file():
        return scene
    render = scene.render.model_copy(update={"plate_frames": tuple(plate_files(scene, frames))})
    return scene.model_copy(update={"render": render})


def plates_of(scene: Scene, numbers: Sequence[int]) -> list[Path]:
    """Return the plate of each of these frames, or nothing if the scene has no plate."""
    if (plate := scene.render.plate) is None:
        return []
    files = dict.fromkeys(numbers, plate) if plate.is_file() else plate_files(scene)
    if missing := [number for number in numbers if number not in files]:
        raise InputError(
            f"{plate}: has no file for frame {missing[0]}; add one, choose other --frames, or list "
            "the frames that its files go with in render.plate_frames"
        )
    return [files[number] for number in numbers]


@cached_by_file(2)
def read_plate(path: Path) -> Tensor:
    """Return (H, W, 3) linear RGB. A picture of 8 bits is taken as sRGB."""
    if path.suffix.lower() in LINEAR_SUFFIXES:
        return torch.from_numpy(read_linear(path).clip(0))
    return radiance_shown_as(torch.from_numpy(read_picture(path)) / 255, 0.0, is_filmic=False)


def default_size(scene: Scene) -> tuple[int, int]:
    """Return the usual (width, height) of a scene's pictures, in the shape of its plate if any."""
    usual = layer_of(scene).size
    if scene.render.plate is None:
        return usual
    height, width = read_plate(files_of(scene.render.plate)[0]).shape[:2]
    scale = max(usual) / max(width, height)
    return max(round(scale * width), 2), max(round(scale * height), 2)


@functools.cache
def _notice_cropped(folder: Path, width: int, height: int) -> None:
    log.warning(
        f"{folder}: the plate is {width}x{height}, another shape than the picture, so it is "
        f"cropped; for all of it, add --size {width}x{height}"
    )


@cached_by_file(2)
def fitted_plate(path: Path, size: tuple[int, int]) -> Tensor:
    """Return a plate at (width, height). One of another shape is cropped about its middle."""
    if min(size) < 2:
        raise InputError(f"{path}: a plate needs a picture of 2x2 pixels or more; raise --size")
    picture = read_plate(path)
    (height, width), scale = (
        picture.shape[:2],
        min(picture.shape[1] / size[0], len(picture) / size[1]),
    )
    across, down = (max(round(side * scale), 1) for side in size)
    if max(width - across, height - down) > max(scale, 1):
        _notice_cropped(path.parent, width, height)
    part = picture.narrow(0, (height - down) // 2, down).narrow(1, (width - across) // 2, across)
    planes = interpolate(part.permute(2, 0, 1)[None], size[::-1], mode="bilinear", antialias=True)
    return planes[0].permute(1, 2, 0).contiguous()


@cached_by_file(2)
def _mean_reflectance(path: Path) -> tuple[float, ...]:
    return tuple(read_plate(path).numpy().mean((0, 1), dtype=float).clip(*_REFLECTANCES))


def floor_under(floor: Floor, path: Path) -> Floor:
    """Return `floor` with the plate's mean colour, which is what it sheds on other things."""
    mean = _mean_reflectance(path)
    return floor.model_copy(update={"colors": (mean,), "contrast": 0.0, "fade": None})


@func
def plate_at(plate: Plate, point: Vec, pixel: int) -> tuple[Vec, float]:
    """Return the plate's radiance in front of a point, or at a `pixel` unless that is negative.

    Beyond its edges it is mirrored. The second result falls from 1 to 0 there, over its own size.
    """
    seen, size = project(plate.view, point), qd.Vector([plate.view.width, plate.view.height])
    at, depth = seen.xy, seen.z
    if pixel >= 0:
        at, depth = qd.Vector([pixel % size.x, pixel // size.x]) + 0.5, 1.0
    beyond = (qd.abs(at / size - 0.5) - 0.5).max()
    at = size - qd.abs(size - qd.abs(at)) - 0.5
    radiance = bilinear(plate.texels, 0, size.x, size.y, at.x, at.y)
    return radiance, float(depth > 0.0) * (1.0 - qd.math.smoothstep(0.0, 1.0, beyond))
