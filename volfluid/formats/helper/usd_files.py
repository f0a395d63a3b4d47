"""Read USD's points with usd-core."""

import contextlib
import functools
import re
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Sdf, Usd, UsdGeom, UsdUtils

_LEAST_MEMORY, _BEST_COMPRESSION = 1 << 29, 200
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
    """The `identity` has the name, the size and the time of each layer."""
    _limit_memory(sum(size for _, size, _ in identity))
    if layer := Sdf.Layer.Find(path):
        layer.Reload(force=True)
    return Usd.Stage.Open(path)


def prims(path: str, identity: object) -> dict[str, Any]:
    """Describe the stage, and list the time codes of each prim that has points."""
    stage = open_stage(path, identity)
    every = list(stage.Traverse(Usd.TraverseInstanceProxies()))
    kinds = UsdGeom.Points, UsdGeom.PointInstancer, UsdGeom.Mesh
    found: list[Any] = next(filter(None, ([p for p in every if p.IsA(k)] for k in kinds)), [])
    has_unit = stage.HasAuthoredMetadata("metersPerUnit")  # USD's fallbacks are no statement
    has_up = stage.HasAuthoredMetadata("upAxis")
    return {
        "codes": {str(prim.GetPath()): _time_codes(prim) for prim in found},
        "rate": stage.GetTimeCodesPerSecond(),
        "metres": UsdGeom.GetStageMetersPerUnit(stage) if has_unit else None,
        "up": UsdGeom.GetStageUpAxis(stage).lower() if has_up else None,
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
    prim = open_stage(path, identity).GetPrimAtPath(name)
    time = Usd.TimeCode.EarliestTime() if code is None else Usd.TimeCode(code)
    matrix = np.array(UsdGeom.Xformable(prim).ComputeLocalToWorldTransform(time))
    linear, own = matrix[:3, :3], _numbers(_positions(prim).Get(time)).reshape(-1, 3)
    keys = "velocities", "accelerations", "ids", "widths"
    named = {k: _numbers(one.Get(time)) for k in keys if (one := prim.GetAttribute(k))}
    for primvar in UsdGeom.PrimvarsAPI(prim).GetPrimvarsWithValues():
        named[primvar.GetPrimvarName()] = _numbers(primvar.ComputeFlattened(time))
    if len(named.get("widths", ())) == 1:  # one for all
        named["widths"] = named["widths"].repeat(len(own))
    named = {key: rows for key, rows in named.items() if len(rows) == len(own) > 0}
    for key in named.keys() & {"velocities", "accelerations"}:
        named[key] = named[key] @ linear
    if "widths" in named:
        named["widths"] = named["widths"] * abs(np.linalg.det(linear)) ** (1 / 3)
    return own @ linear + matrix[3, :3], named
