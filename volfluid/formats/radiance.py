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


def read_hdr(path: Path) -> tuple[NDArray[np.float32], Sequence[float]]:
    """Return the (H, W, 3) radiance, with row 0 on top, and the chromaticities of its primaries."""
    import av

    try:
        data = path.read_bytes()
        if (found := _HEADER.match(data, 0, _LONGEST_HEADER)) is None:
            raise ValueError("it has no Radiance header")
        header, major, axis, rows, minor, columns = found.groups()
        if b"xyze" in header:
            raise InputError(f"{path}: holds XYZ colours; save it as RGB")
        if _is_cut_short(pixels := data[found.end() :], int(rows), int(columns)):
            raise InputError(f"{path}: is cut short; download or copy it again")
        plain = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y %b +X %b\n" % (rows, columns)
        with av.open(io.BytesIO(plain + pixels), "r", format="hdr_pipe") as container:
            color = np.asarray(next(container.decode(video=0)).to_ndarray(), np.float32)
        # The pixels were multiplied by each of these.
        color = color / math.prod(_factors(header, b"EXPOSURE") + _factors(header, b"COLORCORR"))
        chromaticities = _chromaticities(header)
    except InputError:
        raise
    except (av.FFmpegError, OSError, StopIteration, ValueError) as error:
        raise InputError(
            f"{path}: is cut short, or not a Radiance .hdr file ({error}); export it again"
        ) from None
    if axis == b"X":  # stored column by column
        color, major, minor = color.transpose(1, 0, 2), minor, major
    upright = color[:: -1 if major == b"+" else 1, :: -1 if minor == b"-" else 1]
    return np.array(upright, np.float32, order="C"), chromaticities
