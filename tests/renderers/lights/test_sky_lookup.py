"""The sky's own arctangent and interpolation, against the libraries'."""

import numpy as np
import pytest
import torch
from scipy.interpolate import PchipInterpolator

from volfluid.core.runtime import Floats, kernel
from volfluid.renderers.lights.computed_skies import GRADIENT, gradient_radiance
from volfluid.renderers.shapes.sphere import atan2_turns


@kernel
def _angles(y: Floats, x: Floats, out: Floats) -> None:
    for i in range(out.shape[0]):
        out[i] = atan2_turns(y[i], x[i])


@pytest.mark.kernels
def test_the_arctangent_is_right_all_the_way_round():
    turns = torch.linspace(-0.5, 0.5, 1001).double()[1:-1]
    y, x = (3 * part(2 * torch.pi * turns).float() for part in (torch.sin, torch.cos))
    _angles(y, x, found := torch.empty_like(x))
    torch.testing.assert_close(found.double(), turns, atol=2e-7, rtol=0)  # float32's rounding


def test_the_gradient_is_scipys_monotone_cubic():
    heights = np.linspace(1, -1, 257)
    expected = PchipInterpolator(list(GRADIENT), list(GRADIENT.values()))(heights)
    np.testing.assert_allclose(gradient_radiance(heights), expected, atol=1e-12)
