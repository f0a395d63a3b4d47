"""`Walls.move` as a kernel. Lengths are in particle spacings."""

from volfluid.core.maths.inline import clamped, greater, load_vec, max_component
from volfluid.core.runtime import (
    EITHER,
    Cost,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.solids.distance_kernels import (
    FREE,
    HALF,
    MIDDLE,
    MOTION,
    MOVES,
    NEXT_POSE,
    POSE,
    ROW,
    Boundaries,
    own_distance,
    to_own,
    turn_from_own,
)
from volfluid.solvers.walls.reference import CLEARANCE, LONGEST_STRIDE, MOST_SWEEPS, SWEEPS

_NEAR_BOUNDS = 2.0  # a way that stays further from a solid's bounds misses its skin too


@func
def _passes_near(walls: Boundaries, row: int, start: Vec, way: Vec) -> bool:
    """Tell whether a `way` in a solid's own frame may touch it, by the bounds of both."""
    from_middle = start + 0.5 * way - load_vec(walls.rows, row + MIDDLE)
    gaps = qd.abs(from_middle) - 0.5 * qd.abs(way) - load_vec(walls.rows, row + HALF)
    return max_component(gaps) < _NEAR_BOUNDS


@func
def _push_along(walls: Boundaries, has_meshes: Static, row: int, start: Vec, way: Vec) -> Vec:
    """Follow a `way` in a solid's own frame, and return the sum of the pushes that keep it out."""
    sweeps_left = int(clamped(qd.ceil(way.norm() / LONGEST_STRIDE), SWEEPS, MOST_SWEEPS))
    stride = way / sweeps_left
    strides_per_spacing = 1.0 / greater(stride.norm(), 1e-6)
    position = start
    total_push = vec(0.0)
    strides = 1
    while strides <= sweeps_left:
        position += strides * stride
        sweeps_left -= strides
        distance, normal = own_distance(walls.rows, walls.grids, row, position, has_meshes)
        push = greater(CLEARANCE - distance, 0.0) * normal
        position += push
        total_push += push
        # The strides that cannot reach the solid need no check.
        strides = 1 + int(clamped((distance - CLEARANCE) * strides_per_spacing, 0.0, MOST_SWEEPS))
    return total_push


@kernel(has_meshes=EITHER)
def move_past_walls(
    walls: Boundaries,
    has_meshes: Static,
    x: Vectors,
    v: Vectors,
    drift: Vectors,
    dt: float,
    restitution: float,
) -> None:
    """Move particles for the time `dt`, and keep them in the tank and out of the solids.

    The velocities change in place, and the new positions take the place of the `drift`.
    """
    schedule(Cost.LIGHT)
    for i in range(x.shape[0]):
        velocity = v[i]
        drifted = drift[i] * dt
        end = x[i] + velocity * dt + drifted

        for solid in range(walls.rows.shape[0] // ROW):
            row = solid * ROW
            start = to_own(walls.rows, row + POSE, x[i])
            way = to_own(walls.rows, row + NEXT_POSE, end) - start
            push = vec(0.0)
            if _passes_near(walls, row, start, way):
                push = _push_along(walls, has_meshes, row, start, way)

            if push.norm_sqr() > 0.0:
                outward = push / qd.sqrt(qd.max(push.norm_sqr(), 1e-20))
                own_velocity = (to_own(walls.rows, row + NEXT_POSE, end - drifted) - start) / dt
                approach_speed = qd.max(-own_velocity.dot(outward), 0.0)
                end += turn_from_own(walls.rows, row + NEXT_POSE, push)
                if walls.rows[row + MOTION] != MOVES + FREE:
                    velocity += turn_from_own(walls.rows, row + NEXT_POSE, approach_speed * outward)

        low = walls.low + CLEARANCE
        high = walls.high - CLEARANCE
        strikes = ((end < low) & (velocity < 0.0)) | ((end > high) & (velocity > 0.0))
        drift[i] = clamped(end, low, high)
        v[i] = qd.select(strikes, -restitution * velocity, velocity)
