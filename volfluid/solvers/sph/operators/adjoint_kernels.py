"""Kernels that differentiate neighbour sums. Each derivative is another neighbour sum.

An operator's result, dotted with the gradient that arrives for it, is one sum over all pairs. Each
kernel names such a sum, and writes its derivative with respect to the positions and whatever else
it says. `grad_x` is the derivative with respect to x, and so on.

In the formulas r is x_i - x_j, u_ij is u_i - u_j, and s is the smoothing kernel's slope.
"""

from dataclasses import dataclass

from volfluid.core.maths.inline import clamped
from volfluid.core.maths.lanes import read_vec, write_vec
from volfluid.core.neighbours.search import NeighbourLists, row_entries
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

_PRESSURE_KERNELS = Smoothing.CUBIC, Smoothing.MULLER, Smoothing.NEAR
_VISCOSITY_KERNELS = Smoothing.CUBIC, Smoothing.VISCOUS
_OCTET_INDEX_BITS = LOW_BITS >> 3  # as `LOW_BITS`, for an index of rows of up to eight floats


@dataclass
class SortedParticles:
    """The positions in the operators' order, and their neighbours."""

    lists: NeighbourLists
    x: Vectors


@struct
class _Pair:
    """A particle's neighbour j, and the smoothing kernel between the two."""

    j: int
    r: Vec
    weight_slope: float  # ∇W = weight_slope r. It differs from s where s has a kernel of its own.
    slope: float
    curvature: float  # ∇s = curvature r


@func
def _pair_at(kind: Static, particles: SortedParticles, i: int, entry: int) -> _Pair:
    j = particles.lists.neighbour[entry] & _OCTET_INDEX_BITS
    r = read_vec(particles.x, i) - read_vec(particles.x, j)
    weight_slope, slope, curvature = compiled_derivatives(kind, qd.sqrt(r.dot(r)))
    return _Pair(j, r, weight_slope, slope, curvature)


@kernel(kind=_PRESSURE_KERNELS)
def density_adjoint(
    kind: Static, particles: SortedParticles, a: Floats, b: Floats, grad_x: Vectors
) -> None:
    """Differentiate Σ (a_i + a_j) W + (b_i + b_j) |s r|²."""
    schedule(Cost.MEDIUM)
    for i in range(grad_x.shape[0]):
        entry, end, step = row_entries(particles.lists, i)
        total = vec(0.0)
        while entry < end:
            pair = _pair_at(kind, particles, i, entry)
            entry = (entry + step) & LOW_BITS
            square_slope = 2.0 * pair.slope * (pair.curvature * pair.r.norm_sqr() + pair.slope)
            from_weight = (a[i] + a[pair.j]) * pair.weight_slope
            from_square = (b[i] + b[pair.j]) * square_slope
            total += (from_weight + from_square) * pair.r
        grad_x[i] = total


@kernel(kind=_PRESSURE_KERNELS)
@simd
def pressure_adjoint(
    kind: Static, particles: SortedParticles, terms: Octets, rows: int, grad_x: Vectors
) -> None:
    """Differentiate several terms of the form Σ (k_i + k_j) s u_ij·r at once.

    `terms` has `rows` rows for each particle, each with the quads (u, k) of two terms.
    """
    schedule(Cost.MEDIUM)
    for i in range(grad_x.shape[0]):
        entry, end, step = row_entries(particles.lists, i)
        total = vec(0.0)
        signs = qd.Vector([-1.0, -1.0, -1.0, 1.0] * 2)
        while entry < end:
            pair = _pair_at(kind, particles, i, entry)
            entry = (entry + step) & LOW_BITS

            products = 0.0 * signs
            row = 0
            while row < rows:
                combined = terms[i * rows + row] + signs * terms[pair.j * rows + row]
                k_sums = qd.Vector([combined[lane | 3] for lane in qd.static(range(8))])
                products += combined * k_sums
                row = (row + 1) & LOW_BITS

            weighted_u = (products[:4] + products[4:]).xyz  # (k_i + k_j) u_ij, of all the terms
            total += pair.slope * weighted_u + pair.curvature * weighted_u.dot(pair.r) * pair.r
        write_vec(grad_x, i, total)


@func
def _pair_tensor_times(k: Symmetrics, i: int, j: int, a: Vec) -> Vec:
    """Return (k_i + k_j) a, for symmetric tensors k."""
    tensor = k[i] + k[j]
    return tensor[:3] * a + tensor[3:].zxy * a.yzx + tensor[3:].yzx * a.zxy


@kernel
def stress_adjoint(
    particles: SortedParticles, k: Symmetrics, u: Vectors, grad_x: Vectors, grad_u: Vectors
) -> None:
    """Differentiate Σ s u_ij·(k_i + k_j) r, for symmetric tensors k and the cubic spline."""
    schedule(Cost.MEDIUM)
    for i in range(u.shape[0]):
        entry, end, step = row_entries(particles.lists, i)
        total_x = vec(0.0)
        total_u = vec(0.0)
        while entry < end:
            pair = _pair_at(Smoothing.CUBIC, particles, i, entry)
            entry = (entry + step) & LOW_BITS
            u_ij = u[i] - u[pair.j]
            k_r = _pair_tensor_times(k, i, pair.j, pair.r)
            k_u = _pair_tensor_times(k, i, pair.j, u_ij)
            total_x += pair.slope * k_u + pair.curvature * u_ij.dot(k_r) * pair.r
            total_u += pair.slope * k_r
        grad_x[i] = total_x
        grad_u[i] = total_u


