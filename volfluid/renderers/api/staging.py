"""Apply a variant, `parameters` and a `vf.Camera` to a frame's scene."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError, OverrideError
from volfluid.frame import Frame
from volfluid.renderers.api.camera import Camera, camera_table
from volfluid.renderers.api.checks import require_surface
from volfluid.renderers.api.extensions import with_users_surface
from volfluid.renderers.api.variants import Variant
from volfluid.renderers.cameras.placement import held_still
from volfluid.renderers.gradients.inputs import FOV, LOOK_AT, POSITION, SKY
from volfluid.resolving import resolve
from volfluid.scene.loader import varied
from volfluid.scene.loading.parameters import with_values_of
from volfluid.scene.schema import Scene
from volfluid.scene.settings import SkyPicture


def staged_frame(
    frame: Frame, variant: Variant, camera: Camera | None, parameters: Mapping[str, Tensor]
) -> Frame:
    """Return a copy of `frame` as the arguments of `render` ask for it.

    It shares the frame's volume and mesh where those still hold.
    """
    scene = _with_variant(frame.scene, variant)
    _refuse_overruled_camera(scene, parameters, has_camera=camera is not None)
    scene = _with_parameters(scene, parameters)
    if camera is not None:
        middle = scene.camera.look_at or np.mean(frame.extent().bounds, 0).tolist()
        scene = scene.model_copy(update={"camera": camera_table(camera, scene.camera, middle)})

    staged = frame.with_scene(scene)
    if variant.surface is not None:
        staged = with_users_surface(staged, variant.surface)
    require_surface(variant.method, scene)
    return staged


def sky_picture(parameters: Mapping[str, Tensor]) -> SkyPicture | None:
    """Return the sky of the `parameters` if it is a picture, which no scene key can hold."""
    sky = parameters.get(SKY)
    if sky is None or sky.ndim < 2:
        return None
    if sky.ndim != 3 or sky.shape[2] != 3 or min(sky.shape) < 2:
        raise InputError(
            f"parameters: expected {SKY} as (3,), or as (H, W, 3) from 2 by 2 on, got "
            f"{tuple(sky.shape)}"
        )
    if not bool((sky.isfinite() & (sky >= 0)).all()):
        raise InputError(f"parameters: {SKY} has values below 0 or not finite; clamp them")
    return SkyPicture(sky.detach().to("cpu", torch.float32, copy=True).numpy())


def with_still_camera(frame: Frame, scene: Scene) -> Frame:
    """Return `frame` under a complete `scene`, whose camera stays where it is at that time."""
    if scene.camera.orbit or scene.camera.keyframes:
        still = held_still(resolve(scene).camera, frame.time)
        scene = scene.model_copy(update={"camera": scene.camera.model_copy(update=vars(still))})
    return frame.with_scene(scene)


def _with_variant(scene: Scene, variant: Variant) -> Scene:
    if not variant.overrides:
        return scene
    try:
        return varied(scene, variant.overrides)
    except OverrideError as error:
        raise InputError(f"{variant.spec}: " + error.problem) from None


def _with_parameters(scene: Scene, parameters: Mapping[str, Tensor]) -> Scene:
    """Return `scene` with the values of the `parameters`."""
    values = dict(parameters)
    if SKY in values and values[SKY].ndim > 1:
        values[SKY] = torch.ones(3)  # so that the sun's default is that under a sky of one's own
    return with_values_of(scene, values)


def _refuse_overruled_camera(
    scene: Scene, parameters: Mapping[str, Tensor], *, has_camera: bool
) -> None:
    """Refuse a parameter of the camera that would have no effect, and so no gradient."""
    keys = sorted({POSITION, LOOK_AT, FOV} & set(parameters))
    is_moving = bool(scene.camera.keyframes or scene.camera.orbit)
    if keys and (has_camera or is_moving):
        cause = "the camera that is given" if has_camera else "the scene's moving camera"
        raise InputError(
            f"parameters: {keys[0]} would be overruled by {cause}; give its tensor to vf.Camera"
        )
