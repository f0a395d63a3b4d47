"""The kernels for long tensors, against NumPy in float64."""

import numpy as np
import pytest
import torch

from volfluid.core.maths.affine import affine
from volfluid.core.maths.rows import (
    LONG,
    bounds_of_rows,
    rising_order,
    rows_near,
    sum_of_rows,
    take_rows,
    top_speed,
)

pytestmark = pytest.mark.kernels

COUNT = 4 * LONG + 3  # folded three times, twice with an odd row
RANDOM = np.random.default_rng(0)
POINTS = torch.tensor(RANDOM.uniform(-1, 3, (COUNT, 3)), dtype=torch.float32)
ROUNDING = 2.0**-24  # of one operation in float32


def test_the_top_speed():
    expected = np.linalg.norm(POINTS.double(), axis=1).max()
    assert float(top_speed(POINTS)) == pytest.approx(expected, rel=4 * ROUNDING)


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_the_top_speed_shows_a_blow_up(fault):
    velocities = POINTS.clone()
    velocities[LONG, 1] = fault
    assert not top_speed(velocities) < 1e30


def test_the_sum_of_rows():
    # Each of three folds rounds every term once. One row that is left out would miss by 1e-5.
    np.testing.assert_allclose(sum_of_rows(POINTS), POINTS.double().sum(0), rtol=3 * ROUNDING)


def test_the_bounds_of_rows():
    points = POINTS.clone()
    points[COUNT // 2] = 5.0
    points[-1] = -5.0
    np.testing.assert_array_equal(bounds_of_rows(points), [[-5.0] * 3, [5.0] * 3])


def test_rows_are_taken():
    rows = RANDOM.integers(0, COUNT, LONG + 1)
    np.testing.assert_array_equal(take_rows(POINTS, torch.tensor(rows)), POINTS.numpy()[rows])


@pytest.mark.parametrize(
    "ids",
    [
        RANDOM.permutation(COUNT),
        RANDOM.permutation(3 * COUNT)[:COUNT] - 1000,
        RANDOM.permutation(COUNT) << 32,
        RANDOM.integers(0, COUNT, COUNT),
    ],
    ids=["whole", "with gaps", "far apart", "repeated"],
)
def test_the_rising_order_is_a_stable_sort(ids):
    np.testing.assert_array_equal(rising_order(torch.tensor(ids)), np.argsort(ids, kind="stable"))


def test_the_rows_near_boxes():
    boxes = np.array([[[0, 0, 0], [0.5, 1, 0.25]], [[0.25, -9, 0], [1, 9, 0.5]]])
    points = POINTS.numpy()[:, None]
    is_within = ((points >= boxes[:, 0]) & (points <= boxes[:, 1])).all(2).any(1)
    np.testing.assert_array_equal(rows_near(POINTS, boxes), np.flatnonzero(is_within))


@pytest.mark.parametrize("columns", [3, 4])
def test_an_affine_map_and_its_gradient(columns):
    matrix = RANDOM.uniform(-1, 1, (3, columns))
    points = POINTS.clone().requires_grad_()
    ours = affine(matrix, points)
    assert torch.equal(ours, affine(matrix, POINTS))

    # There are ten roundings, of values that stay under 10.
    expected = np.column_stack([POINTS, np.ones(COUNT)])[:, :columns] @ matrix.T
    np.testing.assert_allclose(ours.detach(), expected, rtol=0, atol=100 * ROUNDING)
    ours.backward(POINTS)
    pulled_back = POINTS.numpy() @ matrix[:, :3]
    np.testing.assert_allclose(points.grad, pulled_back, rtol=0, atol=100 * ROUNDING)
