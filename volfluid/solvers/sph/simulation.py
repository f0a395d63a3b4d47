"""A scene's simulation from frame to frame: its start, time steps, emitters and health."""

import importlib
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.crowding import require_uncrowded
from volfluid.core.errors import InputError, VolfluidError
from volfluid.core.limits import MOST_SIMULATED, require_memory
from volfluid.core.maths.bounds import enclosing
from volfluid.core.maths.tensors import dot, fixed_sum, top_speed
from volfluid.core.particles import Particles, local_origin, require_spacing, trusted_particles
from volfluid.core.runtime import Backend
from volfluid.core.transfer import ReadBack, constant, to_host
from volfluid.scene.schema import Scene
from volfluid.solids.motion import scripted_poses
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.extent import (
    scene_spacing,
    source_bounds,
)
from volfluid.solvers.rigid.bodies import Bodies
from volfluid.solvers.sph import limits
from volfluid.solvers.sph.emitters import Nozzle
from volfluid.solvers.sph.scales import measure
from volfluid.solvers.sph.seeding import seed
from volfluid.solvers.sph.solver import Solver, SolveStats
from volfluid.solvers.sph.state import State
from volfluid.solvers.stepper import FrameStats, Instant, OnStep, Savable, Saved, unwatched
from volfluid.solvers.walls import Contact

_RUNAWAY = 50.0  # times the speed that the scene's energy explains
_BYTES_EACH = 900  # that a step needs for a particle
_CRUSHED = 0.2  # a mean density error that no working solve leaves


def solver_class(name: str) -> type[Solver]:
    """Each value of `fluid.solver` names a module beside this one, which defines `SOLVER`."""
    kind: type[Solver] = importlib.import_module(f"{__package__}.{name}").SOLVER
    return kind


