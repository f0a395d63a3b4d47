import json

import numpy as np
import pytest
import trimesh

import volfluid as vf
from tests.shapes import assert_closed, ball, block


def test_every_real_file_gives_a_closed_mesh(data, command, tmp_path):
    for index, name in enumerate(json.loads((data / "particles/expected.json").read_text())):
        status, _, err = command("mesh", data / "particles" / name, "-o", index, "--format", "ply")
        if "one_particle" in name:
            assert (status, "fluid.spacing" in err) == (2, True)
        else:
            mesh = trimesh.load_mesh(next(tmp_path.glob(f"{index}/meshes/*")), process=False)
            assert (status, mesh.is_watertight, mesh.volume > 0) == (0, True, True), name


def test_exports_are_in_the_files_own_axes_and_unit(command, tmp_path):
    x = block(8, 10, 14, spacing=5.0) + np.array([4e6, 100, -200])
    np.savez(tmp_path / "a_1001.npz", positions=x, velocities=0 * x + [1, 2, 3], heat=x[:, 2])
    axes = "a_1001.npz", "--up", "z", "--set", "input.unit=mm", "-o", "run"
    assert command("mesh", *axes, "--format", "ply", "--set", "mesh.attributes=['heat']")[0] == 0
    points = vf.read_particles(tmp_path / "run/meshes/frame_1001.ply")
    assert np.array(points.positions.aminmax(dim=0)) == pytest.approx(
        np.array([x.min(0) - 2.5, x.max(0) + 2.5]), abs=2.5
    )
    assert points.velocities.numpy() == pytest.approx(
        np.tile([1, 2, 3], (len(points), 1)), rel=1e-5
    )
    assert (points.attributes["heat"] - points.positions[:, 2]).abs().max() < 8
    assert vf.load_scene(tmp_path / "run/scene.toml").environment.floor.height == pytest.approx(
        -197.5
    )
    for suffix in ("vtk", "ply"):
        assert command("export", "run", "--format", suffix)[0] == 0
        assert vf.read_particles(
            tmp_path / f"run/points/particles/frame_1001.{suffix}"
        ).positions.numpy() == pytest.approx(x, rel=1e-12)
    for suffix in ("npy", "vti"):
        assert command("export", "run", "--format", suffix)[0] == 0
    place = json.loads((tmp_path / "run/run.json").read_text())["files"]["volumes/frame_1001.npy"][
        "notes"
    ]
    inside = np.argwhere(np.load(tmp_path / "run/volumes/frame_1001.npy") > 0.5)
    assert place["origin"] + place["cell_size"] * inside.mean(0) == pytest.approx(
        x.mean(0), abs=0.5
    )


def test_cropping_droplets_and_decimation(command, tmp_path):
    np.save(tmp_path / "a.npy", np.vstack([ball(10), [[20, 0, 0]]]))

    def mesh(*settings):
        assert (
            command("mesh", "a.npy", *(part for one in settings for part in ("--set", one)))[0] == 0
        )
        made = trimesh.load(tmp_path / "outputs/a/meshes/frame_0000.obj", process=False)
        assert_closed(made)
        return made

    whole, half = mesh(), mesh("mesh.crop={min=[-30,-30,-30], max=[0,30,30]}")
    assert (whole.body_count, mesh("mesh.min_droplet=2").body_count) == (2, 1)
    assert half.volume == pytest.approx(whole.volume / 2, rel=0.01)
    light = mesh("mesh.decimate=0.05")
    assert len(light.faces) < len(whole.faces) / 3
    assert vf.mesh_metrics(light, whole).chamfer < 0.05


@pytest.mark.usefixtures("plots")
def test_empty_and_unreadable_frames(command, tmp_path):
    for number, points in enumerate(
        [block(5, 5, 5), np.zeros((0, 3)), block(5, 5, 5), block(5, 6, 5)]
    ):
        np.save(tmp_path / f"f{number}.npy", points)
    (tmp_path / "f2.npy").write_bytes((tmp_path / "f2.npy").read_bytes()[:200])
    status, _, err = command("compare", "f*.npy", "--methods", "raymarch", "--size", "32x18")
    meshes = sorted(tmp_path.glob("outputs/f/meshes/*"))
    assert (status, "frame 2 is skipped" in err, "f2.npy" in err) == (2, True, True)
    assert [trimesh.load_mesh(path).is_empty for path in meshes] == [False, True, False]
    assert len(list(tmp_path.glob("outputs/f/frames/raymarch/*"))) == 3


def test_a_stray_changes_neither_the_framing_nor_the_floor(command, tmp_path):
    x = block(12, 8, 12, spacing=0.02)
    for name, points in (("a", x), ("b", np.vstack([x, [[0, -1e4, 0]]]))):
        np.save(tmp_path / f"{name}.npy", points)
        assert command("mesh", f"{name}.npy")[0] == 0
    a, b = (vf.load_scene(tmp_path / f"outputs/{name}/scene.toml") for name in "ab")
    assert (a.camera, a.environment) == (b.camera, b.environment)


@pytest.mark.parametrize(
    ("name", "notice"),
    [
        ("dualsphysics/PartFluid_*", "--up z"),
        ("dualsphysics/PartFluid_*", "gap"),
        ("sphinxsys", "slab"),
    ],
)
def test_notices(data, command, name, notice):
    assert notice in command("simulate", data / "particles" / name)[2]


def test_a_folder_wins_over_a_bundled_scene_of_its_name(command, tmp_path):
    (tmp_path / "drop").mkdir()
    np.save(tmp_path / "drop/a1.npy", block(3, 3, 3))
    assert json.loads(command("info", "drop", "--json")[1])["count"] == 27


def test_millimetres_are_noticed(command, tmp_path):
    np.save(tmp_path / "a.npy", block(6, 6, 6, spacing=10.0))
    assert "input.unit=mm" in command("mesh", "a.npy")[2]


def test_keep_drops_boundary_particles(data, command):
    file = data / "particles/dualsphysics/test_AOR_All.vtk"
    assert (
        json.loads(command("info", file, "--json", "--set", "input.keep.Type=3")[1])["count"] == 592
    )
    assert "did you mean 'Type'" in command("info", file, "--set", "input.keep.Typ=3")[2]


def test_whitewater_on_imported_frames(data, command, tmp_path):
    assert (
        command(
            "export",
            data / "particles/splishsplash_dam",
            "--set",
            "whitewater.enabled=true",
            "--frames",
            "11:12",
        )[0]
        == 0
    )
    white = vf.read_particles(
        tmp_path / "outputs/splishsplash_dam/points/whitewater/frame_0012.vtk"
    )
    assert len(white) > 100
    assert "kind" in white.attributes
    status, _, err = command(
        "mesh", data / "particles/derived/cube_2366.json", "--set", "whitewater.enabled=true"
    )
    assert (status, "no velocities" in err) == (2, True)


def test_info_says_when_the_axis_looks_wrong(command, data):
    _, shown, said = command("info", data / "particles/dualsphysics")
    assert ("--up z" in said, "(in the first frame)" in shown) == (True, True)
    assert "--up z" not in command("info", data / "particles/dualsphysics", "--up", "z")[2]
