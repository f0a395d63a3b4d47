import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from tests.shapes import block
from volfluid.core.grid import find_pairs, sort_by_cell
from volfluid.core.neighbour_kernels import CompiledNeighbours
from volfluid.core.neighbours import Friction, Neighbours, Relaxation
from volfluid.core.search import search
from volfluid.core.sph import SUPPORT, Smoothing, smoothing

pytestmark = pytest.mark.kernels
CLOUDS = {
    "none": np.zeros((0, 3)),
    "one": np.array([[-3.0, 1.0, 2.0]]),
    "coincident": np.tile([[-0.5, 7.0, -2.0]], (70, 1)),
    "negative": block(7, 6, 8, jitter=0.3) - 5,
}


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
    table = rows.neighbour[: count * rows.width].view(count, rows.width)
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
        agree("divergence", kind, v, wall)
        agree("push", kind, v, k, wall)
        agree("laplacian", kind, v)
    agree("survey", v, wall, 0.1 * tensor, Friction(0.1, 0.8, 0.5))
    agree("push_skewed", v, tensor, wall)
    for pulls in (False, True):
        agree("relax", v, wall, k - 0.5, k, k**2, Relaxation(1 - k, 0.6, pulls))


@pytest.mark.parametrize("kind", [Smoothing.CUBIC, Smoothing.MULLER, Smoothing.NEAR])
def test_kernels_integrate_to_one(kind):
    r = (torch.arange(4000).double() + 0.5) * SUPPORT / 4000
    assert float((4 * torch.pi * r**2 * smoothing(kind, r)[0]).mean()) * SUPPORT == pytest.approx(
        1, abs=1e-5
    )
