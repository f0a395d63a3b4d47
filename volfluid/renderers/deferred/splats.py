"""Rasterise ellipsoids into a depth buffer. Integer atomics make the result repeatable."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.inline import greater, lesser
from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Vec,
    Vec2,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    struct,
    vec,
    vec2,
)
from volfluid.renderers.cameras.view import View, project

_FIXED_ONE = 4096.0  # 1 in the fixed-point buffers
_NO_DEPTH = 0x7F000000  # above the bits of any depth
_LARGEST_RADIUS = 2.5  # spacings: more than any splat's
_SMALLEST_SIZE = 0.01  # of a particle, in spacings, so that its quadric stays finite
_LEAST_PIXELS = 0.7  # of a splat's radius: half a pixel's diagonal, so that it covers a centre
_NEAR_PLANE = 1.0  # spacings: a splat whose centre is nearer is left out


class Splats(NamedTuple):
    """Ellipsoids. One is where dᵀ M d < 1, for the offset d from its centre. Each is (N, 3)."""

    centre: Tensor
    diagonal: Tensor  # M's xx, yy, zz
    mixed: Tensor  # M's yz, zx, xy


class SplatBuffers(NamedTuple):
    """The rasterised splats. Each is (height, width)."""

    depth: Tensor  # of the nearest splat, along the view's axis; 0 where there is none
    coverage: Tensor  # with soft rims
    thickness: Tensor  # of the liquid along the ray, if each splat held its particle's volume
    owner: Tensor  # int32: the nearest splat. It is empty unless it was asked for


@dataclass
class _Targets:
    """The planes of `SplatBuffers` as flat integers."""

    depth: Ints  # the bits of the float
    coverage: Ints  # in fixed point
    thickness: Ints  # likewise
    owner: Ints


@struct
class _Footprint:
    """An ellipsoid in the picture. A pixel at (dx, dy) is within it if its conic is below 1."""

    centre: Vec  # its column, row and depth
    conic: Vec  # the factors of dx², dy² and 2 dx dy
    tilt: Vec2  # how the depth of its middle plane falls with dx and dy
    half_depth: float  # along the ray through its centre
    radius: float  # in pixels, of a disc of the same area
    scale: float  # pixels per spacing


def balls(points: Tensor, radius: float, sizes: Tensor | None = None) -> Splats:
    """Return spheres at (N, 3) points, each with `radius` times its size."""
    diagonal = torch.full_like(points, radius**-2)
    if sizes is not None:
        diagonal = diagonal / sizes.clamp_min(_SMALLEST_SIZE)[:, None] ** 2
    return Splats(points, diagonal, torch.zeros_like(points))


def draw_splats(
    view: View, splats: Splats, sizes: Tensor | None = None, *, owners: bool = False
) -> SplatBuffers:
    """Rasterise splats, which stand for particles of these (N,) relative `sizes`."""
    like = splats.centre
    count = view.height * view.width
    targets = _Targets(
        depth=like.new_full((count,), _NO_DEPTH, dtype=torch.int32),
        coverage=like.new_zeros(count, dtype=torch.int32),
        thickness=like.new_zeros(count, dtype=torch.int32),
        owner=like.new_zeros(count if owners else 1, dtype=torch.int32),
    )
    if len(splats.centre):
        volumes = like.new_ones(1) if sizes is None else sizes**3
        _rasterise(view, *splats, volumes, 0, targets)
        if owners:
            _rasterise(view, *splats, volumes, 1, targets)

    shape = view.height, view.width
    depth_bits = targets.depth.masked_fill_(targets.depth == _NO_DEPTH, 0)
    return SplatBuffers(
        depth=depth_bits.view(torch.float32).view(shape),
        coverage=targets.coverage.view(shape) * (1 / _FIXED_ONE),
        thickness=targets.thickness.view(shape) * (1 / _FIXED_ONE),
        owner=targets.owner.view(shape) if owners else targets.owner[:0],
    )


@kernel
def _rasterise(
    view: View,
    centre: Vectors,
    diagonal: Vectors,
    mixed: Vectors,
    volumes: Floats,
    finds_owners: int,
    out: _Targets,
) -> None:
    """Draw `Splats`. `volumes` has one for each, or one for all.

    A second pass, which `finds_owners`, tells which splat gave each pixel its depth.
    """
    schedule(Cost.MEDIUM, loops_atomics=True)
    for splat in range(centre.shape[0]):
        footprint = _project_ellipsoid(view, centre[splat], diagonal[splat], mixed[splat])
        if _may_show(view, footprint):
            volume = volumes[qd.min(splat, volumes.shape[0] - 1)]
            _fill(view, footprint, volume, splat, finds_owners, out)


@func
def _project_ellipsoid(view: View, centre: Vec, diagonal: Vec, mixed: Vec) -> _Footprint:
    """Project an ellipsoid, with the perspective taken as affine about its centre."""
    projected = project(view, centre)
    depth = qd.max(projected.z, 0.5)
    scale = qd.select(view.parallel, view.focal, view.focal / depth)
    along_ray = qd.select(view.parallel, view.forward, (centre - view.position) / depth)

    # The quadric in the frame of a pixel to the right, a pixel down and a unit of depth.
    axes = qd.Matrix.cols([view.right * view.pixel_aspect / scale, -view.up / scale, along_ray])
    in_world = qd.Matrix(
        [
            [diagonal.x, mixed.z, mixed.y],
            [mixed.z, diagonal.y, mixed.x],
            [mixed.y, mixed.x, diagonal.z],
        ]
    )
    quadric = axes.transpose() @ in_world @ axes

    # The outline is what is left when the depth is eliminated: the Schur complement.
    tilt = vec2(quadric[0, 2], quadric[1, 2]) / quadric[2, 2]
    conic = vec(quadric[0, 0], quadric[1, 1], quadric[0, 1]) - quadric[2, 2] * tilt.xyx * tilt.xyy
    radius = (conic.x * conic.y - conic.z**2) ** -0.25
    conic *= qd.min(radius / _LEAST_PIXELS, 1.0) ** 2
    half_depth = qd.rsqrt(quadric[2, 2])
    return _Footprint(projected, conic, tilt, half_depth, qd.max(radius, _LEAST_PIXELS), scale)


@func
def _may_show(view: View, footprint: _Footprint) -> int:
    """Cull a splat by its centre. The affine outline runs wild for one right beside the camera."""
    half_size = 0.5 * vec2(view.width, view.height)
    stretch = qd.sqrt(1.0 + (half_size / view.focal) ** 2)  # of a sphere at the picture's edge
    margin = _LARGEST_RADIUS * footprint.scale * stretch + 2.0
    is_near_picture = (qd.abs(footprint.centre.xy - half_size) < half_size + margin).all()
    return int(footprint.centre.z > _NEAR_PLANE and (view.parallel or is_near_picture))


@func
def _fill(
    view: View, footprint: _Footprint, volume: float, splat: int, finds_owners: int, out: _Targets
) -> None:
    """Visit the pixels of one splat, row by row."""
    centre = footprint.centre
    conic = footprint.conic
    radius = footprint.radius
    half_extent = qd.sqrt(conic.yx) * radius**2 + 0.5
    low = qd.max(qd.ceil(centre.xy - half_extent - 0.5), 0.0)
    high = qd.min(qd.floor(centre.xy + half_extent - 0.5), vec2(view.width, view.height) - 1.0)

    # An ellipsoid is 3 V / (2 π r²) thick in the middle of an outline of radius r.
    middle_thickness = _FIXED_ONE * 1.5 / math.pi * (footprint.scale / radius) ** 2 * volume
    rim_end = 1.0 + 1.0 / radius  # the conic's value half a pixel beyond the outline
    if (low <= high).all():
        for y in range(int(low.y), int(high.y) + 1):
            dy = y + 0.5 - centre.y
            row_middle = -conic.z * dy / conic.x
            half_width_squared = (rim_end - conic.y * dy * dy) / conic.x + row_middle * row_middle
            half_width = qd.sqrt(qd.max(half_width_squared, 0.0))
            first = greater(qd.ceil(centre.x + row_middle - half_width - 0.5), low.x)
            last = lesser(qd.floor(centre.x + row_middle + half_width - 0.5), high.x)

            for x in range(int(first), int(last) + 1):
                dx = x + 0.5 - centre.x
                inside = 1.0 - (conic.x * dx + 2.0 * conic.z * dy) * dx - conic.y * dy**2
                bulge = qd.sqrt(qd.max(inside, 0.0))  # from 0 at the outline to 1 in the middle
                middle_depth = centre.z - footprint.tilt.x * dx - footprint.tilt.y * dy
                depth = qd.max(middle_depth - footprint.half_depth * bulge, 0.05)
                depth_bits = qd.bit_cast(depth, qd.i32)  # ordered as the floats are

                # A plain read first spares most of the atomic operations.
                pixel = y * view.width + x
                if finds_owners:
                    if depth_bits == out.depth[pixel]:
                        qd.atomic_max(out.owner[pixel], splat)
                else:
                    if depth_bits < out.depth[pixel]:
                        qd.atomic_min(out.depth[pixel], depth_bits)
                    if out.coverage[pixel] < _FIXED_ONE:
                        coverage = qd.min(0.5 + 0.5 * inside * radius, 1.0)
                        qd.atomic_max(out.coverage[pixel], int(_FIXED_ONE * coverage))
                    out.thickness[pixel] += int(middle_thickness * bulge)
