"""Draw a frame: prepare it, run a method on one view of it, and finish the picture."""

import contextlib
import operator
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
import torch

from volfluid.core.errors import InputError
from volfluid.core.host import notice_detached, own_torch_modes
from volfluid.core.limits import MOST_PIXELS, explaining_gpu_memory, require_memory
from volfluid.formats.files import file_identity
from volfluid.frame import Frame, device_of, frame_extent, input_tensors, keep_computed, restyled
from volfluid.renderers.context import Method, RenderContext
from volfluid.renderers.extensions import nesting, surfaced_by
from volfluid.renderers.image import Image
from volfluid.renderers.pinhole import Camera, camera_table
from volfluid.renderers.post.finish import finished
from volfluid.renderers.registry import Size
from volfluid.renderers.variants import Variant, parse_variant
from volfluid.renderers.world.prepared import PreparedFrame
from volfluid.scene.loader import varied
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
) -> Image:
    """Draw one view. Another `scene` may change `[camera]`, and `[render]` except its `step`."""
    context = RenderContext(prepared, size, scene or prepared.scene)
    return finished(context, method, whitewater=whitewater)


def _inputs(prepared: PreparedFrame) -> object:
    """Return what the BVHs and the lighting depend on. A frame computes its volume only once."""
    frame, scene = prepared.frame, prepared.scene
    files = [file_identity(Path(name)) for name in scene.files]
    points = [layer for layer in (frame.whitewater, frame.cubes) if layer is not None]
    tensors = (t for p in points for t in (p.positions, p.velocities, *p.attributes.values()))
    edits = [(id(t), t._version) for t in tensors if t is not None and not t.is_inference()]
    layers = vars(frame).get("volume"), points, edits
    return scene, files, prepared.pixel, frame.time, frame.poses.tolist(), layers


def _restaged(frame: Frame, spec: str, variant: Variant, camera: Camera | None) -> Frame:
    """Return `frame` as a variant and a camera ask for it."""
    scene = frame.scene
    try:
        scene = varied(scene, variant.overrides) if variant.overrides else scene
    except InputError as error:
        raise InputError(f"{spec}: {str(error).removeprefix('--set ')}") from None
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
) -> Image:
    """Draw `frame` by the named method, or by a variant such as "raymarch:bounces=2".

    The `size` is (width, height), by default that of the `camera` or else (640, 360). The BVH and
    the lighting of the last frame are kept, so drawing it again is quicker.
    """
    if not isinstance(frame, Frame):
        raise InputError(f"expected a Frame, got {type(frame).__name__}; make one with vf.Frame")
    size = checked_size((getattr(camera, "size", None) or _SIZE) if size is None else size)
    check_size(size, device_of(frame))
    notice_detached("render", "take a loss from volume.dense()", *input_tensors(frame))
    variant = parse_variant(method)
    prepared = prepare(staged := _restaged(frame, method, variant, camera), size)
    if variant.surface is None and frame in _last and _last[frame][0] == _inputs(prepared):
        prepared.cache = _last[frame][1]
    _last.clear()
    # Within a user's method whitewater is left out, since it is added to the method's result.
    is_lent = (outer := nesting.get()) and frame.whitewater is outer[0].whitewater
    image = draw(prepared, variant.method, size, whitewater=not is_lent)
    keep_computed(frame, staged)
    if variant.surface is None:
        _last[frame] = _inputs(prepared), prepared.cache
    if outer:
        outer[1].append(image)
    return image
