"""The derivatives of neighbour sums with respect to the positions. Each is another neighbour sum.

An operator's result times a gradient is a sum over pairs, which each kernel names. In it r is
x_i - x_j, u_ij is u_i - u_j, and s is the slope, whose gradient is `bend` times r.
"""

from dataclasses import dataclass

from volfluid.core.maths.inline import clamped
from volfluid.core.maths.lanes import part_of, set_part
from volfluid.core.neighbours.search import Rows, row_entries
from volfluid.core.neighbours.smoothing import Smoothing, compiled_derivatives
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    Octets,
    Static,
    Symmetrics,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    simd,
    struct,
    vec,
)

_PRESSING = Smoothing.CUBIC, Smoothing.MULLER, Smoothing.NEAR
_VISCOUS = Smoothing.CUBIC, Smoothing.VISCOUS


@dataclass
class Cloud:
    """Sorted particles and their neighbours."""

    rows: Rows
    x: Vectors


@struct
class _Pair:
    """A particle's neighbour j, and the smoothing kernel between the two."""

    j: int
    r: Vec
    rise: float  # the weight's gradient over r
    slope: float
    bend: float


@func
def _pair(kind: Static, cloud: Cloud, i: int, at: int) -> _Pair:
    j = cloud.rows.neighbour[at] & LOW_BITS >> 3
    r = part_of(cloud.x, i) - part_of(cloud.x, j)
    rise, slope, bend = compiled_derivatives(kind, qd.sqrt(r.dot(r)))
    return _Pair(j, r, rise, slope, bend)


@kernel(kind=_PRESSING)
def of_density(kind: Static, cloud: Cloud, a: Floats, b: Floats, out: Vectors) -> None:
    """Differentiate Σ (a_i + a_j) W + (b_i + b_j) |s r|²."""
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        at, end, step = row_entries(cloud.rows, i)
        total = vec(0.0)
        while at < end:
            p, at = _pair(kind, cloud, i, at), (at + step) & LOW_BITS
            squares = 2.0 * p.slope * (p.bend * p.r.norm_sqr() + p.slope)
            total += ((a[i] + a[p.j]) * p.rise + (b[i] + b[p.j]) * squares) * p.r
        out[i] = total


@kernel(kind=_PRESSING)
@simd
def of_pressure(kind: Static, cloud: Cloud, terms: Octets, count: int, out: Vectors) -> None:
    """Differentiate a sum of terms Σ (k_i + k_j) s u_ij·r.

    `terms` has `count` rows for each particle, each with the (u, k) of two terms.
    """
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        at, end, step = row_entries(cloud.rows, i)
        total, signs = vec(0.0), qd.Vector([-1.0, -1.0, -1.0, 1.0] * 2)
        while at < end:
            p, at = _pair(kind, cloud, i, at), (at + step) & LOW_BITS
            flows, row = 0.0 * signs, 0
            while row < count:
                both = terms[i * count + row] + signs * terms[p.j * count + row]
                flows += both * qd.Vector([both[k | 3] for k in qd.static(range(8))])
                row = (row + 1) & LOW_BITS
            flow = (flows[:4] + flows[4:]).xyz
            total += p.slope * flow + p.bend * flow.dot(p.r) * p.r
        set_part(out, i, total)


@func
def _times(k: Static, i: int, j: int, a: Vec) -> Vec:
    both = k[i] + k[j]
    return both[:3] * a + both[3:].zxy * a.yzx + both[3:].yzx * a.zxy


@kernel
def of_stress(cloud: Cloud, k: Symmetrics, u: Vectors, by_x: Vectors, by_u: Vectors) -> None:
    """Differentiate Σ s u_ij·(k_i + k_j) r."""
    schedule(Cost.MEDIUM)
    for i in range(u.shape[0]):
        at, end, step = row_entries(cloud.rows, i)
        total, push = vec(0.0), vec(0.0)
        while at < end:
            p, at = _pair(Smoothing.CUBIC, cloud, i, at), (at + step) & LOW_BITS
            flow, along = u[i] - u[p.j], _times(k, i, p.j, p.r)
            total += p.slope * _times(k, i, p.j, flow) + p.bend * flow.dot(along) * p.r
            push += p.slope * along
        by_x[i], by_u[i] = total, push


