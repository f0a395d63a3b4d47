"""A plate as rays see it: projected from the camera onto whatever they reach."""

from dataclasses import dataclass

import torch

from volfluid.core.pytorch.transfer import placeholder_tensor
from volfluid.core.runtime import Floats, Vec, func, qd
from volfluid.renderers.cameras.view import View, project
from volfluid.renderers.textures.images import bilinear

_PLACEHOLDER_VALUES = 24  # enough for `bilinear` to read from a plate that has no pixels


@dataclass
class Plate:
    """A plate as kernels read it."""

    texels: Floats  # (height, width, 3) radiance, for the pixels of `view`
    view: View  # 0 pixels wide where there is no plate
    gain: Vec  # 1 over the radiance of the open floor


def no_plate(device: torch.device) -> Plate:
    """Return the placeholder that kernels are given in a scene with no plate."""
    zero = 0.0, 0.0, 0.0
    view = View(zero, zero, zero, zero, focal=1.0, width=0, height=0)
    return Plate(placeholder_tensor((_PLACEHOLDER_VALUES,), device), view, zero)


@func
def plate_at(plate: Plate, point: Vec, pixel: int) -> tuple[Vec, float]:
    """Return the plate's radiance in front of a point, or at a `pixel` unless that is negative.

    The second result is the plate's weight there. Beyond its edges the plate is mirrored, and the
    weight falls from 1 to 0 over the plate's own size. Behind the camera the weight is 0.
    """
    size = qd.Vector([plate.view.width, plate.view.height])
    projected = project(plate.view, point)
    coordinates = projected.xy
    depth = projected.z
    if pixel >= 0:
        coordinates = qd.Vector([pixel % size.x, pixel // size.x]) + 0.5
        depth = 1.0

    mirrored = size - qd.abs(size - qd.abs(coordinates)) - 0.5
    radiance = bilinear(plate.texels, 0, size.x, size.y, mirrored.x, mirrored.y)

    beyond_edge = (qd.abs(coordinates / size - 0.5) - 0.5).max()  # in sizes of the plate
    weight = qd.select(depth > 0.0, 1.0 - qd.math.smoothstep(0.0, 1.0, beyond_edge), 0.0)
    return radiance, float(weight)
