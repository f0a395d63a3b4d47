"""The kernels of viscosity. `reference` has the formulas and the notation.

Velocities are (N, 3), in spacings per second. `pairs` describes the layouts of the registers.
"""

from typing import Any

from volfluid.core.maths.lanes import (
    read_lanes,
    read_vec,
    sum_lanes_by_axis,
    write_vec,
)
from volfluid.core.neighbours.search import row_entries
from volfluid.core.runtime import (
    Cost,
    Floats,
    Symmetrics,
    Vectors,
    func,
    kernel,
    per_task,
    qd,
    schedule,
    simd,
)
from volfluid.solvers.sph.operators.pairs import (
    GROUPS,
    Pairs,
    broadcast_component,
    copy_to_scratch,
    gather_group,
    lane_differences,
    next_entry,
    repeat_quad,
    rotate_components,
    sum_group,
    zero_group,
    zeros_by_axis,
)
from volfluid.solvers.sph.operators.reference import INERTIA_REGULARISER


@kernel
@simd
def laplacian(pairs: Pairs, v: Vectors, out: Vectors) -> None:
    """Write ∇²v_i = 2 Σ s_ij v_ij (Morris and others, 1997)."""
    copy_to_scratch(pairs, v, 0)
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        own_v = repeat_quad(pairs.scratch[i])
        total = zero_group()
        entry, end, step = row_entries(pairs.lists, i)
        while entry < end:
            slope = read_lanes(pairs.slope, entry)
            for group in qd.static(range(per_task(GROUPS))):
                relative_v = own_v - gather_group(pairs, pairs.scratch, entry + group)
                total += broadcast_component(slope, group) * relative_v
            entry = next_entry(entry, step)
        write_vec(out, i, 2.0 * sum_group(total))


@kernel
@simd
def invert_inertia(pairs: Pairs, out: Symmetrics) -> None:
    """Write the inverse of the inertia tensor of each particle's neighbours, for `fit_spin`."""
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        own_x = repeat_quad(pairs.points[i])
        moment_diagonal = zeros_by_axis()  # Σ s x², and so on
        moment_mixed = zeros_by_axis()  # Σ s y z, and so on

        entry, end, step = row_entries(pairs.lists, i)
        while entry < end:
            offset = lane_differences(pairs, pairs.points, own_x, entry)
            slope = read_lanes(pairs.slope, entry)
            entry = next_entry(entry, step)
            for a, b, c in qd.static(((0, 1, 2), (1, 2, 0), (2, 0, 1))):
                moment_diagonal[a] += slope * offset[a] * offset[a]
                moment_mixed[a] += slope * offset[b] * offset[c]

        # The weights are the negated slopes. The inverse is the adjugate over the determinant.
        moments = sum_lanes_by_axis(moment_diagonal)
        diagonal = INERTIA_REGULARISER + moments - moments.sum()
        mixed = sum_lanes_by_axis(moment_mixed)
        adjugate_diagonal = diagonal.yzx * diagonal.zxy - mixed * mixed
        adjugate_mixed = mixed.yzx * mixed.zxy - diagonal * mixed
        determinant = diagonal.x * adjugate_diagonal.x + mixed.yz.dot(adjugate_mixed.yz)
        write_vec(out, i, adjugate_diagonal / determinant)
        write_vec(out, i, adjugate_mixed / determinant, 3)


@func
def _cross(a: Any, b: Any) -> Any:
    """Return the cross product of each pair of quads, with three shuffles and not four."""
    return rotate_components(a * rotate_components(b, 1) - rotate_components(a, 1) * b, 1)


@kernel
@simd
def fit_spin(
    pairs: Pairs,
    inverse_inertia: Symmetrics,
    v: Vectors,
    angular_velocity: Vectors,
    strain_rate: Floats,
) -> None:
    """Fit each particle's `Spin`: its neighbours' angular momentum over their inertia tensor."""
    copy_to_scratch(pairs, v, 0)
    schedule(Cost.MEDIUM)
    for i in range(v.shape[0]):
        own_x = repeat_quad(pairs.points[i])
        own_v = repeat_quad(pairs.scratch[i])
        negated_squares = zero_group()
        momenta = zero_group()
        entry, end, step = row_entries(pairs.lists, i)
        while entry < end:
            slope = read_lanes(pairs.slope, entry)
            for group in qd.static(range(per_task(GROUPS))):
                offset = own_x - gather_group(pairs, pairs.points, entry + group)
                relative_v = own_v - gather_group(pairs, pairs.scratch, entry + group)
                weighted_v = broadcast_component(slope, group) * relative_v
                momenta += _cross(weighted_v, offset)
                negated_squares += weighted_v * relative_v
            entry = next_entry(entry, step)

        momentum = sum_group(momenta)
        diagonal = read_vec(inverse_inertia, i)
        mixed = read_vec(inverse_inertia, i, 3)
        spin = diagonal * momentum + mixed.zxy * momentum.yzx + mixed.yzx * momentum.zxy
        write_vec(angular_velocity, i, spin)
        misfit = -sum_group(negated_squares).sum() - spin.dot(momentum)
        strain_rate[i] = qd.sqrt(qd.max(misfit, 1e-20))


@kernel
@simd
def viscous_force(pairs: Pairs, v: Vectors, angular_velocity: Vectors, out: Vectors) -> None:
    """Write 2 Σ s_ij (2 v_ij - (ω_i + ω_j) × x_ij), for the spins ω in `angular_velocity`."""
    copy_to_scratch(pairs, v, 0)
    copy_to_scratch(pairs, angular_velocity, v.shape[0])
    schedule(Cost.MEDIUM)
    for i in range(v.shape[0]):
        own_x = repeat_quad(pairs.points[i])
        own_v = repeat_quad(pairs.scratch[i])
        own_spin = repeat_quad(pairs.scratch[v.shape[0] + i])
        force = zero_group()
        entry, end, step = row_entries(pairs.lists, i)
        while entry < end:
            slope = read_lanes(pairs.slope, entry)
            for group in qd.static(range(per_task(GROUPS))):
                offset = own_x - gather_group(pairs, pairs.points, entry + group)
                spins = own_spin + gather_group(pairs, pairs.scratch, entry + group, v.shape[0])
                rigid = _cross(spins, offset)
                relative_v = own_v - gather_group(pairs, pairs.scratch, entry + group)
                force += broadcast_component(slope, group) * (2.0 * relative_v - rigid)
            entry = next_entry(entry, step)
        write_vec(out, i, 2.0 * sum_group(force))
