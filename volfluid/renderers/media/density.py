"""The volume as a medium with no surface: a density from 0 to 1 that absorbs and scatters."""

from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Vec,
    floats,
    func,
    ivec,
    kernel,
    qd,
    schedule,
    span,
    tasks,
    vec,
)
from volfluid.renderers.bsdfs.materials import Materials, medium_of
from volfluid.renderers.media.dense_grid import (
    DenseGrid,
    grid_span,
    grid_value,
    no_grid,
    node_position,
)
from volfluid.renderers.media.medium import LIQUID
from volfluid.renderers.media.mixture import local_medium
from volfluid.renderers.prepared import PreparedFrame
from volfluid.volume.volume import within

_SHARPNESS = 4.0  # a liquid's fill falls off over several spacings, and its density must not


def density_grid(prepared: PreparedFrame) -> DenseGrid:
    """Return the density over the bounds of the liquid or the smoke."""
    if prepared.liquid_bounds is None:
        return no_grid(prepared.device)
    bounds = prepared.liquid_bounds * prepared.spacing + prepared.origin
    volume = within(prepared.frame.volume, bounds)
    fill = floats(volume.dense())
    has_surface = prepared.scene.material.has_surface
    density = (fill - volume.level) * _SHARPNESS + 0.5 if has_surface else fill
    density = torch.nn.functional.pad(density.clamp(0, 1) * (fill > 0), [1] * 6)
    corner = prepared.local(volume.origin.cpu().numpy() - volume.cell_size)
    scale = prepared.spacing / volume.cell_size
    return DenseGrid(density.view(-1), tuple(corner), scale, *density.shape)


@kernel
def _weigh(materials: Materials, density: DenseGrid, out: Floats) -> None:
    """Scale each node's density by how opaque the mixture is there, against its mean."""
    schedule(Cost.LIGHT)
    for node in range(out.shape[0]):
        mean = medium_of(materials, LIQUID)
        here = local_medium(materials.mixture, mean, node_position(density, node))
        out[node] = density.values[node] * here.extinction.sum() / (mean.extinction.sum() + 1e-12)


def shading_density(prepared: PreparedFrame, density: DenseGrid) -> DenseGrid:
    """Return the density that casts the shadows. A mixture's all have its mean's hue."""
    if prepared.shares is None:
        return density
    out = torch.empty_like(density.values)
    _weigh(prepared.without_liquid.world.materials, density, out)
    return replace(density, values=out)


@kernel
def _mark_nodes(density: DenseGrid, grid: DenseGrid, marks: Ints) -> None:
    """Mark the nodes of `grid` that are interpolated within a voxel of any density."""
    schedule(Cost.ROW)
    for task in range(tasks(density.nx * density.ny, density.nz)):
        row, first, end = span(task, density.nz)
        ratio, last = grid.scale / density.scale, ivec(grid.nx, grid.ny, grid.nz) - 1
        start = (density.corner - grid.corner) * grid.scale
        start += vec(row // density.ny, row % density.ny, 0) * ratio
        marked = 0
        for z in range(first, end):
            if density.values[row * density.nz + z] > 0.0:
                at = start + vec(0, 0, z * ratio)
                low, high = qd.max(int(at - ratio), 0), qd.min(int(at + ratio) + 1, last)
                for k in range(qd.max(low.z, marked), high.z + 1):
                    for i in range(low.x, high.x + 1):
                        for j in range(low.y, high.y + 1):
                            marks[(i * grid.ny + j) * grid.nz + k] = 1
                marked = high.z + 1


def nodes_in_use(density: DenseGrid, grid: DenseGrid) -> Tensor:
    """Return 1 for each node of `grid` that a point of the medium reads, and 0 for the others."""
    marks: Tensor = density.values.new_zeros(grid.nx * grid.ny * grid.nz, dtype=torch.int32)
    _mark_nodes(density, grid, marks)
    return marks


@func
def column_density(
    grid: DenseGrid, origin: Vec, direction: Vec, limit: float, step: float
) -> float:
    """Integrate the density along a ray, up to `limit`, by the midpoint rule."""
    enter, leave = grid_span(grid, origin, direction)
    length, total = qd.min(leave, limit) - enter, 0.0
    if length > 0.0:
        steps = int(length / step) + 1
        for index in range(steps):
            total += grid_value(grid, origin + (enter + (index + 0.5) * length / steps) * direction)
        total *= length / steps
    return total
