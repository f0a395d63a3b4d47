"""How far a run reaches, from which its camera, floor and tint follow."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from volfluid.core.maths.bounds import bulk_bounds, enclosing
from volfluid.core.maths.bulk import Bulk
from volfluid.resolving.boundaries import resolve_boundaries
from volfluid.resolving.sources import emitter_settings, liquid_settings, scene_spacing
from volfluid.scene.axes import with_look_of, world_scene
from volfluid.scene.defaults import is_resolved, resolve_look, round_length
from volfluid.scene.environments import PRESETS
from volfluid.scene.look import Camera, Floor
from volfluid.scene.movement import is_scripted
from volfluid.scene.schema import Scene
from volfluid.solids.glass import glass_thickness
from volfluid.solids.motion import tank_lifts
from volfluid.solids.shapes import Array, geometry_of
from volfluid.solvers.extent import jet_bounds, source_bounds, swept_bounds

WIDE = 16 / 9  # the shape of picture that a camera is framed for, until one is asked for
_CLEARANCE = 2  # of a tank that tips or rises, above the floor, in thicknesses of its glass
_USUAL_SIZE = 48  # spacings: the size of a run of some 100,000 particles


class Extent(NamedTuple):
    """The liquid over a whole run, in the world."""

    spacing: float
    bounds: list[list[float]]  # its low and its high corner
    underside: float  # through the centres of the lowest particles, so that a floor there is wet
    bulk: list[list[float]] | None = None  # of particle files: the corners of what the camera shows

    def joined(self, other: "Extent") -> "Extent":
        bounds = enclosing([np.array(self.bounds), np.array(other.bounds)]).tolist()
        bulk = self.bulk and other.bulk and np.unique(self.bulk + other.bulk, axis=0).tolist()
        return Extent(self.spacing, bounds, min(self.underside, other.underside), bulk)

    def down_to_solids(self, scene: Scene) -> "Extent":
        """Lower a simulation's foreseen underside to the invisible solids that will catch it.

        The liquid comes to rest on top of an upright box, and may reach the bottom of any other.
        """
        levels = [
            swept_bounds(solid)[int(solid.box is not None and not any(solid.rotation)), 1]
            for solid in scene.solid
            if not solid.visible
        ]
        if (drop := self.underside - min(levels, default=math.inf)) <= 0:
            return self
        splash = np.array(self.bounds) + drop * np.array([[-0.5, -1, -0.5], [0.5, 0, 0.5]])
        return Extent(self.spacing, splash.tolist(), float(min(levels)))

    def resolve(self, scene: Scene, aspect: float) -> Scene:
        """Fill in what `scene` leaves open, for this liquid and the scene's solids or tank."""
        world, underside = world_scene(scene), self.underside
        if world.tank is not None:
            bounds, underside = np.array([world.tank.min, world.tank.max]), world.tank.min[1]
            bounds = swept_bounds(world.tank) if is_scripted(world.tank) else bounds
            if tank_lifts(world.tank):
                underside = float(bounds[0, 1]) - _CLEARANCE * glass_thickness(world.tank)
        else:
            solids = [swept_bounds(solid) for solid in world.solid if solid.visible]
            bounds = enclosing([np.array(self.bounds), *solids])
            underside = min([underside, *(box[0, 1] for box in solids)])
        shows_tank = world.tank is not None and world.tank.material == "glass"
        shows_tank |= any(solid.container and solid.visible for solid in world.solid)
        framed = (
            np.array(self.bulk) if self.bulk and not (shows_tank or world.camera.orbit) else None
        )
        look = resolve_look(world, self.spacing, bounds, underside, aspect, framed)
        return with_look_of(scene, look)


def with_frame_defaults(scene: Scene, find_extent: Callable[[], Extent], aspect: float) -> Scene:
    """Return a world `scene` with all defaults filled in. The extent is found only if needed."""
    return scene if is_resolved(scene) else resolve_lone_frame(scene, find_extent(), aspect)


def resolve_lone_frame(scene: Scene, extent: Extent, aspect: float) -> Scene:
    """Fill in what a world `scene` leaves open, for a frame that belongs to no run.

    Frames under a camera that the user has placed may be the frames of one video. So their floor
    and their tint must not follow the liquid. A tank already sees to that. Otherwise they suit the
    scene's own spacing, which other views share too, or else the view.
    """
    framed = extent.resolve(scene, aspect)
    first_view = next(iter(scene.camera.keyframes), scene.camera)
    if scene.tank is not None or (first_view.position or scene.camera.position) is None:
        return framed
    position = np.array(first_view.position or framed.camera.position)
    target = np.array(first_view.look_at or framed.camera.look_at)
    distance = math.dist(position, target)
    radius = _view_radius(distance, first_view.fov or framed.camera.fov)
    if scene.fluid.spacing:
        size = _USUAL_SIZE * scene.fluid.spacing
    else:
        size = _view_radius(distance, Camera().fov)  # zooming in must not darken the liquid

    environment = scene.environment
    if isinstance(floor := environment.floor, Floor):
        defaults = _fixed_floor(scene, extent, target, radius, round_length(size / 6))
        unset = {key: value for key, value in defaults.items() if getattr(floor, key) is None}
        environment = environment.model_copy(update={"floor": floor.model_copy(update=unset)})
    placed = scene.model_copy(update={"camera": framed.camera, "environment": environment})
    cube = np.array([[0.0, 0.0, 0.0], [size, size, size]])  # from which only the tint still follows
    return resolve_look(placed, extent.spacing, cube, extent.underside, aspect)


