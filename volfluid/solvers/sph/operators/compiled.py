"""The SPH operators as compiled kernels. `SphOperators` says what each one computes."""

import dataclasses
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.maths.iteration import DONE, ITERATIONS, Lookahead, partial_sums
from volfluid.core.maths.lanes import LANES
from volfluid.core.neighbours.grid import sort_by_cell
from volfluid.core.neighbours.search import NeighbourLists, find_neighbours
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.core.runtime import Cost, Ints, Quads, Vectors, kernel, schedule
from volfluid.solvers.sph.operators import pressure, viscous
from volfluid.solvers.sph.operators.connectivity import lowest_connected_rows
from volfluid.solvers.sph.operators.pairs import Pairs, to_quad
from volfluid.solvers.sph.operators.reference import (
    DfsphTerms,
    JacobiSettings,
    PairViscosity,
    PressureProblem,
    PressureSolution,
    SphOperators,
    Spin,
    total_source,
)


class JacobiIterate(NamedTuple):
    """One guess that a pressure solve has tried."""

    v: Tensor  # (N, 3) after the impulses
    impulse: Tensor  # (N,)


@kernel
def _reorder(x: Vectors, order: Ints, sorted_x: Vectors, points: Quads) -> None:
    """Write the rows of `x` in an `order`, both as they are and as quads."""
    schedule(Cost.TINY)
    for i in range(order.shape[0]):
        position = x[order[i]]
        sorted_x[i] = position
        points[i] = to_quad(position)


class CompiledOperators(SphOperators):
    """`SphOperators` on contiguous float32 tensors, sorted by cell, with reused buffers."""

    x: Tensor  # (N, 3) the sorted positions
    lists: NeighbourLists

    def __init__(self) -> None:
        self._slopes = {}  # those that have been computed for the present lists
        self._inverse_inertias: dict[Smoothing, Tensor] = {}  # likewise, for `spin`
        self._slope_buffers: dict[Smoothing, Tensor] = {}
        self._points = torch.empty((0, 4))
        self._scratch = torch.empty((0, 4))
        self._reusable_lists: NeighbourLists | None = None
        self._components_lookahead = Lookahead(spare=2)

    def with_own_buffers(self) -> "CompiledOperators":
        """Return new operators, which leave these ones' lists alone and start with their width."""
        other = CompiledOperators()
        lists = self._reusable_lists
        if lists is not None:
            other._reusable_lists = dataclasses.replace(lists, neighbour=lists.neighbour[:0])
        return other

    def sort(self, x: Tensor) -> tuple[Tensor, Tensor]:
        count = len(x)
        order, self._grid = sort_by_cell(x)
        self.x = torch.empty_like(x)
        if len(self._points) != count:
            self._points = x.new_empty((count, 4))
            self._scratch = x.new_empty((2 * count, 4))
        if count:
            _reorder(x, order, self.x, self._points)
        return order, self.x

    def list_pairs(self, batch: ReadBackBatch) -> None:
        self.lists = find_neighbours(
            self.x, self._grid, skip_own=True, reuse=self._reusable_lists, batch=batch
        )
        self._reusable_lists = self.lists
        self._slopes = {}
        self._inverse_inertias = {}

    def components(self) -> Tensor:
        return lowest_connected_rows(self.lists, self._components_lookahead)

    def _pairs(self, kind: Smoothing) -> Pairs:
        """Return the pairs for a kernel that reads their slopes, which must have been computed."""
        return Pairs(self.lists, self._slopes[kind], self._points, self._scratch)

    def _pairs_to_fill(self, kind: Smoothing) -> Pairs:
        """Return the pairs for a kernel that writes their slopes."""
        rows = len(self.lists.neighbour) // LANES
        if kind not in self._slope_buffers or len(self._slope_buffers[kind]) != rows:
            self._slope_buffers[kind] = self.x.new_empty((rows, LANES))
        self._slopes[kind] = self._slope_buffers[kind]
        return self._pairs(kind)

    def density(self, kind: Smoothing) -> Tensor:
        out = self.x.new_empty(len(self.x))
        if len(out):
            pressure.sum_density(int(kind), self._pairs_to_fill(kind), out)
        return out

    def density_rate(self, kind: Smoothing, v: Tensor, wall_gradient: Tensor) -> Tensor:
        out = v.new_empty(len(v))
        if len(out):
            pressure.sum_density_rate(self._pairs(kind), v, wall_gradient, out)
        return out

    def apply_pressure(
        self, kind: Smoothing, v: Tensor, impulse: Tensor, wall_gradient: Tensor
    ) -> Tensor:
        out = torch.empty_like(v)
        if len(out):
            pressure.apply_pressure(self._pairs(kind), v, impulse, wall_gradient, out)
        return out

    def apply_stress(self, v: Tensor, impulse: Tensor, wall_gradient: Tensor) -> Tensor:
        out = torch.empty_like(v)
        if len(out):
            pressure.apply_stress(self._pairs(Smoothing.CUBIC), v, impulse, wall_gradient, out)
        return out

    def solve_pressure(
        self,
        problem: PressureProblem,
        settings: JacobiSettings,
        history: list[JacobiIterate] | None = None,
    ) -> PressureSolution:
        """Queue the iterations in batches. The `history` gets a copy of each one's result."""
        if len(problem.v) == 0:
            return PressureSolution(problem.v, problem.guess, 0, 0.0)
        solve = _JacobiSolve(self._pairs(Smoothing.CUBIC), problem, settings, history)
        status = settings.lookahead.run(solve.queue_iteration, solve.read_status)

        corrections = int(status[ITERATIONS]) - 1  # trying the first guess corrects nothing
        error = float(status[pressure.MEAN_ERROR])
        return PressureSolution(solve.state.corrected_v, solve.state.impulse, corrections, error)

    def laplacian(self, kind: Smoothing, v: Tensor) -> Tensor:
        out = torch.empty_like(v)
        if len(out):
            viscous.laplacian(self._pairs(kind), v, out)
        return out

    def spin(self, kind: Smoothing, v: Tensor) -> Spin:
        out = Spin(angular_velocity=torch.empty_like(v), strain_rate=v.new_empty(len(v)))
        if len(v):
            viscous.fit_spin(self._pairs(kind), self._inverse_inertia(kind), v, *out)
        return out

    def _inverse_inertia(self, kind: Smoothing) -> Tensor:
        """Return the (N, 6) part of `spin` that all iterations of a viscous solve share."""
        if kind not in self._inverse_inertias:
            self._inverse_inertias[kind] = self.x.new_empty((len(self.x), 6))
            viscous.invert_inertia(self._pairs(kind), self._inverse_inertias[kind])
        return self._inverse_inertias[kind]

    def viscous_force(self, kind: Smoothing, v: Tensor) -> Tensor:
        out = torch.empty_like(v)
        if len(out):
            viscous.viscous_force(self._pairs(kind), v, self.spin(kind, v).angular_velocity, out)
        return out

    def dfsph_terms(
        self,
        v: Tensor,
        wall_gradient: Tensor,
        wall_virial: Tensor,
        viscosity: PairViscosity,
        *,
        fades: bool = True,
    ) -> DfsphTerms:
        out = pressure.DfsphOutputs(
            scalars=v.new_empty((3, len(v))),
            viscous_acceleration=torch.empty_like(v),
            virial_deficit=torch.empty_like(wall_virial),
        )
        if len(v):
            pairs = self._pairs_to_fill(Smoothing.CUBIC)
            pressure.sum_dfsph_terms(
                pairs, v, wall_gradient, wall_virial, tuple(viscosity), int(fades), out
            )
        density, diagonal, density_rate = out.scalars.unbind()
        return DfsphTerms(
            density, diagonal, density_rate, out.viscous_acceleration, out.virial_deficit
        )