@kernel
def moments(cloud: Cloud, u: Vectors, out: Symmetrics) -> None:
    """Differentiate the sum of `of_stress` with respect to k."""
    schedule(Cost.MEDIUM)
    for i in range(u.shape[0]):
        at, end, step = row_entries(cloud.rows, i)
        diagonal, mixed = vec(0.0), vec(0.0)
        while at < end:
            p, at = _pair(Smoothing.CUBIC, cloud, i, at), (at + step) & LOW_BITS
            flow = p.slope * (u[i] - u[p.j])
            diagonal += flow * p.r
            mixed += flow.yzx * p.r.zxy + flow.zxy * p.r.yzx
        out[i][:3], out[i][3:] = diagonal, mixed


@dataclass
class Slips:
    """Two velocities of each particle, and the derivatives of a sum over their differences."""

    u: Vectors
    v: Vectors
    by_x: Vectors
    by_v: Vectors


@kernel(kind=_VISCOUS)
def of_friction(kind: Static, cloud: Cloud, friction: Vec, slips: Slips, by_least: Floats) -> None:
    """Differentiate 2 Σ s μ u_ij·v_ij, where μ is a pair's viscosity under a `Friction`."""
    schedule(Cost.MEDIUM)
    for i in range(by_least.shape[0]):
        at, end, step = row_entries(cloud.rows, i)
        by_x, by_v, least = vec(0.0), vec(0.0), 0.0
        while at < end:
            p, at = _pair(kind, cloud, i, at), (at + step) & LOW_BITS
            u, v = slips.u[i] - slips.u[p.j], slips.v[i] - slips.v[p.j]
            eddy, work = friction[1] * v.dot(p.r), u.dot(v)
            viscosity = clamped(qd.abs(eddy), friction[0], friction[2])
            is_free = float(qd.abs(eddy) > friction[0]) * float(qd.abs(eddy) < friction[2])
            change = p.slope * work * is_free * qd.select(eddy < 0.0, -friction[1], friction[1])
            by_x += p.bend * viscosity * work * p.r + change * v
            by_v += p.slope * viscosity * u + change * p.r
            least += p.slope * work * float(qd.abs(eddy) <= friction[0])
        slips.by_x[i], slips.by_v[i] = 2.0 * by_x, 2.0 * by_v
        by_least[i] = least * float(friction[0] <= friction[2])


@kernel(kind=_VISCOUS)
def of_strain(
    kind: Static, cloud: Cloud, a: Floats, u_spin: Vectors, v_spin: Vectors, slips: Slips
) -> None:
    """Differentiate Σ_i a_i Σ_j s (u_ij - u_spin_i × r)·(v_ij - v_spin_i × r)."""
    schedule(Cost.MEDIUM)
    for i in range(a.shape[0]):
        at, end, step = row_entries(cloud.rows, i)
        by_x, by_v = vec(0.0), vec(0.0)
        while at < end:
            p, at = _pair(kind, cloud, i, at), (at + step) & LOW_BITS
            for is_other in qd.static((False, True)):  # the pair counts in both particles' sums
                own = p.j if qd.static(is_other) else i
                u = slips.u[i] - slips.u[p.j] - u_spin[own].cross(p.r)
                v = slips.v[i] - slips.v[p.j] - v_spin[own].cross(p.r)
                turned = u_spin[own].cross(v) + v_spin[own].cross(u)
                by_x += a[own] * (p.bend * u.dot(v) * p.r + p.slope * turned)
                by_v += a[own] * p.slope * u
        slips.by_x[i], slips.by_v[i] = by_x, by_v
