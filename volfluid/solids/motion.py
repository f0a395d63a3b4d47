"""Where the scene itself puts the tank, each solid and each emitter at a given time.

What has no keyframes or motion of its own is fixed to the tank. What has them moves in the world.
"""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from volfluid.formats.files import cached_by_file
from volfluid.formats.motion_tables import read_motion_table
from volfluid.scene.keyframes import Track
from volfluid.scene.movement import Motion, Moving, is_scripted
from volfluid.scene.physics import Solid, Tank
from volfluid.scene.schema import Scene
from volfluid.solids.shapes import Array, euler, geometry_of, pose, turn


class Route(NamedTuple):
    """A translation and three angles in degrees, over time."""

    at: Callable[[float], Array]
    times: Array  # at which it has all its extremes


@cached_by_file(32)
def _tabulated(path: Path) -> Route:
    times, rows = read_motion_table(path)
    return Route(Track(times.tolist(), rows), times)


def _sine(motion: Motion) -> Route:
    assert motion.period is not None
    rate, phase = 2 * math.pi / motion.period, math.radians(motion.phase)
    amplitude = np.array([*motion.shake, *motion.rock])
    return Route(
        lambda time: amplitude * (math.sin(rate * time + phase) - math.sin(phase)),
        np.linspace(0, motion.period, 33),
    )


@functools.lru_cache(maxsize=256)
def _written(thing: Moving) -> Route:
    if thing.motion:
        return _sine(thing.motion)
    times = [key.time for key in thing.keyframes]
    rows = [[*key.translation, *key.rotation] for key in thing.keyframes]
    return Route(Track(times, rows) if rows else lambda _: np.zeros(6), np.array(times or [0.0]))


def route_of(thing: Moving) -> Route:
    table = thing.motion and thing.motion.table
    return _tabulated(Path(table)) if table else _written(thing)


def pivot_of(thing: Moving, centre: Array) -> Array:
    return np.array(thing.motion.pivot) if thing.motion and thing.motion.pivot else centre


def displacement(thing: Moving, centre: Array, time: float) -> Array:
    """Return the (4, 4) matrix that takes a thing from where it is given to where it is."""
    moved, pivot = route_of(thing).at(time), pivot_of(thing, centre)
    rotation = euler(moved[3:])
    return pose(moved[:3] + (pivot - rotation @ pivot), rotation)


def tank_displacement(tank: Tank | None, time: float) -> Array:
    if tank is None or not is_scripted(tank):
        return np.eye(4)
    return displacement(tank, np.add(tank.min, tank.max) / 2, time)


def tank_turns(tank: Tank | None) -> bool:
    """Tell whether a tank ever leaves its upright pose."""
    return tank is not None and bool(extremes_of(tank)[:, 3:].any())


def tank_lifts(tank: Tank) -> bool:
    """Tell whether a tank's floor ever leaves its plane."""
    return bool(extremes_of(tank)[:, [1, 3, 5]].any())


@functools.lru_cache(maxsize=256)
def _extremes(route: Callable[[float], Array], times: bytes) -> Array:
    return np.array([route(time) for time in np.frombuffer(times)])


def extremes_of(thing: Moving) -> Array:
    """Return the (K, 6) values of a thing's route at its `times`."""
    route = route_of(thing)
    return _extremes(route.at, route.times.tobytes())


@functools.lru_cache(maxsize=256)
def _start(solid: Solid) -> Array:
    return geometry_of(solid).pose


def scripted_pose(solid: Solid, time: float) -> Array:
    """Return the (4, 4) pose that a solid's own script gives, or its starting pose."""
    start = _start(solid)
    return displacement(solid, start[:3, 3], time) @ start if is_scripted(solid) else start


def scripted_poses(scene: Scene, time: float) -> Array:
    """Return the (S, 4, 4) poses of all solids in the world."""
    carried = tank_displacement(scene.tank, time)
    poses = [
        scripted_pose(solid, time) if is_scripted(solid) else carried @ _start(solid)
        for solid in scene.solid
    ]
    return np.array(poses).reshape(-1, 4, 4)


def poses_after(
    scene: Scene, poses: Array, twists: Array | None, time: float, seconds: float
) -> Array:
    """Move `poses` on from a `time`: by their scripts, or a free solid by its (6,) twist."""
    later = poses.astype(float)
    for index, solid in enumerate(scene.solid):
        if solid.density and twists is not None:
            shift, spin = seconds * twists[index].reshape(2, 3)
            later[index] = pose(poses[index, :3, 3] + shift, turn(spin) @ poses[index, :3, :3])
        elif is_scripted(solid) or is_scripted(scene.tank):
            before, after = (scripted_poses(scene, t)[index] for t in (time, time + seconds))
            later[index] = after @ np.linalg.inv(before) @ poses[index]
    return later
