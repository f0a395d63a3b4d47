"""All that a ray can meet, as the first two arguments of every kernel that casts rays."""

from dataclasses import dataclass
from typing import NamedTuple

from volfluid.renderers.features import Features
from volfluid.renderers.shapes.floor_media import FloorMedia
from volfluid.renderers.shapes.geometry import SceneGeometry
from volfluid.renderers.shapes.surface import LiquidSurface
from volfluid.renderers.world.materials import Materials


@dataclass
class World:
    """The shapes and their materials. A kernel is passed only those tensors that it reads."""

    geometry: SceneGeometry
    liquid: LiquidSurface
    materials: Materials
    floor_media: FloorMedia


class Traceable(NamedTuple):
    """A world, and the features that kernels are compiled with for it."""

    world: World
    features: Features

    def masked(self, mask: Features) -> "Traceable":
        """Return it for a kernel that depends only on the flags in `mask`."""
        return Traceable(self.world, self.features & mask)

    @property
    def has_liquid(self) -> bool:
        return self.features.has_liquid
