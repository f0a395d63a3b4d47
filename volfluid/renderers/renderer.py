"""Draw a frame: prepare it, run a method on one view of it, and finish the picture."""

import contextlib
import functools
import weakref
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.errors import InputError, VolfluidError
from volfluid.core.limits import explaining_gpu_memory
from volfluid.core.pytorch.modes import notice_detached, own_torch_modes, wants_gradient
from volfluid.formats.files import file_identity
from volfluid.frame import Frame
from volfluid.frame.data import FrameData
from volfluid.renderers.api.camera import Camera, camera_tensors
from volfluid.renderers.api.extensions import running_method
from volfluid.renderers.api.plates import default_size, plates_of
from volfluid.renderers.api.sizes import SMALLER_PICTURE, check_size, checked_size
from volfluid.renderers.api.staging import sky_picture, staged_frame, with_still_camera
from volfluid.renderers.api.variants import parse_variant
from volfluid.renderers.assets import Assets, prepare_frame
from volfluid.renderers.cameras.view import Size
from volfluid.renderers.context import RenderContext
from volfluid.renderers.features import Features
from volfluid.renderers.film.finish import finish
from volfluid.renderers.gradients.attaching import with_gradients
from volfluid.renderers.gradients.inputs import PARAMETERS, VALUES
from volfluid.renderers.image import Image
from volfluid.renderers.method import Method
from volfluid.renderers.prepared import PreparedFrame
from volfluid.resolving import resolve
from volfluid.scene.layers import best_method
from volfluid.scene.loading.parameters import Parameters, checked_parameters
from volfluid.scene.schema import Scene
from volfluid.scene.settings import Settings, SkyPicture


class _FrameInputs(NamedTuple):
    """All that a prepared frame depends on. It can be used again while these stay equal."""

    settings: Settings
    files: list[tuple[str, int, int]]  # the `file_identity` of the sky, the meshes and the plate
    content: object  # a snapshot of the frame's tensors
    picture_height: int  # in pixels, which sets the detail of the lighting


class _LastFrame(NamedTuple):
    """The frame that was last prepared, and what from."""

    inputs: _FrameInputs
    prepared: PreparedFrame


