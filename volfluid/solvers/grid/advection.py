"""Carry a field along the flow: semi-Lagrangian, with or without MacCormack's correction.

A field lies at the cells' centres, or with `axis` on their faces across that axis.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from volfluid.core.runtime import (
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    Static,
    Vec,
    func,
    ivec,
    kernel,
    qd,
    schedule,
    span,
    tasks,
    vec,
)
from volfluid.core.transfer import upload_like

CENTRES = -1


@dataclass
class Faces:
    """The velocity on a staggered (MAC) grid of nx by ny by nz cells, flat, in cells per second."""

    u: Floats
    v: Floats
    w: Floats  # unused in 2D
    nx: int
    ny: int
    nz: int  # 1 in 2D


@func
def _counts(flow: Faces, deep: Static) -> Any:
    """In 2D the last count is a constant, which lets the compiler drop all work along z."""
    return ivec(flow.nx, flow.ny, flow.nz if deep else 1)


@func
def _slab(flow: Faces, axis: Static, deep: Static) -> int:
    """Return the number of a field's nodes that share their x."""
    return int((flow.ny + (axis == 1)) * (_counts(flow, deep).z + (axis == 2)))


@func
def _sample(flow: Faces, values: Floats, axis: Static, deep: Static, point: Vec) -> Vec:
    """Interpolate a field at a `point`. Return that, and the least and the most of its corners."""
    own = ivec(axis == 0, axis == 1, axis == 2)
    counts = _counts(flow, deep) + own
    at = qd.math.clamp(point - 0.5 + 0.5 * own, 0.0, float(counts - 1))
    cell = qd.max(qd.min(int(at), counts - 2), 0)
    t, total, least, most = at - cell, 0.0, 1e30, -1e30
    for i, j in qd.static(qd.ndrange(2, 2)):
        first = (((cell.x + i) * counts.y + cell.y + j) * counts.z + cell.z) & LOW_BITS
        near, far = values[first], values[first + deep]
        total += (t.x if i else 1.0 - t.x) * (t.y if j else 1.0 - t.y) * (near + t.z * (far - near))
        least, most = qd.min(least, near, far), qd.max(most, near, far)
    return vec(total, least, most)


@func
def _component(
    flow: Faces, values: Floats, across: Static, axis: Static, deep: Static, node: Vec
) -> float:
    """Return the flow `across` one axis at a node of a field, as the mean of the nearest faces."""
    own = ivec(across == 0, across == 1, across == 2)
    counts, index = _counts(flow, deep) + own, qd.cast(node, qd.i32)
    strides = ivec(counts.y * counts.z, counts.z, 1)
    total = 0.0
    if qd.static(across == axis):
        total = values[index.dot(strides)]
    else:
        for back in qd.static(range(1 if axis == CENTRES else 2)):
            cell = qd.math.clamp(
                index - back * ivec(axis == 0, axis == 1, axis == 2), 0, counts - 1
            )
            first = cell.dot(strides) & LOW_BITS
            total += (values[first] + values[first + strides[across]]) * (
                0.5 if axis == CENTRES else 0.25
            )
    return total


@kernel(axis=(CENTRES, 0, 1, 2), deep=(0, 1), corrects=(0, 1))
def _advect(
    flow: Faces,
    axis: Static,
    deep: Static,
    corrects: Static,
    dt: float,
    field: Floats,
    first: Floats,
    out: Floats,
) -> None:
    """Write the `field` at x - dt u(x), for each of its nodes x (Stam, 1999).

    `deep` is 1 in 3D. With `corrects`, `first` is that result, and half of its error when traced
    back is taken off, within the range of the values that it came from (MacCormack's scheme).
    """
    schedule(Cost.ROW)
    for task in range(tasks(flow.nx + (axis == 0), _slab(flow, axis, deep))):
        own = ivec(axis == 0, axis == 1, axis == 2)
        counts = _counts(flow, deep) + own
        i, start, end = span(task, _slab(flow, axis, deep))
        for j in range(start // counts.z, (end - 1) // counts.z + 1):
            for k in range(start % counts.z, (end - 1) % counts.z + 1):
                node, at = vec(i, j, k), (i * counts.y + j) * counts.z + k
                way = vec(
                    _component(flow, flow.u, 0, axis, deep, node),
                    _component(flow, flow.v, 1, axis, deep, node),
                    0.0,
                )
                if qd.static(deep):
                    way.z = _component(flow, flow.w, 2, axis, deep, node)
                point = node + 0.5 - 0.5 * own
                found = _sample(flow, field, axis, deep, point - dt * way)
                if qd.static(corrects):
                    back = _sample(flow, first, axis, deep, point + dt * way).x
                    found.x = qd.math.clamp(found.x + 0.5 * (field[at] - back), found.y, found.z)
                out[at] = found.x


def _offsets(axis: int, like: Tensor) -> Tensor:
    return upload_like([0.0 if k == axis else 0.5 for k in range(like.ndim)], like)


def _interpolated(field: Tensor, axis: int, points: Tensor) -> tuple[Tensor, Tensor]:
    """The twin of `_sample`: return the value at each point, and its corners' values."""
    last = upload_like(field.shape, field) - 1
    at = (points - _offsets(axis, field)).clamp_min(0).minimum(last)
    cell = at.floor().minimum(last - 1)
    steps = torch.cartesian_prod(*[torch.arange(2, device=field.device)] * field.ndim)
    corners = field[(cell.long()[:, None] + steps).unbind(2)]
    weights = torch.where(steps > 0, (at - cell)[:, None], 1 - (at - cell)[:, None]).prod(2)
    return (weights * corners).sum(1), corners


def _advect_in_torch(
    flow: list[Tensor], field: Tensor, axis: int, dt: float, maccormack: bool
) -> Tensor:
    points = torch.cartesian_prod(
        *(torch.arange(n, device=field.device) for n in field.shape)
    ) + _offsets(axis, field)
    way = dt * torch.stack([_interpolated(part, k, points)[0] for k, part in enumerate(flow)], 1)
    first, corners = _interpolated(field, axis, points - way)
    if maccormack:
        back = _interpolated(first.view_as(field), axis, points + way)[0]
        first = (first + 0.5 * (field.view(-1) - back)).clamp(*corners.aminmax(dim=1))
    return first.view_as(field)


def faces_of(flow: list[Tensor]) -> Faces:
    nx, ny, nz = (flow[0].shape[0] - 1, *flow[0].shape[1:], 1)[:3]
    return Faces(flow[0].view(-1), flow[1].view(-1), flow[-1].view(-1), nx, ny, nz)


def advect(
    flow: list[Tensor], field: Tensor, axis: int, dt: float, maccormack: bool, backend: Backend
) -> Tensor:
    """Return `field` after `dt` in the `flow`, which is in cells a second."""
    if backend == "torch":
        return _advect_in_torch(flow, field, axis, dt, maccormack)
    grid = faces_of(flow)
    result = field
    for corrects in range(1 + maccormack):
        first, result = result, torch.empty_like(field)
        _advect(
            grid, axis, len(flow) - 2, corrects, dt, field.view(-1), first.view(-1), result.view(-1)
        )
    return result
