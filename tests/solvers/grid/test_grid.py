"""Advection and the pressure solve on the staggered grid."""

import pytest
import torch

from tests.solvers.grid.stirring import SHAPES, stirred
from volfluid.solvers.grid.advection import CENTRES, advect
from volfluid.solvers.grid.pressure import PressureSolver, fluid_divergence
from volfluid.solvers.grid.solid_cells import SolidCells

BACKENDS = "compiled", "torch"


def solid_block(shape):
    is_solid = torch.zeros(shape, dtype=torch.bool)
    is_solid[4:8, 5:9] = True
    return is_solid


@pytest.mark.kernels
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("maccormack", [False, True])
def test_advection_matches_its_twin(shape, maccormack):
    _, velocity = stirred(shape)
    scalar = torch.rand(shape, generator=torch.Generator().manual_seed(1))
    for axis, field in [(CENTRES, scalar), *enumerate(velocity)]:
        ours, twin = (
            advect(velocity, field, axis, 1.3, maccormack, backend) for backend in BACKENDS
        )
        # A limiter may flip at a cell's edge.
        assert (ours - twin).abs().gt(1e-4).float().mean() < 0.002


@pytest.mark.kernels
@pytest.mark.parametrize("shape", SHAPES)
def test_a_projection_around_a_solid_matches_its_twin(shape):
    grid, ours = stirred(shape)
    _, twin = stirred(shape)
    solids = SolidCells.from_mask(solid_block(shape))
    iterations = PressureSolver(grid, "compiled").project(ours, solids)
    assert iterations == PressureSolver(grid, "torch").project(twin, solids) > 2
    torch.testing.assert_close(ours, twin, atol=1e-4, rtol=0)  # float32


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("blocked", [False, True])
def test_projection_cuts_the_divergence_by_ten_thousand(shape, blocked):
    grid, velocity = stirred(shape)
    solids = SolidCells.from_mask(solid_block(shape)) if blocked else None
    before = fluid_divergence(velocity, solids).norm()
    PressureSolver(grid, "compiled").project(velocity, solids)
    assert fluid_divergence(velocity, solids).norm() < 1e-4 * before
    assert (velocity[0][4:9, 5:9] == 0).all() == blocked


def test_a_solid_that_moves_gives_its_faces_its_velocity():
    grid, velocity = stirred((24, 20))
    sideways = [torch.full(grid.shape, 2.0), torch.zeros(grid.shape)]
    solids = SolidCells.from_mask(solid_block(grid.shape), sideways)
    PressureSolver(grid, "compiled").project(velocity, solids)
    assert (velocity[0][4:9, 5:9] == 2).all()
    # The box is closed, so as much flows back past the solid as it carries forward.
    assert velocity[0][6].sum() == pytest.approx(0, abs=0.01)
