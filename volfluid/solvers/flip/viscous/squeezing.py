"""The pressure that squeezes thick liquid through a gap or a pipe. Lengths are in spacings.

A bulk viscosity carries a push only about as far as the gap is wide. Where that leaves the liquid
compressed, the projection's matrix turns the compression into a trial pressure, as Darcy's law
would. The viscous system gives the flow that each trial drives, and the trials are combined so as
to leave the least compression. A pressure's gradient is used, and not its stress in the elements,
which their uneven numbers of particles would turn into noise.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import greater
from volfluid.core.maths.tensors import fixed_sum, length
from volfluid.core.runtime import Cost, Floats, Quads, Vec6, kernel, qd, schedule
from volfluid.solvers.flip.bins import CELL_WIDTH, FULL_CELL
from volfluid.solvers.flip.projection import fall_across
from volfluid.solvers.flip.separation import MEETS_AIR
from volfluid.solvers.flip.stencils import interpolate, scatter
from volfluid.solvers.flip.surface import Liquid, faces_of
from volfluid.solvers.flip.transfer import Moments
from volfluid.solvers.flip.updates import LEAST_CONTACT
from volfluid.solvers.flip.viscous.bodies import ThickBodies
from volfluid.solvers.flip.viscous.elements import strain_rates
from volfluid.solvers.flip.viscous.inviscid import InviscidStep
from volfluid.solvers.flip.viscous.system import Flow, ViscousSystem
from volfluid.solvers.grid.blocks import LANES, BlockGrid
from volfluid.solvers.grid.cut_cells import CutCells
from volfluid.solvers.grid.poisson import Accuracy

# A flow's error is the share of it that a projection would take away. Below the first share nothing
# is corrected, and from the second on all is.
_SLIGHT, _GRAVE = 0.04, 0.08
_MOST_TRIALS = 8  # each costs a viscous solve. A pipe that is eight times as long as wide takes 5
_ROUNDING = 1e-3  # of a flow's mean velocity, below which its other motion does not count
_OF_TRIAL = Accuracy(tolerance=0.05)


@kernel
def _find_pushes(
    grid: BlockGrid,
    cuts: CutCells,
    moments: Moments,
    liquid: Liquid,
    impulse: Floats,
    pushes: Quads,
) -> None:
    """Write the velocity that an `impulse` gives each liquid cell, and 1."""
    schedule(Cost.LIGHT)
    for cell in range(LANES, pushes.shape[0]):
        if liquid.is_liquid[cell]:
            faces = faces_of(grid, cuts, moments, liquid, cell)
            shares = faces.open_shares
            flows = shares * fall_across(impulse, Vec6(0.0), faces, cell)
            push = (flows[:3] + flows[3:]) / greater(shares[:3] + shares[3:], 1.0)
            pushes[cell] = qd.Vector([push.x, push.y, push.z, 1.0])


class _Excess(NamedTuple):
    """The compression in a flow."""

    inflow: Tensor  # (C,) float64, as the projection's right side has it
    impulse: Tensor  # that the projection would answer with, on all cells of the workspace
    speed: float  # the root of the mean square of the velocities that this would give


class Squeezing:
    """Corrects the flows of one step's viscous system."""

    def __init__(
        self, step: InviscidStep, system: ViscousSystem, bodies: ThickBodies | None
    ) -> None:
        self._step = step
        self._system = system
        self._bodies = bodies
        self._is_liquid = step.work.liquid.is_liquid[: len(step.stencils.corners)]

    def corrected(self, flow: Flow, least_speed: float) -> Flow:
        """Return the `flow` with the pressure that it lacks, if it lacks much.

        One that is slower than the `least_speed` is judged as if it had that.
        """
        speed = max(_spread_of(flow.velocities), least_speed)
        excess = self._excess(self._inflow(flow))
        if not excess.speed > _SLIGHT * speed:
            return flow
        weight = float(np.interp(excess.speed, [_SLIGHT * speed, _GRAVE * speed], [0, 1]))

        # Each trial is made orthogonal to those before it, by the inflows that they cause.
        trials: list[tuple[Flow, Tensor]] = []
        while len(trials) < _MOST_TRIALS and excess.speed > _SLIGHT * speed:
            trial = self._driven_by(excess.impulse / excess.speed)
            effect = self._inflow(trial)
            for earlier, its_effect in trials:
                multiple = _least_squares(its_effect, effect)
                trial = trial.plus(multiple, earlier)
                effect = effect + multiple * its_effect
            trials.append((trial, effect))

            multiple = _least_squares(effect, excess.inflow)
            flow = flow.plus(weight * multiple, trial)
            excess = self._excess(excess.inflow + multiple * effect)
        return flow

    def _inflow(self, flow: Flow) -> Tensor:
        """Return the (C,) float64 flow into each liquid cell, as a velocity through one face."""
        stencils = self._step.stencils
        divergence = strain_rates(stencils, self._system.elements, flow.deformation).divergence
        of_particles = divergence.index_select(0, stencils.bins)
        if self._step.control.driven:  # a nozzle is a source of liquid
            of_particles = of_particles * (1 - self._step.control.driven.share)
        growth = scatter(stencils, of_particles[:, None].expand(-1, 3))[:, 0].double()
        inflow: Tensor = -growth * self._is_liquid / CELL_WIDTH**2
        return inflow

    def _excess(self, inflow: Tensor) -> _Excess:
        """Solve the projection's equation for an `inflow`."""
        work = self._step.work
        # In a full vessel, no pressure undoes the mean.
        mean = fixed_sum(inflow) / self._is_liquid.sum().clamp_min(1)
        in_full_vessel = (1 - work.survey[MEETS_AIR]) * mean * self._is_liquid

        source = torch.zeros_like(work.equations.inflow)
        source[: len(inflow)] = inflow - in_full_vessel
        impulse = torch.zeros_like(source)
        work.poisson.solve(source, impulse, _OF_TRIAL)

        squares = FULL_CELL * fixed_sum(source[: len(inflow)].double() * impulse[: len(inflow)])
        speed = math.sqrt(max(float(squares), 0.0) / len(self._step.stencils.bins))
        return _Excess(inflow, impulse, speed)

    def _driven_by(self, unit_impulse: Tensor) -> Flow:
        """Return the flow that a trial pressure drives, whose velocities would be about 1."""
        step = self._step
        work = step.work
        system = self._system
        drag = system.drag
        nodes = len(self._is_liquid)

        # The pressure grows with the viscosity, so that the flow is of a size that float32 holds.
        impulse = unit_impulse * system.diffusion.amax()
        pushes = impulse.new_zeros((nodes, 4))
        _find_pushes(work.grid, work.cuts, work.moments, work.liquid, impulse, pushes)
        pushed, contact = interpolate(step.stencils, pushes).split([3, 1], 1)
        contact = contact.clamp_min(LEAST_CONTACT)
        on_particles = pushed / contact
        on_solids = step.solids.pressure_on_solids(impulse).double() if step.solids else None
        if self._bodies:
            on_particles = self._bodies.balanced(on_particles, on_solids)

        pull = drag.passed_on(on_solids)
        field = system.solve(system.source(on_particles, pull))
        velocities = system.at_particles(field)
        wrenches = drag.on_solids(pull - drag.resistance(velocities[drag.rows].double()))
        if on_solids is not None:
            wrenches = wrenches + on_solids

        at_particles = interpolate(step.stencils, impulse[:nodes, None].repeat(1, 4))[:, 0]
        return Flow(velocities, field, CELL_WIDTH * at_particles / contact[:, 0], wrenches)


def _spread_of(velocities: Tensor) -> float:
    """Return the root of the mean square of (N, 3) `velocities` about their mean."""
    means = torch.stack([fixed_sum(along) for along in velocities.unbind(1)]) / len(velocities)
    variance = fixed_sum((velocities - means) ** 2) / len(velocities)
    return float(variance.sqrt() + _ROUNDING * length(means))


def _least_squares(vector: Tensor, target: Tensor) -> float:
    """Return the multiple of a `vector` whose sum with a `target` is least."""
    return -float(fixed_sum(vector * target) / fixed_sum(vector**2).clamp_min(1e-300))
