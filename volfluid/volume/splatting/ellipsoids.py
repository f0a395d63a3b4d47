"""Stamp anisotropic smoothing kernels onto bricks. Lengths are in voxels.

There is a compiled kernel, one for its gradients, and a plain-torch twin.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.lanes import lane_indices, read_lanes, read_vec, write_lanes
from volfluid.core.maths.tensors import dot
from volfluid.core.pytorch.autograd import with_pullback
from volfluid.core.runtime import (
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    IntOctets,
    Ints,
    Longs,
    Vectors,
    floats,
    func,
    ivec,
    kernel,
    qd,
    schedule,
    simd,
    span,
    tasks,
    vec,
)
from volfluid.volume.brick_keys import coordinate, key_of, search_keys
from volfluid.volume.bricks import BRICK, BRICK_VOXELS, Bricks, voxel_index
from volfluid.volume.splatting.accumulation import (
    FIXED_POINT_ONE,
    Stencil,
    fixed_point_zeros,
    from_fixed_point,
    sum_stencils,
    voxel_planes,
)

# From this value to twice it, the last bit of a float32 is worth as much as the fixed point's.
_ROUNDING_BIAS = 2**23 / FIXED_POINT_ONE
_ROUNDING_BIAS_BITS = int(torch.tensor(_ROUNDING_BIAS, dtype=torch.float32).view(torch.int32))


class Ellipsoids(NamedTuple):
    """N smoothing kernels of the form amplitude x (1 - dᵀ M d)³, at an offset d from the centre."""

    centre: Tensor  # (N, 3)
    extent: Tensor  # (N, 3) half the bounding box
    diagonal: Tensor  # (N, 3) M's xx, yy, zz
    mixed: Tensor  # (N, 3) M's yz, zx, xy
    amplitude: Tensor  # (N,)

    def scaled(self, factor: Tensor) -> "Ellipsoids":
        """Return the kernels widened about their centres by an (N, 1) `factor`, and as high."""
        return self._replace(
            extent=self.extent * factor,
            diagonal=self.diagonal / factor**2,
            mixed=self.mixed / factor**2,
        )


@dataclass
class _FlatEllipsoids:
    """`Ellipsoids` as kernels take them, or the gradients of those."""

    centre: Vectors
    extent: Vectors
    diagonal: Vectors
    mixed: Vectors
    amplitude: Floats


@dataclass
class _Bins:
    """For each brick, the list of the ellipsoids that reach into it, in any order."""

    keys: Longs
    offsets: Ints  # (n + 1,) first each list's length, then its end, and once filled its start
    members: Ints


@kernel
def _bin(centre: Vectors, extent: Vectors, step: int, bins: _Bins) -> None:
    """Count each brick's ellipsoids, with a `step` of 1. With -1, fill its list from the end."""
    schedule(Cost.MEDIUM, loops_atomics=True)
    for p in range(centre.shape[0]):
        low = qd.ceil(centre[p] - 0.5 - extent[p], qd.i32) >> 3
        high = qd.floor(centre[p] - 0.5 + extent[p], qd.i32) >> 3
        for x in range(low.x, high.x + 1):
            for y in range(low.y, high.y + 1):
                # Bricks along z have consecutive slots, so one search finds them all.
                first_slot = search_keys(bins.keys, key_of(ivec(x, y, low.z)))
                for slot in range(first_slot, first_slot + high.z - low.z + 1):
                    before = qd.atomic_add(bins.offsets[slot], step)
                    if step < 0:
                        bins.members[before - 1] = p


@func
def _to_fixed_point(lanes: Any) -> Any:
    """Round lanes of 0 or more to fixed point. `@simd` has no cast for a vector.

    Adding the bias rounds each to the fixed point's step, and leaves the count of those steps in
    the float's low bits.
    """
    biased = qd.min(lanes, 0.999 * _ROUNDING_BIAS) + _ROUNDING_BIAS
    bits = qd.Vector([qd.bit_cast(biased[k], qd.i32) for k in qd.static(range(lanes.n))])
    return bits - _ROUNDING_BIAS_BITS


@kernel
@simd
def _stamp(bins: _Bins, shapes: _FlatEllipsoids, total: IntOctets) -> None:
    """Add to each voxel's fixed-point `total` the ellipsoids in its brick's list.

    One task owns each voxel, so no atomics are needed. On the CPU it does a row along z at once.
    """
    schedule(Cost.ROW)
    for task in range(tasks(bins.keys.shape[0], BRICK_VOXELS)):
        brick, first, end = span(task, BRICK_VOXELS)
        key = bins.keys[brick]
        k = first & 7
        origin = vec([float(coordinate(key, axis) * BRICK) + 0.5 for axis in qd.static(range(3))])
        for entry in range(bins.offsets[brick], bins.offsets[brick + 1]):
            p = bins.members[entry]
            centre = read_vec(shapes.centre, p) - origin
            extent = read_vec(shapes.extent, p)
            amplitude = shapes.amplitude[p]
            diagonal = read_vec(shapes.diagonal, p)
            cross = 2.0 * read_vec(shapes.mixed, p)  # the factors of yz, zx and xy
            dz = lane_indices(k) - centre.z

            # The task's rows that lie within the ellipsoid's box.
            low = centre - extent
            high = centre + extent
            first_j = qd.max((first >> 3) & 7, qd.ceil(low.y, qd.i32))
            last_j = qd.min(((end - 1) >> 3) & 7, qd.floor(high.y, qd.i32))
            last_i = qd.min((end - 1) >> 6, qd.floor(high.x, qd.i32))
            first_i = qd.max(first >> 6, qd.ceil(low.x, qd.i32))

            for i in range(first_i, last_i + 1):
                # 1 - dᵀ M d is a parabola in dy, whose other two factors are found once.
                dx = i - centre.x
                constant = 1.0 - diagonal.x * dx * dx - (diagonal.z * dz + cross.y * dx) * dz
                linear = cross.x * dz + cross.z * dx
                j = first_j
                while j <= last_j:  # LLVM would turn a counted loop into slow gathers
                    dy = j - centre.y
                    t = qd.max(constant - (diagonal.y * dy + linear) * dy, 0.0)
                    added = _to_fixed_point(amplitude * t * t * t)
                    at = (brick * BRICK_VOXELS + voxel_index(i, j, k)) & LOW_BITS
                    write_lanes(total, at, read_lanes(total, at) + added)
                    j = (j + 1) & LOW_BITS


