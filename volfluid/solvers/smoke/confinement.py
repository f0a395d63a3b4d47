"""Vorticity confinement (Fedkiw, Stam and Jensen, 2001): a kernel and its plain-torch twin.

The force is ε N x ω, where ω is the vorticity and N the unit vector toward where it is stronger.
Derivatives are central differences that are not halved, and are 0 across a cell next to a wall.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.lanes import broadcast, lane_indices, square_root
from volfluid.core.runtime import (
    EITHER,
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
from volfluid.solvers.smoke.staggered import (
    FaceVelocity,
    FlatVelocity,
    average_along,
    flatten_velocity,
)

_TINY = 1e-9  # keeps N finite where the vorticity is even


@dataclass
class _VectorField:
    """A vector at each cell, with the axes of `FlatVelocity`."""

    x: Floats
    y: Floats
    z: Floats


@func
def _difference(
    velocity: FlatVelocity, values: Floats, axis: Static, i: int, j: int, k: int
) -> Any:
    """Return the difference along an `axis` of values at the cells, for the run from (i, j, k)."""
    at = (i * velocity.ny + j) * velocity.nz + k
    if qd.static(axis == 2):
        z = lane_indices(k)
        is_inner = (z > 0.0) & (z < float(velocity.nz - 1))
        return qd.select(is_inner, read_run(values, at + 1) - read_run(values, at - 1), 0.0)
    else:  # noqa: RET505 - Quadrants would compile what follows too
        step = qd.select(0 < j < velocity.ny - 1, velocity.nz, 0)
        if qd.static(axis == 0):
            step = qd.select(0 < i < velocity.nx - 1, velocity.ny * velocity.nz, 0)
        return read_run(values, at + step) - read_run(values, at - step)


@func
def _plane_curl(
    velocity: FlatVelocity, a: Floats, b: Floats, axis: Static, i: int, j: int, k: int
) -> Any:
    """Return twice the vorticity about an `axis`, from the components along the next two."""
    along_a = _difference(velocity, b, qd.static((axis + 1) % 3), i, j, k)
    along_b = _difference(velocity, a, qd.static((axis + 2) % 3), i, j, k)
    return along_a - along_b


@func
def _length(x: Any, y: Any, z: Any) -> Any:
    return square_root(x * x + y * y + z * z)


@kernel(is_3d=EITHER)
@simd
def _confinement(
    velocity: FlatVelocity,
    is_3d: Static,
    strength: float,
    cells: _VectorField,
    curl: _VectorField,
    magnitude: Floats,
) -> None:
    """Replace the velocity at the `cells` by the force. Twice the vorticity goes to the others."""
    schedule_rows(is_3d)
    for task in range(tasks(velocity.nx * velocity.ny, velocity.nz)):
        row, k, end = span(task, velocity.nz)
        i = row // velocity.ny
        j = row - i * velocity.ny
        while k < end:
            at = row * velocity.nz + k
            about_x = _plane_curl(velocity, cells.y, cells.z, 0, i, j, k)
            about_y = broadcast(0.0)
            about_z = broadcast(0.0)
            if qd.static(is_3d):
                about_y = _plane_curl(velocity, cells.z, cells.x, 1, i, j, k)
                about_z = _plane_curl(velocity, cells.x, cells.y, 2, i, j, k)
            write_run(curl.x, at, end - k, about_x)
            write_run(curl.y, at, end - k, about_y)
            write_run(curl.z, at, end - k, about_z)
            write_run(magnitude, at, end - k, _length(about_x, about_y, about_z))
            k += qd.static(run_length())

    schedule_rows(is_3d)
    for task in range(tasks(velocity.nx * velocity.ny, velocity.nz)):
        row, k, end = span(task, velocity.nz)
        i = row // velocity.ny
        j = row - i * velocity.ny
        while k < end:
            at = row * velocity.nz + k
            up_x = _difference(velocity, magnitude, 0, i, j, k)
            up_y = _difference(velocity, magnitude, 1, i, j, k)
            up_z = _difference(velocity, magnitude, 2, i, j, k)
            scale = 0.5 * strength / (_length(up_x, up_y, up_z) + _TINY)
            about_x = scale * read_run(curl.x, at)
            about_y = scale * read_run(curl.y, at)
            about_z = scale * read_run(curl.z, at)
            write_run(cells.x, at, end - k, up_y * about_z - up_z * about_y)
            write_run(cells.y, at, end - k, up_z * about_x - up_x * about_z)
            write_run(cells.z, at, end - k, up_x * about_y - up_y * about_x)
            k += qd.static(run_length())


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


def _confinement_in_torch(at_cells: list[Tensor], strength: float) -> list[Tensor]:
    """The twin of `_confinement`. It keeps the vorticity as a component for each plane."""
    planes = [(0, 1)] if len(at_cells) == 2 else [(0, 1), (1, 2), (2, 0)]
    curl = [
        _central_difference(at_cells[b], a).sub_(_central_difference(at_cells[a], b))
        for a, b in planes
    ]
    magnitude = _norm(curl)
    uphill = [_central_difference(magnitude, axis) for axis in range(len(at_cells))]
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
    at_cells = [average_along(faces, axis) for axis, faces in enumerate(velocity)]
    if backend == "torch":
        return _confinement_in_torch(at_cells, strength)
    is_3d = len(velocity) == 3
    components = [component.view(-1) for component in at_cells]
    if not is_3d:
        components.insert(0, torch.empty_like(components[0]))
    *curl, magnitude = (torch.empty_like(components[0]) for _ in range(4))
    fields = _VectorField(*components), _VectorField(*curl), magnitude
    _confinement(flatten_velocity(velocity), is_3d, strength, *fields)
    return at_cells
