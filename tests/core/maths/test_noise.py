import pytest
import torch

from volfluid.core.maths.noise import perlin, perlin_on_lattice


@pytest.mark.parametrize("step", [0.25, 7.3], ids=["dense", "sparse"])
def test_noise_on_a_lattice_is_that_at_its_points(step):
    coordinates = [step * torch.arange(count) + at for count, at in ((9, -1.37), (7, 0), (1, 5.6))]
    expected = perlin(torch.cartesian_prod(*coordinates), 2).view(9, 7, 1)
    torch.testing.assert_close(perlin_on_lattice(coordinates, 2), expected, atol=1e-5, rtol=0)
