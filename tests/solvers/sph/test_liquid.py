import math

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from tests.shapes import block
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.resolving import resolve_boundaries
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.walls.compiled import CompiledWalls
from volfluid.solvers.walls.reference import Walls, wall_profile

CPU = torch.device("cpu")
TANK = {"min": [0, 0, 0], "max": [0.4, 0.6, 0.2]}
POOL = {"box": {"min": [0, 0, 0], "max": [0.4, 0.12, 0.2]}}


def run(duration, initial=None, backend="compiled", **tables):
    scene = vf.load_scene(None, {**tables, "fluid.spacing": 0.02, "time.duration": duration})
    return list(vf.simulate(scene, initial, backend=backend))


@pytest.mark.parametrize("solver", ["dfsph", "wcsph"])
def test_free_fall(solver):
    # v = g t exactly under symplectic Euler, and the forces within the block cancel in its mean.
    last = run(
        0.2, vf.Particles(block(5, 5, 5, spacing=0.02, jitter=0.1)), fluid={"solver": solver}
    )[-1]
    assert last.particles.velocities.mean(0).tolist() == pytest.approx(
        [0, -9.81 * 0.2, 0], abs=2e-3
    )


@pytest.mark.kernels
@pytest.mark.parametrize("solver", ["dfsph", "wcsph"])
def test_backends_agree(solver):
    tables = {
        "tank": TANK,
        "liquid": [POOL | {"velocity": [0.1, 0, 0]}],  # at rest, it would settle for long first
        "fluid": {"solver": solver, "surface_tension": 0.5},
        "time": {"fps": 200},
    }
    tables["solid"] = [{"sphere": {"center": [0.2, 0.05, 0.1], "radius": 0.05}, "density": 400}]
    ours, twin = (
        run(0.01, backend=backend, **tables)[-1].particles.positions
        for backend in ("compiled", "torch")
    )
    assert (ours - twin).abs().max() < 1e-3 * 0.02  # float32 rounding, over a few steps


@pytest.mark.kernels
def test_walls_match_their_twin(tmp_path):
    trimesh.creation.icosphere(1, 0.06).export(tmp_path / "ball.ply")
    solids = [
        {
            "box": {"min": [0.05, 0, 0.05], "max": [0.15, 0.1, 0.15]},
            "rotation": [10, 20, 30],
            "density": 1,
        },
        {"mesh": {"path": str(tmp_path / "ball.ply"), "position": [0.3, 0.1, 0.1]}, "slip": False},
    ]
    boundaries = resolve_boundaries(vf.load_scene(None, {"tank": TANK, "solid": solids}))
    obstacles = Obstacles.of(boundaries, 0.02, np.zeros(3))
    x = torch.tensor(block(20, 10, 10, jitter=0.2)).float()
    x = x[obstacles.clearance(x) > 0.3]
    v, profile = 2 * (x * 7).sin(), wall_profile(Smoothing.CUBIC)
    ours, twin = (
        (*w.contact(obstacles, x, profile), *w.move(obstacles, obstacles, x, v, 0.3, 0.5))
        for w in (CompiledWalls(obstacles, CPU), Walls())
    )
    torch.testing.assert_close(ours, twin, atol=2e-3, rtol=1e-3)


def test_an_open_cup_with_no_thickness_holds_its_liquid(tmp_path):
    cup = trimesh.creation.box([0.2, 0.8, 0.2])
    cup.update_faces(cup.face_normals[:, 1] < 0.5)
    cup.export(tmp_path / "cup.stl")
    liquid = {
        "box": {"min": [-0.07, -0.3, -0.07], "max": [0.07, -0.15, 0.07]},
        "velocity": [0, -2, 0],
    }
    frames = run(0.6, solid=[{"mesh": {"path": str(tmp_path / "cup.stl")}}], liquid=[liquid])
    assert len(frames[-1].particles) == len(frames[0].particles) > 300
    assert frames[-1].particles.positions[:, ::2].abs().max() < 0.1
    assert frames[-1].particles.positions[:, 1].min() > -0.4


@pytest.mark.parametrize(
    ("name", "volume"), [("spot_low_resolution.obj", 0.6797), ("cube.ply", 8.0)]
)
def test_liquid_in_the_shape_of_a_mesh(data, name, volume):
    first = run(0, liquid=[{"mesh": {"path": str(data / "meshes" / name), "scale": 0.3}}])[0]
    assert len(first.particles) * 0.02**3 == pytest.approx(volume * 0.3**3, rel=0.03)


