"""The implicit viscous system on the nodes. Lengths are in particle spacings.

The new velocities u solve u - ν dt ∇·(∇u + ∇uᵀ + λ ∇·u I) + C (u - v_wall) = v. Here v has all
other forces, λ is the bulk viscosity as a multiple of ν, and C is the walls' drag.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.conjugate_gradients import ConjugateGradients
from volfluid.core.maths.tensors import fixed_sum
from volfluid.solvers.flip.stencils import (
    Stencils,
    add_to_slots,
    empty_slots,
    interpolate,
    node_means,
    stencils_of_rows,
    sum_slots,
)
from volfluid.solvers.flip.viscous.drag import WallDrag
from volfluid.solvers.flip.viscous.elements import make_elements, multiply


class Flow(NamedTuple):
    """A solution of the system. Any multiple of one may be added to another."""

    velocities: Tensor  # (N, 3) of the smooth field at the particles
    deformation: Tensor  # (C, 4) that field, or what is left of it besides rigid motions
    pressure_impulse: Tensor  # (N,) besides those of the projection and of the bulk viscosity
    on_solids: Tensor  # (S, 6) the impulses of that pressure and of the drag

    def plus(self, multiple: float, other: "Flow") -> "Flow":
        return Flow(*(own + multiple * added for own, added in zip(self, other, strict=True)))


class ViscousSystem:
    """The matrix of one step. A *field* is (C, 4), with each node's velocity and then 0."""

    def __init__(
        self,
        stencils: Stencils,
        drag: WallDrag,
        diffusion: Tensor,
        bulk: float,
        solver: ConjugateGradients,
    ) -> None:
        """The (C,) `diffusion` is each element's viscosity times the step's length."""
        self.stencils = stencils
        self.drag = drag
        self.diffusion = diffusion
        self._solver = solver
        self._dragged = stencils_of_rows(stencils, drag.rows.int())
        self._slots = empty_slots(stencils)

        self.elements = make_elements(stencils, diffusion, bulk, self._slots)
        add_to_slots(self._dragged, drag.diagonal.contiguous(), 0.0, self._slots)
        diagonal = sum_slots(self._slots)
        self._inverse_diagonal = torch.where(diagonal > 0, 1 / diagonal, 0.0)

    def smoothed(self, velocities: Tensor) -> Tensor:
        """Return a field that is about the particles' (N, 3) `velocities`."""
        field = node_means(self.stencils, velocities)
        field[:, 3] = 0
        return field

    def at_particles(self, field: Tensor) -> Tensor:
        """Return a field's (N, 3) velocities."""
        return interpolate(self.stencils, field)[:, :3]

    def source(self, on_particles: Tensor, on_pairs: Tensor) -> Tensor:
        """Return the nodes' (C, 4) shares of (N, 3) and of (M, 3) impulses."""
        slots = empty_slots(self.stencils)
        add_to_slots(self.stencils, on_particles.float(), 0.0, slots)
        add_to_slots(self._dragged, on_pairs.float().contiguous(), 0.0, slots)
        return sum_slots(slots)

    def times(self, field: Tensor) -> Tensor:
        """Return the (C, 4) impulses that it takes to give the nodes a `field`."""
        multiply(self.stencils, self.elements, field, self._slots)
        resistance = self.drag.resistance(interpolate(self._dragged, field)[:, :3])
        add_to_slots(self._dragged, resistance.contiguous(), 0.0, self._slots)
        return sum_slots(self._slots)

    def solve(self, source: Tensor, guess: Tensor | None = None) -> Tensor:
        """Return the field that a `source` gives. That may be overwritten."""
        if guess is not None:
            return guess + self.solve(source - self.times(guess))
        field, _ = self._solver.solve(self.times, source, self._inverse_diagonal.mul)
        return field

    def scaled_to_fit(self, source: Tensor, guess: Tensor) -> Tensor:
        """Return a `guess`, scaled down if it is further from the solution than 0 is."""
        curvature = fixed_sum(guess * self.times(guess))
        best_multiple = fixed_sum(guess * source) / curvature.clamp_min(1e-30)
        return guess * (2 * best_multiple).clamp(0, 1)
