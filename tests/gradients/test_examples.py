"""Small versions of the examples. Each bound is a fraction of the error at the start."""

import PIL.Image
import pytest

from examples import material, splash, throw, waves

pytestmark = pytest.mark.slow  # each is a whole fit


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "result.png"
    width, height = PIL.Image.open(tmp_path / "result.png").size
    assert width >= 3 * height


def test_a_material_is_found(path):
    errors = material.main(path, width=96, steps=14)
    assert errors["index"] < 0.03  # of 0.16
    assert errors["absorption"] < 0.1  # of 0.8


def test_waves_are_found(path):
    errors = waves.main(path, count=32, steps=30)
    assert errors["degrees"] < errors["degrees at the start"] / 3


def test_a_splash_is_found_from_a_shape_that_lies_half_beside_it(path):
    overlaps = splash.main(path, count=20, steps=30)
    assert overlaps["IoU at the start"] < 0.25
    assert overlaps["IoU"] > 0.7


def test_a_throw_is_found(path):
    errors = throw.main(path, spacing=0.026, width=48, steps=16)
    assert errors["velocity"] < 0.2  # of 0.6


def test_a_throws_viscosity_is_found(path):
    """The viscosity shows in the masks only once the velocity is right, so it takes more steps."""
    errors = throw.main(path, spacing=0.02, width=64, steps=50)
    assert errors["velocity"] < 0.03  # of 0.6
    assert errors["viscosity"] < 0.15  # of 0.69
