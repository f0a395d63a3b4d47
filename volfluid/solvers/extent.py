"""How far a simulation's shapes and jets reach, and how fast its scripts move. Units are SI."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from volfluid.scene.settings import (
    BoxShape,
    EmitterSettings,
    LiquidSettings,
    Movable,
    SolidSettings,
    SphereShape,
    TankSettings,
    Triple,
)
from volfluid.solids.motion import extreme_displacements, pivot_of, route_of
from volfluid.solids.shapes import Geometry, ShapeKind, geometry_of
from volfluid.solids.transforms import Array, pose, view_basis

_JET_FALL = 10  # radii below its nozzle, down to which a jet's arc is followed
_ARC_SAMPLES = 200
# A cubic that starts and ends at rest is this much faster in its middle than on average.
_PEAK_OVER_MEAN_SPEED = 1.5


def _geometry(thing: Movable) -> Geometry:
    """Return the geometry of a solid or the tank, or one that holds a nozzle."""
    if isinstance(thing, SolidSettings):
        return geometry_of(thing)
    if isinstance(thing, TankSettings):
        return geometry_of(BoxShape(thing.min, thing.max))
    if thing.is_round:
        return geometry_of(SphereShape(thing.position, thing.half_size[0]))
    half = np.array([*thing.half_size, min(thing.half_size)])
    placed = pose(thing.position, view_basis(np.array(thing.direction)).T)
    return Geometry(ShapeKind.BOX, np.zeros(3), half, placed)


def swept_bounds(thing: Movable) -> Array:
    """Return the (2, 3) bounds of a thing over all of its script."""
    geometry = _geometry(thing)
    if thing.script is None:
        return geometry.bounds()
    displacements = extreme_displacements(thing, geometry.pose[:3, 3])
    return geometry.bounds(displacements @ geometry.pose)


def source_bounds(
    sources: Iterable[LiquidSettings | EmitterSettings], tank: TankSettings | None
) -> list[Array]:
    """Return the (2, 3) bounds of each liquid shape or nozzle, cut to the tank."""
    boxes = []
    for source in sources:
        if isinstance(source, LiquidSettings):
            box = geometry_of(source.shape).bounds()
        else:
            box = swept_bounds(source)
        boxes.append(box.clip(tank.min, tank.max) if tank else box)
    return boxes


def jet_bounds(emitter: EmitterSettings, gravity: Triple, duration: float) -> Array:
    """Return the (2, 3) bounds of a jet's arc, until it has fallen ten radii below its nozzle."""
    g = np.array(gravity)
    velocity = np.array(emitter.direction) * emitter.speed / math.hypot(*emitter.direction)
    times = np.linspace(0, min(duration, emitter.lifetime), _ARC_SAMPLES)[:, None]
    offsets = velocity * times + g * times**2 / 2

    is_above = offsets @ g <= _JET_FALL * min(emitter.half_size) * np.linalg.norm(g)
    arc = offsets[is_above] + emitter.position
    return np.stack([arc.min(0), arc.max(0)])


class Legs(NamedTuple):
    """The stretches of a script between its extremes, with the rests before and after it."""

    starts: Array  # (K,) the first is -∞
    ends: Array  # (K,) the last is ∞
    speeds: Array  # (K,) about the highest of any point of the thing


def scripted_legs(thing: Movable, observer_velocity: Array) -> Legs:
    """Return how fast a script moves a thing, as seen at a steady (3,) `observer_velocity`."""
    route = route_of(thing)
    starts = np.array([-np.inf, *route.times])
    ends = np.array([*route.times, np.inf])
    mean_speeds = np.full(len(starts), np.linalg.norm(observer_velocity))

    if len(route.times) > 1:
        geometry = _geometry(thing)
        pivot = pivot_of(thing, geometry.pose[:3, 3])
        arm = np.linalg.norm(np.abs(geometry.middle) + geometry.half)
        arm += math.dist(pivot, geometry.anchor_pose()[:3, 3])

        rates = np.diff(route.extremes, axis=0) / np.diff(route.times)[:, None]
        by_translation = np.linalg.norm(rates[:, :3] - observer_velocity, axis=1)
        by_turning = arm * np.radians(np.linalg.norm(rates[:, 3:], axis=1))
        mean_speeds[1:-1] = by_translation + by_turning
    return Legs(starts, ends, _PEAK_OVER_MEAN_SPEED * mean_speeds)


def scripted_speed(thing: Movable) -> float:
    """Return about the highest speed that a thing's script gives any point of it."""
    return float(scripted_legs(thing, np.zeros(3)).speeds.max())
