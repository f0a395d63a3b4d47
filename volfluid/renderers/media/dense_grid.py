"""Dense 3D grids that kernels interpolate. Lengths are in particle spacings."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import box_span, load_vec, reciprocal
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
from volfluid.core.transfer import blank
from volfluid.solids.shapes import Array


@dataclass
class DenseGrid:
    """Scalars, or layers of vectors, at the nodes `corner + (i, j, k) / scale`. Edges hold."""

    values: Floats  # (nx, ny, nz), or (layers, nx, ny, nz, 3)
    corner: Vec
    scale: float
    nx: int
    ny: int
    nz: int


def no_grid(device: torch.device) -> DenseGrid:
    return DenseGrid(blank((2 * 8 * 3,), device), (0.0, 0.0, 0.0), 1e-3, 2, 2, 2)


def grid_over(bounds: Array, cell: float, most: int, device: torch.device) -> DenseGrid:
    """Return a grid with no values yet over `bounds`, fixed to the world, of `most` nodes."""
    while np.prod((bounds[1] - bounds[0]) / cell + 2) > most:
        cell *= 2 ** (1 / 2)
    first, last = np.floor(bounds[0] / cell), np.floor(bounds[1] / cell) + 2
    nx, ny, nz = (int(count) for count in last - first)
    return DenseGrid(no_grid(device).values, tuple(first * cell), 1 / cell, nx, ny, nz)


@func
def node_position(grid: DenseGrid, node: int) -> Vec:
    return (
        grid.corner
        + vec(node // (grid.ny * grid.nz), node // grid.nz % grid.ny, node % grid.nz) / grid.scale
    )


@func
def grid_span(grid: DenseGrid, origin: Vec, direction: Vec) -> tuple[float, float]:
    """Return where a ray enters and leaves the grid, from its origin on."""
    far = grid.corner + (vec(grid.nx, grid.ny, grid.nz) - 1.0) / grid.scale
    enter, leave = box_span(grid.corner, far, origin, reciprocal(direction))
    return qd.max(enter, 0.0), leave


@func
def _cell(grid: DenseGrid, point: Vec) -> tuple[int, Vec]:
    last = ivec(grid.nx, grid.ny, grid.nz) - 1
    at = qd.math.clamp((point - grid.corner) * grid.scale, 0.0, float(last))
    cell = qd.min(int(at), last - 1)
    return ((cell.x * grid.ny + cell.y) * grid.nz + cell.z) & LOW_BITS, at - cell


@func
def grid_value(grid: DenseGrid, point: Vec) -> float:
    first, t = _cell(grid, point)
    total = 0.0
    for i, j in qd.static(qd.ndrange(2, 2)):
        at = (first + (i * grid.ny + j) * grid.nz) & LOW_BITS
        weight = (t.x if i else 1.0 - t.x) * (t.y if j else 1.0 - t.y)
        total += weight * qd.math.mix(grid.values[at], grid.values[at + 1], t.z)
    return total


@func
def grid_vec(grid: DenseGrid, layer: int, point: Vec) -> Vec:
    first, t = _cell(grid, point)
    total = vec(0.0)
    for i, j in qd.static(qd.ndrange(2, 2)):
        at = 3 * (first + ((layer * grid.nx + i) * grid.ny + j) * grid.nz)
        weight = (t.x if i else 1.0 - t.x) * (t.y if j else 1.0 - t.y)
        total += weight * qd.math.mix(load_vec(grid.values, at), load_vec(grid.values, at + 3), t.z)
    return total


@kernel
def _sample_nodes(source: DenseGrid, grid: DenseGrid, nodes: Longs, out: Vectors) -> None:
    """Interpolate the first layer of `source` at some `nodes` of another `grid`."""
    schedule(Cost.LIGHT)
    for i in range(nodes.shape[0]):
        out[i] = grid_vec(source, 0, node_position(grid, int(nodes[i])))


def sample_nodes(source: DenseGrid, grid: DenseGrid, nodes: Tensor) -> Tensor:
    out = torch.empty((len(nodes), 3), device=nodes.device)
    _sample_nodes(source, grid, nodes, out)
    return out
