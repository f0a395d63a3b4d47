import json

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from tests.shapes import block
from volfluid.formats.images import read_picture, write_picture
from volfluid.formats.meshes import read_mesh
from volfluid.formats.writers.ply import write_ply
from volfluid.formats.writers.vtk import write_points

X, BALL = block(6, 6, 6, jitter=0.3), trimesh.creation.icosphere(2)
FILES = {
    **{f"a.{kind}": (BALL.export, read_mesh) for kind in ("stl", "ply", "glb", "off")},
    "text.stl": (lambda path: BALL.export(path, "stl_ascii"), read_mesh),
    "text.ply": (lambda path: BALL.export(path, encoding="ascii"), read_mesh),
    "a.obj": (BALL.export, read_mesh),
    "a.png": (lambda path: write_picture(path, np.uint8(40 * X).reshape(6, -1, 3)), read_picture),
    "a.npy": (lambda path: np.save(path, X), vf.read_particles),
    "a.npz": (lambda path: np.savez(path, positions=X), vf.read_particles),
    "a.pt": (lambda path: torch.save(torch.tensor(X), path), vf.read_particles),
    "a.json": (lambda path: path.write_text(json.dumps(X.tolist())), vf.read_particles),
    "a.vtk": (lambda path: write_points(path, X, {"a": X, "b": X}, 0), vf.read_particles),
    "points.ply": (lambda path: write_ply(path, {"": X}), vf.read_particles),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_short_is_called_that(tmp_path, name):
    write, read = FILES[name]
    write(path := tmp_path / name)
    read(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(vf.InputError, match=rf"{name}: .*cut short"):
        read(path)


@pytest.mark.parametrize("cell", ["(1.25)", "1.25-", "1.25 m/s"])
@pytest.mark.parametrize("rows", [1, 2])
def test_a_velocity_that_is_no_number_is_not_dropped(tmp_path, cell, rows):
    (path := tmp_path / "a.csv").write_text("x,y,z,vx,vy,vz\n" + f"0,0,1,2,{cell},3\n" * rows)
    with pytest.raises(vf.InputError, match="line 2, column 'vy'"):
        vf.read_particles(path)


@pytest.mark.parametrize("suffix", ["vtk", "ply"])
def test_names_in_any_language_are_exported(command, tmp_path, suffix):
    names = "Température", "密度", "50%"
    np.savez(tmp_path / "a.npz", positions=X, **dict.fromkeys(names, X[:, 0]))
    assert command("export", "a.npz", "--format", suffix)[0] == 0
    again = vf.read_particles(tmp_path / f"outputs/a/points/particles/frame_0000.{suffix}")
    assert tuple(again.attributes) == names
