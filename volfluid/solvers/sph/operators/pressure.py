"""The kernels of the density and the pressure. `reference` has the formulas and the notation.

Velocities are (N, 3), in spacings per second. `pairs` describes the layouts of the registers.
"""

from dataclasses import dataclass
from typing import Any

from volfluid.core.maths.inline import clamped
from volfluid.core.maths.iteration import DONE, ITERATIONS, SHARED_SLOTS, fixed_total
from volfluid.core.maths.lanes import (
    LANES,
    abs_lanes,
    broadcast,
    read_lanes,
    read_vec,
    square_root,
    sum_lanes,
    sum_lanes_by_axis,
    write_lanes,
    write_vec,
)
from volfluid.core.neighbours.search import NeighbourLists, row_entries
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
    to_quad,
    zero_group,
    zeros_by_axis,
)
from volfluid.solvers.sph.operators.reference import MAX_ITERATIONS, VIRIAL_FADE_RANGE

MEAN_ERROR = SHARED_SLOTS  # a pressure solve's own slot of its status
STATUS_SIZE = MEAN_ERROR + 1
_IMPULSE = 3  # its component of `Pairs.points`
_DENSITY, _DIAGONAL, _DENSITY_RATE = range(3)  # the rows of `DfsphOutputs.scalars`


@func
def _own_weight(kind: Static, lists: NeighbourLists, i: int) -> float:
    """Return what a sum over a particle's padded list lacks to count its own weight just once."""
    weight, _ = compiled_smoothing(kind, 0.0)
    # The list is padded to whole lanes, with entries that point at i itself.
    padding = -lists.count[i] & qd.static(per_task(LANES) - 1)  # -count modulo the lanes
    return float(weight * (1 - padding))


@kernel(kind=range(len(Smoothing)))
@simd
def sum_density(kind: Static, pairs: Pairs, out: Floats) -> None:
    """Sum the density ρ_i = Σ W_ij, and store each pair's slope."""
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        own_x = repeat_quad(pairs.points[i])
        density = broadcast(0.0)
        entry, end, step = row_entries(pairs.lists, i)
        while entry < end:
            offset = lane_differences(pairs, pairs.points, own_x, entry)
            weight, slope = compiled_smoothing(kind, square_root(dot_by_axis(offset, offset)))
            write_lanes(pairs.slope, entry, slope)
            density += weight
            entry = next_entry(entry, step)
        out[i] = sum_lanes(density) + _own_weight(kind, pairs.lists, i)


@dataclass
class DfsphOutputs:
    """`DfsphTerms`, as the kernel writes them."""

    scalars: Table  # (3, N) the first three terms, in one allocation and one argument
    viscous_acceleration: Vectors
    virial_deficit: Symmetrics


@kernel
@simd
def sum_dfsph_terms(
    pairs: Pairs,
    v: Vectors,
    wall_gradient: Vectors,
    wall_virial: Symmetrics,
    viscosity: Vec,
    fades: int,
    out: DfsphOutputs,
) -> None:
    """Sum all of `DfsphTerms` in one pass, and store the slopes.

    `viscosity` has the three fields of a `PairViscosity`. `fades` is as `virial_deficit` takes it.
    """
    copy_to_scratch(pairs, v, 0)
    schedule(Cost.MEDIUM)
    for i in range(v.shape[0]):
        own_x = repeat_quad(pairs.points[i])
        own_v = repeat_quad(pairs.scratch[i])
        min_viscosity, eddy_viscosity, max_viscosity = viscosity

        density = broadcast(0.0)
        squared_gradients = broadcast(0.0)
        density_rate = broadcast(0.0)
        gradient_sum = zeros_by_axis()
        viscous_sum = zeros_by_axis()
        moment_diagonal = zeros_by_axis()  # of Σ x_ij ⊗ ∇W_ij: xx, yy, zz
        moment_mixed = zeros_by_axis()  # yz, zx, xy

        entry, end, step = row_entries(pairs.lists, i)
        while entry < end:
            offset = lane_differences(pairs, pairs.points, own_x, entry)
            squared_distance = dot_by_axis(offset, offset)
            weight, slope = compiled_smoothing(Smoothing.CUBIC, square_root(squared_distance))
            write_lanes(pairs.slope, entry, slope)

            gradient = [slope * offset[axis] for axis in qd.static(range(3))]
            density += weight
            squared_gradients += slope * slope * squared_distance
            for axis in qd.static(range(3)):
                gradient_sum[axis] += gradient[axis]
                moment_diagonal[axis] += gradient[axis] * offset[axis]
                moment_mixed[axis] += gradient[(axis + 1) % 3] * offset[(axis + 2) % 3]

            relative_v = lane_differences(pairs, pairs.scratch, own_v, entry)
            v_dot_x = dot_by_axis(offset, relative_v)
            unclamped = eddy_viscosity * abs_lanes(v_dot_x)
            viscous_weight = slope * clamped(unclamped, min_viscosity, max_viscosity)
            for axis in qd.static(range(3)):
                viscous_sum[axis] += viscous_weight * relative_v[axis]
            density_rate += slope * v_dot_x
            entry = next_entry(entry, step)

        wall = read_vec(wall_gradient, i)
        total_gradient = wall + sum_lanes_by_axis(gradient_sum)
        own_weight = _own_weight(Smoothing.CUBIC, pairs.lists, i)
        out.scalars[_DENSITY, i] = sum_lanes(density) + own_weight
        out.scalars[_DIAGONAL, i] = total_gradient.dot(total_gradient) + sum_lanes(
            squared_gradients
        )
        out.scalars[_DENSITY_RATE, i] = own_v[:3].dot(wall) + sum_lanes(density_rate)
        write_vec(out.viscous_acceleration, i, 2.0 * sum_lanes_by_axis(viscous_sum))

        # As `virial_deficit`.
        virial_diagonal = read_vec(wall_virial, i) - sum_lanes_by_axis(moment_diagonal)
        mean_diagonal = virial_diagonal.sum() / 3.0
        fade = qd.math.smoothstep(VIRIAL_FADE_RANGE[0], VIRIAL_FADE_RANGE[1], mean_diagonal)
        if not fades:
            fade = 1.0
        write_vec(out.virial_deficit, i, fade * (1.0 - virial_diagonal))
        deficit_mixed = sum_lanes_by_axis(moment_mixed) - read_vec(wall_virial, i, 3)
        write_vec(out.virial_deficit, i, fade * deficit_mixed, 3)


