"""The Sinkhorn divergence between two clouds of points (Feydy and others, 2019).

Both are first deposited on one coarse grid, so the cost hardly depends on their number. The blur is
one cell, so differences on a finer scale count for little.
"""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_CELLS_PER_RADIUS = 4  # the radius is the median distance of the reference from its middle
_MOST_NODES = 2000  # of each cloud; the time goes with their square
_TOLERANCE = 1e-4  # the share of the mass that may be misplaced at the end
_MOST_ROUNDS = 40
_ITERATIONS_PER_ROUND = 25
_CORNERS = torch.tensor(list(itertools.product((0, 1), repeat=3)))
# A node's three coordinates are packed into one integer, with 21 bits for each.
_STRIDES = torch.tensor([1 << 42, 1 << 21, 1])
_REACH = 1 << 19  # cells from the middle


class _Measure(NamedTuple):
    """Masses at points, which add up to 1."""

    points: Tensor  # (M, 3)
    masses: Tensor  # (M,)


def _deposited(points: Tensor) -> _Measure:
    """Share (N, 3) `points` among the nodes of the unit grid, with trilinear weights."""
    cell = points.floor()
    along_axis = torch.stack([1 - (points - cell), points - cell])  # for the low and the high node
    x, y, z = along_axis.unbind(2)
    weights = x[:, None, None] * y[None, :, None] * z[None, None, :]  # (2, 2, 2, N)

    cell_keys = ((cell.long() + 2 * _REACH) * _STRIDES).sum(1)
    corner_keys = cell_keys + (_CORNERS * _STRIDES).sum(1)[:, None]
    node_keys, node_of_corner = corner_keys.view(-1).unique(return_inverse=True)
    nodes = (node_keys[:, None] // _STRIDES % (1 << 21) - 2 * _REACH).double()

    totals = np.bincount(node_of_corner.numpy(), weights.reshape(-1).numpy())
    masses = torch.from_numpy(totals) / len(points)
    is_used = masses > 1e-12
    return _Measure(nodes[is_used], masses[is_used])


def _transport_cost(source: _Measure, target: _Measure) -> float:
    """Return the entropic cost of moving one measure to another, for an epsilon of 1.

    The names are the usual ones: masses a and b, their dual potentials f and g, and scalings u and
    v. Epsilon starts large and falls, which makes the iterations converge sooner.
    """
    a = source.masses
    b = target.masses
    cost = torch.cdist(source.points, target.points).square_()
    f = torch.zeros_like(a)
    g = torch.zeros_like(b)
    epsilon = max(float(cost.max()), 1.0)

    for _ in range(_MOST_ROUNDS):
        # One iteration on the logarithms, which cannot underflow.
        epsilon = max(epsilon / 8, 1.0)
        g = -epsilon * ((f / epsilon + a.log())[:, None] - cost / epsilon).logsumexp(0)
        f = -epsilon * ((g / epsilon + b.log()) - cost / epsilon).logsumexp(1)

        # Then many quick ones on the scalings.
        kernel = (f[:, None] + g - cost).div_(epsilon).clamp_min_(-200).exp_()
        u = torch.ones_like(a)
        for _ in range(_ITERATIONS_PER_ROUND):
            v = 1 / ((a * u) @ kernel)
            u = 1 / (kernel @ (b * v))
        f = f + epsilon * u.log()
        g = g + epsilon * v.log()

        if epsilon == 1:
            arrived = v * ((a * u) @ kernel)  # as a share of what should
            if float((b * (arrived - 1).abs()).sum()) < _TOLERANCE:
                break
    return float(a @ f + b @ g)


def _on_one_grid(points: Tensor, reference: Tensor) -> tuple[_Measure, _Measure, float]:
    """Deposit two centred clouds on a grid that is coarse enough. Also return its cell's size."""
    radius = float(reference.norm(dim=1).median())
    farthest = float(torch.cat([points, reference]).abs().max())
    cell = max(radius / _CELLS_PER_RADIUS, farthest / _REACH, 1e-30)
    while True:
        ours = _deposited(points / cell)
        theirs = _deposited(reference / cell)
        nodes = max(len(ours.points), len(theirs.points))
        if nodes <= _MOST_NODES:
            return ours, theirs, cell
        cell *= max((nodes / _MOST_NODES) ** (1 / 3), 1.1)


def sinkhorn_divergence(points: Tensor, reference: Tensor) -> float:
    """Return the divergence for the squared distance, between float64 points of equal mass."""
    if torch.equal(points, reference):
        return 0.0
    # The divergence splits exactly into the shift of the mean, and that of the aligned clouds.
    shift = torch.from_numpy(points.numpy().mean(0) - reference.numpy().mean(0))
    middle = reference.median(0).values
    ours, theirs, cell = _on_one_grid(points - shift - middle, reference - middle)

    between = _transport_cost(ours, theirs)
    entropic_bias = (_transport_cost(ours, ours) + _transport_cost(theirs, theirs)) / 2
    return float(shift.square().sum()) + max(between - entropic_bias, 0.0) * cell**2
