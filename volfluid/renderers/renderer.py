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

from volfluid.core.errors import InputError
from volfluid.core.host import notice_detached, own_torch_modes, wants_gradient
from volfluid.core.limits import MOST_PIXELS, explaining_gpu_memory, require_memory
from volfluid.formats.files import file_identity
from volfluid.frame import (
    Frame,
    device_of,
    frame_extent,
    input_tensors,
    keep_computed,
    resolved_scene,
    restyled,
)
from volfluid.renderers.context import Method, RawImage, RenderContext
from volfluid.renderers.extensions import nesting, surfaced_by
from volfluid.renderers.gradients.attaching import with_gradients
from volfluid.renderers.gradients.inputs import PARAMETERS, VALUES, scene_with, sky_picture
from volfluid.renderers.image import Image
from volfluid.renderers.methods.raymarch import METHOD as RAYMARCH
from volfluid.renderers.pinhole import Camera, camera_table, camera_tensors
from volfluid.renderers.post.finish import finished
from volfluid.renderers.registry import Size
from volfluid.renderers.variants import Variant, parse_variant
from volfluid.renderers.world.features import MARCHED
from volfluid.renderers.world.prepared import PreparedFrame
from volfluid.scene.loader import varied
from volfluid.scene.parameters import Parameters, checked_parameters
from volfluid.scene.schema import Scene

_SIZE, _BYTES_PER_PIXEL = (640, 360), 300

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
    """Return what the BVHs and the lighting depend on. A frame computes its volume only once."""
    frame, scene = prepared.frame, prepared.scene
    files = [file_identity(Path(name)) for name in scene.files]
    files += [file_identity(prepared.plate)] if prepared.plate else []
    points = [layer for layer in (frame.whitewater, frame.cubes) if layer is not None]
    tensors = (t for p in points for t in (p.positions, p.velocities, *p.attributes.values()))
    edits = [(id(t), t._version) for t in tensors if t is not None and not t.is_inference()]
    layers = vars(frame).get("volume"), points, edits
    return scene, files, prepared.pixel, frame.time, frame.poses.tolist(), layers


def _restaged(
    frame: Frame, spec: str, variant: Variant, camera: Camera | None, tensors: dict[str, Tensor]
) -> Frame:
    """Return `frame` as a variant, a camera and the parameters ask for it."""
    scene = frame.scene
    try:
        scene = varied(scene, variant.overrides) if variant.overrides else scene
    except InputError as error:
        raise InputError(f"{spec}: {str(error).removeprefix('--set ')}") from None
    scene = scene_with(scene, tensors, has_camera=camera is not None)
    if camera is not None:
        if not isinstance(camera, Camera):
            raise InputError(f"camera: expected a vf.Camera, got {type(camera).__name__}")
        middle = scene.camera.look_at or np.mean(frame_extent(frame).bounds, 0).tolist()
        scene = scene.model_copy(update={"camera": camera_table(camera, scene.camera, middle)})
    staged = restyled(frame, scene)
    return surfaced_by(variant.surface, staged) if variant.surface else staged


@own_torch_modes()
def render(
    frame: Frame,
    method: str = "raymarch",
    *,
    size: Size | None = None,
    camera: Camera | None = None,
    parameters: Parameters | None = None,
    layers: bool = False,
) -> Image:
    """Draw `frame` by the named method, or by a variant such as "raymarch:bounces=2".

    The `size` is (width, height), by default that of the `camera` or else (640, 360). The BVH and
    the lighting of the last frame are kept, so drawing it again is quicker.

    `parameters` gives tensors for scene keys. With "raymarch" the picture's `color` and `mask` have
    gradients for those, for the particles or the volume, and for the `camera`.

    With `layers`, the picture has its `layers` for compositing, which an EXR file keeps.
    """
    if not isinstance(frame, Frame):
        raise InputError(f"expected a Frame, got {type(frame).__name__}; make one with vf.Frame")
    size = checked_size((getattr(camera, "size", None) or _SIZE) if size is None else size)
    check_size(size, device_of(frame))
    variant, tensors = parse_variant(method), checked_parameters(parameters, PARAMETERS, "render")
    staged = _restaged(frame, method, variant, camera, tensors)
    if picture := sky_picture(tensors):
        scene = resolved_scene(staged, size[0] / size[1])
        staged.scene = scene.model_copy(update={"environment": scene.environment.under(picture)})
    prepared = prepare(staged, size)
    if variant.surface is None and frame in _last and _last[frame][0] == _inputs(prepared):
        prepared.cache = _last[frame][1]
    _last.clear()
    # Within a user's method whitewater is left out, since it is added to the method's result.
    is_lent = (outer := nesting.get()) and frame.whitewater is outer[0].whitewater
    tensors |= camera_tensors(camera) if camera else {}
    image = _drawn_for(
        tensors, prepared, variant.method, size, whitewater=not is_lent, layers=layers
    )
    keep_computed(frame, staged)
    if variant.surface is None:
        _last[frame] = _inputs(prepared), prepared.cache
    if outer:
        outer[1].append(image)
    return image
