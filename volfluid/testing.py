"""Assertions on renders and meshes, for your own pytest suites."""

import os
import re
import tempfile
from pathlib import Path
from typing import Literal

import PIL.Image

from volfluid.core.host import own_torch_modes
from volfluid.core.ramp import ramp
from volfluid.formats.files import atomic_write
from volfluid.formats.images import to_bytes, write_picture
from volfluid.metrics.images import ImageLike, ImageMetrics, image_metrics, opened, shown
from volfluid.metrics.judging import SAME_PICTURE, Bounds, Picture, broken_pixels, missed_bounds
from volfluid.metrics.meshes import MeshLike, MeshMetrics, is_inside_out, mesh_metrics
from volfluid.renderers.image import Image

__all__ = ["assert_meshes_alike", "assert_renders_alike"]

_UPDATE = "VOLFLUID_UPDATE_REFERENCES"


def _sound(picture: ImageLike, role: str) -> Picture:
    """Open a picture, and fail if it has a pixel that is not a number."""
    __tracebackhide__ = True
    picture = opened(picture)
    if fault := broken_pixels(picture):
        raise AssertionError(f"the {role} {fault}")
    return picture


def _judge(
    image: Picture, reference: ImageLike, bounds: Bounds, failures: str | Path | None
) -> ImageMetrics:
    __tracebackhide__ = True
    reference = _sound(reference, "reference")
    scores = image_metrics(image, reference)
    if missed := missed_bounds(image, reference, scores, bounds):
        raise _difference(missed, image, reference, scores, failures)
    return scores


def _store(image: Picture, path: Path) -> None:
    if isinstance(image, Image):
        image.save(path)
        return
    with atomic_write(path) as partial:  # in any format that Pillow knows
        PIL.Image.fromarray(to_bytes(shown(image))).save(partial)


@own_torch_modes()
def assert_renders_alike(
    image: ImageLike,
    reference: ImageLike,
    *,
    flip: float | Literal["auto"] | None = "auto",
    liquid_flip: float | None = None,
    psnr: float | None = None,
    ssim: float | None = None,
    update: bool = False,
    failures: str | Path | None = None,
    region_flip: float | None = None,
) -> ImageMetrics:
    """Fail unless `image` passes for `reference`, and return the scores.

    Both are what `image_metrics` takes. With no bound given they must be the same picture but for
    rounding: `flip=0.05`, `liquid_flip=0.02` and `region_flip=0.06`. If you give any bound, only
    yours hold, with `flip=0.05` unless you change that. A pixel that is not finite always fails.

    A reference file that is missing fails; it is written only with `update`, or with
    VOLFLUID_UPDATE_REFERENCES=1 in the environment. A failure saves both pictures and the error map
    in the folder `failures`, or else in a new temporary one.
    """
    __tracebackhide__ = True
    bounds = Bounds(None, liquid_flip, region_flip, psnr, ssim)
    if flip != "auto":
        bounds = bounds._replace(flip=flip)
    elif bounds == Bounds():
        bounds = SAME_PICTURE
    else:
        bounds = bounds._replace(flip=SAME_PICTURE.flip)

    image = _sound(image, "picture")
    if isinstance(reference, str | Path):
        if update or os.environ.get(_UPDATE) == "1":
            _store(image, Path(reference))
        elif not Path(reference).is_file():
            raise AssertionError(f"{reference} is missing; write it by running with {_UPDATE}=1")
    return _judge(image, reference, bounds, failures)


def _difference(
    missed: list[str],
    image: ImageLike,
    reference: ImageLike,
    scores: ImageMetrics,
    failures: str | Path | None,
) -> AssertionError:
    """Save both pictures and the error map, and return the error that says where."""
    test = os.environ.get("PYTEST_CURRENT_TEST", "render").split("::")[-1].rsplit(" ", 1)[0]
    name = re.sub(r"\W+", "-", test)[:100].strip("-")
    folder = Path(failures or tempfile.mkdtemp(prefix="volfluid-"))
    pictures = {
        "image": shown(image),
        "reference": shown(reference),
        "error": ramp(scores.error_map),
    }
    for kind, picture in pictures.items():
        write_picture(folder / f"{name}-{kind}.png", to_bytes(picture))
    return AssertionError(
        f"the renders differ: {'; '.join(missed)}\n{scores}\n"
        f"both pictures and the error map are in {folder}"
    )


@own_torch_modes()
def _assert_golden(
    image: ImageLike, path: Path, update: bool, liquid_flip: float, region_flip: float
) -> ImageMetrics:
    """Do the work of the fixture `volfluid_golden`."""
    __tracebackhide__ = True
    image = _sound(image, "picture")
    picture = to_bytes(shown(image))
    if update or os.environ.get(_UPDATE) == "1":
        write_picture(path, picture)
    elif not path.is_file():
        raise AssertionError(f"{path} is missing; store it by running pytest --volfluid-update")
    if (size := shown(path).shape[:2]) != picture.shape[:2]:
        raise AssertionError(f"{path} has another size, {size[1]}x{size[0]}; see --volfluid-update")
    return _judge(image, path, Bounds(liquid_flip=liquid_flip, region_flip=region_flip), None)


@own_torch_modes()
def assert_meshes_alike(
    mesh: MeshLike,
    reference: MeshLike,
    *,
    chamfer: float,
    hausdorff: float | None = None,
    normal_error: float | None = None,
) -> MeshMetrics:
    """Fail unless `mesh` is watertight, faces outward, and is within the scores of `reference`."""
    __tracebackhide__ = True
    scores = mesh_metrics(mesh, reference)
    missed = []
    bounds = {"chamfer": chamfer, "hausdorff": hausdorff, "normal_error": normal_error}
    for name, most in bounds.items():
        value = getattr(scores, name)
        if most is None:
            continue
        if value is None:
            missed.append(f"{name} cannot be measured, since a mesh is empty")
        elif not value <= most:
            missed.append(f"{name} is {value:.4g}, over {most:g}")
    if not scores.watertight:
        missed.append("it is not watertight")
    if is_inside_out(mesh):
        missed.append("it is inside out, or a piece of it is")
    if missed:
        raise AssertionError(f"the meshes differ: {'; '.join(missed)}\n{scores}")
    return scores
