"""One step of thick liquid, by incremental pressure correction. Lengths are in particle spacings.

Whatever a pressure solve adds after the viscous solve, viscosity never sees. If that were a share
of the whole pressure, the liquid would creep by about g dt² in each step, however thick it is. So
the last step's pressure acts in full *before* viscosity, and only the compression that is then left
is projected away. That is a share of the true flow, and vanishes with it.

The pressure may pull, since a thread that is stretched narrows only under tension. The step has no
divergence solve at its start, and no eddy viscosity.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.tensors import SYMMETRIC_IDENTITY, dot, smoothstep, symmetric_times
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import value_of
from volfluid.core.pytorch.transfer import constant
from volfluid.solvers.liquid.solver import SolveStats, WallFriction
from volfluid.solvers.sph.coupling import SolidCoupling
from volfluid.solvers.sph.operators.reference import PressureProblem, PressureSolution
from volfluid.solvers.sph.pressure import Lookaheads, PressureSystem
from volfluid.solvers.sph.solver import apply_external_forces
from volfluid.solvers.sph.thick.boundaries import squared_gradient
from volfluid.solvers.sph.thick.implicit import apply_implicit_viscosity
from volfluid.solvers.sph.thick.shifting import particle_shift
from volfluid.solvers.sph.workspace import SphContext
from volfluid.solvers.walls.reference import WallContact

# No step has a greater ν dt. Under its own weight, liquid is then strained by about 1e-8 in a step,
# which is less than float32 can add to a position.
MAX_DIFFUSION = 1e7
# Viscosity hides a lack of pressure from the projection, so the pressure also rises by this times
# ν Dρ/Dt. It is the most that cannot overshoot: a body that is squeezed from all sides by a
# pressure p shrinks at the rate Dρ/Dt = 3 p / (2 ν), and any other way of shrinking is slower.
_VISCOUS_GAIN = 2 / 3
# The pressure keeps this share of each projection. A Jacobi solve that is cut short overshoots on
# some modes, and with all of it those would grow in steps too short for viscosity to damp them.
_CARRIED_SHARE = 0.5
# Between these densities a particle goes from having no pressure to being incompressible. In
# between it yields slowly, so that particles can sink into the surface or rise out of it.
_FILLING_RANGE = 0.6, 1.0


class ThickResult(NamedTuple):
    """What a step gives, in the terms of `StepResult`."""

    columns: dict[str, Tensor]  # the particles' new ones, as `SphSolver.end_step` takes them
    stats: SolveStats
    stress_impulse: Tensor  # (N, 6) that acted on the walls besides the pressure
    friction: WallFriction


@dataclass(frozen=True, eq=False)
class ThickStep:
    """The stages of one step. Each of them gives the free `solids` its reaction."""

    sph: SphContext
    solids: SolidCoupling | None
    system: PressureSystem
    lookaheads: Lookaheads

    def take(self, stress_impulse: Tensor) -> ThickResult:
        """Let all forces act. The (N, 6) `stress_impulse` is that of `spurious_shear`."""
        sph = self.sph
        particles = sph.state.particles
        last_impulse = sph.last_impulse
        diffusion = sph.viscosity * sph.dt
        if value_of(diffusion) > MAX_DIFFUSION:
            diffusion = MAX_DIFFUSION

        # The stress's part along a wall evens out the layer that lies there. It must not add up:
        # the particles keep their places, so it would drive them along a floor with slip for ever.
        # With surface tension, the stress has no such part.
        onto_walls, along_walls = _split_at_walls(stress_impulse, sph.contact)
        predicted = self._predict(last_impulse, stress_impulse, last_impulse + onto_walls)
        flow = apply_implicit_viscosity(sph, self.solids, diffusion, predicted, along_walls)

        # Correct the velocities and the pressure.
        fullness = smoothstep(self.system.density, *_FILLING_RANGE)
        projection = self._project(fullness * flow.density_rate)
        viscous_impulse = _VISCOUS_GAIN * diffusion * flow.density_rate
        impulse = last_impulse + _CARRIED_SHARE * projection.impulse + viscous_impulse

        # Even out the positions.
        shift = particle_shift(sph, flow.deformation, self.system.is_submerged, diffusion)
        evened = self._without_excess_density(shift)

        columns = {
            "positions": particles.positions + evened.v,
            "velocities": flow.velocities + projection.v,
            "pressure": fullness * impulse / sph.dt,
        }
        stats = SolveStats(projection.iterations, evened.error)
        identity = constant(SYMMETRIC_IDENTITY, impulse.device, impulse.dtype)
        wall_stress = (onto_walls + flow.wall_impulse)[:, None] * identity
        friction = WallFriction(value_of(diffusion) / sph.dt, flow.velocities, flow.curving)
        return ThickResult(columns, stats, wall_stress, friction)

    def _predict(self, impulse: Tensor, stress_impulse: Tensor, wall_impulse: Tensor) -> Tensor:
        """Return the (N, 3) velocities after the external forces and some impulses.

        The first two act between particles, and the (N,) `wall_impulse` against the walls.
        """
        sph = self.sph
        no_walls = torch.zeros_like(sph.contact.gradient)
        velocities = apply_external_forces(sph, sph.state.particles.velocities, self.solids)
        velocities = sph.operators.apply_stress(velocities, stress_impulse, no_walls)
        velocities = sph.operators.apply_pressure(Smoothing.CUBIC, velocities, impulse, no_walls)
        if self.solids:
            self.solids.apply_external_forces()
            self.solids.apply_pressure(wall_impulse)
        return velocities - wall_impulse[:, None] * sph.contact.gradient

    def _project(self, rate: Tensor) -> PressureSolution:
        """Find the impulses, and the change of velocities, that take an (N,) `rate` off Dρ/Dt."""
        wall_gradient = self.sph.contact.gradient
        # The solve subtracts the solids' present motion from its source, but `rate` has it already.
        source = rate + self.solids.density_loss_rate() if self.solids else rate
        problem = PressureProblem(
            torch.zeros_like(wall_gradient),
            wall_gradient,
            source,
            guess=torch.zeros_like(rate),
            initial_residual=rate,
            solids=self.solids,
        )
        lookahead = self.lookaheads.divergence
        return self.system.solve(problem, self.system.tolerance, lookahead, allows_tension=True)

    def _without_excess_density(self, shift: Tensor) -> PressureSolution:
        """Change an (N, 3) `shift` of positions so that it leaves no particle too dense.

        Thin liquid undoes an excess by its pressure, which here would have to grow with ν.
        """
        excess = self.system.density - 1
        guess = torch.zeros_like(excess)
        problem = PressureProblem(shift, self.sph.contact.gradient, excess, guess)
        tolerance = self.sph.model.settings.fluid.tolerance
        return self.system.solve(problem, tolerance, self.lookaheads.shift)


def _split_at_walls(stress_impulse: Tensor, contact: WallContact) -> tuple[Tensor, Tensor]:
    """Return a stress at the walls as an (N,) pressure impulse, and (N, 3) impulses along them."""
    traction = symmetric_times(stress_impulse, contact.gradient)
    normal = dot(contact.gradient, traction) / squared_gradient(contact)
    return normal, normal[:, None] * contact.gradient - traction
