"""Store the light at a dense liquid's links in the grid that `dense_radiance` reads."""

from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.runtime import LOW_BITS, Cost, Ints, Table, ivec, kernel, qd, schedule, vec
from volfluid.renderers.irradiance.subsurface_light import SIDES, SUMS_PER_SIDE
from volfluid.renderers.media.dense_grid import DenseGrid
from volfluid.renderers.subsurface.body import Links

_FIXED_POINT_ONE = 65536.0  # the sums are integers, so that they do not depend on the threads


@kernel
def _deposit(grid: DenseGrid, links: Links, values: Table, sums: Ints) -> None:
    """Add each link's values, of at most 1, trilinearly to the nearest nodes on its own side."""
    schedule(Cost.MEDIUM, loops_atomics=True)
    for link in range(links.slots.shape[0]):
        last = vec(grid.nx, grid.ny, grid.nz) - 1.001
        in_nodes = qd.math.clamp((links.points[link] - grid.corner) * grid.scale, 0.0, last)
        first = int(in_nodes)
        side = int(links.slots[link]) % SIDES
        for corner in range(8):
            step = ivec(corner >> 2, (corner >> 1) & 1, corner & 1)
            node = first + step
            share = 1.0 - qd.abs(in_nodes - first - step)
            weight = _FIXED_POINT_ONE * share.x * share.y * share.z * links.areas[link]
            index = (node.x * grid.ny + node.y) * grid.nz + node.z
            at = ((index * SIDES + side) * SUMS_PER_SIDE) & LOW_BITS
            for k in qd.static(range(SUMS_PER_SIDE)):
                sums[at + k] += qd.floor(weight * values[link, k] + 0.5, qd.i32)


def surface_grid(
    grid: DenseGrid, links: Links, irradiances: Tensor, brightness: Tensor
) -> DenseGrid:
    """Return `grid` with a dense liquid's sums as its values.

    The (L, 6) `irradiances` from within are the first of the SUMS_PER_SIDE, and the `brightness` of
    a `DirectLight` is the rest.
    """
    # Each sum is scaled into the range of the fixed point, and back.
    largest_within, largest_direct = (
        torch.stack([irradiances.abs().max(), brightness[:, 1].max()]) + 1e-20
    )
    one = torch.ones_like(largest_direct)
    scales = torch.stack([*[largest_within] * 6, largest_direct, largest_direct, one])

    count = grid.nx * grid.ny * grid.nz * SIDES * SUMS_PER_SIDE
    sums = irradiances.new_zeros(count, dtype=torch.int32)
    _deposit(grid, links, torch.cat([irradiances, brightness], 1) / scales, sums)
    values = sums.view(-1, SUMS_PER_SIDE) * (scales / _FIXED_POINT_ONE)
    return replace(grid, values=values.view(-1))
