"""USD, VDB and VTP, as their own libraries read them."""

import json
import subprocess

import numpy as np
import pytest
import trimesh
from pxr import Gf, Usd, UsdGeom, UsdShade

import volfluid as vf
from tests.shapes import SMALL, assert_closed, ball, block
from volfluid.formats.meshes import read_mesh
from volfluid.pipeline.outputs.meshes import file_mesh

READ_VDB = """
import json, sys, pyopenvdb
found = {}
for grid in pyopenvdb.readAll(sys.argv[1])[0]:
    at = [grid.transform.worldToIndexCellCentered(p) for p in json.loads(sys.stdin.readline())]
    found[grid.name] = [grid.activeVoxelCount(), list(map(grid.getConstAccessor().getValue, at))]
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def read_vdb():
    """Debian's OpenVDB is built for its own Python."""
    python = "/usr/bin/python3"
    if subprocess.run(
        ["sh", "-c", f"{python} -c 'import pyopenvdb'"], capture_output=True
    ).returncode:
        pytest.skip("needs Debian's python3-openvdb")

    def read(path, points):
        lines = (json.dumps(points.tolist()) + "\n") * 2
        return json.loads(
            subprocess.check_output([python, "-c", READ_VDB, path], input=lines, text=True)
        )

    return read


@pytest.mark.parametrize("up", ["y", "z"])
def test_vdb_holds_the_dense_fill_and_the_velocity(up, read_vdb, tmp_path, command):
    x = np.vstack([block(20, 22, 24) - 10, [[3000, 0, 0]]])  # the stray is under another root node
    np.savez(tmp_path / "a.npz", position=x, velocity=x * [1, 2, 3])
    np.savez(tmp_path / "b.npz", position=x[:-1])
    keys = "--up", up, "--set", "input.unit=cm"
    assert command("export", "a.npz", "--format", "vdb", *keys)[0] == 0
    assert command("export", "b.npz", "--format", "npy", *keys)[0] == 0
    dense = np.load("outputs/b/volumes/frame_0000.npy")
    place = json.loads((tmp_path / "outputs/b/run.json").read_text())["files"][
        "volumes/frame_0000.npy"
    ]["notes"]
    at = np.random.default_rng(0).integers(0, dense.shape, (3000, 3))
    points = place["origin"] + place["cell_size"] * at
    grids = read_vdb("outputs/a/volumes/frame_0000.vdb", np.vstack([points, x[-1] + 0.25]))
    *fill, stray = grids["fill"][1]
    assert (fill, stray > 0.3) == (pytest.approx(dense[tuple(at.T)], abs=1e-4), True)
    assert grids["fill"][0] == grids["velocity"][0]
    inside = (np.abs(points) < 8).all(1)  # where a mean over neighbours is good to 0.1 spacings
    velocity = np.array(grids["velocity"][1][:-1])[inside]
    assert velocity / [1, 2, 3] == pytest.approx(points[inside], abs=0.2)


def test_vdb_of_smoke_and_of_nothing(read_vdb, tmp_path, command):
    keys = "--set", "smoke.cells=16", "--frames", "3"
    assert command("export", "smoke_plume", "--format", "vdb", *keys)[0] == 0
    grids = read_vdb("outputs/smoke_plume/volumes/frame_0002.vdb", np.zeros((0, 3)))
    density = np.load("outputs/smoke_plume/particles/frame_0002.npz")["smoke"]
    assert grids == {"density": [np.count_nonzero(density), []]}
    assert "--format vdb" in command("export", "outputs/smoke_plume", "--format", "usd")[2]
    np.save(tmp_path / "a.npy", np.zeros((0, 3)))
    assert command("export", "a.npy", "--format", "vdb")[0] == 0
    assert read_vdb("outputs/a/volumes/frame_0000.vdb", np.zeros((1, 3))) == {"fill": [0, [0]]}


def test_usd_holds_the_whole_run(command, tmp_path, monkeypatch):
    monkeypatch.setattr("volfluid.formats.writers.usd._UNSAVED", 0)  # so that it is saved in parts
    keys = [
        "whitewater.enabled=true",
        "mesh.attributes=['pressure']",
        "solid[0].density=300",
        "camera.orbit=30",
        "time.duration=0.5",
    ]
    settings = [part for key in keys for part in ("--set", key)]
    assert command("export", "dam_break", *SMALL, *settings, "--format", "usd", "-o", "run")[0] == 0
    stage, run = Usd.Stage.Open("run/scene.usdc"), vf.Sequence("run")
    assert (stage.GetEndTimeCode(), stage.GetTimeCodesPerSecond()) == (15, 30)
    assert (stage.HasAuthoredMetadata("metersPerUnit"), UsdGeom.GetStageMetersPerUnit(stage)) == (
        True,
        1,
    )
    liquid, white, solid, camera = (
        stage.GetPrimAtPath(f"/Scene/{name}")
        for name in ("Liquid", "Whitewater", "Solid_0", "Camera")
    )
    cameras = json.loads((tmp_path / "run/cameras.json").read_text())["frames"]
    for code in (0, 8, 15):
        frame, points = run[code], np.array(liquid.GetAttribute("points").Get(code))
        assert points == pytest.approx(frame.mesh.vertices, abs=1e-6)
        assert (
            list(liquid.GetAttribute("faceVertexIndices").Get(code))
            == frame.mesh.faces.ravel().tolist()
        )
        for name in ("normals", "velocities", "primvars:pressure"):
            assert len(liquid.GetAttribute(name).Get(code)) == len(points)
        widths = white.GetAttribute("widths").Get(code)
        assert np.array(widths) == pytest.approx(2 * frame.whitewater.attributes["radius"].numpy())
        poses = (
            np.array(UsdGeom.Xformable(p).ComputeLocalToWorldTransform(code)).T
            for p in (solid, camera)
        )
        assert np.stack(list(poses)) == pytest.approx(
            np.stack([frame.poses[0], cameras[code]["camera_to_world"]])
        )
    assert len(widths) > 0
    assert UsdGeom.Camera(camera).GetCamera(0).GetFieldOfView(
        Gf.Camera.FOVVertical
    ) == pytest.approx(cameras[0]["fov"])
    material = UsdShade.MaterialBindingAPI(liquid).ComputeBoundMaterial()[0]
    preview, standard = (material.ComputeSurfaceSource(kind)[0] for kind in ("", "mtlx"))
    assert 0 < preview.GetInput("opacity").Get() < 1
    assert [
        standard.GetInput(name).Get() for name in ("transmission", "specular_IOR")
    ] == pytest.approx([1, 1.333])


