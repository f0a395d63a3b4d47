"""Tell a mesh file's format, and read its triangles as they are."""

import contextlib
import io
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from volfluid.core.units import metres
from volfluid.formats.checks import MalformedFile, errors_naming
from volfluid.formats.input_file import InputFile, open_file
from volfluid.formats.mesh_readers import gltf, usd
from volfluid.formats.mesh_readers.collada import read_collada
from volfluid.formats.mesh_readers.pieces import MeshFile, notice_rounding
from volfluid.formats.mesh_readers.polygon_files import obj_mesh, off_mesh, ply_mesh
from volfluid.formats.particles.readers.usd import LAYER_SUFFIXES
from volfluid.formats.particles.readers.vtk import LEGACY, XML, vtk_triangles

if TYPE_CHECKING:
    import trimesh

# Faces that trimesh gets wrong. It counts a negative index from the end of the whole file, and
# takes every polygon to be convex.
_COUNTS_BACK = re.compile(r"^[ \t]*f[ \t][^#\n]*-", re.M)
_POLYGON = re.compile(r"^[ \t]*f(?:[ \t]+[^\s#]+){4}", re.M)
# Where a text file declares its coordinates as float32, whatever number of digits it gives them.
_PLY_SINGLE = re.compile(rb"^(property +)float(?:32)?(?= +[xyz]\s)", re.M)
_VTK_SINGLE = re.compile(rb"^(POINTS +\d+ +)float", re.M | re.I)
_XML_SINGLE = re.compile(rb"""(<Points>\s*<DataArray(?=[^>]*["']ascii)[^>]*type=["'])Float32""")
_PLY_FACES = re.compile(rb"^element face +(\d+)", re.M)
_OTHER_FORMAT = "save it as OBJ, PLY, STL, glTF or USD"


def _is_cut_short(path: Path) -> bool:
    """Tell whether a file is shorter than its own header or framing says."""
    data = path.read_bytes()
    suffix = path.suffix.lower()
    if suffix == ".glb":
        return data.startswith(b"glTF") and len(data) < int.from_bytes(data[8:12], "little")
    if suffix == ".stl" and data.lstrip()[:5].lower() == b"solid" and data[:1024].isascii():
        return b"\0" not in data[:1024] and b"endsolid" not in data[-1024:].lower()
    if suffix == ".stl":
        return len(data) < 84 + 50 * int.from_bytes(data[80:84], "little")
    header, _, body = data.partition(b"end_header")
    if suffix == ".ply" and b"format ascii" in header:
        rows = sum(map(int, re.findall(rb"^element \w+ +(\d+)", header, re.M)))
        return len(body.strip().splitlines()) < rows
    return False


def _plain(vertices: Any, faces: Any) -> MeshFile:
    import trimesh

    return MeshFile(trimesh.Trimesh(vertices, faces, process=False))


def _read_vtk(file: InputFile) -> MeshFile:
    """Read a dataset's outer surface. Coordinates that are text keep all their digits."""
    if re.search(rb"^ASCII", file.head[:1024], re.M | re.I):
        data = _VTK_SINGLE.sub(rb"\1double", file.data)
    else:
        data = _XML_SINGLE.sub(rb"\1Float64", file.data)
    in_double = file if data == file.data else InputFile(file.unpacked(io.BytesIO(data), "mesh"))
    vertices, faces = vtk_triangles(in_double)
    if vertices.dtype == np.float32:
        notice_rounding(file.path, [vertices])
    return _plain(vertices, faces)


def _read_draco(file: InputFile) -> MeshFile:
    import DracoPy

    try:
        decoded = DracoPy.decode(file.data)
    except (DracoPy.EncodingFailedException, DracoPy.FileTypeException) as error:
        raise MalformedFile(f"is cut short or damaged ({error}); copy it again") from None
    notice_rounding(file.path, [decoded.points])
    return _plain(decoded.points, getattr(decoded, "faces", np.zeros((0, 3), int)))


