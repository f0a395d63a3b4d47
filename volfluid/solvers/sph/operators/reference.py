"""The SPH operators in plain torch, which is their definition.

They run on any device, keep their input's dtype and are differentiable. Lengths are in particle
spacings, so a particle's volume and mass are 1, and so is the rest density.

Notation: x_ij = x_i - x_j and v_ij = v_i - v_j, and sums are over the neighbours j of particle i.
W_ij is the smoothing kernel. Its *slope* s_ij is W'(r) / r, so that ∇W_ij = s_ij x_ij. w_i is the
`wall_gradient`, which `volfluid.solvers.walls.reference` defines. It counts the mirror image's
motion too, and so k_i w_i stands for a term in (k_i + k_j).

A pressure *impulse* k_i is the pressure times dt. `volfluid.solvers.sph.pressure` relates it to the
symbols of the DFSPH paper.

A particle's *virial* is B = -Σ x_ij ⊗ ∇W_ij, plus the walls' part. It is the matrix whose inverse
is the usual correction of the kernel's gradient. Symmetric tensors such as B are (N, 6), in the
order xx, yy, zz, yz, zx, xy.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from volfluid.core.maths.iteration import Lookahead
from volfluid.core.maths.tensors import (
    SYMMETRIC_IDENTITY,
    add_rows,
    dot,
    fixed_mean,
    length,
    smoothstep,
    symmetric_outer,
    symmetric_times,
)
from volfluid.core.neighbours.grid import find_pairs
from volfluid.core.neighbours.smoothing import Smoothing, smoothing
from volfluid.core.pytorch.autograd import Scalar
from volfluid.core.pytorch.transfer import ReadBackBatch, constant

MAX_ITERATIONS = 200  # of a pressure solve; one that has not converged by then is used as it is
# Added to the neighbours' moment of inertia, which is 2 inside the liquid. It keeps the fit of a
# spin solvable for a particle whose neighbours are few or in a line.
INERTIA_REGULARISER = 1e-3
# The mean of the virial's diagonal is 1 inside the liquid, and less at a free surface. Between
# these two values the `virial_deficit` goes from not counting to counting fully.
VIRIAL_FADE_RANGE = 0.7, 0.9


class PairViscosity(NamedTuple):
    """A pair's kinematic viscosity: `eddy` |v_ij·x_ij|, kept between `minimum` and `maximum`.

    The `minimum` is the liquid's own viscosity. The eddy viscosity replaces it where it is greater,
    and is not added to it.
    """

    minimum: Scalar = 0.0
    eddy: float = 0.0
    maximum: float = 0.0


class DfsphTerms(NamedTuple):
    """Everything that a DFSPH step needs from one pass over fresh neighbours."""

    density: Tensor  # (N,) Σ W_ij, with the particle's own weight and without the walls
    diagonal: Tensor  # (N,) of the pressure matrix: |Σ ∇W_ij + w_i|² + Σ |∇W_ij|²
    density_rate: Tensor  # (N,) Dρ/Dt = Σ v_ij·∇W_ij + v_i·w_i
    viscous_acceleration: Tensor  # (N, 3) 2 Σ ν_ij s_ij v_ij, with ν_ij by a `PairViscosity`
    virial_deficit: Tensor  # (N, 6) I - B for the virial B, which may fade toward a free surface


class Spin(NamedTuple):
    """The rigid rotation that fits the velocities of each particle's neighbours best."""

    # (N, 3) the ω_i that minimises -Σ s_ij |v_ij - ω_i × x_ij|² + INERTIA_REGULARISER |ω_i|²
    angular_velocity: Tensor
    strain_rate: Tensor  # (N,) the root of that minimum: inside the liquid, the strain rate's norm


class MovingSolids(Protocol):
    """Solids that move, as a pressure solve sees them."""

    def density_loss_rate(self, impulse: Tensor | None = None, /) -> Tensor:
        """Return the (N,) w·v_solid that their motion takes off Dρ/Dt, after an `impulse`."""

    def queue_reaction(self, impulse: Tensor, batch: ReadBackBatch, /) -> Callable[[], None]:
        """Add the reaction to an `impulse` to the `batch`. Return a function that applies it."""


