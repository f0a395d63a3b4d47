"""The kernels of the density and the pressure.

`v` is (N, 3), in spacings per second, and `wall` is the (N, 3) gradient of the walls' density.
"""

from dataclasses import dataclass
from typing import Any

from volfluid.core.maths.inline import clamped
from volfluid.core.maths.iteration import DONE, ITERATIONS, OWN, fixed_total
from volfluid.core.maths.lanes import (
    LANES,
    magnitude,
    part_of,
    read_lanes,
    set_part,
    spread,
    square_root,
    total,
    totals,
    write_lanes,
)
from volfluid.core.neighbours.search import Rows, row_entries
from volfluid.core.neighbours.smoothing import Smoothing, compiled_smoothing
from volfluid.core.runtime import (
    Cost,
    Floats,
    Static,
    Symmetrics,
    Table,
    Vec,
    Vectors,
    func,
    kernel,
    per_task,
    qd,
    schedule,
    simd,
)
from volfluid.solvers.sph.operators.pairs import (
    Pairs,
    as_quads,
    differences,
    folded,
    following,
    gathered,
    quad_of,
    spread_part,
    turned,
    twice,
)
from volfluid.solvers.sph.operators.reference import MOST_ITERATIONS, SURROUNDED


@func
def _own_weight(kind: Static, rows: Rows, i: int) -> float:
    """Return the particle's own weight, less that of the copies that fill up its lanes."""
    weight, _ = compiled_smoothing(kind, 0.0)
    return float(weight * (1 - (-rows.count[i] & qd.static(per_task(LANES) - 1))))


@kernel(kind=range(len(Smoothing)))
@simd
def sum_density(kind: Static, pairs: Pairs, out: Floats) -> None:
    """Sum the density ρ_i = Σ_j W_ij, and store each pair's slope."""
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        here, density = twice(pairs.points[i]), spread(0.0)
        at, end, step = row_entries(pairs.rows, i)
        while at < end:
            x, y, z = differences(pairs, pairs.points, here, at)
            weight, slope = compiled_smoothing(kind, square_root(x * x + y * y + z * z))
            write_lanes(pairs.slope, at, slope)
            density, at = density + weight, following(at, step)
        out[i] = total(density) + _own_weight(kind, pairs.rows, i)


@dataclass
class Terms:
    """`DfsphTerms`, as the kernel writes them."""

    sums: Table  # (3, N) the density, the stiffness and the divergence
    friction: Vectors
    skew: Symmetrics


@kernel
@simd
def sum_terms(
    pairs: Pairs, v: Vectors, wall: Vectors, wall_virial: Symmetrics, friction: Vec, out: Terms
) -> None:
    """Sum all of `DfsphTerms` in one pass (Bender and Koschier, 2015), and store the slopes."""
    as_quads(pairs, v, 0)
    schedule(Cost.MEDIUM)
    for i in range(v.shape[0]):
        here, speed, none = twice(pairs.points[i]), twice(pairs.more[i]), spread(0.0)
        density, squares, divergence = none, none, none
        gx, gy, gz, fx, fy, fz = none, none, none, none, none, none
        xx, yy, zz, yz, zx, xy = none, none, none, none, none, none
        at, end, step = row_entries(pairs.rows, i)
        while at < end:
            x, y, z = differences(pairs, pairs.points, here, at)
            square = x * x + y * y + z * z
            weight, slope = compiled_smoothing(Smoothing.CUBIC, square_root(square))
            write_lanes(pairs.slope, at, slope)
            sx, sy, sz = slope * x, slope * y, slope * z
            density, squares = density + weight, squares + slope * slope * square
            gx, gy, gz = gx + sx, gy + sy, gz + sz
            xx, yy, zz = xx + sx * x, yy + sy * y, zz + sz * z
            yz, zx, xy = yz + sy * z, zx + sz * x, xy + sx * y
            vx, vy, vz = differences(pairs, pairs.more, speed, at)
            approach = x * vx + y * vy + z * vz
            drag = slope * clamped(friction[1] * magnitude(approach), friction[0], friction[2])
            fx, fy, fz = fx + drag * vx, fy + drag * vy, fz + drag * vz
            divergence, at = divergence + slope * approach, following(at, step)
        own = part_of(wall, i)
        gradient = own + totals(gx, gy, gz)
        out.sums[0, i] = total(density) + _own_weight(Smoothing.CUBIC, pairs.rows, i)
        out.sums[1, i] = gradient.dot(gradient) + total(squares)
        out.sums[2, i] = speed[:3].dot(own) + total(divergence)
        set_part(out.friction, i, 2.0 * totals(fx, fy, fz))
        diagonal = part_of(wall_virial, i) - totals(xx, yy, zz)
        scale = qd.math.smoothstep(SURROUNDED[0], SURROUNDED[1], diagonal.sum() / 3.0)
        set_part(out.skew, i, scale * (1.0 - diagonal))
        set_part(out.skew, i, scale * (totals(yz, zx, xy) - part_of(wall_virial, i, 3)), 3)


@func
def _closing(pairs: Pairs, wall: Vectors, i: int) -> float:
    """Return the rate at which the density rises, for the velocities in `pairs.more`."""
    here, speed = twice(pairs.points[i]), twice(pairs.more[i])
    rate = qd.Vector.zero(qd.f32, here.n)
    at, end, step = row_entries(pairs.rows, i)
    while at < end:
        slope = read_lanes(pairs.slope, at)
        for group in qd.static(range(per_task(4))):
            offset = here - gathered(pairs, pairs.points, at + group)
            closing = speed - gathered(pairs, pairs.more, at + group)
            rate += spread_part(slope, group) * offset * closing
        at = following(at, step)
    return float((folded(rate) + speed[:3] * part_of(wall, i)).sum())


