"""Files that hold many frames, or several groups of particles."""

import json

import h5py
import numpy as np
import pytest
from pxr import Usd, UsdGeom

import volfluid as vf
from benchmarks.trajectory_files import WRITERS
from tests.formats.writers import rows
from tests.shapes import block

X = block(3, 4, 5, spacing=0.25)
FRAMES = np.stack([X + k for k in range(12)])


def read(path, **keys):
    keys = {f"input.{key}": value for key, value in keys.items()} | {"fluid.spacing": 0.25}
    return vf.Sequence(path, overrides=keys)


@pytest.mark.parametrize("name", WRITERS)
def test_each_frame_and_its_time(name, tmp_path):
    WRITERS[name](tmp_path / name, FRAMES)
    run, interval = read(tmp_path / name), 1 / 30 if name in ("a.npy", "a.pt") else 0.1
    assert [frame.time for frame in run] == pytest.approx(interval * np.arange(12))
    assert all(np.array_equal(run[k].particles.positions, FRAMES[k]) for k in (11, 2, 10))
    with pytest.raises(vf.InputError, match="holds 12 frames"):
        vf.read_particles(tmp_path / name)


def test_every_public_file(data, command):
    for name, expected in json.loads((data / "interchange/expected.json").read_text()).items():
        status, out, err = command("info", data / "interchange" / name, "--json")
        if expected.get("pickled"):
            assert (status, "pickled" in err) == (2, True)
            continue
        facts = json.loads(out)
        assert (facts["frames"], facts["count"]) == (expected["frames"], expected["count"]), name
        if expected["count"]:
            ends = expected["min"] + expected["max"]
            assert facts["min"] + facts["max"] == pytest.approx(ends, rel=1e-6), name
        if "times" in expected:
            assert facts["times"] == pytest.approx(expected["times"]), name
        if (last := expected.get("last")) and expected["frames"] < 100:
            x = read(data / "interchange" / name)[-1].particles.positions
            ends = pytest.approx(np.array([last["min"], last["max"]]), rel=1e-6)
            assert (len(x), np.array(x.aminmax(dim=0))) == (last["count"], ends), name


def test_the_liquid_among_groups(tmp_path, caplog):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        for name, points in (("water_tank", X[:5]), ("fluid1", X[5:30]), ("fluid2", X[30:])):
            group = file.create_group(f"particles/{name}/arrays")
            group.update(zip("xyz", points.T, strict=True), au=[], pid=np.zeros(len(points), int))
        file.create_group("solver_data").attrs["t"] = 0.5
    particles = vf.read_particles(path)
    assert np.array_equal(particles.positions, X[5:])
    assert (len(particles.ids.unique()), read(path)[0].time) == (55, 0.5)
    assert "and not 'water_tank'" in caplog.text
    counts = [
        len(read(path, group=one)[0].particles) for one in ("*", "Fluid2", ["*tank", "fluid1"])
    ]
    assert counts == [60, 30, 30]
    with pytest.raises(vf.InputError, match=r"no group 'oil'.*'fluid1'"):
        read(path, group="oil")


def test_trajectories_are_listed(tmp_path, command):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["00000/position"], file["00001/position"] = FRAMES[..., :2], FRAMES[:3]
        file["00001/particle_type"] = np.arange(60) % 2
    status, _, err = command("info", "a.h5")
    assert (status, "'00000', '00001'; choose with --set input.group" in err) == (2, True)
    for key in ("1", "00001"):
        assert (
            json.loads(command("info", "a.h5", "--json", "--set", f"input.group={key}")[1])[
                "frames"
            ]
            == 3
        )
    assert "input.keep.particle_type" in command("simulate", "a.h5", "--set", "input.group=1")[2]
    assert read(tmp_path / "a.h5", group=0)[5].particles.positions[0].tolist() == [5.125, 5.125, 0]


def test_jax_sph(tmp_path):
    with h5py.File(tmp_path / "traj_01.h5", "w") as file:
        file.update(r=X[:, :2], u=0 * X[:, :2] + [1, 2], rho=np.ones(60))
    particles = vf.read_particles(tmp_path / "traj_01.h5")
    assert (particles.velocities[0].tolist(), list(particles.attributes)) == ([1, 2, 0], ["rho"])


@pytest.mark.parametrize(
    ("box", "edges"),
    [
        ("xy xz yz pp pp pp\n-2 4 1\n2 7 -3\n3 8 1", [[2, 0, 0], [1, 4, 0], [-3, 1, 5]]),
        ("abc origin pp pp pp\n2 0 1 1\n1 4 0 2\n0 1 5 3", [[2, 0, 1], [1, 4, 0], [0, 1, 5]]),
    ],
)
def test_scaled_atoms_in_a_tilted_box(box, edges, tmp_path):
    """By LAMMPS's manual, a position is the corner (1, 2, 3) plus the edges times xs, ys and zs."""
    text = f"ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n60\nITEM: BOX BOUNDS {box}\n"
    text += f"ITEM: ATOMS xs ys zs\n{rows(X)}\n"
    (tmp_path / "dump.atom").write_bytes(text.replace("\n", "\r\n").encode())
    found = vf.read_particles(tmp_path / "dump.atom").positions.numpy()
    assert found == pytest.approx(X @ edges + [1, 2, 3])


