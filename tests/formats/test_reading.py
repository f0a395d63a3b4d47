import gzip
import io
import json
import os
import pickle
import struct

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import volfluid as vf
from benchmarks.trajectory_files import WRITERS
from tests.formats.writers import blosced, ply_with_lists, pvtu, vtu
from volfluid.formats.writers.ply import write_ply
from volfluid.formats.writers.vtk import write_points


def _saved(save, *arguments, **keys):
    save(file := io.BytesIO(), *arguments, **keys)
    return file.getvalue()


def _rows(x, form):
    return "".join(form.format(*row) for row in x.tolist())


def _bgeo(x, _):
    head = struct.pack(">5s9i", b"BgeoV", 5, len(x), 0, 0, 0, 1, 0, 0, 0) + struct.pack(
        ">H1sHi3f", 1, b"v", 3, 5, 0, 0, 0
    )
    return head + np.hstack([x, x[:, :1], x]).astype(">f4").tobytes()


def _houdini(x, values):
    content = [
        "size",
        3,
        "storage",
        "fpreal32",
        "values",
        ["size", 3, "storage", "fpreal32", *values],
    ]
    return [
        "fileversion",
        "19",
        "pointcount",
        len(x),
        "attributes",
        ["pointattributes", [[["type", "numeric", "name", "P"], content]]],
    ]


def _binary_json(value):
    if isinstance(value, list):
        return b"[" + b"".join(map(_binary_json, value)) + b"]"
    if isinstance(value, str):
        return b"'" + bytes([len(value)]) + value.encode()
    if isinstance(value, int):
        return b"\x13" + struct.pack("<i", value)
    return b"@\x19\xf4" + struct.pack("<I", value.size) + value.astype("<f4").tobytes()


def _written(write, folder):
    write(folder / "written")
    return (folder / "written").read_bytes()


def _as_trajectory(name):
    def write(x, folder):
        WRITERS[name](folder / name, x[None])
        return (folder / name).read_bytes()

    return write


def _in_pieces(x, folder):
    (folder / "p0.vtu").write_text(vtu(x[:2]))
    (folder / "p1.vtu").write_text(vtu(x[2:]))
    return pvtu("p0.vtu", "p1.vtu").encode()


PLY = "ply\r\nformat ascii 1.0\r\nelement vertex {}\r\n"
PLY += "property float z\r\nproperty float y\r\nproperty float x\r\nend_header\r\n"
GEO = "PGEOMETRY V5\nNPoints {} NPrims 0\nNPointAttrib 1\nPointAttrib\nid 1 int 0\n"
FORMATS = {
    "vtk": lambda x, at: _written(lambda p: write_points(p, x, {"id": np.arange(len(x))}, 0.5), at),
    "ply": lambda x, at: _written(lambda p: write_ply(p, {"": x, "v": x}), at),
    "ascii ply": lambda x, _: (PLY.format(len(x)) + _rows(x, "{2} {1} {0} \r\n")).encode(),
    "bgeo": _bgeo,
    "gzipped bgeo": lambda x, _: gzip.compress(_bgeo(x, _)),
    "geo": lambda x, _: (GEO.format(len(x)) + _rows(x, "{} {} {} 1 (7)\n")).encode(),
    "json geo": lambda x, _: json.dumps(_houdini(x, ["tuples", x.tolist()])).encode(),
    "json bgeo": lambda x, _: (
        b"\x7fNSJb" + _binary_json(_houdini(x, ["pagesize", 4, "rawpagedata", x]))
    ),
    "raw": lambda x, _: x.astype("<f4").tobytes(),
    "json": lambda x, _: json.dumps(x.tolist()).encode(),
    "json records": lambda x, _: json.dumps(
        {"particles": [dict(zip("XYZ", r, strict=True)) for r in x.tolist()]}
    ).encode(),
    "csv": lambda x, _: ("x,y,z\n" + _rows(x, "{},{},{}\n")).encode(),
    "text": lambda x, _: _rows(x, " {}  {}\t{}\n").encode(),
    "npy": lambda x, _: _saved(np.save, x.T),
    "npz": lambda x, _: _saved(np.savez_compressed, Pos=x, vel=x),
    "pt": lambda x, _: _saved(lambda file: torch.save({"positions": torch.tensor(x)}, file)),
    "vtu after a comment": lambda x, _: f"<!-- made by\nhand -->\n{vtu(x)}".encode(),
    "pvtu": _in_pieces,
    "obj": lambda x, _: (
        "# x y z\n" + _rows(x, "vn 0 1 0\nv {} {} {} 1 0 0\n") + "f 1 2 3"
    ).encode(),
    "ascii ply with lists": lambda x, _: ply_with_lists(x, "ascii"),
    "ply with lists": lambda x, _: ply_with_lists(x, "binary_big_endian"),
    "bgeo.sc": lambda x, _: blosced(FORMATS["json bgeo"](x, _)),
    **{name: _as_trajectory(name) for name in WRITERS},
}