@kernel
@simd
def sum_divergence(pairs: Pairs, v: Vectors, wall: Vectors, out: Floats) -> None:
    """Write the rate at which each particle's density rises."""
    as_quads(pairs, v, 0)
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        out[i] = _closing(pairs, wall, i)


@func
def _pressure(pairs: Pairs, wall: Vectors, i: int) -> Vec:
    """Return Σ_j (k_i + k_j) ∇W_ij + k_i wall_i, for the impulses k in `pairs.points`."""
    here = twice(pairs.points[i] * qd.Vector([1.0, 1.0, 1.0, -1.0]))
    pull = qd.Vector.zero(qd.f32, here.n)
    at, end, step = row_entries(pairs.rows, i)
    while at < end:
        slope = read_lanes(pairs.slope, at)
        for group in qd.static(range(per_task(4))):
            offset = here - gathered(pairs, pairs.points, at + group)  # and then -(k_i + k_j)
            pull += spread_part(slope, group) * spread_part(offset, 3) * offset
        at = following(at, step)
    return -here[3] * part_of(wall, i) - folded(pull)


@kernel
@simd
def apply_pressure(pairs: Pairs, v: Vectors, k: Floats, wall: Vectors, out: Vectors) -> None:
    """Write the velocities after (N,) pressure impulses `k`."""
    schedule(Cost.TINY)
    for i in range(out.shape[0]):
        pairs.points[i][3] = k[i]
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        set_part(out, i, part_of(v, i) - _pressure(pairs, wall, i))


@dataclass
class Solve:
    """A pressure solve under way. Each tensor but the last two has a row for each particle."""

    v: Vectors
    wall: Vectors
    gain: Floats
    momentum: float
    pulls: int
    tolerance: float
    skips: int  # 1 if the first guess is zero, and its residual comes in place of the excess
    ahead: Floats  # the impulses to try next
    k: Floats  # those last tried
    pushed: Vectors  # the velocities after them
    errors: Floats
    partial: Floats
    status: Floats  # counts the guesses tried, and ends with the mean error


@kernel
@simd
def relax(pairs: Pairs, excess: Floats, solve: Solve) -> None:
    """Try the next guess of a pressure solve and make another, unless the solve is done."""
    count = excess.shape[0] * int(solve.status[DONE] == 0.0)
    is_first = int(solve.status[ITERATIONS] == 0.0)
    schedule(Cost.TINY)
    for i in range(count * (is_first & ~solve.skips)):
        pairs.points[i][3] = solve.ahead[i]
    schedule(Cost.MEDIUM)
    for i in range(count):
        speed = part_of(solve.v, i)
        if not (is_first & solve.skips):
            speed = speed - _pressure(pairs, solve.wall, i)
        set_part(solve.pushed, i, speed)
        pairs.more[i] = quad_of(speed)
    schedule(Cost.MEDIUM)
    for i in range(count):
        residual, k = excess[i], solve.ahead[i]
        if not (is_first & solve.skips):
            residual += _closing(pairs, solve.wall, i)
        impulse = k + solve.gain[i] * residual
        impulse += qd.select(is_first, 0.0, solve.momentum * (k - solve.k[i]))
        impulse = qd.select(solve.pulls, impulse, qd.max(impulse, 0.0))
        solve.k[i], solve.ahead[i], pairs.points[i][3] = k, impulse, impulse
        solve.errors[i] = qd.select(solve.pulls, qd.abs(residual), qd.max(residual, 0.0))
    error = fixed_total(solve.errors, solve.errors, count, solve.partial, False) / excess.shape[0]
    if count > 0:
        is_last = solve.status[ITERATIONS] >= MOST_ITERATIONS
        solve.status[DONE], solve.status[OWN] = float(error <= solve.tolerance or is_last), error
        solve.status[ITERATIONS] = solve.status[ITERATIONS] + 1.0


@func
def _times(diagonal: Any, mixed: Any, a: Any) -> Any:
    return diagonal * a + turned(mixed, 2) * turned(a, 1) + turned(mixed, 1) * turned(a, 2)


@kernel
@simd
def apply_stress(pairs: Pairs, v: Vectors, k: Symmetrics, wall: Vectors, out: Vectors) -> None:
    """As `apply_pressure`, for impulses `k` that are (N, 6) symmetric tensors."""
    schedule(Cost.TINY)
    for i in range(out.shape[0]):
        pairs.more[i] = quad_of(part_of(k, i))
        pairs.more[out.shape[0] + i] = quad_of(part_of(k, i, 3))
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        here = twice(pairs.points[i])
        gradients, push = qd.Vector.zero(qd.f32, here.n), qd.Vector.zero(qd.f32, here.n)
        at, end, step = row_entries(pairs.rows, i)
        while at < end:
            slope = read_lanes(pairs.slope, at)
            for group in qd.static(range(per_task(4))):
                gradient = spread_part(slope, group) * (
                    here - gathered(pairs, pairs.points, at + group)
                )
                diagonal = gathered(pairs, pairs.more, at + group)
                push += _times(
                    diagonal, gathered(pairs, pairs.more, at + group, out.shape[0]), gradient
                )
                gradients += gradient
            at = following(at, step)
        own = quad_of(part_of(wall, i) + folded(gradients))
        own = _times(pairs.more[i], pairs.more[out.shape[0] + i], own)
        set_part(out, i, part_of(v, i) - folded(push) - own.xyz)
