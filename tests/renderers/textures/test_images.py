"""The filters on maps of light, against SciPy's."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from volfluid.renderers.textures.images import least_nearby, soften

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("shape", [(1, 1, 3), (7, 1, 5), (2, 9, 70, 4), (0, 4, 4, 3)], ids=str)
def test_soften_is_a_binomial_blur_that_keeps_the_sum(shape):
    expected = values = np.random.default_rng(0).random(shape)
    for axis in (-2, -3) * 2:
        expected = ndimage.convolve1d(expected, [0.25, 0.5, 0.25], axis, mode="nearest")
    made = soften(torch.tensor(values), 2).numpy()
    np.testing.assert_allclose(made, expected, rtol=1e-5)  # float32
    assert made.sum() == pytest.approx(values.sum(), rel=1e-5)


@pytest.mark.parametrize(("shape", "reach"), [((1, 2), 3), ((9, 70), 1), ((40, 13), 3)], ids=str)
def test_least_nearby_is_a_minimum_filter(shape, reach):
    values = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    expected = ndimage.minimum_filter(values, 2 * reach + 1, mode="nearest")
    assert (least_nearby(torch.tensor(values), reach).numpy() == expected).all()
