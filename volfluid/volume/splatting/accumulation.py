"""Add up many particles' contributions on bricks, to a sum that does not depend on their order.

Kernels add fixed-point integers, since sums of floats change with the order of the threads.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from volfluid.core.maths.tensors import add_rows, lattice
from volfluid.core.runtime import LOW_BITS, Cost, Ints, kernel, per_task, qd, schedule, span, tasks
from volfluid.volume.bricks import BRICK, BRICK_SHAPE, BRICK_VOXELS, Bricks

# In an int32 this leaves room for a fill of 8,000, as from that many coincident particles.
FIXED_POINT_ONE = float(1 << 18)

# The weights of N particles at K voxels each, and the flat indices of those voxels: both (N, K).
Stencil = tuple[Tensor, Tensor]


def fixed_point_zeros(bricks: Bricks) -> Tensor:
    return torch.zeros((len(bricks), *BRICK_SHAPE), dtype=torch.int32, device=bricks.keys.device)


@kernel
def _to_floats(total: Ints, rows: int, scale: float) -> None:
    """Overwrite `rows` of eight integers by the bits of their floats times `scale`."""
    schedule(Cost.LIGHT)
    for task in range(tasks(rows, BRICK)):
        row, first, _ = span(task, BRICK)
        for k in qd.static(range(per_task(BRICK))):
            at = ((BRICK * row + first) & LOW_BITS) + k
            total[at] = qd.bit_cast(scale * float(total[at]), qd.i32)


def from_fixed_point(total: Tensor, scale: float = 1.0) -> Tensor:
    """Return a fixed-point sum times `scale`, as float32 in the same memory."""
    _to_floats(total.view(-1), total.numel() // BRICK, scale / FIXED_POINT_ONE)
    return total.view(torch.float32)


def voxel_planes(bricks: Bricks, first: Tensor, width: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the centres and the flat indices of a cube of voxels from each of (N, 3) `first` ones.

    They come a plane at a time, which bounds the memory: (N, width², 3) and (N, width²).
    """
    for plane in lattice((width,) * 3, first.device).view(width, -1, 3):
        voxels = first[:, None] + plane
        i, j, k = (voxels & 7).unbind(2)
        indices = bricks.find(voxels >> 3) * BRICK_VOXELS + i * BRICK**2 + j * BRICK + k
        yield voxels + 0.5, indices


def sum_stencils(bricks: Bricks, stencils: Iterator[Stencil], like: Tensor) -> Tensor:
    """Add up weights in plain torch, in the dtype of `like`. Those in absent bricks are dropped."""
    total = like.new_zeros((len(bricks) + 1) * BRICK_VOXELS)
    for weights, indices in stencils:
        total = add_rows(total, indices.view(-1), weights.view(-1))
    return total.view(-1, *BRICK_SHAPE)[:-1]
