"""What the SPH solvers share: a step's outline, and the forces other than pressure."""

import abc
import copy
import math
from collections.abc import Mapping
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.affine import affine
from volfluid.core.maths.conjugate_gradients import (
    DifferentiableConjugateGradients,
    make_conjugate_gradients,
)
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import Scalar, add_scaled, value_of, zero_with_gradient
from volfluid.core.pytorch.transfer import ReadBackBatch, upload
from volfluid.core.runtime import Backend
from volfluid.scene.mixing import share_names
from volfluid.scene.schema import Scene
from volfluid.scene.tables.movement import is_scripted
from volfluid.solvers.liquid.mixing import diffuse_shares
from volfluid.solvers.liquid.moving_frame import Carrier
from volfluid.solvers.rigid.bodies import Bodies, Coupling
from volfluid.solvers.sph.operators.backends import make_operators
from volfluid.solvers.sph.operators.differentiable import DifferentiableOperators
from volfluid.solvers.sph.operators.reference import PairViscosity
from volfluid.solvers.sph.state import Constants, State
from volfluid.solvers.sph.tension import tension_acceleration
from volfluid.solvers.sph.viscosity import EXPLICIT_LIMIT, MOST_TURNS, TOLERANCE, diffuse_implicitly
from volfluid.solvers.walls.backends import make_walls
from volfluid.solvers.walls.differentiable import DifferentiableWalls
from volfluid.solvers.walls.reference import WallContact, wall_profile

PARAMETERS = "fluid.gravity", "fluid.viscosity", "fluid.surface_tension"  # that have gradients
_CROWDED = 0.01  # a start with any particle this far above the rest density is relaxed first
_MOST_RELAXATIONS = 100
_CALM = 0.25  # of the scene's top speed


class SolveStats(NamedTuple):
    """How one step's pressure solve went."""

    iterations: int  # of the density solve
    density_error: float  # the mean excess density that the step leaves
    jolt: Tensor | float = 0.0  # the pressure impulses that acted besides the state's pressure
    shear: Tensor | None = None  # (N, 6) impulses that acted as symmetric tensors


