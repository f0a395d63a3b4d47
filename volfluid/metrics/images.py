"""How far a picture is from a reference."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from volfluid.core.color.flip_error import flip_map
from volfluid.core.color.tone_mapping import tone_map
from volfluid.core.errors import InputError
from volfluid.core.maths.tensors import dot, fixed_mean
from volfluid.core.particles import Values, as_tensor
from volfluid.core.pytorch.modes import own_torch_modes
from volfluid.formats.images import LINEAR_SUFFIXES, read_linear, read_picture
from volfluid.renderers.image import Image, load_image

ImageLike: TypeAlias = Image | str | Path | Values  # an array holds sRGB

_BEST_PSNR = 100.0  # stands for the infinity of equal pictures, which JSON cannot hold
_WINDOW = 11  # pixels across SSIM's Gaussian window
_CHANNELS = 1, 3, 4  # grey, RGB and RGBA
_SMALLEST_REGION = 12  # pixels; FLIP blurs a single pixel's error over about half of that


@dataclass(frozen=True)
class ImageMetrics:
    """Scores on the pictures as they are shown: tone-mapped sRGB from 0 to 1.

    The scores over the liquid need a reference that is an `Image` with liquid in it, and those of
    its geometry need two that have any. They are None otherwise.
    """

    psnr: float  # dB, up to 100 for equal pictures
    ssim: float  # 1 for equal pictures
    flip: float  # 0 for equal pictures, 1 at worst
    error_map: Tensor = field(repr=False, compare=False)  # (H, W) FLIP per pixel
    liquid_psnr: float | None = None
    liquid_ssim: float | None = None
    liquid_flip: float | None = None
    depth_error: float | None = None  # the mean, in metres, where both show liquid
    normal_error: float | None = None  # likewise, in degrees
    iou: float | None = None  # of the two silhouettes


def open_picture(source: ImageLike) -> Image | Values:
    """Return what a path holds, as an `Image` or as sRGB values. Anything else stays as it is."""
    if not isinstance(source, str | Path):
        return source
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{path}: no such image file; check the path")
    if path.suffix.lower() not in LINEAR_SUFFIXES:
        return read_picture(path)
    image = load_image(path) if path.suffix.lower() == ".exr" else None
    return image or tone_map(torch.from_numpy(read_linear(path)))


def _channels_last(values: Tensor) -> Tensor:
    """Return a picture of the shape (H, W), (H, W, C) or (C, H, W) as (H, W, C)."""
    given_shape = tuple(values.shape)
    if values.ndim == 2:
        values = values[..., None]
    elif values.ndim == 3 and values.shape[2] not in _CHANNELS:
        values = values.permute(1, 2, 0)
    if values.ndim != 3 or values.shape[2] not in _CHANNELS or values.numel() == 0:
        raise InputError(f"expected a picture of the shape (H, W, 3), got {given_shape}")
    return values


@own_torch_modes()
def display_values(source: ImageLike) -> Tensor:
    """Return an image, a file or an array as (H, W, 3) sRGB from 0 to 1, laid over black."""
    source = open_picture(source)
    values = as_tensor(source.srgb() if isinstance(source, Image) else source).detach().cpu()
    values = _channels_last(values)
    values = values.float() if values.is_floating_point() else values / 255
    low, high = (float(end) for end in values.aminmax())
    if not -1e-4 <= low <= high <= 1 + 1e-4:
        raise InputError(
            f"expected sRGB values from 0 to 1, or whole numbers to 255, got {low:g} to {high:g} "
            "of that range; pass an Image for linear colour, or tone-map it first"
        )
    if values.shape[2] == 4:
        values = values[..., :3] * values[..., 3:]
    return values.clamp(0, 1).expand(-1, -1, 3).contiguous()


def _mean(values: Tensor) -> float:
    return fixed_mean(values.double())


def _psnr(squares: Tensor) -> float:
    return float(-10 * np.log10(max(_mean(squares), 10 ** (-_BEST_PSNR / 10))))


def _ssim_map(a: Tensor, b: Tensor) -> Tensor:
    """Return SSIM per pixel, with the Gaussian window of Wang and others (2004)."""
    from skimage.metrics import structural_similarity

    height, width, _ = a.shape
    grown = (0, max(_WINDOW - height, 0)), (0, max(_WINDOW - width, 0)), (0, 0)
    _, full = structural_similarity(
        *(np.pad(picture.numpy(), grown, "edge") for picture in (a, b)),
        data_range=1.0,
        channel_axis=2,
        gaussian_weights=True,
        use_sample_covariance=False,
        full=True,
    )
    return torch.from_numpy(full[:height, :width].mean(2))


def _geometry_scores(image: Image, reference: Image) -> dict[str, float]:
    """Compare the liquid's silhouettes, and its depths and normals where both have them."""
    ours = image.mask.cpu() > 0.5
    theirs = reference.mask.cpu() > 0.5
    scores = {"iou": int((ours & theirs).sum()) / int((ours | theirs).sum())}

    our_depth = image.depth.cpu()
    their_depth = reference.depth.cpu()
    both = ours & theirs & our_depth.isfinite() & their_depth.isfinite()
    if both.any():
        scores["depth_error"] = _mean((our_depth - their_depth)[both].abs())
        a = image.normal.cpu()[both]
        b = reference.normal.cpu()[both]
        angles = torch.atan2(torch.linalg.cross(a, b).norm(dim=1), dot(a, b))
        scores["normal_error"] = round(_mean(angles.rad2deg()), 4)  # so that equal normals give 0
    return scores


@own_torch_modes()
def image_metrics(image: ImageLike, reference: ImageLike) -> ImageMetrics:
    """Score `image` against `reference`.

    Each is an `Image`, an image file, or an array or a tensor of sRGB values: uint8, or floats from
    0 to 1.
    """
    image = open_picture(image)
    reference = open_picture(reference)
    ours = display_values(image)
    theirs = display_values(reference)
    if ours.shape != theirs.shape:
        sizes = [f"{one.shape[1]}x{one.shape[0]}" for one in (ours, theirs)]
        raise InputError(f"the image is {sizes[0]} and the reference {sizes[1]}; render them alike")

    squares = (ours - theirs) ** 2
    ssim = _ssim_map(ours, theirs)
    flip = flip_map(theirs, ours)

    liquid_scores: dict[str, float] = {}
    if isinstance(reference, Image):
        liquid = reference.mask.cpu() > 0.5
        if liquid.any():
            liquid_scores["liquid_psnr"] = _psnr(squares[liquid])
            liquid_scores["liquid_ssim"] = _mean(ssim[liquid])
            liquid_scores["liquid_flip"] = _mean(flip[liquid])
            if isinstance(image, Image) and image.has_geometry:
                liquid_scores |= _geometry_scores(image, reference)

    # As in scikit-image, SSIM leaves out the border at which its window reaches beyond the picture.
    border = _WINDOW // 2
    inner_ssim = ssim[border:-border, border:-border] if min(ssim.shape) >= _WINDOW else ssim
    return ImageMetrics(_psnr(squares), _mean(inner_ssim), _mean(flip), flip, **liquid_scores)


def worst_region(errors: Tensor) -> tuple[float, tuple[int, int]]:
    """Return the largest mean of an (H, W) error map over a small square, and its (x, y)."""
    side = min(max(min(errors.shape) // 12, _SMALLEST_REGION), *errors.shape)
    means = torch.nn.functional.avg_pool2d(errors[None], side, 1)[0]
    row, column = divmod(int(means.argmax()), means.shape[1])
    return float(means.max()), (column + side // 2, row + side // 2)
