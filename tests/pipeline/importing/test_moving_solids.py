"""Another simulator's rigid bodies, with a mesh file for each frame."""

import numpy as np
import pytest
import trimesh

import volfluid as vf
from tests.shapes import block
from volfluid.formats.meshes import read_mesh
from volfluid.formats.writers.vtk import write_vtp


def _paddle(path, front):
    box = trimesh.creation.box(bounds=[[front - 3, -3, -3], [front, 11, 11]])
    if path.suffix == ".vtp":
        write_vtp(path, box.vertices, box.faces, box.vertex_normals, {})
    else:
        box.export(path)


@pytest.fixture
def pushed(tmp_path):
    """Three frames of a block whose low side is at x = 0, 2 and 4."""
    for k in range(3):
        np.save(tmp_path / f"fluid_{k + 1}.npy", block(8, 8, 8) + np.array([2 * k, 0, 0]))


@pytest.mark.usefixtures("pushed")
@pytest.mark.parametrize(("suffix", "first"), [("obj", 1), ("vtp", 100)])
def test_the_liquid_meets_each_frames_mesh(suffix, first, tmp_path, command):
    for k in range(3):
        _paddle(tmp_path / f"paddle_{first + k}.{suffix}", 2 * k + 0.3)
    keys = "--set", f"solid[0].mesh.path=paddle_*.{suffix}", "--set", "input.unit=cm", "-o", "run"

    def fronts():
        return [read_mesh(path).bounds[0, 0] for path in sorted(tmp_path.glob("run/meshes/*"))]

    assert command("mesh", "fluid_*.npy", *keys)[0] == 0
    assert fronts() == pytest.approx([0.3, 2.3, 4.3], abs=0.05)
    _paddle(tmp_path / f"paddle_{first + 1}.{suffix}", 2.6)
    assert command("mesh", "fluid_*.npy", *keys)[0] == 0
    assert fronts()[1] == pytest.approx(2.6, abs=0.05)
    for path in tmp_path.glob("paddle*"):
        path.unlink()
    assert vf.Sequence("run")[2].mesh.bounds[0, 0] == pytest.approx(0.043, abs=5e-4)


@pytest.mark.usefixtures("pushed")
def test_meshes_that_match_no_frame(tmp_path, command):
    for number in (2, 3, 70, 80):
        _paddle(tmp_path / f"{'ab'[number > 9]}_{number}.obj", 0)
    for source, name, status, message in (
        ("fluid_*.npy", "a", 0, "no file for 1 frame(s), from frame 1"),
        ("fluid_*.npy", "b", 2, "mesh.frames"),
        ("dam_break", "b", 2, "gaps"),
    ):
        solid = f"solid=[{{mesh.path='{tmp_path}/{name}_*.obj', mesh.scale=0.01}}]"
        found = command("simulate", source, "--set", solid)
        assert (found[0], message in found[2]) == (status, True), found[2]


def test_negative_indices_count_back_from_their_own_line(tmp_path):
    box, lines = trimesh.creation.box(), []
    for shift in (0, 5):
        lines += [f"v {x + shift} {y} {z}" for x, y, z in box.vertices]
        lines += [f"f {a}//1 {b}//1 {c}//1" for a, b, c in box.faces - 8]
    (tmp_path / "a.obj").write_text("\n".join(lines))
    mesh = read_mesh(tmp_path / "a.obj")
    assert (mesh.body_count, mesh.volume, mesh.is_watertight) == (2, pytest.approx(2), True)


def test_bodies_in_legacy_vtk(data, command):
    folder = data / "interchange/derived/splishsplash_bodies"
    for body in range(2):
        key = f"solid[0].mesh.path={folder}/rb_data_{body}_*.vtk"
        status, _, err = command("simulate", folder / "*Water*", "--set", key)
        assert (status, "rb_data" in err) == (0, False)
    cube = read_mesh(folder / "rb_data_1_1.vtk")
    assert (len(cube.faces), cube.volume) == (12, pytest.approx(0.2**3, rel=1e-4))