class PressureProblem(NamedTuple):
    """Asks for the impulses after which `source` + Dρ/Dt is nowhere above 0."""

    v: Tensor  # (N, 3) before the impulses
    wall_gradient: Tensor  # (N, 3)
    source: Tensor  # (N,) the excess density per second; negative where there is room to compress
    guess: Tensor  # (N,) the first impulses to try. The solve may overwrite this tensor.
    # (N,) source + Dρ/Dt before any impulse, if the caller knows it. The `guess` must then be zero.
    initial_residual: Tensor | None = None
    solids: MovingSolids | None = None


class JacobiSettings(NamedTuple):
    """How a pressure solve goes from one guess of the impulses to the next, and when it ends."""

    gain: Tensor  # (N,) impulse per residual: the relaxation factor over the matrix's diagonal
    momentum: float  # the share of the last change that is added again (the heavy-ball method)
    allows_tension: bool  # whether impulses may be negative, and a residual below 0 is an error
    tolerance: float  # of the mean error
    lookahead: Lookahead  # which remembers how many iterations this solve took in the last step


class PressureSolution(NamedTuple):
    """The result of a pressure solve."""

    v: Tensor  # (N, 3) after the impulses
    impulse: Tensor  # (N,)
    iterations: int  # how often the guess was corrected; 0 if it was within the tolerance
    error: float  # the mean of the residual's positive part, or with tension of its magnitude


def virial_deficit(virial: Tensor, *, fades: bool = True) -> Tensor:
    """Return I - B for (N, 6) virials B. It `fades` out where a particle is not surrounded.

    B is the identity among evenly placed particles. Among others a uniform pressure p acts as the
    stress p B, so p (I - B) is the stress that takes the false part away.
    """
    deficit = constant(SYMMETRIC_IDENTITY, virial.device, virial.dtype) - virial
    if not fades:
        return deficit
    mean_diagonal = virial[:, :3].mean(1, keepdim=True)
    return deficit * smoothstep(mean_diagonal, *VIRIAL_FADE_RANGE)


def total_source(problem: PressureProblem, impulse: Tensor | None) -> Tensor:
    """Return a problem's source, less its solids' `density_loss_rate` after an `impulse`."""
    if problem.solids is None:
        return problem.source
    return problem.source - problem.solids.density_loss_rate(impulse)


