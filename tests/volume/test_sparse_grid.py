"""The record beneath a `Volume`, against the dense array that it was made from."""

import numpy as np
import pytest
import torch

import volfluid as vf
from volfluid.volume.volume import grid_of


def test_only_the_bricks_that_vary_store_values():
    dense = torch.zeros(24, 8, 8)
    dense[:12] = 1
    grid = grid_of(vf.Volume.from_dense(dense, 1.0))
    assert grid.full.coords.tolist() == [[0, 0, 0]]
    assert grid.bricks.coords.tolist() == [[1, 0, 0]]
    assert torch.equal(grid.dense(), dense)


def test_the_fill_is_read_in_the_world_and_a_crop_keeps_it_in_place():
    origin = torch.tensor([1.0, -2.0, 3.0], dtype=torch.float64)
    slope = torch.tensor([0.1, 0.2, 0.05], dtype=torch.float64)
    offsets = 0.1 * torch.tensor(np.indices((20, 17, 30))).permute(1, 2, 3, 0).double()
    grid = grid_of(vf.Volume.from_dense(offsets @ slope, 0.1, origin))
    points = origin + torch.tensor(np.random.default_rng(0).uniform(0.9, 1.5, (50, 3)))
    # Trilinear interpolation is exact for a linear field, but for float32.
    expected = (points - origin) @ slope
    assert grid.fill_at(points).tolist() == pytest.approx(expected.tolist(), abs=1e-6)

    part = grid.cropped([(origin + 0.9).tolist(), (origin + 1.4).tolist()])
    assert part.origin.tolist() == pytest.approx((origin + 0.8).tolist())
    assert torch.equal(part.dense(), grid.dense()[8:16, 8:16, 8:16])


def test_a_volume_keeps_its_grid_until_the_tensor_that_it_follows_changes():
    values = torch.full((4, 4, 4), 0.25, requires_grad=True)
    volume = vf.Volume.from_dense(values, 1.0)
    before = grid_of(volume)
    assert grid_of(volume) is before
    with torch.no_grad():
        values += 0.5
    assert grid_of(volume).dense().max() == 0.75
    assert before.dense().max() == 0.25
