"""Draw ellipsoids into a depth buffer. Integer atomics make the result repeatable."""

from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.inline import greater, lesser
from volfluid.core.runtime import Cost, Floats, Ints, Vectors, kernel, qd, schedule, vec
from volfluid.renderers.cameras.view import View, project

_ONE = 4096.0
_EMPTY = 0x7F000000  # above the bits of any depth
_REACH = 2.5  # spacings: more than any splat's radius
_SMALLEST = 0.01  # spacings
_LEAST_RADIUS = 0.7  # pixels: a smaller splat must still cover one


class Splats(NamedTuple):
    """Each (N, 3). A splat is where dᵀ M d < 1, for the offset d from its centre."""

    centre: Tensor
    diagonal: Tensor  # M's xx, yy, zz
    mixed: Tensor  # M's yz, zx, xy


class Buffers(NamedTuple):
    """Each (height, width)."""

    depth: Tensor  # of the nearest splat, along the view's axis; 0 where there is none
    coverage: Tensor  # with soft rims
    thickness: Tensor  # if each splat held its volume
    owner: Tensor  # int32: which splat is nearest, if that was asked for


def balls(points: Tensor, radius: float, sizes: Tensor | None = None) -> Splats:
    form = torch.full_like(points, radius**-2)
    form = form if sizes is None else form / sizes.clamp_min(_SMALLEST)[:, None] ** 2
    return Splats(points, form, torch.zeros_like(points))


@kernel
def _draw(
    view: View,
    centre: Vectors,
    diagonal: Vectors,
    mixed: Vectors,
    volumes: Floats,
    second_pass: int,
    out: Ints,
) -> None:
    """Rasterise `Splats` into `out`, which has the planes of `Buffers` as integers.

    `volumes` has one for each, or one for all. The `second_pass` finds which splat gave each
    pixel its depth.
    """
    schedule(Cost.MEDIUM, loops_atomics=True)
    for i in range(centre.shape[0]):
        at, count, d, m = project(view, centre[i]), view.width * view.height, diagonal[i], mixed[i]
        scale = qd.select(view.parallel, view.focal, view.focal / qd.max(at.z, 0.5))
        ray = qd.select(
            view.parallel, view.forward, (centre[i] - view.position) / qd.max(at.z, 0.5)
        )
        # M in the frame of a pixel to the right, a pixel down and a unit of depth along the ray.
        axes = qd.Matrix.cols([view.right * view.pixel_aspect / scale, -view.up / scale, ray])
        form = (
            axes.transpose() @ qd.Matrix([[d.x, m.z, m.y], [m.z, d.y, m.x], [m.y, m.x, d.z]]) @ axes
        )
        lean = qd.Vector([form[0, 2], form[1, 2]]) / form[2, 2]
        outline = vec(form[0, 0], form[1, 1], form[0, 1]) - form[2, 2] * lean.xyx * lean.xyy
        radius = (outline.x * outline.y - outline.z**2) ** -0.25
        outline *= qd.min(radius / _LEAST_RADIUS, 1.0) ** 2
        radius = qd.max(radius, _LEAST_RADIUS)
        half = qd.sqrt(outline.yx) * radius**2 + 0.5
        low = qd.max(qd.ceil(at.xy - half - 0.5), 0.0)
        high = qd.min(qd.floor(at.xy + half - 0.5), qd.Vector([view.width, view.height]) - 1.0)
        # That outline is a linear estimate, which runs wild for a splat right beside the camera.
        middles = 0.5 * qd.Vector([view.width, view.height])
        margin = _REACH * scale * qd.sqrt(1.0 + (middles / view.focal) ** 2) + 2.0
        is_in_view = view.parallel or (qd.abs(at.xy - middles) < middles + margin).all()
        if at.z > 1.0 and is_in_view and (low <= high).all():
            column, deep = _ONE * 1.5 / qd.math.pi * (scale / radius) ** 2, qd.rsqrt(form[2, 2])
            column *= volumes[qd.min(i, volumes.shape[0] - 1)]
            edge = 1.0 + 1.0 / radius  # of the outline's form, where the soft rim ends
            for y in range(int(low.y), int(high.y) + 1):
                dy = y + 0.5 - at.y
                middle = -outline.z * dy / outline.x
                rest = (edge - outline.y * dy * dy) / outline.x + middle * middle
                wide = qd.sqrt(qd.max(rest, 0.0))
                first = greater(qd.ceil(at.x + middle - wide - 0.5), low.x)
                last = lesser(qd.floor(at.x + middle + wide - 0.5), high.x)
                for x in range(int(first), int(last) + 1):
                    dx, pixel = x + 0.5 - at.x, y * view.width + x
                    inside = 1.0 - (outline.x * dx + 2.0 * outline.z * dy) * dx - outline.y * dy**2
                    bulge = qd.sqrt(qd.max(inside, 0.0))
                    z = qd.max(at.z - lean.x * dx - lean.y * dy - deep * bulge, 0.05)
                    depth = qd.bit_cast(z, qd.i32)  # ordered as the floats are
                    if second_pass:
                        if depth == out[pixel]:
                            qd.atomic_max(out[3 * count + pixel], i)
                    else:
                        if depth < out[pixel]:
                            qd.atomic_min(out[pixel], depth)
                        if out[count + pixel] < _ONE:
                            rim = qd.min(0.5 + 0.5 * inside * radius, 1.0)
                            qd.atomic_max(out[count + pixel], int(_ONE * rim))
                        out[2 * count + pixel] += int(column * bulge)


def draw_splats(
    view: View, splats: Splats, sizes: Tensor | None = None, *, owners: bool = False
) -> Buffers:
    volumes = splats.centre.new_ones(1) if sizes is None else sizes**3
    out = splats.centre.new_zeros((4 if owners else 3, view.height, view.width), dtype=torch.int32)
    out[0] = _EMPTY
    for second_pass in range(1 + owners if len(splats.centre) else 0):
        _draw(view, *splats, volumes, second_pass, out.view(-1))
    depth = out[0].masked_fill_(out[0] == _EMPTY, 0).view(torch.float32)
    return Buffers(depth, out[1] * (1 / _ONE), out[2] * (1 / _ONE), out[-1])
