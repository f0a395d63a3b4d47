"""Draw particles as spheres into a depth buffer. Integer atomics make the result repeatable."""

from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.runtime import Ints, Vectors, kernel, qd
from volfluid.renderers.camera import View, project

_ONE = 4096.0
_EMPTY = 0x7F000000  # above the bits of any depth


class Spheres(NamedTuple):
    """Each (height, width)."""

    depth: Tensor  # of the nearest sphere, along the view's axis; 0 where there is none
    coverage: Tensor  # with soft rims
    thickness: Tensor  # if each sphere held a volume of 1
    owner: Tensor  # int32: which sphere is nearest, if that was asked for


@kernel
def _draw(view: View, points: Vectors, radius: float, second_pass: int, out: Ints) -> None:
    qd.loop_config(block_dim=1024)
    for i in range(points.shape[0]):
        at, count = project(view, points[i]), view.width * view.height
        scale = qd.select(view.parallel, view.focal, view.focal / qd.max(at.z, radius))
        r = qd.max(radius * scale, 0.7)  # a sphere smaller than a pixel must still cover one
        low = qd.max(qd.ceil(at.xy - r - 1.0), 0.0)
        high = qd.min(qd.floor(at.xy + r), qd.Vector([view.width, view.height]) - 1.0)
        if at.z > 1.5 * radius and (low <= high).all():
            column_density = _ONE * 1.5 * scale**2 / (qd.math.pi * r * r)
            for y in range(int(low.y), int(high.y) + 1):
                for x in range(int(low.x), int(high.x) + 1):
                    squared = (x + 0.5 - at.x) ** 2 + (y + 0.5 - at.y) ** 2
                    if squared < (r + 0.5) ** 2:
                        pixel, bulge = (
                            y * view.width + x,
                            qd.sqrt(qd.max(1.0 - squared / r**2, 0.0)),
                        )
                        depth = qd.bit_cast(
                            at.z - radius * bulge, qd.i32
                        )  # ordered as the floats are
                        if second_pass:
                            if depth == out[pixel]:
                                qd.atomic_max(out[3 * count + pixel], i)
                        else:
                            if depth < out[pixel]:
                                qd.atomic_min(out[pixel], depth)
                            if out[count + pixel] < _ONE:
                                rim = qd.min(r + 0.5 - qd.sqrt(squared), 1.0)
                                qd.atomic_max(out[count + pixel], int(_ONE * rim))
                            out[2 * count + pixel] += int(column_density * bulge)


def draw_spheres(view: View, points: Tensor, radius: float, *, owners: bool = False) -> Spheres:
    out = points.new_zeros((4 if owners else 3, view.height, view.width), dtype=torch.int32)
    out[0] = _EMPTY
    for second_pass in range(1 + owners if len(points) else 0):
        _draw(view, points, radius, second_pass, out.view(-1))
    depth = out[0].masked_fill_(out[0] == _EMPTY, 0).view(torch.float32)
    return Spheres(depth, out[1] * (1 / _ONE), out[2] * (1 / _ONE), out[-1])
