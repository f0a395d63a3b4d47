"""Divergence-free SPH (Bender and Koschier, 2015). Lengths are in particle spacings.

A step makes two pressure solves with the same matrix. The first stops the liquid from being
compressed by the velocities that it has; the second, after the other forces, finds the pressure
under which no particle ends the step above the rest density. Only in thick liquid can the
first one pull as well as push, so that a falling thread narrows and does not tear.

Among unevenly placed particles a pressure also acts as a shear stress. The liquid then behaves
like sand with a friction of 0.2 %, which is enough to stop a wave in five periods. So each step
takes that stress, known from the last step's pressure, away again.
"""

import math

import torch
from torch import Tensor

from volfluid.core.neighbours import Friction, Relaxation
from volfluid.core.sph import Smoothing
from volfluid.core.tensors import fixed_mean, length
from volfluid.solvers.bodies import Coupling
from volfluid.solvers.solver import Effort, Solver
from volfluid.solvers.state import State
from volfluid.solvers.viscosity import EXPLICIT_LIMIT
from volfluid.solvers.walls import Contact

_CFL = 0.75  # spacings that the fastest particle moves in a step
# Jacobi iterations with heavy-ball momentum, from a share of the last step's pressure.
_RELAXATION, _MOMENTUM, _WARM_START = 0.6, 0.6, 0.8
_MOST_ITERATIONS = 200
_UNSKEWED = 0.97  # of the false shear stress; the rest lets the particles come to rest
_SUDDEN = 2.0  # times the scene's top speed: beyond it a step undoes only part of a compression
_EDDY = 0.8  # viscosity over the speed between neighbours, as in Smagorinsky's model
_DAMPING = 0.03  # the least viscosity, over the speed of a wave one spacing long
_SUBMERGED = 0.97  # a particle below this density has room to be compressed into


class Dfsph(Solver):
    pressure_kernel = viscous_kernel = Smoothing.CUBIC

    def least_viscosity(self) -> float:
        return _DAMPING * math.sqrt(self.constants.g + self.constants.tension)

    def flow_step(self, speed: float) -> float:
        # Still water needs short steps too, or its weight takes many iterations to carry.
        return _CFL / max(speed, math.sqrt(self.constants.g * self.constants.depth), 1e-9)

    def accelerate(
        self, state: State, contact: Contact, coupling: Coupling | None, dt: float
    ) -> Effort:
        wall = contact.gradient
        friction = Friction(self.viscosity, _EDDY, EXPLICIT_LIMIT / dt)
        survey = self.neighbours.survey(state.v, wall, contact.virial, friction)
        density = survey.density + contact.share
        stiffness = survey.stiffness + coupling.stiffness() if coupling else survey.stiffness
        solve = _Projection(self, wall, coupling, _RELAXATION / stiffness.clamp_min(0.02), dt)

        room = torch.where(density < _SUBMERGED, (density - 1) / dt, 0.0)
        if thick := self.is_implicit(dt):
            room = torch.zeros_like(room)
        rate = room + survey.divergence - (coupling.flux() if coupling else 0.0)
        state.v, _, _ = solve(state.v, room, torch.zeros_like(density), rate, pulls=thick)

        v, guess = self.external_forces(state, dt), dt * state.pressure
        skewed = survey.skew * (_UNSKEWED * guess)[:, None]
        v = self.neighbours.push_skewed(v, skewed, wall)
        if coupling:
            coupling.apply_skewed(skewed)
        if thick:
            # Viscosity must act on what pressure leaves of the forces, or thick liquid would creep.
            lift = self.neighbours.push(Smoothing.CUBIC, torch.zeros_like(v), guess, wall)
            v = self.diffuse(v + lift, survey.friction, contact, coupling, dt) - lift
        else:
            v = self.diffuse(v, survey.friction, contact, coupling, dt)
        # One fast particle shortens the step, and must not make all the rest expand that fast.
        fastest = length(state.v.detach()).max() if len(v) else density.new_ones(())
        haste = (_SUDDEN * self.constants.top_speed / fastest).clamp_max(1)
        excess = torch.where(density > 1, haste * (density - 1), density - 1)
        state.v, k, effort = solve(v, excess / dt, _WARM_START * guess)
        state.pressure = k / dt
        return effort


class _Projection:
    """Finds the impulses k >= 0 after which `excess + divergence` is nowhere above 0."""

    def __init__(
        self, solver: Dfsph, wall: Tensor, coupling: Coupling | None, gain: Tensor, dt: float
    ) -> None:
        self._neighbours, self._tolerance = solver.neighbours, solver.scene.fluid.tolerance
        self._wall, self._coupling, self._gain, self._dt = wall, coupling, gain, dt

    def __call__(
        self,
        v: Tensor,
        excess: Tensor,
        k: Tensor,
        residual: Tensor | None = None,
        *,
        pulls: bool = False,
    ) -> tuple[Tensor, Tensor, Effort]:
        """Return the velocities, the impulses and the effort. `residual` is for k = 0, if known.

        With `pulls` the impulses may be negative, and the residual goes to 0 from both sides.
        """
        pushed, previous, how = v, k, Relaxation(self._gain, _MOMENTUM, pulls)
        for iterations in range(_MOST_ITERATIONS + 1):
            if iterations or residual is None:
                pushed = self._neighbours.push(Smoothing.CUBIC, v, k, self._wall)
                rest = excess - self._coupling.flux(k) if self._coupling else excess
                ahead, errors = self._neighbours.relax(pushed, self._wall, rest, k, previous, how)
            else:
                ahead, errors = how.step(k, previous, residual)
            error = fixed_mean(errors) * self._dt
            if not error > self._tolerance or iterations == _MOST_ITERATIONS:
                break
            k, previous = ahead, k
        if self._coupling:
            self._coupling.apply(k)
        return pushed, k, Effort(iterations, error)
