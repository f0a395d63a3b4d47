"""Solids that stand, follow a script or change their shape, and shells with no thickness."""

import math

import pytest
import trimesh

from tests.solvers.liquid.scenes import POOL, SHALLOW, TANK, WIDE_TANK, each_family, open_box, run


@each_family
def test_an_open_cup_with_no_thickness_holds_its_liquid(solver, tmp_path):
    cup = open_box(tmp_path, [-0.1, -0.4, -0.1], [0.1, 0.4, 0.1])
    liquid = {
        "box": {"min": [-0.07, -0.3, -0.07], "max": [0.07, -0.15, 0.07]},
        "velocity": [0, -2, 0],
    }
    frames = run(solver, 0.6, solid=[cup], liquid=[liquid])
    assert len(frames[-1].particles) == len(frames[0].particles) > 300
    assert frames[-1].particles.positions[:, ::2].abs().max() < 0.1
    assert frames[-1].particles.positions[:, 1].min() > -0.4


@each_family
@pytest.mark.parametrize("stroke", [0, 0.1], ids=["fixed", "scripted"])
def test_a_slanted_sheet_with_no_thickness_holds_a_pool_back(solver, stroke, tmp_path):
    """The sheet lies on x = 0.213 + y / 4, at an angle to any grid, and moves into the pool."""
    corners = [[0.213 + y / 4, y, z] for y in (-0.1, 0.5) for z in (-0.1, 0.2)]
    trimesh.Trimesh(corners, [[0, 1, 3], [0, 3, 2]]).export(tmp_path / "sheet.ply")
    keyframes = [{"time": 0}, {"time": 0.5, "translation": [-stroke, 0, 0]}] if stroke else []
    sheet = {"mesh": {"path": str(tmp_path / "sheet.ply")}, "keyframes": keyframes}
    pool = {"box": {"max": [0.2, 0.16, 0.1]}}
    first, *_, last = run(solver, 1.2, tank=TANK, liquid=[pool], solid=[sheet])

    x, y, _ = last.particles.positions.T
    foot = 0.213 - stroke
    assert len(last.particles) == len(first.particles)
    assert (x < foot + y / 4).all()
    # The liquid fills a trapezium. Half a spacing allows for the sheet's skin and the last waves.
    level = 4 * (math.sqrt(foot**2 + 0.2 * 0.16 / 2) - foot)
    centre = (foot * level**2 / 2 + level**3 / 12) / (0.2 * 0.16)
    assert float(y.mean()) == pytest.approx(centre, abs=0.01)


@each_family
def test_a_keyframed_piston_raises_the_level(solver):
    keys = [{"time": 0}, {"time": 0.8, "translation": [0.2, 0, 0]}]
    piston = {"box": {"min": [-0.3, -0.1, -0.1], "max": [0, 0.7, 0.3]}, "keyframes": keys}
    x = run(solver, 1.2, tank=WIDE_TANK, liquid=[SHALLOW], solid=[piston])[-1].particles.positions
    assert x[:, 0].min() > 0.2
    assert 2 * x[:, 1].mean() == pytest.approx(0.24, abs=0.015)  # the same volume on half the floor


@pytest.mark.parametrize("kind", ["moves", "grows", "is remeshed"])
@each_family
def test_a_sequence_of_meshes_pushes_the_liquid(solver, tmp_path, kind):
    # Its front goes to x = 0.2, which leaves the same volume half the floor.
    for number in range(11):
        front = 0.02 * number
        back = front - 0.3 if kind == "moves" else -0.1
        box = trimesh.creation.box(bounds=[[back, -0.06, -0.06], [front, 0.46, 0.16]])
        box = box.subdivide() if kind == "is remeshed" and number % 2 else box
        box.export(tmp_path / f"piston_{number}.ply")
    piston = {"mesh": {"path": str(tmp_path / "piston_*.ply")}}
    frames = run(solver, 1.3, tank=TANK, liquid=[POOL], solid=[piston])
    halfway, last = frames[5].particles, frames[-1].particles
    assert float(halfway.velocities[halfway.positions[:, 0] < 0.125, 0].mean()) == pytest.approx(
        0.2, abs=0.05
    )
    assert last.positions[:, 0].min() > 0.2
    assert 2 * last.positions[:, 1].mean() == pytest.approx(0.32, abs=0.015)
    assert frames[-1].mesh.bounds[0, 0] == pytest.approx(0.2, abs=0.01)
