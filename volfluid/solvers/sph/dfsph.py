"""Divergence-free SPH (Bender and Koschier, 2015). Lengths are in particle spacings.

A step makes two pressure solves with the same matrix. The first stops the liquid from being
compressed by the velocities that it has. The second, after the other forces, finds the pressure
under which no particle ends the step above the rest density. The paper runs the first at the end of
the step before, which is the same sequence. Where viscosity must be implicit, `thick` takes the
place of both.
"""

import math
from typing import ClassVar

from torch import Tensor

from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import value_of
from volfluid.solvers.control import Control
from volfluid.solvers.liquid.liquid_bodies import viscous_time_step
from volfluid.solvers.liquid.solver import SolveStats, StepResult
from volfluid.solvers.model import Model
from volfluid.solvers.sph.coupling import SolidCoupling
from volfluid.solvers.sph.jostling import damp_jostling
from volfluid.solvers.sph.operators.reference import PairViscosity
from volfluid.solvers.sph.pressure import Lookaheads, PressureSystem
from volfluid.solvers.sph.shell import relieve_shells
from volfluid.solvers.sph.solver import SphSolver, apply_external_forces
from volfluid.solvers.sph.spurious_shear import terms_and_stress
from volfluid.solvers.sph.thick.step import MAX_DIFFUSION, ThickStep
from volfluid.solvers.sph.viscosity import (
    apply_explicit_viscosity,
    first_substep_limit,
    needs_implicit_viscosity,
    walls_drag_noticeably,
)
from volfluid.solvers.sph.workspace import SphContext
from volfluid.solvers.state import State

_CFL = 0.75  # spacings that the fastest particle moves in a step
# A step is at most this over √(p / ρ), for an estimate p of the highest pressure. From about 0.7
# on, a pool stirs itself up.
_PRESSURE_CFL = 0.6
# Or it is this times ν / p, if that is longer: the time in which such a pressure would strain thick
# liquid by a tenth.
_CREEP_CFL = 0.1
# A pair's eddy viscosity is this times |v_ij·x_ij|, much as in Smagorinsky's model, but sliding
# does not count. It keeps sheets from bursting into spray, and more of it would damp the flow.
_EDDY_VISCOSITY = 0.8
# The least viscosity is this times √(g + σ), which is the speed of a wave of wavenumber 1.
_LEAST_VISCOSITY = 0.03
_KERNEL = Smoothing.CUBIC  # the only one that `dfsph_terms` and `solve_pressure` are written for


class Dfsph(SphSolver):
    """The incompressible solver."""

    pressure_kernel = _KERNEL
    viscous_kernel = _KERNEL
    optional_keys: ClassVar[tuple[str, ...]] = ("fluid.tolerance",)

    def __init__(self, model: Model, *, differentiable: bool = False) -> None:
        super().__init__(model, differentiable=differentiable)
        self._lookaheads = Lookaheads()

    def step(self, model: Model, state: State, control: Control) -> StepResult:
        """Find the velocities after one step, under which the density stays constant."""
        # `solids` is None unless a solid moves. Each stage that gets it changes the free ones.
        sph, solids = self.begin_step(model, state, control)

        # One pass gives the densities, the matrix's diagonal (1 / α) and the viscous forces.
        terms, stress_impulse = terms_and_stress(sph, pair_viscosity(sph))
        system = PressureSystem(sph, terms, solids, self._lookaheads)

        if needs_implicit_viscosity(sph):
            thick = ThickStep(sph, solids, system, self._lookaheads).take(stress_impulse)
            return StepResult(
                self.end_step(sph, solids, **thick.columns),
                thick.stats,
                stress_impulse=thick.stress_impulse,
                friction=thick.friction,
                capillarity=sph.capillarity,
                may_pull=True,
            )

        # Make the velocities free of divergence. Free solids yield within both pressure solves.
        divergence_free = system.correct_divergence_error()

        # Predict the velocities from all forces but pressure.
        velocities = damp_jostling(sph, _KERNEL, divergence_free.v)
        velocities = _apply_forces(sph, solids, velocities, stress_impulse)
        deficit = terms.virial_deficit
        velocities = relieve_shells(sph, solids, velocities, deficit, stress_impulse)
        viscous = terms.viscous_acceleration  # of the velocities before the divergence solve
        velocities = _apply_viscosity(sph, solids, velocities, viscous)

        # Correct them, so that the density is constant once the particles have moved.
        solved = system.correct_density_error(velocities, divergence_free.v)
        pressure = solved.impulse / control.dt

        return StepResult(
            self.end_step(sph, solids, velocities=solved.v, pressure=pressure),
            SolveStats(solved.iterations, solved.error),
            extra_impulse=divergence_free.impulse,
            stress_impulse=stress_impulse,
            capillarity=sph.capillarity,
        )

    def cfl_time_step(
        self, model: Model, state: State, top_speed: float, mean_pressure: float
    ) -> float:
        """Return the step that the fastest particle and the highest pressure allow.

        Still water needs short steps too: under pressure, particles vibrate about their places.
        """
        column_peak = 2 * mean_pressure  # at the bottom of a column at rest
        hydrostatic = model.g * model.scales.depth
        by_speed = _CFL / max(top_speed, 1e-9)
        by_weight = _PRESSURE_CFL / math.sqrt(max(hydrostatic, 1e-18))
        # Viscosity may damp that vibration so much that the particles only creep.
        pressure = max(column_peak, 1e-18)
        vibrating = _PRESSURE_CFL / math.sqrt(pressure)
        creeping = _CREEP_CFL * value_of(model.viscosity) / pressure
        by_cap = viscous_time_step(model, MAX_DIFFUSION)
        return min(by_speed, by_weight, max(vibrating, creeping), by_cap)

    def least_viscosity(self, model: Model, state: State) -> float:
        return _LEAST_VISCOSITY * math.sqrt(model.g + value_of(model.surface_tension))


def _apply_viscosity(
    sph: SphContext, solids: SolidCoupling | None, velocities: Tensor, acceleration: Tensor
) -> Tensor:
    """Return the (N, 3) `velocities` after explicit viscosity and the walls' drag.

    The drag must act on what pressure leaves of gravity, or a pool would climb its walls. So the
    last step's pressure is added for it, and taken away again.
    """
    if not walls_drag_noticeably(sph):
        return apply_explicit_viscosity(sph, solids, _KERNEL, velocities, acceleration)
    wall_gradient = sph.contact.gradient
    pressed = sph.operators.apply_pressure(_KERNEL, velocities, sph.last_impulse, wall_gradient)
    dragged = apply_explicit_viscosity(sph, solids, _KERNEL, pressed, acceleration)
    return dragged - (pressed - velocities)


def pair_viscosity(sph: SphContext) -> PairViscosity:
    """Return the rule for a pair's viscosity, which keeps it within what is stable."""
    return PairViscosity(
        minimum=sph.viscosity, eddy=_EDDY_VISCOSITY, maximum=first_substep_limit(sph)
    )


def _apply_forces(
    sph: SphContext, solids: SolidCoupling | None, velocities: Tensor, stress_impulse: Tensor
) -> Tensor:
    """Return the (N, 3) `velocities` after all forces but pressure and viscosity.

    The stress is not in the paper: it corrects the error of the pressure gradient among unevenly
    placed particles.
    """
    velocities = apply_external_forces(sph, velocities, solids)
    velocities = sph.operators.apply_stress(velocities, stress_impulse, sph.contact.gradient)
    if solids:
        solids.apply_external_forces()
        solids.apply_stress(stress_impulse)
    return velocities
