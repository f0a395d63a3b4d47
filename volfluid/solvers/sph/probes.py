"""What probes must know of SPH, whose walls act on each particle. Lengths are in spacings."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import symmetric_times
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import value_of
from volfluid.core.pytorch.transfer import to_host, upload_like
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.liquid.probes import Probes, SolvedStep
from volfluid.solvers.liquid.solver import WallFriction
from volfluid.solvers.model import Model
from volfluid.solvers.walls.backends import make_walls
from volfluid.solvers.walls.reference import wall_profile

# A particle that is wedged between walls has more pressure than the liquid around it: a tenth more
# in an edge, and up to 60 % in a corner. Its weight is a Gaussian of its `_wedging`, of this width.
# The least weight serves where no other particle is near.
_TRUST_WIDTH = 0.25
_LEAST_TRUST = 1e-3
# Walls are looked for at these offsets from a particle, since a mesh shows only its nearest face.
_FEELERS = 0.25 * np.vstack([np.eye(3), -np.eye(3)])


def _only_solid(obstacles: Obstacles, index: int) -> Obstacles:
    """Return obstacles whose wall contact singles out one solid: its gradient, and its drag."""
    solids = [
        replace(other, moves=False, solid=replace(other.solid, slip=True))
        for other in obstacles.solids
    ]
    solids[index] = replace(obstacles.solids[index], moves=True)
    return replace(obstacles, tank_slips=True, solids=tuple(solids))


def _wedging(virial: Tensor) -> Tensor:
    """Return how far walls press on particles from several directions, by their (N, 6) `virial`.

    It is 0 at one wall or none, up to 1/2 at two that meet squarely, and up to 2/3 at three.
    """
    squared_trace = virial[:, :3].sum(1) ** 2
    squared_norm = virial[:, :3].square().sum(1) + 2 * virial[:, 3:].square().sum(1)
    return (squared_trace - squared_norm) / (squared_trace + 1e-6)


class SphProbes(Probes):
    """Probes for particles that push on the walls by a `pressure_kernel`."""

    def __init__(self, model: Model, pressure_kernel: Smoothing) -> None:
        super().__init__(model)
        self._profile = wall_profile(pressure_kernel)
        self._walls_of_named_solids = {
            index: make_walls(model.backend, _only_solid(model.obstacles, index), model.device)
            for index in self.named_solids
        }

    def trust(self, step: SolvedStep, positions: Tensor) -> Tensor:
        """Return less for the particles that are wedged between walls."""
        feelers = (positions[:, None] + upload_like(_FEELERS, positions)).view(-1, 3)
        contact = self.walls.contact(step.start.bodies.obstacles, feelers, self._profile)
        wedging = _wedging(contact.virial.double().view(-1, len(_FEELERS), 6).sum(1))
        return torch.exp(-((wedging / _TRUST_WIDTH) ** 2)) + _LEAST_TRUST

    def blows(self, step: SolvedStep, points: Array) -> tuple[Tensor, Tensor]:
        """Return none, since the pressure stops liquid before it reaches a wall."""
        nothing = step.start.particles.positions[:0]
        return nothing, nothing

    def load(self, index: int, step: SolvedStep) -> Array:
        """Sum the pressure and the drag of the particles that touch a solid."""
        start, control, result = step
        loads = result.state.bodies.loads
        if self.model.bodies.is_free[index] and loads is not None:  # the solver has summed it
            return np.asarray(loads[index])

        obstacles = _only_solid(start.bodies.obstacles, index)
        walls = self._walls_of_named_solids[index]
        contact = walls.contact(obstacles, start.particles.positions, self._profile)
        touching = (contact.moving_solid >= 0).nonzero()[:, 0]

        friction = result.friction or WallFriction(
            value_of(self.model.viscosity), result.state.particles.velocities
        )
        drag = friction.viscosity * contact.drag[touching]
        dragged = friction.velocities
        if friction.curving is not None:
            dragged = dragged - friction.curving
        pressure = step.pressure
        attraction = pressure.new_zeros(6)
        if capillarity := result.capillarity:
            pressure = pressure + capillarity.pressure
            drag = drag + capillarity.line_drag[touching]
            if capillarity.wrenches is not None:
                attraction = capillarity.wrenches[index]

        gradient = contact.moving_gradient[touching]
        pushes = pressure[touching, None] * gradient
        if result.stress_impulse is not None:
            stress = result.stress_impulse[touching] / control.dt
            pushes = pushes + symmetric_times(stress, gradient)
        positions, velocities, pressure_forces, drag_rates, wrench = to_host(
            start.particles.positions[touching], dragged[touching], pushes, drag, attraction
        )

        arms = positions - obstacles.solids[index].position
        linear, angular = result.state.bodies.twists[index].reshape(2, 3)
        slip = velocities - linear - np.cross(angular, arms)
        forces = pressure_forces + drag_rates[:, None] * slip
        return np.asarray(np.hstack([forces.sum(0), np.cross(arms, forces).sum(0)]) + wrench)
