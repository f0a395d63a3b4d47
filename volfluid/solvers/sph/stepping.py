"""A scene's liquid from step to step: its start, emitters, pushes, and going back a step."""

import copy
import importlib
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import VolfluidError, log
from volfluid.core.limits import MOST_SIMULATED, require_memory
from volfluid.core.maths.tensors import fixed_sum, top_speed
from volfluid.core.particles import Particles, local_origin, require_spacing
from volfluid.core.pytorch.modes import wants_gradient
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.core.runtime import Backend
from volfluid.core.statistics.bounds import enclosing
from volfluid.resolving.sources import scene_spacing
from volfluid.scene.mixing import source_shares
from volfluid.scene.schema import Scene, probe_columns
from volfluid.scene.tables.movement import is_scripted
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.extent import source_bounds
from volfluid.solvers.liquid import limits
from volfluid.solvers.liquid.drains import Sinks
from volfluid.solvers.liquid.emitters import Nozzle
from volfluid.solvers.liquid.forcing import Push, mean_acceleration
from volfluid.solvers.liquid.gauges import Gauges
from volfluid.solvers.liquid.moving_frame import Carrier
from volfluid.solvers.liquid.seeding import first_shares, given_state, seed
from volfluid.solvers.liquid.settling import STEPS, settled
from volfluid.solvers.rigid.bodies import Bodies
from volfluid.solvers.simulator import OnStep, Savable, unwatched
from volfluid.solvers.sph.moments import Moment, Stride
from volfluid.solvers.sph.pace import Pace
from volfluid.solvers.sph.scales import measure, rounded_up
from volfluid.solvers.sph.solver import Solver, SolveStats
from volfluid.solvers.sph.state import State

_RUNAWAY = 50.0  # times the speed that the scene's energy explains
_BYTES_EACH = 900  # that a step needs for a particle
_CRUSHED = 0.2  # a mean density error that no working solve leaves


def solver_class(name: str) -> type[Solver]:
    """Each value of `fluid.solver` names a module beside this one, which defines `SOLVER`."""
    kind: type[Solver] = importlib.import_module(f"{__package__}.{name}").SOLVER
    return kind


