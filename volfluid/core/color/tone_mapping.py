"""From linear radiance to the sRGB values that a screen shows, and back."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# Narkowicz's fit of the ACES filmic curve is x (A x + B) / (x (C x + D) + E).
_A = 2.51
_B = 0.03
_C = 2.43
_D = 0.59
_E = 0.14
_FILMIC_GAIN = 0.7  # scales the radiance to that x
_BRIGHTEST = 1e4  # far into white, and its square is still finite

# The sRGB curve is a line up to its knee, and an offset power above.
_SRGB_SLOPE = 12.92
_SRGB_KNEE = 0.0031308
_SRGB_ENCODED_KNEE = 0.04045
_SRGB_GAMMA = 2.4
_SRGB_OFFSET = 0.055
_SRGB_SCALE = 1.055


def tone_map(color: Tensor, exposure: float = 0.0, *, is_filmic: bool = True) -> Tensor:
    """Return radiance as sRGB values from 0 to 1. The `exposure` is in stops."""
    if not is_filmic:
        return _encode_srgb_in_place(color * 2.0**exposure)
    x = (color * (_FILMIC_GAIN * 2.0**exposure)).clamp_(0, _BRIGHTEST)
    denominator = (_C * x).add_(_D).mul_(x).add_(_E)
    numerator = (_A * x).add_(_B).mul_(x)
    return _encode_srgb_in_place(numerator.div_(denominator))


def radiance_shown_as(srgb: Tensor, exposure: float, *, is_filmic: bool = True) -> Tensor:
    """Invert `tone_map`, for colours that must appear just as they are."""
    linear = _decode_srgb(srgb)
    if not is_filmic:
        return linear / math.pow(2, exposure)

    # The filmic curve's x is the positive root of a x² + b x - E linear.
    a = _A - _C * linear
    b = _B - _D * linear
    discriminant = b * b + 4 * _E * a * linear
    return (discriminant.sqrt() - b) / (a * (2 * _FILMIC_GAIN * math.pow(2, exposure)))


def srgb_bytes(linear: Tensor) -> NDArray[np.uint8]:
    """Return linear colours from 0 to 1 as 8-bit sRGB."""
    return _encode_srgb_in_place(linear.clone()).mul_(255).round_().byte().cpu().numpy()


def _encode_srgb_in_place(linear: Tensor) -> Tensor:
    """Return the sRGB values of `linear`, which is overwritten."""
    linear = linear.clamp_(1e-9, 1)
    power = linear.clamp_min(_SRGB_KNEE).log_().mul_(1 / _SRGB_GAMMA).exp_()
    curve = power.mul_(_SRGB_SCALE).sub_(_SRGB_OFFSET)
    # The line is the lesser below the knee, where the curve is held, and the greater above it.
    return torch.minimum(curve, linear.mul_(_SRGB_SLOPE))


def _decode_srgb(srgb: Tensor) -> Tensor:
    curve = ((srgb + _SRGB_OFFSET) / _SRGB_SCALE).pow(_SRGB_GAMMA)
    return torch.where(srgb > _SRGB_ENCODED_KNEE, curve, srgb / _SRGB_SLOPE)
