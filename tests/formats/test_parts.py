"""Frames that lie in several files, and the links that lead to those."""

import json

import h5py
import numpy as np
import pytest

import volfluid as vf
from benchmarks.trajectory_files import WRITERS
from tests.formats.writers import pvtu, vtk_xml, vtu
from tests.shapes import block

X = block(6, 4, 4)


def _pieces(folder, frame):
    """Write two halves that overlap by a layer of ghosts, and an empty piece."""
    names = [f"f_{frame}_{rank}.vtu" for rank in range(3)]
    ghosts = np.arange(64) >= 48
    (folder / names[0]).write_text(
        vtu(X[:64] + frame, vtkGhostType=ghosts.astype("u1"), a=X[:64, 0])
    )
    (folder / names[1]).write_text(
        vtu(X[32:] + frame, {"vtkGhostType": ghosts[::-1].astype("u1")}, a=X[32:, 0])
    )
    (folder / names[2]).write_text(vtu(X[:0]))
    return names


@pytest.mark.parametrize("index", ["pvtu", "vtm", "pvd", "series"])
def test_pieces_make_one_frame(index, tmp_path):
    frames = [_pieces(tmp_path, frame) for frame in range(3)]
    for frame, names in enumerate(frames):
        blocks = "".join(
            f'<Block name="Block{i}"><DataSet file="{n}"/></Block>' for i, n in enumerate(names)
        )
        if index == "vtm":
            (tmp_path / f"f_{frame}.vtm").write_text(vtk_xml("vtkMultiBlockDataSet", blocks))
        elif index != "pvd":
            (tmp_path / f"f_{frame}.pvtu").write_text(pvtu(*names))
    times = [0.0, 0.5, 2.0] if index in ("pvd", "series") else [0, 1 / 30, 2 / 30]
    if index == "pvd":
        sets = (
            f'<DataSet timestep="{t}" file="{n}"/>'
            for t, ns in zip(times, frames, strict=True)
            for n in ns
        )
        (tmp_path / "all.pvd").write_text(vtk_xml("Collection", "".join(sets)))
    elif index == "series":
        files = [{"name": f"f_{k}.pvtu", "time": times[k]} for k in (2, 0, 1)]
        (tmp_path / "f.pvtu.series").write_text(json.dumps({"files": files}), "utf-8-sig")
    run = vf.Sequence(tmp_path)
    assert [frame.time for frame in run] == pytest.approx(times)
    assert np.array_equal(run[2].particles.positions, X + 2)
    assert {k: v.tolist() for k, v in run[2].particles.attributes.items()} == {
        "a": X[:, 0].tolist()
    }


def test_walls_among_the_blocks_are_left_out(tmp_path, caplog):
    for name, points in (("a", X[:40]), ("b", X[40:]), ("c", X - 9)):
        (tmp_path / f"{name}.vtu").write_text(vtu(points))
    sets = (
        f'<DataSet name="{n}" file="{f}.vtu"/>'
        for n, f in zip(("left", "right", "Walls"), "abc", strict=True)
    )
    (tmp_path / "all.vtm").write_text(vtk_xml("vtkMultiBlockDataSet", "".join(sets)))
    assert np.array_equal(vf.read_particles(tmp_path / "all.vtm").positions, X)
    assert "not 'Walls'" in caplog.text


def test_a_changed_piece_outdates_only_its_frame(tmp_path, command):
    (folder := tmp_path / "in").mkdir()
    for frame in range(2):
        (folder / f"f_{frame}.pvtu").write_text(pvtu(*_pieces(folder, frame)))
    keys = "simulate", "in", "--set", "fluid.spacing=1"
    assert command(*keys)[0] == 0
    (folder / "f_1_2.vtu").write_text(vtu(X[:1] + 0.5))
    assert command(*keys)[0] == 0
    assert [len(frame.particles) for frame in vf.Sequence("outputs/in")] == [96, 97]
    assert [path.name for path in tmp_path.glob("outputs/in/previous/*/*/*")] == ["frame_0001.npz"]
    (folder / "f_1_0.vtu").write_text(vtu(X)[:500])
    assert "its part f_1_0.vtu" in command(*keys)[2]


def _external(path, target):
    with h5py.File(path, "w") as file:
        file["00000"] = h5py.ExternalLink(target, "/00000")


def _virtual(path, target):
    layout = h5py.VirtualLayout((1, 96, 3), float)
    layout[:] = h5py.VirtualSource(target, "00000/position", (1, 96, 3))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("position", layout)


def _text(form):
    return lambda path, target: path.write_text(form.replace("NAME", target))


