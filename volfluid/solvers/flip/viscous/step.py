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
from volfluid.core.pytorch.transfer import to_host
from volfluid.solids.distance_kernels import boundaries_of
from volfluid.solvers.control import Control
from volfluid.solvers.flip.bins import CELL_WIDTH, FULL_CELL
from volfluid.solvers.flip.stencils import Stencils
from volfluid.solvers.flip.viscous.drag import WallDrag
from volfluid.solvers.flip.viscous.elements import StrainRates, body_labels, strain_rates
from volfluid.solvers.flip.viscous.pairs import BARE_DRAG_FACTOR, find_pairs
from volfluid.solvers.flip.viscous.regimes import MAX_DIFFUSION, is_thin
from volfluid.solvers.flip.viscous.system import ViscousSystem
from volfluid.solvers.grid.cut_cells import CutCells
from volfluid.solvers.liquid.forces import accelerate_particles
from volfluid.solvers.liquid.liquid_bodies import LiquidBodies
from volfluid.solvers.liquid.solver import StepResult
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import with_impulses
from volfluid.solvers.state import BodyState, State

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
_DRIFT_PER_STRAIN = 10.0
_DRIFT_PER_COMPRESSION = 50.0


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
        of_elements = _for_each_element(step, diffusion / share)
        drag = self._wall_drag(step, of_elements)
        system = ViscousSystem(step.stencils, drag, of_elements, share * _BULK)
        if diffusion < _RIGID_DIFFUSION:
            flow = self._solve_whole(system, particles.velocities)
        else:
            flow = self._solve_by_bodies(system, step, diffusion)

        rates = strain_rates(step.stencils, system.elements, flow.deformation)
        bulk_viscosity = (share * system.elements.bulk / step.control.dt) * of_elements
        suction = (bulk_viscosity * rates.divergence).index_select(0, step.stencils.bins)
        state = step.result.state.with_particles(
            velocities=flow.velocities.float().lerp(particles.velocities, 1 - share),
            pressure=particles.pressure - suction,
        )
        bodies = _dragged_solids(step, drag, flow.velocities, share)
        drift = _kept_drift(step, rates, share)
        return replace(step.result, state=replace(state, bodies=bodies), drift=drift, may_pull=True)

    def _with_drag_alone(self, step: InviscidStep, diffusion: float) -> StepResult:
        """Let the walls with no slip drag thin liquid, explicitly."""
        state = step.result.state
        before = state.particles.velocities
        drag = self._wall_drag(step, _for_each_element(step, BARE_DRAG_FACTOR * diffusion))
        after = add_rows(before, drag.rows, drag.on_particles(before).float())
        bodies = _dragged_solids(step, drag, before, share=1.0)
        state = state.with_particles(velocities=after)
        return replace(step.result, state=replace(state, bodies=bodies))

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
        response = step.result.body_response
        inverse_mass = response.inverse_mass if response and self._model.bodies.any_free else None
        return WallDrag(pairs, of_pairs, state, step.control, inverse_mass)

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


def _for_each_element(step: InviscidStep, value: float) -> Tensor:
    values: Tensor = step.stencils.weights.new_full((len(step.stencils.corners),), value)
    return values


def _dragged_solids(
    step: InviscidStep, drag: WallDrag, velocities: Tensor, share: float
) -> BodyState:
    """Return the solids after a `share` of their drag on particles with (N, 3) `velocities`."""
    bodies = step.result.state.bodies
    response = step.result.body_response
    if response is None:  # no solid is free or named
        return bodies
    (impulses,) = to_host(drag.on_solids(drag.on_particles(velocities)))
    return with_impulses(bodies, response.inverse_mass, share * impulses, step.control.dt)


def _kept_drift(step: InviscidStep, rates: StrainRates, share: float) -> Tensor | None:
    """Return as much of the drift as the liquid's flow calls for, since it evens out particles.

    Liquid that is compressed in one place must make way everywhere, as along a pipe.
    """
    drift = step.result.drift
    if drift is None:
        return None
    fill = step.stencils.starts.diff() / FULL_CELL
    compression = (fill * rates.divergence.abs()).amax()
    rate = _DRIFT_PER_STRAIN * rates.shear + _DRIFT_PER_COMPRESSION * compression
    kept = (1 - share + step.control.dt * rate).clamp_max(1)
    kept_drift: Tensor = drift * kept.index_select(0, step.stencils.bins)[:, None]
    return kept_drift