class Renderer:
    """Draws frames, and owns all that is kept from one picture to the next.

    It keeps the `assets` of a run, such as the sky, and the BVH and the lighting of the last frame
    that it drew. Those are dropped with that frame, and when the frame or its scene changes.

    Attributes:
        assets: the caches for the whole run, which several renderers may share.
    """

    def __init__(self, assets: Assets | None = None) -> None:
        self.assets = assets or Assets()
        # It has one entry at most.
        self._last: weakref.WeakKeyDictionary[Frame, _LastFrame] = weakref.WeakKeyDictionary()

    @own_torch_modes()
    @explaining_gpu_memory(SMALLER_PICTURE)
    def render(
        self,
        frame: Frame,
        method: str | None = None,
        *,
        size: Size | None = None,
        camera: Camera | None = None,
        parameters: Parameters | None = None,
        layers: bool = False,
    ) -> Image:
        """Check a program's arguments, and draw the frame as they ask. See `vf.render`."""
        if not isinstance(frame, Frame):
            kind = type(frame).__name__
            raise InputError(f"expected a Frame, got {kind}; make one with vf.Frame")
        if not isinstance(camera, Camera | None):
            raise InputError(f"camera: expected a vf.Camera, got {type(camera).__name__}")
        size = self._picture_size(frame, size, camera)
        variant = parse_variant(best_method(frame.scene) if method is None else method)
        tensors = checked_parameters(parameters, PARAMETERS, "render")

        staged = staged_frame(frame, variant, camera, tensors)
        sky = sky_picture(tensors)
        composites_whitewater = True
        outer = running_method.get()
        if outer is not None:  # a user's method draws a part of its own picture
            composites_whitewater = frame.whitewater is not outer.frame.whitewater
            if staged.scene.environment is outer.frame.scene.environment:
                sky = sky or outer.sky
        context = self._context(staged, size, kept_with=frame, sky=sky, layers=layers)

        if camera is not None:
            tensors |= camera_tensors(camera)
        with self._forgetting_on_failure():
            image = _draw_with_gradients(
                context, variant.method, tensors, whitewater=composites_whitewater
            )
        if outer is not None:
            outer.drawn.append(image)
        return image

    @torch.no_grad()
    @explaining_gpu_memory(SMALLER_PICTURE)
    def draw(
        self,
        frame: Frame,
        method: Method,
        size: Size,
        *,
        view: Scene | None = None,
        lit_for: Size | None = None,
        layers: bool = False,
    ) -> Image:
        """Draw one view of `frame`, with no gradients. The arguments are those of `context`."""
        context = self.context(frame, size, view=view, lit_for=lit_for, layers=layers)
        with self._forgetting_on_failure():
            return finish(context, method, method.draw(context))

    @explaining_gpu_memory(SMALLER_PICTURE)
    def context(
        self,
        frame: Frame,
        size: Size,
        *,
        view: Scene | None = None,
        lit_for: Size | None = None,
        layers: bool = False,
    ) -> RenderContext:
        """Return one view of `frame`, for a method to draw.

        Args:
            frame: what to draw.
            size: the picture's width and height.
            view: a complete scene that differs from the frame's in `[camera]`, and in `[render]`
                except for its `step`. All such views share the frame's BVH and lighting.
            lit_for: the size of picture that the lighting is fine enough for; by default `size`.
            layers: whether to add the layers for compositing.
        """
        return self._context(
            frame, size, kept_with=frame, view=view, lit_for=lit_for, layers=layers
        )

    def forget_frame(self) -> None:
        """Drop the last frame's BVH and lighting, so that the next picture pays for its own."""
        self._last.clear()

    @contextlib.contextmanager
    def _forgetting_on_failure(self) -> Iterator[None]:
        """Drop the frame if its picture fails, which frees what it holds of the device's memory.

        A picture that a watcher gives up has not failed, and its frame serves the next view.
        """
        try:
            yield
        except (MemoryError, RuntimeError, VolfluidError):
            self.forget_frame()
            raise

    def _picture_size(self, frame: Frame, size: Size | None, camera: Camera | None) -> Size:
        """Return the size that was asked for, or else the camera's, or else the scene's."""
        if size is None and camera is not None:
            size = camera.size
        if size is None:
            size = default_size(frame.scene, self.assets.plates.picture)
        size = checked_size(size)
        check_size(size, frame.device)
        return size

    def _context(
        self,
        frame: Frame,
        size: Size,
        *,
        kept_with: Frame,
        view: Scene | None = None,
        lit_for: Size | None = None,
        sky: SkyPicture | None = None,
        layers: bool,
    ) -> RenderContext:
        """As `context`, under any `sky`. Here the scene is resolved; nothing below sees it."""
        width, height = lit_for or size
        scene = frame.resolved_scene(width / height)  # with every default filled in
        settings = resolve(scene)  # frozen, in metres with y up
        if sky is not None:
            settings = replace(settings, environment=replace(settings.environment, picture=sky))

        plates = plates_of(scene, [frame.number])
        plate = plates[0] if plates else None
        prepared = self._prepare(frame.data, settings, height, plate, kept_with)

        if view is not None:
            scene = view
            seen = resolve(view)
            settings = replace(settings, camera=seen.camera, render=seen.render)
        public_frame = functools.partial(with_still_camera, frame, scene)
        return RenderContext(prepared, settings, size, self.assets, public_frame, has_layers=layers)

    def _prepare(
        self,
        frame: FrameData,
        settings: Settings,
        picture_height: int,
        plate: Path | None,
        kept_with: Frame,
    ) -> PreparedFrame:
        """Return the last prepared frame if it still holds, or else a new one.

        It is kept for as long as the caller holds the frame `kept_with`.
        """
        paths = [Path(name) for name in settings.files]
        if plate is not None:
            paths.append(plate)
        files = [file_identity(path) for path in paths]
        inputs = _FrameInputs(settings, files, frame.snapshot(), picture_height)

        last = next(iter(self._last.values()), None)
        if last is not None and last.inputs == inputs:
            prepared = last.prepared
        else:
            prepared = prepare_frame(frame, settings, picture_height, plate, self.assets)

        self.forget_frame()
        self._last[kept_with] = _LastFrame(inputs, prepared)
        return prepared

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle a renderer as an empty one, since its caches can be filled again."""
        return type(self), ()


def _draw_with_gradients(
    context: RenderContext, method: Method, tensors: dict[str, Tensor], *, whitewater: bool
) -> Image:
    """Draw a view, with gradients for the frame and the `tensors`, or else with a notice."""
    with torch.no_grad():
        raw = method.draw(context)
        image = finish(context, method, raw, whitewater=whitewater)

    prepared = context.prepared
    is_marched = prepared.surface_kind == Features.MARCHED
    if method.has_gradients and is_marched and context.settings.render.view == "color":
        candidates = tensors | {VALUES: prepared.frame.volume.values}
        wanted = {key: tensor for key, tensor in candidates.items() if wants_gradient(tensor)}
        if wanted:
            return with_gradients(image, context, raw, wanted)

    given = [*prepared.frame.input_tensors(), *tensors.values()]
    notice_detached("this picture", "docs/gradients.md says which have them", *given)
    return image


# That of `render`, which has no argument to hold one. Frames made apart share no object on which
# their sky and their solids' BVHs could be kept, and making those for each picture takes up to four
# times as long for a small one. It keeps no frame alive, and each of its other caches is bounded.
_RENDERER = Renderer()


def render(
    frame: Frame,
    method: str | None = None,
    *,
    size: Size | None = None,
    camera: Camera | None = None,
    parameters: Parameters | None = None,
    layers: bool = False,
) -> Image:
    """Draw `frame` by the named method, or by a variant such as "raymarch:bounces=2".

    The default is "raymarch", but "scatter" for smoke and "texture" for 2D smoke.

    The `size` is (width, height). By default it is that of the `camera`, or else (640, 360). A
    plate gives it its shape, and 2D smoke has its grid's. The BVH and the lighting of the last
    frame are kept, so drawing it again is quicker.

    `parameters` gives tensors for scene keys. With "raymarch" the picture's `color` and `mask` have
    gradients for those, for the particles or the volume, and for the `camera`.

    With `layers`, the picture has its `layers` for compositing, which an EXR file keeps.
    """
    return _RENDERER.render(
        frame, method, size=size, camera=camera, parameters=parameters, layers=layers
    )