def test_overlaps_are_trimmed():
    ball = {"sphere": {"center": [0.03, 0.1, 0.1], "radius": 0.09}}
    frames = run(
        0.3,
        tank=TANK,
        liquid=[POOL, ball, POOL],
        solid=[{"sphere": {"center": [0.3, 0, 0.1], "radius": 0.07}}],
    )
    assert max(frame.health.energy for frame in frames) < 1.02 * frames[0].health.energy


def test_a_keyframed_piston_raises_the_level():
    keys = [{"time": 0}, {"time": 0.8, "translation": [0.2, 0, 0]}]
    piston = {"box": {"min": [-0.3, -0.1, -0.1], "max": [0, 0.7, 0.3]}, "keyframes": keys}
    x = run(1.2, tank=TANK, liquid=[POOL], solid=[piston])[-1].particles.positions
    assert x[:, 0].min() > 0.2
    assert 2 * x[:, 1].mean() == pytest.approx(0.24, abs=0.015)  # the same volume on half the floor


def test_a_heavy_ball_sinks_and_rests_on_the_floor():
    ball = {"sphere": {"center": [0.2, 0.2, 0.1], "radius": 0.05}, "density": 4000}
    assert run(1.0, tank=TANK, liquid=[POOL], solid=[ball])[-1].poses[0, 1, 3] == pytest.approx(
        0.05, abs=0.015
    )


def test_an_emitter_keeps_its_rate_its_times_and_its_ids():
    jet = {
        "position": [0, 0, 0],
        "direction": [1, 0, 0],
        "rate": 0.01,
        "start": 0.1,
        "stop": 0.5,
        "lifetime": 0.6,
    }
    frames = run(1.2, emitter=[jet], fluid={"gravity": [0, 0, 0]})
    assert [len(frames[k].particles) for k in (2, 36)] == [0, 0]
    assert len(frames[18].particles) * 0.02**3 == pytest.approx(0.01 * 0.4, rel=0.02)
    assert frames[36].health.retired == len(frames[18].particles)
    assert torch.equal(frames[17].particles.ids, frames[18].particles.ids)
    moved = frames[18].particles.positions - frames[17].particles.positions
    assert moved[:, 0].tolist() == pytest.approx(
        [0.01 / (math.pi * 0.05**2) / 30] * len(moved), rel=0.15
    )


def test_particles_that_fall_away_are_retired():
    last = run(1.0, emitter=[{"stop": 0.2}])[-1]
    assert len(last.particles) == 0
    assert last.health.retired > 100


def test_wcsph_limits_and_restitution():
    falling = run(
        0.5, liquid=[POOL], fluid={"solver": "wcsph", "max_speed": 1.0, "max_acceleration": 5.0}
    )
    assert [falling[k].particles.velocities[:, 1].mean() for k in (3, 15)] == pytest.approx(
        [-0.5, -1.0], abs=0.02
    )
    lone = vf.Particles([[0.2, 0.1, 0.1]], [[0, -1.0, 0]], spacing=0.02)
    bounced = run(
        0.2, lone, tank=TANK | {"restitution": 0.5}, fluid={"solver": "wcsph", "gravity": [0, 0, 0]}
    )
    assert bounced[-1].particles.velocities[0, 1] == pytest.approx(0.5, abs=0.01)


def test_gradients_pass_through_wcsph_and_the_splat():
    keys = {
        "tank": TANK,
        "fluid": {"solver": "wcsph", "spacing": 0.02},
        "time": {"duration": 0.002, "fps": 500},
    }
    scene = vf.load_scene(None, keys)
    start = torch.tensor(block(3, 3, 3, spacing=0.0199, jitter=0.02) + 0.001)

    def loss(x, v):
        *_, last = vf.simulate(scene, vf.Particles(x, v, spacing=0.02), backend="torch")
        return last.particles.positions, last.volume.dense().square().sum()

    inputs = start.requires_grad_(), (0.1 * (200 * start.detach()).sin()).requires_grad_()
    assert torch.autograd.gradcheck(loss, inputs, eps=1e-8, atol=1e-4, rtol=1e-3, fast_mode=True)
