import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from volfluid.core.errors import VolfluidError
from volfluid.core.limits import MOST_SIMULATED
from volfluid.core.neighbours import search
from volfluid.core.neighbours.grid import find_pairs, sort_by_cell
from volfluid.core.neighbours.interpolation import interpolate, number_density
from volfluid.core.neighbours.search import NeighbourLists, find_neighbours, row_layout
from volfluid.core.neighbours.smoothing import SUPPORT, Smoothing, smoothing
from volfluid.core.runtime import Ints, kernel

pytestmark = pytest.mark.kernels


@kernel
def _tabulate(rows: NeighbourLists, out: Ints) -> None:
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
    rows = find_neighbours(x, cells, skip_own=False)
    table = torch.zeros((count, rows.width), dtype=torch.int32)
    if count:
        _tabulate(rows, table.view(-1))
    listed = [(i, j) for i in range(count) for j in order[table[i, : rows.count[i]]].tolist()]
    assert sorted(listed) == sorted(expected)
    assert sorted(zip(*(part.tolist() for part in find_pairs(x, x)), strict=True)) == sorted(
        expected
    )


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


@pytest.mark.parametrize("count", [0, 1, 600])
def test_the_number_density_is_the_sum_over_all_particles_in_their_own_order(count):
    x = 8 * torch.rand((count, 3), generator=torch.Generator().manual_seed(0)) - 4
    weights, _ = smoothing(Smoothing.CUBIC, torch.cdist(x.double(), x.double()))
    torch.testing.assert_close(number_density(x), weights.sum(1).float())


def test_the_limit_on_particles_is_what_the_lists_hold():
    def lists_for(count):
        queries = torch.empty((count, 3), device="meta")  # which takes no memory
        return search._empty_lists(queries, search._FIRST_WIDTH, reuse=None)

    assert len(lists_for(MOST_SIMULATED).count) == MOST_SIMULATED
    with pytest.raises(VolfluidError, match="do not fit"):
        lists_for(MOST_SIMULATED + 1)
