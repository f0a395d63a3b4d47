"""Run a scene in memory, a frame at a time."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from volfluid.core.errors import InputError, notice_no_effect
from volfluid.core.limits import explaining_gpu_memory
from volfluid.core.particles import Particles, map_tensors, require_particles, require_spacing
from volfluid.core.pytorch.modes import own_torch_modes
from volfluid.core.runtime import check_backend, select_device
from volfluid.frame import Frame
from volfluid.pipeline.cache.keys import settings
from volfluid.pipeline.cache.store import frame_of
from volfluid.resolving.framing import WIDE, extent_of, scene_extent
from volfluid.scene.axes import Axes
from volfluid.scene.loader import SceneLike, as_scene
from volfluid.scene.loading.parameters import Parameters, checked_parameters, with_values_of
from volfluid.scene.schema import Scene
from volfluid.solids.meshes.sequences import mesh_files
from volfluid.solvers.registry import ignored_settings, make_simulator
from volfluid.solvers.simulator import RunningSimulation
from volfluid.solvers.sph.simulation import Simulation
from volfluid.solvers.sph.solver import PARAMETERS
from volfluid.solvers.stepper import Instant, Legacy
from volfluid.solvers.whitewater.step import next_whitewater

COARSER = "raise fluid.spacing or lower smoke.cells"


@explaining_gpu_memory(COARSER)
def start(
    scene: Scene, device: torch.device, backend: str, initial: Particles | None = None
) -> RunningSimulation[Any]:
    """Return the simulation of a resolved `scene` at its first frame."""
    if Axes.of(scene.input).changes:
        raise InputError(
            "input.up and input.unit are for particle files; a scene is simulated in metres with "
            "y up, so remove them"
        )
    is_wet = not (scene.smoke or (scene.dissolve and scene.dissolve.into == "cubes"))
    fixed = [solid for solid in scene.solid if solid.density or not is_wet]
    shapes = *scene.liquid, *fixed, *scene.drain, *filter(None, [scene.dissolve])
    for mesh in (shape.mesh for shape in shapes if shape.mesh):
        if len(mesh_files(mesh)[1]) > 1:
            raise InputError(
                f"{mesh.path}: a mesh for each frame is for a solid in liquid that is not free; "
                "name one file"
            )
    keys, name = ignored_settings(scene, (key for key, _, _ in settings(scene)))
    notice_no_effect(keys, f"not used by {name}")
    return RunningSimulation(Legacy(make_simulator(scene, device, check_backend(backend), initial)))


def started(
    scene: SceneLike,
    initial: Particles | None,
    parameters: Parameters | None,
    device: str | torch.device,
    backend: str,
) -> tuple[Any, Scene]:
    """Return the simulation for the arguments of `simulate`, and its resolved scene."""
    tensors = checked_parameters(parameters, PARAMETERS, "a simulation")
    scene = with_values_of(as_scene(scene), tensors)
    if initial is None:
        extent = scene_extent(scene)
    else:
        require_particles("initial", initial)
        extent = extent_of(
            [initial.positions.detach()], scene.fluid.spacing or require_spacing(initial)
        )
        extent = extent.down_to_solids(scene)
        device = initial.positions.device if device == "auto" else device
    scene = extent.resolve(scene, WIDE)
    stepper = start(scene, select_device(device), backend, initial).simulator.old
    if isinstance(stepper, Simulation):
        stepper.differentiate(tensors)
    elif tensors:
        raise InputError(
            "parameters: only liquid has gradients, and not smoke or cubes; remove them"
        )
    return stepper, scene


@own_torch_modes()
def simulate(
    scene: SceneLike,
    initial: Particles | None = None,
    *,
    parameters: Parameters | None = None,
    device: str | torch.device = "auto",
    backend: str = "compiled",
) -> Iterator[Frame]:
    """Yield a scene's frames from time 0 on, each simulated when it is asked for.

    `initial` takes the place of the scene's `[[liquid]]`, and with `device="auto"` the simulation
    runs where its tensors are. `parameters` gives tensors for "fluid.gravity", "fluid.viscosity"
    and "fluid.surface_tension". Gradients flow back to both.
    """
    return _frames(*started(scene, initial, parameters, device, backend), backend)


def _copied(instant: Instant) -> Instant:
    """Return an instant that shares no memory with its simulator. Its fluid never does."""
    points = {name: map_tensors(one, torch.clone) for name, one in instant.points.items()}
    return replace(instant, poses=instant.poses.copy(), points=points)


class Framer:
    """Makes a simulation's frames in turn, and carries its whitewater from each to the next."""

    def __init__(self, scene: Scene, backend: str) -> None:
        self.scene, self._backend = scene, backend
        self._before: Frame | None = None

    def next(self, stepper: Any, number: int, time: float) -> Frame:
        frame = frame_of(_copied(stepper.instant()), self.scene, number, time, self._backend)
        frame.health = stepper.health
        if self.scene.whitewater.enabled:
            own = copy.copy(frame)  # the caller may change the one that it gets
            own.number = stepper.frame  # which seeds it
            own.whitewater, self._before = whitewater_after(self._before, own), own
            frame.whitewater = map_tensors(own.whitewater, torch.clone)
        return frame


def _frames(stepper: Any, scene: Scene, backend: str) -> Iterator[Frame]:
    framer = Framer(scene, backend)
    for number in range(scene.time.frames):
        with explaining_gpu_memory(COARSER), own_torch_modes():
            if number:
                stepper.advance()
            frame = framer.next(stepper, number, number / scene.time.fps)
        yield frame


@torch.no_grad()
def whitewater_after(before: Frame | None, frame: Frame) -> Particles:
    """Carry the whitewater of the frame `before` on to `frame`."""
    earlier = before.whitewater if before else None
    elapsed = frame.time - before.time if before else 0.0
    return next_whitewater(
        earlier, frame.particles, frame.scene, frame.poses, frame.time, elapsed, frame.number
    )
