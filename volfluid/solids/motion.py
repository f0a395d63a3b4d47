"""Where the scene's scripts put the tank, each solid and each emitter at a given time.

What has no script of its own is fixed to the tank. What has one moves in the world.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from volfluid.formats.files import cached_by_file
from volfluid.formats.motion_tables import read_motion_table
from volfluid.scene.keyframes import Track
from volfluid.scene.memo import memoized_on_argument
from volfluid.scene.settings import (
    BoundarySettings,
    KeyframeScript,
    MeshShape,
    Movable,
    SineScript,
    SolidSettings,
    TableScript,
    TankSettings,
    Triple,
)
from volfluid.solids.shapes import geometry_of
from volfluid.solids.transforms import Array, euler_matrix, pose, rotation_matrix, spin_between

_SINE_SAMPLES = 33  # over one period, from which a sine's bounds and top speed are found
_FLIGHT_SAMPLES = 33  # odd, so that one is at the top of the arc
# Seconds over which a script's velocity is measured. Poses are float64, so this can be far shorter
# than any step.
INSTANT = 1e-7
_TRANSLATION = slice(0, 3)  # the columns of a route's values
_ANGLES = slice(3, 6)
_OUT_OF_PLANE = [1, 3, 5]  # the height, and the angles about x and z


class Route(NamedTuple):
    """A script as a function of time: a translation in metres, and three angles in degrees."""

    at: Callable[[float], Array]  # the (6,) values at a time
    times: Array  # (K,) at which it has all its extremes
    extremes: Array  # (K, 6) its values at those times


_STILL = Route(lambda _: np.zeros(6), np.zeros(1), np.zeros((1, 6)))


@cached_by_file(32)
def _table_route(path: Path) -> Route:
    times, rows = read_motion_table(path)
    return Route(Track(times, rows), times, rows)


@memoized_on_argument
def _sine_route(sine: SineScript) -> Route:
    """Return a sine that is shifted to start at zero, whatever its phase."""
    angular_frequency = 2 * math.pi / sine.period
    phase = math.radians(sine.phase)
    amplitude = np.array([*sine.shake, *sine.rock])

    def at(time: float) -> Array:
        wave = math.sin(angular_frequency * time + phase) - math.sin(phase)
        return np.asarray(amplitude * wave)

    times = np.linspace(0, sine.period, _SINE_SAMPLES)
    return Route(at, times, np.array([at(time) for time in times]))


@memoized_on_argument
def _keyframe_route(keyframes: KeyframeScript) -> Route:
    times = np.array(keyframes.times)
    rows = np.array(keyframes.rows)
    return Route(Track(times, rows), times, rows)


def route_of(thing: Movable) -> Route:
    """Return the route of a thing's script. Without one, it stands still."""
    match thing.script:
        case KeyframeScript():
            return _keyframe_route(thing.script)
        case SineScript():
            return _sine_route(thing.script)
        case TableScript():
            return _table_route(thing.script.path)
    return _STILL


def pivot_of(thing: Movable, centre: Array) -> Array:
    """Return the (3,) point that a thing turns about: its script's pivot, or else its `centre`."""
    script = thing.script
    if isinstance(script, SineScript | TableScript) and script.pivot:
        return np.array(script.pivot)
    if isinstance(thing, SolidSettings) and isinstance(thing.shape, MeshShape):
        return np.array(thing.shape.position)  # also for a free mesh, whose frame lies elsewhere
    return centre


def _displacement_matrix(values: Array, pivot: Array) -> Array:
    """Return the (..., 4, 4) matrices for (..., 6) values of a route."""
    rotation = euler_matrix(values[..., _ANGLES])
    return pose(values[..., _TRANSLATION] + (pivot - rotation @ pivot), rotation)


def displacement(thing: Movable, centre: Array, time: float) -> Array:
    """Return the (4, 4) matrix that takes a thing from where it is given to where it is."""
    return _displacement_matrix(route_of(thing).at(time), pivot_of(thing, centre))


def extreme_displacements(thing: Movable, centre: Array) -> Array:
    """Return the (K, 4, 4) `displacement` at each of the route's `times`."""
    return _displacement_matrix(route_of(thing).extremes, pivot_of(thing, centre))


