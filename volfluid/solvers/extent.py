"""The size of a scene, and the defaults of a simulation that follow from it."""

import math

import numpy as np

from volfluid.core.errors import InputError
from volfluid.scene.layers import layer_of
from volfluid.scene.physics import (
    Box,
    Emitter,
    Shape,
    Solid,
    Sphere,
    Tank,
    jet_speed,
    nozzle_area,
    nozzle_half,
)
from volfluid.scene.schema import Scene
from volfluid.solids.motion import extreme_displacements, pivot_of, route_of
from volfluid.solids.shapes import Array, Geometry, Kind, basis, geometry_of, pose

_PARTICLES = 20_000  # of a scene that gives no spacing
_DRAINED = 0.3  # the share of a tank with a drain that is taken to be full


def _shape_of(thing: Solid | Tank | Emitter) -> Geometry:
    if isinstance(thing, Solid):
        return geometry_of(thing)
    if isinstance(thing, Tank):
        return geometry_of(Shape(box=Box(min=thing.min, max=thing.max)))
    if thing.size is None:
        return geometry_of(Shape(sphere=Sphere(center=thing.position, radius=thing.radius)))
    half = np.array([*nozzle_half(thing), min(nozzle_half(thing))])
    placed = pose(thing.position, basis(np.array(thing.direction)).T)
    return Geometry(Kind.BOX, np.zeros(3), half, placed)


def swept_bounds(thing: Solid | Tank | Emitter) -> Array:
    """Return the bounds of a thing over all of its keyframes or its motion."""
    shape = _shape_of(thing)
    return shape.bounds(extreme_displacements(thing, shape.pose[:3, 3]) @ shape.pose)


def source_bounds(scene: Scene) -> list[Array]:
    """Return the bounds of each liquid shape and each nozzle, cut to the tank."""
    boxes = [geometry_of(liquid).bounds() for liquid in scene.liquid]
    boxes += map(swept_bounds, scene.emitter)
    return [box.clip(scene.tank.min, scene.tank.max) for box in boxes] if scene.tank else boxes


def flight_bounds(scene: Scene) -> list[Array]:
    """Return the bounds of each jet's arc, until it has fallen ten radii below its nozzle."""
    boxes, gravity = [], np.array(scene.fluid.gravity)
    for emitter in scene.emitter:
        v = np.array(emitter.direction) * jet_speed(emitter) / math.hypot(*emitter.direction)
        t = np.linspace(0, min(scene.time.duration, emitter.lifetime or math.inf), 200)[:, None]
        arc = v * t + gravity * t**2 / 2
        drop = 10 * min(nozzle_half(emitter)) * np.linalg.norm(gravity)
        arc = arc[arc @ gravity <= drop] + emitter.position
        boxes.append(np.stack([arc.min(0), arc.max(0)]))
    return boxes


def scene_spacing(scene: Scene) -> float:
    """Return `fluid.spacing`, or else one that gives about 20,000 particles."""
    own = layer_of(scene).spacing
    if not (scene.liquid or scene.emitter or scene.dissolve or own):
        raise InputError(
            "the scene has no liquid; add a [[liquid]] or an [[emitter]], or name particle files "
            "as the source and this file with --scene"
        )
    if given := scene.fluid.spacing or own:
        return given
    volume = 0.0
    if scene.dissolve:
        shape = geometry_of(scene.dissolve)
        if scene.dissolve.into == "cubes":  # it only sets the detail of shadows and mesh solids
            return float(f"{shape.half.max() / 20:.2g}")
        volume += shape.volume
    for liquid, bounds in zip(scene.liquid, source_bounds(scene), strict=False):
        volume += min(geometry_of(liquid).volume or math.inf, float(np.prod(bounds[1] - bounds[0])))
    for emitter in scene.emitter:
        seconds = min(emitter.stop or math.inf, scene.time.duration) - emitter.start
        seconds = min(max(seconds, 0.0), emitter.lifetime or math.inf)
        volume += nozzle_area(emitter) * jet_speed(emitter) * seconds
    if scene.drain and scene.tank:  # then much of it has left again
        volume = min(volume, _DRAINED * _shape_of(scene.tank).volume)
    if not volume > 0:
        raise InputError("the scene has no liquid in its tank; add a [[liquid]] or an [[emitter]]")
    spacing = min(
        [np.cbrt(volume / _PARTICLES), *(min(nozzle_half(e)) / 1.5 for e in scene.emitter)]
    )
    return float(f"{spacing:.2g}")


def scripted_speed(thing: Solid | Tank | Emitter) -> float:
    """Return about the highest speed, in m/s, that a thing's script gives any point of it."""
    if len(times := route_of(thing).times) < 2:
        return 0.0
    shape, steps = _shape_of(thing), np.diff(route_of(thing).extremes, axis=0)
    arm = np.linalg.norm(np.abs(shape.middle) + shape.half)
    arm += math.dist(pivot_of(thing, shape.pose[:3, 3]), shape.anchor_pose()[:3, 3])
    moves, turns = np.linalg.norm(steps.reshape(-1, 2, 3), axis=2).T
    return 1.5 * float(((moves + arm * np.radians(turns)) / np.diff(times)).max())
