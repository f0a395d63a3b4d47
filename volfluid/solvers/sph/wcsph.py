"""Weakly compressible SPH, the real-time classic. Lengths are in particle spacings.

The kernels are those of Müller and others (2003). The pressure is linear in the excess density and
never negative, and a near pressure (Clavet and others, 2005) keeps particles from pairing up.
"""

import functools
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import fixed_sum, lattice, length
from volfluid.core.neighbours.smoothing import Smoothing, smoothing
from volfluid.core.pytorch.autograd import value_of
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.solids.transforms import Array
from volfluid.solvers.control import Control
from volfluid.solvers.liquid.solver import LiquidSolver, SolveStats, StepResult
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import least_mass_per_area
from volfluid.solvers.sph.capillary.tension import COHESION
from volfluid.solvers.sph.coupling import SolidCoupling
from volfluid.solvers.sph.dfsph import Dfsph, pair_viscosity
from volfluid.solvers.sph.jostling import damp_jostling
from volfluid.solvers.sph.shell import relieve_shells
from volfluid.solvers.sph.solver import SphSolver, apply_external_forces
from volfluid.solvers.sph.spurious_shear import terms_and_stress
from volfluid.solvers.sph.viscosity import apply_explicit_viscosity, first_substep_limit, is_thick
from volfluid.solvers.sph.workspace import SphContext
from volfluid.solvers.state import State

_MACH = 0.125  # the reference speed over the speed of sound; density varies as its square, 1.6 %
_CFL = 0.7  # spacings that sound travels in a step
_NEAR_STIFFNESS = 0.25  # relative to the pressure's
_LEAST_VISCOSITY = 0.005  # over the speed of sound
_LEAST_CUBIC_VISCOSITY = 0.0005  # the same beside an eddy viscosity
# A free solid with less mass than this for a unit of its surface vibrates on the liquid faster than
# a particle does, and needs shorter steps.
_LIGHT_SOLID = 0.1
# The relief of a free solid's shell sets in over these densities, relative to the liquid's. It lags
# the pressure by a step, and would drive a lighter solid's vibration until that is thrown.
_RELIEVED_DENSITIES = 0.3, 0.6
_JOSTLING_SPEED = 0.25  # of the reference speed; a pool in a mesh has particles nearly that fast


class Wcsph(SphSolver):
    """The weakly compressible solver, whose pressure is c² (ρ - ρ₀) for a speed of sound c."""

    pressure_kernel = Smoothing.MULLER
    viscous_kernel = Smoothing.VISCOUS
    optional_keys = ("fluid.max_speed", "fluid.max_acceleration", "tank.restitution")
    divergence_advice = 'the flow is probably too violent for wcsph; set fluid.solver = "dfsph"'

    @classmethod
    def for_model(cls, model: Model) -> LiquidSolver:
        if is_thick(model):
            return ThickWcsph(model)
        if model.surface_tension or model.bodies.any_free:
            return CubicWcsph(model)
        return cls(model)

    def step(self, model: Model, state: State, control: Control) -> StepResult:
        """Find the velocities after one step, under the pressure of the present density."""
        sph, solids = self.begin_step(model, state, control)
        operators = sph.operators

        # The densities give the pressures, by the equation of state.
        excess = (_density(sph, Smoothing.MULLER) + sph.contact.density - 1).clamp_min(0)
        near_excess = (_density(sph, Smoothing.NEAR) - 1).clamp_min(0)
        stiffness = _sound_speed(sph.state) ** 2
        pressure = stiffness * excess
        near_impulse = sph.dt * _NEAR_STIFFNESS * stiffness * near_excess

        # Each force acts in turn. Walls exert no near pressure.
        v = self._apply_external_forces_and_pressure(sph, solids, pressure)
        v = operators.apply_pressure(Smoothing.NEAR, v, near_impulse, torch.zeros_like(v))

        operators.prepare_slopes(self.viscous_kernel)
        v = damp_jostling(sph, self.viscous_kernel, v, _JOSTLING_SPEED)
        stable = first_substep_limit(sph)
        viscosity = sph.viscosity if value_of(sph.viscosity) < stable else stable
        acceleration = viscosity * operators.laplacian(self.viscous_kernel, v)
        v = apply_explicit_viscosity(sph, solids, self.viscous_kernel, v, acceleration)

        return self._result(sph, solids, v, pressure, excess)

    def _apply_external_forces_and_pressure(
        self, sph: SphContext, solids: SolidCoupling | None, pressure: Tensor
    ) -> Tensor:
        """Return the (N, 3) velocities after the external forces and an (N,) `pressure`."""
        impulse = sph.dt * pressure
        v = apply_external_forces(sph, sph.state.particles.velocities, solids)
        if solids:
            solids.apply_external_forces()
            solids.apply_pressure(impulse)
        return sph.operators.apply_pressure(self.pressure_kernel, v, impulse, sph.contact.gradient)

    def _result(
        self,
        sph: SphContext,
        solids: SolidCoupling | None,
        velocities: Tensor,
        pressure: Tensor,
        excess: Tensor,
    ) -> StepResult:
        """End a step. Its error is the (N,) `excess` over the rest density, which is at least 0."""
        velocities = _apply_limits(sph, velocities)

        # One read-back brings the error, and what the solids have gained.
        batch = ReadBackBatch()
        total_excess = batch.add(fixed_sum(excess))
        if solids:
            apply_reaction = solids.queue_reaction(None, batch)
            apply_reaction()
        stats = SolveStats(density_error=float(total_excess()) / max(len(excess), 1))

        state = self.end_step(sph, solids, velocities=velocities, pressure=pressure)
        return StepResult(state, stats, capillarity=sph.capillarity)

    def cfl_time_step(
        self, model: Model, state: State, top_speed: float, mean_pressure: float
    ) -> float:
        mass_per_area = least_mass_per_area(model.bodies, model.obstacles)
        frequency_ratio = max(math.sqrt(_LIGHT_SOLID / mass_per_area), 1.0)
        return _CFL / max(_sound_speed(state) * frequency_ratio, 2 * top_speed)

    def least_viscosity(self, model: Model, state: State) -> float:
        return _LEAST_VISCOSITY * _sound_speed(state)

    def restitution(self, model: Model) -> float:
        return model.restitution


