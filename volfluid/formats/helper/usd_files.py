"""Read USD's points with usd-core."""

import contextlib
import functools
import re
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Sdf, Usd, UsdGeom, UsdUtils

_LEAST_MEMORY = 1 << 29  # bytes
_BEST_COMPRESSION = 200  # bytes in memory that are allowed for each byte of a file
_LAYER = re.compile(r"\.usd[acz]?\b|^`", re.I)


def _limit_memory(size: int) -> None:
    """USD allocates whatever a damaged count asks for. Allow what files of this `size` can need."""
    with contextlib.suppress(ImportError, ValueError):
        import resource

        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (_LEAST_MEMORY + _BEST_COMPRESSION * size, hard))


def links(path: str) -> list[str]:
    """Return the layers that a layer names, as it spells them. None of them is opened."""
    open_stage.cache_clear()
    _limit_memory(Path(path).stat().st_size)
    layer = Sdf.Layer.OpenAsAnonymous(path)
    others = (name for names in UsdUtils.ExtractExternalReferences(path) for name in names)
    return sorted({*layer.GetCompositionAssetDependencies(), *filter(_LAYER.search, others)} - {""})


@functools.lru_cache(1)
def open_stage(path: str, identity: Any) -> Any:
    """Open a stage, or keep it open while the name, size and time of each layer are the same."""
    _limit_memory(sum(size for _, size, _ in identity))
    if layer := Sdf.Layer.Find(path):
        layer.Reload(force=True)
    return Usd.Stage.Open(path)


def _point_prims(stage: Any) -> list[Any]:
    """Return the Points of a stage, or else its instancers, or else its meshes."""
    every = list(stage.Traverse(Usd.TraverseInstanceProxies()))
    for kind in (UsdGeom.Points, UsdGeom.PointInstancer, UsdGeom.Mesh):
        found = [prim for prim in every if prim.IsA(kind)]
        if found:
            return found
    return []


def prims(path: str, identity: object) -> dict[str, Any]:
    """Describe the stage, and list the time codes of each prim that has points."""
    stage = open_stage(path, identity)
    has_unit = stage.HasAuthoredMetadata("metersPerUnit")  # USD's fallbacks are no statement
    has_up = stage.HasAuthoredMetadata("upAxis")
    return {
        "codes": {str(prim.GetPath()): _time_codes(prim) for prim in _point_prims(stage)},
        "rate": stage.GetTimeCodesPerSecond(),
        "metres": UsdGeom.GetStageMetersPerUnit(stage) if has_unit else None,
        "up": UsdGeom.GetStageUpAxis(stage).lower() if has_up else None,
    }


def _positions(prim: Any) -> Any:
    return prim.GetAttribute("positions" if prim.IsA(UsdGeom.PointInstancer) else "points")


def _time_codes(prim: Any) -> list[float]:
    """Return the time codes of a prim's points, or else those of the transforms that move it."""
    codes = set(_positions(prim).GetTimeSamples())
    if not codes:
        while prim:
            if prim.IsA(UsdGeom.Xformable):
                codes.update(UsdGeom.Xformable(prim).GetTimeSamples())
            prim = prim.GetParent()
    return sorted(codes)


def _numbers(value: Any) -> Any:
    values = np.array(value if value is not None and hasattr(value, "__len__") else [])
    return values if values.dtype.kind in "biuf" else np.zeros(0)


def _point_arrays(prim: Any, time: Any, count: int) -> dict[str, Any]:
    """Return the attributes and primvars that have a row for each of a prim's `count` points."""
    arrays = {}
    for name in ("velocities", "accelerations", "ids", "widths"):
        if attribute := prim.GetAttribute(name):
            arrays[name] = _numbers(attribute.Get(time))
    for primvar in UsdGeom.PrimvarsAPI(prim).GetPrimvarsWithValues():
        arrays[primvar.GetPrimvarName()] = _numbers(primvar.ComputeFlattened(time))
    if len(arrays.get("widths", ())) == 1:  # one for all
        arrays["widths"] = arrays["widths"].repeat(count)
    return {name: rows for name, rows in arrays.items() if len(rows) == count > 0}


def points(path: str, identity: object, name: str, code: float | None) -> Any:
    """Return a prim's positions and other arrays at a time code, in the world."""
    prim = open_stage(path, identity).GetPrimAtPath(name)
    time = Usd.TimeCode.EarliestTime() if code is None else Usd.TimeCode(code)
    positions = _numbers(_positions(prim).Get(time)).reshape(-1, 3)
    arrays = _point_arrays(prim, time, len(positions))

    to_world = np.array(UsdGeom.Xformable(prim).ComputeLocalToWorldTransform(time))
    linear = to_world[:3, :3]  # for row vectors
    for key in arrays.keys() & {"velocities", "accelerations"}:
        arrays[key] = arrays[key] @ linear
    if "widths" in arrays:
        arrays["widths"] = arrays["widths"] * abs(np.linalg.det(linear)) ** (1 / 3)
    return positions @ linear + to_world[3, :3], arrays
