"""The compiled SPH operators, against their definitions in torch."""

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from tests.shapes import block
from volfluid.core.maths.iteration import Lookahead
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.solvers.sph.operators.compiled import CompiledOperators
from volfluid.solvers.sph.operators.reference import (
    JacobiSettings,
    PairViscosity,
    PressureProblem,
    SphOperators,
)

pytestmark = pytest.mark.kernels
CLOUDS = {
    "none": np.zeros((0, 3)),
    "one": np.array([[-3.0, 1.0, 2.0]]),
    "coincident": np.tile([[-0.5, 7.0, -2.0]], (70, 1)),
    "negative": block(7, 6, 8, jitter=0.3) - 5,
}


@pytest.mark.parametrize("cloud", CLOUDS)
def test_operators_match_their_twins(cloud):
    ours, twin = CompiledOperators(), SphOperators()
    _, x = ours.find_neighbours(torch.tensor(CLOUDS[cloud]).float())
    twin.find_neighbours(x.double())
    random = torch.Generator().manual_seed(0)
    v, wall, k, tensor = (
        torch.rand((len(x), *shape), generator=random) for shape in ([3], [3], [], [6])
    )

    def agree(name, *arguments, **options):
        wide = [part.double() if isinstance(part, torch.Tensor) else part for part in arguments]
        made = getattr(ours, name)(*arguments, **options)
        expected = getattr(twin, name)(*wide, **options)
        for a, b in (
            zip(made, expected, strict=True) if isinstance(made, tuple) else [(made, expected)]
        ):
            # Sums of up to 70 float32 terms, against float64.
            torch.testing.assert_close(a.double(), b, rtol=2e-4, atol=2e-5)

    for kind in Smoothing:
        agree("density", kind)
        agree("apply_pressure", kind, v, k, wall)
        agree("density_rate", kind, v, wall)
        agree("laplacian", kind, v)
    agree("viscous_force", Smoothing.CUBIC, v)
    for fades in (True, False):
        agree("dfsph_terms", v, wall, 0.1 * tensor, PairViscosity(0.1, 0.8, 0.5), fades=fades)
    agree("apply_stress", v, tensor, wall)


@pytest.mark.parametrize("operators", [CompiledOperators, SphOperators])
@pytest.mark.parametrize("count", [0, 1, 3000])
def test_components_are_those_that_scipy_finds(operators, count):
    """At this density the particles form long and winding chains, and many small clusters."""
    ours = operators()
    random = torch.Generator().manual_seed(0)
    _, x = ours.find_neighbours(33 * torch.rand((count, 3), generator=random))
    _, labels = connected_components(cdist(x, x) < 2)
    _, first_rows = np.unique(labels, return_index=True)
    assert ours.components().tolist() == first_rows[labels].tolist()


@pytest.mark.parametrize("allows_tension", [False, True])
@pytest.mark.parametrize("cloud", ["none", "one", "negative"])
def test_a_pressure_solve_matches_its_twin_however_far_it_looks_ahead(cloud, allows_tension):
    ours, twin, lookahead = CompiledOperators(), SphOperators(), Lookahead()
    _, x = ours.find_neighbours(torch.tensor(CLOUDS[cloud]).float())
    twin.find_neighbours(x)
    v, wall = -0.1 * (x - x.mean(0)), torch.zeros_like(x)  # it converges on its middle
    ours.dfsph_terms(v, wall, torch.zeros((len(x), 6)), PairViscosity())
    gain = 0.4 / (
        twin.dfsph_terms(v, wall, torch.zeros((len(x), 6)), PairViscosity()).diagonal + 0.1
    )
    for tolerance in (0.1, 0.01, 0.1):  # each solve expects the length of the one before
        how = JacobiSettings(gain, 0.3, allows_tension, tolerance, lookahead)
        made, expected = (
            one.solve_pressure(PressureProblem(v, wall, 0 * gain, 0 * gain), how)
            for one in (ours, twin)
        )
        assert made.iterations == expected.iterations >= (len(x) > 1)
        # Float32 rounding, over some tens of iterations.
        torch.testing.assert_close(tuple(made), tuple(expected), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("allows_tension", [False, True])
@pytest.mark.parametrize("operators", [CompiledOperators, SphOperators])
def test_a_pressure_solve_stops_at_a_nan_and_reports_it(operators, allows_tension):
    ops = operators()
    _, x = ops.find_neighbours(torch.tensor(CLOUDS["negative"]).float())
    ops.prepare_slopes(Smoothing.CUBIC)
    v = torch.zeros_like(x)
    v[0, 0] = torch.nan

    problem = PressureProblem(v, torch.zeros_like(x), torch.zeros(len(x)), torch.zeros(len(x)))
    settings = JacobiSettings(torch.ones(len(x)), 0.3, allows_tension, 0.01, Lookahead())
    solution = ops.solve_pressure(problem, settings)
    assert solution.iterations == 0
    assert np.isnan(solution.error)


@pytest.mark.parametrize("operators", [CompiledOperators, SphOperators])
def test_slopes_do_not_outlive_their_neighbours(operators):
    ops = operators()
    _, x = ops.find_neighbours(torch.tensor(CLOUDS["negative"]).float())
    ops.prepare_slopes(Smoothing.CUBIC)
    ops.laplacian(Smoothing.CUBIC, x)
    with pytest.raises(KeyError, match="NEAR"):
        ops.laplacian(Smoothing.NEAR, x)

    _, x = ops.find_neighbours(1.1 * x)
    with pytest.raises(KeyError, match="CUBIC"):
        ops.laplacian(Smoothing.CUBIC, x)
