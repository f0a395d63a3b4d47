"""A closed surface with imported liquid inside it is a container."""

import shutil

import numpy as np
import pytest
import trimesh

import volfluid as vf
from tests.shapes import block
from tests.solids.meshes import box, count_in, geometry, saved, seeded, sheet
from volfluid.formats.meshes import read_mesh

SPACING = 0.1
LIQUID = block(12, 6, 8, spacing=SPACING)
VOLUME = 1.2 * 0.6 * 0.8
LOW, HIGH = [0, 0, 0], [1.2, 1.0, 0.8]
OUTER = np.add([LOW, HIGH], [[-0.1], [0.1]])


def _slab(axis, side):
    bounds = OUTER.copy()
    bounds[1 - side, axis] = (LOW, HIGH)[side][axis]
    return box(*bounds)


WALLED = {
    "hollow": [box(*OUTER), box(LOW, HIGH, inward=True)],
    "inside out": [box(*OUTER, inward=True), box(LOW, HIGH)],
    "six slabs": [_slab(axis, side) for axis in range(3) for side in range(2)],
}


def _scene(*solids, **keys):
    return vf.load_scene(None, {"fluid.spacing": SPACING, "solid": list(solids)} | keys)


def _mesh(path, *parts):
    return {"mesh": {"path": saved(path, *parts)}}


def _containers(scene):
    return [solid.container for solid in scene.solid]


@pytest.mark.parametrize("kind", ["outward", "inward", "box"])
def test_the_liquid_is_as_in_a_tank(kind, tmp_path, caplog):
    solid = _mesh(tmp_path / "a.obj", box(LOW, HIGH, inward=kind == "inward"))
    solid = {"box": {"max": HIGH}} if kind == "box" else solid
    frame = vf.Frame(vf.Particles(LIQUID), _scene(solid))
    assert _containers(frame.scene) == [True]
    assert frame.mesh.bounds == pytest.approx(np.array([LOW, [1.2, 0.6, 0.8]]), abs=SPACING / 10)
    assert frame.mesh.volume == pytest.approx(VOLUME, rel=0.02)
    assert caplog.text == ""


def test_an_obstacle_is_no_container_and_the_key_wins():
    ball = {"sphere": {"center": [0.6, 0.3, 0.4], "radius": 0.25}}
    tank = {"box": {"max": HIGH}}

    def found(*solids):
        return _containers(vf.Frame(vf.Particles(LIQUID), _scene(*solids)).scene)

    assert found(ball) == [False]
    assert found(ball, tank) == [False, True]
    assert found(tank | {"container": False}) == [False]


def test_each_of_two_vessels_is_one():
    left = {"box": {"max": [0.5, 1, 0.8]}}
    right = {"box": {"min": [0.7, 0, 0], "max": HIGH}}
    particles = vf.Particles(LIQUID[np.abs(LIQUID[:, 0] - 0.6) > 0.1])
    assert _containers(vf.Frame(particles, _scene(left, right)).scene) == [True, True]


def test_the_other_parts_of_its_file_stay_obstacles(tmp_path):
    post = box([0.4, -0.2, 0.2], [0.8, 1.2, 0.6])
    baffle = sheet([1, 0.7, 0.1], [1, 0.9, 0.1], [1, 0.9, 0.7], [1, 0.7, 0.7])
    scene = _scene(_mesh(tmp_path / "a.obj", box(LOW, HIGH, inward=True), post, baffle))
    frame = vf.Frame(vf.Particles(LIQUID), scene)
    assert count_in(frame.mesh.vertices, [0.5, 0, 0.3], [0.7, 1, 0.5]) == 0
    assert count_in(frame.mesh.vertices, [0.3, 0.2, 0.3], [0.5, 0.4, 0.5]) > 0


@pytest.mark.parametrize("kind", WALLED)
def test_a_wall_with_a_thickness_is_kept_and_its_cavity_holds_the_liquid(kind, tmp_path):
    tank = _mesh(tmp_path / "a.obj", *WALLED[kind])
    frame = vf.Frame(vf.Particles(LIQUID), _scene(tank))
    found = frame.scene.solid[0]
    assert (found.container, found.material) == (True, "glass")
    assert geometry(found).volume == pytest.approx(1.4 * 1.2 * 1.0 - 1.2 * 1.0 * 0.8)
    assert frame.mesh.volume == pytest.approx(VOLUME, rel=0.02)
    scene = _scene(tank | {"container": True}, liquid=[{"box": {"max": [1.2, 0.6, 0.8]}}])
    assert len(seeded(scene)) == pytest.approx(len(LIQUID), rel=0.01)  # as for any shape


