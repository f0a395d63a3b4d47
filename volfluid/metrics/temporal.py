"""How steady a sequence of pictures is, apart from its motion."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, pad

from volfluid.core.maths.tensors import fixed_mean

_LUMA = torch.tensor([0.2126, 0.7152, 0.0722], dtype=torch.float32) / 255
_SIDE = 160  # pictures are scaled to this longer side, so that their size does not change the score
_REACH = 8  # of those pixels: the largest motion from one frame to the next that is searched for
_PATCH = 5  # and the side of the square that is taken to move as one
_SLACK = 0.75  # for motion by a part of a pixel; with 1, a match on one side alone would pass
_MOST_WINDOWS = 10


def flicker_starts(count: int) -> list[int]:
    """Return where the windows of three frames start that are scored, spread over `count`."""
    if count < 3:
        return []
    starts = np.linspace(0, count - 3, min(count - 2, _MOST_WINDOWS))
    return [round(start) for start in starts.tolist()]


def _luma(picture: NDArray[np.uint8]) -> Tensor:
    """Return a picture's (H, W) luma, scaled down to `_SIDE`."""
    luma = (torch.tensor(picture) * _LUMA).sum(2)
    scale = min(_SIDE / max(picture.shape), 1)
    height, width = (max(round(side * scale), 1) for side in luma.shape)
    return adaptive_avg_pool2d(luma[None], (height, width))[0]


def _outside(now: Tensor, before: Tensor, after: Tensor, share: float = 1.0) -> Tensor:
    """Return how far `now` lies outside the middle `share` of the way from `before` to `after`."""
    return (2 * now - before - after).abs_().sub_((after - before).abs_(), alpha=share).relu_() / 2


def _patch_sums(values: Tensor) -> Tensor:
    """Return the sum over the patch around each pixel, for (K, H, W) values."""
    height, width = values.shape[-2:]
    padded = pad(values, (_PATCH // 2,) * 4)
    rows = sum((padded[..., k : k + width] for k in range(1, _PATCH)), padded[..., :width])
    return sum((rows[:, k : k + height] for k in range(1, _PATCH)), rows[:, :height])


def _unexplained(before: Tensor, now: Tensor, after: Tensor) -> float:
    """Return the mean change that neither rest nor its patch's best steady motion explains.

    Each pixel may choose between the two, since a moving liquid has a still floor beside it and
    beneath its shadow.
    """
    height, width = now.shape
    error_at_rest = _outside(now, before, after)
    before, after = (pad(one[None], (_REACH,) * 4, "replicate")[0] for one in (before, after))

    # Block matching: a loop over the vertical shifts, with all horizontal ones at once.
    best_error = error_at_rest
    best_patch_error = torch.full_like(now, torch.inf)
    for down in range(2 * _REACH + 1):
        back = before[2 * _REACH - down :][:height].unfold(1, width, 1).flip(1).transpose(0, 1)
        ahead = after[down:][:height].unfold(1, width, 1).transpose(0, 1)
        errors = _outside(now, back, ahead, _SLACK).minimum(error_at_rest)  # (shifts, H, W)

        patch_error, best_shift = _patch_sums(errors).min(0)
        error = errors.gather(0, best_shift[None])[0]
        best_error = torch.where(patch_error < best_patch_error, error, best_error)
        best_patch_error = best_patch_error.minimum(patch_error)
    return fixed_mean(best_error)


def flicker(windows: Iterable[Sequence[NDArray[np.uint8]]]) -> float | None:
    """Return the mean change of luma that is no steady motion, over `windows` of three pictures.

    It is 0 for a picture that is still, glides or fades. With no window it is None.
    """
    errors = [_unexplained(*map(_luma, window)) for window in windows]
    return fmean(errors) if errors else None
