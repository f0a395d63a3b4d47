"""Viscosity: explicit while that is stable, and implicit beyond."""

from collections.abc import Callable

from torch import Tensor

from volfluid.core.maths.conjugate_gradients import ConjugateGradients
from volfluid.core.pytorch.autograd import Scalar, add_scaled

# The discrete Laplacian's eigenvalues are below about 8 per spacing², so an explicit step with
# viscosity x dt under this bound is stable.
EXPLICIT_LIMIT = 0.15
MOST_TURNS = 3  # explicit ones in a step. Beyond them the liquid counts as thick
TOLERANCE = 1e-2  # of the first residual


def diffuse_implicitly(
    solver: ConjugateGradients,
    force: Callable[[Tensor], Tensor],
    v: Tensor,
    amount: Scalar,
    grip: Tensor,
    wall: Tensor | float,
) -> Tensor:
    """Solve u - amount force(u) + grip (u - wall) = v for u."""
    own = 1 + grip[:, None]
    source = amount * force(v) - grip[:, None] * (v - wall)
    return v + solver.solve(lambda u: add_scaled(own * u, -amount, force(u)), source)[0]
