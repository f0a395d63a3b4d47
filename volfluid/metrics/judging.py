"""Whether a picture passes for its reference. This serves the assertion and the fixture."""

from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.particles import Values, as_tensor
from volfluid.metrics.images import ImageMetrics, worst_region
from volfluid.renderers.image import Image

Picture = Image | Values  # as `opened` returns it


class Bounds(NamedTuple):
    """What a picture is held to. None is not checked."""

    flip: float | None = None  # the mean FLIP error over the whole picture
    liquid_flip: float | None = None  # over the liquid
    region_flip: float | None = None  # over the worst small square
    psnr: float | None = None
    ssim: float | None = None


# An index of 1.5 for 1.33, or the frame before, gives several times these. Another CPU's rounding
# gives a small part of them.
LIQUID_FLIP = 0.02
REGION_FLIP = 0.06
SAME_PICTURE = Bounds(flip=0.05, liquid_flip=LIQUID_FLIP, region_flip=REGION_FLIP)


def broken_pixels(picture: Picture) -> str | None:
    """Describe the pixels that are NaN or infinite, which showing a picture would hide."""
    values = picture.color if isinstance(picture, Image) else as_tensor(picture)
    is_broken = ~values.isfinite()
    if isinstance(picture, Image) and picture.alpha is not None:
        is_broken |= ~picture.alpha.isfinite()[..., None]
    if not is_broken.any():
        return None
    first = tuple(is_broken.nonzero()[0].tolist())
    return f"has {int(is_broken.sum())} value(s) that are not finite, the first at index {first}"


def _liquid_in(picture: Picture) -> Tensor | None:
    """Return the (H, W) pixels that show liquid, or None if the picture does not say."""
    if isinstance(picture, Image) and picture.has_geometry:
        return picture.mask.cpu() > 0.5
    return None


def _liquid_flip(errors: Tensor, ours: Tensor | None, theirs: Tensor | None) -> float:
    """Return the mean error over the reference's liquid, or else over the picture's."""
    for liquid in (theirs, ours):
        if liquid is not None and liquid.any():
            return float(errors[liquid].mean(dtype=torch.float64))
    if ours is not None:  # it shows no liquid, and the reference may show some anywhere
        return worst_region(errors)[0]
    return float(errors.mean(dtype=torch.float64))


def missed_bounds(
    image: Picture, reference: Picture, scores: ImageMetrics, bounds: Bounds
) -> list[str]:
    """Return each way in which `image`, with its `scores`, fails to pass for `reference`."""
    missed = []
    ours = _liquid_in(image)
    theirs = _liquid_in(reference)
    worst, (column, row) = worst_region(scores.error_map)
    if ours is not None and not ours.any():
        if theirs is not None and theirs.any():
            missed.append("the picture shows no liquid, and the reference does")
        elif theirs is None and worst > max(REGION_FLIP, bounds.flip or 0):
            missed.append(f"the picture shows no liquid, and differs at pixel ({column}, {row})")

    ceilings = [
        ("FLIP over the liquid", _liquid_flip(scores.error_map, ours, theirs), bounds.liquid_flip),
        (f"FLIP around pixel ({column}, {row})", worst, bounds.region_flip),
        ("flip", scores.flip, bounds.flip),
    ]
    for name, value, most in ceilings:
        if most is not None and not value <= most:
            missed.append(f"{name} is {value:.4g}, over {most:g}")
    for name, value, least in [
        ("psnr", scores.psnr, bounds.psnr),
        ("ssim", scores.ssim, bounds.ssim),
    ]:
        if least is not None and not value >= least:
            missed.append(f"{name} is {value:.4g}, under {least:g}")
    return missed
