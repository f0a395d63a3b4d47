"""Semi-Lagrangian advection (Stam, 1999), with or without MacCormack's correction.

A field's values lie at its *nodes*. Those are the faces across its `axis`, or the cells' centres if
that is CENTRES. Points are in cells, from the grid's low corner.
"""

from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR, clamped, greater, lesser
from volfluid.core.maths.lanes import broadcast, lane_indices
from volfluid.core.pytorch.transfer import upload_like
from volfluid.core.runtime import (
    EITHER,
    LOW_BITS,
    Backend,
    Floats,
    Static,
    func,
    kernel,
    qd,
    simd,
    span,
    tasks,
)
from volfluid.solvers.smoke.rows import read_run, run_length, schedule_rows, write_run
from volfluid.solvers.smoke.staggered import FaceVelocity, FlatVelocity, flatten_velocity

CENTRES = -1


@func
def _node_counts(velocity: FlatVelocity, axis: Static) -> tuple[int, int, int]:
    """Return the numbers of a field's nodes along x, y and z."""
    nx = velocity.nx + qd.static(1 if axis == 0 else 0)
    ny = velocity.ny + qd.static(1 if axis == 1 else 0)
    nz = velocity.nz + qd.static(1 if axis == 2 else 0)
    return nx, ny, nz


@func
def _split(coordinates: Any, count: int) -> tuple[Any, Any]:
    """Return the first of the two nodes around each lane, and its share of the way to the other."""
    within = lesser(qd.max(coordinates, 0.0), broadcast(float(count - 1)))
    before_last = lesser(within, broadcast(count - 1.5))
    nodes = qd.Vector([int(before_last[k]) for k in qd.static(range(run_length()))])
    return nodes, within - qd.Vector([float(nodes[k]) for k in qd.static(range(run_length()))])


@func
def _interpolate_along_z(field: Floats, at: Any, t: Any) -> tuple[Any, Any, Any]:
    """Interpolate between two consecutive values. Return that, and the lower and higher of them."""
    near = qd.Vector([field[at[k] & LOW_BITS] for k in qd.static(range(run_length()))])
    far = qd.Vector([field[(at[k] & LOW_BITS) + 1] for k in qd.static(range(run_length()))])
    return near + t * (far - near), lesser(near, far), greater(near, far)


@func
def _interpolate(
    velocity: FlatVelocity, field: Floats, axis: Static, is_3d: Static, x: Any, y: Any, z: Any
) -> tuple[Any, Any, Any]:
    """Interpolate a field linearly, at lanes of points that are counted from its first node.

    Return that, and the lowest and highest of the nodes used.
    """
    nx, ny, nz = _node_counts(velocity, axis)
    node_y, ty = _split(y, ny)
    node_z, tz = _split(z, nz)
    at = node_y * nz + node_z
    tx = broadcast(0.0)
    if qd.static(is_3d):
        node_x, tx = _split(x, nx)
        at = at + node_x * (ny * nz)

    value = broadcast(0.0)
    lowest = broadcast(FAR)
    highest = broadcast(-FAR)
    for i, j in qd.static(qd.ndrange(2 if is_3d else 1, 2)):
        along_z, low, high = _interpolate_along_z(field, at + (i * ny + j) * nz, tz)
        value = value + (tx if i else 1.0 - tx) * (ty if j else 1.0 - ty) * along_z
        lowest = lesser(lowest, low)
        highest = greater(highest, high)
    return value, lowest, highest


@func
def _component_at(
    velocity: FlatVelocity, component: Floats, across: Static, axis: Static, i: int, j: int, k: int
) -> Any:
    """Return the velocity `across` some faces at a run of a field's nodes: the mean of the nearest.

    A node on a wall gets a wrong velocity along that wall, where the field is 0 throughout.
    """
    _, ny, nz = _node_counts(velocity, across)
    at = (i * ny + j) * nz + k
    mean = read_run(component, at)
    if qd.static(across != axis):
        ahead = ny * nz if qd.static(across == 0) else nz if qd.static(across == 1) else 1
        mean = 0.5 * (mean + read_run(component, at + ahead))
        if qd.static(axis != CENTRES):
            back = ny * nz if qd.static(axis == 0) else nz if qd.static(axis == 1) else 1
            behind = read_run(component, at - back) + read_run(component, at - back + ahead)
            mean = 0.5 * mean + 0.25 * behind
    return mean


