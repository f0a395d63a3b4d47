"""The noise floor is what a perfect picture would score against the reference."""

import pytest

import volfluid as vf
from tests.shapes import varied

CLOSE = {"position": [1.3, 0.9, 1.7], "look_at": [0.9, 0.17, 0.3], "fov": 25}


@pytest.mark.parametrize(
    ("number", "look"),
    [(18, {}), (9, {"material.preset": "murky"}), (30, {"environment.sun.intensity": 0.0})],
    ids=["caustics", "scattering", "no sun"],
)
@pytest.mark.slow
def test_it_is_the_distance_to_a_much_longer_render(dam, number, look):
    """With 16 times the samples, the longer one's own noise adds 2 to 6 %."""
    frame = varied(dam[number], camera=CLOSE, render__noise=0, **look)
    short, long = (
        vf.render(frame, f"pathtrace:samples={samples}:seed={seed}", size=(64, 36))
        for samples, seed in ((64, 0), (1024, 1))
    )
    assert short.noise == pytest.approx(vf.image_metrics(short, long).liquid_flip, rel=0.2)
