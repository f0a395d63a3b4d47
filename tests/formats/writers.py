"""Small particle files, written as other programs write them."""

import struct

import blosc
import numpy as np


def rows(values):
    return "\n".join(" ".join(map(repr, row)) for row in np.column_stack([values]).tolist())


def vtk_xml(kind, body):
    return f'<?xml version="1.0"?>\n<VTKFile type="{kind}"><{kind}>{body}</{kind}></VTKFile>'


def _array(name, values):
    kind = {"f": "Float64", "i": "Int64", "u": "UInt8"}[values.dtype.kind]
    width = np.column_stack([values]).shape[1]
    head = f'type="{kind}" Name="{name}" NumberOfComponents="{width}" format="ascii"'
    return f"<DataArray {head}>{rows(values)}</DataArray>"


def vtu(points, cell_data=None, order=None, **point_data):
    """Return a .vtu with a vertex cell for each point, in this `order`."""
    count = len(points)
    cells = {"connectivity": np.arange(count) if order is None else order}
    cells |= {"offsets": np.arange(count) + 1, "types": np.ones(count, "u1")}
    sections = {"Points": {"P": points}, "Cells": cells, "PointData": point_data}
    body = "".join(
        f"<{tag}>{''.join(map(_array, named, named.values()))}</{tag}>"
        for tag, named in (sections | {"CellData": cell_data or {}}).items()
    )
    piece = f'<Piece NumberOfPoints="{count}" NumberOfCells="{count}">{body}</Piece>'
    return vtk_xml("UnstructuredGrid", piece)


def pvtu(*names):
    return vtk_xml("PUnstructuredGrid", "".join(f'<Piece Source="{name}"/>' for name in names))


def blosced(content):
    """Return Houdini's .sc container, with two chunks."""
    half = len(content) // 2
    chunks = blosc.compress(content[:half], 1), blosc.compress(content[half:], 1)
    index = struct.pack(">3Q", len(chunks[0]), half, len(content) - half)
    return b"scf1" + bytes(8) + b"".join(chunks) + index + struct.pack(">Q", len(index)) + b"1fcs"


def ply_with_lists(points, encoding):
    """Return a PLY with lists in its vertices, and in an empty and a filled element before them."""
    header = (
        f"ply\nformat {encoding} 1.0\nelement face 0\nproperty list uchar int vertex_indices\n"
        f"element edge 1\nproperty list uchar short ends\nelement vertex {len(points)}\n"
        "property float x\nproperty list ushort int near\nproperty float y\nproperty float z\n"
        "end_header\n"
    ).encode()
    lists = [[x, i % 3, *range(i % 3), y, z] for i, (x, y, z) in enumerate(points.tolist())]
    if encoding == "ascii":
        return header + "\n".join(" ".join(map(str, row)) for row in [[2, 0, 1], *lists]).encode()
    packed = (struct.pack(f">fH{row[1]}i2f", *row) for row in lists)
    return header + struct.pack(">B2h", 2, 0, 1) + b"".join(packed)
