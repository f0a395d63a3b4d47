"""The tensors that a picture can have gradients for, and the scene that they add up to."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.maths.autograd import nudge
from volfluid.core.transfer import to_device
from volfluid.renderers.camera import to_world
from volfluid.renderers.context import RenderContext
from volfluid.renderers.gradients.replay import Changes
from volfluid.scene.look import SkyPicture
from volfluid.scene.parameters import with_values_of
from volfluid.scene.schema import Scene
from volfluid.volume.padding import pad
from volfluid.volume.volume import narrow_band_of

IOR, ABSORPTION, SKY = "material.ior", "material.absorption", "environment.sky"
POSITION, LOOK_AT, FOV = "camera.position", "camera.look_at", "camera.fov"
PARAMETERS = IOR, ABSORPTION, SKY, POSITION, LOOK_AT, FOV
POSE, VALUES = "camera_to_world", "values"  # which come with a `Camera`, and with a `Volume`


def sky_picture(parameters: Mapping[str, Tensor]) -> SkyPicture | None:
    if (sky := parameters.get(SKY)) is None or sky.ndim < 2:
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
    """Return `scene` with the `parameters`' values. A sky's picture is left to the caller."""
    is_moving = scene.camera.keyframes or scene.camera.orbit
    if (has_camera or is_moving) and (keys := sorted({POSITION, LOOK_AT, FOV} & set(parameters))):
        cause = "the camera that is given" if has_camera else "the scene's moving camera"
        raise InputError(
            f"parameters: {keys[0]} would be overruled by {cause}; give its tensor to vf.Camera"
        )
    plain = {SKY: torch.ones(3)} if SKY in parameters and parameters[SKY].ndim > 1 else {}
    return with_values_of(scene, {**parameters, **plain})


class _Pose(NamedTuple):
    """A camera in the world."""

    position: Tensor
    frame: Tensor  # (3, 3) whose columns a ray's direction is a fixed sum of


def _pose(context: RenderContext, tensors: Mapping[str, Tensor]) -> _Pose:
    """Return the camera's pose as float64 on the CPU, as a function of the `tensors`."""
    camera, known = context.scene.camera, torch.from_numpy(to_world(context.view))

    def live(key: str, value: object) -> Tensor:
        own = torch.as_tensor(value, dtype=torch.float64)
        return own + nudge(tensors[key]).to(own).view_as(own) if key in tensors else own

    if POSE in tensors:
        pose = live(POSE, known[: len(tensors[POSE])])
        return _Pose(pose[:3, 3], pose[:3, :3])
    position, fov = live(POSITION, camera.position), live(FOV, camera.fov)
    back = torch.nn.functional.normalize(position - live(LOOK_AT, camera.look_at), dim=0)
    level = torch.stack([back[2], 0 * back[1], -back[0]])
    if level.norm() <= 1e-6:  # straight up or down, as in `basis`
        level = back.new_tensor([1, 0, 0]) - back[0] * back
    right, wide = level / level.norm(), (fov * (math.pi / 360)).tan()
    return _Pose(
        position, torch.stack([wide * right, wide * torch.linalg.cross(back, right), back], 1)
    )


def changes_of(context: RenderContext, tensors: Mapping[str, Tensor]) -> Changes:
    """Return what the replay needs, as functions of the `tensors`."""
    prepared, like = context.prepared, context.eye
    padded = prepared.with_liquid(prepared.surface_kind).world.liquid.values
    bricks, band, _ = narrow_band_of(prepared.frame.volume)
    if VALUES in tensors and len(bricks) and len(tensors[VALUES]):
        around = band.around.view(-1, 3, 3, 3)
        padded = pad(tensors[VALUES].to(like), around, "compiled", band.level).view(-1)

    def change(key: str, *shape: int) -> Tensor:
        return nudge(tensors[key]).to(like) if key in tensors else like.new_zeros(shape)

    position, frame = _pose(context, tensors)
    return Changes(
        padded,
        change(IOR) / (prepared.material.ior or 1.0),
        change(ABSORPTION, 3) * prepared.spacing,
        change(SKY, 3),
        to_device(nudge(position) / prepared.spacing, like.device).to(like.dtype),
        to_device(nudge(frame) @ frame.detach().inverse(), like.device).to(like.dtype),
    )
