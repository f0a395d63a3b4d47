"""OBJ, OFF and PLY files with polygons, each of which trimesh would take to be convex."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.checks import MalformedFile
from volfluid.formats.helper import call_helper
from volfluid.formats.input_file import InputFile
from volfluid.formats.particles.readers.ply import read_ply
from volfluid.formats.particles.readers.wavefront import obj_triangles
from volfluid.formats.polygons import Indices, triangulated

if TYPE_CHECKING:
    import trimesh

_OBJ_COLOR = re.compile(r"^[ \t]*v(?:[ \t]+[^\s#]+){3}((?:[ \t]+[^\s#]+){3})", re.M)
_OFF_START = re.compile(r"\s*(?:ST)?C?N?OFF")  # the letters announce further columns
_COMMENT = re.compile(r"#.*")
_PADDING = b"\1" * 256


def _mesh(
    points: NDArray[Any], counts: Indices, indices: Indices, **colors: Any
) -> "trimesh.Trimesh":
    """Triangulate polygons that have `counts` of the `indices` each."""
    import trimesh

    if ((indices < 0) | (indices >= len(points))).any():
        raise MalformedFile("some faces name vertices that it lacks; export it again")
    vertices = points.astype(np.float64)
    faces = triangulated(vertices, counts, indices)
    return trimesh.Trimesh(vertices, faces, process=False, **colors)


def obj_mesh(text: str) -> "trimesh.Trimesh":
    import trimesh

    vertices, faces = obj_triangles(text)
    rows = _OBJ_COLOR.findall(text)
    colors = np.loadtxt(rows, ndmin=2) if len(rows) == len(vertices) else None
    return trimesh.Trimesh(vertices, faces, vertex_colors=colors, process=False)


def off_mesh(text: str) -> "trimesh.Trimesh":
    """Read an OFF file. VTK's reader refuses one with colours, or with a comment at its top."""
    text = _COMMENT.sub("", text)
    if (start := _OFF_START.match(text)) is None:
        raise MalformedFile("is cut short, or is no OFF file in text; export it again")
    header, *rows = filter(None, map(str.split, text[start.end() :].splitlines()))
    vertex_count, face_count = map(int, header[:2])
    polygons = rows[vertex_count:][:face_count]
    counts = [int(row[0]) for row in polygons]
    indices = [int(word) for row in polygons for word in row[1 : 1 + int(row[0])]]
    if len(polygons) < face_count or len(indices) < sum(counts):
        raise MalformedFile("is cut short; export or copy it again")
    points = np.array([row[:3] for row in rows[:vertex_count]], np.float64)
    points = points.reshape(vertex_count, 3)
    return _mesh(points, np.array(counts, np.int64), np.array(indices, np.int64))


def _with_plain_header(data: bytes) -> bytes:
    """Drop a PLY file's comments, and give its polygons the name that VTK knows."""
    header, end, body = data.partition(b"end_header")
    header = re.sub(rb"(?m)^comment\b.*\n", b"", header)
    return header.replace(b" vertex_index", b" vertex_indices") + end + body


def _ply_polygons(file: InputFile, data: bytes) -> Any:
    copy = file.scratch / "polygons.ply"
    copy.write_bytes(data)
    return call_helper("vtk_files.ply_polygons", copy)


def ply_mesh(file: InputFile, data: bytes, is_text: bool) -> "trimesh.Trimesh":
    """Read the `data` of a PLY file. VTK gives all but the vertices, which it would round.

    VTK reads on past the end of a binary file. One is whole if what follows it changes nothing.
    """
    data = _with_plain_header(data)
    points = read_ply(data).positions
    counts, indices, vertex_colors, face_colors = _ply_polygons(file, data)
    if not is_text and not np.array_equal(indices, _ply_polygons(file, data + _PADDING)[1]):
        raise MalformedFile("is cut short; export or copy it again")
    if face_colors is not None:
        face_colors = face_colors.repeat(np.maximum(counts - 2, 0), axis=0)
    return _mesh(points, counts, indices, vertex_colors=vertex_colors, face_colors=face_colors)