def tank_displacement(tank: TankSettings | None, time: float) -> Array:
    """Return the tank's (4, 4) `displacement`, which is the identity where none moves."""
    if tank is None or tank.script is None:
        return np.eye(4)
    return displacement(tank, np.add(tank.min, tank.max) / 2, time)


def tank_turns(tank: TankSettings | None) -> bool:
    """Tell whether a tank ever leaves its upright pose."""
    return tank is not None and bool(route_of(tank).extremes[:, _ANGLES].any())


def tank_lifts(tank: TankSettings) -> bool:
    """Tell whether a tank's floor ever leaves its plane."""
    return bool(route_of(tank).extremes[:, _OUT_OF_PLANE].any())


@memoized_on_argument
def _starting_pose(solid: SolidSettings) -> Array:
    return geometry_of(solid).pose


@memoized_on_argument
def _starting_poses(boundaries: BoundarySettings) -> Array:
    return np.array([_starting_pose(solid) for solid in boundaries.solids]).reshape(-1, 4, 4)


def scripted_pose(solid: SolidSettings, time: float) -> Array:
    """Return the (4, 4) pose that a solid's own script gives, or its starting pose."""
    start = _starting_pose(solid)
    if solid.script is None:
        return start
    return displacement(solid, start[:3, 3], time) @ start


def release_twist(solid: SolidSettings) -> tuple[Array | None, Array | None]:
    """Return the velocity and the spin with which a free solid is let go, in the world.

    Each is the one given, or else the one that its script has led up to, or else None.
    """
    velocity = None
    spin = None
    if solid.script is not None:
        start = max(solid.release - INSTANT, 0.0)
        before = scripted_pose(solid, start)
        after = scripted_pose(solid, start + INSTANT)
        velocity = (after[:3, 3] - before[:3, 3]) / INSTANT
        spin = spin_between(before[:3, :3], after[:3, :3]) / INSTANT
    if solid.velocity is not None:
        velocity = np.array(solid.velocity)
    if solid.spin is not None:
        spin = np.array(solid.spin)
    return velocity, spin


def flight_bounds(solid: SolidSettings, gravity: Triple, duration: float) -> Array:
    """Return the (2, 3) bounds of a thrown solid's arc, until it is back at its first height.

    Nothing is in its way. A solid that is not thrown upward has the bounds of its release.
    """
    at_release = geometry_of(solid).bounds(scripted_pose(solid, solid.release))
    velocity, _ = release_twist(solid)
    if velocity is None:
        return at_release
    g = np.array(gravity)
    flight_time = duration - solid.release
    if g.any():
        flight_time = min(flight_time, -2 * (velocity @ g) / (g @ g))

    times = np.linspace(0, max(flight_time, 0.0), _FLIGHT_SAMPLES)[:, None]
    offsets = velocity * times + g * times**2 / 2
    return np.asarray(at_release + np.stack([offsets.min(0), offsets.max(0)]))


def scripted_poses(boundaries: BoundarySettings, time: float) -> Array:
    """Return the (S, 4, 4) poses of all solids in the world."""
    poses = tank_displacement(boundaries.tank, time) @ _starting_poses(boundaries)
    for index, solid in enumerate(boundaries.solids):
        if solid.script:
            poses[index] = scripted_pose(solid, time)
    return poses


def poses_after(
    boundaries: BoundarySettings, poses: Array, twists: Array | None, time: float, seconds: float
) -> Array:
    """Return the solids' (S, 4, 4) `poses` of a `time`, some `seconds` later.

    A free solid moves by its row of the (S, 6) `twists`, and any other as the scripts say.
    """
    before = scripted_poses(boundaries, time)
    after = scripted_poses(boundaries, time + seconds)

    later = poses.astype(float)
    for index, solid in enumerate(boundaries.solids):
        now = poses[index]
        if solid.is_free and twists is not None:
            shift, spin = seconds * twists[index].reshape(2, 3)
            later[index] = pose(now[:3, 3] + shift, rotation_matrix(spin) @ now[:3, :3])
        elif solid.script or boundaries.tank_moves:
            later[index] = after[index] @ np.linalg.inv(before[index]) @ now
    return later
