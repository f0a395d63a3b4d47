"""The FLIP solver's kernels between particles and grid, against a few lines of NumPy."""

import collections
import itertools

import numpy as np
import pytest
import torch

from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.solvers.flip import spreading
from volfluid.solvers.flip.batches import BATCH, columns_of
from volfluid.solvers.flip.transfer import BinnedParticles, particles_to_grid
from volfluid.solvers.flip.updates import grid_to_particles
from volfluid.solvers.flip.workspace import GridSize, Workspace
from volfluid.solvers.grid.cut_cells import Placement

pytestmark = pytest.mark.kernels

PLACEMENT = Placement(origin=[0.25, -0.5, 1.0], width=2.0)
CORNERS = np.array([[lane & 1, lane >> 1 & 1, lane >> 2] for lane in range(8)])


def in_bins(positions):
    return (np.asarray(positions, float) - PLACEMENT.origin) / 2 - 0.5


def cloud(count=1500, strays=40):
    """Return a blob about the origin with a crowded core, and drops far from it on every side."""
    random = np.random.default_rng(0)
    parts = [random.uniform(-6, 6, (count, 3)), random.uniform(0.3, 0.9, (40, 3))]
    parts.append(random.uniform(-3000, 3000, (strays, 3)))
    return torch.tensor(random.permutation(np.vstack(parts)), dtype=torch.float32)


def sorted_on_grid(positions):
    """Return a workspace that has grown as far as it must, and the order of the particles."""
    size = GridSize(tiles=4, blocks=16)
    while True:
        work = Workspace(size, positions.device)
        order, needed = work.sort(PLACEMENT, positions, 0, ReadBackBatch())
        if order is not None:
            return work, order
        size = work.size.grown_for(needed)


def cell_coordinates(work):
    cells = np.arange(work.cell_count)
    return work.grid.corners.numpy()[cells >> 3] + CORNERS[cells & 7]


def binned(work, positions, velocities):
    hidden = torch.zeros(len(positions) + BATCH, dtype=torch.uint8)
    pressure = torch.ones(len(positions))
    return BinnedParticles(work.bins.starts, positions, velocities, pressure, hidden)


def test_the_sort_is_stable_and_the_grid_has_only_the_blocks_of_the_bins_corners():
    positions = cloud()
    work, order = sorted_on_grid(positions)
    assert sorted(order.tolist()) == list(range(len(positions)))

    bins = np.floor(in_bins(positions[order])).astype(int)
    counts = work.bins.starts[: work.cell_count + 1].diff().numpy()
    np.testing.assert_array_equal(np.repeat(cell_coordinates(work), counts, axis=0), bins)
    in_one_bin = (bins[1:] == bins[:-1]).all(1)
    assert (order.diff().numpy()[in_one_bin] > 0).all()

    needed = {tuple(block) for block in ((bins[:, None] + CORNERS) >> 1).reshape(-1, 3)}
    blocks = [tuple(block) for block in cell_coordinates(work)[8::8] >> 1]
    assert sorted(blocks) == sorted(needed)


def test_the_cells_get_the_trilinear_sums_of_the_particles():
    positions = cloud(strays=0)
    work, order = sorted_on_grid(positions)
    positions = positions[order]
    velocities = torch.randn(len(positions), 3, generator=torch.Generator().manual_seed(1))
    particles_to_grid(work.grid, PLACEMENT, binned(work, positions, velocities), work.moments)

    expected = collections.defaultdict(lambda: np.zeros(14))
    for point, v in zip(in_bins(positions), velocities.numpy(), strict=True):
        for cell in np.floor(point).astype(int) + CORNERS:
            r = point - cell
            expected[tuple(cell)] += np.prod(1 - abs(r)) * np.r_[1, 1, 1, v, v @ v, 1, r, v * r]
    found = torch.cat([work.moments.sums, work.moments.offsets[:, :6]], 1)[8 : work.cell_count]
    wanted = [expected[tuple(cell)] for cell in cell_coordinates(work)[8:]]
    np.testing.assert_allclose(found, wanted, atol=1e-4)  # float32, on sums of up to 50


@pytest.mark.parametrize("top", [np.inf, 0], ids=["within", "at a surface"])
def test_a_change_that_is_linear_along_its_own_axis_reaches_the_particles_exactly(top):
    """Cells above the `top` are not liquid, and the others' slopes must extend the change there."""
    positions = cloud(strays=0)
    positions = positions[torch.from_numpy(in_bins(positions)[:, 1] < top + 0.9)]
    work, order = sorted_on_grid(positions)
    positions = positions[order]

    rates = np.array([0.3, -0.5, 0.2])
    cells = cell_coordinates(work)
    is_liquid = cells[:, 1:2] <= top
    values = np.c_[2 * rates * cells, rates * cells, np.zeros(len(cells)), np.ones(len(cells))]
    work.updates.values[: len(cells)] = torch.tensor(is_liquid * values)
    work.updates.slopes[: len(cells), :6] = torch.tensor(is_liquid * np.r_[rates, rates / 2])
    work.updates.slopes[:, 6:] = 1  # all is filled, so no particle is spray

    particles = binned(work, positions, torch.ones_like(positions))
    columns = columns_of(PLACEMENT, positions)
    _, drift = grid_to_particles(work.grid, particles, columns, work.updates, 0.01)
    change = rates * in_bins(positions)
    np.testing.assert_allclose(particles.velocities, 1 + change, atol=2e-5)
    np.testing.assert_allclose(particles.velocities + drift, 2 * change, atol=2e-5)


def test_spreading_finds_each_neighbour_once():
    """Each pair is 0.9 to 1 apart, in any direction and anywhere in the grid."""
    random = np.random.default_rng(2)
    centres = 9.0 * np.array(list(itertools.product(range(-3, 3), repeat=3)))
    centres += random.uniform(-2, 2, centres.shape)
    offsets = random.normal(size=centres.shape)
    offsets *= (random.uniform(0.9, 1, len(offsets)) / np.linalg.norm(offsets, axis=1))[:, None]
    positions = torch.tensor(np.vstack([centres, centres - offsets]), dtype=torch.float32)
    work, order = sorted_on_grid(positions)
    work.moments.sums[:, :3] = 8  # as deep within the liquid
    work.cuts.room[:] = 1  # and far from any solid

    drift = torch.zeros_like(positions)
    columns = columns_of(PLACEMENT, positions[order])
    scratch = work.updates.values.view(torch.int32)
    for turn in range(spreading.TURNS):  # of which each particle has one
        rates = spreading.Spreading(pushing_rate=1.0, settling_rate=0.0, turn=turn)
        cells = work.cuts, work.moments, work.liquid
        spreading.spread(work.grid, work.bins.starts, columns, *cells, rates, scratch, drift)

    away = np.vstack([offsets, -offsets])[order]
    t = 1 - (away**2).sum(1, keepdims=True)
    # The random nudge of so slight an overlap is at most 4e-4, of pushes of up to 0.025.
    np.testing.assert_allclose(drift, away * t * (0.135 + 0.75 * t**3), atol=5e-4)
