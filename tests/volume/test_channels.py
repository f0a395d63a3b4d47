import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import block
from volfluid.volume.volume import grid_of


def test_channels_follow_a_linear_field_and_keep_labels_whole():
    x = block(10, 10, 10, spacing=0.1)
    attributes = {"heat": 3 * x[:, 0], "phase": (x[:, 1] > 0.5).astype(int)}
    volume = vf.splat(vf.Particles(x, x[:, ::-1].copy(), spacing=0.1, attributes=attributes))
    points = torch.tensor(np.random.default_rng(0).uniform(0.1, 0.9, (200, 3)))
    velocity, named = grid_of(volume).channels.at(points, attributes, "here")
    # A mean of the eight nearest lies within half a spacing of the point.
    assert (velocity - points.flip(1)).abs().max() < 0.05
    assert (named["heat"] - 3 * points[:, 0]).abs().max() < 0.15
    assert named["phase"].tolist() == (points[:, 1] > 0.5).int().tolist()
    with pytest.raises(vf.InputError, match=r"here: .*did you mean 'heat'"):
        grid_of(volume).channels.at(points, ["hat"], "here")


@pytest.mark.parametrize("solver", ["dfsph", "wcsph"])
def test_attributes_stay_with_their_particles_through_a_simulation(solver):
    x, ids = block(6, 6, 6, spacing=0.05), 7 * np.arange(216)
    start = vf.Particles(x, spacing=0.05, ids=ids, attributes={"home": x, "twice": 2 * ids})
    keys = {"fluid": {"spacing": 0.05, "solver": solver}, "time.duration": 0.3}
    *_, last = vf.simulate(vf.load_scene("dam_break", keys), start)
    particles = last.particles
    assert torch.equal(particles.attributes["twice"], 2 * particles.ids)
    assert np.allclose(particles.attributes["home"], x[particles.ids // 7])
