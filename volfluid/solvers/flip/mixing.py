"""Let the FLIP solver's liquids mix. Lengths are in particle spacings.

A trip to the nodes and back replaces each particle's value by a weighted mean of its neighbours'.
What one gives, the other gets, so sums stay as they are. Half the variance of that trip is the
diffusivity times the time that it stands for.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.maths.tensors import fixed_sum
from volfluid.solvers.flip.bins import CELL_WIDTH
from volfluid.solvers.flip.stencils import Stencils, interpolate, node_means, without_corners
from volfluid.solvers.liquid.mixing import diffuse_shares
from volfluid.solvers.model import Model
from volfluid.solvers.state import State

# Of the way from a particle to its nodes, along one axis. Particles at random have w² / 6 for a
# cell's width w, and a lattice has from w² / 8 to 3 w² / 16, as it lies in the bins.
_LEAST_VARIANCE = CELL_WIDTH**2 / 8

# A step grows by this share of the time so far. Frames are interpolated within it, which then
# misses about 1 % of a material's share.
_SHARE_OF_PAST = 0.1


def mixing_time_step(model: Model, time: float) -> float:
    """Return the longest step that resolves diffusion, which slows down as it goes on."""
    if not model.diffusivity:
        return math.inf
    return CELL_WIDTH**2 / model.diffusivity + _SHARE_OF_PAST * time


def mix(model: Model, state: State, stencils: Stencils, hidden_corners: Tensor, dt: float) -> State:
    """Let the materials' shares diffuse for a step, but not to the `hidden_corners`."""
    variance = _mean_variance(stencils).clamp_min(_LEAST_VARIANCE)
    seen = without_corners(stencils, hidden_corners)

    def laplacian(values: Tensor) -> Tensor:
        returned, total_weight = interpolate(seen, node_means(seen, values)).split([3, 1], 1)
        change: Tensor = returned - total_weight * values
        return change / variance

    particles = diffuse_shares(model, state.particles, laplacian, _LEAST_VARIANCE, dt)
    return replace(state, particles=particles)


def _mean_variance(stencils: Stencils) -> Tensor:
    """Return the mean of ξ (1 - ξ) w² over the axes and the particles, for a place ξ in a bin."""
    by_corner = stencils.weights.view(-1, 2, 2, 2)
    places = (by_corner.select(axis, 1).sum((1, 2)) for axis in (1, 2, 3))
    variances = torch.cat([place * (1 - place) for place in places])
    return fixed_sum(variances) * (CELL_WIDTH**2 / len(variances))
