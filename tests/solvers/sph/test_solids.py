"""Free meshes, light and small solids, and solids that have a mesh for each frame."""

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from tests.solvers.sph.test_flows import POOL, TANK, run
from volfluid.pipeline.simulating import start

WIDE = {"tank": {"max": [0.36, 0.4, 0.3]}, "liquid": [{"box": {"max": [0.36, 0.14, 0.3]}}]}


def test_a_free_mesh_floats_at_its_draught_and_rights_itself(tmp_path):
    # A slab of half the water's density floats flat, with its centre on the surface.
    trimesh.creation.box(bounds=[[1, 1, 1], [1.2, 1.08, 1.16]]).export(tmp_path / "raft.ply")
    turn = trimesh.transformations.euler_matrix(0, 0, np.radians(12))[:3, :3]
    position = [0.18, 0.2, 0.15] - turn @ [1.1, 1.04, 1.08]
    mesh = {"path": str(tmp_path / "raft.ply"), "position": position}
    frames = run(1.6, solid=[{"mesh": mesh, "rotation": [0, 0, 12], "density": 500}], **WIDE)
    level = 0.14 + 0.2 * 0.04 * 0.16 / (0.36 * 0.3)
    assert frames[0].poses[0, :3, 3] == pytest.approx([0.18, 0.2, 0.15], abs=1e-6)
    assert np.mean([f.poses[0, 1, 3] for f in frames[8:]]) == pytest.approx(level, abs=0.005)
    assert frames[-1].poses[0, 1, 1] > np.cos(np.radians(5))


def test_a_free_ring_lands_on_a_solid_and_an_open_mesh_is_refused(tmp_path):
    ring = trimesh.creation.torus(0.08, 0.035, 24, 12)
    ring.export(tmp_path / "ring.ply")
    mesh = {"path": str(tmp_path / "ring.ply"), "position": [0.18, 0.3, 0.15]}
    free = {"mesh": mesh, "rotation": [90, 0, 0], "density": 800}
    table = {"box": {"min": [0.02, 0.16, 0.02], "max": [0.34, 0.2, 0.28]}}
    drop = {"box": {"max": [0.04, 0.04, 0.04]}}
    last = run(0.5, tank=WIDE["tank"], liquid=[drop], solid=[free, table])[-1]
    assert last.poses[0, :3, 3] == pytest.approx([0.18, 0.235, 0.15], abs=0.003)
    ring.update_faces(np.arange(len(ring.faces)) > 3)
    ring.export(tmp_path / "ring.ply")
    with pytest.raises(vf.InputError, match=r"ring.ply: is not closed"):
        run(0, solid=[free], **WIDE)


@pytest.mark.parametrize(
    "shape",
    [
        {"box": {"min": [0.1, 0.2, 0.1], "max": [0.25, 0.202, 0.25]}},
        {"sphere": {"center": [0.2, 0.2, 0.2], "radius": 0.01}},
    ],
)
def test_a_solid_too_small_to_sink_is_refused_with_the_spacing(shape):
    with pytest.raises(vf.InputError, match=r"solid\[0\] .* set fluid.spacing to 0\.000?67 "):
        run(0.1, 0.025, solid=[shape | {"density": 7850}], **WIDE)


def test_wcsph_does_not_throw_a_light_box():
    box = {"box": {"min": [0.12, 0.16, 0.03], "max": [0.16, 0.2, 0.07]}, "density": 20}
    frames = run(0.4, fps=50, tank=TANK, liquid=[POOL], solid=[box], fluid={"solver": "wcsph"})
    assert max(abs(frame.poses[0, 1, 3] - 0.18) for frame in frames) < 0.01


@pytest.mark.parametrize("kind", ["moves", "grows", "is remeshed"])
def test_a_sequence_of_meshes_pushes_the_liquid(tmp_path, kind):
    # Its front goes to x = 0.2, which leaves the same volume half the floor.
    for number in range(11):
        front = 0.02 * number
        back = front - 0.3 if kind == "moves" else -0.1
        box = trimesh.creation.box(bounds=[[back, -0.06, -0.06], [front, 0.46, 0.16]])
        box = box.subdivide() if kind == "is remeshed" and number % 2 else box
        box.export(tmp_path / f"piston_{number}.ply")
    piston = {"mesh": {"path": str(tmp_path / "piston_*.ply")}}
    frames = run(1.3, tank=TANK, liquid=[POOL], solid=[piston])
    halfway, last = frames[5].particles, frames[-1].particles
    assert float(halfway.velocities[halfway.positions[:, 0] < 0.125, 0].mean()) == pytest.approx(
        0.2, abs=0.05
    )
    assert last.positions[:, 0].min() > 0.2
    assert 2 * last.positions[:, 1].mean() == pytest.approx(0.32, abs=0.015)
    assert frames[-1].mesh.bounds[0, 0] == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("begin", [vf.simulate, vf.Simulation])
def test_a_solid_too_small_to_sink_is_refused_before_the_first_frame(begin):
    pellet = {"sphere": {"center": [0.2, 0.2, 0.2], "radius": 0.01}, "density": 7850}
    with pytest.raises(vf.InputError, match=r"solid\[0\] .* would lie on the particles"):
        begin(vf.load_scene(None, WIDE | {"solid": [pellet], "fluid.spacing": 0.025}))


def test_a_run_folders_simulation_starts_with_such_a_solid_and_refuses_to_step():
    """Reading a stored run starts its simulation, to learn the particles' attributes."""
    pellet = {"sphere": {"center": [0.2, 0.2, 0.2], "radius": 0.01}, "density": 7850}
    scene = vf.load_scene(None, WIDE | {"solid": [pellet], "fluid.spacing": 0.025})
    simulation = start(scene, torch.device("cpu"), "compiled")
    assert len(simulation.layers().liquid) > 0
    with pytest.raises(vf.InputError, match="would lie on the particles"):
        simulation.advance()