def test_usd_keeps_the_files_axes_far_from_the_origin(command, tmp_path):
    x = block(6, 7, 8, spacing=5.0) + np.array([4e8, 100, -200])
    for number, points in ((1001, x), (1002, x[:0])):
        np.savez(tmp_path / f"a_{number}.npz", position=points, **{"2 θ": points[:, 1]})
    keys = "--up", "z", "--set", "input.unit=mm", "--set", "mesh.attributes=['2 θ']"
    assert command("export", "a_*.npz", "--format", "usd", *keys)[0] == 0
    stage = Usd.Stage.Open("outputs/a/scene.usdc")
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Z", 0.001)
    frames = vf.Sequence("outputs/a/scene.usdc", overrides={"input.group": "Liquid"})
    assert [(frame.number, len(frame.particles) > 0) for frame in frames] == [
        (1001, True),
        (1002, False),
    ]
    ends = np.array(frames[0].particles.positions.aminmax(dim=0))
    metres = x[:, [0, 2, 1]] * [1, 1, -1] / 1000  # as the stage states its unit and its axes
    expected = np.array([metres.min(0) - 0.0025, metres.max(0) + 0.0025])
    assert ends == pytest.approx(expected, abs=0.002, rel=0)


def test_vtp_meshes_have_attributes_and_times(command, tmp_path):
    for number, x in enumerate([block(5, 5, 5), block(0, 0, 0), block(5, 6, 5)]):
        np.savez(
            tmp_path / f"a{number}.npz",
            position=x,
            velocity=0 * x + [1, 2, 3],
            time=number**2,
            **{"T<0": x[:, 0] < 2},
        )
    keys = "--format", "vtp", "--set", "mesh.attributes=['T<0']"
    for frames in (":", "2:"):
        assert command("mesh", "a*.npz", *keys, "--frames", frames)[0] == 0
    run = vf.Sequence("outputs/a/meshes.pvd")
    assert [(frame.time, len(frame.particles) > 0) for frame in run] == [
        (0, True),
        (1, False),
        (4, True),
    ]
    assert run[2].particles.velocities[0].tolist() == pytest.approx([1, 2, 3])
    assert set(run[2].particles.attributes) == {"Normals", "T_0"}
    assert read_mesh(tmp_path / "outputs/a/meshes/frame_0002.vtp").volume == pytest.approx(
        vf.Sequence("outputs/a")[2].mesh.volume
    )


@pytest.mark.parametrize("wall", ["tank", "bowl"])
def test_overlap_leaves_no_air_at_the_wall(wall, command, tmp_path):
    """The bowl is a shell from radius 8.1 to 8.6, thinner than the distance grid can resolve."""
    x = ball(8, jitter=0.2) if wall == "bowl" else block(12, 12, 12) - 6
    np.save(tmp_path / "a.npy", x[x[:, 1] < 0])
    inner, outer = (trimesh.creation.icosphere(4, radius) for radius in (8.1, 8.6))
    inner.invert()
    (inner + outer).export(tmp_path / "bowl.ply")
    key = "solid[0].mesh.path=bowl.ply" if wall == "bowl" else "tank={min=[-6,-6,-6], max=[6,6,6]}"
    made = []
    for overlap in (0, 0.2):
        assert command("mesh", "a.npy", "--set", key, "--set", f"mesh.overlap={overlap}")[0] == 0
        made.append(trimesh.load_mesh("outputs/a/meshes/frame_0000.obj", process=False))
    before, after = (mesh.vertices for mesh in made)
    depth = np.linalg.norm(after, axis=1) - 8.1 if wall == "bowl" else np.abs(after).max(1) - 6
    assert_closed(made[1])
    assert depth[before[:, 1] < -2] == pytest.approx(0.2, abs=0.03)
    free = (before[:, 1] > -1) & (np.linalg.norm(before, axis=1) < 5)
    assert after[free] == pytest.approx(before[free], abs=1e-3)


def test_glb_is_in_metres_with_y_up_as_gltf_prescribes(command, tmp_path):
    np.save(tmp_path / "a.npy", block(6, 8, 12, spacing=10.0))
    keys = "--up", "z", "--set", "input.unit=mm"
    assert command("mesh", "a.npy", "--format", "glb", *keys)[0] == 0
    path = tmp_path / "outputs/a/meshes/frame_0000.glb"
    expected = np.array([[0, 0, -0.08], [0.06, 0.12, 0]])
    assert trimesh.load_mesh(path).bounds == pytest.approx(expected, abs=0.005)  # half a spacing
    scene = vf.load_scene(tmp_path / "outputs/a/scene.toml")
    as_external = file_mesh(path, scene, sharp=False).to_trimesh()
    assert as_external.bounds == pytest.approx(expected, abs=0.005)
