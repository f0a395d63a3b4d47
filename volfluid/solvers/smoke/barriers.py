"""Keep advection from fetching smoke out of a solid, or from beyond a thin one.

Advection itself knows no solids. Afterwards each cell near one traces its way back again, and where
that meets a solid, it takes the smoke from just before. Points are in cells, and the first cell's
centre is at 0.
"""

from dataclasses import dataclass

from torch import Tensor

from volfluid.core.maths.inline import clamped, greater, lesser
from volfluid.core.runtime import (
    EITHER,
    Cost,
    Floats,
    IntVec,
    Static,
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
from volfluid.solvers.smoke.solids import GridSolids
from volfluid.solvers.smoke.staggered import FaceVelocity, FlatVelocity, flatten_velocity


@dataclass
class _Barriers:
    """`GridSolids` in one step. The bounds have the axes of `FlatVelocity`."""

    was_air: Floats  # at the step's start
    air: Floats
    travel: Vectors
    low: Vec
    high: Vec


@func
def _shape(velocity: FlatVelocity) -> IntVec:
    return ivec(velocity.nx, velocity.ny, velocity.nz)


@func
def _index(velocity: FlatVelocity, cell: IntVec) -> int:
    return int((cell.x * velocity.ny + cell.y) * velocity.nz + cell.z)


@func
def _cell_velocity(velocity: FlatVelocity, is_3d: Static, cell: IntVec) -> Vec:
    at_u = _index(velocity, cell)
    at_v = at_u + cell.x * velocity.nz
    at_w = at_u + cell.x * velocity.ny + cell.y
    u = 0.0
    if qd.static(is_3d):
        u = velocity.u[at_u] + velocity.u[at_u + velocity.ny * velocity.nz]
    v = velocity.v[at_v] + velocity.v[at_v + velocity.nz]
    w = velocity.w[at_w] + velocity.w[at_w + 1]
    return 0.5 * vec(u, v, w)


@func
def _in_box(velocity: FlatVelocity, point: Vec) -> Vec:
    """Return the nearest point that lies between the cells' centres."""
    return lesser(qd.max(point, 0.0), float(_shape(velocity) - 1))


@func
def _was_air(velocity: FlatVelocity, barriers: _Barriers, point: Vec) -> int:
    return int(barriers.was_air[_index(velocity, int(point + 0.5))] > 0.0)


@func
def _march(velocity: FlatVelocity, barriers: _Barriers, start: Vec, end: Vec) -> tuple[Vec, int]:
    """Go from cell to touching cell while there was air. Return how far, and whether to the end."""
    steps = int(qd.abs(end - start).max()) + 1
    stride = (end - start) / steps
    point = start
    is_free = _was_air(velocity, barriers, start)
    while is_free and steps > 0:
        is_free = _was_air(velocity, barriers, point + stride)
        point = qd.select(is_free, point + stride, point)
        steps -= 1
    return point, is_free


@func
def _interpolate_in_air(
    velocity: FlatVelocity, barriers: _Barriers, is_3d: Static, field: Floats, point: Vec
) -> tuple[float, int]:
    """Interpolate a field among the cells that were air. Tell also whether all of them were."""
    first = clamped(int(point), 0, greater(_shape(velocity) - 2, 0))
    t = point - first
    total = 0.0
    weights = 0.0
    least_air = 1.0
    for i, j, k in qd.static(qd.ndrange(2 if is_3d else 1, 2, 2)):
        at = _index(velocity, first + ivec(i, j, k))
        weight = (t.x if i else 1.0 - t.x) * (t.y if j else 1.0 - t.y) * (t.z if k else 1.0 - t.z)
        total += weight * barriers.was_air[at] * field[at]
        weights += weight * barriers.was_air[at]
        least_air = lesser(least_air, barriers.was_air[at])
    return greater(total, 0.0) / greater(weights, 1e-6), int(least_air > 0.0)


@kernel(is_3d=EITHER)
def _mend(
    velocity: FlatVelocity,
    barriers: _Barriers,
    is_3d: Static,
    dt: float,
    field: Floats,
    advected: Floats,
) -> None:
    """As `keep_to_own_side`."""
    schedule(Cost.HEAVY)
    for task in range(tasks(velocity.nx * velocity.ny, velocity.nz)):
        row, k, end = span(task, velocity.nz)
        cell = ivec(row // velocity.ny, row % velocity.ny, k)
        while cell.z < end:
            at = _index(velocity, cell)
            displacement = dt * _cell_velocity(velocity, is_3d, cell)
            gap = greater(barriers.low - cell, cell + 1 - barriers.high)
            if (qd.abs(displacement) - gap).min() >= 0.0:
                # Before the step, the start lay on the same side of a solid as the cell does after.
                travel = barriers.travel[at]
                if qd.static(not is_3d):
                    travel = vec(0.0, travel.x, travel.y)
                start = _in_box(velocity, cell - travel)
                departure = _in_box(velocity, cell - displacement)

                point, is_free = _march(velocity, barriers, start, departure)
                value, is_clear = _interpolate_in_air(velocity, barriers, is_3d, field, point)
                advected[at] = barriers.air[at] * qd.select(is_free & is_clear, advected[at], value)
            cell.z += 1


def keep_to_own_side(
    velocity: FaceVelocity,
    solids: GridSolids,
    was_air: Tensor,
    dt: float,
    field: Tensor,
    advected: Tensor,
) -> None:
    """Mend in place what `advect` has made of a `field` at the cells. It `was_air` before."""
    is_3d = len(velocity) == 3
    low, high = solids.bounds.tolist()
    if not is_3d:
        low = [0, *low[:2]]
        high = [1, *high[:2]]
    barriers = _Barriers(was_air.view(-1), solids.air.view(-1), solids.travel, low, high)
    _mend(flatten_velocity(velocity), barriers, is_3d, dt, field.view(-1), advected.view(-1))
