"""The kernels of viscosity. `v` is (N, 3), in spacings per second."""

from volfluid.core.maths.lanes import (
    read_lanes,
    set_part,
    spread,
    total,
    totals,
)
from volfluid.core.neighbours.search import row_entries
from volfluid.core.runtime import (
    Cost,
    Floats,
    Vectors,
    kernel,
    per_task,
    qd,
    schedule,
    simd,
    vec,
)
from volfluid.solvers.sph.operators.pairs import (
    Pairs,
    as_quads,
    differences,
    folded,
    following,
    gathered,
    spread_part,
    turned,
    twice,
)
from volfluid.solvers.sph.operators.reference import LEAST_MOMENT


@kernel
@simd
def laplacian(pairs: Pairs, v: Vectors, out: Vectors) -> None:
    """Write ∇²v_i = 2 Σ_j s_ij (v_i - v_j) (Morris and others, 1997)."""
    as_quads(pairs, v, 0)
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        speed = twice(pairs.more[i])
        drag = qd.Vector.zero(qd.f32, speed.n)
        at, end, step = row_entries(pairs.rows, i)
        while at < end:
            slope = read_lanes(pairs.slope, at)
            for group in qd.static(range(per_task(4))):
                drag += spread_part(slope, group) * (
                    speed - gathered(pairs, pairs.more, at + group)
                )
            at = following(at, step)
        set_part(out, i, 2.0 * folded(drag))


@kernel
@simd
def fit_spin(pairs: Pairs, v: Vectors, rate: Vectors, strain: Floats) -> None:
    """Fit each particle's `Spin`."""
    as_quads(pairs, v, 0)
    schedule(Cost.MEDIUM)
    for i in range(v.shape[0]):
        here, speed, none = twice(pairs.points[i]), twice(pairs.more[i]), spread(0.0)
        squares, cx, cy, cz = none, none, none, none
        xx, yy, zz, yz, zx, xy = none, none, none, none, none, none
        at, end, step = row_entries(pairs.rows, i)
        while at < end:
            x, y, z = differences(pairs, pairs.points, here, at)
            vx, vy, vz = differences(pairs, pairs.more, speed, at)
            weight, at = 0.0 - read_lanes(pairs.slope, at), following(at, step)
            ax, ay, az = weight * x, weight * y, weight * z
            cx, cy, cz = cx + ay * vz - az * vy, cy + az * vx - ax * vz, cz + ax * vy - ay * vx
            xx, yy, zz = xx + ax * x, yy + ay * y, zz + az * z
            yz, zx, xy = yz - ay * z, zx - az * x, xy - ax * y
            squares += weight * (vx * vx + vy * vy + vz * vz)
        curl, diagonal, mixed = totals(cx, cy, cz), totals(xx, yy, zz), totals(yz, zx, xy)
        own = diagonal.sum() + LEAST_MOMENT - diagonal
        a, b = vec(own.x, mixed.z, mixed.y), vec(mixed.z, own.y, mixed.x)
        c = vec(mixed.y, mixed.x, own.z)
        found = (curl.x * b.cross(c) + curl.y * c.cross(a) + curl.z * a.cross(b)) / a.dot(
            b.cross(c)
        )
        set_part(rate, i, found)
        strain[i] = qd.sqrt(qd.max(total(squares) - found.dot(curl), 1e-20))


@kernel
@simd
def viscous_force(pairs: Pairs, v: Vectors, rate: Vectors, out: Vectors) -> None:
    """Sum the force of what the spins `rate` leave of each pair's velocity."""
    as_quads(pairs, v, 0)
    as_quads(pairs, rate, v.shape[0])
    schedule(Cost.MEDIUM)
    for i in range(v.shape[0]):
        here, speed = twice(pairs.points[i]), twice(pairs.more[i])
        spin, force = twice(pairs.more[v.shape[0] + i]), qd.Vector.zero(qd.f32, here.n)
        at, end, step = row_entries(pairs.rows, i)
        while at < end:
            slope = read_lanes(pairs.slope, at)
            for group in qd.static(range(per_task(4))):
                offset = here - gathered(pairs, pairs.points, at + group)
                spins = spin + gathered(pairs, pairs.more, at + group, v.shape[0])
                rigid = turned(spins * turned(offset, 1) - turned(spins, 1) * offset, 1)
                closing = speed - gathered(pairs, pairs.more, at + group)
                force += spread_part(slope, group) * (2.0 * closing - rigid)
            at = following(at, step)
        set_part(out, i, 2.0 * folded(force))
