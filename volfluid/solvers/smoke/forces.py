"""What stirs smoke, as accelerations at the cells' centres."""

import math

import torch
from torch import Tensor

from volfluid.core.noise import perlin
from volfluid.solvers.smoke.flow import between

_NODES_PER_WAVE = 4


def _slope(values: Tensor, axis: int) -> Tensor:
    """Return twice the central difference, and 0 at the walls."""
    slope, count = torch.zeros_like(values), values.shape[axis] - 2
    torch.sub(
        values.narrow(axis, 2, count),
        values.narrow(axis, 0, count),
        out=slope.narrow(axis, 1, count),
    )
    return slope


def _size(parts: list[Tensor]) -> Tensor:
    total = parts[0].square()
    for part in parts[1:]:
        total.addcmul_(part, part)
    return total.sqrt_()


def confinement(velocity: list[Tensor], strength: float) -> list[Tensor]:
    """Return ε N x ω, with N toward the stronger vorticity (Fedkiw, Stam and Jensen, 2001)."""
    centred = [between(part, axis) for axis, part in enumerate(velocity)]
    planes = [(0, 1), (1, 2), (2, 0)][: 1 if len(velocity) == 2 else 3]
    curl = [_slope(centred[b], a).sub_(_slope(centred[a], b)) for a, b in planes]
    toward = [_slope(size, axis) for size in [_size(curl)] for axis in range(len(velocity))]
    scale = _size(toward).add_(1e-9).reciprocal_().mul_(strength / 2)
    force = [torch.zeros_like(part) for part in centred]
    for (a, b), spin in zip(planes, curl, strict=True):
        spin *= scale
        force[a].addcmul_(toward[b], spin)
        force[b].addcmul_(toward[a], spin, value=-1)
    return force


def turbulence(
    shape: tuple[int, ...], wavelength: float, drift: float, device: torch.device
) -> list[Tensor]:
    """Return smooth noise for each axis. It is renewed as `drift` grows by 1."""
    counts = [min(math.ceil(_NODES_PER_WAVE * n / wavelength) + 1, n) for n in shape]
    lines = [
        torch.linspace(0, n / wavelength, count) for n, count in zip(shape, counts, strict=True)
    ]
    points = torch.nn.functional.pad(torch.cartesian_prod(*lines), (0, 3 - len(shape)))
    points += torch.tensor([0.1, -0.3 * (len(shape) == 3), 1.0]) * drift + 0.37
    coarse = torch.stack([perlin(points, seed).view(counts) for seed in range(len(shape))]).to(
        device
    )
    mode = "bilinear" if len(shape) == 2 else "trilinear"
    return list(
        torch.nn.functional.interpolate(coarse[None], shape, mode=mode, align_corners=True)[0]
    )
