"""The map of the medium on the floor, against a puddle whose shape is known."""

import numpy as np
import pytest
import torch

from volfluid.core.runtime import Ints, Vectors, kernel
from volfluid.renderers.shapes.floor_media import (
    UNMAPPED,
    FloorMedia,
    dry_beyond,
    medium_on_floor,
    sampled_floor,
)
from volfluid.renderers.shapes.hit import AIR, LIQUID


@kernel
def _look_up(floor: FloorMedia, points: Vectors, out: Ints) -> None:
    for i in range(out.shape[0]):
        out[i] = medium_on_floor(floor, points[i])


@pytest.mark.kernels
@pytest.mark.parametrize("scale", [1, 30])  # the larger puddle gets wider cells
def test_the_map_is_never_wrong_about_a_convex_puddle_and_knows_most_of_it(scale):
    middle = scale * np.array([7.3, 0, -41.9])
    half = scale * np.array([40, 1, 15])
    bounds = np.stack([middle - half, middle + half])

    def media_at(points):
        is_wet = np.linalg.norm(((points - middle) / half)[:, ::2], axis=1) < 1
        return torch.tensor(np.where(is_wet, LIQUID, AIR), dtype=torch.int32)

    floor = dry_beyond(sampled_floor(bounds, 0.0, media_at), bounds)
    points = middle + half * np.random.default_rng(0).uniform(-2, 2, (20_000, 3))
    found = torch.empty(len(points), dtype=torch.int32)
    _look_up(floor, torch.tensor(points, dtype=torch.float32), found)

    # A convex shape that holds a cell's corners holds all of it.
    expected = media_at(points)
    is_mapped = found != UNMAPPED
    assert torch.equal(found[is_mapped], expected[is_mapped])
    # The cells on the shore are about a tenth of the puddle.
    assert is_mapped[expected == LIQUID].float().mean() > 0.8
    assert is_mapped[expected == AIR].float().mean() > 0.8