ITEM = '<DataItem Format="HDF">NAME:/00000/position</DataItem>'
LINKS = {
    "a.pvtu": ("b.vtu", _text(pvtu("NAME"))),
    "a.vtm": ("b.vtu", _text(vtk_xml("vtkMultiBlockDataSet", '<DataSet file="NAME"/>'))),
    "a.pvd": ("b.vtu", _text(vtk_xml("Collection", '<DataSet file="NAME"/>' * 2))),
    "a.series": ("b.vtu", _text('{"files": [{"name": "NAME", "time": 0}]}')),
    "a.xmf": (
        "a.h5",
        _text(f"<Xdmf><Domain><Grid><Geometry>{ITEM}</Geometry></Grid></Domain></Xdmf>"),
    ),
    "external.h5": ("a.h5", _external),
    "virtual.h5": ("a.h5", _virtual),
    "layers.usda": ("a.usdc", _text("#usda 1.0\n(subLayers = [@NAME@])")),
    "reference.usda": ("a.usdc", _text('#usda 1.0\ndef "a" (references = @NAME@</points>) {\n}')),
}


@pytest.mark.parametrize("name", LINKS)
@pytest.mark.parametrize("way", ["relative", "absolute", "symbolic"])
def test_no_link_leaves_the_folder_unless_it_is_named(name, way, tmp_path):
    other, write = LINKS[name]
    (folder := tmp_path / "in").mkdir()
    if other == "b.vtu":
        (tmp_path / other).write_text(vtu(X))
    else:
        WRITERS[other](tmp_path / other, X[None])
    (folder / f"link-{other}").symlink_to(tmp_path / other)
    targets = {"relative": f"../{other}", "absolute": tmp_path / other, "symbolic": f"link-{other}"}
    write(folder / name, str(targets[way]))
    with pytest.raises(vf.InputError, match=r"outside its folder.*input\.root"):
        vf.Sequence(folder / name)
    allowed = vf.Sequence(folder / name, overrides={"input.root": tmp_path, "fluid.spacing": 1})
    assert np.array_equal(allowed[0].particles.positions, X)


def test_raw_storage_and_missing_or_circular_parts(tmp_path):
    with h5py.File(tmp_path / "raw.h5", "w") as file:
        file.create_dataset("position", (96, 3), float, external=[("other.bin", 0, 2304)])
    (tmp_path / "gone.pvtu").write_text(pvtu("none.vtu"))
    for name, message in (("raw.h5", "h5repack"), ("gone.pvtu", "'none.vtu', which is missing")):
        with pytest.raises(vf.InputError, match=message):
            vf.read_particles(tmp_path / name)
    (tmp_path / "loop.pvtu").write_text(pvtu("loop.pvtu", "loop.pvtu"))
    assert len(vf.read_particles(tmp_path / "loop.pvtu")) == 0


def test_attributes_on_vertex_cells_follow_their_points(tmp_path):
    order = np.random.default_rng(0).permutation(96)
    (tmp_path / "a.vtu").write_text(vtu(X, {"velocity": 2 * X[order]}, order))
    assert np.array_equal(vf.read_particles(tmp_path / "a.vtu").velocities, 2 * X)


@pytest.mark.parametrize("source", ["a_*.vtm", "a.pvd", "a.h5"])
def test_a_frame_without_liquid_is_empty_and_not_its_wall(source, tmp_path):
    for name, points in (("fluid", X), ("wall", X[:9] - 5)):
        (tmp_path / f"{name}.vtu").write_text(vtu(points))
        with h5py.File(tmp_path / "a.h5", "a") as file:
            file.update({f"Step#{k}/{name}/position": points for k in range(name == "fluid", 2)})
    wall, fluid = (f'<DataSet name="{name}" file="{name}.vtu"/>' for name in ("wall", "fluid"))
    for k, blocks in enumerate((wall + '<DataSet name="fluid"/>', wall + fluid)):
        (tmp_path / f"a_{k}.vtm").write_text(vtk_xml("vtkMultiBlockDataSet", blocks))
    later = (wall + fluid).replace("name=", 'timestep="1" group=')
    (tmp_path / "a.pvd").write_text(vtk_xml("Collection", wall + later))
    for keys in ({}, {"input.group": "fluid"}):
        assert [len(f.particles) for f in vf.Sequence(tmp_path / source, overrides=keys)] == [0, 96]


def test_dumps_in_a_folder_whatever_their_names(tmp_path):
    for name in ("dump.0", "dump.100"):
        WRITERS["a.dump"](tmp_path / name, X[None])
    (tmp_path / "log.lammps").write_text("Step Temp")
    assert [frame.number for frame in vf.Sequence(tmp_path)] == [0, 100]
    for name in ("p.0.0", "p.0.1", "p.100.0", "p.100.1"):
        WRITERS["a.dump"](tmp_path / name, X[None])
    with pytest.raises(vf.InputError, match="pieces of frames"):
        vf.Sequence(tmp_path / "p.*")