def _view_radius(distance: float, fov: float) -> float:
    """Return half the height of the view at a distance, rounded up so that like views share it.

    The result is 1, 2 or 5 times a power of ten, so a scene looks the same in any metric unit.
    """
    half_height = distance * math.tan(math.radians(fov) / 2)
    power = math.floor(math.log10(half_height))
    choices = (float(f"{lead}e{power}") for lead in (1, 2, 5, 10))
    return next(choice for choice in choices if choice >= half_height)


def _floor_height(scene: Scene, extent: Extent, aim: float, radius: float, tile: float) -> float:
    """Return the ground, at y = 0 or under the solids, if the camera's `aim` is a little above it.

    Otherwise, or if that would bury the liquid, return a height below all that the camera frames.
    """
    solid_bottoms = [float(swept_bounds(one)[0, 1]) for one in scene.solid if one.visible]
    grounds = [0.0, min(solid_bottoms)] if solid_bottoms else [0.0]
    lowest = min([extent.underside, *solid_bottoms])
    for ground in grounds:
        is_in_view = 0 < aim - ground <= 2 * radius
        if is_in_view and lowest >= ground - extent.spacing:
            # About half a spacing up, or liquid that rests there would have air under it.
            return ground + 3 * tile / _USUAL_SIZE
    step = radius / 2
    below_view = step * math.floor(aim / step) - radius
    return min([below_view, *solid_bottoms])


def _fixed_floor(
    scene: Scene, extent: Extent, target: Array, radius: float, tile: float
) -> dict[str, object]:
    """Return the keys of a floor that is fixed in the world, for a view of this `target`."""
    # The pattern is centred on the origin, or on a far corner of itself in a scene that lies there.
    far = 1000 * tile
    center = far * np.round(target / far)
    keys: dict[str, object] = {
        "height": _floor_height(scene, extent, float(target[1]), radius, tile),
        "tile": tile,
        "center": tuple(center.tolist()),
    }
    if fade := PRESETS[scene.environment.preset].fade:
        keys["fade"] = fade * 2 * radius + tile * math.ceil(math.dist(center, target) / tile)
    return keys


def extent_of(frames: Iterable[Tensor], spacing: float, bulk: Bulk | None = None) -> Extent:
    """Survey the (N, 3) positions of each frame, with strays left out."""
    boxes, lows = [], []
    for points in filter(len, frames):
        boxes.append(bulk_bounds(points))
        if bulk:
            bulk.add(points, boxes[-1])
        heights, bottom = points[:, 1], boxes[-1][0, 1]
        lows.append(
            float(heights[(heights >= bottom) & (heights <= bottom + spacing / 2)].median())
        )
    if not boxes:
        return Extent(spacing, [[0.0] * 3, [50 * spacing] * 3], 0.0)
    underside = np.median([low for low in lows if low <= min(lows) + spacing / 2])
    bounds = enclosing(boxes) + np.array([[-0.5], [0.5]]) * spacing
    return Extent(
        spacing, bounds.tolist(), float(underside), bulk.corners().tolist() if bulk else None
    )


def surveyed_extent(frames: Iterable[Tensor], spacing: float) -> Extent:
    """As `extent_of`, for a whole run, whose camera can then close in on the bulk."""
    return extent_of(frames, spacing, Bulk(spacing))


def scene_extent(scene: Scene) -> Extent:
    """Foresee a simulation's reach from its shapes."""
    spacing = scene_spacing(scene)
    emitters = emitter_settings(scene)
    boxes = source_bounds([*liquid_settings(scene), *emitters], resolve_boundaries(scene).tank)
    boxes += [jet_bounds(one, scene.fluid.gravity, scene.time.duration) for one in emitters]
    if scene.dissolve:  # what it sheds spreads around it
        own = geometry_of(scene.dissolve).bounds()
        boxes.append(own + 0.3 * np.ptp(own, axis=0).max() * np.array([[-1, 0, -1], [1, 0, 1]]))
    bounds = enclosing(boxes or [np.zeros((2, 3))])
    return Extent(spacing, bounds.tolist(), float(bounds[0, 1])).down_to_solids(scene)
