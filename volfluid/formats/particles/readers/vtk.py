"""Legacy VTK files, .vtu and .vtp, through the VTK library."""

import re
from typing import Any

from numpy.typing import NDArray

from volfluid.core.text import decode
from volfluid.formats.checks import MalformedFile, require_count
from volfluid.formats.helper import call_helper
from volfluid.formats.input_file import InputFile, from_root_element
from volfluid.formats.labels import plain_name
from volfluid.formats.particles.format import Format
from volfluid.formats.particles.point_cloud import Arrays, PointCloud, seconds_in
from volfluid.formats.titles import units_in

# How each kind of file starts.
LEGACY = b"# vtk DataFile"
XML = b"<VTKFile"

_LEAST_TEXT_BYTES = 5  # of a point, as in "0 0 0"
_BEST_COMPRESSION = 8000  # LZMA's, on a run of zeros
_GHOSTS = "vtkGhostType", "vtkGhostLevels"


def _check_legacy(data: bytes) -> None:
    """Refuse the counts that VTK would allocate before it finds that the data is missing."""
    binary = re.search(rb"^BINARY", data[:1024], re.M | re.I)
    points = re.search(rb"^POINTS +(\d+) +(\w+)", data, re.M | re.I)
    if points is None:
        raise MalformedFile("has no POINTS; export the particles as POLYDATA or UNSTRUCTURED_GRID")
    point_bytes = _LEAST_TEXT_BYTES
    if binary:
        point_bytes = 24 if points[2].lower() == b"double" else 12
    require_count(int(points[1]), len(data) - points.end(), point_bytes)
    for claim in re.finditer(rb"\n(?:POINT_DATA|CELLS \d+|VERTICES \d+) (\d+)", data):
        require_count(int(claim[1]) // 2, len(data), 1)


def xml_kind(file: InputFile) -> str | None:
    """Return the type of a VTK XML file, such as "PolyData"."""
    kind = re.match(rb"<VTKFile[^>]*\stype\s*=\s*[\"'](\w+)", file.head)
    return kind[1].decode() if kind else None


def _ask(function: str, file: InputFile) -> Any:
    """Check a file's counts, and then let VTK read it."""
    data = from_root_element(file.data)
    kind = xml_kind(file)
    if file.head.startswith(LEGACY):
        _check_legacy(data)
    elif kind in ("PolyData", "UnstructuredGrid"):
        claimed = sum(map(int, re.findall(rb"NumberOfPoints\s*=\s*[\"']\s*(\d+)", data)))
        is_packed = b"compressor" in data[:4096]
        point_bytes = 12 / _BEST_COMPRESSION if is_packed else _LEAST_TEXT_BYTES
        require_count(claimed, len(data), point_bytes)
    elif kind:
        raise MalformedFile(f"holds VTK's {kind}, and no particles; save points as .vtp or .vtu")
    else:
        raise MalformedFile("is cut short, or is no VTK file; copy it again")

    path = file.path
    if file.is_zipped or not file.data.startswith((b"<?xml", LEGACY, XML)):  # VTK would refuse it
        path = file.scratch / "plain"
        path.write_bytes(data)
    return call_helper(function, path, kind or "legacy")


def cloud_of(positions: NDArray[Any], named: Arrays, fields: Arrays, title: str = "") -> PointCloud:
    """Return a dataset's points, less the ghosts that it holds for its neighbours."""
    ghosts = [named.pop(name) for name in _GHOSTS if name in named]
    units = units_in([title])
    cloud = PointCloud.from_named(named, positions, units)
    for name, values in fields.items():
        if plain_name(name) in ("time", "timevalue") and values.size == 1:
            cloud.time = float(values.item()) * seconds_in(name, units.time)
    return cloud.only(ghosts[0] == 0) if ghosts else cloud


def read_vtk(file: InputFile) -> PointCloud:
    positions, named, fields = _ask("vtk_files.points", file)
    title = decode(file.head.splitlines()[1]) if file.head.startswith(LEGACY) else ""
    return cloud_of(positions, named, fields, title)


def vtk_triangles(file: InputFile) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the vertices and the triangles of a dataset's outer surface."""
    vertices, faces = _ask("vtk_files.triangles", file)
    return vertices, faces


FORMATS = (Format((".vtk",), read_vtk, (LEGACY,)),)
