"""Write points and triangles as PLY."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.files import write_bytes
from volfluid.formats.particles.point_cloud import Arrays
from volfluid.formats.particles.readers.ply import TYPES

_TYPE_NAMES = {code: name for name, code in TYPES.items()}
_TRIANGLE = np.dtype([("count", "u1"), ("corners", "<i4", 3)])


def _storable(values: NDArray[Any]) -> NDArray[Any]:
    """Convert to a type that PLY has. It has no 64-bit integer, so a large one becomes a double."""
    if values.dtype.kind == "f":
        return values if values.dtype.itemsize == 8 else values.astype("<f4")
    fits_int32 = np.abs(values.astype(float)).max(initial=0) < 2**31
    return values.astype("<i4" if fits_int32 else "<f8")


def _columns(name: str, values: NDArray[Any]) -> Arrays:
    """Split an array into named columns: "n" gives nx, ny and nz, and "color" color_x and so on."""
    name = re.sub(r"[\s\x00-\x1f]", "_", name)
    values = _storable(values)
    if values.ndim == 1:
        return {name: values}
    width = int(np.prod(values.shape[1:]))
    prefix = f"{name}_" if len(name) > 1 else name
    components = "xyz" if width == 3 else range(width)
    names = [f"{prefix}{component}" for component in components]
    return dict(zip(names, values.reshape(len(values), width).T, strict=True))


def write_ply(
    path: Path, vertices: Arrays, faces: NDArray[Any] | None = None, comments: Sequence[str] = ()
) -> None:
    """Write binary PLY. Among the arrays of the `vertices`, the positions have an empty name."""
    columns: Arrays = {}
    for name, values in vertices.items():
        columns |= _columns(name, values)
    fields = [(name, column.dtype) for name, column in columns.items()]
    points = np.rec.fromarrays(list(columns.values()), fields)

    header = ["ply", "format binary_little_endian 1.0"]
    header += [f"comment {comment}" for comment in comments]
    header.append(f"element vertex {len(points)}")
    header += [f"property {_TYPE_NAMES[dtype.str[1:]]} {name}" for name, dtype in fields]
    body = [points.data]

    if faces is not None:
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        triangles = np.zeros(len(faces), _TRIANGLE)
        triangles["count"] = 3
        triangles["corners"] = faces
        body.append(triangles.data)

    header.append("end_header\n")
    write_bytes(path, "\n".join(header).encode(), *body)