class SphOperators:
    """Sums over each particle's neighbours, for the positions last given to `sort`.

    The operators read the pairs' slopes, which are kept for each kind of kernel. After each search,
    `prepare_slopes` computes them, and `density` and `dfsph_terms` do so on their way.
    """

    def find_neighbours(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Call `sort` and then `list_pairs`. Return what `sort` does."""
        order, sorted_x = self.sort(x)
        self.list_pairs(ReadBackBatch())
        return order, sorted_x

    def sort(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Take new (N, 3) positions. Return the order that the operators expect, and `x` in it.

        The compiled operators sort by cell. These need no order, and keep the one they are given.
        """
        self._x = x
        return torch.arange(len(x), device=x.device), x

    def list_pairs(self, batch: ReadBackBatch) -> None:
        """List the sorted particles' neighbours. Any read-back joins the caller's `batch`."""
        i, j = find_pairs(self._x, self._x)
        is_pair = i != j
        self._i = i[is_pair]
        self._j = j[is_pair]
        self._offset = self._pair_difference(self._x)
        self._slopes: dict[Smoothing, Tensor] = {}

    def components(self) -> Tensor:
        """Return, for each particle, the lowest row that a chain of neighbours leads to."""
        lowest = torch.arange(len(self._x), device=self._x.device)
        while True:
            lowered = lowest.scatter_reduce(0, self._i, lowest[self._j], "amin")
            if torch.equal(lowered, lowest):
                return lowest
            lowest = lowered[lowered]

    def _pair_difference(self, values: Tensor) -> Tensor:
        return values[self._i] - values[self._j]

    def _pair_sum(self, values: Tensor) -> Tensor:
        return values[self._i] + values[self._j]

    def _over_neighbours(self, per_pair: Tensor) -> Tensor:
        """Sum the pairs' values for each particle i."""
        zeros = per_pair.new_zeros((len(self._x), *per_pair.shape[1:]))
        return add_rows(zeros, self._i, per_pair)

    def density(self, kind: Smoothing) -> Tensor:
        """Return Σ W_ij with the particle's own weight, and keep the slopes of this `kind`."""
        weight, self._slopes[kind] = smoothing(kind, length(self._offset))
        own_weight, _ = smoothing(kind, weight.new_zeros(1))
        return self._over_neighbours(weight) + own_weight

    def prepare_slopes(self, kind: Smoothing) -> None:
        """Compute and keep the slopes of a `kind`, for a caller who needs no `density`."""
        self.density(kind)

    def density_gradient(self, kind: Smoothing, from_walls: Tensor) -> Tensor:
        """Return ∇ρ = Σ ∇W_ij, plus the (N, 3) part that comes `from_walls`."""
        # With k_i + k_j = -1, pressure gives a particle at rest the velocity Σ ∇W_ij + w_i / 2.
        at_rest = torch.zeros_like(from_walls)
        impulse = from_walls.new_full((len(from_walls),), -0.5)
        return self.apply_pressure(kind, at_rest, impulse, 2 * from_walls)

    def density_rate(self, kind: Smoothing, v: Tensor, wall_gradient: Tensor) -> Tensor:
        """Return Dρ/Dt = Σ v_ij·∇W_ij + v_i·w_i, which is minus the divergence of `v`."""
        v_dot_x = dot(self._pair_difference(v), self._offset)
        return self._over_neighbours(self._slopes[kind] * v_dot_x) + dot(v, wall_gradient)

    def apply_pressure(
        self, kind: Smoothing, v: Tensor, impulse: Tensor, wall_gradient: Tensor
    ) -> Tensor:
        """Return `v` after the (N,) pressure impulses k: v_i - Σ (k_i + k_j) ∇W_ij - k_i w_i."""
        strength = self._pair_sum(impulse) * self._slopes[kind]
        from_neighbours = self._over_neighbours(strength[:, None] * self._offset)
        return v - from_neighbours - impulse[:, None] * wall_gradient

    def apply_stress(self, v: Tensor, impulse: Tensor, wall_gradient: Tensor) -> Tensor:
        """As `apply_pressure` with the cubic spline, for impulses that are (N, 6) tensors."""
        traction = symmetric_times(self._pair_sum(impulse), self._offset)
        from_neighbours = self._over_neighbours(self._slopes[Smoothing.CUBIC][:, None] * traction)
        return v - from_neighbours - symmetric_times(impulse, wall_gradient)

    def solve_pressure(
        self, problem: PressureProblem, settings: JacobiSettings
    ) -> PressureSolution:
        """Find the pressure impulses by relaxed Jacobi iterations, and apply them to the solids.

        This is the loop of both of DFSPH's solves. Each turn applies the impulses, predicts how
        fast the density would still be in error, and corrects each impulse by its own residual.
        """
        wall_gradient = problem.wall_gradient
        v = problem.v
        impulse = problem.guess
        previous_impulse = problem.guess
        residual = problem.initial_residual

        for iteration in range(MAX_ITERATIONS + 1):
            if iteration > 0 or residual is None:
                v = self.apply_pressure(Smoothing.CUBIC, problem.v, impulse, wall_gradient)
                source = total_source(problem, impulse)
                residual = source + self.density_rate(Smoothing.CUBIC, v, wall_gradient)

            error = fixed_mean(residual.abs() if settings.allows_tension else residual.clamp_min(0))
            goes_on = error > settings.tolerance and iteration < MAX_ITERATIONS
            if not goes_on:
                break

            momentum_term = settings.momentum * (impulse - previous_impulse)
            previous_impulse = impulse
            impulse = impulse + settings.gain * residual + momentum_term
            if not settings.allows_tension:
                impulse = impulse.clamp_min(0)

        if problem.solids is not None:
            apply_reaction = problem.solids.queue_reaction(impulse, ReadBackBatch())
            apply_reaction()
        return PressureSolution(v, impulse, iteration, error)

    def laplacian(self, kind: Smoothing, v: Tensor) -> Tensor:
        """Return ∇²v as 2 Σ s_ij v_ij (Morris and others, 1997)."""
        return self._over_neighbours(2 * self._slopes[kind][:, None] * self._pair_difference(v))

    def spin(self, kind: Smoothing, v: Tensor) -> Spin:
        """Fit a rigid rotation to each particle's neighbours, by weighted least squares."""
        weight = -self._slopes[kind]
        offset = self._offset
        relative_v = self._pair_difference(v)

        turning = torch.linalg.cross(offset, relative_v)
        angular_momentum = self._over_neighbours(weight[:, None] * turning)
        moments = self._over_neighbours(weight[:, None, None] * offset[:, None] * offset[..., None])
        trace = moments.diagonal(dim1=1, dim2=2).sum(1) + INERTIA_REGULARISER
        inertia = torch.diag_embed(trace[:, None].expand(-1, 3)) - moments
        angular_velocity = torch.linalg.solve(inertia, angular_momentum)

        squared_speeds = self._over_neighbours(weight * dot(relative_v, relative_v))
        misfit = squared_speeds - dot(angular_velocity, angular_momentum)
        return Spin(angular_velocity, misfit.clamp_min(1e-20).sqrt())

    def viscous_force(self, kind: Smoothing, v: Tensor) -> Tensor:
        """Return ∇·(∇v + ∇vᵀ) as 2 Σ s_ij (2 v_ij - (ω_i + ω_j) × x_ij), with ω from `spin`.

        It is `laplacian` inside an incompressible liquid. But it vanishes for a rigid rotation at a
        free surface too, so a thread can bend and coil. It is symmetric, and never adds energy.
        """
        angular_velocity = self.spin(kind, v).angular_velocity
        rigid = torch.linalg.cross(self._pair_sum(angular_velocity), self._offset)
        deforming = 2 * self._pair_difference(v) - rigid
        return self._over_neighbours(2 * self._slopes[kind][:, None] * deforming)

    def dfsph_terms(
        self,
        v: Tensor,
        wall_gradient: Tensor,
        wall_virial: Tensor,
        viscosity: PairViscosity,
        *,
        fades: bool = True,
    ) -> DfsphTerms:
        """Apply the cubic spline's operators in one go, and keep its slopes.

        `fades` is as `virial_deficit` takes it.
        """
        density = self.density(Smoothing.CUBIC)
        slope = self._slopes[Smoothing.CUBIC][:, None]

        gradient = slope * self._offset
        gradient_sum = self._over_neighbours(gradient) + wall_gradient
        diagonal = dot(gradient_sum, gradient_sum) + self._over_neighbours(dot(gradient, gradient))

        relative_v = self._pair_difference(v)
        eddy_viscosity = viscosity.eddy * dot(relative_v, self._offset).abs()[:, None]
        pair_viscosity = eddy_viscosity.clamp_min(viscosity.minimum).clamp_max(viscosity.maximum)

        virial = wall_virial - self._over_neighbours(slope * symmetric_outer(self._offset))
        return DfsphTerms(
            density=density,
            diagonal=diagonal,
            density_rate=self.density_rate(Smoothing.CUBIC, v, wall_gradient),
            viscous_acceleration=self._over_neighbours(2 * slope * pair_viscosity * relative_v),
            virial_deficit=virial_deficit(virial, fades=fades),
        )
