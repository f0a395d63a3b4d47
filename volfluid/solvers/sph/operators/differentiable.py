"""The compiled neighbour operators, with gradients that are compiled too.

Each operator gives the same bytes as in `CompiledNeighbours`. A pressure solve is differentiated
through the iterations that it took, since it stops long before it has converged.
"""

import functools

import torch
from torch import Tensor

from volfluid.core.maths.autograd import attached, pulled_back, value_of
from volfluid.core.maths.tensors import fixed_sum, times
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.runtime import floats
from volfluid.core.transfer import ReadBack, constant
from volfluid.solvers.sph.operators import adjoints
from volfluid.solvers.sph.operators.compiled import CompiledNeighbours
from volfluid.solvers.sph.operators.reference import (
    LEAST_MOMENT,
    DfsphTerms,
    Friction,
    Neighbours,
    Projected,
    Projection,
    Relaxation,
    Spin,
    skew_of,
)

_CUBIC = Smoothing.CUBIC
_MOST_TERMS = 32  # of `of_pressure` in one launch
_AS_MATRIX = (0, 5, 4), (5, 1, 3), (4, 3, 2)  # where a symmetric tensor keeps each entry
_HALVED = 1, 1, 1, 0.5, 0.5, 0.5  # a symmetric tensor's mixed values each stand for two
Term = tuple[Tensor, Tensor]  # (N, 3) u and (N,) k of `adjoints.of_pressure`


