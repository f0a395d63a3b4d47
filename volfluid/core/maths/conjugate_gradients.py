"""Preconditioned conjugate gradients, in plain torch and with its vector work as kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

from volfluid.core.maths.autograd import attached
from volfluid.core.maths.iteration import (
    DONE,
    ITERATIONS,
    OWN,
    Lookahead,
    fixed_total,
    partial_sums,
)
from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.runtime import Backend, Cost, Floats, kernel, qd, schedule, span, tasks

Operator = Callable[[Tensor], Tensor]
_MOST_ITERATIONS = 200
_SIZE, _ENOUGH, _STATUS = range(OWN, OWN + 3)
_RUN = 1024  # values in a task on the CPU


class ConjugateGradients:
    """Solves one symmetric system after another, to a `tolerance` of each first residual."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance

    def solve(
        self, matrix: Operator, source: Tensor, precondition: Operator | None = None
    ) -> tuple[Tensor, int]:
        """Return the x for which `matrix(x)` is `source`, and the iterations that it took."""
        x = direction = torch.zeros_like(source)
        residual, before = source, source.new_ones(())
        enough = self._tolerance**2 * float(fixed_sum(source.detach().square()))
        for iterations in range(_MOST_ITERATIONS):
            if not float(fixed_sum(residual.detach().square())) > enough:
                return x, iterations
            guess = precondition(residual) if precondition else residual
            size = fixed_sum(guess * residual)
            direction = guess + size / before * direction
            image = matrix(direction)
            curvature = fixed_sum(direction * image)
            if not size.minimum(curvature) > 0:
                return x, iterations
            stride, before = size / curvature, size
            x, residual = x + stride * direction, residual - stride * image
        return x, _MOST_ITERATIONS


@kernel
def _turn(
    guess: Floats,
    residual: Floats,
    direction: Floats,
    tolerance: float,
    partial: Floats,
    status: Floats,
) -> None:
    """Make the next `direction` from the preconditioned residual, conjugate to the last one."""
    count, is_first = guess.shape[0] * int(status[DONE] == 0.0), int(status[ITERATIONS] == 0.0)
    start = fixed_total(residual, residual, count * is_first, partial, True)
    size = fixed_total(guess, residual, count, partial, True)
    kept = size / qd.select(is_first, 1.0, status[_SIZE])
    status[_SIZE], status[_ENOUGH] = size, status[_ENOUGH] + tolerance**2 * start
    runs = (count + _RUN - 1) // _RUN
    schedule(Cost.ROW)
    for task in range(tasks(runs, _RUN)):
        run, first, end = span(task, _RUN)
        for i in range(run * _RUN + first, qd.min(run * _RUN + end, count)):
            direction[i] = guess[i] + kept * direction[i]


@kernel
def _stride(
    direction: Floats, image: Floats, x: Floats, residual: Floats, partial: Floats, status: Floats
) -> None:
    """Go to the least error along `direction`, which the matrix takes to `image`."""
    curvature = fixed_total(direction, image, x.shape[0] * int(status[DONE] == 0.0), partial, True)
    goes_on = int(curvature > 0.0 and status[_SIZE] > 0.0)
    count, stride = x.shape[0] * goes_on, status[_SIZE] / qd.select(goes_on, curvature, 1.0)
    runs = (count + _RUN - 1) // _RUN
    schedule(Cost.ROW)
    for task in range(tasks(runs, _RUN)):
        run, first, end = span(task, _RUN)
        for i in range(run * _RUN + first, qd.min(run * _RUN + end, count)):
            x[i], residual[i] = x[i] + stride * direction[i], residual[i] - stride * image[i]
    left = fixed_total(residual, residual, count, partial, True)
    status[ITERATIONS] = status[ITERATIONS] + float(goes_on)
    status[DONE] = float(left <= status[_ENOUGH] or status[ITERATIONS] >= _MOST_ITERATIONS)


class CompiledConjugateGradients(ConjugateGradients):
    """`ConjugateGradients` on contiguous float32 tensors. It uses `source` up."""

    def __init__(self, tolerance: float) -> None:
        super().__init__(tolerance)
        self._lookahead = Lookahead()

    def solve(
        self, matrix: Operator, source: Tensor, precondition: Operator | None = None
    ) -> tuple[Tensor, int]:
        if source.numel() == 0:
            return source, 0
        both, status = source.new_zeros((2, *source.shape)), source.new_zeros(_STATUS)
        (x, direction), (flat_x, flat_direction) = both, both.view(2, -1)
        residual, partial = source.view(-1), partial_sums(source.device)

        def iterate() -> None:
            guess = precondition(source).view(-1) if precondition else residual
            _turn(guess, residual, flat_direction, self._tolerance, partial, status)
            _stride(flat_direction, matrix(direction).view(-1), flat_x, residual, partial, status)

        return x, int(self._lookahead.run(iterate, lambda: status.cpu().numpy())[ITERATIONS])


class DifferentiableConjugateGradients(CompiledConjugateGradients):
    """Its gradient is that of the exact solution, and takes one more solve with the same matrix."""

    def solve(
        self, matrix: Operator, source: Tensor, precondition: Operator | None = None
    ) -> tuple[Tensor, int]:
        def solved(right: Tensor) -> tuple[Tensor, int]:
            with torch.no_grad():
                return CompiledConjugateGradients.solve(self, matrix, right.clone(), precondition)

        x, iterations = solved(source)
        return attached([x], [source - matrix(x)], lambda by_x: solved(by_x)[:1])[0], iterations


def make_conjugate_gradients(backend: Backend, tolerance: float) -> ConjugateGradients:
    return (CompiledConjugateGradients if backend == "compiled" else ConjugateGradients)(tolerance)
