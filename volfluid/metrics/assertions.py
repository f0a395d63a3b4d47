"""What the assertions on pictures share: opening, judging, and saving what a failure shows."""

import os
import re
import tempfile
from pathlib import Path

from volfluid.core.color.ramp import ramp
from volfluid.core.pytorch.modes import own_torch_modes
from volfluid.formats.images import to_bytes, write_picture
from volfluid.metrics.images import (
    ImageLike,
    ImageMetrics,
    display_values,
    image_metrics,
    open_picture,
)
from volfluid.metrics.judging import Bounds, Picture, broken_pixels, missed_bounds

UPDATE_VARIABLE = "VOLFLUID_UPDATE_REFERENCES"


def is_updating() -> bool:
    """Tell whether the environment asks for reference pictures to be stored anew."""
    return os.environ.get(UPDATE_VARIABLE) == "1"


def assert_finite(picture: ImageLike, role: str) -> Picture:
    """Open a picture and return it. Fail if it has a pixel that is not a number."""
    __tracebackhide__ = True
    picture = open_picture(picture)
    fault = broken_pixels(picture)
    if fault:
        raise AssertionError(f"the {role} {fault}")
    return picture


def _save_failure(
    image: Picture, reference: Picture, scores: ImageMetrics, failures: str | Path | None
) -> Path:
    """Save both pictures and the error map under the running test's name. Return their folder."""
    test = os.environ.get("PYTEST_CURRENT_TEST", "render").split("::")[-1].rsplit(" ", 1)[0]
    name = re.sub(r"\W+", "-", test)[:100].strip("-")
    folder = Path(failures or tempfile.mkdtemp(prefix="volfluid-"))
    pictures = {
        "image": display_values(image),
        "reference": display_values(reference),
        "error": ramp(scores.error_map),
    }
    for kind, picture in pictures.items():
        write_picture(folder / f"{name}-{kind}.png", to_bytes(picture))
    return folder


def assert_within(
    image: Picture, reference: ImageLike, bounds: Bounds, failures: str | Path | None = None
) -> ImageMetrics:
    """Fail unless a picture is within these bounds of its reference, and return the scores."""
    __tracebackhide__ = True
    reference = assert_finite(reference, "reference")
    scores = image_metrics(image, reference)
    missed = missed_bounds(image, reference, scores, bounds)
    if missed:
        folder = _save_failure(image, reference, scores, failures)
        raise AssertionError(
            f"the renders differ: {'; '.join(missed)}\n{scores}\n"
            f"both pictures and the error map are in {folder}"
        )
    return scores


@own_torch_modes()
def assert_golden(image: ImageLike, path: Path, bounds: Bounds, *, update: bool) -> ImageMetrics:
    """Do the work of the fixture `volfluid_golden`, for the golden picture at `path`."""
    __tracebackhide__ = True
    image = assert_finite(image, "picture")
    picture = to_bytes(display_values(image))
    if update or is_updating():
        write_picture(path, picture)
    elif not path.is_file():
        raise AssertionError(f"{path} is missing; store it by running pytest --volfluid-update")

    height, width, _ = display_values(path).shape
    if (height, width) != picture.shape[:2]:
        raise AssertionError(f"{path} has another size, {width}x{height}; see --volfluid-update")
    return assert_within(image, path, bounds)
