"""The FLIP solver, as the rest of a simulation sees it. `step.py` has the algorithm."""

from dataclasses import replace

from volfluid.core.errors import InputError
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.scene.settings import SimulationSettings
from volfluid.solvers.control import Control
from volfluid.solvers.flip.solids.coupling import without_liquid
from volfluid.solvers.flip.solids.placement import place_grid
from volfluid.solvers.flip.step import Buffers, FlipStep
from volfluid.solvers.flip.time_step import CFL, SOLID_CFL, longest_step
from volfluid.solvers.flip.workspace import GridSize
from volfluid.solvers.liquid.solver import LiquidSolver, StepResult
from volfluid.solvers.model import Model
from volfluid.solvers.state import State

_BYTES_PER_PARTICLE = 250
_BYTES_FOR_TENSION = 100
_BYTES_FOR_STENCILS = 300  # paste peaks at that much more than water, and honey at 110
_WATERY = 1e-5  # m²/s. A run that is large enough for memory to matter skips a viscosity below this


class Flip(LiquidSolver):
    """Particles that carry the liquid, and a sparse staggered grid that keeps it incompressible."""

    most_particles = 100_000_000
    prepares_idempotently = True
    takes_long_steps = True
    solid_speed_weight = CFL / SOLID_CFL

    def __init__(self, model: Model, *, differentiable: bool = False) -> None:
        if differentiable:
            raise InputError('gradients: "flip" has none; set fluid.solver = "dfsph"')
        if model.backend != "compiled":
            raise InputError('"flip" runs only as kernels; use the backend "compiled", or "dfsph"')
        super().__init__(model)
        self._buffers = Buffers.of(model, GridSize.likely_for(0))

    @classmethod
    def bytes_per_particle(cls, settings: SimulationSettings) -> int:
        fluid = settings.fluid
        for_tension = _BYTES_FOR_TENSION if fluid.surface_tension else 0
        has_stencils = fluid.viscosity > _WATERY or fluid.diffusivity or settings.dissolve
        return _BYTES_PER_PARTICLE + for_tension + (_BYTES_FOR_STENCILS if has_stencils else 0)

    def cfl_time_step(
        self, model: Model, state: State, top_speed: float, mean_pressure: float
    ) -> float:
        return longest_step(model, state, top_speed)

    def max_time_step(
        self, model: Model, state: State, top_speed: float, mean_pressure: float = 0.0
    ) -> float:
        """Return `cfl_time_step`, which has this solver's own limit for surface tension."""
        return self.cfl_time_step(model, state, top_speed, mean_pressure)

    def prepare(self, model: Model, state: State, batch: ReadBackBatch) -> State:
        """Make the grid around the particles, and sort them into its bins.

        A grid that has overflowed its buffers is made again in larger ones, to the same result.
        """
        particles = state.particles
        if len(particles) == 0:
            return state
        placement = place_grid(model, state)
        margin = 1 if self._buffers.tension else 0

        needed = GridSize.likely_for(len(particles))
        order = None
        while order is None:
            self._make_room(model, needed)
            order, needed = self._buffers.work.sort(placement, particles.positions, margin, batch)
        return replace(state, particles=particles.take(order))

    def step(self, model: Model, state: State, control: Control) -> StepResult:
        """Find the particles' velocities after one step, and how they travel during it."""
        if len(state.particles) == 0:
            return StepResult(replace(state, bodies=without_liquid(model, state, control)))
        return FlipStep(model, state, control, self._buffers).take()

    def _make_room(self, model: Model, needed: GridSize) -> None:
        size = self._buffers.work.size
        if not size.holds(needed):
            del self._buffers  # before the larger ones take their memory
            self._buffers = Buffers.of(model, size.grown_for(needed))
