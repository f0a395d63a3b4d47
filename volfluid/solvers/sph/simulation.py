"""A scene's liquid from frame to frame: what is shown between two steps, and what is saved."""

import statistics
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.affine import affine
from volfluid.core.maths.tensors import fixed_sum, top_speed
from volfluid.core.particles import Particles, unchecked_particles
from volfluid.core.pytorch.modes import wants_gradient
from volfluid.core.pytorch.transfer import constant, to_host
from volfluid.core.runtime import Backend
from volfluid.scene.schema import Scene
from volfluid.scene.tables.movement import is_scripted
from volfluid.solids.motion import scripted_poses, tank_displacement
from volfluid.solvers.liquid.forcing import Push
from volfluid.solvers.simulator import FrameStats, OnStep, Savable, Saved, unwatched
from volfluid.solvers.sph.checkpoints import run_with_checkpoints
from volfluid.solvers.sph.moments import Moment
from volfluid.solvers.sph.state import State
from volfluid.solvers.sph.stepping import Stepping
from volfluid.solvers.stepper import Instant


class Simulation(Stepping):
    """Holds one instant of a scene, starting at frame 0, and advances it a frame at a time."""

    def __init__(
        self, scene: Scene, device: torch.device, backend: Backend, initial: Particles | None = None
    ) -> None:
        super().__init__(scene, device, backend, initial)
        self._shown = self._moment()
        self.health = FrameStats(0, 0.0, 0.0, self._energy(float(self._liquid_energy())), 0)

    def checkpoint(self, inputs: list[Tensor]) -> Self:
        other = super().checkpoint(inputs)
        other._shown = other._moment()
        return other

    @property
    def time(self) -> float:
        return self._shown.time

    def _show(self, time: float) -> int:
        """Take the moment at a `time` in the last step. Return the particles retired by then."""
        assert self._stride is not None
        moment, exists = self._stride.at(time)
        state = moment.state if exists is None else moment.state.where(exists)
        spared = self._sinks.spared(state, time)
        self._shown = moment._replace(state=state if spared is None else state.where(spared))
        return self.retired + len(state.x) - len(self._shown.state.x)

    def _in_world(self, moment: Moment) -> Moment:
        if not is_scripted(self.scene.tank):
            return moment
        time, state, poses, twists = moment
        placed = self._carrier.placement(time)
        state = replace(
            state, x=affine(placed, state.x.double()), v=affine(placed[:3, :3], state.v)
        )
        twists = (twists.reshape(-1, 3) @ placed[:3, :3].T).reshape(-1, 6)
        return Moment(time, state, tank_displacement(self.scene.tank, time) @ poses, twists)

    def _visible(self, state: State) -> State:
        return state

    def instant(self) -> Instant:
        _, state, poses, twists = self._in_world(self._shown)
        state = self._visible(state)
        state = state.take(state.ids.argsort(stable=True))
        origin = constant(tuple(self._origin), state.x.device, torch.float64)
        pascals = state.pressure * (self.scene.fluid.density * self.spacing**2)
        positions, velocities = state.x.double() * self.spacing + origin, state.v * self.spacing
        # `advance` has checked the speeds, so all is finite.
        particles = unchecked_particles(
            positions, velocities, self.spacing, state.ids, state.attributes | {"pressure": pascals}
        )
        if shaped := list(self.bodies.morphs):  # each frame's own mesh has its motion
            poses = poses.copy()
            poses[shaped] = scripted_poses(self.scene, self._shown.time)[shaped]
        free = twists * np.repeat([self.spacing, 1], 3) if self.bodies.free.any() else None
        columns = self._gauges.columns if self._gauges else []
        table = np.reshape(self._readings, (len(self._readings), len(columns)))
        return Instant(
            particles, poses, twists=free, probes=dict(zip(columns, table.T, strict=True))
        )

    def save(self) -> Savable:
        """Return the state before the last step, which `restore` takes again."""
        return self._resumable | {"shown": self.time, "readings": np.array(self._readings)}

    def restore(self, saved: Saved) -> None:
        device = self.state.x.device
        columns = {name: torch.tensor(saved[name], device=device) for name in self.state.columns()}
        self.state, self._is_settled = State.from_columns(columns), False
        if "clock" not in saved:  # version 1 ended a step on each frame
            self._place_solids(saved)
            self._clock = int(saved["frame"]) / self.scene.time.fps
            self.bodies.drive_to(self._clock)
            self._resumable, self._shown = self._snapshot(), self._moment()
            return
        self._return_to(self.state, saved)
        self._resumable, self._shown = self._snapshot(), self._moment()
        if self._clock < saved["shown"]:
            self._step(float(saved["shown"]))
            self._show(float(saved["shown"]))
        self._readings = list(saved["readings"])

    def _liquid_energy(self) -> Tensor:
        state = self._in_world(self._shown).state
        x, v = state.x.detach().double(), state.v.detach().double()
        datum = constant(tuple(self._heights.datum), x.device, x.dtype)
        return fixed_sum((0.5 * v).mul_(v).addcmul_(datum - x, self.constants.gravity))

    def _energy(self, liquid: float) -> float:
        if self.bodies.free.any():
            _, _, poses, twists = self._in_world(self._shown)
            gravity, datum = self.constants.host_gravity, self._heights.datum
            liquid += self.bodies.energy(poses, twists, gravity, datum)
        return float(liquid * self.scene.fluid.density * self.spacing**5)

    def advance(self, on_step: OnStep = unwatched) -> None:
        """Simulate up to the next frame."""
        self.advance_to((self.frame + 1) / self.scene.time.fps, on_step=on_step)

    def advance_to(self, end: float, push: Push | None = None, on_step: OnStep = unwatched) -> None:
        """Simulate up to the time `end`, which then counts as the next frame."""
        since, self._readings, self._solves, self._on_step = self.time, [], [], on_step
        self._add_push(since, push)
        if self._clock < end:
            self._settle()
            is_graphed = wants_gradient(*self.inputs())
            if is_graphed and self._backend == "compiled":
                run_with_checkpoints(self, end)
            else:
                self.take_steps(end, graphed=is_graphed)
        self._readings = [row for row in self._readings if row[0] >= since]  # not those undone
        retired = self._show(end)
        speed, energy = to_host(top_speed(self._shown.state.v), self._liquid_energy())
        self._checked(float(speed), end)
        self.frame += 1
        solves = self._solves
        error = max(stats.density_error for stats in solves or [self._stats])
        iterations = statistics.fmean(stats.iterations for stats in solves or [self._stats])
        self.health = FrameStats(
            len(solves), iterations, error, self._energy(float(energy)), retired
        )
