"""DFSPH's two pressure solves (Bender and Koschier, 2015). Lengths are in particle spacings.

Both seek an impulse k = p dt for each particle. The rest density is 1, and a particle's density is
taken as 1 too wherever the paper divides by it. The impulses change the velocities by

    Δv_i = -Σ_j (k_i + k_j) ∇W_ij,

and must leave no particle compressed: source_i + Dρ_i/Dt ≤ 0. The paper's stiffness κ_i is
k_i / dt, and its factor α_i is one over the diagonal of that system. An iteration is

    k_i ← max(0, k_i + ω α_i (source_i + Dρ_i/Dt) + β (k_i - the k_i before)),

with Dρ_i/Dt taken after the impulses so far, a damping ω and a momentum β. That loop is
`SphOperators.solve_pressure`, since each backend fuses it in its own way.

The two solves differ in their source. In the density solve it is (ρ_i - 1) / dt, of which an excess
may count only in part. In the divergence solve it is 0 inside the liquid. For a particle well below
the rest density, as at the surface, it is that same negative rate, which leaves room to compress.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from volfluid.core.maths.iteration import Lookahead
from volfluid.core.maths.rows import top_speed
from volfluid.core.maths.tensors import fixed_mean
from volfluid.solvers.sph.coupling import SolidCoupling
from volfluid.solvers.sph.jostling import has_calmed
from volfluid.solvers.sph.operators.reference import (
    DfsphTerms,
    JacobiSettings,
    PressureProblem,
    PressureSolution,
)
from volfluid.solvers.sph.workspace import SphContext

# The iteration is damped Jacobi with heavy-ball momentum, from a warm start. These three values are
# empirical. Each trades fewer iterations against the risk of overshooting.
_JACOBI_DAMPING = 0.6
_JACOBI_MOMENTUM = 0.6
# The share of the last step's pressure that the density solve starts from. Only compression counts
# as an error, so a guess that is too high can be accepted with no iteration.
_WARM_START = 0.8

_LEAST_DIAGONAL = 0.02  # bounds the impulse of a particle that has hardly any neighbours
_SUBMERGED_DENSITY = 0.97  # a particle below this density has room to be compressed into

# A step undoes a compression at the rate excess / dt. One fast particle shortens the step, and all
# the rest would then expand that much faster. So a step undoes only a part of it, once any particle
# has over this many times the reference speed.
_RUNAWAY_SPEED = 2.0
# In calm liquid a step undoes only this share, or the solve's own errors would keep it stirred.
_CALM_CORRECTION = 0.5
_CALM_SPEED = 0.25  # of the reference speed; liquid is calm if no particle is faster

# Iterations that are queued on the device beyond the last step's count. The kernel of one that
# comes after convergence changes nothing.
_SPARE_ITERATIONS = 2


@dataclass(frozen=True)
class Lookaheads:
    """How many iterations each solve took in the last step. No result depends on them."""

    divergence: Lookahead = field(default_factory=lambda: Lookahead(_SPARE_ITERATIONS))
    density: Lookahead = field(default_factory=lambda: Lookahead(_SPARE_ITERATIONS))
    shift: Lookahead = field(default_factory=lambda: Lookahead(_SPARE_ITERATIONS))


class PressureSystem:
    """The matrix that the solves of one step share, and their source terms.

    Both solves let the free `solids` yield to the impulses, and leave them with the reaction.

    Attributes:
        density: (N,) with the walls' share.
        tolerance: of a solve's mean residual, which is a density per second.
        is_submerged: (N,) which particles have their full density, or nearly.
    """

    def __init__(
        self,
        sph: SphContext,
        terms: DfsphTerms,
        solids: SolidCoupling | None,
        lookaheads: Lookaheads,
    ) -> None:
        self._sph = sph
        self._solids = solids
        self._lookaheads = lookaheads
        self.tolerance = sph.model.settings.fluid.tolerance * sph.control.pace / sph.dt

        diagonal = terms.diagonal
        if solids:
            diagonal = diagonal + solids.diagonal()
        self._gain = _JACOBI_DAMPING / diagonal.clamp_min(_LEAST_DIAGONAL)

        self.density = terms.density + sph.contact.density
        self._density_rate = terms.density_rate
        self._excess_rate = (self.density - 1) / sph.dt  # the excess, per second of this step

    @property
    def is_submerged(self) -> Tensor:
        return self.density > _SUBMERGED_DENSITY

    def correct_divergence_error(self) -> PressureSolution:
        """Stop the velocities at the start of the step from compressing the liquid."""
        sph = self._sph
        # A particle at the surface may be compressed, as far as the rest density.
        has_room = self.density < _SUBMERGED_DENSITY
        source = torch.where(has_room, self._excess_rate, 0.0)
        residual = source + self._density_rate
        if self._solids:
            residual = residual - self._solids.density_loss_rate()

        problem = PressureProblem(
            sph.state.particles.velocities,
            sph.contact.gradient,
            source=source,
            guess=torch.zeros_like(residual),
            initial_residual=residual,
            solids=self._solids,
        )
        return self.solve(problem, self.tolerance, self._lookaheads.divergence)

    def correct_density_error(self, predicted: Tensor, divergence_free: Tensor) -> PressureSolution:
        """Find the pressure under which no particle ends the step above the rest density.

        Args:
            predicted: the (N, 3) velocities after all other forces.
            divergence_free: the (N, 3) velocities before those forces. If their top speed is over
                `_RUNAWAY_SPEED` times the reference speed, less of the excess density is undone.

        Returns:
            The solution. Its error is a density, and not a rate: the mean excess that steps like
            this one would maintain. If a runaway particle has made the step leave more than that,
            it is what the step leaves.
        """
        sph = self._sph

        # The correction is the share of the excess density that this step undoes.
        max_correction = sph.control.pace * (
            _CALM_CORRECTION if has_calmed(sph, _CALM_SPEED) else 1.0
        )
        speed_limit = _RUNAWAY_SPEED * sph.state.speeds.reference
        correction = (speed_limit / top_speed(divergence_free)).clamp_max(max_correction)
        rate = self._excess_rate
        source = torch.minimum(correction * rate, rate)  # a deficit stays whole

        guess = _WARM_START * sph.last_impulse
        problem = PressureProblem(
            predicted, sph.contact.gradient, source, guess, solids=self._solids
        )
        solution = self.solve(problem, self.tolerance, self._lookaheads.density)

        # Steps that undo only half of the excess let their errors add up to twice the size.
        error = solution.error * sph.dt / max_correction
        if sph.state.speeds.fastest > speed_limit:  # only a runaway costs this read-back
            spared = (1 - correction) * (self.density - 1).clamp_min(0)
            error = max(error, solution.error * sph.dt + fixed_mean(spared))
        return solution._replace(error=error)

    def solve(
        self,
        problem: PressureProblem,
        tolerance: float,
        lookahead: Lookahead,
        *,
        allows_tension: bool = False,
    ) -> PressureSolution:
        """Iterate until the mean error is within the `tolerance`.

        With `allows_tension`, the impulses may pull as well as push.
        """
        settings = JacobiSettings(
            self._gain, _JACOBI_MOMENTUM, allows_tension, tolerance, lookahead
        )
        return self._sph.operators.solve_pressure(problem, settings)
