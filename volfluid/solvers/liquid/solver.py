"""What a liquid solver must do. Lengths are in particle spacings.

A solver is a subclass of `LiquidSolver`, and a line in `volfluid/scene/registries.py`. It holds
scratch buffers, such as neighbour lists or a grid, and nothing that a result depends on from one
step to the next: that belongs in the `State`.

In each step, `volfluid.solvers.stepping` calls `prepare`, `max_time_step`, `step` and `advect`.
Emitters, drains, probes, melting, moving the solids and saving all happen around those calls.
"""

import abc
import math
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from volfluid.core.limits import MOST_SIMULATED
from volfluid.core.pytorch.autograd import value_of
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.scene.settings import SimulationSettings
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.control import Control
from volfluid.solvers.liquid.probes import Probes
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import BodyResponse
from volfluid.solvers.state import ParticleState, State
from volfluid.solvers.walls.backends import make_walls

# A step is this share of √(ρ h³ / σ), the time scale of the shortest capillary wave.
_CAPILLARY_CFL = 0.3
# Or it is this share of μ h / σ, if that is longer: the time in which tension moves thick liquid by
# a spacing. At twice this, a drop stalls 6° to 9° short of its contact angle.
_VISCOUS_CAPILLARY_CFL = 0.1

_BYTES_PER_PARTICLE = 900  # with neighbour lists; a dam break of 350,000 particles peaks near this
_BYTES_FOR_TENSION = 2400  # more for each, which has about 270 neighbours under its wide kernel


@dataclass(frozen=True)
class SolveStats:
    """How one step's pressure solve went. In DFSPH that is the density solve."""

    iterations: int = 0
    density_error: float = 0.0  # the mean excess density that the step leaves, or that it found
    can_recover: bool = False  # whether later steps undo that excess, however great it is


@dataclass(frozen=True, eq=False)
class Capillarity:
    """What surface tension and wetting do during one step, to each particle and each solid.

    Attributes:
        acceleration: (N, 3) by the attraction of other particles and of the walls.
        pressure: (N,) with which the liquid resists that attraction at a flat surface. It pushes
            on the walls, but is no part of the liquid's own pressure.
        wall_fill: (N,) the share of each particle's cohesion kernel that walls fill.
        stray_pressure: (N,) that keeps apart particles which are too few to be compressed.
        line_drag: (N,) the rate at which the friction of a contact line brings a particle to the
            velocity of its wall.
        wrenches: (S, 6) the liquid's pull on the moving and the named solids, as a force and a
            torque about each one's position. It is None if there are no such solids.
    """

    acceleration: Tensor
    pressure: Tensor
    wall_fill: Tensor
    stray_pressure: Tensor
    line_drag: Tensor
    wrenches: Tensor | None


@dataclass(frozen=True, eq=False)
class WallFriction:
    """What the drag of walls with no slip went by. In thick liquid, any slip is a great force.

    Attributes:
        viscosity: that acted.
        velocities: (N, 3) on which it acted.
        curving: (N, 3) the mean velocity over the step of the solids' points at the particles, less
            their first velocity. It is None if it was taken as 0.
    """

    viscosity: float
    velocities: Tensor
    curving: Tensor | None = None


@dataclass(frozen=True, eq=False)
class StepResult:
    """What a solver's step gives. Each tensor has the rows of the state's particles.

    Attributes:
        state: with the new velocities and pressures, and the free solids' new twists. Its time is
            still the start's. Its materials may have diffused, and its positions may have been
            shifted to even them out, but `advect` has yet to move them.
        stats: of the pressure solve.
        extra_impulse: (N,) pressure times dt that acted besides the state's pressure, if any did.
            In DFSPH it is that of the divergence solve.
        stress_impulse: (N, 6) likewise, as symmetric tensors. Probes add both to a solid's load.
        friction: if it did not go by the model's viscosity and the state's velocities.
        capillarity: if the liquid has a surface tension. Probes add it to a solid's load.
        may_pull: whether the solver's pressure may be negative even with no surface tension.
        drift: (N, 3) by which the particles travel faster than their velocities, in this step. A
            solver that gives one lets `advect` overwrite it, and the state's velocities too.
        body_response: how the solids yield to any further impulses, if the solver tells that.
    """

    state: State
    stats: SolveStats = SolveStats()
    extra_impulse: Tensor | None = None
    stress_impulse: Tensor | None = None
    friction: WallFriction | None = None
    capillarity: Capillarity | None = None
    may_pull: bool = False
    drift: Tensor | None = None
    body_response: BodyResponse | None = None


