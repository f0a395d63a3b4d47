"""Viscosity, which acts after the pressure. Lengths are in particle spacings.

The projection has by then taken away all forces that a pressure balances in thin liquid, such as a
pool's weight. Since viscosity comes last, whatever is left moves the liquid less the thicker it is.
The rest of the pressure grows with the viscosity. It is that of a bulk viscosity, and where that is
not enough, `squeezing` adds more.

The solve gives a smooth field. A particle that took it would lose all its motion within a cell, at
any viscosity. So the solve has the diffusion ν dt + w² / 12, for a cell's width w, and a particle
goes only the *share* ν dt / (ν dt + w² / 12) of the way to the field. Long waves then decay at
their true rate, and the w² / 12 cancels the leading error of trilinear elements.
"""

from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.maths.conjugate_gradients import CompiledConjugateGradients
from volfluid.core.maths.iteration import Lookahead
from volfluid.core.maths.tensors import add_rows
from volfluid.core.pytorch.autograd import value_of
from volfluid.core.pytorch.transfer import to_host, upload
from volfluid.solvers.flip.bins import CELL_WIDTH, FULL_CELL
from volfluid.solvers.flip.viscous.bodies import ThickBodies, body_labels
from volfluid.solvers.flip.viscous.drag import WallDrag
from volfluid.solvers.flip.viscous.elements import StrainRates, strain_rates
from volfluid.solvers.flip.viscous.inviscid import InviscidStep
from volfluid.solvers.flip.viscous.pairs import BARE_DRAG_FACTOR, find_pairs
from volfluid.solvers.flip.viscous.regimes import MAX_DIFFUSION, is_thin
from volfluid.solvers.flip.viscous.squeezing import Squeezing
from volfluid.solvers.flip.viscous.system import Flow, ViscousSystem
from volfluid.solvers.liquid.forces import accelerate_particles
from volfluid.solvers.liquid.solver import StepResult
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import with_impulses
from volfluid.solvers.state import BodyState

_CELL_DIFFUSION = CELL_WIDTH**2 / 12
# In thin liquid the drag is explicit, which is stable for a ν dt below this, even in a corner.
_EXPLICIT_DIFFUSION = 0.05
# The projection's pressure misses the share 12 ν dt / h² of a flow that is forced through a gap h.
# Below this ν dt, that is under 5 % for a gap of four cells.
_SQUEEZING_DIFFUSION = CELL_WIDTH**2 / 16
# From this ν dt on, each body's rigid motion is solved for apart, and so is exact.
_RIGID_DIFFUSION = 4 * CELL_WIDTH**2
# The bulk viscosity, as a multiple of the viscosity. With it a column slumps 3 % faster than if it
# could not be compressed. The iterations grow as its root.
_BULK = 10.0
_TOLERANCE = 3e-3  # of the first residual. With 1e-2 a disc loses 1e-4 of its spin in each step
# Thick liquid's particles are evened out in full where a step strains it by 1 over the first of
# these, or compresses it by 1 over the second. So a body that does not flow keeps its shape.
_DRIFT_PER_STRAIN = 10.0
_DRIFT_PER_COMPRESSION = 50.0


class Viscosity:
    """Lets viscosity and the drag of walls act on the steps of one model."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._solver = CompiledConjugateGradients(_TOLERANCE)
        self._labelling = Lookahead()

    def apply(self, step: InviscidStep) -> StepResult:
        """Return the step's result with viscosity."""
        diffusion = min(value_of(self._model.viscosity) * step.control.dt, MAX_DIFFUSION)
        if is_thin(self._model) and diffusion < _EXPLICIT_DIFFUSION:
            return self._with_drag_alone(step, diffusion)

        share = diffusion / (diffusion + _CELL_DIFFUSION)
        of_elements = _for_each_element(step, diffusion / share)
        drag = self._wall_drag(step, of_elements)
        system = ViscousSystem(step.stencils, drag, of_elements, share * _BULK, self._solver)

        bodies = None
        if diffusion < _RIGID_DIFFUSION:
            flow = _solve_whole(step, system)
        else:
            labels = body_labels(step.stencils, self._labelling)
            bodies = ThickBodies(self._model, step, labels, drag, diffusion)
            flow = _solve_by_bodies(self._model, step, system, bodies)
        if diffusion > _SQUEEZING_DIFFUSION:
            # A pool at rest needs no correction. Its noise is below what one cell's weight drives.
            creep = (1 - share) * self._model.g * step.control.dt
            flow = Squeezing(step, system, bodies).corrected(flow, least_speed=creep)
        return _with_flow(step, system, flow, share)

    def _with_drag_alone(self, step: InviscidStep, diffusion: float) -> StepResult:
        """Let the walls with no slip drag thin liquid, explicitly."""
        state = step.result.state
        before = state.particles.velocities
        drag = self._wall_drag(step, _for_each_element(step, BARE_DRAG_FACTOR * diffusion))
        impulses = drag.on_particles(before)
        state = state.with_particles(velocities=add_rows(before, drag.rows, impulses.float()))
        bodies = _pushed_solids(step, drag.on_solids(impulses))
        return replace(step.result, state=replace(state, bodies=bodies))

    def _wall_drag(self, step: InviscidStep, diffusion: Tensor) -> WallDrag:
        """Return the drag, for each element's (C,) viscosity times the step's length."""
        state = step.result.state
        driven = step.control.driven
        pairs = find_pairs(
            step.stencils,
            step.work.cuts,
            state.bodies.obstacles,
            state.particles.positions,
            driven.share if driven else None,
        )
        of_pairs = diffusion[step.stencils.bins[pairs.rows]]
        response = step.result.body_response
        inverse_mass = response.inverse_mass if response and self._model.bodies.any_free else None
        return WallDrag(pairs, of_pairs, state, step.control, inverse_mass)