@kernel(axis=(CENTRES, 0, 1, 2), is_3d=EITHER, corrects=EITHER)
@simd
def _advect(
    velocity: FlatVelocity,
    axis: Static,
    is_3d: Static,
    corrects: Static,
    dt: float,
    field: Floats,
    predicted: Floats,
    out: Floats,
) -> None:
    """Write the `field` at x - dt u(x), for each of its nodes x.

    With `corrects`, `predicted` is that result. Advected backward it should give the field again,
    so half of the difference is its error. That is taken off, but only within the range of the
    values that were interpolated, which keeps MacCormack's scheme stable.
    """
    nx, ny, nz = _node_counts(velocity, axis)
    schedule_rows(is_3d)
    for task in range(tasks(nx * ny, nz)):
        row, k, end = span(task, nz)
        i = row // ny
        j = row - i * ny
        while k < end:
            dx = broadcast(0.0)
            if qd.static(is_3d):
                dx = dt * _component_at(velocity, velocity.u, 0, axis, i, j, k)
            dy = dt * _component_at(velocity, velocity.v, 1, axis, i, j, k)
            dz = dt * _component_at(velocity, velocity.w, 2, axis, i, j, k)
            x = float(i)
            y = float(j)
            z = lane_indices(k)

            value, low, high = _interpolate(velocity, field, axis, is_3d, x - dx, y - dy, z - dz)
            if qd.static(corrects):
                back, _, _ = _interpolate(velocity, predicted, axis, is_3d, x + dx, y + dy, z + dz)
                error = 0.5 * (back - read_run(field, row * nz + k))
                value = clamped(value - error, low, high)
            write_run(out, row * nz + k, end - k, value)
            k += qd.static(run_length())


def _first_node(field: Tensor, axis: int) -> Tensor:
    """Return the point at which a field's first value lies."""
    return upload_like([0.0 if other == axis else 0.5 for other in range(field.ndim)], field)


def _interpolate_in_torch(field: Tensor, axis: int, points: Tensor) -> tuple[Tensor, Tensor]:
    """The twin of `_interpolate`: return the value at each point, and those of the nodes used."""
    last = upload_like(field.shape, field) - 1
    in_nodes = (points - _first_node(field, axis)).clamp_min(0).minimum(last)
    node = in_nodes.floor().minimum(last - 1)
    t = (in_nodes - node)[:, None]
    steps = torch.cartesian_prod(*[torch.arange(2, device=field.device)] * field.ndim)
    corners = field[(node.long()[:, None] + steps).unbind(2)]
    weights = torch.where(steps > 0, t, 1 - t).prod(2)
    return (weights * corners).sum(1), corners


def _advect_in_torch(
    velocity: FaceVelocity, field: Tensor, axis: int, dt: float, maccormack: bool
) -> Tensor:
    """The twin of `_advect`, with both of its passes."""
    indices = [torch.arange(count, device=field.device) for count in field.shape]
    points = torch.cartesian_prod(*indices) + _first_node(field, axis)
    components = [_interpolate_in_torch(faces, k, points)[0] for k, faces in enumerate(velocity)]
    displacement = dt * torch.stack(components, 1)

    values, corners = _interpolate_in_torch(field, axis, points - displacement)
    if maccormack:
        returned, _ = _interpolate_in_torch(values.view_as(field), axis, points + displacement)
        values = (values + 0.5 * (field.view(-1) - returned)).clamp(*corners.aminmax(dim=1))
    return values.view_as(field)


def advect(
    velocity: FaceVelocity, field: Tensor, axis: int, dt: float, maccormack: bool, backend: Backend
) -> Tensor:
    """Return a `field` after the velocity has carried it for `dt` seconds."""
    if backend == "torch":
        return _advect_in_torch(velocity, field, axis, dt, maccormack)
    flat = flatten_velocity(velocity)
    is_3d = len(velocity) == 3
    values = field.view(-1)
    if not is_3d and axis != CENTRES:
        axis += 1  # as in `FlatVelocity`

    predicted = torch.empty_like(values)
    _advect(flat, axis, is_3d, False, dt, values, values, predicted)
    if not maccormack:
        return predicted.view_as(field)
    corrected = torch.empty_like(values)
    _advect(flat, axis, is_3d, True, dt, values, predicted, corrected)
    return corrected.view_as(field)


def advect_velocity(
    velocity: FaceVelocity, dt: float, maccormack: bool, backend: Backend
) -> FaceVelocity:
    """Return the velocity after it has carried itself for `dt` seconds. None passes the walls."""
    advected = []
    for axis, component in enumerate(velocity):
        faces = advect(velocity, component, axis, dt, maccormack, backend)
        faces.select(axis, 0).zero_()
        faces.select(axis, -1).zero_()
        advected.append(faces)
    return advected
