"""Dense 3D grids that kernels interpolate trilinearly."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import load_vec, ray_box_interval, reciprocal
from volfluid.core.pytorch.transfer import placeholder_tensor
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    Longs,
    Vec,
    Vectors,
    func,
    ivec,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.solids.transforms import Array


@dataclass
class DenseGrid:
    """Scalars, or layers of vectors, at the nodes `corner + (i, j, k) / scale`.

    A point outside the grid reads the nearest point on its boundary.
    """

    values: Floats  # flat (nx, ny, nz), or (layers, nx, ny, nz, 3)
    corner: Vec
    scale: float  # cells per spacing
    nx: int
    ny: int
    nz: int


def no_grid(device: torch.device) -> DenseGrid:
    """Return a single cell of zeros, which may be read as scalars or as two layers of vectors."""
    return DenseGrid(placeholder_tensor((2 * 8 * 3,), device), (0.0, 0.0, 0.0), 1e-3, 2, 2, 2)


def grid_over(bounds: Array, cell: float, most_nodes: int, device: torch.device) -> DenseGrid:
    """Return a grid over (2, 3) `bounds`, with no values yet.

    The `cell` grows until there are at most about `most_nodes`. The nodes lie at its multiples, so
    they stay in place from frame to frame.
    """
    while np.prod((bounds[1] - bounds[0]) / cell + 2) > most_nodes:
        cell *= 2 ** (1 / 2)
    first = np.floor(bounds[0] / cell)
    end = np.floor(bounds[1] / cell) + 2
    nx, ny, nz = (int(count) for count in end - first)
    return DenseGrid(no_grid(device).values, tuple(first * cell), 1 / cell, nx, ny, nz)


@func
def node_position(grid: DenseGrid, node: int) -> Vec:
    i = node // (grid.ny * grid.nz)
    j = node // grid.nz % grid.ny
    k = node % grid.nz
    return grid.corner + vec(i, j, k) / grid.scale


@func
def grid_span(grid: DenseGrid, origin: Vec, direction: Vec) -> tuple[float, float]:
    """Return the distances at which a ray enters and leaves the grid, from its origin on."""
    far_corner = grid.corner + (vec(grid.nx, grid.ny, grid.nz) - 1.0) / grid.scale
    enter, leave = ray_box_interval(grid.corner, far_corner, origin, reciprocal(direction))
    return qd.max(enter, 0.0), leave


@func
def _locate(grid: DenseGrid, point: Vec) -> tuple[int, Vec]:
    """Return the first node of the cell that holds `point`, and the place in it from 0 to 1."""
    last = ivec(grid.nx, grid.ny, grid.nz) - 1
    place = qd.math.clamp((point - grid.corner) * grid.scale, 0.0, float(last))
    cell = qd.min(int(place), last - 1)
    return ((cell.x * grid.ny + cell.y) * grid.nz + cell.z) & LOW_BITS, place - cell


@func
def grid_value(grid: DenseGrid, point: Vec) -> float:
    """Interpolate a grid of scalars."""
    first, t = _locate(grid, point)
    total = 0.0
    for i, j in qd.static(qd.ndrange(2, 2)):
        node = (first + (i * grid.ny + j) * grid.nz) & LOW_BITS
        weight = (t.x if i else 1.0 - t.x) * (t.y if j else 1.0 - t.y)
        total += weight * qd.math.mix(grid.values[node], grid.values[node + 1], t.z)
    return total


@func
def grid_vec(grid: DenseGrid, layer: int, point: Vec) -> Vec:
    """Interpolate one layer of a grid of vectors."""
    first, t = _locate(grid, point)
    total = vec(0.0)
    for i, j in qd.static(qd.ndrange(2, 2)):
        at = 3 * (first + ((layer * grid.nx + i) * grid.ny + j) * grid.nz)
        weight = (t.x if i else 1.0 - t.x) * (t.y if j else 1.0 - t.y)
        total += weight * qd.math.mix(load_vec(grid.values, at), load_vec(grid.values, at + 3), t.z)
    return total


@kernel
def _sample_nodes(source: DenseGrid, grid: DenseGrid, nodes: Longs, out: Vectors) -> None:
    """See `sample_nodes`."""
    schedule(Cost.LIGHT)
    for i in range(nodes.shape[0]):
        out[i] = grid_vec(source, 0, node_position(grid, int(nodes[i])))


def sample_nodes(source: DenseGrid, grid: DenseGrid, nodes: Tensor) -> Tensor:
    """Interpolate the first layer of `source` at N `nodes` of another `grid`, as (N, 3)."""
    out = torch.empty((len(nodes), 3), device=nodes.device)
    _sample_nodes(source, grid, nodes, out)
    return out