def _for_each_element(step: InviscidStep, value: float) -> Tensor:
    values: Tensor = step.stencils.weights.new_full((len(step.stencils.corners),), value)
    return values


def _flow_of(system: ViscousSystem, velocities: Tensor, deformation: Tensor) -> Flow:
    on_solids = system.drag.on_solids(system.drag.on_particles(velocities))
    return Flow(velocities.float(), deformation, deformation.new_zeros(len(velocities)), on_solids)


def _solve_whole(step: InviscidStep, system: ViscousSystem) -> Flow:
    velocities = step.result.state.particles.velocities
    field = system.solve(system.source(velocities, system.drag.pull), system.smoothed(velocities))
    return _flow_of(system, system.at_particles(field), field)


def _solve_by_bodies(
    model: Model, step: InviscidStep, system: ViscousSystem, bodies: ThickBodies
) -> Flow:
    """Find each body's rigid motion, and leave only the deformation to conjugate gradients.

    They leave a share of their first error, which would otherwise be a share of g dt, however
    slowly the liquid flows.
    """
    dt = step.control.dt
    pressed = step.result.state
    unpressed = accelerate_particles(model, step.start, step.control)
    loads = pressed.bodies.loads
    on_solids = None if loads is None else upload(dt * loads, model.device, torch.float64)
    momenta = unpressed + bodies.balanced(pressed.particles.velocities - unpressed, on_solids)

    rigid = bodies.rigid.respond(momenta, step.control.duration)
    source = system.source(momenta - rigid, system.drag.on_particles(rigid))
    last = system.smoothed(bodies.rigid.deforming_part(step.start.particles.velocities).float())
    field = system.solve(source, system.scaled_to_fit(source, last))
    return _flow_of(system, rigid + system.at_particles(field), field)


def _with_flow(step: InviscidStep, system: ViscousSystem, flow: Flow, share: float) -> StepResult:
    """Return the step's result, once the liquid has gone a `share` of the way to a `flow`."""
    state = step.result.state
    velocities = flow.velocities.lerp(state.particles.velocities, 1 - share).contiguous()
    bodies = _pushed_solids(step, share * flow.on_solids)

    rates = strain_rates(step.stencils, system.elements, flow.deformation)
    bulk_impulse = -system.elements.bulk * system.diffusion * rates.divergence
    pressure_impulse = flow.pressure_impulse + bulk_impulse.index_select(0, step.stencils.bins)
    return replace(
        step.result,
        state=replace(state.with_particles(velocities=velocities), bodies=bodies),
        extra_impulse=share * pressure_impulse,
        drift=_kept_drift(step, rates, share),
        may_pull=True,
    )


def _pushed_solids(step: InviscidStep, impulses: Tensor) -> BodyState:
    """Return the solids after (S, 6) `impulses`."""
    bodies = step.result.state.bodies
    response = step.result.body_response
    if response is None:  # no solid is free or named
        return bodies
    return with_impulses(bodies, response.inverse_mass, to_host(impulses)[0], step.control.dt)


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
    kept = (1 - share + step.control.duration * rate).clamp_max(1)
    kept_drift: Tensor = drift * kept.index_select(0, step.stencils.bins)[:, None]
    return kept_drift
