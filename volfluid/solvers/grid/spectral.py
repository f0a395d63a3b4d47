"""Direct solves with the Laplacian of a box, in the basis of its eigenvectors.

Between walls that let nothing through, that basis is the DCT's. It is applied as one matrix product
for each axis, which at these sizes is faster than an FFT and serves every kind of wall.
"""

import functools
import math

import torch
from torch import Tensor

# What lies beyond each end of an axis, as a multiple of the value at the end.
MIRRORED, ZERO_BEYOND, ZERO_AT_WALL = 1, 0, -1


@functools.cache
def _modes(count: int, beyond: int) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues of minus the second difference, and its eigenvectors as columns."""
    index = torch.arange(count).double()
    place, span = (index + 1, count + 1) if beyond == ZERO_BEYOND else (index + 0.5, count)
    waves = (index + (beyond != MIRRORED)) * math.pi / span
    vectors = (torch.cos if beyond == MIRRORED else torch.sin)(place[:, None] * waves)
    return 2 - 2 * waves.cos(), vectors / vectors.norm(dim=0)


class Spectral:
    """Solves Poisson's equation and implicit diffusion on a grid, with given walls on each axis."""

    def __init__(
        self, shape: tuple[int, ...], beyond: tuple[int, ...], device: torch.device
    ) -> None:
        values, vectors = zip(*map(_modes, shape, beyond), strict=True)
        self._vectors = [matrix.float().to(device) for matrix in vectors]
        self._values = (
            functools.reduce(lambda total, more: total[..., None] + more, values).float().to(device)
        )

    @functools.cached_property
    def _inverse(self) -> Tensor:
        return torch.where(self._values > 0, 1 / self._values, 0.0)

    def _filtered(self, field: Tensor, gain: Tensor) -> Tensor:
        for matrix in self._vectors:  # each product moves the first axis to the end
            field = torch.tensordot(field, matrix, ([0], [0]))
        field = field.mul_(gain)
        for matrix in self._vectors:
            field = torch.tensordot(field, matrix, ([0], [1]))
        return field

    def poisson(self, source: Tensor) -> Tensor:
        """Solve -∇²p = source, without the mean of either."""
        return self._filtered(source, self._inverse)

    def diffused(self, field: Tensor, amount: float) -> Tensor:
        """Solve u - amount ∇²u = field."""
        return self._filtered(field, (amount * self._values).add_(1).reciprocal_())
