"""Check the `parameters` of `render`, and put their values into the scene."""

from collections.abc import Mapping

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.renderers.gradients.inputs import FOV, LOOK_AT, POSITION, SKY
from volfluid.scene.loading.parameters import with_values_of
from volfluid.scene.schema import Scene
from volfluid.scene.settings import SkyPicture


def sky_picture(parameters: Mapping[str, Tensor]) -> SkyPicture | None:
    """Return the sky, if the `parameters` give it as a picture and not as one colour."""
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


def scene_with(scene: Scene, parameters: Mapping[str, Tensor], *, has_camera: bool) -> Scene:
    """Return `scene` with the `parameters`' values. A `sky_picture` is left to the caller."""
    camera_keys = sorted({POSITION, LOOK_AT, FOV} & set(parameters))
    is_moving = scene.camera.keyframes or scene.camera.orbit
    if camera_keys and (has_camera or is_moving):
        cause = "the camera that is given" if has_camera else "the scene's moving camera"
        raise InputError(
            f"parameters: {camera_keys[0]} would be overruled by {cause}; give its tensor to "
            "vf.Camera"
        )

    values = dict(parameters)
    if SKY in values and values[SKY].ndim > 1:
        values[SKY] = torch.ones(3)
    return with_values_of(scene, values)
