"""What files state of their units and their upward axis is applied, on every way in."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from pxr import Usd, UsdGeom

import volfluid as vf
from tests.shapes import block
from volfluid.pipeline.commands.info import describe
from volfluid.pipeline.request import Request

X = block(4, 5, 6, spacing=10.0)
V = np.tile([1.0, 2.0, 3.0], (len(X), 1))
Z_TO_Y = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])  # for rows


def write_table(path, header, *arrays):
    np.savetxt(path, np.hstack(arrays), delimiter=",", header=header, comments="", encoding="utf-8")
    return path


def xyz(unit):
    return ",".join(f"{axis} [{unit}]" for axis in "xyz")


def write_usd(path, points, length=None, up=None):
    stage = Usd.Stage.CreateNew(str(path))
    if length:
        UsdGeom.SetStageMetersPerUnit(stage, length)
    if up:
        UsdGeom.SetStageUpAxis(stage, up)
    prim = UsdGeom.Points.Define(stage, "/water")
    prim.GetPointsAttr().Set(points.tolist())
    prim.GetVelocitiesAttr().Set(V.tolist())
    stage.Save()
    return path


def dump(time, style=None):
    rows = "\n".join(" ".join(map(str, row)) for row in np.hstack([X, V]))
    units = f"ITEM: UNITS\n{style}\n" if style else ""
    return (
        f"{units}ITEM: TIME\n{time}\nITEM: TIMESTEP\n{time}\nITEM: NUMBER OF ATOMS\n{len(X)}\n"
        f"ITEM: ATOMS x y z vx vy vz\n{rows}\n"
    )


def assert_in_world(frame, positions, velocities=None):
    np.testing.assert_allclose(frame.particles.positions, positions, rtol=1e-6)
    if velocities is not None:
        np.testing.assert_allclose(frame.particles.velocities, velocities, rtol=1e-6)


@pytest.mark.parametrize(
    ("header", "length", "speed"),
    [
        (f"{xyz('mm')},vx [m/s],vy [m/s],vz [m/s]", 1e-3, 1),
        (f"{xyz('µm')},vx,vy,vz", 1e-6, 1e-6),
        (f"{xyz('FT')},u (km/h),v (km/h),w (km/h)", 0.3048, 1 / 3.6),
        (f"{xyz('Å')},vx [nm/ns],vy [nm/ns],vz [nm/ns]", 1e-10, 1),
        ("x,y,z,vx,vy,vz\ncm,cm,cm,mm s-1,mm s-1,mm s-1", 0.01, 1e-3),
        ("x_in,y_in,z_in,vx_m_s,vy_m_s,vz_m_s", 0.0254, 1),
        ("# Coordinates in km\nx,y,z,vx,vy,vz", 1000, 1000),
        ("# positions in mm, velocities in m/s\nx,y,z,vx,vy,vz", 1e-3, 1),
        ("# Units: mm, m/s\nx,y,z,vx,vy,vz", 1e-3, 1),
        ("x,y,z,vx,vy,vz\nAll values in mm", 1e-3, 1e-3),
        ("# units: cm, cm, cm, m/s, m/s, m/s\nx,y,z,vx,vy,vz", 0.01, 1),
        ("x (in mm),y (in mm),z (in mm),u (in s-1),v (in s-1),w (in s-1)", 1e-3, 0.0254),
        (f"{xyz('mm')}," + ",".join(f"Velocity[{a}] (m/s)" for a in "ijk"), 1e-3, 1),
        (",".join(f"Position[{a}] (cm)" for a in "XYZ") + ",u,v,w", 0.01, 0.01),
        (
            f"[Name]\nPlane\n\n[Data]\n{xyz(' mm ')},"
            + ", ".join(f"Velocity {a} [ m s^-1 ]" for a in "uvw"),
            1e-3,
            1,
        ),
        ("x,y,z,vx [cm/s],vy [cm/s],vz [cm/s]", 1, 0.01),
    ],
)
def test_a_table_is_read_in_the_units_that_it_states(header, length, speed, tmp_path):
    path = write_table(tmp_path / "a.csv", header, X, V)
    assert_in_world(vf.Sequence(path)[0], X * length, V * speed)
    own = vf.read_particles(path)
    np.testing.assert_array_equal(own.positions, X)
    np.testing.assert_allclose(own.velocities, V * speed / length)


def test_each_column_has_its_own_unit(tmp_path):
    header = "x [mm],y [cm],z [m],vx [m/s],vy [mm/s],vz [cm/s]"
    path = write_table(tmp_path / "a.csv", header, X / [1, 10, 1000], V * [1, 1000, 100])
    assert_in_world(vf.Sequence(path)[0], X / 1000, V)


def test_named_arrays_state_units_too(tmp_path):
    named = {"position [cm]": [X, X], "velocity [m/s]": [V, V], "time [ms]": [0, 250]}
    np.savez(tmp_path / "a.npz", **named)
    last = vf.Sequence(tmp_path / "a.npz")[1]
    assert_in_world(last, X / 100, V)
    assert last.time == 0.25
    (tmp_path / "a.json").write_text(json.dumps({"units": "mm", "positions": X.tolist()}))
    assert_in_world(vf.Sequence(tmp_path / "a.json")[0], X / 1000)


@pytest.mark.parametrize("frames", [(), (2,)])
def test_hdf5_datasets_state_units_in_an_attribute(frames, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, rows, unit in (
            ("pos", X, "mm"),
            ("vel", V, np.bytes_("m s-1")),
            ("p", X[:, 0], "m"),
        ):
            file[name] = np.broadcast_to(rows, (*frames, *rows.shape))
            file[name].attrs["units"] = unit
    frame = vf.Sequence(tmp_path / "a.h5")[-1]
    assert_in_world(frame, X / 1000, V)
    assert list(frame.particles.attributes) == ["p"]


@pytest.mark.parametrize(
    "entries",
    [
        {"length_unit": "mm", "velocity_unit": "m/s"},
        {"lengthUnit": "mm", "velocityUnits": "m/s"},
        {"units": {"length": "mm", "velocity": "m/s", "diameter": "um"}},
        {"metadata": {"units": "mm, m/s", "name": "tank, units: cm"}},
    ],
)
@pytest.mark.parametrize("as_records", [False, True])
def test_json_states_units_in_its_entries(entries, as_records, tmp_path):
    arrays = {"position": X.tolist(), "velocity": V.tolist()}
    if as_records:
        arrays = {"particles": [{"pos": x, "vel": [1, 2, 3]} for x in X.tolist()]}
    (tmp_path / "a.json").write_text(json.dumps(entries | arrays))
    assert_in_world(vf.Sequence(tmp_path / "a.json")[0], X / 1000, V)


@pytest.mark.parametrize("layout", ["trajectory", "steps"])
@pytest.mark.parametrize("by_root", [False, True])
def test_hdf5_states_units_at_its_root_or_by_their_size(layout, by_root, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if layout == "trajectory":
            file.update({"pos": [X, X], "vel": [V, V], "time": [0, 250]})
            groups = [file]
        else:
            groups = [file.create_group(f"Step#{number}") for number in range(2)]
            for group, time in zip(groups, (0, 250), strict=True):
                group.update({"pos": X, "vel": V})
                group.attrs["time"] = time
        file.attrs["time_unit"] = "ms"
        if by_root:
            file.attrs.update({"units": "mm", "velocity_unit": np.bytes_("cm/s")})
        for group in () if by_root else groups:
            group["pos"].attrs["unitSI"] = 1e-3
            group["vel"].attrs["unitSI"] = 1e-2
    last = vf.Sequence(tmp_path / "a.h5")[1]
    assert_in_world(last, X / 1000, V / 100)
    assert last.time == 0.25


@pytest.mark.parametrize("suffix", ["ply", "vtk"])
@pytest.mark.parametrize(("length", "up", "turn"), [(1e-3, "Y", np.eye(3)), (0.37, "Z", Z_TO_Y)])
def test_exported_points_are_read_back_as_their_source(suffix, length, up, turn, command, tmp_path):
    write_usd(tmp_path / "a.usda", X, length, up)
    assert command("export", "a.usda", "--format", suffix)[0] == 0
    frame = vf.Sequence(f"outputs/a/points/particles/frame_0000.{suffix}")[0]
    assert_in_world(frame, X @ turn * length, V @ turn * length)


PLY = "ply\nformat ascii 1.0\ncomment {}\nelement vertex 1\n{}end_header\n1 2 3\n"


@pytest.mark.parametrize(
    ("comment", "unit"),
    [
        ("File units = millimeters", "mm"),
        ("Units: in", "in"),
        ("Run 7, all lengths in cm", "cm"),
        ("units in m/s", "m"),
        ("radius units: um", "m"),
        ("tank dimensions in mm", "m"),
    ],
)
def test_a_comment_counts_if_it_speaks_of_the_whole_file(comment, unit, tmp_path):
    texts = {
        "a.txt": f"# {comment}\n1 2 3\n",
        "a.obj": f"# {comment}\nv 1 2 3\n",
        "a.vtk": f"# vtk DataFile Version 3.0\n{comment}\nASCII\nDATASET POLYDATA\n"
        "POINTS 1 float\n1 2 3\n",
        "a.ply": PLY.format(comment, "".join(f"property float {axis}\n" for axis in "xyz")),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
        assert describe(Request(tmp_path / name))["unit"] == unit


def test_an_unknown_unit_is_named(tmp_path, caplog):
    assert_in_world(vf.Sequence(write_table(tmp_path / "a.csv", xyz("px"), X))[0], X)
    assert "'px' is no known unit of length" in caplog.text


@pytest.mark.parametrize(
    ("length", "up", "matrix"),
    [(0.01, "Z", 0.01 * Z_TO_Y), (0.37, "Y", 0.37 * np.eye(3)), (None, None, np.eye(3))],
)
def test_only_what_a_usd_stage_authors_counts(length, up, matrix, tmp_path):
    path = write_usd(tmp_path / "a.usda", X, length, up)
    assert_in_world(vf.Sequence(path)[0], X @ matrix, V @ matrix)


@pytest.mark.parametrize("files", [1, 2])
@pytest.mark.parametrize(
    ("style", "length", "time"),
    [("cgs", 0.01, 1), ("micro", 1e-6, 1e-6), ("real", 1e-10, 1e-15), ("lj", 1, 1)],
)
def test_lammps_names_its_units_only_in_the_first_frame(style, length, time, files, tmp_path):
    frames = [dump(0, style), dump(50)]
    for number, text in enumerate(frames if files == 2 else ["".join(frames)]):
        (tmp_path / f"a{number}.dump").write_text(text)
    last = vf.Sequence(tmp_path)[1]
    assert_in_world(last, X * length, V * length / time)
    assert last.time == pytest.approx(50 * time, rel=1e-9, abs=0)


def test_the_users_own_setting_wins(tmp_path):
    keys = {"input.unit": "m", "input.up": "y"}
    assert_in_world(vf.Sequence(write_usd(tmp_path / "a.usda", X, 0.01, "Z"), overrides=keys)[0], X)
    speeds = "vx [m/s],vy [m/s],vz [m/s]"
    (tmp_path / "mm.toml").write_text('[input]\nunit = "millimetres"')
    for header, velocities in ((xyz("m"), V / 1000), ("x,y,z", V)):
        path = write_table(tmp_path / "a.csv", f"{header},{speeds}", X, V)
        assert_in_world(vf.Sequence(path, tmp_path / "mm.toml")[0], X / 1000, velocities)


@pytest.mark.parametrize("unit", ["parsec", 0, -1.0, True, float("inf")])
def test_a_setting_that_is_no_unit_is_refused(unit):
    with pytest.raises(vf.InputError, match=r"input\.unit: expected one of m, km"):
        vf.load_scene(None, {"input.unit": unit})


def test_later_frames_and_phases_are_converted_to_the_first(tmp_path):
    write_table(tmp_path / "a_1.csv", xyz("mm"), X)
    write_table(tmp_path / "a_2.csv", xyz("m"), X / 1000)
    assert_in_world(vf.Sequence(str(tmp_path / "a_*.csv"))[1], X / 1000)
    above = X / 1000 + [0, 0.05, 0]
    write_usd(tmp_path / "oil_1.usda", above @ Z_TO_Y.T * 100, 0.01, "Z")
    write_usd(tmp_path / "water_1.usda", X, 0.001, "Y")
    phases = [{"files": "water_*.usda"}, {"files": "oil_*.usda", "material": "oil"}]
    frame = vf.Sequence(tmp_path, overrides={"input.phase": phases})[0]
    assert_in_world(frame, np.vstack([X / 1000, above]), np.vstack([V / 1000, V @ Z_TO_Y / 100]))


def test_the_scene_and_the_exports_match_the_files_own_numbers(command, tmp_path):
    write_usd(tmp_path / "a.usda", X, 0.01, "Z")
    facts = json.loads(command("info", "a.usda", "--json")[1])
    assert (facts["unit"], facts["up"], facts["max"]) == ("cm", "z", X.max(0).tolist())
    assert command("export", "a.usda", "--format", "ply", "--set", "tank.max=[40,50,60]")[0] == 0
    exported = vf.read_particles(tmp_path / "outputs/a/points/particles/frame_0000.ply")
    np.testing.assert_allclose(exported.positions, X)
    frame = vf.Sequence("outputs/a")[0]
    assert_in_world(frame, X @ Z_TO_Y / 100)
    assert (frame.scene.tank.min, frame.scene.tank.max) == ((0, 0, -0.5), (0.4, 0.6, 0))
    assert json.loads(command("info", "outputs/a", "--json")[1])["unit"] == "cm"
    assert command("simulate", "a.usda", "--set", "tank.max=[40,50,60]")[0] == 0
    assert not (tmp_path / "outputs/a/previous").exists()


def test_each_of_several_sources_has_its_own_unit_or_else_the_firsts(command, tmp_path):
    write_usd(tmp_path / "first.usda", X, 0.001, "Z")
    write_usd(tmp_path / "own.usda", X @ Z_TO_Y / 10, 0.01, "Y")
    np.save(tmp_path / "bare.npy", X)
    options = "--size", "16x16", "--quality", "draft", "--set", "fluid.spacing=10", "-o", "run"
    assert command("compare", "first.usda", "own.usda", "bare.npy", *options)[0] == 0
    for folder in ("run", "run/sources/own", "run/sources/bare"):
        frame = vf.Sequence(folder)[0]
        assert_in_world(frame, X @ Z_TO_Y / 1000)
        assert frame.scene.fluid.spacing == pytest.approx(0.01)


@pytest.fixture
def former_run(command, tmp_path):
    """A run from before stated units were applied, which took its files' millimetres as metres."""
    shutil.copytree(Path(__file__).with_name("run_v2_units"), tmp_path / "run")
    return tmp_path / "run"