def _is_text_ply(file: InputFile) -> bool:
    return b"format ascii" in file.head[:1024]


def _ply_data(file: InputFile) -> bytes:
    return _PLY_SINGLE.sub(rb"\1double", file.data) if _is_text_ply(file) else file.data


def _trimesh_scene(file: InputFile) -> "trimesh.Scene":
    """Let trimesh load a file, and turn its errors into ones that name a cure."""
    import trimesh

    kind = file.path.suffix.lower().lstrip(".")
    if kind not in trimesh.available_formats():
        raise MalformedFile(f"is in no format that is read as a mesh; {_OTHER_FORMAT}")
    source: Any = io.BytesIO(_ply_data(file)) if kind == "ply" else file.path
    try:
        return trimesh.load_scene(source, kind, process=False)
    except ImportError as error:
        raise MalformedFile(
            f"needs the package {error.name}; install that with pip, or {_OTHER_FORMAT}"
        ) from error
    except Exception as error:  # its readers fail on a damaged file with errors of every type
        raise MalformedFile(f"is cut short, or not a mesh ({error}); {_OTHER_FORMAT}") from error


def _read_with_trimesh(file: InputFile) -> MeshFile:
    """Read any format that trimesh knows, and check for what it gets wrong without an error."""
    import trimesh

    suffix = file.path.suffix.lower()
    extensions = gltf.checked_extensions(file.path) if suffix in gltf.SUFFIXES else set()
    scene = _trimesh_scene(file)
    meshes = [one for one in scene.geometry.values() if isinstance(one, trimesh.Trimesh)]
    # Where Draco cannot decode a part, trimesh leaves it at zero.
    if gltf.DRACO in extensions and not all(np.any(mesh.vertices) for mesh in meshes):
        raise MalformedFile("its Draco data is damaged; copy it again, or export it uncompressed")
    is_binary = suffix in (".stl", ".ply") and b"\0" in file.data
    if is_binary or suffix in gltf.SUFFIXES:
        notice_rounding(file.path, [np.asarray(mesh.vertices) for mesh in meshes])
    if suffix == ".3mf" and meshes:
        if (unit := metres(str(meshes[0].units))) is None:
            raise MalformedFile(
                f"has the unknown unit {meshes[0].units!r}; export it in millimetres"
            )
        return MeshFile(scene.to_mesh(), unit, "z")
    return MeshFile(scene.to_mesh())


def _read_ply(file: InputFile) -> MeshFile:
    """trimesh is the quicker, but is right only if all faces are triangles."""
    declared = _PLY_FACES.search(file.data)
    if declared is None:
        return _read_with_trimesh(file)
    with contextlib.suppress(ValueError):  # it fails on many files with polygons
        loaded = _read_with_trimesh(file)
        if len(loaded.mesh.faces) == int(declared[1]):
            return loaded
    mesh = ply_mesh(file, _ply_data(file), _is_text_ply(file))
    if not _is_text_ply(file):
        notice_rounding(file.path, [np.asarray(mesh.vertices)])
    return MeshFile(mesh)


def load(path: Path) -> MeshFile:
    """Return a file's triangles, with their vertices as the file has them."""
    file = open_file(path)
    suffix = path.suffix.lower()
    with errors_naming(path):
        if _is_cut_short(path):
            raise MalformedFile("is cut short; export or copy it again")
        if file.head.startswith((LEGACY, XML)):
            return _read_vtk(file)
        if suffix in (*LAYER_SUFFIXES, usd.PACKAGE):
            return usd.read_usd(file)
        if suffix == ".dae":
            return read_collada(path)
        if suffix == ".drc":
            return _read_draco(file)
        if suffix == ".ply":
            return _read_ply(file)
        if suffix == ".off":
            return MeshFile(off_mesh(file.text or ""))
        text = (file.text or "") if suffix == ".obj" else ""
        if _COUNTS_BACK.search(text) or _POLYGON.search(text):
            return MeshFile(obj_mesh(text))
        return _read_with_trimesh(file)
