"""The hand-written backward passes of the solver, against autograd through the float64 twins."""

import pytest
import torch

import volfluid as vf
from tests.shapes import block
from volfluid.core.maths.iteration import Lookahead
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.resolving import resolve_boundaries
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.sph.operators.differentiable import DifferentiableOperators
from volfluid.solvers.sph.operators.reference import (
    JacobiSettings,
    PairViscosity,
    PressureProblem,
    SphOperators,
)
from volfluid.solvers.walls.differentiable import DifferentiableWalls
from volfluid.solvers.walls.reference import Walls, wall_profile

pytestmark = pytest.mark.kernels
CUBIC, MULLER, NEAR, VISCOUS = Smoothing


def random(seed, *shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed)) - 0.5


def gradients(function, inputs, dtype):
    """Return those of a random sum of the function's results."""
    leaves = [one.to(dtype, copy=True).requires_grad_() for one in inputs]
    found = function(*leaves)
    parts = [one for one in found if torch.is_tensor(one) and one.is_floating_point()]
    loss = sum((one * random(50 + n, *one.shape)).sum() for n, one in enumerate(parts))
    return torch.autograd.grad(loss, leaves, materialize_grads=True)


def assert_same_gradients(ours, twin, inputs, tolerance):
    pairs = gradients(ours, inputs, torch.float32), gradients(twin, inputs, torch.float64)
    assert pairs[1][0].norm() > 0
    for made, expected in zip(*pairs, strict=True):
        assert (made - expected).norm() <= tolerance * expected.norm()


def solved(pulls, *, from_zero):
    def solve(ops, v, wall, k, _tensor, _least):
        terms = ops.dfsph_terms(v, wall, v.new_zeros((len(v), 6)), PairViscosity())
        how = JacobiSettings(
            0.6 / terms.diagonal.clamp_min(0.1), 0.6, pulls, 0.02 if pulls else 0.002, Lookahead(2)
        )
        start = (0 * k.detach(), k + terms.density_rate) if from_zero else (0.2 * (k + 0.5),)
        found = ops.solve_pressure(PressureProblem(v, wall, k, *start), how)
        assert 2 < found.iterations < 40
        return found

    return solve


OPERATORS = {
    "density": lambda ops, *_: [ops.density(kind) for kind in (CUBIC, MULLER, NEAR)],
    "pressure": lambda ops, v, wall, k, *_: [
        ops.apply_pressure(kind, v, k, wall) for kind in (CUBIC, MULLER, NEAR)
    ],
    "density rate": lambda ops, v, wall, *_: [ops.density_rate(CUBIC, v, wall)],
    "laplacian": lambda ops, v, *_: [ops.laplacian(kind, v) for kind in (CUBIC, VISCOUS)],
    "viscous force": lambda ops, v, *_: [ops.viscous_force(kind, v) for kind in (CUBIC, VISCOUS)],
    "spin": lambda ops, v, *_: ops.spin(CUBIC, v),
    "stress": lambda ops, v, wall, _k, tensor, _: [ops.apply_stress(v, tensor, wall)],
    "terms": lambda ops, v, wall, _k, tensor, least: ops.dfsph_terms(
        v, wall, 0.1 * tensor, PairViscosity(least, 0.8, 0.3)
    ),
    "unfaded terms": lambda ops, v, wall, _k, tensor, least: ops.dfsph_terms(
        v, wall, 0.1 * tensor, PairViscosity(least, 0.8, 0.3), fades=False
    ),
    "solve": solved(False, from_zero=False),
    "solve from zero": solved(False, from_zero=True),
    "solve that pulls": solved(True, from_zero=True),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_a_neighbour_operator_has_the_gradients_of_its_twin(name):
    _, x = DifferentiableOperators().find_neighbours(
        torch.tensor(block(6, 5, 7, jitter=0.25)).float()
    )
    count = len(x)
    inputs = x, random(1, count, 3), 0.3 * random(2, count, 3), random(3, count)
    inputs += random(4, count, 6), torch.tensor(0.1)

    def through(ops):
        def function(x, *rest):
            assert ops.find_neighbours(x)[0].tolist() == list(range(count))
            for kind in Smoothing:
                ops.density(kind)
            return OPERATORS[name](ops, *rest)

        return function

    # Single precision leaves about 1e-6 in each of some thirty terms, and a solve repeats that.
    assert_same_gradients(through(DifferentiableOperators()), through(SphOperators()), inputs, 1e-4)


def test_walls_have_the_gradients_of_their_twin():
    solids = [
        {"sphere": {"center": [3, 2, 3], "radius": 2}, "density": 500},
        {"box": {"min": [6, 0, 1], "max": [8, 3, 5]}, "rotation": [10, 20, 0], "slip": False},
    ]
    scene = vf.load_scene(None, {"tank": {"min": [0, 0, 0], "max": [10, 6, 6]}, "solid": solids})
    obstacles = Obstacles.of(resolve_boundaries(scene), 1.0, torch.zeros(3).double().numpy())
    x = (random(0, 3000, 3) + 0.5) * torch.tensor([10, 6, 6])
    x, walls = x[obstacles.clearance(x) > 0.3], DifferentiableWalls(obstacles, x.device)

    def contact(own):
        return lambda x: own.contact(obstacles, x, wall_profile(CUBIC))

    def move(own):
        return lambda x, v: own.move(obstacles, obstacles, x, v, 0.7, 0.4)

    # The twin has the slope of one step of the profile, and the kernel the mean over two.
    assert_same_gradients(contact(walls), contact(Walls()), [x], 0.02)
    assert_same_gradients(move(walls), move(Walls()), [x, 2 * random(1, len(x), 3)], 1e-4)
