"""Write OBJ files. Kernels turn the numbers into text, since that is nearly all of the work."""

import io
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from volfluid.core.display import srgb_bytes
from volfluid.core.maths.tensors import starts
from volfluid.core.mesh import Mesh
from volfluid.core.runtime import Bytes, Cost, Ints, IntVectors, func, kernel, qd, schedule
from volfluid.formats.files import write_bytes

_LINES = 1 << 22  # at a time, which keeps offsets within 32 bits
_LARGEST = 2**31 - 1  # that the kernels print; map coordinates in millimetres are larger
_NORMAL_DECIMALS = 6
_ZERO, _SPACE, _POINT, _MINUS, _SLASH, _NEWLINE = b"0 .-/\n"


@func
def _digits(value: int) -> int:
    count = 1
    for power in qd.static(range(1, 10)):
        count += int(value >= 10**power)
    return count


@func
def _print(text: Bytes, at: int, value: int, digits: int) -> int:
    """Write `digits` digits of `value` from `at` on, and return their end."""
    rest = qd.u32(value)
    for place in range(digits):
        tens = rest // qd.u32(10)
        text[at + digits - 1 - place] = qd.u8(rest - qd.u32(10) * tens + _ZERO)
        rest = tens
    return at + digits


@kernel
def _measure(whole: IntVectors, fraction: IntVectors, decimals: int, tag: int, out: Ints) -> None:
    """Count the bytes of each line that `_write` will write."""
    schedule(Cost.TINY)
    for line in range(out.shape[0]):
        size = 2 + int(tag > 255)
        for k in qd.static(range(3)):
            digits = _digits(qd.abs(whole[line][k]))
            negative = int(qd.min(whole[line][k], fraction[line][k]) < 0)
            size += qd.select(decimals > 0, digits + negative + decimals + 2, 2 * digits + 3)
        out[line] = size


@kernel
def _write(
    whole: IntVectors, fraction: IntVectors, decimals: int, tag: int, first: Ints, text: Bytes
) -> None:
    """Print a line of OBJ for each row into `text`, from its `first` byte on.

    A line is the `tag`'s one or two letters and three numbers, whose parts are `whole` and
    `fraction`. With no `decimals` they are a face's indices, written as i//i.
    """
    schedule(Cost.LIGHT)
    for line in range(whole.shape[0]):
        at = first[line]
        text[at], text[at + 1] = qd.u8(tag & 255), qd.u8(tag >> 8)
        at += 1 + int(tag > 255)
        for k in range(3):
            value = qd.abs(whole[line][k])
            digits = _digits(value)
            text[at], text[at + 1] = qd.u8(_SPACE), qd.u8(_MINUS)
            at += 1 + int(qd.min(whole[line][k], fraction[line][k]) < 0)
            at = _print(text, at, value, digits)
            if decimals > 0:
                text[at] = qd.u8(_POINT)
                at = _print(text, at + 1, qd.abs(fraction[line][k]), decimals)
            else:  # a corner names its vertex and its normal
                text[at], text[at + 1] = qd.u8(_SLASH), qd.u8(_SLASH)
                at = _print(text, at + 2, value, digits)
        text[at] = qd.u8(_NEWLINE)


def _lines(tag: bytes, values: Tensor, decimals: int) -> list[memoryview]:
    parts, code = [], int.from_bytes(tag, "little")
    for rows in values.split(_LINES) if len(values) else ():
        whole = fraction = rows.contiguous()
        if decimals:
            scaled = (rows.double() * 10**decimals).round_()
            whole = (scaled / 10**decimals).int().contiguous()
            fraction = scaled.sub_(whole.double(), alpha=10**decimals).int().contiguous()
        sizes = whole.new_empty(len(rows))
        _measure(whole, fraction, decimals, code, sizes)
        first = starts(sizes)
        text = rows.new_empty(int(first[-1]), dtype=torch.uint8)
        _write(whole, fraction, decimals, code, first, text)
        parts.append(text.cpu().numpy().data)
    return parts


def _vertex_lines(mesh: Mesh, decimals: int) -> list[memoryview]:
    """A vertex's sRGB colour follows its position, as Blender and MeshLab read it."""
    if mesh.colors is None and bool((mesh.vertices.abs() < _LARGEST).all()):
        return _lines(b"v", mesh.vertices, decimals)
    rows = mesh.vertices.cpu().numpy()
    line = "v" + f" %.{decimals}f" * 3
    if mesh.colors is not None:
        rows = np.hstack([rows, srgb_bytes(mesh.colors) / 255])
        line += " %.3f" * 3
    text = io.BytesIO()
    np.savetxt(text, rows, line)
    return [text.getbuffer()]


def write_obj(path: Path, mesh: Mesh, decimals: int) -> None:
    """Write vertices with 1 to 9 `decimals`, their normals, and the triangles."""
    write_bytes(
        path,
        b"# volfluid\n",
        *_vertex_lines(mesh, decimals),
        *_lines(b"vn", mesh.normals, _NORMAL_DECIMALS),
        *_lines(b"f", mesh.faces + 1, 0),
    )
