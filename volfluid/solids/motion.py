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
from volfluid.scene.keyframes import Track, cached_by_identity
from volfluid.scene.movement import Motion, Moving, SolidKeyframe, is_scripted
from volfluid.scene.physics import Solid, Tank
from volfluid.scene.schema import Scene
from volfluid.solids.shapes import Array, euler, geometry_of, pose, turn


class Route(NamedTuple):
    """A translation and three angles in degrees, over time."""

    at: Callable[[float], Array]
    times: Array  # (K,) at which it has all its extremes
    extremes: Array  # (K, 6) its values at those times


_STILL = Route(lambda _: np.zeros(6), np.zeros(1), np.zeros((1, 6)))


@cached_by_file(32)
def _tabulated(path: Path) -> Route:
    times, rows = read_motion_table(path)
    return Route(Track(times, rows), times, rows)


@functools.lru_cache(maxsize=256)
def _sine(motion: Motion) -> Route:
    assert motion.period is not None
    rate = 2 * math.pi / motion.period
    phase = math.radians(motion.phase)
    amplitude = np.array([*motion.shake, *motion.rock])

    def at(time: float) -> Array:
        return np.asarray(amplitude * (math.sin(rate * time + phase) - math.sin(phase)))

    times = np.linspace(0, motion.period, 33)
    return Route(at, times, np.array([at(time) for time in times]))


@cached_by_identity
def _keyframed(keyframes: tuple[SolidKeyframe, ...]) -> Route:
    times = np.array([key.time for key in keyframes])
    rows = np.array([(*key.translation, *key.rotation) for key in keyframes])
    return Route(Track(times, rows), times, rows)


def route_of(thing: Moving) -> Route:
    if thing.motion is None:
        return _keyframed(thing.keyframes) if thing.keyframes else _STILL
    if thing.motion.table:
        return _tabulated(Path(thing.motion.table))
    return _sine(thing.motion)


def pivot_of(thing: Moving, centre: Array) -> Array:
    return np.array(thing.motion.pivot) if thing.motion and thing.motion.pivot else centre


def _displaced(values: Array, pivot: Array) -> Array:
    """Return the (..., 4, 4) matrices for (..., 6) values of a route."""
    rotation = euler(values[..., 3:])
    return pose(values[..., :3] + (pivot - rotation @ pivot), rotation)


def displacement(thing: Moving, centre: Array, time: float) -> Array:
    """Return the (4, 4) matrix that takes a thing from where it is given to where it is."""
    return _displaced(route_of(thing).at(time), pivot_of(thing, centre))


def extreme_displacements(thing: Moving, centre: Array) -> Array:
    """Return the (K, 4, 4) `displacement` at each of the route's `times`."""
    return _displaced(route_of(thing).extremes, pivot_of(thing, centre))


def tank_displacement(tank: Tank | None, time: float) -> Array:
    if tank is None or not is_scripted(tank):
        return np.eye(4)
    return displacement(tank, np.add(tank.min, tank.max) / 2, time)


def tank_turns(tank: Tank | None) -> bool:
    """Tell whether a tank ever leaves its upright pose."""
    return tank is not None and bool(route_of(tank).extremes[:, 3:].any())


def tank_lifts(tank: Tank) -> bool:
    """Tell whether a tank's floor ever leaves its plane."""
    return bool(route_of(tank).extremes[:, [1, 3, 5]].any())


@cached_by_identity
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
