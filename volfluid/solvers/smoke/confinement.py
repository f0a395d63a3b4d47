"""Vorticity confinement (Fedkiw, Stam and Jensen, 2001): a kernel and its plain-torch twin.

The force is ε N x ω, where ω is the vorticity and N the unit vector toward where it is stronger.
Derivatives are central differences that are not halved, and are 0 across a cell next to a wall.
"""

import torch
from torch import Tensor

from volfluid.core.runtime import (
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    IntVec,
    Vec,
    Vectors,
    func,
    ivec,
    kernel,
    qd,
    schedule,
    span,
    tasks,
    vec,
)
from volfluid.solvers.grid.staggered import (
    FaceVelocity,
    FlatVelocity,
    average_along,
    flatten_velocity,
)

_TINY = 1e-9  # keeps N finite where the vorticity is even


@func
def _cell_velocity(velocity: FlatVelocity, has_depth: int, cell: IntVec) -> Vec:
    """Return the velocity at a cell's centre. `has_depth` is 1 in 3D, and 0 leaves w out."""
    at_u = ((cell.x * velocity.ny + cell.y) * velocity.nz + cell.z) & LOW_BITS
    at_v = at_u + cell.x * velocity.nz
    at_w = (at_u + cell.x * velocity.ny + cell.y) * has_depth
    u = velocity.u[at_u] + velocity.u[at_u + velocity.ny * velocity.nz]
    v = velocity.v[at_v] + velocity.v[at_v + velocity.nz]
    w = (velocity.w[at_w] + velocity.w[at_w + 1]) * has_depth
    return 0.5 * vec(u, v, w)


@func
def _difference_reach(velocity: FlatVelocity, cell: IntVec) -> IntVec:
    """Return 1 for each axis along which a cell has both its neighbours, and else 0."""
    last = ivec(velocity.nx, velocity.ny, velocity.nz) - 1
    return int(cell > 0) & int(cell < last)


@kernel
def _confinement(
    velocity: FlatVelocity, has_depth: int, strength: float, curl: Vectors, out: Floats
) -> None:
    """Write twice the vorticity to `curl`, and then the (3, cells) force to `out`."""
    schedule(Cost.HEAVY)
    for task in range(tasks(velocity.nx * velocity.ny, velocity.nz)):
        line, first, end = span(task, velocity.nz)
        for z in range(first, end):
            cell = ivec(line // velocity.ny, line % velocity.ny, z)
            gradient = qd.Matrix.zero(qd.f32, 3, 3)
            for axis in qd.static(range(3)):
                step = qd.Vector.unit(3, axis, qd.i32) * _difference_reach(velocity, cell)
                ahead = _cell_velocity(velocity, has_depth, cell + step)
                behind = _cell_velocity(velocity, has_depth, cell - step)
                gradient[axis, :] = ahead - behind
            spin = gradient - gradient.transpose()
            curl[line * velocity.nz + z] = vec(spin[1, 2], spin[2, 0], spin[0, 1])

    schedule(Cost.HEAVY)
    for task in range(tasks(velocity.nx * velocity.ny, velocity.nz)):
        line, first, end = span(task, velocity.nz)
        for z in range(first, end):
            cell = ivec(line // velocity.ny, line % velocity.ny, z)
            at = line * velocity.nz + z
            strides = ivec(velocity.ny * velocity.nz, velocity.nz, 1)
            steps = _difference_reach(velocity, cell) * strides
            uphill = vec(0.0)
            for axis in qd.static(range(3)):
                uphill[axis] = curl[at + steps[axis]].norm() - curl[at - steps[axis]].norm()
            force = uphill.cross(curl[at]) * (0.5 * strength / (uphill.norm() + _TINY))
            for axis in qd.static(range(3)):
                out[axis * curl.shape[0] + at] = force[axis]


def _central_difference(values: Tensor, axis: int) -> Tensor:
    difference = torch.zeros_like(values)
    count = values.shape[axis] - 2
    ahead = values.narrow(axis, 2, count)
    behind = values.narrow(axis, 0, count)
    torch.sub(ahead, behind, out=difference.narrow(axis, 1, count))
    return difference


def _norm(components: list[Tensor]) -> Tensor:
    total = components[0].square()
    for component in components[1:]:
        total.addcmul_(component, component)
    return total.sqrt_()


def _confinement_in_torch(velocity: FaceVelocity, strength: float) -> list[Tensor]:
    """The twin of `_confinement`. It keeps the vorticity as a component for each plane."""
    at_cells = [average_along(faces, axis) for axis, faces in enumerate(velocity)]
    planes = [(0, 1)] if len(velocity) == 2 else [(0, 1), (1, 2), (2, 0)]
    curl = [
        _central_difference(at_cells[b], a).sub_(_central_difference(at_cells[a], b))
        for a, b in planes
    ]
    magnitude = _norm(curl)
    uphill = [_central_difference(magnitude, axis) for axis in range(len(velocity))]
    scale = _norm(uphill).add_(_TINY).reciprocal_().mul_(strength / 2)

    force = [torch.zeros_like(component) for component in at_cells]
    for (a, b), in_plane in zip(planes, curl, strict=True):
        in_plane *= scale
        force[a].addcmul_(uphill[b], in_plane)
        force[b].addcmul_(uphill[a], in_plane, value=-1)
    return force


def confinement_force(
    velocity: FaceVelocity, strength: float, backend: Backend = "compiled"
) -> list[Tensor]:
    """Return ε N x ω at the cells' centres for each axis, with `strength` as ε."""
    if backend == "torch":
        return _confinement_in_torch(velocity, strength)
    flat = flatten_velocity(velocity)
    dimensions = len(velocity)
    shape = (flat.nx, flat.ny, flat.nz)[:dimensions]
    force = velocity[0].new_empty((3, *shape))
    curl = force.new_empty((force[0].numel(), 3))
    _confinement(flat, dimensions - 2, strength, curl, force.view(-1))
    return list(force[:dimensions])
