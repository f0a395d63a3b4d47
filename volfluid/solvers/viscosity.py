"""Viscosity: explicit while that is stable, and implicit beyond."""

from collections.abc import Callable

from torch import Tensor

from volfluid.core.tensors import fixed_sum

# The discrete Laplacian's eigenvalues are below about 8 per spacing², so an explicit step with
# viscosity x dt under this bound is stable.
EXPLICIT_LIMIT = 0.15
_TOLERANCE = 1e-2  # of the first residual
_MOST_ITERATIONS = 200


def diffuse_implicitly(
    laplacian: Callable[[Tensor], Tensor],
    v: Tensor,
    amount: float,
    grip: Tensor,
    wall: Tensor | float,
) -> Tensor:
    """Solve u - amount ∇²u + grip (u - wall) = v for u, by conjugate gradients."""
    u = v
    residual = amount * laplacian(v) - grip[:, None] * (v - wall)
    direction, size = residual, fixed_sum(residual * residual)
    enough = _TOLERANCE**2 * float(size.detach())
    for _ in range(_MOST_ITERATIONS):
        if not float(size.detach()) > enough:
            break
        image = (1 + grip[:, None]) * direction - amount * laplacian(direction)
        stride = size / fixed_sum(direction * image)
        u, residual = u + stride * direction, residual - stride * image
        previous, size = size, fixed_sum(residual * residual)
        direction = residual + size / previous * direction
    return u
