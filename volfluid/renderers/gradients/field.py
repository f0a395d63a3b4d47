"""The volume around the points where rays met it, in plain torch. Vectors are (3, N).

It is the twin of `volume.sampling`: the surface is trilinear, and its normal a cubic B-spline's.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.autograd import attached
from volfluid.core.maths.tensors import add_rows, lattice
from volfluid.core.transfer import constant, upload_like
from volfluid.renderers.prepared import PreparedFrame
from volfluid.volume.bricks import BRICK
from volfluid.volume.sampling import BRICK_FLOATS, FIRST_VOXEL, X_STEP, Y_STEP
from volfluid.volume.volume import narrow_band_of


class Field(NamedTuple):
    """Lengths are in spacings. Only `height` and `smooth` have a graph."""

    height: Tensor  # (N,) of the fill above the level
    slope: Tensor  # its gradient
    smooth: Tensor  # the spline's gradient, which points into the liquid
    bend: Tensor  # (3, 3, N) the spline's second derivatives


def _summed(taps: Tensor, weights: Tensor) -> Tensor:
    """Sum (M, ..., N) taps along their first axis, with (M, N) weights."""
    parts = taps.unbind(0)
    total = parts[0] * weights[0]
    for part, weight in zip(parts[1:], weights[1:], strict=True):
        total = total.addcmul(part, weight)
    return total


def _derivatives(taps: Tensor, weights: list[Tensor], *orders: tuple[int, int, int]) -> Tensor:
    """Filter (M, M, M, N) taps by (M, 3, N) weights for each order of derivative."""
    found: dict[tuple[int, ...], Tensor] = {(): taps}
    for order in orders:
        for axis in range(3):
            if order[: axis + 1] not in found:
                found[order[: axis + 1]] = _summed(
                    found[order[:axis]], weights[order[axis]][:, axis]
                )
    return torch.stack([found[order] for order in orders])


def field_at(prepared: PreparedFrame, padded: Tensor, points: Tensor) -> Field:
    """Read the `padded` bricks of the frame's narrow band, at local points on its surface."""
    bricks, _, grid = narrow_band_of(prepared.frame.volume)
    world = points.double() * prepared.spacing + upload_like(prepared.origin, grid)[:, None]
    voxels, scale = (
        (world - grid[:3, None]) / grid[3] - 0.5,
        prepared.spacing / prepared.frame.volume.cell_size,
    )
    cell = voxels.floor().long()
    t, slot = (voxels - cell).float(), bricks.find((cell >> 3).T)
    steps = constant((X_STEP, Y_STEP, 1), points.device, torch.int64)
    first = slot.clamp_max(len(bricks) - 1) * BRICK_FLOATS + (cell % BRICK * steps[:, None]).sum(0)
    index = (((lattice((4, 4, 4), points.device) - 1) * steps).sum(1) + FIRST_VOXEL)[
        :, None
    ] + first
    is_held = slot < len(bricks)  # a hit may lie a hair outside of its brick

    def pullback(by: Tensor) -> list[Tensor]:
        return [add_rows(torch.zeros_like(padded), index.view(-1), (by * is_held).view(-1))]

    taps = attached([padded.detach().take(index) * is_held], [padded], pullback)[0].view(
        4, 4, 4, -1
    )
    s, one = 1 - t, torch.ones_like(t)
    linear = [torch.stack([s, t]), scale * torch.stack([-one, one])]
    cubic = [
        torch.stack([s**3, 4 + t * t * (3 * t - 6), 4 + s * s * (3 * s - 6), t**3]) / 6,
        torch.stack([-s * s, t * (3 * t - 4), s * (4 - 3 * s), t * t]) * (scale / 2),
        torch.stack([s, 3 * t - 2, 3 * s - 2, t]) * scale**2,
    ]
    inner, axes = taps[1:3, 1:3, 1:3], ((1, 0, 0), (0, 1, 0), (0, 0, 1))
    twice = [(a[0] + b[0], a[1] + b[1], a[2] + b[2]) for a in axes for b in axes]
    return Field(
        _derivatives(inner, linear, (0, 0, 0))[0],
        _derivatives(inner.detach(), linear, *axes),
        _derivatives(taps, cubic, *axes),
        _derivatives(taps.detach(), cubic, *twice).view(3, 3, -1),
    )
