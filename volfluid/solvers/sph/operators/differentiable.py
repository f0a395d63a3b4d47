"""The compiled SPH operators, joined to torch's graph by their compiled backward passes.

Each operator gives the same bytes as in `CompiledOperators`. A pressure solve is differentiated
through the iterations that it took, since it stops long before it has converged.
"""

from functools import partial

import torch
from torch import Tensor

from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import value_of, with_pullback
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.core.runtime import floats
from volfluid.solvers.sph.operators.adjoints import Adjoints
from volfluid.solvers.sph.operators.compiled import CompiledOperators, JacobiIterate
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


class DifferentiableOperators(SphOperators):
    """`CompiledOperators` that keep each step's neighbour lists for the backward pass."""

    def __init__(self) -> None:
        self._forward = CompiledOperators()

    def sort(self, x: Tensor) -> tuple[Tensor, Tensor]:
        self._forward = self._forward.with_own_buffers()
        order, _ = self._forward.sort(floats(x))
        self._x = x.index_select(0, order)
        return order, self._x

    def list_pairs(self, batch: ReadBackBatch) -> None:
        self._forward.list_pairs(batch)
        self._adjoints = Adjoints(self._forward)

    def components(self) -> Tensor:
        return self._forward.components()

    def density(self, kind: Smoothing) -> Tensor:
        density = self._forward.density(kind)
        if kind == Smoothing.VISCOUS:  # it has slopes, but no weight
            return density
        pullback = partial(self._adjoints.density_backward, kind)
        return with_pullback([density], [self._x], pullback)[0]

    def density_rate(self, kind: Smoothing, v: Tensor, wall_gradient: Tensor) -> Tensor:
        plain_v = floats(v)
        plain_wall = floats(wall_gradient)
        rate = self._forward.density_rate(kind, plain_v, plain_wall)
        pullback = partial(self._adjoints.density_rate_backward, kind, plain_v, plain_wall)
        return with_pullback([rate], (self._x, v, wall_gradient), pullback)[0]

    def apply_pressure(
        self, kind: Smoothing, v: Tensor, impulse: Tensor, wall_gradient: Tensor
    ) -> Tensor:
        plain_impulse = floats(impulse)
        plain_wall = floats(wall_gradient)
        result = self._forward.apply_pressure(kind, floats(v), plain_impulse, plain_wall)
        pullback = partial(self._adjoints.pressure_backward, kind, plain_impulse, plain_wall)
        return with_pullback([result], (self._x, v, impulse, wall_gradient), pullback)[0]

    def apply_stress(self, v: Tensor, impulse: Tensor, wall_gradient: Tensor) -> Tensor:
        plain_impulse = floats(impulse)
        plain_wall = floats(wall_gradient)
        result = self._forward.apply_stress(floats(v), plain_impulse, plain_wall)
        pullback = partial(self._adjoints.stress_backward, plain_impulse, plain_wall)
        return with_pullback([result], (self._x, v, impulse, wall_gradient), pullback)[0]

    def solve_pressure(
        self, problem: PressureProblem, settings: JacobiSettings
    ) -> PressureSolution:
        inputs = (
            self._x,
            settings.gain,
            problem.v,
            problem.wall_gradient,
            total_source(problem, None),
            problem.guess,
            problem.initial_residual,
        )
        residual = problem.initial_residual
        plain_settings = settings._replace(gain=floats(settings.gain))
        plain_problem = PressureProblem(
            v=floats(problem.v),
            wall_gradient=floats(problem.wall_gradient),
            source=floats(problem.source),
            guess=floats(problem.guess).clone(),  # which the solve overwrites
            initial_residual=None if residual is None else floats(residual),
            solids=problem.solids,
        )

        history: list[JacobiIterate] = []
        with torch.no_grad():
            solution = self._forward.solve_pressure(plain_problem, plain_settings, history)
        del history[solution.iterations + 1 :]  # those were queued ahead, and did nothing

        pullback = partial(self._adjoints.solve_backward, plain_problem, plain_settings, history)
        v, impulse = with_pullback((solution.v, solution.impulse), inputs, pullback)
        return solution._replace(v=v, impulse=impulse)

    def laplacian(self, kind: Smoothing, v: Tensor) -> Tensor:
        plain_v = floats(v)
        result = self._forward.laplacian(kind, plain_v)
        pullback = partial(self._adjoints.laplacian_backward, kind, plain_v)
        return with_pullback([result], (self._x, v), pullback)[0]

    def spin(self, kind: Smoothing, v: Tensor) -> Spin:
        assert kind == Smoothing.CUBIC, "only the cubic spline's spin has a backward pass"
        plain_v = floats(v)
        spin = self._forward.spin(kind, plain_v)
        pullback = partial(self._adjoints.spin_backward, plain_v, spin)
        return Spin(*with_pullback(spin, (self._x, v), pullback))

    def viscous_force(self, kind: Smoothing, v: Tensor) -> Tensor:
        plain_v = floats(v)
        force = self._forward.viscous_force(kind, plain_v)
        pullback = partial(self._adjoints.viscous_force_backward, kind, plain_v)
        return with_pullback([force], (self._x, v), pullback)[0]

    def dfsph_terms(
        self,
        v: Tensor,
        wall_gradient: Tensor,
        wall_virial: Tensor,
        viscosity: PairViscosity,
        *,
        fades: bool = True,
    ) -> DfsphTerms:
        plain_viscosity = viscosity._replace(minimum=value_of(viscosity.minimum))
        plain = floats(v), floats(wall_gradient), floats(wall_virial), plain_viscosity
        terms = self._forward.dfsph_terms(*plain, fades=fades)

        inputs = self._x, v, wall_gradient, wall_virial, viscosity.minimum
        pullback = partial(self._adjoints.dfsph_terms_backward, *plain, fades=fades)
        return DfsphTerms(*with_pullback(terms, inputs, pullback))