class LiquidSolver(abc.ABC):
    """A way to take a liquid through one time step.

    A `differentiable` solver records a graph of its steps for torch's autograd.
    """

    # The scene keys that this solver reads and others may ignore.
    optional_keys: ClassVar[tuple[str, ...]] = ()
    # A solid's speed counts so many times for the length of a step.
    solid_speed_weight: ClassVar[float] = 1.0
    # As many as its 32-bit offsets allow. This and `bytes_per_particle` assume neighbour lists.
    most_particles: ClassVar[int] = MOST_SIMULATED
    # Whether a step from the particles that `prepare` has returned gives the same bytes. Those that
    # it was given are then freed.
    prepares_idempotently: ClassVar[bool] = False
    # Whether a step may carry the liquid many spacings. Such steps are those of the leapfrog scheme
    # (see `Control.dt`), and end where the tank's velocity jumps. A frame within one shows that
    # step's own pressure, and has its particles kept out of the solids.
    takes_long_steps: ClassVar[bool] = False
    # What to tell a user whose simulation has diverged, when nothing in the scene explains it.
    divergence_advice: ClassVar[str] = (
        "the particles are probably overcrowded; check that fluid.spacing matches them"
    )

    def __init__(self, model: Model, *, differentiable: bool = False) -> None:
        self.walls = make_walls(
            model.backend, model.obstacles, model.device, differentiable=differentiable
        )

    @classmethod
    def for_model(cls, model: Model) -> "LiquidSolver":
        """Return the solver for a run. A subclass may choose a variant that suits the `model`."""
        return cls(model)

    @classmethod
    def bytes_per_particle(cls, settings: SimulationSettings) -> int:
        """Return about the peak memory of a run, for each of its particles."""
        return _BYTES_PER_PARTICLE + (_BYTES_FOR_TENSION if settings.fluid.surface_tension else 0)

    def make_probes(self, model: Model) -> Probes:
        """Return what reads the scene's probes, and the loads on its named solids."""
        return Probes(model)

    def prepare(self, model: Model, state: State, batch: ReadBackBatch) -> State:
        """Fill the buffers that `step` needs, before the step's length is known.

        The particles may be put in another order. Whatever must be read back from the device
        should join the caller's `batch`, which then costs no further wait.
        """
        return state

    @abc.abstractmethod
    def cfl_time_step(
        self, model: Model, state: State, top_speed: float, mean_pressure: float
    ) -> float:
        """Return the longest step that the solver's CFL conditions allow."""

    def max_time_step(
        self, model: Model, state: State, top_speed: float, mean_pressure: float = 0.0
    ) -> float:
        """Return `cfl_time_step`, or less where explicit surface tension asks for it."""
        dt = self.cfl_time_step(model, state, top_speed, mean_pressure)
        tension = value_of(model.surface_tension)
        if tension:
            waving = _CAPILLARY_CFL / math.sqrt(tension)
            creeping = _VISCOUS_CAPILLARY_CFL * value_of(model.viscosity) / tension
            dt = min(dt, max(waving, creeping))
        return dt

    @abc.abstractmethod
    def step(self, model: Model, state: State, control: Control) -> StepResult:
        """Let all forces change a prepared `state`'s velocities. The rows keep their order."""

    def restitution(self, model: Model) -> float:
        """Return the share of its speed that a particle keeps when it strikes the tank."""
        return 0.0

    def advect(
        self, model: Model, state: State, later: Obstacles, dt: float, drift: Tensor | None = None
    ) -> State:
        """Move the particles by their velocities, while the solids move to where they are `later`.

        The particles stay in the tank and out of the solids. The `drift` is the `StepResult`'s.
        """
        positions, velocities = self.walls.move(
            state.bodies.obstacles,
            later,
            state.particles.positions,
            state.particles.velocities,
            dt,
            self.restitution(model),
            drift,
        )
        return state.with_particles(positions=positions, velocities=velocities)


class PackingSolver(LiquidSolver):
    """A solver whose pressure follows from how its particles are packed, as in SPH.

    It needs its first particles relaxed, and its pools settled, for a calm start.
    """

    def displace(self, obstacles: Obstacles, particles: ParticleState, offsets: Tensor) -> Tensor:
        """Return the particles' positions after (N, 3) `offsets`, as far as the walls allow."""
        positions, _ = self.walls.move(obstacles, obstacles, particles.positions, offsets, 1.0, 0.0)
        return positions

    @abc.abstractmethod
    def relax(self, model: Model, state: State) -> State:
        """Move crowded particles apart, with no gain of speed."""

    @abc.abstractmethod
    def outward_gradient(self, model: Model, state: State) -> Tensor:
        """Return the (N, 3) negative gradient of a prepared state's density, walls included."""
