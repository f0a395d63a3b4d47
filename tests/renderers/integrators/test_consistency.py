"""Pictures that must agree, since what differs between their scenes should not show."""

import numpy as np
import torch

import volfluid as vf
from tests.shapes import block, studio


def test_a_dim_scene_that_is_exposed_for_longer_gets_the_same_edge_rays():
    points = block(20, 20, 20, spacing=0.02) - 0.2
    drop = vf.Particles(points[np.linalg.norm(points, axis=1) < 0.2], spacing=0.02)

    def exposed(stops):
        around = {"sky": [2**-stops] * 3, "floor": {"height": -0.3, "tile": 0.1}}
        around["sun"] = {"intensity": 3 * 2**-stops}
        scene = studio([0, 0.5, 1], environment=around, render={"exposure": stops})
        return vf.render(vf.Frame(drop, scene), "raymarch", size=(64, 64)).color * 2**stops

    assert torch.allclose(exposed(6), exposed(0), atol=1e-3)
