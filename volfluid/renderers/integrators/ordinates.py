"""Light that has scattered more than once in smoke, by discrete ordinates along the grid's axes."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.runtime import Cost, Floats, Vec, Vectors, ivec, kernel, qd, schedule
from volfluid.renderers.media.dense_grid import DenseGrid

_FEWEST, _MOST = 3, 24  # orders of scattering


@dataclass
class Surroundings:
    """The smoke's optics, and the light around it."""

    extinction: Vec  # per spacing, at a density of 1
    albedo: Vec
    above: Vec  # the mean radiance of the sky
    below: Vec  # and of the floor


@kernel
def _sweep(
    grid: DenseGrid,
    axis: int,
    lines: int,
    around: Surroundings,
    density: Floats,
    source: Vectors,
    out: Vectors,
) -> None:
    """Carry light both ways along each line of an `axis`, and add it to the mean radiance `out`.

    `source` is the mean radiance at each node that is scattered there.
    """
    schedule(Cost.MEDIUM)
    for line in range(lines):
        counts, strides = ivec(grid.nx, grid.ny, grid.nz), ivec(grid.ny * grid.nz, grid.nz, 1)
        a, b = (axis + 1) % 3, (axis + 2) % 3
        first = line % counts[a] * strides[a] + line // counts[a] * strides[b]
        for way in range(2):
            radiance = 0.5 * (around.above + around.below)
            if axis == 1:
                radiance = qd.select(way, around.above, around.below)
            for step in range(counts[axis]):
                node = first + qd.select(way, counts[axis] - 1 - step, step) * strides[axis]
                mean = radiance
                if density[node] > 1e-4:
                    depth = qd.max(around.extinction * density[node] / grid.scale, 1e-4)
                    glow, left = around.albedo * source[node], qd.exp(-depth)
                    mean = glow + (radiance - glow) * qd.min((1.0 - left) / depth, 1.0)
                    radiance = glow + (radiance - glow) * left
                out[node] = out[node] + mean / 6.0


def diffuse_light(grid: DenseGrid, around: Surroundings, density: Tensor, direct: Tensor) -> Tensor:
    """Return the (nodes, 3) mean radiance of all but the `direct` light, which is a fluence."""
    columns = density.view(grid.nx, grid.ny, grid.nz)
    thickest = torch.stack([columns.sum(axis).max() for axis in range(3)]).min()
    depth = float(thickest) * max(around.extinction) / grid.scale
    mean = torch.zeros_like(direct)
    for _ in range(min(_FEWEST + round(depth + depth**2 / 4), _MOST)):
        source, mean = mean.add_(direct, alpha=1 / (4 * math.pi)), torch.zeros_like(mean)
        for axis in range(3):
            _sweep(grid, axis, len(density) // columns.shape[axis], around, density, source, mean)
    return mean
