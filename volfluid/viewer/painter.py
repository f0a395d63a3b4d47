"""The viewer's pictures: the output's frame, coarse or in full, within a window of any shape."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from volfluid.core.particles import Particles
from volfluid.frame import Frame
from volfluid.renderers.cameras.view import Size
from volfluid.renderers.image import Image
from volfluid.renderers.methods.raymarch import DRAFT
from volfluid.renderers.renderer import Renderer
from volfluid.scene.layers import layer_of
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene
from volfluid.viewer.loader import FrameLoader

_PATH_SAMPLES = 32  # at most, so that `pathtrace` answers within seconds
_LIGHT_FOR = 320, 180  # the size of picture that a moving camera's lighting is fine enough for
_DRAWN_AS_THEY_ARE = "screen", "particles", "scatter", "texture"  # the others move as `raymarch`
# Looks that between them use the kernels of every material, preset and camera setting.
_REHEARSED = (
    {"environment.preset": "studio", "camera.shutter": 1, "camera.aperture": 0.02},
    {"environment.preset": "studio", "tank.material": "glass", "material.preset": "milk"},
    {"environment.preset": "outdoor", "material.preset": "murky", "render.view": "steps"},
)


def scaled(size: Size, longest: float) -> Size:
    """Return a size of the same shape whose longer side has `longest` pixels."""
    width, height = (max(round(side * longest / max(size)), 2) for side in size)
    return width, height


def letterboxed(image: Image, aspect: float, grey: int) -> NDArray[np.uint8]:
    """Return the picture in the middle of a ground of the window's `aspect`."""
    height, width = image.mask.shape
    down = max(round((width / aspect - height) / 2), 0)
    across = max(round((height * aspect - width) / 2), 0)
    return np.pad(image.srgb(), [(down, down), (across, across), (0, 0)], constant_values=grey)


def rehearse(scene: Scene, device: torch.device) -> None:
    """Load the kernels that the controls can ask for, so that no change has to wait for them."""
    if layer_of(scene).points != "particles":
        return
    points = 0.1 * torch.cartesian_prod(*[torch.arange(5.0, device=device)] * 3) + 0.05
    liquid = Particles(points, points, spacing=0.1)
    ball = {"sphere": {"center": [0.8, 0.1, 0.3]}}
    renderer = Renderer()
    for look in _REHEARSED:
        staged = load_scene(None, {"tank.max": [1, 1, 1], "solid": [ball], **look})
        renderer.render(Frame(liquid, staged), size=(32, 18)).srgb()


class _Shown(NamedTuple):
    """The frame that was last drawn, under the look that it was drawn with."""

    position: int
    look: Scene
    frame: Frame


class Painter:
    """Draws one source, and keeps what it can of the last frame and look."""

    def __init__(self, loader: FrameLoader) -> None:
        self._loader = loader
        self._shown: _Shown | None = None
        self._renderer = Renderer()
        # It keeps coarse lighting of its own, which serves every position of a moving camera.
        self._preview_renderer = Renderer(self._renderer.assets)

    def holds(self, position: int, look: Scene) -> bool:
        """Tell whether this frame and look were the last to be drawn."""
        shown = self._shown
        return shown is not None and shown.position == position and shown.look is look

    def _frame(self, position: int, look: Scene) -> Frame:
        """Return the frame under a look, and load it only if it is not the last one."""
        shown = self._shown
        if shown is not None and self.holds(position, look):
            return shown.frame
        if shown is not None and shown.position == position:
            frame = shown.frame
        else:
            frame = self._loader.frame(position)
        frame = frame.with_scene(look)
        _ = frame.volume  # splatted now, so that the copies for each camera share it
        self._shown = _Shown(position, look, frame)
        return frame

    def draw(
        self, position: int, look: Scene, seen: Scene, method: str, size: Size, *, coarse: bool
    ) -> Image:
        """Draw a frame as it is `seen`, which differs from the `look` in its camera alone."""
        frame = self._frame(position, look)
        if coarse:
            effort = {"antialias": 1}
        else:
            effort = {"samples": min(_PATH_SAMPLES, look.render.samples)}
        seen = seen.model_copy(update={"render": seen.render.model_copy(update=effort)})
        view = frame.with_scene(seen)

        if coarse and method not in _DRAWN_AS_THEY_ARE:
            return self._preview_renderer.draw(
                frame, DRAFT, size, view=view.scene, lit_for=_LIGHT_FOR
            )
        return self._renderer.render(view, method, size=size)
