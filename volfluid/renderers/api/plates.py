"""Which file of a scene's footage goes with which frame, and the size of picture that suits it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.options import option
from volfluid.renderers.cameras.view import Size
from volfluid.renderers.plates.loading import read_plate
from volfluid.scene.layers import layer_of
from volfluid.scene.schema import Scene
from volfluid.scene.tables.fields import files_of
from volfluid.solids.meshes.sequences import numbered_files


def _files_by_frame(
    pattern: Path, scene: Scene, frames: Sequence[int] | None = None
) -> dict[int, Path]:
    """Match the files of a glob to a run's `frames`, which are by default those of the scene.

    A file goes with the number in its name if those numbers suit the run. Otherwise the files are
    taken in turn.
    """
    numbers, paths = numbered_files(pattern)
    if scene.render.plate_frames:
        return dict(zip(scene.render.plate_frames, paths, strict=False))

    by_name = dict(zip(numbers, paths, strict=True))
    wanted = frames or range(scene.time.frames)
    matched = sum(number in by_name for number in wanted)
    covers_a_part = matched > 0 and len(paths) < len(wanted)
    if matched == len(wanted) or covers_a_part:
        return by_name
    if frames:
        return dict(zip(frames, paths, strict=False))
    return by_name | dict(enumerate(paths))


def with_numbered_plates(scene: Scene, frames: Sequence[int]) -> Scene:
    """Fill in `render.plate_frames` for imported `frames`, whose numbers a scene does not tell."""
    plate = scene.render.plate
    if not frames or plate is None or plate.is_file():
        return scene
    numbers = tuple(_files_by_frame(plate, scene, frames))
    render = scene.render.model_copy(update={"plate_frames": numbers})
    return scene.model_copy(update={"render": render})


def plates_of(scene: Scene, numbers: Sequence[int]) -> list[Path]:
    """Return the plate of each of these frames, or nothing if the scene has no plate."""
    plate = scene.render.plate
    if plate is None:
        return []
    if plate.is_file():
        return [plate] * len(numbers)

    files = _files_by_frame(plate, scene)
    missing = [number for number in numbers if number not in files]
    if missing:
        raise InputError(
            f"{plate}: has no file for frame {missing[0]}; add one, choose other "
            + option("frames")
            + ", or list the frames that its files go with in render.plate_frames"
        )
    return [files[number] for number in numbers]


def default_size(scene: Scene, read: Callable[[Path], Tensor] = read_plate) -> Size:
    """Return the usual size of a scene's pictures, in the shape of its plate if it has one."""
    usual = layer_of(scene).size
    if scene.render.plate is None:
        return usual
    height, width = read(files_of(scene.render.plate)[0]).shape[:2]
    scale = max(usual) / max(width, height)
    return max(round(scale * width), 2), max(round(scale * height), 2)
