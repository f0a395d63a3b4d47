"""Assertions on renders and meshes, for your own pytest suites."""

from pathlib import Path
from typing import Literal

import PIL.Image

from volfluid.core.pytorch.modes import own_torch_modes
from volfluid.formats.files import atomic_write
from volfluid.formats.images import to_bytes
from volfluid.metrics.assertions import UPDATE_VARIABLE, assert_finite, assert_within, is_updating
from volfluid.metrics.images import (
    ImageLike,
    ImageMetrics,
    display_values,
)
from volfluid.metrics.judging import SAME_PICTURE, Bounds, Picture
from volfluid.metrics.meshes import MeshLike, MeshMetrics, is_inside_out, mesh_metrics
from volfluid.renderers.image import Image

__all__ = ["assert_meshes_alike", "assert_renders_alike"]


def _store(image: Picture, path: Path) -> None:
    if isinstance(image, Image):
        image.save(path)
        return
    with atomic_write(path) as partial:  # in any format that Pillow knows
        PIL.Image.fromarray(to_bytes(display_values(image))).save(partial)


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

    image = assert_finite(image, "picture")
    if isinstance(reference, str | Path):
        if update or is_updating():
            _store(image, Path(reference))
        elif not Path(reference).is_file():
            raise AssertionError(
                f"{reference} is missing; write it by running with {UPDATE_VARIABLE}=1"
            )
    return assert_within(image, reference, bounds, failures)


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