class Solver(abc.ABC):
    """An SPH time step. A subclass supplies the pressure, and the longest stable step."""

    pressure_kernel: ClassVar[Smoothing]
    viscous_kernel: ClassVar[Smoothing]
    reads: ClassVar[tuple[str, ...]] = ()  # the scene keys that other solvers may ignore

    def __init__(
        self, scene: Scene, constants: Constants, bodies: Bodies, carrier: Carrier, backend: Backend
    ) -> None:
        self.scene, self.constants, self.bodies = scene, constants, bodies
        self.carrier, self.backend = carrier, backend
        self.gravity = constants.host_gravity  # in the tank's axes
        self._to_tank = np.eye(3)
        self.is_calm = False
        self.neighbours = make_operators(backend)
        self.walls = make_walls(backend, bodies.obstacles, constants.gravity.device)
        self._wide_neighbours = make_operators(backend)
        self._diffusion = make_conjugate_gradients(backend, TOLERANCE)
        self.viscosity = max(constants.viscosity, self.least_viscosity())
        self.push: Tensor | None = None  # the caller's acceleration in this step, in the world
        # These are the constants' values, and have the gradients of any parameters.
        self.live_viscosity: Scalar = self.viscosity
        self._grip: Scalar = constants.viscosity
        self._tension: Scalar = constants.tension
        self._gravity_nudge: Tensor | None = None

    def differentiate(self, parameters: Mapping[str, Tensor]) -> None:
        """Let the steps from now on make a graph, which reaches these tensors of scene keys too."""
        obstacles, like = self.bodies.obstacles, self.constants.gravity
        if self.backend == "compiled":
            self.neighbours = DifferentiableOperators()
            self._wide_neighbours = DifferentiableOperators()
            self.walls = DifferentiableWalls(obstacles, like.device)
            self._diffusion = DifferentiableConjugateGradients(TOLERANCE)
        zeros = {key: zero_with_gradient(one).double().cpu() for key, one in parameters.items()}
        if (zero := zeros.get("fluid.gravity")) is not None:
            self._gravity_nudge = (zero / obstacles.spacing).to(like)
        if (zero := zeros.get("fluid.viscosity")) is not None:
            self._grip = self.constants.viscosity + zero / obstacles.spacing**2
            if self.viscosity == self.constants.viscosity:
                self.live_viscosity = self._grip
        if (zero := zeros.get("fluid.surface_tension")) is not None:
            scale = self.scene.fluid.density * obstacles.spacing**3
            self._tension = self.constants.tension + zero / scale

    @abc.abstractmethod
    def least_viscosity(self) -> float:
        """Return the viscosity that damps the particles' own jostling and little else."""

    @abc.abstractmethod
    def flow_step(self, speed: float, pressure: float) -> float:
        """Return the longest stable step at this top speed and this mean pressure."""

    @abc.abstractmethod
    def accelerate(
        self, state: State, contact: WallContact, coupling: Coupling | None, dt: float
    ) -> SolveStats:
        """Update the velocities and the pressures for one step."""

    @property
    def bounce(self) -> float:
        """The share of its speed that a particle keeps when it strikes the tank."""
        return 0.0

    def longest_step(self, speed: float, pressure: float = 0.0) -> float:
        tension = self.constants.tension
        return min(
            self.flow_step(speed, pressure), 0.5 / math.sqrt(tension) if tension else math.inf
        )

    def prepare(self, state: State, trip: ReadBackBatch) -> tuple[State, WallContact]:
        """Sort the particles into their cells, and find their neighbours and the walls."""
        order, x = self.neighbours.sort(state.x)
        state = state.take(order, x=x)
        contact = self.walls.contact(self.bodies.obstacles, x, wall_profile(self.pressure_kernel))
        if self.bodies.any_move:
            self._touching = trip.add((contact.mover >= 0).sum())
        self.neighbours.connect(trip)
        return state, contact

    def relax(self, state: State) -> State:
        """Move crowded particles apart, with no gain of speed, so that the start is calm."""
        obstacles, profile = self.bodies.obstacles, wall_profile(Smoothing.CUBIC)
        for turn in range(_MOST_RELAXATIONS if len(state.x) else 0):
            state, _ = self.prepare(state, ReadBackBatch())
            contact = self.walls.contact(obstacles, state.x, profile)
            still = torch.zeros_like(state.x)
            terms = self.neighbours.dfsph_terms(
                still, contact.gradient, contact.virial, PairViscosity()
            )
            excess = (terms.density + contact.share - 1).clamp_min(0)
            if float(excess.detach().max()) < _CROWDED:
                break
            k = 0.5 * excess / terms.stiffness.clamp_min(0.1)
            shift = self.neighbours.apply_pressure(Smoothing.CUBIC, still, k, contact.gradient)
            if turn == 0:  # pressure cannot part particles that share a position
                phase = state.ids[:, None] * state.x.new_tensor([2.4, 5.1, 3.7]).double()
                shift = shift + 0.01 * excess.clamp_max(1)[:, None] * phase.sin().to(shift)
            state.x, _ = self.walls.move(
                obstacles, obstacles, state.x, shift.clamp(-0.2, 0.2), 1.0, 0.0
            )
        return state

    def external_forces(self, state: State, dt: float) -> Tensor:
        """Return the velocities after gravity and surface tension; let the solids fall too."""
        v, gravity, bodies = state.v, self.constants.gravity, self.bodies
        if is_scripted(self.scene.tank):
            v, gravity = self.carrier.kicked(state.x, v), upload(self.gravity, v.device, v.dtype)
            kicked = self.carrier.kicked_twists(bodies.centres, bodies.velocity)
            bodies.velocity[bodies.free] = kicked[bodies.free]
        bodies.fall(self.gravity, dt)
        v = v.add(gravity, alpha=dt)
        for more in (self.push, self._gravity_nudge):
            if more is not None:
                v = v.add(affine(self._to_tank, more.view(-1, 3)), alpha=dt)
        if isinstance(tension := self._tension, Tensor) or tension:
            around = self._wide_neighbours, self.walls, self.bodies.obstacles
            v = v + dt * tension_acceleration(tension, state.x, *around)
        return v

    def is_implicit(self, dt: float) -> bool:
        return self.viscosity * dt > MOST_TURNS * EXPLICIT_LIMIT

    def diffuse(
        self,
        v: Tensor,
        friction: Tensor,
        contact: WallContact,
        coupling: Coupling | None,
        dt: float,
    ) -> Tensor:
        """Return `v` after viscosity. `friction` is its acceleration in the first turn."""
        obstacles, amount = self.bodies.obstacles, self.live_viscosity * dt
        sticks = not (obstacles.tank_slips and all(s.solid.slip for s in obstacles.solids))
        if not self.is_implicit(dt):
            v, turns = v.add(friction, alpha=dt), math.ceil(value_of(amount) / EXPLICIT_LIMIT) - 1
            for _ in range(turns):
                change = self.neighbours.laplacian(self.viscous_kernel, v)
                v = add_scaled(v, (amount - EXPLICIT_LIMIT) / turns, change)
            if not sticks:
                return v
        grip = self._grip * dt * contact.drag
        wall = coupling.wall_velocity() if coupling else 0.0
        if self.is_implicit(dt):
            # A copy, since a gradient calls it again when later steps have other neighbours.
            force = partial(copy.copy(self.neighbours).viscous_force, self.viscous_kernel)
            v = diffuse_implicitly(self._diffusion, force, v, amount, grip, wall)
        else:
            v = (v + grip[:, None] * wall) / (1 + grip[:, None])
        if coupling and sticks:
            coupling.apply_drag(grip, v)
        return v

    def step(
        self, state: State, contact: WallContact, time: float, dt: float, speed: float = math.inf
    ) -> SolveStats:
        """Take prepared velocities, whose top is `speed`, on by `dt`. `move` follows."""
        top = self.constants.top_speed
        self.is_calm = speed < _CALM * top and self.constants.g * time > top  # it had time to fall
        self.bodies.follow_keyframes(time, dt)
        if is_scripted(self.scene.tank):
            self.carrier.begin(time, dt)
            self.gravity = self.carrier.gravity(self.constants.host_gravity, time + dt)
            self._to_tank = self.carrier.placement(time + dt)[:3, :3].T
        coupling = None
        if self.bodies.any_move:
            coupling = Coupling(self.bodies, contact, state.x, int(self._touching()))
        stats = self.accelerate(state, contact, coupling, dt)
        if diffusivity := self.scene.fluid.diffusivity / self.bodies.obstacles.spacing**2:
            laplacian = partial(self.neighbours.laplacian, self.viscous_kernel)
            diffuse_shares(state, share_names(self.scene), laplacian, diffusivity * dt)
        return stats

    def move(self, state: State, time: float, dt: float) -> None:
        before = self.bodies.obstacles
        self.bodies.move(time, dt)
        after = self.bodies.obstacles
        state.x, state.v = self.walls.move(before, after, state.x, state.v, dt, self.bounce)
