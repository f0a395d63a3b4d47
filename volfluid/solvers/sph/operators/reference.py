"""The neighbour operators that the solvers are written over, in plain torch.

This class defines them. It runs on any device, keeps its input's dtype and is differentiable;
`CompiledNeighbours` computes the same with kernels. Lengths are in particle spacings, so a
particle's volume is 1 and the rest density is 1. With s_ij the smoothing kernel's slope,
∇W_ij = s_ij (x_i - x_j).
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from volfluid.core.maths.autograd import Number
from volfluid.core.maths.iteration import Lookahead
from volfluid.core.maths.tensors import (
    IDENTITY,
    add_rows,
    dot,
    fixed_mean,
    length,
    outer,
    smoothstep,
    times,
)
from volfluid.core.neighbours.grid import find_pairs
from volfluid.core.neighbours.smoothing import Smoothing, smoothing
from volfluid.core.transfer import ReadBack, constant

MOST_ITERATIONS = 200  # of a pressure solve
LEAST_MOMENT = 1e-3  # added to the neighbours' moment of inertia, which is 2 inside the liquid
SURROUNDED = 0.7, 0.9  # the mean of B's diagonal, from which on the skew counts, and counts fully


class Friction(NamedTuple):
    """A pair's viscosity: `eddy` |v_ij·x_ij|, kept between `least` and `most`."""

    least: Number = 0.0
    eddy: float = 0.0
    most: float = 0.0


class DfsphTerms(NamedTuple):
    """Everything that a DFSPH step needs from one pass over fresh neighbours."""

    density: Tensor  # (N,) Σ W_ij, the particle's own weight included
    stiffness: Tensor  # (N,) |Σ ∇W_ij + wall_i|² + Σ |∇W_ij|²
    divergence: Tensor  # (N,) Σ (v_i - v_j)·∇W_ij + v_i·wall_i
    friction: Tensor  # (N, 3) as `Neighbours.laplacian`, with each pair weighed by a `Friction`
    skew: Tensor  # (N, 6) I - B, for the virial B = wall_virial_i - Σ x_ij ⊗ ∇W_ij


class Spin(NamedTuple):
    """The rigid rotation that fits each particle's neighbours best, and what it leaves of `v`."""

    rate: Tensor  # (N, 3) ω_i, which minimises -Σ s_ij |v_ij - ω_i × x_ij|² + LEAST_MOMENT |ω_i|²
    strain: Tensor  # (N,) the root of that minimum: inside the liquid, the strain rate's norm


class Movers(Protocol):
    """Solids that move, as a pressure solve sees them."""

    def flux(self, k: Tensor | None = None) -> Tensor:
        """Return the density that they take away per second, after the impulses `k`."""

    def answer(self, k: Tensor, trip: ReadBack) -> Callable[[], None]:
        """Return a function that lets the impulses `k` act on them, with what `trip` brings."""


class Relaxation(NamedTuple):
    """How a pressure solve goes from one guess of the impulses to the next, and when it ends."""

    gain: Tensor  # (N,) on the residual
    momentum: float
    pulls: bool  # whether impulses may be negative, and a residual below 0 is an error too
    tolerance: float  # of the mean error
    lookahead: Lookahead  # which remembers how long this solve took in the last step


class Projection(NamedTuple):
    """Asks for the impulses k after which `excess` + the divergence of `v` is nowhere above 0."""

    v: Tensor  # (N, 3)
    wall: Tensor  # (N, 3)
    excess: Tensor  # (N,)
    start: Tensor  # (N,) the first guess of k. The solve may use it up.
    residual: Tensor | None = None  # (N,) of that guess, if it is zero and this is known
    movers: Movers | None = None


class Projected(NamedTuple):
    """The result of a pressure solve."""

    v: Tensor  # after the impulses
    k: Tensor
    iterations: int
    error: float  # the mean that is left


def skew_of(virial: Tensor) -> Tensor:
    """Return I - B for (N, 6) virials B. It fades out where a particle is not surrounded."""
    mean = virial[:, :3].mean(1, keepdim=True)
    return (constant(IDENTITY, virial.device, virial.dtype) - virial) * smoothstep(
        mean, *SURROUNDED
    )


