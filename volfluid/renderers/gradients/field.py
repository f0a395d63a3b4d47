"""The volume around the points where rays met its surface, in plain torch.

It is the twin of `volume.sampling`: the surface is trilinear, and its normal a cubic B-spline's.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.tensors import add_rows, lattice
from volfluid.core.pytorch.autograd import with_pullback
from volfluid.core.pytorch.transfer import constant, upload_like
from volfluid.renderers.prepared import PreparedFrame
from volfluid.volume.bricks import BRICK
from volfluid.volume.padding import FIRST_VOXEL, PADDED_VOXELS, X_STRIDE, Y_STRIDE

# How often to differentiate along x, y and z.
_Order = tuple[int, int, int]
_FIRST_ORDERS: list[_Order] = [(1, 0, 0), (0, 1, 0), (0, 0, 1)]
_SECOND_ORDERS: list[_Order] = [
    (a[0] + b[0], a[1] + b[1], a[2] + b[2]) for a in _FIRST_ORDERS for b in _FIRST_ORDERS
]


class LevelSetSamples(NamedTuple):
    """The fill less the level, at N points. Lengths are in spacings."""

    value: Tensor  # (N,) trilinear; it has the volume's graph
    gradient: Tensor  # of that, which points into the liquid
    spline_gradient: Tensor  # it has the volume's graph too
    spline_hessian: Tensor  # (3, 3, N)


def _weighted_sum(taps: Tensor, weights: Tensor) -> Tensor:
    """Sum (M, ..., N) taps along their first axis, with (M, N) weights."""
    parts = taps.unbind(0)
    total = parts[0] * weights[0]
    for part, weight in zip(parts[1:], weights[1:], strict=True):
        total = total.addcmul(part, weight)
    return total


def _derivatives(taps: Tensor, weights: list[Tensor], orders: list[_Order]) -> Tensor:
    """Filter (M, M, M, N) taps along each axis in turn, for each of the `orders`.

    `weights[k]` is (M, 3, N), for the k-th derivative. Orders that start alike share their sums.
    """
    sums: dict[tuple[int, ...], Tensor] = {(): taps}
    for order in orders:
        for axis in range(3):
            if order[: axis + 1] not in sums:
                axis_weights = weights[order[axis]][:, axis]
                sums[order[: axis + 1]] = _weighted_sum(sums[order[:axis]], axis_weights)
    return torch.stack([sums[order] for order in orders])


def _linear_weights(t: Tensor, scale: float) -> list[Tensor]:
    """Return the weights of two taps, and their derivative. `scale` is cells per spacing."""
    one = torch.ones_like(t)
    return [torch.stack([1 - t, t]), scale * torch.stack([-one, one])]


def _spline_weights(t: Tensor, scale: float) -> list[Tensor]:
    """Return a cubic B-spline's weights of four taps, and their first two derivatives."""
    s = 1 - t
    return [
        torch.stack([s**3, 4 + t * t * (3 * t - 6), 4 + s * s * (3 * s - 6), t**3]) / 6,
        torch.stack([-s * s, t * (3 * t - 4), s * (4 - 3 * s), t * t]) * (scale / 2),
        torch.stack([s, 3 * t - 2, 3 * s - 2, t]) * scale**2,
    ]


def _taps_around(prepared: PreparedFrame, padded: Tensor, cells: Tensor) -> Tensor:
    """Return the (4, 4, 4, N) voxels around (3, N) `cells`, with a repeatable gradient."""
    bricks = prepared.frame.volume.narrow_band.bricks
    slots = bricks.find((cells // BRICK).T)
    is_in_band = slots < len(bricks)  # a hit may lie a hair outside of its brick

    strides = constant((X_STRIDE, Y_STRIDE, 1), cells.device, torch.int64)
    in_brick = (cells % BRICK * strides[:, None]).sum(0)
    first = slots.clamp_max(len(bricks) - 1) * PADDED_VOXELS + FIRST_VOXEL + in_brick
    offsets = ((lattice((4, 4, 4), cells.device) - 1) * strides).sum(1)
    indices = offsets[:, None] + first

    def pullback(by_taps: Tensor) -> list[Tensor]:
        by_voxel = (by_taps * is_in_band).view(-1)
        return [add_rows(torch.zeros_like(padded), indices.view(-1), by_voxel)]

    (taps,) = with_pullback([padded.detach().take(indices) * is_in_band], [padded], pullback)
    return taps.view(4, 4, 4, -1)


def sample_level_set(prepared: PreparedFrame, padded: Tensor, points: Tensor) -> LevelSetSamples:
    """Read the `padded` bricks of the frame's narrow band, at local points on its surface."""
    volume = prepared.frame.volume
    anchor = volume.anchor[:, None]
    in_world = points.double() * prepared.spacing + upload_like(prepared.origin, anchor)[:, None]
    in_voxels = (in_world - anchor) / volume.cell_size - 0.5
    cells = in_voxels.floor().long()
    fractions = (in_voxels - cells).float()

    scale = prepared.spacing / volume.cell_size
    linear = _linear_weights(fractions, scale)
    spline = _spline_weights(fractions, scale)
    taps = _taps_around(prepared, padded, cells)
    corners = taps[1:3, 1:3, 1:3]
    return LevelSetSamples(
        value=_derivatives(corners, linear, [(0, 0, 0)])[0],
        gradient=_derivatives(corners.detach(), linear, _FIRST_ORDERS),
        spline_gradient=_derivatives(taps, spline, _FIRST_ORDERS),
        spline_hessian=_derivatives(taps.detach(), spline, _SECOND_ORDERS).view(3, 3, -1),
    )