class _Sums:
    """The `adjoints` as functions, for one step's neighbours."""

    def __init__(self, plain: CompiledNeighbours) -> None:
        assert plain.rows is not None
        self.plain, self.x = plain, plain.x
        self._cloud, self.none = adjoints.Cloud(plain.rows, plain.x), torch.zeros_like(plain.x)

    def gradient(self, kind: Smoothing, k: Tensor, wall: Tensor) -> Tensor:
        """Return Σ (k_i + k_j) ∇W_ij + k_i wall_i, the transpose of the divergence."""
        return self.plain.apply_pressure(kind, self.none, -k, wall)

    def of_density(self, kind: Smoothing, a: Tensor, b: Tensor) -> Tensor:
        adjoints.of_density(int(kind), self._cloud, a, b, out := torch.empty_like(self.x))
        return out

    def of_pressure(self, kind: Smoothing, terms: list[Term]) -> tuple[Tensor, Tensor]:
        """Differentiate the sum of each k·divergence(u) by the positions and by the walls."""
        by_x, by_wall, out = self.none, self.none, torch.empty_like(self.x)
        for first in range(0, len(terms), _MOST_TERMS):
            some = terms[first : first + _MOST_TERMS]
            some += [(self.none, self.none[:, 0])] * (len(some) % 2)
            table = torch.cat([part for u, k in some for part in (u, k[:, None])], 1)
            adjoints.of_pressure(int(kind), self._cloud, table.view(-1, 8), len(some) // 2, out)
            by_x = by_x + out
        for u, k in terms:
            by_wall = by_wall.addcmul(u, k[:, None])
        return by_x, by_wall

    def of_stress(self, k: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        by_x, by_u = torch.empty_like(u), torch.empty_like(u)
        adjoints.of_stress(self._cloud, k, u, by_x, by_u)
        return by_x, by_u

    def moments(self, u: Tensor) -> Tensor:
        adjoints.moments(self._cloud, u, out := u.new_empty((len(u), 6)))
        return out

    def second_moments(self) -> Tensor:
        """Return Σ s_ij x_ij ⊗ x_ij, with the cubic spline."""
        return self.moments(self.x) * constant(_HALVED, self.x.device)

    def of_friction(
        self, kind: Smoothing, friction: Friction, u: Tensor, v: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        slips, by_least = adjoints.Slips(u, v, *u.new_empty((2, *u.shape))), u.new_empty(len(u))
        adjoints.of_friction(int(kind), self._cloud, tuple(friction), slips, by_least)
        return slips.by_x, slips.by_v, by_least

    def of_strain(self, kind: Smoothing, a: Tensor, u: Term, v: Term) -> tuple[Tensor, Tensor]:
        """Here `u` and `v` are each a velocity and its spin."""
        slips = adjoints.Slips(u[0], v[0], *a.new_empty((2, len(a), 3)))
        adjoints.of_strain(int(kind), self._cloud, a, u[1], v[1], slips)
        return slips.by_x, slips.by_v


def _back_through_solve(
    sums: _Sums, problem: Projection, how: Relaxation, tried: list[Term], by_v: Tensor, by_k: Tensor
) -> tuple[Tensor, ...]:
    """Go back through the velocities and the impulses that a solve has `tried`.

    Return the gradients of the positions, the gain, and the first five fields of the `problem`.
    """
    divergence, wall, momentum = sums.plain.divergence, problem.wall, how.momentum
    by_gain = by_excess = by_residual = later = torch.zeros_like(by_k)
    terms, by_k = [(by_v, -tried[-1][1])], by_k - divergence(_CUBIC, by_v, wall)
    for n in reversed(range(len(tried) - 1)):
        (pushed, k), after, before = tried[n], tried[n + 1][1], tried[max(n - 1, 0)][1]
        own = by_k if how.pulls else by_k * (after > 0)
        by_gain = by_gain.addcmul(own, (after - k).sub_(k - before, alpha=momentum))
        by_k = (own * (1 + momentum * (n > 0))).sub_(later, alpha=momentum)
        rate, later = how.gain * own, own
        if n == 0 and problem.residual is not None:
            by_residual = rate
        else:
            by_pushed = sums.gradient(_CUBIC, rate, wall)
            terms += [(pushed, rate), (by_pushed, -k)]
            by_v, by_excess = by_v + by_pushed, by_excess + rate
            by_k -= divergence(_CUBIC, by_pushed, wall)
    by_x, by_wall = sums.of_pressure(_CUBIC, terms)
    return by_x, by_gain / how.gain, by_v, by_wall, by_excess, by_k, by_residual


class DifferentiableNeighbours(Neighbours):
    """`CompiledNeighbours` that keep each step's lists for the way back."""

    def __init__(self) -> None:
        self._plain = CompiledNeighbours()

    def sort(self, x: Tensor) -> tuple[Tensor, Tensor]:
        self._plain = self._plain.with_own_buffers()
        order, _ = self._plain.sort(floats(x))
        self._x = x.index_select(0, order)
        return order, self._x

    def connect(self, trip: ReadBack) -> None:
        self._plain.connect(trip)
        self._sums = _Sums(self._plain)

    def density(self, kind: Smoothing) -> Tensor:
        sums, found = self._sums, self._plain.density(kind)

        def pullback(by_density: Tensor) -> list[Tensor]:
            return [sums.of_density(kind, by_density, torch.zeros_like(by_density))]

        return found if kind == Smoothing.VISCOUS else attached([found], [self._x], pullback)[0]

    def project(self, problem: Projection, how: Relaxation) -> Projected:
        v, wall, excess, start, residual, movers = problem
        inputs = self._x, how.gain, v, wall, excess - movers.flux() if movers else excess, start
        known = None if residual is None else floats(residual)
        guess = floats(start).clone()  # which the solve uses up
        plain = Projection(floats(v), floats(wall), floats(excess), guess, known, movers)
        sums, how = self._sums, how._replace(gain=floats(how.gain))
        tried: list[Term] = []
        with torch.no_grad():
            found = self._plain.project(plain, how, tried)
        del tried[found.iterations + 1 :]
        pullback = functools.partial(_back_through_solve, sums, plain, how, tried)
        pushed, k = attached((found.v, found.k), (*inputs, residual), pullback)
        return found._replace(v=pushed, k=k)

    def apply_pressure(self, kind: Smoothing, v: Tensor, k: Tensor, wall: Tensor) -> Tensor:
        sums, inputs = self._sums, (self._x, v, k, wall)
        v, k, wall = map(floats, inputs[1:])

        def pullback(by_v: Tensor) -> tuple[Tensor, ...]:
            by_x, by_wall = sums.of_pressure(kind, [(by_v, -k)])
            return by_x, by_v, -sums.plain.divergence(kind, by_v, wall), by_wall

        return attached([self._plain.apply_pressure(kind, v, k, wall)], inputs, pullback)[0]

    def laplacian(self, kind: Smoothing, v: Tensor) -> Tensor:
        sums, plain = self._sums, floats(v)

        def pullback(by_result: Tensor) -> tuple[Tensor, ...]:
            return sums.of_friction(kind, Friction(1.0, 0.0, 1.0), by_result, plain)[:2]

        return attached([self._plain.laplacian(kind, plain)], (self._x, v), pullback)[0]

    def spin(self, kind: Smoothing, v: Tensor) -> Spin:
        assert kind == _CUBIC
        sums, plain = self._sums, floats(v)
        rate, strain = self._plain.spin(kind, plain)

        def pullback(by_rate: Tensor, by_strain: Tensor) -> tuple[Tensor, Tensor]:
            """The strain is least at the fitted spin, so that the spin's own change drops out."""
            own = plain, rate
            x, v = sums.of_strain(kind, by_strain * (strain > 1e-9) / (-2 * strain), own, own)
            second = sums.second_moments()
            trace = LEAST_MOMENT - second[:, :3].sum(1, keepdim=True)
            inertia = second[:, constant(_AS_MATRIX, second.device, torch.int64)]
            turn = torch.linalg.solve(inertia + torch.diag_embed(trace.expand(-1, 3)), by_rate)
            more = sums.of_strain(kind, torch.ones_like(strain), (sums.none, floats(turn)), own)
            return x + more[0], 2 * v + more[1]

        return Spin(*attached((rate, strain), (self._x, v), pullback))

    def viscous_force(self, kind: Smoothing, v: Tensor) -> Tensor:
        sums, plain = self._sums, floats(v)

        def pullback(by_force: Tensor) -> tuple[Tensor, Tensor]:
            spun = ((one, sums.plain.spin(kind, one).rate) for one in (by_force, plain))
            return sums.of_strain(kind, plain.new_full((len(plain),), 2.0), *spun)

        return attached([self._plain.viscous_force(kind, plain)], (self._x, v), pullback)[0]

    def apply_stress(self, v: Tensor, k: Tensor, wall: Tensor) -> Tensor:
        sums, inputs = self._sums, (self._x, v, k, wall)
        v, k, wall = map(floats, inputs[1:])

        def pullback(by_v: Tensor) -> tuple[Tensor, ...]:
            by_k, by_wall = pulled_back(lambda *both: [times(*both)], (k, wall), [-by_v])
            return -sums.of_stress(k, by_v)[0], by_v, by_k - sums.moments(by_v), by_wall

        return attached([self._plain.apply_stress(v, k, wall)], inputs, pullback)[0]

    def dfsph_terms(
        self, v: Tensor, wall: Tensor, wall_virial: Tensor, friction: Friction
    ) -> DfsphTerms:
        sums, inputs = self._sums, (self._x, v, wall, wall_virial, friction.least)
        v, wall, wall_virial = map(floats, (v, wall, wall_virial))
        friction = friction._replace(least=value_of(friction.least))

        def pullback(*gradients: Tensor) -> tuple[Tensor, ...]:
            by = DfsphTerms(*gradients)
            half = torch.full_like(by.density, 0.5)
            by_own = sums.gradient(_CUBIC, half, 2 * wall) * (2 * by.stiffness[:, None])
            by_x, by_wall = sums.of_pressure(_CUBIC, [(v, by.divergence), (by_own, half)])
            by_x += sums.of_density(_CUBIC, by.density, by.stiffness)
            rubbed, by_v, by_least = sums.of_friction(_CUBIC, friction, by.friction, v)
            virial = wall_virial - sums.second_moments()
            (by_virial,) = pulled_back(lambda one: [skew_of(one)], [virial], [by.skew])
            bent, stretched = sums.of_stress(by_virial * constant(_HALVED, v.device), sums.x)
            by_x += rubbed - bent - stretched
            by_v += sums.gradient(_CUBIC, by.divergence, wall)
            return by_x, by_v, by_wall + 0.5 * by_own, by_virial, fixed_sum(by_least).cpu()

        found = self._plain.dfsph_terms(v, wall, wall_virial, friction)
        return DfsphTerms(*attached(found, inputs, pullback))
