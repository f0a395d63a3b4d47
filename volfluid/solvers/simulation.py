"""A scene's simulation from frame to frame: its start, time steps, emitters and health."""

import math
from dataclasses import replace

import numpy as np
import torch

from volfluid.core.bounds import corners, enclosing
from volfluid.core.errors import InputError, VolfluidError
from volfluid.core.limits import MOST_SIMULATED
from volfluid.core.particles import Particles, local_origin, require_spacing
from volfluid.core.runtime import Backend
from volfluid.core.tensors import dot, fixed_sum
from volfluid.scene.schema import Scene
from volfluid.solids.motion import scripted_poses
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.shapes import Array
from volfluid.solvers.bodies import Bodies
from volfluid.solvers.dfsph import Dfsph
from volfluid.solvers.emitters import Nozzle
from volfluid.solvers.extent import (
    scene_spacing,
    solid_speed,
    source_bounds,
    swept_bounds,
)
from volfluid.solvers.seeding import seed
from volfluid.solvers.solver import Effort, Solver
from volfluid.solvers.state import Constants, State
from volfluid.solvers.stepper import Health, Instant, Saved
from volfluid.solvers.wcsph import Wcsph

_SOLVERS: dict[str, type[Solver]] = {"dfsph": Dfsph, "wcsph": Wcsph}
_RUNAWAY = 50.0  # times the speed that the scene's energy explains
_CRUSHED = 0.2  # a mean density error that no working solve leaves