@func
def _density_rate(pairs: Pairs, wall_gradient: Vectors, i: int) -> float:
    """Return Σ v_ij·∇W_ij + v_i·w_i, for the velocities in `pairs.scratch`."""
    own_x = repeat_quad(pairs.points[i])
    own_v = repeat_quad(pairs.scratch[i])
    rate = zero_group()
    entry, end, step = row_entries(pairs.lists, i)
    while entry < end:
        slope = read_lanes(pairs.slope, entry)
        for group in qd.static(range(per_task(GROUPS))):
            offset = own_x - gather_group(pairs, pairs.points, entry + group)
            relative_v = own_v - gather_group(pairs, pairs.scratch, entry + group)
            rate += broadcast_component(slope, group) * offset * relative_v
        entry = next_entry(entry, step)
    return float((sum_group(rate) + own_v[:3] * read_vec(wall_gradient, i)).sum())


@kernel
@simd
def sum_density_rate(pairs: Pairs, v: Vectors, wall_gradient: Vectors, out: Floats) -> None:
    """Write the rate at which each particle's density rises."""
    copy_to_scratch(pairs, v, 0)
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        out[i] = _density_rate(pairs, wall_gradient, i)


@func
def _pressure_gradient(pairs: Pairs, wall_gradient: Vectors, i: int) -> Vec:
    """Return Σ (k_i + k_j) ∇W_ij + k_i w_i, for the impulses k in `pairs.points`."""
    # With its own impulse negated, one subtraction gives both x_ij and -(k_i + k_j).
    own = repeat_quad(pairs.points[i] * qd.Vector([1.0, 1.0, 1.0, -1.0]))
    negated_sum = zero_group()
    entry, end, step = row_entries(pairs.lists, i)
    while entry < end:
        slope = read_lanes(pairs.slope, entry)
        for group in qd.static(range(per_task(GROUPS))):
            offset = own - gather_group(pairs, pairs.points, entry + group)
            strength = broadcast_component(slope, group) * broadcast_component(offset, _IMPULSE)
            negated_sum += strength * offset
        entry = next_entry(entry, step)
    return -own[_IMPULSE] * read_vec(wall_gradient, i) - sum_group(negated_sum)


@kernel
@simd
def apply_pressure(
    pairs: Pairs, v: Vectors, impulse: Floats, wall_gradient: Vectors, out: Vectors
) -> None:
    """Write the velocities after the (N,) pressure impulses."""
    schedule(Cost.TINY)
    for i in range(out.shape[0]):
        pairs.points[i][_IMPULSE] = impulse[i]
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        write_vec(out, i, read_vec(v, i) - _pressure_gradient(pairs, wall_gradient, i))


@dataclass
class JacobiState:
    """A pressure solve under way. Each tensor but the last two has a row for each particle."""

    v: Vectors  # before any impulse
    wall_gradient: Vectors
    gain: Floats
    momentum: float
    allows_tension: int
    tolerance: float
    has_initial_residual: int  # whether the `PressureProblem` has one
    next_impulse: Floats  # the guess to try next
    impulse: Floats  # the guess last tried
    corrected_v: Vectors  # the velocities after that one
    errors: Floats
    partial_sums: Floats
    status: Floats  # its ITERATIONS count the guesses tried