@kernel
def _stamp_adjoint(
    keys: Longs, shapes: _FlatEllipsoids, by_voxels: Floats, out: _FlatEllipsoids
) -> None:
    """Gather each ellipsoid's gradients from those of the voxels that it was stamped on.

    With t = 1 - dᵀ M d, they follow from the moments in d of the voxels' gradients times t². The
    extent has none, and `out.extent` is not written.
    """
    schedule(Cost.HEAVY)
    for p in range(shapes.extent.shape[0]):
        centre = shapes.centre[p] - 0.5
        diagonal = shapes.diagonal[p]
        mixed = shapes.mixed[p]
        low = qd.ceil(centre - shapes.extent[p], qd.i32)
        high = qd.floor(centre + shapes.extent[p], qd.i32)

        first_moment = vec(0.0)
        square_moment = vec(0.0)
        cross_moment = vec(0.0)
        by_amplitude = 0.0
        for x in range(low.x, high.x + 1):
            for y in range(low.y, high.y + 1):
                first_slot = search_keys(keys, key_of(ivec(x, y, low.z) >> 3))
                for z in range(low.z, high.z + 1):
                    d = vec(x, y, z) - centre
                    t = qd.max(1.0 - diagonal.dot(d * d) - 2.0 * mixed.dot(d.yzx * d.zxy), 0.0)
                    slot = first_slot - (low.z >> 3) + (z >> 3)
                    at = slot * BRICK_VOXELS + voxel_index(x & 7, y & 7, z & 7)
                    weight = by_voxels[at] * t * t
                    first_moment += weight * d
                    by_amplitude += weight * t
                    square_moment += weight * d * d
                    cross_moment += weight * d.yzx * d.zxy

        scale = 3.0 * shapes.amplitude[p]
        m_times_moment = (
            diagonal * first_moment + mixed.zxy * first_moment.yzx + mixed.yzx * first_moment.zxy
        )
        out.centre[p] = 2.0 * scale * m_times_moment
        out.amplitude[p] = by_amplitude
        out.diagonal[p] = -scale * square_moment
        out.mixed[p] = -2.0 * scale * cross_moment


def _stencils(bricks: Bricks, shapes: Ellipsoids) -> Iterator[Stencil]:
    """Yield the ellipsoids' values in plain torch, on cubes that hold the largest of them."""
    first = (shapes.centre - shapes.extent - 0.5).detach().ceil().long()
    width = int(2 * shapes.extent.detach().max()) + 1
    for centres, indices in voxel_planes(bricks, first, width):
        d = centres - shapes.centre[:, None]
        products = d.roll(-1, 2) * d.roll(-2, 2)  # yz, zx, xy
        form = dot(d * d, shapes.diagonal[:, None]) + 2 * dot(products, shapes.mixed[:, None])
        yield shapes.amplitude[:, None] * (1 - form).clamp_min(0) ** 3, indices


def _binned(bricks: Bricks, shapes: _FlatEllipsoids) -> _Bins:
    """List each brick's ellipsoids, by a counting sort."""
    offsets = bricks.keys.new_zeros(len(bricks) + 1, dtype=torch.int32)
    _bin(shapes.centre, shapes.extent, 1, _Bins(bricks.keys, offsets, offsets.new_empty(1)))
    entries = int(offsets.cumsum_(0)[-1])
    bins = _Bins(bricks.keys, offsets, offsets.new_empty(max(entries, 1)))
    _bin(shapes.centre, shapes.extent, -1, bins)
    return bins


def stamp_ellipsoids(bricks: Bricks, shapes: Ellipsoids, backend: Backend) -> Tensor:
    """Return the (n, 8, 8, 8) sum of one or more `shapes`, all of which `bricks` must cover."""
    if backend == "torch":
        return sum_stencils(bricks, _stencils(bricks, shapes), shapes.centre)
    detached = [floats(field) for field in shapes]
    flat = _FlatEllipsoids(*detached)
    total = fixed_point_zeros(bricks)
    _stamp(_binned(bricks, flat), flat, total.view(-1, BRICK))

    def pullback(by_voxels: Tensor) -> list[Tensor | None]:
        out = _FlatEllipsoids(*map(torch.empty_like, detached))
        _stamp_adjoint(bricks.keys, flat, by_voxels.view(-1), out)
        return [out.centre, None, out.diagonal, out.mixed, out.amplitude]

    return with_pullback([from_fixed_point(total)], shapes, pullback)[0]
