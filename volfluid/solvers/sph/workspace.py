"""The buffers of an SPH solver, and the context that the stages of one step share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.maths.conjugate_gradients import make_conjugate_gradients
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import Scalar, value_of
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.solvers.control import Control
from volfluid.solvers.liquid.solver import Capillarity
from volfluid.solvers.model import Model
from volfluid.solvers.sph.coupling import SolidCoupling, any_may_strike, list_solid_pairs
from volfluid.solvers.sph.operators.backends import make_operators
from volfluid.solvers.sph.operators.reference import SphOperators
from volfluid.solvers.state import State
from volfluid.solvers.walls.reference import WallContact, Walls, wall_profile

# Of the first residual in the implicit solve for viscosity, which starts from the last step's flow.
# At 0.1 a thread of honey no longer coils.
_VISCOUS_TOLERANCE = 3e-2


class _Boundary(NamedTuple):
    """What the prepared particles feel of the walls and the solids."""

    contact: WallContact
    profile: Tensor  # that the contact was found with
    # Reads back how many `SolidPairs` there are. It is None if no solid moves.
    read_pair_count: Callable[[], NDArray[Any]] | None
    # Reads back `any_may_strike`. It is None if no solid is free.
    read_may_strike: Callable[[], NDArray[Any]] | None


@dataclass(frozen=True, eq=False)
class SphContext:
    """What the stages of one SPH step read. The solids that they change are a `SolidCoupling`.

    Attributes:
        state: at the start of the step, with the particles in the order of the `operators`.
        contact: what each particle feels of the walls and the solids.
        viscosity: the model's, or the solver's least if that is greater.
        capillarity: what surface tension does in this step, if the liquid has any.
    """

    model: Model
    state: State
    control: Control
    workspace: "SphWorkspace"
    contact: WallContact
    viscosity: Scalar
    capillarity: Capillarity | None = None

    @property
    def dt(self) -> float:
        return self.control.dt

    @functools.cached_property
    def last_impulse(self) -> Tensor:
        """The last step's (N,) pressure, times this step's length."""
        return self.dt * self.state.particles.pressure

    @property
    def operators(self) -> SphOperators:
        return self.workspace.operators


class SphWorkspace:
    """Neighbour lists and linear solvers, whose buffers are reused from step to step.

    Attributes:
        operators: sums over the neighbours of the particles last given to `find_neighbours`.
        viscous_solver: for implicit viscosity.
    """

    _boundary: _Boundary

    def __init__(self, model: Model, walls: Walls, *, differentiable: bool) -> None:
        self.walls = walls
        self.operators = make_operators(model.backend, differentiable=differentiable)
        self.viscous_solver = make_conjugate_gradients(
            model.backend, _VISCOUS_TOLERANCE, differentiable=differentiable
        )

    def find_neighbours(
        self, model: Model, state: State, kernel: Smoothing, batch: ReadBackBatch
    ) -> State:
        """Sort the particles into their cells, and find their neighbours and the walls."""
        order, positions = self.operators.sort(state.particles.positions)
        particles = state.particles.take(order, positions)

        profile = wall_profile(kernel)
        contact = self.walls.contact(state.bodies.obstacles, positions, profile)
        read_pair_count = None
        read_may_strike = None
        if model.bodies.any_moves:
            read_pair_count = batch.add(contact.moving_count.sum())
        if model.bodies.any_free:
            read_may_strike = batch.add(any_may_strike(contact, profile))
        self._boundary = _Boundary(contact, profile, read_pair_count, read_may_strike)

        self.operators.list_pairs(batch)
        return replace(state, particles=particles)

    def begin_step(
        self, model: Model, state: State, control: Control, least_viscosity: float
    ) -> tuple[SphContext, SolidCoupling | None]:
        """Return a step's context, and the solids if any of them moves.

        The `state` has the particles that `find_neighbours` last returned.
        """
        viscosity = model.viscosity
        if value_of(viscosity) < least_viscosity:
            viscosity = least_viscosity

        solids = self._couple_solids(model, state, control)
        read_may_strike = self._boundary.read_may_strike
        if solids and read_may_strike and read_may_strike():
            state = state.with_particles(velocities=solids.stop_strikes(state.particles.velocities))
        return SphContext(model, state, control, self, self._boundary.contact, viscosity), solids

    def _couple_solids(self, model: Model, state: State, control: Control) -> SolidCoupling | None:
        contact, profile, read_pair_count, _ = self._boundary
        if read_pair_count is None:
            return None
        obstacles = state.bodies.obstacles
        positions = state.particles.positions
        count = int(read_pair_count())
        pairs = list_solid_pairs(self.walls, obstacles, positions, profile, contact, count)
        return SolidCoupling(model, state, control, pairs)
