"""TEMPORARY: until the world has its own module."""

from dataclasses import dataclass
from typing import NamedTuple

from volfluid.renderers.features import Features
from volfluid.renderers.shapes.geometry import SceneGeometry
from volfluid.renderers.shapes.surface import LiquidSurface
from volfluid.renderers.world.materials import Materials


@dataclass
class World:
    """What rays meet."""

    geometry: SceneGeometry
    liquid: LiquidSurface
    materials: Materials


class Traceable(NamedTuple):
    """The first two arguments of every kernel that casts rays."""

    world: World
    features: Features

    @property
    def shapes(self) -> Features:
        return self.features

    @property
    def has_liquid(self) -> bool:
        return self.features.has_liquid


# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.intersect

    hiding_distance = volfluid.renderers.intersect.hiding_distance
    intersect_solids = volfluid.renderers.intersect.intersect_solids
    is_unblocked = volfluid.renderers.intersect.is_unblocked
    is_wet = volfluid.renderers.intersect.is_wet
    liquid_hit = volfluid.renderers.intersect.liquid_hit
else:

    def __getattr__(name):
        import importlib

        moved = {
            "hiding_distance": ("volfluid.renderers.intersect", "hiding_distance"),
            "intersect_solids": ("volfluid.renderers.intersect", "intersect_solids"),
            "is_unblocked": ("volfluid.renderers.intersect", "is_unblocked"),
            "is_wet": ("volfluid.renderers.intersect", "is_wet"),
            "liquid_hit": ("volfluid.renderers.intersect", "liquid_hit"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
