"""Legacy and XML VTK files, through the VTK library, which is imported on first use."""

import importlib
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.files import replacing, write_bytes
from volfluid.formats.particles.cloud import Arrays, Cloud, Malformed, require_count

_BEST_COMPRESSION = 8000  # LZMA's, on a run of zeros


def _module(name: str) -> Any:
    return importlib.import_module(f"vtkmodules.{name}")


def _check_legacy(data: bytes) -> None:
    """Refuse the counts that VTK would allocate before it finds that the data is missing."""
    binary = re.search(rb"^BINARY", data[:1024], re.M | re.I)
    points = re.search(rb"^POINTS +(\d+) +(\w+)", data, re.M | re.I)
    if points is None:
        raise Malformed("has no POINTS; export the particles as POLYDATA or UNSTRUCTURED_GRID")
    each = (24 if points[2].lower() == b"double" else 12) if binary else 5
    require_count(int(points[1]), len(data) - points.end(), each)
    for claim in re.finditer(rb"\n(?:POINT_DATA|CELLS \d+|VERTICES \d+) (\d+)", data):
        require_count(int(claim[1]) // 2, len(data), 1)


def _load(reader: Any, data: bytes) -> Any:
    """Run a reader. VTK raises nothing, and tells of a fault only in its output window."""
    core = _module("vtkCommonCore")
    window, before = core.vtkStringOutputWindow(), core.vtkOutputWindow.GetInstance()
    core.vtkLogger.SetStderrVerbosity(core.vtkLogger.VERBOSITY_OFF)
    core.vtkOutputWindow.SetInstance(window)
    try:
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "points").write_bytes(data)
            reader.SetFileName(str(Path(folder) / "points"))
            reader.Update()
    finally:
        core.vtkOutputWindow.SetInstance(before)
    said = window.GetOutput()
    said = said.decode("latin-1") if isinstance(said, bytes) else said
    if said.strip():
        complaint = re.sub(r"^\w+ \(\w+\): ", "", said.strip().split("\n\n")[0].split("\n")[-1])
        raise Malformed(f"VTK cannot read it ({complaint[:120]!r}); export or copy it again")
    return reader.GetOutput()


def _arrays(fields: Any) -> Arrays:
    convert = _module("util.numpy_support").vtk_to_numpy
    arrays = (fields.GetArray(index) for index in range(fields.GetNumberOfArrays()))
    return {str(array.GetName()): convert(array).copy() for array in arrays if array is not None}


def _cloud(dataset: Any) -> Cloud:
    if dataset is None or not hasattr(dataset, "GetPoints"):
        raise Malformed("holds no points; export the particles as POLYDATA or UNSTRUCTURED_GRID")
    positions = np.zeros((0, 3))
    if dataset.GetNumberOfPoints():
        positions = _module("util.numpy_support").vtk_to_numpy(dataset.GetPoints().GetData()).copy()
    cloud = Cloud.from_named(_arrays(dataset.GetPointData()), positions)
    for name, values in _arrays(dataset.GetFieldData()).items():
        if name.lower() in ("time", "timevalue") and values.size == 1:
            cloud.time = float(values.item())
    return cloud


def read_legacy(data: bytes) -> Cloud:
    _check_legacy(data)
    reader = _module("vtkIOLegacy").vtkGenericDataObjectReader()
    for kind in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "Fields"):
        getattr(reader, f"ReadAll{kind}On")()
    return _cloud(_load(reader, data))


def read_xml(data: bytes) -> Cloud:
    kind = re.search(rb"<VTKFile[^>]*\stype\s*=\s*[\"'](\w+)", data[:4096])
    if kind is None or kind[1] not in (b"PolyData", b"UnstructuredGrid"):
        raise Malformed("is not a .vtp or .vtu of points; merge its blocks and save it as one")
    claimed = sum(map(int, re.findall(rb"NumberOfPoints\s*=\s*[\"']\s*(\d+)", data)))
    require_count(claimed, len(data), 12 / _BEST_COMPRESSION if b"compressor" in data[:4096] else 5)
    return _cloud(_load(getattr(_module("vtkIOXML"), f"vtkXML{kind[1].decode()}Reader")(), data))


def write_points(path: Path, positions: NDArray[Any], attributes: Arrays, time: float) -> None:
    """Write legacy binary POLYDATA, with a vertex for each point so that ParaView shows them."""
    count = len(positions)
    cells = np.stack([np.ones(count), np.arange(count)], 1).astype(">i4")
    parts = [
        b"# vtk DataFile Version 4.2\nvolfluid particles\nBINARY\nDATASET POLYDATA\n",
        b"FIELD FieldData 1\nTimeValue 1 1 double\n" + np.array(time, ">f8").tobytes(),
        f"\nPOINTS {count} double\n".encode() + positions.astype(">f8").tobytes(),
    ]
    if count:
        parts.append(f"\nVERTICES {count} {2 * count}\n".encode() + cells.tobytes())
        parts.append(f"\nPOINT_DATA {count}\nFIELD FieldData {len(attributes)}".encode())
    for name, values in attributes.items() if count else ():
        kind, code = ("double", ">f8") if values.dtype.kind == "f" else ("vtktypeint64", ">i8")
        head = f"\n{re.sub(r'[^!-~]', '_', name)} {values.size // count} {count} {kind}\n"
        parts.append(head.encode() + values.astype(code).tobytes())
    write_bytes(path, *parts, b"\n")


def write_grid(path: Path, values: NDArray[Any], origin: NDArray[Any], cell: float) -> None:
    """Write an (X, Y, Z) array as .vti image data."""
    grid = _module("vtkCommonDataModel").vtkImageData()
    grid.SetDimensions(values.shape)
    grid.SetOrigin(origin)
    grid.SetSpacing(cell, cell, cell)
    fill = _module("util.numpy_support").numpy_to_vtk(values.ravel("F"), deep=True)
    fill.SetName("fill")
    grid.GetPointData().SetScalars(fill)
    writer = _module("vtkIOXML").vtkXMLImageDataWriter()
    writer.SetInputData(grid)
    with replacing(path) as partial:
        writer.SetFileName(str(partial))
        if not writer.Write() or writer.GetErrorCode():
            raise OSError("VTK could not write it")
