"""A medium with no surface, such as smoke, scaled by a grid of densities from 0 to 1."""

from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import (
    Cost,
    Floats,
    InOut,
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
from volfluid.renderers.media.dense_grid import DenseGrid, grid_span, grid_value, node_position
from volfluid.renderers.media.medium import Medium, load_medium, transmittance
from volfluid.renderers.media.mixture import Mixture, local_medium
from volfluid.renderers.samplers.independent import RandomStream
from volfluid.renderers.shapes.hit import LIQUID, Ray
from volfluid.solids.transforms import Array
from volfluid.volume.sparse_grid import SparseGrid

_SHARPNESS = 4.0  # a liquid's fill falls off over several spacings, and its density must not
_MAJORANT_MARGIN = 1.1  # so that the weight of a null collision never divides by 0


def make_density(
    volume: SparseGrid, bounds: Array, spacing: float, origin: Array, *, has_surface: bool
) -> DenseGrid:
    """Return the density of the liquid or the smoke within (2, 3) `bounds`.

    The bounds and the result are in spacings about `origin`.
    """
    cropped = volume.cropped(bounds * spacing + origin)
    fill = floats(cropped.dense())
    density = (fill - cropped.level) * _SHARPNESS + 0.5 if has_surface else fill
    density = torch.where(fill > 0, density.clamp(0, 1), 0.0)

    padded = torch.nn.functional.pad(density, [1] * 6)  # with zeros, which then hold outside
    corner = (cropped.origin.cpu().numpy() - cropped.cell_size - origin) / spacing
    return DenseGrid(padded.view(-1), tuple(corner), spacing / cropped.cell_size, *padded.shape)


@kernel
def _scale_by_mixture(mixture: Mixture, media: Floats, density: DenseGrid, out: Floats) -> None:
    """Scale each node's density by the mixture's extinction there, over its mean."""
    schedule(Cost.LIGHT)
    for node in range(out.shape[0]):
        mean = load_medium(media, LIQUID)
        here = local_medium(mixture, mean, node_position(density, node))
        out[node] = density.values[node] * here.extinction.sum() / (mean.extinction.sum() + 1e-12)


def shadow_density(density: DenseGrid, mixture: Mixture, media: Tensor) -> DenseGrid:
    """Return the density that casts the shadows. A mixture's shadows all have its mean's hue."""
    if not mixture.varies:
        return density
    out = torch.empty_like(density.values)
    _scale_by_mixture(mixture, media, density, out)
    return replace(density, values=out)


@kernel
def _mark_nodes(density: DenseGrid, grid: DenseGrid, marks: Ints) -> None:
    """Mark the nodes of `grid` that are interpolated within a voxel of any density."""
    schedule(Cost.ROW)
    for task in range(tasks(density.nx * density.ny, density.nz)):
        row, first, end = span(task, density.nz)
        voxel = grid.scale / density.scale  # this and the places below are in cells of `grid`
        last_node = ivec(grid.nx, grid.ny, grid.nz) - 1
        row_start = (density.corner - grid.corner) * grid.scale
        row_start += vec(row // density.ny, row % density.ny, 0) * voxel

        first_unmarked = 0  # along the row
        for z in range(first, end):
            if density.values[row * density.nz + z] > 0.0:
                place = row_start + vec(0, 0, z * voxel)
                low = qd.max(int(place - voxel), 0)
                high = qd.min(int(place + voxel) + 1, last_node)
                for k in range(qd.max(low.z, first_unmarked), high.z + 1):
                    for i in range(low.x, high.x + 1):
                        for j in range(low.y, high.y + 1):
                            marks[(i * grid.ny + j) * grid.nz + k] = 1
                first_unmarked = high.z + 1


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
    length = qd.min(leave, limit) - enter
    total = 0.0
    if length > 0.0:
        steps = int(length / step) + 1
        for index in range(steps):
            t = enter + (index + 0.5) * length / steps
            total += grid_value(grid, origin + t * direction)
        total *= length / steps
    return total


@func
def density_transmittance(
    grid: DenseGrid, medium: Medium, origin: Vec, direction: Vec, limit: float, step: float
) -> Vec:
    """Return the share of light that passes along a ray, up to `limit`."""
    return transmittance(medium.extinction, column_density(grid, origin, direction, limit, step))


@func
def density_flight(
    grid: DenseGrid, medium: Medium, ray: Ray, limit: float, random: InOut[RandomStream]
) -> tuple[float, Vec]:
    """Sample where a ray scatters by delta tracking. Return that distance or FAR, and its weight.

    Collisions are proposed at a constant rate, the majorant, and accepted in proportion to the
    mean scattering there. The weight accounts for absorption and for the colour channels.
    """
    mean_scattering = medium.scattering.sum() / 3.0
    majorant = _MAJORANT_MARGIN * medium.extinction.max() + 1e-6
    t, leave = grid_span(grid, ray.origin, ray.direction)
    end = qd.min(leave, limit)

    distance = FAR
    weight = vec(1.0)
    while distance == FAR:
        t -= qd.log(1.0 - random.next_1d()) / majorant
        if t >= end:
            break
        density = grid_value(grid, ray.origin + t * ray.direction)
        if random.next_1d() * majorant < density * mean_scattering:
            weight *= medium.scattering / mean_scattering
            distance = t
        else:  # a null collision
            null_rate = majorant - density * medium.extinction
            weight *= null_rate / (majorant - density * mean_scattering)
    return distance, weight
