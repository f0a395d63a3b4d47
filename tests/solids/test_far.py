"""A mesh at map coordinates, brought back by `mesh.position`, is the same solid as one nearby."""

import numpy as np
import pytest
import tomli_w
import torch
import trimesh
from pxr import Usd, UsdGeom

import volfluid as vf
from tests.shapes import block, contents, studio
from tests.solids.meshes import box, count_in, pool, saved, seeded
from volfluid.core.mesh import Mesh
from volfluid.formats.meshes import read_mesh
from volfluid.formats.writers.meshes import write_mesh

MAP = np.array([512_345.678, 301.234, -5_012_345.678])
HOUSE = np.array([[0.33, -0.1, 0.12], [0.51, 0.37, 0.29]])
CENTRE = HOUSE.mean(0)


@pytest.fixture
def houses(tmp_path):
    """The keys of one mesh, from a file about the origin and from one at map coordinates."""
    return [
        {"path": saved(tmp_path / name, box(*HOUSE + offset)), "position": (-offset).tolist()}
        for name, offset in (("near.obj", -CENTRE), ("far.obj", MAP))
    ]


def _dam_break(solid):
    liquid = [{"box": {"max": [0.28, 0.28, 0.4]}}]
    scene = pool([0.8, 0.3, 0.4], 0.04, liquid=liquid, solid=[solid])
    return vf.Simulation(scene).advance(0.15)


def _assert_alike(near, far):
    """Rounding differs, and a flow magnifies that, so allow a hundredth of a spacing."""
    gaps = (near.particles.positions - far.particles.positions).norm(dim=1)
    assert gaps.mean() < 4e-4


def test_it_holds_the_liquid_back(houses):
    near, far = (_dam_break({"mesh": mesh, "name": "house"}) for mesh in houses)
    assert count_in(far.particles.positions, *HOUSE) == 0
    _assert_alike(near, far)
    assert far.mesh.volume == pytest.approx(near.mesh.volume, rel=1e-3)
    assert far.poses[0, :3, 3] == pytest.approx(-MAP, abs=1e-6)

    def load(frame, kind):
        return np.array([frame.probes[f"house.{kind}{axis}"].mean() for axis in "xyz"])

    assert load(near, "f")[0] > 1
    assert load(far, "f") == pytest.approx(load(near, "f"), abs=0.01 * load(near, "f")[0])
    # The torque is about `position`, so the force has that lever.
    about_centre = load(far, "t") - np.cross(MAP + CENTRE, load(far, "f"))
    assert about_centre == pytest.approx(load(near, "t"), abs=0.01 * abs(load(near, "t")).max())


def test_it_turns_about_a_pivot(houses):
    motion = {"rock": [0, 20, 0], "period": 1.0, "pivot": CENTRE.tolist()}
    near, far = (_dam_break({"mesh": mesh, "motion": motion}) for mesh in houses)
    _assert_alike(near, far)
    assert far.health.steps == near.health.steps
    assert far.poses[0] @ [*CENTRE + MAP, 1] == pytest.approx([*CENTRE, 1], abs=1e-6)


def test_it_is_free(houses):
    for mesh in houses:
        mesh["position"][1] += 0.1
    near, far = (_dam_break({"mesh": mesh, "density": 600}) for mesh in houses)
    assert far.poses == pytest.approx(near.poses, abs=1e-3)


def test_it_is_filled_with_liquid(houses):
    near, far = (seeded(pool([0.8, 0.3, 0.4], 0.02, liquid=[{"mesh": mesh}])) for mesh in houses)
    assert len(far) == pytest.approx(len(near), rel=0.01)
    assert count_in(far, HOUSE[0] - 0.01, HOUSE[1] + 0.01) == len(far)


def test_it_is_drawn_without_cracks(houses):
    drop = vf.Particles(torch.tensor([[0.0, 0, -9]]), spacing=0.04)
    scenes = (studio([1, 0.6, 1.2], CENTRE.tolist(), solid=[{"mesh": mesh}]) for mesh in houses)
    near, far = (vf.render(vf.Frame(drop, scene), size=(48, 48)).color for scene in scenes)
    assert near[24, 24, 2] < 0.5
    assert (near - far).abs().max() < 0.02


@pytest.mark.parametrize("suffix", ["obj", "ply", "vtp", "stl", "glb"])
@pytest.mark.parametrize("unit", [1, 1000])
def test_exports_keep_it(suffix, unit, tmp_path, caplog):
    house = box(*unit * (HOUSE + MAP))
    write_mesh(path := tmp_path / f"a.{suffix}", Mesh.from_trimesh(house), 1e-4 * unit, {})
    assert read_mesh(path).bounds == pytest.approx(house.bounds, abs=1e-4 * unit, rel=0)
    assert caplog.text == ""


def test_the_usd_stage_keeps_it(houses, tmp_path, command):
    np.save(tmp_path / "a.npy", block(4, 4, 4, spacing=0.04))
    keys = [f"--set=solid[0].mesh.{key}={value}" for key, value in houses[1].items()]
    assert command("export", "a.npy", "--format", "usd", "-o", "run", *keys)[0] == 0
    stage = Usd.Stage.Open(str(tmp_path / "run/scene.usdc"))
    solid = UsdGeom.Mesh(stage.GetDefaultPrim().GetChild("Solid_0"))
    matrix = np.array(solid.ComputeLocalToWorldTransform(0))
    points = np.array(solid.GetPointsAttr().Get(0)) @ matrix[:3, :3] + matrix[3, :3]
    assert np.array([points.min(0), points.max(0)]) == pytest.approx(HOUSE, abs=1e-6)


def test_a_file_that_has_lost_the_shape_is_named(tmp_path, caplog):
    trimesh.creation.icosphere(2, 10).apply_translation(MAP).export(tmp_path / "a.stl")
    read_mesh(tmp_path / "a.stl")
    assert "only in steps of 0.5" in caplog.text


def test_a_mesh_for_each_frame_pushes_the_liquid(tmp_path):
    frames = []
    for name, offset in (("near", -CENTRE), ("far", MAP)):
        for number in range(6):
            saved(tmp_path / f"{name}_{number}.obj", box(*HOUSE + offset - [0.01 * number, 0, 0]))
        mesh = {"path": str(tmp_path / f"{name}_*.obj"), "position": (-offset).tolist()}
        frames.append(_dam_break({"mesh": mesh}))
    _assert_alike(*frames)
    assert frames[1].mesh.volume == pytest.approx(frames[0].mesh.volume, rel=1e-3)


def test_a_resumed_run_gives_the_same_bytes(houses, tmp_path, command):
    motion = {"rock": [0, 20, 0], "period": 1.0, "pivot": CENTRE.tolist()}
    solids = [{"mesh": houses[1], "motion": motion}, {"mesh": houses[1]}]
    scene = {"liquid": [{"box": {"max": [0.28, 0.28, 0.4]}}], "solid": solids}
    scene |= {"tank": {"max": [0.8, 0.6, 0.4]}, "fluid": {"spacing": 0.04}}
    (tmp_path / "a.toml").write_text(tomli_w.dumps(scene))
    for folder, seconds in (("whole", 0.2), ("resumed", 0.1), ("resumed", 0.2)):
        assert command("simulate", "a.toml", "-o", folder, f"--set=time.duration={seconds}")[0] == 0
    assert contents(tmp_path / "resumed/particles") == contents(tmp_path / "whole/particles")
