"""Radiance .hdr pictures. FFmpeg decodes the pixels, but knows only the commonest header."""

import io
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import InputError
from volfluid.formats.primaries import REC_709

_HEADER = re.compile(rb"#\?(.*?)\n\s*([-+])([XY]) +(\d+) +([-+])[XY] +(\d+) *\r?\n", re.S)
_LONGEST_HEADER = 1 << 16


def _factors(header: bytes, name: bytes) -> list[NDArray[np.float32]]:
    lines = re.findall(rb"^" + name + rb"\s*=([-+.\deE \t]+)", header, re.M)
    return [np.array(line.split(), np.float32) for line in lines]


def _is_cut_short(pixels: bytes, rows: int, columns: int) -> bool:
    """Each run-length coded row starts with 2, 2 and its width. Otherwise a pixel has 4 bytes."""
    start = b"\2\2" + (columns & 0xFFFF).to_bytes(2, "big")
    if pixels.startswith(start):
        return pixels.count(start) < rows
    return len(pixels) < 4 * rows * columns and b"\1\1\1" not in pixels


def _chromaticities(header: bytes) -> Sequence[float]:
    """Return the primaries that the header names last. Some programs write zeros for none."""
    named = [one for one in _factors(header, b"PRIMARIES") if len(one) == 8 and one.any()]
    return named[-1].tolist() if named else REC_709


def _decoded(pixels: bytes, rows: int, columns: int) -> NDArray[np.float32]:
    """Decode the pixels in the order in which they are stored, under a header that FFmpeg knows."""
    import av

    header = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y %d +X %d\n" % (rows, columns)
    with av.open(io.BytesIO(header + pixels), "r", format="hdr_pipe") as container:
        return np.asarray(next(container.decode(video=0)).to_ndarray(), np.float32)


def _upright(color: NDArray[np.float32], axis: bytes, signs: list[bytes]) -> NDArray[np.float32]:
    """Undo the order that a line such as "+X 640 -Y 360" gives by its first axis and its signs."""
    if axis == b"X":  # stored column by column
        color = color.transpose(1, 0, 2)
        signs = signs[::-1]
    y_sign, x_sign = signs
    if y_sign == b"+":
        color = color[::-1]
    if x_sign == b"-":
        color = color[:, ::-1]
    return np.array(color, np.float32, order="C")


def read_hdr(path: Path) -> tuple[NDArray[np.float32], Sequence[float]]:
    """Return the (H, W, 3) radiance, with row 0 on top, and the chromaticities of its primaries."""
    import av

    try:
        data = path.read_bytes()
        found = _HEADER.match(data, 0, _LONGEST_HEADER)
        if found is None:
            raise ValueError("it has no Radiance header")
        header, first_sign, axis, rows, second_sign, columns = found.groups()
        pixels = data[found.end() :]
        if b"xyze" in header:
            raise InputError(f"{path}: holds XYZ colours; save it as RGB")
        if _is_cut_short(pixels, int(rows), int(columns)):
            raise InputError(f"{path}: is cut short; download or copy it again")

        color = _decoded(pixels, int(rows), int(columns))
        # The pixels were multiplied by each of these.
        color = color / math.prod(_factors(header, b"EXPOSURE") + _factors(header, b"COLORCORR"))
        return _upright(color, axis, [first_sign, second_sign]), _chromaticities(header)
    except InputError:
        raise
    except (av.FFmpegError, OSError, StopIteration, ValueError) as error:
        raise InputError(
            f"{path}: is cut short, or not a Radiance .hdr file ({error}); export it again"
        ) from None
