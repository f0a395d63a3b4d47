"""Viscosity, which acts after the pressure. Lengths are in particle spacings.

The projection has by then taken away all forces that a pressure balances in thin liquid, such as a
pool's weight. Since viscosity comes last, whatever is left moves the liquid less the thicker it is.
The rest of the pressure, which grows with the viscosity, is that of a bulk viscosity.

The solve gives a smooth field. A particle that took it would lose all its motion within a cell, at
any viscosity. So the solve has the diffusion ν dt + w² / 12, for a cell's width w, and a particle
goes only the *share* ν dt / (ν dt + w² / 12) of the way to the field. Long waves then decay at
their true rate, and the w² / 12 cancels the leading error of trilinear elements.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from torch import Tensor

from volfluid.core.maths.conjugate_gradients import CompiledConjugateGradients
from volfluid.core.maths.iteration import Lookahead
from volfluid.core.maths.tensors import add_rows
from volfluid.core.pytorch.autograd import value_of
from volfluid.solids.distance_kernels import boundaries_of
from volfluid.solvers.control import Control
from volfluid.solvers.flip.bins import CELL_WIDTH
from volfluid.solvers.flip.stencils import Stencils
from volfluid.solvers.flip.viscous.drag import WallDrag
from volfluid.solvers.flip.viscous.elements import body_labels, strain_rates
from volfluid.solvers.flip.viscous.pairs import BARE_DRAG_FACTOR, find_pairs
from volfluid.solvers.flip.viscous.regimes import MAX_DIFFUSION, is_thin
from volfluid.solvers.flip.viscous.system import ViscousSystem
from volfluid.solvers.grid.cut_cells import CutCells
from volfluid.solvers.liquid.forces import accelerate_particles
from volfluid.solvers.liquid.liquid_bodies import LiquidBodies
from volfluid.solvers.liquid.solver import StepResult
from volfluid.solvers.model import Model
from volfluid.solvers.state import State

_CELL_DIFFUSION = CELL_WIDTH**2 / 12
# In thin liquid the drag is explicit, which is stable for a ν dt below this, even in a corner.
_EXPLICIT_DIFFUSION = 0.05
# From this ν dt on, each body's rigid motion is solved for apart, and so is exact.
_RIGID_DIFFUSION = 4 * CELL_WIDTH**2
# The bulk viscosity, as a multiple of the viscosity. With it a column slumps 3 % faster than if it
# could not be compressed. The iterations grow as its root.
_BULK = 10.0
_TOLERANCE = 1e-2
# A wall with this ν dt holds any body in every direction in which it drags at all.
_FIRM_DIFFUSION = 1e6
# Thick liquid's particles are evened out in full where a step strains it by 1 over the first of
# these, or compresses it by 1 over the second. So a body that does not flow keeps its shape.
_SHIFT_PER_STRAIN = 10.0
_SHIFT_PER_COMPRESSION = 50.0


@dataclass(frozen=True, eq=False)
class InviscidStep:
    """A step that has had all forces but viscosity, and its grid."""

    start: State
    control: Control
    result: StepResult
    stencils: Stencils
    cuts: CutCells


class _Flow(NamedTuple):
    """What the solve gives."""

    velocities: Tensor  # (N, 3) of the smooth field at the particles
    deformation: Tensor  # (C, 4) that field, or what is left of it besides rigid motions


class Viscosity:
    """Lets viscosity and the drag of walls act on the steps of one model."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._has_meshes = any(solid.grid is not None for solid in model.obstacles.solids)
        self._solver = CompiledConjugateGradients(_TOLERANCE)
        self._labelling = Lookahead()

    def apply(self, step: InviscidStep) -> StepResult:
        """Return the step's result with viscosity."""
        diffusion = min(value_of(self._model.viscosity) * step.control.dt, MAX_DIFFUSION)
        if is_thin(self._model) and diffusion < _EXPLICIT_DIFFUSION:
            return self._with_drag_alone(step, diffusion)

        particles = step.result.state.particles
        share = diffusion / (diffusion + _CELL_DIFFUSION)
        of_elements = particles.pressure.new_full((len(step.stencils.corners),), diffusion / share)
        drag = self._wall_drag(step, of_elements)
        system = ViscousSystem(step.stencils, drag, of_elements, share * _BULK)
        if diffusion < _RIGID_DIFFUSION:
            flow = self._solve_whole(system, particles.velocities)
        else:
            flow = self._solve_by_bodies(system, step, diffusion)

        dt = step.control.dt
        divergence, shear_rate = strain_rates(step.stencils, system.elements, flow.deformation)
        bulk_pressure = (-share * system.elements.bulk / dt) * of_elements * divergence
        strain = dt * (_SHIFT_PER_STRAIN * shear_rate + _SHIFT_PER_COMPRESSION * divergence.abs())
        kept_drift = (1 - share + strain).clamp_max(1)

        bins = step.stencils.bins
        state = step.result.state.with_particles(
            velocities=flow.velocities.float().lerp(particles.velocities, 1 - share),
            pressure=particles.pressure + bulk_pressure.index_select(0, bins),
        )
        drift = step.result.drift
        if drift is not None:
            drift = drift * kept_drift.index_select(0, bins)[:, None]
        return replace(step.result, state=state, drift=drift, may_pull=True)

    def _with_drag_alone(self, step: InviscidStep, diffusion: float) -> StepResult:
        state = step.result.state
        velocities = state.particles.velocities
        of_elements = velocities.new_full(
            (len(step.stencils.corners),), BARE_DRAG_FACTOR * diffusion
        )
        drag = self._wall_drag(step, of_elements)
        impulses = drag.on_particles(velocities)
        state = state.with_particles(velocities=add_rows(velocities, drag.rows, impulses.float()))
        return replace(step.result, state=state)

    def _wall_drag(self, step: InviscidStep, diffusion: Tensor) -> WallDrag:
        """Return the drag, for each element's (C,) viscosity times the step's length."""
        state = step.result.state
        driven = step.control.driven
        pairs = find_pairs(
            step.stencils,
            step.cuts,
            boundaries_of(state.bodies.obstacles, self._model.device),
            self._has_meshes,
            state.particles.positions,
            driven.share if driven else None,
        )
        of_pairs = diffusion[step.stencils.bins[pairs.rows]]
        return WallDrag(pairs, of_pairs, state, step.control, None)

    def _solve_whole(self, system: ViscousSystem, velocities: Tensor) -> _Flow:
        source = system.source(velocities, system.drag.pull)
        field = system.solve(self._solver, source, system.smoothed(velocities))
        return _Flow(system.at_particles(field), field)

    def _solve_by_bodies(
        self, system: ViscousSystem, step: InviscidStep, diffusion: float
    ) -> _Flow:
        """Find each body's rigid motion, and leave only the deformation to conjugate gradients.

        They leave a share of their first error, which would otherwise be a share of g dt, however
        slowly the liquid flows.
        """
        particles = step.result.state.particles
        labels = system.drag.joined_by_free_solids(body_labels(step.stencils, self._labelling))
        bodies = LiquidBodies(particles.positions, labels, system.drag)

        # A pressure cannot push or turn a body in a way that no wall resists. The grid's errors do.
        unpressed = accelerate_particles(self._model, step.start, step.control)
        by_pressure = particles.velocities - unpressed
        stray = bodies.unresisted_part(by_pressure, _FIRM_DIFFUSION / diffusion)
        momenta = particles.velocities - stray

        rigid = bodies.respond(momenta, step.control.dt)
        source = system.source(momenta - rigid, system.drag.on_particles(rigid))
        last = system.smoothed(bodies.deforming_part(step.start.particles.velocities).float())
        field = system.solve(self._solver, source, system.scaled_to_fit(source, last))
        return _Flow(rigid + system.at_particles(field), field)
