"""OBJ: a file's vertices as particles, and its faces for a solid."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.checks import MalformedFile
from volfluid.formats.input_file import InputFile
from volfluid.formats.particles.format import Format
from volfluid.formats.particles.point_cloud import PointCloud
from volfluid.formats.polygons import triangulated
from volfluid.formats.titles import units_in

_VERTEX = re.compile(r"^[ \t]*v[ \t]+([^#\n]*)", re.M)
_STATEMENT = re.compile(r"^[ \t]*([vf])[ \t]+([^#\n]*)", re.M)
_START = re.compile(
    r"(?:\s*+(?:#|(?:mtllib|usemtl|vn|vt|[ogs])\b)[^\n]*+)*+\s*+(v[ \t]+[-+.\d]|\Z)"
)


def _joined(text: str) -> str:
    return text.replace("\\\n", " ")


def _line(text: str, found: re.Match[str]) -> str:
    number = text.count("\n", 0, found.start()) + 1
    return f"line {number}"


def _vertices(text: str) -> NDArray[Any]:
    """Return the (N, 3) vertices, or name the first line that is at fault."""
    rows = _VERTEX.findall(text)
    try:
        return np.loadtxt(rows, usecols=(0, 1, 2), ndmin=2) if rows else np.zeros((0, 3))
    except ValueError:
        for found in _VERTEX.finditer(text):
            try:
                _x, _y, _z = map(float, found[1].split()[:3])
            except ValueError:
                raise MalformedFile(
                    f"{_line(text, found)}: expected three numbers, got {found[1][:40]!r}; correct "
                    "it, or check whether the file is cut short"
                ) from None
        raise


def obj_triangles(text: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the vertices and the triangles. A negative index counts back from its own line."""
    text = _joined(text)
    vertices = _vertices(text)
    counts: list[int] = []
    indices: list[int] = []
    seen = 0  # vertices so far
    for found in _STATEMENT.finditer(text):
        if found[1] == "v":
            seen += 1
        else:
            given = [int(corner.partition("/")[0]) for corner in found[2].split()]
            ring = [index + seen if index < 0 else index - 1 for index in given]
            if len(ring) < 3 or min(ring) < 0 or max(ring) >= len(vertices):
                raise MalformedFile(
                    f"{_line(text, found)}: expected three or more of its {len(vertices):,} "
                    "vertices; correct it, or check whether the file is cut short"
                )
            counts.append(len(ring))
            indices += ring
    return vertices, triangulated(vertices, np.array(counts, int), np.array(indices, int))


def _recognises(file: InputFile) -> bool:
    """An empty frame has only comments, so it is known by its suffix."""
    start = _START.match(file.text) if file.text is not None else None
    return bool(start and (start[1] or ".obj" in map(str.lower, file.path.suffixes)))


def _read(file: InputFile) -> PointCloud:
    text = _joined(file.text or "")
    first_vertex = _VERTEX.search(text)
    heading = text[: first_vertex.start()] if first_vertex else text
    comments = (line for line in heading.split("\n") if line.lstrip().startswith("#"))
    return PointCloud(_vertices(text)).with_units(units_in(comments))


FORMATS = (Format((".obj",), _read, (), _recognises),)
