"""Write OBJ files. Kernels turn the numbers into text, since that is nearly all of the work."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from volfluid.core.color.tone_mapping import srgb_bytes
from volfluid.core.maths.tensors import exclusive_cumsum
from volfluid.core.mesh import Mesh
from volfluid.core.runtime import Bytes, Cost, Ints, IntVectors, func, kernel, qd, schedule
from volfluid.formats.files import write_bytes

_LINES = 1 << 22  # at a time, which keeps offsets within 32 bits
_LARGEST = 2**31 - 1  # that the kernels print; map coordinates in millimetres are larger
_NORMAL_DECIMALS = 6
_ZERO, _SPACE, _POINT, _MINUS, _SLASH, _NEWLINE = b"0 .-/\n"


@func
def _digit_count(value: int) -> int:
    count = 1
    for power in qd.static(range(1, 10)):
        count += qd.select(value >= 10**power, 1, 0)
    return count


@func
def _tag_length(tag: int) -> int:
    """Return the number of letters in a tag, which has one in each of its low bytes."""
    return 2 if tag > 255 else 1


@func
def _sign_length(whole: int, fraction: int) -> int:
    return 1 if qd.min(whole, fraction) < 0 else 0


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
def _line_lengths(
    whole: IntVectors, fraction: IntVectors, decimals: int, tag: int, out: Ints
) -> None:
    """Count the bytes of each line that `_print_lines` will write."""
    schedule(Cost.TINY)
    for line in range(out.shape[0]):
        length = _tag_length(tag) + 1  # with the newline
        for k in qd.static(range(3)):
            digits = _digit_count(qd.abs(whole[line][k]))
            sign = _sign_length(whole[line][k], fraction[line][k])
            as_number = sign + digits + 1 + decimals  # "-1.25"
            as_corner = digits + 2 + digits  # "7//7"
            length += 1 + qd.select(decimals > 0, as_number, as_corner)
        out[line] = length


@kernel
def _print_lines(
    whole: IntVectors, fraction: IntVectors, decimals: int, tag: int, first: Ints, text: Bytes
) -> None:
    """Print a line of OBJ for each row into `text`, from its `first` byte on.

    A line is the `tag`'s one or two letters and three numbers, whose parts are `whole` and
    `fraction`. With no `decimals` they are a face's indices, written as i//i.

    A second letter and a minus sign are always written, and are overwritten where they are not
    wanted. That saves a branch which the processor could not predict.
    """
    schedule(Cost.LIGHT)
    for line in range(whole.shape[0]):
        at = first[line]
        text[at] = qd.u8(tag & 255)
        text[at + 1] = qd.u8(tag >> 8)
        at += _tag_length(tag)

        for k in range(3):
            text[at] = qd.u8(_SPACE)
            text[at + 1] = qd.u8(_MINUS)
            at += 1 + _sign_length(whole[line][k], fraction[line][k])

            value = qd.abs(whole[line][k])
            digits = _digit_count(value)
            at = _print(text, at, value, digits)
            if decimals > 0:
                text[at] = qd.u8(_POINT)
                at = _print(text, at + 1, qd.abs(fraction[line][k]), decimals)
            else:  # a corner names its vertex and its normal
                text[at] = qd.u8(_SLASH)
                text[at + 1] = qd.u8(_SLASH)
                at = _print(text, at + 2, value, digits)
        text[at] = qd.u8(_NEWLINE)


def _whole_and_fraction(values: Tensor, decimals: int) -> tuple[Tensor, Tensor]:
    """Split numbers into the integers before and after their decimal point. Both keep the sign."""
    if decimals == 0:
        return values.contiguous(), values.contiguous()
    scaled = (values.double() * 10**decimals).round_()
    whole = (scaled / 10**decimals).int().contiguous()
    fraction = scaled.sub_(whole.double(), alpha=10**decimals).int().contiguous()
    return whole, fraction


def _lines(tag: bytes, values: Tensor, decimals: int) -> Iterator[memoryview]:
    """Yield the text of a line for each row of the (N, 3) `values`, in large parts."""
    letters = int.from_bytes(tag, "little")
    for start in range(0, len(values), _LINES):
        whole, fraction = _whole_and_fraction(values[start : start + _LINES], decimals)
        lengths = whole.new_empty(len(whole))
        _line_lengths(whole, fraction, decimals, letters, lengths)

        first = exclusive_cumsum(lengths)
        text = whole.new_empty(int(first[-1]), dtype=torch.uint8)
        _print_lines(whole, fraction, decimals, letters, first, text)
        yield text.cpu().numpy().data


def _vertex_lines(mesh: Mesh, decimals: int) -> list[memoryview]:
    """A vertex's sRGB colour follows its position, as Blender and MeshLab read it."""
    if mesh.colors is None and bool((mesh.vertices.abs() < _LARGEST).all()):
        return list(_lines(b"v", mesh.vertices, decimals))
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