class Simulation:
    """Holds one instant of a scene, starting at frame 0, and advances it a frame at a time."""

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
        obstacles = Obstacles.of(scene, self.spacing, self._origin)
        self.bodies = Bodies(obstacles.posed(scripted_poses(scene.solid, 0.0)), scene.fluid.density)
        self.state = self._first_state(initial, device, backend)
        count = len(self.state.x)
        what = f"simulating {count:,} particles"
        require_memory(_BYTES_EACH * count, what, "raise fluid.spacing", device)
        self._next_id = int(self.state.ids.max()) + 1 if len(self.state.ids) else 0
        limits.check_nozzles(scene, self.spacing)
        self._nozzles = [Nozzle(emitter, self.spacing, self._origin) for emitter in scene.emitter]
        speeds = [float(top_speed(self.state.v)), *(nozzle.speed for nozzle in self._nozzles)]
        self.constants, self._heights = measure(
            scene, self.bodies.obstacles, self.state.x.detach(), speeds
        )
        limits.check_filling(scene, count * self.spacing**3)
        kind = solver_class(scene.fluid.solver)
        self.solver: Solver = kind(scene, self.constants, self.bodies, backend)
        step = self.solver.longest_step(max(speeds))
        limits.check_steps(1 / (scene.time.fps * step) * (scene.time.frames > 1), "this scene")
        self.health = FrameStats(0, 0.0, 0.0, self._energy(float(self._liquid_energy())), 0)

    def _first_state(
        self, initial: Particles | None, device: torch.device, backend: Backend
    ) -> State:
        obstacles = self.bodies.obstacles
        if initial is None:
            x, v, self._seeded = seed(self.scene, obstacles)
            x, v = x.to(device, torch.float32), v.to(device, torch.float32)
            return State.fresh(x, v, torch.arange(len(x), device=device))
        positions = initial.positions.to(device)
        x = (positions.double() - torch.from_numpy(self._origin).to(device)) / self.spacing
        v = torch.zeros_like(x) if initial.velocities is None else initial.velocities / self.spacing
        if (
            backend == "compiled"
            and torch.is_grad_enabled()
            and (x.requires_grad or v.requires_grad)
        ):
            raise InputError('gradients need backend="torch"; pass that, or detach the particles')
        require_uncrowded(x, 1.0)
        outside = int((obstacles.clearance(x.detach()) < -0.5).sum())
        if outside:
            raise InputError(
                f"{outside} of the initial particles lie outside the tank or inside a solid; "
                "remove them, or change [tank] or [[solid]]"
            )
        dtype = positions.dtype if backend == "torch" else torch.float32
        x, v = x.to(dtype).contiguous(), v.to(device, dtype).contiguous()
        carried = {name: rows.to(device, copy=True) for name, rows in initial.attributes.items()}
        return replace(State.fresh(x, v, initial.ids.to(device, copy=True)), attributes=carried)

    @property
    def time(self) -> float:
        return self.frame / self.scene.time.fps

    def particles(self) -> Particles:
        """Return the particles in the world, in the order of their ids."""
        return self._in_world(self.state)

    def _in_world(self, state: State) -> Particles:
        state = state.take(state.ids.argsort(stable=True))
        origin = constant(tuple(self._origin), state.x.device, torch.float64)
        pascals = state.pressure * (self.scene.fluid.density * self.spacing**2)
        positions, velocities = state.x.double() * self.spacing + origin, state.v * self.spacing
        # `advance` has checked the speeds, so all is finite.
        return trusted_particles(
            positions, velocities, self.spacing, state.ids, state.attributes | {"pressure": pascals}
        )

    def instant(self) -> Instant:
        is_free = any(solid.density for solid in self.scene.solid)
        twists = self.bodies.velocity * np.repeat([self.spacing, 1], 3) if is_free else None
        return Instant(self.particles(), self.bodies.obstacles.poses, twists=twists)

    def save(self) -> Savable:
        solids = self.bodies.obstacles.solids
        return self.state.columns() | {
            "counts": np.array([self.retired, self._next_id]),
            "centres": np.array([solid.position for solid in solids]),
            "rotations": np.array([solid.rotation for solid in solids]),
            "velocity": self.bodies.velocity,
        }

    def restore(self, saved: Saved) -> None:
        device, obstacles = self.state.x.device, self.bodies.obstacles
        columns = {name: torch.tensor(saved[name], device=device) for name in self.state.columns()}
        self.state = State.from_columns(columns)
        self.retired, self._next_id = saved["counts"].tolist()
        poses = zip(obstacles.solids, saved["centres"], saved["rotations"], strict=True)
        solids = tuple(replace(solid, position=at, rotation=turn) for solid, at, turn in poses)
        self.bodies.obstacles = replace(obstacles, solids=solids)
        self.bodies.velocity = saved["velocity"].copy()

    def _liquid_energy(self) -> Tensor:
        x, v = self.state.x.detach().double(), self.state.v.detach().double()
        datum = constant(tuple(self._heights.datum), x.device, x.dtype)
        return fixed_sum((0.5 * v).mul_(v).addcmul_(datum - x, self.constants.gravity))

    def _energy(self, liquid: float) -> float:
        total = liquid + self.bodies.energy(self.constants.host_gravity, self._heights.datum)
        return float(total * self.scene.fluid.density * self.spacing**5)

    def advance(self, on_step: OnStep = unwatched) -> None:
        """Simulate up to the next frame."""
        if self.frame == 0:
            self.state = self.solver.relax(self.state)
        time, end = self.time, (self.frame + 1) / self.scene.time.fps
        solves: list[SolveStats] = []
        while time < end:
            trip = ReadBack()
            fastest = trip.add(top_speed(self.state.v))
            self.state, contact = self.solver.prepare(self.state, trip)
            self.bodies.follow_keyframes(time, end - time)
            jets = (nozzle.speed for nozzle in self._nozzles)
            liquid = max([self._checked(float(fastest()), time), *jets])
            solid = self.bodies.top_speed()
            steps = math.ceil((end - time) / self.solver.longest_step(max(liquid, solid)))
            limits.check_steps(steps, "a solid's keyframes" if solid > liquid else "the liquid")
            later = end if steps <= 1 else time + (end - time) / steps
            solves.append(self._step(contact, time, later))
            if not (error := solves[-1].density_error) < _CRUSHED:
                raise self._diverged(f"the liquid was compressed by {error:.0%}")
            time = later
            on_step(1 - (end - time) * self.scene.time.fps, len(solves), len(solves) + steps - 1)
        speed, energy = map(float, to_host(top_speed(self.state.v), self._liquid_energy()))
        self._checked(speed, end)
        self.frame += 1
        error = max(stats.density_error for stats in solves)
        iterations = sum(stats.iterations for stats in solves) / len(solves)
        self.health = FrameStats(len(solves), iterations, error, self._energy(energy), self.retired)

    def _drive(self, time: float) -> None:
        """Set the velocities that the scene dictates."""
        for nozzle in self._nozzles:
            nozzle.drive(self.state, time)

    def _step(self, contact: Contact, time: float, later: float) -> SolveStats:
        stats = self.solver.step(self.state, contact, time, later - time)
        self._drive(time)
        self.solver.move(self.state, time, later - time)
        for nozzle in self._nozzles:
            born = nozzle.emit(self.state, self.bodies.obstacles, time, later, self._next_id)
            if born is not None:
                self.state, self._next_id = self.state.join(born), self._next_id + len(born.x)
        if len(self.state.x) > MOST_SIMULATED:
            raise VolfluidError(
                f"frame {self.frame + 1}: the emitters passed the limit of {MOST_SIMULATED:,} "
                "particles; give them a lifetime or a stop, or raise fluid.spacing"
            )
        self._retire(later)
        return stats

    def _retire(self, time: float) -> None:
        falls = self.scene.tank is None and any(self.scene.fluid.gravity)
        if not falls and not any(emitter.lifetime for emitter in self.scene.emitter):
            return
        x, stays = self.state.x, self.state.expiry > time
        if falls:
            up = constant(tuple(self._heights.up), x.device, x.dtype)
            stays &= ~(dot(x, up) < self._heights.abyss)
        kept = stays.nonzero().flatten()
        if len(kept) < len(x):
            self.state, self.retired = self.state.take(kept), self.retired + len(x) - len(kept)

    def _checked(self, speed: float, time: float) -> float:
        fallen = 0.0 if self.scene.tank else self.constants.g * time
        if not speed < _RUNAWAY * self.constants.top_speed + fallen:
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
