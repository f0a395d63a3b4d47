"""From linear radiance to what a screen shows, and how different two such pictures look."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def tone_map(color: Tensor, exposure: float = 0.0, *, is_filmic: bool = True) -> Tensor:
    """Return sRGB values from 0 to 1, through Narkowicz's fit of the ACES filmic curve or none."""
    if not is_filmic:
        return _encode(color * 2.0**exposure)
    x = (color * (0.7 * 2.0**exposure)).clamp_(0, 1e4)
    below = (2.43 * x).add_(0.59).mul_(x).add_(0.14)
    return _encode((2.51 * x).add_(0.03).mul_(x).div_(below))


def srgb_bytes(linear: Tensor) -> NDArray[np.uint8]:
    """Return linear colours from 0 to 1 as 8-bit sRGB."""
    return _encode(linear.clone()).mul_(255).round_().byte().cpu().numpy()


def _encode(film: Tensor) -> Tensor:
    """Apply the sRGB curve. It uses `film` up."""
    film = film.clamp_(1e-9, 1)
    # The power curve lies below the linear toe where it should not be used, and above it nowhere.
    curve = film.clamp_min(0.0031308).log_().mul_(1 / 2.4).exp_().mul_(1.055).sub_(0.055)
    return torch.minimum(curve, film.mul_(12.92))


def radiance_shown_as(srgb: Tensor, exposure: float, *, is_filmic: bool = True) -> Tensor:
    """Invert `tone_map`, for colours that must appear just as they are."""
    film = torch.where(srgb > 0.04045, ((srgb + 0.055) / 1.055).pow(2.4), srgb / 12.92)
    if not is_filmic:
        return film / math.pow(2, exposure)
    a, b = 2.51 - 2.43 * film, 0.03 - 0.59 * film
    return ((b * b + 0.56 * a * film).sqrt() - b) / (a * (1.4 * math.pow(2, exposure)))


def flip_map(reference: Tensor, image: Tensor) -> Tensor:
    """Return the (H, W) FLIP error between two (H, W, 3) sRGB pictures with values from 0 to 1."""
    import flip_evaluator

    def writable(picture: Tensor) -> NDArray[Any]:
        return np.array(picture.detach().cpu().numpy(), dtype=np.float32, order="C")

    errors = flip_evaluator.evaluate(writable(reference), writable(image), "LDR", applyMagma=False)[
        0
    ]
    return torch.from_numpy(np.array(errors)).view(reference.shape[:2])