def _cloud(count):
    return np.random.default_rng(count).normal(0, 3, (count, 3)).astype(np.float32).astype(float)


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=6)
@given(count=st.integers(4, 40))
def test_round_trip_whatever_the_suffix(name, count, tmp_path):
    (path := tmp_path / "pärticles 1.dat").write_bytes(FORMATS[name](_cloud(count), tmp_path))
    assert np.array_equal(vf.read_particles(path).positions, _cloud(count))


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=int(os.environ.get("VOLFLUID_EXAMPLES", 40)))
@given(
    cut=st.floats(0, 1),
    damage=st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), max_size=4),
)
def test_damage_gives_particles_or_our_error(name, cut, damage, tmp_path):
    content = bytearray(FORMATS[name](_cloud(6), tmp_path))
    for place, value in damage:
        content[int(place * len(content))] = value
    (path := tmp_path / "damaged").write_bytes(
        content if damage else content[: int(cut * len(content))]
    )
    try:
        outcome = vf.read_particles(path).positions.isfinite().all()
    except vf.InputError as error:
        outcome = str(error).startswith(f"{path}: ") and "\n" not in str(error)
    assert outcome


@pytest.mark.parametrize(
    "name", [name for name in FORMATS if name not in ("raw", "csv", "text", "obj", "pvtu")]
)
def test_a_file_that_is_cut_short_is_refused(name, tmp_path):
    (path := tmp_path / "cut").write_bytes(FORMATS[name](_cloud(400), tmp_path)[:1500])
    with pytest.raises(vf.InputError, match="cut short"):
        vf.read_particles(path)


@pytest.mark.parametrize(
    "content",
    [
        b"# vtk DataFile Version 4.1\nt\nBINARY\nDATASET POLYDATA\nPOINTS 900000000000 float\n",
        b'<VTKFile type="PolyData"><PolyData><Piece NumberOfPoints="90000000000"/>',
        PLY.format(10**12).encode(),
    ],
)
def test_a_header_that_claims_too_much(content, tmp_path):
    (tmp_path / "big").write_bytes(content)
    with pytest.raises(vf.InputError, match="more than the file holds"):
        vf.read_particles(tmp_path / "big")


def test_the_limit_on_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr("volfluid.formats.checks.MOST_UNPACKED", 1 << 20)
    (tmp_path / "big.gz").write_bytes(gzip.compress(bytes(1 << 21)))
    with pytest.raises(vf.InputError, match="unpacks to over"):
        vf.read_particles(tmp_path / "big.gz")


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    traps = (
        _saved(np.save, np.array([Trap()])),
        _saved(lambda file: torch.save(Trap(), file)),
        pickle.dumps(Trap()),
    )
    for content in traps:
        (tmp_path / "trap.pt").write_bytes(content)
        with pytest.raises(vf.InputError):
            vf.read_particles(tmp_path / "trap.pt")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("name", "cure"), [("a.prt", "partconvert"), ("a.bi4", "PartVTK"), ("a.abc", "Alembic")]
)
def test_known_formats_that_need_converting(name, cure, tmp_path):
    (tmp_path / name).write_bytes(bytes(range(48)))
    with pytest.raises(vf.InputError, match=cure):
        vf.read_particles(tmp_path / name)


def test_real_files_have_the_expected_count_and_bounds(data, command):
    for name, expected in json.loads((data / "particles/expected.json").read_text()).items():
        facts = json.loads(command("info", data / "particles" / name, "--json")[1])
        assert facts["count"] == expected["count"], name
        assert facts["min"] + facts["max"] == pytest.approx(
            expected["min"] + expected["max"], rel=1e-6
        ), name


def test_velocities_ids_and_other_attributes(data):
    particles = vf.read_particles(data / "particles/paraview/DamBreak2d_Dp0.02_Fluid.csv")
    assert (particles.ids[0], particles.velocities.shape) == (2465, (4416, 3))
    assert list(particles.attributes) == ["Rhop", "Type", "Mk"]
