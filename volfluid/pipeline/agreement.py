"""Run every stage on the CPU and on a GPU, and tell how well they agree and how long they take.

Each stage starts from the CPU's result of the one before, so a fault shows in its own stage alone.
"""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.color.tone_mapping import tone_map
from volfluid.core.runtime import wait_for_gpu
from volfluid.core.runtime.devices import CPU
from volfluid.core.runtime.driver import cause
from volfluid.frame import Frame
from volfluid.meshing.marching_cubes import marching_cubes
from volfluid.pipeline.simulating import simulate, whitewater_after
from volfluid.renderers.methods import BUILT_IN
from volfluid.renderers.methods.mesh_raster.opengl import has_opengl
from volfluid.renderers.renderer import render
from volfluid.scene.loader import load_scene
from volfluid.volume.volume import Volume, grid_of

Work = Callable[[], Tensor]

_SPLASH_TIME = 0.5  # seconds into the dam break, when it has spray and meets the solid
_PATH_SAMPLES = 8  # few, since both devices draw the same random numbers

# The most that two devices' results may differ by: their mean difference over their mean size.
# Rounding alone stays ten times under each.
_SOLVER_TOLERANCE = 0.02
_WHITEWATER_TOLERANCE = 0.05
_SPLAT_TOLERANCE = 1e-3
_MESH_TOLERANCE = 1e-5
_PICTURE_TOLERANCE = 0.01


class DeviceCheck(NamedTuple):
    """A piece of work whose result can be compared between devices."""

    name: str
    prepare: Callable[[torch.device], Work]  # which is not timed
    tolerance: float


class Agreement(NamedTuple):
    """How one stage fared on the two devices."""

    stage: str
    cpu_seconds: float
    gpu_seconds: float = math.nan
    difference: float = math.nan
    fault: str | None = None


class _TimedResult(NamedTuple):
    """What came of doing a piece of work twice."""

    values: Tensor  # of the first time, on the CPU
    seconds: float  # of the second time, when the kernels are compiled
    repeats: bool  # both gave the same bytes


def _simulating(name: str, overrides: Mapping[str, object], device: torch.device) -> Work:
    """Advance a scene by two frames, which is too short for rounding to grow."""
    frames = simulate(load_scene(name, overrides), device=device)
    next(frames)

    def work() -> Tensor:
        *_, last = itertools.islice(frames, 2)
        liquid = last.data.liquid
        if liquid is None or liquid.velocities is None:  # smoke
            return last.volume.dense()
        return liquid.velocities[liquid.ids.argsort()]

    return work


def _on_device(frame: Frame, device: torch.device) -> Frame:
    return Frame(frame.particles.to(device), frame.scene, time=frame.time, poses=frame.poses)


def _spraying(frame: Frame, device: torch.device) -> Work:
    """Make whitewater over three frames: there is none, then some is born, then that is carried.

    Which particles are born is a matter of chance, so only their mean place is compared.
    """
    spraying = frame.with_scene(load_scene(frame.scene, {"whitewater.enabled": True}))
    frames = [_on_device(spraying, device) for _ in range(3)]
    for number, copy in enumerate(frames):
        copy.number = number
        copy.time = number / frame.scene.time.fps

    def work() -> Tensor:
        for before, current in zip([None, *frames], frames, strict=False):
            whitewater = whitewater_after(before, current)
            current.whitewater = whitewater
        return whitewater.positions.mean(0)  # which is NaN, and so a fault, if none was born

    return work


def _splatting(frame: Frame, device: torch.device) -> Work:
    """Splat. Bricks with next to nothing in them may differ, so fixed points are compared."""
    moved = _on_device(frame, device)
    return lambda: moved.data.volume.fill_at(moved.particles.positions)


def _meshing(volume: Volume, device: torch.device) -> Work:
    values = volume.dense().to(device)
    moved = Volume.from_dense(values, volume.cell_size, volume.origin.tolist(), volume.level)
    return lambda: marching_cubes(grid_of(moved)).vertices


