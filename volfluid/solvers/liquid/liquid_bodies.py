"""The best rigid motion of each connected body of liquid. Lengths are in particle spacings.

This is the viscous system's Galerkin projection on the bodies' twists, in which only inertia and
the boundaries' drag are left. It is solved in float64, since a wall may hold a body ten million
times as firmly in one direction as its inertia does in another.
"""

import math
from typing import Protocol

import torch
from torch import Tensor

from volfluid.core.maths.tensors import add_rows, dot, symmetric_outer, symmetric_times
from volfluid.core.pytorch.autograd import value_of
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.twists import (
    centripetal,
    cross,
    total_wrenches,
    twist_velocities,
    unit_motions,
)

JOINED = -1  # the one label of all bodies that solids couple
# Added to the diagonal of a body's matrix, as a share of its trace. A lone particle or a straight
# row of them has no inertia about some axis. This is a thousand times the rounding of float64.
_REGULARISER = 1e-13
_MAX_SINE = 0.9  # of the angle by which a body turns in a step; only a few particles turn so fast
# A body's spin and its inward velocities depend on each other, unless it turns about a principal
# axis. Each round makes their error smaller by a factor of the angle that it turns by in a step.
_SPIN_ROUNDS = 2


def viscous_time_step(model: Model, max_diffusion: float) -> float:
    """Return the longest step in which a cap on ν dt lets surface tension do no harm.

    Viscosity allows steps far beyond the capillary time, and the cap would then let a drop flow.
    """
    viscosity = value_of(model.viscosity)
    tension = value_of(model.surface_tension)
    if not (viscosity and tension):
        return math.inf
    return max(max_diffusion / viscosity, 1 / math.sqrt(tension))


class Drag(Protocol):
    """Boundaries that give the impulses `pull` - `resistance(u)` to some particles."""

    rows: Tensor  # (M,) those particles. One may be there several times
    pull: Tensor  # (M, 3) float64, what they would get if they ended the step at rest

    def resistance(self, u: Tensor) -> Tensor:
        """Return the drag against (..., M, 3) velocities, in their own precision."""


