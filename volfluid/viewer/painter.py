"""The viewer's pictures: the output's frame, coarse or in full, within a window of any shape."""

import numpy as np
import torch
from numpy.typing import NDArray

from volfluid.core.particles import Particles
from volfluid.frame import Frame, restyled
from volfluid.renderers.cameras.view import Size
from volfluid.renderers.image import Image
from volfluid.renderers.methods.raymarch import DRAFT
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.renderer import draw, prepare, render
from volfluid.scene.axes import world_scene
from volfluid.scene.layers import layer_of
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene
from volfluid.viewer.loader import FrameLoader

_PATH_SAMPLES = 32
_LIGHT_FOR = 320, 180  # the size of picture that a moving camera's lighting is fine enough for
_DRAWN_AS_THEY_ARE = "screen", "particles", "scatter", "texture"  # the others move as `raymarch`
# Looks that between them use the kernels of every material, preset and camera setting.
_REHEARSED = (
    {"environment.preset": "studio", "camera.shutter": 1, "camera.aperture": 0.02},
    {"environment.preset": "studio", "tank.material": "glass", "material.preset": "milk"},
    {"environment.preset": "outdoor", "material.preset": "murky", "render.view": "steps"},
)


def scaled(size: Size, longest: float) -> Size:
    width, height = (max(round(side * longest / max(size)), 2) for side in size)
    return width, height


def letterboxed(image: Image, aspect: float, grey: int) -> NDArray[np.uint8]:
    """Return the picture in the middle of a ground of the window's `aspect`."""
    height, width = image.mask.shape
    down, across = (
        max(round(more / 2), 0) for more in (width / aspect - height, height * aspect - width)
    )
    return np.pad(image.srgb(), [(down, down), (across, across), (0, 0)], constant_values=grey)


def rehearse(scene: Scene, device: torch.device) -> None:
    """Load the kernels that the controls can ask for, so that no change has to wait for them."""
    if layer_of(scene).points != "particles":
        return
    points = 0.1 * torch.cartesian_prod(*[torch.arange(5.0, device=device)] * 3) + 0.05
    liquid, ball = Particles(points, points, spacing=0.1), {"sphere": {"center": [0.8, 0.1, 0.3]}}
    for look in _REHEARSED:
        staged = load_scene(None, {"tank.max": [1, 1, 1], "solid": [ball], **look})
        render(Frame(liquid, staged), size=(32, 18)).srgb()


class Painter:
    """Draws one source, and keeps what it can of the last frame and look."""

    def __init__(self, loader: FrameLoader) -> None:
        self._loader = loader
        self._held: tuple[int, Scene, Frame] | None = None
        self._preview: PreparedFrame | None = None

    def holds(self, position: int, look: Scene) -> bool:
        return self._held is not None and self._held[0] == position and self._held[1] is look

    def _frame(self, position: int, look: Scene) -> Frame:
        if not self.holds(position, look):
            same = self._held is not None and self._held[0] == position
            frame = self._held[2] if self._held and same else self._loader.frame(position)
            self._held, self._preview = (position, look, restyled(frame, world_scene(look))), None
            _ = self._held[2].volume  # which the frame under each camera then shares
        assert self._held is not None
        return self._held[2]

    def draw(
        self, position: int, look: Scene, seen: Scene, method: str, size: Size, *, coarse: bool
    ) -> Image:
        """Draw a frame as it is `seen`, which differs from the `look` in its camera alone."""
        frame, world = self._frame(position, look), world_scene(seen)
        effort = (
            {"antialias": 1} if coarse else {"samples": min(_PATH_SAMPLES, look.render.samples)}
        )
        world = world.model_copy(update={"render": world.render.model_copy(update=effort)})
        if not coarse or method in _DRAWN_AS_THEY_ARE:
            return render(restyled(frame, world), method, size=size)
        self._preview = self._preview or prepare(frame, _LIGHT_FOR)
        return draw(self._preview, DRAFT, size, restyled(frame, world).scene)