class _JacobiSolve:
    """Launches the iterations of one pressure solve, and reads back whether it is done."""

    def __init__(
        self,
        pairs: Pairs,
        problem: PressureProblem,
        settings: JacobiSettings,
        history: list[JacobiIterate] | None,
    ) -> None:
        self._pairs = pairs
        self._problem = problem
        self._history = history
        self._is_first = True
        self.state = pressure.JacobiState(
            v=problem.v,
            wall_gradient=problem.wall_gradient,
            gain=settings.gain,
            momentum=settings.momentum,
            allows_tension=int(settings.allows_tension),
            tolerance=settings.tolerance,
            has_initial_residual=int(problem.initial_residual is not None),
            next_impulse=problem.guess,
            impulse=torch.empty_like(problem.guess),
            corrected_v=torch.empty_like(problem.v),
            errors=torch.empty_like(problem.guess),
            partial_sums=partial_sums(problem.v.device),
            status=problem.v.new_zeros(pressure.STATUS_SIZE),
        )

    def queue_iteration(self) -> None:
        """Launch one more iteration, without waiting for it."""
        state = self.state
        if self._is_first and self._problem.initial_residual is not None:
            known_part = self._problem.initial_residual
        else:
            known_part = total_source(self._problem, state.next_impulse)
        pressure.jacobi_iteration(self._pairs, known_part, state)
        self._is_first = False

        if self._history is not None:
            self._history.append(JacobiIterate(state.corrected_v.clone(), state.impulse.clone()))

    def read_status(self) -> NDArray[Any]:
        """Wait for the status. If the solve is done, give the solids their reaction."""
        solids = self._problem.solids
        if solids is None:
            return self.state.status.cpu().numpy()  # type: ignore[no-any-return]

        # The reaction comes in the same read-back, in case this was the last iteration.
        batch = ReadBackBatch()
        apply_reaction = solids.queue_reaction(self.state.impulse, batch)
        read_back = batch.add(self.state.status)
        status = read_back()
        if status[DONE]:
            apply_reaction()
        return status