class Neighbours:
    """Sums over each particle's neighbours, for the positions last given to `find`."""

    def find(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Find the neighbours. Return the order that the operators expect, and `x` in it."""
        found = self.sort(x)
        self.connect(ReadBack())
        return found

    def sort(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Do the first half of `find`, and return what that does."""
        self._x = x
        return torch.arange(len(x), device=x.device), x

    def connect(self, trip: ReadBack) -> None:
        """Do the second half. What must be read back for it comes with the caller's `trip`."""
        x = self._x
        i, j = find_pairs(x, x)
        self._i, self._j = i[i != j], j[i != j]
        self._offset = x[self._i] - x[self._j]
        self._count = len(x)
        self._slopes: dict[Smoothing, Tensor] = {}

    def _sum(self, per_pair: Tensor) -> Tensor:
        total = per_pair.new_zeros((self._count, *per_pair.shape[1:]))
        return add_rows(total, self._i, per_pair)

    def density(self, kind: Smoothing) -> Tensor:
        """Return Σ W_ij with the particle's own weight, and keep the slopes of this `kind`."""
        weight, self._slopes[kind] = smoothing(kind, length(self._offset))
        return self._sum(weight) + smoothing(kind, weight.new_zeros(1))[0]

    def divergence(self, kind: Smoothing, v: Tensor, wall: Tensor) -> Tensor:
        """Return the density's rate of change, Σ (v_i - v_j)·∇W_ij + v_i·wall_i."""
        closing = dot(v[self._i] - v[self._j], self._offset)
        return self._sum(self._slopes[kind] * closing) + dot(v, wall)

    def project(self, problem: Projection, how: Relaxation) -> Projected:
        """Solve for pressure by Jacobi iterations with momentum, and let it act on the movers."""
        v, wall, excess, k, residual, movers = problem
        pushed, previous = v, k
        for iterations in range(MOST_ITERATIONS + 1):
            if iterations or residual is None:
                pushed = self.apply_pressure(Smoothing.CUBIC, v, k, wall)
                rest = excess - movers.flux(k) if movers else excess
                residual = rest + self.divergence(Smoothing.CUBIC, pushed, wall)
            error = fixed_mean(residual.abs() if how.pulls else residual.clamp_min(0))
            if not error > how.tolerance or iterations == MOST_ITERATIONS:
                break
            ahead = k + how.gain * residual + how.momentum * (k - previous)
            k, previous = ahead if how.pulls else ahead.clamp_min(0), k
        if movers:
            movers.answer(k, ReadBack())()
        return Projected(pushed, k, iterations, error)

    def apply_pressure(self, kind: Smoothing, v: Tensor, k: Tensor, wall: Tensor) -> Tensor:
        """Return `v` after the pressure impulses `k`: v_i - Σ (k_i + k_j) ∇W_ij - k_i wall_i."""
        strength = (k[self._i] + k[self._j]) * self._slopes[kind]
        return v - self._sum(strength[:, None] * self._offset) - k[:, None] * wall

    def laplacian(self, kind: Smoothing, v: Tensor) -> Tensor:
        """Return ∇²v as 2 Σ s_ij (v_i - v_j) (Morris and others, 1997)."""
        return self._sum(2 * self._slopes[kind][:, None] * (v[self._i] - v[self._j]))

    def spin(self, kind: Smoothing, v: Tensor) -> Spin:
        weight, offset, closing = -self._slopes[kind], self._offset, v[self._i] - v[self._j]
        curl = self._sum(weight[:, None] * torch.linalg.cross(offset, closing))
        second = self._sum(weight[:, None, None] * offset[:, None] * offset[:, :, None])
        trace = second.diagonal(dim1=1, dim2=2).sum(1) + LEAST_MOMENT
        rate = torch.linalg.solve(torch.diag_embed(trace[:, None].expand(-1, 3)) - second, curl)
        left = self._sum(weight * dot(closing, closing)) - dot(rate, curl)
        return Spin(rate, left.clamp_min(1e-20).sqrt())

    def viscous_force(self, kind: Smoothing, v: Tensor) -> Tensor:
        """Return ∇·(∇v + ∇vᵀ) as 2 Σ s_ij (2 v_ij - (ω_i + ω_j) × x_ij), with ω from `spin`.

        It is `laplacian` inside an incompressible liquid. But it vanishes for a rigid rotation at a
        free surface too, so a thread can bend and coil. It is symmetric, and never adds energy.
        """
        rate = self.spin(kind, v).rate
        rigid = torch.linalg.cross(rate[self._i] + rate[self._j], self._offset)
        return self._sum(2 * self._slopes[kind][:, None] * (2 * (v[self._i] - v[self._j]) - rigid))

    def apply_stress(self, v: Tensor, k: Tensor, wall: Tensor) -> Tensor:
        """As `apply_pressure` with the cubic spline, for (N, 6) symmetric tensors `k`."""
        pairs = times(k[self._i] + k[self._j], self._offset)
        return v - self._sum(self._slopes[Smoothing.CUBIC][:, None] * pairs) - times(k, wall)

    def dfsph_terms(
        self, v: Tensor, wall: Tensor, wall_virial: Tensor, friction: Friction
    ) -> DfsphTerms:
        """Apply the cubic spline's operators in one go, and keep its slopes."""
        density = self.density(Smoothing.CUBIC)
        slope, closing = self._slopes[Smoothing.CUBIC][:, None], v[self._i] - v[self._j]
        gradient = slope * self._offset
        own = self._sum(gradient) + wall
        virial = wall_virial - self._sum(slope * outer(self._offset))
        viscosity = friction.eddy * dot(closing, self._offset).abs()[:, None]
        viscosity = viscosity.clamp_min(friction.least).clamp_max(friction.most)
        return DfsphTerms(
            density,
            dot(own, own) + self._sum(dot(gradient, gradient)),
            self.divergence(Smoothing.CUBIC, v, wall),
            self._sum(2 * slope * viscosity * closing),
            skew_of(virial),
        )
