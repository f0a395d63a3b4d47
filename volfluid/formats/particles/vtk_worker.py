"""Reads VTK files in a process of its own, since the library can crash on a damaged one.

Each line of input names a reader and a file, as JSON. The answer is a line with the library's
complaint, which is empty if the file's arrays now lie beside it as .npz. It never imports torch.
"""

import importlib
import json
import re
import sys
from typing import Any

import numpy as np


def vtk_module(name: str) -> Any:
    return importlib.import_module(f"vtkmodules.{name}")


def _convert(kind: str, path: str) -> str:
    core, to_numpy = vtk_module("vtkCommonCore"), vtk_module("util.numpy_support").vtk_to_numpy
    core.vtkOutputWindow.SetInstance(window := core.vtkStringOutputWindow())  # it raises nothing
    if kind == "legacy":
        reader = vtk_module("vtkIOLegacy").vtkGenericDataObjectReader()
        for part in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "Fields"):
            getattr(reader, f"ReadAll{part}On")()
    else:
        reader = getattr(vtk_module("vtkIOXML"), f"vtkXML{kind}Reader")()
    reader.SetFileName(path)
    reader.Update()
    said, dataset = window.GetOutput(), reader.GetOutput()
    if said := (said.decode("latin-1") if isinstance(said, bytes) else said).strip():
        return re.sub(r"^\w+ \(\w+\): ", "", said.split("\n\n")[0].split("\n")[-1])
    if not hasattr(dataset, "GetPoints"):
        return "it holds no points"
    points = (
        to_numpy(dataset.GetPoints().GetData()) if dataset.GetNumberOfPoints() else np.zeros((0, 3))
    )
    arrays: dict[str, Any] = {"points:": points}
    for owner, fields in (("point", dataset.GetPointData()), ("field", dataset.GetFieldData())):
        found = map(fields.GetArray, range(fields.GetNumberOfArrays()))
        arrays |= {
            f"{owner}:{array.GetName()}": to_numpy(array) for array in found if array is not None
        }
    np.savez(path, **arrays)
    return ""


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(_convert(*json.loads(line))), flush=True)
