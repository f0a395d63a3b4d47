"""Write points and triangles as PLY."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.files import write_bytes
from volfluid.formats.particles.cloud import Arrays
from volfluid.formats.particles.readers.ply import TYPES


def _storable(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "f":
        return values if values.dtype.itemsize == 8 else values.astype("<f4")
    return values.astype("<i4" if np.abs(values.astype(float)).max(initial=0) < 2**31 else "<f8")


def write_ply(
    path: Path, vertices: Arrays, faces: NDArray[Any] | None = None, comments: Sequence[str] = ()
) -> None:
    """Write binary PLY. A vector's columns get x, y and z after its name, which may be empty."""
    columns = {}
    for name, values in vertices.items():
        name = re.sub(r"[\s\x00-\x1f]", "_", name)
        width = int(np.prod(values.shape[1:]))
        joint = "_" * (len(name) > 1)
        ends = (
            [""]
            if values.ndim == 1
            else [joint + str(e) for e in ("xyz" if width == 3 else range(width))]
        )
        for end, column in zip(ends, _storable(values).reshape(len(values), width).T, strict=True):
            columns[name + end] = column
    points = np.rec.fromarrays(list(columns.values()), [(n, c.dtype) for n, c in columns.items()])
    names = {code: name for name, code in TYPES.items()}
    header = ["ply", "format binary_little_endian 1.0"]
    header += [f"comment {comment}" for comment in comments]
    header.append(f"element vertex {len(points)}")
    header += [f"property {names[column.dtype.str[1:]]} {name}" for name, column in columns.items()]
    triangles = np.zeros(
        0 if faces is None else len(faces), [("count", "u1"), ("corners", "<i4", 3)]
    )
    if faces is not None:
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        triangles["count"], triangles["corners"] = 3, faces
    write_bytes(path, "\n".join([*header, "end_header\n"]).encode(), points.data, triangles.data)