def _drawing(frame: Frame, method: str, size: tuple[int, int], device: torch.device) -> Work:
    moved = _on_device(frame, device)
    _ = moved.data.mesh  # so that the surface is not timed
    return lambda: tone_map(render(moved, method, size=size).color)


def stages(spacing: float, size: tuple[int, int]) -> list[DeviceCheck]:
    """Return a check for each stage, on a dam break with this `spacing` in metres."""
    dam = {"fluid.spacing": spacing, "render.samples": _PATH_SAMPLES, "time.duration": _SPLASH_TIME}
    *_, frame = simulate(load_scene("dam_break", dam), device=CPU)

    simulations: dict[str, tuple[str, Mapping[str, object]]] = {
        "dfsph": ("dam_break", dam),
        "wcsph": ("dam_break", dam | {"fluid.solver": "wcsph"}),
        "flip": ("dam_break", dam | {"fluid.solver": "flip"}),
        "viscosity": ("dam_break", dam | {"fluid.viscosity": 0.05}),
        "tension": ("dam_break", dam | {"fluid.surface_tension": 0.5}),
        "smoke": ("smoke_plume", {"smoke.cells": round(1 / spacing)}),
    }
    checks = [
        DeviceCheck(name, functools.partial(_simulating, scene, overrides), _SOLVER_TOLERANCE)
        for name, (scene, overrides) in simulations.items()
    ]
    checks += [
        DeviceCheck("whitewater", functools.partial(_spraying, frame), _WHITEWATER_TOLERANCE),
        DeviceCheck("splat", functools.partial(_splatting, frame), _SPLAT_TOLERANCE),
        DeviceCheck("marching cubes", functools.partial(_meshing, frame.volume), _MESH_TOLERANCE),
    ]
    for method in BUILT_IN:
        if method == "texture" or (method == "mesh-raster" and not has_opengl()):
            continue
        prepare = functools.partial(_drawing, frame, method, size)
        checks.append(DeviceCheck(method, prepare, _PICTURE_TOLERANCE))
    return checks


def _timed(check: DeviceCheck, device: torch.device) -> _TimedResult:
    """Do a check's work twice, and time the second."""
    first = check.prepare(device)().cpu()
    work = check.prepare(device)

    wait_for_gpu()
    began = time.perf_counter()
    second = work()
    wait_for_gpu()
    seconds = time.perf_counter() - began
    return _TimedResult(first, seconds, torch.equal(first, second.cpu()))


def _compared(check: DeviceCheck, on_cpu: _TimedResult, gpu: torch.device) -> Agreement:
    """Do a check's work on the GPU, and judge it by the CPU's."""
    try:
        on_gpu = _timed(check, gpu)
    except Exception as error:  # noqa: BLE001 - the report is for just such faults
        fault = f"{type(error).__name__}: {cause(error)}"
        return Agreement(check.name, on_cpu.seconds, fault=fault)

    agreement = Agreement(check.name, on_cpu.seconds, on_gpu.seconds)
    expected = on_cpu.values
    if on_gpu.values.shape != expected.shape:
        fault = f"the shape is {tuple(on_gpu.values.shape)}, and {tuple(expected.shape)} on the CPU"
        return agreement._replace(fault=fault)

    size = expected.abs().sum().clamp_min(1e-30)
    difference = float((on_gpu.values - expected).abs().sum() / size)
    agreement = agreement._replace(difference=difference)
    if not difference <= check.tolerance:  # which a NaN is not, either
        return agreement._replace(fault=f"differs by more than {check.tolerance:g}")
    if not on_gpu.repeats:
        return agreement._replace(fault="two runs give different bytes")
    return agreement


def agreements(checks: list[DeviceCheck], gpu: torch.device) -> Iterator[Agreement]:
    """Yield each stage's outcome. The CPU runs them all first, since a change of device is slow."""
    on_cpu = [_timed(check, CPU) for check in checks]
    for check, expected in zip(checks, on_cpu, strict=True):
        yield _compared(check, expected, gpu)
