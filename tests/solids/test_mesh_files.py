"""The formats that a solid's mesh can be in."""

import json
import struct
import zipfile

import DracoPy
import numpy as np
import pytest
import trimesh
from pxr import Gf, Usd, UsdGeom, UsdUtils

import volfluid as vf
from tests.solids.meshes import box, geometry
from volfluid.formats.meshes import companion_files, read_mesh
from volfluid.scene.settings import MeshShape
from volfluid.solids.meshes.morphing import Morph

BRICK = box([0, 0, 0], [1, 2, 3])
MAP = np.array([512_345.678, 301.234, 5_012_345.678])
UPRIGHT = np.array([[0, 0, -2], [1, 3, 0]])  # the brick's bounds, if z was up
# A prism on an L, whose first corner cannot see all the others.
OUTLINE = [[2, 1], [1, 1], [1, 2], [0, 2], [0, 0], [2, 0]]
PRISM = np.array([[x, y, z] for z in (0, 1) for x, y in OUTLINE], float)
SIDES = [[i, (i + 1) % 6, 6 + (i + 1) % 6, 6 + i] for i in range(6)]
POLYGONS = [[0, 5, 4, 3, 2, 1], [6, 7, 8, 9, 10, 11], *SIDES]
DART = [[0, 0], [2, 1], [4, 0], [2, 2]]  # with an area of 2


def _text(values):
    return " ".join(map(str, np.hstack(list(values)).tolist()))


def _rows(rows, start=""):
    return "".join(f"{start}{_text(row)}\n" for row in rows)


def _dae(path, vertices, polygons, asset="", transform=""):
    path.write_text(f"""<?xml version="1.0"?>
<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset>{asset}</asset>
<library_geometries><geometry id="g"><mesh>
<source id="s"><float_array id="a" count="{vertices.size}">{_text(vertices)}</float_array>
<technique_common><accessor source="#a" count="{len(vertices)}" stride="3">
<param name="X" type="float"/><param name="Y" type="float"/><param name="Z" type="float"/>
</accessor></technique_common></source>
<vertices id="v"><input semantic="POSITION" source="#s"/></vertices>
<polylist count="{len(polygons)}"><input semantic="VERTEX" source="#v" offset="0"/>
<vcount>{_text(map(len, polygons))}</vcount><p>{_text(polygons)}</p></polylist>
</mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="all">
<node id="n">{transform}<instance_geometry url="#g"/></node>
</visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#all"/></scene></COLLADA>""")


def _usd_mesh(stage, name, vertices, polygons):
    mesh = UsdGeom.Mesh.Define(stage, name)
    mesh.CreatePointsAttr(np.array(vertices, np.float32))
    mesh.CreateFaceVertexCountsAttr([len(polygon) for polygon in polygons])
    mesh.CreateFaceVertexIndicesAttr(np.hstack(list(polygons)).tolist())
    return mesh


def _usd(path, vertices, polygons, offset=(0, 0, 0), metres=1.0, up="Y"):
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageMetersPerUnit(stage, metres)
    UsdGeom.SetStageUpAxis(stage, up)
    _usd_mesh(stage, "/Solid", vertices, polygons).AddTranslateOp().Set(Gf.Vec3d(*offset))
    stage.GetRootLayer().Export(str(path))


def _3mf(path, vertices, faces, unit=""):
    points = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in vertices)
    triangles = "".join(f'<triangle v1="{a}" v2="{b}" v3="{c}"/>' for a, b, c in faces)
    model = f"""<model {unit} xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02">
<resources><object id="1"><mesh><vertices>{points}</vertices><triangles>{triangles}</triangles>
</mesh></object></resources><build><item objectid="1"/></build></model>"""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("3D/3dmodel.model", model)


def _obj(path, vertices, polygons):
    path.write_text(_rows(vertices, "v ") + _rows((np.add(one, 1) for one in polygons), "f "))


def _counted(polygons):
    return [[len(polygon), *polygon] for polygon in polygons]


def _ply_header(encoding, kind, vertices, polygons, name="vertex_indices"):
    header = f"ply\nformat {encoding} 1.0\nelement vertex {len(vertices)}\n"
    header += _rows("xyz", f"property {kind} ")
    return header + f"element face {len(polygons)}\nproperty list uchar int {name}\nend_header\n"


def _text_ply(path, vertices, polygons):
    header = _ply_header("ascii", "float", vertices, polygons)
    path.write_text(header + _rows(vertices) + _rows(_counted(polygons)))


