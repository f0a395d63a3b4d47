"""Read USD's points with usd-core."""

import functools
import re
from typing import Any

import numpy as np
from pxr import Sdf, Usd, UsdGeom, UsdUtils

_LAYER = re.compile(r"\.usd[acz]?\b|^`", re.I)


def links(path: str) -> list[str]:
    """Return the layers that a layer names, as it spells them. None of them is opened."""
    layer = Sdf.Layer.OpenAsAnonymous(path)
    others = (name for names in UsdUtils.ExtractExternalReferences(path) for name in names)
    return sorted({*layer.GetCompositionAssetDependencies(), *filter(_LAYER.search, others)} - {""})


@functools.lru_cache(1)
def _stage(path: str, _identity: object) -> Any:
    if layer := Sdf.Layer.Find(path):
        layer.Reload(force=True)
    return Usd.Stage.Open(path)


def prims(path: str, identity: object) -> dict[str, Any]:
    """Describe the stage, and list the time codes of each prim that has points."""
    _stage.cache_clear()
    stage = _stage(path, identity)
    every = list(stage.Traverse(Usd.TraverseInstanceProxies()))
    kinds = UsdGeom.Points, UsdGeom.PointInstancer, UsdGeom.Mesh
    found: list[Any] = next(filter(None, ([p for p in every if p.IsA(k)] for k in kinds)), [])
    has_unit = stage.HasAuthoredMetadata("metersPerUnit")
    return {
        "codes": {str(prim.GetPath()): _time_codes(prim) for prim in found},
        "rate": stage.GetTimeCodesPerSecond(),
        "metres": UsdGeom.GetStageMetersPerUnit(stage) if has_unit else None,
        "up": UsdGeom.GetStageUpAxis(stage).lower(),
    }


def _positions(prim: Any) -> Any:
    return prim.GetAttribute("positions" if prim.IsA(UsdGeom.PointInstancer) else "points")


def _time_codes(prim: Any) -> list[float]:
    codes, above = set(_positions(prim).GetTimeSamples()), prim
    is_rigid = not codes
    while is_rigid and above:
        codes.update(
            UsdGeom.Xformable(above).GetTimeSamples() if above.IsA(UsdGeom.Xformable) else ()
        )
        above = above.GetParent()
    return sorted(codes)


def _numbers(value: Any) -> Any:
    values = np.array(value if value is not None and hasattr(value, "__len__") else [])
    return values if values.dtype.kind in "biuf" else np.zeros(0)


def points(path: str, identity: object, name: str, code: float | None) -> Any:
    """Return a prim's positions and other arrays at a time code, in the world."""
    prim = _stage(path, identity).GetPrimAtPath(name)
    time = Usd.TimeCode.EarliestTime() if code is None else Usd.TimeCode(code)
    matrix = np.array(UsdGeom.Xformable(prim).ComputeLocalToWorldTransform(time))
    linear, own = matrix[:3, :3], _numbers(_positions(prim).Get(time)).reshape(-1, 3)
    keys = "velocities", "accelerations", "ids", "widths"
    named = {k: _numbers(one.Get(time)) for k in keys if (one := prim.GetAttribute(k))}
    for primvar in UsdGeom.PrimvarsAPI(prim).GetPrimvarsWithValues():
        named[primvar.GetPrimvarName()] = _numbers(primvar.ComputeFlattened(time))
    named = {key: rows for key, rows in named.items() if len(rows) == len(own) > 0}
    for key in named.keys() & {"velocities", "accelerations"}:
        named[key] = named[key] @ linear
    if "widths" in named:
        named["widths"] = named["widths"] * abs(np.linalg.det(linear)) ** (1 / 3)
    return own @ linear + matrix[3, :3], named
