"""Direct solves with the Laplacian of an empty box, in the basis of its eigenvectors.

That basis is the discrete cosine or sine transform's. It is applied as one matrix product for each
axis, which at these sizes is faster than an FFT and serves every kind of wall.
"""

import enum
import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor


class BoundaryCondition(enum.Enum):
    """What holds at both ends of an axis. A step is the distance between two values."""

    NEUMANN = enum.auto()  # no slope across a wall that lies half a step beyond the last value
    ZERO_AT_HALF_STEP = enum.auto()  # as for the velocity along a wall that does not slip
    ZERO_AT_FULL_STEP = enum.auto()  # as for the velocity across a wall


@functools.cache
def _eigenmodes(count: int, condition: BoundaryCondition) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues of minus the second difference, and its eigenvectors as columns."""
    index = torch.arange(count).double()
    if condition is BoundaryCondition.NEUMANN:
        wavenumbers = index * math.pi / count
        modes = torch.cos((index + 0.5)[:, None] * wavenumbers)
    elif condition is BoundaryCondition.ZERO_AT_HALF_STEP:
        wavenumbers = (index + 1) * math.pi / count
        modes = torch.sin((index + 0.5)[:, None] * wavenumbers)
    else:
        wavenumbers = (index + 1) * math.pi / (count + 1)
        modes = torch.sin((index + 1)[:, None] * wavenumbers)
    return 2 - 2 * wavenumbers.cos(), modes / modes.norm(dim=0)


class BoxLaplacian:
    """Solves Poisson's equation and implicit diffusion for values of one shape."""

    def __init__(
        self, shape: tuple[int, ...], conditions: Sequence[BoundaryCondition], device: torch.device
    ) -> None:
        """Take a boundary condition for each axis."""
        self._bases = []
        eigenvalues = torch.zeros((), dtype=torch.float64)
        for count, condition in zip(shape, conditions, strict=True):
            along_axis, basis = _eigenmodes(count, condition)
            eigenvalues = eigenvalues[..., None] + along_axis
            self._bases.append(basis.float().to(device))
        self._eigenvalues = eigenvalues.float().to(device)

    @functools.cached_property
    def _pseudoinverse(self) -> Tensor:
        return torch.where(self._eigenvalues > 0, 1 / self._eigenvalues, 0.0)

    def _scale_modes(self, field: Tensor, gains: Tensor) -> Tensor:
        """Transform a field, multiply each mode by its gain, and transform it back."""
        for basis in self._bases:  # each product moves the first axis to the end
            field = torch.tensordot(field, basis, ([0], [0]))
        field = field.mul_(gains)
        for basis in self._bases:
            field = torch.tensordot(field, basis, ([0], [1]))
        return field

    def solve_poisson(self, source: Tensor) -> Tensor:
        """Return the p with -∇²p = source. Between Neumann walls, both are less their means."""
        return self._scale_modes(source, self._pseudoinverse)

    def solve_diffusion(self, field: Tensor, amount: float) -> Tensor:
        """Return the u with u - amount ∇²u = field: a backward Euler step of diffusivity x dt."""
        return self._scale_modes(field, (amount * self._eigenvalues).add_(1).reciprocal_())
