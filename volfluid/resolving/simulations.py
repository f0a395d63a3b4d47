"""The settings of each kind of simulation. None of them needs a camera."""

import math

import numpy as np

from volfluid.resolving.boundaries import resolve_boundaries, shape_of, tank_settings
from volfluid.resolving.sources import emitter_settings, liquid_settings, scene_spacing
from volfluid.scene.axes import world_scene
from volfluid.scene.layers import smoke_cells
from volfluid.scene.schema import Scene
from volfluid.scene.settings import (
    CubeSettings,
    DissolveSettings,
    FluidSettings,
    ProbeSettings,
    SimulationSettings,
    SmokeSettings,
    SmokeSourceSettings,
    SpawnSettings,
    TimeSettings,
    Triple,
    WhitewaterSettings,
)
from volfluid.scene.tables.effects import DissolveTable, SmokeSourceTable
from volfluid.scene.tables.environment import FloorTable
from volfluid.solids.shapes import geometry_of
from volfluid.solids.transforms import Array

# Where cubes are spawned from by default: from the shape's middle, in its sizes. Chosen by eye.
_SPAWN_OFFSET = np.array([0.85, 0.95, 1.9])


def _triple(values: Array) -> Triple:
    x, y, z = values.tolist()
    return x, y, z


def _time_settings(scene: Scene) -> TimeSettings:
    return TimeSettings(scene.time.duration, scene.time.fps, scene.time.frames)


def dissolve_settings(table: DissolveTable) -> DissolveSettings:
    """Return a dissolving shape. Its front starts at its top left by default."""
    shape = shape_of(table)
    low, high = geometry_of(shape).bounds()
    top_left = np.array([low[0], high[1], (low[2] + high[2]) / 2])
    return DissolveSettings(
        shape=shape,
        into=table.into,
        color=table.color,
        glow=table.glow,
        origin=table.origin or _triple(top_left),
        start=table.start,
        duration=table.duration,
        noise=table.noise,
        delay=table.delay,
    )


def resolve_simulation(scene: Scene) -> SimulationSettings:
    """Return what a simulation of the scene's liquid reads. A missing spacing suits the sources."""
    world = world_scene(scene)
    spacing = world.fluid.spacing or scene_spacing(world)
    melts = world.dissolve if world.dissolve and world.dissolve.into == "liquid" else None
    return SimulationSettings(
        time=_time_settings(world),
        fluid=FluidSettings(**world.fluid.values_with(spacing=spacing)),
        boundaries=resolve_boundaries(world),
        liquids=liquid_settings(world),
        emitters=emitter_settings(world),
        drains=tuple(map(shape_of, world.drain)),
        probes=tuple(ProbeSettings(**dict(probe)) for probe in world.probe),
        dissolve=dissolve_settings(melts) if melts else None,
    )


def _smoke_source(source: SmokeSourceTable) -> SmokeSourceSettings:
    return SmokeSourceSettings(**source.values_with(stop=source.stop or math.inf))


def resolve_smoke(scene: Scene) -> SmokeSettings | None:
    """Return what a simulation of the scene's smoke reads, if it has smoke."""
    smoke = scene.smoke
    if smoke is None or scene.tank is None:
        return None

    shape, cell = smoke_cells(smoke, scene.tank)
    return SmokeSettings(
        time=_time_settings(scene),
        tank=tank_settings(scene.tank),
        solids=resolve_boundaries(scene).solids,
        shape=shape,
        cell=cell,
        advection=smoke.advection,
        viscosity=smoke.viscosity,
        diffusion=smoke.diffusion,
        buoyancy=smoke.buoyancy,
        vorticity=smoke.vorticity,
        turbulence=smoke.turbulence,
        turbulence_size=smoke.turbulence_size or max(shape) * cell / 4,
        fade=smoke.fade,
        sources=tuple(map(_smoke_source, smoke.source)),
    )


def resolve_cubes(scene: Scene) -> CubeSettings | None:
    """Return what a simulation of the scene's crumbling shape reads, if it has one.

    The cubes land on the floor, if the scene has placed it. A run's scene has.
    """
    table = scene.dissolve
    if table is None or table.into != "cubes":
        return None

    dissolve = dissolve_settings(table)
    bounds = geometry_of(dissolve.shape).bounds()
    middle = bounds.mean(0)
    size = float(np.ptp(bounds, axis=0).max())
    spawn = SpawnSettings(
        position=table.camera.position or _triple(middle + size * _SPAWN_OFFSET),
        look_at=table.camera.look_at or _triple(middle),
        fov=table.camera.fov,
        grid=table.grid,
    )

    floor = scene.environment.floor
    height = floor.height if isinstance(floor, FloorTable) else None
    simulation = resolve_simulation(scene)
    return CubeSettings(
        time=simulation.time,
        fluid=simulation.fluid,
        boundaries=simulation.boundaries,
        dissolve=dissolve,
        spawn=spawn,
        cube_size=table.cube_size or size / table.grid,
        floor_height=-math.inf if height is None else height,
    )


def resolve_whitewater(scene: Scene) -> WhitewaterSettings | None:
    """Return what whitewater reads, if the scene has it."""
    table = scene.whitewater
    if not table.enabled:
        return None
    simulation = resolve_simulation(scene)
    return WhitewaterSettings(simulation.fluid, simulation.boundaries, table.amount, table.limit)