def _binary_ply(path, vertices, polygons):
    header = _ply_header("binary_big_endian", "double", vertices, polygons, "vertex_index")
    faces = b"".join(struct.pack(f">B{row[0]}i", *row) for row in _counted(polygons))
    path.write_bytes(header.encode() + vertices.astype(">f8").tobytes() + faces)


def _off(path, vertices, polygons):
    colored = [[*vertex, 1, 0, 0, 1] for vertex in vertices]
    header = f"# a prism\nCOFF\n\n{len(vertices)} {len(polygons)} 0\n"
    path.write_text(header + _rows(colored) + _rows([*row, 9, 9, 9] for row in _counted(polygons)))


def _text_vtk(path, vertices, faces):
    header = "# vtk DataFile Version 3.0\nbrick\nASCII\nDATASET POLYDATA\nPOINTS 8 float\n"
    path.write_text(header + _rows(vertices) + "POLYGONS 12 48\n" + _rows(faces, "3 "))


def _text_vtp(path, vertices, faces):
    path.write_text(f"""<VTKFile type="PolyData"><PolyData>
<Piece NumberOfPoints="8" NumberOfPolys="12"><Points>
<DataArray type="Float32" NumberOfComponents="3" format="ascii">{_text(vertices)}</DataArray>
</Points><Polys>
<DataArray type="Int32" Name="connectivity" format="ascii">{_text(faces)}</DataArray>
<DataArray type="Int32" Name="offsets" format="ascii">{_text(range(3, 37, 3))}</DataArray>
</Polys></Piece></PolyData></VTKFile>""")


def _shape(path, **keys):
    return geometry(vf.load_scene(None, {"solid[0].mesh.path": str(path)} | keys).solid[0])


FAR = BRICK.vertices + MAP, BRICK.faces
FAR_FILES = {
    "a.ply": lambda path: _text_ply(path, *FAR),
    "a.vtk": lambda path: _text_vtk(path, *FAR),
    "a.vtp": lambda path: _text_vtp(path, *FAR),
    "a.off": trimesh.Trimesh(*FAR).export,
    "a.3mf": lambda path: _3mf(path, *FAR),
    "vertices.dae": lambda path: _dae(path, *FAR),
    "node.dae": lambda path: _dae(
        path, BRICK.vertices, BRICK.faces, transform=f"<translate>{_text(MAP)}</translate>"
    ),
    "a.usdc": lambda path: _usd(path, BRICK.vertices, BRICK.faces, MAP),
}


@pytest.mark.parametrize("name", FAR_FILES)
def test_map_coordinates_are_read_in_full(name, tmp_path):
    FAR_FILES[name](tmp_path / name)
    assert read_mesh(tmp_path / name).bounds - MAP == pytest.approx(BRICK.bounds, abs=1e-6)


INCHES = '<unit meter="0.0254" name="inch"/><up_axis>Z_UP</up_axis>'
NEAR = BRICK.vertices, BRICK.faces
STATING = {
    "default.3mf": (lambda path: _3mf(path, *NEAR), 0.001),
    "feet.3mf": (lambda path: _3mf(path, *NEAR, 'unit="foot"'), 0.3048),
    "a.dae": (lambda path: _dae(path, *NEAR, INCHES), 0.0254),
    "a.usda": (lambda path: _usd(path, *NEAR, metres=0.01, up="Z"), 0.01),
}


@pytest.mark.parametrize("name", STATING)
def test_a_stated_unit_and_axis_are_applied(name, tmp_path):
    write, metres = STATING[name]
    write(tmp_path / name)
    shape = _shape(tmp_path / name, **{"solid[0].mesh.scale": 2.0})
    assert shape.bounds() == pytest.approx(2 * metres * UPRIGHT)
    assert shape.mesh.volume == pytest.approx(6 * (2 * metres) ** 3)


def test_the_particles_axes_do_not_convert_it_again(tmp_path):
    _3mf(tmp_path / "a.3mf", *NEAR)
    solid = {"mesh": {"path": str(tmp_path / "a.3mf"), "position": [10, 0, 0]}}
    turned = solid | {"rotation": [0, 0, 90]}
    scene = vf.load_scene(None, {"input": {"unit": "mm", "up": "z"}, "solid": [solid, turned]})
    solids = vf.Frame(vf.Particles(np.zeros((0, 3))), scene).scene.solid
    bounds = np.array([1000 * geometry(one).bounds() for one in solids])
    assert bounds == pytest.approx(np.array([[[10, 0, -2], [11, 3, 0]], [[8, 0, -1], [10, 3, 0]]]))


