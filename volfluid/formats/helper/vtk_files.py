"""Read datasets with VTK."""

import contextlib
import functools
import importlib
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np


def vtk_module(name: str) -> Any:
    return importlib.import_module(f"vtkmodules.{name}")


def _numpy(array: Any) -> Any:
    return np.array(vtk_module("util.numpy_support").vtk_to_numpy(array))


@contextlib.contextmanager
def _raising() -> Iterator[None]:
    """Raise VTK's first complaint, which it would only print."""
    core = vtk_module("vtkCommonCore")
    window = core.vtkStringOutputWindow()
    core.vtkOutputWindow.SetInstance(window)
    yield
    output = window.GetOutput()
    output = (output.decode("latin-1") if isinstance(output, bytes) else output).strip()
    if output:
        first_complaint = output.split("\n\n")[0]
        last_line = first_complaint.split("\n")[-1]
        raise ValueError(re.sub(r"^\w+ \(\w+\): ", "", last_line))  # without "vtkClass (address): "


def _dataset(path: str, kind: str) -> Any:
    """Read a file of the `kind` "legacy", "PolyData" or "UnstructuredGrid"."""
    with _raising():
        if kind == "legacy":
            reader = vtk_module("vtkIOLegacy").vtkGenericDataObjectReader()
            for part in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "Fields"):
                getattr(reader, f"ReadAll{part}On")()
        else:
            reader = getattr(vtk_module("vtkIOXML"), f"vtkXML{kind}Reader")()
        reader.SetFileName(os.fsencode(path))
        reader.Update()
    dataset = reader.GetOutput()
    if not hasattr(dataset, "GetPoints"):
        raise ValueError("it holds no points")
    return dataset


def _named(fields: Any) -> dict[str, Any]:
    found = map(fields.GetArray, range(fields.GetNumberOfArrays()))
    return {str(array.GetName()): _numpy(array) for array in found if array is not None}


def _positions(dataset: Any) -> Any:
    has_points = dataset.GetNumberOfPoints()
    return _numpy(dataset.GetPoints().GetData()) if has_points else np.zeros((0, 3))


def _vertex_cell_arrays(dataset: Any) -> dict[str, Any]:
    """Return the cells' arrays in the order of the points, if each point is a cell of its own."""
    count = dataset.GetNumberOfPoints()
    if not 0 < count == dataset.GetNumberOfCells():
        return {}
    arrays = _named(dataset.GetCellData())
    if not arrays:
        return {}
    cells = dataset.GetVerts() if dataset.IsA("vtkPolyData") else dataset.GetCells()
    point_of_cell = _numpy(cells.GetConnectivityArray())
    order = np.argsort(point_of_cell)
    if not np.array_equal(point_of_cell[order], np.arange(count)):
        return {}
    return {name: rows[order] for name, rows in arrays.items()}


def _arrays(dataset: Any) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """Return the positions, the arrays that have a row for each point, and the field data."""
    per_point = _vertex_cell_arrays(dataset) | _named(dataset.GetPointData())
    return _positions(dataset), per_point, _named(dataset.GetFieldData())


def points(path: str, kind: str) -> Any:
    return _arrays(_dataset(path, kind))


def triangles(path: str, kind: str) -> tuple[Any, Any]:
    """Return the vertices and the triangles of a dataset's outer surface."""
    surface = vtk_module("vtkFiltersGeometry").vtkDataSetSurfaceFilter()
    split = vtk_module("vtkFiltersCore").vtkTriangleFilter()
    surface.SetInputData(_dataset(path, kind))
    split.SetInputConnection(surface.GetOutputPort())
    split.Update()
    mesh = split.GetOutput()
    return _positions(mesh), _numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)


def ply_polygons(path: str) -> tuple[Any, Any, Any, Any]:
    """Return a PLY file's counts of corners, the corners, and any colours of vertices and faces."""
    with _raising():
        reader = vtk_module("vtkIOPLY").vtkPLYReader()
        reader.SetDuplicatePointsForFaceTexture(False)
        reader.SetFileName(os.fsencode(path))
        reader.Update()
    mesh = reader.GetOutput()
    counts = np.diff(_numpy(mesh.GetPolys().GetOffsetsArray()))
    corners = _numpy(mesh.GetPolys().GetConnectivityArray())
    colors = mesh.GetPointData().GetScalars(), mesh.GetCellData().GetScalars()
    of_vertices, of_faces = (None if one is None else _numpy(one) for one in colors)
    return counts, corners, of_vertices, of_faces


def _blocks(dataset: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield the path and the arrays of each leaf of a composite dataset that has points."""
    if dataset is None or not dataset.IsA("vtkDataObjectTree"):
        if hasattr(dataset, "GetPoints"):
            yield name, _arrays(dataset)
        return
    children = dataset.NewTreeIterator()
    children.TraverseSubTreeOff()
    children.VisitOnlyLeavesOff()
    children.InitTraversal()
    while not children.IsDoneWithTraversal():
        own = children.HasCurrentMetaData() and children.GetCurrentMetaData().Get(dataset.NAME())
        yield from _blocks(children.GetCurrentDataObject(), f"{name}/{own or ''}".strip("/"))
        children.GoToNextItem()


@functools.lru_cache(1)
def _opened_hdf(path: str, _identity: object) -> tuple[Any, list[float]]:
    with _raising():
        reader = vtk_module("vtkIOHDF").vtkHDFReader()
        reader.SetFileName(os.fsencode(path))
        reader.UpdateInformation()
    steps = vtk_module("vtkCommonExecutionModel").vtkStreamingDemandDrivenPipeline.TIME_STEPS()
    return reader, list(reader.GetOutputInformation(0).Get(steps) or ())


def hdf_times(path: str, identity: object) -> list[float]:
    """Return a VTKHDF file's times. It stays open while its `identity` is the same."""
    return _opened_hdf(path, identity)[1]


def hdf_blocks(path: str, identity: object, step: int) -> list[tuple[str, Any]]:
    """Return the name and the `points` of each block of a VTKHDF file, at one step."""
    reader, times = _opened_hdf(path, identity)
    with _raising():
        reader.UpdateTimeStep(times[step] if times else 0.0)
    return list(_blocks(reader.GetOutputDataObject(0), ""))