class LiquidBodies:
    """The connected bodies of liquid, with the inertia and the drag that resist their twists."""

    def __init__(self, positions: Tensor, labels: Tensor, boundaries: Drag) -> None:
        """Particles with equal `labels` form a body. The `boundaries` must not couple two."""
        self._labels, self._body = labels.unique(return_inverse=True)
        self._count = len(self._labels)
        self._boundaries = boundaries

        positions = positions.double()
        masses = self._sum_per_body(torch.ones_like(positions[:, 0]))
        self._centres = self._sum_per_body(positions) / masses[:, None]
        self._arms = positions - self._centres.index_select(0, self._body)
        self._moments = self._sum_per_body(symmetric_outer(self._arms))  # (B, 6) Σ r ⊗ r

        self._held_body = self._body[boundaries.rows]
        self._held_arms = self._arms[boundaries.rows]
        drag = self._held_wrenches(boundaries.resistance(unit_motions(self._held_arms)))
        self._drags = drag.movedim(0, 2)
        self._masses = self._mass_matrices(masses)
        self._inverse_masses = _inverses(self._masses)
        self._mobilities = _inverses(self._masses + self._drags)

    def respond(self, momenta: Tensor, dt: float) -> Tensor:
        """Return the (N, 3) rigid velocities that the particles' `momenta` and the boundaries give.

        A step along the tangent ω × r alone would widen a body by half the square of its angle. So
        they have an inward part, with which it turns exactly, by the angle whose sine is |ω| dt.
        """
        source = self._wrenches(momenta.double()) + self._held_wrenches(self._boundaries.pull)
        twists = self._solve(source)
        for _ in range(_SPIN_ROUNDS):
            inward_spin = _inward_spin(twists[:, 3:], dt)
            twists = self._solve(source - self._wrenches_of_inward_motion(inward_spin))

        inward = centripetal(inward_spin.index_select(0, self._body), self._arms)
        return self._velocities(twists) + inward

    def deforming_part(self, velocities: Tensor) -> Tensor:
        """Return (N, 3) `velocities` less the rigid motion that takes the same wrenches."""
        velocities = velocities.double()
        drag = self._boundaries.resistance(velocities[self._boundaries.rows])
        twists = self._solve(self._wrenches(velocities) + self._held_wrenches(drag))
        return velocities - self._velocities(twists)

    def balanced(self, impulses: Tensor) -> Tensor:
        """Return (N, 3) `impulses` less what would push or turn a body as a whole."""
        wrenches = self._wrenches(impulses.double())
        return impulses - self._velocities((self._inverse_masses * wrenches[:, None]).sum(2))

    def unresisted_part(
        self, impulses: Tensor, firmness: float, further: Tensor | None = None
    ) -> Tensor:
        """Return the (N, 3) rigid velocities that `impulses` give, with `firmness` times the drag.

        If that is great, they are the motions that the boundaries leave free. The body with the
        label `JOINED` gets a `further` (6,) wrench, about the origin.
        """
        wrenches = self._wrenches(impulses.double())
        if further is not None:
            about_centres = wrenches + further
            about_centres[:, 3:] -= cross(self._centres, further[None, :3])
            wrenches = torch.where(self._labels[:, None] == JOINED, about_centres, wrenches)
        mobilities = _inverses(self._masses + firmness * self._drags)
        return self._velocities((mobilities * wrenches[:, None]).sum(2))

    def _mass_matrices(self, masses: Tensor) -> Tensor:
        """Return the (B, 6, 6) matrices from a twist to the momentum and the angular momentum."""
        axes = torch.eye(3, dtype=masses.dtype, device=masses.device)
        inertia = torch.stack([self._angular_momenta(axis[None]) for axis in axes], 2)
        zeros = torch.zeros_like(inertia)
        linear = torch.cat([masses[:, None, None] * axes, zeros], 2)
        return torch.cat([linear, torch.cat([zeros, inertia], 2)], 1)

    def _angular_momenta(self, spin: Tensor) -> Tensor:
        trace = self._moments[:, :3].sum(1, keepdim=True)
        return trace * spin - symmetric_times(self._moments, spin)

    def _wrenches_of_inward_motion(self, spin: Tensor) -> Tensor:
        """Return the (B, 6) wrenches that it takes to give the velocities ω × (ω × r)."""
        torques = cross(spin, self._angular_momenta(spin))
        by_inertia = torch.cat([torch.zeros_like(torques), torques], 1)
        held = centripetal(spin[self._held_body], self._held_arms)
        return by_inertia + self._held_wrenches(self._boundaries.resistance(held))

    def _solve(self, wrenches: Tensor) -> Tensor:
        return (self._mobilities * wrenches[:, None]).sum(2)

    def _velocities(self, twists: Tensor) -> Tensor:
        return twist_velocities(twists.index_select(0, self._body), self._arms)

    def _wrenches(self, forces: Tensor) -> Tensor:
        return total_wrenches(forces, self._arms, self._body, self._count)

    def _held_wrenches(self, forces: Tensor) -> Tensor:
        return total_wrenches(forces, self._held_arms, self._held_body, self._count)

    def _sum_per_body(self, values: Tensor) -> Tensor:
        return add_rows(values.new_zeros((self._count, *values.shape[1:])), self._body, values)


def _inverses(matrices: Tensor) -> Tensor:
    """Invert (B, 6, 6) matrices that may be singular."""
    trace = matrices.diagonal(dim1=1, dim2=2).sum(1, keepdim=True)
    regulariser = torch.diag_embed(_REGULARISER * trace.expand(-1, 6))
    inverses: Tensor = torch.linalg.inv_ex(matrices + regulariser).inverse
    return inverses


def _inward_spin(spin: Tensor, dt: float) -> Tensor:
    """Scale (B, 3) spins ω so that ω × (ω × r) is (cos θ - 1) r / dt, where sin θ = |ω| dt."""
    squared_sine = (dot(spin, spin) * dt**2).clamp_max(_MAX_SINE**2)
    cosine = (1 - squared_sine).sqrt()
    return spin * (dt / (1 + cosine)).sqrt()[:, None]
