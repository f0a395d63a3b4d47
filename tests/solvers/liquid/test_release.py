"""Solids that are held, let go and thrown."""

import math

import numpy as np
import pytest
import torch
import trimesh

from tests.solvers.liquid.scenes import G, each_family, each_solver, fine_run, run, scene
from volfluid.pipeline.simulating import start
from volfluid.solids.transforms import rotation_matrix

ROOM = {"min": [-2, 0, -2], "max": [2, 4, 2]}
DROP = [{"box": {"min": [-2, 0, -2], "max": [-1.98, 0.02, -1.98]}}]  # out of the solid's way
BALL = {"sphere": {"center": [0, 2, 0], "radius": 0.1}, "density": 500}
WEIGHTLESS = {"gravity": [0, 0, 0]}


def flight(solver, solid, duration=0.4, tank=ROOM, **tables):
    """Return the (frames, 4, 4) poses of one solid."""
    frames = fine_run(solver, duration, tank=tank, liquid=DROP, solid=[solid], **tables)
    return np.array([frame.poses[0] for frame in frames])


@each_solver
@pytest.mark.parametrize("release", [None, 0.123])
def test_a_thrown_ball_flies_a_parabola(solver, release):
    # Symplectic Euler falls g t dt / 2 too far, and no step here is over 8 ms.
    velocity, spin = np.array([1, 2, -0.5]), np.array([3.0, -2, 1])
    ball = BALL | {"velocity": velocity, "spin": spin, "release": release}
    poses = flight(solver, ball, 0.3, cell=0.016)
    for number, pose in enumerate(poses):
        t = max(number / 10 - (release or 0), 0)
        error = pose[:3, 3] - ([0, 2 - G * t**2 / 2, 0] + velocity * t)
        assert error[::2] == pytest.approx([0, 0], abs=1e-6)
        assert abs(error[1]) <= G * t * 0.008 / 2 + 1e-6
        assert pose[:3, :3] == pytest.approx(rotation_matrix(spin * t), abs=1e-6)


@pytest.mark.parametrize("release", [0, 0.2])
@each_family
def test_a_solid_leaves_its_script_with_the_velocity_that_it_had(solver, release):
    keyframes = [{"time": 0}, {"time": 0.2, "translation": [0.2, 0, 0], "rotation": [0, 30, 0]}]
    last = flight(solver, BALL | {"keyframes": keyframes, "release": release}, fluid=WEIGHTLESS)[-1]
    assert last[:3, 3] == pytest.approx([0.4, 2, 0], abs=1e-6)
    assert last[:3, :3] == pytest.approx(rotation_matrix(np.radians([0, 60, 0])), abs=1e-6)


@each_family
def test_a_given_velocity_leaves_the_scripts_spin(solver):
    keyframes = [{"time": 0}, {"time": 0.2, "translation": [0.2, 0, 0], "rotation": [0, 30, 0]}]
    ball = BALL | {"keyframes": keyframes, "release": 0.2, "velocity": [0, 0, 0]}
    last = flight(solver, ball, fluid=WEIGHTLESS)[-1]
    assert last[:3, 3] == pytest.approx([0.2, 2, 0], abs=1e-6)
    assert last[:3, :3] == pytest.approx(rotation_matrix(np.radians([0, 60, 0])), abs=1e-6)


@each_family
def test_a_held_mesh_turns_about_its_position_as_a_scripted_one_does(solver, tmp_path):
    trimesh.creation.box(bounds=[[0.3, 0, 0], [0.5, 0.1, 0.1]]).export(tmp_path / "bar.ply")
    mesh = {"path": str(tmp_path / "bar.ply"), "position": [0, 2, 0]}
    keyframes = [{"time": 0}, {"time": 0.2, "rotation": [0, 0, 90]}]
    last = flight(
        solver, {"mesh": mesh, "keyframes": keyframes, "density": 500, "release": 1}, 0.3
    )[-1]
    assert last[:3, 3] == pytest.approx([-0.05, 2.4, 0.05], abs=1e-6)


@pytest.mark.parametrize("release", [0, 0.1])
@each_family
def test_a_throw_is_in_the_world_however_the_tank_moves(solver, release):
    # The tank turns about the ball, and carries it 0.5 m/s along z until its release.
    keyframes = [{"time": 0}, {"time": 1, "translation": [0, 0, 0.5], "rotation": [0, 0, 60]}]
    ball = BALL | {"velocity": [1, 0.5, 0], "spin": [0, 2, 0], "release": release}
    last = flight(solver, ball, tank=ROOM | {"keyframes": keyframes}, fluid=WEIGHTLESS)[-1]
    t = 0.4 - release
    # A frame lies on a chord in the tank's frame, a little off the straight line in the world.
    assert last[:3, 3] == pytest.approx([t, 2 + t / 2, release / 2], abs=1e-4)
    turned = rotation_matrix([0, 2 * t, 0]) @ rotation_matrix([0, 0, math.radians(60) * release])
    assert last[:3, :3] == pytest.approx(turned, abs=0.01)  # the two turns interleave by steps


@each_family
def test_a_solid_that_a_tank_lets_go_keeps_the_tanks_velocity(solver):
    moves = {"shake": [0.1, 0, 0], "period": 0.4}
    ball = BALL | {"release": 0.2}  # as the tank passes its middle
    last = flight(solver, ball, tank=ROOM | {"motion": moves}, fluid=WEIGHTLESS)[-1]
    # It has the mean velocity of the step before, which is at most a sixteenth of the period.
    assert last[0, 3] == pytest.approx(-0.1 * 2 * math.pi / 0.4 * 0.2, rel=0.03)


SPLASH = {
    "tank": {"max": [0.2, 0.3, 0.12]},
    "liquid": [{"box": {"max": [0.2, 0.06, 0.12]}, "velocity": [0.01, 0, 0]}],
    "solid": [
        {"box": {"min": [0.04, 0.06, 0.02], "max": [0.16, 0.09, 0.1]}, "density": 50},
        {
            "sphere": {"center": [0.1, 0.13, 0.06], "radius": 0.03},
            "density": 900,
            "release": 0.04,
            "velocity": [0.1, -1, 0],
        },
    ],
}


@each_family
def test_a_release_is_the_same_at_any_frame_rate(solver):
    slow, fast = (run(solver, 0.1, fps=fps, **SPLASH)[-1] for fps in (10, 170))
    assert np.array_equal(slow.poses, fast.poses)


@pytest.mark.parametrize("frame", [1, 2, 4], ids=["held", "released", "in contact"])
@each_family
def test_a_run_resumes_to_the_same_bytes(solver, frame):
    whole, resumed = (
        start(scene(solver, 0.12, fps=50, **SPLASH), torch.device("cpu"), "compiled")
        for _ in range(2)
    )
    for _ in range(frame):
        whole.advance()
    resumed.resume({name: np.asarray(value) for name, value in whole.checkpoint().items()})
    for simulation in (whole, resumed):
        while simulation.frame < 6:
            simulation.advance()
    assert np.array_equal(whole.layers().solids.poses, resumed.layers().solids.poses)
    assert torch.equal(whole.layers().liquid.positions, resumed.layers().liquid.positions)


@each_family
def test_a_release_just_after_the_start_gives_the_pool_no_blow(solver):
    ball = SPLASH["solid"][1] | {"release": 1e-7, "velocity": None}
    frames = run(solver, 0.05, fps=100, **SPLASH | {"solid": [ball]})
    assert max(float(frame.particles.velocities.norm(dim=1).max()) for frame in frames) < 0.5