@kernel
def stress_tensor_adjoint(particles: SortedParticles, u: Vectors, grad_k: Symmetrics) -> None:
    """Differentiate the sum of `stress_adjoint` with respect to k."""
    schedule(Cost.MEDIUM)
    for i in range(u.shape[0]):
        entry, end, step = row_entries(particles.lists, i)
        diagonal = vec(0.0)
        mixed = vec(0.0)
        while entry < end:
            pair = _pair_at(Smoothing.CUBIC, particles, i, entry)
            entry = (entry + step) & LOW_BITS
            weighted_u = pair.slope * (u[i] - u[pair.j])
            diagonal += weighted_u * pair.r
            mixed += weighted_u.yzx * pair.r.zxy + weighted_u.zxy * pair.r.yzx
        grad_k[i][:3] = diagonal
        grad_k[i][3:] = mixed


@dataclass
class VelocityProduct:
    """Two velocities of each particle, and the derivatives of a sum over their product."""

    u: Vectors
    v: Vectors
    grad_x: Vectors
    grad_v: Vectors


@kernel(kind=_VISCOSITY_KERNELS)
def viscosity_adjoint(
    kind: Static,
    particles: SortedParticles,
    viscosity: Vec,
    product: VelocityProduct,
    grad_minimum: Floats,
) -> None:
    """Differentiate 2 Σ s ν u_ij·v_ij, where ν follows from v by a `PairViscosity`.

    `viscosity` has that one's three fields. `grad_minimum` gets each particle's part of the
    derivative with respect to the first.
    """
    schedule(Cost.MEDIUM)
    for i in range(grad_minimum.shape[0]):
        minimum, eddy, maximum = viscosity
        entry, end, step = row_entries(particles.lists, i)
        total_x = vec(0.0)
        total_v = vec(0.0)
        total_minimum = 0.0
        while entry < end:
            pair = _pair_at(kind, particles, i, entry)
            entry = (entry + step) & LOW_BITS
            u_ij = product.u[i] - product.u[pair.j]
            v_ij = product.v[i] - product.v[pair.j]
            work = u_ij.dot(v_ij)

            signed_viscosity = eddy * v_ij.dot(pair.r)
            unclamped = qd.abs(signed_viscosity)
            pair_viscosity = clamped(unclamped, minimum, maximum)
            # The derivative of ν with respect to v_ij·r, which is 0 where ν is clamped.
            is_between = (unclamped > minimum) & (unclamped < maximum)
            sensitivity = qd.select(is_between, qd.select(signed_viscosity < 0.0, -eddy, eddy), 0.0)

            through_viscosity = pair.slope * work * sensitivity
            total_x += pair.curvature * pair_viscosity * work * pair.r + through_viscosity * v_ij
            total_v += pair.slope * pair_viscosity * u_ij + through_viscosity * pair.r
            total_minimum += qd.select(unclamped <= minimum, pair.slope * work, 0.0)
        product.grad_x[i] = 2.0 * total_x
        product.grad_v[i] = 2.0 * total_v
        grad_minimum[i] = qd.select(minimum <= maximum, total_minimum, 0.0)


@kernel(kind=_VISCOSITY_KERNELS)
def strain_adjoint(
    kind: Static,
    particles: SortedParticles,
    a: Floats,
    u_spin: Vectors,
    v_spin: Vectors,
    product: VelocityProduct,
) -> None:
    """Differentiate Σ_i a_i Σ_j s (u_ij - u_spin_i × r)·(v_ij - v_spin_i × r), at fixed spins."""
    schedule(Cost.MEDIUM)
    for i in range(a.shape[0]):
        entry, end, step = row_entries(particles.lists, i)
        total_x = vec(0.0)
        total_v = vec(0.0)
        while entry < end:
            pair = _pair_at(kind, particles, i, entry)
            entry = (entry + step) & LOW_BITS
            for is_neighbours in qd.static((False, True)):  # a pair is in both particles' sums
                owner = pair.j if qd.static(is_neighbours) else i
                u = product.u[i] - product.u[pair.j] - u_spin[owner].cross(pair.r)
                v = product.v[i] - product.v[pair.j] - v_spin[owner].cross(pair.r)
                through_spins = u_spin[owner].cross(v) + v_spin[owner].cross(u)
                through_slope = pair.curvature * u.dot(v) * pair.r
                total_x += a[owner] * (through_slope + pair.slope * through_spins)
                total_v += a[owner] * pair.slope * u
        product.grad_x[i] = total_x
        product.grad_v[i] = total_v
