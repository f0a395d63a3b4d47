"""Preconditioned conjugate gradients, in plain torch and with its vector work as kernels.

The names are those of Bridson's "Fluid Simulation for Computer Graphics": sigma is the residual
dotted with its preconditioned self, alpha the step along the search direction, and beta the share
of that direction which the next one keeps.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from volfluid.core.maths.iteration import (
    DONE,
    ITERATIONS,
    SHARED_SLOTS,
    Lookahead,
    fixed_dot,
    partial_sums,
)
from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.pytorch.autograd import with_pullback
from volfluid.core.runtime import Backend, Cost, Floats, kernel, qd, schedule, span, tasks

Operator = Callable[[Tensor], Tensor]

_MAX_ITERATIONS = 200
_CHUNK = 1024  # values in a task on the CPU

# This solve's own slots of its status.
_SIGMA = SHARED_SLOTS
_TARGET = SHARED_SLOTS + 1  # the squared norm of a residual that is small enough
_STATUS_SIZE = SHARED_SLOTS + 2


def _squared_norm(values: Tensor) -> float:
    return float(fixed_sum(values.detach().square()))


class ConjugateGradients:
    """Solves symmetric positive systems, until the residual is `tolerance` times the first one."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance

    def solve(
        self, matrix: Operator, source: Tensor, precondition: Operator | None = None
    ) -> tuple[Tensor, int]:
        """Return the x for which `matrix(x)` is `source`, and the iterations that it took."""
        x = torch.zeros_like(source)
        direction = torch.zeros_like(source)
        residual = source
        previous_sigma = source.new_ones(())
        target = self._tolerance**2 * _squared_norm(source)

        for iteration in range(_MAX_ITERATIONS):
            if not _squared_norm(residual) > target:
                return x, iteration
            preconditioned = precondition(residual) if precondition else residual
            sigma = fixed_sum(preconditioned * residual)
            beta = sigma / previous_sigma
            direction = preconditioned + beta * direction

            matrix_direction = matrix(direction)
            curvature = fixed_sum(direction * matrix_direction)
            if not sigma.minimum(curvature) > 0:  # only rounding is left
                return x, iteration
            alpha = sigma / curvature
            x = x + alpha * direction
            residual = residual - alpha * matrix_direction
            previous_sigma = sigma
        return x, _MAX_ITERATIONS


@kernel
def _update_direction(
    preconditioned: Floats,
    residual: Floats,
    direction: Floats,
    tolerance: float,
    partial: Floats,
    status: Floats,
) -> None:
    """Make the next search `direction` from the residual, conjugate to the last one."""
    count = qd.select(status[DONE] == 0.0, residual.shape[0], 0)
    is_first = int(status[ITERATIONS] == 0.0)

    # The first residual sets the target. Later this is an empty sum, which leaves the target alone.
    first_squared_norm = fixed_dot(residual, residual, qd.select(is_first, count, 0), partial)
    sigma = fixed_dot(preconditioned, residual, count, partial)
    beta = sigma / qd.select(is_first, 1.0, status[_SIGMA])
    status[_SIGMA] = sigma
    status[_TARGET] = status[_TARGET] + tolerance**2 * first_squared_norm

    chunks = (count + _CHUNK - 1) // _CHUNK
    schedule(Cost.ROW)
    for task in range(tasks(chunks, _CHUNK)):
        chunk, first, end = span(task, _CHUNK)
        for i in range(chunk * _CHUNK + first, qd.min(chunk * _CHUNK + end, count)):
            direction[i] = preconditioned[i] + beta * direction[i]


@kernel
def _update_solution(
    direction: Floats,
    matrix_direction: Floats,
    x: Floats,
    residual: Floats,
    partial: Floats,
    status: Floats,
) -> None:
    """Step to the least error along the `direction`, and decide whether the solve is done."""
    unfinished = qd.select(status[DONE] == 0.0, x.shape[0], 0)
    curvature = fixed_dot(direction, matrix_direction, unfinished, partial)
    goes_on = int(curvature > 0.0 and status[_SIGMA] > 0.0)
    count = qd.select(goes_on, x.shape[0], 0)
    alpha = status[_SIGMA] / qd.select(goes_on, curvature, 1.0)

    chunks = (count + _CHUNK - 1) // _CHUNK
    schedule(Cost.ROW)
    for task in range(tasks(chunks, _CHUNK)):
        chunk, first, end = span(task, _CHUNK)
        for i in range(chunk * _CHUNK + first, qd.min(chunk * _CHUNK + end, count)):
            x[i] = x[i] + alpha * direction[i]
            residual[i] = residual[i] - alpha * matrix_direction[i]

    squared_norm = fixed_dot(residual, residual, count, partial)  # 0 if it did not go on
    status[ITERATIONS] = status[ITERATIONS] + float(goes_on)
    status[DONE] = float(squared_norm <= status[_TARGET] or status[ITERATIONS] >= _MAX_ITERATIONS)


class CompiledConjugateGradients(ConjugateGradients):
    """`ConjugateGradients` on contiguous float32 tensors. It overwrites `source`."""

    def __init__(self, tolerance: float) -> None:
        super().__init__(tolerance)
        self._lookahead = Lookahead()

    def solve(
        self, matrix: Operator, source: Tensor, precondition: Operator | None = None
    ) -> tuple[Tensor, int]:
        if source.numel() == 0:
            return source, 0
        vectors = source.new_zeros((2, *source.shape))
        x, direction = vectors
        flat_x, flat_direction = vectors.view(2, -1)
        residual = source.view(-1)
        partial = partial_sums(source.device)
        status = source.new_zeros(_STATUS_SIZE)

        def iterate() -> None:
            preconditioned = precondition(source).view(-1) if precondition else residual
            _update_direction(
                preconditioned, residual, flat_direction, self._tolerance, partial, status
            )
            matrix_direction = matrix(direction).view(-1)
            _update_solution(flat_direction, matrix_direction, flat_x, residual, partial, status)

        final_status = self._lookahead.run(iterate, lambda: status.cpu().numpy())
        return x, int(final_status[ITERATIONS])


class DifferentiableConjugateGradients(CompiledConjugateGradients):
    """Its gradient is that of the exact solution, and takes one more solve with the same matrix."""

    def solve(
        self, matrix: Operator, source: Tensor, precondition: Operator | None = None
    ) -> tuple[Tensor, int]:
        solve_compiled = super().solve

        def solve_without_graph(right_side: Tensor) -> tuple[Tensor, int]:
            with torch.no_grad():
                return solve_compiled(matrix, right_side.clone(), precondition)

        def pullback(grad_x: Tensor) -> list[Tensor]:
            grad_residual, _ = solve_without_graph(grad_x)
            return [grad_residual]

        # By the implicit function theorem, x changes as the matrix's inverse times the residual.
        x, iterations = solve_without_graph(source)
        residual = source - matrix(x)
        return with_pullback([x], [residual], pullback)[0], iterations


def make_conjugate_gradients(
    backend: Backend, tolerance: float, differentiable: bool = False
) -> ConjugateGradients:
    """Return the solver of a `backend`. That of "torch" is always differentiable."""
    if backend == "torch":
        return ConjugateGradients(tolerance)
    if differentiable:
        return DifferentiableConjugateGradients(tolerance)
    return CompiledConjugateGradients(tolerance)
