"""Weakly compressible SPH, the real-time classic. Lengths are in particle spacings.

The kernels are those of Müller and others (2003). The pressure is linear in the excess density and
never negative, and a near pressure (Clavet and others, 2005) keeps particles from pairing up.
"""

import functools
import math

import torch
from torch import Tensor

from volfluid.core.maths.tensors import fixed_sum, lattice, length
from volfluid.core.neighbours.smoothing import Smoothing, smoothing
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.solvers.rigid.bodies import Coupling
from volfluid.solvers.sph.solver import Solver, SolveStats
from volfluid.solvers.sph.state import State
from volfluid.solvers.sph.viscosity import EXPLICIT_LIMIT
from volfluid.solvers.walls.reference import WallContact

_MACH = 0.125  # the scene's top speed over the speed of sound; density varies as its square
_CFL = 0.7  # spacings that sound travels in a step
_NEAR_STIFFNESS = 0.25  # relative to the pressure's
_LIGHT = 0.1  # particles of mass for a unit of surface, below which a solid needs shorter steps
_DAMPING = 0.005  # the least viscosity, over the speed of sound


@functools.cache
def _rest_density(kind: Smoothing) -> float:
    """Return a kernel's sum over a lattice, which is not quite 1."""
    return float(smoothing(kind, length(lattice((5, 5, 5)).double() - 2))[0].sum())


def _limited(vectors: Tensor, limit: float) -> Tensor:
    return vectors * (limit / length(vectors)).clamp_max(1)[:, None]


class Wcsph(Solver):
    """The weakly compressible solver, whose pressure is c² (ρ - ρ₀) for a speed of sound c."""

    pressure_kernel, viscous_kernel = Smoothing.MULLER, Smoothing.VISCOUS
    reads = "fluid.max_speed", "fluid.max_acceleration", "tank.restitution"

    @property
    def bounce(self) -> float:
        return self.scene.tank.restitution if self.scene.tank else 0.0

    @property
    def _sound_speed(self) -> float:
        return self.constants.top_speed / _MACH

    def least_viscosity(self) -> float:
        return _DAMPING * self._sound_speed

    def flow_step(self, speed: float, pressure: float) -> float:
        return _CFL / max(self._sound_speed * self._ringing, 2 * speed)

    @functools.cached_property
    def _ringing(self) -> float:
        """How much faster than a particle the lightest free solid vibrates on the liquid."""
        return max(math.sqrt(_LIGHT / self.bodies.lightest()), 1.0)

    def accelerate(
        self, state: State, contact: WallContact, coupling: Coupling | None, dt: float
    ) -> SolveStats:
        neighbours, stiffness = self.neighbours, self._sound_speed**2
        density = neighbours.density(Smoothing.MULLER) / _rest_density(Smoothing.MULLER)
        excess = density + contact.share - 1
        near = neighbours.density(Smoothing.NEAR) / _rest_density(Smoothing.NEAR) - 1
        neighbours.density(Smoothing.VISCOUS)
        state.pressure = stiffness * excess.clamp_min(0)

        v = self.external_forces(state, dt)
        v = neighbours.apply_pressure(Smoothing.MULLER, v, dt * state.pressure, contact.gradient)
        near_impulse = dt * _NEAR_STIFFNESS * stiffness * near.clamp_min(0)
        v = neighbours.apply_pressure(Smoothing.NEAR, v, near_impulse, torch.zeros_like(v))
        if coupling:
            coupling.apply(dt * state.pressure)
        viscosity = (
            self.live_viscosity if self.viscosity < EXPLICIT_LIMIT / dt else EXPLICIT_LIMIT / dt
        )
        friction = viscosity * neighbours.laplacian(Smoothing.VISCOUS, v)
        v = self.diffuse(v, friction, contact, coupling, dt)

        fluid, spacing = self.scene.fluid, self.bodies.obstacles.spacing
        if fluid.max_acceleration is not None:
            v = state.v + _limited(v - state.v, dt * fluid.max_acceleration / spacing)
        state.v = v if fluid.max_speed is None else _limited(v, fluid.max_speed / spacing)
        trip = ReadBackBatch()
        error = trip.add(fixed_sum(excess.clamp_min(0)))
        if coupling:
            coupling.answer(None, trip)()
        return SolveStats(0, float(error()) / max(len(excess), 1))


SOLVER = Wcsph
