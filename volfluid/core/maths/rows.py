"""Passes over all the rows of the particles' (N, 3) tensors, which keep up with millions of them.

On the CPU, torch is slow along a last axis of three: a million rows take it 4 ms for their lengths
and 14 to 19 ms to gather, where a copy takes 1 ms. So long tensors go through kernels there. Short
ones, other dtypes and those on a GPU take the plain torch expression.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.pytorch.modes import wants_gradient
from volfluid.core.pytorch.recycling import recycled_empty
from volfluid.core.pytorch.transfer import upload_like
from volfluid.core.runtime import (
    Bytes,
    Cost,
    Floats,
    Ints,
    Vectors,
    floats,
    func,
    kernel,
    qd,
    schedule,
)

LONG = 1 << 15  # rows. For fewer, a kernel hardly earns the time that loading it takes
_MOST_ID_SPREAD = 8  # the ids' range over their count, beyond which a sort beats a table of them

Rows = Tensor | slice  # an index into the particles


def _suits_kernels(values: Tensor) -> bool:
    return values.shape[1:] == (3,) and values.is_cpu and values.dtype is torch.float32


def is_long(values: Tensor) -> bool:
    """Tell whether a tensor is one of the (N, 3) ones for which kernels are quicker than torch."""
    return len(values) >= LONG and _suits_kernels(values)


@kernel
def _square_lengths(vectors: Vectors, out: Floats) -> None:
    """Write each vector's squared length."""
    schedule(Cost.TINY)
    for i in range(out.shape[0]):
        out[i] = vectors[i].norm_sqr()


def squared_lengths(vectors: Tensor) -> Tensor:
    """Return the (N,) squared lengths of (N, 3) vectors, without a gradient."""
    if not is_long(vectors):
        return vectors.detach().square().sum(1)
    out = recycled_empty(vectors, (len(vectors),))
    _square_lengths(floats(vectors), out)
    return out


def top_speed(v: Tensor) -> Tensor:
    """Return the greatest length among (N, 3) vectors, or 0 for none, without a gradient."""
    if is_long(v):
        return squared_lengths(v).amax().sqrt()
    v = v.detach() if v.requires_grad else v
    return torch.linalg.vector_norm(v, dim=1).amax() if len(v) else v.new_zeros(())


def sum_of_rows(values: Tensor) -> Tensor:
    """Return the (C,) float64 sum of (N, C) values, the same for any thread count.

    Long tensors are first folded onto themselves in their own dtype. Those roundings average out.
    """
    if not values.is_cpu:
        return values.sum(0, dtype=torch.float64)
    odd_rows = []
    while len(values) > LONG:
        half = len(values) // 2
        odd_rows.append(values[2 * half :].double())
        values = values[:half] + values[half : 2 * half]
    columns = torch.cat([values.double(), *odd_rows]).T
    return torch.stack([fixed_sum(column) for column in columns])


def bounds_of_rows(points: Tensor) -> Tensor:
    """Return the (2, 3) bounds of one or more (N, 3) points, without a gradient."""
    low = points.detach()
    high = low
    while len(low) > LONG:  # the two halves share the middle row of an odd number
        half = (len(low) + 1) // 2
        low = low[:half].minimum(low[-half:])
        high = high[:half].maximum(high[-half:])
    return torch.stack([low.amin(0), high.amax(0)])


@kernel
def _gather(vectors: Vectors, rows: Ints, out: Vectors) -> None:
    """Copy some `rows` of vectors."""
    schedule(Cost.TINY)
    for i in range(out.shape[0]):
        out[i] = vectors[rows[i]]


def take_rows(values: Tensor, rows: Tensor) -> Tensor:
    """Return `values[rows]`, for (M,) indices from 0 to N - 1."""
    if len(rows) < LONG or wants_gradient(values):
        return values.index_select(0, rows)
    out = recycled_empty(values, (len(rows), *values.shape[1:]))
    if not _suits_kernels(values):
        return torch.index_select(values.detach(), 0, rows, out=out)
    _gather(floats(values), rows.int().contiguous(), out)
    return out


def join_rows(first: Tensor, second: Tensor) -> Tensor:
    """Return the rows of one tensor, and then those of another."""
    if len(first) < LONG or first.requires_grad or second.requires_grad:
        return torch.cat([first, second])
    out = recycled_empty(first, (len(first) + len(second), *first.shape[1:]))
    return torch.cat([first, second], out=out)


def add_to_rows(vectors: Tensor, vector: Tensor, scale: float) -> Tensor:
    """Return new (N, 3) `vectors`, with `scale` times one (3,) `vector` added to each."""
    if len(vectors) < LONG or vectors.requires_grad or vector.requires_grad:
        return vectors.add(vector, alpha=scale)
    return torch.add(vectors, vector, alpha=scale, out=recycled_empty(vectors, vectors.shape))


def rising_order(ids: Tensor) -> Tensor:
    """Return the rows of (N,) integer `ids` in their rising order, as a stable sort would."""
    count = len(ids)
    if count < LONG or not ids.is_cpu:
        return ids.argsort(stable=True)
    lowest, highest = map(int, ids.aminmax())
    id_range = highest - lowest + 1
    if id_range > _MOST_ID_SPREAD * count:
        return ids.argsort(stable=True)

    row_of_id = torch.full((id_range,), -1, dtype=torch.int32)
    row_of_id.scatter_(0, ids - lowest if lowest else ids, torch.arange(count, dtype=torch.int32))
    order = row_of_id
    if row_of_id.min() < 0:
        order = row_of_id.index_select(0, (row_of_id >= 0).nonzero()[:, 0])
    are_distinct = len(order) == count
    return order if are_distinct else ids.argsort(stable=True)


@func
def _is_between(value: Any, low: Any, high: Any) -> Any:
    return (low <= value) & (value <= high)


@kernel
def _mark_within(points: Vectors, corners: Vectors, marks: Bytes) -> None:
    """Mark each point that lies in a box. The `corners` are each box's lowest and its highest."""
    schedule(Cost.TINY)
    for i in range(points.shape[0]):
        point = points[i]
        low = 0
        while low < corners.shape[0]:  # a counted loop would become slower SIMD gathers
            is_near = _is_between(point.x, corners[low].x, corners[low + 1].x)
            if is_near:  # noqa: SIM102 - a kernel would evaluate both sides of an `and`
                if _is_between(point, corners[low], corners[low + 1]).all():
                    marks[i] = qd.u8(1)
            low += 2


def rows_within(points: Tensor, boxes: NDArray[np.float64]) -> Tensor:
    """Return the rows of the (N, 3) points that lie in any of the (B, 2, 3) finite `boxes`."""
    marks = points.new_zeros(len(points), dtype=torch.bool)
    if not is_long(points):
        for low, high in upload_like(boxes, points):
            is_between = (points >= low) & (points <= high)
            marks |= is_between[:, 0] & is_between[:, 1] & is_between[:, 2]
        return marks.nonzero()[:, 0]

    if len(boxes):
        corners = floats(upload_like(boxes, points)).view(-1, 3)
        _mark_within(floats(points), corners, marks.view(torch.uint8))
    return torch.from_numpy(np.flatnonzero(marks.numpy()))  # which is quicker than torch's


def rows_near(points: Tensor, boxes: NDArray[np.float64]) -> Rows:
    """As `rows_within`, to narrow a long tensor down for a costlier test.

    Of any other it returns all rows, which spares a GPU the wait for their count.
    """
    return rows_within(points, boxes) if is_long(points) else slice(None)
