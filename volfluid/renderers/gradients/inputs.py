"""The tensors that a picture can have gradients for, and their changes as the replay takes them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.pytorch.autograd import zero_with_gradient
from volfluid.core.pytorch.transfer import to_device
from volfluid.renderers.cameras.view import to_world
from volfluid.renderers.context import RenderContext

# The keys of `parameters`.
IOR = "material.ior"
ABSORPTION = "material.absorption"
SKY = "environment.sky"
POSITION = "camera.position"
LOOK_AT = "camera.look_at"
FOV = "camera.fov"
PARAMETERS = IOR, ABSORPTION, SKY, POSITION, LOOK_AT, FOV

# The keys of the tensors that come with a `vf.Camera`, and with the frame's volume.
POSE = "camera_to_world"
VALUES = "values"


class InputChanges(NamedTuple):
    """What a picture depends on. All but `padded` are zeros, which may have a graph."""

    padded: Tensor  # the narrow band's padded bricks themselves, flat
    log_ior: Tensor
    extinction: Tensor  # (3,) per spacing
    sky: Tensor  # (3,), or (H, W, 3)
    eye: Tensor  # (3,) in spacings
    camera_frame: Tensor  # (3, 3) the matrix from a camera ray's direction to its change


def _camera_pose(context: RenderContext, tensors: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Return the camera's position and its (3, 3) frame, as functions of the `tensors`.

    A ray's direction is a fixed sum of the frame's columns. Both are float64 on the CPU.
    """

    def with_graph(key: str, value: object) -> Tensor:
        plain = torch.as_tensor(value, dtype=torch.float64)
        if key not in tensors:
            return plain
        return plain + zero_with_gradient(tensors[key]).to(plain).view_as(plain)

    if POSE in tensors:
        rows = len(tensors[POSE])  # three or four
        pose = with_graph(POSE, to_world(context.view)[:rows])
        return pose[:3, 3], pose[:3, :3]

    camera = context.settings.camera
    position = with_graph(POSITION, camera.position)
    back = torch.nn.functional.normalize(position - with_graph(LOOK_AT, camera.look_at), dim=0)
    level = torch.stack([back[2], 0 * back[1], -back[0]])
    if level.norm() <= 1e-6:  # the camera looks straight up or down, as in `basis`
        level = back.new_tensor([1, 0, 0]) - back[0] * back
    right = level / level.norm()
    up = torch.linalg.cross(back, right)

    half_height = (with_graph(FOV, camera.fov) * (math.pi / 360)).tan()
    return position, torch.stack([half_height * right, half_height * up, back], 1)


def _padded_bricks(context: RenderContext, values: Tensor | None) -> Tensor:
    """Return the bricks that rays march through, as a function of the volume's `values`."""
    prepared = context.prepared
    band = prepared.frame.volume.narrow_band
    if values is not None and len(values) and len(band.bricks):
        return band.padded(values.to(context.eye)).view(-1)
    padded: Tensor = prepared.with_liquid(prepared.surface_kind).world.liquid.values
    return padded


def input_changes(context: RenderContext, tensors: Mapping[str, Tensor]) -> InputChanges:
    """Return what the replay needs, as functions of the `tensors`."""
    prepared = context.prepared
    like = context.eye

    def change(key: str, *shape: int) -> Tensor:
        return (
            zero_with_gradient(tensors[key]).to(like) if key in tensors else like.new_zeros(shape)
        )

    def uploaded(tensor: Tensor) -> Tensor:
        return to_device(tensor, like.device).to(like.dtype)

    position, frame = _camera_pose(context, tensors)
    return InputChanges(
        padded=_padded_bricks(context, tensors.get(VALUES)),
        log_ior=change(IOR) / prepared.material.ior,
        extinction=change(ABSORPTION, 3) * prepared.spacing,
        sky=change(SKY, 3),
        eye=uploaded(zero_with_gradient(position) / prepared.spacing),
        camera_frame=uploaded(zero_with_gradient(frame) @ frame.detach().inverse()),
    )
