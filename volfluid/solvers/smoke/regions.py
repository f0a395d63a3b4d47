"""The regions of air that solids shut off from each other, found by union-find."""

import torch
from torch import Tensor

from volfluid.core.maths.components import join_trees, root_of
from volfluid.core.runtime import (
    EITHER,
    Cost,
    Ints,
    Static,
    kernel,
    qd,
    schedule,
    span,
    tasks,
)
from volfluid.solvers.smoke.staggered import FaceVelocity, FlatVelocity, flatten_velocity

_FIXED_POINT = 2.0**30  # stands for the greatest term of a sum, which is then exact in any order


@kernel(is_3d=EITHER)
def _label(shares: FlatVelocity, is_3d: Static, parents: Ints) -> None:
    """Give each cell the least index of those that it reaches through faces with open `shares`."""
    rows = shares.nx * shares.ny
    schedule(Cost.HEAVY)
    for row in range(rows):  # each unbroken stretch of a row begins as one tree
        first = 0
        for z in range(shares.nz):
            first = qd.select(shares.w[row * (shares.nz + 1) + z] > 0.0, first, z)
            parents[row * shares.nz + z] = row * shares.nz + first

    schedule(Cost.HEAVY, loops_atomics=True)
    for task in range(tasks(rows, shares.nz)):
        row, first, end = span(task, shares.nz)
        x = row // shares.ny
        for cell in range(row * shares.nz + first, row * shares.nz + end):
            if shares.v[cell + x * shares.nz] > 0.0:
                join_trees(parents, cell, cell - shares.nz)
            if qd.static(is_3d):  # noqa: SIM102 - in 2D there is no u to read
                if shares.u[cell] > 0.0:
                    join_trees(parents, cell, cell - shares.ny * shares.nz)

    schedule(Cost.HEAVY)
    for task in range(tasks(rows, shares.nz)):
        row, first, end = span(task, shares.nz)
        for cell in range(row * shares.nz + first, row * shares.nz + end):
            parents[cell] = root_of(parents, cell)


class Regions:
    """The sets of cells that open faces connect. A cell with none is a region of its own."""

    def __init__(self, open_shares: FaceVelocity) -> None:
        flat = flatten_velocity(open_shares)
        labels = flat.w.new_empty(flat.nx * flat.ny * flat.nz, dtype=torch.int32)
        _label(flat, len(open_shares) == 3, labels)
        self._labels = labels.long()
        self._sizes = self._totals(torch.ones_like(self._labels))

    def remove_means(self, values: Tensor) -> None:
        """Take each region's mean off its cells' `values`, in place."""
        flat = values.view(-1)
        unit = flat.abs().max().div_(_FIXED_POINT).clamp_min_(torch.finfo(flat.dtype).tiny)
        totals = self._totals(flat.div(unit).round_().long())
        flat.addcdiv_(totals.mul_(unit), self._sizes, value=-1)

    def _totals(self, terms: Tensor) -> Tensor:
        """Return for each cell the sum of its region's integer `terms`, as a float."""
        totals = torch.zeros_like(terms).scatter_add_(0, self._labels, terms)
        return totals.gather(0, self._labels).float()