class Stepping:
    """Holds the state after the last step. It is `Replayable`."""

    def __init__(
        self, scene: Scene, device: torch.device, backend: Backend, initial: Particles | None = None
    ) -> None:
        self.scene, self.frame, self.retired = scene, 0, 0
        if initial is None:
            self.spacing = scene_spacing(scene)
            anchors = torch.from_numpy(enclosing(source_bounds(scene)))
        else:
            self.spacing = scene.fluid.spacing or require_spacing(initial)
            anchors = initial.positions
        self._origin = local_origin(anchors, self.spacing).cpu().numpy()
        self.bodies = Bodies(scene, Obstacles.of(scene, self.spacing, self._origin))
        obstacles, self._carrier = (
            self.bodies.obstacles,
            Carrier(scene.tank, self.spacing, self._origin),
        )
        self._seeded: list[range] = []  # each shape's ids
        if initial is None:
            x, v, self._seeded = seed(scene, obstacles)
            x, v = x.to(device, torch.float32), v.to(device, torch.float32)
            self.state = State.fresh(x, v, torch.arange(len(x), device=device))
        else:
            self.state = given_state(initial, obstacles, device, backend)
        self.state.attributes = (
            first_shares(scene, self.state, self._seeded) | self.state.attributes
        )
        count = len(self.state.x)
        what = f"simulating {count:,} particles"
        require_memory(_BYTES_EACH * count, what, "raise fluid.spacing", device)
        self._next_id = int(self.state.ids.max()) + 1 if len(self.state.ids) else 0
        limits.check_nozzles(scene, self.spacing)
        self._nozzles = [
            Nozzle(e, self.spacing, self._origin, self._carrier) for e in scene.emitter
        ]
        speeds = [float(top_speed(self.state.v)), *(nozzle.speed for nozzle in self._nozzles)]
        morphing = max((morph.top_speed() for morph in self.bodies.morphs.values()), default=0.0)
        self.constants, self._heights = measure(
            scene, obstacles, self.state.x.detach(), speeds, morphing
        )
        limits.check_filling(scene, count * self.spacing**3)
        self._backend, self._moves = backend, speeds[0] > 0
        self._parameters: dict[str, Tensor] = {}
        self._gauges: Gauges | None = None
        self._start_solver()
        step = self.solver.longest_step(max(speeds))
        limits.check_steps(1 / (scene.time.fps * step) * (scene.time.frames > 1), "this scene")
        self._sinks = Sinks(scene, obstacles, self._heights)
        self._gauges = Gauges(self.solver) if probe_columns(scene) else None

        self._clock, self._stats = 0.0, SolveStats(0, 0.0)  # of the last step
        self._stride: Stride | None = None
        self._before, self._resumable = self.state, self._snapshot()  # the last step
        self._unsettled, self._is_settled = self._resumable, False
        self._pushes: list[Push] = []  # that the last step or a later one may feel
        self._pushed = 0.0  # the most speed that all pushes so far can have given
        self._solves: list[SolveStats] = []
        self._on_step: OnStep = unwatched
        self._readings: list[Array] = []  # of the steps that began since the frame before

    def _start_solver(self) -> None:
        kind = solver_class(self.scene.fluid.solver)
        self.solver = kind(self.scene, self.constants, self.bodies, self._carrier, self._backend)
        self._pace = Pace(self.solver, self._nozzles, moves=self._moves)
        if self._gauges:
            memory, self._gauges = self._gauges.memory, Gauges(self.solver)
            self._gauges.memory = memory

    def differentiate(self, parameters: Mapping[str, Tensor]) -> None:
        """Let gradients reach these tensors, whose values the scene's keys already have."""
        self._parameters = dict(parameters)
        if self.bodies.free.any() and wants_gradient(*self.inputs()):
            log.warning("gradients hold the motion of free solids constant, and so are not exact")

    def __copy__(self) -> Self:
        """Return a simulation that goes on from here by itself. No step changes a tensor."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other.state, other._before = copy.copy(self.state), copy.copy(self._before)
        other.bodies, other._carrier = copy.copy(self.bodies), copy.copy(self._carrier)
        other.bodies.velocity = self.bodies.velocity.copy()
        other._readings, other._solves = list(self._readings), []
        other._start_solver()
        return other

    def inputs(self) -> list[Tensor]:
        return [*self.state.motion, *self._parameters.values(), *(p.rows for p in self._pushes)]

    def states(self) -> list[State]:
        assert self._stride is not None
        return [self.state, self._before, self._stride.start.state, self._stride.end.state]

    def checkpoint(self, inputs: list[Tensor]) -> Self:
        other, rest = copy.copy(self), iter(inputs[3:])
        other.state.motion = inputs[:3]
        other._parameters = {key: next(rest) for key in self._parameters}
        other._pushes = [push._replace(rows=next(rest)) for push in self._pushes]
        other._before, other._stride, other._resumable = other.state, None, {}
        other._gauges, other._on_step = None, unwatched
        return other

    def _moment(self) -> Moment:
        state, bodies, twists = copy.copy(self.state), self.bodies, self.bodies.velocity.copy()
        if is_scripted(self.scene.tank):
            state.v = self._carrier.absolute(state.x, state.v)
            twists = self._carrier.absolute_twists(bodies.centres, twists)
        return Moment(self._clock, state, bodies.obstacles.poses, twists)

    def _snapshot(self) -> Savable:
        solids = self.bodies.obstacles.solids
        return self.state.columns() | {
            "counts": np.array([self.retired, self._next_id]),
            "centres": self.bodies.centres,
            "rotations": np.array([solid.rotation for solid in solids]),
            "velocity": self.bodies.velocity.copy(),
            "clock": self._clock,
            "carrier": self._carrier.memory,
            "gauges": self._gauges.memory if self._gauges else 0.0,
        }

    def _place_solids(self, saved: Savable) -> None:
        self.retired, self._next_id = saved["counts"].tolist()
        self.bodies.restore(saved["centres"], saved["rotations"], saved["velocity"])

    def _return_to(self, state: State, saved: Savable) -> None:
        """Go back to a `state`, and to the rest of the `_snapshot` that was `saved` with it."""
        self.state = state
        self._place_solids(saved)
        self._clock, self._carrier.memory = float(saved["clock"]), saved["carrier"]
        self.bodies.drive_to(self._clock)
        if self._gauges:
            self._gauges.memory = saved["gauges"]

    def _add_push(self, now: float, push: Push | None) -> None:
        """Add a `push` from `now` on. Undo a step that ran ahead with another acceleration."""
        pushes = [*self._pushes, *filter(None, [push])]
        began = self._stride.start.time if self._stride else 0.0
        if self._clock > now and any(one.end > began for one in pushes):
            self._return_to(copy.copy(self._before), self._resumable)
        self._pushes = [one for one in pushes if one.end > min(began, self._clock)]
        if push:
            self._pushed += push.most * (push.end - push.start)
            # The solver must be as ready for it as for a gravity of that size.
            if (speed := math.sqrt(2 * push.most * self._heights.span)) > self.constants.top_speed:
                self.constants = replace(self.constants, top_speed=rounded_up(speed))
                self._start_solver()

    def has_reached(self, time: float) -> bool:
        return self._clock >= time

    def take_steps(self, end: float, most: float = math.inf, *, graphed: bool = False) -> int:
        if graphed:
            self.solver.differentiate(self._parameters)
        else:
            self.state.motion = [
                one.detach() if one.requires_grad else one for one in self.state.motion
            ]
        steps, solves = 0, self._solves
        while self._clock < end and steps < most:
            dt, steps = self._step(end), steps + 1
            solves.append(self._stats)
            left = max(end - self._clock, 0.0)
            share = 1 - left * self.scene.time.fps
            self._on_step(share, len(solves), len(solves) + math.ceil(left / dt))
        return steps

    def _drive(self, time: float, later: float) -> None:
        """Set the velocities that the scene dictates."""
        for nozzle in self._nozzles:
            nozzle.drive(self.state, time, later)

    def _still_shapes(self) -> list[range]:
        shapes = zip(self._seeded, self.scene.liquid, strict=False)
        return [ids for ids, liquid in shapes if ids and not any(liquid.velocity)]

    def _settle(self) -> None:
        if self._clock == 0 and not self._is_settled:
            limits.check_sinkers(self.scene, self.spacing)  # not sooner, so that stored runs open
            shapes, tell = self._still_shapes(), self._on_step
            self._unsettled = self._snapshot()
            self.state = settled(self.solver, self.state, shapes, lambda n: tell(0.0, n, STEPS))
            self._is_settled = True

    def _step(self, end: float) -> float:
        """Take one step, and return its length. The pushes are known up to the time `end`."""
        self._settle()
        time, self._stride = self._clock, None
        self._before, self._resumable = self.state, self._snapshot()
        if time == 0:
            self._resumable = self._unsettled
            self.state = self.solver.relax(self.state)
        elif (spared := self._sinks.spared(self.state, time)) is not None:
            count, self.state = len(self.state.x), self.state.where(spared)
            self.retired += count - len(self.state.x)
        trip = ReadBackBatch()
        fastest = trip.add(top_speed(self.state.v))
        load = trip.add(fixed_sum(self.state.pressure))
        self.state, contact = self.solver.prepare(self.state, trip)
        speed = self._checked(float(fastest()), time)
        hurry = math.sqrt(max((one.most for one in self._pushes if one.end > time), default=0.0))
        dt = self._pace.step(time, max(speed, hurry), float(load()) / max(len(self.state.x), 1))
        self.solver.push = mean_acceleration(
            self._pushes, self.state.ids, time, min(time + dt, end)
        )
        start, self._clock = self._moment(), time + dt

        stats = self.solver.step(self.state, contact, time, dt, speed)
        if not stats.density_error < _CRUSHED:
            raise self._diverged(f"the liquid was compressed by {stats.density_error:.0%}")
        self._stats = SolveStats(stats.iterations, stats.density_error)
        if self._gauges:
            reading = self._gauges.read(start, self.state, contact, stats, dt)
            self._readings.append(reading)
        self._drive(time, self._clock)
        self.solver.move(self.state, time, dt)
        births = self._emit(time, self._clock)
        self._stride = Stride(start, self._moment(), births, self.bodies.anchors)
        return dt

    def _emit(self, time: float, later: float) -> list[Tensor]:
        births = []
        shares = source_shares(self.scene)[len(self.scene.liquid) :]
        for nozzle, share in zip(self._nozzles, shares, strict=True):
            if born := nozzle.emit(self.state, self.bodies.obstacles, time, later, self._next_id):
                born.state.attributes = {share: torch.ones_like(born.times)} if share else {}
                self.state = self.state.join(born.state)
                self._next_id += len(born.times)
                births.append(born.times)
        if len(self.state.x) > MOST_SIMULATED:
            raise VolfluidError(
                f"frame {self.frame + 1}: the emitters passed the limit of {MOST_SIMULATED:,} "
                "particles; give them a lifetime or a stop, or raise fluid.spacing"
            )
        return births

    def _checked(self, speed: float, time: float) -> float:
        fallen = 0.0 if self.scene.tank else self.constants.g * time
        if not speed < _RUNAWAY * self.constants.top_speed + fallen + self._pushed:
            raise self._diverged(f"a particle reached {speed * self.spacing:.3g} m/s")
        return speed

    def _diverged(self, symptom: str) -> VolfluidError:
        if self.scene.emitter and self.scene.tank and "compressed" in symptom:
            cause = "the emitters have probably filled the tank; stop them sooner or enlarge it"
        elif self.bodies.any_move:
            cause = (
                "a moving solid probably traps liquid; slow it down, or leave the liquid a way out "
                "two spacings wide"
            )
        elif self.scene.fluid.solver == "wcsph":
            cause = 'the flow is probably too violent for wcsph; set fluid.solver = "dfsph"'
        else:
            cause = "the particles are probably overcrowded; check that fluid.spacing matches them"
        return VolfluidError(
            f"the simulation diverged at frame {self.frame + 1}: {symptom}: {cause}"
        )