@kernel
@simd
def jacobi_iteration(pairs: Pairs, known_part: Floats, solve: JacobiState) -> None:
    """Try the next guess of a pressure solve and make another. Do nothing if the solve is done.

    The `known_part` of each residual is the source, to which this adds Dρ/Dt. But in the first
    iteration of a solve that has an initial residual, it is that whole residual.
    """
    # Only a kernel's top-level loops are parallel, so a loop's length of 0 stands for an `if`.
    count = qd.select(solve.status[DONE] == 0.0, known_part.shape[0], 0)
    is_first = int(solve.status[ITERATIONS] == 0.0)
    knows_residual = is_first & solve.has_initial_residual

    # Copy the first guess to `pairs.points`, where neighbours gather it with the position. Each
    # later guess is written there by the iteration that makes it.
    schedule(Cost.TINY)
    for i in range(qd.select(is_first and not knows_residual, count, 0)):
        pairs.points[i][_IMPULSE] = solve.next_impulse[i]

    # Apply the guess to the velocities.
    schedule(Cost.MEDIUM)
    for i in range(count):
        v = read_vec(solve.v, i)
        if not knows_residual:
            v = v - _pressure_gradient(pairs, solve.wall_gradient, i)
        write_vec(solve.corrected_v, i, v)
        pairs.scratch[i] = to_quad(v)

    # Find the residual that it leaves, and from that the next guess.
    schedule(Cost.MEDIUM)
    for i in range(count):
        residual = known_part[i]
        tried = solve.next_impulse[i]
        if not knows_residual:
            residual += _density_rate(pairs, solve.wall_gradient, i)
        guess = tried + solve.gain[i] * residual
        guess += qd.select(is_first, 0.0, solve.momentum * (tried - solve.impulse[i]))
        guess = qd.select(solve.allows_tension, guess, qd.max(guess, 0.0))
        solve.impulse[i] = tried
        solve.next_impulse[i] = guess
        # This is no race: other threads load this component, but `sum_group` drops it.
        pairs.points[i][_IMPULSE] = guess
        compression = qd.select(residual < 0.0, 0.0, residual)  # `max` would hide a NaN
        solve.errors[i] = qd.select(solve.allows_tension, qd.abs(residual), compression)

    mean_error = fixed_total(solve.errors, count, solve.partial_sums) / known_part.shape[0]
    if count > 0:
        goes_on = mean_error > solve.tolerance and solve.status[ITERATIONS] < MAX_ITERATIONS
        solve.status[DONE] = qd.select(goes_on, 0.0, 1.0)
        solve.status[MEAN_ERROR] = mean_error
        solve.status[ITERATIONS] = solve.status[ITERATIONS] + 1.0


@func
def _symmetric_times(diagonal: Any, mixed: Any, a: Any) -> Any:
    """Multiply each quad of `a` by a symmetric tensor, given as xx, yy, zz and yz, zx, xy."""
    return (
        diagonal * a
        + rotate_components(mixed, 2) * rotate_components(a, 1)
        + rotate_components(mixed, 1) * rotate_components(a, 2)
    )


@kernel
@simd
def apply_stress(
    pairs: Pairs, v: Vectors, impulse: Symmetrics, wall_gradient: Vectors, out: Vectors
) -> None:
    """As `apply_pressure`, for impulses K that are (N, 6) symmetric tensors.

    The sum is taken as Σ K_j ∇W_ij + K_i (Σ ∇W_ij + w_i).
    """
    # The scratch gets all the diagonals, and then all the mixed components.
    schedule(Cost.TINY)
    for i in range(out.shape[0]):
        pairs.scratch[i] = to_quad(read_vec(impulse, i))
        pairs.scratch[out.shape[0] + i] = to_quad(read_vec(impulse, i, 3))

    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        own_x = repeat_quad(pairs.points[i])
        gradient_sum = zero_group()
        from_neighbours = zero_group()
        entry, end, step = row_entries(pairs.lists, i)
        while entry < end:
            slope = read_lanes(pairs.slope, entry)
            for group in qd.static(range(per_task(GROUPS))):
                offset = own_x - gather_group(pairs, pairs.points, entry + group)
                gradient = broadcast_component(slope, group) * offset
                diagonal = gather_group(pairs, pairs.scratch, entry + group)
                mixed = gather_group(pairs, pairs.scratch, entry + group, out.shape[0])
                from_neighbours += _symmetric_times(diagonal, mixed, gradient)
                gradient_sum += gradient
            entry = next_entry(entry, step)

        total_gradient = to_quad(read_vec(wall_gradient, i) + sum_group(gradient_sum))
        own = _symmetric_times(pairs.scratch[i], pairs.scratch[out.shape[0] + i], total_gradient)
        write_vec(out, i, read_vec(v, i) - sum_group(from_neighbours) - own.xyz)
