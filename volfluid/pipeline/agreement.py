"""Run every stage on the CPU and on a GPU, and tell how well they agree and how long they take.

Each stage starts from the CPU's result of the one before, so a fault shows in its own stage alone.
"""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from volfluid.core.display import tone_map
from volfluid.core.runtime import wait_for_gpu
from volfluid.core.runtime.devices import CPU
from volfluid.core.runtime.driver import cause
from volfluid.frame import Frame, particles_of, surface_of
from volfluid.meshing.marching_cubes import marching_cubes
from volfluid.pipeline.inputs.simulating import simulate, whitewater_after
from volfluid.renderers.methods import BUILT_IN
from volfluid.renderers.methods.mesh_raster.opengl import has_opengl
from volfluid.renderers.renderer import render
from volfluid.scene.loader import load_scene
from volfluid.volume.volume import Volume, fill_at

Work = Callable[[], Tensor]
_SPLASH = 0.5  # seconds into the dam break, when it has spray and meets the solid
_SAMPLES = 8


class DeviceCheck(NamedTuple):
    """A piece of work whose result can be compared between devices."""

    name: str
    prepare: Callable[[torch.device], Work]  # which is not timed
    # Of the mean difference, relative to the mean size. Rounding alone stays ten times under it.
    tolerance: float


class Agreement(NamedTuple):
    """How one stage fared on the two devices."""

    stage: str
    cpu_seconds: float
    gpu_seconds: float = math.nan
    difference: float = math.nan
    fault: str | None = None


def _simulating(name: str, overrides: dict[str, Any], device: torch.device) -> Work:
    """Advance a scene by two frames, which is too short for rounding to grow."""
    frames = simulate(load_scene(name, overrides), device=device)
    next(frames)

    def work() -> Tensor:
        *_, last = itertools.islice(frames, 2)
        if particles_of(last) is None:
            return last.volume.dense()
        assert last.particles.velocities is not None
        assert last.particles.ids is not None
        return last.particles.velocities[last.particles.ids.argsort()]

    return work


def _moved(frame: Frame, device: torch.device) -> Frame:
    return Frame(frame.particles.to(device), frame.scene, time=frame.time, poses=frame.poses)


def _spraying(frame: Frame, device: torch.device) -> Work:
    """Which particles are born is a matter of chance, so only their mean place is compared."""
    frames = [_moved(frame, device) for _ in range(3)]  # none, then some born, then those carried
    for number, later in enumerate(frames):
        later.number, later.time = number, number / frame.scene.time.fps

    def work() -> Tensor:
        for before, later in zip([None, *frames], frames, strict=False):
            later.whitewater = white = whitewater_after(before, later)
        return white.positions.mean(0)  # which is NaN, and so a fault, if none was born

    return work


def _splatting(frame: Frame, device: torch.device) -> Work:
    moved = _moved(frame, device)
    # Bricks with next to nothing in them may differ, so the fill is compared at fixed points.
    return lambda: fill_at(moved.volume, moved.particles.positions)


def _meshing(volume: Volume, device: torch.device) -> Work:
    origin = volume.origin.tolist()
    moved = Volume.from_dense(volume.dense().to(device), volume.cell_size, origin, volume.level)
    return lambda: marching_cubes(moved).vertices


def _drawing(frame: Frame, method: str, size: tuple[int, int], device: torch.device) -> Work:
    surface_of(moved := _moved(frame, device))
    return lambda: tone_map(render(moved, method, size=size).color)


def stages(spacing: float, size: tuple[int, int]) -> list[DeviceCheck]:
    """Return the stages, for a dam break with this `spacing` in metres."""
    liquid = {"fluid.spacing": spacing, "render.samples": _SAMPLES, "time.duration": _SPLASH}
    *_, frame = simulate(load_scene("dam_break", liquid), device=CPU)
    solvers: dict[str, tuple[str, dict[str, Any]]] = {
        "dfsph": ("dam_break", liquid),
        "wcsph": ("dam_break", liquid | {"fluid.solver": "wcsph"}),
        "viscosity": ("dam_break", liquid | {"fluid.viscosity": 0.05}),
        "tension": ("dam_break", liquid | {"fluid.surface_tension": 0.5}),
        "smoke": ("smoke_plume", {"smoke.cells": round(1 / spacing)}),
    }
    methods = [
        name for name in BUILT_IN if name != "texture" and (has_opengl() or name != "mesh-raster")
    ]
    return [
        *(
            DeviceCheck(name, functools.partial(_simulating, *how), 0.02)
            for name, how in solvers.items()
        ),
        DeviceCheck("whitewater", functools.partial(_spraying, frame), 0.05),
        DeviceCheck("splat", functools.partial(_splatting, frame), 1e-3),
        DeviceCheck("marching cubes", functools.partial(_meshing, frame.volume), 1e-5),
        *(
            DeviceCheck(name, functools.partial(_drawing, frame, name, size), 0.01)
            for name in methods
        ),
    ]


def _timed(stage: DeviceCheck, device: torch.device) -> tuple[Tensor, float, bool]:
    """Return the result, the seconds of a second run, and whether that gave the same bytes."""
    first, work = stage.prepare(device)().cpu(), stage.prepare(device)
    wait_for_gpu()
    began = time.perf_counter()
    result = work()
    wait_for_gpu()
    return first, time.perf_counter() - began, torch.equal(first, result.cpu())


def _compared(
    stage: DeviceCheck, expected: Tensor, cpu_seconds: float, gpu: torch.device
) -> Agreement:
    try:
        result, seconds, repeats = _timed(stage, gpu)
    except Exception as error:  # noqa: BLE001 - the report is for just such faults
        return Agreement(stage.name, cpu_seconds, fault=f"{type(error).__name__}: {cause(error)}")
    if result.shape != expected.shape:
        fault = f"the shape is {tuple(result.shape)}, and {tuple(expected.shape)} on the CPU"
        return Agreement(stage.name, cpu_seconds, seconds, fault=fault)
    difference = float((result - expected).abs().sum() / expected.abs().sum().clamp_min(1e-30))
    found = Agreement(stage.name, cpu_seconds, seconds, difference)
    if not difference <= stage.tolerance:
        return found._replace(fault=f"differs by more than {stage.tolerance:g}")
    return found if repeats else found._replace(fault="two runs give different bytes")


def agreements(chosen: list[DeviceCheck], gpu: torch.device) -> Iterator[Agreement]:
    """Yield each stage's outcome. The CPU runs them all first, since a change of device is slow."""
    on_cpu = [_timed(stage, CPU)[:2] for stage in chosen]
    for stage, (expected, seconds) in zip(chosen, on_cpu, strict=True):
        yield _compared(stage, expected, seconds, gpu)


Stage = DeviceCheck  # TEMPORARY