class Simulation:
    """Holds one instant of a scene, starting at frame 0, and advances it a frame at a time."""

    def __init__(
        self, scene: Scene, initial: Particles | None, device: torch.device, backend: Backend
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
        self._next_id = int(self.state.ids.max()) + 1 if len(self.state.ids) else 0
        self._nozzles = [Nozzle(emitter, self.spacing, self._origin) for emitter in scene.emitter]
        self.constants = self._measure()
        self.solver = _SOLVERS[scene.fluid.solver](scene, self.constants, self.bodies, backend)
        self.health = Health(0, 0.0, 0.0, self._energy(), 0)

    def _first_state(
        self, initial: Particles | None, device: torch.device, backend: Backend
    ) -> State:
        obstacles = self.bodies.obstacles
        if initial is None:
            x, v = (part.to(device, torch.float32) for part in seed(self.scene, obstacles))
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
        outside = int((obstacles.clearance(x.detach()) < -0.5).sum())
        if outside:
            raise InputError(
                f"{outside} of the initial particles lie outside the tank or inside a solid; "
                "remove them, or change [tank] or [[solid]]"
            )
        dtype = positions.dtype if backend == "torch" else torch.float32
        x, v = x.to(dtype).contiguous(), v.to(device, dtype).contiguous()
        return State.fresh(x, v, initial.ids.to(device))

    def _measure(self) -> Constants:
        """Derive the scales of the run from its start."""
        scene, fluid, x = self.scene, self.scene.fluid, self.state.x.detach()
        gravity = np.array(fluid.gravity) / self.spacing
        g = float(np.linalg.norm(gravity))
        up = -gravity / g if g else np.array([0.0, 1.0, 0.0])

        def local(bounds: Array) -> Array:
            return np.asarray((bounds - self._origin) / self.spacing)

        def heights(bounds: Array) -> Array:
            return np.asarray(corners(bounds) @ up)

        liquid = (
            [torch.stack(x.aminmax(dim=0)).cpu().numpy() + np.array([[-0.5], [0.5]])]
            if len(x)
            else []
        )
        jets = [local(bounds) for bounds in source_bounds(scene)[len(scene.liquid) :]]
        solids = [local(swept_bounds(solid)) for solid in scene.solid]
        free = [box for box, s in zip(solids, scene.solid, strict=True) if s.density is not None]
        everything = enclosing([*liquid, *jets, *solids] or [np.zeros((2, 3))])
        ground = self.bodies.obstacles.tank if scene.tank else everything
        self._datum = heights(ground).min() * up
        # With nothing to fall away from, all the liquid is in free fall, and is kept far longer.
        drop = np.linalg.norm(everything[1] - everything[0]) * (2 if jets or solids else 20)
        self._up, self._abyss = up, heights(everything).min() - drop

        highest = heights(enclosing([*liquid, *jets, *free] or [everything])).max()
        fall = max(highest - heights(ground).min(), 4.0)
        given = [self._top_speed(), *(nozzle.speed for nozzle in self._nozzles)]
        given += [solid_speed(solid) / self.spacing for solid in scene.solid]
        tension = fluid.surface_tension / fluid.density / self.spacing**3
        top_speed = max(math.sqrt(2 * g * fall + max(given) ** 2 + tension), 1.0)
        return Constants(
            gravity=x.new_tensor(gravity),
            viscosity=fluid.viscosity / self.spacing**2,
            tension=tension,
            depth=float(_rounded_up(max([4.0, *(np.ptp(heights(box)) for box in liquid)]))),
            top_speed=_rounded_up(top_speed),
        )

    @property
    def time(self) -> float:
        return self.frame / self.scene.time.fps

    def particles(self) -> Particles:
        """Return the particles in the world, in the order of their ids."""
        return self._in_world(self.state)

    def _in_world(self, state: State) -> Particles:
        state = state.take(state.ids.argsort(stable=True))
        origin = torch.from_numpy(self._origin).to(state.x.device)
        pascals = state.pressure * (self.scene.fluid.density * self.spacing**2)
        return Particles(
            state.x.double() * self.spacing + origin,
            state.v * self.spacing,
            spacing=self.spacing,
            ids=state.ids,
            attributes={"pressure": pascals},
        )

    def instant(self) -> Instant:
        return Instant(self.particles(), self.bodies.obstacles.poses)

    def save(self) -> Saved:
        solids = self.bodies.obstacles.solids
        return {name: rows.cpu().numpy() for name, rows in self.state.columns().items()} | {
            "counts": np.array([self.retired, self._next_id]),
            "centres": np.array([solid.position for solid in solids]),
            "rotations": np.array([solid.rotation for solid in solids]),
            "velocity": self.bodies.velocity,
        }

    def restore(self, saved: Saved) -> None:
        device, obstacles = self.state.x.device, self.bodies.obstacles
        self.state = State(*(torch.tensor(saved[n], device=device) for n in self.state.columns()))
        self.retired, self._next_id = saved["counts"].tolist()
        poses = zip(obstacles.solids, saved["centres"], saved["rotations"], strict=True)
        solids = tuple(replace(solid, position=at, rotation=turn) for solid, at, turn in poses)
        self.bodies.obstacles = replace(obstacles, solids=solids)
        self.bodies.velocity = saved["velocity"].copy()

    def _top_speed(self) -> float:
        v = self.state.v.detach()
        return math.sqrt(float(dot(v, v).max())) if len(v) else 0.0

    def _energy(self) -> float:
        x, v = self.state.x.detach().double(), self.state.v.detach().double()
        gravity = self.constants.gravity.double()
        liquid = fixed_sum(dot(v, v) / 2 - dot(x - x.new_tensor(self._datum), gravity))
        total = float(liquid) + self.bodies.energy(gravity.cpu().numpy(), self._datum)
        return float(total * self.scene.fluid.density * self.spacing**5)

    def advance(self) -> None:
        """Simulate up to the next frame."""
        if self.frame == 0:
            self.state = self.solver.relax(self.state)
        time, end = self.time, (self.frame + 1) / self.scene.time.fps
        efforts: list[Effort] = []
        while time < end:
            self.bodies.follow_keyframes(time, end - time)
            jets = (nozzle.speed for nozzle in self._nozzles)
            speed = max(self._checked_speed(time), self.bodies.top_speed(), *jets)
            steps = math.ceil((end - time) / self.solver.longest_step(speed))
            later = end if steps <= 1 else time + (end - time) / steps
            efforts.append(self._step(time, later))
            time = later
        self._checked_speed(end)
        error = float(np.max([effort.density_error for effort in efforts]))
        if not error < _CRUSHED:
            raise self._diverged(f"the liquid was compressed by {error:.0%}")
        self.frame += 1
        iterations = sum(effort.iterations for effort in efforts) / len(efforts)
        self.health = Health(len(efforts), iterations, error, self._energy(), self.retired)

    def _drive(self, time: float) -> None:
        """Set the velocities that the scene dictates."""
        for nozzle in self._nozzles:
            nozzle.drive(self.state, time)

    def _step(self, time: float, later: float) -> Effort:
        self.state, effort = self.solver.step(self.state, time, later - time)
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
        return effort

    def _retire(self, time: float) -> None:
        falls = self.scene.tank is None and any(self.scene.fluid.gravity)
        if not falls and not any(emitter.lifetime for emitter in self.scene.emitter):
            return
        gone = self.state.expiry <= time
        if falls:
            gone |= dot(self.state.x, self.state.x.new_tensor(self._up)) < self._abyss
        if count := int(gone.sum()):
            self.state = self.state.take((~gone).nonzero().flatten())
            self.retired += count

    def _checked_speed(self, time: float) -> float:
        speed = self._top_speed()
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


def _rounded_up(scale: float) -> float:
    """Round up to a power of 2^(1/8), so that a scale has no gradient with respect to the start."""
    return float(2 ** (math.ceil(8 * math.log2(scale) + 0.37) / 8))
