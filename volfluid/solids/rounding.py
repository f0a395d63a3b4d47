"""A mesh's distance with its creases rounded, as the liquid's pressure feels it.

In an inner edge of a mesh, such as where a cup's wall meets its bottom, the nearest face changes
and the normal jumps. A particle that lies there would be pushed by one face and then the other,
step after step, which stirs a resting drink at 5 % of √(gH). So near the surface the grid is read
as a quadratic B-spline, whose gradient is continuous. It leaves a flat face exactly as it is.

Lengths are in particle spacings. Each function for tensors is followed by its twin for kernels.
"""

import torch
from torch import Tensor

from volfluid.core.maths.inline import load_vec
from volfluid.core.maths.tensors import lattice, length
from volfluid.core.pytorch.transfer import to_device, upload_like
from volfluid.core.runtime import Floats, Static, Vec, func, qd, vec
from volfluid.solids.distance_kernels import (
    CELL,
    CORNER,
    COUNTS,
    KIND,
    MESH,
    first_node,
    own_distance,
)
from volfluid.solids.meshes.distance import FLAT_GRADIENT, DistanceGrid
from volfluid.solids.obstacles import Obstacle

# The spline takes 27 nodes where trilinear interpolation takes 8, so it is used only up to this
# distance. Pressure feels no wall beyond 1.
_REACH = 1.2


def _spline(grid: DistanceGrid, p: Tensor) -> tuple[Tensor, Tensor]:
    """Return a grid's spline at (N, 3) points, and its unit gradient."""
    counts = upload_like(grid.values.shape, p)
    in_cells = (p - upload_like(grid.corner, p)) / grid.cell
    nearest = (in_cells.detach() + 0.5).floor().clamp_min(1).minimum(counts - 2)
    t = (in_cells - nearest).clamp(-0.5, 0.5).T

    # Along each axis, for the three nodes: (3, N, 3).
    x, y, z = torch.stack([(0.5 - t) ** 2 / 2, 0.75 - t**2, (0.5 + t) ** 2 / 2], 2)
    dx, dy, dz = torch.stack([t - 0.5, -2 * t, t + 0.5], 2)
    i, j, k = (nearest.long()[:, None] - 1 + lattice((3, 3, 3), p.device)).unbind(2)
    nodes = to_device(grid.values, p.device)[i, j, k].to(p.dtype).view(-1, 3, 3, 3)

    def weighted(along_x: Tensor, along_y: Tensor, along_z: Tensor) -> Tensor:
        square = (nodes * along_z[:, None, None]).sum(3)
        line = (square * along_y[:, None]).sum(2)
        return (line * along_x).sum(1)

    gradient = torch.stack([weighted(dx, y, z), weighted(x, dy, z), weighted(x, y, dz)], 1)
    return weighted(x, y, z), gradient / (length(gradient)[:, None] + FLAT_GRADIENT)


@func
def _spline_weights(t: float) -> tuple[Vec, Vec]:
    """Return the weights of three nodes at `t` cells from the middle one, and their slopes."""
    weights = vec(0.5 * (0.5 - t) ** 2, 0.75 - t * t, 0.5 * (0.5 + t) ** 2)
    return weights, vec(t - 0.5, -2.0 * t, t + 0.5)


@func
def _compiled_spline(rows: Floats, grids: Floats, row: int, p: Vec) -> tuple[float, Vec]:
    counts = qd.cast(load_vec(rows, row + COUNTS), qd.i32)
    in_cells = (p - load_vec(rows, row + CORNER)) / rows[row + CELL]
    nearest = qd.min(qd.max(qd.cast(in_cells + 0.5, qd.i32), 1), counts - 2)
    t = qd.math.clamp(in_cells - nearest, -0.5, 0.5)
    x, dx = _spline_weights(t.x)
    y, dy = _spline_weights(t.y)
    z, dz = _spline_weights(t.z)

    base = nearest - 1
    first = first_node(rows, row) + (base.x * counts.y + base.y) * counts.z + base.z
    distance = 0.0
    gradient = vec(0.0)
    for i, j in qd.static(qd.ndrange(3, 3)):
        line = load_vec(grids, first + (i * counts.y + j) * counts.z)
        value = line.dot(z)
        distance += x[i] * y[j] * value
        gradient += vec(dx[i] * y[j] * value, x[i] * dy[j] * value, x[i] * y[j] * line.dot(dz))
    return distance, gradient / (gradient.norm() + FLAT_GRADIENT)


def rounded_distance(solid: Obstacle, x: Tensor) -> tuple[Tensor, Tensor]:
    """As `Obstacle.distance`, with a mesh's creases rounded."""
    distance, normal = solid.distance(x)
    if solid.grid is None:
        return distance, normal
    rounded, own_normal = _spline(solid.grid, solid.to_own(x))
    rounded_normal = own_normal @ upload_like(solid.rotation.T, x)
    is_near = (distance > 0) & (distance < _REACH)
    return rounded.where(is_near, distance), rounded_normal.where(is_near[:, None], normal)


@func
def rounded_own_distance(
    rows: Floats, grids: Floats, row: int, p: Vec, meshes: Static
) -> tuple[float, Vec]:
    """As `own_distance`, with a mesh's creases rounded."""
    distance, normal = own_distance(rows, grids, row, p, meshes)
    if qd.static(meshes):  # noqa: SIM102
        if rows[row + KIND] == MESH and 0.0 < distance < _REACH:
            distance, normal = _compiled_spline(rows, grids, row, p)
    return distance, normal
