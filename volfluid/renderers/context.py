"""What a render method is given, and how it describes itself."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.particles import Particles
from volfluid.renderers.camera import camera_view
from volfluid.renderers.image import RawImage
from volfluid.renderers.lighting.lights import exposure_of
from volfluid.renderers.lighting.sky import load_sky
from volfluid.renderers.world.prepared import PreparedFrame
from volfluid.scene.schema import Scene
from volfluid.volume.volume import fill_at

COUNTS = "thickness", "bounces", "steps"  # the debug views that need a method's own counts
# For `Method.reads`.
TRACED_LIQUID = "surface", "material", "render.bounces"


class RenderContext:
    """One view of a prepared frame. Lengths are in particle spacings.

    Attributes:
        prepared: the frame, with what all its views share.
        scene: its scene, or one that differs from that in `[camera]` and `[render]` alone.
        view: the camera.
        eye: its position, as a (1, 3) tensor.
        exposure: in stops.
    """

    def __init__(self, prepared: PreparedFrame, size: tuple[int, int], scene: Scene) -> None:
        self.prepared, self.scene = prepared, scene
        self.view = camera_view(scene.camera, prepared.frame.time, size, prepared.local)
        self.eye = prepared.tensor([self.view.position])
        self.sky = load_sky(scene.environment, prepared.device)
        self.exposure = exposure_of(scene, prepared.device)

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
        self, color: Tensor, mask: Tensor, normal: Tensor, distance: Tensor, *counts: Tensor
    ) -> RawImage:
        """Make an image from per-pixel values, flat or not. A `distance` of 0 or less is a miss.

        A method that has the `COUNTS` gives them in that order.
        """
        shape = self.view.height, self.view.width
        depth = torch.where(distance > 0, distance * self.prepared.spacing, torch.inf).view(shape)
        planes = color.view(*shape, 3), mask.view(shape), normal.view(*shape, 3), depth
        named = dict(zip(COUNTS, counts, strict=False))
        return RawImage(*planes, self.exposure, counts=named)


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
