"""Divergence-free SPH (Bender and Koschier, 2015). Lengths are in particle spacings.

A step makes two pressure solves with the same matrix. The first stops the liquid from being
compressed by the velocities that it has; the second, after the other forces, finds the pressure
under which no particle ends the step above the rest density. Only in thick liquid can the
first one pull as well as push, so that a falling thread narrows and does not tear.

Among unevenly placed particles a pressure also acts as a shear stress. The liquid then behaves
like sand with a friction of 0.2 %, which is enough to stop a wave in five periods. So each step
takes that stress, known from the last step's pressure, away again.
"""

import functools
import math

import torch

from volfluid.core.maths.iteration import Lookahead
from volfluid.core.maths.tensors import top_speed
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.solvers.rigid.bodies import Coupling
from volfluid.solvers.sph.operators.reference import JacobiSettings, PairViscosity, Projection
from volfluid.solvers.sph.shifting import even_shift
from volfluid.solvers.sph.solver import Solver, SolveStats
from volfluid.solvers.sph.state import State
from volfluid.solvers.sph.viscosity import EXPLICIT_LIMIT
from volfluid.solvers.walls.reference import WallContact

_CFL = 0.75  # spacings that the fastest particle moves in a step
_PRESSED = 0.6  # the same for the speed √(p / ρ). From about 0.7 on, a pool stirs itself up
# Jacobi iterations with heavy-ball momentum, from a share of the last step's pressure.
_RELAXATION, _MOMENTUM, _WARM_START = 0.6, 0.6, 0.8
_SPARE = 2  # iterations that are queued beyond the last step's. One that is not needed is empty.
_UNSKEWED = 0.97  # of the false shear stress; the rest lets the particles come to rest
_SUDDEN = 2.0  # times the scene's top speed: beyond it a step undoes only part of a compression
_GENTLE = 0.5  # the part that it undoes in calm liquid, which the solve's errors would else stir
_EDDY = 0.8  # viscosity over the speed between neighbours, as in Smagorinsky's model
_DAMPING = 0.03  # the least viscosity, over the speed of a wave one spacing long
_SHIFTED = 3e-4  # the mean change of density that shifting the particles may leave
_SUBMERGED = 0.97  # a particle below this density has room to be compressed into


class Dfsph(Solver):
    """The incompressible solver."""

    pressure_kernel = viscous_kernel = Smoothing.CUBIC
    reads = ("fluid.tolerance",)

    @functools.cached_property
    def _lookaheads(self) -> list[Lookahead]:
        return [Lookahead(_SPARE) for _ in range(3)]

    def least_viscosity(self) -> float:
        return _DAMPING * math.sqrt(self.constants.g + self.constants.tension)

    def flow_step(self, speed: float, pressure: float) -> float:
        # Still water needs short steps too: under pressure, particles vibrate about their places.
        deepest = max(2 * pressure, self.constants.g * self.constants.depth, 1e-18)
        return min(_CFL / max(speed, 1e-9), _PRESSED / math.sqrt(deepest))

    def accelerate(
        self, state: State, contact: WallContact, coupling: Coupling | None, dt: float
    ) -> SolveStats:
        wall = contact.gradient
        friction = PairViscosity(self.live_viscosity, _EDDY, EXPLICIT_LIMIT / dt)
        terms = self.neighbours.dfsph_terms(state.v, wall, contact.virial, friction)
        density = terms.density + contact.share
        stiffness = terms.stiffness + coupling.stiffness() if coupling else terms.stiffness
        gain, tolerance = _RELAXATION / stiffness.clamp_min(0.02), self.scene.fluid.tolerance / dt
        excess, thick = (density - 1) / dt, self.is_implicit(dt)

        none = torch.zeros_like(density)
        room = torch.zeros_like(none) if thick else torch.where(density < _SUBMERGED, excess, 0.0)
        rate = room + terms.divergence
        state.v, jolt, *_ = self.neighbours.project(
            Projection(
                state.v, wall, room, none, rate - coupling.flux() if coupling else rate, coupling
            ),
            JacobiSettings(gain, _MOMENTUM, thick, tolerance, self._lookaheads[0]),
        )

        v, guess = self.external_forces(state, dt), dt * state.pressure
        skewed = terms.skew * (_UNSKEWED * guess)[:, None]
        v = self.neighbours.apply_stress(v, skewed, wall)
        if coupling:
            coupling.apply_skewed(skewed)
        if thick:
            # Viscosity must act on what pressure leaves of the forces, or thick liquid would creep.
            lift = self.neighbours.apply_pressure(Smoothing.CUBIC, torch.zeros_like(v), guess, wall)
            v = self.diffuse(v + lift, terms.friction, contact, coupling, dt)
            # A shift may fill hollows but must compress nothing: pressure would turn that to speed.
            wanted = even_shift(self.neighbours, v, density > _SUBMERGED, dt)
            shift = Projection(wanted, wall, (density - 1).clamp_max(0), room)
            how = JacobiSettings(gain, _MOMENTUM, False, _SHIFTED, self._lookaheads[2])
            v, state.x = v - lift, state.x + self.neighbours.project(shift, how).v
        else:
            v = self.diffuse(v, terms.friction, contact, coupling, dt)
        # One fast particle shortens the step, and must not make all the rest expand that fast.
        undone = _GENTLE if self.is_calm else 1.0
        haste = (_SUDDEN * self.constants.top_speed / top_speed(state.v)).clamp_max(undone)
        excess = excess.minimum(haste * excess)
        state.v, k, iterations, error = self.neighbours.project(
            Projection(v, wall, excess, _WARM_START * guess, movers=coupling),
            JacobiSettings(gain, _MOMENTUM, False, tolerance, self._lookaheads[1]),
        )
        state.pressure = k / dt
        return SolveStats(iterations, error * dt / undone, jolt, skewed)


SOLVER = Dfsph
