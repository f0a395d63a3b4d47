"""Run a scene in memory, a frame at a time."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from volfluid.core.errors import InputError, notice_no_effect
from volfluid.core.layers import FrameLayers
from volfluid.core.limits import explaining_gpu_memory
from volfluid.core.particles import Particles, map_tensors, require_particles, require_spacing
from volfluid.core.pytorch.modes import own_torch_modes
from volfluid.core.runtime import check_backend, select_device
from volfluid.frame import Frame
from volfluid.pipeline.keys.settings import non_default_settings
from volfluid.resolving import resolve_cubes, resolve_simulation, resolve_smoke, resolve_whitewater
from volfluid.resolving.framing import WIDE, extent_of, scene_extent
from volfluid.scene.axes import Axes
from volfluid.scene.loader import SceneLike, as_scene
from volfluid.scene.loading.parameters import Parameters, checked_parameters, with_values_of
from volfluid.scene.schema import Scene
from volfluid.solvers.liquid.limits import check_sinkers
from volfluid.solvers.liquid_simulator import LiquidSimulator
from volfluid.solvers.model import PARAMETERS
from volfluid.solvers.registry import ignored_keys, make_simulator, simulator_name
from volfluid.solvers.simulator import FrameStats, RunningSimulation
from volfluid.solvers.whitewater.step import next_whitewater

MEMORY_ADVICE = "raise fluid.spacing or lower smoke.cells"


@explaining_gpu_memory(MEMORY_ADVICE)
def start(
    scene: Scene,
    device: torch.device,
    backend: str,
    initial: Particles | None = None,
    parameters: Mapping[str, Tensor] | None = None,
) -> RunningSimulation[Any]:
    """Return the simulation of a `scene` with all its defaults filled in, at its first frame."""
    if Axes.of(scene.input).changes:
        raise InputError(
            "input.up and input.unit are for particle files; a scene is simulated in metres with "
            "y up, so remove them"
        )
    simulated = resolve_smoke(scene) or resolve_cubes(scene) or resolve_simulation(scene)

    changed_keys = [setting.key for setting in non_default_settings(scene)]
    unused_keys = ignored_keys(simulated, changed_keys)
    notice_no_effect(unused_keys, f"not used by {simulator_name(simulated)}")
    if not scene.fluid.surface_tension:
        angle_keys = [key for key in changed_keys if key.endswith(".contact_angle")]
        notice_no_effect(angle_keys, "fluid.surface_tension is 0")

    simulator = make_simulator(simulated, device, check_backend(backend), initial, parameters)
    return RunningSimulation(simulator)


def notice_faster_solver(simulation: RunningSimulation[Any]) -> None:
    """Advise on the solver of a simulation that is at its first frame, and is about to be run."""
    if isinstance(simulation.simulator, LiquidSimulator):
        simulation.simulator.notice_faster_solver(simulation.state)


def start_from_arguments(
    scene: SceneLike,
    initial: Particles | None,
    parameters: Parameters | None,
    device: str | torch.device,
    backend: str,
) -> tuple[RunningSimulation[Any], Scene]:
    """Return the simulation for the arguments of `simulate`, and its scene with all defaults."""
    tensors = checked_parameters(parameters, PARAMETERS, "a simulation")
    scene = with_values_of(as_scene(scene), tensors)

    if initial is None:
        extent = scene_extent(scene)
    else:
        require_particles("initial", initial)
        spacing = scene.fluid.spacing or require_spacing(initial)
        extent = extent_of([initial.positions.detach()], spacing).down_to_solids(scene)
        if device == "auto":
            device = initial.positions.device

    # Fill in the defaults, such as the spacing, with a camera that frames a 16:9 picture.
    scene = extent.resolve(scene, WIDE)
    simulation = start(scene, select_device(device), backend, initial, tensors)

    # `start` leaves this check to the first step, since it also serves to read stored runs.
    if isinstance(simulation.simulator, LiquidSimulator) and scene.time.frames > 1:
        check_sinkers(simulation.simulator.model.settings)
    notice_faster_solver(simulation)
    return simulation, scene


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
    # This is no generator itself, so that a faulty scene is refused at the call.
    simulation, scene = start_from_arguments(scene, initial, parameters, device, backend)
    return _frames(simulation, scene, backend)


def _frames(simulation: RunningSimulation[Any], scene: Scene, backend: str) -> Iterator[Frame]:
    frames = FrameMaker(scene, backend)

    @explaining_gpu_memory(MEMORY_ADVICE)
    @own_torch_modes()
    def frame(number: int) -> Frame:
        if number > 0:
            simulation.advance()
        time = number / scene.time.fps
        return frames.make_next(simulation.layers(), simulation.health, number, time)

    for number in range(scene.time.frames):
        yield frame(number)  # which is freed as soon as the caller lets go of it


class EarlierWhitewater(NamedTuple):
    """All that a frame's whitewater needs of the frame before."""

    whitewater: Particles
    time: float


class FrameMaker:
    """Makes a simulation's frames in turn, and carries its whitewater from each to the next.

    A shallow copy goes on by itself.
    """

    def __init__(self, scene: Scene, backend: str) -> None:
        self._scene = scene
        self._backend = backend
        self._count = 0
        self._previous: EarlierWhitewater | None = None

    def make_next(self, layers: FrameLayers, stats: FrameStats, number: int, time: float) -> Frame:
        """Return the frame that follows the last one made."""
        frame = Frame.from_layers(
            layers, self._scene, number=number, time=time, backend=self._backend
        )
        frame.health = stats

        if self._scene.whitewater.enabled:
            counted = copy.copy(frame)
            counted.number = self._count  # which seeds the whitewater, and so must never repeat
            whitewater = whitewater_after(self._previous, counted)
            frame.whitewater = map_tensors(whitewater, torch.clone)  # the caller may change it
            self._previous = EarlierWhitewater(whitewater, time)
        self._count += 1
        return frame


@torch.no_grad()
def whitewater_after(before: Frame | EarlierWhitewater | None, frame: Frame) -> Particles:
    """Carry the whitewater of the frame `before` on to a `frame` whose scene has whitewater."""
    whitewater = resolve_whitewater(frame.scene)
    if whitewater is None:
        raise ValueError("the frame's scene has no whitewater")
    earlier = before.whitewater if before else None
    elapsed = frame.time - before.time if before else 0.0
    return next_whitewater(
        earlier, frame.particles, whitewater, frame.poses, frame.time, elapsed, frame.number
    )