@pytest.mark.parametrize("name", STATING)
def test_a_file_that_is_cut_short_is_called_that(name, tmp_path):
    STATING[name][0](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(vf.InputError, match=rf"{name}: .*cut short"):
        read_mesh(path)


WITH_POLYGONS = {
    "a.dae": _dae,
    "a.usd": _usd,
    "a.obj": _obj,
    "a.off": _off,
    "text.ply": _text_ply,
    "binary.ply": _binary_ply,
}


@pytest.mark.parametrize("name", WITH_POLYGONS)
def test_a_concave_polygon_keeps_its_outline(name, tmp_path):
    WITH_POLYGONS[name](tmp_path / name, PRISM, POLYGONS)
    mesh = read_mesh(tmp_path / name)
    assert (mesh.area, mesh.volume) == pytest.approx((2 * 3 + 8, 3))


@pytest.mark.parametrize("name", WITH_POLYGONS)
def test_so_does_a_concave_quad_from_any_corner(name, tmp_path):
    darts = np.array([[*corner, z] for z in range(4) for corner in DART], float)
    WITH_POLYGONS[name](tmp_path / name, darts, [4 * z + np.roll(range(4), z) for z in range(4)])
    assert read_mesh(tmp_path / name).area == pytest.approx(4 * 2)


@pytest.mark.parametrize("name", ["a.off", "text.ply", "binary.ply"])
def test_polygons_are_read_in_full_or_refused(name, tmp_path):
    WITH_POLYGONS[name](path := tmp_path / name, PRISM + MAP, POLYGONS)
    assert read_mesh(path).bounds[0] - MAP == pytest.approx([0, 0, 0], abs=1e-6)
    whole = path.read_bytes()
    for lost in (17, 18, 30):
        path.write_bytes(whole[:-lost])
        with pytest.raises(vf.InputError, match=rf"{name}: .*cut short"):
            read_mesh(path)
    WITH_POLYGONS[name](path, PRISM[:-1], POLYGONS)
    with pytest.raises(vf.InputError, match="vertices that it lacks"):
        read_mesh(path)


def test_polygons_keep_their_colours(tmp_path):
    corners = [[*corner, 0] for corner in DART]
    _obj(tmp_path / "a.obj", [[*corner, 1.0, 0, 0] for corner in corners], [range(4)])
    header = _ply_header("ascii", "float", corners, [range(4)])
    rgb = "".join(f"property uchar {name}\n" for name in ("red", "green", "blue"))
    painted = _rows([*corner, 255, 0, 0] for corner in corners) + "4 0 1 2 3\n"
    (tmp_path / "a.ply").write_text(header.replace("element face", rgb + "element face") + painted)
    painted = _rows(corners) + "4 0 1 2 3 255 0 0\n"
    (tmp_path / "b.ply").write_text(header.replace("end_header", rgb + "end_header") + painted)
    for name in ("a.obj", "a.ply", "b.ply"):
        assert read_mesh(tmp_path / name).visual.vertex_colors.tolist() == [[255, 0, 0, 255]] * 4


def test_a_quad_that_bends_inward_is_still_followed(tmp_path):
    square = box([0, 0, 0], [1, 1, 1])
    for number, corner in enumerate([[2, -1], [2, 1]]):
        quad = [[x, y, 2] for x, y in (DART[0], corner, *DART[2:])]
        vertices = np.vstack([square.vertices, quad])
        _obj(tmp_path / f"a_{number}.obj", vertices, [*square.faces, range(8, 12)])
    morph = Morph(MeshShape(str(tmp_path / "a_*.obj")), 0.5, 10, False)
    assert morph.top_speed() == pytest.approx(2 / 0.5 * 10)


@pytest.mark.parametrize("files", [{"unit": "mm"}, {"up": "z"}])
def test_gltf_is_in_metres_with_y_up_beside_any_particles(files, tmp_path):
    BRICK.export(tmp_path / "a.glb")
    mesh = {"path": str(tmp_path / "a.glb"), "in_metres": True}
    scene = vf.load_scene(None, {"input": files, "solid[0].mesh": mesh})
    solid = vf.Frame(vf.Particles(np.zeros((0, 3))), scene).scene.solid[0]
    assert geometry(solid).bounds() == pytest.approx(BRICK.bounds)


def test_gltf_keeps_its_metres_beside_a_stated_unit_and_follows_one_that_is_set(command, tmp_path):
    BRICK.export(tmp_path / "a.glb")
    (tmp_path / "a.csv").write_text("x [mm],y [mm],z [mm]\n-5,-5,-5\n-15,-5,-5\n-5,-15,-5\n")
    for own, scale in (((), 1), (("--set", "input.unit=mm"), 0.001)):
        words = "simulate", "a.csv", "--set", "solid[0].mesh.path=a.glb", *own, "-o", scale
        assert command(*words)[0] == 0
        (solid,) = vf.Sequence(str(scale)).scene.solid
        assert geometry(solid).bounds() == pytest.approx(scale * BRICK.bounds)


def test_usd_gives_what_is_rendered(tmp_path):
    _usd(tmp_path / "brick.usda", *NEAR)
    stage = Usd.Stage.CreateNew(str(tmp_path / "set.usda"))
    copy = UsdGeom.Xform.Define(stage, "/Mirrored")
    copy.AddScaleOp().Set((-1, 1, 1))
    stage.DefinePrim("/Mirrored/Brick").GetReferences().AddReference("brick.usda", "/Solid")
    _usd_mesh(stage, "/Hidden", *NEAR).MakeInvisible()
    _usd_mesh(stage, "/Proxy", *NEAR).CreatePurposeAttr("proxy")
    stage.Save()
    UsdUtils.CreateNewUsdzPackage(str(tmp_path / "set.usda"), str(tmp_path / "set.usdz"))
    for name in ("set.usda", "set.usdz"):
        mesh = read_mesh(tmp_path / name, rewind=False)
        assert mesh.bounds.tolist() == [[-1, 0, 0], [0, 2, 3]]
        assert mesh.volume == pytest.approx(6)
    assert companion_files(tmp_path / "set.usda") == ["brick.usda"]
    UsdGeom.Sphere.Define(stage, "/Ball")
    stage.Save()
    with pytest.raises(vf.InputError, match="has the Sphere /Ball, and only Mesh prims"):
        read_mesh(tmp_path / "set.usda")


def test_blenders_usd_is_its_gltf(data):
    usd, gltf = (_shape(data / f"sets/pour.{suffix}") for suffix in ("usdc", "glb"))
    assert usd.bounds() == pytest.approx(gltf.bounds(), abs=1e-6)
    assert usd.volume == pytest.approx(gltf.volume, rel=1e-5)


def test_a_draco_box_is_the_plain_one(data):
    shape = _shape(data / "sets/Box_Draco.glb")
    assert shape.bounds() == pytest.approx(np.array([[-0.5] * 3, [0.5] * 3]), abs=1e-3)
    assert shape.volume == pytest.approx(1, rel=1e-3)


def test_a_bare_draco_file(tmp_path):
    data = DracoPy.encode(*NEAR)
    (path := tmp_path / "a.drc").write_bytes(data)
    assert read_mesh(path).volume == pytest.approx(6, rel=1e-3)
    path.write_bytes(data[: len(data) // 2])
    with pytest.raises(vf.InputError, match="cut short"):
        read_mesh(path)


def test_one_damaged_draco_part_is_not_left_out(tmp_path):
    scene = trimesh.Scene([BRICK, box([5, 5, 5], [6, 6, 6])])
    data = trimesh.exchange.gltf.export_glb(scene, extension_draco=True)
    (path := tmp_path / "a.glb").write_bytes(data)
    assert read_mesh(path).volume == pytest.approx(7, rel=1e-3)
    path.write_bytes(data.replace(b"DRACO", b"DRAXX", 1))
    with pytest.raises(vf.InputError, match="Draco data is damaged"):
        read_mesh(path)


GLTF = {"asset": {"version": "2.0"}}
QUANTISED = {
    "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
    "accessors": [{"componentType": 5122, "normalized": True, "count": 3, "type": "VEC3"}],
}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("point.obj", "v 1 1 1\nv 1 1 1\nv 1 1 1\nf 1 2 3\n", "collapsed"),
        ("line.obj", "v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n", "collapsed"),
        ("a.usda", "#usda 1.0\n", "holds no triangles"),
        ("a.fbx", "Kaydara FBX Binary", "no format that is read"),
        ("a.gltf", json.dumps(GLTF | {"buffers": [{"uri": "a.bin"}]}), "'a.bin', which is missing"),
        (
            "b.gltf",
            json.dumps(GLTF | {"extensionsRequired": ["EXT_meshopt_compression"]}),
            "meshopt",
        ),
        ("c.gltf", json.dumps(GLTF | QUANTISED), "normalized positions"),
    ],
)
def test_what_is_missing_is_named(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(vf.InputError, match=f"{name}: .*{message}"):
        read_mesh(tmp_path / name)
