"""`Walls.move` as a kernel. Lengths are in particle spacings."""

from typing import Any

from volfluid.core.maths.inline import FAR, clamped, greater, lesser, load_vec, max_component
from volfluid.core.runtime import (
    EITHER,
    Cost,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    per_task,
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
from volfluid.solvers.walls.reference import CLEARANCE, LONGEST_STRIDE, MOST_SWEEPS, SWEEPS, WEDGED

# With more solids than this, each run of so many particles first lists those that are near it.
_FEW_SOLIDS = 3
_RUN = 64
_LISTED = 16  # at most. A run that is near more goes through all solids
_NEAR_BOUNDS = 2.0  # a way that stays further from a solid's bounds misses its skin too
# Too short to pass from the clearance on one side of a sheet to within a stride of it on the other.
_LONGEST_LEAP = 0.65


@func
def _passes_near(walls: Boundaries, row: int, start: Vec, way: Vec, radius: float) -> bool:
    """Tell whether a ball on a `way` in a solid's own frame may touch it, by the bounds of both."""
    from_middle = start + 0.5 * way - load_vec(walls.rows, row + MIDDLE)
    gaps = qd.abs(from_middle) - 0.5 * qd.abs(way) - load_vec(walls.rows, row + HALF)
    return max_component(gaps) < _NEAR_BOUNDS + radius


@func
def _solids_near(walls: Boundaries, low: Vec, high: Vec) -> tuple[Any, int]:
    """Return the first `_LISTED` solids that may touch a box in this step, and how many may."""
    centre = 0.5 * (low + high)
    radius = (high - centre).norm()
    listed = qd.Vector([0] * _LISTED)
    count = 0
    for solid in range(walls.rows.shape[0] // ROW):
        row = solid * ROW
        start = to_own(walls.rows, row + POSE, centre)
        way = to_own(walls.rows, row + NEXT_POSE, centre) - start
        if _passes_near(walls, row, start, way, radius):
            if count < _LISTED:
                listed[count] = solid
            count += 1
    return listed, count


@func
def _push_along(walls: Boundaries, has_meshes: Static, row: int, start: Vec, way: Vec) -> Vec:
    """Follow a `way` in a solid's own frame, and return the sum of the pushes that keep it out.

    Strides that cannot reach the solid need no check. On a long way, those that slide along it are
    checked together, unless that check finds another wall.
    """
    sweeps_left = int(clamped(qd.ceil(way.norm() / LONGEST_STRIDE), SWEEPS, MOST_SWEEPS))
    leap = qd.select(sweeps_left > SWEEPS, _LONGEST_LEAP, 0.0)
    stride = way / sweeps_left
    length = greater(stride.norm(), 1e-6)
    position = start
    total_push = vec(0.0)
    strides = 1
    safe_strides = 1
    while strides <= sweeps_left:
        ahead = position + strides * stride
        distance, normal = own_distance(walls.rows, walls.grids, row, ahead, has_meshes)
        if strides > safe_strides and distance < CLEARANCE - LONGEST_STRIDE:
            strides = safe_strides
            continue
        push = greater(CLEARANCE - distance, 0.0) * normal
        position = ahead + push
        total_push += push
        sweeps_left -= strides

        gap = greater(distance - CLEARANCE, 0.0)
        safe_strides = 1 + int(lesser(gap / length, MOST_SWEEPS))
        approach = greater(-stride.dot(normal), 1e-6)
        sliding = lesser((gap + 0.5 * LONGEST_STRIDE) / approach, (gap + leap) / length)
        strides = qd.max(safe_strides, int(lesser(sliding, sweeps_left)))
    return total_push


@func
def _is_wedged(walls: Boundaries, has_meshes: Static, row: int, start: Vec, end: Vec) -> bool:
    """Tell whether a way leads from outside a fixed solid into it."""
    is_wedged = False
    own_end = to_own(walls.rows, row + POSE, end)
    is_fixed = (int(walls.rows[row + MOTION]) & MOVES) == 0
    if is_fixed and _passes_near(walls, row, own_end, vec(0.0), 0.0):
        at_end, _ = own_distance(walls.rows, walls.grids, row, own_end, has_meshes)
        if at_end < WEDGED:
            own_start = to_own(walls.rows, row + POSE, start)
            at_start, _ = own_distance(walls.rows, walls.grids, row, own_start, has_meshes)
            is_wedged = at_start >= WEDGED
    return is_wedged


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
    solid_count = walls.rows.shape[0] // ROW
    run = qd.static(per_task(_RUN))
    run_count = (x.shape[0] + run - 1) >> qd.static(run.bit_length() - 1)
    schedule(Cost.HEAVY)
    for task in range(run_count):
        first = task * run
        last = qd.min(first + run, x.shape[0])
        near = qd.Vector([0] * _LISTED)
        near_count = _LISTED + 1
        if qd.static(run > 1) and solid_count > _FEW_SOLIDS:
            least = vec(FAR)
            most = vec(-FAR)
            for i in range(first, last):
                unhindered = x[i] + (v[i] + drift[i]) * dt
                least = lesser(least, lesser(x[i], unhindered))
                most = greater(most, greater(x[i], unhindered))
            near, near_count = _solids_near(walls, least, most)
        is_listed = near_count <= _LISTED

        for i in range(first, last):
            velocity = v[i]
            drifted = drift[i] * dt
            end = x[i] + velocity * dt + drifted

            turns = qd.select(is_listed, near_count, solid_count)
            pushes = 0
            for turn in range(turns):
                row = ROW * qd.select(is_listed, near[turn % _LISTED], turn)
                start = to_own(walls.rows, row + POSE, x[i])
                way = to_own(walls.rows, row + NEXT_POSE, end) - start
                push = vec(0.0)
                if _passes_near(walls, row, start, way, 0.0):
                    push = _push_along(walls, has_meshes, row, start, way)

                if push.norm_sqr() > 0.0:
                    pushes += 1
                    outward = push / qd.sqrt(qd.max(push.norm_sqr(), 1e-20))
                    own_velocity = (to_own(walls.rows, row + NEXT_POSE, end - drifted) - start) / dt
                    approach_speed = qd.max(-own_velocity.dot(outward), 0.0)
                    end += turn_from_own(walls.rows, row + NEXT_POSE, push)
                    if walls.rows[row + MOTION] != MOVES + FREE:
                        velocity += turn_from_own(
                            walls.rows, row + NEXT_POSE, approach_speed * outward
                        )

            low = walls.low + CLEARANCE
            high = walls.high - CLEARANCE
            strikes = ((end < low) & (velocity < 0.0)) | ((end > high) & (velocity > 0.0))
            in_tank = clamped(end, low, high)
            if (in_tank != end).any() or (pushes > 0 and turns > 1):
                for turn in range(turns):
                    row = ROW * qd.select(is_listed, near[turn % _LISTED], turn)
                    if _is_wedged(walls, has_meshes, row, x[i], in_tank):
                        in_tank = x[i]
            drift[i] = in_tank
            v[i] = qd.select(strikes, -restitution * velocity, velocity)
