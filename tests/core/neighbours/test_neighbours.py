import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from tests.shapes import block
from volfluid.core.maths.iteration import Lookahead
from volfluid.core.neighbours.grid import find_pairs, sort_by_cell
from volfluid.core.neighbours.interpolation import interpolate
from volfluid.core.neighbours.search import Rows, row_layout, search
from volfluid.core.neighbours.smoothing import SUPPORT, Smoothing, smoothing
from volfluid.core.runtime import Ints, kernel
from volfluid.solvers.sph.operators.compiled import CompiledNeighbours
from volfluid.solvers.sph.operators.reference import Friction, Neighbours, Projection, Relaxation

pytestmark = pytest.mark.kernels
CLOUDS = {
    "none": np.zeros((0, 3)),
    "one": np.array([[-3.0, 1.0, 2.0]]),
    "coincident": np.tile([[-0.5, 7.0, -2.0]], (70, 1)),
    "negative": block(7, 6, 8, jitter=0.3) - 5,
}


@kernel
def _tabulate(rows: Rows, out: Ints) -> None:
    for i in range(rows.count.shape[0]):
        first, step = row_layout(rows, i)
        for entry in range(rows.count[i]):
            out[i * rows.width + entry] = rows.neighbour[first + entry * step]


@given(
    st.integers(0, 300),
    st.sampled_from([0.0, 3.0, 12.0, 500.0]),
    st.sampled_from([0.0, -70.0, 9000.0]),
)
@example(0, 3.0, 0.0)
@example(1, 3.0, -70.0)
def test_the_grid_finds_what_brute_force_finds(count, size, shift):
    # Eighths, so that no distance is rounded across the support.
    x = torch.tensor(
        np.round(8 * np.random.default_rng(count).uniform(-size, size, (count, 3))) / 8 + shift
    ).float()
    expected = {
        tuple(pair) for pair in ((x[:, None] - x).square().sum(2) < SUPPORT**2).nonzero().tolist()
    }
    order, cells = sort_by_cell(x)
    rows = search(x, cells, skip_own=False)
    table = torch.zeros((count, rows.width), dtype=torch.int32)
    if count:
        _tabulate(rows, table.view(-1))
    listed = [(i, j) for i in range(count) for j in order[table[i, : rows.count[i]]].tolist()]
    assert sorted(listed) == sorted(expected)
    assert sorted(zip(*(part.tolist() for part in find_pairs(x, x)), strict=True)) == sorted(
        expected
    )


@pytest.mark.parametrize("cloud", CLOUDS)
def test_operators_match_their_twins(cloud):
    ours, twin = CompiledNeighbours(), Neighbours()
    _, x = ours.find(torch.tensor(CLOUDS[cloud]).float())
    twin.find(x.double())
    random = torch.Generator().manual_seed(0)
    v, wall, k, tensor = (
        torch.rand((len(x), *shape), generator=random) for shape in ([3], [3], [], [6])
    )

    def agree(name, *arguments):
        wide = [part.double() if isinstance(part, torch.Tensor) else part for part in arguments]
        made, expected = getattr(ours, name)(*arguments), getattr(twin, name)(*wide)
        for a, b in (
            zip(made, expected, strict=True) if isinstance(made, tuple) else [(made, expected)]
        ):
            # Sums of up to 70 float32 terms, against float64.
            torch.testing.assert_close(a.double(), b, rtol=2e-4, atol=2e-5)

    for kind in Smoothing:
        agree("density", kind)
        agree("apply_pressure", kind, v, k, wall)
        agree("laplacian", kind, v)
    agree("viscous_force", Smoothing.CUBIC, v)
    agree("dfsph_terms", v, wall, 0.1 * tensor, Friction(0.1, 0.8, 0.5))
    agree("apply_stress", v, tensor, wall)


@pytest.mark.parametrize("pulls", [False, True])
@pytest.mark.parametrize("cloud", ["none", "one", "negative"])
def test_a_pressure_solve_matches_its_twin_however_far_it_looks_ahead(cloud, pulls):
    ours, twin, lookahead = CompiledNeighbours(), Neighbours(), Lookahead()
    _, x = ours.find(torch.tensor(CLOUDS[cloud]).float())
    twin.find(x)
    v, wall = -0.1 * (x - x.mean(0)), torch.zeros_like(x)  # it converges on its middle
    ours.dfsph_terms(v, wall, torch.zeros((len(x), 6)), Friction())
    gain = 0.4 / (twin.dfsph_terms(v, wall, torch.zeros((len(x), 6)), Friction()).stiffness + 0.1)
    for tolerance in (0.1, 0.01, 0.1):  # each solve expects the length of the one before
        how = Relaxation(gain, 0.3, pulls, tolerance, lookahead)
        made, expected = (
            one.project(Projection(v, wall, 0 * gain, 0 * gain), how) for one in (ours, twin)
        )
        assert made.iterations == expected.iterations >= (len(x) > 1)
        # Float32 rounding, over some tens of iterations.
        torch.testing.assert_close(tuple(made), tuple(expected), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", [Smoothing.CUBIC, Smoothing.MULLER, Smoothing.NEAR])
def test_kernels_integrate_to_one(kind):
    r = (torch.arange(4000).double() + 0.5) * SUPPORT / 4000
    assert float((4 * torch.pi * r**2 * smoothing(kind, r)[0]).mean()) * SUPPORT == pytest.approx(
        1, abs=1e-5
    )


@pytest.mark.kernels
def test_interpolation_is_shepards_mean_over_all_particles():
    random = torch.Generator().manual_seed(0)
    x, values = 8 * torch.rand((2, 2000, 3), generator=random) - 4
    points = 14 * torch.rand((500, 3), generator=random) - 7
    weights = (1 - torch.cdist(points.double(), x.double()) ** 2 / 4).clamp_min(0) ** 8
    means, is_far = interpolate(x, values, points)
    assert torch.equal(is_far, weights.sum(1) < 1e-12)
    assert 50 < is_far.sum() < 450
    expected = (weights @ values.double() / weights.sum(1, keepdim=True)).float()
    # At the edge of the reach, the eighth power of a small difference loses three digits.
    torch.testing.assert_close(means[~is_far], expected[~is_far], atol=1e-3, rtol=0)
