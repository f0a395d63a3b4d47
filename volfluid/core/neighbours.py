"""The neighbour operators that the solvers are written over, in plain torch.

This class defines them. It runs on any device, keeps its input's dtype and is differentiable;
`CompiledNeighbours` computes the same with kernels. Lengths are in particle spacings, so a
particle's volume is 1 and the rest density is 1. With s_ij the smoothing kernel's slope,
∇W_ij = s_ij (x_i - x_j).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.grid import find_pairs
from volfluid.core.sph import Smoothing, smoothing
from volfluid.core.tensors import dot, length, outer, smoothstep, times

SURROUNDED = 0.7, 0.9  # the mean of B's diagonal, from which on the skew counts, and counts fully


class Friction(NamedTuple):
    """A pair's viscosity: `eddy` |v_ij·x_ij|, kept between `least` and `most`."""

    least: float = 0.0
    eddy: float = 0.0
    most: float = 0.0


class Survey(NamedTuple):
    """Everything that a DFSPH step needs from one pass over fresh neighbours."""

    density: Tensor  # (N,) Σ W_ij, the particle's own weight included
    stiffness: Tensor  # (N,) |Σ ∇W_ij + wall_i|² + Σ |∇W_ij|²
    divergence: Tensor  # (N,) as `Neighbours.divergence`
    friction: Tensor  # (N, 3) as `Neighbours.laplacian`, with each pair weighed by a `Friction`
    skew: Tensor  # (N, 6) I - B, for the virial B = wall_virial_i - Σ x_ij ⊗ ∇W_ij


class Relaxation(NamedTuple):
    """How a pressure solve goes from one guess of the impulses to the next."""

    gain: Tensor  # (N,) on the residual
    momentum: float
    pulls: bool  # whether impulses may be negative, and a residual below 0 is an error too

    def step(self, k: Tensor, previous: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next impulses, and each particle's error."""
        ahead = k + self.gain * residual + self.momentum * (k - previous)
        return (
            (ahead, residual.abs()) if self.pulls else (ahead.clamp_min(0), residual.clamp_min(0))
        )


class Neighbours:
    """Sums over each particle's neighbours, for the positions last given to `find`."""

    def find(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Find the neighbours. Return the order that the operators expect, and `x` in it."""
        i, j = find_pairs(x, x)
        self._i, self._j = i[i != j], j[i != j]
        self._offset = x[self._i] - x[self._j]
        self._count = len(x)
        self._slopes: dict[Smoothing, Tensor] = {}
        return torch.arange(len(x), device=x.device), x

    def _sum(self, per_pair: Tensor) -> Tensor:
        total = per_pair.new_zeros((self._count, *per_pair.shape[1:]))
        return total.index_add(0, self._i, per_pair)

    def density(self, kind: Smoothing) -> Tensor:
        """Return Σ W_ij with the particle's own weight, and keep the slopes of this `kind`."""
        weight, self._slopes[kind] = smoothing(kind, length(self._offset))
        return self._sum(weight) + smoothing(kind, weight.new_zeros(1))[0]

    def divergence(self, kind: Smoothing, v: Tensor, wall: Tensor) -> Tensor:
        """Return the density's rate of change, Σ (v_i - v_j)·∇W_ij + v_i·wall_i."""
        closing = dot(v[self._i] - v[self._j], self._offset)
        return self._sum(self._slopes[kind] * closing) + dot(v, wall)

    def relax(
        self, v: Tensor, wall: Tensor, excess: Tensor, k: Tensor, previous: Tensor, how: Relaxation
    ) -> tuple[Tensor, Tensor]:
        """Take a step of a pressure solve, on the residual `excess` + the cubic `divergence`."""
        return how.step(k, previous, excess + self.divergence(Smoothing.CUBIC, v, wall))

    def push(self, kind: Smoothing, v: Tensor, k: Tensor, wall: Tensor) -> Tensor:
        """Return `v` after the pressure impulses `k`: v_i - Σ (k_i + k_j) ∇W_ij - k_i wall_i."""
        strength = (k[self._i] + k[self._j]) * self._slopes[kind]
        return v - self._sum(strength[:, None] * self._offset) - k[:, None] * wall

    def laplacian(self, kind: Smoothing, v: Tensor) -> Tensor:
        """Return ∇²v as 2 Σ s_ij (v_i - v_j) (Morris and others, 1997)."""
        return self._sum(2 * self._slopes[kind][:, None] * (v[self._i] - v[self._j]))

    def push_skewed(self, v: Tensor, k: Tensor, wall: Tensor) -> Tensor:
        """As `push` with the cubic spline, for impulses that are (N, 6) symmetric tensors."""
        pairs = times(k[self._i] + k[self._j], self._offset)
        return v - self._sum(self._slopes[Smoothing.CUBIC][:, None] * pairs) - times(k, wall)

    def survey(self, v: Tensor, wall: Tensor, wall_virial: Tensor, friction: Friction) -> Survey:
        """Apply the cubic spline's operators in one go, and keep its slopes."""
        density = self.density(Smoothing.CUBIC)
        slope, closing = self._slopes[Smoothing.CUBIC][:, None], v[self._i] - v[self._j]
        gradient = slope * self._offset
        own = self._sum(gradient) + wall
        virial = wall_virial - self._sum(slope * outer(self._offset))
        mean = virial[:, :3].mean(1, keepdim=True)
        skew = virial.new_tensor([1, 1, 1, 0, 0, 0]) - virial
        viscosity = friction.eddy * dot(closing, self._offset).abs()[:, None]
        return Survey(
            density,
            dot(own, own) + self._sum(dot(gradient, gradient)),
            self.divergence(Smoothing.CUBIC, v, wall),
            self._sum(2 * slope * viscosity.clamp(friction.least, friction.most) * closing),
            skew * smoothstep(mean, *SURROUNDED),
        )
