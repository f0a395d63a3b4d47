"""What a render method is given, and what it returns."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.pytorch.transfer import to_device
from volfluid.frame import Frame
from volfluid.renderers.assets import Assets, prepare_frame
from volfluid.renderers.cameras.placement import camera_view
from volfluid.renderers.cameras.shutter import ShutterInterval
from volfluid.renderers.cameras.view import Size, View
from volfluid.renderers.image import ColorBar, Image
from volfluid.renderers.irradiance.maps import Lighting, radiance_under
from volfluid.renderers.lights.metering import exposure_stops
from volfluid.renderers.plates.projection import Plate
from volfluid.renderers.prepared import PreparedFrame
from volfluid.scene.settings import RenderSettings, Settings

COUNTS = "thickness", "bounces", "steps"  # the debug views that need a method's own counts
_DARKEST_PLATE = 1e-4  # a plate is traced with at least this, so that a shadow on black can be told


@dataclass(frozen=True, eq=False, repr=False)
class RawImage(Image):
    """What a method draws, with what the film needs in order to finish it.

    Attributes:
        counts: each of the `COUNTS` that the method has, per pixel.
        color_bar: the scale to show, if its colours stand for values.
        is_blurred: whether it has its motion blur and its depth of field already.
        supersampled: each set of pixels that got further rays, and how many.
        light: the lighting that its floor was drawn with.
        foreground_share: (H, W), the share of its samples on the liquid or a solid.
    """

    counts: dict[str, Tensor] = field(default_factory=dict)
    color_bar: ColorBar | None = None
    is_blurred: bool = False
    supersampled: list[tuple[Tensor, int]] = field(default_factory=list)
    light: Lighting | None = None
    foreground_share: Tensor | None = None

    def plain(self) -> Image:
        """Return it without what only the film needs."""
        return Image(**{own.name: getattr(self, own.name) for own in fields(Image)})


class RenderContext:
    """One view of a prepared frame. Lengths are in particle spacings.

    Attributes:
        prepared: the frame, with what all its views share.
        settings: the frame's, or ones that differ from those in `camera` and `render` alone.
        size: the picture's width and height.
        assets: the renderer's caches for the whole run.
        public_frame: returns the `vf.Frame` that a user's own method is to draw.
        has_layers: whether the picture is wanted with its layers for compositing.
        view: the camera.
        eye: its position, as a (1, 3) tensor.
        exposure: in stops.
        plate: its (H, W, 3) radiance before the exposure, or None.
        sky: the frame's, with any plate projected in front of it.
    """

    def __init__(
        self,
        prepared: PreparedFrame,
        settings: Settings,
        size: Size,
        assets: Assets,
        public_frame: Callable[[], Frame],
        *,
        has_layers: bool = False,
    ) -> None:
        self.prepared = prepared
        self.settings = settings
        self.size = size
        self.assets = assets
        self.public_frame = public_frame
        self.has_layers = has_layers

        self.view = self.view_after(0.0)
        self.eye = prepared.tensor([self.view.position])
        self.exposure = exposure_stops(settings.render.exposure, settings.environment, prepared.sky)

        self.sky = prepared.sky
        self.plate: Tensor | None = None
        if prepared.plate is not None and settings.render.view == "color":
            fitted = to_device(assets.plates.fitted(prepared.plate, size), prepared.device)
            self.plate = fitted / 2**self.exposure
            sharp = replace(self.sky.sharp, plate=self._projected(self.as_traced(self.plate)))
            self.sky = self.sky._replace(sharp=sharp)

    def as_traced(self, plate: Tensor) -> Tensor:
        """Return a plate as rays see it, which is never quite black."""
        return plate.clamp_min(_DARKEST_PLATE / 2**self.exposure)

    def _projected(self, texels: Tensor) -> Plate:
        """Return a plate as kernels read it."""
        floor = self.prepared.floor
        floor_radiance = self.prepared.floor_irradiance
        if floor is not None:
            floor_radiance = radiance_under(floor, floor_radiance)
        gain = 1 / floor_radiance.clip(1e-12)
        return Plate(texels.view(-1), self.view, tuple(gain))

    @property
    def has_blur(self) -> bool:
        """Whether the camera has motion blur or depth of field."""
        camera = self.settings.camera
        return bool(camera.shutter or camera.aperture)

    @property
    def height_in_view(self) -> float:
        """The metres that the picture's height spans, at the point that is looked at."""
        return self.prepared.pixel_width * self.view.height * self.prepared.spacing

    def view_after(self, seconds: float) -> View:
        """Return the camera's view some `seconds` after the frame's own time."""
        time = self.prepared.frame.time + seconds
        return camera_view(self.settings.camera, time, self.size, self.prepared.local)

    @functools.cached_property
    def shutter(self) -> ShutterInterval | None:
        """How the camera moves while the shutter is open, or None if that takes no time."""
        seconds = self.settings.shutter_time
        if not seconds:
            return None
        opening = self.view_after(-0.5 * seconds)
        closing = self.view_after(0.5 * seconds)
        return ShutterInterval(seconds, opening, self.view, closing)

    def with_render(self, render: RenderSettings) -> "RenderContext":
        """Return this view with other `render` settings, but the same exposure and plate."""
        other = copy.copy(self)
        other.settings = replace(self.settings, render=render)
        return other

    def at_shutter_time(self, share: float) -> "RenderContext":
        """Return this view when the shutter has been open for a `share` of its time."""
        if self.shutter is None:
            return self
        seconds = (share - 0.5) * self.shutter.seconds
        now = self.prepared
        frame = now.frame.extrapolated(seconds, now.poses_after(seconds))
        then = prepare_frame(frame, now.settings, self.view.height, now.plate, self.assets)
        return RenderContext(then, self.settings, self.size, self.assets, self.public_frame)

    @functools.cached_property
    def submerged(self) -> bool:
        """Whether the camera is in the liquid, by the volume's fill.

        It needs no BVH. Tracers use `media_at`, which agrees with the surface that they trace.
        """
        prepared = self.prepared
        eye = np.array(self.view.position)
        bounds = prepared.liquid_bounds
        if bounds is None or (eye < bounds[0]).any() or (eye > bounds[1]).any():
            return False
        volume = prepared.frame.volume
        eye_in_world = torch.tensor(eye * prepared.spacing + prepared.origin)
        return float(volume.fill_at(eye_in_world).detach()) > volume.level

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
        depth = torch.where(distance > 0, distance * self.prepared.spacing, torch.inf)
        return RawImage(
            color=color.view(*shape, 3),
            mask=mask.view(shape),
            normal=normal.view(*shape, 3),
            depth=depth.view(shape),
            exposure=self.exposure,
            counts=dict(zip(COUNTS, counts, strict=False)),
            light=light,
        )
