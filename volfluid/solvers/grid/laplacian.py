"""The pressure's matrix among solids, applied without being stored: a kernel and its torch twin."""

import torch
from torch import Tensor

from volfluid.core.runtime import (
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    ivec,
    kernel,
    qd,
    schedule,
    span,
    tasks,
)


@kernel
def _negative_laplacian(
    fluid: Floats, nx: int, ny: int, nz: int, pressure: Floats, out: Floats
) -> None:
    """As `negative_laplacian`. A 2D grid has an `nx` of 1, so that a task's line stays long."""
    schedule(Cost.HEAVY)
    for task in range(tasks(nx * ny, nz)):
        line, first, end = span(task, nz)
        x = line // ny
        y = line % ny
        strides = ivec(ny * nz, nz, 1)
        for z in range(first, end):
            at = (line * nz + z) & LOW_BITS
            # At a wall a cell is its own neighbour, which adds nothing.
            back = qd.select(ivec(x, y, z) > 0, strides, 0)
            forward = qd.select(ivec(x, y, z) < ivec(nx, ny, nz) - 1, strides, 0)
            total = 0.0
            for axis in qd.static(range(3)):
                before = at - back[axis]
                after = at + forward[axis]
                total += fluid[before] * (pressure[at] - pressure[before])
                total += fluid[after] * (pressure[at] - pressure[after])
            out[at] = fluid[at] * total


def negative_laplacian(fluid: Tensor, pressure: Tensor, backend: Backend) -> Tensor:
    """Return -∇² of the `pressure`, over only the faces between two cells where `fluid` is 1."""
    if backend == "compiled":
        total = torch.empty_like(pressure)
        nx, ny, nz = (1, *fluid.shape)[-3:]
        _negative_laplacian(fluid.view(-1), nx, ny, nz, pressure.view(-1), total.view(-1))
        return total

    total = torch.zeros_like(pressure)
    for axis, count in enumerate(fluid.shape):
        is_open = fluid.narrow(axis, 0, count - 1) * fluid.narrow(axis, 1, count - 1)
        gradient = pressure.diff(dim=axis) * is_open
        total.narrow(axis, 0, count - 1).sub_(gradient)
        total.narrow(axis, 1, count - 1).add_(gradient)
    return total
