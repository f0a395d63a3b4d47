"""The Sinkhorn divergence between two clouds of points (Feydy and others, 2019).

Both are first deposited on one coarse grid, so the cost hardly depends on their number. The blur is
one cell, so differences on a finer scale count for little.
"""

import itertools

import numpy as np
import torch
from torch import Tensor

_CELLS_PER_RADIUS = 4  # the median distance of the reference's points from their middle
_MOST_NODES = 2000
_TOLERANCE, _MOST_ROUNDS, _ROUND = 1e-4, 40, 25  # of the mass that is misplaced; iterations
_CORNERS = torch.tensor(list(itertools.product((0, 1), repeat=3)))
_REACH = 1 << 19  # cells from the middle, so that a node's place fits in one integer


def _deposited(points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the nodes of the unit grid that (N, 3) `points` touch, and their share of the mass."""
    low, strides = points.floor(), torch.tensor([1 << 42, 1 << 21, 1])
    ends = torch.stack([1 - (points - low), points - low])
    weights = ends[:, None, None, :, 0] * ends[None, :, None, :, 1] * ends[None, None, :, :, 2]
    places = ((low.long() + 2 * _REACH) * strides).sum(1) + (_CORNERS * strides).sum(1)[:, None]
    nodes, index = places.view(-1).unique(return_inverse=True)
    mass = torch.from_numpy(np.bincount(index.numpy(), weights.reshape(-1).numpy())) / len(points)
    at = (nodes[:, None] // strides % (1 << 21) - 2 * _REACH).double()
    return at[mass > 1e-12], mass[mass > 1e-12]


def _transport(x: Tensor, a: Tensor, y: Tensor, b: Tensor) -> float:
    """Return the entropic cost of moving masses `a` at `x` to `b` at `y`, for a blur of 1."""
    cost = torch.cdist(x, y).square_()
    f, g, blur = torch.zeros_like(a), torch.zeros_like(b), max(float(cost.max()), 1.0)
    for _ in range(_MOST_ROUNDS):
        # A step on the logarithms, which cannot underflow, and then many quick ones on factors.
        blur = max(blur / 8, 1.0)
        g = -blur * ((f / blur + a.log())[:, None] - cost / blur).logsumexp(0)
        f = -blur * ((g / blur + b.log()) - cost / blur).logsumexp(1)
        kernel, u = (f[:, None] + g - cost).div_(blur).clamp_min_(-200).exp_(), torch.ones_like(a)
        for _ in range(_ROUND):
            v = 1 / ((a * u) @ kernel)
            u = 1 / (kernel @ (b * v))
        f, g = f + blur * u.log(), g + blur * v.log()
        if blur == 1 and float((b * (v * ((a * u) @ kernel) - 1).abs()).sum()) < _TOLERANCE:
            break
    return float(a @ f + b @ g)


def sinkhorn_divergence(points: Tensor, reference: Tensor) -> float:
    """Return it for the squared distance, between float64 points of equal weight on the CPU."""
    if torch.equal(points, reference):
        return 0.0
    middle = reference.median(0).values
    # The divergence splits exactly into the shift of the mean, and that of the aligned clouds.
    shift = torch.from_numpy(points.numpy().mean(0) - reference.numpy().mean(0))
    clouds = points - shift - middle, reference - middle
    radius, farthest = clouds[1].norm(dim=1).median(), torch.cat(clouds).abs().max()
    cell = max(float(radius) / _CELLS_PER_RADIUS, float(farthest) / _REACH, 1e-30)
    while True:
        (x, a), (y, b) = (_deposited(cloud / cell) for cloud in clouds)
        if (nodes := max(len(x), len(y))) <= _MOST_NODES:
            break
        cell *= max((nodes / _MOST_NODES) ** (1 / 3), 1.1)
    rest = _transport(x, a, y, b) - (_transport(x, a, x, a) + _transport(y, b, y, b)) / 2
    return float(shift.square().sum()) + max(rest, 0.0) * cell**2
