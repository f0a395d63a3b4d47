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
from volfluid.solvers.sph.operators.reference import DfsphTerms, PairViscosity
from volfluid.solvers.sph.pressure import Lookaheads, PressureSystem
from volfluid.solvers.sph.shifting import particle_shift
from volfluid.solvers.sph.solver import SphSolver, apply_external_forces
from volfluid.solvers.sph.viscosity import (
    EXPLICIT_LIMIT,
    apply_explicit_viscosity,
    apply_implicit_viscosity,
    is_thick,
)
from volfluid.solvers.sph.workspace import SphContext
from volfluid.solvers.state import State

_CFL = 0.75  # spacings that the fastest particle moves in a step
_PRESSURE_CFL = 0.6  # the same for the speed √(p / ρ). From about 0.7 on, a pool stirs itself up
# A pair's eddy viscosity over the speed between them, as in Smagorinsky's model. It keeps sheets
# from bursting into spray, and more of it would damp the flow.
_EDDY_VISCOSITY = 0.8
_LEAST_VISCOSITY = 0.03  # over the speed of a wave that is one spacing long
# The share of the spurious shear stress that is cancelled. The rest lets particles come to rest.
_CANCELLED_STRESS = 0.97


class Dfsph(SphSolver):
    """The incompressible solver."""

    pressure_kernel = Smoothing.CUBIC
    viscous_kernel = Smoothing.CUBIC
    optional_keys = ("fluid.tolerance",)

    def __init__(self, model: Model, *, differentiable: bool = False) -> None:
        super().__init__(model, differentiable=differentiable)
        self._lookaheads = Lookaheads()

    def step(self, model: Model, state: State, control: Control) -> StepResult:
        """Find the velocities after one step, under which the density stays constant."""
        sph = self.begin_step(model, state, control)
        thick = is_thick(sph)
        positions = state.particles.positions
        last_impulse = control.dt * state.particles.pressure

        # One pass over the neighbours gives the densities, the factors α and the viscous forces.
        terms = _sum_over_neighbours(sph)
        system = PressureSystem(sph, terms, self._lookaheads, is_thick=thick)

        # Make the velocities free of divergence.
        divergence_free = system.correct_divergence_error()

        # Predict the velocities from all forces but pressure.
        velocities = apply_external_forces(sph, divergence_free.v)
        velocities, stress_impulse = _cancel_spurious_shear(sph, terms, velocities, last_impulse)
        if thick:
            velocities, shift = _flow_thickly(sph, system, velocities, last_impulse)
            positions = positions + shift
        else:
            viscous = terms.viscous_acceleration
            velocities = apply_explicit_viscosity(sph, self.viscous_kernel, velocities, viscous)

        # Correct them, so that the density is constant once the particles have moved.
        solved = system.correct_density_error(velocities, last_impulse, divergence_free.v)
        pressure = solved.impulse / control.dt

        return StepResult(
            self.end_step(sph, positions=positions, velocities=solved.v, pressure=pressure),
            SolveStats(solved.iterations, solved.error),
            extra_impulse=divergence_free.impulse,
            stress_impulse=stress_impulse,
            wall_share=sph.contact.share,
        )

    def max_flow_step(self, model: Model, state: State, speed: float, pressure: float) -> float:
        # Still water needs short steps too: under pressure, particles vibrate about their places.
        hydrostatic = model.g * model.scales.depth
        highest_pressure = max(2 * pressure, hydrostatic, 1e-18)
        return min(_CFL / max(speed, 1e-9), _PRESSURE_CFL / math.sqrt(highest_pressure))

    def least_viscosity(self, model: Model, state: State) -> float:
        return _LEAST_VISCOSITY * math.sqrt(model.g + value_of(model.surface_tension))


def _sum_over_neighbours(sph: SphContext) -> DfsphTerms:
    """Return the sums for the step's start. A pair's viscosity is kept within what is stable."""
    viscosity = PairViscosity(sph.viscosity, _EDDY_VISCOSITY, maximum=EXPLICIT_LIMIT / sph.dt)
    velocities = sph.state.particles.velocities
    return sph.operators.dfsph_terms(
        velocities, sph.contact.gradient, sph.contact.virial, viscosity
    )


def _cancel_spurious_shear(
    sph: SphContext, terms: DfsphTerms, velocities: Tensor, last_impulse: Tensor
) -> tuple[Tensor, Tensor]:
    """Take away the shear stress that pressure causes among unevenly placed particles.

    With it the liquid behaves like sand with a friction of 0.2 %, which is enough to stop a wave in
    five periods. It is the deviatoric part of each particle's virial times its pressure, for which
    the last step's stands in. Return the new velocities, and the (N, 6) impulse that has acted.
    """
    impulse = terms.deviatoric_virial * (_CANCELLED_STRESS * last_impulse)[:, None]
    velocities = sph.operators.apply_stress(velocities, impulse, sph.contact.gradient)
    if sph.coupling:
        sph.coupling.apply_stress(impulse)
    return velocities, impulse


def _flow_thickly(
    sph: SphContext, system: PressureSystem, velocities: Tensor, last_impulse: Tensor
) -> tuple[Tensor, Tensor]:
    """Return a thick liquid's velocities after viscosity, and the shift that keeps it even."""
    # Viscosity must act on what pressure leaves of the forces, or the liquid would creep. So the
    # last step's pressure is added for the solve, and taken away again.
    at_rest = torch.zeros_like(velocities)
    by_pressure = sph.operators.apply_pressure(
        Smoothing.CUBIC, at_rest, last_impulse, sph.contact.gradient
    )
    velocities = apply_implicit_viscosity(sph, Smoothing.CUBIC, velocities + by_pressure)

    shift = particle_shift(sph.operators, velocities, system.is_submerged, sph.dt)
    return velocities - by_pressure, system.without_compression(shift)
