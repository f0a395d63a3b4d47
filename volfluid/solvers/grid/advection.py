"""Semi-Lagrangian advection (Stam, 1999), with or without MacCormack's correction.

A field's values lie at its *nodes*. Those are the faces across its `axis`, or the cells' centres if
that is CENTRES. Points are in cells, from the grid's low corner.
"""

import torch
from torch import Tensor

from volfluid.core.pytorch.transfer import upload_like
from volfluid.core.runtime import (
    EITHER,
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    IntVec,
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
from volfluid.solvers.grid.staggered import FaceVelocity, FlatVelocity, flatten_velocity

CENTRES = -1


@func
def _unit(axis: Static) -> IntVec:
    """Return the unit vector along an axis, or 0 for CENTRES."""
    return ivec(axis == 0, axis == 1, axis == 2)


@func
def _node_counts(velocity: FlatVelocity, axis: Static, is_3d: Static) -> IntVec:
    """In 2D the last count is a constant, which lets the compiler drop all work along z."""
    return ivec(velocity.nx, velocity.ny, velocity.nz if is_3d else 1) + _unit(axis)


@func
def _plane_size(velocity: FlatVelocity, axis: Static, is_3d: Static) -> int:
    """Return the number of a field's nodes that share their x.

    It repeats `_node_counts` in scalars. With that vector in the parallel loop's range, advection
    in 2D took a fifth longer.
    """
    ny = velocity.ny + qd.static(1 if axis == 1 else 0)
    nz = (velocity.nz if is_3d else 1) + qd.static(1 if axis == 2 else 0)
    return int(ny * nz)


@func
def _interpolate(
    velocity: FlatVelocity, field: Floats, axis: Static, is_3d: Static, point: Vec
) -> tuple[float, float, float]:
    """Interpolate a field linearly. Return that, and the lowest and highest of the nodes used."""
    counts = _node_counts(velocity, axis, is_3d)
    in_nodes = qd.math.clamp(point - 0.5 + 0.5 * _unit(axis), 0.0, float(counts - 1))
    node = qd.max(qd.min(int(in_nodes), counts - 2), 0)
    t = in_nodes - node
    z_stride = qd.static(1 if is_3d else 0)

    value = 0.0
    lowest = 1e30
    highest = -1e30
    for i, j in qd.static(qd.ndrange(2, 2)):
        at = (((node.x + i) * counts.y + node.y + j) * counts.z + node.z) & LOW_BITS
        near = field[at]
        far = field[at + z_stride]
        weight = (t.x if i else 1.0 - t.x) * (t.y if j else 1.0 - t.y)
        value += weight * (near + t.z * (far - near))
        lowest = qd.min(lowest, near, far)
        highest = qd.max(highest, near, far)
    return value, lowest, highest


@func
def _component_at(
    velocity: FlatVelocity,
    component: Floats,
    component_axis: Static,
    axis: Static,
    is_3d: Static,
    node: Vec,
) -> float:
    """Return a component of the velocity at a node of a field: the mean of the nearest faces."""
    counts = _node_counts(velocity, component_axis, is_3d)
    index = qd.cast(node, qd.i32)
    strides = ivec(counts.y * counts.z, counts.z, 1)
    mean = 0.0
    if qd.static(component_axis == axis):
        mean = component[index.dot(strides)]
    else:
        cells = qd.static(1 if axis == CENTRES else 2)  # that the node touches
        for back in qd.static(range(cells)):
            cell = qd.math.clamp(index - back * _unit(axis), 0, counts - 1)
            at = cell.dot(strides) & LOW_BITS
            mean += (component[at] + component[at + strides[component_axis]]) * (0.5 / cells)
    return mean


@kernel(axis=(CENTRES, 0, 1, 2), is_3d=EITHER, corrects=EITHER)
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
    extra_plane = qd.static(1 if axis == 0 else 0)
    schedule(Cost.ROW)
    for task in range(tasks(velocity.nx + extra_plane, _plane_size(velocity, axis, is_3d))):
        counts = _node_counts(velocity, axis, is_3d)
        i, first, end = span(task, _plane_size(velocity, axis, is_3d))
        for j in range(first // counts.z, (end - 1) // counts.z + 1):
            for k in range(first % counts.z, (end - 1) % counts.z + 1):
                at = (i * counts.y + j) * counts.z + k
                node = vec(i, j, k)
                u = vec(0.0)
                u.x = _component_at(velocity, velocity.u, 0, axis, is_3d, node)
                u.y = _component_at(velocity, velocity.v, 1, axis, is_3d, node)
                if qd.static(is_3d):
                    u.z = _component_at(velocity, velocity.w, 2, axis, is_3d, node)

                point = node + 0.5 - 0.5 * _unit(axis)
                value, lowest, highest = _interpolate(velocity, field, axis, is_3d, point - dt * u)
                if qd.static(corrects):
                    returned, _, _ = _interpolate(velocity, predicted, axis, is_3d, point + dt * u)
                    value = qd.math.clamp(value + 0.5 * (field[at] - returned), lowest, highest)
                out[at] = value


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
