"""Divergence-free SPH (Bender and Koschier, 2015). Lengths are in particle spacings.

A step makes two pressure solves with the same matrix. The first stops the liquid from being
compressed by the velocities that it has. The second, after the other forces, finds the pressure
under which no particle ends the step above the rest density. The paper runs the first at the end of
the step before, which is the same sequence.
"""

import math

import torch
from torch import Tensor

from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import value_of
from volfluid.solvers.control import Control
from volfluid.solvers.liquid.solver import SolveStats, StepResult
from volfluid.solvers.model import Model
from volfluid.solvers.sph.coupling import SolidCoupling
from volfluid.solvers.sph.operators.reference import DfsphTerms, PairViscosity
from volfluid.solvers.sph.pressure import Lookaheads, PressureSystem
from volfluid.solvers.sph.shifting import particle_shift
from volfluid.solvers.sph.solver import SphSolver, apply_external_forces
from volfluid.solvers.sph.viscosity import (
    apply_explicit_viscosity,
    apply_implicit_viscosity,
    first_substep_limit,
    needs_implicit_viscosity,
)
from volfluid.solvers.sph.workspace import SphContext
from volfluid.solvers.state import State

_CFL = 0.75  # spacings that the fastest particle moves in a step
# A step is at most this over √(p / ρ), for an estimate p of the highest pressure. From about 0.7
# on, a pool stirs itself up.
_PRESSURE_CFL = 0.6
# A pair's eddy viscosity is this times |v_ij·x_ij|, much as in Smagorinsky's model, but sliding
# does not count. It keeps sheets from bursting into spray, and more of it would damp the flow.
_EDDY_VISCOSITY = 0.8
# The least viscosity is this times √(g + σ), which is the speed of a wave of wavenumber 1.
_LEAST_VISCOSITY = 0.03
# The share of the spurious shear stress that is cancelled. The rest lets particles come to rest.
_CANCELLED_STRESS = 0.97
_KERNEL = Smoothing.CUBIC  # the only one that `dfsph_terms` and `solve_pressure` are written for


class Dfsph(SphSolver):
    """The incompressible solver."""

    pressure_kernel = _KERNEL
    viscous_kernel = _KERNEL
    optional_keys = ("fluid.tolerance",)

    def __init__(self, model: Model, *, differentiable: bool = False) -> None:
        super().__init__(model, differentiable=differentiable)
        self._lookaheads = Lookaheads()

    def step(self, model: Model, state: State, control: Control) -> StepResult:
        """Find the velocities after one step, under which the density stays constant."""
        # `solids` is None unless a solid moves. Each stage that gets it changes the free ones.
        sph, solids = self.begin_step(model, state, control)
        is_implicit = needs_implicit_viscosity(sph)
        positions = state.particles.positions
        last_impulse = control.dt * state.particles.pressure  # the last pressure, over this step

        # One pass gives the densities, the matrix's diagonal (1 / α) and the viscous forces.
        terms = _sum_over_neighbours(sph)
        system = PressureSystem(sph, terms, solids, self._lookaheads, allows_tension=is_implicit)

        # Make the velocities free of divergence. Free solids yield within both pressure solves.
        divergence_free = system.correct_divergence_error()

        # Predict the velocities from all forces but pressure. The stress is not in the paper: it
        # corrects the error of the pressure gradient among unevenly placed particles.
        stress_impulse = _stress_against_spurious_shear(terms, last_impulse)
        velocities = apply_external_forces(sph, divergence_free.v)
        velocities = sph.operators.apply_stress(velocities, stress_impulse, sph.contact.gradient)
        if solids:
            solids.apply_external_forces(model, state, control)
            solids.apply_stress(stress_impulse)

        if is_implicit:
            velocities, shift = _viscous_solve_and_shift(
                sph, solids, system, velocities, last_impulse
            )
            positions = positions + shift
        else:
            viscous = terms.viscous_acceleration  # of the velocities before the divergence solve
            velocities = apply_explicit_viscosity(sph, solids, _KERNEL, velocities, viscous)

        # Correct them, so that the density is constant once the particles have moved.
        solved = system.correct_density_error(velocities, last_impulse, divergence_free.v)
        pressure = solved.impulse / control.dt

        return StepResult(
            self.end_step(sph, solids, positions=positions, velocities=solved.v, pressure=pressure),
            SolveStats(solved.iterations, solved.error),
            extra_impulse=divergence_free.impulse,
            stress_impulse=stress_impulse,
            wall_density=sph.contact.density,
        )

    def cfl_time_step(
        self, model: Model, state: State, top_speed: float, mean_pressure: float
    ) -> float:
        """Return the step that the fastest particle and the highest pressure allow.

        Still water needs short steps too: under pressure, particles vibrate about their places.
        """
        column_peak = 2 * mean_pressure  # at the bottom of a column at rest
        hydrostatic = model.g * model.scales.depth
        highest_pressure = max(column_peak, hydrostatic, 1e-18)
        return min(_CFL / max(top_speed, 1e-9), _PRESSURE_CFL / math.sqrt(highest_pressure))

    def least_viscosity(self, model: Model, state: State) -> float:
        return _LEAST_VISCOSITY * math.sqrt(model.g + value_of(model.surface_tension))


def _sum_over_neighbours(sph: SphContext) -> DfsphTerms:
    """Return the sums for the step's start. A pair's viscosity is kept within what is stable."""
    viscosity = PairViscosity(
        minimum=sph.viscosity, eddy=_EDDY_VISCOSITY, maximum=first_substep_limit(sph)
    )
    velocities = sph.state.particles.velocities
    return sph.operators.dfsph_terms(
        velocities, sph.contact.gradient, sph.contact.virial, viscosity
    )


def _stress_against_spurious_shear(terms: DfsphTerms, last_impulse: Tensor) -> Tensor:
    """Return the (N, 6) impulse that cancels the false stress among unevenly placed particles.

    There a pressure p acts as the stress p B, for a particle's virial B, where it should be p I.
    The liquid then behaves like sand with a friction of 0.2 %, which is enough to stop a wave in
    five periods. The cure is to add p (I - B), with the last step's pressure for p.
    """
    return terms.virial_deficit * (_CANCELLED_STRESS * last_impulse)[:, None]


def _viscous_solve_and_shift(
    sph: SphContext,
    solids: SolidCoupling | None,
    system: PressureSystem,
    velocities: Tensor,
    last_impulse: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return the velocities after implicit viscosity, and the shift that keeps the liquid even.

    Such a step differs from an explicit one in three more ways: the particles are shifted, the
    divergence solve may pull, and the eddy viscosity in `viscous_acceleration` goes unused.
    """
    # Viscosity must act on what pressure leaves of the forces, or the liquid would creep. So the
    # last step's pressure is added for the solve, and taken away again.
    at_rest = torch.zeros_like(velocities)
    by_pressure = sph.operators.apply_pressure(_KERNEL, at_rest, last_impulse, sph.contact.gradient)
    velocities = apply_implicit_viscosity(sph, solids, _KERNEL, velocities + by_pressure)

    shift = particle_shift(sph.operators, velocities, system.is_submerged, sph.dt)
    return velocities - by_pressure, system.without_compression(shift)
