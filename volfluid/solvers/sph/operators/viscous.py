"""The kernels of viscosity. `reference` has the formulas and the notation.

Velocities are (N, 3), in spacings per second. `pairs` describes the layouts of the registers.
"""

from typing import Any

from volfluid.core.maths.lanes import (
    broadcast,
    read_lanes,
    sum_lanes,
    sum_lanes_by_axis,
    write_vec,
)
from volfluid.core.neighbours.search import row_entries
from volfluid.core.runtime import (
    Cost,
    Floats,
    Vec,
    Vectors,
    func,
    kernel,
    per_task,
    qd,
    schedule,
    simd,
    vec,
)
from volfluid.solvers.sph.operators.pairs import (
    GROUPS,
    Pairs,
    broadcast_component,
    copy_to_scratch,
    dot_by_axis,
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


@func
def _solve_symmetric(diagonal: Vec, mixed: Vec, right: Vec) -> Vec:
    """Solve a symmetric 3 x 3 system by Cramer's rule. `mixed` is its yz, zx and xy."""
    a = vec(diagonal.x, mixed.z, mixed.y)
    b = vec(mixed.z, diagonal.y, mixed.x)
    c = vec(mixed.y, mixed.x, diagonal.z)
    adjugate_times_right = right.x * b.cross(c) + right.y * c.cross(a) + right.z * a.cross(b)
    return adjugate_times_right / a.dot(b.cross(c))


@kernel
@simd
def fit_spin(pairs: Pairs, v: Vectors, angular_velocity: Vectors, strain_rate: Floats) -> None:
    """Fit each particle's `Spin`: its neighbours' angular momentum over their inertia tensor."""
    copy_to_scratch(pairs, v, 0)
    schedule(Cost.MEDIUM)
    for i in range(v.shape[0]):
        own_x = repeat_quad(pairs.points[i])
        own_v = repeat_quad(pairs.scratch[i])
        squared_speeds = broadcast(0.0)
        momentum = zeros_by_axis()
        moment_diagonal = zeros_by_axis()  # Σ weight x², and so on
        inertia_mixed = zeros_by_axis()  # -Σ weight y z, and so on

        entry, end, step = row_entries(pairs.lists, i)
        while entry < end:
            offset = lane_differences(pairs, pairs.points, own_x, entry)
            relative_v = lane_differences(pairs, pairs.scratch, own_v, entry)
            weight = 0.0 - read_lanes(pairs.slope, entry)
            entry = next_entry(entry, step)

            arm = [weight * offset[axis] for axis in qd.static(range(3))]
            for a, b, c in qd.static(((0, 1, 2), (1, 2, 0), (2, 0, 1))):
                momentum[a] = momentum[a] + arm[b] * relative_v[c] - arm[c] * relative_v[b]
                moment_diagonal[a] += arm[a] * offset[a]
                inertia_mixed[a] = inertia_mixed[a] - arm[b] * offset[c]
            squared_speeds += weight * dot_by_axis(relative_v, relative_v)

        angular_momentum = sum_lanes_by_axis(momentum)
        moments = sum_lanes_by_axis(moment_diagonal)
        mixed = sum_lanes_by_axis(inertia_mixed)
        diagonal = moments.sum() + INERTIA_REGULARISER - moments
        spin = _solve_symmetric(diagonal, mixed, angular_momentum)
        write_vec(angular_velocity, i, spin)
        misfit = sum_lanes(squared_speeds) - spin.dot(angular_momentum)
        strain_rate[i] = qd.sqrt(qd.max(misfit, 1e-20))


@func
def _cross(a: Any, b: Any) -> Any:
    """Return the cross product of each pair of quads, with three shuffles and not four."""
    return rotate_components(a * rotate_components(b, 1) - rotate_components(a, 1) * b, 1)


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
