"""What a render method is given, and how it describes itself."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.particles import Particles
from volfluid.core.transfer import to_device
from volfluid.renderers.camera import camera_view
from volfluid.renderers.image import ColorBar, Image
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.lights.lights import exposure_of, light_on_floor
from volfluid.renderers.lights.sky import load_sky
from volfluid.renderers.plate import DARKEST, Plate, fitted_plate
from volfluid.renderers.prepared import PreparedFrame
from volfluid.scene.environments import mean_reflectance
from volfluid.scene.look import Floor
from volfluid.scene.schema import Scene
from volfluid.volume.volume import fill_at

COUNTS = "thickness", "bounces", "steps"  # the debug views that need a method's own counts
# For `Method.reads`.
TRACED_LIQUID = "surface", "material", "render.bounces"


@dataclass(frozen=True, eq=False, repr=False)
class RawImage(Image):
    """What a method draws, with what `post` needs in order to finish it."""

    counts: dict[str, Tensor] = field(default_factory=dict)  # per pixel, for the debug views
    color_bar: ColorBar | None = None
    is_exposed: bool = False  # whether it has its motion blur and its depth of field
    supersampled: list[tuple[Tensor, int]] = field(default_factory=list)  # pixels, and further rays
    light: Lighting | None = None  # that its floor was drawn with
    coverage: Tensor | None = None  # (H, W) the share of its samples on the liquid or a solid

    def plain(self) -> Image:
        """Return it without what only `post` needs."""
        return Image(*(getattr(self, own.name) for own in fields(Image)))


class RenderContext:
    """One view of a prepared frame. Lengths are in particle spacings.

    Attributes:
        prepared: the frame, with what all its views share.
        scene: its scene, or one that differs from that in `[camera]` and `[render]` alone.
        has_layers: whether the picture is wanted with its layers for compositing.
        view: the camera.
        eye: its position, as a (1, 3) tensor.
        exposure: in stops.
        plate: its (H, W, 3) radiance before the exposure, or None.
    """

    def __init__(
        self,
        prepared: PreparedFrame,
        size: tuple[int, int],
        scene: Scene,
        *,
        has_layers: bool = False,
    ) -> None:
        self.prepared, self.scene, self.has_layers = prepared, scene, has_layers
        self.view = camera_view(scene.camera, prepared.frame.time, size, prepared.local)
        self.eye = prepared.tensor([self.view.position])
        self.sky = load_sky(scene.environment, prepared.device)
        self.exposure = exposure_of(scene, prepared.device)
        self.plate: Tensor | None = None
        if prepared.plate and scene.render.view == "color":
            plate = to_device(fitted_plate(prepared.plate, size), prepared.device)
            self.plate = plate / 2**self.exposure
            sharp = replace(self.sky.sharp, plate=self._projected())
            self.sky = self.sky._replace(sharp=sharp)

    @functools.cached_property
    def traced_plate(self) -> Tensor:
        """The `plate` as rays see it, which is never quite black."""
        assert self.plate is not None
        return self.plate.clamp_min(DARKEST / 2**self.exposure)

    def _projected(self) -> Plate:
        floor, light = self.prepared.floor, light_on_floor(self.scene, self.prepared.device)
        radiance = light * mean_reflectance(floor) / np.pi if isinstance(floor, Floor) else light
        return Plate(self.traced_plate.view(-1), self.view, tuple(1 / radiance.clip(1e-12)))

    @functools.cached_property
    def submerged(self) -> bool:
        """Whether the camera is in the liquid."""
        prepared = self.prepared
        eye, bounds = np.array(self.view.position), prepared.liquid_bounds
        if bounds is None or (eye < bounds[0]).any() or (eye > bounds[1]).any():
            return False
        volume, point = prepared.frame.volume, eye * prepared.spacing + prepared.origin
        return float(fill_at(volume, torch.tensor(point)).detach()) > volume.level

    def image(
        self,
        color: Tensor,
        mask: Tensor,
        normal: Tensor,
        distance: Tensor,
        *counts: Tensor,
        light: Lighting | None = None,
    ) -> RawImage:
        """Make an image from per-pixel values, flat or not. A `distance` of 0 or less is a miss.

        A method that has the `COUNTS` gives them in that order.
        """
        shape = self.view.height, self.view.width
        depth = torch.where(distance > 0, distance * self.prepared.spacing, torch.inf).view(shape)
        planes = color.view(*shape, 3), mask.view(shape), normal.view(*shape, 3), depth
        named = dict(zip(COUNTS, counts, strict=False))
        return RawImage(*planes, self.exposure, counts=named, light=light)


class Method(NamedTuple):
    """A way to draw a frame. Each module of `methods` defines one, as `METHOD`."""

    draw: Callable[[RenderContext], RawImage]
    needs: Literal["particles", "volume", "mesh", "texture", "frame"]  # made before it is timed
    check: Callable[[], object] = lambda: None  # raises if this machine cannot run the method
    reads: tuple[str, ...] = ()  # how those scene keys start that some other method ignores
    traces_whitewater: bool = False  # where it is reflected and refracted
    version: int = 1  # raise it when its pictures change, and users' own are drawn again
    # Raises if it cannot draw this scene. The function returns some of the particles.
    check_scene: Callable[[Scene, Callable[[], Particles | None]], object] = lambda *_: None