def stored(run):
    return {path.name: path.read_bytes() for path in run.glob("particles/*")}


def test_a_former_run_goes_on_as_it_was_imported(former_run, command):
    before = stored(former_run)
    assert command("simulate", former_run)[0] == 0
    assert before.items() < stored(former_run).items()
    for frame in vf.Sequence(former_run):
        assert frame.particles.positions.max() == 15
        assert frame.particles.velocities.max() == 1


def test_a_former_run_is_imported_rightly_when_its_files_are_named(former_run, command):
    before = stored(former_run)
    assert command("simulate", former_run / "in", "-o", former_run)[0] == 0
    assert vf.Sequence(former_run)[0].particles.positions.max() == pytest.approx(0.015)
    assert stored(former_run / "previous/001") == before


def test_a_table_that_an_earlier_reader_misread_is_imported_anew(command, tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text('x,y,z\n400,400,400\n800,400,400\n"1,250",400,400\n')
    with monkeypatch.context() as earlier:
        earlier.setattr("volfluid.pipeline.importing.indexing.reader_version", lambda _: 1)
        earlier.setattr("volfluid.formats.tables.columns.decimal_mark", lambda *_: ",")
        assert command("simulate", "a.csv", "-o", "run")[0] == 0
    assert vf.Sequence("run")[0].particles.positions[2, 0] == 1.25
    assert command("simulate", "a.csv", "-o", "run")[0] == 0
    assert vf.Sequence("run")[0].particles.positions[2, 0] == 1250


def test_a_former_run_keeps_its_only_copy_of_a_frame(former_run, command):
    before = stored(former_run)
    (former_run / "in/a_1.csv").unlink()
    status, _, said = command("simulate", former_run / "in", "-o", former_run)
    assert (status, "keeps the unit and the axes" in said) == (0, True)
    assert before.items() < stored(former_run).items()
