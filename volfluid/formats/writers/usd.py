"""Write an animated USD stage, a frame at a time."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pxr import Gf, Sdf, Usd, UsdGeom, UsdShade

from volfluid.formats.particles.point_cloud import Arrays

ROOT = "/Scene"
_UNSAVED = 8 << 20  # bytes of samples. Saving moves them out of memory, but rewrites the index
_TYPES = {
    (): Sdf.ValueTypeNames.FloatArray,
    (2,): Sdf.ValueTypeNames.Float2Array,
    (3,): Sdf.ValueTypeNames.Float3Array,
}
_ROLES = {
    "displayColor": Sdf.ValueTypeNames.Color3fArray,
    "normals": Sdf.ValueTypeNames.Normal3fArray,
}
# The primvars that a shader may read: each one's type, and the word for it in the reader's name.
_READABLE = {
    "displayColor": (Sdf.ValueTypeNames.Float3, "float3"),
    "displayOpacity": (Sdf.ValueTypeNames.Float, "float"),
}
Inputs = Mapping[str, Any]  # a shader's: numbers, colours, or the name of a primvar to read


def _identifier(name: str) -> str:
    """Return a name as USD allows it. Older versions allow only ASCII."""
    word = re.sub(r"\W|^(?=\d)", "_", name)
    if Sdf.Path.IsValidIdentifier(word):
        return word
    return re.sub(r"[^\x00-\x7f]", "_", word)


def _as_primvar(name: str, values: NDArray[Any]) -> tuple[Any, NDArray[Any], int]:
    """Return the type of a primvar, its values, and its element size or else -1."""
    row_shape = values.shape[1:]
    is_integer = values.dtype.kind != "f" and values.ndim == 1
    if is_integer and np.abs(values.astype(float)).max(initial=0) < 2**31:
        return Sdf.ValueTypeNames.IntArray, values.astype(np.int32), -1

    values = values.astype(np.float32)
    if row_shape not in _TYPES:
        return Sdf.ValueTypeNames.FloatArray, values.ravel(), int(np.prod(row_shape))
    if row_shape == (3,) and name in _ROLES:
        return _ROLES[name], values, -1
    return _TYPES[row_shape], values, -1


class UsdWriter:
    """A stage whose prims lie under one root. Each is defined when it is first named.

    A `code` is the time code of a sample, or None for a value that holds at all times.
    """

    def __init__(self, path: Path, up: str, metres: float, codes: Sequence[int], rate: float):
        stage = Usd.Stage.CreateNew(str(path))
        self._stage = stage
        self._unsaved = 0  # bytes
        self.rate = rate

        stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, ROOT).GetPrim())
        UsdGeom.SetStageUpAxis(stage, up.upper())
        UsdGeom.SetStageMetersPerUnit(stage, metres)
        stage.SetStartTimeCode(codes[0])
        stage.SetEndTimeCode(codes[-1])
        stage.SetTimeCodesPerSecond(rate)
        stage.SetFramesPerSecond(rate)

    def prim(self, name: str, kind: str) -> Any:
        path = f"{ROOT}/{name}"
        return self._stage.GetPrimAtPath(path) or self._stage.DefinePrim(path, kind)

    def _set(self, attribute: Any, value: Any, code: int | None) -> None:
        if isinstance(value, np.ndarray):
            narrow = np.ascontiguousarray(value, np.float32 if value.dtype.kind == "f" else None)
            value = attribute.GetTypeName().type.pythonClass.FromNumpy(narrow)
            self._unsaved += narrow.nbytes
        attribute.Set(value, Usd.TimeCode.Default() if code is None else code)

    def set(self, prim: Any, values: Mapping[str, Any], code: int | None = None) -> None:
        """Set attributes of the prim's own schema."""
        for name, value in values.items():
            self._set(prim.GetAttribute(name), value, code)

    def place(self, prim: Any, matrix: NDArray[Any], code: int | None = None) -> None:
        """Set the (4, 4) transform of column vectors to the stage."""
        attribute = prim.GetAttribute("xformOp:transform")
        attribute = attribute or UsdGeom.Xformable(prim).AddTransformOp().GetAttr()
        self._set(attribute, Gf.Matrix4d(matrix.T.tolist()), code)

    def primvars(self, prim: Any, named: Arrays, code: int | None, per: str = "vertex") -> None:
        """Give a prim some arrays. `per` is their interpolation, in USD's words."""
        for name, given in named.items():
            kind, values, element_size = _as_primvar(name, given)
            primvars = UsdGeom.PrimvarsAPI(prim)
            primvar = primvars.CreatePrimvar(_identifier(name), kind, per, element_size)
            self._set(primvar.GetAttr(), values, code)

    def points(self, prim: Any, points: NDArray[Any], code: int | None, margin: float = 0) -> None:
        ends = [points.min(0) - margin, points.max(0) + margin] if len(points) else np.zeros((2, 3))
        self.set(prim, {"points": points, "extent": np.array(ends)}, code)

    def faces(self, prim: Any, faces: NDArray[Any], code: int | None) -> None:
        """Give a mesh its (F, k) faces."""
        counts = np.full(len(faces), faces.shape[1], np.int32)
        corners = faces.astype(np.int32)
        self.set(prim, {"faceVertexCounts": counts, "faceVertexIndices": corners.ravel()}, code)
        self.set(prim, {"subdivisionScheme": "none"})

    def _shader(self, material: Any, name: str, kind: str, inputs: Inputs) -> Any:
        """Define a shader. An input that names a primvar is connected to a reader of that."""
        types = Sdf.ValueTypeNames
        shader = UsdShade.Shader.Define(self._stage, f"{material.GetPath()}/{name}")
        shader.CreateIdAttr(kind)
        for key, value in inputs.items():
            if isinstance(value, str):
                read_as, word = _READABLE[value]
                reader = self._shader(material, value, f"UsdPrimvarReader_{word}", {})
                reader.CreateInput("varname", types.String).Set(value)
                result = reader.CreateOutput("result", read_as)
                taken_as = types.Color3f if read_as == types.Float3 else read_as
                shader.CreateInput(key, taken_as).ConnectToSource(result)
            else:
                is_colour = isinstance(value, tuple)
                shader.CreateInput(key, types.Color3f if is_colour else types.Float).Set(value)
        return shader

    def material(self, prim: Any, preview: Inputs, standard: Inputs | None = None) -> None:
        """Bind a UsdPreviewSurface, and a MaterialX Standard Surface for renderers that know it."""
        self.prim("Materials", "Scope")
        material = UsdShade.Material(self.prim(f"Materials/{prim.GetName()}", "Material"))
        shader = self._shader(material, "Preview", "UsdPreviewSurface", preview)
        material.CreateSurfaceOutput().ConnectToSource(shader.ConnectableAPI(), "surface")
        if standard:
            shader = self._shader(
                material, "Standard", "ND_standard_surface_surfaceshader", standard
            )
            material.CreateSurfaceOutput("mtlx").ConnectToSource(shader.ConnectableAPI(), "out")
        UsdShade.MaterialBindingAPI.Apply(prim).Bind(material)

    def note(self, prim: Any, name: str, value: float | Sequence[float]) -> None:
        """Give a prim a custom property: a number, or three."""
        types = Sdf.ValueTypeNames
        kind = types.Float3 if isinstance(value, Sequence) else types.Float
        prim.CreateAttribute(f"userProperties:{name}", kind, custom=True).Set(value)

    def save(self, *, if_full: bool = False) -> None:
        """Write the stage to its file. With `if_full`, only once many samples wait in memory."""
        if if_full and self._unsaved <= _UNSAVED:
            return
        self._unsaved = 0
        try:
            self._stage.GetRootLayer().Save()
        except RuntimeError as error:
            raise OSError("USD could not write it") from error

    def close(self) -> None:
        del self._stage
