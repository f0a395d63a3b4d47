"""Draw a frame: prepare it, run a method on one view of it, and finish the picture."""

import contextlib
import operator
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError, OverrideError
from volfluid.core.host import notice_detached, own_torch_modes, wants_gradient
from volfluid.core.limits import MOST_PIXELS, explaining_gpu_memory, require_memory
from volfluid.formats.files import file_identity
from volfluid.frame import (
    Frame,
    device_of,
    frame_extent,
    frame_snapshot,
    input_tensors,
    pinned,
    resolved_scene,
    restyled,
)
from volfluid.renderers.context import Method, RawImage, RenderContext
from volfluid.renderers.extensions import nesting, surfaced_by
from volfluid.renderers.features import MARCHED
from volfluid.renderers.film.finish import finished
from volfluid.renderers.gradients.attaching import with_gradients
from volfluid.renderers.gradients.inputs import PARAMETERS, VALUES, scene_with, sky_picture
from volfluid.renderers.image import Image
from volfluid.renderers.methods.raymarch import METHOD as RAYMARCH
from volfluid.renderers.pinhole import Camera, camera_table, camera_tensors
from volfluid.renderers.plate import default_size
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.registry import Size, require_surface
from volfluid.renderers.variants import Variant, parse_variant
from volfluid.scene.layers import best_method
from volfluid.scene.loader import varied
from volfluid.scene.parameters import Parameters, checked_parameters
from volfluid.scene.schema import Scene

_BYTES_PER_PIXEL = 300

# What was prepared for the last frame that `render` drew, and from what. It goes with the frame.
_last: weakref.WeakKeyDictionary[Frame, tuple[object, dict[Any, Any]]] = weakref.WeakKeyDictionary()


def checked_size(size: Iterable[SupportsIndex]) -> Size:
    """Return a (width, height) as plain integers, if it is one."""
    with contextlib.suppress(TypeError, ValueError):
        width, height = map(operator.index, size)
        if 0 < min(width, height) <= MOST_PIXELS / max(width, height, 1):
            return width, height
    raise InputError(
        f"size {size}: expected a width and a height from 1, and {MOST_PIXELS:,} pixels at most"
    )


def check_size(size: Size, device: torch.device | None = None) -> None:
    """Refuse a picture that would not fit in memory."""
    require_memory(
        _BYTES_PER_PIXEL * size[0] * size[1], "a picture of that size", "lower --size", device
    )


@torch.no_grad()
@explaining_gpu_memory("lower --size")
def prepare(frame: Frame, size: Size) -> PreparedFrame:
    """Set up the geometry and materials. The liquid's BVH and the lighting follow on first use."""
    return PreparedFrame(frame, size)


@torch.no_grad()
@explaining_gpu_memory("lower --size")
def draw(
    prepared: PreparedFrame,
    method: Method,
    size: Size,
    scene: Scene | None = None,
    *,
    whitewater: bool = True,
    layers: bool = False,
) -> Image:
    """Draw one view. Another `scene` may change `[camera]`, and `[render]` except its `step`."""
    context = RenderContext(prepared, size, scene or prepared.scene, has_layers=layers)
    return finished(context, method, whitewater=whitewater)


@explaining_gpu_memory("lower --size")
def _drawn_for(
    tensors: dict[str, Tensor],
    prepared: PreparedFrame,
    method: Method,
    size: Size,
    **options: bool,
) -> Image:
    """As `draw`, with the gradients for the frame and for the `tensors` that there can be."""
    frame, given, drawn = prepared.frame, [*input_tensors(prepared.frame), *tensors.values()], []
    is_marched = method is RAYMARCH and prepared.surface_kind == MARCHED
    if is_marched and prepared.scene.render.view == "color":
        tensors = tensors | {VALUES: frame.volume._values}
        if tensors := {key: one for key, one in tensors.items() if wants_gradient(one)}:

            def kept(context: RenderContext) -> RawImage:
                drawn.append((context, RAYMARCH.draw(context)))
                return drawn[0][1]

            image = draw(prepared, method._replace(draw=kept), size, None, **options)
            return with_gradients(image, *drawn[0], tensors)
    notice_detached("this picture", "docs/gradients.md says which have them", *given)
    return draw(prepared, method, size, None, **options)


def _inputs(prepared: PreparedFrame) -> object:
    """Return a snapshot of what the BVHs and the lighting depend on."""
    files = [file_identity(Path(name)) for name in prepared.scene.files]
    if prepared.plate:
        files.append(file_identity(prepared.plate))
    return prepared.scene, files, prepared.pixel, frame_snapshot(prepared.frame)


def _restaged(
    frame: Frame, spec: str, variant: Variant, camera: Camera | None, tensors: dict[str, Tensor]
) -> Frame:
    """Return `frame` as a variant, a camera and the parameters ask for it."""
    scene = frame.scene
    try:
        scene = varied(scene, variant.overrides) if variant.overrides else scene
    except OverrideError as error:
        raise InputError(f"{spec}: {error.problem}") from None
    scene = scene_with(scene, tensors, has_camera=camera is not None)
    if camera is not None:
        middle = scene.camera.look_at or np.mean(frame_extent(frame).bounds, 0).tolist()
        scene = scene.model_copy(update={"camera": camera_table(camera, scene.camera, middle)})
    staged = restyled(frame, scene)
    if variant.surface:
        staged = surfaced_by(variant.surface, staged)
    return pinned(staged)


@own_torch_modes()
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
    if not isinstance(frame, Frame):
        raise InputError(f"expected a Frame, got {type(frame).__name__}; make one with vf.Frame")
    if not isinstance(camera, Camera | None):
        raise InputError(f"camera: expected a vf.Camera, got {type(camera).__name__}")
    if size is None:
        size = camera.size if camera and camera.size else default_size(frame.scene)
    size = checked_size(size)
    check_size(size, device_of(frame))
    if method is None:
        method = best_method(frame.scene)
    variant = parse_variant(method)
    tensors = checked_parameters(parameters, PARAMETERS, "render")
    staged = _restaged(frame, method, variant, camera, tensors)
    require_surface(variant.method, staged.scene)
    if picture := sky_picture(tensors):
        scene = resolved_scene(staged, size[0] / size[1])
        staged.scene = scene.model_copy(update={"environment": scene.environment.under(picture)})
    prepared = prepare(staged, size)
    inputs = _inputs(prepared)
    if frame in _last and _last[frame][0] == inputs:
        prepared.cache = _last[frame][1]
    _last.clear()
    # Within a user's method whitewater is left out, since it is added to the method's result.
    is_lent = (outer := nesting.get()) and frame.whitewater is outer[0].whitewater
    tensors |= camera_tensors(camera) if camera else {}
    image = _drawn_for(
        tensors, prepared, variant.method, size, whitewater=not is_lent, layers=layers
    )
    if variant.surface is None:
        _last[frame] = inputs, prepared.cache
    if outer:
        outer[1].append(image)
    return image
