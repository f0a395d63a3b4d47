"""How far a run's liquid reaches, from which its camera, its floor and its tint follow."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from volfluid.core.statistics.bounds import bulk_bounds, enclosing
from volfluid.core.statistics.bulk import BulkHull
from volfluid.resolving.boundaries import resolve_boundaries, shape_of
from volfluid.resolving.sources import emitter_settings, liquid_settings, scene_spacing
from volfluid.scene.axes import with_look_of, world_scene
from volfluid.scene.defaults.look import with_defaults
from volfluid.scene.schema import Scene
from volfluid.scene.settings import BoundarySettings, BoxShape, SolidSettings, TankSettings
from volfluid.solids.glass import glass_thickness
from volfluid.solids.motion import flight_bounds, tank_lifts
from volfluid.solids.shapes import geometry_of
from volfluid.solids.transforms import Array
from volfluid.solvers.extent import jet_bounds, source_bounds, swept_bounds

WIDE = 16 / 9  # the shape of picture that a camera is framed for, until one is asked for
_CLEARANCE = 2  # of a tank that tips or rises, above the floor, in thicknesses of its glass
# Metres, or the files' unit. With no particles to measure, it only sets the scale of the camera.
FALLBACK_SPACING = 0.02
_EMPTY_SIZE = 50  # spacings along each side of a run that has no particle
# Guesses at how the low and the high corner of the bounds move out: for liquid that falls onto a
# solid, in heights of its fall; and for what a dissolving shape sheds, in sizes of that shape.
_SPLASH = np.array([[-0.5, -1, -0.5], [0.5, 0, 0.5]])
_SHEDDING = np.array([[-0.3, 0, -0.3], [0.3, 0, 0.3]])


class Extent(NamedTuple):
    """The liquid over a whole run, in the world. A run folder stores the fields in this order."""

    spacing: float
    bounds: list[list[float]]  # its low and its high corner
    underside: float  # the height of the lowest particles' centres, so that a floor there is wet
    bulk: list[list[float]] | None = None  # of particle files: the corners of what the camera shows

    def joined(self, other: "Extent") -> "Extent":
        """Return the extent of two runs together, with the spacing of this one."""
        bounds = enclosing([np.array(self.bounds), np.array(other.bounds)]).tolist()
        bulk = None
        if self.bulk and other.bulk:
            bulk = np.unique(self.bulk + other.bulk, axis=0).tolist()
        return Extent(self.spacing, bounds, min(self.underside, other.underside), bulk)

    def down_to_solids(self, scene: Scene) -> "Extent":
        """Lower a simulation's foreseen underside to the invisible solids that will catch it."""
        solids = resolve_boundaries(scene).solids
        levels = (_resting_level(solid) for solid in solids if not solid.visible)
        lowest = min(levels, default=math.inf)
        fall = self.underside - lowest
        if fall <= 0:
            return self
        bounds = np.array(self.bounds) + fall * _SPLASH
        return Extent(self.spacing, bounds.tolist(), lowest)

    def resolve(self, scene: Scene, aspect: float) -> Scene:
        """Fill in what `scene` leaves open, for this liquid and the scene's solids or tank.

        The result is still in the files' axes, as a run folder stores it.
        """
        world = world_scene(scene)
        boundaries = resolve_boundaries(world)
        if boundaries.tank is not None:
            bounds, underside = _tank_span(boundaries.tank)
        else:
            visible = [solid for solid in boundaries.solids if solid.visible]
            solids = [swept_bounds(solid) for solid in visible]
            flights = [
                flight_bounds(solid, world.fluid.gravity, world.time.duration)
                for solid in visible
                if solid.is_free
            ]
            bounds = enclosing([np.array(self.bounds), *solids, *flights])
            underside = min([self.underside, *(box[0, 1] for box in solids)])

        framed = None
        if self.bulk and not _shows_a_vessel(boundaries) and not world.camera.orbit:
            framed = np.array(self.bulk)
        filled = with_defaults(world, self.spacing, bounds, underside, aspect, framed)
        return with_look_of(scene, filled)


def _resting_level(solid: SolidSettings) -> float:
    """Return how low liquid may get on a solid: the top of an upright box, or else its bottom."""
    low, high = swept_bounds(solid)
    is_upright_box = isinstance(solid.shape, BoxShape) and not any(solid.shape.rotation)
    return float(high[1] if is_upright_box else low[1])


def _tank_span(tank: TankSettings) -> tuple[Array, float]:
    """Return the (2, 3) bounds of a tank over a run, and the height of a floor under it."""
    if tank.script is None:
        return np.array([tank.min, tank.max]), tank.min[1]
    bounds = swept_bounds(tank)
    if tank_lifts(tank):
        return bounds, float(bounds[0, 1]) - _CLEARANCE * glass_thickness(tank)
    return bounds, tank.min[1]


def _shows_a_vessel(boundaries: BoundarySettings) -> bool:
    """Tell whether a tank or a container is drawn, which the camera must then show whole."""
    if boundaries.tank is not None and boundaries.tank.material == "glass":
        return True
    return any(solid.container and solid.visible for solid in boundaries.solids)


def _lowest_layer(heights: Tensor, bottom: float, spacing: float) -> float:
    """Return the median of the `heights` within half a spacing above `bottom`."""
    is_lowest = (heights >= bottom) & (heights <= bottom + spacing / 2)
    return float(heights[is_lowest].median())


def extent_of(frames: Iterable[Tensor], spacing: float, bulk: BulkHull | None = None) -> Extent:
    """Survey the (N, 3) positions of each frame, with strays left out."""
    boxes = []
    lows = []
    for points in filter(len, frames):
        box = bulk_bounds(points)
        boxes.append(box)
        lows.append(_lowest_layer(points[:, 1], box[0, 1], spacing))
        if bulk:
            bulk.add(points, box)
    if not boxes:
        return Extent(spacing, [[0.0] * 3, [_EMPTY_SIZE * spacing] * 3], 0.0)

    highest_underside = min(lows) + spacing / 2
    underside = float(np.median([low for low in lows if low <= highest_underside]))
    bounds = enclosing(boxes) + np.array([[-0.5], [0.5]]) * spacing
    return Extent(spacing, bounds.tolist(), underside, bulk.corners().tolist() if bulk else None)


def surveyed_extent(frames: Iterable[Tensor], spacing: float) -> Extent:
    """As `extent_of`, for a whole run, whose camera can then close in on the bulk."""
    return extent_of(frames, spacing, BulkHull(spacing))


def scene_extent(scene: Scene) -> Extent:
    """Foresee a simulation's extent from its shapes and its jets."""
    spacing = scene_spacing(scene)
    emitters = emitter_settings(scene)
    boxes = source_bounds([*liquid_settings(scene), *emitters], resolve_boundaries(scene).tank)
    boxes += [jet_bounds(one, scene.fluid.gravity, scene.time.duration) for one in emitters]
    if scene.dissolve:
        whole = geometry_of(shape_of(scene.dissolve)).bounds()
        boxes.append(whole + np.ptp(whole, axis=0).max() * _SHEDDING)

    bounds = enclosing(boxes or [np.zeros((2, 3))])
    return Extent(spacing, bounds.tolist(), float(bounds[0, 1])).down_to_solids(scene)