def test_a_dump_whose_last_frame_is_unfinished(tmp_path, command):
    WRITERS["a.dump"](path := tmp_path / "a.dump", FRAMES[:3])
    path.write_bytes(path.read_bytes()[:-200])
    status, _, err = command("simulate", path)
    assert (status, "a.dump, frame 2: " in err, "cut short" in err) == (2, True, True)
    assert len(list(tmp_path.glob("outputs/a/particles/*"))) == 2


def test_xdmf_with_slabs_raw_files_and_listed_times(tmp_path):
    with h5py.File(tmp_path / "heavy.h5", "w") as file:
        file["all"] = FRAMES
    np.arange(61, dtype=">i2").tofile(tmp_path / "kind.bin")
    steps = "".join(
        f"""<Grid><Geometry><DataItem ItemType="HyperSlab">
        <DataItem Dimensions="3 3">{k} 0 0 1 1 1 1 60 3</DataItem>
        <DataItem Format="HDF">heavy.h5:/all</DataItem></DataItem></Geometry>
        <Attribute Name="kind"><DataItem Reference="/Xdmf/Domain/DataItem[@Name='k']"/></Attribute>
        </Grid>"""
        for k in (3, 7)
    )
    (tmp_path / "a.xmf").write_text(
        f"""<Xdmf><Domain><DataItem Name="k" Format="Binary" NumberType="Int" Precision="2"
        Endian="Big" Seek="2" Dimensions="60">kind.bin</DataItem>
        <Grid GridType="Collection" CollectionType="Temporal">
        <Time TimeType="List"><DataItem Dimensions="2">0.5 2</DataItem></Time>{steps}
        </Grid></Domain></Xdmf>"""
    )
    last = read(tmp_path)[1]
    assert np.array_equal(last.particles.positions, FRAMES[7])
    assert (last.time, last.particles.attributes["kind"].tolist()) == (2, list(range(1, 61)))


def test_usd_points_are_in_the_world_and_keep_their_frame_numbers(tmp_path, caplog):
    stage = Usd.Stage.CreateNew(str(tmp_path / "a.usda"))
    UsdGeom.SetStageUpAxis(stage, "Z")
    UsdGeom.SetStageMetersPerUnit(stage, 0.01)
    UsdGeom.Xform.Define(stage, "/w").AddRotateZOp().Set(90)
    for name in ("spray", "main"):
        points = UsdGeom.Points.Define(stage, f"/w/{name}")
        for code in (1001, 1002):
            points.GetPointsAttr().Set(X.tolist(), code)
            points.GetVelocitiesAttr().Set([(1, 0, 0)] * 60, code)
    stage.Save()
    frame = read(tmp_path / "a.usda")[1]
    # The prim turns (x, y, z) to (-y, x, z), which is (-y, z, -x) with y up.
    assert frame.particles.positions.numpy() == pytest.approx(X[:, [1, 2, 0]] * [-1, 1, -1] / 100)
    assert (frame.number, frame.particles.velocities[0].tolist()) == (
        1002,
        pytest.approx([0, 0, -0.01]),
    )
    assert "not '/w/spray'" in caplog.text


@pytest.mark.parametrize("name", ["a.h5", "a.h5part"])
def test_hdf5_that_claims_too_much(name, tmp_path):
    with h5py.File(tmp_path / name, "w") as file:
        file.create_dataset(
            "Step#0/position" if "part" in name else "position", (10**12, 3), "f4", chunks=True
        )
    with pytest.raises(vf.InputError, match="the limit is 200,000,000"):
        vf.read_particles(tmp_path / name)


def test_xdmf_steps_that_include_one_geometry(tmp_path):
    include = """<xi:include xpointer="xpointer(//Grid[@Name='mesh']/*[self::Geometry])"/>"""
    steps = "".join(f'<Grid>{include}<Time Value="{k}"/></Grid>' for k in range(2))
    (tmp_path / "a.xdmf").write_text(
        f"""<Xdmf xmlns:xi="https://www.w3.org/2001/XInclude/"><Domain><Grid Name="mesh">
        <Geometry><DataItem>{rows(X)}</DataItem></Geometry></Grid>
        <Grid GridType="Collection" CollectionType="Temporal">{steps}</Grid></Domain></Xdmf>"""
    )
    assert np.array_equal(read(tmp_path / "a.xdmf")[1].particles.positions, X)


@pytest.mark.parametrize("time", [np.nan, np.inf])
def test_a_time_that_is_not_finite_counts_as_none(tmp_path, command, time):
    points = np.mgrid[:4, :4, :4].reshape(3, -1).T * 0.01
    for number, stated in enumerate([0.5, time]):
        np.savez(tmp_path / f"f{number}.npz", positions=points, time=stated)
    assert json.loads(command("info", tmp_path / "f0.npz", "--json")[1])["times"] == [0.5]
    assert json.loads(command("info", tmp_path, "--json")[1])["times"] is None