def test_a_small_cavity_is_a_room_and_a_body_in_an_inward_tank_is_not(tmp_path):
    def room(name, is_inward):
        parts = box([0, 0, 0], [4, 4, 4], is_inward), box([1, 1, 1], [2, 2, 2], not is_inward)
        solid = _scene(_mesh(tmp_path / name, *parts) | {"container": True}).solid[0]
        return geometry(solid).parts.vessels.volume

    assert (room("block.obj", False), room("tank.obj", True)) == pytest.approx((1, 64))


def test_a_hollow_obstacle_is_no_container(tmp_path):
    buoy = box([0.4, 0.2, 0.2], [0.8, 0.7, 0.6]), box([0.5, 0.3, 0.3], [0.7, 0.6, 0.5], inward=True)
    frame = vf.Frame(vf.Particles(LIQUID), _scene(_mesh(tmp_path / "a.obj", *buoy)))
    assert _containers(frame.scene) == [False]


@pytest.mark.parametrize("parts", [[box(LOW, HIGH)], WALLED["hollow"]], ids=["thin", "thick"])
def test_the_liquid_shows_through_it(parts, tmp_path):
    tank = _mesh(tmp_path / "a.obj", *parts)
    view = {"camera": {"position": [0.6, 0.3, 4], "look_at": [0.6, 0.3, 0.4], "fov": 20}}
    look = view | {"material.color": [0.1, 0.1, 0.9], "material.depth": 0.8}
    image = vf.render(vf.Frame(vf.Particles(LIQUID), _scene(tank, **look)), size=(32, 32))
    red, _, blue = image.color[16, 16].tolist()
    assert blue > 2 * red > 0


def test_all_frames_agree_whatever_each_holds(tmp_path, command):
    """The first frame is empty, and in the last one most of the liquid lies outside."""
    frames = [LIQUID[:0], LIQUID, LIQUID, LIQUID + np.array([0.8, 0, 0])]
    for number, positions in enumerate(frames):
        np.save(tmp_path / f"liquid_{number}.npy", 1000 * positions[:, [0, 2, 1]] * [1, -1, 1])
    path = saved(tmp_path / "tank.stl", box([0, -800, 0], [1200, 0, 1000]))
    keys = {"solid[0].mesh.path": path, "input.unit": "mm", "input.up": "z", "fluid.spacing": 100}
    held = [np.load(tmp_path / f"liquid_{number}.npy") for number in range(4)]
    for source in (held, str(tmp_path / "liquid_*.npy")):
        sequence = vf.Sequence(source, overrides=keys)
        assert [_containers(frame.scene) for frame in sequence] == [[True]] * 4
    settings = [word for key, value in keys.items() for word in ("--set", f"{key}={value}")]
    status, _, errors = command("mesh", "liquid_*.npy", "-o", "run", *settings)
    assert (status, "tank" in errors) == (0, False)
    volume = read_mesh(tmp_path / "run/meshes/frame_0001.obj").volume
    assert volume == pytest.approx(1e9 * VOLUME, rel=0.02)
    assert _containers(vf.Sequence("run").scene) == [True]


def test_a_run_that_was_stored_without_the_key_finds_it(tmp_path, command):
    (tmp_path / "files").mkdir()
    np.save(tmp_path / "files/a.npy", LIQUID)
    assert command("simulate", "files", "-o", "run", "--set", f"solid[0].box.max={HIGH}")[0] == 0
    stored = tmp_path / "run/scene.toml"
    stored.write_text(stored.read_text().replace("container = true\n", ""))
    shutil.rmtree(tmp_path / "files")
    assert "container" not in stored.read_text()
    assert _containers(vf.Sequence("run").scene) == [True]


def test_a_simulation_takes_the_key(tmp_path):
    flask = _mesh(tmp_path / "a.ply", trimesh.creation.icosphere(3, 0.5)) | {"container": True}
    scene = _scene(flask, liquid=[{"sphere": {"radius": 0.3}}])
    assert scene.solid[0].material == "glass"
    positions = vf.Simulation(scene).advance(0.6).particles.positions
    assert len(positions) == len(seeded(scene))
    assert positions.norm(dim=1).max() < 0.5


def test_another_simulators_tank(data):
    folder = data / "interchange/derived/splishsplash_bodies"
    bodies = [{"mesh": {"path": f"{folder}/rb_data_{body}_*.vtk"}} for body in range(2)]
    sequence = vf.Sequence(f"{folder}/*Water*", overrides={"solid": bodies})
    assert _containers(sequence.scene) == [True, False]
    frame = sequence[-1]
    uncut = vf.Frame(frame.particles).mesh
    assert frame.mesh.volume == pytest.approx(uncut.volume, rel=0.02)
