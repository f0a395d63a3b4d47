"""What makes the FLIP solver's liquid look like water, and what it refuses."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

import volfluid as vf
from tests.solvers.liquid.scenes import G, run, scene

S = 0.01


def block(*counts):
    return (np.indices(counts).reshape(3, -1).T + 0.5) * S


def rms_speed(frame):
    return float(frame.particles.velocities.square().sum(1).mean().sqrt())


@pytest.mark.parametrize("deep", [11, 12], ids=["through the cells' centres", "between cells"])
def test_a_pool_stays_still_wherever_its_surface_lies(deep):
    pool = {"box": {"max": [0.32, deep * S, 0.09]}}
    frames = run("flip", 2, S, tank={"max": [0.32, 0.3, 0.09]}, liquid=[pool])
    # It has 0.01 %, which the solve's tolerance leaves. A clamp on the surface's place gave 0.5 %.
    assert max(map(rms_speed, frames)) < 0.001 * np.sqrt(G * deep * S)


def test_a_pool_in_disorder_becomes_glassy():
    points = block(32, 12, 20)
    points += np.random.default_rng(0).uniform(-0.25, 0.25, points.shape) * S * [1, 1.8, 1]
    start = vf.Particles(points.clip(min=0.25 * S), spacing=S)
    mesh = run("flip", 3, S, fps=1, tank={"max": [0.32, 0.5, 0.2]}, initial=start)[-1].mesh

    is_clear_of_walls = (abs(mesh.vertices - [0.16, 0.12, 0.1]) < [0.12, 0.03, 0.06]).all(1)
    slopes = np.arccos(mesh.vertex_normals[is_clear_of_walls, 1].clip(max=1))
    # A lattice has 0.2°, and particles that do not settle have 1.1°.
    assert np.degrees(np.sqrt(np.mean(slopes**2))) < 0.6


def test_a_splash_leaves_the_particles_even_and_the_volume_whole():
    column = {"box": {"max": [0.3, 0.5, 0.12]}}
    last = run("flip", 3, S, fps=1, tank={"max": [0.8, 0.8, 0.12]}, liquid=[column])[-1]
    points = last.particles.positions.numpy() / S
    tree = KDTree(points)
    # Points at random are 0.55 from their nearest neighbours, and FLIP's own about 0.6.
    assert tree.query(points, 2)[0][:, 1].mean() > 0.8

    counted = np.mean(
        [len(near) for near in tree.query_ball_point([[x, 6, 6] for x in range(6, 75, 4)], 5)]
    )
    assert counted == pytest.approx(4 / 3 * np.pi * 5**3, rel=0.02)


def test_a_splash_holds_together_in_sheets():
    frames = vf.simulate(vf.load_scene("dam_break", {"fluid.solver": "flip", "time.duration": 0.8}))
    *_, last = frames
    points = last.particles.positions.numpy()
    thrown = points[points[:, 1] > 0.45]
    distances, _ = KDTree(points).query(thrown, 4)
    assert len(thrown) > 200
    assert np.mean(distances[:, 3] < 2 * 0.02) > 0.9  # three neighbours within two spacings


def test_a_pocket_in_a_thin_glass_does_not_scatter_the_pour():
    """The glass cuts off single cells, whose excess of particles has nowhere to go."""
    keys = {"fluid.solver": "flip", "fluid.spacing": 0.002, "fluid.surface_tension": 0}
    *_, last = vf.simulate(vf.load_scene("wine", keys | {"time.duration": 0.25}))
    points = last.particles.positions.numpy()
    # Above the glass there is only the jet, whose radius is 7.5 mm, and a few drops of spray.
    assert np.mean(abs(points[points[:, 1] > 0.16, 2]) > 0.009) < 0.01


def test_bodies_that_are_far_apart_move_as_each_does_alone():
    """A dense grid between them would have 10¹⁰ cells."""
    near = block(8, 8, 8)
    both = np.vstack([near, near + 40.96])
    velocities = np.tile((near - near.mean(0)) * [4, -4, 0], (2, 1))
    start = vf.Particles(both, velocities, spacing=S)
    last = run("flip", 0.1, S, initial=start, fluid={"gravity": [0, 0, 0]})[-1].particles
    first, second = last.positions.numpy().reshape(2, -1, 3)
    assert first.std(0)[0] > 1.25 * near.std(0)[0]
    np.testing.assert_allclose(second.std(0), first.std(0), rtol=0.02)


def test_gradients_and_the_torch_backend_are_refused_by_name():
    falling = scene("flip", 0.1)
    points = torch.tensor(block(3, 3, 3) * 2, requires_grad=True)
    with pytest.raises(vf.VolfluidError, match=r'gradients: "flip" has none'):
        list(vf.simulate(falling, vf.Particles(points, spacing=0.02)))
    with pytest.raises(vf.VolfluidError, match=r'"flip" runs only as kernels'):
        list(vf.simulate(falling, vf.Particles(points.detach(), spacing=0.02), backend="torch"))
