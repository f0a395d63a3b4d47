"""Light that has scattered more than once in smoke, by discrete ordinates along the grid's axes."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.runtime import Cost, Floats, Vec, Vectors, ivec, kernel, qd, schedule
from volfluid.renderers.media.dense_grid import DenseGrid

# Each order of scattering takes three sweeps. Thicker smoke gets more of them, up to the second.
_FEWEST_ORDERS = 3
_MOST_ORDERS = 24
_DIRECTIONS = 6


@dataclass
class SmokeOptics:
    """The smoke as an isotropic medium, and the light around it."""

    extinction: Vec  # per spacing, at a density of 1
    albedo: Vec
    sky_radiance: Vec  # its mean
    floor_radiance: Vec


@kernel
def _sweep(
    grid: DenseGrid,
    axis: int,
    lines: int,
    optics: SmokeOptics,
    density: Floats,
    source: Vectors,
    out: Vectors,
) -> None:
    """Carry light both ways along each line of an `axis`, and add it to the mean radiance `out`.

    `source` is the mean radiance that is scattered at each node.
    """
    schedule(Cost.MEDIUM)
    for line in range(lines):
        counts = ivec(grid.nx, grid.ny, grid.nz)
        strides = ivec(grid.ny * grid.nz, grid.nz, 1)
        second_axis = (axis + 1) % 3
        third_axis = (axis + 2) % 3
        first_node = line % counts[second_axis] * strides[second_axis]
        first_node += line // counts[second_axis] * strides[third_axis]

        for is_backward in range(2):
            radiance = 0.5 * (optics.sky_radiance + optics.floor_radiance)
            if axis == 1:
                radiance = qd.select(is_backward, optics.sky_radiance, optics.floor_radiance)

            for step in range(counts[axis]):
                place = qd.select(is_backward, counts[axis] - 1 - step, step)
                node = first_node + place * strides[axis]
                mean = radiance  # across the node's cell
                if density[node] > 1e-4:
                    # Within a cell, the radiance tends exponentially toward the scattered one.
                    depth = qd.max(optics.extinction * density[node] / grid.scale, 1e-4)
                    passing = qd.exp(-depth)
                    scattered = optics.albedo * source[node]
                    excess = radiance - scattered
                    mean = scattered + excess * qd.min((1.0 - passing) / depth, 1.0)
                    radiance = scattered + excess * passing
                out[node] = out[node] + mean / _DIRECTIONS


def multiple_scattering(
    grid: DenseGrid, optics: SmokeOptics, density: Tensor, direct_fluence: Tensor
) -> Tensor:
    """Return the (nodes, 3) mean radiance of all light but that straight from the lights."""
    densities = density.view(grid.nx, grid.ny, grid.nz)
    thickest_columns = torch.stack([densities.sum(axis).max() for axis in range(3)])
    depth = float(thickest_columns.min()) * max(optics.extinction) / grid.scale
    # A walk out of a slab of optical depth τ scatters about τ times if thin, and τ² if thick.
    orders = min(_FEWEST_ORDERS + round(depth + depth**2 / 4), _MOST_ORDERS)

    radiance = torch.zeros_like(direct_fluence)
    for _ in range(orders):
        source = radiance.add_(direct_fluence, alpha=1 / (4 * math.pi))
        radiance = torch.zeros_like(source)
        for axis in range(3):
            lines = len(density) // densities.shape[axis]
            _sweep(grid, axis, lines, optics, density, source, radiance)
    return radiance
