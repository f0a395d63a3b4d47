"""Each method against its stored picture of stored particles, so that no solver is involved.

VOLFLUID_UPDATE_REFERENCES=1 writes the pictures anew. Look at them before you commit them.
"""

from pathlib import Path

import numpy as np
import pytest

import volfluid as vf
from tests.shapes import varied
from volfluid.renderers.methods import BUILT_IN

GOLDEN, SIZE = Path(__file__).with_name("golden"), (192, 108)
KEYS = {
    "fluid.spacing": 0.035,
    "camera": {"position": [1.3, 0.9, 1.7], "look_at": [0.9, 0.17, 0.3], "fov": 35},
    "environment.preset": "lab",
    "render": {"samples": 32, "noise": 0},
}
# Rounding turns a few rays another way, which gives up to 0.001. The faults below give over 0.03.
BOUND = 0.01
FAULTS = {"particles": {"fluid__spacing": 0.04}, "scatter": {"surface__level": 0.45}}
FAULTS["surface"] = {"surface__level": 0.35}


@pytest.mark.usefixtures("egl")
@pytest.mark.parametrize("method", [name for name in BUILT_IN if name != "texture"])
def test_a_method_draws_its_golden_picture_and_a_small_fault_shows(method):
    particles = vf.Particles(np.load(GOLDEN / "particles.npy"), spacing=0.035)
    frame, golden = vf.Frame(particles, vf.load_scene("dam_break", KEYS)), GOLDEN / f"{method}.png"
    vf.testing.assert_renders_alike(vf.render(frame, method, size=SIZE), golden, flip=BOUND)
    wrong = varied(frame, **FAULTS.get(method, {"material__ior": 1.4}))
    assert vf.image_metrics(vf.render(wrong, method, size=SIZE), golden).flip > 2 * BOUND


def test_texture_draws_its_golden_picture():
    """The ink is a formula, since 2D smoke has no particles."""
    frame = next(vf.simulate(vf.load_scene("ink_2d", {"smoke.cells": 32})))
    frame.texture = frame.texture.new_tensor(np.indices((32, 32, 3)).prod(0) % 37 / 12)
    image = vf.render(frame, "texture", size=(96, 96))
    vf.testing.assert_renders_alike(image, GOLDEN / "texture.png", flip=BOUND)
