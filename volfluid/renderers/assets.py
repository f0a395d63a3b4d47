"""What a renderer keeps from frame to frame, and a frame prepared with its help."""

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from volfluid.frame.data import FrameData
from volfluid.renderers.caches import Memo
from volfluid.renderers.irradiance.final_gathering import Ambient
from volfluid.renderers.lights.sky import SkyLight, make_sky, sky_key, sky_turn
from volfluid.renderers.lights.sun import make_sun
from volfluid.renderers.plates.loading import PlateCache
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.meshes import MeshCache
from volfluid.scene.settings import EnvironmentSettings, Settings, SkyPicture
from volfluid.solids.glass import require_closed_glass

_KEPT_SKIES = 4  # a comparison's variants may each have one
_KEPT_VIEWS = 2  # the viewer goes back and forth between a coarse picture and a full one


@dataclass(frozen=True, eq=False)
class Assets:
    """The caches that serve a whole run. Each is bounded, and keyed by all that it depends on.

    Attributes:
        skies: read or computed, and split into lamps and ambient light.
        given_skies: those of a program's tensors. Each serves one call, and goes with its picture.
        meshes: the BVHs of mesh solids.
        plates: the footage behind the liquid.
        dry_ambient: the ambient light with no liquid, which holds while no solid moves.
        centre_rays: the directions through the centres of a view's pixels.
    """

    skies: Memo[SkyLight] = field(default_factory=lambda: Memo(_KEPT_SKIES))
    given_skies: WeakKeyDictionary[SkyPicture, Memo[SkyLight]] = field(
        default_factory=WeakKeyDictionary
    )
    meshes: MeshCache = field(default_factory=MeshCache)
    plates: PlateCache = field(default_factory=PlateCache)
    dry_ambient: Memo[Ambient] = field(default_factory=lambda: Memo(1))
    centre_rays: Memo[Tensor] = field(default_factory=lambda: Memo(_KEPT_VIEWS))

    def sky(self, environment: EnvironmentSettings, device: torch.device) -> SkyLight:
        """Return the sky. It is made once, and again only if its file changes."""
        make = functools.partial(make_sky, environment, device)
        if environment.picture is None:
            return self.skies.get((sky_key(environment), device), make)
        of_picture = self.given_skies.setdefault(environment.picture, Memo(1))
        return of_picture.get((sky_turn(environment), device), make)


def prepare_frame(
    frame: FrameData, settings: Settings, picture_height: int, plate: Path | None, assets: Assets
) -> PreparedFrame:
    """Join a frame with its environment. Its geometry and its lighting follow on first use."""
    require_closed_glass(settings.boundaries)
    environment = settings.environment

    floor = environment.floor
    if plate is not None and floor is not None:  # it sheds the plate's colour on other things
        reflectance = assets.plates.mean_reflectance(plate)
        floor = replace(floor, colors=(reflectance,), contrast=0.0, fade=None)

    sky = assets.sky(environment, frame.device)
    sun = make_sun(environment)
    return PreparedFrame(frame, settings, picture_height, sky, sun, floor, plate, assets.meshes)
