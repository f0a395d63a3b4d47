"""The backward passes of the compiled SPH operators, for one step's neighbours.

`grad_y` is the gradient of the loss with respect to y. Each `*_backward` takes an operator's inputs
and the gradients of its results, and returns the gradients of the positions and of those inputs.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.tensors import VOIGT_INDEX, fixed_sum, symmetric_times
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import vector_jacobian_product
from volfluid.core.pytorch.transfer import constant
from volfluid.core.runtime import floats
from volfluid.solvers.sph.operators import adjoint_kernels
from volfluid.solvers.sph.operators.compiled import CompiledOperators, JacobiIterate
from volfluid.solvers.sph.operators.reference import (
    INERTIA_REGULARISER,
    DfsphTerms,
    JacobiSettings,
    PairViscosity,
    PressureProblem,
    Spin,
    virial_deficit,
)

_CUBIC = Smoothing.CUBIC
_TERMS_PER_LAUNCH = 32  # bounds the table that `pressure_adjoint` gathers from, to 512 B a particle
_HALVE_MIXED = 1, 1, 1, 0.5, 0.5, 0.5  # a symmetric tensor's mixed values each stand for two


class _PressureTerm(NamedTuple):
    """The sum Σ_i k_i (Dρ/Dt)_i for the velocities u. It is also Σ_i u_i·(∇k)_i."""

    u: Tensor  # (N, 3)
    k: Tensor  # (N,)


class _Motion(NamedTuple):
    """Velocities, and the rigid rotation that is taken out of them around each particle."""

    v: Tensor  # (N, 3)
    spin: Tensor  # (N, 3)


class Adjoints:
    """Backward passes over the neighbours and slopes that some `operators` hold, and must keep."""

    def __init__(self, operators: CompiledOperators) -> None:
        self._operators = operators
        self._x = operators.x
        self._particles = adjoint_kernels.SortedParticles(operators.lists, operators.x)
        self._zeros = torch.zeros_like(operators.x)

    def density_backward(self, kind: Smoothing, grad_density: Tensor) -> tuple[Tensor]:
        return (self._density_adjoint(kind, grad_density, torch.zeros_like(grad_density)),)

    def density_rate_backward(
        self, kind: Smoothing, v: Tensor, wall_gradient: Tensor, grad_rate: Tensor
    ) -> tuple[Tensor, ...]:
        """Return the gradients of x, v and the wall gradient."""
        grad_x, grad_wall = self._pressure_adjoint(kind, [_PressureTerm(v, grad_rate)])
        grad_v = self._operators.apply_pressure(kind, self._zeros, -grad_rate, wall_gradient)
        return grad_x, grad_v, grad_wall

    def pressure_backward(
        self, kind: Smoothing, impulse: Tensor, wall_gradient: Tensor, grad_v: Tensor
    ) -> tuple[Tensor, ...]:
        """Return the gradients of x, v, the impulse and the wall gradient."""
        grad_x, grad_wall = self._pressure_adjoint(kind, [_PressureTerm(grad_v, -impulse)])
        grad_impulse = -self._operators.density_rate(kind, grad_v, wall_gradient)
        return grad_x, grad_v, grad_impulse, grad_wall

    def stress_backward(
        self, impulse: Tensor, wall_gradient: Tensor, grad_v: Tensor
    ) -> tuple[Tensor, ...]:
        """Return the gradients of x, v, the impulse and the wall gradient."""
        grad_impulse_at_wall, grad_wall = vector_jacobian_product(
            lambda tensor, vector: [symmetric_times(tensor, vector)],
            (impulse, wall_gradient),
            [-grad_v],
        )
        negated_grad_x, _ = self._stress_adjoint(impulse, grad_v)
        grad_impulse = grad_impulse_at_wall - self._stress_tensor_adjoint(grad_v)
        return -negated_grad_x, grad_v, grad_impulse, grad_wall

    def solve_backward(
        self,
        problem: PressureProblem,
        settings: JacobiSettings,
        history: list[JacobiIterate],
        grad_v: Tensor,
        grad_impulse: Tensor,
    ) -> tuple[Tensor, ...]:
        """Go back through a pressure solve's iterations, from the last to the first.

        Return the gradients of x, the gain, and the first five fields of the `problem`.
        """
        density_rate = self._operators.density_rate
        wall = problem.wall_gradient
        momentum = settings.momentum
        zeros = torch.zeros_like(grad_impulse)
        grad_log_gain = zeros
        grad_source = zeros
        grad_initial_residual = zeros
        later_grad_update = zeros  # of the update n + 1, which has the guess n in its momentum

        # The result is the last guess, applied to the velocities.
        terms = [_PressureTerm(grad_v, -history[-1].impulse)]
        grad_impulse = grad_impulse - density_rate(_CUBIC, grad_v, wall)

        # Update n made the next guess from this one and the previous one.
        for n in reversed(range(len(history) - 1)):
            corrected_v, impulse = history[n]
            next_impulse = history[n + 1].impulse
            previous_impulse = history[max(n - 1, 0)].impulse

            grad_update = grad_impulse
            if not settings.allows_tension:
                grad_update = torch.where(next_impulse > 0, grad_update, 0.0)  # the clamp
            gain_times_residual = next_impulse - impulse
            gain_times_residual.sub_(impulse - previous_impulse, alpha=momentum)
            grad_log_gain = grad_log_gain.addcmul(grad_update, gain_times_residual)

            own_weight = 1 + momentum if n > 0 else 1.0
            grad_impulse = (grad_update * own_weight).sub_(later_grad_update, alpha=momentum)
            later_grad_update = grad_update

            grad_residual = settings.gain * grad_update
            if n == 0 and problem.initial_residual is not None:
                grad_initial_residual = grad_residual
            else:
                grad_corrected_v = self._pressure_gradient(grad_residual, wall)
                terms.append(_PressureTerm(corrected_v, grad_residual))
                terms.append(_PressureTerm(grad_corrected_v, -impulse))
                grad_v = grad_v + grad_corrected_v
                grad_source = grad_source + grad_residual
                grad_impulse -= density_rate(_CUBIC, grad_corrected_v, wall)

        grad_x, grad_wall = self._pressure_adjoint(_CUBIC, terms)
        grad_gain = grad_log_gain / settings.gain
        return (
            grad_x,
            grad_gain,
            grad_v,
            grad_wall,
            grad_source,
            grad_impulse,
            grad_initial_residual,
        )

    def laplacian_backward(
        self, kind: Smoothing, v: Tensor, grad_laplacian: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the gradients of x and v."""
        unit_viscosity = PairViscosity(minimum=1.0, eddy=0.0, maximum=1.0)
        grad_x, grad_v, _ = self._viscosity_adjoint(kind, unit_viscosity, grad_laplacian, v)
        return grad_x, grad_v

    def spin_backward(
        self, v: Tensor, spin: Spin, grad_spin: Tensor, grad_strain: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the gradients of x and v, for a fit with the cubic spline."""
        motion = _Motion(v, spin.angular_velocity)

        # The strain is least at the fitted spin, so the spin's own change drops out of it.
        is_strained = spin.strain_rate > 1e-9  # else it is at the floor that the fit gives it
        weight = torch.where(is_strained, grad_strain / (-2 * spin.strain_rate), 0.0)
        strain_grad_x, half_strain_grad_v = self._strain_adjoint(_CUBIC, weight, motion, motion)

        # The angular velocity solves a linear system, whose adjoint has the same matrix.
        moments = self._second_moments()
        trace = INERTIA_REGULARISER - moments[:, :3].sum(1, keepdim=True)
        as_matrices = moments[:, constant(VOIGT_INDEX, moments.device, torch.int64)]
        inertia = as_matrices + torch.diag_embed(trace.expand(-1, 3))
        adjoint = _Motion(self._zeros, floats(torch.linalg.solve(inertia, grad_spin)))
        ones = torch.ones_like(spin.strain_rate)
        spin_grad_x, spin_grad_v = self._strain_adjoint(_CUBIC, ones, adjoint, motion)

        return strain_grad_x + spin_grad_x, 2 * half_strain_grad_v + spin_grad_v

    def viscous_force_backward(
        self, kind: Smoothing, v: Tensor, grad_force: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the gradients of x and v. The force is symmetric in `v` and `grad_force`."""
        adjoint = _Motion(grad_force, self._operators.spin(kind, grad_force).angular_velocity)
        motion = _Motion(v, self._operators.spin(kind, v).angular_velocity)
        return self._strain_adjoint(kind, v.new_full((len(v),), 2.0), adjoint, motion)

    def dfsph_terms_backward(
        self,
        v: Tensor,
        wall_gradient: Tensor,
        wall_virial: Tensor,
        viscosity: PairViscosity,
        *gradients: Tensor,
        fades: bool,
    ) -> tuple[Tensor, ...]:
        """Return the gradients of x, v, the walls' gradient and virial, and the least viscosity."""
        grad = DfsphTerms(*gradients)

        # The diagonal has |Σ ∇W_ij + w_i|², and that sum is the pressure gradient of k = 1/2.
        half = torch.full_like(grad.density, 0.5)
        gradient_sum = self._operators.density_gradient(_CUBIC, wall_gradient)
        grad_gradient_sum = gradient_sum * (2 * grad.diagonal[:, None])
        terms = [_PressureTerm(v, grad.density_rate), _PressureTerm(grad_gradient_sum, half)]
        grad_x, grad_wall = self._pressure_adjoint(_CUBIC, terms)
        grad_wall = grad_wall + 0.5 * grad_gradient_sum
        grad_x += self._density_adjoint(_CUBIC, grad.density, grad.diagonal)

        viscous_grad_x, grad_v, grad_minimum = self._viscosity_adjoint(
            _CUBIC, viscosity, grad.viscous_acceleration, v
        )
        grad_v += self._pressure_gradient(grad.density_rate, wall_gradient)

        # The virial is a stress sum in which the positions are also the velocities.
        virial = wall_virial - self._second_moments()
        (grad_virial,) = vector_jacobian_product(
            lambda tensor: [virial_deficit(tensor, fades=fades)], [virial], [grad.virial_deficit]
        )
        stress = grad_virial * constant(_HALVE_MIXED, v.device)
        as_positions, as_velocities = self._stress_adjoint(stress, self._x)
        grad_x += viscous_grad_x - as_positions - as_velocities

        return grad_x, grad_v, grad_wall, grad_virial, fixed_sum(grad_minimum).cpu()

    def _pressure_gradient(self, k: Tensor, wall_gradient: Tensor) -> Tensor:
        """Return Σ (k_i + k_j) ∇W_ij + k_i w_i, which is the transpose of the density's rate."""
        return self._operators.apply_pressure(_CUBIC, self._zeros, -k, wall_gradient)

    def _second_moments(self) -> Tensor:
        """Return Σ s_ij x_ij ⊗ x_ij as (N, 6), with the cubic spline."""
        return self._stress_tensor_adjoint(self._x) * constant(_HALVE_MIXED, self._x.device)

    # The rest launch the kernels of the same names, which say what each one differentiates.

    def _density_adjoint(self, kind: Smoothing, a: Tensor, b: Tensor) -> Tensor:
        grad_x = torch.empty_like(self._x)
        adjoint_kernels.density_adjoint(int(kind), self._particles, a, b, grad_x)
        return grad_x

    def _pressure_adjoint(
        self, kind: Smoothing, terms: list[_PressureTerm]
    ) -> tuple[Tensor, Tensor]:
        """Return the derivatives of the terms' sum with respect to x and the wall gradient."""
        grad_x = self._zeros
        part = torch.empty_like(self._x)
        for first in range(0, len(terms), _TERMS_PER_LAUNCH):
            chunk = terms[first : first + _TERMS_PER_LAUNCH]
            if len(chunk) % 2:  # a row of the table holds two terms
                chunk.append(_PressureTerm(self._zeros, self._zeros[:, 0]))
            columns = [column for u, k in chunk for column in (u, k[:, None])]
            table = torch.cat(columns, 1).view(-1, 8)
            rows = len(chunk) // 2
            adjoint_kernels.pressure_adjoint(int(kind), self._particles, table, rows, part)
            grad_x = grad_x + part

        grad_wall = self._zeros
        for u, k in terms:
            grad_wall = grad_wall.addcmul(u, k[:, None])
        return grad_x, grad_wall

    def _stress_adjoint(self, k: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        grad_x = torch.empty_like(u)
        grad_u = torch.empty_like(u)
        adjoint_kernels.stress_adjoint(self._particles, k, u, grad_x, grad_u)
        return grad_x, grad_u

    def _stress_tensor_adjoint(self, u: Tensor) -> Tensor:
        grad_k = u.new_empty((len(u), 6))
        adjoint_kernels.stress_tensor_adjoint(self._particles, u, grad_k)
        return grad_k

    def _viscosity_adjoint(
        self, kind: Smoothing, viscosity: PairViscosity, u: Tensor, v: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        product = _velocity_product(u, v)
        grad_minimum = u.new_empty(len(u))
        adjoint_kernels.viscosity_adjoint(
            int(kind), self._particles, tuple(viscosity), product, grad_minimum
        )
        return product.grad_x, product.grad_v, grad_minimum

    def _strain_adjoint(
        self, kind: Smoothing, a: Tensor, first: _Motion, second: _Motion
    ) -> tuple[Tensor, Tensor]:
        product = _velocity_product(first.v, second.v)
        adjoint_kernels.strain_adjoint(
            int(kind), self._particles, a, first.spin, second.spin, product
        )
        return product.grad_x, product.grad_v


def _velocity_product(u: Tensor, v: Tensor) -> adjoint_kernels.VelocityProduct:
    grad_x, grad_v = u.new_empty((2, *u.shape))
    return adjoint_kernels.VelocityProduct(u, v, grad_x, grad_v)
