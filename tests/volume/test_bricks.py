"""The kernels on bricks' keys, against Python's sets."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from volfluid.volume.bricks import Bricks

pytestmark = pytest.mark.kernels


@given(st.integers(0, 200), st.sampled_from([1.0, 40.0, 1e6]), st.sampled_from([0.0, 20.0]))
@example(900, 1e6, 20.0)  # more bricks than the first hash table holds
def test_boxes_are_covered_and_neighbours_are_found(count, spread, size):
    random = np.random.default_rng(count)
    low = np.round(random.uniform(-spread, spread, (count, 3)))
    high = low + np.round(random.uniform(0, size, (count, 3)))
    expected = sorted(
        {
            brick
            for a, b in zip((low // 8).astype(int), (high // 8).astype(int), strict=True)
            for brick in itertools.product(*map(range, a, b + 1))
        }
    )
    bricks = Bricks.covering(torch.tensor(low), torch.tensor(high))
    assert list(map(tuple, bricks.coords.tolist())) == expected
    slots = {brick: slot for slot, brick in enumerate(expected)}
    steps = list(itertools.product((-1, 0, 1), repeat=3))
    assert bricks.neighbours.view(-1).tolist() == [
        slots.get((x + i, y + j, z + k), len(slots)) for x, y, z in expected for i, j, k in steps
    ]
