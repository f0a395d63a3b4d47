"""Read the meshes of a USD stage with usd-core."""

from typing import Any

import numpy as np
from pxr import Usd, UsdGeom
from usd_files import open_stage


def _is_shown(prim: Any, time: Any) -> bool:
    """A proxy and a guide only stand in for what is rendered."""
    image = UsdGeom.Imageable(prim)
    is_rendered = image.ComputePurpose() in ("default", "render")
    return is_rendered and image.ComputeVisibility(time) != "invisible"


def _array(attribute: Any, time: Any, dtype: Any) -> Any:
    return np.array(attribute.Get(time) or [], dtype)


def _mesh(mesh: Any, time: Any) -> dict[str, Any]:
    """Return a mesh's points and polygons, without those that are holes, and its transform."""
    counts = _array(mesh.GetFaceVertexCountsAttr(), time, np.int64)
    indices = _array(mesh.GetFaceVertexIndicesAttr(), time, np.int64)
    is_face = ~np.isin(np.arange(len(counts)), _array(mesh.GetHoleIndicesAttr(), time, np.int64))
    return {
        "points": _array(mesh.GetPointsAttr(), time, np.float32).reshape(-1, 3),
        "counts": counts[is_face],
        "indices": indices[is_face.repeat(counts)],
        "is_left": mesh.GetOrientationAttr().Get() == "leftHanded",
        "matrix": np.array(mesh.ComputeLocalToWorldTransform(time)).T,
    }


def meshes(path: str, identity: object) -> dict[str, Any]:
    """Return the visible meshes, the names and types of other surfaces, and the stage's axes."""
    stage = open_stage(path, identity)
    time = Usd.TimeCode.EarliestTime()
    if stage.HasAuthoredTimeCodeRange():
        time = Usd.TimeCode(stage.GetStartTimeCode())
    found = []
    others = []
    for prim in stage.Traverse(Usd.TraverseInstanceProxies()):
        is_drawn = prim.IsA(UsdGeom.Gprim) or prim.IsA(UsdGeom.PointInstancer)
        has_no_surface = prim.IsA(UsdGeom.Points) or prim.IsA(UsdGeom.Curves)
        if not is_drawn or has_no_surface or not _is_shown(prim, time):
            continue
        if prim.IsA(UsdGeom.Mesh):
            found.append(_mesh(UsdGeom.Mesh(prim), time))
        else:
            others.append((str(prim.GetPath()), str(prim.GetTypeName())))
    has_unit = stage.HasAuthoredMetadata("metersPerUnit")
    return {
        "meshes": found,
        "others": others,
        "metres": UsdGeom.GetStageMetersPerUnit(stage) if has_unit else 1.0,
        "up": UsdGeom.GetStageUpAxis(stage).lower(),
    }