class CubicWcsph(Wcsph):
    """WCSPH for scenes with surface tension or free solids, which need its false shear cancelled.

    Its pressure is K + c² (ρ - ρ₀), so that the cohesion pressure K does not compress it. It uses
    the cubic spline, whose false shear can be cancelled, and under which particles do not pair up.
    DFSPH's eddy viscosity replaces most of the least viscosity, which would slow a sinking solid.
    """

    pressure_kernel = Smoothing.CUBIC
    viscous_kernel = Smoothing.CUBIC

    def step(self, model: Model, state: State, control: Control) -> StepResult:
        sph, solids = self.begin_step(model, state, control)

        # One pass gives the densities and the viscous forces.
        terms, stress_impulse = terms_and_stress(sph, pair_viscosity(sph))
        excess = terms.density + sph.contact.density - 1
        stiffness = _sound_speed(sph.state) ** 2
        cohesion_pressure = COHESION * model.surface_tension
        pressure = (cohesion_pressure + stiffness * excess).clamp_min(0)

        # Each force acts in turn. The stress and the relief take away the pressure's false shear.
        v = self._apply_external_forces_and_pressure(sph, solids, pressure)
        v = sph.operators.apply_stress(v, stress_impulse, sph.contact.gradient)
        if solids:
            solids.apply_stress(stress_impulse)
        shares = _relief_shares(model)
        v = relieve_shells(sph, solids, v, terms.virial_deficit, stress_impulse, shares)

        v = damp_jostling(sph, self.viscous_kernel, v, _JOSTLING_SPEED)
        acceleration = terms.viscous_acceleration
        v = apply_explicit_viscosity(sph, solids, self.viscous_kernel, v, acceleration)

        result = self._result(sph, solids, v, pressure, excess.clamp_min(0))
        return replace(result, stress_impulse=stress_impulse)

    def least_viscosity(self, model: Model, state: State) -> float:
        return _LEAST_CUBIC_VISCOSITY * _sound_speed(state)


class ThickWcsph(Dfsph):
    """Stands in for WCSPH in thick liquid: DFSPH's step, with WCSPH's limits and restitution.

    The pressure in a thick liquid goes as ν U / L. No speed of sound that a step can afford would
    bear that, and a pressure that cannot pull would let a thread tear.
    """

    optional_keys = Wcsph.optional_keys

    def end_step(self, sph: SphContext, solids: SolidCoupling | None, **columns: Tensor) -> State:
        columns["velocities"] = _apply_limits(sph, columns["velocities"])
        return super().end_step(sph, solids, **columns)

    def restitution(self, model: Model) -> float:
        return model.restitution


def _relief_shares(model: Model) -> Array:
    """Return the (S,) share of its shell's relief that each solid can bear."""
    densities = np.array([obstacle.solid.density or 0.0 for obstacle in model.obstacles.solids])
    ratios = densities / model.bodies.fluid_density
    return np.asarray(np.interp(ratios, _RELIEVED_DENSITIES, (0.0, 1.0)))


def _sound_speed(state: State) -> float:
    return state.speeds.reference / _MACH


@functools.cache
def _lattice_density(kernel: Smoothing) -> float:
    """Return a kernel's sum over a unit lattice, which is not quite 1."""
    weights, _ = smoothing(kernel, length(lattice((5, 5, 5)).double() - 2))
    return float(weights.sum())


def _density(sph: SphContext, kernel: Smoothing) -> Tensor:
    """Return the (N,) density under a kernel, scaled so that a lattice has exactly 1."""
    return sph.operators.density(kernel) / _lattice_density(kernel)


def _apply_limits(sph: SphContext, velocities: Tensor) -> Tensor:
    """Hold the step's new `velocities` to `fluid.max_acceleration` and `fluid.max_speed`."""
    fluid = sph.model.settings.fluid
    if fluid.max_acceleration is not None:
        before = sph.state.particles.velocities
        most_change = sph.dt * fluid.max_acceleration / fluid.spacing
        velocities = before + _clamp_length(velocities - before, most_change)
    if fluid.max_speed is not None:
        velocities = _clamp_length(velocities, fluid.max_speed / fluid.spacing)
    return velocities


def _clamp_length(vectors: Tensor, limit: float) -> Tensor:
    return vectors * (limit / length(vectors)).clamp_max(1)[:, None]
