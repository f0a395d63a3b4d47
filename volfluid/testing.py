"""Assertions on renders and meshes, for your own pytest suites."""

import os
import re
import tempfile
from pathlib import Path

import PIL.Image

from volfluid.core.host import own_torch_modes
from volfluid.core.ramp import ramp
from volfluid.formats.files import replacing
from volfluid.formats.images import to_bytes, write_picture
from volfluid.metrics.images import (
    ImageLike,
    ImageMetrics,
    image_metrics,
    opened,
    shown,
    worst_region,
)
from volfluid.metrics.meshes import MeshLike, MeshMetrics, is_inside_out, mesh_metrics
from volfluid.renderers.image import Image

__all__ = ["assert_meshes_alike", "assert_renders_alike"]

_UPDATE = "VOLFLUID_UPDATE_REFERENCES"
_FLOORS = ("psnr", "ssim")  # for these scores, more is better


def _missed(scores: object, bounds: dict[str, float | None]) -> list[str]:
    missed = []
    for name, bound in bounds.items():
        value, floor = getattr(scores, name), name in _FLOORS
        if bound is not None and value is None:
            missed.append(f"{name} needs a reference that shows liquid: an Image or its .exr")
        elif bound is not None and not (value >= bound if floor else value <= bound):
            missed.append(f"{name} is {value:.4g}, {'under' if floor else 'over'} {bound:g}")
    return missed


@own_torch_modes()
def assert_renders_alike(
    image: ImageLike,
    reference: ImageLike,
    *,
    flip: float | None = 0.05,
    liquid_flip: float | None = None,
    psnr: float | None = None,
    ssim: float | None = None,
    update: bool = False,
    failures: str | Path | None = None,
) -> ImageMetrics:
    """Fail unless `image` is within the given scores of `reference`, and return the scores.

    Both are what `image_metrics` takes. A reference file that is missing fails; it is written only
    with `update`, or with VOLFLUID_UPDATE_REFERENCES=1 in the environment. A failure saves both
    pictures and the error map in the folder `failures`, or else in a new temporary one.
    """
    __tracebackhide__ = True
    image = opened(image)
    if isinstance(reference, str | Path):
        if update or os.environ.get(_UPDATE) == "1":
            if isinstance(image, Image):
                image.save(reference)
            else:
                with replacing(Path(reference)) as partial:  # in any format that Pillow knows
                    PIL.Image.fromarray(to_bytes(shown(image))).save(partial)
        elif not Path(reference).is_file():
            raise AssertionError(f"{reference} is missing; write it by running with {_UPDATE}=1")
    scores = image_metrics(image, reference)
    bounds = {"flip": flip, "liquid_flip": liquid_flip, "psnr": psnr, "ssim": ssim}
    if missed := _missed(scores, bounds):
        raise _difference(missed, image, reference, scores, failures)
    return scores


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
    picture = to_bytes(shown(image := opened(image)))
    if update or os.environ.get(_UPDATE) == "1":
        write_picture(path, picture)
    elif not path.is_file():
        raise AssertionError(f"{path} is missing; store it by running pytest --volfluid-update")
    if (size := shown(path).shape[:2]) != picture.shape[:2]:
        raise AssertionError(f"{path} has another size, {size[1]}x{size[0]}; see --volfluid-update")
    scores = image_metrics(picture, path)
    errors, liquid = scores.error_map, image.mask.cpu() > 0.5 if isinstance(image, Image) else None
    on_liquid = errors[liquid] if liquid is not None and liquid.any() else errors
    worst, (column, row) = worst_region(errors)
    found = {
        "FLIP over the liquid": (float(on_liquid.mean()), liquid_flip),
        f"FLIP around pixel ({column}, {row})": (worst, region_flip),
    }
    if missed := [f"{k} is {v:.3g}, over {most:g}" for k, (v, most) in found.items() if v > most]:
        raise _difference(missed, picture, path, scores, None)
    return scores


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
    missed = _missed(
        scores, {"chamfer": chamfer, "hausdorff": hausdorff, "normal_error": normal_error}
    )
    missed += ["it is not watertight"] * (not scores.watertight)
    if missed := missed + ["it is inside out, or a piece of it is"] * is_inside_out(mesh):
        raise AssertionError(f"the meshes differ: {'; '.join(missed)}\n{scores}")
    return scores
