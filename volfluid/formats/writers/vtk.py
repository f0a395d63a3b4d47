"""Write VTK files: points, grids, meshes, and the .pvd that gives a sequence its times."""

import os
import re
import string
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.files import atomic_write, write_bytes
from volfluid.formats.helper.vtk_files import vtk_module
from volfluid.formats.particles.point_cloud import Arrays

_UNQUOTED = string.punctuation.replace("%", "")


def _array(name: str, values: NDArray[Any]) -> Any:
    rows = values.astype(np.uint8) if values.dtype == bool else values
    rows = rows.reshape(len(rows), int(np.prod(rows.shape[1:])))
    array = vtk_module("util.numpy_support").numpy_to_vtk(np.ascontiguousarray(rows), deep=True)
    array.SetName(name)
    return array


def _write_xml(path: Path, kind: str, dataset: Any) -> None:
    writer = getattr(vtk_module("vtkIOXML"), f"vtkXML{kind}Writer")()
    writer.SetInputData(dataset)
    with atomic_write(path) as partial:
        writer.SetFileName(os.fsencode(partial))
        if not writer.Write() or writer.GetErrorCode():
            raise OSError("VTK could not write it")


def _legacy_field(name: str, values: NDArray[Any]) -> bytes:
    """Encode one array of a legacy file's field data."""
    is_float = values.dtype.kind == "f"
    kind = "double" if is_float else "vtktypeint64"
    word = urllib.parse.quote(re.sub(r"\s", "_", name), _UNQUOTED)  # as VTK itself does
    head = f"\n{word} {values.size // len(values)} {len(values)} {kind}\n"
    return head.encode() + values.astype(">f8" if is_float else ">i8").tobytes()


def write_points(
    path: Path,
    positions: NDArray[Any],
    attributes: Arrays,
    time: float,
    comments: Sequence[str] = (),
) -> None:
    """Write legacy binary POLYDATA, with a vertex for each point so that ParaView shows them."""
    count = len(positions)
    cells = np.stack([np.ones(count), np.arange(count)], 1).astype(">i4")
    title = "; ".join([*comments, "volfluid particles"])
    parts = [
        f"# vtk DataFile Version 4.2\n{title}\nBINARY\nDATASET POLYDATA\n".encode(),
        b"FIELD FieldData 1\nTimeValue 1 1 double\n" + np.array(time, ">f8").tobytes(),
        f"\nPOINTS {count} double\n".encode() + positions.astype(">f8").tobytes(),
    ]
    if count:
        parts.append(f"\nVERTICES {count} {2 * count}\n".encode() + cells.tobytes())
        parts.append(f"\nPOINT_DATA {count}\nFIELD FieldData {len(attributes)}".encode())
        parts += [_legacy_field(name, values) for name, values in attributes.items()]
    write_bytes(path, *parts, b"\n")


def write_grid(path: Path, values: NDArray[Any], origin: NDArray[Any], cell: float) -> None:
    """Write an (X, Y, Z) array as .vti image data."""
    grid = vtk_module("vtkCommonDataModel").vtkImageData()
    grid.SetDimensions(values.shape)
    grid.SetOrigin(origin)
    grid.SetSpacing(cell, cell, cell)
    fill = _array("fill", values.ravel("F"))
    grid.GetPointData().SetScalars(fill)
    _write_xml(path, "ImageData", grid)


def write_vtp(
    path: Path, vertices: NDArray[Any], faces: NDArray[Any], normals: NDArray[Any], arrays: Arrays
) -> None:
    """Write triangles, with the normals and further `arrays` at their vertices."""
    data_model = vtk_module("vtkCommonDataModel")
    points = vtk_module("vtkCommonCore").vtkPoints()
    points.SetData(_array("Points", vertices))

    cells = data_model.vtkCellArray()
    offsets = np.arange(0, faces.size + 1, 3, dtype=faces.dtype)
    cells.SetData(_array("offsets", offsets), _array("connectivity", faces.ravel()))

    mesh = data_model.vtkPolyData()
    mesh.SetPoints(points)
    mesh.SetPolys(cells)
    mesh.GetPointData().SetNormals(_array("Normals", normals))
    for name, values in arrays.items():
        safe_name = re.sub(r"[<>&\"\x00-\x1f]", "_", name)  # VTK does not escape a name
        mesh.GetPointData().AddArray(_array(safe_name, values))
    _write_xml(path, "PolyData", mesh)


def write_collection(path: Path, times: Mapping[str, float]) -> None:
    """Write a .pvd, from the time of each file."""
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    listed = ElementTree.SubElement(root, "Collection")
    for name, time in times.items():
        ElementTree.SubElement(listed, "DataSet", timestep=repr(time), part="0", file=name)
    ElementTree.indent(root)
    write_bytes(path, ElementTree.tostring(root, "utf-8", xml_declaration=True), b"\n")
