"""The pressure's matrix among solids, as a kernel and in plain torch."""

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
def _outflow(air: Floats, nx: int, ny: int, nz: int, pressure: Floats, out: Floats) -> None:
    """As `outflow`. A 2D grid has an `nx` of 1."""
    schedule(Cost.HEAVY)
    for task in range(tasks(nx * ny, nz)):
        line, first, end = span(task, nz)
        x, y, steps = line // ny, line % ny, ivec(ny * nz, nz, 1)
        for z in range(first, end):
            at, total = (line * nz + z) & LOW_BITS, 0.0
            before = steps * int(ivec(x, y, z) > 0)  # beyond a wall stands the cell itself
            after = steps * int(ivec(x, y, z) < ivec(nx, ny, nz) - 1)
            for axis in qd.static(range(3)):
                total += air[at - before[axis]] * (pressure[at] - pressure[at - before[axis]])
                total += air[at + after[axis]] * (pressure[at] - pressure[at + after[axis]])
            out[at] = air[at] * total


def outflow(air: Tensor, pressure: Tensor, backend: Backend) -> Tensor:
    """Return minus the Laplacian of `pressure`, over the faces between two cells of `air` alone."""
    if backend == "compiled":
        total = torch.empty_like(pressure)
        nx, ny, nz = (1, *air.shape)[-3:]
        _outflow(air.view(-1), nx, ny, nz, pressure.view(-1), total.view(-1))
        return total
    total = torch.zeros_like(pressure)
    for axis, count in enumerate(air.shape):
        opening = air.narrow(axis, 0, count - 1) * air.narrow(axis, 1, count - 1)
        rise = pressure.diff(dim=axis) * opening
        total.narrow(axis, 0, count - 1).sub_(rise)
        total.narrow(axis, 1, count - 1).add_(rise)
    return total
